"""Converts between batches of events and the entries (rows) that a join stores.

A *pair* is a prediction with its label. *Extras* are optional fields, such as a score or a weight.
An entry holds its model, its labels and its extras as codes in the vocabulary `texts`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TypedDict

import numpy as np

from streameval.arrays import Floats, Ints, groups, stable_order
from streameval.events.events import NO_EXTRAS, Events, Extras, Kind, unknown
from streameval.events.labels import MISSING
from streameval.events.raw import Vocabulary
from streameval.events.samples import Example, Samples, bounded, sampled_rows
from streameval.join.entries import Entries, EntryStore, recoded

_PART_EVENTS = 8192  # ids are hashed in parts, since each is padded to its part's longest
#: To recover ids from their hashes, about this many ids of each batch are hashed and compared.
_TRIED = 256


def entries_of(batches: Sequence[Events], store: EntryStore, texts: Vocabulary) -> Entries:
    """Convert batches of predictions and labels to entries, in the order of their times."""
    entries = Entries.blank(np.empty((sum(map(len, batches)), 2), np.int64))
    start = 0
    for events in batches:
        for part in events.in_parts(_PART_EVENTS):
            _fill(entries[start : start + len(part)], part, store, texts)
            start += len(part)
    is_sorted = (entries.time[1:] >= entries.time[:-1]).all()
    return entries if is_sorted else entries[stable_order(entries.time)]


def _fill(entries: Entries, events: Events, store: EntryStore, texts: Vocabulary) -> None:
    assert events.id is not None
    entries.keys[:] = store.keys_of(events.id.tolist())
    entries.time[:] = events.time
    extras = [texts.code(text) for text in store.pack_extras(events.extras)] or 0
    if events.kind is Kind.LABELS:
        entries.truth[:] = recoded(events.truth, events.labels, texts)
        entries.truth_extra[:] = extras
    else:
        entries.model[:] = recoded(events.model, events.models, texts)
        entries.prediction[:] = recoded(events.prediction, events.labels, texts)
        entries.prediction_extra[:] = extras


def predictions_of(entries: Entries, store: EntryStore, texts: Vocabulary) -> Events:
    return Events(
        kind=Kind.PREDICTIONS,
        labels=texts.names,
        models=texts.names,
        time=entries.time,
        model=entries.model,
        truth=unknown(len(entries)),
        prediction=entries.prediction,
        extras=_extras(entries.prediction_extra, store, texts),
    )


def timed(events: Events, entries: Entries, labelled_at: Floats | None = None) -> Events:
    """Add when each prediction was made, and when it was labelled, which by default is first."""
    if events.kind in (Kind.PAIRS, Kind.LABELLED):
        labelled_at = np.fmax(entries.time, entries.first if labelled_at is None else labelled_at)
    extras = replace(events.extras, predicted_at=entries.time, labelled_at=labelled_at)
    return replace(events, extras=extras)


def labelled_of(
    entries: Entries, delays: Floats | None, store: EntryStore, texts: Vocabulary
) -> Events:
    predictions = predictions_of(entries, store, texts)
    extras = Extras(delay=delays, attributes=predictions.extras.attributes)
    return replace(predictions, kind=Kind.LABELLED, extras=extras)


def pairs_of(entries: Entries, times: Floats, store: EntryStore, texts: Vocabulary) -> Events:
    predictions = predictions_of(entries, store, texts)
    extras = _merged(predictions.extras, _extras(entries.truth_extra, store, texts))
    return replace(predictions, kind=Kind.PAIRS, time=times, truth=entries.truth, extras=extras)


def _extras(codes: Ints, store: EntryStore, texts: Vocabulary) -> Extras:
    if not codes.any():
        return NO_EXTRAS
    return store.unpack_extras([texts.names[code] for code in codes.tolist()])


def _merged(prediction: Extras, label: Extras) -> Extras:
    """Merge the extras. The label wins on weight and value, the prediction on attributes."""
    weight = _first_known(label.weight, prediction.weight)
    value = _first_known(label.value, prediction.value)
    attributes = dict(prediction.attributes)
    for name, texts in label.attributes.items():
        preferred = attributes.get(name, texts)
        attributes[name] = np.where(preferred == MISSING, texts, preferred)
    return replace(prediction, weight=weight, value=value, attributes=attributes)


def _first_known(first: Floats | None, second: Floats | None) -> Floats | None:
    if first is None or second is None:
        return second if first is None else first
    return np.where(np.isnan(first), second, first)


class SavedTiming(TypedDict):
    """The rule for a pair's time, and its history, so that a correction finds the pair's bucket."""

    #: Whether new pairs count at their prediction's time, or else at the later of their two times.
    at_prediction: bool | None
    #: By model, how many of its pairs had been counted each time that the rule changed.
    changes: dict[str, list[int]]


def pair_times(pairs: Entries, timing: SavedTiming, texts: Vocabulary) -> Floats:
    """Return the time at which each pair counts, by the rule that held when it was numbered."""
    at_prediction = np.full(len(pairs), timing["at_prediction"], np.bool_)
    for code, rows in groups(pairs.model) if timing["changes"] else ():
        for change in timing["changes"].get(texts.names[code], ()):
            at_prediction[rows] ^= pairs.number[rows] < change
    return np.where(at_prediction, pairs.time, np.fmax(pairs.time, pairs.first))


def samples_of(
    pairs: Events, entries: Entries, batches: Sequence[Events], store: EntryStore
) -> list[Samples]:
    """Pick some wrong pairs as examples for alarms. `entries` has a row for each of `pairs`.

    The store has only hashes of ids, so the ids are looked for in the `batches` just read. A pair
    with the default label has no event there.
    """
    rows = sampled_rows(pairs)
    rows = rows[~entries.has_default[rows]]
    times = np.append(entries.time[rows], entries.first[rows])
    candidates: list[str] = []
    for events in batches if len(rows) else ():
        assert events.id is not None
        candidates += events.id[np.isin(events.time, times)][-_TRIED - len(times) :].tolist()
    if not candidates:
        return []
    known = dict(zip(map(bytes, store.keys_of(candidates)), candidates, strict=True))
    ids = [known.get(bytes(key)) for key in entries.keys[rows]]
    recovered = [at for at, text in enumerate(ids) if text is not None]
    shown = [text.replace("\t", " item ") for text in ids if text is not None]
    examples = [partial(Example, id=bounded(text)) for text in shown]
    return [Samples(pairs.take(rows[recovered]), examples)] if recovered else []
