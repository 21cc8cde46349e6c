"""One chain from events to alarms: a stepper, a signal source and a CUSUM bank."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Generic, Self, TypedDict, TypeVar

from streameval.arrays import Floats
from streameval.counts.bucket import Counts
from streameval.counts.remap import IndexMap, Remap
from streameval.counts.storage import deep_size
from streameval.drift.alarm import Alarm
from streameval.drift.evidence.bank import CusumBank, SavedBank
from streameval.drift.signals import S, SignalSource
from streameval.drift.spec import DriftSpec
from streameval.drift.steps.stepper import Closed, Cutter, E, SavedStepper, SomeEvents, Stepper
from streameval.drift.usual.blocks import MIN_EVENTS
from streameval.events.times import Interval
from streameval.parts import Part

Saved = TypeVar("Saved")
#: A baseline of fewer events isn't passed on, so versions that start together each learn their own.
_FEW = 30


class SavedJudge(TypedDict, Generic[Saved]):
    source: Saved
    bank: SavedBank


class SavedTrial(TypedDict, Generic[Saved]):
    lender: str
    since: float
    judge: Part[SavedJudge[Saved]]


class SavedWatch(TypedDict, Generic[Saved]):
    stepper: SavedStepper
    #: It changes only when a step closes.
    judge: Part[SavedJudge[Saved]]
    trial: SavedTrial[Saved] | None


class Source(Cutter[E, S], SignalSource[S]):
    """All that is particular to one kind of alarm."""

    #: How many its baseline has.
    events: float

    def __init__(self, spec: DriftSpec) -> None:
        self.spec = spec
        #: Whether its baseline is another version's.
        self.is_inherited = False

    @property
    def is_fixed(self) -> bool:
        """Whether it learns nothing. An inherited baseline only learns until it is complete."""
        return self.is_inherited and not self.is_provisional

    @property
    def is_usable(self) -> bool:
        """Whether it knows enough to raise alarms."""
        return self.events >= MIN_EVENTS or not self.is_provisional

    @abstractmethod
    def own(self, counts: Counts) -> Counts:
        """Of all the counts of some events, what `count` would give."""

    def configured(self) -> None:
        """`spec` is new."""

    @abstractmethod
    def blank(self) -> Self:
        """One of the same signals, which has learned nothing."""

    @abstractmethod
    def forget_traffic(self) -> None:
        """It is to judge another model. Keep only the baseline, and what is on its way there."""

    def adapted(self, steps: S) -> S:
        """A model's steps, as an inherited baseline needs them."""
        return steps

    @abstractmethod
    def yields_to(self, own: Self, alarms: Sequence[Alarm]) -> bool:
        """Whether a model may go on with its own baseline, given the alarms meanwhile."""

    @abstractmethod
    def dump(self) -> Any: ...

    @abstractmethod
    def load(self, saved: Any) -> None: ...


Own = TypeVar("Own", bound=Source)  # type: ignore[type-arg]


class Judge(Generic[Own]):
    def __init__(self, source: Own) -> None:
        self.source, self.bank = source, CusumBank(source, source.spec)

    def dump(self) -> SavedJudge[Any]:
        return {"source": self.source.dump(), "bank": self.bank.dump()}

    def load(self, saved: SavedJudge[Any]) -> None:
        self.source.load(saved["source"])
        self.bank.load(saved["bank"])


@dataclass
class Trial(Generic[Own]):
    """While another version's baseline judges a model, that learns its own without a word."""

    lender: str
    judge: Judge[Own]
    since: float = -math.inf


