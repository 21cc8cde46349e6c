"""The state machine's events, in each format."""

from functools import cache

from tests.services.protos import message_classes
from tests.services.registry import MockRegistry, record

FORMS = ["avro", "protobuf", "connect", "debezium"]
_TEXTS = ("model", "version", "y_true", "y_pred", "region")
_NUMBERS = ("ts", "p", "w", "v")
_TYPES = {"id": "int64", **dict.fromkeys(_TEXTS, "string"), **dict.fromkeys(_NUMBERS, "double")}


@cache
def registry():
    return MockRegistry()


@cache
def _avro_writer():
    kinds = ["null", "boolean", "long", "double", "string"]
    return registry().writer(record(**dict.fromkeys(_TYPES, kinds)))


@cache
def _protobuf_writer():
    fields = (f"optional {kind} {name} = {n};" for n, (name, kind) in enumerate(_TYPES.items(), 1))
    text = f'syntax = "proto3"; message Event {{ {" ".join(fields)} }}'
    kind, prefix = message_classes({"e.proto": text})["Event"], registry().register_proto(text)

    def write(event):
        known = {name: value for name, value in event.items() if value is not None}
        known |= {name: str(known[name]) for name in known.keys() & _TEXTS}
        return prefix + b"\0" + kind(**known).SerializeToString()

    return write


def encoded(event, form):
    if form == "avro":
        return _avro_writer()(dict.fromkeys(_TYPES) | event)
    if form == "protobuf":
        return _protobuf_writer()(event)
    if form == "connect":
        return {"schema": {"type": "struct"}, "payload": event}
    return {"op": "c", "before": None, "after": event}
