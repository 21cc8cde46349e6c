"""Deciding which labels are the same class, so that `1`, `"1.0"` and `true` count as one.

`LabelRules` normalises a label to its *key*, the text that stands for its class. `LabelSpec` adds
the user's settings for one model: its classes, aliases, positive class and thresholds. For a
multi-label model, a label is a set of classes, which are called *tags*. `plain_form` goes further
than a key, and only finds the labels that *may* be one class, such as `Spam` and `spam.`.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache
from numbers import Integral, Real
from typing import Any
from uuid import UUID

import numpy as np

from streameval.arrays import Ints
from streameval.errors import RejectError, UsageError, quote
from streameval.events.raw import ABSENT, Field, InvalidRows, Values, bad_rows

#: The class or segment value into which those past a cardinality limit are folded.
OTHER = "__other__"
#: The value of an attribute that an event lacks, and the class of a missing prediction.
MISSING = "__missing__"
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
#: Text in straight or curly quotes. Whichever group matches last has the text inside.
_QUOTED = re.compile(r"""(["'`])(.+)\1|\u201c(.+)\u201d|\u2018(.+)\u2019""", re.DOTALL)
_NUMBERED = re.compile("label_([0-9]+)")
_NUMBER = re.compile(r"[01](?:\.0*)?")
_NUMBERS = rf"\s*(?:{_NUMBER.pattern}[\s,]+)+{_NUMBER.pattern}\s*"
#: Zeros and ones as JSON, Python, numpy or PostgreSQL write them. `(0, 1]` is an interval.
INDICATORS = re.compile(rf"\[{_NUMBERS}\]|\({_NUMBERS}\)|\{{{_NUMBERS}\}}")
#: In a map of thresholds by tag, this key stands for all the tags that are not listed.
OTHER_TAGS = "*"
_DEFAULT_THRESHOLD = 0.5


def plain_name(name: str) -> str:
    """Return a name in lower case, without surrounding quotes or a final full stop.

    A single letter keeps its case, since `a` and `A` are as likely to be two things as one.
    """
    if name.endswith(".") and not name.endswith("..") and (rest := name[:-1].strip()):
        return plain_name(rest)
    if (quoted := _QUOTED.fullmatch(name)) and (rest := quoted[quoted.lastindex or 0].strip()):
        return plain_name(rest)
    return name if len(name) == 1 else unicodedata.normalize("NFC", name.casefold())


@lru_cache(2048)
def plain_form(label: str, text_labels: bool = False) -> str:
    """Reduce a label to what its likely spellings share. Reducing it again changes nothing.

    >>> [plain_form(label) for label in ('"Spam".', "__label__A", "LABEL_0", "Yes", "C++", "A-")]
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
        """Return the key of a label, and reject one that looks like a score, NaN or a list."""
        key = self.spell(value)
        if key in self.declared or (self.text_labels and isinstance(value, str | bytes)):
            return key
        if INDICATORS.fullmatch(key):  # the caller retries a one-hot label with `label_of`
            raise RejectError(
                "invalid_label",
                f"{quote(value)} is a list of zeros and ones, and not one-hot; for tags add "
                "--multi-label, and if it is the name of a class, --config exact-labels=true",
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
        """Return the key of a label, without asking whether it makes sense as a class."""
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
        if len(text) > 4 * MAX_LABEL_LENGTH:  # too long even after Unicode normalisation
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
    """Return the index of the 1 in a list, an array or its text, or None if it isn't one-hot.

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
    if (index := hot_place(value)) is None:
        return value
    width = len(_NUMBER.findall(value) if isinstance(value, str) else value)  # type: ignore[arg-type]
    if classes and width != len(classes):
        detail = f"is one-hot for {width} classes, and --classes has {len(classes)}; list them all"
        raise RejectError("invalid_label", detail)
    return classes[index] if classes else index


def reject_blanks(values: Values, side: Field, codes: Ints, invalid: InvalidRows) -> None:
    """Reject the rows whose label is still blank, as when no score could supply a prediction."""
    for row in bad_rows(codes):
        if row not in invalid:
            invalid.reject(row, side, missing_error(values[row]))


@dataclass(frozen=True)
class LabelSpec:
    """The user's settings for how one model's labels and scores are read."""

    classes: tuple[object, ...] = ()
    aliases: Mapping[Any, Any] = field(default_factory=dict)
    ignore_case: bool = False
    text_labels: bool = False
    #: The class whose probability a single score is. None stands for the class 1.
    positive: object = None
    #: An event without a prediction is positive from this score on.
    threshold: float | None = None
    #: Whether a label is a set of classes, which are then called tags.
    multi_label: bool = False
    #: The thresholds of single tags, which override `threshold`.
    thresholds: Mapping[Any, float] = field(default_factory=dict)
    #: Whether the user has said that the scores are logits.
    logits: bool = False
    #: Whether labels are taken as they are spelled, with no guess at what they mean.
    is_exact: bool = False
    #: Aliases for truths only, or predictions only. A truth whose alias is empty is no label.
    truth_aliases: Mapping[Any, Any] = field(default_factory=dict)
    prediction_aliases: Mapping[Any, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._check_thresholds()
        if self.multi_label and any(self.side_aliases):
            raise UsageError("tags take no aliases of one side; use aliases in the config file")
        declared, aliases = self.declared, self.alias_keys
        has_positive = self.positive is not None and not self.multi_label
        if declared and has_positive and self.positive_key not in declared:
            raise UsageError("the positive class is not among the classes; add it to them")
        for label, target in aliases.items():
            if label in declared:
                raise UsageError(f"{quote(label)} is both a class and an alias; remove one")
            if target in aliases or (declared and target not in declared):
                raise UsageError(
                    f"the alias {quote(label)} points to {quote(target)}, which is not a class; "
                    "point it to one of the classes"
                )

    def _check_thresholds(self) -> None:
        default = _DEFAULT_THRESHOLD if self.threshold is None else self.threshold
        for threshold in (default, *self.thresholds.values()):
            if not (isinstance(threshold, Real) and abs(float(threshold)) <= 1e100):
                raise UsageError("the threshold must be a number, such as 0.5")
            if self.logits and not 0 < float(threshold) < 1:
                raise UsageError("with logits, the threshold is a probability, such as 0.5")
        if self.thresholds and not self.multi_label:
            raise UsageError("a threshold for each tag needs --multi-label; or give one number")
        for key in self._tag_thresholds:
            if self.declared and key not in self.declared:
                raise UsageError(f"{quote(key)} has a threshold, and is not among the classes")

    def with_threshold(self, given: float | Mapping[Any, float] | None) -> "LabelSpec":
        """Set one threshold, or a map by tag in which `*` stands for all other tags."""
        if not isinstance(given, Mapping):
            return replace(self, threshold=given)
        by_tag = {tag: value for tag, value in given.items() if tag != OTHER_TAGS}
        return replace(self, threshold=given.get(OTHER_TAGS, _DEFAULT_THRESHOLD), thresholds=by_tag)

    def threshold_of(self, tag: str) -> float | None:
        return self._tag_thresholds.get(tag, self.threshold)

    @cached_property
    def _tag_thresholds(self) -> dict[str, float]:
        return {self.class_key(self.key(tag)): value for tag, value in self.thresholds.items()}

    @cached_property
    def predicts_negatives(self) -> bool:
        """Whether a score under the threshold stands for a class."""
        return self.threshold is not None and not self.multi_label

    @cached_property
    def spelling(self) -> LabelRules:
        """The rules before any class or alias is declared."""
        return LabelRules(self.ignore_case, self.text_labels)

    @cached_property
    def rules(self) -> LabelRules:
        named = frozenset([*self.declared, *self.alias_keys, *self.alias_keys.values()])
        named = named.union(*self.side_aliases)
        return replace(self.spelling, declared=named)

    def key(self, label: object) -> str:
        """Return the key of a label that the user has named in a setting."""
        try:
            return self.spelling.spell(label)
        except RejectError as error:
            raise UsageError(f"a class in the settings {error.detail}; remove it") from None

    def class_key(self, label: str) -> str:
        """Return the key of a label's class, after aliases. The label may predate these rules."""
        try:
            key = self.spelling.spell(label)
        except RejectError:  # folding the case can make a label too long
            key = label
        return self.alias_keys.get(key, key)

    @cached_property
    def declared(self) -> dict[str, str]:
        """Each declared class's key, with the name that it is shown by."""
        shown: dict[str, str] = {}
        for label in self.classes:
            key = self.key(label)
            if key in shown:
                raise UsageError(
                    f"the classes {quote(shown[key])} and {quote(label)} are the same class; "
                    "remove one, or tell codes apart with --text-labels"
                )
            shown[key] = str(label).strip() if isinstance(label, str | bool) else key
        return shown

    @cached_property
    def alias_keys(self) -> dict[str, str]:
        pairs = ((self.key(label), self.key(target)) for label, target in self.aliases.items())
        return {label: target for label, target in pairs if label != target}

    @cached_property
    def side_aliases(self) -> tuple[dict[str, str], dict[str, str]]:
        """The aliases of truths and those of predictions, by key.

        An empty alias means no value: it stays empty for a truth, and is `MISSING` otherwise.
        """

        def by_key(aliases: Mapping[Any, Any], empty: str) -> dict[str, str]:
            return {
                self.key(label): empty if target in ("", None) else self.key(target)
                for label, target in aliases.items()
            }

        return by_key(self.truth_aliases, ""), by_key(self.prediction_aliases, MISSING)

    def is_no_label(self, truth: str) -> bool:
        """Tell whether a truth means no label: by an alias, or as padding that isn't declared."""
        aliases, _ = self.side_aliases
        if truth in aliases:
            return not aliases[truth]
        return truth == PADDING and not self.is_exact and truth not in self.rules.declared

    def shown(self, label: object) -> str:
        """Return the name that a label's class has in reports."""
        key = self.class_key(self.key(label))
        return self.declared.get(key, key)

    @cached_property
    def positive_key(self) -> str:
        _, prediction_aliases = self.side_aliases
        default = prediction_aliases.get("1", 1)  # With the alias 1=fraud, the default is `fraud`.
        return self.class_key(self.key(default if self.positive is None else self.positive))

    @cached_property
    def unnamed_key(self) -> str:
        """The stand-in for a binary model's negative class, until an event names that class."""
        return f"not {self.positive_key}"

    @cached_property
    def negative_key(self) -> str:
        """The class that a score under the threshold predicts."""
        binary = ("0", "1") if self.positive_key in ("0", "1") else ()
        others = [key for key in self.declared or binary if key != self.positive_key]
        return others[0] if len(others) == 1 else self.unnamed_key

    def reads_like(self, other: "LabelSpec") -> bool:
        """Tell whether both settings group labels into classes in the same way."""
        names = "spelling", "alias_keys", "side_aliases", "multi_label"
        return all(getattr(self, name) == getattr(other, name) for name in names)


#: Gives the label settings for a model's code in a batch.
SpecOf = Callable[[int], LabelSpec]


def least_merging(specs: Sequence[LabelSpec]) -> LabelRules:
    """Return the rules that keep apart any two labels that some model keeps apart."""
    ignore_case = all(spec.ignore_case for spec in specs)
    return LabelRules(ignore_case, text_labels=any(spec.text_labels for spec in specs))
