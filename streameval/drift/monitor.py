"""A monitor follows one set of signals from events to alarms, as a control chart does.

A *signal* is a rate, such as the error rate, and its *baseline* is its normal value. Events are cut
into *steps*, short tumbling windows, and a *bank* of CUSUM tests checks each step that closes.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Generic, TypedDict, TypeVar

from streameval.arrays import Floats
from streameval.counts.bucket import Counts, deep_size
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap, Remap
from streameval.drift.bank import CusumBank, SavedBank, SignalsT
from streameval.drift.spec import DriftSpec
from streameval.drift.steps import ClosedSteps, DriftSteps, SavedSplitter, StepSplitter
from streameval.events.times import Interval
from streameval.parts import Part

Saved = TypeVar("Saved")
#: A baseline of fewer events isn't inherited, so versions that start together each learn one.
_MIN_INHERITED_EVENTS = 30


class SavedTests(TypedDict, Generic[Saved]):
    """The stored form of a set of signals, and of the CUSUM tests that run on them."""

    source: Saved
    bank: SavedBank


class SavedSuccessor(TypedDict, Generic[Saved]):
    """The stored form of a `Successor`."""

    lender: str
    since: float
    judge: Part[SavedTests[Saved]]


class SavedMonitor(TypedDict, Generic[Saved]):
    """The stored form of a `Monitor`. Its parts change only when a step closes."""

    stepper: SavedSplitter
    judge: Part[SavedTests[Saved]]
    trial: SavedSuccessor[Saved] | None


@dataclass
class Successor(Generic[SignalsT]):
    """The baseline that a new model version learns, silently, while it uses an inherited one."""

    inherited_from: str
    bank: CusumBank[SignalsT]
    #: The time at which this attempt to learn began, if an earlier attempt was rejected.
    since: float = -math.inf


class Monitor(Generic[SignalsT]):
    """Cuts events into steps, and passes each closed step to the CUSUM tests of its signals."""

    def __init__(self, signals: SignalsT) -> None:
        self.splitter = StepSplitter(signals)
        self._use(CusumBank(signals, signals.spec))
        self.successor: Successor[SignalsT] | None = None
        #: This object is replaced whenever the signals or their tests change.
        self.version = object()
        #: Whether workers' counts were tested before the watermark, since too many were waiting.
        self.has_overflowed = False
        self._measured: tuple[object, int] = None, 0

    @property
    def banks(self) -> list[CusumBank[SignalsT]]:
        """The tests whose alarms are reported, and then the successor's, if there is one."""
        return [self.bank, self.successor.bank] if self.successor else [self.bank]

    @property
    def nbytes(self) -> int:
        if self._measured[0] is not self.version:
            self._measured = self.version, deep_size(self.banks)
        return self._measured[1] + self.splitter.nbytes

    def add(self, events: IndexedEvents, counts: Counts | None, in_order: bool) -> None:
        """Add events. If the caller has counted them already, `counts` saves doing so again."""
        times = Interval(float(events.time[0]), float(events.time.max()))
        if self.splitter.has_room(len(events), times):
            counts = self.signals.count(events) if counts is None else self.signals.select(counts)
            self.splitter.add_counts(counts, times)
        else:
            self._test(self.splitter.add_events(events, in_order))

    def add_slice(self, counts: Counts, times: Interval) -> None:
        """Hold a worker's counts of a slice of time until the watermark reaches them."""
        if (selected := self.signals.select(counts)).tables:
            self.splitter.pending.add(selected, times, self.splitter.step.seconds or 1)

    def advance(self, watermark: float) -> bool:
        """Test the steps that the watermark has completed, and return whether anything changed."""
        splitter = self.splitter
        if (overflow := splitter.pending.overflow()) > watermark:
            self.has_overflowed = True
        slices = list(splitter.pending.take(max(watermark, overflow)))
        for counts, times in slices:
            self._test(splitter.add_slice(counts, times))
        closed = splitter.advance(watermark)
        self._test(closed or ())
        return closed is not None or bool(slices)

    def finish(self) -> None:
        """Close the open step, and test it."""
        self._test(self.splitter.close())

    def configure(self, spec: DriftSpec) -> None:
        self.splitter.step = spec.step
        for bank in self.banks:
            bank.spec = spec
            bank.signals.configure(spec)

    def stop(self, numbers_of: Callable[[SignalsT], Iterable[int]]) -> None:
        """End the alarms of the signals whose numbers the given function returns."""
        for bank in self.banks:
            bank.stop(numbers_of(bank.signals), self.splitter.now)
        self.changed()

    def remap(
        self, counts: Remap, move: Callable[[SignalsT], IndexMap], renamed: Mapping[str, str]
    ) -> None:
        """Follow new indices. `move` renumbers a set of signals, and returns where each went."""
        self.splitter.remap(counts)
        for bank in self.banks:
            bank.remap(move(bank.signals), renamed, self.splitter.now)
        self.changed()

    def take_over(self, earlier: "Monitor[SignalsT]") -> None:
        """Keep the alarms of a monitor whose baseline is given up."""
        self.bank.take_over(earlier.bank, earlier.splitter.now)
        self.changed()

    def inherit(
        self, earlier: "Monitor[SignalsT]", name: str, adopt: Callable[[SignalsT], None]
    ) -> bool:
        """Use a copy of the baseline of the model version `name`, or return False if it has none.

        `adopt` moves the copy to this model's indices. The copy includes the open step, so it
        doesn't matter whether the watermark has closed that yet.
        """
        copy = deepcopy(earlier, {id(earlier.splitter.pending): earlier.splitter.pending})
        copy.finish()
        signals, spec, replaced = copy.signals, self.signals.spec, self.bank
        if not signals.is_usable and signals.events < _MIN_INHERITED_EVENTS:
            return False
        adopt(signals)
        signals.spec, signals.is_inherited = spec, True
        signals.forget_traffic()
        self._start_successor(copy.successor.inherited_from if copy.successor else name)
        self._use(CusumBank(signals, spec))
        self.bank.take_over(replaced, self.splitter.now)
        self.changed()
        return True

    def forget_alarms(self) -> None:
        self._use(CusumBank(self.signals, self.signals.spec))
        self.changed()

    def dump(self) -> SavedMonitor[Any]:
        def part(bank: CusumBank[SignalsT]) -> Part[SavedTests[Any]]:
            return Part(self.version, lambda: {"source": bank.signals.dump(), "bank": bank.dump()})

        saved = SavedMonitor(stepper=self.splitter.dump(), judge=part(self.bank), trial=None)
        if successor := self.successor:
            name, since = successor.inherited_from, successor.since
            saved["trial"] = {"lender": name, "since": since, "judge": part(successor.bank)}
        return saved

    def load(self, saved: SavedMonitor[Any]) -> None:
        self.splitter.load(saved["stepper"])
        parts = [saved["judge"]]
        if successor := saved["trial"]:
            self._start_successor(successor["lender"], successor["since"])
            self.signals.is_inherited = True
            parts.append(successor["judge"])
        for bank, part in zip(self.banks, parts, strict=True):
            tests = part.read()
            bank.signals.load(tests["source"])
            bank.load(tests["bank"])

    def changed(self) -> None:
        self.version = object()

    def _use(self, bank: CusumBank[SignalsT]) -> None:
        self.bank, self.signals = bank, bank.signals
        self.splitter.signals = bank.signals

    def _start_successor(self, inherited_from: str, since: float = -math.inf) -> None:
        bank = CusumBank(self.signals.blank(), self.signals.spec)
        self.successor = Successor(inherited_from, bank, since)

    def _test(self, closed: Iterable[ClosedSteps]) -> None:
        for steps, spans in closed:
            at = 0
            while self.successor and at < len(steps):
                at += self._test_both(self.successor, steps.part(at, len(steps)), spans[at:])
            if at < len(steps):
                self.bank.add(steps.part(at, len(steps)) if at else steps, spans[at:])
            self.changed()

    def _test_both(self, successor: Successor[SignalsT], steps: DriftSteps, spans: Floats) -> int:
        """Test steps against both baselines until the new one is complete, and return how many.

        The new baseline then replaces the inherited one, or starts again if the model is worse.
        """
        bank = successor.bank
        length = bank.add(steps, spans, until_complete=True)
        bank.news.clear()
        self.bank.add(self.signals.adapted(steps.part(0, length)), spans[:length])
        if not bank.signals.is_provisional:
            now, since = float(steps.ends[length - 1]), successor.since
            alarms = [alarm for alarm in self.bank.alarms() if (alarm.cleared or now) > since]
            if self.signals.yields_to(bank.signals, alarms):
                bank.take_over(self.bank, now)
                self._use(bank)
                self.successor = None
            else:
                self._start_successor(successor.inherited_from, now)
        return length
