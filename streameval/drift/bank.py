"""A bank of CUSUM tests: the tests of many signals, run side by side, with their alarms.

A *signal* is a rate of bad events, which is tested once in each *step*, a short tumbling window.
While its normal rate, the *baseline*, is still learned, an alarm is *provisional* and only warns.
It escalates, or *pages*, if the rate is too high even for a weekend, which may not have been seen.
Many steps are tested at once, with the same result as one by one.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypedDict, TypeVar

import numpy as np

from streameval.arrays import Bools, Floats, padded
from streameval.counts.remap import IndexMap, picked
from streameval.drift.alarm import Alarm, Ending, in_order
from streameval.drift.cusum import STEP_CAP, Cusums, Evidence, Observed, beyond, weigh
from streameval.drift.signals import SignalSet
from streameval.drift.spec import INCIDENT_STEPS, DriftSpec
from streameval.drift.steps import MAX_SPAN, DriftSteps

SignalsT = TypeVar("SignalsT", bound=SignalSet[Any])
CLEARED_ALARMS = 100
#: Evidence that `SignalSet.confirms` rejects is given up at this many times its threshold.
_GIVEN_UP = 3
#: An alarm ends once its events have been missing from this many steps that should have had some.
_SILENT_STEPS = 30
#: A provisional alarm pages at this much evidence that no weekend explains it. The sum has a head
#: start (Lucas and Crosier 1982), since an incident mostly shows its size from its onset.
_PAGE_AT, _HEAD_START = 15, 7.0
#: (bad events, all events, the bad events that the baseline expects)
EventSums = tuple[float, float, float]


@dataclass
class ActiveAlarm:
    """An alarm that hasn't cleared yet, with the reversed CUSUM test that will clear it.

    Checkpoints store the fields by name.
    """

    alarm: Alarm
    #: The events of the steps in which the rate looked bad.
    during: EventSums
    is_fall: bool
    #: The events since the rate began to look normal, and the evidence that it is.
    lately: EventSums = (0, 0, 0)
    recovery: float = 0.0
    #: The steps in a row that should have had some of its events, and had none.
    silence: float = 0.0
    #: While it is provisional, the evidence that no weekend explains it, for two sizes of rise.
    excess: tuple[float, float] = _HEAD_START, _HEAD_START

    def follow(self, terms: Floats) -> int | None:
        """Test rows of `Evidence.terms` for recovery, and return the step that ends it, if any."""
        for index, row in enumerate(terms.tolist()):
            bad, n, expected, normal, design_effect, presence, low, high, threshold, span = row
            # `worse` is capped, or a rate that fell from terrible to bad would count as recovered.
            worse = min(max(self.during[0] / self.during[1], low), high, 1 - 1e-12)
            gain = bad * math.log(normal / worse) + (n - bad) * math.log((1 - normal) / (1 - worse))
            gain = min(gain / design_effect, STEP_CAP * span * threshold)
            self.recovery = max(0.0, self.recovery + gain)
            self.silence = 0.0 if n else self.silence + presence
            self.lately = _sum(self.lately, (bad, n, expected))
            if not self.recovery:
                self.during, self.lately = _sum(self.during, self.lately), (0, 0, 0)
            if self.recovery >= threshold or self.silence >= _SILENT_STEPS:
                return index
        return None

    def escalate(self, terms: Floats, ceiling: Floats, ends: Floats) -> None:
        """Make the alarm page once its rate is surely above what a weekend could explain."""
        bad, n, _, _, design_effect, *_, spans = terms.T[..., None]
        gain = beyond(ceiling[:, None], bad / design_effect, n / design_effect)
        path = Cusums(np.array(self.excess)).path(np.minimum(gain, STEP_CAP * _PAGE_AT * spans))
        self.excess = tuple(path[-1].tolist())
        if (is_sure := path.max(axis=1) >= _PAGE_AT).any():
            self.alarm = replace(self.alarm, provisional=False, escalated=float(ends[is_sure][0]))

    def resume(self, earlier: Alarm, during: EventSums) -> None:
        """Continue an alarm that has just cleared, and add the events that it had."""
        self.alarm = replace(
            self.alarm,
            onset=earlier.onset,
            detected=earlier.detected,
            examples=earlier.examples,
            frozen=earlier.frozen,
            provisional=self.alarm.provisional and earlier.provisional,
            escalated=earlier.escalated,
        )
        self.during = _sum(self.during, during)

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
        return replace(self.current(), cleared=time, ending=ending)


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
    #: By step, whether it had no alarm.
    calm: Bools
    #: Whether any step had an alarm that isn't provisional.
    has_paged: bool = False


class CusumBank(Generic[SignalsT]):
    """Tests one set of signals step by step, and keeps their active and cleared alarms."""

    def __init__(self, signals: SignalsT, spec: DriftSpec) -> None:
        self.spec = spec
        #: By signal, the largest share of a threshold that its tests have reached.
        self.scores = np.zeros(0)
        #: Alarms as they started or cleared, for the caller to log and clear.
        self.news: deque[Alarm] = deque(maxlen=10_000)
        self.signals = signals
        self._cusums = Cusums()
        self._steps = 0
        self._active: dict[int, ActiveAlarm] = {}
        self._resumable: dict[int, _Resumable] = {}
        self._cleared: list[Alarm] = []

    def add(self, steps: DriftSteps, spans: Floats, until_complete: bool = False) -> int:
        """Test steps, let the signals learn from them, and return how many were tested.

        `spans` weights each step. With `until_complete`, stop once the baseline is complete.
        """
        before = self._steps
        while True:
            length = self.signals.prepare(steps)
            part, calm = steps.part(0, length), np.ones(length, np.bool_)
            observed = self.signals.observe(part)
            has_paged = observed and self._test(_TestRun(part, spans[:length], observed, calm))
            self.signals.learn(part, observed, calm, bool(has_paged))
            self._steps += length
            if length == len(steps) or (until_complete and not self.signals.is_provisional):
                return self._steps - before
            steps, spans = steps.part(length, len(steps)), spans[length:]

    def alarms(self) -> list[Alarm]:
        return in_order([*self._cleared, *map(ActiveAlarm.current, self._active.values())])

    def amend(self, change: Callable[[Alarm], Alarm], since: float) -> bool:
        """Apply `change` to the alarms active since a time, and return whether any changed."""
        before = [active.alarm for active in self._active.values()] + self._cleared
        for active in self._active.values():
            active.alarm = change(active.alarm)
        self._cleared = [
            change(alarm) if (alarm.cleared or 0) >= since else alarm for alarm in self._cleared
        ]
        return before != [active.alarm for active in self._active.values()] + self._cleared

    def stop(self, numbers: Iterable[int], now: float, ending: Ending = "stopped") -> None:
        """End the alarms, and drop the evidence, of signals whose events have stopped for good."""
        ended, sources = [], np.arange(len(self.scores))
        for signal in numbers:
            sources[signal : signal + 1] = -1
            self._resumable.pop(signal, None)
            if active := self._active.pop(signal, None):
                ended.append(active.ended(now, ending))
        self._cusums, self.scores = self._cusums.picked(sources), picked(self.scores, sources)
        self._cleared += ended
        self._add_news(ended)

    def take_over(self, earlier: "CusumBank[SignalsT]", now: float) -> None:
        """Keep the alarms of a bank whose baseline is given up."""
        earlier.stop(list(earlier._active), now, "relearned")
        self._cleared, self.news = earlier._cleared, earlier.news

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
                cause = renamed.get(cause[0], cause[0]), renamed.get(cause[1], cause[1])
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

    def _test(self, run: _TestRun) -> bool:
        """Raise and clear alarms, note in `calm` which steps had one, and return if any paged."""
        # Where steps are cut by count and not by time, each is taken to last ten seconds.
        steps_per_false_alarm = self.spec.false_alarm_seconds / (self.spec.step.seconds or 10)
        evidence = weigh(run.observed, steps_per_false_alarm, run.spans)
        before = self._cusums.widened(*evidence.totals.shape[1:])
        path = before.path(evidence.gain)
        self._cusums = before.after(path, evidence.totals, run.steps.starts)
        crossed = np.flatnonzero((path >= evidence.threshold).any(axis=(0, 1))).tolist()
        news: list[Alarm] = []
        for group in dict.fromkeys(map(self.signals.group, sorted([*crossed, *self._active]))):
            after = self._follow(group, before.of(group), evidence.of(group), run, news)
            self._cusums.put(group, after)
        self.scores = (self._cusums.level / evidence.threshold[-1]).max(axis=0).round(6)
        if news:
            self._add_news(news)
        return run.has_paged

    def _follow(
        self, group: range, sums: Cusums, evidence: Evidence, run: _TestRun, news: list[Alarm]
    ) -> Cusums:
        """Raise and clear the alarms that a group of signals shares, and return its new sums."""
        at, steps = 0, run.steps
        while at < len(steps):
            path, signal = sums.path(evidence.gain[at:]), None
            if (number := self._active_in(group)) is not None:
                place = number - group.start
                terms = evidence.of(range(place, place + 1)).terms(run.spans)
                found = self._active[number].follow(terms[at:])
            else:
                found, signal = self._crossing(sums, path, evidence, run.calm, at)
            end = len(steps) if found is None else at + found + 1
            sums = sums.after(path[: end - at], evidence.totals[at:end], steps.starts[at:end])
            if number is not None:
                run.calm[at:end] = False
                if self._escalate(number, terms[at:end], run, slice(at, end)):
                    news.append(self._active[number].current())
                if found is not None:
                    news.append(self._end(number, float(steps.ends[end - 1]), end))
            elif signal is not None:
                alone = range(signal, signal + 1)
                test = int((sums.level / evidence.threshold[end - 1])[:, signal].argmax())
                active = self._begin(group[signal], sums.of(alone), test, steps.part(0, end))
                # Test for escalation on the totals since the onset, as one step of the top weight.
                terms = evidence.of(alone).terms(run.spans)[end - 1 : end]
                terms[0, :2], terms[0, -1] = sums.since[test, :2, signal], MAX_SPAN
                self._escalate(group[signal], terms, run, slice(end - 1, end))
                news.append(active.current())
            if found is not None and signal is None:
                sums = sums.zeroed()
            at = end
        return sums

    def _crossing(
        self, sums: Cusums, path: Floats, evidence: Evidence, calm: Bools, at: int
    ) -> tuple[int | None, int | None]:
        """Return the first step from `at` on that raises an alarm, and its signal in the group.

        If unconfirmed evidence is given up at that step instead, the signal is None.
        """
        shares = (path / evidence.threshold[at:]).reshape(len(path), -1)
        crossed = np.flatnonzero((path >= evidence.threshold[at:]).any(axis=(1, 2)))
        if not len(crossed):
            return None, None
        test, signal = np.divmod(shares[crossed].argmax(axis=1), path.shape[2])
        since = sums.sums_along(path, evidence.totals[at:], (crossed, test, signal))
        is_confirmed = self.signals.confirms(since)
        is_decided = is_confirmed | (shares[crossed].max(axis=1) >= _GIVEN_UP)
        first = int(is_decided.argmax()) if is_decided.any() else len(crossed)
        calm[at + crossed[: first + 1]] = False
        if first == len(crossed):
            return None, None
        return int(crossed[first]), int(signal[first]) if is_confirmed[first] else None

    def _active_in(self, group: range) -> int | None:
        return next((number for number in group if number in self._active), None)

    def _escalate(self, number: int, terms: Floats, run: _TestRun, steps: slice) -> bool:
        """Escalate if the output is stuck or no weekend explains the rate. Return if it did."""
        active = self._active[number]
        before, is_frozen, ceiling = active.alarm, run.observed.is_frozen, run.observed.ceiling
        if ceiling is not None and before.provisional:
            active.escalate(terms, ceiling[steps, number], run.steps.ends[steps])
        if is_frozen is not None and not before.frozen and is_frozen[steps, number].any():
            active.alarm = replace(active.alarm, frozen=True, provisional=False)
        run.has_paged |= not active.alarm.provisional
        return active.alarm is not before

    def _begin(self, number: int, sums: Cusums, test: int, steps: DriftSteps) -> ActiveAlarm:
        bad, n, expected, length = sums.since[test, :4, 0].tolist()
        signal = self.signals.signal(number)
        alarm = Alarm(
            signal=signal.kind,
            class_name=signal.class_name,
            onset=float(sums.onset[test, 0]),
            detected=float(steps.ends[-1]),
            cleared=None,
            provisional=self.signals.is_provisional,
            expected=expected / n,
            observed=bad / n,
            cause=self.signals.cause(number, steps, int(length)),
            segment=signal.segment,
            below=signal.below,
        )
        active = self._active[number] = ActiveAlarm(alarm, (bad, n, expected), signal.is_fall)
        for other in self.signals.group(number):
            if paused := self._resumable.pop(other, None):
                during = paused.during if other == number else (0.0, 0.0, 0.0)
                self._resume(active, paused._replace(during=during), self._steps + len(steps))
        return active

    def _resume(self, active: ActiveAlarm, paused: _Resumable, steps: int) -> None:
        """Join a new alarm to one that cleared shortly before, since they are one incident."""
        alarm = active.alarm
        seconds = alarm.detected - paused.cleared
        if steps - paused.steps > INCIDENT_STEPS or seconds > self.spec.incident_seconds:
            return
        wanted = alarm.signal, alarm.class_name, alarm.segment, paused.cleared
        for place, earlier in enumerate(self._cleared):
            if (earlier.signal, earlier.class_name, earlier.segment, earlier.cleared) == wanted:
                active.resume(self._cleared.pop(place), paused.during)
                return

    def _end(self, number: int, time: float, steps: int) -> Alarm:
        active = self._active.pop(number)
        self._resumable[number] = _Resumable(self._steps + steps, time, active.during)
        is_silent = active.silence >= _SILENT_STEPS
        self._cleared.append(active.ended(time, "stopped" if is_silent else "recovered"))
        return self._cleared[-1]

    def _add_news(self, news: list[Alarm]) -> None:
        self.news += sorted(in_order(news), key=_last_change)
        self._cleared = sorted(in_order(self._cleared), key=_last_change)[-CLEARED_ALARMS:]


def _last_change(alarm: Alarm) -> float:
    return alarm.cleared or alarm.escalated or alarm.detected


def _sum(a: EventSums, b: EventSums) -> EventSums:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]
