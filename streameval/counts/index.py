"""Turns one model's labels and segment values into the indices of its tables of counts.

A *segment* is an attribute of the events, such as a region, by whose values the counts are split.
Classes and values past a cardinality limit are *folded*: counted at index 0, as `__other__`.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, repeat
from typing import NotRequired, TypedDict

import numpy as np

from streameval.arrays import Bools, Ints, constant, distinct
from streameval.counts.bucket import Counts
from streameval.counts.classes import ClassIndex
from streameval.counts.costs import Costs
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap, Remap
from streameval.counts.scores import scores_of
from streameval.counts.spellings import Group
from streameval.counts.tables import CLASSES, MISSING_INDEX, Sizes
from streameval.counts.view import Layout
from streameval.errors import UsageError, quote
from streameval.events.events import Events, Kind
from streameval.events.labels import BOOLEANS, MISSING, OTHER, WORDS_FOR_NOTHING, LabelSpec
from streameval.events.tags.sets import sets_in

DEFAULT_MAX_VALUES = 100
MAX_SEGMENTS = 8
VALUE_LIMIT = 10_000
#: `true` and `1` are one value, as they are one label.
_SYNONYMS = BOOLEANS | {number: word for word, number in BOOLEANS.items()}
#: The highest cardinality limit for classes. It is also the default, so that in practice the memory
#: budget is what limits them.
CLASS_LIMIT = 100_000
#: In the stored checksum of the settings, this number stands for the default class limit.
STORED_DEFAULT_CLASSES = 1000
#: A `tally` worker's limits are this many times higher. It sees classes in another order than the
#: service that adds up its counts, so it lets that service choose which to fold.
_HEADROOM = 100
_CLASSES_SHOWN = 10
#: The memory for one name, with its entries in the dictionaries that find it.
_NAME_BYTES = 300


class SegmentIndex:
    """Gives each value of a segment a stable index. Values past the limit get 0, `__other__`."""

    def __init__(self, max_values: int) -> None:
        #: The values as reports show them, by index.
        self.values = [OTHER, MISSING]
        self._index = {OTHER: 0, MISSING: MISSING_INDEX}
        #: The cardinality limit, which the memory budget may lower.
        self.cap = max_values + len(self.values)

    def number(self, values: Sequence[str]) -> Ints:
        """Return the index of each value, adding new values while there is room."""
        for value in dict.fromkeys(values):
            if value in self._index:
                continue
            if (index := self._index.get(_SYNONYMS.get(value, ""))) is not None:
                # A segment that has had both `true` and `1` shows `1`, whichever came first.
                self._index[value] = index
                self.values[index] = BOOLEANS.get(value, value)
            elif len(self.values) < self.cap:
                self._index[value] = len(self.values)
                self.values.append(value)
        return np.fromiter(map(self._index.get, values, repeat(0)), np.int64, len(values))


@dataclass(frozen=True)
class IndexSpec:
    """The settings that decide at which indices a model's events are counted."""

    labels: LabelSpec
    max_classes: int = CLASS_LIMIT
    segments: tuple[str, ...] = ()
    max_segment_values: int = DEFAULT_MAX_VALUES
    costs: Costs | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.max_classes <= CLASS_LIMIT or len(self.labels.classes) > CLASS_LIMIT:
            raise UsageError(f"the number of classes must be between 1 and {CLASS_LIMIT}")
        if len(self.segments) > MAX_SEGMENTS or not 1 <= self.max_segment_values <= VALUE_LIMIT:
            raise UsageError(f"use up to {MAX_SEGMENTS} segments, of 1 to {VALUE_LIMIT} values")
        if not all(name and name.isprintable() for name in self.segments):
            raise UsageError("a segment's name must be printable text")

    def with_headroom(self) -> "IndexSpec":
        """Return these settings with the higher cardinality limits of a worker."""
        return replace(
            self,
            max_classes=min(_HEADROOM * self.max_classes, CLASS_LIMIT),
            max_segment_values=min(_HEADROOM * self.max_segment_values, VALUE_LIMIT),
        )

    def terms(self) -> tuple[object, ...]:
        """Return the settings that affect indices, in the form whose checksum is stored."""
        labels = self.labels
        aliases, declared = sorted(labels.alias_keys.items()), sorted(labels.declared)
        most = STORED_DEFAULT_CLASSES if self.max_classes == CLASS_LIMIT else self.max_classes
        # The order and nesting are fixed, and later settings are there only if they are given.
        classes: tuple[object, ...]
        classes = labels.ignore_case, labels.text_labels, aliases, declared, most
        if labels.is_exact or any(labels.side_aliases):
            classes += labels.is_exact, *(sorted(side.items()) for side in labels.side_aliases)
        more: tuple[object, ...]
        more = labels.positive_key, sorted(self.segments), self.max_segment_values
        more += ("logits",) * labels.logits
        is_default = more == ("1", [], DEFAULT_MAX_VALUES)  # stored checksums leave these out
        return (classes,) if is_default else (classes, *more)


