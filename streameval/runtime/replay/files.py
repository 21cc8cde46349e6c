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
from streameval.config.time_range import TimeRange, has_time_range, in_words
from streameval.errors import UsageError, quote
from streameval.events.events import Events
from streameval.events.raw import Column
from streameval.events.times import ALWAYS, Interval, running_watermark
from streameval.files.opener import Opener, shown_name
from streameval.join.joiner import Joins
from streameval.join.spec import JoinSpec
from streameval.runtime.pipeline import Batch, Pipeline
from streameval.runtime.replay.sorting import Sorting
from streameval.runtime.replay.source import Rejects, Replay, join_notes, join_summary
from streameval.runtime.replay.stream import FileStream
from streameval.runtime.replay.topics.time_filter import WantedTimes
from streameval.runtime.replay.whole_rows import Found, RowPicker
from streameval.runtime.wiring import start_temporary_joins

#: In files without times, a prediction waits this many seconds for its label.
_FOR_EVER = 1e18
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
        self._now, self._range = time.time(), None
        # A file's first rows, on which settings are tried, may well lie before the time range.
        if has_time_range(config) and sorting is not Sorting.SAMPLE:
            self._range = TimeRange.of(config, self._now)

    def start(self, pipeline: Pipeline) -> bool:
        self._pipeline, self._engine, seen = pipeline, pipeline.engine, set[Column]()
        #: The stream of predictions, and with a join also that of labels.
        self._streams = [
            FileStream(self._config, pipeline, key, self.rejects, self._opener, seen, self._sorting)
            for key in self._config.inputs
        ]
        self._counted = self._range.times if self._range else ALWAYS
        wanted = self._counted
        if self._join and self._range:
            wanted = WantedTimes.of(self._range, self._config.inputs[FILES]).predictions
        self._streams[0].open(self._paths, wanted if self._range else None)
        return bool(self._streams[0].timed)

    def batches(self) -> Iterable[Batch]:
        if not self._join:
            return self._pipeline.gathered(self._streams[0], _MAX_GATHERED_BLOCKS)
        predictions, labels = self._streams
        labels.open(self._labels, wanted_labels(self._range, self._join))
        # The join has no size limit and lets nothing go before the end: files need not be in order.
        spec, self._join_end = replace(self._join, max_events=math.inf), time.time()
        batches: Iterable[Batch] = _by_time(predictions, labels, counted=self._counted)
        if not (predictions.timed and labels.timed):
            spec = without_times(spec)
            batches, self._join_end = chain(labels.batches(), predictions.batches()), math.inf
        self._engine.joins = Joins(self._counted)
        start_temporary_joins(self._engine, {FILES: spec})
        return batches

    def finish(self) -> None:
        self.notes = self._finish_join() if self._join else []
        self.end = self._engine.newest if self._join else self._streams[0].newest
        self._engine.feed([], self.rejects.counts)
        self.samples, self.guessed = self._streams[0].samples, {}
        if self._range:
            if all(model.is_empty for model in self._engine.models.values()):
                raise self._streams[0].empty_range()
            self.time_range = self.observed = self._range.up_to(self._now)
            self.end = self._range.last_moment(self._now)
            self.notes.insert(0, f"took {in_words(self.time_range, self._config.reading.zone())}")
        for stream in self._streams:
            self.notes += stream.notes
            self.rejects.findings[stream.side] = findings = stream.findings()
            if findings.guessed:
                self.guessed[stream.name] = findings.guessed
        if ignored := self.rejects.ignored.total():
            self.notes.append(f"ignored by --where: {ignored:,}")

    def _read_again(self, picker: RowPicker) -> Iterator[Found]:
        return chain.from_iterable(stream.read_again(picker) for stream in self._streams)

    def _finish_join(self) -> list[str]:
        """Give the last default labels, and sum the join up."""
        self._engine.finish_join(self._join_end)
        activity = self._engine.joins.activity()
        if activity and self._range:
            return join_notes(activity)
        if activity and any(model.pairs for model in self._engine.models.values()):
            return [join_summary(activity)]
        ids = [quote(side.first.id[0]) for side in self._streams if side.first.id is not None]
        raise UsageError(
            f"no prediction has a label. The first ids are {' and '.join(ids)}; "
            "check --id-field, and that the times are within --join-horizon"
        )


def wanted_labels(given: TimeRange | None, join: JoinSpec) -> Interval | None:
    """Give the times to take of a file of labels, or None for all."""
    return Interval(0, given.until) if given and not join.at_prediction else None


def without_times(join: JoinSpec) -> JoinSpec:
    """Adapt a join in which one side has no times."""
    return replace(join, horizon=_FOR_EVER, at_prediction=True, is_timed=False)


def _by_time(*sides: FileStream, counted: Interval) -> Iterator[Batch]:
    """Interleave predictions and labels by time, in batches that have a watermark.

    If both are in order, pairs are made and defaults given as the service would. Otherwise the
    watermark stays as far back as any event has been late, so that few defaults come too early.
    Abstentions outside the `counted` times are left out, as the join leaves out all else.
    """
    newest, lateness = dict.fromkeys(sides, -math.inf), 0.0
    abstentions: list[Events] = []

    def parts(side: FileStream) -> Iterator[Events]:
        """Give a side's events in parts of a bounded size, and note how late they are."""
        nonlocal lateness
        for batch in side.batches():
            rows, *others = batch.events
            abstentions.extend(part.take(counted.holds(part.time)) for part in others)
            for events in rows.in_parts(_BATCH_EVENTS):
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
