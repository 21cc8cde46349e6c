"""The engine: raw columns in, snapshots out. `run`, `tally`, `evaluate`, `check` and the Python API
all count with it.

    check     RawColumns -> Events             events/intake.py
    feed      Events -> [join] -> each Model   join/joiner.py, engine/model.py
              and their comparisons            engine/contest.py
    advance   the event clock moves on         engine/watermark.py tells how far
    snapshot  frozen counts, for any thread    engine/snapshot.py

It reads no clock, does no I/O, and belongs to one thread.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import NotRequired, TypedDict

import numpy as np

from streameval.arrays import Floats, groups
from streameval.counts.index import Names
from streameval.counts.spellings import Group
from streameval.drift.alarm import Alarm
from streameval.drift.detector import Stage
from streameval.engine import versions
from streameval.engine.abstentions import Abstentions
from streameval.engine.budget import Budget
from streameval.engine.contest import Contest, SavedContest
from streameval.engine.eviction.models import victims
from streameval.engine.eviction.policy import Cause, Waitlist
from streameval.engine.eviction.sweeps import Sweeps
from streameval.engine.model import Arrival, Model, SavedModel, Slice
from streameval.engine.snapshot import Snapshot
from streameval.engine.spec import EngineSpec
from streameval.errors import Reason, quote
from streameval.events.challengers import rivals_in
from streameval.events.events import Events, Kind, coalesce
from streameval.events.intake import Channel, Checked, Intake
from streameval.events.models import Admission, ModelNames, challenger_of, name_and_version
from streameval.events.raw import RawColumns
from streameval.events.samples import Samples, by_model
from streameval.events.times import Interval
from streameval.join.entries import EntryStore
from streameval.join.joiner import Changes, Joiner
from streameval.join.joins import Joins
from streameval.join.spec import JoinSpec
from streameval.join.timing import SavedTiming
from streameval.metrics.families.predictions import PREDICTIONS
from streameval.parts import Part
from streameval.releases.paired import Paired

_MODELS_SHOWN = 3


class SavedEngine(TypedDict):
    """The join's entries aren't here: their store keeps them."""

    models: dict[str, Part[SavedModel]]
    rejected: dict[str, int]
    #: By the name of a join's store.
    timings: dict[str, SavedTiming]
    contest: SavedContest
    first_number: int
    #: The watermark.
    time: float
    waitlist: NotRequired[Waitlist]


class Engine:
    def __init__(self, spec: EngineSpec) -> None:
        self.models: dict[str, Model] = {}
        self.names = ModelNames()
        self.rejected: Counter[str] = Counter()
        self.joins, self.contest = Joins(), Contest(self.models)
        #: Once predictions have come on a plain route, pairs are taken to have been among them.
        self.has_predictions = False
        #: The joins and models of topics that can't be read for now. Time doesn't pass for them:
        #: nothing in such a join expires or gets its default label, and no such model is dropped.
        self.held_joins: Collection[str | None] = ()
        self.held_models: Collection[str] = ()
        self._abstentions = Abstentions()
        self._is_finished = False
        self._admission, self._budget = Admission(spec.max_models), Budget()
        self._waitlist, self._sweeps = Waitlist(), Sweeps(None, -math.inf)
        #: A new model numbers its pairs from here on, past those of all that were evicted.
        self._first_number = 0
        self._warnings: list[str] = []
        #: By model, the events that passed the check and then found no place.
        self._refused: Counter[str] = Counter()
        self._has_told_of_refusal = False
        self.reconfigure(spec, now=0)

    def start_joins(self, joins: Mapping[str, tuple[JoinSpec, EntryStore]]) -> None:
        """From now on, the predictions and labels of each wait for each other in its store."""
        numbers = {name: model.next_number for name, model in self.models.items()}
        self.joins.start(joins, numbers, self._next_number, self.contest.champions)
        self.joins.share_out(self._budget.spare)

    def check(self, raw: RawColumns, channel: Channel, now: float) -> Checked:
        """Tell good events from bad. Nothing is counted yet, so a source may still drop them."""
        return self._intake.check(raw, channel, now)

    def feed(
        self,
        batches: Sequence[Events],
        rejected: Mapping[Reason, int] | None = None,
        now: float | None = None,
        reached: float = -math.inf,
    ) -> None:
        """Count checked events. `now` tells which are late; by default, the newest event does.

        Where the event clock has `reached` a time with them, default labels up to then come too.
        """
        self.rejected.update(rejected or {})
        if not self.spec.retire_after:
            self._feed_in_turns(batches, now, reached, -math.inf)
            return
        for part, time in self._sweeps.cut(batches):
            self._feed_in_turns(part, now, min(reached, time), time)
            self._sweep(time)

    def add_samples(self, samples: Sequence[Samples]) -> None:
        """Some of the wrong pairs that have just been counted, as examples for alarms."""
        for name, own in by_model(samples):
            if model := self.models.get(name):
                model.add_samples(own)

    def add_slices(
        self,
        name: str,
        names: Names,
        spellings: Sequence[Group],
        slices: Sequence[Slice],
        now: float,
    ) -> bool:
        """Add counts that were made elsewhere, unless their model is new and has no place."""
        # Abstentions alone, which are rejects, make no model.
        if name not in self.models and not any(each.events for each in slices):
            return False
        events = sum(each.events for each in slices)
        watermark = max([self._sweeps.watermark, *(each.times.end for each in slices)])
        if cause := self._wait(name, watermark, 1, events):
            self._evict(cause, watermark, 1)
        if model := self.admit(name):
            self.has_predictions |= any(PREDICTIONS in each.counts.tables for each in slices)
            model.add_slices(names, spellings, slices, now, watermark)
            self.contest.add_slices(name, names["classes"], slices)
        else:
            self._refuse(name, events)
        return model is not None

    def add_couples(self, champion: str, challenger: str, couples: Paired) -> None:
        """Of events with two predictions, whose slices have been added."""
        if champion in self.models and challenger in self.models:
            self.contest.tie(champion, challenger).add(couples)

    def advance(
        self,
        time: float,
        now: float | None = None,
        stored_before: Mapping[str, float] | None = None,
        is_patient: Callable[[], bool] = lambda: True,
    ) -> None:
        """The event clock has got this far: defaults are given, steps close, and places come free.

        By join, the entries from the position `stored_before` on stay in any case.
        If the caller's patience ends, the next call does the rest.
        """
        for name, join in self.joins.joiners.items():
            end = (stored_before or {}).get(name, math.inf)
            if not self._expire(join, self._watermark(name, time), now, end, is_patient):
                return
        if self.spec.has_versions:
            versions.inherit_before(time, self.models)
        self.contest.trim()
        for model in self.models.values():
            model.advance(time)
        if any(not model.is_empty for model in self.models.values()):
            self._sweep(time)
        self._keep_budget()
        if (
            self._budget.is_exceeded
            and self.spec.evicts_models
            and time > self._waitlist.next_review
        ):
            self._evict("hourly", time, 1)

    def finish_join(self, time: float) -> None:
        """No more labels come up to this time, which may be long after the last event."""
        for join in self.joins.joiners.values():
            self._expire(join, time, None, math.inf, lambda: True)

    def finish(self) -> None:
        """No more events come, as at the end of a file. Models that have had none are dropped."""
        for name in [name for name, model in self.models.items() if model.is_empty]:
            del self.models[name]
        self.contest.arrange()
        for model in self.models.values():
            model.finish()
        self._is_finished = True
        self._warnings += self.contest.take_warnings(final=True)

    def snapshot(self, now: float, observed: Interval | None = None) -> Snapshot:
        """`observed` is when the stream was being watched; by default, since the oldest event."""
        of_versions = versions.versions_of(self.models) if self.spec.has_versions else {}
        announced = {route.has_predictions for route in self.spec.routes}
        may_have = self.has_predictions or True in announced
        models = {}
        for name, model in sorted(self.models.items()):
            version = of_versions.get(name)
            if version and not version.version and model.is_empty:
                continue  # the settings name it, and mean its versions
            models[name] = replace(
                model.snapshot(now, observed),
                has_predictions=announced == {True} or (may_have and model.has_predictions),
                version=version,
                comparison=self.contest.comparison(name),
            )
        return Snapshot(
            time=now,
            counted=models,
            rejected=dict(self.rejected),
            join=self.joins.activity(),
            budget=self.spec.budget,
            is_final=self._is_finished,
            respelled_models=dict(self.names.respelled),
            is_over_budget=self._budget.is_exceeded,
        )

    @property
    def newest(self) -> float:
        """The time of the newest pair."""
        return max((model.times.end for model in self.models.values()), default=-math.inf)

    def has_events(self, model: str) -> bool:
        return model in self.models and not self.models[model].is_empty

    def has_predicted(self, label: str) -> bool:
        return any(model.has_predicted(label) for model in self.models.values())

    def model(self, name: str) -> Model:
        if name not in self.models:
            model = self.models[name] = Model(self.spec.of(name), first_number=self._first_number)
            model.close(self._budget.is_exceeded)
            if self.spec.has_versions and name_and_version(name)[1]:
                model.may_inherit = {"pairs", "outputs"}
            self._admission.admitted.add(name)
            self.contest.arrange()
        return self.models[name]

    def admit(self, name: str) -> Model | None:
        """The model, unless it is new and has no place."""
        return self.model(name) if self._admission.admit(name) else None

    def reconfigure(self, spec: EngineSpec, now: float) -> None:
        """Go on under other settings. What still applies is kept, and warnings tell the rest."""
        self.spec = spec
        for name, model in self.models.items():
            if model.spec.labels.multi_label != spec.of(name).labels.multi_label:
                self._start_anew(name)
            elif model.reconfigure(spec.of(name), now):
                self.contest.forget(name)
        self.contest.configure(spec)
        for name in spec.named:
            self.model(name)
        if len(self.models) > spec.max_models and self.models.keys() != spec.named.keys():
            self._warnings.append(
                f"there are {len(self.models)} models, and --max-models is {spec.max_models}. "
                "They are all kept and counted, and no new model gets in"
            )
        self._admission.places, self._admission.admitted = spec.max_models, set(self.models)
        # Where models are evicted, only an event's turn can tell whether its model has a place.
        admission = None if spec.retire_after or spec.evicts_models else self._admission
        every = [own.labels for own in spec.every]
        self.names.configure(self.models, spec.default.labels.is_exact)
        self._intake = Intake(every, lambda name: spec.of(name).labels, admission, self)
        self._sweeps = Sweeps(spec.retire_after, self._sweeps.watermark)
        self._keep_budget()

    def merge(self, other: "Engine", renamed: Callable[[str], str] = str) -> None:
        """Add another engine's counts. Alarms don't add, so those stay this one's."""
        self.rejected += other.rejected
        self.has_predictions |= other.has_predictions
        for name, theirs in other.models.items():
            if model := self.admit(renamed(name)):
                model.merge(theirs)
            else:
                self.rejected["too_many_models"] += theirs.pairs
        self.contest.merge(other.contest, renamed)
        self._sweeps.plan_anew()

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
        Any further model of `other` is taken over, or merged into its namesake.
        """
        other._drop(other.models.keys() & kept)
        for name in set(keep_detectors).intersection(replaced, self.models, other.models):
            other.models[name].copy_detector(self.models[name])
        self._drop(self.models.keys() & replaced)
        taken = {name: model for name, model in other.models.items() if name not in self.models}
        for name, model in taken.items():
            self.models[name] = other.models.pop(name)
            model.close(self._budget.is_exceeded)
        self.contest.take_over(other.contest, taken)
        self.joins.load(other.joins.dump())
        self._first_number = max(self._first_number, other._first_number)
        self.reconfigure(self.spec, now=0)
        other.rejected.clear()
        self.merge(other)
        self._keep_budget()

    def dump(self) -> SavedEngine:
        return {
            "models": {name: model.dump() for name, model in self.models.items()},
            "rejected": dict(self.rejected),
            "timings": self.joins.dump(),
            "contest": self.contest.dump(),
            "first_number": self._first_number,
            "time": self._sweeps.watermark,
            "waitlist": deepcopy(self._waitlist),
        }

    def load(self, saved: SavedEngine, saved_at: float) -> None:
        """Fill a new engine, before its joins start. What was saved comes under its settings."""
        self.models.clear()
        self.models |= {name: Model.load(own.read()) for name, own in saved["models"].items()}
        self.rejected.update(saved["rejected"])
        self.joins.load(saved["timings"])
        self.contest.load(saved["contest"])
        self._first_number = saved["first_number"]
        self._sweeps.watermark, self._waitlist = saved["time"], saved.get("waitlist", Waitlist())
        self.reconfigure(self.spec, saved_at)

    def take_warnings(self) -> list[str]:
        """What the user should be told, each thing once."""
        warnings = [*self._warnings, *self.contest.take_warnings(final=False)]
        self._warnings.clear()
        concerned: dict[str, list[str]] = {}
        for name, model in self.models.items():
            for text in model.take_warnings():
                concerned.setdefault(text, []).append(name)
        return warnings + [f"{_listed(names)}: {text}" for text, names in concerned.items()]

    def take_refused(self) -> Counter[str]:
        """Tell by model how many checked events have found no place, since the last call."""
        refused, self._refused = self._refused, Counter()
        return refused

    def take_alarms(self) -> list[tuple[str, Alarm]]:
        """Each model's alarms as they started or cleared, once."""
        detectors = ((name, own.detector) for name, own in self.models.items() if own.detector)
        return [(name, alarm) for name, detector in detectors for alarm in detector.take_news()]

    def _start_anew(self, name: str) -> None:
        """Counts of sets and of single labels can't be turned into each other."""
        before = self.models[name]
        self.models[name] = Model(self.spec.of(name), first_number=before.next_number)
        self.models[name].close(self._budget.is_exceeded)
        self.contest.forget(name)
        if not before.is_empty:
            text = "--multi-label has changed, so its counts and its baseline start anew"
            self._warnings.append(f"{_listed([name])}: {text}")

    def _feed_in_turns(
        self, batches: Sequence[Events], now: float | None, reached: float, end: float
    ) -> None:
        """Count events, and stop for a review of the models wherever a newcomer calls for one.

        Labels and repeats ask for no place. They follow the other events by their times.
        """
        ready, followers = [], [events for events in batches if not _asks_for_places(events)]
        for events in filter(_asks_for_places, batches):
            while review := self._next_review(events):
                row, cause, time, places = review
                ready.append(self._admitted(events.take(slice(row))))
                ends = [int(self._sweeps.clock(each).searchsorted(time)) for each in followers]
                ready += map(Events.take, followers, map(slice, ends))
                followers = [
                    each.take(slice(at, None)) for each, at in zip(followers, ends, strict=True)
                ]
                self._feed(ready, now, min(reached, time), min(end, time))
                self._evict(cause, time, places)
                ready, events = [], events.take(slice(row, None))
            ready.append(self._admitted(events))
        self._feed([*ready, *followers], now, reached, end)

    def _feed(
        self, batches: Sequence[Events], now: float | None, reached: float, end: float
    ) -> None:
        """With `--retire-after`, `end` is the watermark after these events."""
        self._abstentions.add(_of_kind(Kind.ABSTENTIONS, batches))
        sides: dict[str, list[Events]] = {}
        for kind in (Kind.PREDICTIONS, Kind.PAIRS, Kind.LABELS):
            for events in _of_kind(kind, batches):
                if events.route.join is None:
                    self._count_whole(events, now)
                else:
                    sides.setdefault(events.route.join, []).extend(self._with_challengers(events))
        for name, own in sides.items():
            for changes in self.joins.joiners[name].add(own, self._watermark(name, reached)):
                self._apply(self.joins.joiners[name], changes, now, end)
        self.contest.trim()
        for name, times in self._abstentions.take_rest():
            if model := self.models.get(name):
                model.add_abstentions(times)

    @property
    def _kept_models(self) -> set[str]:
        return {*self.spec.named, *self.held_models}

    def _watermark(self, join: str, time: float) -> float:
        return -math.inf if join in self.held_joins else time

    def _expire(
        self,
        join: Joiner,
        time: float,
        now: float | None,
        stored_before: float,
        is_patient: Callable[[], bool],
    ) -> bool:
        """Tells whether all default labels up to this time are given."""
        for changes in join.add([], time):
            self._apply(join, changes, now, -math.inf)
            if not is_patient():
                return False
        while join.expire(time, stored_before) and is_patient():
            pass
        join.make_room()
        return True

    def _count_whole(self, events: Events, now: float | None) -> None:
        """Events that need no join, with their second predictions."""
        are_pairs, is_plain = events.kind is Kind.PAIRS, not events.route.has_predictions
        self.has_predictions |= is_plain and not are_pairs
        are_outputs = not are_pairs or (is_plain and not self.has_predictions)
        rivals = rivals_in(events)
        are_repeats = are_pairs and not is_plain
        arrival = Arrival(
            now, True, are_repeats, counts_abstentions=events.route.counts_abstentions
        )
        for own in (events, rivals.challengers) if rivals else (events,):
            self._count(own, arrival, are_outputs)
            if are_pairs:
                self.contest.add_pairs(own)
        if rivals and are_pairs:
            self.contest.add_rivals(rivals)

    def _with_challengers(self, events: Events) -> list[Events]:
        """A join pairs a second prediction as it does any other model's of the same id."""
        if not (rivals := rivals_in(events)):
            return [events]
        for code, _ in groups(rivals.champions.model):
            names = rivals.champions.models[code], rivals.challengers.models[code]
            if all(map(self.admit, names)):
                self.contest.tie(*names)
        return [events, rivals.challengers]

    def _apply(self, join: Joiner, changes: Changes, now: float | None, end: float) -> None:
        """Pairs that have their predictions' times don't tell when they came: by `end`, then."""
        in_order = not join.spec.at_prediction
        routes = (own for own in self.spec.routes if self.joins.joiners.get(own.join or "") is join)
        arrival = Arrival(
            now, in_order, counts_abstentions=all(own.counts_abstentions for own in routes)
        )
        seen = -math.inf if in_order else end
        for events in (changes.predictions, changes.pairs, changes.labelled):
            are_new = events is changes.predictions
            self._count(events, arrival._replace(are_repeats=not are_new), are_new, seen)
        self.add_samples(changes.samples)
        before, after, numbers, made = changes.corrections
        for code, rows in groups(before.model):
            if model := self.models.get(before.models[code]):
                model.correct(before.take(rows), after.take(rows), numbers[rows])
        self.contest.add_pairs(replace(changes.pairs, time=changes.made))
        self.contest.add_pairs(replace(before, time=made), -1, numbers)
        self.contest.add_pairs(replace(after, time=made), 1, numbers)
        self.contest.add_couples(changes.couples)

    def _count(
        self, events: Events, arrival: Arrival, are_outputs: bool, seen: float = -math.inf
    ) -> None:
        """`are_outputs` tells whether their predictions are new."""
        if not len(events):
            return
        clock = self._sweeps.clock(events, seen)
        if not (self.spec.has_versions and any("@" in name for name in events.models)):
            self._count_by_model(events, arrival, are_outputs, clock)
            return
        stages: list[Stage] = ["outputs"] if are_outputs else []
        stages += ["pairs"] if events.kind is Kind.PAIRS else []
        for rows in versions.in_turns(events, stages, self.models, self.admit):
            self._count_by_model(events.take(rows), arrival, are_outputs, clock[rows])

    def _count_by_model(
        self, events: Events, arrival: Arrival, are_outputs: bool, clock: Floats
    ) -> None:
        for name, own, rows in events.by_model():
            if not (model := self.admit(name)):
                if _is_new(events):
                    self._refuse(name, len(own))
                continue
            abstentions = self._abstentions.take(name, own) if are_outputs else None
            arrival = arrival._replace(
                abstentions=abstentions, needs_exact_times=bool(self.spec.retire_after)
            )
            model.add(own, arrival, clock[rows])
        self._keep_budget()

    def _next_review(self, events: Events) -> tuple[int, Cause, float, int] | None:
        """Give places to new models and their challengers, up to the first that calls for a review.

        This tells that event's row, the cause, the watermark, and how many places it needs.
        """
        if not (new := self._admission.lacking(events.model, events.models)):
            return None
        clock = self._sweeps.clock(events)
        for row in np.flatnonzero(np.isin(events.model, new)).tolist():
            names = [events.models[events.model.item(row)]]
            if events.challenger is not None and events.challenger.item(row) >= 0:
                names.append(challenger_of(names[0], events.route))
            if cause := self._wait(names[0], clock.item(row), len(names), 1):
                return row, cause, clock.item(row), len(names)
            for name in names:
                self._admission.admit(name)
        return None

    def _wait(self, name: str, now: float, places: int, events: int) -> Cause | None:
        """Put a model on the waitlist if it finds no place. If a review is due, tell why."""
        admission = self._admission
        if name in admission.admitted or admission.free >= places or not self.spec.evicts_models:
            return None
        is_version = self.spec.has_versions and bool(name_and_version(name)[1])
        return self._waitlist.add(name, now, events, is_version)

    def _evict(self, cause: Cause, now: float, places: int) -> None:
        """Evict the junk, and as many of the models that are gone as it takes to free `places`."""
        junk, gone = victims(
            self.models, self._kept_models, self.contest, self._waitlist, cause, now
        )
        self._drop(junk)
        for model in self.models.values() if self._budget.is_exceeded else ():
            model.make_room(now, evicts_rare=cause == "frequent")
        self._keep_budget()
        while gone and self._admission.free < places:
            junk.append(gone.pop(0))
            self._drop(junk[-1:])
            self._keep_budget()
            self._waitlist.next_review = now
        if junk and self._waitlist.note_eviction(now):
            self._warnings.append(
                f"{_listed(junk)}: evicted as junk or gone, to make room; more may follow"
            )

    def _admitted(self, events: Events) -> Events:
        """Refuse the events whose models have found no place."""
        if not (lacking := self._admission.lacking(events.model, events.models)):
            return events
        is_refused = np.isin(events.model, lacking)
        for code, count in Counter(events.model[is_refused].tolist()).items():
            self._refuse(events.models[code], count)
        return events.take(~is_refused)

    def _refuse(self, model: str, events: int) -> None:
        self.rejected["too_many_models"] += events
        self._refused[model] += events
        if not self._has_told_of_refusal:
            self._has_told_of_refusal = True
            self._warnings.append(f"the model {self._admission.why_not(model)}")

    def _next_number(self, name: str) -> int:
        """A pair that finds no place gets a number that no correction reaches."""
        return model.next_number if (model := self.admit(name)) else -(2**40)

    def _sweep(self, time: float) -> None:
        """Move the clock on, and free the places that are due."""
        if (now := self._sweeps.move(time)) is None:
            return
        since = now - self._sweeps.after
        unseen = [name for name, model in self.models.items() if model.last_seen <= since]
        if gone := [name for name in unseen if name not in self._kept_models]:
            self._warnings.append(f"{_listed(gone)}: dropped, after no event for --retire-after")
            self._has_told_of_refusal = False
            self._drop(gone)
        sightings = [model.retire(since, now) for model in self.models.values()]
        self._sweeps.plan(min(sightings, default=math.inf))

    def _drop(self, names: Collection[str]) -> None:
        """Forget these models. Their entries in a join stay until they expire."""
        for name in names:
            self._first_number = max(self._first_number, self.models.pop(name).next_number)
            self.contest.forget(name)
        self._admission.admitted = set(self.models)
        self.names.configure(self.models, self.spec.default.labels.is_exact)
        self.joins.keep_only(self.models)
        self.contest.arrange()

    def _keep_budget(self) -> None:
        self._warnings += self._budget.enforce(self.models, self.spec.budget)
        self.joins.share_out(self._budget.spare)
        if self._admission.is_closed != self._budget.is_exceeded:
            self._admission.is_closed = self._budget.is_exceeded
            for model in self.models.values():
                model.close(self._budget.is_exceeded)


def _listed(models: Sequence[str]) -> str:
    if len(models) == 1:
        return f"model {quote(models[0])}"
    more = f" and {len(models) - _MODELS_SHOWN} more" if len(models) > _MODELS_SHOWN else ""
    return f"models {', '.join(map(quote, models[:_MODELS_SHOWN]))}{more}"


def _is_new(events: Events) -> bool:
    """Tell whether they haven't come before as another kind, so that none is refused twice."""
    is_repeat = events.kind is Kind.PAIRS and events.route.allows_unlabelled
    return not is_repeat and events.kind is not Kind.LABELLED


def _asks_for_places(events: Events) -> bool:
    return events.kind in (Kind.PREDICTIONS, Kind.PAIRS) and _is_new(events)


def _of_kind(kind: Kind, batches: Sequence[Events]) -> Iterator[Events]:
    return coalesce(events for events in batches if events.kind is kind)
