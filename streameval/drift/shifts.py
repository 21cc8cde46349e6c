"""The signal source of shifts: changes in what a model gives, which need no label.

Signal 0 is `abstention`. Then come a rise and a fall for each cut point of `score`, and a rise and
a fall for each class's `prediction_share`.
"""

from collections.abc import Sequence
from typing import Self, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.bucket import Counts
from streameval.counts.remap import IndexMap
from streameval.counts.storage import dense
from streameval.drift import frozen
from streameval.drift.alarm import Alarm
from streameval.drift.frozen import NO_RUN, Run
from streameval.drift.mistakes.numbering import WATCHED
from streameval.drift.outputs import (
    ABSTENTIONS,
    ANSWERS,
    CLASSES,
    SCORE_BINS,
    SCORES,
    TABLES,
    Outputs,
)
from streameval.drift.signals import Observed, Signal
from streameval.drift.spec import DriftSpec
from streameval.drift.steps.gathering import FEW_CLASSES, Gathering
from streameval.drift.usual.blocks import MIN_EVENTS
from streameval.drift.usual.counted import (
    CountedSource,
    CountedSteps,
    SavedCounted,
    Sums,
    Tables,
    Usual,
)

_CUTS = 9
_OF_SCORES, _FIRST_CLASS = range(1, 1 + 2 * _CUTS), 1 + 2 * _CUTS
#: Each of the three kinds has this share of the false alarms.
_SHARE = 0.8


class SavedShifts(TypedDict):
    counted: SavedCounted
    cuts: list[int]
    predicted: Floats
    runs: dict[str, tuple[int, float]]


