"""Evaluates files that have both labels in each row, or joins predictions with files of labels.

The *watermark* is the event time up to which the input is taken as complete. A prediction that it
leaves behind gets the --default-label. An *abstention* is a row without a prediction.
"""

import math
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from streameval.config.config import Config
from streameval.config.inputs import FILES
from streameval.errors import UsageError, quote
from streameval.events.events import Events
from streameval.events.raw import Column
from streameval.events.times import running_watermark
from streameval.files.opener import Opener, shown_name
from streameval.runtime.pipeline import Batch, Pipeline
from streameval.runtime.replay.sorting import Sorting
from streameval.runtime.replay.source import Rejects, Replay, join_summary
from streameval.runtime.replay.stream import FileStream
from streameval.runtime.wiring import start_temporary_joins

#: In files without times, a prediction waits this many seconds for its label.
_FOR_EVER = 1e18
_NAMES_SHOWN = 3
_BATCH_EVENTS = 100_000
#: A block of JSON stays in memory until it is counted, since alarms may show examples from it.
_MAX_GATHERED_BLOCKS = 16


class FileReplay(Replay):
    """The events of some files, joined with those of the --labels files if there are any."""

    def __init__(
        self, config: Config, paths: Sequence[str], opener: Opener, sorting: Sorting
    ) -> None:
        self._config, self._opener, self._sorting = config, opener, sorting
        self._paths, self._labels = paths, config.reading.labels
        self._join, self.rejects = config.join_specs().get(FILES), Rejects(are_rows=True)
        self.names = [shown_name(path) for path in (*paths, *self._labels)]

    def start(self, pipeline: Pipeline) -> bool:
        self._pipeline, self._engine, seen = pipeline, pipeline.engine, set[Column]()
        #: The stream of predictions, and with a join also that of labels.
        self._streams = [
            FileStream(self._config, pipeline, key, self.rejects, self._opener, seen, self._sorting)
            for key in self._config.inputs
        ]
        self._streams[0].open(self._paths)
        return bool(self._streams[0].timed)

    def batches(self) -> Iterable[Batch]:
        if not self._join:
            return self._pipeline.gathered(self._streams[0], _MAX_GATHERED_BLOCKS)
        predictions, labels = self._streams
        labels.open(self._labels)
        # The join has no size limit and lets nothing go before the end: files need not be in order.
        spec, self._join_end = replace(self._join, max_events=math.inf), time.time()
        batches: Iterable[Batch] = _by_time(predictions, labels)
        if not (predictions.timed and labels.timed):
            spec = replace(spec, horizon=_FOR_EVER, at_prediction=True, is_timed=False)
            batches, self._join_end = chain(labels.batches(), predictions.batches()), math.inf
        start_temporary_joins(self._engine, {FILES: spec})
        return batches

    def finish(self) -> None:
        self.notes = [self._finish_join()] if self._join else []
        self.end = self._engine.newest if self._join else self._streams[0].newest
        self._engine.feed([], self.rejects.counts)
        self.samples, self.guessed = self._streams[0].samples, {}
        for stream, paths in zip(self._streams, (self._paths, self._labels), strict=False):
            self.notes += stream.notes
            self.rejects.findings[stream.side] = findings = stream.findings()
            if findings.guessed:
                self.guessed[", ".join(map(shown_name, paths[:_NAMES_SHOWN]))] = findings.guessed
        if ignored := self.rejects.ignored.total():
            self.notes.append(f"ignored by --where: {ignored:,}")

    def _finish_join(self) -> str:
        """Give the last default labels, and sum the join up in a line."""
        self._engine.finish_join(self._join_end)
        activity = self._engine.joins.activity()
        if activity and any(model.pairs for model in self._engine.models.values()):
            return join_summary(activity, has_all_predictions=True)
        ids = [quote(side.first.id[0]) for side in self._streams if side.first.id is not None]
        raise UsageError(
            f"no prediction has a label. The first ids are {' and '.join(ids)}; "
            "check --id-field, and that the times are within --join-horizon"
        )


def _by_time(*sides: FileStream) -> Iterator[Batch]:
    """Interleave predictions and labels by time, in batches that have a watermark.

    If both are in order, pairs are made and defaults given as the service would. Otherwise the
    watermark stays as far back as any event has been late, so that few defaults come too early.
    """
    newest, lateness = dict.fromkeys(sides, -math.inf), 0.0
    abstentions: list[Events] = []

    def parts(side: FileStream) -> Iterator[Events]:
        """Give a side's events in parts of a bounded size, and note how late they are."""
        nonlocal lateness
        for batch in side.batches():
            counted, *others = batch.events
            abstentions.extend(others)
            for events in counted.in_parts(_BATCH_EVENTS):
                if len(events):
                    running = running_watermark(events.time, newest[side])
                    newest[side] = running[-1]
                    lateness = max(lateness, (running - events.time).max())
                yield events

    sources = list(map(parts, sides))
    heads = [next(source, None) for source in sources]
    while any(heads):
        until = min(events.time.max() for events in heads if events)
        ready = []
        for index, events in enumerate(heads):
            if events:
                is_due = events.time <= until
                ready.append(events.take(is_due))
                heads[index] = events.take(~is_due) or next(sources[index], None)
        ready += [part.take(part.time <= until) for part in abstentions]
        abstentions[:] = filter(len, [part.take(part.time > until) for part in abstentions])
        yield Batch(ready, watermark=float(min(until, max(newest.values())) - lateness))
    yield Batch(abstentions)
