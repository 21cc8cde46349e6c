"""`check`: how the newest messages of some topics would be read."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from streameval.config.config import Config
from streameval.config.fields import fields_of
from streameval.decode.receipt import all_rejected
from streameval.decode.suggest import Sample
from streameval.diagnostics.rejects import MAX_REJECTED
from streameval.engine.engine import Engine
from streameval.errors import UsageError, quote
from streameval.events.events import Events, Kind
from streameval.events.intake import Channel, Checked
from streameval.events.raw import RawColumns
from streameval.export.guesses import guess_lines
from streameval.join.activity import JoinActivity
from streameval.kafka.protocol import Client
from streameval.kafka.records import Records
from streameval.kafka.sample import newest
from streameval.runtime.advice import Command, advice
from streameval.runtime.reading.delivery import Delivery, events_of
from streameval.runtime.reading.quality import TopicQuality
from streameval.runtime.wiring import make_decoders
from streameval.state.join_store import SqliteEntryStore, temporary_database

_EVENTS_SHOWN = 3
_NO_EVENT = "no event: a request, a deletion, a row without its label yet, or an unchanged one"
_LEFT_OUT = "ignored: it does not match --where"


class _Sampling(Engine):
    """An engine that keeps the first events as they were written, for advice."""

    specimens: tuple[Mapping[str, Any], ...] = ()

    def check(self, raw: RawColumns, channel: Channel, now: float) -> Checked:
        self.specimens += tuple(raw.specimens)
        return super().check(raw, channel, now)


def check_messages(config: Config, client: Client, count: int, command: Command) -> Iterator[str]:
    """Lines for the user. After the last, it is an error if a topic has only bad messages."""
    engine = _Sampling(config.engine_spec)
    of_topics = {topic: newest(client, topic, count) for topic in config.topic_list()}

    def works(other: Config) -> bool:
        return bool(list(_report(other, Engine(other.engine_spec), of_topics, MAX_REJECTED)))

    try:
        yield from _report(config, engine, of_topics)
    except UsageError:
        fields = fields_of(config, config.inputs[next(iter(of_topics))])
        yield from advice(command, fields, [Sample(engine.specimens)], works)
        raise


def _report(
    config: Config, engine: Engine, of_topics: Mapping[str, Sequence[Records]], limit: float = 1
) -> Iterator[str]:
    """Count the messages. It is an error if the share `limit` of a topic's are rejected."""
    unreadable, deliveries, quality = [], [], TopicQuality(time.monotonic, logs=False)
    quality.configure(config)
    decoders, joins = make_decoders(config, engine, forgets=False), config.join_specs()
    for topic, decoder in decoders.items():
        messages = of_topics[topic]
        own = [decoder.decode(records, time.time()) for records in messages]
        yield f"topic {topic}: " + (f"the newest {len(own)}" if own else "empty")
        if formats := sorted(set(filter(None, map(decoder.format_of, messages)))):
            yield f"  format: {'; '.join(formats)}"
        for records, delivery in zip(messages, own, strict=True):
            partition, offset = records.place(0)
            for line in _describe(delivery):
                yield f"  partition {partition} offset {offset}: {line}"
        counted = sum(len(events) for delivery in own for events in _counted(delivery))
        rejected = all_rejected(delivery.receipt for delivery in own).total()
        ignored = sum(len(delivery.ignored) for delivery in own)
        yield f"  events counted: {counted}, rejected: {rejected}" + (
            f", ignored: {ignored}" * bool(ignored)
        )
        if rejected and rejected >= limit * (rejected + counted):
            unreadable.append(topic)
        deliveries += own
        for delivery in own:
            quality.note(delivery.receipt)
    engine.start_joins(
        {name: (own, SqliteEntryStore(temporary_database(), name)) for name, own in joins.items()}
    )
    engine.feed(events_of(deliveries))
    if activity := engine.joins.activity():
        yield from _describe_join(activity)
    engine.finish()
    snapshot = replace(
        engine.snapshot(time.time()),
        source_caveats=list(quality.caveats()),
        guessed=quality.guessed(),
    )
    yield from guess_lines(snapshot)
    # The newest messages of several partitions are in no order.
    yield from (f"WARNING {own}" for own in snapshot.warnings if own.code != "unsorted_times")
    yield from (f"WITHHELD {own}" for own in snapshot.refusals)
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


def _counted(delivery: Delivery) -> list[Events]:
    """Each event once. One that may lack its truth is a prediction, and with that a pair too."""
    kinds = {events.kind: events for events in delivery.events if len(events)}
    kinds.pop(Kind.ABSTENTIONS, None)
    if Kind.PAIRS in kinds and Kind.PREDICTIONS in kinds:
        kinds.pop(
            Kind.PREDICTIONS
            if len(kinds[Kind.PAIRS]) == len(kinds[Kind.PREDICTIONS])
            else Kind.PAIRS
        )
    return list(kinds.values())


def _describe(delivery: Delivery) -> list[str]:
    lines = []
    for events in _counted(delivery):
        lines += [_describe_event(events, row) for row in range(min(len(events), _EVENTS_SHOWN))]
        if len(events) > _EVENTS_SHOWN:
            lines.append(f"and {len(events) - _EVENTS_SHOWN} more events")
    lines += [f"REJECTED ({each.reason}): {each.detail}" for each in delivery.receipt.examples]
    has_time = not math.isnan(delivery.times[0])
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
