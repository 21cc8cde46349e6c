"""The real producers write what the tests of the formats take them to write."""

import base64
import json
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.decode import debezium
from tests.services import connect
from tests.services.protos import message_classes
from tests.services.registry import record

PROTOS = {
    "shop/pair.proto": """
        syntax = "proto3";
        package shop;
        message Pair { string y_true = 1; string y_pred = 2; }
    """,
    "shop/event.proto": """
        syntax = "proto3";
        package shop;
        import "google/protobuf/timestamp.proto";
        import "shop/pair.proto";
        message Event { Pair pair = 1; google.protobuf.Timestamp at = 2; }
    """,
}


@pytest.fixture
def schemas(real_registry):
    return SchemaRegistryClient({"url": real_registry.url})


def test_the_avro_serializer_registers_its_schema(schemas):
    schema = record(y_true="string")
    serialize = AvroSerializer(schemas, json.dumps(schema))
    value = serialize({"y_true": "cat"}, SerializationContext("own-avro", MessageField.VALUE))
    registered = schemas.get_version("own-avro-value", 1)
    assert value == b"\0" + registered.schema_id.to_bytes(4) + b"\x06cat"
    assert json.loads(registered.schema.schema_str) == schema


def test_the_protobuf_serializer_registers_its_imports_but_for_the_well_known(schemas):
    kind = message_classes(PROTOS)["shop.Event"]
    event = kind(pair={"y_true": "cat", "y_pred": "dog"}, at={"seconds": 1})
    serialize = ProtobufSerializer(kind, schemas)
    value = serialize(event, SerializationContext("own-protobuf", MessageField.VALUE))
    registered = schemas.get_version("own-protobuf-value", 1)
    assert value == b"\0" + registered.schema_id.to_bytes(4) + b"\0" + event.SerializeToString()
    assert [each.name for each in registered.schema.references] == ["shop/pair.proto"]
    # Apicurio gives back what it was sent, and this serializer sends a descriptor.
    assert base64.b64decode(registered.schema.schema_str) == kind.DESCRIPTOR.file.serialized_pb


@pytest.mark.parametrize(
    ("kind", "value", "settings", "written"),
    [
        (connect.decimal(0), Decimal(1), {}, '"AQ=="'),
        (connect.decimal(0), Decimal(-1), {}, '"/w=="'),
        (connect.decimal(4), Decimal("0.9731"), {}, '"JgM="'),
        (connect.decimal(4), Decimal("-0.5"), {"decimal_format": "NUMERIC"}, "-0.5000"),
        ("date", date(2025, 12, 25), {}, "20447"),
        ("time", time(0, 0, 1, 500_000), {}, "1500"),
        ("timestamp", datetime(2025, 12, 25, tzinfo=UTC), {}, "1766620800000"),
        (connect.with_default("string", "legit"), None, {}, '"legit"'),
        (connect.with_default("string", "legit"), None, {"null_is_default": False}, "null"),
        (connect.map_of("float64"), {"chat noir é": 0.25}, {}, '{"chat noir é":0.25}'),
        (connect.map_of("float64", keys="int32"), {7: 0.25}, {}, "[[7,0.25]]"),
        (connect.array_of("float64"), [0.25, 1], {}, "[0.25,1.0]"),
        (connect.struct(y="int16"), {"y": 3}, {}, '{"y":3}'),
    ],
)
def test_connects_converter(json_converter, kind, value, settings, written):
    (bare,) = json_converter.write({"x": kind}, [{"x": value}], schemas=False, **settings)
    (whole,) = json_converter.write({"x": kind}, [{"x": value}], **settings)
    assert bare.decode() == f'{{"x":{written}}}'
    assert json.loads(whole).keys() == {"schema", "payload"}
    assert json.loads(whole)["payload"] == json.loads(bare)


@pytest.mark.parametrize("name", debezium.SCENARIOS)
def test_each_of_debeziums_messages_is_paired_with_its_change(name):
    for message in debezium.load(name):
        assert (message.value is None) == (message.op is None)
        if message.value:
            value = json.loads(message.value)
            change = value if name.endswith("_bare") else value["payload"]
            if name.startswith("flattened"):
                assert change["__deleted"] == json.dumps(message.op == "d")
            else:
                assert change["op"] == message.op
