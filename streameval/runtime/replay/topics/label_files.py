"""Files of labels that are joined with the predictions of topics, for `--topic T --labels FILE`.

The *watermark* is the event time up to which the input is taken as complete.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from streameval.config.config import Config
from streameval.config.inputs import FILES, LABEL_FILES, Input
from streameval.config.time_range import TimeRange
from streameval.errors import UsageError
from streameval.events.raw import Column
from streameval.files.opener import Opener
from streameval.join.spec import JoinSpec
from streameval.runtime.pipeline import Batch, Pipeline
from streameval.runtime.replay.files import wanted_labels, without_times
from streameval.runtime.replay.sorting import Sorting
from streameval.runtime.replay.source import Rejects, Replay
from streameval.runtime.replay.stream import FileStream
from streameval.runtime.replay.whole_rows import Found, RowPicker


class ConfigWithLabelFiles(Config):
    """Settings under which all topics have predictions, and the --labels files their labels."""

    @cached_property
    def inputs(self) -> dict[str, Input]:
        topics = super().inputs
        if any(source.join for source in topics.values()):
            raise UsageError("the labels are in --labels or in --labels-topic; drop one of the two")
        inputs = {name: Input(each.reading, FILES, True, False) for name, each in topics.items()}
        reading = replace(next(iter(topics.values())).reading, where=())
        return inputs | {LABEL_FILES: Input(reading, FILES, False, True)}

    def topic_list(self) -> list[str]:
        return [name for name in super().topic_list() if name != LABEL_FILES]


class LabelFiles:
    """Reads the --labels files, and puts their rows among the batches of the topics."""

    def __init__(self, config: Config, opener: Opener) -> None:
        self._config, self._opener = config, opener

    def open(
        self,
        pipeline: Pipeline,
        rejects: Rejects,
        seen: set[Column],
        given: TimeRange,
        join: JoinSpec,
    ) -> JoinSpec:
        """Read the first rows, and return the join as it suits them."""
        self._engine = pipeline.engine
        self._stream = FileStream(
            self._config, pipeline, LABEL_FILES, rejects, self._opener, seen, Sorting.SORT
        )
        self._stream.open(self._config.reading.labels, wanted_labels(given, join))
        return join if self._stream.timed else without_times(join)

    def among(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Give the labels as a topic would, by their times. Labels without times all come first."""
        if not self._stream.timed:
            yield from self._stream.batches()
            yield from batches
            yield Batch(watermark=math.inf)
            return
        parts = (batch.events[0] for batch in self._stream.batches())
        labels, watermark = next(parts, None), -math.inf
        for batch in batches:
            yield replace(batch, watermark=watermark)
            while labels and (due := int(labels.time.searchsorted(batch.watermark, "right"))):
                yield Batch([labels.take(slice(due))], watermark=labels.time.item(due - 1))
                labels = labels.take(slice(due, None)) or next(parts, None)
            yield Batch(watermark=(watermark := batch.watermark))
        if labels:  # Their times are just ahead of the clock.
            yield from (Batch([rest], watermark=watermark) for rest in (labels, *parts))

    def read_again(self, picker: RowPicker) -> Iterator[Found]:
        return self._stream.read_again(picker)

    def finish(self, replay: Replay) -> None:
        """Add the files' notes, warnings and rejects to those of the topics."""
        stream = self._stream
        self._engine.feed([], replay.rejects.rejected_in(LABEL_FILES))
        replay.rejects.findings[LABEL_FILES] = findings = stream.findings()
        replay.guessed[stream.name] = findings.guessed
        replay.names.append(stream.name)
        replay.notes += stream.notes
