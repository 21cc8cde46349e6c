"""Events: what is left of raw columns once every value has been checked."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from streameval.arrays import Array, Floats, Ints, Objects, Rows, constant, groups
from streameval.events.tags.sets import SetLabels, on_one_table, plain_names
from streameval.events.vectors import Vectors

#: Large enough to hide numpy's cost per call, and small enough to stay in the processor's cache.
BATCH_SIZE = 32_768
#: The value of an attribute that an event lacks, and the class of an abstention that counts.
MISSING = "__missing__"
_FEW = 16
_COLUMNS = ("time", "model", "truth", "prediction", "id", "challenger")


class Kind(Enum):
    #: They have a truth and a prediction.
    PAIRS = "pairs"
    PREDICTIONS = "predictions"
    #: They have a truth, and no model.
    LABELS = "labels"
    #: Predictions that have been counted as such before, and have now got their labels.
    LABELLED = "labelled"
    #: Events that were rejected for having no prediction. They have a model and a time.
    ABSTENTIONS = "abstentions"


class Route(NamedTuple):
    """How the events of a topic or a file are counted. Only those of one route share a batch."""

    #: The name of the join that they go to.
    join: str | None = None
    #: Whether an event without a truth counts as a prediction, instead of being rejected.
    allows_unlabelled: bool = False
    has_versions: bool = False
    #: What is added to a model's name for the model of its second prediction.
    challenger: str | None = None
    #: Whether an event without a prediction counts as wrong, instead of being rejected.
    counts_abstentions: bool = False
    #: The optional fields that its events may have.
    fields: frozenset[str] = frozenset()

    @property
    def has_predictions(self) -> bool:
        """Whether predictions are counted as they are made, before or without a label."""
        return self.join is not None or self.allows_unlabelled


PLAIN_ROUTE = Route()


@dataclass(frozen=True)
class Extras:
    """The optional columns of some events. NaN stands for a number that an event lacks."""

    #: The score of the positive class, in any unit. One that is no good is below -1e100.
    score: Floats | None = None
    #: The score of each class.
    vector: Vectors | None = None
    #: The probability of the predicted class, which may be no good as well.
    confidence: Floats | None = None
    weight: Floats | None = None
    #: One that is no good is negative.
    value: Floats | None = None
    #: Of a prediction that has been labelled: the seconds until its first label.
    delay: Floats | None = None
    #: Texts, by the attribute's name.
    attributes: Mapping[str, Objects] = field(default_factory=dict)

    def by_name(self) -> dict[str, Array | Vectors]:
        """The columns that are there, without the attributes."""
        columns = vars(self).items()
        return {name: own for name, own in columns if own is not None and name != "attributes"}

    def filled_like(self, others: Sequence["Extras"], size: int) -> "Extras":
        """With a blank column of this size for each that only the others have."""
        no_number = np.broadcast_to(np.nan, size)
        no_text = np.broadcast_to(np.array(MISSING, object), size)
        columns: dict[str, Any] = {
            name: Vectors.blank(size) if name == "vector" else no_number
            for other in others
            for name in other.by_name()
        }
        attributes = {name: no_text for other in others for name in other.attributes}
        columns |= self.by_name()
        return Extras(**columns, attributes={**attributes, **self.attributes})


NO_EXTRAS = Extras()


@dataclass(frozen=True)
class Events:
    """Good events of one kind, as columns. A column that their kind lacks holds `unknown`."""

    kind: Kind
    #: What the codes in `truth` and `prediction` stand for, and those in `model`.
    labels: Sequence[str]
    models: Sequence[str]
    #: Epoch seconds, none of them ahead of the clock.
    time: Floats
    model: Ints
    truth: Ints
    prediction: Ints
    #: Texts. Only the events of a join have them.
    id: Objects | None = None
    extras: Extras = NO_EXTRAS
    route: Route = PLAIN_ROUTE
    #: Where the route has one: the code of the second prediction, or else -1.
    challenger: Ints | None = None

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Rows) -> "Events":
        events = _combined([self], lambda columns: columns[0][rows])
        if isinstance(self.labels, SetLabels) and _FEW * len(events) < len(self.labels.sets):
            (events,) = _with_one_table([events])  # or else they would keep all sets alive
        return events

    def by_model(self) -> Iterator[tuple[str, "Events", Rows]]:
        """Each model's name, its events, and their rows among these."""
        found = list(groups(self.model))
        for code, rows in found:
            yield self.models[code], self if len(found) == 1 else self.take(rows), rows

    def in_parts(self, size: int) -> Iterator["Events"]:
        for start in range(0, len(self), size):
            yield self.take(slice(start, start + size))

    def is_like(self, other: "Events") -> bool:
        """Whether the two have the same columns, and can be joined."""
        return (
            self.kind is other.kind
            and self.route == other.route
            and (
                self.labels is other.labels or plain_names(self.labels) is plain_names(other.labels)
            )
            and self.models is other.models
            and self.extras.by_name().keys() == other.extras.by_name().keys()
            and self.extras.attributes.keys() == other.extras.attributes.keys()
        )


