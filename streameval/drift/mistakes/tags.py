"""The signal source of a multi-label model's mistakes. An `error` is a set that isn't exact.

Each tag is a binary problem of its own, so its rates don't depend on the mix of the others.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints, padded
from streameval.counts.bucket import Counts
from streameval.counts.classes import ClassIndex
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap
from streameval.counts.storage import dense
from streameval.counts.tables import EVENTS
from streameval.drift.alarm import Alarm
from streameval.drift.mistakes.baseline import MIN_CLASS_EVENTS
from streameval.drift.mistakes.expectation import tolerated
from streameval.drift.mistakes.learner import NEW_CLASS_EVENTS
from streameval.drift.mistakes.numbering import by_signal, moved_signals, signal_at
from streameval.drift.signals import Observed, Share, Signal, Tolerance, is_no_worse
from streameval.drift.snapshot import Summary
from streameval.drift.spec import DriftSpec
from streameval.drift.steps.gathering import FEW_CLASSES, Gathering
from streameval.drift.usual.counted import CountedSource, CountedSteps, SavedCounted, Sums, Tables
from streameval.drift.usual.hours import SEVERAL_DAYS
from streameval.drift.watch import are_grave
from streameval.events.labels import OTHER
from streameval.events.tags.sets import FOUND, MISSED, OUTCOME_BITS, SPURIOUS
from streameval.events.times import Interval
from streameval.metrics.families import tags
from streameval.metrics.families.confusion import SQUARES, SUMS, TRUE
from streameval.metrics.families.tags import MATCHES, RATES, SETS
from streameval.metrics.held_out import TestSet
from streameval.metrics.measures import Measures

#: The weights of the wrong events and of all, and the squares of all.
_EVENTS = "events"
#: By tag: the weights of its missed, spurious and true events, and the squares of the last. Then
#: the weights and squares of all events since it first came: it had no negatives before that.
_TAGS = "tags"
_MEASURES = Measures([tags.MEASURE])


class SavedTags(TypedDict):
    counted: SavedCounted
    origin: str
    has_come: Floats


class TagMistakes(CountedSource[IndexedEvents]):
    FLOOR, MIN_SIZE = 0.005, MIN_CLASS_EVENTS
    LATE, LATE_EVENTS = _TAGS, NEW_CLASS_EVENTS
    HOURLY_DAYS, HOURLY_SIGNALS = SEVERAL_DAYS, 1 + 2 * FEW_CLASSES

    def __init__(self, spec: DriftSpec, origin: str, names: Sequence[str]) -> None:
        super().__init__(spec)
        #: `origin` tells the settings that its baseline is made under. `names` are by index.
        self.origin, self.names = origin, names
        #: By tag: above 0 once it has been true or predicted.
        self._come = np.zeros(0)

    @classmethod
    def first(
        cls, spec: DriftSpec, origin: str, test_set: TestSet | None, like: ClassIndex
    ) -> "TagMistakes":
        """A test set's tags are folded as a model's own would be."""
        if test_set is None or test_set.sets is None:
            return cls(spec, origin, [OTHER])
        classes = ClassIndex(like.spec, like.max_classes)
        classes.keep_apart(test_set.classes)
        moves = IndexMap(classes.meet(list(map(like.spec.key, test_set.classes))), len(classes))
        source = cls(spec, origin, list(map(classes.name, range(len(classes)))))
        table = moves.summed(np.array([*test_set.wrong, test_set.support, test_set.squares]), 1)
        source._come = table.sum(axis=0)
        events = test_set.sets[None, :, None]
        tables = source._with_exposure({_EVENTS: events, _TAGS: table[None]})
        source._give_baseline(tables, test_set.events)
        return source

    @property
    def width(self) -> int:
        return len(self.names)

    @property
    def occurs(self) -> Bools:
        """By tag, whether the baseline has it."""
        occurs: Bools = self._by_tag(self._totals)[:, 0].sum(axis=0) > 0
        return occurs

    def summary(self) -> Summary:
        missed, spurious, true = self._by_tag(self._totals)[:3, 0]
        wrong, weight, squares = self._totals.get(_EVENTS, np.zeros(3)).ravel()
        found = (true - missed).clip(0)
        sets = padded(np.array([weight - wrong, weight, squares]), (RATES.stop,))
        sums = np.array([found, true, found + spurious])
        return Summary(not self.is_provisional, int(self.events), sums, sets)

    def blank(self) -> Self:
        return type(self)(self.spec, self.origin, self.names)

    def yields_to(self, own: Self, alarms: Sequence[Alarm]) -> bool:
        is_fine = is_no_worse(own._errors(), self._errors(), self.spec.min_change)
        return is_fine and not are_grave(alarms)

    def count(self, events: IndexedEvents) -> Counts:
        return self.own(_MEASURES.count(events.plain(self.width)))

    def own(self, counts: Counts) -> Counts:
        return counts.only([EVENTS, SETS, SUMS, SQUARES] if SETS in counts.tables else [])

    def size_of(self, counts: Counts) -> int:
        return counts.pairs

    def cut(self, events: IndexedEvents, clock: Floats, cuts: Ints) -> CountedSteps:
        assert events.tags
        lengths, weights, sets = np.diff(cuts), events.weights, events.tags.sets
        steps, size = np.arange(len(lengths)).repeat(lengths), self.width << OUTCOME_BITS
        places = steps.take(sets.rows) * size + sets.items

        def by_outcome(amounts: Floats) -> Floats:
            sums = np.bincount(places, amounts.take(sets.rows), len(lengths) * size)
            return sums.reshape(len(lengths), self.width, -1).transpose(2, 0, 1).astype(np.float64)

        sums = by_outcome(weights)
        squares = sums if events.weight is None else by_outcome(weights * weights)
        true = (own[MISSED] + own[FOUND] for own in (sums, squares))
        totals = [np.bincount(steps, own) for own in (weights * ~events.right, weights, weights**2)]
        tables = {
            _TAGS: np.stack([sums[MISSED], sums[SPURIOUS], *true], axis=1),
            _EVENTS: np.stack(totals, axis=1)[..., None].astype(np.float64),
        }
        return CountedSteps(clock[cuts[:-1]], clock[cuts[1:] - 1], lengths.astype(float), tables)

    def whole(self, counts: Counts, times: Interval) -> CountedSteps:
        shape, tables = (3, self.width), counts.tables
        found, true, predicted = padded(dense(tables[SUMS]), shape)
        squares = padded(dense(tables.get(SQUARES, tables[SUMS])), shape)[TRUE]
        by_tag = np.array([true - found, predicted - found, true, squares]).clip(0)
        right, weight, all_squares = dense(tables[SETS])[MATCHES]
        totals = np.array([weight - right, weight, all_squares]).clip(0)
        step = super().whole(counts.only([EVENTS]), times)
        return replace(step, tables={_TAGS: by_tag[None], _EVENTS: totals[None]})

    def gathering(self) -> Gathering | None:
        count = int(np.count_nonzero(self.occurs)) if self.width > FEW_CLASSES else 0
        return Gathering(count, None) if count > FEW_CLASSES else None

    def prepare(self, steps: CountedSteps) -> int:
        return super().prepare(self._exposed(steps))

    def observe(self, steps: CountedSteps) -> Observed | None:
        return super().observe(self._exposed(steps))

    def learn(self, steps: CountedSteps, calm: Bools, has_paged: bool) -> None:
        super().learn(self._exposed(steps), calm, has_paged)
        seen = self._by_tag(steps.tables).any(axis=(0, 1))
        self._come = np.maximum(padded(self._come, seen.shape), seen)

    def signal(self, number: int) -> Signal:
        return signal_at(number, self.names)

    def remap(self, classes: IndexMap) -> IndexMap:
        """Move to another numbering of the tags, and tell how that moves the signals."""
        signals = moved_signals(classes)
        self._remap(_TAGS, classes, signals)
        self._come = classes.summed(self._come, 0)
        return signals

    def dump(self) -> SavedTags:
        return {"counted": self._dump(), "origin": self.origin, "has_come": self._come}

    def load(self, saved: SavedTags) -> None:
        self._load(saved["counted"])
        self.origin, self._come = saved["origin"], saved["has_come"]

    def _exposed(self, steps: CountedSteps) -> CountedSteps:
        return replace(steps, tables=self._with_exposure(steps.tables))

    def _with_exposure(self, tables: Tables) -> Tables:
        """Fill in the last two rows of `_TAGS`."""
        by_tag = self._by_tag(tables).copy()
        has_come = np.logical_or.accumulate(by_tag.any(axis=0))
        has_come |= padded(self._come, (self.width,)) > 0
        by_tag[4:] = tables[_EVENTS].transpose(1, 0, 2)[1:] * has_come
        return tables | {_TAGS: by_tag.transpose(1, 0, 2)}

    def _by_tag(self, tables: Tables) -> Floats:
        """`_TAGS` by row, step and tag."""
        return padded(tables.get(_TAGS), (1, 6, self.width)).transpose(1, 0, 2)

    def _errors(self) -> Share:
        bad, n, _ = self._sums(self._totals)
        return float(bad[0, 0] / (n[0, 0] or 1)), self.events

    def _sums(self, tables: Tables) -> Sums:
        missed, spurious, true, true_squares, exposure, squares = self._by_tag(tables)
        wrong, weight, all_squares = tables[_EVENTS].transpose(1, 0, 2)
        negatives = np.where(exposure - true > 1e-9 * exposure, exposure - true, 0)
        return Sums(
            by_signal(wrong, missed, np.minimum(spurious, negatives), *true.shape),
            by_signal(weight, true, negatives, *true.shape),
            by_signal(all_squares, true_squares, (squares - true_squares).clip(0), *true.shape),
        )

    def _late_sizes(self, table: Floats) -> Floats:
        sizes: Floats = table[:, 2] ** 2 / np.where(table[:, 3] > 0, table[:, 3], 1)
        return sizes.round(6)

    def _shares(self, is_watched: Bools) -> Floats:
        count = max(1, int(np.count_nonzero(self.occurs)))
        return by_signal(1, 1 / count, 0.25 / count, self.width)

    def _tolerance(self, usual: Tolerance) -> Tolerance:
        missed, spurious, true, _, exposure, _ = self._by_tag(self._totals)[:, 0]
        found = (true - missed).clip(0)
        floor, relative, _ = tolerated(found, spurious, exposure - true, self.spec.min_change)
        return usual._replace(floor=floor, relative=relative)
