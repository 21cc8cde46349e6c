"""All that is counted of one classifier: its windows, its drift detector and its diagnostics.

A *pair* is an event with both a true and a predicted label, and an *abstention* is one without a
prediction. *Outputs* are predictions, labelled or not. A class or segment value that is evicted, or
doesn't fit its cardinality limit, is *folded*: its events count as `__other__`. The *watermark* is
the event time that the stream has reached. A *worker* is a process that counts part of a topic.
"""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from datetime import UTC
from operator import is_
from typing import Any, NamedTuple, TypedDict

import numpy as np

from streameval.arrays import Floats
from streameval.caveat import FEW
from streameval.counts.bucket import Counts
from streameval.counts.index import STORED_DEFAULT_CLASSES, Index, Names, SavedIndex
from streameval.counts.indexed import IndexedEvents
from streameval.counts.spellings import Group
from streameval.counts.tables import CLASSES, PERIOD_DETAIL
from streameval.counts.view import CountsView, Layout
from streameval.counts.windows.all_time import SavedAnyWindow
from streameval.counts.windows.history import FrozenHistory
from streameval.counts.windows.label_delay import LabelDelay
from streameval.counts.windows.span import ALL, SETTLED, parse_windows
from streameval.counts.windows.time_window import TimeWindow
from streameval.diagnostics.batches import TimeOrder
from streameval.drift import outputs
from streameval.drift.days.baseline import DayBaseline
from streameval.drift.detector import SavedDetector, Stage
from streameval.drift.spec import DriftSpec
from streameval.engine import respelling
from streameval.engine.diagnosis import Diagnosis
from streameval.engine.eviction.names import Eviction, SavedUsage
from streameval.engine.model_counts import ModelCounts
from streameval.engine.periods import newest_settled_day
from streameval.engine.snapshot import ModelSnapshot, WindowSnapshot
from streameval.engine.spec import ModelSpec
from streameval.events.events import Events, Kind
from streameval.events.labels import OTHER
from streameval.events.samples import Samples
from streameval.events.times import NEVER, Interval
from streameval.metrics.fairness import positive_class
from streameval.metrics.families.confusion import CELLS
from streameval.metrics.families.predictions import PREDICTIONS, predictions_in
from streameval.metrics.families.ranking import has_single_scores
from streameval.metrics.family import Context
from streameval.metrics.relabelling import relabelling
from streameval.parts import Part
from streameval.releases.unpaired import MOMENTS

#: The bytes that the objects of a model take, besides its tables and names.
_BASE_BYTES = 30_000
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
    #: In a join, the longest that a label may take, in seconds.
    horizon: float = math.inf


class SavedModel(TypedDict):
    """A model in a checkpoint. `tenure` has the use of its names, by which they are evicted."""

    index: SavedIndex
    tenure: SavedUsage
    windows: dict[str, SavedAnyWindow]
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