def unknown(size: int) -> Ints:
    """A column of codes that stand for nothing."""
    return constant(-1, size)


def counted(batches: Iterable[Events]) -> int:
    """Each event once. One that may lack its truth is a prediction, and with that a pair too."""
    return sum(
        len(events)
        for events in batches
        if events.kind is not Kind.ABSTENTIONS
        and not (events.kind is Kind.PAIRS and events.route.allows_unlabelled)
    )


def coalesce(batches: Iterable[Events], size: int = BATCH_SIZE) -> Iterator[Events]:
    """Join neighbouring small batches, keeping the order of events."""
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


def _joined(run: list[Events]) -> Events:
    if len(run) == 1:
        return run[0]
    has_sets = any(isinstance(events.labels, SetLabels) for events in run)
    return _combined(_with_one_table(run) if has_sets else run, _concatenated)


def _with_one_table(parts: list[Events]) -> list[Events]:
    """Each batch has its own codes for sets of tags."""
    sides = ["truth", "prediction", *["challenger"] * (parts[0].challenger is not None)]
    labels, columns = on_one_table(
        [events.labels for events in parts for _ in sides],
        [getattr(events, side) for events in parts for side in sides],
    )
    recoded: Iterator[Any] = iter(columns)
    return [replace(own, labels=labels, **{side: next(recoded) for side in sides}) for own in parts]


def _concatenated(columns: list[Any]) -> Array | Vectors:
    return Vectors.joined(columns) if isinstance(columns[0], Vectors) else np.concatenate(columns)


def _combined(parts: Sequence[Events], combine: Callable[[list[Any]], Any]) -> Events:
    """Build a batch in which each column is `combine` of that column in all the parts."""

    def columns(holders: Sequence[Any], names: Iterable[str]) -> dict[str, Any]:
        present = (name for name in names if getattr(holders[0], name) is not None)
        return {name: combine([getattr(holder, name) for holder in holders]) for name in present}

    first, extras = parts[0], [part.extras for part in parts]
    attributes = {
        name: combine([each.attributes[name] for each in extras]) for name in extras[0].attributes
    }
    optional = Extras(**columns(extras, extras[0].by_name()), attributes=attributes)
    return Events(**vars(first) | columns(parts, _COLUMNS) | {"extras": optional})


def merged(batches: Sequence[Events], turns: Sequence[Floats]) -> Iterator[Events]:
    """Events of one kind, in the order of their turns."""
    turn, start = np.concatenate(turns), 0
    for events in coalesce(_with_the_same_columns(batches), len(turn)):
        own = turn[start : start + len(events)]
        start += len(events)
        if (own[1:] < own[:-1]).any():
            order = own.argsort(kind="stable")
            yield from map(events.take, np.split(order, range(BATCH_SIZE, len(own), BATCH_SIZE)))
        else:
            yield from events.in_parts(BATCH_SIZE)


def _with_the_same_columns(batches: Sequence[Events]) -> Sequence[Events]:
    if all(events.is_like(batches[0]) for events in batches):
        return batches
    kinds = {(*own.extras.by_name(), None, *own.extras.attributes): own.extras for own in batches}
    others = list(kinds.values())
    return [replace(own, extras=own.extras.filled_like(others, len(own))) for own in batches]
