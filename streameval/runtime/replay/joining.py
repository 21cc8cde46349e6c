"""Joining files of predictions with files of labels."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from streameval.config.inputs import FILES
from streameval.engine.engine import Engine
from streameval.errors import UsageError, quote
from streameval.events.events import Events
from streameval.events.order import running_time
from streameval.join.activity import JoinActivity
from streameval.join.spec import JoinSpec
from streameval.runtime.replay.lot import Lot
from streameval.runtime.replay.stream import Started
from streameval.state.join_store import SqliteEntryStore, temporary_database

_FOR_EVER = 1e18
_LOT_EVENTS = 100_000


def join_files(
    spec: JoinSpec, engine: Engine, predictions: Started, labels: Started
) -> JoinActivity:
    """Nothing is let go before the end, since files need not be in order. There is no cap."""
    spec, end = replace(spec, max_events=math.inf), time.time()
    timed = predictions.timed and labels.timed
    if timed:
        lots = _by_time(predictions.lots, labels.lots)
    else:
        spec, end = replace(spec, horizon=_FOR_EVER, at_prediction=True, is_timed=False), math.inf
        lots = (
            ([own.events, *own.others], -math.inf) for own in chain(labels.lots, predictions.lots)
        )
    engine.start_joins({FILES: (spec, SqliteEntryStore(temporary_database()))})
    for lot, reached in lots:
        engine.feed(lot, reached=reached)
    engine.finish_join(end)
    if not any(model.pairs for model in engine.models.values()):
        ids = [
            quote(side.first.id[0]) for side in (predictions, labels) if side.first.id is not None
        ]
        raise UsageError(
            f"no prediction has a label. The first ids are {' and '.join(ids)}; "
            "check --id-field, and that the times are within --join-horizon"
        )
    activity = engine.joins.activity()
    assert activity
    return activity


def _by_time(*sides: Iterator[Lot]) -> Iterator[tuple[list[Events], float]]:
    """Lots of both sides, each with the event clock after it.

    If both are in order, pairs are made and defaults given as the service would. Otherwise the
    clock stays as far back as any event has been late, so that few defaults come too early.
    """
    newest, lateness = [-math.inf] * len(sides), 0.0
    abstentions: list[Events] = []

    def parts(side: Iterator[Lot]) -> Iterator[Events]:
        for lot in side:
            abstentions.extend(lot.others)
            yield from lot.events.in_parts(_LOT_EVENTS)

    sources = list(map(parts, sides))

    def read(side: int) -> Events | None:
        nonlocal lateness
        if events := next(sources[side], None):
            running = running_time(events.time, newest[side])
            newest[side], lateness = running[-1], max(lateness, (running - events.time).max())
        return events

    held = list(map(read, range(len(sides))))
    while any(held):
        until = min(events.time.max() for events in held if events)
        lot = []
        for side, events in enumerate(held):
            if events:
                due = events.time <= until
                lot.append(events.take(due))
                held[side] = events.take(~due) or read(side)
        lot += [own.take(own.time <= until) for own in abstentions]
        abstentions[:] = filter(len, [own.take(own.time > until) for own in abstentions])
        yield lot, float(min(until, max(newest)) - lateness)
    yield abstentions, -math.inf
