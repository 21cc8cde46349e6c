"""How often and how lately one model's classes and segment values were seen.

An *axis* is the classes, or the values of one segment.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, Rows
from streameval.counts.bucket import Counts
from streameval.counts.index import Index
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap, Remap
from streameval.counts.storage import dense, filled
from streameval.counts.tables import CLASSES, EVENTS, Sizes
from streameval.engine.eviction.policy import FREQUENT, HOUR, RARE, Sightings, Waitlist
from streameval.events.tags.sets import Marks
from streameval.metrics.families.confusion import SQUARES, SUMS
from streameval.metrics.families.predictions import PREDICTIONS
from streameval.metrics.intervals import effective

#: The sightings of a name that has had none.
_UNSEEN = np.array([[0], [math.nan], [math.nan]])


class SavedUsage(TypedDict):
    #: By axis, with a row for each part of `Sightings`.
    sightings: NotRequired[dict[str, Floats]]
    waitlists: NotRequired[dict[str, Waitlist]]
    since: dict[str, Floats]
    era: int


class Column(NamedTuple):
    """The names that some events have on one axis."""

    axis: str
    rows: Rows
    indices: Ints
    #: If not, it only tells when they were last seen.
    is_counted: bool


class Usage:
    def __init__(self) -> None:
        self.waitlists: defaultdict[str, Waitlist] = defaultdict(Waitlist)
        self._sightings: dict[str, Floats] = {}
        self._current: tuple[Sizes | None, float] = None, -math.inf
        #: By axis and index: pairs with a lower number were counted without that place.
        self._since: dict[str, Floats] = {}
        #: The same for places that are given now.
        self._era = 0

    def of(self, axis: str, size: int = 0) -> Sightings:
        """Give an axis's sightings, for at least so many names. Its arrays are no copies."""
        table = self._sightings.get(axis, _UNSEEN[:, :0])
        if (lacking := size - table.shape[1]) > 0:
            table = self._sightings[axis] = np.hstack([table, _UNSEEN.repeat(lacking, axis=1)])
        return Sightings(table[0], table[1], table[2])

    def see(self, sizes: Sizes, columns: Sequence[Column], clock: Floats, part: slice) -> None:
        """Note a part of some events. `clock` has the watermark at each, which never falls."""
        lengths = sizes.by_axis()
        for axis, rows, indices, is_counted in columns:
            events, first, last = self.of(axis, lengths[axis])
            if isinstance(rows, slice):
                indices, times = indices[part], clock[part]
                last[indices] = times  # of repeated indices, the last is assigned
            else:
                within = slice(*rows.searchsorted((part.start, part.stop)).tolist())
                indices, times = indices[within], clock.take(rows[within])
                np.fmax.at(last, indices, times)
            if is_counted:
                events += np.bincount(indices, minlength=len(events))
            np.fmin.at(first, indices, times)

    def is_current(self, sizes: Sizes, time: float) -> bool:
        """Tell whether events up to this time can't change anything that matters."""
        return sizes == self._current[0] and time < self._current[1]

    def try_to_rest(self, index: Index, now: float) -> None:
        """If every name is frequent and has been seen this hour, take it for seen all hour."""
        start, lasts = HOUR * math.floor(now / HOUR), []
        for axis, size in index.sizes.by_axis().items():
            events, _, last = self.of(axis, size)
            if not np.delete((events >= FREQUENT) & (last >= start), index.fixed(axis)).all():
                return
            lasts.append(last)
        for last in lasts:
            last[:] = math.nextafter(start + HOUR, 0)
        self._current = index.sizes, start + HOUR

    def add(self, axis: str, move: IndexMap, theirs: Sightings) -> None:
        """Take in the sightings of another numbering."""
        parts = zip((np.add, np.fmin, np.fmax), self.of(axis, move.size), theirs, strict=True)
        for combine, ours, more in parts:
            combine.at(ours, move.targets, more)

    def absorb(self, other: "Usage", remap: Remap) -> None:
        for axis, move in remap.by_axis().items():
            self.add(axis, move, other.of(axis, len(move.targets)))

    def spare(self, axis: str, indices: Sequence[int], now: float) -> None:
        """Take names that must not be evicted for frequent and just seen."""
        events, _, last = self.of(axis)
        events[indices], last[indices] = np.maximum(events[indices], FREQUENT), now

    def unseen(self, sizes: Sizes, since: float, now: float) -> dict[str, Bools]:
        """Tell by axis and index what was last seen by `since`. What is unknown is seen now."""
        seen = {axis: self.of(axis, size).last for axis, size in sizes.by_axis().items()}
        for times in seen.values():
            times[np.isnan(times)] = now
        return {axis: times <= since for axis, times in seen.items()}

    def oldest(self, since: float) -> float:
        """Tell the earliest last sighting after this time."""
        lasts = (self.of(axis).last for axis in self._sightings)
        return min((t.min(where=t > since, initial=math.inf) for t in lasts), default=math.inf)

    def begin_era(self, sizes: Sizes, number: int) -> None:
        """Names that had no place before the pair of this number may get one from now on."""
        for axis, size in sizes.by_axis().items():
            self._since[axis] = _filled(self._since.get(axis), size, self._era)
        self._era = number

    def as_counted(self, pairs: IndexedEvents, numbers: Ints) -> IndexedEvents:
        """Give earlier pairs, with `__other__` for all that had no place of its own then."""
        if numbers.min() >= self._era:
            return pairs
        self.begin_era(pairs.sizes, self._era)

        def folded(axis: str, marks: Marks) -> Ints:
            rows, indices = marks
            return np.where(numbers[rows] < self._since[axis][indices], 0, indices)

        values = {name: folded(name, Marks(slice(None), at)) for name, at in pairs.segments.items()}
        return replace(pairs.with_classes(partial(folded, CLASSES)), segments=values)

    def remapped(self, remap: Remap) -> "Usage":
        usage = Usage()
        usage.absorb(self, remap)
        usage._era = self._era
        for axis, (targets, size) in remap.by_axis().items():
            usage.waitlists[axis], usage._since[axis] = self.waitlists[axis], np.zeros(size)
            since = _filled(self._since.get(axis), len(targets), self._era)
            np.maximum.at(usage._since[axis], targets, since)
        return usage

    def dump(self) -> SavedUsage:
        return {
            "sightings": deepcopy(self._sightings),
            "waitlists": deepcopy(dict(self.waitlists)),
            "since": dict(self._since) if self._era else {},
            "era": self._era,
        }

    def load(self, saved: SavedUsage, total: Counts, sizes: Sizes, newest: float) -> None:
        """An older state has no sightings. Its `total` tells what is rare, and that is gone."""
        self._since, self._era = saved["since"], saved["era"]
        self.waitlists.update(saved.get("waitlists", {}))
        self._sightings = deepcopy(saved.get("sightings", {}))
        for axis, events in () if "sightings" in saved else events_in([total], sizes).items():
            seen = self.of(axis, len(events))
            seen.events[:], seen.last[events <= RARE] = events, newest - HOUR


