"""`Events`, a batch of valid events as columns, and ways to slice, concatenate and sort batches.

Labels and models are integer *codes*: indices into a batch's lists of names. Predictions and labels
that arrive apart are paired by id in a *join*. A multi-label model's label is a set of *tags*.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Array, Floats, Ints, Objects, Rows, constant, groups
from streameval.events.labels import MISSING
from streameval.events.models import challenger_of
from streameval.events.tags.sets import SetLabels, Sets
from streameval.events.vectors import Vectors

#: Large enough to hide numpy's cost per call, and small enough to stay in the processor's cache.
BATCH_SIZE = 32_768
#: `take` drops unused sets of tags if the batch lists over this many sets for each event taken.
_FEW = 16
#: The fields of `Events` that have a value for each event, besides the `extras`.
_COLUMNS = ("time", "model", "truth", "prediction", "id", "challenger")


class Kind(Enum):
    """What the events of a batch are: pairs of a truth and a prediction, or only one of the two."""

    #: Each event has a truth and a prediction.
    PAIRS = "pairs"
    PREDICTIONS = "predictions"
    #: Each event has a truth and no model, and awaits its prediction in a join.
    LABELS = "labels"
    #: Predictions that have been counted as such before, and have now got their labels.
    LABELLED = "labelled"
    #: Predictions that a full join has given up before they got their labels.
    DROPPED = "dropped"
    #: Events that were rejected for having no prediction. They have a model and a time.
    ABSTENTIONS = "abstentions"


class Route(NamedTuple):
    """How the events of a topic or a file are counted. Only those of one route share a batch."""

    #: The join in which the predictions and labels wait for each other, if they come apart.
    join: str | None = None
    #: Whether an event without a truth counts as a prediction, instead of being rejected.
    allows_unlabelled: bool = False
    has_versions: bool = False
    #: The suffix that names a *challenger*: the model that an event's second prediction counts for.
    challenger: str | None = None
    #: Whether an event without a prediction counts as wrong, instead of being rejected.
    counts_abstentions: bool = False
    #: The optional fields that the events may have.
    fields: frozenset[str] = frozenset()

    @property
    def has_predictions(self) -> bool:
        """Whether predictions are counted as they are made, before or without a label."""
        return self.join is not None or self.allows_unlabelled


PLAIN_ROUTE = Route()


@dataclass(frozen=True)
class Extras:
    """The optional columns of some events. NaN stands for a number that an event lacks."""

    #: The score of the positive class, in any unit. An invalid one is below -1e100.
    score: Floats | None = None
    #: The score of each class.
    vector: Vectors | None = None
    #: The probability of the predicted class. An invalid one is below -1e100.
    confidence: Floats | None = None
    weight: Floats | None = None
    #: The amount at stake. An invalid one is negative.
    value: Floats | None = None
    #: For a prediction that has been labelled, the seconds until its first label.
    delay: Floats | None = None
    #: In the output of a join with times: when the prediction was made, and when its label came.
    predicted_at: Floats | None = None
    labelled_at: Floats | None = None
    #: The text columns, such as segments, by name.
    attributes: Mapping[str, Objects] = field(default_factory=dict)

    def by_name(self) -> dict[str, Array | Vectors]:
        """Return the columns that are present, without the attributes."""
        columns = vars(self).items()
        return {name: data for name, data in columns if data is not None and name != "attributes"}

    def take(self, rows: Rows) -> "Extras":
        if self is NO_EXTRAS:
            return self
        columns: dict[str, Any] = {name: data[rows] for name, data in self.by_name().items()}
        attributes = {name: texts[rows] for name, texts in self.attributes.items()}
        return Extras(**columns, attributes=attributes)


NO_EXTRAS = Extras()


@dataclass(frozen=True)
class Events:
    """A batch of valid events of one kind, as columns. A column that they lack is all -1."""

    kind: Kind
    #: The names that the codes in `truth` and `prediction` stand for, and those in `model`.
    labels: Sequence[str]
    models: Sequence[str]
    #: Epoch seconds, none of them ahead of the clock.
    time: Floats
    model: Ints
    truth: Ints
    prediction: Ints
    #: The ids as text. Only the events of a join have them.
    id: Objects | None = None
    extras: Extras = NO_EXTRAS
    route: Route = PLAIN_ROUTE
    #: The code of each event's second prediction, or -1, if the route has a challenger.
    challenger: Ints | None = None

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Rows) -> "Events":
        events = Events(
            self.kind,
            self.labels,
            self.models,
            self.time[rows],
            self.model[rows],
            self.truth[rows],
            self.prediction[rows],
            None if self.id is None else self.id[rows],
            self.extras.take(rows),
            self.route,
            None if self.challenger is None else self.challenger[rows],
        )
        if isinstance(self.labels, SetLabels) and _FEW * len(events) < len(self.labels.sets):
            (events,) = _with_one_table([events])  # so that the unused sets can be freed
        return events

    def by_model(self) -> Iterator[tuple[str, "Events", Rows]]:
        """Yield each model's name, its events, and their rows in this batch."""
        models = list(groups(self.model))
        for code, rows in models:
            yield self.models[code], self if len(models) == 1 else self.take(rows), rows

    def in_parts(self, size: int) -> Iterator["Events"]:
        for start in range(0, len(self), size):
            yield self if len(self) <= size else self.take(slice(start, start + size))

    def is_like(self, other: "Events") -> bool:
        """Tell whether the two batches have the same columns and codes, and can be concatenated."""
        return (
            self.kind is other.kind
            and self.route == other.route
            and plain_names(self.labels) is plain_names(other.labels)
            and self.models is other.models
            and self.extras.by_name().keys() == other.extras.by_name().keys()
            and self.extras.attributes.keys() == other.extras.attributes.keys()
        )