class Model(ModelCounts):
    """Counts one classifier's events into its windows, and passes them to its drift detector."""

    def __init__(self, spec: ModelSpec, index: Index | None = None, first_number: int = 0) -> None:
        super().__init__(spec, index or Index(spec.index), first_number)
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
        #: A checksum of the settings that decide where events count.
        self.fingerprint = spec.fingerprint()
        self._order = TimeOrder()
        #: In a join: how long labels take, and the baseline of whole days that a version passes on.
        self._delay: LabelDelay | None = None
        self._day_baseline: DayBaseline | None = None
        #: What those two were worked out from.
        self._judged: tuple[object, ...] = ()

    def _changed(self) -> None:
        self._version = object()
        self._nbytes: int | None = None
        self._layout: Layout | None = None
        self._views: dict[str, CountsView] = {}
        self._settled: dict[float, CountsView | None] = {}
        self._diagnosis: Diagnosis | None = None
        if self._closed_at:  # over the budget, names folded now may get an index later
            self._usage.note_room(self.next_number)

    @property
    def events(self) -> int:
        """The number of events, with or without a true label."""
        return max(self.pairs, predictions_in(self._all_time.bucket.counts))

    @property
    def nbytes(self) -> int:
        if self._nbytes is None:
            parts = (self._index, self.detector, *self._windows.values())
            self._nbytes = _BASE_BYTES + sum(part.nbytes for part in parts if part is not None)
        return self._nbytes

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

    def add(
        self, events: Events, arrival: Arrival, abstentions: Floats, watermarks: Floats
    ) -> Floats:
        """Count one or more events, and stop to evict wherever a new name calls for that.

        `watermarks` has the watermark at each event. The times of `abstentions` are counted with
        the outputs of their time; those that are later than all of these events are returned.
        """
        classes = self.classes
        events = classes.aliased(events)
        if classes.spellings.groups or not (classes.spec.is_exact or classes.knows_all(events)):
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
            if len(part) and len(abstentions) and arrival.are_outputs:
                is_due = abstentions <= part.time.max()
                self._count(part, indexed, arrival, abstentions[is_due])
                abstentions = abstentions[~is_due]
            elif len(part):
                self._count(part, indexed, arrival, abstentions)
            start += len(part)
            size = _EVENTS_AFTER_EVICTION if eviction else 2 * size
            if eviction:
                self._evict(eviction, watermarks.item(start))
        return abstentions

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
        if self._all_time.cohorts:
            self._all_time.cohorts.horizon = arrival.horizon
        if indexed.kind is Kind.PREDICTIONS:
            self.predicted += len(indexed)
        if arrival.are_outputs:
            self.last_output = max(self.last_output, indexed.interval.end)
            if self.detector:
                self.detector.add_outputs(indexed, abstentions)
        if indexed.kind is Kind.PAIRS:
            if self.detector:
                self.detector.note_abstentions(arrival.counts_abstentions)
                self.detector.add_pairs(indexed, counts, arrival.in_order)
            if self.spec.drift and (step := self.spec.drift.step.seconds) and arrival.in_order:
                self._order = self._order.after(indexed.time, indexed.interval, step)
            self._note_pairs(1, indexed.time, indexed.interval, arrival.now)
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
        parts = [part.counts for part in slices]
        self._learn_spellings(names["classes"], parts, spellings)
        self.last_seen = float(np.fmax(self.last_seen, watermark))
        remap = self._adopt(names, parts, watermark)
        move = relabelling(remap, remap.classes.targets, remap.classes.targets)
        self.predicted += sum(predictions_in(part) for part in parts if PREDICTIONS in part.tables)
        for theirs, times, counts_abstentions in slices:
            counts = move.counts(theirs.only(theirs.tables.keys() - {MOMENTS}))
            self.last_output = max(self.last_output, times.end)
            if self.detector:
                self.detector.add_slice(counts, times)
                if counts.pairs or not counts_abstentions:
                    self.detector.note_abstentions(counts_abstentions)
            # The tables of outputs are only for the detector.
            measured = counts.only(counts.tables.keys() - outputs.TABLES)
            for window in self._windows.values() if measured.tables else ():
                window.add_slice(measured, times.start)
            if counts.pairs:
                self._note_pairs(counts.pairs, np.array([times.start]), times, now)
        self._changed()

    def advance(self, time: float) -> None:
        """Run the drift tests on the events up to this watermark."""
        if self.detector and self.detector.advance(time):
            self._version, self._nbytes = object(), None

    @property
    def is_joined(self) -> bool:
        return self._all_time.cohorts is not None

    def judge_days(self, earlier: tuple[str, DayBaseline] | None) -> DayBaseline | None:
        """Bring up to date what follows from the labels' delay. See `Detector.judge_days`."""
        cohorts = self._all_time.cohorts
        assert cohorts
        inputs = cohorts.version, self.detector, earlier and earlier[1]
        if len(inputs) != len(self._judged) or not all(map(is_, inputs, self._judged)):
            self._judged, frozen = inputs, cohorts.frozen()
            self._delay = delay = LabelDelay.of(frozen)
            detector = self.detector
            self._day_baseline = detector.judge_days(frozen, delay, earlier) if detector else None
        return self._day_baseline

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
        if not (self._all_time.history or self.is_empty):
            # A checkpoint of an older format has no `last_seen`, nor its newest prediction's time.
            self._all_time.kept_since = now if math.isnan(self.last_seen) else self.last_seen
        remap, share = self._rebuild(spec, index.names())
        self._first_number += pairs - self.pairs  # so that no number is given twice
        self._warnings += self._index.losses(index, remap)
        if index.classes.has_other and len(index.classes) > STORED_DEFAULT_CLASSES:
            self._usage.note_room(self.next_number)  # the limit may have risen
        for name in windows.keys() - self._windows.keys():
            self._warnings.append(f"the window {name} is no longer set, so its counts are dropped")
        for name in self._windows.keys() - windows.keys():
            self._warnings.append(
                f"the window {name} is new: it starts empty, and fills from here on"
            )
            if isinstance(window := self._windows[name], TimeWindow):
                window.kept_since = now
        self._reconfigure_detector(remap)
        if spec.fingerprint() != self.fingerprint:
            self.fingerprint, self.correctable_from = spec.fingerprint(), self.next_number
        if share <= FEW:
            return False
        self._warnings.append(f"{share:.0%} of the saved pairs were misread, and are judged anew")
        for window in self._time_windows:  # without a matrix, its pairs can't be judged anew
            if not CELLS.is_kept(window.detail, len(index.classes) - 1):
                window.kept_since = now
        # Restart if the accuracy now beats the baseline by over half of the changed share.
        if self.snapshot(now).windows[ALL].confusion(0).accuracy > baseline + share / 2:
            self._warnings.append("its baseline was learned from those, so it starts anew")
            self._restart_detector(spec.test_set)
        return True

    def evict_idle(self, since: float, now: float) -> float:
        """Fold the names last seen by `since`. Return the earliest last-seen time that is left."""
        if math.isnan(self.last_seen):
            self.last_seen = now
        axes = self._index.sizes.by_axis()
        for axis in axes:
            self._usage.of(axis).date_unknown(now)
        if gone := self._fold({axis: self._usage.of(axis).last <= since for axis in axes}):
            self._warnings.append(f"{gone} had no event for --retire-after, and fold into {OTHER}")
        self._version = object()
        times = np.concatenate([self._usage.of(axis).last for axis in axes])
        newest = self.last_seen if self.last_seen > since else now
        return float(times.min(where=times > since, initial=newest))

    def close(self, is_closed: bool) -> None:
        """Fold all new names, or stop doing so. Evictions still make room for them."""
        self._closed_at = self._index.sizes if is_closed else None
        self._diagnosis = None
        self._index.close(self._closed_at)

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

    def snapshot(
        self, now: float, observed: Interval | None = None, is_final: bool = False
    ) -> ModelSnapshot:
        """Freeze the counts. A window's view stays the very same object until it changes."""
        observed = observed or Interval(self.times.start, now)
        if self._layout is None:
            total = self._all_time.bucket
            lacks_positive = has_single_scores(total.counts) and self.classes.lacks_positive()
            layout = self._index.layout(total.frozen(), trusts_scores=not lacks_positive)
            waitlists = self._usage.waitlists.items()
            evicted = frozenset(axis for axis, queue in waitlists if queue.evicted_at > -math.inf)
            self._layout = replace(layout, evicted=evicted)
        shared = Context(self.spec.confidence_level, self.spec.test_set, spec=self.spec.measuring)
        positive = positive_class(self.classes, self._layout.total) if self._layout.values else None
        windows = {}
        for name, window in self._windows.items():
            counts, periods, all_periods = window.contents(now)
            if name not in self._views or self._views[name].counts is not counts:
                self._views[name] = CountsView(counts, self._layout, window.detail)
                self._nbytes = self._diagnosis = None
            context = shared._replace(holds_predictions=window.holds_predictions)
            coverage = window.coverage(now, observed)
            view = self._views[name]
            windows[name] = WindowSnapshot(
                self._metric_set, view, context, periods, coverage, all_periods, positive
            )
        history = self._all_time.history.frozen() if self._all_time.history else None
        read_until = math.inf if is_final else observed.end
        if history and (settled := self._settled_day(history, read_until)):
            total_window = windows.pop(ALL)
            windows |= {SETTLED: replace(total_window, view=settled, periods=()), ALL: total_window}
        if not self._diagnosis:
            self._diagnosis = Diagnosis(
                dict(self._views),
                self.spec,
                self._order,
                is_over_budget=bool(self._closed_at),
                respelled=dict(self.classes.spellings.merged()),
                misjudged=self.classes.spellings.misjudged,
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
            history=history,
            delay=self._delay,
            read_until=read_until,
            settled_day=next(iter(self._settled)) if SETTLED in windows else None,
        )

    def _settled_day(self, history: FrozenHistory, read_until: float) -> CountsView | None:
        """Return the counts of the newest settled day of a join, if there is one."""
        if not (self._delay and self._all_time.cohorts and self._layout):
            return None
        start = newest_settled_day(self._all_time.cohorts.frozen(), self._delay, read_until)
        if start not in self._settled:
            slots = np.flatnonzero(history.periods["1d"].starts == start).tolist()
            counts = history.period("1d", slots[0]).counts if slots else None
            view = counts and CountsView(counts, self._layout.without_segments(), PERIOD_DETAIL)
            self._settled = {start: view}
        return self._settled[start]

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
        zone = UTC if "history" in saved["windows"][ALL] else None
        spec = ModelSpec(index.spec, parse_windows(saved["windows"]), drift, zone=zone)
        model = cls(spec, index, saved["first_number"])
        for name, window in model._windows.items():
            window.load(saved["windows"][name])
        if model.detector and saved["detector"]:
            model.detector.load(saved["detector"], index)
        model.times = Interval(saved["oldest"], saved["newest"])
        model.last_seen, model.last_output = saved["last_seen"], saved["last_output"]
        model._usage.load(saved["tenure"], model._all_time.bucket.counts, model.last_output)
        model.may_inherit = set(saved["may_inherit"])
        model.fingerprint = saved["fingerprint"]
        model.correctable_from = saved["correctable_from"]
        model._order = TimeOrder(**saved["order"])
        return model

    def _note_pairs(self, size: int, times: Floats, interval: Interval, now: float | None) -> None:
        """Note the times of new pairs, of which there are `size` for each of `times`."""
        self.evaluated += size * len(times)
        if self._time_windows:
            longest = max(self._time_windows, key=lambda window: window.seconds)
            clock = self.times.end if now is None else now
            self.late += size * longest.count_late(times, interval, clock)
        self.times = self.times.including(interval)
