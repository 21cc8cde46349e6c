"""Protobuf, through a registry and by --proto."""

import base64
from unittest.mock import Mock

import pytest
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext

from streameval.errors import UsageError
from tests.decode.test_decoder import GOOD, cells
from tests.fake_kafka import NOW, Message
from tests.rig import Rig, WaitingError
from tests.services.protos import message_classes

MANY = 40
PAIR = "string y_true = 1; string y_pred = 2;"
AB = b"\x0a\x01a\x12\x01b"


def proto(fields, before=""):
    return f'syntax = "proto3"; {before} message Event {{ {fields} }}'


def often(rig, *values):
    """Send messages once to be decoded one by one, and then so often that they make a batch."""
    return rig.send(*values).send(*values * (MANY - 1))


@pytest.fixture
def with_proto(tmp_path):
    def start(text, **settings):
        (tmp_path / "event.proto").write_text(text)
        return Rig(proto=str(tmp_path / "event.proto"), **settings)

    return start


def test_an_empty_body_is_the_labels_zero_and_zero(with_proto):
    rig = often(with_proto(proto("int32 y_true = 1; int32 y_pred = 2;")), b"")
    assert cells(rig) == {("0", "0"): MANY}


def test_an_empty_body_lacks_its_optional_fields(with_proto):
    rig = often(with_proto(proto("optional int32 y_true = 1; optional int32 y_pred = 2;")), b"")
    assert rig.rejected == {"missing_field": MANY}


def test_enums_wrappers_and_a_timestamp(with_proto):
    imports = 'import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";'
    text = proto(
        "Pet y_true = 1; google.protobuf.Int64Value y_pred = 2; google.protobuf.Timestamp ts = 3;",
        imports + "enum Pet { CAT = 0; DOG = 1; }",
    )
    kind, time = message_classes({"a.proto": text})["Event"], {"seconds": int(NOW) - 9}
    events = [
        kind(y_pred={}, ts=time | {"nanos": 500_000_000}),
        kind(y_true=1, y_pred={"value": -1}),
        kind(y_true=7, y_pred={"value": 7}),
        kind(y_true=1),
    ]
    rig = often(
        with_proto(text, missing_prediction="reject", exact_labels=True),
        *(event.SerializeToString() for event in events),
    )
    assert cells(rig) == {("CAT", "0"): MANY, ("DOG", "-1"): MANY, ("7", "7"): MANY}
    assert rig.rejected == {"missing_field": MANY}
    assert rig.engine.models["events"].times.start == NOW - 8.5


@pytest.mark.parametrize(
    ("field", "scores", "flags"),
    [
        ("map<string, double> p", {"a": 0.25, "b": 0.75}, {}),
        ("repeated float p", [0.25, 0.75], {"classes": ("a", "b")}),
        ("repeated Scored p", [{"label": "a", "score": 0.25}, {"label": "b", "score": 0.75}], {}),
        ("google.protobuf.Struct p", {"a": 0.25, "b": 0.75}, {}),
    ],
)
def test_scores_stand_for_the_prediction(with_proto, field, scores, flags):
    before = 'import "google/protobuf/struct.proto";'
    before += "message Scored { string label = 1; float score = 2; }"
    text = proto(f"string y_true = 1; {field} = 2;", before)
    value = message_classes({"a.proto": text})["Event"](y_true="a", p=scores).SerializeToString()
    rig = often(with_proto(text, proto_message="Event", score_field="p", **flags), value)
    assert cells(rig) == {("a", "b"): MANY}
    assert rig.report().brier_score == pytest.approx(0.75**2)


def test_repeated_labels_are_several_events(with_proto):
    text = proto("repeated int32 y_true = 1; repeated int32 y_pred = 2;")
    rig = often(with_proto(text), b"\x0a\x02\1\0\x10\1\x10\1")
    assert cells(rig) == {("1", "1"): MANY, ("0", "1"): MANY}


@pytest.mark.parametrize(
    ("value", "counted"),
    [
        (AB + b"\x22\x02\xff\xff", True),
        (AB + b"\x2a\x01\xff", True),
        (AB + b"\xf8\x07\x01", True),
        (AB[:-1], False),
        (AB + b"\x1a\x02\xff\xff", False),
        (b"\x08\x01" + AB[3:], False),
        (b"\x33" * 200_000, False),
    ],
    ids=[
        "damage in an unused message",
        "an unused string that isn't UTF-8",
        "a field of a later schema",
        "cut short",
        "damage in a used message",
        "a label of another type",
        "groups without end",
    ],
)
def test_damage_costs_one_message_and_only_if_it_matters(with_proto, value, counted):
    text = proto(PAIR + "Event used = 3; Event unused = 4; string note = 5;")
    rig = often(with_proto(text, model_field="used.note"), AB, value)
    assert cells(rig) == {("a", "b"): MANY * (1 + counted)}
    assert rig.rejected == ({} if counted else {"malformed": MANY})


