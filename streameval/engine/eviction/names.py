"""Which of a model's classes and segment values must make way for others, and at which event."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streameval.arrays import Bools, Floats
from streameval.counts.index import Index
from streameval.counts.indexed import IndexedEvents
from streameval.counts.tables import CLASSES, Sizes
from streameval.drift.mistakes.numbering import WATCHED
from streameval.engine.eviction.policy import FREQUENT, Cause
from streameval.engine.eviction.usage import Column, Usage, columns_of
from streameval.engine.respelling import Sides
from streameval.events.events import Events
from streameval.events.labels import OTHER

#: Only the first names of an axis have series, alarms and baselines by the hour. So where it has
#: more than the first number, junk moves behind any frequent name that is past the second.
_LONG, _FRONT = 1001, 128
#: That is checked each time that the model has had so many events, and takes so many tokens.
_CHECK_EVERY, _MOVE_TOKENS = 64, 8
#: A row and an axis, with the name that has found no place there, or else with "" for a check.
_Turn = tuple[int, str, str]


class Verdict(NamedTuple):
    """What must become of some names before the event in `row` is counted."""

    row: int
    axis: str
    victims: Bools
    #: If not, they keep their places and only move behind the others.
    evicts: bool


@dataclass
class Reviewer:
    index: Index
    usage: Usage

    def of_events(
        self, checked: Events, events: IndexedEvents, clock: Floats, before: int | None
    ) -> Verdict | None:
        """Note the events in `usage`, or only those before the first that calls for a verdict.

        The model has had `before` events. That is None if these have come before as predictions.
        """
        columns, done = columns_of(events, are_new=before is not None), 0
        turns = [self._newcomers(axis, checked, columns, clock) for axis in self.index.full_axes()]
        for axis in events.sizes.by_axis():
            if before is not None and self._is_long(axis, events.sizes):
                turns.append(self._checks(axis, columns, clock, before))
        for row, axis, name in heapq.merge(*turns) if turns else ():
            cause = self.usage.waitlists[axis].add(name, clock.item(row)) if name else None
            if cause or not name:
                self.usage.see(events.sizes, columns, clock, slice(done, done := row))
                if verdict := self._verdict(row, axis, cause, clock.item(row)):
                    return verdict
        self.usage.see(events.sizes, columns, clock, slice(done, len(events)))
        return None

    def of_counts(self, axis: str, newcomers: Mapping[str, float], now: float) -> Verdict | None:
        """Judge one axis of counts from elsewhere, whose `newcomers` had so many events each."""
        waitlist, cause = self.usage.waitlists[axis], None
        if axis in self.index.full_axes():
            ranked = sorted(newcomers.items(), key=lambda newcomer: -newcomer[1])
            cause = next(filter(None, (waitlist.add(name, now, n) for name, n in ranked)), None)
        is_due = cause or self._is_long(axis, self.index.sizes)
        return self._verdict(0, axis, cause, now) if is_due else None

    def _verdict(self, row: int, axis: str, cause: Cause | None, now: float) -> Verdict | None:
        """Review an axis at its limit. Without a cause, only check its order."""
        seen = self.usage.of(axis, self.index.sizes.by_axis()[axis])
        waitlist = self.usage.waitlists[axis]
        if cause:
            seen.last[np.isnan(seen.last)] = now
            self.usage.spare(axis, self.index.fixed(axis), now)
            victims = waitlist.review(cause, seen, now)
            return Verdict(row, axis, victims, evicts=True) if victims.any() else None
        is_junk = seen.are_rare() | seen.are_gone(now)
        if not (waitlist.has_token(now) and _is_any_behind(seen.events, is_junk)):
            return None
        waitlist.spend(now, _MOVE_TOKENS)
        return Verdict(row, axis, is_junk, evicts=False)

    def _newcomers(
        self, axis: str, checked: Events, columns: Sequence[Column], clock: Floats
    ) -> Iterator[_Turn]:
        if self.usage.waitlists[axis].is_idle(clock[-1]):
            return
        is_folded = np.zeros(len(checked), np.bool_)
        for column in columns:
            if column.axis == axis and column.is_counted:
                is_folded[np.arange(len(checked))[column.rows][column.indices == 0]] = True
        if not len(rows := np.flatnonzero(is_folded)):
            return
        if axis != CLASSES:
            values = zip(rows.tolist(), checked.extras.attributes[axis][rows], strict=True)
            yield from ((row, axis, value) for row, value in values if value != OTHER)
            return
        sides = Sides.of(checked.take(rows), self.index.spec.labels.multi_label)
        labels = [sides.labels[code] for code in np.concatenate(sides.codes).tolist()]
        found = sorted(set(zip(rows[np.concatenate(sides.rows)].tolist(), labels, strict=True)))
        yield from (
            (row, axis, label) for row, label in found if self.index.classes.find(label) is None
        )

    def _checks(
        self, axis: str, columns: Sequence[Column], clock: Floats, before: int
    ) -> Iterator[_Turn]:
        """Leave out the checks that are sure to find nothing by the end of the batch."""
        seen = self.usage.of(axis, size := self.index.sizes.by_axis()[axis])
        counted = (each.indices for each in columns if each.axis == axis and each.is_counted)
        at_the_end = seen.events + sum(np.bincount(each, minlength=size) for each in counted)
        for row in range(-before % _CHECK_EVERY, len(clock), _CHECK_EVERY):
            if not _is_any_behind(at_the_end, seen.are_rare() | seen.are_gone(clock[-1])):
                return
            if self.usage.waitlists[axis].has_token(clock.item(row)):
                yield row, axis, ""

    def _is_long(self, axis: str, sizes: Sizes) -> bool:
        """Declared classes keep their order."""
        if axis == CLASSES:
            return sizes.classes > _LONG and not self.index.spec.labels.classes
        return sizes.segments[axis] > _LONG


def _is_any_behind(events: Floats, is_junk: Bools) -> bool:
    """Tell whether a frequent name has mostly junk ahead of it, among the watched names."""
    if np.count_nonzero(events) <= _LONG:
        return False
    ahead = np.minimum(np.arange(len(events)), WATCHED)
    is_behind = 2 * is_junk.cumsum()[ahead] > ahead
    return bool((is_behind & (events >= FREQUENT))[_FRONT:].any())
