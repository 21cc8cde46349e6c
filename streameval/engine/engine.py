"""The engine, with which every command and the Python API count: events in, snapshots out.

It reads no clock, does no I/O, and belongs to one thread. A *pair* is an event with both a true and
a predicted label, and an *abstention* is one without a prediction. A *join* pairs predictions with
later labels by id, or with a default label if none comes. A *challenger* is a model that is
compared with another. The *watermark* is the event time before which no more events are expected.
A *route* has the settings of a batch's topic or file, and a `Slice` has a worker process's counts.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NotRequired, TypedDict

import numpy as np

from streameval.arrays import Floats, groups
from streameval.counts.index import Names
from streameval.counts.spellings import Group
from streameval.drift.alarm import Alarm
from streameval.drift.outputs import NO_TIMES
from streameval.engine import versions
from streameval.engine.comparisons import SavedComparisons
from streameval.engine.eviction.policy import Waitlist
from streameval.engine.model import Arrival, Model, SavedModel, Slice
from streameval.engine.registry import ModelRegistry
from streameval.engine.snapshot import Snapshot
from streameval.engine.spec import EngineSpec
from streameval.errors import Reason
from streameval.events.events import Events, Kind, coalesce, split_challengers
from streameval.events.raw import RawColumns
from streameval.events.samples import Samples, by_model
from streameval.events.times import Interval
from streameval.events.validation import SourceSettings, Validated, Validator
from streameval.join.entries import EntryStore
from streameval.join.joiner import Changes, Joiner
from streameval.join.pairs import SavedTiming
from streameval.join.spec import JoinSpec
from streameval.metrics.families.predictions import PREDICTIONS
from streameval.parts import Part
from streameval.releases.paired import Paired


class SavedEngine(TypedDict):
    """An engine in a checkpoint. The entries of a join are kept by the join's store instead."""

    models: dict[str, Part[SavedModel]]
    rejected: dict[str, int]
    #: Each join's timing, by the name of its store. `contest` has the comparisons between models.
    timings: dict[str, SavedTiming]
    contest: SavedComparisons
    first_number: int
    #: The watermark.
    time: float
    waitlist: NotRequired[Waitlist]
    #: By model, the pairs whose label might be for another prediction with the same id.
    ambiguous: NotRequired[dict[str, int]]


