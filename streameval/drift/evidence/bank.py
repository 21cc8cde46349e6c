"""The CUSUM bank: it tests a source's signals, and raises and clears their alarms.

Many steps are judged at once, with the result of one by one.
"""

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, padded
from streameval.counts.remap import IndexMap, picked
from streameval.drift.alarm import Alarm, Ending, SavedAlarm, dump_alarm, in_order
from streameval.drift.evidence.cusum import Cusums, Evidence, SavedCusums, weigh
from streameval.drift.evidence.episode import Episode, SavedEpisode, Sums
from streameval.drift.signals import Observed, S, SignalSource
from streameval.drift.spec import INCIDENT_STEPS, DriftSpec
from streameval.drift.steps.stepper import MAX_SPAN

CLEARED_ALARMS = 100
#: Evidence that the source doesn't confirm is given up at this many times its threshold.
_GIVEN_UP = 3


class _Rest(NamedTuple):
    """An alarm that has cleared, and that goes on if it returns soon."""

    #: How many steps had been judged by then, and when it was.
    steps: int
    cleared: float
    during: Sums


class SavedBank(TypedDict):
    cusums: SavedCusums
    scores: Floats
    steps: int
    #: By signal.
    active: dict[int, SavedEpisode]
    resting: dict[int, _Rest]
    cleared: list[SavedAlarm]


@dataclass
class _Round(Generic[S]):
    """Some steps that are being judged."""

    steps: S
    spans: Floats
    observed: Observed
    #: By step: whether no signal looked bad.
    calm: Bools
    #: Whether any step had an alarm that isn't provisional.
    has_paged: bool = False


