"""Real shapes of message, each against a loop that only reads its topic. All are simulated."""

import uuid
from functools import cache, partial
from itertools import cycle, islice
from random import Random
from typing import NamedTuple

from benchmarks import java_rivals, memory, rivals, traffic
from benchmarks.speed import ratios
from tests.services.protos import message_classes
from tests.services.registry import MockRegistry, record

COLUMNS = ("Events/CPU-s", "Peak MB")
MAX_MEGABYTES = 200
FEATURES = [f"feature_{number}" for number in range(90)]
_AVRO = {"id": "string", "model": "string", "y_true": "string", "y_pred": "string"}
_AVRO["timestamp"] = {"type": "long", "logicalType": "timestamp-millis"}
_PROTO = """
    syntax = "proto3";
    import "google/protobuf/timestamp.proto";
    message Event {
      string id = 1; string model = 2; google.protobuf.Timestamp timestamp = 3;
      string y_true = 4; string y_pred = 5; %s
    }
"""
_SOURCE = {
    "version": "3.7.1.Final",
    "connector": "postgresql",
    "name": "shop",
    "ts_ms": 0,
    "snapshot": "false",
    "db": "shop",
    "sequence": '["22609528","22609528"]',
    "ts_us": 0,
    "ts_ns": 0,
    "schema": "public",
    "table": "predictions",
    "txId": 834,
    "lsn": 22609528,
}


def plain(count):
    """An id, the model, a time and the pair."""
    for event in traffic.events(count):
        yield event | {"id": str(uuid.UUID(int=event["id"] * 0x9E3779B97F4A7C15F39CC060 % 2**128))}


@cache
def _features():
    """A tenth of them are zero."""
    random = Random(0)
    return [
        {name: round(random.random(), 4) * (random.random() > 0.1) for name in FEATURES}
        for _ in range(997)
    ]


def flat(count):
    return (features | event for event, features in zip(plain(count), cycle(_features())))


def nested(count):
    return (event | {"features": values} for event, values in zip(plain(count), cycle(_features())))


def scored(count):
    random, names = Random(0), [f"class-{number}" for number in range(10)]
    rests = [[round(random.random() / 20, 4) for _ in names] for _ in range(997)]
    for event, rest in zip(plain(count), cycle(rests)):
        scores = dict(zip(names, rest, strict=True)) | {event["y_pred"]: 0}
        yield event | {"scores": scores | {event["y_pred"]: round(1 - sum(scores.values()), 4)}}


def _in_milliseconds(events):
    return (event | {"timestamp": int(event["timestamp"] * 1000)} for event in events)


def changes(count):
    """Inserts, and updates that bring the label."""
    for number, row in enumerate(_in_milliseconds(plain(count))):
        at, before = row["timestamp"], row | {"y_true": None} if number % 2 else None
        times = {"ts_ms": at, "ts_us": at * 1000, "ts_ns": at * 1_500_000}
        change = {"before": before, "after": row, "source": _SOURCE | times, "transaction": None}
        yield change | {"op": "u" if before else "c", **times}


def _connect_schema(name, value):
    if isinstance(value, dict):
        fields = [_connect_schema(key, values) | {"field": key} for key, values in value.items()]
        return {"type": "struct", "fields": fields, "optional": True, "name": f"shop.{name}"}
    named = {"name": "org.apache.kafka.connect.data.Timestamp", "version": 1}
    kind = {"type": "int64" if isinstance(value, int) else "string", "optional": True}
    return kind | named if name == "timestamp" else kind


def with_schema(payloads):
    first = list(islice(payloads, 2))
    schema = _connect_schema("Value", first[-1])
    for source in (first, payloads):
        yield from ({"schema": schema, "payload": payload} for payload in source)


def _avro(registry, events, features):
    write = registry.writer(record(**dict.fromkeys(features, ["null", "double"]), **_AVRO))  # noqa: RUF024
    return map(write, _in_milliseconds(events))


