"""Which of a model's classes and segment values are evicted, and at which event.

An *axis* is the classes, or the values of one segment (a field such as region). Each axis has a
cardinality limit. A name that doesn't fit, or is evicted, is *folded*: its events count as
`__other__`, index 0. *Junk* is what `policy.py` calls rare or gone. To *demote* junk is to move it
behind the other names. A *pair* is a labelled prediction, numbered in order of arrival.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, Rows
from streameval.counts.bucket import Counts, dense, filled
from streameval.counts.index import Index
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap, Remap
from streameval.counts.tables import CLASSES, EVENTS, Sizes
from streameval.drift.snapshot import DriftSnapshot, active
from streameval.drift.spec import MONITORED_CLASSES
from streameval.engine.eviction.policy import FREQUENT, HOUR, RARE, Cause, Sightings, Waitlist
from streameval.engine.respelling import EventLabels
from streameval.events.events import Events
from streameval.events.labels import OTHER
from streameval.events.tags.sets import Marks
from streameval.metrics.families.confusion import SQUARES, SUMS, TRUE
from streameval.metrics.families.predictions import PREDICTIONS
from streameval.metrics.intervals import effective

#: Only the first names of an axis have gauges, alarms and hourly baselines. So on an axis longer
#: than `_LONG`, junk is demoted if it keeps a frequent name at an index of `_FRONT` or more.
_LONG, _FRONT = 1001, 128
#: The order is checked every `_CHECK_EVERY` events. A demotion costs rate-limit tokens.
_CHECK_EVERY, _DEMOTION_TOKENS = 64, 8
#: The (events, first, last) column of a name that has never been seen.
_UNSEEN = np.array([[0], [math.nan], [math.nan]])
#: A row and an axis, with the name that didn't fit there, or with "" to check the axis's order.
_Stop = tuple[int, str, str]


class Eviction(NamedTuple):
    """The names to evict from an axis before the event in `row` is counted."""

    row: int
    axis: str
    victims: Bools
    #: Whether the victims keep their counts, and only move behind the other names.
    only_demotes: bool = False


class SavedUsage(TypedDict):
    """A `NameUsage` in a checkpoint."""

    #: By axis, with a row for each field of `Sightings`.
    sightings: NotRequired[dict[str, Floats]]
    waitlists: NotRequired[dict[str, Waitlist]]
    since: dict[str, Floats]
    era: int


class _NameColumn(NamedTuple):
    """The indices that some rows of a batch have on one axis."""

    axis: str
    rows: Rows
    indices: Ints
    #: Whether the rows add to the names' event counts, and not only to when they were seen.
    is_counted: bool


class NameUsage:
    """Tracks how often and how lately each name of one model was seen, and chooses evictions."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self.waitlists: defaultdict[str, Waitlist] = defaultdict(Waitlist)
        #: While the axes have these sizes, events before this time need not be tracked.
        self.paused_sizes: Sizes | None = None
        self.paused_until = -math.inf
        self._sightings: dict[str, Floats] = {}
        #: By axis and index, the number of the first pair for which the name was not folded.
        self._since: dict[str, Floats] = {}
        #: The value of `_since` for any name that is added from now on.
        self._new_since = 0

    def add_events(
        self, events: Events, indexed: IndexedEvents, watermarks: Floats, before: int | None
    ) -> Eviction | None:
        """Track a batch, or only its events before the first that calls for an eviction.

        `before` counts the model's earlier events, or is None if this batch repeats predictions.
        """
        columns, done = _columns_of(indexed, are_new=before is not None), 0
        stops = [
            self._newcomers(axis, events, columns, watermarks) for axis in self._index.full_axes()
        ]
        for axis in indexed.sizes.by_axis():
            if before is not None and self._is_long(axis, indexed.sizes):
                stops.append(self._checks(axis, columns, watermarks, before))
        for row, axis, name in heapq.merge(*stops) if stops else ():
            cause = self.waitlists[axis].add(name, watermarks.item(row)) if name else None
            if cause or not name:
                self._see(indexed.sizes, columns, watermarks, slice(done, done := row))
                if eviction := self._review(row, axis, cause, watermarks.item(row)):
                    return eviction
        self._see(indexed.sizes, columns, watermarks, slice(done, len(indexed)))
        return None

    def add_counts(
        self, axis: str, names: Sequence[str], move: IndexMap, events: Floats, now: float
    ) -> Eviction | None:
        """Track one axis of a worker's counts, whose `names` have had so many `events` each."""
        self.add(axis, move, Sightings.at(now, events))
        waitlist, cause = self.waitlists[axis], None
        if axis in self._index.full_axes():
            folded = np.flatnonzero(move.targets == 0)[1:].tolist()
            newcomers = {names[at]: events.item(at) for at in folded}
            ranked = sorted(newcomers.items(), key=lambda newcomer: -newcomer[1])
            cause = next(filter(None, (waitlist.add(name, now, n) for name, n in ranked)), None)
        is_due = cause or self._is_long(axis, self._index.sizes)
        return self._review(0, axis, cause, now) if is_due else None

    def _review(self, row: int, axis: str, cause: Cause | None, now: float) -> Eviction | None:
        """Choose what to evict from a full axis. Without a cause, only check the axis's order."""
        seen = self.of(axis, self._index.sizes.by_axis()[axis])
        waitlist = self.waitlists[axis]
        if cause:
            seen.last[np.isnan(seen.last)] = now
            self.spare(axis, self._index.fixed(axis), now)
            victims = waitlist.review(cause, seen, now)
            return Eviction(row, axis, victims) if victims.any() else None
        is_junk = seen.are_rare() | seen.are_gone(now)
        if not (waitlist.has_token(now) and _is_any_behind(seen.events, is_junk)):
            return None
        waitlist.spend(now, _DEMOTION_TOKENS)
        return Eviction(row, axis, is_junk, only_demotes=True)

    def _newcomers(
        self, axis: str, events: Events, columns: Sequence[_NameColumn], watermarks: Floats
    ) -> Iterator[_Stop]:
        """Yield each name in these events that didn't fit on the axis, in the order of rows."""
        if self.waitlists[axis].is_idle(watermarks[-1]):
            return
        is_folded = np.zeros(len(events), np.bool_)
        for column in columns:
            if column.axis == axis and column.is_counted:
                is_folded[np.arange(len(events))[column.rows][column.indices == 0]] = True
        if not len(rows := np.flatnonzero(is_folded)):
            return
        if axis != CLASSES:
            values = zip(rows.tolist(), events.extras.attributes[axis][rows], strict=True)
            yield from ((row, axis, value) for row, value in values if value != OTHER)
            return
        sides = EventLabels.of(events.take(rows), self._index.spec.labels.multi_label)
        labels = [sides.labels[code] for code in np.concatenate(sides.codes).tolist()]
        found = sorted(set(zip(rows[np.concatenate(sides.rows)].tolist(), labels, strict=True)))
        yield from (
            (row, axis, label) for row, label in found if self._index.classes.find(label) is None
        )

    def _checks(
        self, axis: str, columns: Sequence[_NameColumn], watermarks: Floats, before: int
    ) -> Iterator[_Stop]:
        """Yield the rows at which to check the order, unless that is sure to find nothing."""
        seen = self.of(axis, size := self._index.sizes.by_axis()[axis])
        counted = (each.indices for each in columns if each.axis == axis and each.is_counted)
        at_the_end = seen.events + sum(np.bincount(each, minlength=size) for each in counted)
        for row in range(-before % _CHECK_EVERY, len(watermarks), _CHECK_EVERY):
            if not _is_any_behind(at_the_end, seen.are_rare() | seen.are_gone(watermarks[-1])):
                return
            if self.waitlists[axis].has_token(watermarks.item(row)):
                yield row, axis, ""

    def _is_long(self, axis: str, sizes: Sizes) -> bool:
        """Return whether junk is demoted on this axis. Declared classes keep their order."""
        is_declared = axis == CLASSES and self._index.spec.labels.classes
        return sizes.by_axis()[axis] > _LONG and not is_declared

    def of(self, axis: str, size: int = 0) -> Sightings:
        """Return an axis's sightings, for at least `size` names. The arrays can be written to."""
        table = self._sightings.get(axis, _UNSEEN[:, :0])
        if (lacking := size - table.shape[1]) > 0:
            table = self._sightings[axis] = np.hstack([table, _UNSEEN.repeat(lacking, axis=1)])
        return Sightings(table[0], table[1], table[2])

    def _see(
        self, sizes: Sizes, columns: Sequence[_NameColumn], watermarks: Floats, part: slice
    ) -> None:
        """Add some rows of a batch to the sightings. The watermarks never fall."""
        lengths = sizes.by_axis()
        for axis, rows, indices, is_counted in columns:
            events, first, last = self.of(axis, lengths[axis])
            if isinstance(rows, slice):
                indices, times = indices[part], watermarks[part]
                last[indices] = times  # of repeated indices, the last is assigned
            else:
                within = slice(*rows.searchsorted((part.start, part.stop)).tolist())
                indices, times = indices[within], watermarks.take(rows[within])
                np.fmax.at(last, indices, times)
            if is_counted:
                events += np.bincount(indices, minlength=len(events))
            np.fmin.at(first, indices, times)

    def axes_with_evictions(self) -> frozenset[str]:
        waitlists = self.waitlists.items()
        return frozenset(axis for axis, waitlist in waitlists if waitlist.evicted_at > -math.inf)

    def try_to_pause(self, now: float) -> None:
        """If every name is frequent and was seen this hour, count it as seen all this hour."""
        start, lasts = HOUR * math.floor(now / HOUR), []
        for axis, size in self._index.sizes.by_axis().items():
            events, _, last = self.of(axis, size)
            if not np.delete((events >= FREQUENT) & (last >= start), self._index.fixed(axis)).all():
                return
            lasts.append(last)
        for last in lasts:
            last[:] = math.nextafter(start + HOUR, 0)
        self.paused_sizes, self.paused_until = self._index.sizes, start + HOUR

    def add(self, axis: str, move: IndexMap, theirs: Sightings) -> None:
        """Add sightings that have other indices, which `move` maps to this model's."""
        parts = zip((np.add, np.fmin, np.fmax), self.of(axis, move.size), theirs, strict=True)
        for combine, ours, more in parts:
            combine.at(ours, move.targets, more)

    def absorb(self, other: "NameUsage", remap: Remap) -> None:
        for axis, move in remap.by_axis().items():
            self.add(axis, move, other.of(axis, len(move.targets)))

    def spare(self, axis: str, indices: Sequence[int], now: float) -> None:
        """Count names that must not be evicted as frequent and just seen."""
        events, _, last = self.of(axis)
        events[indices], last[indices] = np.maximum(events[indices], FREQUENT), now

    def unseen(self, since: float, now: float) -> dict[str, Bools]:
        """Mark by axis the names last seen by `since`. An unknown time is taken to be `now`."""
        sizes = self._index.sizes.by_axis()
        seen = {axis: self.of(axis, size).last for axis, size in sizes.items()}
        for times in seen.values():
            times[np.isnan(times)] = now
        return {axis: times <= since for axis, times in seen.items()}

    def oldest(self, since: float) -> float:
        """Return the earliest last-seen time after `since`."""
        lasts = (self.of(axis).last for axis in self._sightings)
        return min((t.min(where=t > since, initial=math.inf) for t in lasts), default=math.inf)

    def note_room(self, sizes: Sizes, number: int) -> None:
        """Note that names which were folded before the pair of this number may fit after it."""
        for axis, size in sizes.by_axis().items():
            self._since[axis] = _filled(self._since.get(axis), size, self._new_since)
        self._new_since = number

    def as_counted(self, pairs: IndexedEvents, numbers: Ints) -> IndexedEvents:
        """Return earlier pairs as they were counted: with `__other__` for names folded then."""
        if numbers.min() >= self._new_since:
            return pairs
        self.note_room(pairs.sizes, self._new_since)

        def folded(axis: str, marks: Marks) -> Ints:
            rows, indices = marks
            return np.where(numbers[rows] < self._since[axis][indices], 0, indices)

        values = {name: folded(name, Marks(slice(None), at)) for name, at in pairs.segments.items()}
        return replace(pairs.with_classes(partial(folded, CLASSES)), segments=values)

    def remapped(self, remap: Remap, index: Index) -> "NameUsage":
        usage = NameUsage(index)
        usage.absorb(self, remap)
        usage._new_since = self._new_since
        for axis, (targets, size) in remap.by_axis().items():
            usage.waitlists[axis], usage._since[axis] = self.waitlists[axis], np.zeros(size)
            since = _filled(self._since.get(axis), len(targets), self._new_since)
            np.maximum.at(usage._since[axis], targets, since)
        return usage

    def dump(self) -> SavedUsage:
        return {
            "sightings": deepcopy(self._sightings),
            "waitlists": deepcopy(dict(self.waitlists)),
            "since": dict(self._since) if self._new_since else {},
            "era": self._new_since,
        }

    def load(self, saved: SavedUsage, total: Counts, newest: float) -> None:
        """Restore a checkpoint. In an old one without sightings, names rare in `total` are gone."""
        self._since, self._new_since = saved["since"], saved["era"]
        self.waitlists.update(saved.get("waitlists", {}))
        self._sightings = deepcopy(saved.get("sightings", {}))
        if "sightings" not in saved:
            for axis, events in events_in([total], self._index.sizes).items():
                seen = self.of(axis, len(events))
                seen.events[:], seen.last[events <= RARE] = events, newest - HOUR


