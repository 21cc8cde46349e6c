"""Real shapes of message, each against a loop that only reads its topic. All are simulated."""

import struct
from functools import partial
from itertools import islice, repeat
from statistics import median
from typing import NamedTuple

import numpy as np

from benchmarks import rivals, traffic
from benchmarks.bench import in_turn, median_ratio
from benchmarks.sizes import sized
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
    for event, key in zip(traffic.events(count), traffic.uuids(range(count)), strict=True):
        event["id"] = key
        yield event


def _features(count, key_of, encode):
    """The encoded features of each message. They are random, and a tenth of them are zero.

    `key_of` gives the bytes before the feature at a place, and `encode` those of a value, or none
    to leave the feature out. Looking up the 10,000 possible values is quicker than encoding each.
    """
    random = np.random.default_rng(1)
    values = np.array([encode(digits / 10_000) for digits in range(10_000)], object)
    keys = np.array([key_of(place) for place in range(len(FEATURES))], object)
    for first in range(0, count, 500):
        shape = min(500, count - first), len(FEATURES)
        digits = random.integers(0, 10_000, shape) * (random.random(shape) > 0.1)
        parts = np.empty((*shape, 2), object)
        parts[:, :, 0], parts[:, :, 1] = keys, values[digits]
        if not values[0]:
            parts[digits == 0] = b""
        yield from map(b"".join, parts.reshape(len(parts), -1).tolist())


def _json_features(count):
    return _features(count, lambda place: b'"feature_%d":' % place, lambda value: b"%r," % value)


def flat(count, _registry):
    for event, features in zip(plain(count), _json_features(count), strict=True):
        yield b"{%b%b" % (features, traffic.encode(event)[1:])


def nested(count, _registry):
    for event, features in zip(plain(count), _json_features(count), strict=True):
        yield b'%b,"features":{%b}}' % (traffic.encode(event)[:-1], features[:-1])


def scored(count):
    """The predicted class has what the random scores of the nine others leave."""
    random, names = np.random.default_rng(1), [f"class-{number}" for number in range(10)]
    events = plain(count)
    while chunk := list(islice(events, traffic.CHUNK)):
        predicted = np.arange(len(chunk)), [names.index(event["y_pred"]) for event in chunk]
        digits = random.integers(0, 500, (len(chunk), len(names)))
        digits[predicted] += 10_000 - digits.sum(axis=1)
        for event, scores in zip(chunk, (digits / 10_000).tolist(), strict=True):
            yield event | {"scores": dict(zip(names, scores, strict=True))}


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


def _varint(number):
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)


def _avro_features(count):
    """Each is the second branch of its union, and then the double."""
    return _features(count, lambda _place: b"\2", partial(struct.pack, "<d"))


def avro(features, count, registry):
    """It fills a template, since fastavro would take longer than the benchmark itself."""
    optional = {name: ["null", "double"] for name in features}
    prefix = registry.register(record(**optional, **_AVRO))
    encoded = _avro_features(count) if features else repeat(b"", count)
    for event, values in zip(plain(count), encoded, strict=True):
        # Avro writes twice its length before each text. These have 36, 1, 7 and 7 bytes.
        texts = f"\x48{event['id']}\x02{event['model']}\x0e{event['y_true']}\x0e{event['y_pred']}"
        yield prefix + values + texts.encode() + _varint(2 * int(event["timestamp"] * 1000))


def _protobuf_features(count):
    """Each is its field's number with the wire type of a double, and then the double, unless 0."""
    return _features(
        count,
        lambda place: _varint((place + 6) << 3 | 1),
        lambda value: struct.pack("<d", value) if value else b"",
    )


def protobuf(features, count, registry):
    text = _PROTO % " ".join(f"double {name} = {n};" for n, name in enumerate(features, 6))
    kind, prefix = message_classes({"event.proto": text})["Event"], registry.register_proto(text)
    encoded = _protobuf_features(count) if features else repeat(b"", count)
    for event, values in zip(plain(count), encoded, strict=True):
        seconds, fraction = divmod(event["timestamp"], 1)
        event["timestamp"] = {"seconds": int(seconds), "nanos": int(fraction * 1e9)}
        yield prefix + b"\0" + kind(**event).SerializeToString() + values


def _json(make):
    return lambda count, _registry: map(traffic.encode, make(count))


class Payload(NamedTuple):
    #: From a number of events and a registry to the messages.
    make: object
    events: int
    target: float
    flags: tuple = ()


#: Each has enough events to keep `run` busy for about two seconds, beside which its start is small.
PAYLOADS = {
    "plain JSON": Payload(_json(plain), 3_000_000, 0.6),
    "JSON, 90 features nested": Payload(nested, 500_000, 0.45),
    "JSON, 90 features flat": Payload(flat, 500_000, 0.45),
    "Connect, with its schema": Payload(
        _json(lambda count: with_schema(_in_milliseconds(plain(count)))), 1_000_000, 0.5
    ),
    "Debezium": Payload(_json(changes), 600_000, 0.45),
    "Debezium, with its schema": Payload(
        _json(lambda count: with_schema(changes(count))), 300_000, 0.45
    ),
    "a map of ten probabilities": Payload(
        _json(scored), 800_000, 0.35, ("--score-field", "scores")
    ),
    "Avro": Payload(partial(avro, ()), 2_000_000, 0.5),
    "Avro, 90 features": Payload(partial(avro, FEATURES), 800_000, 0.3),
    "Protobuf": Payload(partial(protobuf, ()), 1_000_000, 0.35),
    "Protobuf, 90 features": Payload(partial(protobuf, FEATURES), 500_000, 0.3),
}


def run(bench):
    registry, address = bench.enter_context(MockRegistry()), bench.kafka.address
    peaks = {name: [] for name in PAYLOADS}
    for name, payload in PAYLOADS.items():
        topic, events = bench.kafka.create(partitions=4), sized(payload.events)
        bench.fill(topic, payload.make(events, registry))
        flags = [*payload.flags, "--schema-registry", registry.url]
        rates = in_turn(
            5,
            run=partial(bench.service_rate, topic, events, *flags, peaks=peaks[name]),
            loop=partial(rivals.rate, rivals.librdkafka_loop, address, [topic], events),
        )
        ratio = median_ratio(rates["run"], rates["loop"])
        beside = median(rates["run"]), max(peaks[name])
        bench.ratio(name, ratio, at_least=payload.target, beside=beside)
        bench.kafka.delete(topic)
    bench.row("The peak size on plain JSON", max(peaks["plain JSON"]), "MB", at_most=150)
    bench.row("... on any payload", max(map(max, peaks.values())), "MB", at_most=MAX_MEGABYTES)
