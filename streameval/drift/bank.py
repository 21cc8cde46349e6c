"""A bank of CUSUM tests: the tests of many rates, run side by side, with their alarms.

A *signal* is a rate of bad events, which is tested once in each *step*, a short tumbling window.
While its normal rate, the *baseline*, is still learned, an alarm is *provisional* and only warns.
It escalates, or *pages*, if the rate is too high even for a weekend, which may not have been seen.
Many steps are tested at once, with the same result as one by one.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypedDict, TypeVar

import numpy as np

from streameval.arrays import Bools, Floats, Numbers, padded
from streameval.counts.remap import IndexMap, picked
from streameval.drift.alarm import Alarm, Ending, in_order
from streameval.drift.cusum import (
    FROZEN_SURPRISE,
    STEP_CAP,
    STEPS,
    Cusums,
    Evidence,
    Observed,
    rounded,
    weigh,
)
from streameval.drift.signals import DriftSteps, SignalSet
from streameval.drift.spec import INCIDENT_STEPS, DriftSpec

SignalsT = TypeVar("SignalsT", bound=SignalSet[Any])
CLEARED_ALARMS = 100
#: An alarm that keeps returning remembers so many of its latest ends.
_MAX_PAUSES = 20
#: An alarm takes this many steps. One step may count as up to so many; that number is its *span*.
MAX_SPAN = 3
#: Evidence that `SignalSet.confirms` rejects is given up at this many times its threshold.
_GIVEN_UP = 3
#: An alarm ends once its events have been missing from this many steps that should have had some.
_SILENT_STEPS = 30
#: A recovery is tested from a rate between those that these two of `cusum.TESTS` look for.
_SMALL_TEST, _MEDIUM_TEST = 0, 2
#: A provisional alarm pages at this much evidence that no weekend explains it. The sum has a head
#: start (Lucas and Crosier 1982), since an incident mostly shows its size from its onset.
_PAGE_AT, _HEAD_START = 15, 7.0
#: That evidence is summed for two odds ratios against the highest rate that a weekend explains.
_PAGE_ODDS = np.array([1.35, 5])
#: A shift ceases to be frozen if it lasts for so many events after its output has varied. One that
#: ends sooner was a freeze and nothing else.
_THAW_EVENTS = 500


class EventSums(NamedTuple):
    """Bad events, all events, and the bad events that the baseline expects."""

    bad: float = 0
    n: float = 0
    expected: float = 0

    def plus(self, bad: float, n: float, expected: float) -> "EventSums":
        return EventSums(self.bad + bad, self.n + n, self.expected + expected)


_NO_EVENTS = EventSums()


@dataclass
class ActiveAlarm:
    """An alarm with the reversed CUSUM test that will clear it. Checkpoints store these fields."""

    alarm: Alarm
    #: The events of the steps in which the rate looked bad.
    during: EventSums
    is_fall: bool
    #: The events since the rate began to look normal, and the evidence that it is.
    lately: EventSums = _NO_EVENTS
    recovery: float = 0.0
    #: The steps in a row that should have had some of its events, and had none.
    silence: float = 0.0
    #: While it is provisional, the evidence that no weekend explains it, for both `_PAGE_ODDS`.
    excess: tuple[float, float] = _HEAD_START, _HEAD_START
    #: The end of the last step in which the rate looked bad. Older states don't have it.
    last_bad: float | None = None
    #: How many events a frozen shift had when its output varied again. Older states don't have it.
    varied_at: float | None = None

    def follow(
        self, evidence: Evidence, spans: Floats, ends: Floats, equal_runs: Floats | None
    ) -> tuple[int | None, Bools]:
        """Test its signal's steps for recovery.

        Return the step that ends the alarm, if any, and in which steps up to it it was frozen.
        """
        is_frozen = np.zeros(len(spans), np.bool_)
        counts, worse = evidence.totals[:, :STEPS], evidence.worse[:, [_SMALL_TEST, _MEDIUM_TEST]]
        columns = evidence.normal, evidence.design_effect, evidence.presence
        rows = np.column_stack(
            [counts, worse, *columns, evidence.threshold[:, _MEDIUM_TEST], spans]
        )
        for step, row in enumerate(rows.tolist()):
            bad, n, expected, low, high, normal, design_effect, presence, threshold, span = row
            # `rate` is capped, or a fall from terrible to bad would count as a recovery.
            rate = min(max(self.during.bad / self.during.n, low), high, 1 - 1e-12)
            gain = bad * math.log(normal / rate) + (n - bad) * math.log((1 - normal) / (1 - rate))
            gain = min(gain / design_effect, STEP_CAP * span * threshold)
            self.recovery = max(0.0, self.recovery + gain)
            self.silence = 0.0 if n else self.silence + presence
            self.lately = self.lately.plus(bad, n, expected)
            if not self.recovery:
                self.during, self.lately = self.during.plus(*self.lately), _NO_EVENTS
                self.last_bad = float(ends[step]) if n else self.last_bad
            if equal_runs is not None and n:
                is_frozen[step] = self.follow_freezing(equal_runs.item(step))
            if self.recovery >= threshold or self.silence >= _SILENT_STEPS:
                return step, is_frozen[: step + 1]
        return None, is_frozen

    def follow_freezing(self, equal_run: float) -> bool:
        """Update and return whether the output is frozen, given its present run of equal values.

        A model that has come to flag few events has long runs too. So the run must be most of the
        shift, or be unlikely even at the shift's own rate.
        """
        bad, n, _ = self.during.plus(*self.lately)
        if 2 * equal_run >= n or equal_run * min(bad, n - bad) / n >= FROZEN_SURPRISE:
            self.varied_at = None
            if not self.alarm.frozen:
                self.alarm = replace(self.alarm, frozen=True)
        elif self.alarm.frozen:
            self.varied_at = self.varied_at or n
            if self.during.n >= self.varied_at + _THAW_EVENTS:
                self.alarm = replace(self.alarm, frozen=False)
        return self.alarm.frozen

    def current(self) -> Alarm:
        """Return the alarm with its rates and counts since the onset."""
        bad, n, expected = self.during
        if self.is_fall:
            bad, expected = max(0.0, n - bad), max(0.0, n - expected)
        return replace(
            self.alarm,
            expected=round(expected / n, 9),
            observed=round(bad / n, 9),
            count=round(bad, 3),
            events=round(n, 3),
        )

    def ended(self, time: float, ending: Ending) -> Alarm:
        recovered = self.last_bad if ending in ("recovered", "stopped") else None
        return replace(self.current(), cleared=time, ending=ending, recovered=recovered)


class _Resumable(NamedTuple):
    """An alarm that has cleared, and that goes on if it returns soon."""

    #: The number of steps tested when it cleared, that time, and the events that it had.
    steps: int
    cleared: float
    during: EventSums


class SavedBank(TypedDict):
    """The stored form of a `CusumBank`. Its dictionaries are by the signal's number."""

    cusums: Cusums
    scores: Floats
    steps: int
    active: dict[int, ActiveAlarm]
    resting: dict[int, _Resumable]
    cleared: list[Alarm]


