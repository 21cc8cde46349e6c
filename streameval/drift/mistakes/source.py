"""The signal source of mistakes: `error`, and each class's `miss` and `false_positive`."""

from collections.abc import Sequence
from typing import Self, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.bucket import Counts
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap, picked
from streameval.counts.storage import dense
from streameval.counts.tables import EVENTS
from streameval.counts.windows.span import Span
from streameval.drift.alarm import Alarm
from streameval.drift.mistakes.baseline import Baseline
from streameval.drift.mistakes.expectation import Expectation
from streameval.drift.mistakes.learner import Learner, SavedLearner
from streameval.drift.mistakes.numbering import (
    ERROR,
    FALSE_POSITIVE,
    WATCHED,
    moved_signals,
    signal_at,
)
from streameval.drift.mistakes.steps import SavedSteps, Steps, last_steps
from streameval.drift.signals import Observed, Signal, effective, is_no_worse
from streameval.drift.snapshot import Summary
from streameval.drift.spec import DriftSpec
from streameval.drift.steps.gathering import FEW_CLASSES, Gathering
from streameval.drift.usual.blocks import first_of
from streameval.drift.usual.hours import SEVERAL_DAYS, Hours, SavedHours, stretch_of
from streameval.drift.watch import Source, are_grave
from streameval.events.times import Interval
from streameval.metrics.families import confusion
from streameval.metrics.families.confusion import CELLS, RIGHT, SQUARES, SUMS, TRUE
from streameval.metrics.measures import Measures

#: A cause is sought in at most this many steps, and this many cells of each.
_RECENT_STEPS, _RECENT_CELLS = 60, 256
#: With many classes, a step takes much memory, and has gathered many events.
_RECENT_LARGE_STEPS = 15
_TABLES = (EVENTS, SUMS, CELLS, SQUARES)
_MEASURES = Measures([confusion.MEASURE])


class SavedMistakes(TypedDict):
    """All that changes with each step. The baseline is saved apart, since it seldom does."""

    learner: SavedLearner
    hours: SavedHours | None
    seen: Floats
    recent: list[SavedSteps]
    is_calm: bool