def nested_in(tag, depth):
    """Each level takes a tag and a length of three bytes."""
    lengths = (4 * level for level in reversed(range(depth)))
    return b"".join(bytes([tag, n & 127 | 128, n >> 7 & 127 | 128, n >> 14]) for n in lengths)


def test_any_depth_costs_nothing_where_it_is_not_used(with_proto):
    rig = often(with_proto(proto(PAIR + "Event next = 3;")), AB + nested_in(0x1A, 20_000))
    assert cells(rig) == {("a", "b"): MANY}


def test_a_huge_list_is_refused_only_where_it_is_used(with_proto):
    text, value = proto(PAIR + "repeated Event more = 3;"), AB + b"\x1a\0" * 70_000
    assert cells(with_proto(text).send(*[AB] * MANY).send(value, *[AB] * MANY))[("a", "b")] == 81
    assert with_proto(text, score_field="more").send(value).rejected == {"too_large": 1}


def test_json_is_still_read_beside_it(with_proto):
    rig = often(with_proto(proto(PAIR)), AB, GOOD, b'\n{"y_true": "a", "y_pred": "b"}', None)
    assert cells(rig) == {("a", "b"): 3 * MANY}
    assert rig.rejected == {"tombstone": MANY}


def test_imports_are_found_from_the_projects_root(tmp_path):
    folder = tmp_path / "shop" / "v1"
    folder.mkdir(parents=True)
    (folder / "pet.proto").write_text('syntax = "proto3"; package shop; enum Pet { CAT = 0; }')
    text = proto("Pet y_true = 1; Pet y_pred = 2;", 'package shop;\r\nimport "shop/v1/pet.proto";')
    (folder / "event.proto").write_text("// café\r\n" + text, "utf-8-sig")
    for name in ("Event", "shop.Event", ".shop.Event"):
        rig = Rig(proto=str(folder / "event.proto"), proto_message=name)
        assert cells(rig.send(b"")) == {("CAT", "CAT"): 1}


@pytest.mark.parametrize(
    ("text", "name", "error"),
    [
        (proto(PAIR, "message Other {}"), None, "set --proto-message to one of Other, Event"),
        (proto(PAIR), "Evnt", "--proto-message 'Evnt': choose one of Event"),
        (proto(PAIR) + "\nmessage {", None, "event.proto: line 2: Expected message name"),
        (proto(PAIR, 'import "gone.proto";'), None, "gone.proto: File not found"),
        ("", None, "has no message"),
    ],
)
def test_a_file_that_cant_be_used(with_proto, text, name, error):
    with pytest.raises(UsageError, match=error):
        with_proto(text, proto_message=name)


def test_a_message_needs_its_file():
    with pytest.raises(UsageError, match="add --proto FILE"):
        Rig(proto_message="Event")


def test_the_messages_place_in_its_file(registry):
    text = f"""syntax = "proto3";
        message First {{ {PAIR} }}
        message Second {{
            map<string, string> tags = 1;
            message Inner {{ string y_pred = 1; string y_true = 2; }}
        }}"""
    prefix = registry.register_proto(text)
    places = [b"\0", b"\2\0", b"\4\2\0", b"\2\4", b"\2\1", b"\xfe\xff\x7f"]
    rig = often(Rig(schema_registry=registry.url), *(prefix + place + AB for place in places))
    assert cells(rig) == {("a", "b"): 2 * MANY, ("b", "a"): MANY}
    assert rig.rejected == {"malformed": 3 * MANY}


def test_a_map_that_the_registry_has_spelled_out(registry):
    text = """syntax = "proto3";
        message Outer {
            message PEntry { option map_entry = true; string key = 1; float value = 2; }
            repeated PEntry p = 2;
            string y_true = 1;
            message Inner { string y_true = 1; string y_pred = 2; }
        }"""
    prefix, entry = registry.register_proto(text), b"\x12\x08\x0a\1b\x15\0\0\x80\x3f"
    rig = Rig(schema_registry=registry.url, score_field="p")
    often(rig, prefix + b"\0" + AB[:3] + entry, prefix + b"\4\0\2" + AB)
    assert cells(rig) == {("a", "b"): 2 * MANY}


def test_the_id_and_the_place_in_a_header(registry):
    header = ("__value_schema_id", registry.register_proto(proto(PAIR, "message A {}")) + b"\2\2")
    rig = often(Rig(schema_registry=registry.url), Message(AB, headers=(header,)), AB)
    assert cells(rig) == {("a", "b"): MANY}
    assert rig.rejected == {"malformed": MANY}


def test_a_schema_from_a_header_is_not_taken_for_a_batch_without_headers(registry):
    header = ("__value_schema_id", registry.register_proto(proto(PAIR)) + b"\0")
    rig = often(Rig(schema_registry=registry.url), Message(AB, headers=(header,)))
    rig.send(*[AB] * MANY)
    assert cells(rig) == {("a", "b"): MANY}
    assert rig.rejected == {"malformed": MANY}


