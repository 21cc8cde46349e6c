"""The models of an engine, and the limits that decide which of them are created and kept.

`--max-models` limits their number, `--max-state-size` their memory, and `--retire-after` the time
that one may go without an event. Eviction goes by the *watermark*, the event time that the stream
has reached, so a replay evicts the same models as live traffic. A *junk* model has had hardly any
events, and one that is *gone* has long been silent or was replaced by a newer version. A
*challenger* is compared with its *champion*, and a *baseline* has a model's normal error rates.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import compress

import numpy as np

from streameval.arrays import Floats
from streameval.drift.snapshot import active
from streameval.engine.comparisons import Comparisons
from streameval.engine.eviction.policy import Cause, Sightings, Waitlist
from streameval.engine.model import Model
from streameval.engine.spec import EngineSpec
from streameval.engine.versions import judge_days, superseded
from streameval.errors import quote
from streameval.events.events import Events
from streameval.events.models import ModelNames, challenger_of, name_and_version
from streameval.events.times import running_watermark
from streameval.events.validation import ModelLimit
from streameval.join.joiner import Joins

_MODELS_SHOWN = 3
#: As shares of the memory budget: below `_ROOM` new names are let in again, and above `_OVERRUN`
#: confusion matrices and segments' details are dropped.
_ROOM, _OVERRUN = 0.9, 1.25
#: An idle model or name is evicted late by at most this share of `--retire-after`.
_IDLE_SLACK = 0.05
#: A history that takes less is not shortened. That one was is logged at most once in so long.
_SMALL_HISTORY_BYTES, _WARNING_SECONDS = 100_000, 86_400


class ModelRegistry:
    """Creates a model for each new name, and refuses or evicts models to stay within the limits.

    `Engine` extends it with the counting of events.
    """

    def __init__(self, spec: EngineSpec) -> None:
        self.spec = spec
        self.models: dict[str, Model] = {}
        #: Maps variant spellings of a model's name to that model.
        self.names = ModelNames()
        #: The number of invalid or refused events, by reason.
        self.rejected: Counter[str] = Counter()
        self.joins = Joins()
        self.comparisons = Comparisons(self.models)
        #: The models of topics that can't be read for now. They are never evicted.
        self.held_models: Collection[str] = ()
        #: The limit is closed to new models for as long as the state is over its memory budget.
        self._limit = ModelLimit(spec.max_models)
        self._waitlist = Waitlist()
        #: The furthest that the watermark has been. A late event counts as seen at that time.
        self._watermark = self._next_idle_check = self._next_history_warning = -math.inf
        #: The bytes of the budget that the models leave for the joins' caches.
        self._spare_bytes = math.inf
        #: The size after the last `_shrink`, which runs again only once the state has grown by 5%.
        self._shrunk_to = 0.0
        #: A new model numbers its labelled events from here, past those of all evicted models.
        self._first_number = 0
        self._warnings: list[str] = []
        self._refused: Counter[str] = Counter()
        self._has_warned_of_refusal = False

    def has_events(self, model: str) -> bool:
        return model in self.models and not self.models[model].is_empty

    def has_predicted(self, label: str) -> bool:
        return any(model.has_predicted(label) for model in self.models.values())

    def model(self, name: str) -> Model:
        """Return the model of this name. A new one is created whatever the limits say."""
        if name not in self.models:
            self._put(name, Model(self.spec.of(name), first_number=self._first_number))
            if self.spec.has_versions and name_and_version(name)[1]:
                self.models[name].may_inherit = {"pairs", "outputs"}
            self._limit.admitted.add(name)
            self.comparisons.update_champions()
        return self.models[name]

    def admit(self, name: str) -> Model | None:
        """Return the model of this name, or None if it is new and a limit has been reached."""
        return self.model(name) if self._limit.admit(name) else None

    def reconfigure(self, spec: EngineSpec, now: float) -> None:
        """Go on under other settings. What still applies is kept, and warnings tell the rest."""
        self.spec = spec
        judge_days(self.models, spec.has_versions)  # After a restart, their alarms are yet unknown.
        for name, model in self.models.items():
            if model.spec.labels.multi_label != spec.of(name).labels.multi_label:
                # Counts of sets and of single labels can't be turned into each other.
                self._put(name, Model(spec.of(name), first_number=model.next_number))
                self.comparisons.forget(name)
                if not model.is_empty:
                    text = "--multi-label has changed, so its counts and its baseline start anew"
                    self._warnings.append(_about([name], text))
            elif model.reconfigure(spec.of(name), now):
                self.comparisons.forget(name)
        self.comparisons.configure(spec)
        for name in spec.named:
            self.model(name)
        if len(self.models) > spec.max_models and self.models.keys() != spec.named.keys():
            self._warnings.append(
                f"there are {len(self.models)} models, and --max-models is {spec.max_models}. "
                "They are all kept and counted, and no new model gets in"
            )
        self._limit.places = spec.max_models
        self._limit.admitted = set(self.models)
        self.names.configure(self.models, spec.default.labels.is_exact)
        self._next_idle_check = -math.inf
        self._enforce_budget()

    def take_warnings(self) -> list[str]:
        """Return what the user should be told and has not been yet."""
        warnings, self._warnings = self._warnings, []
        concerned: dict[str, list[str]] = {}
        for name, model in self.models.items():
            for text in model.take_warnings():
                concerned.setdefault(text, []).append(name)
        return warnings + [_about(names, text) for text, names in concerned.items()]

    def take_refused(self) -> Counter[str]:
        """Return by model how many valid events a limit has refused since the last call."""
        refused, self._refused = self._refused, Counter()
        return refused

    def _put(self, name: str, model: Model) -> None:
        self.models[name] = model
        model.close(self._limit.is_closed)

    def _drop(self, names: Collection[str]) -> None:
        """Forget these models. Their entries in a join stay until they expire."""
        for name in names:
            self._first_number = max(self._first_number, self.models.pop(name).next_number)
            self.comparisons.forget(name)
        self._limit.admitted = set(self.models)
        self.names.configure(self.models, self.spec.default.labels.is_exact)
        self.joins.keep_only(self.models)
        self.comparisons.update_champions()

    def _refuse(self, model: str, events: int) -> None:
        self.rejected["too_many_models"] += events
        self._refused[model] += events
        if not self._has_warned_of_refusal:
            self._has_warned_of_refusal = True
            self._warnings.append(f"the model {self._limit.why_not(model)}")

    def _watermarks(self, events: Events, at_least: float = -math.inf) -> Floats:
        """Return the watermark at each of these events."""
        return running_watermark(events.time, max(self._watermark, at_least))

    def _admit_until_eviction(self, events: Events) -> tuple[int, Cause, float, int] | None:
        """Admit new models and their challengers, up to the first that calls for an eviction.

        Return that event's row, the cause, the watermark there, and how many models it brings.
        """
        if not (new := self._limit.lacking(events.model, events.models)):
            return None
        watermarks = self._watermarks(events)
        rows = np.flatnonzero(np.isin(events.model, new))
        kinds, most = 2 * events.model[rows].astype(np.int64), len(new)
        if events.challenger is not None:
            kinds, most = kinds + (events.challenger[rows] >= 0), 2 * len(new)
        if most <= self._limit.free:  # All fit, so only the first event of each kind matters.
            rows = np.sort(rows[np.unique(kinds, return_index=True)[1]])
        for row in rows.tolist():
            names = [events.models[events.model.item(row)]]
            if events.challenger is not None and events.challenger.item(row) >= 0:
                names.append(challenger_of(names[0], events.route))
            if cause := self._add_to_waitlist(names[0], watermarks.item(row), len(names), 1):
                return row, cause, watermarks.item(row), len(names)
            for name in names:
                self._limit.admit(name)
        return None

    def _without_refused(self, events: Events) -> Events:
        if not (refused := self._limit.lacking(events.model, events.models)):
            return events
        is_refused = np.isin(events.model, refused)
        for code, count in Counter(events.model[is_refused].tolist()).items():
            self._refuse(events.models[code], count)
        return events.take(~is_refused)

    def _add_to_waitlist(self, name: str, now: float, needed: int, events: int) -> Cause | None:
        """Note a new model if `needed` more don't fit. If that calls for an eviction, say why."""
        limit = self._limit
        if name in limit.admitted or limit.free >= needed or not self.spec.evicts_models:
            return None
        is_version = self.spec.has_versions and bool(name_and_version(name)[1])
        return self._waitlist.add(name, now, events, is_version)

    def _evict(self, cause: Cause, now: float, needed: int) -> None:
        """Evict the junk, and then models that are gone until `needed` new ones fit."""
        evicted, gone = self._victims(cause, now)
        self._drop(evicted)
        for model in self.models.values() if self._limit.is_closed else ():
            model.make_room(now, evicts_rare=cause == "frequent")
        self._enforce_budget()
        while gone and self._limit.free < needed:
            evicted.append(gone.pop(0))
            self._drop(evicted[-1:])
            self._enforce_budget()
            self._waitlist.next_review = now
        if evicted and self._waitlist.note_eviction(now):
            text = "evicted as junk or gone, to make room; more may follow"
            self._warnings.append(_about(evicted, text))

    def _victims(self, cause: Cause, now: float) -> tuple[list[str], list[str]]:
        """Return the junk models, and the others that are gone, the longest gone first.

        A model stays if the settings name it, if it has an open alarm, or if one that stays is
        compared with it or uses its baseline.
        """
        models = self.models
        sightings = {name: model.sightings() for name, model in models.items()}
        seen = Sightings(*np.array([*sightings.values()]).reshape(-1, 3).T)
        is_rare, is_victim = seen.are_rare(), self._waitlist.review(cause, seen, now)
        junk = list(compress(models, is_victim & is_rare))
        if cause == "version":
            junk = [name for name in junk if name_and_version(name)[1]]
        gone = set(compress(models, is_victim & ~is_rare))
        gone |= superseded(models, dict(compress(sightings.items(), ~is_rare)))
        kept, champions = {*self.spec.named, *self.held_models}, self.comparisons.champions()
        for name, model in models.items():
            drift = model.detector.snapshot() if model.detector else None
            if self.comparisons.is_champion(name) or (drift and active(drift.every_alarm)):
                kept.add(name)
            if name in kept or not (name in gone or name in junk):
                kept |= {champions.get(name, ""), (drift and drift.inherited_from) or ""}
        by_age = sorted(zip(seen.last.tolist(), seen.events.tolist(), models, strict=True))
        junk = [name for name in junk if name not in kept]
        return junk, [name for *_, name in by_age if name in gone and name not in kept]

    def _evict_idle(self, watermark: float) -> None:
        """Raise the watermark, and evict what has had no event for `--retire-after`."""
        watermark = self._watermark = max(self._watermark, watermark)
        after = self.spec.retire_after or math.inf
        if after == math.inf or watermark == -math.inf or watermark < self._next_idle_check:
            return
        # Checks fall on the multiples of a power of two, since those are exact.
        period = 2.0 ** math.floor(math.log2(after * _IDLE_SLACK))
        now = period * math.floor(watermark / period)
        since = now - after
        kept = {*self.spec.named, *self.held_models}
        idle = [name for name, model in self.models.items() if model.last_seen <= since]
        if idle := [name for name in idle if name not in kept]:
            self._warnings.append(_about(idle, "dropped, after no event for --retire-after"))
            self._has_warned_of_refusal = False
            self._drop(idle)
        oldest = min([watermark, *(model.evict_idle(since, now) for model in self.models.values())])
        self._next_idle_check = max(period * math.ceil((oldest + after) / period), now + period)

    def _enforce_budget(self) -> None:
        """Let in no new model, class or segment value while the state is over its budget."""
        budget, was_over = self.spec.budget, self._limit.is_closed
        size = self._nbytes() if budget < math.inf else 0
        if size > budget:
            size = self._shorten_histories(size)
        if size > max(budget, 1.05 * self._shrunk_to):
            self._shrink()
            size = self._shrunk_to = self._nbytes()
        if not was_over and size > budget:
            self._limit.is_closed = True
            largest = max(self.models, key=lambda name: self.models[name].nbytes)
            self._warnings.append(
                f"the state takes {size / 1e6:,.1f} MB, past --max-state-size; the largest "
                f"model is {quote(largest)}. New models are refused, and new classes and segment "
                "values fold, unless there is junk to evict; raise --max-state-size"
            )
        elif was_over and size < _ROOM * budget:
            self._limit.is_closed, self._shrunk_to = False, 0
            self._warnings.append("the state fits --max-state-size again, so new names get places")
        self._spare_bytes = 0 if self._limit.is_closed else budget - size
        if self.joins.joiners:
            self.joins.limit_caches(self._spare_bytes)
        if self._limit.is_closed != was_over:
            for model in self.models.values():
                model.close(self._limit.is_closed)

    def _shrink(self) -> None:
        """Pack all tables. If still far over budget, drop the details of the largest models too."""
        for model in self.models.values():
            model.shrink(drops_details=False)
        size = self._nbytes()
        for name, model in sorted(self.models.items(), key=lambda item: -item[1].nbytes):
            if size <= _OVERRUN * self.spec.budget:
                break
            before = model.nbytes
            model.shrink(drops_details=True)
            size -= before - model.nbytes
            if model.nbytes < before:
                self._warnings.append(
                    f"model {quote(name)}: the state is far past --max-state-size, so its "
                    "matrices and its segments' details are dropped"
                )

    def _shorten_histories(self, size: int) -> int:
        """Shorten the largest histories until the state of this size fits. Return its new size."""
        models, shortened = dict(self.models), dict[str, None]()
        while models and size > _ROOM * self.spec.budget:
            name = max(models, key=lambda name: models[name].history_bytes)
            if (before := models[name].history_bytes) < _SMALL_HISTORY_BYTES:
                break
            models[name].shorten_history()
            shortened[name], saved = None, before - models[name].history_bytes
            size -= saved
            if saved < before / 10:  # What is left can't be shortened.
                del models[name]
        if shortened and self._watermark >= self._next_history_warning:
            self._next_history_warning = self._watermark + _WARNING_SECONDS
            text = "the oldest part of the history is dropped, to fit --max-state-size"
            self._warnings.append(_about(list(shortened), text))
        return size

    def _nbytes(self) -> int:
        return sum(model.nbytes for model in self.models.values())


def _about(models: Sequence[str], text: str) -> str:
    shown = ", ".join(map(quote, models[:_MODELS_SHOWN]))
    more = f" and {len(models) - _MODELS_SHOWN} more" if len(models) > _MODELS_SHOWN else ""
    return f"{'model' if len(models) == 1 else 'models'} {shown}{more}: {text}"
