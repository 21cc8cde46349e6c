"""One model's drift detector: the watches of its mistakes, of its output and of each segment."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NotRequired, TypedDict, TypeVar

import numpy as np

from streameval.arrays import Floats, Ints, padded
from streameval.counts.bucket import Counts
from streameval.counts.classes import ClassIndex
from streameval.counts.index import Index
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import IndexMap, Remap
from streameval.counts.storage import dense
from streameval.drift.alarm import Alarm
from streameval.drift.examples import Examples
from streameval.drift.mistakes.baseline import Baseline, SavedBaseline, first_baseline, origin_of
from streameval.drift.mistakes.numbering import WATCHED, signals_of
from streameval.drift.mistakes.source import Mistakes, SavedMistakes
from streameval.drift.mistakes.tags import SavedTags, TagMistakes
from streameval.drift.outputs import TABLES, Outputs
from streameval.drift.segments import SavedSegment, SegmentErrors
from streameval.drift.shifts import SavedShifts, Shifts
from streameval.drift.snapshot import DriftSnapshot, active
from streameval.drift.sortedness import Sortedness
from streameval.drift.spec import DriftSpec
from streameval.drift.watch import SavedWatch, Watch
from streameval.events.events import MISSING
from streameval.events.samples import Samples
from streameval.events.times import Interval
from streameval.metrics.families.confusion import PREDICTED, SUMS
from streameval.metrics.held_out import TestSet
from streameval.parts import Part

#: What a baseline is learned from. In a join, a model's outputs begin long before its pairs.
Stage = Literal["pairs", "outputs"]


_OfMistakes = Mistakes | TagMistakes
_ByClass = TypeVar("_ByClass", bound=_OfMistakes | Shifts)


class SavedDetector(TypedDict):
    #: The classes by index. Those from `met` on are in the baseline, and not yet in the model.
    names: list[str]
    met: int
    #: A multi-label model has `tags` in place of the next three.
    tags: SavedWatch[SavedTags] | None
    baseline: Part[SavedBaseline] | None
    #: What it is learning while that one is inherited.
    own_baseline: Part[SavedBaseline] | None
    mistakes: SavedWatch[SavedMistakes] | None
    #: None in a state from before there were shifts.
    shifts: SavedWatch[SavedShifts] | None
    segments: dict[str, SavedWatch[SavedSegment]]
    judges_abstentions: NotRequired[bool]


class Detector:
    """The detector uses the model's class indices, and further ones for its baseline's own."""

    def __init__(self, spec: DriftSpec, index: Index, test_set: TestSet | None) -> None:
        self._classes = index.classes
        self._followed: object = None
        self._met = 1
        self._snapshot: tuple[list[object], DriftSnapshot] | None = None
        self._mistakes = Watch(_first_source(spec, index.classes, test_set))
        self._shifts = Watch(Shifts(spec, self._mistakes.source.names))
        self._segments: dict[str, Watch[SegmentErrors]] = {}
        self._examples = Examples()
        #: Whether events without a prediction are judged as mistakes, as its baseline had them.
        self._judges_abstentions = test_set is None or MISSING in test_set.classes
        #: For as long as no times tell that the events are a log.
        self._order: Sortedness | None = Sortedness()
        self._values = index.values
        self._follow_segments(spec, index)

    @property
    def origin(self) -> str:
        return self._mistakes.source.origin

    @property
    def nbytes(self) -> int:
        return sum(watch.nbytes for watch in self._watches())

    def add_pairs(self, pairs: IndexedEvents, counts: Counts | None, in_order: bool) -> None:
        """`counts` are those of all the pairs together. `in_order`: they come roughly by time."""
        self._follow_classes()
        if order := self._order_with(pairs):
            order.add_pairs(pairs)
        if ignored := self._ignored_class():
            rows, classes = pairs.predicted
            abstentions = np.arange(len(pairs))[rows][classes == ignored]
            pairs, counts = pairs.take(np.delete(np.arange(len(pairs)), abstentions)), None
        if not len(pairs):
            return
        for watch in self._segments.values():
            watch.add(pairs, counts, in_order)
        if folding := self._folding():
            pairs = folding.events(pairs)
            counts = counts and folding.counts(self._mistakes.source.own(counts))
        self._mistakes.add(pairs, counts, in_order)

    def note_rejecting(self) -> None:
        """Its pairs come from where events without a prediction are rejected."""
        if self._mistakes.source.is_provisional and self._classes.find(MISSING) in (None, 0):
            self._judges_abstentions = False

    def add_outputs(self, events: IndexedEvents | None, abstentions: Floats) -> None:
        """Predictions as they are made, and the times of events that had none."""
        self._follow_classes()
        if events is None:
            outputs = Outputs.none(self._met)
        else:
            if order := self._order_with(events):
                order.add_outputs(events, self._values)
            outputs = Outputs.of(events, self._classes.find(MISSING)).folded(self._met)
        self._shifts.add(outputs.with_abstentions(abstentions), None, in_order=True)

    def add_slice(self, counts: Counts, times: Interval) -> None:
        """It is judged once the event clock has got there. Abstentions have slices of their own."""
        self._follow_classes()
        if (ignored := self._ignored_class()) and SUMS in counts.tables:
            predicted = np.flatnonzero(dense(counts.tables[SUMS])[PREDICTED]).tolist()
            counts = counts.only(TABLES) if predicted == [ignored] else counts
        for segment in self._segments.values():
            segment.add_slice(counts, times)
        counts = folding.counts(counts) if (folding := self._folding()) else counts
        self._mistakes.add_slice(counts, times)
        self._shifts.add_slice(counts, times)

    def add_samples(self, samples: Samples) -> None:
        """Their pairs must have been added."""
        self._examples.add(samples)
        self._give_examples(float(samples.pairs.time.min()))
        self._examples.trim()

    def advance(self, time: float) -> bool:
        """The event clock has got this far. Tells whether that has changed anything."""
        self._follow_classes()
        has_changed = any([watch.advance(time) for watch in self._watches()])  # noqa: C419
        if has_changed:
            self._give_examples(self._examples.oldest)
        return has_changed

    def take_overflow(self) -> bool:
        """Whether slices have been judged before their time, since the last call."""
        has_overflowed = any(watch.has_overflowed for watch in self._watches())
        for watch in self._watches():
            watch.has_overflowed = False
        return has_overflowed

    def stop_watching(self, classes: Ints) -> None:
        """End the alarms of classes that are about to give up their places."""
        self._follow_classes()
        met = classes[classes < self._met]
        self._mistakes.stop(lambda _: signals_of(met))
        self._shifts.stop(lambda source: source.signals_of(met))

    def finish(self) -> None:
        """Close the open steps, as at the end of a file."""
        self._follow_classes()
        for watch in self._watches():
            watch.finish()
        self._give_examples(self._examples.oldest)

    def take_news(self) -> list[Alarm]:
        """Alarms as they started or cleared, once."""
        news = [alarm for watch in self._watches() for alarm in watch.bank.news]
        for watch in self._watches() if news else ():
            watch.bank.news.clear()
        return [] if news and self._is_sorted else news

    def take_over(self, earlier: "Detector") -> None:
        """Keep the alarms of a detector whose baseline is given up. Its active ones end."""
        self._order = None
        self._mistakes.take_over(earlier._mistakes)
        self._shifts.take_over(earlier._shifts)
        for name in self._segments.keys() & earlier._segments.keys():
            self._segments[name].take_over(earlier._segments[name])

    def rank_as_lender(self, stage: Stage) -> tuple[bool, float]:
        """Whether its baseline can raise alarms, and the time of its newest event.

        An unfinished baseline has learned nothing since an active alarm began, so that time counts.
        """
        watch = self._watch_of(stage)
        alarms = active(watch.bank.alarms()) if watch.source.is_provisional else []
        return watch.source.is_usable, min([watch.stepper.now, *(own.onset for own in alarms)])

    def first_waiting(self, stage: Stage) -> float:
        """The time of the first slice that waits for the event clock."""
        return self._watch_of(stage).stepper.pending.first

    def inherit(self, earlier: "Detector", name: str, stage: Stage) -> None:
        """Be judged by the baseline of the version `name`. A test set of its own comes first."""
        self._follow_classes()
        earlier._follow_classes()
        if stage == "outputs":
            self._shifts.inherit(earlier._shifts, name, self._adopt)
            return
        origin, watch = self.origin, self._mistakes
        if watch.source.is_provisional and watch.inherit(earlier._mistakes, name, self._adopt):
            watch.source.origin, self._judges_abstentions = origin, earlier._judges_abstentions
        if self._judges_abstentions == earlier._judges_abstentions:
            for segment in self._segments.keys() & earlier._segments.keys():
                errors = self._segments[segment]
                errors.inherit(earlier._segments[segment], name, errors.source.adopt)

    def snapshot(self) -> DriftSnapshot:
        """The very same object for as long as nothing in it changes."""
        self._follow_classes()
        versions = [len(self._mistakes.source.names), *(own.version for own in self._watches())]
        if not self._snapshot or self._snapshot[0] != versions:
            self._snapshot = versions, self._new_snapshot()
        found = self._snapshot[1]
        if self._is_sorted:
            return replace(found, alarms=(), shifts=(), segment_alarms={}, scores=0 * found.scores)
        return found

    def reconfigure(self, spec: DriftSpec, index: Index, remap: Remap) -> None:
        """Go on under other settings, and with the model's new index."""
        self._follow_classes()
        self._classes, self._values = index.classes, index.values
        self._renumber(remap.classes.targets[: self._met].tolist())
        self._follow_segments(spec, index)
        for name, watch in self._segments.items():
            if (values := remap.segments.get(name)) and not values.is_identity():
                watch.stop(partial(SegmentErrors.folded_by, values=values))
                watch.remap(remap, partial(SegmentErrors.remap, values=values), {})
        for each in self._watches():
            each.configure(spec)

    def dump(self) -> SavedDetector:
        sources = [judge.source for judge in self._mistakes.judges]
        baselines = [own.baseline for own in sources if isinstance(own, Mistakes)]
        baseline, own, *_ = [*(Part(each.version, each.dump) for each in baselines), None, None]
        return {
            "names": list(self._mistakes.source.names),
            "met": self._met,
            "tags": None if baselines else self._mistakes.dump(),
            "baseline": baseline,
            "own_baseline": own,
            "mistakes": self._mistakes.dump() if baselines else None,
            "shifts": self._shifts.dump(),
            "segments": {name: watch.dump() for name, watch in self._segments.items()},
            "judges_abstentions": self._judges_abstentions,
        }

    def load(self, saved: SavedDetector) -> None:
        """Fill a new detector, whose model has the index that it had."""
        self._mistakes.source.names, self._met = saved["names"], saved["met"]
        if watch := saved["mistakes"] or saved["tags"]:
            self._mistakes.load(watch)
        baselines = saved["baseline"], saved["own_baseline"]
        for judge, baseline in zip(self._mistakes.judges, baselines, strict=False):
            if baseline and isinstance(judge.source, Mistakes):
                judge.source.baseline = Baseline.load(baseline.read())
        self._shifts.source.names = saved["names"]
        if saved["shifts"]:
            self._shifts.load(saved["shifts"])
        for name, own in saved["segments"].items():
            self._segments[name].load(own)
        if self._mistakes.source.events or self._mistakes.stepper.now > -np.inf:
            self._judges_abstentions = saved.get("judges_abstentions", True)
        self._order = None

    @property
    def _is_sorted(self) -> bool:
        """Whether its events are a sorted test set, in which nothing is an incident."""
        return self._order is not None and self._order.is_sorted

    def _order_with(self, events: IndexedEvents) -> Sortedness | None:
        """None from the first events on whose times tell that they are a log."""
        if self._order and self._shifts.source.spec.is_timed:
            times = events.interval
            if times.start < times.end or self._shifts.stepper.now not in (times.end, -np.inf):
                for watch in self._watches() if self._is_sorted else ():
                    watch.forget_alarms()
                self._order = None
        return self._order

    def _ignored_class(self) -> int | None:
        """The class of the events without a prediction, if those aren't judged as mistakes."""
        return None if self._judges_abstentions else self._classes.find(MISSING)

    def _watches(self) -> Iterator[Watch[Any]]:
        return iter((self._mistakes, *self._segments.values(), self._shifts))

    def _watch_of(self, stage: Stage) -> Watch[_OfMistakes] | Watch[Shifts]:
        return self._mistakes if stage == "pairs" else self._shifts

    def _adopt(self, source: _OfMistakes | Shifts) -> None:
        """Move another version's source to this numbering, which then has all of its classes."""
        occurs = np.flatnonzero(source.occurs | source.is_provisional)
        targets = np.zeros(len(source.names), np.int64)
        names = [source.names[index] for index in occurs.tolist()]
        targets[occurs] = self._renumber(list(range(self._met)), names)
        source.names = self._mistakes.source.names
        source.remap(IndexMap(targets, len(source.names)))

    def _new_snapshot(self) -> DriftSnapshot:
        baseline, names = self._mistakes.source.summary(), tuple(self._mistakes.source.names)
        return DriftSnapshot(
            alarms=self._mistakes.bank.alarms(),
            shifts=self._shifts.bank.alarms(),
            segment_alarms={name: watch.bank.alarms() for name, watch in self._segments.items()},
            classes=names,
            scores=padded(self._mistakes.bank.scores, (1 + 2 * len(names),)),
            complete=baseline.complete,
            events=baseline.events,
            sums=baseline.sums,
            sets=baseline.sets,
            are_declared=bool(self._classes.spec.classes),
            shifts_complete=not self._shifts.source.is_provisional,
            inherited_from=self._mistakes.trial.lender if self._mistakes.trial else None,
        )

    def _give_examples(self, since: float) -> None:
        give = partial(self._examples.give, classes=self._classes)
        for watch in self._watches() if since < np.inf else ():
            if watch is not self._shifts and watch.bank.amend(give, since):
                watch.changed()

    def _folding(self) -> Remap | None:
        if len(self._classes) <= WATCHED:
            return None
        indices = np.arange(len(self._classes))
        return Remap(IndexMap(np.where(indices < WATCHED, indices, 0), WATCHED))

    def _follow_segments(self, spec: DriftSpec, index: Index) -> None:
        earlier, self._segments = self._segments, {}
        for name, values in index.values.items():
            watch = self._segments[name] = earlier.get(name) or Watch(SegmentErrors(spec, name))
            for judge in watch.judges:
                judge.source.follow(values, len(index.values))

    def _follow_classes(self) -> None:
        if self._followed is not self._classes.version:
            self._renumber(list(range(self._met)))

    def _renumber(self, targets: list[int], more: Sequence[str] = ()) -> list[int]:
        """`targets` tells where the model has the classes that were met before.

        It also makes room for `more` classes of a baseline, and gives their indices.
        """
        classes, before = self._classes, self._mistakes.source.names
        met = min(len(classes), WATCHED)
        targets = [index if index < met else 0 for index in targets]
        names, awaited = list(map(classes.name, range(met))), dict[str, int]()
        for name in (*before[self._met :], *more):
            if (index := classes.find(name)) is None and len(awaited) < WATCHED:
                targets.append(awaited.setdefault(classes.key_of(name), len(names)))
                if targets[-1] == len(names):
                    names.append(classes.spec.class_key(name))
            else:
                targets.append(index if index and index < met else 0)
        _move(self._mistakes, targets[: len(before)], names)
        _move(self._shifts, targets[: len(before)], names)
        self._met, self._followed = met, classes.version
        return targets[len(before) :]


def _first_source(spec: DriftSpec, classes: ClassIndex, test_set: TestSet | None) -> _OfMistakes:
    origin = origin_of(spec.tag, test_set)
    if classes.spec.multi_label:
        return TagMistakes.first(spec, origin, test_set, classes)
    return Mistakes(spec, *first_baseline(origin, test_set, classes))


def _move(watch: Watch[_ByClass], targets: list[int], names: Sequence[str]) -> None:
    before = watch.source.names
    for judge in watch.judges:
        judge.source.names = names
    moves = IndexMap(np.array(targets), len(names))
    if not moves.is_identity() or names[: len(before)] != before:
        renamed = {old: names[target] for old, target in zip(before, targets, strict=True)}
        watch.remap(Remap(moves), lambda source: source.remap(moves), renamed)