class Names(TypedDict):
    """What the indices of some counts stand for. Each list starts with `__other__`."""

    classes: list[str]
    has_other: bool
    segments: dict[str, list[str]]
    #: The class that single scores were taken to be for.
    positive: str
    #: The checksum of the costs that events were counted at. Empty if there were none.
    costs: str
    #: Whether scores were read as logits. If the key is absent, the counts suit either setting.
    logits: NotRequired[bool]


def by_axis(names: Names) -> dict[str, list[str]]:
    """Return the names along each axis. The lists are not copied."""
    return {CLASSES: names["classes"], **names["segments"]}


def only(names: Names, axis: str, is_wanted: Bools) -> Names:
    """Return the wanted names of one axis, and no names of any other."""
    wanted = [OTHER, *compress(by_axis(names)[axis][1:], is_wanted[1:])]
    if axis == CLASSES:
        return names | {"classes": wanted, "segments": {}}
    return names | {"classes": [OTHER], "segments": {axis: wanted}}


class SavedIndex(TypedDict):
    """The stored form of an `Index`, with the label settings that it was built under."""

    names: Names
    ignore_case: bool
    text_labels: bool
    aliases: dict[str, str]
    multi_label: bool
    truth_aliases: dict[str, str]
    prediction_aliases: dict[str, str]
    spellings: list[Group]
    misjudged: int


