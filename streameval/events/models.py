"""The names of models and their versions, and reading them from a batch's columns."""

from collections.abc import Iterable, Sequence
from operator import countOf
from typing import TYPE_CHECKING

import numpy as np

from streameval.arrays import Ints, constant, distinct
from streameval.errors import RejectError, UsageError
from streameval.events.labels import MAX_LABEL_LENGTH, LabelRules, plain_name
from streameval.events.raw import (
    ABSENT,
    BAD,
    Field,
    InvalidEvent,
    InvalidRows,
    RawColumns,
    Vocabulary,
    bad_rows,
)

if TYPE_CHECKING:
    from streameval.events.events import Route

DEFAULT_MODEL = "default"
_MAX_REMEMBERED, _MAX_LISTED = 30_000, 100
TOO_LONG = f"makes the model's name over {MAX_LABEL_LENGTH} characters"

#: Model names are kept as they are written: `007` and `1.0` are not numbers there.
model_name = LabelRules(text_labels=True).spell


def checked_model_name(name: object) -> str:
    try:
        return model_name(name)
    except RejectError as error:
        raise UsageError(f"the model's name {error.detail}; choose another") from None


def versioned(name: str, version: str) -> str:
    """Join a name and a version. The last @ in the result is the one between them.

    >>> versioned("fraud", "v7"), name_and_version(versioned("a@b", "sha@1"))
    ('fraud@v7', ('a@b', 'sha%401'))
    """
    return f"{name}@{version.replace('@', '%40')}"


def name_and_version(model: str) -> tuple[str, str]:
    """Split a model's full name. The version is empty if it has none."""
    name, _, version = model.rpartition("@")
    return (name, version) if name and version else (model, "")


def challenger_of(model: str, route: "Route") -> str:
    """Return the name of the model under which a model's second predictions are counted.

    >>> from streameval.events.events import Route
    >>> challenger_of("fraud@v7", Route(has_versions=True, challenger="shadow"))
    'fraud/shadow@v7'
    """
    name, version = name_and_version(model) if route.has_versions else (model, "")
    name = f"{name}/{route.challenger}"
    return versioned(name, version) if version else name


class ModelNames:
    """Maps names that differ only in case or stray punctuation to the first of them.

    >>> list(map(ModelNames().of, ["Fraud", "fraud.", "FRAUD", "spam"]))
    ['Fraud', 'Fraud', 'Fraud', 'spam']
    """

    def __init__(self) -> None:
        self._is_exact = False
        self._known: set[str] = set()
        self._by_plain_name: dict[str, str] = {}
        #: Each variant spelling that has been seen, with the name that it was mapped to.
        self.respelled: dict[str, str] = {}

    def configure(self, known: Iterable[str], is_exact: bool) -> None:
        """Set the `known` models, whose names are never merged. With `is_exact`, no name is."""
        self._is_exact, self._known = is_exact, {name_and_version(model)[0] for model in known}
        if len(self._by_plain_name) >= _MAX_REMEMBERED:
            self._by_plain_name = {}
        self._by_plain_name |= {
            plain_name(name): name for name in sorted(self._known, reverse=True)
        }
        if is_exact or len(self.respelled) >= _MAX_LISTED:
            listed = {} if is_exact else self.respelled
            self.respelled = {key: name for key, name in listed.items() if name in self._known}

    def of(self, spelling: str) -> str:
        if self._is_exact or spelling in self._known:
            return spelling
        if len(self._by_plain_name) < _MAX_REMEMBERED:
            self._by_plain_name.setdefault(plain_name(spelling), spelling)
        name = self._by_plain_name.get(plain_name(spelling), spelling)
        if name != spelling and len(self.respelled) < _MAX_LISTED:
            self.respelled[spelling] = name
        return name

    def of_model(self, model: str) -> str:
        """Do as `of` does, for a name that may have a version."""
        name, version = name_and_version(model)
        return versioned(self.of(name), version) if version else self.of(name)


class ModelReader:
    """Reads the model and version columns into one code for each row, such as for `fraud@v7`."""

    def __init__(self, names: ModelNames) -> None:
        self.models = Vocabulary(lambda value: names.of(model_name(value)))
        self._versions, self._versioned = Vocabulary(model_name), Vocabulary(str)

    @property
    def crowded(self) -> bool:
        return self.models.crowded or self._versions.crowded or self._versioned.crowded

    def read(
        self, raw: RawColumns, default: str, has_versions: bool, invalid: InvalidRows
    ) -> tuple[Ints, Sequence[str]]:
        """Return each row's code, and the names that the codes stand for."""
        codes = _encoded(raw, Field.MODEL, self.models, invalid)
        if len(codes) and codes.min() == BAD:
            lacks_all = Field.MODEL not in raw.columns
            code = self.models.code(default)
            codes = constant(code, len(raw)) if lacks_all else np.where(codes == BAD, code, codes)
        if not (has_versions and Field.VERSION in raw.columns):
            return codes, self.models.names
        return self._with_versions(raw, codes, invalid), self._versioned.names

    def _with_versions(self, raw: RawColumns, models: Ints, invalid: InvalidRows) -> Ints:
        versions = _encoded(raw, Field.VERSION, self._versions, invalid)
        width = len(self._versions.names) + 1
        both = models.astype(np.int64) * width + (versions + 1)
        used, codes = distinct(both), []
        for key in used.tolist():
            name, version = self.models.names[key // width], key % width - 1
            whole = name if version == BAD else versioned(name, self._versions.names[version])
            if len(whole) > MAX_LABEL_LENGTH:
                for row in np.flatnonzero(both == key).tolist():
                    invalid.setdefault(row, InvalidEvent("invalid_label", Field.VERSION, TOO_LONG))
            codes.append(self._versioned.code(whole))
        return np.array(codes, np.int32).take(used.searchsorted(both))


def _encoded(raw: RawColumns, field: Field, names: Vocabulary, invalid: InvalidRows) -> Ints:
    """Encode a column of names. A blank one is `BAD`, and a bad one also invalidates its row."""
    values, size = raw.columns.get(field), len(raw)
    if values is None:
        return constant(BAD, size)
    ends_alike = isinstance(values, list) and size > 1 and values[0] == values[-1]
    if ends_alike and countOf(values, values[0]) == size:
        codes = names.encode(values[:1]).repeat(size)
    else:
        codes = names.encode(values)
    for row in bad_rows(codes):
        if (value := values[row]) is not None and value is not ABSENT:
            try:
                model_name(value)
            except RejectError as error:
                if error.reason != "missing_field":
                    invalid.setdefault(row, InvalidEvent.of(error, field))
    return codes
