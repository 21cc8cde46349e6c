"""Which labels are the same class."""

import math
import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from numbers import Integral, Real
from operator import countOf
from typing import TYPE_CHECKING
from uuid import UUID

import numpy as np

from streameval.arrays import Bools, Ints, distinct
from streameval.errors import RejectError, quote
from streameval.events.raw import (
    ABSENT,
    BAD,
    Coded,
    Fault,
    Faults,
    Field,
    Values,
    Vocabulary,
    bad_rows,
)

if TYPE_CHECKING:
    from streameval.events.spec import LabelSpec, SpecOf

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
_NUMBER = re.compile(r"[01](?:\.0*)?")
_NUMBERS = rf"\s*(?:{_NUMBER.pattern}[\s,]+)+{_NUMBER.pattern}\s*"
#: Zeros and ones as JSON, Python, numpy or PostgreSQL write them. `(0, 1]` is an interval.
INDICATORS = re.compile(rf"\[{_NUMBERS}\]|\({_NUMBERS}\)|\{{{_NUMBERS}\}}")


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


def hot_place(value: object) -> int | None:
    """Return the place of the 1 in a list, an array or its text, or None if it isn't one-hot.

    >>> [hot_place(value) for value in ([0, 1], "[0. 0. 1.]", (True, False), [1, 1], [1], "(0, 1]")]
    [1, 2, 0, None, None, None]
    """
    if isinstance(value, str) and INDICATORS.fullmatch(value.strip()):
        value = list(map(float, _NUMBER.findall(value)))
    elif isinstance(value, np.ndarray):
        value = value.tolist()
    with suppress(ValueError):  # there is no 1, or an item is an array
        if isinstance(value, list | tuple) and 0 < value.count(0) == len(value) - 1:
            return value.index(1)
    return None


def label_of(value: object, classes: Sequence[object]) -> object:
    """Return the class of a one-hot label: one of `classes`, or else 0, 1, ... Others stay as is.

    >>> label_of([0, 1], ()), label_of("[0, 1]", ("cat", "dog")), label_of("cat", ())
    (1, 'dog', 'cat')
    """
    if (place := hot_place(value)) is None:
        return value
    width = len(_NUMBER.findall(value) if isinstance(value, str) else value)  # type: ignore[arg-type]
    if classes and width != len(classes):
        detail = f"is one-hot for {width} classes, and --classes has {len(classes)}; list them all"
        raise RejectError("invalid_label", detail)
    return classes[place] if classes else place


class LabelReader:
    """Reads columns of labels into the codes of one vocabulary, each by its own model's rules."""

    def __init__(self, specs: Sequence["LabelSpec"]) -> None:
        """`specs` are the label settings of all models, with the default first."""
        self._specs, default = specs, specs[0]
        self._default_spelling = default.spelling
        declared = frozenset().union(*(spec.rules.declared for spec in specs))
        #: The rules for a label that awaits a join. Its model, not yet known, reads it again.
        self._any_model = replace(loosest(specs), declared=declared)
        self.vocabulary = Vocabulary(default.rules.key)
        others = {loosest(specs), *(spec.spelling for spec in specs)} - {default.spelling}
        self._by_spelling = {rules: self.vocabulary.sibling(rules.key) for rules in others}

    @property
    def crowded(self) -> bool:
        return any(each.crowded for each in (self.vocabulary, *self._by_spelling.values()))

    def read(
        self,
        values: Values,
        field: Field,
        invalid: Faults,
        may_be_blank: bool = False,
        *,
        models: Ints,
        spec_of: "SpecOf",
    ) -> Ints:
        """Return a code for each label, or `BAD`, and add the bad rows to `invalid`.

        With `may_be_blank`, an absent or null label is `BAD` but doesn't make its row invalid.
        """
        codes = self.vocabulary.encode(values)
        if self._by_spelling:
            codes = self._respelled(values, codes, models, spec_of)
        if not len(codes) or codes.min() != BAD:
            return codes
        is_bad = codes == BAD
        bad = np.flatnonzero(is_bad & ~_are_blank(values) if may_be_blank else is_bad).tolist()
        if len(bad) > 1 and _is_all_absent(values):
            invalid |= dict.fromkeys(bad, Fault.of(missing_error(ABSENT), field)) | invalid
            return codes
        for row in bad:
            # What is no label in general may be one for a model that declares it.
            try:
                codes[row] = self.vocabulary.code(self._key(values[row], models.item(row), spec_of))
            except RejectError as error:
                invalid.setdefault(row, Fault.of(error, field))
        return codes

    def _key(self, value: object, model: int, spec_of: "SpecOf") -> str:
        """Normalise one label. A one-hot label without a model needs all models' classes alike."""
        specs = self._specs if model < 0 else [spec_of(model)]
        rules, first = self._any_model if model < 0 else specs[0].rules, specs[0]
        if first.is_exact and isinstance(value, str) and INDICATORS.fullmatch(value.strip()):
            return rules.spell(value)
        if first.is_exact or any(s.multi_label or s.classes != first.classes for s in specs):
            return rules.key(value)
        return rules.key(label_of(value, first.classes))

    def _respelled(self, values: Values, codes: Ints, models: Ints, spec_of: "SpecOf") -> Ints:
        """Encode again the rows of the models whose spelling rules differ from the default's."""
        by_spelling: dict[LabelRules, list[int]] = {}
        for model in distinct(models).tolist():
            spelling = loosest(self._specs) if model < 0 else spec_of(model).spelling
            by_spelling.setdefault(spelling, []).append(model)
        for spelling, group in by_spelling.items():
            if spelling != self._default_spelling:
                if spelling not in self._by_spelling:
                    self._by_spelling[spelling] = self.vocabulary.sibling(spelling.key)
                theirs = self._by_spelling[spelling].encode(values)
                codes = np.where(np.isin(models, group), theirs, codes)
        return codes


def loosest(every: Sequence["LabelSpec"]) -> LabelRules:
    """Rules that keep apart all labels that any model does."""
    return LabelRules(all(own.ignore_case for own in every), any(own.text_labels for own in every))


def reject_blanks(values: Values, field: Field, codes: Ints, invalid: Faults) -> None:
    """Give their invalid to the labels that were allowed to be blank, and still are."""
    for row in bad_rows(codes):
        if row not in invalid:
            invalid[row] = Fault.of(missing_error(values[row]), field)


def _are_blank(values: Values) -> Bools:
    if isinstance(values, Coded):
        return _are_blank(values.distinct).take(values.codes)
    if isinstance(values, np.ndarray) and values.dtype != object:
        return np.zeros(len(values), np.bool_)
    return np.frombuffer(bytes([own is ABSENT or own is None for own in values]), np.bool_)


def _is_all_absent(values: Values) -> bool:
    return isinstance(values, list) and countOf(map(id, values), id(ABSENT)) == len(values)
