"""Counts a join's labels by the day of their predictions, and by how long they took to come.

A *cohort* is the predictions of one day. Its counts tell when it has had nearly all its labels, and
how it compares with older cohorts when those were as young. A *pair* is a labelled prediction.
"""

import math
from dataclasses import replace
from datetime import tzinfo
from typing import NamedTuple, TypedDict

import numpy as np

from streameval.arrays import Floats, Ints, Rows
from streameval.counts.bucket import Counts, Table, dense
from streameval.counts.indexed import Addition, IndexedEvents, tabulate
from streameval.counts.remap import Move
from streameval.counts.tables import Axis, Sizes, TableSpec
from streameval.counts.windows.calendar import DAY, HOUR, Calendar
from streameval.counts.windows.history import KEPT_DAYS, SPARE_SLOTS
from streameval.counts.windows.period_tables import (
    EXPIRED,
    FrozenPeriods,
    PeriodTables,
    SavedPeriodTables,
)
from streameval.events.events import Kind
from streameval.events.times import Interval
from streameval.parts import Part

#: The baseline is chosen among so many first days, which therefore never expire.
BASELINE_DAYS = 28
SLOTS = KEPT_DAYS + BASELINE_DAYS + SPARE_SLOTS
_DAYS = (*range(1, 15), *range(16, 33, 2), 36, 40, 45, 52, 60, 75, 91, 120, 180, 270, KEPT_DAYS)
#: The longest delay of each *age*, in seconds. The last age has any longer ones too.
AGES = np.array([60, 600, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, *(DAY * days for days in _DAYS)])
#: A pair is counted with its first label. A correction adds it anew, and marks the old as removed.
FIRST, ADDED, REMOVED = CHANGES = range(3)
#: By day: numbers of events, and the sum of the squares of the pairs' weights.
SIZES = TableSpec("cohort_sizes", (SLOTS, 4))
PREDICTIONS, DROPPED, PAIRS, SQUARES = range(4)
#: By day, age and change: the weight of all pairs, and that of the wrong ones.
ERRORS = TableSpec("cohort_errors", (SLOTS, len(AGES), len(CHANGES), 2))
#: The same for each class: the weight of its truths, its misses and its false positives.
MISTAKES = TableSpec("cohort_mistakes", (SLOTS, len(AGES), len(CHANGES), 3, Axis.CLASS))
#: `ERRORS` without the ages, which is kept only for each value of a segment.
SEGMENT_ERRORS = TableSpec("cohort_segment_errors", (SLOTS, len(CHANGES), 2), is_fallback=True)
#: The labels' rhythm is learned from the silences of so many days.
_RHYTHM_DAYS = 35


class SavedCohorts(TypedDict):
    """The stored form of `Cohorts`."""

    tables: Part[SavedPeriodTables]
    changed_at: Floats
    horizon: float
    since: float
    predicted_until: tuple[float, float]
    labelled_until: float
    silences: dict[int, float]


class FrozenCohorts(NamedTuple):
    """The cohorts at one moment. `Cohorts` describes the fields."""

    days: FrozenPeriods
    changed_at: Floats
    horizon: float
    since: float
    labelled_until: float
    silences: list[float]

    @property
    def sizes(self) -> Floats:
        """The table `SIZES`."""
        return dense(self.days.counts.tables.get(SIZES, np.zeros((SLOTS, 4))))

    @property
    def errors(self) -> Floats:
        """The table `ERRORS`, which like the next is empty before the first label."""
        return dense(self.days.counts.tables.get(ERRORS, np.zeros(ERRORS.shape(Sizes(0, {})))))

    @property
    def mistakes(self) -> Table:
        return self.days.counts.tables.get(MISTAKES, np.zeros((1,) * len(MISTAKES.axes)))

    @property
    def now(self) -> float:
        """The time of the newest label. Days age by this clock, and not while labels are stuck."""
        return float(self.changed_at.max())


