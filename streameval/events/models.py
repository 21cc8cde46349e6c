"""The names of models and their versions, and reading them from a batch's columns.

Each version counts as a model of its own, whose *full name* is like `fraud@v7`. So does a
*challenger*, which is the source of an event's second prediction.
"""

from collections.abc import Iterable, Sequence
from operator import countOf
from typing import TYPE_CHECKING

import numpy as np

from streameval.arrays import Ints, constant, distinct
from streameval.errors import RejectError, UsageError
from streameval.events.labels import MAX_LABEL_LENGTH, LabelRules, is_missing, plain_name
from streameval.events.raw import BAD, Field, InvalidRows, RawColumns, Vocabulary, bad_rows

if TYPE_CHECKING:
    from streameval.events.events import Route

DEFAULT_MODEL = "default"
#: These bound the memory of `ModelNames`: the names that it can match, and the variants it lists.
_MAX_REMEMBERED, _MAX_LISTED = 30_000, 100
_TOO_LONG = RejectError(
    "invalid_label", f"makes the model's name over {MAX_LABEL_LENGTH} characters"
)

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


def drop_long_challengers(
    challenger: Ints, models: Ints, names: Sequence[str], route: "Route", invalid: InvalidRows
) -> None:
    """Blank and reject the challenger predictions whose model would get too long a name."""
    for model in distinct(models).tolist():
        if len(challenger_of(names[model], route)) > MAX_LABEL_LENGTH:
            for row in np.flatnonzero((models == model) & (challenger >= 0)).tolist():
                challenger[row] = BAD
                invalid.reject(row, Field.CHALLENGER, _TOO_LONG)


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
        self._is_exact = is_exact
        self._known = {name for name, _ in map(name_and_version, known)}
        if len(self._by_plain_name) >= _MAX_REMEMBERED:
            self._by_plain_name = {}
        for name in sorted(self._known, reverse=True):  # so the first in sorted order wins
            self._by_plain_name[plain_name(name)] = name
        if is_exact:
            self.respelled = {}
        elif len(self.respelled) >= _MAX_LISTED:
            self.respelled = {old: new for old, new in self.respelled.items() if new in self._known}

    def of(self, spelling: str) -> str:
        """Return the name to count a spelling under, and remember the spelling if it is new."""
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
            code, has_column = self.models.code(default), Field.MODEL in raw.columns
            codes = np.where(codes == BAD, code, codes) if has_column else constant(code, len(raw))
        if not (has_versions and Field.VERSION in raw.columns):
            return codes, self.models.names
        versions = _encoded(raw, Field.VERSION, self._versions, invalid)
        # One integer for each pair of a model and a version. The 1 added makes `BAD` a 0.
        width = len(self._versions.names) + 1
        pairs = codes.astype(np.int64) * width + (versions + 1)
        used, full_codes = distinct(pairs), []
        for pair in used.tolist():
            name, version = self.models.names[pair // width], pair % width - 1
            full_name = name if version == BAD else versioned(name, self._versions.names[version])
            if len(full_name) > MAX_LABEL_LENGTH:
                for row in np.flatnonzero(pairs == pair).tolist():
                    invalid.reject(row, Field.VERSION, _TOO_LONG)
            full_codes.append(self._versioned.code(full_name))
        return np.array(full_codes, np.int32).take(used.searchsorted(pairs)), self._versioned.names


def _encoded(raw: RawColumns, field: Field, names: Vocabulary, invalid: InvalidRows) -> Ints:
    """Encode a column of names. A blank one is `BAD`, and a bad one also invalidates its row."""
    values, size = raw.columns.get(field), len(raw)
    if values is None:
        return constant(BAD, size)
    ends_alike = isinstance(values, list) and size > 1 and values[0] == values[-1]
    if ends_alike and countOf(values, values[0]) == size:  # one name in all rows is looked up once
        codes = names.encode(values[:1]).repeat(size)
    else:
        codes = names.encode(values)
    for row in bad_rows(codes):
        if not is_missing(values[row]):
            try:
                model_name(values[row])
            except RejectError as error:
                if error.reason != "missing_field":
                    invalid.reject(row, field, error)
    return codes