class Shifts(CountedSource[Outputs]):
    FLOOR, MIN_SIZE = 0.005, MIN_EVENTS
    LATE, LATE_EVENTS = SCORES.name, MIN_EVENTS
    HOURLY_DAYS, HOURLY_SIGNALS = 1, _FIRST_CLASS + 2 * FEW_CLASSES

    def __init__(self, spec: DriftSpec, names: Sequence[str]) -> None:
        super().__init__(spec)
        #: Of the classes, by index.
        self.names = names
        #: The first bin above each cut point. They are the deciles of the first scores.
        self._cuts: list[int] = []
        #: By class, how often it has been predicted.
        self._predicted = np.zeros(0)
        #: By table.
        self._runs: dict[str, Run] = {}

    @property
    def width(self) -> int:
        return _CUTS + len(self.names)

    @property
    def occurs(self) -> Bools:
        """By class, whether the baseline has it."""
        occurs: Bools = padded(self._totals.get(CLASSES.name), (1, len(self.names)))[0] > 0
        return occurs

    def blank(self) -> Self:
        return type(self)(self.spec, self.names)

    def forget_traffic(self) -> None:
        super().forget_traffic()
        self._runs = {}

    def yields_to(self, own: Self, alarms: Sequence[Alarm]) -> bool:
        """A new version may well give other outputs, as long as they vary."""
        return not any(alarm.frozen for alarm in alarms)

    def count(self, events: Outputs) -> Counts:
        return events.count()

    def own(self, counts: Counts) -> Counts:
        return counts.only(TABLES)

    def size_of(self, counts: Counts) -> int:
        parts = counts.only([ANSWERS if ANSWERS in counts.tables else CLASSES, ABSTENTIONS])
        return int(sum(dense(own).sum() for own in parts.tables.values()))

    def cut(self, events: Outputs, clock: Floats, cuts: Ints) -> CountedSteps:
        lengths = np.diff(cuts)
        tables = {spec.name: table for spec, table in events.by_step(lengths).items()}
        return CountedSteps(clock[cuts[:-1]], clock[cuts[1:] - 1], lengths.astype(float), tables)

    def gathering(self) -> Gathering | None:
        classes = int(np.count_nonzero(self._totals.get(CLASSES.name, 0)))
        return Gathering(classes, None) if classes > FEW_CLASSES else None

    def signal(self, number: int) -> Signal:
        if not number:
            return Signal("abstention")
        place, is_fall = divmod(number - 1, 2)
        if number in _OF_SCORES:
            below = float(SCORE_BINS.edges[self._cuts[place]])
            return Signal("score", below=below, is_fall=bool(is_fall))
        return Signal("prediction_share", self.names[place - _CUTS], is_fall=bool(is_fall))

    def group(self, number: int) -> range:
        if number < _FIRST_CLASS:
            return _OF_SCORES if number else range(1)
        rise = number - (number - 1) % 2
        return range(rise, rise + 2)

    def signals_of(self, classes: Ints) -> list[int]:
        return [_FIRST_CLASS + 2 * index + fall for index in classes.tolist() for fall in (0, 1)]

    def remap(self, classes: IndexMap) -> IndexMap:
        """Move to another numbering of the classes, and tell how that moves the signals."""
        targets = np.array([*range(_FIRST_CLASS), *self.signals_of(classes.targets)])
        signals = IndexMap(targets, _FIRST_CLASS + 2 * classes.size)
        self._remap(CLASSES.name, classes, signals)
        self._predicted = classes.summed(self._predicted, 0)
        place, length = self._runs.get(CLASSES.name, NO_RUN)
        self._runs[CLASSES.name] = int(classes.targets[place]) if place >= 0 else -1, length
        return signals

    def dump(self) -> SavedShifts:
        return {
            "counted": self._dump(),
            "cuts": self._cuts,
            "predicted": self._predicted,
            "runs": dict(self._runs),
        }

    def load(self, saved: SavedShifts) -> None:
        self._load(saved["counted"])
        self._cuts, self._predicted, self._runs = saved["cuts"], saved["predicted"], saved["runs"]

    def _by_class(self, tables: Tables) -> Floats:
        return padded(tables[CLASSES.name], (1, len(self.names)))

    def _answers(self, tables: Tables) -> Floats:
        """By step, its predictions."""
        answers: Floats = tables.get(ANSWERS.name, tables[CLASSES.name]).sum(axis=1, keepdims=True)
        return answers

    def _sums(self, tables: Tables) -> Sums:
        by_class, abstentions = self._by_class(tables), tables[ABSTENTIONS.name]
        bad, n = np.zeros((2, len(by_class), _FIRST_CLASS + 2 * len(self.names)))
        answers = self._answers(tables)
        bad[:, :1], n[:, :1] = abstentions, answers + abstentions
        if self._cuts and SCORES.name in tables:
            running, end = tables[SCORES.name].cumsum(axis=1), 1 + 2 * len(self._cuts)
            bad[:, 1:end:2], n[:, 1:end] = running[:, np.array(self._cuts) - 1], running[:, -1:]
        bad[:, _FIRST_CLASS::2], n[:, _FIRST_CLASS:] = np.minimum(by_class, answers), answers
        bad[:, 2::2] = n[:, 2::2] - bad[:, 1::2]
        return Sums(bad, n, n)

    def _late_sizes(self, table: Floats) -> Floats:
        sizes: Floats = table.sum(axis=1, keepdims=True)
        return sizes

    def _shares(self, is_watched: Bools) -> Floats:
        classes = max(1, int(np.count_nonzero(self._totals[CLASSES.name])))
        shares = np.full(len(is_watched), _SHARE / (2 * classes))
        shares[0], shares[1:_FIRST_CLASS] = _SHARE, _SHARE / len(_OF_SCORES)
        return shares

    def _has_come(self, steps: CountedSteps) -> Bools:
        running = self._by_class(steps.tables).cumsum(axis=0)
        running += padded(self._predicted, running.shape[1:])
        self._predicted = running[-1].copy()
        has_come = np.ones((len(steps), _FIRST_CLASS + 2 * len(self.names)), np.bool_)
        has_come[:, _FIRST_CLASS:] = (running > 0).repeat(2, axis=1)
        has_come[:, self.group(_FIRST_CLASS)] &= len(self.names) < WATCHED
        return has_come

    def _baseline_changed(self) -> None:
        super()._baseline_changed()
        scores = self._totals.get(SCORES.name)
        if self._cuts or scores is None or scores.sum() < MIN_EVENTS:
            return
        below, used = np.append(0, scores.cumsum()) / scores.sum(), np.flatnonzero(scores)
        edges = np.arange(max(1, used[0]), min(used[-1] + 2, len(SCORE_BINS)))
        deciles = np.arange(1, _CUTS + 1) / (_CUTS + 1)
        self._cuts = np.unique(edges[abs(below[edges] - deciles[:, None]).argmin(axis=1)]).tolist()

    def _complete(self, observed: Observed, steps: CountedSteps, usual: Usual) -> Observed:
        is_frozen = np.zeros(observed.n.shape, np.bool_)
        is_frozen[:, 1:_FIRST_CLASS] = self._is_frozen(SCORES.name, steps)[:, None]
        is_frozen[:, _FIRST_CLASS:] = self._is_frozen(CLASSES.name, steps)[:, None]
        return observed._replace(is_frozen=is_frozen)

    def _is_frozen(self, name: str, steps: CountedSteps) -> Bools:
        """By step: whether a table has had only one place, or one set, for far too long."""
        table, usual = steps.tables.get(name), self._totals.get(name)
        if table is None or usual is None or not usual.any():
            return np.zeros(len(steps), np.bool_)
        if name == CLASSES.name and ANSWERS.name in self._totals:
            shares = self._by_class(self._totals)[0] / self._totals[ANSWERS.name].sum()
            sizes, run = self._answers(steps.tables)[:, 0], self._runs.get(ANSWERS.name, NO_RUN)
            found = frozen.of_sets(self._by_class(steps.tables), sizes, shares, run)
            is_frozen, self._runs[ANSWERS.name] = found
        else:
            run = self._runs.get(name, NO_RUN)
            is_frozen, self._runs[name] = frozen.of_places(table, usual[0], run)
        return is_frozen
