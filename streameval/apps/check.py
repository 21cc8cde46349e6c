"""`check`: how the newest messages of some topics would be read."""

import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from streameval.apps.advice import Command, advice
from streameval.apps.reading.delivery import Delivery, events_of
from streameval.apps.reading.quality import TopicQuality
from streameval.apps.wiring import make_decoders
from streameval.config.config import Config
from streameval.config.fields import fields_of
from streameval.doubts.rejects import MAX_REJECTED, rejected_ratio
from streameval.engine.engine import Engine
from streameval.engine.snapshot import Snapshot
from streameval.errors import UsageError, quote
from streameval.events.events import Events, Kind
from streameval.events.intake import Channel, Checked
from streameval.events.raw import RawColumns
from streameval.export.guesses import guess_lines
from streameval.formats.receipt import all_rejected
from streameval.formats.suggest import SPECIMENS, Sample
from streameval.join.activity import JoinActivity
from streameval.sources.kafka.protocol import Client
from streameval.sources.kafka.sample import newest
from streameval.sources.records import Records
from streameval.state.join_store import SqliteEntryStore, temporary_database

_EVENTS_SHOWN = 3
_NO_EVENT = "no event: a request, a deletion, a row without its label yet, or an unchanged one"
_LEFT_OUT = "ignored: it does not match --where"


class _Reading(Engine):
    """An engine that decodes some topics' messages, and keeps their first events for advice."""

    def __init__(self, config: Config) -> None:
        super().__init__(config.engine_spec)
        self.decoders = make_decoders(config, self, forgets=False)
        self.specimens: list[Mapping[str, Any]] = []
        self._config, self._deliveries = config, list[Delivery]()

    def check(self, raw: RawColumns, channel: Channel, now: float) -> Checked:
        self.specimens += raw.specimens
        return super().check(raw, channel, now)

    def decode(self, topic: str, messages: Sequence[Records]) -> list[Delivery]:
        self.specimens = []
        deliveries = [self.decoders[topic].decode(records, time.time()) for records in messages]
        self._deliveries += deliveries
        return deliveries

    def count(self) -> Snapshot:
        """Count all that was decoded."""
        quality, joins = TopicQuality(time.monotonic, logs=False), self._config.join_specs()
        quality.configure(self._config)
        for delivery in self._deliveries:
            quality.note(delivery.receipt)
        stores = {name: SqliteEntryStore(temporary_database(), name) for name in joins}
        self.start_joins({name: (spec, stores[name]) for name, spec in joins.items()})
        self.feed(events_of(self._deliveries))
        activity = self.joins.activity()
        self.finish()
        snapshot, caveats = self.snapshot(time.time()), list(quality.caveats())
        return replace(snapshot, source_caveats=caveats, guessed=quality.guessed(), join=activity)


def check_messages(config: Config, client: Client, count: int, command: Command) -> Iterator[str]:
    """Lines for the user. After the last, it is an error if a topic has only bad messages."""
    reading, unreadable, samples = _Reading(config), [], {}
    of_topics = {topic: newest(client, topic, count) for topic in reading.decoders}
    for topic, messages in of_topics.items():
        own, decoder = reading.decode(topic, messages), reading.decoders[topic]
        samples[topic] = [Sample(reading.specimens[:SPECIMENS])]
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
        if rejected and not counted:
            unreadable.append(topic)
    snapshot = reading.count()
    yield from _describe_join(snapshot.join) if snapshot.join else ()
    yield from guess_lines(snapshot)
    # The newest messages of several partitions are in no order.
    yield from (f"WARNING {own}" for own in snapshot.warnings if own.code != "unsorted_times")
    yield from (f"WITHHELD {own}" for own in snapshot.refusals)
    for topic in samples if unreadable or snapshot.refusals else ():
        fields = fields_of(config, config.inputs[topic], topic)
        yield from advice(command, fields, samples[topic], partial(_works, of_topics))
    if unreadable:
        raise UsageError(f"no message of {', '.join(unreadable)} can be counted; see above")
    if snapshot.refusals:
        raise UsageError("the service would withhold numbers for these messages; see above")


def _works(of_topics: Mapping[str, Sequence[Records]], config: Config) -> bool:
    """Tell whether these settings count the messages, and withhold nothing."""
    reading = _Reading(config)
    receipts = [each.receipt for pair in of_topics.items() for each in reading.decode(*pair)]
    counted, rejected = sum(receipt.events for receipt in receipts), all_rejected(receipts)
    del rejected["tombstone"]
    is_read = counted > 0 and rejected_ratio(counted, rejected) <= MAX_REJECTED
    return is_read and not reading.count().refusals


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