class CusumBank(Generic[S]):
    def __init__(self, source: SignalSource[S], spec: DriftSpec) -> None:
        self.spec = spec
        #: By signal, the largest share of a threshold that its tests have reached.
        self.scores = np.zeros(0)
        #: Alarms as they started or cleared, for the caller to log and clear.
        self.news: deque[Alarm] = deque(maxlen=10_000)
        self._source = source
        self._cusums = Cusums()
        self._steps = 0
        self._active: dict[int, Episode] = {}
        self._resting: dict[int, _Rest] = {}
        self._cleared: list[Alarm] = []

    def add(self, steps: S, spans: Floats, until_complete: bool = False) -> int:
        """Each step counts as `spans` steps, where a single one is not enough.

        This tells how many it has judged: all, or only those until the baseline is complete.
        """
        before = self._steps
        while True:
            length = self._source.prepare(steps)
            part, calm = steps.part(0, length), np.ones(length, np.bool_)
            observed = self._source.observe(part)
            has_paged = observed and self._test(_Round(part, spans[:length], observed, calm))
            self._source.learn(part, calm, bool(has_paged))
            self._steps += length
            if length == len(steps) or (until_complete and not self._source.is_provisional):
                return self._steps - before
            steps, spans = steps.part(length, len(steps)), spans[length:]

    def alarms(self) -> list[Alarm]:
        active = (episode.current() for episode in self._active.values())
        return in_order([*self._cleared, *active])

    def amend(self, change: Callable[[Alarm], Alarm], since: float) -> bool:
        """Change the alarms that have been active since then. Tells whether any is different."""
        before = [episode.alarm for episode in self._active.values()] + self._cleared
        for episode in self._active.values():
            episode.alarm = change(episode.alarm)
        self._cleared = [
            change(alarm) if (alarm.cleared or 0) >= since else alarm for alarm in self._cleared
        ]
        return before != [episode.alarm for episode in self._active.values()] + self._cleared

    def stop(self, signals: Iterable[int], now: float, ending: Ending = "stopped") -> None:
        """These signals' events have stopped for good, so the evidence of them is void too."""
        ended, self._cusums = [], self._cusums.copy()
        for signal in signals:
            if signal < len(self.scores):
                own = range(signal, signal + 1)
                self._cusums.put(own, self._cusums.of(own).zeroed())
                self.scores = np.where(np.arange(len(self.scores)) == signal, 0, self.scores)
            self._resting.pop(signal, None)
            if episode := self._active.pop(signal, None):
                ended.append(episode.ended(now, ending))
        self._announce(ended)

    def take_over(self, earlier: "CusumBank[S]", now: float) -> None:
        """Keep the alarms of a bank whose baseline is given up."""
        earlier.stop(list(earlier._active), now, "relearned")
        self._cleared, self.news = earlier._cleared, earlier.news

    def remap(self, signals: IndexMap, renamed: Mapping[str, str], now: float) -> None:
        """The source has renumbered its signals. Of those that come together, the worst goes on."""
        priority = padded(self.scores, signals.targets.shape).copy()
        priority[list(self._active)] += priority.max() + 1
        sources = signals.sources(priority)
        self._cusums, self.scores = self._cusums.picked(sources), picked(self.scores, sources)
        self._resting = {
            int(signals.targets[number]): rest
            for number, rest in self._resting.items()
            if sources[signals.targets[number]] == number
        }
        before, self._active, merged = self._active, {}, []
        for number, episode in before.items():
            target = int(signals.targets[number])
            if sources[target] != number or self._episode_in(self._source.group(target)):
                merged.append(episode.ended(now, "merged"))
                continue
            cause, signal = episode.alarm.cause, self._source.signal(target)
            if cause:
                cause = renamed.get(cause[0], cause[0]), renamed.get(cause[1], cause[1])
            episode.alarm = replace(
                episode.alarm, class_name=signal.class_name, segment=signal.segment, cause=cause
            )
            self._active[target] = episode
        self._announce(merged)

    def dump(self) -> SavedBank:
        return {
            "cusums": self._cusums.dump(),
            "scores": self.scores.copy(),
            "steps": self._steps,
            "active": {number: episode.dump() for number, episode in self._active.items()},
            "resting": dict(self._resting),
            "cleared": list(map(dump_alarm, self._cleared)),
        }

    def load(self, saved: SavedBank) -> None:
        self._cusums, self.scores = Cusums(**saved["cusums"]), saved["scores"]
        self._steps, self._resting = saved["steps"], saved["resting"]
        self._active = {number: Episode.load(own) for number, own in saved["active"].items()}
        self._cleared = [Alarm(**each) for each in saved["cleared"]]

    def _test(self, this: _Round[S]) -> bool:
        """Raise and clear alarms, mark the steps that had one in `calm`, and tell if any paged."""
        evidence = weigh(this.observed, self.spec.budget, this.spans)
        before = self._cusums.widened(*evidence.totals.shape[1:])
        path = before.path(evidence.gain)
        self._cusums = before.after(path, evidence.totals, this.steps.starts)
        crossed = np.flatnonzero((path >= evidence.threshold).any(axis=(0, 1))).tolist()
        news: list[Alarm] = []
        for group in set(map(self._source.group, [*crossed, *self._active])):
            after = self._follow(group, before.of(group), evidence.of(group), this, news)
            self._cusums.put(group, after)
        self.scores = (self._cusums.level / evidence.threshold[-1]).max(axis=0).round(6)
        if news:
            self._tell(news)
        return this.has_paged

    def _follow(
        self, group: range, sums: Cusums, own: Evidence, this: _Round[S], news: list[Alarm]
    ) -> Cusums:
        """Take one group of signals through its alarms."""
        at, steps = 0, this.steps
        while at < len(steps):
            path, signal = sums.path(own.gain[at:]), None
            if active := self._episode_in(group):
                number = active[0] - group.start
                terms = own.of(range(number, number + 1)).terms(this.spans)
                found = active[1].follow(terms[at:])
            else:
                found, signal = self._crossing(sums, path, own, this.calm, at)
            end = len(steps) if found is None else at + found + 1
            sums = sums.after(path[: end - at], own.totals[at:end], steps.starts[at:end])
            if active:
                this.calm[at:end] = False
                if self._escalate(*active, terms[at:end], this, slice(at, end)):
                    news.append(active[1].current())
                if found is not None:
                    news.append(self._end(active[0], float(steps.ends[end - 1]), end))
            elif signal is not None:
                alone = range(signal, signal + 1)
                test = int((sums.level / own.threshold[end - 1])[:, signal].argmax())
                episode = self._begin(group[signal], sums.of(alone), test, steps.part(0, end))
                # All the steps since the onset count as one, and for as much as they show.
                terms = own.of(alone).terms(this.spans)[end - 1 : end]
                terms[0, :2], terms[0, -1] = sums.since[test, :2, signal], MAX_SPAN
                self._escalate(group[signal], episode, terms, this, slice(end - 1, end))
                news.append(episode.current())
            if found is not None and signal is None:
                sums = sums.zeroed()
            at = end
        return sums

    def _crossing(
        self, sums: Cusums, path: Floats, own: Evidence, calm: Bools, at: int
    ) -> tuple[int | None, int | None]:
        """The first step from `at` on that raises an alarm, and its signal within the group.

        Where the evidence is given up instead, there is no signal.
        """
        shares = (path / own.threshold[at:]).reshape(len(path), -1)
        crossed = np.flatnonzero((path >= own.threshold[at:]).any(axis=(1, 2)))
        if not len(crossed):
            return None, None
        test, signal = np.divmod(shares[crossed].argmax(axis=1), path.shape[2])
        since = sums.sums_along(path, own.totals[at:], (crossed, test, signal))
        is_confirmed = self._source.confirms(since)
        is_decided = is_confirmed | (shares[crossed].max(axis=1) >= _GIVEN_UP)
        first = int(is_decided.argmax()) if is_decided.any() else len(crossed)
        calm[at + crossed[: first + 1]] = False
        if first == len(crossed):
            return None, None
        return int(crossed[first]), int(signal[first]) if is_confirmed[first] else None

    def _episode_in(self, group: range) -> tuple[int, Episode] | None:
        return next(((n, self._active[n]) for n in group if n in self._active), None)

    def _escalate(
        self, number: int, episode: Episode, terms: Floats, this: _Round[S], steps: slice
    ) -> bool:
        """Make an alarm page if it is frozen, or no weekend explains it. Tells whether it did."""
        before, is_frozen, ceiling = episode.alarm, this.observed.is_frozen, this.observed.ceiling
        if ceiling is not None and before.provisional:
            episode.escalate(terms, ceiling[steps, number], this.steps.ends[steps])
        if is_frozen is not None and not before.frozen and is_frozen[steps, number].any():
            episode.alarm = replace(episode.alarm, frozen=True, provisional=False)
        this.has_paged |= not episode.alarm.provisional
        return episode.alarm is not before

    def _begin(self, number: int, sums: Cusums, test: int, steps: S) -> Episode:
        bad, n, expected, length = sums.since[test, :4, 0].tolist()
        signal = self._source.signal(number)
        alarm = Alarm(
            signal=signal.kind,
            class_name=signal.class_name,
            onset=float(sums.onset[test, 0]),
            detected=float(steps.ends[-1]),
            cleared=None,
            provisional=self._source.is_provisional,
            expected=expected / n,
            observed=bad / n,
            cause=self._source.cause(number, steps, int(length)),
            segment=signal.segment,
            below=signal.below,
        )
        episode = self._active[number] = Episode(alarm, (bad, n, expected), signal.is_fall)
        for other in self._source.group(number):
            if rest := self._resting.pop(other, None):
                during = rest.during if other == number else (0.0, 0.0, 0.0)
                self._resume(episode, rest._replace(during=during), self._steps + len(steps))
        return episode

    def _resume(self, episode: Episode, rest: _Rest, steps: int) -> None:
        """An alarm that returns shortly is the same incident."""
        alarm = episode.alarm
        if steps - rest.steps > INCIDENT_STEPS:
            return
        if alarm.detected - rest.cleared > self.spec.incident_seconds:
            return
        wanted = alarm.signal, alarm.class_name, alarm.segment, rest.cleared
        for place, earlier in enumerate(self._cleared):
            if (earlier.signal, earlier.class_name, earlier.segment, earlier.cleared) == wanted:
                episode.resume(self._cleared.pop(place), rest.during)
                return

    def _end(self, number: int, time: float, steps: int) -> Alarm:
        episode = self._active.pop(number)
        self._resting[number] = _Rest(self._steps + steps, time, episode.during)
        self._cleared.append(episode.ended(time, episode.ending))
        return self._cleared[-1]

    def _announce(self, ended: list[Alarm]) -> None:
        self._cleared += ended
        self._tell(ended)

    def _tell(self, news: list[Alarm]) -> None:
        self.news += sorted(in_order(news), key=_last_change)
        self._cleared = sorted(in_order(self._cleared), key=_last_change)[-CLEARED_ALARMS:]


def _last_change(alarm: Alarm) -> float:
    return alarm.cleared or alarm.escalated or alarm.detected