@pytest.mark.parametrize("as_descriptor", [False, True])
def test_references(registry, as_descriptor):
    inner = f'syntax = "proto3"; message Pair {{ {PAIR} }}'
    if as_descriptor:
        file = message_classes({"x/pair.proto": inner})["Pair"].DESCRIPTOR.file
        inner = base64.b64encode(file.serialized_pb).decode()
    registry.routes["/subjects/pairs/versions/3"] = {"schema": inner}
    references = [{"name": "x/pair.proto", "subject": "pairs", "version": 3}]
    text = proto("Pair p = 1;", 'import "x/pair.proto";')
    value = registry.register_proto(text, references=references) + b"\0\x0a\6" + AB
    paths = {"truth_field": "p.y_true", "prediction_field": "p.y_pred"}
    assert cells(often(Rig(schema_registry=registry.url, **paths), value)) == {("a", "b"): MANY}


def test_the_types_of_connects_protobuf_converter(registry):
    names = ("confluent/meta", "confluent/type/decimal", "google/type/date")
    text = proto(
        """confluent.type.Decimal y_true = 1 [(confluent.field_meta) = {
               params: [{key: "scale", value: "0"}] }];
           int32 y_pred = 2; google.type.Date date = 3;""",
        " ".join(f'import "{name}.proto";' for name in names),
    )
    body = b"\x0a\3\x0a\1\1" + b"\x10\1" + b"\x1a\7\x08\xe9\x0f\x10\x0c\x18\x19"
    rig = often(Rig(schema_registry=registry.url), registry.register_proto(text) + b"\0" + body)
    assert cells(rig) == {("1", "1"): MANY}
    assert rig.engine.models["events"].times.end == 20447 * 86_400


@pytest.mark.parametrize("name", ["../escaped.proto", "/tmp/escaped.proto", ""])
def test_a_reference_writes_no_file_elsewhere(registry, name):
    registry.routes["/subjects/s/versions/1"] = {"schema": 'syntax = "proto3";'}
    references = [{"name": name, "subject": "s", "version": 1}]
    value = registry.register_proto(proto(PAIR), references=references) + b"\0" + AB
    assert "no plain path" in Rig(schema_registry=registry.url).send(value).examples[0].detail


def test_an_invalid_schema_costs_its_own_messages(registry):
    rig = Rig(schema_registry=registry.url).send(registry.register_proto("nonsense") + b"\0", GOOD)
    assert (rig.rejected, rig.report().events) == ({"malformed": 1}, 1)


def test_without_the_extra_nothing_is_lost(registry, monkeypatch):
    monkeypatch.setattr("streameval.decode.messages.framing.find_spec", lambda _: None)
    with pytest.raises(WaitingError, match="extra `protobuf`"):
        Rig(schema_registry=registry.url).send(registry.register_proto(proto(PAIR)) + b"\0" + AB)


@pytest.mark.parametrize("package", ["", "package io.confluent.shop;"])
def test_the_converter_does_not_import_its_options(registry, package):
    option = '[(confluent.field_meta) = { params: [{key: "connect.type", value: "int16"}] }]'
    text = proto(f"optional int32 y_true = 1 {option}; int32 y_pred = 2;", package)
    rig = Rig(schema_registry=registry.url).send(registry.register_proto(text) + b"\0\x08\1")
    assert cells(rig) == {("1", "0"): 1}


def after_a_map(*names):
    return proto(
        "map<string, string> tags = 1;" + "".join(f"message {n} {{{PAIR}}}" for n in names)
    )


def serialized(registry, text, name):
    """By Confluent's serializer, for a registry that has the schema as it was written."""
    number = int.from_bytes(registry.register_proto(text))
    client = Mock(**{"lookup_schema.return_value": Mock(schema_id=number, guid=None)})
    kind = getattr(message_classes({"a.proto": text})["Event"], name)
    settings = {"auto.register.schemas": False, "subject.name.strategy": lambda *_: "events-value"}
    serialize = ProtobufSerializer(kind, client, settings)
    return serialize(kind(y_true="a", y_pred="b"), SerializationContext("events", "value"))


def test_the_serializer_counts_a_map_among_the_nested_messages(registry):
    value = serialized(registry, after_a_map("A", "B"), "B")
    assert cells(often(Rig(schema_registry=registry.url), value)) == {("a", "b"): MANY}


def test_a_place_that_may_mean_two_messages_needs_the_name(registry, with_proto):
    text = after_a_map("A").removesuffix("}")
    text += "message B { string y_pred = 1; string y_true = 2; } }"
    value = serialized(registry, text, "A")
    (reject,) = Rig(schema_registry=registry.url).send(value).examples
    assert "Event.A or a Protobuf Event.B" in reject.detail
    rig = with_proto(text, proto_message="A", schema_registry=registry.url)
    assert cells(often(rig, value)) == {("a", "b"): MANY}