class Cohorts:
    """Keeps the tables above, and the silences between labels, for a model in a join."""

    def __init__(self, zone: tzinfo) -> None:
        self._tables = PeriodTables(Calendar(DAY, zone=zone), KEPT_DAYS * DAY, SLOTS)
        #: By slot, when the day last got a first label, and when a correction.
        self._changed_at = np.full((2, SLOTS), -math.inf)
        #: No label can come later than this after its prediction.
        self.horizon = math.inf
        #: The baseline is learned from the days that start from this time on.
        self._since = -math.inf
        #: The time of the newest prediction, before the last batch of them and after it.
        self._predicted_until = -math.inf, -math.inf
        #: When the newest label came, and by day the longest silence before one. Defaults aside.
        self._labelled_until = -math.inf
        self._silences: dict[int, float] = {}
        self.version = object()

    @property
    def nbytes(self) -> int:
        return self._tables.nbytes + self._changed_at.nbytes

    def add(self, events: IndexedEvents) -> None:
        if events.kind is Kind.PAIRS:
            self._add_pairs(events, FIRST)
        elif events.kind is Kind.LABELLED:
            assert events.labelled_at is not None
            self._note_silences(events.labelled_at)
        else:
            column = DROPPED if events.kind is Kind.DROPPED else PREDICTIONS
            if column == PREDICTIONS:
                _, newest = self._predicted_until
                self._predicted_until = newest, max(newest, events.interval.end)
            events, slots = self._with_slots(events)
            self._add([Addition(SIZES, (slots, column), events.ones)], events)
        self.version = object()

    def correct(self, before: IndexedEvents, after: IndexedEvents) -> None:
        self._add_pairs(after, ADDED)
        self._add_pairs(replace(before, labelled_at=after.labelled_at), REMOVED)
        self.version = object()

    def restart_baseline(self, since: float | None = None) -> None:
        """Have the baseline learned anew: from this time, or else from the newest day on."""
        starts = self._tables.starts
        newest = float(starts.max(where=starts < math.inf, initial=self._since))
        self._since = newest if since is None else since
        self.version = object()

    def shorten(self) -> None:
        """Forget the older half of the days that the baseline doesn't need, to save memory."""
        self._pin_baseline(np.zeros(0))
        self._tables.forget_older_half()
        self.version = object()

    def absorb(self, other: "Cohorts", move: Move) -> None:
        """Add another's counts. If this one has any already, it keeps its other values."""
        if self._tables.starts.min() == math.inf:
            self._load_values(other.dump())
        self._tables.absorb(other._tables, move)
        if self._tables.frozen().counts.dropped:  # The labels were misread, so `MISTAKES` is void.
            self._tables.resume_dropped()
            self.restart_baseline()
        self.version = object()

    def frozen(self) -> FrozenCohorts:
        silences = sorted(self._silences.values())
        values = self.horizon, self._since, self._labelled_until, silences
        return FrozenCohorts(self._tables.frozen(), self._changed_at, *values)

    def dump(self) -> SavedCohorts:
        return {
            "tables": Part(self.version, self._tables.dump),
            "changed_at": self._changed_at.ravel(),
            "horizon": self.horizon,
            "since": self._since,
            "predicted_until": self._predicted_until,
            "labelled_until": self._labelled_until,
            "silences": dict(self._silences),
        }

    def load(self, saved: SavedCohorts) -> None:
        self._tables.load(saved["tables"].read())
        self._load_values(saved)

    def _load_values(self, saved: SavedCohorts) -> None:
        self._changed_at, self.horizon = saved["changed_at"].reshape(2, SLOTS), saved["horizon"]
        self._since, self._predicted_until = saved["since"], saved["predicted_until"]
        self._labelled_until, self._silences = saved["labelled_until"], saved["silences"]

    def _with_slots(self, events: IndexedEvents) -> tuple[IndexedEvents, Ints]:
        """Return the events whose days are kept, and the slot of each."""
        self._pin_baseline(events.prediction_times)
        slots = self._tables.slots_of(events.prediction_times)
        if (is_kept := slots != EXPIRED).all():
            return events, slots
        return events.take(np.flatnonzero(is_kept)), slots[is_kept]

    def _pin_baseline(self, new_times: Floats) -> None:
        times = np.append(self._tables.starts, new_times)
        first = times.min(where=times >= self._since, initial=math.inf)
        if first < math.inf:
            start, _ = self._tables.calendar.period(self._tables.calendar.numbers(first[None])[0])
            self._tables.pinned = Interval(start, start + (BASELINE_DAYS - 0.5) * DAY)

    def _add(self, additions: list[Addition], events: IndexedEvents) -> None:
        tables = tabulate(additions, events)
        # Only the table that is meant for segments is kept for their values.
        wanted = (spec for spec in tables if spec.is_fallback or spec.segment is None)
        self._tables.add(Counts(tables).only(wanted))

    def _add_pairs(self, pairs: IndexedEvents, change: int) -> None:
        pairs, slots = self._with_slots(pairs)
        assert pairs.labelled_at is not None
        ages = AGES[:-1].searchsorted(pairs.labelled_at - pairs.prediction_times)
        weights, wrong = pairs.weights, np.flatnonzero(~pairs.right)
        additions = []
        all_and_wrong: list[Rows] = [slice(None), wrong]
        for column, rows in enumerate(all_and_wrong):
            at = slots[rows], ages[rows], change, column
            additions.append(Addition(ERRORS, at, weights[rows], rows))
            additions.append(Addition(SEGMENT_ERRORS, (at[0], change, column), weights[rows], rows))
        for row, (rows, classes) in enumerate((pairs.true, *pairs.mistakes())):
            at_class = slots[rows], ages[rows], change, row, classes
            additions.append(Addition(MISTAKES, at_class, weights[rows], rows))
        if change == FIRST:
            additions.append(Addition(SIZES, (slots, PAIRS), pairs.ones))
            additions.append(Addition(SIZES, (slots, SQUARES), weights * weights))
        self._add(additions, pairs)
        # A slot's earlier day has older times, so these need no reset when a day expires.
        self._changed_at = self._changed_at.copy()
        np.maximum.at(self._changed_at[int(change != FIRST)], slots, pairs.labelled_at)

    def _note_silences(self, times: Floats) -> None:
        """Note the gaps between these labels. One that tells an earlier time has still come now."""
        times = np.sort(np.maximum(times, self._predicted_until[0]))
        if self._labelled_until > -math.inf:
            times = np.append(self._labelled_until, times[times > self._labelled_until])
        gaps = np.diff(times)
        for row in np.flatnonzero(gaps > AGES[0]).tolist():
            day = int(times[row + 1] // DAY)
            self._silences[day] = max(self._silences.get(day, 0), gaps.item(row))
        self._labelled_until = times.item(-1)
        oldest = self._labelled_until // DAY - _RHYTHM_DAYS
        self._silences = {day: gap for day, gap in self._silences.items() if day > oldest}