@dataclass
class _TestRun:
    """Some steps that are tested together, during which the baseline doesn't change."""

    steps: DriftSteps
    spans: Floats
    observed: Observed
    evidence: Evidence
    #: The results: which steps had no alarm, which had one that pages, and what changed.
    calm: Bools
    paged: Bools
    news: list[Alarm] = field(default_factory=list)


class CusumBank(Generic[SignalsT]):
    """Tests one set of signals step by step, and keeps their active and cleared alarms."""

    def __init__(self, signals: SignalsT, spec: DriftSpec) -> None:
        self.signals, self.spec = signals, spec
        #: By signal, the largest share of a threshold that its tests have reached.
        self.scores = np.zeros(0)
        #: Alarms as they started or cleared, for the caller to log and clear.
        self.news: deque[Alarm] = deque(maxlen=10_000)
        self._cusums = Cusums()
        self._steps = 0
        self._active: dict[int, ActiveAlarm] = {}
        self._resumable: dict[int, _Resumable] = {}
        self._cleared: list[Alarm] = []

    def add(self, steps: DriftSteps, spans: Floats, until_complete: bool = False) -> int:
        """Test steps, let the signals learn from them, and return how many were tested.

        With `until_complete`, stop once the baseline is complete.
        """
        steps, before = self.signals.adapted(steps), self._steps
        while True:
            length = self.signals.prepare(steps)
            part, paged = steps.part(0, length), np.zeros(length, np.bool_)
            calm, observed = ~paged, self.signals.observe(part)
            if observed is not None:
                self._test(part, spans[:length], observed, calm, paged)
            self.signals.learn(part, observed, calm, paged)
            self._steps += length
            if length == len(steps) or (until_complete and not self.signals.is_provisional):
                return self._steps - before
            steps, spans = steps.part(length, len(steps)), spans[length:]

    def alarms(self) -> list[Alarm]:
        return in_order([*self._cleared, *map(ActiveAlarm.current, self._active.values())])

    def amend(self, change: Callable[[Alarm, float], Alarm], since: float) -> bool:
        """Apply `change` to the alarms active since a time, and return whether any changed.

        It also gets the last time at which the alarm's rate looked bad.
        """

        def changed(alarm: Alarm, end: float | None) -> Alarm:
            end = math.inf if end is None else end
            # An event at the very end of a step of time belongs to the next step.
            return change(alarm, math.nextafter(end, 0) if self.spec.step.seconds else end)

        before = [active.alarm for active in self._active.values()] + self._cleared
        for active in self._active.values():
            active.alarm = changed(active.alarm, active.last_bad)
        self._cleared = [
            changed(alarm, alarm.end) if (alarm.cleared or 0) >= since else alarm
            for alarm in self._cleared
        ]
        return before != [active.alarm for active in self._active.values()] + self._cleared

    def stop(self, numbers: Iterable[int], now: float, ending: Ending = "stopped") -> None:
        """End the alarms, and drop the evidence, of signals whose events have stopped for good."""
        ended, sources = [], np.arange(len(self.scores))
        for number in numbers:
            sources[number : number + 1] = -1  # A signal that was never tested lies past the end.
            self._resumable.pop(number, None)
            if active := self._active.pop(number, None):
                ended.append(active.ended(now, ending))
        self._cusums, self.scores = self._cusums.picked(sources), picked(self.scores, sources)
        self._cleared += ended
        self._add_news(ended)

    def take_over(self, earlier: "CusumBank[SignalsT]", now: float) -> None:
        """Keep the alarms of a bank whose baseline is given up."""
        earlier.stop(list(earlier._active), now, "relearned")
        self._cleared, self.news = earlier._cleared, earlier.news

    def keep(self, ended: Iterable[Alarm]) -> None:
        """Add alarms that were raised elsewhere, and have ended, to the cleared ones."""
        self._cleared += ended
        self._add_news([])

    def remap(self, moves: IndexMap, renamed: Mapping[str, str], now: float) -> None:
        """Renumber the signals. Where several merge, the one with an alarm or top score is kept."""
        priority = padded(self.scores, moves.targets.shape).copy()
        priority[list(self._active)] += priority.max() + 1
        sources = moves.sources(priority)
        self._cusums, self.scores = self._cusums.picked(sources), picked(self.scores, sources)
        self._resumable = {
            int(moves.targets[number]): paused
            for number, paused in self._resumable.items()
            if sources[moves.targets[number]] == number
        }
        before, self._active, merged = self._active, {}, []
        for number, active in before.items():
            target = int(moves.targets[number])
            if sources[target] != number or self._active_in(self.signals.group(target)) is not None:
                merged.append(active.ended(now, "merged"))
                continue
            cause, signal = active.alarm.cause, self.signals.signal(target)
            if cause:
                truth, prediction = cause
                cause = renamed.get(truth, truth), renamed.get(prediction, prediction)
            active.alarm = replace(
                active.alarm, class_name=signal.class_name, segment=signal.segment, cause=cause
            )
            self._active[target] = active
        self._cleared += merged
        self._add_news(merged)

    def dump(self) -> SavedBank:
        return {
            "cusums": self._cusums,
            "scores": self.scores.copy(),
            "steps": self._steps,
            "active": {number: replace(active) for number, active in self._active.items()},
            "resting": dict(self._resumable),
            "cleared": list(self._cleared),
        }

    def load(self, saved: SavedBank) -> None:
        self._cusums, self.scores, self._steps = saved["cusums"], saved["scores"], saved["steps"]
        self._active, self._cleared = saved["active"], saved["cleared"]
        self._resumable = saved["resting"]

    def _test(
        self, steps: DriftSteps, spans: Floats, observed: Observed, calm: Bools, paged: Bools
    ) -> None:
        """Raise and clear alarms. Unmark their steps in `calm`, and mark those that `paged`."""
        # Where steps are cut by count and not by time, each is taken to last ten seconds.
        period = self.spec.false_alarm_seconds / (self.spec.step.seconds or 10)
        if not self._active and (quiet := self._cusums.skim(observed, period, spans, steps.starts)):
            self._cusums, threshold = quiet
            self.scores = (self._cusums.level / threshold).max(axis=0).round(6)
            return
        evidence = weigh(observed, period, spans[:, None])
        run = _TestRun(steps, spans, observed, evidence, calm, paged)
        before = self._cusums.widened(*evidence.totals.shape[1:])
        path = before.path(evidence.gain)
        self._cusums = before.after(path, evidence.totals, steps.starts)
        # The few signals that have an alarm, or come to a threshold, are then followed one by one.
        crossed = np.flatnonzero((path >= evidence.threshold).any(axis=(0, 1))).tolist()
        for group in dict.fromkeys(map(self.signals.group, sorted([*crossed, *self._active]))):
            columns = slice(group.start, group.stop)
            sums, step = before.of(columns), 0
            while step < len(steps):
                if (number := self._active_in(group)) is None:
                    sums, step = self._until_alarm(columns, sums, run, step)
                else:
                    sums, step = self._until_cleared(number, columns, sums, run, step)
            self._cusums.put(columns, sums)
        self.scores = (self._cusums.level / evidence.threshold[-1]).max(axis=0).round(6)
        if run.news:
            self._add_news(run.news)

    def _until_alarm(
        self, group: slice, sums: Cusums, run: _TestRun, start: int
    ) -> tuple[Cusums, int]:
        """Follow signals that share an alarm until it is raised. Return their sums and next step.

        It also stops where evidence that isn't confirmed is given up.
        """
        evidence, starts = run.evidence.of(slice(start, None), group), run.steps.starts[start:]
        path = sums.path(evidence.gain)
        crossed = np.flatnonzero((path >= evidence.threshold).any(axis=(1, 2)))
        if not len(crossed):
            return sums.after(path, evidence.totals, starts), len(run.steps)
        # At each step over a threshold, the test and the signal that are furthest over decide.
        shares = (path / evidence.threshold)[crossed].reshape(len(crossed), -1)
        tests, members = np.divmod(shares.argmax(axis=1), path.shape[2])
        since = sums.sums_along(path, evidence.totals, (crossed, tests, members))
        is_confirmed = self.signals.confirms(since)
        is_decided = is_confirmed | (shares.max(axis=1) >= _GIVEN_UP)
        first = int(is_decided.argmax())
        length = int(crossed[first]) + 1 if is_decided[first] else len(path)
        run.calm[start + crossed[crossed < length]] = False
        sums = sums.after(path[:length], evidence.totals[:length], starts[:length])
        if is_confirmed[first]:
            member = int(members[first])
            design_effect = evidence.design_effect[length - 1, member]
            test = sums.likeliest_onset(int(tests[first]), member, design_effect)
            since, onset = sums.since[test, :, member], float(sums.onset[test, member])
            self._raise(group.start + member, since, onset, run, start + length)
        elif is_decided[first]:
            sums = sums.zeroed()
        return sums, start + length

    def _until_cleared(
        self, number: int, group: slice, sums: Cusums, run: _TestRun, start: int
    ) -> tuple[Cusums, int]:
        """Follow a signal's alarm until it clears. Return its group's sums, and the next step."""
        active = self._active[number]
        rest, before, runs = slice(start, None), active.alarm, run.observed.equal_runs
        last, is_frozen = active.follow(
            run.evidence.of(rest, number),
            run.spans[rest],
            run.steps.ends[rest],
            None if runs is None else runs[rest, number],
        )
        rows = slice(start, len(run.steps) if last is None else start + last + 1)
        run.calm[rows] = False
        bad, n = run.observed.bad[rows, number], run.observed.n[rows, number]
        self._escalate(number, bad, n, run.spans[rows], is_frozen, run, rows)
        if active.alarm != before:
            run.news.append(active.current())
        if last is None:
            gain, totals = run.evidence.gain[rows, :, group], run.evidence.totals[rows, :, group]
            return sums.after(sums.path(gain), totals, run.steps.starts[rows]), rows.stop
        time = float(run.steps.ends[rows.stop - 1])
        del self._active[number]
        self._resumable[number] = _Resumable(self._steps + rows.stop, time, active.during)
        ended = active.ended(time, "stopped" if active.silence >= _SILENT_STEPS else "recovered")
        self._cleared.append(ended)
        run.news.append(ended)
        return sums.zeroed(), rows.stop

    def _raise(self, number: int, since: Floats, onset: float, run: _TestRun, end: int) -> None:
        """Raise an alarm in the step before `end`. `since` sums `Evidence.totals` from `onset`."""
        bad, n, expected, length, *_ = since.tolist()
        signal, steps = self.signals.signal(number), run.steps.part(0, end)
        alarm = Alarm(
            signal=signal.kind,
            class_name=signal.class_name,
            onset=onset,
            detected=float(steps.ends[-1]),
            cleared=None,
            provisional=self.signals.is_provisional,
            expected=expected / n,
            observed=bad / n,
            cause=self.signals.cause(number, steps, int(length)),
            segment=signal.segment,
            below=signal.below,
        )
        active = self._active[number] = ActiveAlarm(
            alarm, EventSums(bad, n, expected), signal.is_fall, last_bad=alarm.detected
        )
        for other in self.signals.group(number):
            if paused := self._resumable.pop(other, None):
                during = paused.during if other == number else _NO_EVENTS
                self._resume(active, paused._replace(during=during), self._steps + end)
        runs = run.observed.equal_runs
        is_frozen = runs is not None and active.follow_freezing(runs.item(end - 1, number))
        # It may page at once: all events since the onset are tested as one step of the top span.
        self._escalate(number, bad, n, MAX_SPAN, np.array([is_frozen]), run, slice(end - 1, end))
        run.news.append(active.current())

    def _resume(self, active: ActiveAlarm, paused: _Resumable, steps: int) -> None:
        """Join a new alarm to one that cleared shortly before, since they are one incident."""
        alarm = active.alarm
        seconds = alarm.detected - paused.cleared
        if steps - paused.steps > INCIDENT_STEPS or seconds > self.spec.incident_seconds:
            return
        wanted = alarm.signal, alarm.class_name, alarm.segment, paused.cleared
        for position, earlier in enumerate(self._cleared):
            if (earlier.signal, earlier.class_name, earlier.segment, earlier.cleared) == wanted:
                del self._cleared[position]
                active.during = active.during.plus(*paused.during)
                pause = earlier.end or paused.cleared, alarm.onset
                active.alarm = replace(
                    alarm,
                    pauses=(*earlier.pauses, pause)[-_MAX_PAUSES:],
                    onset=earlier.onset,
                    detected=earlier.detected,
                    examples=earlier.examples,
                    frozen=earlier.frozen,
                    provisional=alarm.provisional and earlier.provisional,
                    escalated=earlier.escalated,
                )
                return

    def _escalate(
        self,
        number: int,
        bad: Numbers,
        n: Numbers,
        spans: Numbers,
        is_frozen: Bools,
        run: _TestRun,
        rows: slice,
    ) -> None:
        """Page if no weekend explains some steps, or if the output is frozen in one."""
        active = self._active[number]
        before, ceiling = active.alarm, run.observed.ceiling
        starts_paging = is_frozen | (not before.provisional)
        if before.provisional and is_frozen.any():
            active.alarm = replace(before, provisional=False)
        if ceiling is not None and before.provisional:
            odds, design_effect = _PAGE_ODDS[:, None], run.evidence.design_effect[rows, number]
            per_event = np.log(1 + (odds - 1) * ceiling[rows, number])
            gain = rounded(bad / design_effect * np.log(odds) - n / design_effect * per_event)
            gain = np.minimum(gain, STEP_CAP * _PAGE_AT * spans)
            path = Cusums(np.array(active.excess)).path(gain.T)
            active.excess, is_sure = tuple(path[-1].tolist()), path.max(axis=1) >= _PAGE_AT
            starts_paging |= is_sure
            first = starts_paging.argmax()
            if is_sure[first]:  # If not, an earlier freeze may have paged.
                time = float(run.steps.ends[rows][first])
                active.alarm = replace(active.alarm, provisional=False, escalated=time)
        run.paged[rows] |= np.logical_or.accumulate(starts_paging)

    def _active_in(self, group: range) -> int | None:
        return next((number for number in group if number in self._active), None)

    def _add_news(self, news: list[Alarm]) -> None:
        self.news += sorted(in_order(news), key=_last_change)
        self._cleared = sorted(in_order(self._cleared), key=_last_change)[-CLEARED_ALARMS:]


def _last_change(alarm: Alarm) -> float:
    return alarm.cleared or alarm.escalated or alarm.detected
