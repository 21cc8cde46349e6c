"""Seeded damage to every kind of payload."""

from random import Random

import pytest

from tests.decode.test_payloads import change, connect
from tests.fake_kafka import NOW, Message
from tests.rig import Rig
from tests.services.registry import record
from tests.services.topics import encode

EVENT = {"y_true": "cat", "y_pred": 1, "model": "m", "timestamp": NOW, "more": {"a": [1.5, None]}}
ODD = [None, True, -1, 1e308, 10**30, "", " ", "nan", "\ud800", "\0", {}, [], {"a": {}}, "x" * 300]
PIECES = [
    b'"',
    b"{",
    b"}",
    b"\\",
    b"\0",
    b"\xff",
    b"NaN",
    b"null",
    b"\\ud800",
    b"1e999",
    b",",
    b":",
]


def damaged(random, value):
    value = bytearray(value)
    for _ in range(random.randrange(4)):
        at = random.randrange(len(value) + 1)
        value[at : at + random.choice([0, 1, 5, 500])] = random.choice(
            [*PIECES, b"", random.randbytes(2)]
        )
    return bytes(value)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_every_message_is_counted_rejected_or_ignored(registry, seed):
    random = Random(seed)
    more = {"type": "map", "values": {"type": "array", "items": ["null", "double"]}}
    write = registry.writer(record(y_true=["null", "string"], y_pred="long", more=more))
    prefix = registry.register({}, schemaType="JSON")

    def message():
        event = {k: random.choice(ODD) if random.random() < 0.1 else v for k, v in EVENT.items()}
        forms = [event, connect(event), change("u", None, event), [event]]
        value = random.choice([*map(encode, forms), prefix + encode(event), write(EVENT)])
        key = damaged(random, b'{"m": "k"}')
        return Message(value[:5] + damaged(random, value[5:]), key=key)

    rig = Rig(schema_registry=registry.url, model_field=[None, "@key.m"][seed % 2])
    for _ in range(60):
        rig.send(*(message() for _ in range(random.randrange(1, 200))))
    counted = sum(model.evaluated for model in rig.engine.models.values())
    assert counted + rig.rejected.total() + rig.ignored == rig.consumed
    assert min(counted, rig.rejected.total()) > 500
    assert rig.scrape().total("window_events", window="all") == counted
    "".join(reject.detail for reject in rig.examples).encode()
