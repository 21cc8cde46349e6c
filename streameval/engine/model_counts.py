"""One model's counts, and how they move when its classes or segment values are renumbered.

Tables are laid out by an `Index`, which numbers the names on each *axis*: the classes, and the
values of each segment (a field such as region). An eviction, a merge of two spellings and a change
of settings all start a new index, and add the old windows to new ones. A name that has no index is
*folded*: its events count as `__other__`. A *pair* is an event with a true and a predicted label.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from streameval.arrays import Bools, Ints
from streameval.caveat import FEW
from streameval.counts.bucket import Counts, dense
from streameval.counts.index import Index, Names, by_axis, only
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import Remap
from streameval.counts.spellings import Group
from streameval.counts.tables import CLASSES, Sizes
from streameval.counts.windows.all_time import AllTime
from streameval.counts.windows.count_window import CountWindow
from streameval.counts.windows.span import ALL
from streameval.counts.windows.time_window import TimeWindow
from streameval.counts.windows.window import Window
from streameval.drift.detector import Detector
from streameval.drift.mistakes.baseline import origin_of, source_and_tag
from streameval.drift.snapshot import active
from streameval.engine import respelling
from streameval.engine.eviction.names import Eviction, NameUsage, events_in
from streameval.engine.eviction.policy import RARE, Sightings
from streameval.engine.spec import ModelSpec
from streameval.errors import quote
from streameval.events.events import Events
from streameval.events.labels import OTHER
from streameval.metrics.families.confusion import PREDICTED, SUMS, TRUE
from streameval.metrics.families.predictions import PREDICTIONS
from streameval.metrics.families.ranking import scored_only
from streameval.metrics.held_out import TestSet
from streameval.metrics.metric_set import metrics_for
from streameval.metrics.relabelling import Relabelling, relabelling, side_names

_NAMES_SHOWN = 5


class ModelCounts(ABC):
    """Keeps a model's windows and drift detector in step with its index. `Model` fills them."""

    def __init__(self, spec: ModelSpec, index: Index, first_number: int) -> None:
        #: While the state is over its memory budget, the sizes past which new names are folded.
        self._closed_at: Sizes | None = None
        self._start(spec, index)
        self._usage = NameUsage(index)
        self.detector: Detector | None = None
        self._restart_detector(spec.test_set)
        #: Pairs are numbered, so that a correction finds its pair and no evicted model's. Those
        #: before `correctable_from` were counted under other rules, and can't be taken out again.
        self._first_number = self.correctable_from = first_number
        self._warnings: list[str] = []

    def _start(self, spec: ModelSpec, index: Index) -> None:
        """Begin with empty windows."""
        self.spec, self._index, self.classes = spec, index, index.classes
        self.classes.keep_apart(spec.test_set.classes if spec.test_set else ())
        self._metric_set = metrics = metrics_for(spec.measuring)
        self._windows: dict[str, Window] = {}
        for span in spec.windows:
            kind = TimeWindow if span.seconds else CountWindow
            self._windows[span.name] = kind(metrics, span.seconds or span.events)
        self._all_time = self._windows[ALL] = AllTime(metrics, spec.periods, spec.zone)
        self._time_windows = [w for w in self._windows.values() if isinstance(w, TimeWindow)]
        self._respelled = respelling.RespelledPairs()
        self._changed()

    @abstractmethod
    def _changed(self) -> None:
        """Forget what is cached, and have the next checkpoint write this model again."""

    @property
    def pairs(self) -> int:
        return self._all_time.bucket.counts.pairs

    @property
    def next_number(self) -> int:
        return self._first_number + self.pairs

    def has_predicted(self, label: str) -> bool:
        if not (index := self.classes.find(label)):
            return False
        tables, column = self._all_time.bucket.counts.tables, slice(index, index + 1)
        if SUMS in tables and dense(tables[SUMS])[PREDICTED, column].any():
            return True
        return PREDICTIONS in tables and bool(dense(tables[PREDICTIONS])[column].any())

    def shrink(self, drops_details: bool) -> None:
        """Pack all tables to save memory. With `drops_details`, drop the detail tables too."""
        for window in self._windows.values():
            for bucket in window.buckets():
                if drops_details:
                    bucket.drop_details()
                bucket.pack()
        self._changed()

    @property
    def history_bytes(self) -> int:
        return self._all_time.history_bytes

    def shorten_history(self) -> None:
        """Forget the older half of the history, to save memory."""
        self._all_time.shorten_history()
        self._changed()

    def correct(self, before: Events, after: Events, numbers: Ints) -> None:
        """Replace counted pairs by their corrections. `numbers` are their numbers in this model."""
        if not len(rows := np.flatnonzero(numbers >= self.correctable_from)):
            return
        before, after = (self.classes.aliased(pairs.take(rows)) for pairs in (before, after))
        old, new = self._index.number(before), self._index.number(after)
        if self.classes.spellings.groups:
            self._respelled.remove(numbers[rows])
            self._respelled.add(self.classes, after, new, numbers[rows])
        self._replace(old, new, numbers[rows])
        if self.detector:
            self.detector.correct(old, new)

    def _replace(self, old: IndexedEvents, new: IndexedEvents, numbers: Ints) -> None:
        old, new = (self._usage.as_counted(pairs, numbers) for pairs in (old, new))
        self.classes.has_other |= not (new.true.classes.all() and new.predicted.classes.all())
        for window in self._windows.values():
            window.correct(old, new, self.next_number - numbers)
        self._changed()

    def make_room(self, now: float, evicts_rare: bool) -> None:
        """Evict the classes and values that are long silent, since another model needs memory."""
        for axis in self._index.sizes.by_axis():
            seen = self._usage.of(axis)
            victims = seen.are_junk(now) if evicts_rare else seen.are_gone(now)
            self._evict(Eviction(0, axis, victims), now)

    def _adopt(self, names: Names, parts: Sequence[Counts], now: float) -> Remap:
        """Index the names of a worker's counts. After an eviction, frequent names go first."""
        sizes = Sizes(len(names["classes"]), {k: len(v) for k, v in names["segments"].items()})
        events, only_scored = events_in(parts, sizes), scored_only(parts, sizes.classes)
        remap = self._index.adopt(names, only_scored)
        for axis in remap.by_axis():
            labels, move = by_axis(names)[axis], remap.by_axis()[axis]
            if eviction := self._usage.add_counts(axis, labels, move, events[axis], now):
                self._evict(eviction, now)
                self._index.adopt(only(names, axis, events[axis] > RARE))
                remap = self._index.adopt(names, only_scored)
                untracked = np.where(move.targets == 0, events[axis], 0)
                targets = remap.by_axis()[axis].targets
                self._usage.of(axis).add(targets, Sightings.at(now, untracked))
        return remap

    def _evict(self, eviction: Eviction, now: float) -> None:
        """Fold the victims, or only move them to the end of their axis. Names in use are spared."""
        axis, victims, names = eviction.axis, eviction.victims, self._index.names()
        labels, in_use = by_axis(names)[axis], self._names_in_use(axis)
        spared = [index for index in np.flatnonzero(victims).tolist() if labels[index] in in_use]
        self._usage.of(axis).spare(spared, now)
        victims[spared] = False
        if eviction.only_demotes:
            self._renumber(names, first=only(names, axis, ~victims))
            return
        gone = self._fold({axis: victims})
        if gone and self._usage.waitlists[axis].note_eviction(now):
            text = f"{gone} are rare or long gone, and fold into {OTHER} to make room"
            self._warnings.append(text)

    def _names_in_use(self, axis: str) -> set[str | None]:
        """Return the names that have an open alarm, or are in a given or an inherited baseline."""
        if not self.detector:
            return set()
        drift = self.detector.snapshot()
        if axis != CLASSES:
            return {value for value, alarms in drift.by_value(axis).items() if active(alarms)}
        names = {alarm.class_name for alarm in active(drift.every_alarm)}
        if self.spec.test_set or drift.inherited_from:
            names.update(compress(drift.classes, drift.sums[TRUE] > RARE))
        return names

    def _fold(self, victims: Mapping[str, Bools]) -> str:
        """Move the victims' counts to `__other__`. Return some of their names, for a warning."""
        names, gone = self._index.names_without(victims)
        if gone:
            if self.detector:
                folded_classes = np.flatnonzero(np.array(names["classes"]) == OTHER)[1:]
                self.detector.stop_monitoring(folded_classes)
            self._renumber(names)
            self._usage.note_room(self.next_number)
        more = f" and {len(gone) - _NAMES_SHOWN} more" if len(gone) > _NAMES_SHOWN else ""
        return ", ".join(gone[:_NAMES_SHOWN]) + more

    def _settle_spellings(self) -> None:
        """Split or merge classes such as `Cat` and `cat.` where that is due, in past counts too."""
        changed = self.classes.decide()
        if split_off := [spelling for spelling in changed if spelling.is_apart]:
            for old, new, numbers in self._respelled.renumbered(self._index, split_off):
                self._replace(old, new, numbers)
            pairs = sum(spelling.counted for spelling in split_off)
            if pairs and not self._respelled.is_whole:
                self.classes.spellings.misjudged += pairs
                self.correctable_from = self.next_number
        if len(split_off) < len(changed):  # the others have been merged
            self._renumber(self._index.names())

    def _learn_spellings(
        self, names: Sequence[str], parts: Sequence[Counts], spellings: Sequence[Group]
    ) -> None:
        """Note how the classes are spelled in counts that were made elsewhere."""
        respelling.learn(self.classes, names, parts, spellings, self._all_time.bucket.counts)
        self._respelled.is_whole &= not self.classes.spellings.groups
        self._settle_spellings()
        self.classes.spellings.misjudged += respelling.misjudged(self.classes, spellings)

    def _renumber(self, names: Names, first: Names | None = None) -> None:
        """Move the windows and the detector to a new index, in which `names` replace the old."""
        remap, _ = self._rebuild(self.spec, names, first)
        self._reconfigure_detector(remap)

    def _rebuild(
        self, spec: ModelSpec, names: Names, first: Names | None = None
    ) -> tuple[Remap, float]:
        """Start a new index and new windows, and `_absorb` the old ones into them."""
        index, windows, closed_at = self._index, self._windows, self._closed_at
        self._closed_at = None
        self._start(spec, Index(spec.index))
        remap, share = self._absorb(names, index, windows, first)
        self._usage = self._usage.remapped(remap, self._index)
        self._closed_at = closed_at
        self._index.close(closed_at)
        return remap, share

    def _absorb(
        self, names: Names, index: Index, windows: Mapping[str, Window], first: Names | None = None
    ) -> tuple[Remap, float]:
        """Add the windows of another index. The names in `first` get the lowest indices.

        Return where each index has moved, and the share of pairs that have changed between right
        and wrong, as they do when two labels become one class.
        """
        total, theirs = windows[ALL].contents(0).counts, index.classes
        # Under new aliases, an old class may have one name as a truth and another as a prediction.
        sides = side_names(names["classes"], total, theirs.spec, self.spec.labels)
        counted = [*sides.truths, *sides.predictions]
        known = [*counted, *theirs.uncounted]
        self._learn_spellings(known, [total], theirs.groups_of(known))
        self.classes.spellings.misjudged += theirs.spellings.misjudged
        if first:
            self._index.adopt(first)
        if sides.differ:
            self.classes.add_labels([name for name in counted if name != OTHER])
        remap = self._index.adopt(names | {"classes": sides.truths})
        move = relabelling(remap, *sides.targets(remap, self.classes, names["has_other"]))
        share = 0.0
        if isinstance(move, Relabelling):
            share = move.changed_share(total)
            if theirs.spec is not self.spec.labels and (sides.differ or share > FEW):
                move = move.strict()
        for name in self._windows.keys() & windows.keys():
            self._windows[name].absorb(windows[name], move)
        return remap, share

    def _reconfigure_detector(self, remap: Remap) -> None:
        drift, test_set = self.spec.drift, self.spec.test_set
        if self.detector and drift and self.detector.origin == origin_of(drift.tag, test_set):
            self.detector.reconfigure(drift, self._index, remap)
            return
        source, tag = source_and_tag(origin_of(drift.tag if drift else "", test_set))
        if self.detector and drift and source == source_and_tag(self.detector.origin)[0]:
            what = (
                "its baseline is restored"
                if tag in self.detector.earlier_tags
                else "the present level becomes normal"
            )
            self._warnings.append(f"the baseline tag is now {quote(tag)}, so {what}")
            cohorts = self._all_time.cohorts
            since = self.detector.change_tag(
                drift, self._index, remap, cohorts.frozen() if cohorts else None
            )
            if cohorts:
                cohorts.restart_baseline(since)
            return
        if self.detector and drift:
            self._warnings.append("the baseline's source is new, so it starts anew")
        elif self.detector:
            self._warnings.append("drift alarms are off now, so its baseline is dropped")
        self._restart_detector(test_set)

    def _restart_detector(self, test_set: TestSet | None) -> None:
        earlier, drift = self.detector, self.spec.drift
        self.detector = Detector(drift, self._index, test_set) if drift else None
        if earlier and self.detector:
            self.detector.take_over(earlier)
            if self._all_time.cohorts:
                self._all_time.cohorts.restart_baseline()
