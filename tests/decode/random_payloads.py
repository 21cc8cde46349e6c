"""Seeded, simulated messages in every format, under schemas that are random too."""

import json
import math

import fastavro

from tests.fake_kafka import NOW
from tests.services.protos import message_classes
from tests.services.registry import avro

NAMES = ["y_true", "y_pred", "model", "timestamp", "id", "score", "out", "label", "Y_PRED", "ts"]
INNER_NAMES = ["label", "score", "a", "b"]
TEXTS = ["a", "b", "class-10", "é", "", "x" * 70, '{"label": "j"}', "__debezium_unavailable_value"]
WHOLES = [0, 1, -1, 7, 300, 20447, 2**31 - 1, -(2**31)]
LONGS = [*WHOLES, int(NOW) * 1000, int(NOW) * 10**9, 2**63 - 1, -(2**63)]
FLOATS = [0.0, 0.25, 1.0, 0.5, NOW, math.nan, -math.inf]
_ODD = ["AQ==", math.nan, "NaN"]
_PIECES = [b"", b'"', b"{", b"}", b"\0", b"\xff", b"\x80", b"\1", b"\2", b",", b"\\", b"null", b"-"]


def damaged(random, value):
    value = bytearray(value)
    for _ in range(random.randrange(1, 3)):
        at = random.randrange(len(value) + 1)
        piece = random.choice([*_PIECES, random.randbytes(1), value[at // 2 : at], b"\xff" * 9])
        value[at : at + random.choice([0, 1, 1, 5, 5000])] = piece
    return bytes(value)


def _names(random, names=NAMES):
    """The pair's usual names are mostly there."""
    usual = [name for name in names[:4] if random.random() < 0.85]
    chosen = [*dict.fromkeys(usual + random.sample(names, random.randrange(len(names) // 2 + 1)))]
    chosen += [f"x{n}" for n in range(random.choice([0, 1, 20]) * (names is NAMES))]
    random.shuffle(chosen)
    return chosen


class JsonWriter:
    """Most of its events have the same keys and kinds of value."""

    def __init__(self, random, prefix):
        self._random, self._prefix = random, random.choice([b"", b"", prefix])
        self._kinds = {name: self._kind(name) for name in _names(random)}
        self._envelope = random.choice([None, None, "change", "flattened"])
        self._schema = random.choice([None, self._connect_schema()])
        self._form = random.choice([{}, {"separators": (",", ":")}, {"sort_keys": True}])

    def _kind(self, name):
        random = self._random
        kinds = {
            "scalar": lambda: random.choice([*TEXTS[:3] * 4, *TEXTS, None, 1, True, 0.5, *_ODD]),
            "number": lambda: random.choice(LONGS),
            "map": lambda: {"a": random.random(), "b": random.choice([0.5, 1, 0] * 9 + _ODD)},
            "list": lambda: [random.random(), 0.5],
            "object": lambda: {"label": random.choice(TEXTS), "score": {"a": 0.5, "b": 0.5}},
            "text": lambda: json.dumps({"label": random.choice(TEXTS)}),
        }
        likely = {"score": "map", "out": "object", "timestamp": "number"}.get(name, "scalar")
        return kinds[likely if random.random() < 0.8 else random.choice(list(kinds))]

    def _connect_schema(self):
        names = ["org.apache.kafka.connect.data.Decimal", "io.debezium.time.MicroTimestamp"]
        names += ["io.debezium.time.Date", *[None] * 6]
        fields = [
            {"field": name, "name": self._random.choice(names), "parameters": {"scale": "0"}}
            for name in self._kinds
        ]
        rows = [{"field": name, "fields": fields} for name in ("before", "after")]
        return {"type": "struct", "fields": rows if self._envelope == "change" else fields}

    def _event(self):
        random = self._random
        event = {name: kind() for name, kind in self._kinds.items() if random.random() < 0.98}
        if random.random() < 0.15:
            guess = ("Model", "model_name", "modelVersion", "sample_weight")[len(event) % 4]
            odd = [*NAMES, "out.label", "op", "after", "payload", "source", "date", "time", guess]
            event[random.choice(odd)] = self._kind(random.choice(NAMES))()
        return event

    def __call__(self):
        random, event = self._random, self._event()
        if self._envelope == "flattened" and random.random() < 0.95:
            event["__deleted"] = random.choice(["false", "false", "false", "true", True, None])
        if self._envelope == "change" and random.random() < 0.95:
            before = random.choice([None, event, self._event(), {}])
            after = event if random.random() < 0.9 else random.choice([None, json.dumps(event)])
            source = random.choice([{"ts_ms": 5, "table": "t"}] * 9 + [None])
            event = {"before": before, "after": after, "source": source}
            event["op"] = random.choice([*"ccruuudtx", None])
        if self._schema:
            event = {"schema": self._schema, "payload": event if random.random() < 0.98 else None}
        return self._prefix + json.dumps(event, **self._form).encode()


class AvroWriter:
    def __init__(self, random, registry):
        self._random, self._count = random, 0
        schema, self._make = self._record(_names(random), 0)
        form = random.choice(["plain", "plain", "union", "change"])
        if form == "union":
            other, make_other = self._record(_names(random), 0)
            schema, makers = [schema, other, "null"], [self._make] * 4 + [make_other] * 4
            named = [(part["name"], make) for part, make in zip(schema, makers[3:5], strict=False)]
            self._make = lambda: self._branch(named * 8 + [("null", lambda: None)])
        elif form == "change":
            schema, self._make = self._change(schema, self._make)
        self._prefix, self._parsed = registry.register(schema), fastavro.parse_schema(schema)

    def _branch(self, named):
        name, make = self._random.choice(named)
        return name, make()

    def _change(self, row, make):
        random = self._random
        source = {"type": "record", "name": "S", "fields": [{"name": "ts_ms", "type": "long"}]}
        types = {"before": ["null", row], "after": ["null", row["name"]], "op": "string"}
        fields = [
            {"name": name, "type": kind} for name, kind in (types | {"source": source}).items()
        ]

        def change():
            after = make() if random.random() < 0.9 else None
            before = random.choice([None, after, make()])
            return {
                "before": before,
                "after": after,
                "op": random.choice("ccuudx"),
                "source": {"ts_ms": 5},
            }

        return {"type": "record", "name": "Envelope", "fields": fields}, change

    def _name(self):
        self._count += 1
        return f"T{self._count}"

    def _record(self, names, depth):
        types = {name: self._type(name, depth + 1) for name in names}
        fields = [{"name": name, "type": kind} for name, (kind, _) in types.items()]
        schema = {"type": "record", "name": self._name(), "fields": fields}
        return schema, lambda: {name: make() for name, (_, make) in types.items()}

    def _type(self, name, depth):
        """A type, and what makes a value of it."""
        random = self._random
        kinds = ["scalar"] * 6 + ["union"] * 2 + ["array", "map", "record"] * (depth < 3)
        likely = {"score": ["array", "map"], "out": ["record", "map"]}.get(name, [])
        kind = random.choice(kinds + likely * 8 * (depth < 3))
        if kind == "record":
            return self._record(_names(random, INNER_NAMES) or ["a"], depth)
        if kind == "union":
            inner, make = self._type(name, depth + 1)
            inner = inner if isinstance(inner, list) else random.sample(["null", inner], 2)
            return inner, lambda: make() if random.random() < 0.7 else None
        if kind == "scalar":
            return self._scalar()
        is_even = random.random() < 0.7
        inner, make = ("double", random.random) if is_even else self._type("", depth + 1)

        def keys():
            return random.sample(INNER_NAMES, 4 if is_even else random.randrange(4))

        if kind == "array":
            return {"type": "array", "items": inner}, lambda: [make() for _ in keys()]
        return {"type": "map", "values": inner}, lambda: {key: make() for key in keys()}

    def _scalar(self):
        kind, values = self._random.choice(
            [
                *[("string", TEXTS[:3]), ("string", TEXTS)] * 2,
                *[("int", WHOLES), ("long", LONGS), ("double", FLOATS), ("float", FLOATS)],
                ("boolean", [True, False]),
                ("bytes", [b"a", b"\xff", b""]),
                ({"type": "enum", "name": self._name(), "symbols": ["a", "b"]}, ["a", "b"]),
                ({"type": "fixed", "name": self._name(), "size": 2}, [b"ab", b"\0\1"]),
                ({"type": "int", "connect.name": "io.debezium.time.Date"}, WHOLES),
                ({"type": "long", "logicalType": "timestamp-millis"}, LONGS[-4:-3]),
                ({"type": "long", "connect.name": "io.debezium.time.NanoTimestamp"}, LONGS),
                ({"type": "long", "logicalType": "timestamp-micros"}, LONGS),
                ({"type": "bytes", "logicalType": "decimal", "precision": 4}, [b"\1", b"\xff"]),
            ]
        )
        return kind, lambda: self._random.choice(values)

    def __call__(self):
        return self._prefix + avro(self._parsed, self._make())


_PROTO_SCALARS = {
    **dict.fromkeys(["int32", "sint32", "sfixed32"], WHOLES),
    **dict.fromkeys(["int64", "sint64", "sfixed64"], LONGS),
    **dict.fromkeys(["uint32", "fixed32"], (0, 1, 2**32 - 1)),
    **dict.fromkeys(["uint64", "fixed64"], (0, 1, 2**64 - 1)),
    **dict.fromkeys(["double", "float"], FLOATS),
    "string": TEXTS,
    "bytes": [b"a", b"\xff", b""],
    "bool": [True, False],
    "Pet": [0, 1, 9, -1],
    "google.protobuf.Timestamp": [{}, {"seconds": int(NOW), "nanos": 1999}, {"seconds": -5}],
    "google.protobuf.Int32Value": [{}, {"value": 1}],
    "google.protobuf.StringValue": [{}, {"value": "a"}],
}


class ProtobufWriter:
    def __init__(self, random, registry):
        self._random = random
        inner, self._make_inner = self._fields(INNER_NAMES, is_inner=True)
        outer, self._make = self._fields(_names(random), is_inner=False)
        self.text = f"""
            syntax = "proto3";
            import "google/protobuf/timestamp.proto";
            import "google/protobuf/wrappers.proto";
            enum Pet {{ CAT = 0; DOG = 1; }}
            message Inner {{ {inner} }}
            message Event {{ {outer} }}
        """
        self._kind = message_classes({"event.proto": self.text})["Event"]
        self._prefix = registry.register_proto(self.text) + b"\2\2"

    def _fields(self, names, is_inner):
        random, lines, makers = self._random, [], {}
        numbers = random.sample([*range(1, 40), 3000, 2**28], len(names))
        oneof = random.choice([[], names[:2]])
        for name, number in zip(names, numbers, strict=True):
            kind, makers[name] = self._type(name, is_inner, name in oneof)
            lines.append(f"{kind} {name} = {number};")
        if oneof:
            lines[:2] = [f"oneof either {{ {' '.join(lines[:2])} }}"]
        return " ".join(lines), lambda: {
            name: make() for name, make in makers.items() if random.random() < 0.9
        }

    def _type(self, name, is_inner, is_in_oneof):
        random = self._random
        kind = random.choice([*_PROTO_SCALARS, *["string", "double"] * 5])
        values = _PROTO_SCALARS[kind]

        def make():
            return random.choice(values)

        if not is_inner and random.random() < (0.7 if name == "out" else 0.1):
            kind, make = "Inner", self._make_inner
        forms = [
            "",
            "",
            "",
            "",
            "optional",
            "repeated",
            "map",
            *["repeated", "map"] * 5 * (name == "score"),
        ]
        form = "" if is_in_oneof else random.choice(forms)
        if is_even := form in ("repeated", "map") and random.random() < 0.7:
            kind, make = random.choice(["double", "float"]), random.random

        def keys():
            return random.sample(INNER_NAMES, 4 if is_even else random.randrange(4))

        if form == "repeated":
            return f"repeated {kind}", lambda: [make() for _ in keys()]
        if form == "map" and "." not in kind and kind != "Inner":
            return f"map<string, {kind}>", lambda: {key: make() for key in keys()}
        return f"optional {kind}" if form == "optional" else kind, make

    def __call__(self):
        """Two messages end to end are one, in which the second's fields replace the first's."""
        parts = range(1 if self._random.random() < 0.95 else 2)
        return self._prefix + b"".join(
            self._kind(**self._make()).SerializeToString() for _ in parts
        )