class Mistakes(Source[IndexedEvents, Steps]):
    """Its signals are numbered as `numbering.py` says."""

    def __init__(self, spec: DriftSpec, baseline: Baseline, names: Sequence[str]) -> None:
        super().__init__(spec)
        self.baseline = baseline
        #: Of the classes, by index.
        self.names = names
        self._learner = Learner()
        self._hours: Hours | None = None
        #: As `effective` keeps it.
        self._seen = np.zeros((3, 0))
        self._recent: list[Steps] = []
        #: Of the last steps.
        self._observed: Observed | None = None
        self._is_calm = True
        self._fitted: Expectation | None = None
        self.configured()

    @property
    def is_provisional(self) -> bool:
        return not self.baseline.complete

    @property
    def events(self) -> float:  # type: ignore[override]
        return self.baseline.events

    @property
    def origin(self) -> str:
        return self.baseline.origin

    @origin.setter
    def origin(self, origin: str) -> None:
        self.baseline.origin = origin

    def summary(self) -> Summary:
        baseline = self.baseline
        return Summary(
            baseline.complete, int(baseline.events), padded(baseline.sums, (3, self.width))
        )

    @property
    def occurs(self) -> Bools:
        """By class, whether the baseline has it."""
        occurs: Bools = padded(self.baseline.sums, (3, self.width)).sum(axis=0) > 0
        return occurs

    @property
    def width(self) -> int:
        return len(self.names)

    def configured(self) -> None:
        """A baseline that is complete keeps the hours that it has, or goes on without."""
        if self.is_provisional:
            self._hours = (
                (self._hours or _new_hours()) if self.spec.has_hours(SEVERAL_DAYS) else None
            )

    def blank(self) -> Self:
        baseline = Baseline(self.baseline.origin, learned=True, complete=False)
        return type(self)(self.spec, baseline, self.names)

    def forget_traffic(self) -> None:
        self._recent, self._is_calm = [], True
        if not self.is_provisional or self._learner.blocks.spoiled:
            self._learner, self._seen = Learner(self._learner.blocks), np.zeros((3, 0))
        self._learner.blocks.note_release()
        if self._hours:
            self._hours.note_release()

    def yields_to(self, own: Self, alarms: Sequence[Alarm]) -> bool:
        right, true, _ = own.baseline.sums
        found = float(1 - right.sum() / (true.sum() or 1)), own.baseline.events
        usual = self._expectation().error_rate(true), self.baseline.events
        return not are_grave(alarms) and is_no_worse(found, usual, self.spec.min_change)

    def count(self, events: IndexedEvents) -> Counts:
        return self.own(_MEASURES.count(events.plain(self.width)))

    def own(self, counts: Counts) -> Counts:
        return counts.only(_TABLES if EVENTS in counts.tables else ())

    def size_of(self, counts: Counts) -> int:
        return counts.pairs

    def cut(self, events: IndexedEvents, clock: Floats, cuts: Ints) -> Steps:
        return Steps.of_pairs(events, clock, cuts, self.width)

    def whole(self, counts: Counts, times: Interval) -> Steps:
        return Steps.of_counts(counts, times, self.width)

    def gathering(self) -> Gathering | None:
        if self._classes <= FEW_CLASSES or not self._is_calm:
            return None
        return Gathering(self._classes, self._expectation().overall)

    def errors(self, events: IndexedEvents) -> Floats:
        return (~events.right).astype(np.float64)

    def errors_of(self, counts: Counts) -> float:
        right, true = dense(counts.tables[SUMS])[[RIGHT, TRUE]].sum(axis=1)
        return float(np.round(counts.pairs * (true - right) / (true or 1), 6))

    def prepare(self, steps: Steps) -> int:
        if self.is_fixed:
            return len(steps)
        hours = self._hours if self.is_provisional else None
        ends = hours.prepare(steps, self.spec, self._learner.blocks) if hours else False
        if len(steps) == 1:
            return 1
        return first_of(ends | self._learner.ends(steps, self._new_classes(steps), self._stretch))

    def observe(self, steps: Steps) -> Observed | None:
        if not self.baseline.events:
            return None
        expectation = self._expectation()
        rates = expectation.rates(steps)
        scale, typical, self._seen = effective(
            self._seen, rates.n, rates.squares, expectation.watched
        )
        bad, n = rates.bad * scale, rates.n * scale
        if self.width >= WATCHED:
            bad[:, FALSE_POSITIVE.start] = n[:, FALSE_POSITIVE.start] = 0
        if not (self._learner.blocks.settled or self.is_fixed):
            self._learner.block.add(bad, n, rates.rate)
        if not self.is_usable:
            return None
        presence = expectation.presence(n[:, ERROR])
        tolerance = self._learner.blocks.thinned(expectation.tolerance)
        observed = self._observed = Observed(
            bad, n, rates.rate, rates.standard_error, typical, presence, tolerance
        )
        return (
            self._hours.apply(observed, steps, expectation.inflation) if self._hours else observed
        )

    def learn(self, steps: Steps, calm: Bools, has_paged: bool) -> None:
        if not self.is_fixed:
            self._learn_baseline(steps, calm, has_paged)
        self._recent = self._latest(steps, self._kept_steps)
        self._observed, self._is_calm = None, bool(calm[-1])

    def _learn_baseline(self, steps: Steps, calm: Bools, has_paged: bool) -> None:
        hours = self._hours if self.is_provisional else None
        if hours:
            hours.learn(self._observed, calm, has_paged)
        self._learner.learn(steps, calm, self._new_classes(steps), self.baseline, self._stretch)
        if hours and self.baseline.complete:
            hours.finish()

    def signal(self, number: int) -> Signal:
        return signal_at(number, self.names)

    def cause(self, number: int, steps: Steps, length: int) -> tuple[str, str] | None:
        """Of the signal's cells, the one with the largest Poisson deviance over what is normal."""
        recent, size = self._latest(steps, min(length, self._kept_steps)), len(self.names)
        support = np.sum([padded(part.support.sum(axis=0), (size,)) for part in recent], axis=0)
        places = np.concatenate([part.truth * size + part.prediction for part in recent])
        wrong = np.concatenate([part.wrong for part in recent])
        own = wrong > 0
        if number:
            index, is_false_positive = divmod(number - 1, 2)
            own &= (places % size if is_false_positive else places // size) == index
        cells, which = np.unique(places[own], return_inverse=True)
        truth, prediction = np.divmod(cells, size)
        seen = np.bincount(which, wrong[own], len(cells))
        expected = support[truth] * self._expectation().cells(truth, prediction)
        deviance = (seen * np.log(seen / expected) - seen + expected) * (seen > expected)
        if not deviance.any():
            return None
        best = np.flatnonzero(deviance >= deviance.max() * (1 - 1e-9)).tolist()
        return min((self.names[truth[cell]], self.names[prediction[cell]]) for cell in best)

    def remap(self, classes: IndexMap) -> IndexMap:
        """Move to another numbering of the classes, and tell how that moves the signals."""
        signals = moved_signals(classes)
        # What is known of a signal's noise doesn't add up, so the one with most events counts.
        sources = signals.sources(self._seen[0])
        self.baseline.remap(classes, sources)
        self._learner.remap(classes, sources)
        self._seen = picked(self._seen, sources)
        if self._hours:
            self._hours.remap(sources)
        self._recent = [steps.remapped(classes) for steps in self._recent]
        return signals

    def dump(self) -> SavedMistakes:
        return {
            "learner": self._learner.dump(),
            "hours": self._hours.dump() if self._hours else None,
            "seen": self._seen.copy(),
            "recent": [steps.dump() for steps in self._recent],
            "is_calm": self._is_calm,
        }

    def load(self, saved: SavedMistakes) -> None:
        self._learner, self._seen = Learner.load(saved["learner"]), saved["seen"]
        self._recent = [Steps(**each) for each in saved["recent"]]
        self._is_calm, self._hours = saved["is_calm"], None
        if saved["hours"]:
            self._hours = _new_hours()
            self._hours.load(saved["hours"])

    def _expectation(self) -> Expectation:
        terms = len(self.names), self.spec.min_change
        if not self._fitted or self._fitted.made_for != (self.baseline.version, *terms):
            self._fitted = Expectation(self.baseline, *terms)
        return self._fitted

    def _new_classes(self, steps: Steps) -> Ints:
        """The true classes in these steps that a complete baseline lacks."""
        if not self.baseline.complete:
            return np.zeros(0, np.int64)
        unknown = self._expectation().unknown
        return unknown[steps.support[:, unknown].any(axis=0)]

    def _latest(self, steps: Steps, count: int) -> list[Steps]:
        """The last `count` steps, up to the end of these."""
        latest = steps.part(len(steps) - count, len(steps)).sample(_RECENT_CELLS)
        return last_steps([*self._recent, latest], count)

    @property
    def _classes(self) -> int:
        """Those of the baseline, which are the same however the events were batched."""
        return int(np.count_nonzero(self.baseline.sums[TRUE]))

    @property
    def _kept_steps(self) -> int:
        return _RECENT_STEPS if self._classes <= FEW_CLASSES else _RECENT_LARGE_STEPS

    @property
    def _stretch(self) -> Span:
        return stretch_of(self.spec, self._hours)


def _new_hours() -> Hours:
    return Hours(most=1 + 2 * FEW_CLASSES)
