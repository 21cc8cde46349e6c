"""One model: its index of classes, its windows and its drift detector."""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import compress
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
from streameval.counts.view import Layout, View
from streameval.counts.windows.all_time import AllTime
from streameval.counts.windows.count_window import CountWindow
from streameval.counts.windows.span import ALL, parse_windows
from streameval.counts.windows.time_window import TimeWindow
from streameval.counts.windows.window import SavedWindow, Window
from streameval.diagnostics.order import Order
from streameval.drift import outputs
from streameval.drift.detector import Detector, SavedDetector, Stage
from streameval.drift.mistakes.baseline import origin_of
from streameval.drift.snapshot import active
from streameval.drift.spec import DriftSpec
from streameval.engine import respelling
from streameval.engine.diagnosis import Diagnosis
from streameval.engine.eviction.names import Reviewer, Verdict
from streameval.engine.eviction.policy import RARE, Sightings
from streameval.engine.eviction.usage import SavedUsage, Usage, events_in
from streameval.engine.respelling import HeldPairs
from streameval.engine.snapshot import ModelSnapshot, WindowSnapshot
from streameval.engine.spec import ModelSpec
from streameval.events.events import Events, Kind
from streameval.events.labels import OTHER
from streameval.events.samples import Samples
from streameval.events.times import NEVER, Interval
from streameval.metrics.families.confusion import CELLS, PREDICTED, SUMS, TRUE
from streameval.metrics.families.predictions import PREDICTIONS, predictions_in
from streameval.metrics.families.ranking import has_single_scores, scored_only
from streameval.metrics.held_out import TestSet
from streameval.metrics.measure import Context
from streameval.metrics.measures import measures_for
from streameval.metrics.rejudging import Rejudging, rejudging, side_names
from streameval.parts import Part

#: What the objects of a model take, besides its tables and names.
_BASE_BYTES = 30_000
_NAMES_SHOWN = 5
#: After so many events, it looks whether it can stop noting their names for the rest of the hour.
_REST_EVERY = 1000
#: A verdict voids the numbering of all later events, so then only so many are numbered at first.
_AFTER_A_VERDICT = 256


class Slice(NamedTuple):
    """Events that were counted elsewhere, and that share a bucket of every window."""

    counts: Counts
    times: Interval
    #: As in `Route`.
    counts_abstentions: bool = True

    @property
    def events(self) -> int:
        """With or without a truth."""
        has_predictions = PREDICTIONS in self.counts.tables
        return predictions_in(self.counts) if has_predictions else self.counts.pairs


class Arrival(NamedTuple):
    """How some events came."""

    #: The wall clock, which tells what is late. Without it, the newest pair so far does.
    now: float | None
    #: Whether they come roughly in the order of their times.
    in_order: bool = True
    #: Whether they are pairs or labelled predictions that have come before as predictions.
    are_repeats: bool = False
    #: Whether it matters to the second when a name was last seen, as with `--retire-after`.
    needs_exact_times: bool = False
    #: If their predictions are new: the times of the events among them that had none.
    abstentions: Floats | None = None
    #: As in `Route`.
    counts_abstentions: bool = True

    def split(self, time: float) -> tuple["Arrival", "Arrival"]:
        """Give that of the events up to a time, and that of the rest."""
        if (times := self.abstentions) is None:
            return self, self
        return self._replace(abstentions=times[times <= time]), self._replace(
            abstentions=times[times > time]
        )


class SavedModel(TypedDict):
    index: SavedIndex
    tenure: SavedUsage
    #: By name, `all` among them.
    windows: dict[str, SavedWindow]
    detector: SavedDetector | None
    oldest: float
    newest: float
    last_seen: float
    last_output: float
    may_inherit: list[Stage]
    first_number: int
    #: Of the settings that it is counted under, and the number of the first pair that was.
    fingerprint: int
    correctable_from: int
    order: dict[str, Any]


