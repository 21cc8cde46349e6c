"""Evaluating files: of pairs, or of predictions that are joined with files of labels."""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from streameval.config.config import Config
from streameval.config.inputs import FILES
from streameval.engine.engine import Engine
from streameval.errors import UsageError, quote
from streameval.events.events import Events
from streameval.events.raw import Column
from streameval.events.times import running_watermark
from streameval.files.opener import Opener, shown_name
from streameval.join.spec import JoinSpec
from streameval.runtime.pipeline import Batch, Pipeline
from streameval.runtime.replay.rejects import Rejects
from streameval.runtime.replay.sorting import Sorting
from streameval.runtime.replay.source import Replay, join_summary
from streameval.runtime.replay.stream import FileStream
from streameval.runtime.wiring import start_temporary_joins

_FOR_EVER = 1e18
_BATCH_EVENTS = 100_000


class FileReplay(Replay):
    """The events of some files, joined with those of the --labels files if there are any."""

    def __init__(
        self, config: Config, paths: Sequence[str], opener: Opener, sorting: Sorting
    ) -> None:
        self._config, self._opener, self._sorting = config, opener, sorting
        self._paths, self._labels = paths, config.reading.labels
        self._join, self.rejects = config.join_specs().get(FILES), Rejects(are_rows=True)
        self.names = [shown_name(path) for path in (*paths, *self._labels)]

    def start(self, engine: Engine) -> bool:
        seen: set[Column] = set()
        self._streams = [
            FileStream(self._config, engine, side, self.rejects, self._opener, seen, self._sorting)
            for side in self._config.inputs
        ]
        self._streams[0].open(self._paths)
        return bool(self._streams[0].timed)

    def count(self, pipeline: Pipeline) -> None:
        streams, engine, self.notes = self._streams, pipeline.engine, []
        if self._join:
            streams[1].open(self._labels)
            self.notes.append(_count_joined(self._join, pipeline, *streams))
        else:
            for batch in streams[0].batches():
                pipeline.count(batch)
        self.end = engine.newest if self._join else streams[0].newest
        engine.feed([], self.rejects.counts)
        self.notes += [note for stream in streams for note in stream.notes]
        if self.rejects.ignored:
            self.notes.append(f"ignored by --where: {self.rejects.ignored:,}")
        self.rejects.findings = {stream.side: stream.findings() for stream in streams}
        found = self.rejects.findings.values()
        sides = (", ".join(map(shown_name, paths[:3])) for paths in (self._paths, self._labels))
        self.guessed = {
            side: each.guessed for side, each in zip(sides, found, strict=False) if each.guessed
        }
        self.caveats = list(self.rejects.caveats(self._config.service.max_rejected))
        self.samples = streams[0].samples


def _count_joined(
    spec: JoinSpec, pipeline: Pipeline, predictions: FileStream, labels: FileStream
) -> str:
    """Join and count two streams, and sum the join up in a line.

    The join has no size limit and lets nothing go before the end, since files need not be in order.
    """
    engine, spec, end = pipeline.engine, replace(spec, max_events=math.inf), time.time()
    batches: Iterable[Batch] = _by_time(predictions, labels)
    if not (predictions.timed and labels.timed):
        spec, end = replace(spec, horizon=_FOR_EVER, at_prediction=True, is_timed=False), math.inf
        batches = chain(labels.batches(), predictions.batches())
    start_temporary_joins(engine, {FILES: spec})
    for batch in batches:
        pipeline.count(batch)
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
    return join_summary(activity, has_all_predictions=True)


def _by_time(*sides: FileStream) -> Iterator[Batch]:
    """Interleave predictions and labels by time, in batches that have a watermark.

    If both are in order, pairs are made and defaults given as the service would. Otherwise the
    watermark stays as far back as any event has been late, so that few defaults come too early.
    """
    newest, lateness = [-math.inf] * len(sides), 0.0
    abstentions: list[Events] = []

    def parts(side: FileStream) -> Iterator[Events]:
        for batch in side.batches():
            abstentions.extend(batch.events[1:])
            yield from batch.events[0].in_parts(_BATCH_EVENTS)

    sources = list(map(parts, sides))

    def read(side: int) -> Events | None:
        nonlocal lateness
        if events := next(sources[side], None):
            running = running_watermark(events.time, newest[side])
            newest[side], lateness = running[-1], max(lateness, (running - events.time).max())
        return events

    held = list(map(read, range(len(sides))))
    while any(held):
        until = min(events.time.max() for events in held if events)
        ready = []
        for side, events in enumerate(held):
            if events:
                due = events.time <= until
                ready.append(events.take(due))
                held[side] = events.take(~due) or read(side)
        ready += [part.take(part.time <= until) for part in abstentions]
        abstentions[:] = filter(len, [part.take(part.time > until) for part in abstentions])
        yield Batch(ready, watermark=float(min(until, max(newest)) - lateness))
    yield Batch(abstentions)
