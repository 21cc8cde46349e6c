"""Keeps every event that an evaluation has counted, in a temporary file, for a look at single ones.

Only the fields that counting reads are kept, with each event's *place*, by which
`Replay.whole_rows` fetches the rest. A *pair* is a prediction with its label.
"""

import pickle
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np

from streameval.arrays import Bools, Ints, constant, numbered
from streameval.counts.classes import ClassIndex
from streameval.engine.model import Model
from streameval.errors import StartError
from streameval.events.events import Events, Kind
from streameval.events.labels import MISSING
from streameval.events.places import LABEL_PLACE, NOWHERE, PLACE
from streameval.events.tags.sets import SetLabels
from streameval.releases.outcomes import Outcomes


class Logged(NamedTuple):
    """Some events of one model."""

    model: str
    #: Their times are those of their predictions, or without times, their numbers.
    events: Events
    #: Row 0 has each prediction's place. Row 1 has its label's, if that came apart, or `NOWHERE`.
    places: Ints
    #: The model's classes, as all its events have settled them.
    classes: ClassIndex

    def right(self) -> Bools:
        """Tell which of these pairs are right, just as the model's accuracy counts them."""
        return Outcomes.of(self.events, self.classes).right

    def take(self, rows: Ints | Bools) -> "Logged":
        return self._replace(events=self.events.take(rows), places=self.places[:, rows])


class EventLog:
    """Takes events from an engine as it counts them, and gives them again in about that order."""

    def __init__(self, file: IO[bytes], models: Mapping[str, Model]) -> None:
        """`models` is the engine's dictionary, and changes with it."""
        self._file, self._models, self._parts = file, models, 0
        #: By model, the places of corrected pairs, each above the number of the part that has it.
        self._corrections = defaultdict[str, list[Ints]](list)

    def add(self, model: str, events: Events, is_correction: bool) -> None:
        if events.kind not in (Kind.PAIRS, Kind.PREDICTIONS) or not len(events):
            return
        places = np.full((2, len(events)), NOWHERE)
        for row, name in enumerate((PLACE.name, LABEL_PLACE.name)):
            if (column := events.extras.attributes.get(name)) is not None:
                places[row] = np.where(column == MISSING, NOWHERE, column)
        if is_correction:
            self._corrections[model].append(
                np.array([places[0], constant(self._parts, len(events))])
            )
        try:
            pickle.dump((model, _alone(model, events), places), self._file)
        except OSError as error:
            raise StartError(f"can't note the events ({error.strerror}); free some space") from None
        self._parts += 1

    def pairs(self) -> Iterator[Logged]:
        """Give each pair once, with its last label."""
        corrections = {}
        for model, parts in self._corrections.items():
            places, numbers = np.hstack(parts)[:, ::-1]
            places, newest = np.unique(places, return_index=True)
            corrections[model] = places, numbers[newest]
        for number, logged in self._read(Kind.PAIRS):
            if logged.model in corrections:
                places, numbers = corrections[logged.model]
                at = places.searchsorted(logged.places[0]).clip(max=len(places) - 1)
                logged = logged.take((places[at] != logged.places[0]) | (numbers[at] == number))
            if len(logged.events):
                yield logged

    def unlabelled(self) -> Iterator[Logged]:
        """Give the predictions that have got no label. This takes 8 bytes for each other one."""
        parts = defaultdict[str, list[Ints]](list)
        for _, logged in self._read(Kind.PAIRS):
            parts[logged.model].append(logged.places[0].copy())
        labelled = {model: np.sort(np.concatenate(each)) for model, each in parts.items()}
        for _, logged in self._read(Kind.PREDICTIONS):
            if (places := labelled.get(logged.model)) is not None:
                nearest = places.take(places.searchsorted(logged.places[0]), mode="clip")
                logged = logged.take(nearest != logged.places[0])
            if len(logged.events):
                yield logged

    def _read(self, kind: Kind) -> Iterator[tuple[int, Logged]]:
        position = 0
        for number in range(self._parts):
            self._file.seek(position)  # Another reading may have moved on meanwhile.
            (model, events, places), position = pickle.load(self._file), self._file.tell()
            if events.kind is kind and model in self._models:
                yield number, Logged(model, events, places, self._models[model].classes)


def _alone(model: str, events: Events) -> Events:
    """Strip events of what belongs to the rest of their batch, and time them by the prediction."""
    extras, size = events.extras, len(events)
    time = events.time if extras.predicted_at is None else extras.predicted_at
    events = replace(events, models=[model], model=constant(0, size), id=None, challenger=None)
    events = replace(events, time=time, extras=replace(extras, attributes={}))
    if isinstance(events.labels, SetLabels):
        return events
    truth = events.truth if events.kind is Kind.PAIRS else events.prediction
    used, codes = numbered(np.append(truth, events.prediction), len(events.labels))
    labels, codes = [events.labels[code] for code in used.tolist()], codes.astype(np.int32)
    truth = codes[:size] if events.kind is Kind.PAIRS else events.truth
    return replace(events, labels=labels, truth=truth, prediction=codes[size:])
