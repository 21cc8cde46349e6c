"""Which models are compared with which, and feeding those comparisons."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import copy
from typing import TypedDict

import numpy as np

from streameval.arrays import Ints, groups, padded
from streameval.counts.classes import ClassIndex
from streameval.counts.storage import dense
from streameval.engine.model import Model, Slice
from streameval.engine.spec import EngineSpec
from streameval.errors import quote
from streameval.events.challengers import Rivals
from streameval.events.events import Events
from streameval.events.labels import OTHER
from streameval.events.models import name_and_version, versioned
from streameval.join.couples import Couples
from streameval.metrics.families.confusion import RIGHT, SQUARES, SUMS, TRUE
from streameval.metrics.families.tags import MATCHES, SETS
from streameval.parts import Part
from streameval.releases.duel import Duel, SavedDuel, Tracks
from streameval.releases.outcomes import ByClass, Outcomes
from streameval.releases.paired import Paired
from streameval.releases.unpaired import SavedTrack, StepSpec, Track
from streameval.releases.verdict import Comparison

_PAIRS_BEFORE_A_WARNING = 1000


class SavedContest(TypedDict):
    step: float | None
    tracks: dict[str, Part[SavedTrack]]
    duels: dict[str, Part[SavedDuel]]


class Contest:
    def __init__(self, models: Mapping[str, Model]) -> None:
        """`models` is the engine's own dictionary."""
        self._models, self._steps = models, StepSpec()
        #: All that the settings name as a champion.
        self._named: set[str] = set()
        #: By model, for each that is or may come to be in an unpaired comparison.
        self._tracks: dict[str, Track] = {}
        #: By challenger.
        self._duels: dict[str, Duel] = {}
        self._found: dict[str, tuple[list[object], Comparison]] = {}
        self._told: set[str] = set()

    def configure(self, spec: EngineSpec) -> None:
        if spec.steps.length != self._steps.length:
            for name, track in self._tracks.items():
                self._fold(name, len(track.starts))
        self._steps, self._named = spec.steps, {own.champion for own in spec.every if own.champion}
        self._found.clear()
        self.arrange()

    def arrange(self) -> None:
        """Models have come or gone, or their settings have changed."""
        if not (self._named or self._duels or self._tracks):
            return
        models = self._models
        self._tracks = {
            name: self._tracks.get(name) or Track(model.next_number)
            for name, model in models.items()
            if model.spec.champion or self.is_named(name)
        }
        before, self._duels = self._duels, {}
        for name in models:
            duel, champion = before.get(name), self._champion_of(name)
            if duel and duel.champion in models and (duel.is_tied or duel.champion == champion):
                self._duels[name] = duel
                if duel.fingerprints != (new := self._new_duel(duel.champion, name)).fingerprints:
                    duel.since, duel.fingerprints = new.since, new.fingerprints
                    duel.version = object()
            elif champion:
                self._duels[name] = self._new_duel(champion, name)

    def forget(self, name: str) -> None:
        """A model starts anew. `arrange` must follow."""
        self._tracks.pop(name, None)
        for challenger in [key for key, own in self._duels.items() if name in (key, own.champion)]:
            del self._duels[challenger]

    def take_over(self, other: "Contest", names: Collection[str]) -> None:
        """Move these models' comparisons here from `other`. `arrange` must follow."""
        self._tracks |= {name: track for name, track in other._tracks.items() if name in names}
        for name, duel in other._duels.items():
            if name in names and duel.champion in names:
                self._duels[name] = duel
        for name in names:
            other.forget(name)

    def is_named(self, model: str) -> bool:
        """Tell whether the settings name it as a champion."""
        return not self._named.isdisjoint((model, name_and_version(model)[1]))

    def champions(self) -> dict[str, str]:
        return {name: duel.champion for name, duel in self._duels.items()}

    def tie(self, champion: str, challenger: str) -> Duel:
        """The challenger is a second prediction in the champion's own events."""
        duel = self._duels.get(challenger)
        if not (duel and duel.is_tied):
            duel = self._duels[challenger] = self._new_duel(champion, challenger, is_tied=True)
        return duel

    def add_rivals(self, rivals: Rivals) -> None:
        """They are pairs, and have been counted."""
        for names, couples in paired(rivals, self._index_of):
            self.tie(*names).add(couples)

    def add_couples(self, found: Sequence[Couples]) -> None:
        changes: dict[str, Paired] = {}
        for name, sign, pairs, numbers in found:
            if not (duel := self._duels.get(name)):
                continue
            rows = np.flatnonzero((numbers[0] >= duel.since[0]) | (numbers[1] >= duel.since[1]))
            theirs = Outcomes.of(pairs[0].take(rows), self._models[duel.champion].classes)
            ours = Outcomes.of(pairs[1].take(rows), self._models[name].classes)
            changes[name] = changes.get(name, Paired()).plus(Paired.of(theirs, ours), sign)
        for name, change in changes.items():
            self._duels[name].add(change)

    def add_pairs(self, pairs: Events, sign: int = 1, numbers: Ints | None = None) -> None:
        """They have their predictions' times. With `numbers`, they are one side of a correction."""
        for name, own, rows in pairs.by_model() if self._tracks else ():
            if track := self._tracks.get(name):
                model = self._models[name]
                if numbers is not None:
                    own = own.take(numbers[rows] >= max(track.since, model.correctable_from))
                track.add(self._steps.starts(own.time), Outcomes.of(own, model.classes), sign)

    def add_slices(self, name: str, classes: Sequence[str], slices: Sequence[Slice]) -> None:
        slices = [each for each in slices if each.counts.pairs] if name in self._tracks else []
        if not slices:
            return
        amounts, total = [], np.zeros((2, len(classes)))
        for counts, _, _ in slices:
            sums = padded(dense(counts.tables[SUMS]), (3, len(classes)))
            squares = dense(counts.tables.get(SQUARES, sums))[TRUE].sum()
            by_class = np.array([sums[TRUE], (sums[TRUE] - sums[RIGHT]).clip(0)])
            if SETS in counts.tables:
                right, weight, squares = dense(counts.tables[SETS])[MATCHES, 0]
                amounts.append([counts.pairs, weight, max(0, weight - right), squares])
            else:
                amounts.append([counts.pairs, *by_class.sum(axis=1), squares])
            total += by_class
        starts = self._steps.starts(np.array([each.times.start for each in slices]))
        self._tracks[name].add_sums(starts, np.array(amounts).T, ByClass(classes, total))

    def trim(self) -> None:
        """Call this only when all models have got equally far."""
        for name, track in self._tracks.items():
            self._fold(name, len(track.starts) - self._steps.kept)

    def merge(self, other: "Contest", renamed: Callable[[str], str]) -> None:
        """The models have been merged."""
        for name, theirs in other._duels.items():
            name, champion = renamed(name), renamed(theirs.champion)
            if theirs.is_tied and {name, champion} <= self._models.keys():
                self.tie(champion, name)
            if (duel := self._duels.get(name)) and duel.champion == champion:
                duel.add(theirs.paired)
        for name, theirs in other._duels.items():
            duel, tracks = self._duels.get(renamed(name)), other._tracks_of(name)
            if duel and tracks and duel.champion == renamed(theirs.champion):
                theirs, until = copy(theirs), max(duel.folded_until, theirs.folded_until)
                theirs.fold(tracks, until)
                duel.fold(self._tracks_of(renamed(name)) or (Track(0), Track(0)), until)
                duel.folded = duel.folded + theirs.folded
        for name, track in other._tracks.items():
            if own := self._tracks.get(renamed(name)):
                events = own.events + track.events
                own.add_sums(track.starts, track.sums, track.classes)
                own.events = events

    def comparison(self, name: str) -> Comparison | None:
        if not (duel := self._duels.get(name)):
            return None
        tracks, spec = self._tracks_of(name), self._models[name].spec
        versions = [duel.version, *(track.version for track in tracks or ())]

        def name_of(label: str) -> str:
            key, declared = spec.labels.class_key(label), spec.labels.declared
            return declared.get(key, OTHER) if declared else key

        if name not in self._found or self._found[name][0] != versions:
            found = duel.comparison(tracks, self._steps.is_timed, spec.confidence_level, name_of)
            self._found[name] = versions, found
        return self._found[name][1]

    def take_warnings(self, final: bool) -> Iterator[str]:
        for name in self._tracks:
            wanted = self._models[name].spec.champion
            has_waited = self._models[name].pairs >= (1 if final else _PAIRS_BEFORE_A_WARNING)
            if wanted and wanted not in self._told and has_waited:
                found = (self._models.get(own) for own in _candidates(name, wanted))
                if not any(model and not model.is_empty for model in found):
                    self._told.add(wanted)
                    yield (
                        f"the champion {quote(wanted)} has had no event, so {quote(name)} is "
                        "compared with nothing; check --champion against the models' names"
                    )

    def dump(self) -> SavedContest:
        return {
            "step": self._steps.length,
            "tracks": {name: Part(own.version, own.dump) for name, own in self._tracks.items()},
            "duels": {name: Part(own.version, own.dump) for name, own in self._duels.items()},
        }

    def load(self, saved: SavedContest) -> None:
        self._steps = self._steps._replace(length=saved["step"] or self._steps.length)
        self._tracks = {name: Track.load(own.read()) for name, own in saved["tracks"].items()}
        self._duels = {name: Duel.load(own.read()) for name, own in saved["duels"].items()}

    def _index_of(self, name: str) -> ClassIndex | None:
        return self._models[name].classes if name in self._models else None

    def _champion_of(self, name: str) -> str | None:
        wanted = self._models[name].spec.champion
        found = [own for own in _candidates(name, wanted) if own in self._models] if wanted else []
        return found[0] if found and found[0] != name else None

    def _new_duel(self, champion: str, challenger: str, is_tied: bool = False) -> Duel:
        theirs, ours = self._models[champion], self._models[challenger]
        numbers, settings = (
            (theirs.next_number, ours.next_number),
            (theirs.fingerprint, ours.fingerprint),
        )
        duel = Duel(champion, is_tied, numbers, settings)
        if champion in self._tracks and challenger in self._tracks:
            duel.earlier = self._tracks[champion].events, self._tracks[challenger].events
        return duel

    def _tracks_of(self, challenger: str) -> Tracks | None:
        duel = self._duels[challenger]
        return None if duel.is_tied else (self._tracks[duel.champion], self._tracks[challenger])

    def _fold(self, model: str, steps: int) -> None:
        """So many of a model's oldest steps can't change any more."""
        if steps <= 0:
            return
        until = float(self._tracks[model].starts[steps - 1])
        for name, duel in self._duels.items():
            if model in (name, duel.champion) and (tracks := self._tracks_of(name)):
                duel.fold(tracks, until)
        self._tracks[model].drop(until)


def paired(
    rivals: Rivals, index_of: Callable[[str], ClassIndex | None]
) -> Iterator[tuple[tuple[str, str], Paired]]:
    """For each champion and challenger that have an index: their names, and their couples."""
    for code, rows in groups(rivals.champions.model):
        names = rivals.champions.models[code], rivals.challengers.models[code]
        theirs, ours = map(index_of, names)
        if theirs and ours:
            champion = Outcomes.of(rivals.champions.take(rows), theirs)
            yield names, Paired.of(champion, Outcomes.of(rivals.challengers.take(rows), ours))


def _candidates(model: str, champion: str) -> tuple[str, str]:
    """A champion may be a version of the model itself, or else a whole name."""
    return versioned(name_and_version(model)[0], champion), champion