class Index:
    """The indices of one model's classes and segment values, which all of its counts use."""

    def __init__(self, spec: IndexSpec) -> None:
        self.spec = spec
        self.classes = ClassIndex(spec.labels, spec.max_classes)
        self._segments = {name: SegmentIndex(spec.max_segment_values) for name in spec.segments}
        self._costs = spec.costs.checksum if spec.costs else ""

    @property
    def sizes(self) -> Sizes:
        values = {name: len(segment.values) for name, segment in self._segments.items()}
        return Sizes(len(self.classes), values)

    @property
    def values(self) -> Mapping[str, Sequence[str]]:
        """Each segment's values by index. The lists are not copies, so they grow with the index."""
        return {name: segment.values for name, segment in self._segments.items()}

    @property
    def nbytes(self) -> int:
        classes, values = self.sizes
        spellings = sum(map(len, self.classes.spellings.groups.values()))
        return _NAME_BYTES * (classes + spellings + sum(values.values()))

    def close(self, at: Sizes | None) -> None:
        """Give no new indices past these sizes. With None, only the configured limits apply."""
        self.classes.close(at.classes if at else CLASS_LIMIT + 1)
        for name, segment in self._segments.items():
            most = self.spec.max_segment_values + MISSING_INDEX + 1
            segment.cap = min(most, at.segments.get(name, 0)) if at else most

    def full_axes(self) -> list[str]:
        """Return the axes that have reached their cardinality limit."""
        full = [name for name, each in self._segments.items() if len(each.values) >= each.cap]
        return [CLASSES, *full] if self.classes.is_full else full

    def fixed(self, axis: str) -> list[int]:
        """Return the indices of an axis that are never evicted."""
        return self.classes.fixed() if axis == CLASSES else [0, MISSING_INDEX]

    def number(self, events: Events) -> IndexedEvents:
        """Turn events into indices, adding new classes and values. Aliases are already applied."""
        extras, costs = events.extras, self.spec.costs if events.kind is Kind.PAIRS else None
        truth_codes = events.truth if events.kind is Kind.PAIRS else events.prediction
        scores = tags = None
        if self.spec.labels.multi_label:
            names, true, predicted = sets_in(events.labels, truth_codes, events.prediction)
            tags = self.classes.number_tags(true, predicted, names)
            truth = prediction = constant(0, len(events))
            right = tags.right
        else:
            if not (extras.score is None and extras.vector is None and extras.confidence is None):
                scores = scores_of(events, truth_codes, self.classes)
            truth, prediction, right = self.classes.number(
                truth_codes, events.prediction, events.labels
            )
        segments = {}
        for name, segment in self._segments.items():
            if name in extras.attributes:
                segments[name] = segment.number(extras.attributes[name].tolist())
            else:
                segments[name] = np.full(len(events), MISSING_INDEX)
        cost, per_value = costs.of(events, self.classes.key_of) if costs else (None, None)
        return IndexedEvents(
            kind=events.kind,
            sizes=self.sizes,
            time=events.time,
            truth=truth,
            prediction=prediction,
            right=right,
            weight=None if extras.weight is None else np.nan_to_num(extras.weight, nan=1.0),
            scores=scores,
            segments=segments,
            value=extras.value,
            delay=extras.delay,
            predicted_at=extras.predicted_at,
            labelled_at=extras.labelled_at,
            cost=cost,
            per_value=per_value,
            tags=tags,
        )

    def names(self) -> Names:
        return {
            "classes": self.classes.names,
            "has_other": self.classes.has_other,
            "segments": {name: list(segment.values) for name, segment in self._segments.items()},
            "positive": self.spec.labels.positive_key,
            "costs": self._costs,
            "logits": self.spec.labels.logits,
        }

    def names_without(self, evicted: Mapping[str, Bools]) -> tuple[Names, list[str]]:
        """Return the names with `__other__` in place of the evicted, and a list of the evicted."""
        names, gone = self.names(), []
        for axis, is_evicted in evicted.items():
            labels = by_axis(names)[axis]
            for index in np.setdiff1d(np.flatnonzero(is_evicted), self.fixed(axis)).tolist():
                gone.append(f"{'class' if axis == CLASSES else axis} {quote(labels[index])}")
                labels[index] = OTHER
        return names, gone

    def adopt(self, names: Names, only_scored: Collection[int] = ()) -> Remap:
        """Add the names of another index, and return how its counts move to this one.

        The classes at the other's indices `only_scored` have scores but no events, so they are only
        added if `ClassIndex.add_unseen` takes them.
        """
        classes, keys = self.classes, list(map(self.classes.key_of, names["classes"]))
        classes.has_other |= names["has_other"]
        if not classes.has_all(keys):
            given = enumerate(names["classes"])
            classes.add_labels([name for at, name in given if at and at not in only_scored])
            if only_scored:
                classes.add_unseen(keys[1:])
        segments = {}
        for name, segment in self._segments.items():
            if name in names["segments"]:
                targets = segment.number(names["segments"][name])
                segments[name] = IndexMap(targets, len(segment.values))
        return Remap(
            classes=IndexMap(classes.indices_of(keys), len(classes)),
            segments=segments,
            new_segments=tuple(name for name in self._segments if name not in segments),
            keeps_scores=classes.key_of(names["positive"]) == classes.positive
            and names.get("logits", classes.spec.logits) == classes.spec.logits,
            keeps_costs=names["costs"] == self._costs,
        )

    def layout(self, total: Counts, trusts_scores: bool) -> Layout:
        """Freeze what is needed to read the counts. `total` is all that the model has counted."""
        order = self.classes.order()
        values = {name: tuple(segment.values) for name, segment in self._segments.items()}
        names, labels = list(map(self.classes.name, order.tolist())), self.spec.labels
        takes_as_classes = labels.is_exact or labels.classes or labels.multi_label
        words = frozenset() if takes_as_classes else WORDS_FOR_NOTHING.intersection(names)
        return Layout(names, order, values, total, trusts_scores, words)

    def losses(self, before: "Index", remap: Remap) -> Iterator[str]:
        """Yield warnings about what was lost when this index adopted the one before it."""
        if not self.spec.labels.reads_like(before.spec.labels):
            yield "labels are read differently now; saved pairs move to today's classes"
        if not remap.keeps_scores:
            yield "the positive class or the key logits is new, so its scores start anew"
        if self._costs and not remap.keeps_costs:
            yield "the costs are new, and apply to earlier events wherever their matrix is kept"
        for name in sorted(before._segments.keys() - self._segments.keys()):
            yield f"the segment {quote(name)} is dropped"
        for name in remap.new_segments:
            yield f"the segment {quote(name)} is new, and starts empty"
        targets, size = remap.classes
        if folded := np.flatnonzero(targets == 0)[1:].tolist():  # The first is `__other__` itself.
            shown = ", ".join(quote(before.classes.name(n)) for n in folded[:_CLASSES_SHOWN])
            yield f"{len(folded)} saved classes fold into {OTHER} now: {shown}"
        has_new_classes = size > len(distinct(targets))
        if before.classes.has_other and has_new_classes:
            yield f"what was counted as {OTHER} stays there"

    def dump(self) -> SavedIndex:
        labels = self.spec.labels
        return {
            "names": self.names(),
            "ignore_case": labels.ignore_case,
            "text_labels": labels.text_labels,
            "aliases": dict(labels.alias_keys),
            "multi_label": labels.multi_label,
            "truth_aliases": labels.side_aliases[0],
            "prediction_aliases": labels.side_aliases[1],
            "spellings": self.classes.spellings.dump(),
            "misjudged": self.classes.spellings.misjudged,
        }

    @classmethod
    def load(cls, saved: SavedIndex) -> "Index":
        """Restore an index as it was saved, without limits, for another index to adopt."""
        names = saved["names"]
        labels = LabelSpec(
            aliases=saved["aliases"],
            ignore_case=saved["ignore_case"],
            text_labels=saved["text_labels"],
            positive=names["positive"],
            multi_label=saved["multi_label"],
            is_exact=True,
            truth_aliases=saved["truth_aliases"],
            prediction_aliases=saved["prediction_aliases"],
            logits=names.get("logits", False),
        )
        index = cls(IndexSpec(labels, CLASS_LIMIT, tuple(names["segments"]), VALUE_LIMIT))
        index.classes.load(names["classes"], names["has_other"])
        index.classes.spellings.load(saved["spellings"], saved["misjudged"])
        index._costs = names["costs"]
        for name, values in names["segments"].items():
            index._segments[name].values = list(values)
        return index
