"""Decides which models are compared with which, and passes their events to those comparisons.

A *challenger* is a model that may replace another, its *champion*. The two are compared on *paired*
events where both have predicted the same ones, and otherwise by their *series*: outcomes summed by
*step*, a span of time. They are *tied* if each event carries both predictions. A *pair* is one
model's labelled prediction, numbered in order of arrival. The statistics are in `releases`.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TypedDict

import numpy as np

from streameval.arrays import Ints, groups
from streameval.caveat import Caveat
from streameval.counts.classes import ClassIndex
from streameval.engine.model import Model, Slice
from streameval.engine.spec import EngineSpec
from streameval.engine.versions import versions_of
from streameval.errors import quote
from streameval.events.events import Events, PairedPredictions
from streameval.events.labels import MISSING
from streameval.events.models import name_and_version, versioned
from streameval.join.joiner import Changes
from streameval.parts import Part
from streameval.releases.evidence import VerdictSums
from streameval.releases.outcomes import Outcomes
from streameval.releases.paired import NONE_PAIRED, Paired
from streameval.releases.state import BothSeries, ComparisonState
from streameval.releases.unpaired import NO_CELLS, ComparisonSeries, StepSpec
from streameval.releases.verdict import COST, Comparison, Criteria, LazyComparison, named_class

#: In the service, a champion is called unknown once a challenger has had this many events.
_PATIENCE = 100
_MODELS_SHOWN = 5


class SavedComparisons(TypedDict):
    """A checkpoint's step length, each model's series (`tracks`), and each comparison (`duels`)."""

    step: float | None
    tracks: dict[str, Part[ComparisonSeries]]
    duels: dict[str, Part[ComparisonState]]


class Comparisons:
    """All comparisons among `models`, which is the engine's dictionary and changes with it."""

    def __init__(self, models: Mapping[str, Model]) -> None:
        self._models, self._steps = models, StepSpec()
        #: The models and versions that the settings name as a champion.
        self._named: set[str] = set()
        #: The steps of each model that is, or may come to be, in an unpaired comparison.
        self.series: dict[str, ComparisonSeries] = {}
        #: By challenger: its comparison, and its cached result with its inputs' change tokens.
        self._states: dict[str, ComparisonState] = {}
        self._results: dict[str, tuple[list[object], LazyComparison]] = {}

    def configure(self, spec: EngineSpec) -> None:
        if spec.steps.length != self._steps.length:
            self._close_steps(lambda series: series.starts[-1] if len(series.starts) else None)
        self._steps = spec.steps
        self._named = {model_spec.champion for model_spec in spec.every if model_spec.champion}
        self._results.clear()
        self.update_champions()

    def update_champions(self) -> None:
        """Start and end comparisons, after models have come or gone, or changed their settings."""
        if not (self._named or self._states or self.series):
            return
        models = self._models
        self.series = {
            name: self.series.get(name) or ComparisonSeries.empty(model.next_number)
            for name, model in models.items()
            if model.spec.champion or self.is_champion(name)
        }
        before, self._states = self._states, {}
        for name in models:
            champion = next(self._candidates(name), name)
            state = before.get(name)
            if state and state.champion in models and (state.is_tied or state.champion == champion):
                new = self._new_state(state.champion, name)
                if state.fingerprints != new.fingerprints:  # earlier pairs can't be corrected
                    state = replace(state, since=new.since, fingerprints=new.fingerprints)
                self._states[name] = state
            elif champion != name:
                self._states[name] = self._new_state(champion, name)

    def forget(self, name: str) -> None:
        """Drop all that is known of a model. Call `update_champions` afterwards."""
        self.series.pop(name, None)
        states = self._states.items()
        self._states = {key: state for key, state in states if name not in (key, state.champion)}

    def take_over(self, other: "Comparisons", names: Collection[str]) -> None:
        """Move these models' comparisons here. Call `update_champions` afterwards."""
        self.series |= {name: series for name, series in other.series.items() if name in names}
        for name, state in other._states.items():
            if name in names and state.champion in names:
                self._states[name] = state
        for name in names:
            other.forget(name)

    def is_champion(self, model: str) -> bool:
        """Return whether the settings name this model, or its version, as a champion."""
        return not self._named.isdisjoint((model, name_and_version(model)[1]))

    def champions(self) -> dict[str, str]:
        """Return the champion of each challenger."""
        return {name: state.champion for name, state in self._states.items()}

    def tie(self, champion: str, challenger: str) -> ComparisonState:
        """Return the comparison of a challenger that is a second prediction in the same events."""
        state = self._states.get(challenger)
        if not (state and state.is_tied):
            state = self._states[challenger] = self._new_state(champion, challenger, is_tied=True)
        return state

    def add_second_predictions(self, both: PairedPredictions) -> None:
        """Compare the two predictions of labelled events, after both models have counted them."""
        models = self._models
        for names, sums in paired(both, lambda n: models[n].classes if n in models else None):
            self.tie(*names).add(sums)

    def add_join_output(self, changes: Changes) -> None:
        """Add a join's new pairs, its corrections, and the ids that two models have predicted."""
        if self.series:
            self.add_pairs(replace(changes.pairs, time=changes.predicted_at))
            for before, after, numbers, predicted_at in changes.corrections:
                self.add_pairs(replace(before, time=predicted_at), -1, numbers)
                self.add_pairs(replace(after, time=predicted_at), 1, numbers)
        totals: dict[str, Paired] = {}
        for name, sign, their_pairs, our_pairs, their_numbers, our_numbers in changes.comparisons:
            if state := self._states.get(name):
                their_first, our_first = state.since
                rows = np.flatnonzero((their_numbers >= their_first) | (our_numbers >= our_first))
                theirs = Outcomes.of(their_pairs.take(rows), self._models[state.champion].classes)
                ours = Outcomes.of(our_pairs.take(rows), self._models[name].classes)
                totals[name] = totals.get(name, NONE_PAIRED).plus(Paired.of(theirs, ours), sign)
        for name, total in totals.items():
            self._states[name].add(total)

    def add_pairs(self, pairs: Events, sign: int = 1, numbers: Ints | None = None) -> None:
        """Add labelled events, timed by their predictions, to their models' series.

        A correction passes the pairs' `numbers`, and `sign` -1 for the old pairs or 1 for the new.
        """
        for name, of_model, rows in pairs.by_model():
            if series := self.series.get(name):
                model = self._models[name]
                if numbers is not None:
                    first = max(series.since, model.correctable_from)
                    of_model = of_model.take(numbers[rows] >= first)
                outcomes = Outcomes.of(of_model, model.classes)
                series.add(self._steps, of_model.time, outcomes, sign)

    def add_slices(self, name: str, classes: Sequence[str], slices: Sequence[Slice]) -> None:
        """Add a worker's counts, whose indices stand for these classes, to a model's series."""
        if name in self.series and (slices := [part for part in slices if part.counts.pairs]):
            times, index = (
                np.array([part.times.start for part in slices]),
                self._models[name].classes,
            )
            counts, names = [part.counts for part in slices], list(map(index.identity, classes))
            self.series[name].add_counts(self._steps, times, counts, names)

    def close_old_steps(self) -> None:
        """Bound the length of the series. Call this only when all models have got equally far."""
        self._close_steps(lambda series: series.due_to_close(self._steps))

    def merge(self, other: "Comparisons", renamed: Callable[[str], str]) -> None:
        """Add another engine's comparisons, after its models have been merged into these."""
        for name, theirs in other._states.items():
            ours, champion = renamed(name), renamed(theirs.champion)
            if theirs.is_tied and {ours, champion} <= self._models.keys():
                self.tie(champion, ours)
            if (state := self._states.get(ours)) and state.champion == champion:
                state.add(theirs.paired)
                if their_series := other._series_of(name):
                    # Both close their steps up to the same time, so that none counts twice.
                    until = max(state.folded_until, theirs.folded_until)
                    empty = ComparisonSeries.empty(0)
                    state.close_steps(self._steps, self._series_of(ours) or (empty, empty), until)
                    closed = replace(theirs)
                    closed.close_steps(self._steps, their_series, until)
                    state.add_closed(closed.folded, closed.folded_cells)
        for name, more in other.series.items():
            if series := self.series.get(renamed(name)):
                events = series.events + more.events
                series.add_sums(self._steps, more.starts, more.sums, more.cells)
                series.events = events

    def comparison(self, name: str) -> Comparison | None:
        """Return how a model does against its champion, if it has one."""
        return frozen.result if (frozen := self.frozen(name)) else None

    def frozen(self, name: str) -> LazyComparison | None:
        """Freeze a model's comparison for a snapshot, which takes far less time than judging it."""
        if not (state := self._states.get(name)):
            return None
        both, model = self._series_of(name), self._models[name]
        versions = [model.classes.version, state.version, *(each.version for each in both or ())]
        cached_versions, result = self._results.get(name, ([None], None))
        if cached_versions != versions:
            known = result.criteria.names if result and cached_versions[0] is versions[0] else {}
            tables = state.paired.cells, *state.folded_cells, *(each.cells for each in both or ())
            criteria = _criteria(model, {n for cells in tables for n in cells.classes}, known)
            both = both and (replace(both[0]), replace(both[1]))
            evidence = partial(replace(state).evidence, self._steps, both)
            result = LazyComparison(state.champion, evidence, criteria)
            self._results[name] = versions, result
        return result

    def unknown_champions(self, is_final: bool) -> Iterator[Caveat]:
        """Report each `--champion` that names no model. A service first waits for some events."""
        models = {name: model for name, model in self._models.items() if self._named}
        seen = [name for name, model in models.items() if not model.is_empty]
        found = {*seen, *(name_and_version(name)[1] for name in seen)}
        # Alerts leave out the versions that have stopped, so one that serves gets the warning.
        stopped = {name for name, version in versions_of(models).items() if not version.is_serving}
        for name in sorted(seen, key=stopped.__contains__):
            wanted, has_waited = models[name].spec.champion, models[name].events >= _PATIENCE
            if wanted and wanted not in found and (is_final or has_waited):
                found.add(wanted)
                shown = ", ".join(map(quote, sorted(seen)[:_MODELS_SHOWN]))
                more = " and others" if len(seen) > _MODELS_SHOWN else ""
                yield Caveat(
                    "unknown_champion",
                    f"--champion {quote(wanted)} names no model that has had an event, so nothing "
                    f"is compared; name one of {shown}{more}, or check --version-field",
                    name,
                )

    def dump(self) -> SavedComparisons:
        return {
            "step": self._steps.length,
            "tracks": {n: Part(s.version, partial(replace, s)) for n, s in self.series.items()},
            "duels": {n: Part(s.version, partial(replace, s)) for n, s in self._states.items()},
        }

    def load(self, saved: SavedComparisons) -> None:
        self._steps = self._steps._replace(length=saved["step"] or self._steps.length)
        self.series = {name: part.read() for name, part in saved["tracks"].items()}
        self._states = {name: part.read() for name, part in saved["duels"].items()}

    def _candidates(self, challenger: str) -> Iterator[str]:
        """Yield the models that a challenger's `--champion` may mean, by version or full name."""
        if wanted := self._models[challenger].spec.champion:
            version = versioned(name_and_version(challenger)[0], wanted)
            yield from (name for name in (version, wanted) if name in self._models)

    def _new_state(self, champion: str, challenger: str, is_tied: bool = False) -> ComparisonState:
        theirs, ours = self._models[champion], self._models[challenger]
        earlier: tuple[float, float] = 0, 0
        if champion in self.series and challenger in self.series:
            earlier = self.series[champion].events, self.series[challenger].events
        return ComparisonState(
            champion,
            is_tied,
            since=(theirs.next_number, ours.next_number),
            fingerprints=(theirs.fingerprint, ours.fingerprint),
            earlier=earlier,
            paired=NONE_PAIRED,
            folded=np.zeros(len(VerdictSums._fields)),
            folded_cells=(NO_CELLS, NO_CELLS),
            folded_until=-math.inf,
        )

    def _series_of(self, challenger: str) -> BothSeries | None:
        state = self._states[challenger]
        return None if state.is_tied else (self.series[state.champion], self.series[challenger])

    def _close_steps(self, last_to_close: Callable[[ComparisonSeries], float | None]) -> None:
        """Add each model's oldest steps to its comparisons' totals, and then drop them."""
        for model, series in self.series.items():
            if (until := last_to_close(series)) is not None:
                for name, state in self._states.items():
                    if model in (name, state.champion) and (both := self._series_of(name)):
                        state.close_steps(self._steps, both, float(until))
                series.drop(float(until))


