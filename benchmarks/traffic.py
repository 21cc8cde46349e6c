"""Simulated events: 90% right, about 100 bytes each, with times spread over the last 10 minutes."""

import time
from datetime import UTC, datetime
from itertools import islice

import msgspec
import numpy as np

encode = msgspec.json.encode
#: How many events' values are drawn at once.
CHUNK = 10_000


def uuids(numbers):
    """For each number, a text in the form of a UUID. They look random, and no two are the same."""
    numbers = iter(numbers)
    while len(chunk := np.fromiter(islice(numbers, CHUNK), np.uint64)):
        factors = np.array([0x9E3779B97F4A7C15, 0xF39CC0605CEDC835], np.uint64)
        text = (chunk[:, None] * factors).astype(">u8").tobytes().hex().encode()
        digits = np.frombuffer(text, np.uint8).reshape(-1, 32)
        dashed = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
        yield from map(bytes.decode, np.ascontiguousarray(dashed).view("S36").ravel().tolist())


def events(count, classes=10, seed=0):
    random, start = np.random.default_rng(seed), time.time() - 600
    names = np.array([f"class-{number}" for number in range(classes)], object)
    truth = random.integers(0, classes, count)
    prediction = np.where(random.random(count) < 0.9, truth, random.integers(0, classes, count))
    times = (start + 600 * np.arange(count) / count).round(3)
    columns = names[truth].tolist(), names[prediction].tolist(), times.tolist(), range(count)
    for t, p, moment, n in zip(*columns, strict=True):
        yield {"y_true": t, "y_pred": p, "model": "m", "timestamp": moment, "id": n}


def clean(count):
    return map(encode, events(count))


def many_classes(count):
    return map(encode, events(count, 1000))


def one_percent_bad(count):
    faults = [{"y_pred": 0.73}, {"y_true": None}, {"timestamp": "soon"}, {"y_true": [1]}]
    for n, event in enumerate(events(count)):
        if n % 100:
            yield encode(event)
        else:
            kind = n // 100 % 6
            yield encode(event | faults[kind]) if kind < 4 else (b"{oops", None)[kind - 4]


def rfc3339(count):
    for event in events(count):
        yield encode(event | {"timestamp": datetime.fromtimestamp(event["timestamp"], UTC)})


def nested(count):
    for event in events(count):
        truth, prediction = event.pop("y_true"), event.pop("y_pred")
        yield encode(event | {"review": {"label": truth}, "output": {"top": {"label": prediction}}})


def twenty_models(count):
    return (encode(event | {"model": f"m{n % 20}"}) for n, event in enumerate(events(count)))


def scored(count):
    draws = np.random.default_rng(1).integers(1, 500_000, count).tolist()
    for event, draw in zip(events(count, 2), draws, strict=True):
        score = (draw + 500_000 * (event["y_pred"] == "class-1")) / 1e6
        yield encode(event | {"score": score, "region": f"region-{event['id'] % 20}"})


def tagged(count):
    """Three of 100 tags in each set. One event in ten has a wrong one."""
    random, names = np.random.default_rng(0), [f"tag-{number}" for number in range(100)]
    picks = random.integers(1, 25, (count, 4)).cumsum(axis=1) + random.integers(0, 100, (count, 1))
    for event, (*truth, other) in zip(events(count), (picks % 100).tolist(), strict=True):
        prediction = truth if event["id"] % 10 else [*truth[:2], other]
        sides = {"y_true": truth, "y_pred": prediction}
        yield encode(event | {side: [names[n] for n in each] for side, each in sides.items()})


def with_amounts(count):
    return (encode(each | {"amount": each["id"] * 7919 % 100_003 / 100}) for each in events(count))
