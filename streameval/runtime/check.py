"""`check`: how the newest messages of some topics would be read.

A *pair* is an event with both a true and a predicted label. A *refusal* withholds some metrics.
"""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from streameval.config.config import Config
from streameval.config.fields import fields_of
from streameval.decode.suggest import Sample
from streameval.diagnostics.rejects import MAX_REJECTED
from streameval.errors import UsageError, quote
from streameval.events.events import Events, Kind
from streameval.export.guesses import guess_lines
from streameval.join.activity import JoinActivity
from streameval.kafka.protocol import Client
from streameval.kafka.records import Records
from streameval.kafka.sample import newest
from streameval.runtime.advice import Command, advice
from streameval.runtime.pipeline import Batch, Pipeline
from streameval.runtime.reading.decoding import Poll, TopicDecoder
from streameval.runtime.reading.ledger import TopicQuality
from streameval.runtime.wiring import make_decoders, start_temporary_joins

_EVENTS_SHOWN = 3
_NO_EVENT = "no event: a request, a deletion, a row without its label yet, or an unchanged one"
_LEFT_OUT = "ignored: it does not match --where"


@dataclass
class NewestMessages:
    """A `Source` of a few messages that were fetched before. Each is decoded by itself."""

    by_topic: Mapping[str, Sequence[Records]]
    polls: list[Poll] = field(default_factory=list)

    def decode(self, topic: str, decoder: TopicDecoder) -> list[Poll]:
        for records in self.by_topic[topic]:
            self.polls.append(decoder.decode(records, time.time()))
        return [poll for poll in self.polls if poll.topic == topic]

    def batches(self) -> list[Batch]:
        """Give the events of all topics that have been decoded."""
        return [Batch.joined(poll.batch() for poll in self.polls)]


def check_messages(config: Config, client: Client, count: int, command: Command) -> Iterator[str]:
    """Give the lines of the report. After the last, raise if a topic has only bad messages."""
    source = NewestMessages({topic: newest(client, topic, count) for topic in config.topic_list()})

    def works(other: Config) -> bool:
        return bool(list(_report(other, NewestMessages(source.by_topic), MAX_REJECTED)))

    try:
        yield from _report(config, source, limit=1)
    except UsageError:
        fields = fields_of(config, config.inputs[next(iter(source.by_topic))])
        first_events = [event for poll in source.polls for event in poll.first_events]
        yield from advice(command, fields, [Sample(first_events)], works)
        raise


def _report(config: Config, source: NewestMessages, limit: float) -> Iterator[str]:
    """Describe and count the messages. Raise if the share `limit` of a topic is rejected."""
    pipeline, quality = Pipeline(config.engine_spec), TopicQuality(time.monotonic, logs=False)
    quality.configure(config)
    decoders, joins = make_decoders(config, pipeline, forgets=False), config.join_specs()
    unreadable = []
    for topic, decoder in decoders.items():
        polls = source.decode(topic, decoder)
        yield f"topic {topic}: " + (f"the newest {len(polls)}" if polls else "empty")
        formats = {decoder.extractor.format_of(records, 0) for records in source.by_topic[topic]}
        if names := sorted(filter(None, formats)):
            yield f"  format: {'; '.join(names)}"
        for poll in polls:
            quality.note(poll.receipt)
            for line in _describe(poll):
                yield f"  partition {poll.partitions[0]} offset {poll.offsets[0]}: {line}"
        counted = sum(len(events) for poll in polls for events in _counted(poll))
        rejected = sum(len(poll.rejected) for poll in polls)
        ignored = sum(len(poll.ignored) for poll in polls)
        totals = f"  events counted: {counted}, rejected: {rejected}"
        yield f"{totals}, ignored: {ignored}" if ignored else totals
        if rejected and rejected >= limit * (rejected + counted):
            unreadable.append(topic)
    start_temporary_joins(pipeline.engine, joins)
    for batch in source.batches():
        pipeline.count(batch)
    if activity := pipeline.engine.joins.activity():
        yield from _describe_join(activity)
    pipeline.engine.finish()
    snapshot = pipeline.snapshot(time.time(), quality.caveats(), quality.guessed())
    yield from guess_lines(snapshot)
    # The newest messages of several partitions are in no order.
    yield from (f"WARNING {each}" for each in snapshot.warnings if each.code != "unsorted_times")
    yield from (f"WITHHELD {each}" for each in snapshot.refusals)
    if unreadable:
        raise UsageError(f"no message of {', '.join(unreadable)} can be counted; see above")
    if snapshot.refusals:
        raise UsageError("the service would withhold numbers for these messages; see above")


def _describe_join(activity: JoinActivity) -> Iterator[str]:
    pairs = sum(model.matches for model in activity.models.values())
    predictions, labels = activity.pending["prediction"], activity.pending["label"]
    yield f"join: {pairs} pairs; still waiting: {predictions} predictions, {labels} labels"
    if not pairs:
        yield "  If labels come late, look further back with -n. Otherwise, compare the ids above."


def _counted(poll: Poll) -> list[Events]:
    """Give each event once, although one with an optional truth is a prediction and a pair."""
    kinds = {events.kind: events for events in poll.events if len(events)}
    kinds.pop(Kind.ABSTENTIONS, None)
    if Kind.PAIRS in kinds and Kind.PREDICTIONS in kinds:
        all_have_truths = len(kinds[Kind.PAIRS]) == len(kinds[Kind.PREDICTIONS])
        del kinds[Kind.PREDICTIONS if all_have_truths else Kind.PAIRS]
    return list(kinds.values())


def _describe(poll: Poll) -> list[str]:
    lines = []
    for events in _counted(poll):
        lines += [_describe_event(events, row) for row in range(min(len(events), _EVENTS_SHOWN))]
        if len(events) > _EVENTS_SHOWN:
            lines.append(f"and {len(events) - _EVENTS_SHOWN} more events")
    lines += [f"REJECTED ({each.reason}): {each.detail}" for each in poll.receipt.examples]
    has_time = not math.isnan(poll.times[0])
    return lines or [_LEFT_OUT if has_time else _NO_EVENT]


def _describe_event(events: Events, row: int) -> str:
    values: list[tuple[str, object]] = []
    if events.id is not None:
        values.append(("id", events.id[row].replace("\t", " item ")))
    if events.kind is not Kind.LABELS:
        values.append(("model", events.models[events.model[row]]))
    if events.kind is not Kind.PREDICTIONS:
        values.append(("truth", events.labels[events.truth[row]]))
    if events.kind is not Kind.LABELS:
        values.append(("prediction", events.labels[events.prediction[row]]))
    if events.challenger is not None and events.challenger[row] >= 0:
        values.append(("challenger", events.labels[events.challenger[row]]))
    extras = events.extras
    for name, column in (*extras.by_name().items(), *extras.attributes.items()):
        value = column.item(row)
        if value is not None and value == value:  # NaN is unequal to itself.
            values.append((name, value))
    words = ", ".join(f"{name} {quote(value)}" for name, value in values)
    moment = datetime.fromtimestamp(events.time[row], UTC).isoformat(timespec="seconds")
    return f"{words}, at {moment}"