def unknown(size: int) -> Ints:
    """Return a column of the code -1, which stands for no value."""
    return constant(-1, size)


def counted(batches: Iterable[Events]) -> int:
    """Count each event once. With `allows_unlabelled`, every pair is among the predictions too."""
    return sum(
        len(events)
        for events in batches
        if events.kind is not Kind.ABSTENTIONS
        and not (events.kind is Kind.PAIRS and events.route.allows_unlabelled)
    )


def coalesce(batches: Iterable[Events], size: int = BATCH_SIZE) -> Iterator[Events]:
    """Concatenate neighbouring small batches up to about `size`, keeping the order of events."""
    run: list[Events] = []
    held = 0
    for events in filter(len, batches):
        if run and (held >= size or not run[0].is_like(events)):
            yield _joined(run)
            run, held = [], 0
        run.append(events)
        held += len(events)
    if run:
        yield _joined(run)


def plain_names(labels: Sequence[str]) -> Sequence[str]:
    """Return the names of the single labels, without any sets of tags."""
    return labels.names if isinstance(labels, SetLabels) else labels


def _with_one_table(parts: list[Events]) -> list[Events]:
    """Recode batches that each number their own sets of tags, to one table of the sets in use."""
    names = plain_names(parts[0].labels)
    sets, recoded = [], []
    next_code = len(names)
    for events in parts:
        columns: dict[str, Any] = {}
        for side in ("truth", "prediction", "challenger"):
            if isinstance(events.labels, SetLabels) and getattr(events, side) is not None:
                codes = columns[side] = getattr(events, side).astype(np.int32)
                rows = np.flatnonzero(codes >= events.labels.first)
                sets.append(events.labels.sets[codes.take(rows) - events.labels.first])
                codes[rows] = next_code + np.arange(len(rows))
                next_code += len(rows)
        recoded.append((events, columns))
    labels = SetLabels(names, Sets.joined(sets))
    return [replace(events, labels=labels, **columns) for events, columns in recoded]


def _joined(parts: list[Events]) -> Events:
    """Concatenate batches that are alike."""
    if len(parts) == 1:
        return parts[0]
    if any(isinstance(events.labels, SetLabels) for events in parts):
        parts = _with_one_table(parts)
    first, columns = parts[0], dict(vars(parts[0]))
    for name in _COLUMNS:
        if columns[name] is not None:
            columns[name] = np.concatenate([getattr(part, name) for part in parts])
    optional: dict[str, Any] = {}
    for name in first.extras.by_name():
        concatenate = Vectors.joined if name == "vector" else np.concatenate
        optional[name] = concatenate([getattr(part.extras, name) for part in parts])
    attributes = {
        name: np.concatenate([part.extras.attributes[name] for part in parts])
        for name in first.extras.attributes
    }
    if optional or attributes:
        columns["extras"] = Extras(**optional, attributes=attributes)
    return Events(**columns)


def merged(batches: Sequence[Events], sort_keys: Sequence[Floats]) -> Iterator[Events]:
    """Merge batches of one kind into sorted ones. `sort_keys` has a key for each event."""
    if not all(events.is_like(batches[0]) for events in batches[1:]):
        batches = list(_with_the_same_extras(batches))
    all_keys, start = np.concatenate(sort_keys), 0
    for events in coalesce(batches, len(all_keys)):
        keys = all_keys[start : start + len(events)]
        start += len(events)
        if (keys[1:] < keys[:-1]).any():
            order = keys.argsort(kind="stable")
            yield from map(events.take, np.split(order, range(BATCH_SIZE, len(keys), BATCH_SIZE)))
        else:
            yield from events.in_parts(BATCH_SIZE)


def _with_the_same_extras(batches: Sequence[Events]) -> Iterator[Events]:
    """Give each batch a blank column for each optional one that only other batches have."""
    names = {name for events in batches for name in events.extras.by_name()}
    attributes = dict.fromkeys(name for events in batches for name in events.extras.attributes)
    for events in batches:
        columns: dict[str, Any] = dict.fromkeys(names, np.broadcast_to(np.nan, len(events)))
        if "vector" in names:
            columns["vector"] = Vectors.blank(len(events))
        texts = dict.fromkeys(attributes, np.broadcast_to(np.array(MISSING, object), len(events)))
        columns |= events.extras.by_name()
        texts |= events.extras.attributes
        yield replace(events, extras=Extras(**columns, attributes=texts))


class PairedPredictions(NamedTuple):
    """The same events row by row, as the champion and as its challenger have predicted them."""

    champions: Events
    challengers: Events


def split_challengers(events: Events) -> PairedPredictions | None:
    """Split second predictions off as events of challenger models. Scores stay the champion's."""
    if events.challenger is None or not len(rows := np.flatnonzero(events.challenger >= 0)):
        return None
    champions = events if len(rows) == len(events) else events.take(rows)
    assert champions.challenger is not None
    challengers = replace(
        champions,
        models=[challenger_of(name, events.route) for name in events.models],
        prediction=champions.challenger,
        challenger=None,
        extras=replace(champions.extras, score=None, vector=None, confidence=None),
    )
    return PairedPredictions(champions, challengers)
