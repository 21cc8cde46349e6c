"""Decides which traffic a drift baseline learns from, so that no incident is learned as normal.

The *baseline* holds the normal values of some monitored rates, called *signals*, such as the error
rate. Traffic comes in *steps*, tumbling windows of some seconds. A step is *calm* if no alarm was
active in it. While the baseline is learned, an alarm only *warns*, unless it is so bad that it
*pages*. `LearningPeriod` selects the traffic for the overall rates, and `Hours` for hourly ones.
"""

import math
from dataclasses import dataclass, field, replace
from operator import is_not
from typing import TYPE_CHECKING, NamedTuple, NotRequired, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.remap import picked
from streameval.counts.windows.calendar import DAY, HOUR
from streameval.counts.windows.span import Span
from streameval.drift.cusum import MAX_RATE, Observed, Tolerance
from streameval.drift.hours import HourlyRates, HourlySums
from streameval.drift.spec import DriftSpec
from streameval.drift.week import HOURS, WEEK, Week
from streameval.parts import Part

if TYPE_CHECKING:
    from streameval.drift.signals import DriftSteps

#: A learned baseline raises alarms from this many events on.
MIN_EVENTS = 500
#: An amount of traffic is an array of three numbers, at these indices.
_STEPS, _EVENTS, _SECONDS = range(3)
#: An ordinary block of `LearningPeriod` has this many steps.
_BLOCK_STEPS = 30
#: The first blocks end after so many steps in all, so that the first alarms needn't wait for 30.
_EARLY_ENDS = (1, 2, 4, 8, 16, _BLOCK_STEPS)
#: An incident usually raises its alarm within this many events, so before such a block is learned.
_BLOCK_EVENTS = 1000
#: A new model version prolongs the block by this many events, enough to detect 5% rising to 7%.
_NEW_VERSION_EVENTS = 10_000
#: Where steps have fewer events than this, an alarm needs more evidence.
_FULL_STEP = 50


class EndedBlock(NamedTuple):
    """A finished block of steps. The baseline learns it only if all its steps were calm."""

    is_calm: bool
    #: Whether it had the ordinary length. Only such blocks measure slow changes of a rate.
    is_ordinary: bool
    events: float


@dataclass
class LearningPeriod:
    """Groups steps into *blocks* that are learned or dropped whole, until enough are learned.

    An alarm comes some steps after its incident began, so those earlier steps must be dropped too.
    Checkpoints store the fields by name and share the arrays, so none is changed in place.
    """

    #: The amount of traffic in the learned blocks, and in the open block.
    done: Floats = field(default_factory=lambda: np.zeros(3))
    pending: Floats = field(default_factory=lambda: np.zeros(3))
    #: Whether the period is over, and whether the open block has had an alarm.
    settled: bool = False
    spoiled: bool = False
    #: The time at which the latest step ended.
    last_end: float = math.nan
    #: After a new model version, the open block must have this many events before it ends.
    least: float = 0.0
    #: `Hours` sets these, and they aren't stored. After the first of several days, blocks last an
    #: hour and aren't ordinary, or a weekend's different rates would be taken for noise.
    learns_days = is_past_first_day = False

    def note_new_version(self) -> None:
        """Prolong the open block, so that a worse model version alarms before it is learned."""
        if self.spoiled:
            self._start_block()
        if not self.least and self.done[_EVENTS] >= MIN_EVENTS:
            self.least = float(self.pending[_EVENTS]) + _NEW_VERSION_EVENTS

    def for_step_size(self, tolerance: Tolerance) -> Tolerance:
        """Allow down to a twentieth of the false alarms if the learned steps had few events.

        One large step dilutes a run of bad luck, but small steps count it several times. The
        factor was set by simulation.
        """
        fullness = float(self.done[_EVENTS] + 1) / float(self.done[_STEPS] * _FULL_STEP + 1)
        return tolerance._replace(share=tolerance.share * min(max(fullness**3, 1 / 20), 1))

    def steps_to_end(self, steps: "DriftSteps", span: Span) -> int:
        """Return how many of these steps end the open block, or else how many there are.

        `span` is the length of the whole period, whose end also ends a block.
        """
        if self.settled:
            return len(steps)
        running = self._amounts(steps, span).cumsum(axis=1)
        # An amount is reached at the first step that has enough of all three of its numbers.
        lacking = self._needs(span) - self.pending
        last = min(max(map(np.ndarray.searchsorted, running, amount)) for amount in lacking)
        return min(int(last) + 1, len(steps))

    def add(self, steps: "DriftSteps", calm: Bools, span: Span) -> EndedBlock | None:
        """Add steps, of which only the last may end the open block. If so, return the block."""
        block = None
        if not self.settled:
            pending = self.pending = self.pending + self._amounts(steps, span).sum(axis=1)
            self.spoiled |= not calm.all()
            is_full, is_covered = (pending >= self._needs(span)).all(axis=1).tolist()
            if is_full or is_covered:
                is_prolonged = self.least or self.is_past_first_day
                is_ordinary = pending[_STEPS] >= _BLOCK_STEPS and not is_prolonged
                block = EndedBlock(not self.spoiled, is_ordinary, float(pending[_EVENTS]))
                if block.is_calm:
                    self.done, self.settled = self.done + pending, is_covered
                self._start_block()
        self.last_end = float(steps.ends[-1])
        return block

    def _start_block(self) -> None:
        self.pending, self.spoiled, self.least = np.zeros(3), False, 0.0

    def _needs(self, span: Span) -> Floats:
        """Return two amounts of traffic: what fills the open block, and what ends the period."""
        steps, events, seconds = self.done.tolist()
        least = max(self.least, min(events / 2, _BLOCK_EVENTS) if self.learns_days else 0)
        end = next((end for end in _EARLY_ENDS if end > steps), steps + _BLOCK_STEPS)
        for_block = (0, least, HOUR) if self.is_past_first_day else (end - steps, least, 0)
        for_period = 0, (span.events or MIN_EVENTS) - events, span.seconds - seconds
        return np.array([for_block, for_period], np.float64)

    def _amounts(self, steps: "DriftSteps", span: Span) -> Floats:
        """Return each step's traffic as a column. Its seconds run from the previous step's end."""
        before = steps.starts[0] if math.isnan(self.last_end) else self.last_end
        seconds = steps.ends - np.concatenate([[before], steps.ends[:-1]])
        # Gaps are capped, so that one stray event from last week doesn't count as a week learned.
        seconds = np.minimum(np.maximum(seconds, 0), span.seconds / 4)
        seconds = np.rint(seconds * 1024) / 1024  # Sums of these are exact in any order.
        return np.array([np.ones(len(steps)), steps.events, seconds])