def _protobuf(registry, events, features):
    text = _PROTO % " ".join(f"double {name} = {n};" for n, name in enumerate(features, 6))
    kind, prefix = message_classes({"event.proto": text})["Event"], registry.register_proto(text)
    for event in events:
        seconds, fraction = divmod(event["timestamp"], 1)
        event["timestamp"] = {"seconds": int(seconds), "nanos": int(fraction * 1e9)}
        yield prefix + b"\0" + kind(**event).SerializeToString()


def _json(make):
    return lambda count, _registry: map(traffic.encode, make(count))


class Payload(NamedTuple):
    #: From a number of events and a registry to the messages.
    make: object
    events: int
    target: float
    flags: tuple = ()
    #: Whether the rivals in Java read it too.
    has_rivals: bool = False


PAYLOADS = {
    "plain JSON": Payload(_json(plain), 3_000_000, 0.8, has_rivals=True),
    "JSON, 90 features nested": Payload(_json(nested), 1_000_000, 0.6),
    "JSON, 90 features flat": Payload(_json(flat), 1_000_000, 0.45, has_rivals=True),
    "Connect, with its schema": Payload(
        _json(lambda count: with_schema(_in_milliseconds(plain(count)))), 1_500_000, 0.35
    ),
    "Debezium": Payload(_json(changes), 1_500_000, 0.35),
    "Debezium, with its schema": Payload(
        _json(lambda count: with_schema(changes(count))), 800_000, 0.35
    ),
    "a map of ten probabilities": Payload(
        _json(scored), 1_500_000, 0.25, ("--score-field", "scores")
    ),
    "Avro": Payload(lambda count, at: _avro(at, plain(count), ()), 3_000_000, 0.35),
    "Avro, 90 features": Payload(
        lambda count, at: _avro(at, flat(count), FEATURES), 1_000_000, 0.2
    ),
    "Protobuf": Payload(lambda count, at: _protobuf(at, plain(count), ()), 3_000_000, 0.35),
    "Protobuf, 90 features": Payload(
        lambda count, at: _protobuf(at, flat(count), FEATURES), 1_000_000, 0.2
    ),
}


def run(bench):
    registry, address = bench.enter_context(MockRegistry()), bench.kafka.address
    for name, payload in PAYLOADS.items():
        topic, events = bench.kafka.create(partitions=4), payload.events
        bench.fill(topic, payload.make(events, registry))
        flags = [*payload.flags, "--schema-registry", registry.url]
        loop = partial(rivals.rate, rivals.librdkafka_loop, address, [topic], events)
        loop()  # the broker is slower the first time
        ratio = ratios(loop, run=partial(bench.service_rate, topic, events, *flags))
        with bench.service(topic, *flags) as program:
            peak = memory.peak_while(bench, program, partial(_is_ready, program))
        beside = ratio["run"] * ratio["reference"], peak
        bench.row(name, ratio["run"], "x", at_least=payload.target, beside=beside)
        if peak > MAX_MEGABYTES:
            bench.row("... its peak size", peak, "MB", at_most=MAX_MEGABYTES)
        if payload.has_rivals:
            _against_java(bench, topic, events, loop)
        bench.kafka.delete(topic)


def _is_ready(program):
    return " ready: " in program.log()


def _against_java(bench, topic, events, loop):
    """Each rival's rate is set beside one of ours that is taken just after it."""
    address = bench.kafka.address
    ceiling = ratios(
        loop, parse=partial(rivals.rate, rivals.parsing_loop, address, [topic], events)
    )
    bench.row("... a loop that only reads and parses", ceiling["parse"], "x")
    for rival, name in (("consumer", "a plain Java consumer"), ("streams", "Kafka Streams")):
        first, best = java_rivals.rates(rival, address, topic, events)
        ours = bench.service_rate(topic, events)
        target = 1 if rival == "consumer" else None
        bench.row(f"... `run` against {name}, newly started", ours / first, "x", at_least=target)
        bench.row("... and once its JIT has warmed up", ours / best, "x", at_least=target)
