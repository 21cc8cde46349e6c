"""Which labels are the same class."""

import math
import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from numbers import Integral, Real
from uuid import UUID

import numpy as np

from streameval.errors import RejectError, quote
from streameval.events.one_hot import INDICATORS
from streameval.events.raw import ABSENT

OTHER = "__other__"
#: What Debezium writes for a large value that an update has left as it was.
UNAVAILABLE = "__debezium_unavailable_value"
MAX_LABEL_LENGTH = 256
DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_SURROGATE = re.compile("[\ud800-\udfff]")
BOOLEANS = {"true": "1", "false": "0"}
#: The truth that PyTorch and Hugging Face give to positions that no loss should count.
PADDING = "-100"
#: What people and their tools write in place of a label that they don't have.
WORDS_FOR_NOTHING = frozenset(
    ("-1", "-999", "?", "NA", "<NA>", "N/A", "n/a", "#N/A", "None", "null", "NULL", "\\N")
)
_WORDS_FOR_NUMBERS = BOOLEANS | {"yes": "1", "no": "0"}
_QUOTED = re.compile(r"""(["'`])(.+)\1|\u201c(.+)\u201d|\u2018(.+)\u2019""", re.DOTALL)
_NUMBERED = re.compile("label_([0-9]+)")


def plain_name(name: str) -> str:
    """A name without surrounding quotes or a final full stop, and in lower case.

    A single letter keeps its case, since `a` and `A` are as likely to be two things as one.
    """
    if name.endswith(".") and not name.endswith("..") and (rest := name[:-1].strip()):
        return plain_name(rest)
    if (quoted := _QUOTED.fullmatch(name)) and (rest := quoted[quoted.lastindex or 0].strip()):
        return plain_name(rest)
    return name if len(name) == 1 else unicodedata.normalize("NFC", name.casefold())


@lru_cache(2048)
def plain_form(label: str, text_labels: bool = False) -> str:
    """What all spellings of a class have in common. Its own plain form is the same.

    >>> [plain_form(own) for own in ('"Spam".', "__label__A", "LABEL_0", "Yes", "C++", "A-")]
    ['spam', 'A', '0', '1', 'c++', 'a-']
    """
    form = plain_name(label.removeprefix("__label__") or label)
    if not text_labels:
        form = number[1] if (number := _NUMBERED.fullmatch(form)) else form
        form = _WORDS_FOR_NUMBERS.get(form, form)
    return form if form == label else plain_form(form, text_labels)


def is_missing(value: object) -> bool:
    # pandas' markers are known by name, since importing pandas would be heavy.
    return value is None or value is ABSENT or type(value).__name__ in ("NAType", "NaTType")


def missing_error(value: object) -> RejectError:
    if value is ABSENT:
        return RejectError("missing_field", "is absent", misplaced=True)
    return RejectError("missing_field", "is null")


def type_error(value: object, wanted: str) -> RejectError:
    if isinstance(value, dict):
        return RejectError("invalid_label", f"is an object, not {wanted}", misplaced=True)
    return RejectError("invalid_label", f"is a {type(value).__name__}, not {wanted}")


@dataclass(frozen=True)
class LabelRules:
    """Turns a raw label into its key: the one spelling shared by all labels of a class.

    >>> [LabelRules().key(label) for label in (1, 1.0, "1.0", True, " True ", "007", "1e3")]
    ['1', '1', '1', '1', '1', '007', '1e3']
    """

    ignore_case: bool = False
    text_labels: bool = False
    #: Keys that the user named, which are classes even if they look like a score or like NaN.
    declared: frozenset[str] = frozenset()

    def key(self, value: object) -> str:
        key = self.spell(value)
        if key in self.declared or (self.text_labels and isinstance(value, str | bytes)):
            return key
        if INDICATORS.fullmatch(key):  # `LabelReader` then reads it, if it is one-hot
            raise RejectError(
                "invalid_label",
                f"{quote(value)} is a list of zeros and ones, and not one-hot; for tags add "
                "--multi-label, and if it is the name of a class, --exact-labels",
            )
        if len(key) == 3 and key.lower() == "nan":
            raise RejectError("missing_field", "is NaN")
        if "." in key and DECIMAL.fullmatch(key):
            raise RejectError(
                "invalid_label",
                f"{quote(value)} has a fraction and looks like a score; if it is a class, "
                "declare it in --classes, or send it as text and use --text-labels",
            )
        return key

    def spell(self, value: object) -> str:
        """The key alone, without asking whether it makes sense as a class."""
        if isinstance(value, str):
            key = self._text(value)
        elif is_missing(value):
            raise missing_error(value)
        elif isinstance(value, bytes):
            key = self._text(value.decode(errors="surrogateescape"))
        elif isinstance(value, Real | Decimal | np.bool_):
            key = _number(value)
        elif isinstance(value, UUID):
            key = str(value)
        elif isinstance(value, Enum):
            return self.spell(value.value)
        elif getattr(value, "ndim", None) == 0 and not isinstance(value, np.generic):
            return self.spell(np.asarray(value).item())
        else:
            raise type_error(value, "text, a number or a boolean")
        if len(key) > MAX_LABEL_LENGTH:
            raise RejectError("invalid_label", f"is over {MAX_LABEL_LENGTH} characters")
        return key

    def _text(self, text: str) -> str:
        text = text.strip()
        if not text:
            raise RejectError("missing_field", "is empty")
        if text == UNAVAILABLE:
            detail = "is Debezium's mark for an unchanged value; set REPLICA IDENTITY FULL"
            raise RejectError("missing_field", detail)
        if len(text) > 4 * MAX_LABEL_LENGTH:  # too long however it composes
            return text
        if not text.isascii() and _SURROGATE.search(text):
            raise RejectError("invalid_label", f"{quote(text)} is not valid Unicode text")
        text = unicodedata.normalize("NFC", text.casefold() if self.ignore_case else text)
        if self.text_labels:
            return text
        if DECIMAL.fullmatch(text):
            number = text.rstrip("0").rstrip(".") if "." in text else text
            return "0" if number == "-0" else number
        return BOOLEANS.get(text.lower(), text)


def _number(value: Real | Decimal | np.bool_) -> str:
    if not isinstance(value, Integral | np.bool_):
        if math.isnan(value):
            raise RejectError("missing_field", "is NaN")
        if math.isinf(value):
            raise RejectError("invalid_label", "is infinite")
        if value != int(value):  # type: ignore[arg-type]
            exact = value if isinstance(value, np.floating) else float(value)
            return np.format_float_positional(exact)
    whole = int(value)  # type: ignore[arg-type]
    if whole.bit_length() > 4 * MAX_LABEL_LENGTH:  # str() refuses huge integers
        raise RejectError("invalid_label", f"is over {MAX_LABEL_LENGTH} characters")
    return str(whole)