#: From fewer days, nothing tells how much an hour varies between days.
SEVERAL_DAYS = 3
#: Learning waits at most this much longer for doubtful hours to come again.
_PATIENCE = 2 * DAY
#: Alarms that last for more hours than these are no night, and no run of weekdays.
_LONGEST_NIGHT, _LONGEST_WEEKDAYS = 20, 6 * HOURS
#: After this many hours without an alarm, the next alarm belongs to another incident.
_PAUSE = 4
#: If a week is learned and the signals outnumber `max_signals`, only this many get hourly rates.
_FEW_SIGNALS = 41
#: A weekend may have this many times the errors of a weekday, or the other way round.
_WEEKEND_FACTOR = 1.5
#: Steps of up to so many hours are tested together. No gap that short is ever capped.
_HOURS_AT_ONCE = HOURS // 4
_NEVER = 2**40


class SavedHours(TypedDict):
    """The stored form of `Hours`."""

    visits: Part[HourlySums]
    hour: int
    open: Floats
    steps: int
    calm_steps: int
    #: Despite its name, this is whether the open hour has paged.
    is_frozen: bool
    probation: NotRequired[int]
    week: NotRequired[Part[Week] | None]
    #: `Hours._max_signals`, `Hours._first`, and the start and the stop of `Hours._alarmed`.
    marks: NotRequired[tuple[int, int, int, int]]


