"""A flood of schema ids that the registry lacks, as from Avro without the registry's header."""

import json

import pytest

from streameval.kafka import registry as client
from streameval.kafka.deadline import threads_left_behind
from tests.decode.test_decoder import GOOD, cells
from tests.fake_kafka import Message
from tests.kafka.test_registry import PLAIN
from tests.rig import Rig, WaitingError
from tests.services.registry import avro, record

_HEADLESS = record(note=["null", "string"], n="long", y_true="string", y_pred="string")


def headless(count):
    """The null is a zero byte, as the header's first is. The next four then look like an id."""
    return [avro(_HEADLESS, {"note": None, "n": 1 + n % 63, **pair(n // 63)}) for n in range(count)]


def pair(number):
    return {"y_true": f"{number:02}", "y_pred": "b"}


def test_a_flood_is_rejected_after_a_few_look_ups_and_real_ids_are_found(registry):
    junk, among, after = headless(6000), registry.writer(PLAIN), registry.writer(PLAIN)
    assert len({value[:5] for value in junk}) == 6000
    rig = Rig(schema_registry=registry.url).send(*junk[:3000], among(GOOD), *junk[3000:])
    rig.send(after(GOOD))
    assert (rig.rejected, cells(rig)) == ({"malformed": 6000}, {("a", "b"): 2})
    assert len(registry.requests) < 100
    assert "the registry's serializer" in rig.examples[-1].detail


def huge_id(registry, number):
    registry.routes[f"/schemas/ids/{number}"] = {"schema": json.dumps(PLAIN)}
    return b"\0" + number.to_bytes(4) + avro(PLAIN, GOOD)


def test_a_huge_real_id_is_found_in_a_flood_if_it_recurs_and_after_one_in_any_case(registry):
    rig = Rig(schema_registry=registry.url).send(*headless(200))
    assert cells(rig.send(huge_id(registry, 2**30))) == {("a", "b"): 1}
    rig = Rig(schema_registry=registry.url).send(*headless(200), *[huge_id(registry, 2**30)] * 2)
    assert cells(rig) == {("a", "b"): 2}


def test_many_huge_real_ids_are_no_flood(registry):
    values = [huge_id(registry, 2**30 + number) for number in range(40)]
    assert cells(Rig(schema_registry=registry.url).send(*values)) == {("a", "b"): 40}


def test_a_flood_is_not_rejected_while_the_registry_is_away(registry):
    registry.failure = 503, b""
    rig = Rig(schema_registry=registry.url)
    with pytest.raises(WaitingError, match="503"):
        rig.send(*headless(200))
    assert rig.rejected == {}


def test_answers_that_drip_take_few_threads_and_fail_no_liveness_probe(registry, monkeypatch):
    monkeypatch.setattr(client, "_DEADLINE", 0.01)
    monkeypatch.setattr(client, "_MAX_CALLS", 3)
    registry.awake.clear()
    asked, before = client.Registry(registry.url, {}), threads_left_behind()
    for _ in range(10):
        with pytest.raises(client.RegistryDownError, match="too slow"):
            asked.schema("ids/1", "events-value")
    assert len(registry.requests) <= 3
    assert threads_left_behind() <= before


def test_the_schema_of_a_key_that_only_examples_show_is_fetched_in_time(registry):
    key = registry.writer(record(user="string"))({"user": "ann"})
    rig = Rig(schema_registry=registry.url, example_field=("@key.user",))
    rig.send(Message(GOOD, key=key))
    assert registry.requests == ["/schemas/ids/1?subject=events-key", "/schemas/ids/1"]
