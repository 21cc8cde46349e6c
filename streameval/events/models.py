"""The names of models, and which of them have a place."""

from collections.abc import Iterable, Sequence

import numpy as np

from streameval.arrays import Bools, Ints, distinct
from streameval.errors import RejectError, UsageError, quote
from streameval.events.events import Route
from streameval.events.labels import LabelRules, plain_name

DEFAULT_MODEL = "default"
_MAX_REMEMBERED, _MAX_LISTED = 30_000, 100

#: Model names are kept as they are written: `007` and `1.0` are not numbers there.
model_name = LabelRules(text_labels=True).spell


def checked_model_name(name: object) -> str:
    try:
        return model_name(name)
    except RejectError as error:
        raise UsageError(f"the model's name {error.detail}; choose another") from None


def versioned(name: str, version: str) -> str:
    """The last @ of a model's name is the one before its version.

    >>> versioned("fraud", "v7"), name_and_version(versioned("a@b", "sha@1"))
    ('fraud@v7', ('a@b', 'sha%401'))
    """
    return f"{name}@{version.replace('@', '%40')}"


def name_and_version(model: str) -> tuple[str, str]:
    """The version is empty if it has none."""
    name, _, version = model.rpartition("@")
    return (name, version) if name and version else (model, "")


def challenger_of(model: str, route: Route) -> str:
    """
    >>> challenger_of("fraud@v7", Route(has_versions=True, challenger="shadow"))
    'fraud/shadow@v7'
    """
    name, version = name_and_version(model) if route.has_versions else (model, "")
    name = f"{name}/{route.challenger}"
    return versioned(name, version) if version else name


class ModelNames:
    """Names that differ only in case or stray punctuation are one model, under the first of them.

    >>> list(map(ModelNames().of, ["Fraud", "fraud.", "FRAUD", "spam"]))
    ['Fraud', 'Fraud', 'Fraud', 'spam']
    """

    def __init__(self) -> None:
        self._is_exact = False
        self._known: set[str] = set()
        self._by_plain_name: dict[str, str] = {}
        #: By spelling, the name that it was taken for.
        self.respelled: dict[str, str] = {}

    def configure(self, known: Iterable[str], is_exact: bool) -> None:
        """The `known` models keep their names, however alike those are."""
        self._is_exact, self._known = is_exact, {name_and_version(model)[0] for model in known}
        if len(self._by_plain_name) >= _MAX_REMEMBERED:
            self._by_plain_name = {}
        self._by_plain_name |= {plain_name(own): own for own in sorted(self._known, reverse=True)}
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
        """As `of`, for a name that may have a version."""
        name, version = name_and_version(model)
        return versioned(self.of(name), version) if version else self.of(name)


class Admission:
    """Gives the free places to new models, in the order in which they ask."""

    def __init__(self, places: int) -> None:
        self.places = places
        #: While the state is over its budget, no place is free.
        self.is_closed = False
        #: A model that is known in advance, or was saved, is added here even if all are taken.
        self.admitted: set[str] = set()

    @property
    def free(self) -> int:
        return 0 if self.is_closed else self.places - len(self.admitted)

    def admit(self, model: str) -> bool:
        if self.free > 0:
            self.admitted.add(model)
        return model in self.admitted

    def lacking(self, codes: Ints, names: Sequence[str]) -> list[int]:
        """Tell the codes among these whose models have no place."""
        if len(names) <= len(self.admitted) and self.admitted.issuperset(names):
            return []
        return [code for code in distinct(codes).tolist() if names[code] not in self.admitted]

    def refuse(self, codes: Ints, names: Sequence[str]) -> Bools:
        """Let the models of some events ask, and tell which events get no place."""
        asking, first = np.unique(codes, return_index=True)
        in_turn = asking[np.argsort(first)].tolist()
        return np.isin(codes, [code for code in in_turn if not self.admit(names[code])])

    def why_not(self, model: str) -> str:
        limit = "--max-state-size" if self.is_closed else f"--max-models {self.places}"
        return f"{quote(model)} is past {limit}; raise that, or check --model-field"