class Hours:
    """Learns the first `max_signals` signals by hour of the day, so that nights raise no alarm.

    A calm hour is learned. An hour with an alarm may be an incident, and is not. But if that time
    of day has no rates yet, the alarm may just be the night, so the hour is kept as *doubtful*: the
    next day's is tested against it, and replaces it if calm. An hour that only warned may also be
    the weekend. It waits in a `Week` until learning ends. A signal takes up to five kilobytes.
    """

    def __init__(self, max_signals: int) -> None:
        self._max_signals = max_signals
        self._learned = HourlySums()
        #: A cache of the hourly rates, and the objects that they were computed from.
        self._rates: HourlyRates | None = None
        self._rates_inputs: tuple[object, ...] = ()
        #: The open hour, counted from the epoch, and two rows by signal: its bad and all events.
        self._hour, self._open = -1, np.zeros((2, 0))
        self._steps = self._calm_steps = 0
        self._has_paged = False
        #: How many more calm hours it takes before one with an alarm may be taken for the night.
        self._probation = 0
        #: There is a week only while several days are learned.
        self._week: Week | None = None
        #: Counted from the epoch: the first hour, and the latest run of hours with alarms.
        self._first, self._alarmed = _NEVER, range(-_NEVER, -_NEVER)

    def note_new_version(self) -> None:
        """Take no alarm for the night until a new model version has had a whole calm hour."""
        self._probation = 2

    def learning_span(self, wanted: Span | None) -> Span:
        """Return for how long to learn, as things stand. Hours that only warned count too."""
        seconds = wanted.seconds if wanted else WEEK * HOUR
        if self._week and (self._is_alarmed or len(self._week.missed) > HOURS // 2):
            return Span(seconds=2 * seconds)
        seconds -= len(self._week.warned) * HOUR if self._week else 0
        return Span(seconds=max(seconds, DAY) + (_PATIENCE if self._learned.doubtful else 0))

    def move_to(self, hour: int, spec: DriftSpec, period: LearningPeriod) -> None:
        """Go on to the hour of the next step, and tell `period` how far the days have come."""
        if not learns_days(spec, SEVERAL_DAYS):
            self._week = None
        elif not self._week:  # What was learned without a week stays, but its seconds don't count.
            self._week, period.done = Week(), np.append(period.done[:_SECONDS], 0)
        self._go_to(hour)
        period.learns_days, period.is_past_first_day = bool(self._week), self.is_past_first_day

    def steps_at_once(self, steps: "DriftSteps", spec: DriftSpec, period: LearningPeriod) -> int:
        """Return how many steps, from the open hour on, can be tested before any is learned.

        Later hours are included as long as nothing that the earlier ones teach can matter to them.
        """
        in_hour = int(steps.starts.searchsorted((self._hour + 1) * HOUR))
        # Each hour that warns shortens the learning, and brings an alarm nearer to being overdue.
        warned = (len(self._week.warned) if self._week else 0) + _HOURS_AT_ONCE
        wanted = spec.baseline_span.seconds if spec.baseline_span else WEEK * HOUR
        left = max(wanted - warned * HOUR, DAY) - (period.done + period.pending)[_SECONDS]
        is_nearly_overdue = self._is_alarmed and len(self._alarmed) > _LONGEST_WEEKDAYS - HOURS
        if in_hour == len(steps) or left < (_HOURS_AT_ONCE + 1) * HOUR or is_nearly_overdue:
            return in_hour
        # Stop before an hour that has its own rates, or that begins the second day.
        hours = self._hour + np.arange(1, _HOURS_AT_ONCE + 1)
        differs = self._learned.may_have_rates(hours) | (hours == self._first + HOURS)
        end = hours[differs].min(initial=hours[-1]) * HOUR
        end = min(end, np.fmin(period.last_end, steps.starts[0]) + _HOURS_AT_ONCE * HOUR)
        return max(in_hour, int(steps.ends.searchsorted(end)))

    def learn(self, starts: Floats, observed: Observed | None, calm: Bools, paged: Bools) -> None:
        """Add the steps that start at these times, from the open hour on, each to its hour."""
        rows = slice(0, 0)
        while rows.stop < len(starts):
            self._go_to(int(starts[rows.stop] // HOUR))
            rows = slice(rows.stop, int(starts.searchsorted((self._hour + 1) * HOUR)))
            if observed:
                counts = np.array([observed.bad[rows].sum(axis=0), observed.n[rows].sum(axis=0)])
                self._open = padded(self._open, counts.shape) + padded(counts, self._open.shape)
                self._steps += len(calm[rows])
                self._calm_steps += int(np.count_nonzero(calm[rows]))
                self._first = min(self._first, self._hour)
                self._has_paged |= bool(paged[rows].any())

    def finish(self) -> None:
        """End the learning: drop the doubtful hours, and look for a weekend."""
        self._end_hour()
        learned = self._learned.without(set(self._learned.doubtful))
        self._learned = learned.with_week(self._week.lasting()) if self._week else learned
        self._week = None

    def apply(self, observed: Observed, starts: Floats) -> Observed:
        """Give steps that start at these times the rates of their hours, where those differ."""
        tolerance = observed.tolerance
        if self.is_past_first_day:  # The daily cycle is known, so no slow rise is excused.
            ceiling = self._ceiling(observed.rate + tolerance.z_score * observed.standard_error)
            tolerance = tolerance._replace(recent_rise=0 * tolerance.recent_rise)
            observed = observed._replace(tolerance=tolerance, ceiling=ceiling)
        if not self._learned.sums.size:
            return observed
        hours = (starts // HOUR).astype(np.int64)
        inputs = self._learned, tolerance.inflation  # Each is a new object once it has changed.
        if not self._rates or any(map(is_not, inputs, self._rates_inputs)):
            if not self._learned.may_have_rates(hours).any():
                return observed
            self._rates = self._learned.rates(tolerance, is_learning=bool(self._week))
            self._rates_inputs = inputs
        return self._rates.apply(observed, hours, self._ceiling)

    def remap(self, sources: Ints) -> None:
        """Renumber the signals. `sources` has each one's old number, or -1 for a new signal."""
        self._open = picked(self._open, sources)
        self._pick(sources[: self._max_signals])

    def dump(self) -> SavedHours:
        learned, week = self._learned, self._week
        return {
            "visits": Part.of_immutable(learned),
            "hour": self._hour,
            "open": self._open,
            "steps": self._steps,
            "calm_steps": self._calm_steps,
            "is_frozen": self._has_paged,
            "probation": self._probation,
            "week": Part.of_immutable(week) if week else None,
            "marks": (self._max_signals, self._first, self._alarmed.start, self._alarmed.stop),
        }

    @classmethod
    def load(cls, saved: SavedHours, max_signals: int) -> "Hours":
        hours = cls(max_signals)
        hours._learned = saved["visits"].read()
        hours._hour, hours._open = saved["hour"], saved["open"]
        hours._steps, hours._calm_steps = saved["steps"], saved["calm_steps"]
        hours._has_paged, hours._probation = saved["is_frozen"], saved.get("probation", 0)
        hours._week = week.read() if (week := saved.get("week")) else None
        if "marks" in saved:
            hours._max_signals, hours._first, start, stop = saved["marks"]
            hours._alarmed = range(start, stop)
        return hours

    @property
    def is_past_first_day(self) -> bool:
        return self._week is not None and self._hour >= self._first + HOURS

    @property
    def _is_alarmed(self) -> bool:
        return self._hour < self._alarmed.stop + _PAUSE

    @property
    def _is_overdue(self) -> bool:
        """Whether alarms have gone on for longer than either a weekend or the weekdays do."""
        return self._is_alarmed and len(self._alarmed) >= _LONGEST_WEEKDAYS

    def _ceiling(self, normal: Floats) -> Floats:
        """Return the highest rate that a weekend could explain, beside this normal rate."""
        highest = normal + (_WEEKEND_FACTOR - 1) * np.minimum(normal, 1 - normal)
        return np.zeros_like(highest) if self._is_overdue else np.minimum(highest, MAX_RATE)

    def _pick(self, sources: Ints) -> None:
        """Keep these signals, in this order."""
        if self._learned.sums.size:
            self._learned = self._learned.picked(sources)
        if self._week and self._week.counts.size:
            self._week = replace(self._week, counts=picked(self._week.counts, sources))

    def _go_to(self, hour: int) -> None:
        if hour != self._hour:
            self._end_hour()
            self._hour = hour

    def _end_hour(self) -> None:
        _, events = self._open
        if self._week and events[self._max_signals :].any() and self._max_signals > _FEW_SIGNALS:
            self._max_signals = _FEW_SIGNALS
            self._pick(np.arange(_FEW_SIGNALS))
        counts = self._open[:, : self._max_signals]
        if self._calm_steps < self._steps:
            self._end_alarmed_hour(counts)
        elif self._steps:
            self._learned = self._learned.plus(self._hour % HOURS, counts, is_doubtful=False)
            self._week = self._week and self._week.plus(self._hour, counts, has_warned=False)
            self._probation = max(0, self._probation - 1)
        self._open, self._steps, self._calm_steps, self._has_paged = np.zeros((2, 0)), 0, 0, False

    def _end_alarmed_hour(self, counts: Floats) -> None:
        """Keep an hour that had an alarm as doubtful, or drop it with its whole incident."""
        learned, week, hour = self._learned, self._week, self._hour % HOURS
        is_known = learned.is_known(hour)
        start = self._alarmed.start if self._is_alarmed else self._hour
        self._alarmed = range(start, self._hour + 1)
        is_incident = self._has_paged or self._is_overdue or len(learned.doubtful) > _LONGEST_NIGHT
        if is_incident or (is_known and not week and not self._calm_steps):
            alarmed = {alarmed_hour % HOURS for alarmed_hour in self._alarmed[-HOURS:]}
            self._learned = learned.without(alarmed.intersection(learned.doubtful))
        elif not is_known and not self._probation:
            self._learned = learned.plus(hour, counts, is_doubtful=True)
        if week and is_incident:
            self._week = week.without(self._alarmed)
        elif week and (not is_known or learned.may_be_weekend(hour, counts)):
            self._week = week.plus(self._hour, counts, has_warned=True)


def learns_days(spec: DriftSpec, days: int) -> bool:
    """Whether the baseline is learned from at least so many days. The default is a week."""
    span = spec.baseline_span
    return spec.is_timed and (span is None or span.seconds >= days * DAY)
