"""Chooses which of a model's classes and segment values to evict, and at which event.

An *axis* is the classes, or the values of one segment (a field such as region). Each axis has a
cardinality limit. A name that doesn't fit, or is evicted, is *folded*: its events count as
`__other__`, index 0. *Junk* names have had hardly any events, or have long been silent. The
*watermark* is the event time that the stream has reached.

Only the first names of an axis have gauges and alarms. So a long axis has its order checked now and
then, and junk that keeps a frequent name from the front is *demoted*: moved behind the other names.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, Rows
from streameval.counts.bucket import Counts, dense, filled
from streameval.counts.index import Index
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap, Remap
from streameval.counts.tables import CLASSES, EVENTS, Sizes
from streameval.drift.spec import MONITORED_CLASSES
from streameval.engine.eviction.policy import FREQUENT, HOUR, RARE, Cause, Sightings, Waitlist
from streameval.engine.respelling import EventLabels
from streameval.events.events import Events
from streameval.events.labels import OTHER
from streameval.metrics.families.confusion import SQUARES, SUMS
from streameval.metrics.families.predictions import PREDICTIONS
from streameval.metrics.intervals import effective

#: An axis is long if it has more than `_LONG` names. Its front is its first `_FRONT` indices.
_LONG, _FRONT = 1001, 128
#: The order is checked every `_CHECK_EVERY` events. A demotion costs tokens of the rate limit.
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
    only_demotes: bool = False


class SavedUsage(TypedDict):
    """A `NameUsage` in a checkpoint. `era` is its `_new_since`."""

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
        #: A model numbers its labelled events. By axis and index, this has the number from which
        #: a name was not folded. Names that are added from now on get `_new_since`.
        self._since: dict[str, Floats] = {}
        self._new_since = 0

    def of(self, axis: str) -> Sightings:
        """Return the sightings of all names of an axis, as arrays that can be written to."""
        table = self._sightings.get(axis, _UNSEEN[:, :0])
        if (lacking := self._size(axis) - table.shape[1]) > 0:
            table = self._sightings[axis] = np.hstack([table, _UNSEEN.repeat(lacking, axis=1)])
        return Sightings(table[0], table[1], table[2])

    def add_events(
        self, events: Events, indexed: IndexedEvents, watermarks: Floats, before: int | None
    ) -> Eviction | None:
        """Track a batch, or only its events before the first that calls for an eviction.

        `before` counts the model's earlier events, or is None if this batch repeats predictions.
        """
        columns = _columns_of(indexed, are_new=before is not None)
        full_axes = self._index.full_axes()
        stops = [self._newcomers(axis, events, columns, watermarks) for axis in full_axes]
        if before is not None:
            long_axes = filter(self._is_long, indexed.sizes.by_axis())
            stops += [self._checks(axis, columns, watermarks, before) for axis in long_axes]
        tracked = 0
        for row, axis, newcomer in heapq.merge(*stops) if stops else ():
            now = watermarks.item(row)
            cause = self.waitlists[axis].add(newcomer, now) if newcomer else None
            if cause or not newcomer:
                self._track(columns, watermarks, slice(tracked, row))
                tracked = row
                if eviction := self._review(row, axis, cause, now):
                    return eviction
        self._track(columns, watermarks, slice(tracked, len(indexed)))
        return None

    def add_counts(
        self, axis: str, names: Sequence[str], move: IndexMap, events: Floats, now: float
    ) -> Eviction | None:
        """Track one axis of a worker's counts, whose `names` have had so many `events` each."""
        self.of(axis).add(move.targets, Sightings.at(now, events))
        waitlist = self.waitlists[axis]
        if axis in self._index.full_axes():
            folded = np.flatnonzero(move.targets == 0)[1:].tolist()
            newcomers = {names[index]: events.item(index) for index in folded}
            for name in sorted(newcomers, key=newcomers.__getitem__, reverse=True):
                if cause := waitlist.add(name, now, newcomers[name]):
                    return self._review(0, axis, cause, now)
        return self._review(0, axis, None, now) if self._is_long(axis) else None

    def absorb(self, other: "NameUsage", remap: Remap) -> None:
        for axis, move in remap.by_axis().items():
            self.of(axis).add(move.targets, other.of(axis))

    def try_to_pause(self, now: float) -> None:
        """If every name is frequent and was seen this hour, count it as seen all this hour."""
        start, axes = HOUR * math.floor(now / HOUR), self._index.sizes.by_axis()
        for axis in axes:
            seen = self.of(axis)
            is_settled = (seen.events >= FREQUENT) & (seen.last >= start)
            is_settled[self._index.fixed(axis)] = True
            if not is_settled.all():
                return
        for axis in axes:
            self.of(axis).last[:] = math.nextafter(start + HOUR, 0)
        self.paused_sizes, self.paused_until = self._index.sizes, start + HOUR

    def note_room(self, number: int) -> None:
        """Note that names which were folded before the event of this number may fit after it."""
        self._since |= {axis: self._since_of(axis) for axis in self._index.sizes.by_axis()}
        self._new_since = number

    def as_counted(self, pairs: IndexedEvents, numbers: Ints) -> IndexedEvents:
        """Return the events of these numbers with `__other__` for the names folded at the time."""
        if numbers.min() >= self._new_since:
            return pairs
        self.note_room(self._new_since)

        def folded(axis: str, rows: Rows, indices: Ints) -> Ints:
            return np.where(numbers[rows] < self._since[axis][indices], 0, indices)

        values = {name: folded(name, slice(None), at) for name, at in pairs.segments.items()}
        return replace(pairs.with_classes(lambda side: folded(CLASSES, *side)), segments=values)

    def remapped(self, remap: Remap, index: Index) -> "NameUsage":
        usage = NameUsage(index)
        usage.absorb(self, remap)
        usage._new_since = self._new_since
        for axis, move in remap.by_axis().items():
            usage.waitlists[axis] = self.waitlists[axis]
            usage._since[axis] = np.zeros(move.size)
            np.maximum.at(usage._since[axis], move.targets, self._since_of(axis))
        return usage

    def dump(self) -> SavedUsage:
        return {
            "sightings": deepcopy(self._sightings),
            "waitlists": deepcopy(dict(self.waitlists)),
            "since": dict(self._since) if self._new_since else {},
            "era": self._new_since,
        }

    def load(self, saved: SavedUsage, total: Counts, newest: float) -> None:
        """Restore a checkpoint. If it has no sightings, the rare names of `total` become junk."""
        self._since, self._new_since = saved["since"], saved["era"]
        self.waitlists.update(saved.get("waitlists", {}))
        self._sightings = deepcopy(saved.get("sightings", {}))
        if "sightings" not in saved:
            for axis, events in events_in([total], self._index.sizes).items():
                self.of(axis).events[:] = events
                self.of(axis).last[events <= RARE] = newest - HOUR

    def _size(self, axis: str) -> int:
        return len(self._index.classes if axis == CLASSES else self._index.values[axis])

    def _since_of(self, axis: str) -> Floats:
        known = self._since.get(axis, np.zeros(0))
        lacking = self._size(axis) - len(known)
        return np.append(known, np.full(lacking, self._new_since)) if lacking > 0 else known

    def _is_long(self, axis: str) -> bool:
        """Return whether junk is demoted on this axis. Declared classes keep their order."""
        is_declared = axis == CLASSES and self._index.spec.labels.classes
        return self._size(axis) > _LONG and not is_declared

    def _track(self, columns: Sequence[_NameColumn], watermarks: Floats, part: slice) -> None:
        """Add some rows of a batch to the sightings. The watermarks never fall."""
        for axis, rows, indices, is_counted in columns:
            events, first, last = self.of(axis)
            if isinstance(rows, slice):  # the column has an index for every row
                indices, times = indices[part], watermarks[part]
                last[indices] = times  # of repeated indices, the last is assigned
            else:
                start, stop = rows.searchsorted((part.start, part.stop)).tolist()
                indices, times = indices[start:stop], watermarks.take(rows[start:stop])
                np.fmax.at(last, indices, times)
            counts = np.bincount(indices, minlength=len(events))
            if is_counted:
                events += counts
            was_seen_before = first <= watermarks.item(part.start)
            if counts[~was_seen_before].any():  # this is slow, and only a new name needs it
                np.fmin.at(first, indices, times)

    def _review(self, row: int, axis: str, cause: Cause | None, now: float) -> Eviction | None:
        """Choose what to evict from a full axis. Without a cause, only check the axis's order."""
        seen, waitlist = self.of(axis), self.waitlists[axis]
        if cause:
            seen.date_unknown(now)
            seen.spare(self._index.fixed(axis), now)
            victims = waitlist.review(cause, seen, now)
            return Eviction(row, axis, victims) if victims.any() else None
        is_junk = seen.are_junk(now)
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
        label_rows = rows[np.concatenate(sides.rows)].tolist()
        labels = [sides.labels[code] for code in np.concatenate(sides.codes).tolist()]
        for row, label in sorted(set(zip(label_rows, labels, strict=True))):
            if self._index.classes.find(label) is None:
                yield row, axis, label

    def _checks(
        self, axis: str, columns: Sequence[_NameColumn], watermarks: Floats, before: int
    ) -> Iterator[_Stop]:
        """Yield the rows at which to check the order, unless that is sure to find nothing."""
        seen = self.of(axis)
        at_the_end = seen.events.copy()
        for column in columns:
            if column.axis == axis and column.is_counted:
                at_the_end += np.bincount(column.indices, minlength=len(at_the_end))
        for row in range(-before % _CHECK_EVERY, len(watermarks), _CHECK_EVERY):
            if self.waitlists[axis].has_token(watermarks.item(row)):
                if not _is_any_behind(at_the_end, seen.are_junk(watermarks[-1])):
                    return
                yield row, axis, ""


