"""One model's numbering of classes and segment values. All that it counts is in this numbering."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NotRequired, TypedDict

import numpy as np

from streameval.arrays import Bools, constant, distinct
from streameval.counts.bucket import Counts
from streameval.counts.classes import ClassIndex
from streameval.counts.costs import Costs
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap, Remap
from streameval.counts.scores import scores_of
from streameval.counts.segments import (
    DEFAULT_MAX_VALUES,
    MAX_SEGMENTS,
    MISSING_INDEX,
    VALUE_LIMIT,
    SegmentIndex,
)
from streameval.counts.spellings import Group
from streameval.counts.tables import CLASSES, Sizes
from streameval.counts.view import Layout
from streameval.errors import UsageError, quote
from streameval.events.events import Events, Kind
from streameval.events.labels import OTHER, WORDS_FOR_NOTHING
from streameval.events.spec import LabelSpec
from streameval.events.tags.labels import sets_in

#: It is also the default, so that the memory budget is what limits the classes.
CLASS_LIMIT = 100_000
#: What stored checksums have in place of the default limit.
STORED_DEFAULT_CLASSES = 1000
#: A worker meets classes in another order than its reader, so it leaves the folding to that.
_HEADROOM = 100
_CLASSES_SHOWN = 10
#: A name, and its entries in the dictionaries that find it.
_NAME_BYTES = 300


@dataclass(frozen=True)
class IndexSpec:
    labels: LabelSpec
    max_classes: int = CLASS_LIMIT
    #: The attributes to split the counts by.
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
        return replace(
            self,
            max_classes=min(_HEADROOM * self.max_classes, CLASS_LIMIT),
            max_segment_values=min(_HEADROOM * self.max_segment_values, VALUE_LIMIT),
        )

    def terms(self) -> tuple[object, ...]:
        """All that decides at which indices an event is counted. Its checksum is stored."""
        labels = self.labels
        aliases, declared = sorted(labels.alias_keys.items()), sorted(labels.declared)
        most = STORED_DEFAULT_CLASSES if self.max_classes == CLASS_LIMIT else self.max_classes
        classes: tuple[object, ...] = (
            labels.ignore_case,
            labels.text_labels,
            aliases,
            declared,
            most,
        )
        if labels.is_exact or any(labels.side_aliases):
            classes += labels.is_exact, *(sorted(own.items()) for own in labels.side_aliases)
        more: tuple[object, ...]
        more = labels.positive_key, sorted(self.segments), self.max_segment_values
        more += ("logits",) * labels.logits
        usual = more == ("1", [], DEFAULT_MAX_VALUES)  # stored checksums leave these out
        return (classes,) if usual else (classes, *more)


class Names(TypedDict):
    """What the indices of some counts stand for. Each list starts with `__other__`."""

    classes: list[str]
    has_other: bool
    segments: dict[str, list[str]]
    #: The class that single scores were taken to be for.
    positive: str
    #: The checksum of the costs that events were counted at. Empty if there were none.
    costs: str
    #: Whether scores were taken for logits. Without it, they suit either setting.
    logits: NotRequired[bool]


def by_axis(names: Names) -> dict[str, list[str]]:
    """The lists are no copies."""
    return {CLASSES: names["classes"], **names["segments"]}


def only(names: Names, axis: str, is_wanted: Bools) -> Names:
    """Give some of the names of one axis, and none of any other."""
    wanted = [OTHER, *compress(by_axis(names)[axis][1:], is_wanted[1:])]
    if axis == CLASSES:
        return names | {"classes": wanted, "segments": {}}
    return names | {"classes": [OTHER], "segments": {axis: wanted}}


class SavedIndex(TypedDict):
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
        """By segment, its values by index. No copy: they grow."""
        return {name: segment.values for name, segment in self._segments.items()}

    @property
    def nbytes(self) -> int:
        classes, values = self.sizes
        spellings = sum(map(len, self.classes.spellings.groups.values()))
        return _NAME_BYTES * (classes + spellings + sum(values.values()))

    def close(self, at: Sizes | None) -> None:
        """Fold the new classes and values past these sizes, or with None only past their limits."""
        self.classes.close(at.classes if at else CLASS_LIMIT + 1)
        for name, segment in self._segments.items():
            most = self.spec.max_segment_values + MISSING_INDEX + 1
            segment.cap = min(most, at.segments.get(name, 0)) if at else most

    def full_axes(self) -> list[str]:
        full = [name for name, each in self._segments.items() if len(each.values) >= each.cap]
        return [CLASSES, *full] if self.classes.is_full else full

    def fixed(self, axis: str) -> list[int]:
        """The indices that are never evicted."""
        return self.classes.fixed() if axis == CLASSES else [0, MISSING_INDEX]

    def number(self, events: Events) -> IndexedEvents:
        """New classes and values get their indices here. The events are already `aliased`."""
        extras, costs = events.extras, self.spec.costs if events.kind is Kind.PAIRS else None
        truth_codes = events.truth if events.kind is Kind.PAIRS else events.prediction
        scores = tags = None
        if self.spec.labels.multi_label:
            names, true, predicted = sets_in(events.labels, truth_codes, events.prediction)
            tags = self.classes.number_tags(true, predicted, names)
            truth, prediction, right = (
                constant(0, len(events)),
                constant(0, len(events)),
                tags.right,
            )
        else:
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
            cost=costs.of(events, self.classes.key_of) if costs else None,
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

    def names_without(self, victims: Mapping[str, Bools]) -> tuple[Names, list[str]]:
        """Give its names, with `__other__` for the victims; and those, quoted."""
        names, gone = self.names(), []
        for axis, is_victim in victims.items():
            labels = by_axis(names)[axis]
            for index in np.setdiff1d(np.flatnonzero(is_victim), self.fixed(axis)).tolist():
                gone.append(f"{axis or 'class'} {quote(labels[index])}")
                labels[index] = OTHER
        return names, gone

    def adopt(self, names: Names, only_scored: Collection[int] = ()) -> Remap:
        """Take in the names of another numbering, and tell how its counts move to this one.

        The classes at the indices `only_scored` have no events there, so they are only offered.
        """
        classes, keys = self.classes, list(map(self.classes.key_of, names["classes"]))
        classes.has_other |= names["has_other"]
        if not classes.has_all(keys):
            given = enumerate(names["classes"])
            classes.meet([name for at, name in given if at and at not in only_scored])
            if only_scored:
                classes.offer(keys[1:])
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
        """`total` is all that the model has counted."""
        order = self.classes.order()
        values = {name: tuple(segment.values) for name, segment in self._segments.items()}
        names, labels = list(map(self.classes.name, order.tolist())), self.spec.labels
        is_settled = labels.is_exact or labels.classes or labels.multi_label
        words = frozenset() if is_settled else WORDS_FOR_NOTHING.intersection(names)
        return Layout(names, order, values, total, trusts_scores, words)

    def losses(self, before: "Index", remap: Remap) -> Iterator[str]:
        """What the user should know after this index has adopted the one before it."""
        if not self.spec.labels.reads_like(before.spec.labels):
            yield "labels are read differently now; saved pairs move to today's classes"
        if not remap.keeps_scores:
            yield "the positive class or --logits is new, so its scores start anew"
        if self._costs and not remap.keeps_costs:
            yield "the costs are new, and apply to earlier events wherever their matrix is kept"
        for name in sorted(before._segments.keys() - self._segments.keys()):
            yield f"the segment {quote(name)} is dropped"
        for name in remap.new_segments:
            yield f"the segment {quote(name)} is new, and starts empty"
        targets, size = remap.classes
        if folded := np.flatnonzero(targets == 0)[1:].tolist():
            shown = ", ".join(quote(before.classes.name(n)) for n in folded[:_CLASSES_SHOWN])
            yield f"{len(folded)} saved classes fold into {OTHER} now: {shown}"
        if before.classes.has_other and size > len(distinct(targets)):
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
        """As it was saved, and so without any cap. It is good for another index to adopt."""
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