class Engine(ModelRegistry):
    """Routes events to their models, through a join where labels come apart from predictions.

    A caller validates each batch with `check`, counts it with `feed`, and moves the watermark with
    `advance`. It reads the results from a `snapshot`.
    """

    def __init__(self, spec: EngineSpec) -> None:
        super().__init__(spec)
        #: Whether unlabelled predictions have come outside a join. Later pairs then repeat those.
        self.has_predictions = False
        #: The joins of topics that can't be read for now. Nothing in them expires or defaults.
        self.held_joins: Collection[str | None] = ()
        #: By model, the times of abstentions. Each waits for the predictions of its time.
        self._abstentions: dict[str, Floats] = {}
        #: This is given a model's name, its counted events, and whether they correct others.
        self.observer: Callable[[str, Events, bool], None] | None = None
        self._is_finished = False
        self.reconfigure(spec, now=0)

    def reconfigure(self, spec: EngineSpec, now: float) -> None:
        super().reconfigure(spec, now)
        # Where models are evicted, whether one fits is known only when its event is counted.
        limit = None if spec.retire_after or spec.evicts_models else self._limit
        label_specs = [model_spec.labels for model_spec in spec.every]
        self._validator = Validator(label_specs, lambda name: spec.of(name).labels, limit, self)

    def start_joins(self, joins: Mapping[str, tuple[JoinSpec, EntryStore]]) -> None:
        """From now on, the predictions and labels of each join wait for each other in its store."""

        def next_number(name: str) -> int:
            # A model past the limits gets negative pair numbers, which no correction applies to.
            return model.next_number if (model := self.admit(name)) else -(2**40)

        numbers = {name: model.next_number for name, model in self.models.items()}
        self.joins.start(joins, numbers, next_number, self.comparisons.champions)
        self.joins.limit_caches(self._spare_bytes)

    def check(self, raw: RawColumns, channel: SourceSettings, now: float) -> Validated:
        """Tell valid events from invalid ones. Nothing is counted, so they may still be dropped."""
        return self._validator.check(raw, channel, now)

    def feed(
        self,
        batches: Sequence[Events],
        rejected: Mapping[Reason, int] | None = None,
        now: float | None = None,
        watermark: float = -math.inf,
    ) -> None:
        """Count valid events. `now` decides which are late; by default, the newest event does.

        `watermark` is the source's after these events. Up to it, joins give default labels.
        """
        self.rejected.update(rejected or {})
        if self.spec.retire_after:
            self._feed_between_idle_checks(list(filter(len, batches)), now, watermark)
        else:
            self._feed_between_evictions(batches, now, watermark, -math.inf)

    def add_samples(self, samples: Sequence[Samples]) -> None:
        """Keep some of the wrong pairs that have just been counted, as examples for alarms."""
        for name, of_model in by_model(samples) if samples else ():
            if model := self.models.get(name):
                model.add_samples(of_model)

    def add_slices(
        self,
        name: str,
        names: Names,
        spellings: Sequence[Group],
        slices: Sequence[Slice],
        now: float,
    ) -> bool:
        """Add a worker's counts of one model. Return whether the model has taken them."""
        events = sum(part.events for part in slices)
        if name not in self.models and not events:  # rejected events alone make no new model
            return False
        watermark = max([self._watermark, *(part.times.end for part in slices)])
        if cause := self._add_to_waitlist(name, watermark, 1, events):
            self._evict(cause, watermark, 1)
        if model := self.admit(name):
            self.has_predictions |= any(PREDICTIONS in part.counts.tables for part in slices)
            model.add_slices(names, spellings, slices, now, watermark)
            self.comparisons.add_slices(name, names["classes"], slices)
        else:
            self._refuse(name, events)
        return model is not None

    def add_paired(self, champion: str, challenger: str, paired: Paired) -> None:
        """Add a worker's comparison of two predictions, after the slices of both models."""
        if champion in self.models and challenger in self.models:
            self.comparisons.tie(champion, challenger).add(paired)

    def advance(
        self,
        watermark: float,
        now: float | None = None,
        stored_before: Mapping[str, float] | None = None,
        is_patient: Callable[[], bool] = lambda: True,
    ) -> None:
        """Give default labels, run the drift tests, and evict what is idle, up to the watermark.

        `stored_before` has for each join the position in its store from which nothing may expire.
        If `is_patient` turns false, this returns early, and the next call does the rest.
        """
        for name, join in self.joins.joiners.items():
            time = -math.inf if name in self.held_joins else watermark
            for changes in join.add([], time):
                self._count_join_output(name, changes, now)
                if not is_patient():
                    return
            while join.expire(time, (stored_before or {}).get(name, math.inf)) and is_patient():
                pass
            self._make_room(join)
        if self.spec.has_versions and any(model.may_inherit for model in self.models.values()):
            versions.inherit_before(watermark, self.models)
        if self.comparisons.series:
            self.comparisons.close_old_steps()
        for model in self.models.values():
            model.advance(watermark)
        if any(not model.is_empty for model in self.models.values()):
            self._evict_idle(watermark)
        self._enforce_budget()
        is_due = watermark > self._waitlist.next_review
        if self._limit.is_closed and self.spec.evicts_models and is_due:
            self._evict("hourly", watermark, 1)

    def finish_join(self, time: float) -> None:
        """Note that no more labels come up to this time, which may be long after the last event."""
        for name, join in self.joins.joiners.items():
            for changes in join.add([], time):
                self._count_join_output(name, changes, None)
            while join.expire(time, math.inf):
                pass
            self._make_room(join)

    def finish(self) -> None:
        """Note that no more events come, as at the end of a file, and drop the empty models."""
        for name in [name for name, model in self.models.items() if model.is_empty]:
            del self.models[name]
        self.comparisons.update_champions()
        for model in self.models.values():
            model.finish()
        self._is_finished = True

    def snapshot(self, now: float, observed: Interval | None = None) -> Snapshot:
        """Freeze all counts. `observed` is when the stream was read: by default, all along."""
        self._judge_days()
        version_of = versions.versions_of(self.models) if self.spec.has_versions else {}
        # Whether the settings of any topic, or of all, say that predictions come before labels.
        announced = [route.has_predictions for route in self.spec.routes]
        may_have = self.has_predictions or any(announced)
        all_have = any(announced) and all(announced)
        models = {}
        for name, model in sorted(self.models.items()):
            version = version_of.get(name)
            if version and not version.version and model.is_empty:
                continue  # the settings name it, and mean its versions
            models[name] = replace(
                model.snapshot(now, observed, self._is_finished),
                has_predictions=all_have or (may_have and model.has_predictions),
                version=version,
                compared=self.comparisons.frozen(name),
            )
        pairs = {name: model.pairs for name, model in self.models.items()}
        unknown = self.comparisons.unknown_champions(self._is_finished)
        return Snapshot(
            time=now,
            counted=models,
            rejected=dict(self.rejected),
            join=self.joins.activity(),
            source_caveats=[*self.joins.refusals(pairs), *unknown],
            budget=self.spec.budget,
            is_final=self._is_finished,
            respelled_models=dict(self.names.respelled),
            is_over_budget=self._limit.is_closed,
        )

    @property
    def newest(self) -> float:
        """The time of the newest pair."""
        return max((model.times.end for model in self.models.values()), default=-math.inf)

    def take_alarms(self) -> list[tuple[str, Alarm]]:
        """Return the alarms that have started or cleared since the last call, with their models."""
        self._judge_days()
        return [
            (name, alarm)
            for name, model in self.models.items()
            if model.detector
            for alarm in model.detector.take_news()
        ]

    def merge(self, other: "Engine", renamed: Callable[[str], str] = str) -> None:
        """Add another engine's counts. Alarms don't add, so this engine's stay as they are."""
        self.rejected += other.rejected
        self.has_predictions |= other.has_predictions
        for name, theirs in other.models.items():
            if model := self.admit(renamed(name)):
                model.merge(theirs)
            else:
                self.rejected["too_many_models"] += theirs.pairs
        self.comparisons.merge(other.comparisons, renamed)
        self._next_idle_check = -math.inf  # what has come in may have been idle for long

    def replace_models(
        self,
        other: "Engine",
        replaced: Collection[str],
        kept: Collection[str],
        keep_detectors: Collection[str],
    ) -> None:
        """Take the models of an engine that has counted some topics again. That uses it up.

        The `replaced` models give way to those of `other`, or are dropped if it has none. Those in
        `keep_detectors` go on with their baselines and alarms. The `kept` models stay as they are.
        Any further model of `other` is taken over, or merged into the one of the same name.
        """
        other._drop(other.models.keys() & kept)
        for name in set(keep_detectors).intersection(replaced, self.models, other.models):
            other.models[name].copy_detector(self.models[name])
        self._drop(self.models.keys() & replaced)
        taken = [name for name in other.models if name not in self.models]
        for name in taken:
            self._put(name, other.models.pop(name))
        self.comparisons.take_over(other.comparisons, set(taken))
        self.joins.load(other.joins.dump())
        self.joins.ambiguous.update(other.joins.ambiguous)
        self._first_number = max(self._first_number, other._first_number)
        self.reconfigure(self.spec, now=0)
        other.rejected.clear()
        self.merge(other)
        self._enforce_budget()

    def dump(self) -> SavedEngine:
        return {
            "models": {name: model.dump() for name, model in self.models.items()},
            "rejected": dict(self.rejected),
            "timings": self.joins.dump(),
            "contest": self.comparisons.dump(),
            "first_number": self._first_number,
            "time": self._watermark,
            "waitlist": deepcopy(self._waitlist),
            "ambiguous": dict(self.joins.ambiguous),
        }

    def load(self, saved: SavedEngine, saved_at: float) -> None:
        """Fill a new engine, before its joins start. What was saved comes under its settings."""
        self.models.clear()
        self.models |= {name: Model.load(part.read()) for name, part in saved["models"].items()}
        self.rejected.update(saved["rejected"])
        self.joins.load(saved["timings"])
        self.joins.ambiguous.update(saved.get("ambiguous", {}))
        self.comparisons.load(saved["contest"])
        self._first_number = saved["first_number"]
        self._watermark, self._waitlist = saved["time"], saved.get("waitlist", Waitlist())
        self.reconfigure(self.spec, saved_at)

    def _judge_days(self) -> None:
        versions.judge_days(self.models, self.spec.has_versions)

    def _feed_between_idle_checks(
        self, batches: Sequence[Events], now: float | None, watermark: float
    ) -> None:
        """Count events, and stop at each event time at which something may have become idle."""
        # For each batch, the watermark at each event. It rises through all batches of one kind.
        watermarks: list[Floats] = []
        ends: dict[object, float] = {}
        for events in batches:
            stream = events.kind, events.route
            watermarks.append(np.maximum(self._watermarks(events), ends.get(stream, 0)))
            ends[stream] = watermarks[-1][-1]
        while True:
            stops = [int(times.searchsorted(self._next_idle_check)) for times in watermarks]
            due, batches = _split(batches, stops)
            watermarks = [times[stop:] for times, stop in zip(watermarks, stops, strict=True)]
            following = [times[0] for times in watermarks if len(times)]
            time = float(min(following, default=max(ends.values(), default=-math.inf)))
            self._feed_between_evictions(list(filter(len, due)), now, min(watermark, time), time)
            self._evict_idle(time)
            if not following:
                return

    def _feed_between_evictions(
        self, batches: Sequence[Events], now: float | None, watermark: float, batch_end: float
    ) -> None:
        """Count events, and stop to evict wherever a new model calls for that.

        Labels and repeated events bring no new model. They follow, cut at the same event times.
        """
        ready: list[Events] = []
        followers = [events for events in batches if not _may_add_models(events)]
        for events in filter(_may_add_models, batches):
            while eviction := self._admit_until_eviction(events):
                row, cause, time, needed = eviction
                ready.append(self._without_refused(events.take(slice(row))))
                stops = [int(self._watermarks(batch).searchsorted(time)) for batch in followers]
                due, followers = _split(followers, stops)
                self._route([*ready, *due], now, min(watermark, time), min(batch_end, time))
                self._evict(cause, time, needed)
                ready, events = [], events.take(slice(row, None))
            ready.append(self._without_refused(events))
        self._route([*ready, *followers], now, watermark, batch_end)

    def _route(
        self, batches: Sequence[Events], now: float | None, watermark: float, batch_end: float
    ) -> None:
        """Give each batch to its models, or to its join."""
        to_join: dict[str, list[Events]] = {}
        for kind in (Kind.ABSTENTIONS, Kind.PREDICTIONS, Kind.PAIRS, Kind.LABELS):
            for events in coalesce(batch for batch in batches if batch.kind is kind):
                if kind is Kind.ABSTENTIONS:
                    for name, of_model, _ in events.by_model():
                        earlier = self._abstentions.get(name, NO_TIMES)
                        self._abstentions[name] = np.append(earlier, of_model.time)
                elif events.route.join is None:
                    self._count_unjoined(events, now)
                else:
                    to_join.setdefault(events.route.join, []).extend(self._with_challengers(events))
        for name, sides in to_join.items():
            join = self.joins.joiners[name]
            for changes in join.add(sides, -math.inf if name in self.held_joins else watermark):
                self._count_join_output(name, changes, now, batch_end)
        if self.comparisons.series:
            self.comparisons.close_old_steps()
        for name, times in self._abstentions.items():
            if len(times) and name in self.models:
                self.models[name].add_abstentions(times)
        self._abstentions.clear()

    def _count_unjoined(self, events: Events, now: float | None) -> None:
        """Count events that need no join, and their second predictions as those of challengers."""
        are_pairs = events.kind is Kind.PAIRS
        if not (are_pairs or events.route.has_predictions):
            self.has_predictions = True
        are_repeats = are_pairs and events.route.has_predictions
        are_outputs = not (are_repeats or (are_pairs and self.has_predictions))
        arrival = Arrival(now, events.route.counts_abstentions, are_outputs, are_repeats)
        both = None if events.challenger is None else split_challengers(events)
        for side in (events, both.challengers) if both else (events,):
            self._count(side, arrival)
            if are_pairs and self.comparisons.series:
                self.comparisons.add_pairs(side)
        if both and are_pairs:
            self.comparisons.add_second_predictions(both)

    def _with_challengers(self, events: Events) -> list[Events]:
        """Add the second predictions, which a join pairs like any other model's of the same id."""
        if not (both := split_challengers(events)):
            return [events]
        for code, _ in groups(both.champions.model):
            names = both.champions.models[code], both.challengers.models[code]
            if all(map(self.admit, names)):
                self.comparisons.tie(*names)
        return [events, both.challengers]

    def _count_join_output(
        self, join: str, changes: Changes, now: float | None, batch_end: float = -math.inf
    ) -> None:
        """Count the predictions, pairs and corrections that a join has made from one batch.

        A pair that is timed by its prediction may be days old, so with `--retire-after` its model
        counts as last seen at `batch_end`.
        """
        routes = (route for route in self.spec.routes if (route.join or "") == join)
        counts_abstentions = all(route.counts_abstentions for route in routes)
        spec = self.joins.joiners[join].spec
        in_order = not spec.at_prediction
        for events in (changes.predictions, changes.pairs, changes.labelled):
            are_new = events is changes.predictions
            arrival = Arrival(now, counts_abstentions, are_new, not are_new, in_order)
            arrival = arrival._replace(horizon=spec.horizon)
            self._count(events, arrival, -math.inf if in_order else batch_end)
        self.add_samples(changes.samples)
        for before, after, numbers, _ in changes.corrections:
            for code, rows in groups(before.model):
                if model := self.models.get(before.models[code]):
                    model.correct(before.take(rows), after.take(rows), numbers[rows])
                    if self.observer:
                        counted = after.take(rows).take(numbers[rows] >= model.correctable_from)
                        self.observer(before.models[code], counted, True)
        self.comparisons.add_join_output(changes)

    def _make_room(self, join: Joiner) -> None:
        """Keep a join's store within its limit, and tell the models which predictions they lose."""
        arrival = Arrival(
            None, True, are_outputs=False, are_repeats=True, horizon=join.spec.horizon
        )
        for dropped in join.make_room():
            for name, of_model, _ in dropped.by_model():
                if model := self.models.get(name):
                    model.add(of_model, arrival, NO_TIMES, self._watermarks(of_model))

    def _count(self, events: Events, arrival: Arrival, seen_at: float = -math.inf) -> None:
        """Count events, and let each new version inherit a baseline just before its first one."""
        if not len(events):
            return
        watermarks = self._watermarks(events, seen_at)
        if self.spec.retire_after:
            arrival = arrival._replace(needs_exact_times=True)
        if self.spec.has_versions and any("@" in name for name in events.models):
            for rows in versions.inherit_within(events, arrival, self.models, self.admit):
                self._count_by_model(events.take(rows), arrival, watermarks[rows])
        else:
            self._count_by_model(events, arrival, watermarks)

    def _count_by_model(self, events: Events, arrival: Arrival, watermarks: Floats) -> None:
        for name, of_model, rows in events.by_model():
            if model := self.admit(name):
                waiting = self._abstentions.get(name, NO_TIMES)
                self._abstentions[name] = model.add(of_model, arrival, waiting, watermarks[rows])
                if self.observer:
                    self.observer(name, of_model, False)
            elif _is_new(events):
                self._refuse(name, len(of_model))
        self._enforce_budget()


def _split(batches: Sequence[Events], rows: Sequence[int]) -> tuple[list[Events], list[Events]]:
    """Cut each batch at its row. Return the first parts, and the second parts."""
    cuts = list(zip(batches, rows, strict=True))
    first_parts = [events.take(slice(row)) for events, row in cuts]
    return first_parts, [events.take(slice(row, None)) for events, row in cuts]


def _is_new(events: Events) -> bool:
    """Return False for events that have already come once, as predictions without a label."""
    is_repeat = events.kind is Kind.PAIRS and events.route.allows_unlabelled
    return not is_repeat and events.kind not in (Kind.LABELLED, Kind.DROPPED)


def _may_add_models(events: Events) -> bool:
    return events.kind in (Kind.PREDICTIONS, Kind.PAIRS) and _is_new(events)