class Model:
    def __init__(self, spec: ModelSpec, index: Index | None = None, first_number: int = 0) -> None:
        """Its pairs are numbered from `first_number` on, to tell them from a retired namesake's."""
        #: While the state is over its budget: the sizes past which new names are folded.
        self._closed_at: Sizes | None = None
        #: Made when they are asked for, and forgotten with each change.
        self._nbytes: int | None = None
        self._layout: Layout | None = None
        self._views: dict[str, View] = {}
        self._diagnosis: Diagnosis | None = None
        self._start(spec, index or Index(spec.index))
        self._usage = Usage()
        self.detector = self._new_detector(spec.test_set)
        #: The times of the oldest and the newest pair.
        self.times = NEVER
        #: The watermark at its last event. NaN if that isn't known.
        self.last_seen = math.nan
        #: The time of its newest prediction or abstention.
        self.last_output = -math.inf
        #: For a new version: what it has had none of yet.
        self.may_inherit: set[Stage] = set()
        #: Pairs counted by this process, and those among them too old for the longest window.
        self.evaluated = self.late = 0
        #: Predictions counted by this process, whether or not they have a truth.
        self.predicted = 0
        self._first_number, self.fingerprint = first_number, spec.fingerprint()
        #: Earlier pairs were counted under other settings, so they can't be taken out again.
        self.correctable_from = first_number
        self._warnings: list[str] = []
        self._order = Order()
        self._held = HeldPairs()

    def _start(self, spec: ModelSpec, index: Index) -> None:
        """Take an index, and make empty windows."""
        self.spec, self._index, self._measures = spec, index, measures_for(spec.measuring)
        index.classes.keep_apart(spec.test_set.classes if spec.test_set else ())
        self._windows: dict[str, Window] = {}
        self._time_windows: dict[str, TimeWindow] = {}
        for span in spec.windows:
            if span.seconds:
                window = self._time_windows[span.name] = TimeWindow(self._measures, span.seconds)
                self._windows[span.name] = window
            else:
                self._windows[span.name] = CountWindow(self._measures, span.events)
        self._all_time = self._windows[ALL] = AllTime(self._measures, spec.periods)
        self._changed()

    @property
    def pairs(self) -> int:
        return self._all_time.bucket.counts.pairs

    @property
    def events(self) -> int:
        """With or without a truth."""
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
        """Tell the model's own, as in `Sightings`. An older state has only its events' times."""
        last = self.last_output if math.isnan(self.last_seen) else self.last_seen
        first = np.fmin.reduce(self._usage.of(CLASSES).first, initial=min(self.times.start, last))
        return self.events, max(0, first), max(0, last)

    def has_predicted(self, label: str) -> bool:
        if not (index := self.classes.find(label)):
            return False
        layout = self._index.layout(total := self._all_time.bucket.frozen(), trusts_scores=False)
        view = View(total, layout, self._all_time.detail)
        made = view.get_or_zeros(SUMS)[PREDICTED] + view.get_or_zeros(PREDICTIONS)
        return bool(made[layout.order == index].any())

    def add(self, checked: Events, arrival: Arrival, clock: Floats) -> None:
        """Count one or more events. `clock` has the watermark at each of them."""
        checked = self.classes.aliased(checked)
        respelling.observe(self.classes, checked, self._all_time.bucket.counts)
        self._settle_spellings()
        clock = np.maximum(clock, self.last_seen) if clock.item(0) < self.last_seen else clock
        self.last_seen = clock.item(-1)
        start, size = 0, len(checked)
        while start < len(checked):
            rows = slice(start, start + size)
            part = checked if not start and size == len(checked) else checked.take(rows)
            events = self._index.number(part)
            if verdict := self._follow(part, events, arrival, clock[rows]):
                part, events = part.take(slice(verdict.row)), events.take(slice(verdict.row))
            start, size = start + len(part), _AFTER_A_VERDICT if verdict else 2 * size
            if start == len(checked):
                self._count(part, events, arrival)
            elif len(part):
                earlier, arrival = arrival.split(part.time.max())
                self._count(part, events, earlier)
            if verdict:
                self._carry_out(verdict, clock.item(start))

    def _follow(
        self, checked: Events, events: IndexedEvents, arrival: Arrival, clock: Floats
    ) -> Verdict | None:
        """Note the events' names, up to the first event that calls for a verdict."""
        may_rest = not (arrival.needs_exact_times or self._index.full_axes())
        if may_rest and self._usage.is_current(events.sizes, clock.item(-1)):
            return None
        before = None if arrival.are_repeats else self.events
        verdict = Reviewer(self._index, self._usage).of_events(checked, events, clock, before)
        if may_rest and not verdict and self.events % _REST_EVERY + len(events) >= _REST_EVERY:
            self._usage.try_to_rest(self._index, clock.item(-1))
        return verdict

    def _count(self, checked: Events, events: IndexedEvents, arrival: Arrival) -> None:
        if events.kind is Kind.PAIRS and self.classes.spellings.groups:
            self._held.add(self.classes, checked, events, self.next_number + np.arange(len(events)))
        counts = self._measures.count(events)
        for window in self._windows.values():
            window.add(events, counts)
        if events.kind is Kind.PREDICTIONS:
            self.predicted += len(events)
        if arrival.abstentions is not None:
            self.last_output = max(self.last_output, events.interval.end)
            if self.detector:
                self.detector.add_outputs(events, arrival.abstentions)
        if events.kind is Kind.PAIRS:
            if self.detector:
                if not arrival.counts_abstentions:
                    self.detector.note_rejecting()
                self.detector.add_pairs(events, counts, arrival.in_order)
            if self.spec.drift and self.spec.drift.step.seconds and arrival.in_order:
                step = self.spec.drift.step.seconds
                self._order = self._order.after(events.time, events.interval, step)
            self.evaluated += len(events)
            self.late += self._count_late(events.time, events.interval, arrival.now)
            self.times = self.times.including(events.interval)
        self._changed()

    def add_abstentions(self, times: Floats) -> None:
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
        """Add counts whose indices stand for these names."""
        parts = [each.counts for each in slices]
        self._learn_spellings(names["classes"], parts, spellings)
        self.last_seen = float(np.fmax(self.last_seen, watermark))
        remap = self._adopt(names, parts, watermark)
        move = rejudging(remap, remap.classes.targets, remap.classes.targets)
        self.predicted += sum(own.events for own in slices if PREDICTIONS in own.counts.tables)
        for own, times, counts_abstentions in slices:
            counts, self.last_output = move.counts(own), max(self.last_output, times.end)
            if self.detector:
                self.detector.add_slice(counts, times)
                if not counts_abstentions:
                    self.detector.note_rejecting()
            measured = counts.only(counts.tables.keys() - outputs.TABLES)
            for window in self._windows.values() if measured.tables else ():
                window.add_slice(measured, times.start)
            if not (pairs := counts.pairs):
                continue
            self.evaluated += pairs
            self.late += pairs * self._count_late(np.array([times.start]), times, now)
            self.times = self.times.including(times)
        self._changed()

    def correct(self, before: Events, after: Events, numbers: Ints) -> None:
        """Replace the pairs of these numbers.

        The drift detector keeps what it saw first: a sequential test can't be taken back.
        """
        rows = np.flatnonzero(numbers >= self.correctable_from)
        if not len(rows):
            return
        numbers = numbers[rows]
        before, after = (self.classes.aliased(pairs.take(rows)) for pairs in (before, after))
        old, new = self._index.number(before), self._index.number(after)
        if self.classes.spellings.groups:
            self._held.remove(numbers)
            self._held.add(self.classes, after, new, numbers)
        self._replace(old, new, numbers)

    def _replace(self, old: IndexedEvents, new: IndexedEvents, numbers: Ints) -> None:
        old, new = (self._usage.as_counted(pairs, numbers) for pairs in (old, new))
        self._index.classes.has_other |= not (
            new.true.classes.all() and new.predicted.classes.all()
        )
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
        """Go on under other settings. This tells whether they show that it was misread so far."""
        index, windows, pairs = self._index, self._windows, self.pairs
        baseline = self.detector.snapshot().confusion.accuracy if self.detector else math.nan
        remap, share = self._renumber(spec, index.names())
        self._first_number += pairs - self.pairs  # so that no number is given twice
        self._warnings += self._index.losses(index, remap)
        if index.classes.has_other and len(index.classes) > STORED_DEFAULT_CLASSES:
            self._usage.begin_era(self._index.sizes, self.next_number)  # the limit may have risen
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
            self._replace_detector(spec.test_set)
        return True

    def retire(self, since: float, now: float) -> float:
        """Fold the classes and values that were last seen by then. Tells the next last sighting."""
        if math.isnan(self.last_seen):
            self.last_seen = now
        if gone := self._fold(self._usage.unseen(self._index.sizes, since, now)):
            self._warnings.append(f"{gone} had no event for --retire-after, and fold into {OTHER}")
        self._version = object()
        return min(self._usage.oldest(since), self.last_seen if self.last_seen > since else now)

    def make_room(self, now: float, evicts_rare: bool) -> None:
        """Evict the classes and values that are gone, since another model needs the memory."""
        for axis, size in self._index.sizes.by_axis().items():
            seen = self._usage.of(axis, size)
            victims = seen.are_gone(now) | (seen.are_rare() & evicts_rare)
            self._carry_out(Verdict(0, axis, victims, evicts=True), now)

    def close(self, is_closed: bool) -> None:
        """While it is closed, new classes and values get only the places of evicted ones."""
        self._closed_at, self._diagnosis = self._index.sizes if is_closed else None, None
        self._index.close(self._closed_at)

    def shrink(self, drops_details: bool) -> None:
        """Take as little memory as possible."""
        for window in self._windows.values():
            for bucket in window.buckets():
                if drops_details:
                    bucket.drop_details()
                bucket.pack()
        self._changed()

    def copy_detector(self, other: "Model") -> None:
        """Go on from another model's baseline and alarms. This one must have merged its counts."""
        self.detector, self.may_inherit = deepcopy(other.detector), set(other.may_inherit)
        if self.detector and self.spec.drift:
            remap = self._index.adopt(other._index.names())
            self.detector.reconfigure(self.spec.drift, self._index, remap)
        self._changed()

    def inherit(self, earlier: "Model | None", name: str, stage: Stage) -> None:
        """Its first pair or output is about to come. `name` is that of the earlier version."""
        self.may_inherit.discard(stage)
        if earlier and earlier.detector and self.detector:
            self.detector.inherit(earlier.detector, name, stage)
        self._changed()

    def relearn_baseline(self) -> None:
        self.may_inherit.clear()
        self._replace_detector(None)
        self._changed()

    def snapshot(self, now: float, observed: Interval | None = None) -> ModelSnapshot:
        """A window's view is the very same object for as long as nothing in it changes."""
        observed = observed or Interval(self.times.start, now)
        if self._layout is None:
            total = self._all_time.bucket.frozen()
            layout, waitlists = (
                self._index.layout(total, not self._lacks_positive()),
                self._usage.waitlists,
            )
            evicted = (axis for axis, each in waitlists.items() if each.evicted_at > -math.inf)
            self._layout = replace(layout, evicted=frozenset(evicted))
        usual = Context(self.spec.confidence_level, self.spec.test_set, spec=self.spec.measuring)
        windows = {}
        for name, window in self._windows.items():
            counts, periods, all_periods = window.contents(now)
            if name not in self._views or self._views[name].counts is not counts:
                self._views[name] = View(counts, self._layout, window.detail)
                self._nbytes = self._diagnosis = None
            context = usual._replace(holds_predictions=window.holds_predictions)
            coverage = window.coverage(now, observed)
            windows[name] = WindowSnapshot(
                self._measures, self._views[name], context, periods, coverage, all_periods
            )
        if not self._diagnosis:
            spellings = self.classes.spellings
            self._diagnosis = Diagnosis(
                *(dict(self._views), self.spec, self._order, bool(self._closed_at)),
                respelled=dict(spellings.merged()),
                misjudged=spellings.misjudged,
            )
        last_event = self.times.end if self.times.end >= 0 else None
        drift = self.detector.snapshot() if self.detector else None
        return ModelSnapshot(
            windows,
            self.evaluated,
            self.late,
            last_event,
            drift,
            self.nbytes,
            self.predicted,
            self._diagnosis,
            last_output=self.last_output if self.last_output >= 0 else None,
        )

    def take_warnings(self) -> list[str]:
        """What the user should be told, each thing once."""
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
        """The model as it was saved. `reconfigure` then brings it under today's settings."""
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
        model._usage.load(saved["tenure"], total, index.sizes, model.last_output)
        model.may_inherit = set(saved["may_inherit"])
        model.fingerprint = saved["fingerprint"]
        model.correctable_from = saved["correctable_from"]
        model._order = Order(**saved["order"])
        return model

    def _changed(self) -> None:
        self._version, self._nbytes, self._layout, self._views = object(), None, None, {}
        self._diagnosis = None
        if self._closed_at:  # so these pairs may have been folded where later ones aren't
            self._usage.begin_era(self._index.sizes, self.next_number)

    def _adopt(self, names: Names, parts: Sequence[Counts], now: float) -> Remap:
        """Give places to the names of some counts. After an eviction, the frequent come first."""
        sizes = Sizes(len(names["classes"]), {k: len(v) for k, v in names["segments"].items()})
        events, only_scored = events_in(parts, sizes), scored_only(parts, sizes.classes)
        remap = self._index.adopt(names, only_scored)
        for axis in remap.by_axis():
            labels, move = by_axis(names)[axis], remap.by_axis()[axis]
            self._usage.add(axis, move, Sightings.at(now, events[axis]))
            folded = np.flatnonzero(move.targets == 0)[1:].tolist()
            newcomers = {labels[at]: events[axis].item(at) for at in folded}
            if verdict := Reviewer(self._index, self._usage).of_counts(axis, newcomers, now):
                self._carry_out(verdict, now)
                self._index.adopt(only(names, axis, events[axis] > RARE))
                remap, unnoted = (
                    self._index.adopt(names, only_scored),
                    events[axis] * (move.targets == 0),
                )
                self._usage.add(axis, remap.by_axis()[axis], Sightings.at(now, unnoted))
        return remap

    def _carry_out(self, verdict: Verdict, now: float) -> None:
        """Evict or move the victims, except for those that an alarm or a baseline needs."""
        _, axis, victims, evicts = verdict
        names, needed = self._index.names(), self._needed(axis)
        labels = by_axis(names)[axis]
        spared = [at for at in np.flatnonzero(victims).tolist() if labels[at] in needed]
        self._usage.spare(axis, spared, now)
        victims[spared] = False
        if not evicts:
            first = only(names, axis, ~victims)
            self._reconfigure_detector(self._renumber(self.spec, names, first)[0])
        elif (gone := self._fold({axis: victims})) and self._usage.waitlists[axis].note_eviction(
            now
        ):
            self._warnings.append(
                f"{gone} are rare or long gone, and fold into {OTHER} to make room"
            )

    def _needed(self, axis: str) -> set[str | None]:
        """Tell the names that have an open alarm, or that a baseline from elsewhere has."""
        if not self.detector:
            return set()
        drift = self.detector.snapshot()
        if axis != CLASSES:
            return {value for value, alarms in drift.by_value(axis).items() if active(alarms)}
        is_given = (drift.sums[TRUE] > RARE) & bool(self.spec.test_set or drift.inherited_from)
        return {alarm.class_name for alarm in active(drift.every_alarm)} | {
            *compress(drift.classes, is_given)
        }

    def _fold(self, victims: Mapping[str, Bools]) -> str:
        """Move the victims' counts to `__other__`, and name some of them if there are any."""
        names, gone = self._index.names_without(victims)
        if gone:
            if self.detector:
                self.detector.stop_watching(np.flatnonzero(np.array(names["classes"]) == OTHER)[1:])
            self._reconfigure_detector(self._renumber(self.spec, names)[0])
            self._usage.begin_era(self._index.sizes, self.next_number)
        more = f" and {len(gone) - _NAMES_SHOWN} more" if len(gone) > _NAMES_SHOWN else ""
        return ", ".join(gone[:_NAMES_SHOWN]) + more

    def _settle_spellings(self) -> None:
        """Part or merge the classes whose spellings call for that, in what was counted too."""
        changed = self.classes.decide()
        if parted := [spelling for spelling in changed if spelling.is_apart]:
            for old, new, numbers in self._held.renumbered(self._index, parted):
                self._replace(old, new, numbers)
            if not self._held.is_whole and (pairs := sum(own.counted for own in parted)):
                self.classes.spellings.misjudged += pairs
                self.correctable_from = self.next_number
        if len(parted) < len(changed):
            self._reconfigure_detector(self._renumber(self.spec, self._index.names())[0])

    def _learn_spellings(
        self, names: Sequence[str], parts: Sequence[Counts], spellings: Sequence[Group]
    ) -> None:
        """Note how the classes are spelled in counts that were made elsewhere."""
        respelling.learn(self.classes, names, parts, spellings, self._all_time.bucket.counts)
        self._held.is_whole &= not self.classes.spellings.groups
        self._settle_spellings()
        self.classes.spellings.misjudged += respelling.misjudged(self.classes, spellings)

    def _renumber(
        self, spec: ModelSpec, names: Names, first: Names | None = None
    ) -> tuple[Remap, float]:
        """Move all that holds a class to a new index of these names, as `_absorb` does."""
        index, windows, closed_at = self._index, self._windows, self._closed_at
        self._closed_at, self._held = None, HeldPairs()
        self._start(spec, Index(spec.index))
        remap, share = self._absorb(names, index, windows, first)
        self._usage, self._closed_at = self._usage.remapped(remap), closed_at
        self._index.close(closed_at)
        return remap, share

    def _absorb(
        self, names: Names, index: Index, windows: Mapping[str, Window], first: Names | None = None
    ) -> tuple[Remap, float]:
        """Add the windows of another index. This also tells the share of pairs judged anew.

        The names in `first` get their places before the others.
        """
        total, theirs = windows[ALL].contents(0).counts, index.classes
        sides = side_names(names["classes"], total, theirs.spec, self.spec.labels)
        known = [*sides.truths, *sides.predictions, *theirs.unplaced]
        self._learn_spellings(known, [total], theirs.groups_of(known))
        self.classes.spellings.misjudged += theirs.spellings.misjudged
        if first:
            self._index.adopt(first)
        if sides.differ:
            self.classes.meet([name for name in known[: 2 * len(sides.truths)] if name != OTHER])
        remap = self._index.adopt(names | {"classes": sides.truths})
        move = rejudging(remap, *sides.targets(remap, self.classes, names["has_other"]))
        share = move.changed_share(total) if isinstance(move, Rejudging) else 0.0
        is_new_reading = theirs.spec is not self.spec.labels
        if isinstance(move, Rejudging) and is_new_reading and (sides.differ or share > FEW):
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
        self._replace_detector(test_set)

    def _replace_detector(self, test_set: TestSet | None) -> None:
        earlier, self.detector = self.detector, self._new_detector(test_set)
        if earlier and self.detector:
            self.detector.take_over(earlier)

    def _new_detector(self, test_set: TestSet | None) -> Detector | None:
        return Detector(self.spec.drift, self._index, test_set) if self.spec.drift else None

    def _lacks_positive(self) -> bool:
        return (
            has_single_scores(self._all_time.bucket.counts) and self._index.classes.lacks_positive()
        )

    def _count_late(self, times: Floats, interval: Interval, now: float | None) -> int:
        """Without `now`, the clock is the newest pair so far."""
        if not self._time_windows:
            return 0
        longest = max(self._time_windows.values(), key=lambda window: window.seconds)
        return longest.count_late(times, interval, self.times.end if now is None else now)
