"""All that is counted of one classifier: its classes, its windows and its drift detector.

A *pair* is an event with both a true and a predicted label, and an *abstention* is one without a
prediction. *Outputs* are predictions, labelled or not. An *axis* is the classes, or the values of
one segment (a field such as region). A name that doesn't fit its axis's cardinality limit is
*folded* into `__other__`. The *watermark* is the event time that the stream has reached.
"""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, NamedTuple, TypedDict

import numpy as np

from streameval.arrays import Bools, Floats, Ints
from streameval.caveat import FEW
from streameval.counts.bucket import Counts
from streameval.counts.classes import ClassIndex
from streameval.counts.index import STORED_DEFAULT_CLASSES, Index, Names, SavedIndex, by_axis, only
from streameval.counts.indexed import IndexedEvents
from streameval.counts.remap import Remap
from streameval.counts.spellings import Group
from streameval.counts.tables import CLASSES, Sizes
from streameval.counts.view import CountsView, Layout
from streameval.counts.windows.count_window import CountWindow
from streameval.counts.windows.span import ALL, parse_windows
from streameval.counts.windows.time_window import AllTime, TimeWindow
from streameval.counts.windows.window import SavedWindow, Window
from streameval.diagnostics.batches import TimeOrder
from streameval.drift import outputs
from streameval.drift.detector import Detector, SavedDetector, Stage
from streameval.drift.mistakes.baseline import origin_of
from streameval.drift.spec import DriftSpec
from streameval.engine import respelling
from streameval.engine.diagnosis import Diagnosis
from streameval.engine.eviction.names import Eviction, NameUsage, SavedUsage, events_in, in_use
from streameval.engine.eviction.policy import RARE, Sightings
from streameval.engine.snapshot import ModelSnapshot, WindowSnapshot
from streameval.engine.spec import ModelSpec
from streameval.events.events import Events, Kind
from streameval.events.labels import OTHER
from streameval.events.samples import Samples
from streameval.events.times import NEVER, Interval
from streameval.metrics.families.confusion import CELLS, PREDICTED, SUMS
from streameval.metrics.families.predictions import PREDICTIONS, predictions_in
from streameval.metrics.families.ranking import has_single_scores, scored_only
from streameval.metrics.family import Context
from streameval.metrics.held_out import TestSet
from streameval.metrics.metric_set import metrics_for
from streameval.metrics.relabelling import Relabelling, relabelling, side_names
from streameval.parts import Part

#: The bytes that the objects of a model take, besides its tables and names.
_BASE_BYTES = 30_000
_NAMES_SHOWN = 5
#: Every this many events, a model checks whether it can stop tracking names until the next hour.
_PAUSE_CHECK_EVENTS = 1000
#: An eviction renumbers the names, so the rest of a batch is indexed in parts, from this size up.
_EVENTS_AFTER_EVICTION = 256


class Slice(NamedTuple):
    """A worker's counts of some events that fall into the same bucket of every window."""

    counts: Counts
    times: Interval
    #: Whether an event without a prediction counts as wrong, instead of being rejected.
    counts_abstentions: bool = True

    @property
    def events(self) -> int:
        """The number of events, with or without a true label."""
        has_predictions = PREDICTIONS in self.counts.tables
        return predictions_in(self.counts) if has_predictions else self.counts.pairs


class Arrival(NamedTuple):
    """What a model must know about how a batch has come to it."""

    #: The wall clock, which decides what is late. Without it, the newest pair so far does.
    now: float | None
    #: Whether an event without a prediction counts as wrong, instead of being rejected.
    counts_abstentions: bool
    #: Whether the predictions are new to the detector, which watches them for shifts.
    are_outputs: bool
    #: Whether the events have come before, as predictions without a label.
    are_repeats: bool
    #: Whether the events come roughly in the order of their times.
    in_order: bool = True
    #: Whether it matters to the second when a name was last seen, as with `--retire-after`.
    needs_exact_times: bool = False