def _columns_of(events: IndexedEvents, are_new: bool) -> list[_NameColumn]:
    """List the names of a batch, so that an event counts once even if a join repeats it."""
    columns = [_NameColumn(name, slice(None), at, are_new) for name, at in events.segments.items()]
    columns.append(_NameColumn(CLASSES, *events.predicted, are_new))
    columns.append(_NameColumn(CLASSES, *events.mistakes()[0], is_counted=True))
    if events.scores and (scores := events.scores.class_scores) is not None:
        rows, classes = np.nonzero(~np.isnan(scores))
        columns.append(_NameColumn(CLASSES, rows, classes, are_new))
    return columns


def events_in(parts: Sequence[Counts], sizes: Sizes) -> dict[str, Floats]:
    """Estimate by axis and index how many events some counts have, as pairs or predictions."""
    # Row 0 counts pairs, and row 1 counts predictions.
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


def in_use(drift: DriftSnapshot, axis: str, has_test_set: bool) -> set[str | None]:
    """Return the names that have an open alarm, or are in a given or an inherited baseline."""
    if axis != CLASSES:
        return {value for value, alarms in drift.by_value(axis).items() if active(alarms)}
    is_given = (drift.sums[TRUE] > RARE) & bool(has_test_set or drift.inherited_from)
    alarming = {alarm.class_name for alarm in active(drift.every_alarm)}
    return alarming | {*compress(drift.classes, is_given)}


def _is_any_behind(events: Floats, is_junk: Bools) -> bool:
    """Return whether a frequent name has mostly junk ahead of it, among the watched names."""
    if np.count_nonzero(events) <= _LONG:
        return False
    ahead = np.minimum(np.arange(len(events)), MONITORED_CLASSES)
    is_behind = 2 * is_junk.cumsum()[ahead] > ahead
    return bool((is_behind & (events >= FREQUENT))[_FRONT:].any())
