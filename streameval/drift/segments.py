"""Drift within a segment, which is a field of the events such as `region`.

Each value of the field has one *signal*, its error rate, numbered by the value's index. That rate
is tested against its *baseline*, its normal value, in each *step*, a short tumbling window.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.bucket import Counts, dense
from streameval.counts.index import VALUE_LIMIT
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap, picked
from streameval.counts.tables import EVENTS
from streameval.drift.alarm import Signal
from streameval.drift.cusum import MAX_RATE, Observed, effective_size
from streameval.drift.signals import SavedTableSignals, SignalSums, Tables, TableSignals, TableSteps
from streameval.drift.spec import PART_ENTRIES, DriftSpec
from streameval.metrics.families.confusion import TOTALS

#: All segments together have this share of the false alarms.
_SHARE = 0.5
#: A rise matters from two points, and from a fifth of the rate.
LEAST_RISE, LEAST_RELATIVE = 0.02, 0.2
#: An alarm needs this log-likelihood ratio against the rate that the other values' rise explains.
_CLEARLY = 7


class SavedSegmentErrors(TypedDict):
    """The stored form of `SegmentErrors`."""

    counted: SavedTableSignals
    inherited: list[str] | None


class SegmentErrors(TableSignals):
    """Each value's error rate. `TOTALS` has three rows: right weight, all weight, and squares."""

    OVERALL, PER_NAME = 0, 1
    #: A value is monitored from 30 events in the baseline, or from 200 that came after it.
    MIN_SIZE, LATE_EVENTS = 30, 200
    NAMED_TABLE = LATE_TABLE = TOTALS.name
    HOURLY_SIGNALS = 256

    def __init__(self, spec: DriftSpec, segment: str, values: Sequence[str], segments: int) -> None:
        super().__init__(spec, values)
        #: An inherited baseline keeps a separate list of the values, which grows while it learns.
        self._inherited: list[str] | None = None
        self._segments = segments
        self._segment, self._table = segment, TOTALS.by(segment)

    @property
    def max_steps(self) -> int:
        return max(1, PART_ENTRIES // max(self.width, len(self._monitored)))

    def follow(self, values: Sequence[str], segments: int) -> None:
        """Use the model's list of values, which grows. `segments` is how many segments it has."""
        self.names, self._segments = values, segments
        self._baseline_changed()

    def blank(self) -> Self:
        return type(self)(self.spec, self._segment, self.names, self._segments)

    def adopt(self, signals: Self) -> None:
        """Fit a copy of another version's signals to this model."""
        signals._inherited = list(signals._monitored)
        signals.follow(self.names, self._segments)

    def adapted(self, steps: TableSteps) -> TableSteps:
        """Move the counts to the indices of an inherited baseline's list of values."""
        if not self.is_inherited:
            return steps
        if self.is_provisional:
            self._inherited = list(dict.fromkeys([*self._monitored, *self.names]))[:VALUE_LIMIT]
        table = padded(steps.tables[TOTALS.name], (len(steps), 3, self.width))
        indices = {value: index for index, value in enumerate(self.names)}
        sources = np.array([indices.get(value, -1) for value in self._monitored])
        return replace(steps, tables={TOTALS.name: picked(table, sources)})

    def count(self, events: IndexedEvents) -> Counts:
        table = self._tabulate(events, np.array([len(events)]))[TOTALS.name][0]
        return Counts({EVENTS: np.array([float(len(events))]), self._table: table.T[..., None]})

    def select(self, counts: Counts) -> Counts:
        """Pick this segment's table, or nothing if the worker that counted lacks the segment."""
        return counts.only([EVENTS, self._table] if self._table in counts.tables else [])

    def signal(self, number: int) -> Signal:
        return Signal("error", segment=(self._segment, self._monitored[number]))

    def observe(self, steps: TableSteps) -> Observed | None:
        """Add the context for `confirms`: the bad, all and expected bad events of all values."""
        if (observed := super().observe(steps)) is None:
            return None
        sums = np.stack([observed.bad, observed.n, observed.n * observed.rate], axis=1)
        return observed._replace(context=sums.sum(axis=2, keepdims=True))

    def confirms(self, sums: Floats) -> Bools:
        """Name a value only if it is worse than the others, since all may degrade at once."""
        bad, n, _, _, normal_bad, rest_bad, rest, rest_expected = sums.T
        normal = np.minimum(normal_bad / n, MAX_RATE)
        rest_baseline = (rest_expected + 0.5) / (rest + 1)
        rest_rate = np.clip(
            (rest_bad + np.sqrt(rest_bad + 1)) / (rest + 1), rest_baseline, MAX_RATE
        )
        # Carry the others' rise over to this value, as a factor on the odds or on the accuracy.
        odds = _odds(normal) * _odds(rest_rate) / _odds(rest_baseline)
        by_accuracy = 1 - (1 - normal) * (1 - rest_rate) / (1 - rest_baseline)
        explained = np.maximum(odds / (1 + odds), by_accuracy)
        explained += np.maximum(LEAST_RISE, LEAST_RELATIVE * np.minimum(explained, 1 - explained))
        explained, rate = np.minimum(explained, MAX_RATE), np.clip(bad / n, 1e-12, 1 - 1e-12)
        divergence = rate * np.log(rate / explained)
        divergence += (1 - rate) * np.log((1 - rate) / (1 - explained))
        return np.asarray((rate > explained) & (n * divergence >= _CLEARLY))

    def signals_of(self, indices: Ints) -> list[int]:
        return [] if self._inherited else super().signals_of(indices)

    def remap(self, indices: IndexMap) -> IndexMap:
        if self._inherited:
            return IndexMap(np.arange(len(self._inherited)), len(self._inherited))
        return super().remap(indices)

    def dump(self) -> SavedSegmentErrors:
        return {"counted": self._dump(), "inherited": self._inherited}

    def load(self, saved: SavedSegmentErrors) -> None:
        self._load(saved["counted"])
        self._inherited = saved["inherited"]

    @property
    def _monitored(self) -> Sequence[str]:
        return self._inherited or self.names

    def _tables_of(self, counts: Counts) -> Tables:
        return {TOTALS.name: dense(counts.tables[self._table]).T}

    def _tabulate(self, events: IndexedEvents, lengths: Ints) -> Tables:
        cells, steps = events.segments[self._segment], len(lengths)
        if steps > 1:
            cells = cells + np.repeat(np.arange(steps) * self.width, lengths)
        size, weight = steps * self.width, events.weight
        total = np.bincount(cells, weight, size)
        wrong = np.flatnonzero(~events.right)
        right = total - np.bincount(cells[wrong], None if weight is None else weight[wrong], size)
        squares = total if weight is None else np.bincount(cells, weight * weight, size)
        rows = np.array([np.maximum(right, 0), total, squares], np.float64)
        return {TOTALS.name: rows.reshape(3, steps, self.width).transpose(1, 0, 2)}

    def _sums(self, tables: Tables) -> SignalSums:
        table, width = tables[TOTALS.name], len(self._monitored)
        right, total, squares = padded(table, (len(table), 3, width)).transpose(1, 0, 2)
        return np.maximum(total - right, 0), total, squares

    def _late_sizes(self, table: Floats) -> Floats:
        _, weights, squares = table.transpose(1, 0, 2)
        return effective_size(weights, squares)

    def _sensitivity(self, is_monitored: Bools) -> tuple[Floats, Floats, Floats]:
        ones = np.ones(len(is_monitored))
        share = _SHARE / self._segments / max(1, is_monitored.sum())
        return ones * (self.spec.min_change or LEAST_RISE), ones * LEAST_RELATIVE, ones * share


def _odds(rate: Floats) -> Floats:
    return rate / (1 - rate)