class Watch(Generic[Own]):
    def __init__(self, source: Own) -> None:
        self.stepper = Stepper(source, source.spec.step)
        self._appoint(Judge(source))
        self.trial: Trial[Own] | None = None
        #: Replaced whenever a source or a bank changes.
        self.version = object()
        #: Whether slices had to be judged before their time, since too many were waiting.
        self.has_overflowed = False
        self._measured: tuple[object, int] = None, 0

    @property
    def judges(self) -> list[Judge[Own]]:
        """The one whose alarms count comes first."""
        return [self._judge, self.trial.judge] if self.trial else [self._judge]

    @property
    def nbytes(self) -> int:
        if self._measured[0] is not self.version:
            self._measured = self.version, deep_size(self.judges)
        return self._measured[1] + self.stepper.nbytes

    def add(self, events: SomeEvents, counts: Counts | None, in_order: bool) -> None:
        """`counts` are all that has been counted of them, if that has the source's own."""
        times = Interval(float(events.time[0]), float(events.time.max()))
        if self.stepper.has_room(len(events), times):
            own = self.source.count(events) if counts is None else self.source.own(counts)
            self.stepper.add_counts(own, times)
        else:
            self._test(self.stepper.add_events(events, in_order))

    def add_slice(self, counts: Counts, times: Interval) -> None:
        """It is judged once the event clock has got there."""
        if (own := self.source.own(counts)).tables:
            self.stepper.pending.add(own, times, self.stepper.step.seconds or 1)

    def advance(self, time: float) -> bool:
        """The event clock has got this far. Tells whether that has changed anything."""
        stepper = self.stepper
        if (overflow := stepper.pending.overflow()) > time:
            self.has_overflowed = True
        slices = list(stepper.pending.take(max(time, overflow)))
        for counts, times in slices:
            self._test(stepper.add_slice(counts, times))
        if stepper.is_over(time):
            self.finish()
            return True
        return (time > -math.inf and stepper.wait_for_quiet(time)) or bool(slices)

    def finish(self) -> None:
        """Close the open step."""
        self._test(self.stepper.close())

    def configure(self, spec: DriftSpec) -> None:
        self.stepper.step = spec.step
        for judge in self.judges:
            judge.source.spec = judge.bank.spec = spec
            judge.source.configured()

    def stop(self, signals_of: Callable[[Own], Iterable[int]]) -> None:
        for judge in self.judges:
            judge.bank.stop(signals_of(judge.source), self.stepper.now)
        self.changed()

    def remap(
        self, counts: Remap, move: Callable[[Own], IndexMap], renamed: Mapping[str, str]
    ) -> None:
        """`move` takes a source to the new numbering, and tells how that moves its signals."""
        self.stepper.remap(counts)
        for judge in self.judges:
            judge.bank.remap(move(judge.source), renamed, self.stepper.now)
        self.changed()

    def take_over(self, earlier: "Watch[Own]") -> None:
        """Keep the alarms of a watch whose baseline is given up."""
        self.bank.take_over(earlier.bank, earlier.stepper.now)
        self.changed()

    def inherit(self, earlier: "Watch[Own]", name: str, adopt: Callable[[Own], None]) -> bool:
        """Be judged by the baseline of the version `name`. Tells whether that has one.

        `adopt` moves a copy of its source to this one's numbering. The copy includes the open step,
        so it doesn't matter whether the event clock has closed that yet.
        """
        copy = deepcopy(earlier, {id(earlier.stepper.pending): earlier.stepper.pending})
        copy.finish()
        source, lender = copy.source, copy.trial.lender if copy.trial else name
        if not source.is_usable and source.events < _FEW:
            return False
        adopt(source)
        source.spec, source.is_inherited = self.source.spec, True
        source.forget_traffic()
        before, self.trial = self.bank, Trial(lender, Judge(self.source.blank()))
        self._appoint(Judge(source))
        self.bank.take_over(before, self.stepper.now)
        self.changed()
        return True

    def forget_alarms(self) -> None:
        self._appoint(Judge(self.source))
        self.changed()

    def dump(self) -> SavedWatch[Any]:
        judge, trial = Part(self.version, self._judge.dump), self.trial
        saved: SavedWatch[Any] = {"stepper": self.stepper.dump(), "judge": judge, "trial": None}
        if trial:
            own = Part(self.version, trial.judge.dump)
            saved["trial"] = {"lender": trial.lender, "since": trial.since, "judge": own}
        return saved

    def load(self, saved: SavedWatch[Any]) -> None:
        self.stepper.load(saved["stepper"])
        if trial := saved["trial"]:
            self.trial = Trial(trial["lender"], Judge(self.source.blank()), trial["since"])
            self.trial.judge.load(trial["judge"].read())
            self.source.is_inherited = True
        self._judge.load(saved["judge"].read())

    def changed(self) -> None:
        self.version = object()

    def _appoint(self, judge: Judge[Own]) -> None:
        self._judge, self.source, self.bank = judge, judge.source, judge.bank
        self.stepper.cutter = judge.source

    def _test(self, closed: Iterable[Closed[S]]) -> None:
        for steps, spans in closed:
            at = 0
            while self.trial and at < len(steps):
                at += self._try(self.trial, steps.part(at, len(steps)), spans[at:])
            if at < len(steps):
                self.bank.add(steps.part(at, len(steps)) if at else steps, spans[at:])
            self.changed()

    def _try(self, trial: Trial[Own], steps: S, spans: Floats) -> int:
        """Judge steps until the model's own baseline is complete, and tell how many."""
        own = trial.judge
        length = own.bank.add(steps, spans, until_complete=True)
        own.bank.news.clear()
        self.bank.add(self.source.adapted(steps.part(0, length)), spans[:length])
        if not own.source.is_provisional:
            now = float(steps.ends[length - 1])
            alarms = [each for each in self.bank.alarms() if (each.cleared or now) > trial.since]
            if self.source.yields_to(own.source, alarms):
                own.bank.take_over(self.bank, now)
                self._appoint(own)
                self.trial = None
            else:
                self.trial = Trial(trial.lender, Judge(own.source.blank()), now)
        return length


def are_grave(alarms: Sequence[Alarm]) -> bool:
    """Whether any is active, or was raised on a complete baseline."""
    return any(alarm.cleared is None or not alarm.provisional for alarm in alarms)
