"""The signal source of one segment: an `error` for each of its values, numbered as they are."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.bucket import Counts
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap, picked
from streameval.counts.segments import VALUE_LIMIT
from streameval.counts.storage import dense
from streameval.counts.tables import EVENTS
from streameval.drift.alarm import Alarm
from streameval.drift.signals import Observed, Share, Signal, is_no_worse
from streameval.drift.spec import DriftSpec
from streameval.drift.usual.counted import (
    CountedSource,
    CountedSteps,
    SavedCounted,
    Sums,
    Tables,
    Usual,
)
from streameval.drift.usual.hours import SEVERAL_DAYS
from streameval.drift.watch import are_grave
from streameval.events.times import Interval
from streameval.metrics.families.confusion import TOTALS

#: All segments together have this share of the false alarms.
_SHARE = 0.5
#: The log-likelihood by which a value must be worse than the rest can explain.
_CLEARLY = 7


class SavedSegment(TypedDict):
    counted: SavedCounted
    inherited: list[str] | None


class SegmentErrors(CountedSource[IndexedEvents]):
    """Its steps have `TOTALS` by its rows and then by value."""

    FLOOR, MIN_SIZE = 0.02, 30
    LATE, LATE_EVENTS = TOTALS.name, 200
    HOURLY_DAYS, HOURLY_SIGNALS = SEVERAL_DAYS, 256

    def __init__(self, spec: DriftSpec, segment: str) -> None:
        super().__init__(spec)
        self._values: Sequence[str] = ()
        #: An inherited baseline keeps its own numbering of the values, which grows while it learns.
        self._inherited: list[str] | None = None
        self._segments = 1
        self._segment, self._table = segment, TOTALS.by(segment)

    def follow(self, values: Sequence[str], segments: int) -> None:
        """`values` is the model's own list, which grows. The model has so many `segments`."""
        self._values, self._segments = values, segments
        self._baseline_changed()

    @property
    def width(self) -> int:
        return len(self._values)

    def blank(self) -> Self:
        source = type(self)(self.spec, self._segment)
        source.follow(self._values, self._segments)
        return source

    def adopt(self, source: Self) -> None:
        """Fit a copy of another version's source to this one's model."""
        source._inherited = list(source._watched)
        source.follow(self._values, self._segments)

    def adapted(self, steps: CountedSteps) -> CountedSteps:
        if self.is_provisional:
            self._inherited = list(dict.fromkeys([*self._watched, *self._values]))[:VALUE_LIMIT]
        table = padded(steps.tables[TOTALS.name], (len(steps), 3, self.width))
        places = {value: place for place, value in enumerate(self._values)}
        sources = np.array([places.get(value, -1) for value in self._watched])
        return replace(steps, tables={TOTALS.name: picked(table, sources)})

    def yields_to(self, own: Self, alarms: Sequence[Alarm]) -> bool:
        is_fine = is_no_worse(own._errors(), self._errors(), self.spec.min_change)
        return is_fine and not are_grave(alarms)

    def count(self, events: IndexedEvents) -> Counts:
        table = self._tabulate(events, events.segments[self._segment], 1)[0]
        return Counts({EVENTS: np.array([float(len(events))]), self._table: table.T[..., None]})

    def own(self, counts: Counts) -> Counts:
        """A worker may lack the segment."""
        return counts.only([EVENTS, self._table] if self._table in counts.tables else [])

    def size_of(self, counts: Counts) -> int:
        return counts.pairs

    def cut(self, events: IndexedEvents, clock: Floats, cuts: Ints) -> CountedSteps:
        lengths = np.diff(cuts)
        places = np.repeat(np.arange(len(lengths)) * self.width, lengths)
        tables = {
            TOTALS.name: self._tabulate(
                events, places + events.segments[self._segment], len(lengths)
            )
        }
        return CountedSteps(clock[cuts[:-1]], clock[cuts[1:] - 1], lengths.astype(float), tables)

    def whole(self, counts: Counts, times: Interval) -> CountedSteps:
        step = super().whole(counts.only([EVENTS]), times)
        return replace(step, tables={TOTALS.name: dense(counts.tables[self._table]).T})

    def signal(self, number: int) -> Signal:
        return Signal("error", segment=(self._segment, self._watched[number]))

    def confirms(self, sums: Floats) -> Bools:
        """When the whole model degrades, every value does. Name one only if it is worse still."""
        bad, n, _, _, normal_bad, rest_bad, rest, rest_expected = sums.T
        normal = np.minimum(normal_bad / n, 1 - 1e-9)
        usual = (rest_expected + 0.5) / (rest + 1)
        found = np.clip((rest_bad + np.sqrt(rest_bad + 1)) / (rest + 1), usual, 1 - 1e-9)
        odds = _odds(normal) * _odds(found) / _odds(usual)
        explained = np.maximum(odds / (1 + odds), 1 - (1 - normal) * (1 - found) / (1 - usual))
        explained += np.maximum(0.02, 0.2 * np.minimum(explained, 1 - explained))
        explained, rate = np.minimum(explained, 1 - 1e-9), np.clip(bad / n, 1e-12, 1 - 1e-12)
        divergence = rate * np.log(rate / explained) + (1 - rate) * np.log(
            (1 - rate) / (1 - explained)
        )
        is_worse: Bools = (rate > explained) & (n * divergence >= _CLEARLY)
        return is_worse

    def folded_by(self, values: IndexMap) -> list[int]:
        """The signals of the values that give up their places."""
        return [] if self._inherited else np.flatnonzero(values.targets == 0)[1:].tolist()

    def remap(self, values: IndexMap) -> IndexMap:
        """Move to another numbering of the values, and tell how that moves the signals."""
        if self._inherited:
            return IndexMap(np.arange(len(self._inherited)), len(self._inherited))
        self._remap(TOTALS.name, values, values)
        return values

    def dump(self) -> SavedSegment:
        return {"counted": self._dump(), "inherited": self._inherited}

    def load(self, saved: SavedSegment) -> None:
        self._load(saved["counted"])
        self._inherited = saved["inherited"]

    @property
    def _watched(self) -> Sequence[str]:
        return self._inherited or self._values

    def _errors(self) -> Share:
        """Of all values together, in the baseline."""
        bad, n, _ = self._sums(self._totals)
        return float(bad.sum() / (n.sum() or 1)), self.events

    def _tabulate(self, events: IndexedEvents, places: Ints, steps: int) -> Floats:
        size, weight = steps * self.width, events.weight
        total = np.bincount(places, weight, size)
        wrong = np.flatnonzero(~events.right)
        right = total - np.bincount(places[wrong], None if weight is None else weight[wrong], size)
        squares = total if weight is None else np.bincount(places, weight * weight, size)
        rows = np.array([right.clip(0), total, squares], np.float64)
        return rows.reshape(3, steps, self.width).transpose(1, 0, 2)

    def _sums(self, tables: Tables) -> Sums:
        table, width = tables[TOTALS.name], len(self._watched)
        right, total, squares = padded(table, (len(table), 3, width)).transpose(1, 0, 2)
        return Sums((total - right).clip(0), total, squares)

    def _late_sizes(self, table: Floats) -> Floats:
        sizes: Floats = table[:, 1] ** 2 / np.where(table[:, 2] > 0, table[:, 2], 1)
        return sizes.round(6)

    def _shares(self, is_watched: Bools) -> Floats:
        return np.full(len(is_watched), _SHARE / self._segments / max(1, is_watched.sum()))

    def _complete(self, observed: Observed, steps: CountedSteps, usual: Usual) -> Observed:
        """The context is of all other values: their bad, all and expected bad events."""
        own = np.stack([observed.bad, observed.n, observed.n * observed.rate], axis=1)
        return observed._replace(context=(own.sum(axis=2, keepdims=True) - own).clip(0))


def _odds(rate: Floats) -> Floats:
    return rate / (1 - rate)
