"""What Kafka's own serializers and converter write is read with no flag."""

import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.decode.test_decoder import cells
from tests.decode.test_protobuf import MANY, often
from tests.fake_kafka import NOW
from tests.rig import Rig
from tests.services import connect
from tests.services.protos import message_classes
from tests.services.registry import record

AT = datetime.fromtimestamp(NOW - 60, UTC)
PROTOS = {
    "shop/pet.proto": 'syntax = "proto3"; package shop; enum Pet { CAT = 0; DOG = 1; }',
    "shop/event.proto": """
        syntax = "proto3";
        package shop;
        import "google/protobuf/timestamp.proto";
        import "shop/pet.proto";
        message Other { string note = 1; }
        message Event { Pet y_true = 1; Pet y_pred = 2; google.protobuf.Timestamp time = 3; }
    """,
}


@pytest.fixture
def schemas(real_registry):
    return SchemaRegistryClient({"url": real_registry.url})


def of_values(topic):
    return SerializationContext(topic, MessageField.VALUE)


def avro_values(schemas, topic):
    """Under two versions of a schema."""
    time = {"type": "long", "logicalType": "timestamp-millis"}
    pet = {"type": "enum", "name": "Pet", "symbols": ["CAT", "DOG"]}
    first = record(y_true="string", y_pred=pet, time=time)
    second = record(extra=["null", "double"], y_true=["null", "string"], y_pred=pet, time=time)
    event = {"extra": 0.5, "y_true": "CAT", "y_pred": "DOG", "time": AT}
    return [
        AvroSerializer(schemas, json.dumps(schema))(event, of_values(topic))
        for schema in (first, second)
    ]


def protobuf_value(schemas, topic):
    kind = message_classes(PROTOS)["shop.Event"]
    return ProtobufSerializer(kind, schemas)(kind(y_pred="DOG", time=AT), of_values(topic))


def test_avro(real_registry, schemas):
    rig = often(Rig(schema_registry=real_registry.url), *avro_values(schemas, "avro"))
    assert cells(rig) == {("CAT", "DOG"): 2 * MANY}
    assert rig.engine.models["events"].times.end == NOW - 60


def test_an_avro_union_of_references(real_registry, schemas):
    references = []
    for name in ("First", "Second"):
        text = json.dumps(record(name, **{name: "int"}, y_true="string", y_pred="string"))
        schemas.register_schema(name, Schema(text, "AVRO"))
        references.append(SchemaReference(name, name, 1))
    number = schemas.register_schema(
        "union-value", Schema('["First", "Second"]', "AVRO", references)
    )
    rig = often(Rig(schema_registry=real_registry.url), b"\0" + number.to_bytes(4) + b"\2\0\2a\2b")
    assert cells(rig) == {("a", "b"): MANY}


def test_protobuf(real_registry, schemas):
    rig = often(Rig(schema_registry=real_registry.url), protobuf_value(schemas, "protobuf"))
    assert cells(rig) == {("CAT", "DOG"): MANY}
    assert rig.engine.models["events"].times.end == NOW - 60


def test_an_id_that_the_registry_lacks(real_registry):
    rig = Rig(schema_registry=real_registry.url).send(b"\0\0\1\0\0abc")
    assert rig.rejected == {"malformed": 1}


@pytest.mark.parametrize("decimal_format", ["BASE64", "NUMERIC"])
def test_connects_types(json_converter, decimal_format):
    columns = {"y_true": connect.decimal(0), "y_pred": "int32", "date": "date"}
    columns["p"] = connect.map_of(connect.decimal(2), keys="int32")
    scores = {0: Decimal("0.25"), 1: Decimal("0.75")}
    row = {"y_true": Decimal(1), "y_pred": 1, "date": date(2025, 12, 25), "p": scores}
    values = json_converter.write(columns, [row], decimal_format=decimal_format)
    rig = often(Rig(score_field="p"), *values)
    assert rig.report().accuracy == 1
    assert rig.report().brier_score == pytest.approx(0.25**2)
    assert rig.engine.models["events"].times.end == 20447 * 86_400


@pytest.mark.parametrize("null_is_default", [True, False])
def test_connects_default_for_null(json_converter, null_is_default):
    columns = {"y_true": connect.with_default("string", "legit"), "y_pred": "string"}
    rows = [{"y_true": truth, "y_pred": "fraud"} for truth in ("fraud", None)]
    rig = often(Rig(), *json_converter.write(columns, rows, null_is_default=null_is_default))
    codes = {warning.code for warning in rig.status().snapshot.caveats}
    assert ("default_as_label" in codes) == null_is_default