class SavedModel(TypedDict):
    """A model in a checkpoint. `tenure` is `Model._usage`, and the rest is named much as there."""

    index: SavedIndex
    tenure: SavedUsage
    windows: dict[str, SavedWindow]
    detector: SavedDetector | None
    oldest: float
    newest: float
    last_seen: float
    last_output: float
    may_inherit: list[Stage]
    first_number: int
    fingerprint: int
    correctable_from: int
    order: dict[str, Any]


class Model:
    """Counts one classifier's events into its windows, and passes them to its drift detector.

    Tables are indexed by class and by segment value. When those change, as with an eviction or
    with new settings, `_renumber` moves the windows and the detector to a new index together.
    """

    def __init__(self, spec: ModelSpec, index: Index | None = None, first_number: int = 0) -> None:
        #: While the state is over its memory budget, the sizes past which new names are folded.
        self._closed_at: Sizes | None = None
        #: These four are caches, which `_changed` clears.
        self._nbytes: int | None = None
        self._layout: Layout | None = None
        self._views: dict[str, CountsView] = {}
        self._diagnosis: Diagnosis | None = None
        self._start(spec, index or Index(spec.index))
        self._usage = NameUsage(self._index)
        self.detector: Detector | None = None
        self._restart_detector(spec.test_set)
        #: The times of the oldest and the newest pair.
        self.times = NEVER
        #: The watermark at its last event, or NaN if that isn't known.
        self.last_seen = math.nan
        #: The time of its newest prediction or abstention.
        self.last_output = -math.inf
        #: The baselines that a new version may still inherit, since it has had no event for them.
        self.may_inherit: set[Stage] = set()
        #: This process's counts of pairs, of those too old for any window, and of predictions.
        self.evaluated = self.late = self.predicted = 0
        #: Pairs are numbered, so that a correction finds its pair and no evicted model's.
        self._first_number = first_number
        #: A checksum of the settings, and the number of the first pair that was counted under them.
        #: Earlier pairs can't be taken out again.
        self.fingerprint, self.correctable_from = spec.fingerprint(), first_number
        self._warnings: list[str] = []
        self._order = TimeOrder()
        self._respelled = respelling.RespelledPairs()

    def _start(self, spec: ModelSpec, index: Index) -> None:
        self.spec, self._index, self._metric_set = spec, index, metrics_for(spec.measuring)
        index.classes.keep_apart(spec.test_set.classes if spec.test_set else ())
        self._windows: dict[str, Window] = {}
        self._time_windows: dict[str, TimeWindow] = {}
        for span in spec.windows:
            if span.seconds:
                window = self._time_windows[span.name] = TimeWindow(self._metric_set, span.seconds)
                self._windows[span.name] = window
            else:
                self._windows[span.name] = CountWindow(self._metric_set, span.events)
        self._all_time = self._windows[ALL] = AllTime(self._metric_set, spec.periods)
        self._changed()

    @property
    def pairs(self) -> int:
        return self._all_time.bucket.counts.pairs

    @property
    def events(self) -> int:
        """The number of events, with or without a true label."""
        return max(self.pairs, predictions_in(self._all_time.bucket.counts))

    @property
    def next_number(self) -> int:
        return self._first_number + self.pairs

    @property
    def nbytes(self) -> int:
        if self._nbytes is None:
            parts = (self._index, self.detector, *self._windows.values())
            self._nbytes = _BASE_BYTES + sum(part.nbytes for part in parts if part is not None)
        return self._nbytes

    @property
    def classes(self) -> ClassIndex:
        return self._index.classes

    @property
    def has_predictions(self) -> bool:
        return PREDICTIONS in self._all_time.bucket.counts.tables

    @property
    def is_empty(self) -> bool:
        return self._all_time.bucket.is_empty

    def sightings(self) -> tuple[float, float, float]:
        """Return its number of events, and the watermarks at the first and the last of them."""
        # A checkpoint of an older format has no `last_seen`, only the events' own times.
        last = self.last_output if math.isnan(self.last_seen) else self.last_seen
        first = np.fmin.reduce(self._usage.of(CLASSES).first, initial=min(self.times.start, last))
        return self.events, max(0, first), max(0, last)

    def has_predicted(self, label: str) -> bool:
        if not (index := self.classes.find(label)):
            return False
        layout = self._index.layout(total := self._all_time.bucket.frozen(), trusts_scores=False)
        view = CountsView(total, layout, self._all_time.detail)
        made = view.get_or_zeros(SUMS)[PREDICTED] + view.get_or_zeros(PREDICTIONS)
        return bool(made[layout.order == index].any())

    def add(
        self, events: Events, arrival: Arrival, abstentions: Floats, watermarks: Floats
    ) -> None:
        """Count one or more events, and stop to evict wherever a new name calls for that.

        `abstentions` are the times of the events in between that had no prediction. `watermarks`
        has the watermark at each event.
        """
        classes = self.classes
        events = classes.aliased(events)
        if not classes.spec.is_exact and (
            classes.spellings.groups or not classes.knows_all(events)
        ):
            respelling.observe(classes, events, self._all_time.bucket.counts)
        self._settle_spellings()
        if watermarks.item(0) < self.last_seen:
            watermarks = np.maximum(watermarks, self.last_seen)
        self.last_seen = watermarks.item(-1)
        start, size = 0, len(events)
        while start < len(events):
            rows = slice(start, start + size)
            part = events if not start and size == len(events) else events.take(rows)
            indexed = self._index.number(part)
            if eviction := self._track_names(part, indexed, arrival, watermarks[rows]):
                part, indexed = part.take(slice(eviction.row)), indexed.take(slice(eviction.row))
            start, size = start + len(part), _EVENTS_AFTER_EVICTION if eviction else 2 * size
            if start == len(events):
                self._count(part, indexed, arrival, abstentions)
            elif len(part):
                is_due = abstentions <= part.time.max()
                self._count(part, indexed, arrival, abstentions[is_due])
                abstentions = abstentions[~is_due]
            if eviction:
                self._evict(eviction, watermarks.item(start))

    def _track_names(
        self, events: Events, indexed: IndexedEvents, arrival: Arrival, watermarks: Floats
    ) -> Eviction | None:
        """Note the names of these events, up to the first event that calls for an eviction."""
        usage, now = self._usage, watermarks.item(-1)
        may_pause = not (arrival.needs_exact_times or self._index.full_axes())
        if may_pause and indexed.sizes == usage.paused_sizes and now < usage.paused_until:
            return None
        before = None if arrival.are_repeats else self.events
        eviction = usage.add_events(events, indexed, watermarks, before)
        is_due = self.events % _PAUSE_CHECK_EVENTS + len(indexed) >= _PAUSE_CHECK_EVENTS
        if may_pause and is_due and not eviction:
            usage.try_to_pause(now)
        return eviction

    def _count(
        self, events: Events, indexed: IndexedEvents, arrival: Arrival, abstentions: Floats
    ) -> None:
        if indexed.kind is Kind.PAIRS and self.classes.spellings.groups:
            numbers = self.next_number + np.arange(len(indexed))
            self._respelled.add(self.classes, events, indexed, numbers)
        counts = self._metric_set.count(indexed)
        for window in self._windows.values():
            window.add(indexed, counts)
        if indexed.kind is Kind.PREDICTIONS:
            self.predicted += len(indexed)
        if arrival.are_outputs:
            self.last_output = max(self.last_output, indexed.interval.end)
            if self.detector:
                self.detector.add_outputs(indexed, abstentions)
        if indexed.kind is Kind.PAIRS:
            if self.detector:
                if not arrival.counts_abstentions:
                    self.detector.note_rejecting()
                self.detector.add_pairs(indexed, counts, arrival.in_order)
            if self.spec.drift and (step := self.spec.drift.step.seconds) and arrival.in_order:
                self._order = self._order.after(indexed.time, indexed.interval, step)
            self.evaluated += len(indexed)
            self.late += self._count_late(indexed.time, indexed.interval, arrival.now)
            self.times = self.times.including(indexed.interval)
        self._changed()

    def add_abstentions(self, times: Floats) -> None:
        """Note the times of events that were rejected for having no prediction."""
        self.last_output = max(self.last_output, float(times.max()))
        if self.detector:
            self.detector.add_outputs(None, times)
        self._version, self._nbytes = object(), None

    def add_samples(self, samples: Samples) -> None:
        if self.detector:
            self.detector.add_samples(samples._replace(pairs=self.classes.aliased(samples.pairs)))
            self._version = object()

    def add_slices(
        self,
        names: Names,
        spellings: Sequence[Group],
        slices: Sequence[Slice],
        now: float,
        watermark: float,
    ) -> None:
        """Add a worker's counts, whose indices stand for these names."""
        parts = [each.counts for each in slices]
        self._learn_spellings(names["classes"], parts, spellings)
        self.last_seen = float(np.fmax(self.last_seen, watermark))
        remap = self._adopt(names, parts, watermark)
        move = relabelling(remap, remap.classes.targets, remap.classes.targets)
        self.predicted += sum(each.events for each in slices if PREDICTIONS in each.counts.tables)
        for theirs, times, counts_abstentions in slices:
            counts, self.last_output = move.counts(theirs), max(self.last_output, times.end)
            if self.detector:
                self.detector.add_slice(counts, times)
                if not counts_abstentions:
                    self.detector.note_rejecting()
            measured = counts.only(counts.tables.keys() - outputs.TABLES)
            for window in self._windows.values() if measured.tables else ():
                window.add_slice(measured, times.start)
            if pairs := counts.pairs:
                self.evaluated += pairs
                self.late += pairs * self._count_late(np.array([times.start]), times, now)
                self.times = self.times.including(times)
        self._changed()

    def correct(self, before: Events, after: Events, numbers: Ints) -> None:
        """Replace counted pairs by their corrections. `numbers` are their numbers in this model.

        The drift detector keeps what it saw first: a sequential test can't be taken back.
        """
        rows = np.flatnonzero(numbers >= self.correctable_from)
        if not len(rows):
            return
        numbers = numbers[rows]
        before, after = (self.classes.aliased(pairs.take(rows)) for pairs in (before, after))
        old, new = self._index.number(before), self._index.number(after)
        if self.classes.spellings.groups:
            self._respelled.remove(numbers)
            self._respelled.add(self.classes, after, new, numbers)
        self._replace(old, new, numbers)

    def _replace(self, old: IndexedEvents, new: IndexedEvents, numbers: Ints) -> None:
        old, new = (self._usage.as_counted(pairs, numbers) for pairs in (old, new))
        self.classes.has_other |= not (new.true.classes.all() and new.predicted.classes.all())
        for window in self._windows.values():
            window.correct(old, new, self.next_number - numbers)
        self._changed()

    def advance(self, time: float) -> None:
        if self.detector and self.detector.advance(time):
            self._version, self._nbytes = object(), None

    def finish(self) -> None:
        if self.detector:
            self.detector.finish()
            self._changed()

    def merge(self, other: "Model") -> None:
        """Add another model's counts, in the windows that both have. Its pairs count as later."""
        remap, _ = self._absorb(other._index.names(), other._index, other._windows)
        self._usage.absorb(other._usage, remap)
        self.evaluated += other.evaluated
        self.late += other.late
        self.predicted += other.predicted
        self.times = self.times.including(other.times)
        self.last_seen = float(np.fmax(self.last_seen, other.last_seen))
        self.last_output = max(self.last_output, other.last_output)
        self._changed()

    def reconfigure(self, spec: ModelSpec, now: float) -> bool:
        """Apply new settings. Return whether many past pairs change between right and wrong."""
        index, windows, pairs = self._index, self._windows, self.pairs
        baseline = self.detector.snapshot().confusion.accuracy if self.detector else math.nan
        remap, share = self._rebuild(spec, index.names())
        self._first_number += pairs - self.pairs  # so that no number is given twice
        self._warnings += self._index.losses(index, remap)
        if index.classes.has_other and len(index.classes) > STORED_DEFAULT_CLASSES:
            self._usage.note_room(self._index.sizes, self.next_number)  # the limit may have risen
        for name in windows.keys() - self._windows.keys():
            self._warnings.append(f"the window {name} is no longer set, so its counts are dropped")
        for name in self._windows.keys() - windows.keys():
            self._warnings.append(
                f"the window {name} is new: it starts empty, and fills from here on"
            )
            if name in self._time_windows:
                self._time_windows[name].kept_since = now
        self._reconfigure_detector(remap)
        if spec.fingerprint() != self.fingerprint:
            self.fingerprint, self.correctable_from = spec.fingerprint(), self.next_number
        if share <= FEW:
            return False
        self._warnings.append(f"{share:.0%} of the saved pairs were misread, and are judged anew")
        for window in self._time_windows.values():
            if not CELLS.is_kept(window.detail, len(index.classes) - 1):
                window.kept_since = now
        if self.snapshot(now).windows[ALL].confusion(0).accuracy > baseline + share / 2:
            self._warnings.append("its baseline was learned from those, so it starts anew")
            self._restart_detector(spec.test_set)
        return True

    def evict_idle(self, since: float, now: float) -> float:
        """Fold the names last seen by `since`. Return the earliest last-seen time that is left."""
        if math.isnan(self.last_seen):
            self.last_seen = now
        if gone := self._fold(self._usage.unseen(since, now)):
            self._warnings.append(f"{gone} had no event for --retire-after, and fold into {OTHER}")
        self._version = object()
        return min(self._usage.oldest(since), self.last_seen if self.last_seen > since else now)

    def make_room(self, now: float, evicts_rare: bool) -> None:
        """Evict the classes and values that are gone, since another model needs the memory."""
        for axis, size in self._index.sizes.by_axis().items():
            seen = self._usage.of(axis, size)
            victims = seen.are_gone(now) | (seen.are_rare() & evicts_rare)
            self._evict(Eviction(0, axis, victims), now)

    def close(self, is_closed: bool) -> None:
        """Stop the axes from growing, or let them again. Evictions still make room on them."""
        self._closed_at, self._diagnosis = self._index.sizes if is_closed else None, None
        self._index.close(self._closed_at)

    def shrink(self, drops_details: bool) -> None:
        """Pack all tables to save memory. With `drops_details`, drop the detail tables too."""
        for window in self._windows.values():
            for bucket in window.buckets():
                if drops_details:
                    bucket.drop_details()
                bucket.pack()
        self._changed()

    def copy_detector(self, other: "Model") -> None:
        """Copy the baseline and alarms of `other`, whose counts this model must already include."""
        self.detector, self.may_inherit = deepcopy(other.detector), set(other.may_inherit)
        if self.detector and self.spec.drift:
            remap = self._index.adopt(other._index.names())
            self.detector.reconfigure(self.spec.drift, self._index, remap)
        self._changed()

    def inherit(self, earlier: "Model | None", name: str, stage: Stage) -> None:
        """Copy the drift baseline for pairs or for outputs from `earlier`, the version `name`."""
        self.may_inherit.discard(stage)
        if earlier and earlier.detector and self.detector:
            self.detector.inherit(earlier.detector, name, stage)
        self._changed()

    def relearn_baseline(self) -> None:
        self.may_inherit.clear()
        self._restart_detector(None)
        self._changed()

    def snapshot(self, now: float, observed: Interval | None = None) -> ModelSnapshot:
        """Freeze the counts. A window's view stays the very same object until it changes."""
        observed = observed or Interval(self.times.start, now)
        if self._layout is None:
            total = self._all_time.bucket
            lacks_positive = has_single_scores(total.counts) and self.classes.lacks_positive()
            layout = self._index.layout(total.frozen(), trusts_scores=not lacks_positive)
            self._layout = replace(layout, evicted=self._usage.axes_with_evictions())
        shared = Context(self.spec.confidence_level, self.spec.test_set, spec=self.spec.measuring)
        windows = {}
        for name, window in self._windows.items():
            counts, periods, all_periods = window.contents(now)
            if name not in self._views or self._views[name].counts is not counts:
                self._views[name] = CountsView(counts, self._layout, window.detail)
                self._nbytes = self._diagnosis = None
            context = shared._replace(holds_predictions=window.holds_predictions)
            coverage = window.coverage(now, observed)
            windows[name] = WindowSnapshot(
                self._metric_set, self._views[name], context, periods, coverage, all_periods
            )
        if not self._diagnosis:
            spellings = self.classes.spellings
            self._diagnosis = Diagnosis(
                dict(self._views),
                self.spec,
                self._order,
                is_over_budget=bool(self._closed_at),
                respelled=dict(spellings.merged()),
                misjudged=spellings.misjudged,
            )
        return ModelSnapshot(
            windows,
            self.evaluated,
            self.late,
            last_event=self.times.end if self.times.end >= 0 else None,
            drift=self.detector.snapshot() if self.detector else None,
            nbytes=self.nbytes,
            predicted=self.predicted,
            diagnosis=self._diagnosis,
            last_output=self.last_output if self.last_output >= 0 else None,
        )

    def take_warnings(self) -> list[str]:
        """Return what the user should be told and has not been yet."""
        warnings, self._warnings = self._warnings, []
        if self.detector and self.detector.take_overflow():
            warnings.append(
                "some workers are so far ahead that their tallies are judged out of turn. "
                "Windows are exact, and alarms of that time may differ from a replay's"
            )
        return warnings

    def dump(self) -> Part[SavedModel]:
        return Part(self._version, self._saved)

    def _saved(self) -> SavedModel:
        return {
            "index": self._index.dump(),
            "tenure": self._usage.dump(),
            "windows": {name: window.dump() for name, window in self._windows.items()},
            "detector": self.detector.dump() if self.detector else None,
            "oldest": float(self.times.start),
            "newest": float(self.times.end),
            "last_seen": self.last_seen,
            "last_output": float(self.last_output),
            "may_inherit": sorted(self.may_inherit),
            "first_number": self._first_number,
            "fingerprint": self.fingerprint,
            "correctable_from": int(self.correctable_from),
            "order": self._order._asdict(),
        }

    @classmethod
    def load(cls, saved: SavedModel) -> "Model":
        """Restore a model as it was saved. `reconfigure` then applies the present settings."""
        index = Index.load(saved["index"])
        drift = DriftSpec() if saved["detector"] else None
        spec = ModelSpec(index.spec, parse_windows(saved["windows"]), drift)
        model = cls(spec, index, saved["first_number"])
        for name, window in model._windows.items():
            window.load(saved["windows"][name])
        if model.detector and saved["detector"]:
            model.detector.load(saved["detector"])
        model.times = Interval(saved["oldest"], saved["newest"])
        model.last_seen, model.last_output = saved["last_seen"], saved["last_output"]
        total = model._all_time.bucket.counts
        model._usage.load(saved["tenure"], total, model.last_output)
        model.may_inherit = set(saved["may_inherit"])
        model.fingerprint = saved["fingerprint"]
        model.correctable_from = saved["correctable_from"]
        model._order = TimeOrder(**saved["order"])
        return model

    def _changed(self) -> None:
        """Forget what is cached, and have the next checkpoint write this model again."""
        self._version, self._nbytes, self._layout, self._views = object(), None, None, {}
        self._diagnosis = None
        if self._closed_at:  # over the budget, names folded now may get an index later
            self._usage.note_room(self._index.sizes, self.next_number)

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
                untracked = events[axis] * (move.targets == 0)
                self._usage.add(axis, remap.by_axis()[axis], Sightings.at(now, untracked))
        return remap

    def _evict(self, eviction: Eviction, now: float) -> None:
        """Fold or demote the victims, except for those that an alarm or a baseline needs."""
        _, axis, victims, only_demotes = eviction
        names, needed = self._index.names(), set[str | None]()
        if self.detector:
            needed = in_use(self.detector.snapshot(), axis, bool(self.spec.test_set))
        labels = by_axis(names)[axis]
        spared = [at for at in np.flatnonzero(victims).tolist() if labels[at] in needed]
        self._usage.spare(axis, spared, now)
        victims[spared] = False
        if only_demotes:
            self._renumber(names, first=only(names, axis, ~victims))
            return
        gone = self._fold({axis: victims})
        if gone and self._usage.waitlists[axis].note_eviction(now):
            text = f"{gone} are rare or long gone, and fold into {OTHER} to make room"
            self._warnings.append(text)

    def _fold(self, victims: Mapping[str, Bools]) -> str:
        """Move the victims' counts to `__other__`, and name some of them if there are any."""
        names, gone = self._index.names_without(victims)
        if gone:
            if self.detector:
                self.detector.stop_monitoring(
                    np.flatnonzero(np.array(names["classes"]) == OTHER)[1:]
                )
            self._renumber(names)
            self._usage.note_room(self._index.sizes, self.next_number)
        more = f" and {len(gone) - _NAMES_SHOWN} more" if len(gone) > _NAMES_SHOWN else ""
        return ", ".join(gone[:_NAMES_SHOWN]) + more

    def _settle_spellings(self) -> None:
        """Split or merge the classes whose spellings call for that, in past counts too."""
        changed = self.classes.decide()
        if parted := [spelling for spelling in changed if spelling.is_apart]:
            for old, new, numbers in self._respelled.renumbered(self._index, parted):
                self._replace(old, new, numbers)
            pairs = sum(spelling.counted for spelling in parted)
            if pairs and not self._respelled.is_whole:
                self.classes.spellings.misjudged += pairs
                self.correctable_from = self.next_number
        if len(parted) < len(changed):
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
        self._closed_at, self._respelled = None, respelling.RespelledPairs()
        self._start(spec, Index(spec.index))
        remap, share = self._absorb(names, index, windows, first)
        self._usage, self._closed_at = self._usage.remapped(remap, self._index), closed_at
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
        sides = side_names(names["classes"], total, theirs.spec, self.spec.labels)
        known = [*sides.truths, *sides.predictions, *theirs.uncounted]
        self._learn_spellings(known, [total], theirs.groups_of(known))
        self.classes.spellings.misjudged += theirs.spellings.misjudged
        if first:
            self._index.adopt(first)
        if sides.differ:
            self.classes.add_labels(
                [name for name in known[: 2 * len(sides.truths)] if name != OTHER]
            )
        remap = self._index.adopt(names | {"classes": sides.truths})
        move = relabelling(remap, *sides.targets(remap, self.classes, names["has_other"]))
        share = move.changed_share(total) if isinstance(move, Relabelling) else 0.0
        is_new_reading = theirs.spec is not self.spec.labels
        if isinstance(move, Relabelling) and is_new_reading and (sides.differ or share > FEW):
            move = move.strict()
        for name in self._windows.keys() & windows.keys():
            self._windows[name].absorb(windows[name], move)
        return remap, share

    def _reconfigure_detector(self, remap: Remap) -> None:
        drift, test_set = self.spec.drift, self.spec.test_set
        if self.detector and drift and self.detector.origin == origin_of(drift.tag, test_set):
            self.detector.reconfigure(drift, self._index, remap)
            return
        if self.detector and drift:
            self._warnings.append("the baseline's source or tag is new, so it starts anew")
        elif self.detector:
            self._warnings.append("drift alarms are off now, so its baseline is dropped")
        self._restart_detector(test_set)

    def _restart_detector(self, test_set: TestSet | None) -> None:
        earlier, drift = self.detector, self.spec.drift
        self.detector = Detector(drift, self._index, test_set) if drift else None
        if earlier and self.detector:
            self.detector.take_over(earlier)

    def _count_late(self, times: Floats, interval: Interval, now: float | None) -> int:
        """Count the times too old for every window at `now`, or else at the newest pair."""
        if not self._time_windows:
            return 0
        longest = max(self._time_windows.values(), key=lambda window: window.seconds)
        return longest.count_late(times, interval, self.times.end if now is None else now)
