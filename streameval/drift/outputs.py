"""Shifts in a model's outputs, which need no labels: its classes, its scores and its abstentions.

An *abstention* is an event without a prediction. A *signal* is a share that is tested for a rise
above its *baseline*, its normal value, in each *step*, a short tumbling window. Signal 0 is the
share of abstentions. Then come two signals, a rise and a fall, for the share of the scores below
each decile, and two for each predicted class. A fall is tested as a rise of all other events.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, Rows, padded
from streameval.counts.bucket import Counts, dense
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap
from streameval.counts.tables import Axis, Sizes, TableSpec
from streameval.drift.alarm import Alarm, Signal
from streameval.drift.cusum import FROZEN_SURPRISE, Observed
from streameval.drift.learning import MIN_EVENTS
from streameval.drift.pooling import FEW_CLASSES, Pooling
from streameval.drift.signals import SavedTableSignals, SignalSums, Tables, TableSignals, TableSteps
from streameval.drift.spec import MONITORED_CLASSES, DriftSpec
from streameval.events.events import Kind
from streameval.metrics.bins import RANKING_BINS, Bins

#: The bins that scores are counted in. Those in the middle are 0.025 wide.
SCORE_BINS = Bins(RANKING_BINS.edges[::8])
#: No window keeps these tables, and no event has a weight in them.
CLASSES = TableSpec("output_classes", (Axis.CLASS,), Kind.PREDICTIONS)
SCORES = TableSpec("output_scores", (len(SCORE_BINS),), Kind.PREDICTIONS)
ABSTENTIONS = TableSpec("abstentions", (1,), Kind.ABSTENTIONS)
#: This counts the predictions of a multi-label model, where the sum of `CLASSES` counts tags.
ANSWERS = TableSpec("output_sets", (1,), Kind.PREDICTIONS)
TABLES = (CLASSES, SCORES, ABSTENTIONS, ANSWERS)
NO_TIMES = np.zeros(0)
#: This index stands for no class, or for no bin of scores.
_NONE = -1
#: The deciles cut the scores at nine points.
_CUTS = 9
_SCORE_SIGNALS, _FIRST_CLASS = range(1, 1 + 2 * _CUTS), 1 + 2 * _CUTS
_RISES, _FALLS = slice(1, None, 2), slice(2, None, 2)
#: Abstentions, scores and classes each have this share of the false alarms.
_SHARE = 0.8
#: An output is *frozen* only after at least so many equal values in a row.
_FROZEN_EVENTS = 100


class _EqualRun(NamedTuple):
    """The one class, bin of scores or set of tags that the latest events all had."""

    value: int
    events: float


_NO_RUN = _EqualRun(_NONE, 0)


def only_abstentions(times: Floats, classes: int) -> IndexedEvents:
    """Return events without a prediction at these times, for a model of so many classes."""
    none, sizes = np.full(len(times), _NONE), Sizes(classes, {})
    return IndexedEvents(Kind.ABSTENTIONS, sizes, np.sort(times), none, none, none != _NONE)


def with_abstentions(
    events: IndexedEvents, missing: int | None, times: Floats = NO_TIMES
) -> IndexedEvents:
    """Return the events with -1 as the prediction of each abstention.

    Abstentions that count as wrong are among the events, with the class `missing`. Rejected ones
    are inserted at their `times`, and spread evenly among the events of the same time.
    """
    if missing:
        (rows, classes), prediction = events.predicted, events.prediction.astype(np.int64)
        prediction[np.arange(len(events))[rows][classes == missing]] = _NONE
        events = replace(events, prediction=prediction)
    if not len(times):
        return events
    times, clock = np.sort(times), np.maximum.accumulate(events.time)
    # The abstentions from `start` to `end` have the same time as the events from `first` to `last`.
    first, last = clock.searchsorted(times), clock.searchsorted(times, "right")
    start, end = times.searchsorted(times), times.searchsorted(times, "right")
    positions = first + (last - first) * (np.arange(len(times)) - start + 1) // (end - start)
    # The new rows begin as copies of the first event, and then lose its prediction and its scores.
    copied = np.insert(np.arange(len(events)), positions, _NONE)
    merged = events.take(copied.clip(0))
    for name in ("score", "confidence", "margin") if merged.scores else ():
        if (column := getattr(merged.scores, name)) is not None:
            column[copied == _NONE] = np.nan
    prediction = np.insert(events.prediction.astype(np.int64), positions, _NONE)
    return replace(merged, time=np.insert(events.time, positions, times), prediction=prediction)


def count_outputs(events: IndexedEvents, max_classes: int | None = None) -> Counts:
    """Count events whose abstentions are marked. Classes past the limit count as `__other__`."""
    tables = _count_by_step(events, np.array([len(events)]), max_classes)
    return Counts({spec: table[0] for spec, table in tables.items()})


def _count_by_step(
    events: IndexedEvents, lengths: Ints, max_classes: int | None
) -> dict[TableSpec, Floats]:
    steps = np.repeat(np.arange(len(lengths)), lengths) if len(lengths) > 1 else None

    def count(indices: Ints, width: int, rows: Rows = slice(None)) -> tuple[Floats, Floats]:
        """Return by step how often `_NONE` occurs, and how often each other index does."""
        cells = indices + 1 if steps is None else indices + 1 + steps[rows] * (width + 1)
        sums = np.bincount(cells, minlength=len(lengths) * (width + 1))
        table = sums.reshape(len(lengths), -1).astype(np.float64)
        return table[:, :1], table[:, 1:]

    (rows, predicted), width = events.predicted, events.sizes.classes
    if max_classes and width > max_classes:
        predicted, width = predicted * (predicted < max_classes), max_classes
    if events.tags:
        abstentions, answers = count(np.minimum(events.prediction, 0), 1)
        _, tags = count(np.where(events.prediction[rows] == _NONE, _NONE, predicted), width, rows)
        return {CLASSES: tags, ABSTENTIONS: abstentions, ANSWERS: answers}
    abstentions, classes = count(predicted, width)
    tables = {CLASSES: classes, ABSTENTIONS: abstentions}
    if scores := events.scores:
        score = scores.score
        if (lacking := np.isnan(score)).any():
            score = np.where(lacking, scores.confidence, score)
        if scores.margin is not None:  # A margin is a score outside 0 to 1, and counts as 0 or 1.
            score = np.where(np.isfinite(scores.margin), scores.margin.clip(0, 1), score)
        if (lacking := np.isnan(score)).any():
            bins = np.where(lacking, _NONE, SCORE_BINS.of(np.nan_to_num(score)))
        else:
            bins = SCORE_BINS.of(score)
        _, tables[SCORES] = count(bins, len(SCORE_BINS))
    return tables


class SavedShifts(TypedDict):
    """The stored form of `Shifts`."""

    counted: SavedTableSignals
    cuts: list[int]
    predicted: Floats
    runs: dict[str, _EqualRun]


class Shifts(TableSignals):
    """The signals of a model's outputs. They also tell when an output has frozen on one value."""

    OVERALL, NAMED_TABLE, LATE_TABLE = _FIRST_CLASS, CLASSES.name, SCORES.name
    MIN_SIZE = LATE_EVENTS = MIN_EVENTS
    HOURLY_DAYS, HOURLY_SIGNALS = 1, _FIRST_CLASS + 2 * FEW_CLASSES

    def __init__(self, spec: DriftSpec, names: Sequence[str]) -> None:
        super().__init__(spec, names)
        #: The first bin above each cut point. The cut points are the deciles of the first scores.
        self._cuts: list[int] = []
        #: By class, how often it has been predicted.
        self._predicted = np.zeros(0)
        #: The runs, by the name of the table that counts their values.
        self._runs: dict[str, _EqualRun] = {}

    @property
    def width(self) -> int:
        return _CUTS + len(self.names)

    @property
    def occurs(self) -> Bools:
        """By class, whether the baseline has it."""
        return np.asarray(padded(self._totals.get(CLASSES.name), (1, len(self.names)))[0] > 0)

    def blank(self) -> Self:
        return type(self)(self.spec, self.names)

    def note_new_version(self) -> None:
        super().note_new_version()
        self._runs = {}

    def yields_to(self, successor: Self, alarms: Sequence[Alarm]) -> bool:
        """Accept a new model version's baseline unless its output froze. Other shifts are fine."""
        return not any(alarm.frozen for alarm in alarms)

    def count(self, events: IndexedEvents) -> Counts:
        return count_outputs(events, MONITORED_CLASSES)

    def select(self, counts: Counts) -> Counts:
        return counts.only(TABLES)

    def size_of(self, counts: Counts) -> int:
        specs = ANSWERS if ANSWERS in counts.tables else CLASSES, ABSTENTIONS
        return int(sum(dense(counts.tables[spec]).sum() for spec in specs if spec in counts.tables))

    def pooling(self) -> Pooling | None:
        classes = int(np.count_nonzero(self._totals.get(CLASSES.name, 0)))
        return Pooling(classes, None) if classes > FEW_CLASSES else None

    def observe(self, steps: TableSteps) -> Observed | None:
        if (observed := super().observe(steps)) is None:
            return None
        runs = np.zeros(observed.n.shape)
        runs[:, 1:_FIRST_CLASS] = self._unlikely_runs(SCORES.name, steps)[:, None]
        runs[:, _FIRST_CLASS:] = self._unlikely_runs(CLASSES.name, steps)[:, None]
        return observed._replace(equal_runs=runs)

    def signal(self, number: int) -> Signal:
        if not number:
            return Signal("abstention")
        index, is_fall = divmod(number - 1, 2)
        if number in _SCORE_SIGNALS:
            below = float(SCORE_BINS.edges[self._cuts[index]])
            return Signal("score", below=below, is_fall=bool(is_fall))
        return Signal("prediction_share", self.names[index - _CUTS], is_fall=bool(is_fall))

    def group(self, number: int) -> range:
        if number < _FIRST_CLASS:
            return _SCORE_SIGNALS if number else range(1)
        rise = number - (number - 1) % 2
        return range(rise, rise + 2)

    def remap(self, indices: IndexMap) -> IndexMap:
        self._predicted = indices.summed(self._predicted, 0)
        run = self._runs.get(CLASSES.name, _NO_RUN)
        index = _NONE if run.value == _NONE else int(indices.targets[run.value])
        self._runs[CLASSES.name] = _EqualRun(index, run.events)
        return super().remap(indices)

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

    def _tabulate(self, events: IndexedEvents, lengths: Ints) -> Tables:
        tables = _count_by_step(events, lengths, MONITORED_CLASSES)
        return {spec.name: table for spec, table in tables.items()}

    def _tables_of(self, counts: Counts) -> Tables:
        return {spec.name: dense(table)[None] for spec, table in counts.tables.items()}

    def _by_class(self, tables: Tables) -> Floats:
        return padded(tables[CLASSES.name], (1, len(self.names)))

    def _answers(self, tables: Tables) -> Floats:
        """Return the number of predictions in each step."""
        return np.asarray(tables.get(ANSWERS.name, tables[CLASSES.name]).sum(axis=1, keepdims=True))

    def _sums(self, tables: Tables) -> SignalSums:
        by_class, abstentions = self._by_class(tables), tables[ABSTENTIONS.name]
        bad, n = np.zeros((2, len(by_class), _FIRST_CLASS + 2 * len(self.names)))
        answers = self._answers(tables)
        bad[:, :1], n[:, :1] = abstentions, answers + abstentions
        if self._cuts and SCORES.name in tables:
            up_to_bin, used = tables[SCORES.name].cumsum(axis=1), slice(1, 1 + 2 * len(self._cuts))
            bad[:, used][:, ::2] = up_to_bin[:, np.array(self._cuts) - 1]
            n[:, used] = up_to_bin[:, -1:]
        bad[:, _FIRST_CLASS::2], n[:, _FIRST_CLASS:] = np.minimum(by_class, answers), answers
        bad[:, _FALLS] = n[:, _FALLS] - bad[:, _RISES]
        return bad, n, n

    def _late_sizes(self, table: Floats) -> Floats:
        return np.asarray(table.sum(axis=1, keepdims=True))

    def _sensitivity(self, is_monitored: Bools) -> tuple[Floats, Floats, Floats]:
        classes = max(1, int(np.count_nonzero(self._totals[CLASSES.name])))
        ones = np.ones(len(is_monitored))
        share = ones * (_SHARE / (2 * classes))
        share[0], share[1:_FIRST_CLASS] = _SHARE, _SHARE / len(_SCORE_SIGNALS)
        return ones * (self.spec.min_change or 0.005), ones * 0.2, share

    def _note_appearances(self, steps: TableSteps) -> Bools:
        by_class = self._by_class(steps.tables)
        before = padded(self._predicted, by_class.shape[1:])
        self._predicted = before + by_class.sum(axis=0)
        # One row holds for all steps, unless a class is new in them.
        has_new_class = np.count_nonzero(self._predicted) > np.count_nonzero(before)
        running = by_class.cumsum(axis=0) + before if has_new_class else before[None]
        has_appeared = np.ones((len(running), _FIRST_CLASS + 2 * len(self.names)), np.bool_)
        has_appeared[:, _FIRST_CLASS:] = (running > 0).repeat(2, axis=1)
        # Once the limit of classes is reached, the share of `__other__` depends on their order.
        has_appeared[:, self.group(_FIRST_CLASS)] &= len(self.names) < MONITORED_CLASSES
        return has_appeared

    def _baseline_changed(self) -> None:
        """Once the baseline has enough scores, cut them at the bins' edges nearest the deciles."""
        super()._baseline_changed()
        scores = self._totals.get(SCORES.name)
        if self._cuts or scores is None or scores.sum() < MIN_EVENTS:
            return
        below, used = np.append(0, scores.cumsum()) / scores.sum(), np.flatnonzero(scores)
        edges = np.arange(max(1, used[0]), min(used[-1] + 2, len(SCORE_BINS)))
        deciles = np.arange(1, _CUTS + 1) / (_CUTS + 1)
        self._cuts = np.unique(edges[abs(below[edges] - deciles[:, None]).argmin(axis=1)]).tolist()

    def _unlikely_runs(self, name: str, steps: TableSteps) -> Floats:
        """Extend a table's run of equal values. Return its length by step, or 0 if it is likely."""
        table, baseline = steps.tables.get(name), self._totals.get(name)
        if table is None or baseline is None or not baseline.any():
            return np.zeros(len(steps))
        if has_tags := name == CLASSES.name and ANSWERS.name in self._totals:
            name, table = ANSWERS.name, self._by_class(steps.tables)
            sizes = self._answers(steps.tables)[:, 0]
            has_tag = table >= sizes[:, None]
            is_constant: Bools = (has_tag | (table == 0)).all(axis=1)
        else:
            sizes = table.sum(axis=1)
            is_constant = table.max(axis=1) == sizes
        if not is_constant.any():
            self._runs[name] = _NO_RUN
            return np.zeros(len(steps))
        if has_tags:  # The tags are taken to be independent.
            checksums = [zlib.crc32(np.flatnonzero(tags).tobytes()) for tags in has_tag]
            _, lengths = self._extend_run(name, sizes, np.where(is_constant, checksums, _NONE))
            shares = self._by_class(self._totals)[0] / self._totals[name].sum()
            chances = np.where(has_tag, shares, 1 - shares).clip(1e-9)
            surprises = -np.log(chances).sum(axis=1) * (sizes > 0)
        else:
            values = np.where(is_constant, table.argmax(axis=1), _NONE)
            values, lengths = self._extend_run(name, sizes, values)
            chances = (padded(baseline[0], (values.max() + 1,)) + 0.5) / (baseline[0].sum() + 0.5)
            surprises = -np.log(chances[values])
        is_unlikely = lengths * surprises >= FROZEN_SURPRISE
        return np.where(is_unlikely & (lengths >= _FROZEN_EVENTS), lengths, 0)

    def _extend_run(self, name: str, sizes: Floats, values: Ints) -> tuple[Ints, Floats]:
        """Add steps with these events and values. Return the run's value and length after each."""
        # The earlier run comes first, like a step. A step without events leaves a run as it is.
        run = self._runs.get(name, _NO_RUN)
        values = np.concatenate([[run.value], values])
        sizes = np.concatenate([[run.events], sizes])
        positions = np.arange(len(sizes))
        values = values[np.maximum.accumulate(positions * (sizes > 0))]
        firsts = np.maximum.accumulate(positions[1:] * (values[1:] != values[:-1]))
        running = sizes.cumsum()
        lengths = (running[1:] - (running - sizes)[firsts]) * (values[1:] != _NONE)
        run = _EqualRun(int(values[-1]), float(lengths[-1]))
        self._runs[name] = run if run.events else _NO_RUN
        return values[1:], lengths