def _columns_of(events: IndexedEvents, are_new: bool) -> list[_NameColumn]:
    """List the names of a batch, so that an event counts once even if a join repeats it."""
    columns = [_NameColumn(name, slice(None), at, are_new) for name, at in events.segments.items()]
    missed_truths, _ = events.mistakes()
    columns.append(_NameColumn(CLASSES, *events.predicted, are_new))
    columns.append(_NameColumn(CLASSES, *missed_truths, is_counted=True))
    if events.scores and (scores := events.scores.class_scores) is not None:
        rows, classes = np.nonzero(~np.isnan(scores))
        columns.append(_NameColumn(CLASSES, rows, classes, are_new))
    return columns


def events_in(parts: Sequence[Counts], sizes: Sizes) -> dict[str, Floats]:
    """Estimate by axis and index how many events some counts have, with or without a label."""
    labelled = {axis: np.zeros(size) for axis, size in sizes.by_axis().items()}
    predictions = deepcopy(labelled)
    totals = {PREDICTIONS: predictions[CLASSES]}
    for name in sizes.segments:
        totals |= {EVENTS.by(name): labelled[name], PREDICTIONS.by(name): predictions[name]}
    for tables, _ in parts:
        if SUMS in tables:
            squares = dense(tables[SQUARES]) if SQUARES in tables else None
            right, true, predicted = effective(dense(tables[SUMS]), squares)
            labelled[CLASSES][: len(true)] += np.maximum(true, true + predicted - right)
        for spec in totals.keys() & tables.keys():  # sum each over all but its first axis
            shape, places, values = filled(tables[spec])
            np.add.at(totals[spec], places // math.prod(shape[1:]), values)
    return {axis: np.maximum(labelled[axis], predictions[axis]) for axis in labelled}


def _is_any_behind(events: Floats, is_junk: Bools) -> bool:
    """Return whether a frequent name past the front has mostly junk in the monitored ones ahead."""
    if np.count_nonzero(events) <= _LONG or 2 * np.count_nonzero(is_junk) <= _FRONT:
        return False
    frequent = _FRONT + np.flatnonzero(events[_FRONT:] >= FREQUENT)
    ahead = np.minimum(frequent, MONITORED_CLASSES)
    return bool((2 * is_junk[: MONITORED_CLASSES + 1].cumsum()[ahead] > ahead).any())
