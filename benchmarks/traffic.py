"""Simulated events: 90% right, about 100 bytes each, with times spread over the last 10 minutes."""

import time
from datetime import UTC, datetime

import msgspec
import numpy as np

encode = msgspec.json.encode


def events(count, classes=10, seed=0):
    random, start = np.random.default_rng(seed), time.time() - 600
    names = [f"class-{number}" for number in range(classes)]
    truth = random.integers(0, classes, count)
    prediction = np.where(random.random(count) < 0.9, truth, random.integers(0, classes, count))
    for n, (t, p) in enumerate(zip(truth.tolist(), prediction.tolist(), strict=True)):
        moment = round(start + 600 * n / count, 3)
        yield {"y_true": names[t], "y_pred": names[p], "model": "m", "timestamp": moment, "id": n}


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
    for event in events(count, 2):
        score = (event["id"] * 7919 % 10_007 + 0.5) / 20_014 + (event["y_pred"] == "class-1") / 2
        yield encode(event | {"score": round(score, 6), "region": f"region-{event['id'] % 20}"})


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