def columns_of(events: IndexedEvents, are_new: bool) -> list[Column]:
    """Count an event once for each name that it has, though a join gives it several times."""
    columns = [Column(name, slice(None), at, are_new) for name, at in events.segments.items()]
    columns.append(Column(CLASSES, *events.predicted, are_new))
    columns.append(Column(CLASSES, *events.mistakes()[0], is_counted=True))
    if events.scores and (scores := events.scores.class_scores) is not None:
        rows, classes = np.nonzero(~np.isnan(scores))
        columns.append(Column(CLASSES, rows, classes, are_new))
    return columns


def events_in(parts: Sequence[Counts], sizes: Sizes) -> dict[str, Floats]:
    """Tell by axis and index about how many events some counts have, as pairs or as predictions."""
    found = {axis: np.zeros((2, size)) for axis, size in sizes.by_axis().items()}
    sources = [(CLASSES, 1, PREDICTIONS)]
    for name in sizes.segments:
        sources += [(name, 0, EVENTS.by(name)), (name, 1, PREDICTIONS.by(name))]
    for tables, _ in parts:
        if SUMS in tables:
            squares = dense(tables[SQUARES]) if SQUARES in tables else None
            right, true, predicted = effective(dense(tables[SUMS]), squares)
            found[CLASSES][0, : len(true)] += np.maximum(true, true + predicted - right)
        for axis, kind, spec in sources:
            if spec in tables:
                shape, places, values = filled(tables[spec])
                np.add.at(found[axis][kind], places // math.prod(shape[1:]), values)
    return {axis: table.max(axis=0) for axis, table in found.items()}


def _filled(known: Floats | None, size: int, blank: float) -> Floats:
    known = np.zeros(0) if known is None else known
    return known if len(known) >= size else np.append(known, np.full(size - len(known), blank))
