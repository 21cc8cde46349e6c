"""The batch decoders and the one-by-one decoder agree on every message, good or damaged.

`AGREEMENT_RUNS=300` tries more seeds.
"""

import os
from collections import Counter
from random import Random

import pytest

from streameval.decode.batches.columns import as_list
from streameval.decode.fields import Fields
from streameval.decode.messages.extractor import Extractor
from streameval.decode.messages.framing import Framing
from streameval.decode.messages.message_decoder import MessageDecoder
from streameval.events.raw import ABSENT, LABELS, Attribute, Field
from streameval.kafka.registry import Registry
from tests.decode.random_payloads import AvroWriter, JsonWriter, ProtobufWriter, damaged
from tests.fake_kafka import Message, records

RUNS = int(os.environ.get("AGREEMENT_RUNS", 8))
WRITERS = {
    "json": lambda random, registry: JsonWriter(random, registry.register({}, schemaType="JSON")),
    "avro": AvroWriter,
    "protobuf": ProtobufWriter,
}
PATHS = {
    Field.TRUTH: ["out.label", "label", "after.y_true", "payload.y_true", "payload.after.y_true"],
    Field.PREDICTION: ["y_pred", "out.0", "Out.a"],
    Field.SCORE: ["score", "score", "out.score", "score.{class}", "score.1", "x{class}"],
    Field.MODEL: ["model", "source.table"],
    Attribute("s", "--segment"): ["out", "score.a", "x0", "id"],
}


def random_fields(random):
    given = {name: random.choice(paths) for name, paths in PATHS.items() if random.random() < 0.3}
    given |= {Field.SCORE: "score"} if random.random() < 0.3 else {}
    if random.random() < 0.8:
        guessed = (*LABELS, Field.TIME, Field.MODEL, Field.VERSION, Field.WEIGHT)
        return Fields(given, random.choice([LABELS, LABELS, LABELS[1:]]), guessed)
    return Fields(given, (Field.ID,), (*LABELS, Field.ID, Field.TIME))


def comparable(value):
    """A whole number is the same as its float, but for a boolean. NaN is itself."""
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(comparable, value))
    is_number = type(value) is int or (type(value) is float and value == value)
    return value if is_number else repr(value)


def outcomes(raw, size):
    """By message: its rows, its faults, and whether it is ignored."""
    found = [[] for _ in range(size)]
    columns = {name: as_list(values) for name, values in raw.columns.items()}
    assert (raw.origins[1:] >= raw.origins[:-1]).all()
    for row, origin in enumerate(raw.origins.tolist()):
        values = {name: cells[row] for name, cells in columns.items() if cells[row] is not ABSENT}
        # To validation, a null in these is no value.
        values = {n: value for n, value in values.items() if value is not None or n in LABELS}
        found[origin].append(comparable(values))
    for origin, problem in (*raw.invalid, *((origin, "ignored") for origin in raw.ignored)):
        found[origin].append(problem)
    return found


def batch(random, writers, sizes=(40, 120)):
    def message():
        value, luck = random.choice(writers)(), random.random()
        if luck < 0.1:
            return (
                value[:5] + damaged(random, value[5:]) if value[0] == 0 else damaged(random, value)
            )
        return None if luck < 0.11 else value

    return records("events", [Message(message()) for _ in range(random.choice(sizes))])


@pytest.mark.slow
@pytest.mark.parametrize("form", WRITERS)
def test_the_decoders_agree(registry, monkeypatch, form):
    counts, read = Counter(), MessageDecoder.decode

    def counted_read(self, *arguments):
        counts[self] += 1
        return read(self, *arguments)

    monkeypatch.setattr(MessageDecoder, "decode", counted_read)
    # These batches are small, and their texts are to be hashed as those of large ones are.
    monkeypatch.setattr("streameval.decode.batches.byte_readers._MANY_TEXTS", 30)
    messages = quick = 0
    for seed in range(RUNS * (2 if form == "json" else 1)):
        random = Random(seed)
        writers = [WRITERS[form](random, registry) for _ in range(random.choice([1, 1, 2]))]
        batches = [batch(random, writers) for _ in range(4)]
        framing = Framing(Registry(registry.url, {}))
        for _ in range(4):
            fields = random_fields(random)
            fast = Extractor(fields, framing)
            for poll in batches:
                size = len(poll.messages)
                # A new extractor has cached no layout, so it decodes a small batch one by one.
                one_by_one = Extractor(fields, framing).extract(poll)
                counts.clear()
                found = outcomes(fast.extract(poll), size)
                for index, expected in enumerate(outcomes(one_by_one, size)):
                    assert found[index] == expected, (seed, fields, poll.values[index])
                messages, quick = messages + size, quick + size - counts.total()
    print(f"{quick} of {messages} messages were decoded in batches")
    assert quick > 0.2 * messages  # or else the test would show little


@pytest.mark.parametrize("form", WRITERS)
def test_a_large_first_batch_is_read_as_if_one_by_one(registry, monkeypatch, form):
    for seed in range(RUNS // 2):
        random = Random(seed)
        poll = batch(random, [WRITERS[form](random, registry)], sizes=[300])
        fields, framing = random_fields(random), Framing(Registry(registry.url, {}))
        found = Extractor(fields, framing).extract(poll)
        with monkeypatch.context() as patch:
            patch.setattr("streameval.decode.messages.extractor._LARGE_BATCH", 301)
            expected = Extractor(fields, framing).extract(poll)
        assert outcomes(found, 300) == outcomes(expected, 300), seed


def test_only_the_start_of_a_large_first_batch_and_its_odd_messages_go_one_by_one(monkeypatch):
    slow, read = [], MessageDecoder.decode
    monkeypatch.setattr(MessageDecoder, "decode", lambda *args: slow.append(args[2]) or read(*args))
    event = {"y_true": "a", "y_pred": "a", "timestamp": 1e9, "model": "m"}
    event |= {f"x{number}": 1 for number in range(20)}
    messages = [Message(event)] * 300
    messages[100] = Message(event | {"Model Version": 2})
    messages[200] = Message(event, headers=[("ce_type", b"org.kubeflow.serving.inference.request")])
    fields = Fields(guessed=(*LABELS, Field.TIME, Field.MODEL, Field.VERSION))
    raw = Extractor(fields, Framing()).extract(records("events", messages))
    assert slow == [*range(64), 100, 200]
    assert (len(raw), raw.columns[Field.VERSION][100], raw.ignored) == (299, 2, [200])