def _criteria(model: Model, labels: set[str], known: Mapping[str, str]) -> Criteria:
    """Collect a challenger's settings, with the class that it takes each of `labels` for.

    `known` has those classes for the labels that were looked up before.
    """
    spec, index, costs = model.spec, model.classes, model.spec.index.costs

    def name_of(label: str) -> str:
        if label == spec.labels.unnamed_key and costs and costs.negative:
            label = costs.negative
        found = None if label == MISSING else index.find(label)
        return index.identity(label) if found is None else index.name(found)

    labels = labels.union(named_class(spec.compare_by), costs.classes if costs else ())
    names = {**known, **{label: name_of(label) for label in labels - known.keys()}}
    cells = costs.cells.items() if costs else ()
    prices = {(names[truth], names[prediction]): price for (truth, prediction), price in cells}
    compare_by = spec.compare_by or (COST if costs else None)
    return Criteria(spec.confidence_level, compare_by, prices, spec.labels.multi_label, names)


def paired(
    both: PairedPredictions, index_of: Callable[[str], ClassIndex | None]
) -> Iterator[tuple[tuple[str, str], Paired]]:
    """Yield the names of each champion and challenger that have an index, and their paired sums."""
    for code, rows in groups(both.champions.model):
        names = both.champions.models[code], both.challengers.models[code]
        theirs, ours = map(index_of, names)
        if theirs and ours:
            champion = Outcomes.of(both.champions.take(rows), theirs)
            yield names, Paired.of(champion, Outcomes.of(both.challengers.take(rows), ours))
