"""`check`: how the newest messages of some topics would be read."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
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
from streameval.runtime.reading.decoding import Poll
from streameval.runtime.reading.ledger import TopicQuality
from streameval.runtime.wiring import make_decoders, start_temporary_joins

_EVENTS_SHOWN = 3
_NO_EVENT = "no event: a request, a deletion, a row without its label yet, or an unchanged one"
_LEFT_OUT = "ignored: it does not match --where"


def check_messages(config: Config, client: Client, count: int, command: Command) -> Iterator[str]:
    """Give the lines of the report. After the last, raise if a topic has only bad messages."""
    of_topics = {topic: newest(client, topic, count) for topic in config.topic_list()}

    def works(other: Config) -> bool:
        return bool(list(_report(other, of_topics, [], MAX_REJECTED)))

    polls: list[Poll] = []
    try:
        yield from _report(config, of_topics, polls)
    except UsageError:
        fields = fields_of(config, config.inputs[next(iter(of_topics))])
        first_events = [event for poll in polls for event in poll.first_events]
        yield from advice(command, fields, [Sample(first_events)], works)
        raise


def _report(
    config: Config, of_topics: Mapping[str, Sequence[Records]], polls: list[Poll], limit: float = 1
) -> Iterator[str]:
    """Decode the messages into `polls`, and count them. Raise if the share `limit` is rejected."""
    unreadable, quality = [], TopicQuality(time.monotonic, logs=False)
    pipeline = Pipeline(config.engine_spec, quality.note)
    quality.configure(config)
    decoders, joins = make_decoders(config, pipeline.engine, forgets=False), config.join_specs()
    for topic, decoder in decoders.items():
        messages = of_topics[topic]
        polls += (decoder.decode(records, time.time()) for records in messages)
        decoded = [poll for poll in polls if poll.topic == topic]
        yield f"topic {topic}: " + (f"the newest {len(decoded)}" if decoded else "empty")
        if formats := sorted(set(filter(None, map(decoder.format_of, messages)))):
            yield f"  format: {'; '.join(formats)}"
        for poll in decoded:
            for line in _describe(poll):
                yield f"  partition {poll.partitions[0]} offset {poll.offsets[0]}: {line}"
        counted = sum(len(events) for poll in decoded for events in _counted(poll))
        rejected = sum(len(poll.rejected) for poll in decoded)
        ignored = sum(len(poll.ignored) for poll in decoded)
        yield f"  events counted: {counted}, rejected: {rejected}" + (
            f", ignored: {ignored}" * bool(ignored)
        )
        if rejected and rejected >= limit * (rejected + counted):
            unreadable.append(topic)
    start_temporary_joins(pipeline.engine, joins)
    pipeline.count(Batch.joined(poll.batch() for poll in polls))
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
        kinds.pop(
            Kind.PREDICTIONS
            if len(kinds[Kind.PAIRS]) == len(kinds[Kind.PREDICTIONS])
            else Kind.PAIRS
        )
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
        if value is not None and value == value:
            values.append((name, value))
    words = ", ".join(f"{name} {quote(value)}" for name, value in values)
    moment = datetime.fromtimestamp(events.time[row], UTC).isoformat(timespec="seconds")
    return f"{words}, at {moment}"
