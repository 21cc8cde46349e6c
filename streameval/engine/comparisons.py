"""Decides which models are compared with which, and passes their events to those comparisons.

A *challenger* is a model that may replace another, its *champion*. The two are compared on *paired*
events where both have predicted the same ones, and otherwise by their *series*: outcomes summed by
*step*, a span of time. They are *tied* if each event carries both predictions. A *pair* is one
model's labelled prediction, numbered in order of arrival. The statistics are in `releases`.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypedDict

import numpy as np

from streameval.arrays import Floats, Ints, groups
from streameval.counts.classes import ClassIndex
from streameval.engine.model import Model, Slice
from streameval.engine.spec import EngineSpec
from streameval.errors import quote
from streameval.events.events import Events, PairedPredictions
from streameval.events.labels import OTHER
from streameval.events.models import name_and_version, versioned
from streameval.join.joiner import Changes
from streameval.parts import Part
from streameval.releases.outcomes import Outcomes
from streameval.releases.paired import NONE_PAIRED, Paired
from streameval.releases.unpaired import ComparisonSeries, StepSpec, shared_steps, summed_steps
from streameval.releases.verdict import Comparison, VerdictSums, class_differences

_PAIRS_BEFORE_A_WARNING = 1000
#: The champion's series, and the challenger's. All tuples of two here are in that order.
BothSeries = tuple[ComparisonSeries, ComparisonSeries]


@dataclass(eq=False)
class ComparisonState:
    """All that is kept of one comparison. Its fields are stored in checkpoints."""

    champion: str
    #: Whether the challenger is a second prediction in the champion's own events.
    is_tied: bool
    #: Each model numbers its labelled events. An id is compared if either has reached this number.
    since: tuple[int, int]
    #: The checksums of both models' settings.
    fingerprints: tuple[int, int]
    #: The events that each series had when the comparison began.
    earlier: tuple[float, float]
    paired: Paired
    #: The `VerdictSums` of the steps that can't change any more, and the start of the last of them.
    folded: Floats
    folded_until: float

    def __post_init__(self) -> None:
        #: This token is replaced with each change, so a reader can tell that its copy is stale.
        self.version = object()

    def add(self, paired: Paired) -> None:
        self.paired, self.version = self.paired.plus(paired), object()

    def close_steps(self, both: BothSeries, until: float) -> None:
        """Add the steps up to this time to the totals, so that the series can drop them."""
        if until > self.folded_until:
            self.folded = self.folded + summed_steps(*shared_steps(*both, self.folded_until, until))
            self.folded_until, self.version = until, object()

    def result(
        self, both: BothSeries | None, is_timed: bool, level: float, name_of: Callable[[str], str]
    ) -> Comparison:
        """Compare on paired events, unless those are under half of the smaller model's events."""
        events, wins, losses = self.paired.counts
        if both:
            champion, challenger = both
            fewer = min(champion.events - self.earlier[0], challenger.events - self.earlier[1])
            if 2 * events < max(1, fewer):
                evidence = self._unpaired_evidence(champion, challenger, is_timed)
                classes = class_differences(champion.classes, challenger.classes, name_of)
                return evidence.judge(self.champion, level, classes if evidence.size else ())
        classes = class_differences(self.paired.champion, self.paired.challenger, name_of)
        return self.paired.evidence().judge(self.champion, level, classes, wins, losses)

    def _unpaired_evidence(
        self, champion: ComparisonSeries, challenger: ComparisonSeries, is_timed: bool
    ) -> VerdictSums:
        theirs, ours = shared_steps(champion, challenger, self.folded_until)
        steps = theirs.shape[1]
        if not is_timed and steps <= 1 and champion.has_weight and challenger.has_weight:
            # A file without times may list one model after the other, so all of it is one step.
            theirs, ours = (side.sums.sum(axis=1, keepdims=True) for side in (champion, challenger))
        return VerdictSums(*(self.folded + summed_steps(theirs, ours)).tolist())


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
        self._results: dict[str, tuple[list[object], Comparison]] = {}
        self._warned_of: set[str] = set()

    def configure(self, spec: EngineSpec) -> None:
        if spec.steps.length != self._steps.length:
            self._close_steps(kept=0)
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
                series.add(self._steps.starts(of_model.time), outcomes, sign)

    def add_slices(self, name: str, classes: Sequence[str], slices: Sequence[Slice]) -> None:
        """Add a worker's counts, whose indices stand for these classes, to a model's series."""
        if name in self.series and (slices := [part for part in slices if part.counts.pairs]):
            starts = self._steps.starts(np.array([part.times.start for part in slices]))
            self.series[name].add_counts(starts, [part.counts for part in slices], classes)

    def close_old_steps(self) -> None:
        """Bound the length of the series. Call this only when all models have got equally far."""
        self._close_steps(self._steps.kept)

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
                    state.close_steps(self._series_of(ours) or (empty, empty), until)
                    closed = replace(theirs)
                    closed.close_steps(their_series, until)
                    state.folded = state.folded + closed.folded
        for name, more in other.series.items():
            if series := self.series.get(renamed(name)):
                events = series.events + more.events
                series.add_sums(more.starts, more.sums, more.classes)
                series.events = events

    def comparison(self, name: str) -> Comparison | None:
        """Return how a model does against its champion, if it has one."""
        if not (state := self._states.get(name)):
            return None
        both, spec = self._series_of(name), self._models[name].spec
        versions = [state.version, *(series.version for series in both or ())]

        def name_of(label: str) -> str:
            key, declared = spec.labels.class_key(label), spec.labels.declared
            return declared.get(key, OTHER) if declared else key

        cached_versions, result = self._results.get(name, (None, None))
        if cached_versions != versions:
            result = state.result(both, self._steps.is_timed, spec.confidence_level, name_of)
            self._results[name] = versions, result
        return result

    def take_warnings(self, final: bool) -> Iterator[str]:
        """Warn once of each champion that has had no event, while its challenger has had enough."""
        for name in self.series:
            wanted = self._models[name].spec.champion
            has_waited = self._models[name].pairs >= (1 if final else _PAIRS_BEFORE_A_WARNING)
            is_due = has_waited and wanted not in self._warned_of
            if wanted and is_due and all(self._models[n].is_empty for n in self._candidates(name)):
                self._warned_of.add(wanted)
                yield (
                    f"the champion {quote(wanted)} has had no event, so {quote(name)} is "
                    "compared with nothing; check --champion against the models' names"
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
            folded_until=-math.inf,
        )

    def _series_of(self, challenger: str) -> BothSeries | None:
        state = self._states[challenger]
        return None if state.is_tied else (self.series[state.champion], self.series[challenger])

    def _close_steps(self, kept: int) -> None:
        """Add all but each model's newest steps to its comparisons' totals, and then drop them."""
        for model, series in self.series.items():
            if len(series.starts) > kept:
                until = float(series.starts[-kept - 1])
                for name, state in self._states.items():
                    if model in (name, state.champion) and (both := self._series_of(name)):
                        state.close_steps(both, until)
                series.drop(until)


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
