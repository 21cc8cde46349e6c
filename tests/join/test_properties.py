"""Whatever the order and the batches, the result is that of a plain batch join."""

from collections import Counter
from itertools import groupby
from random import Random

import numpy as np
import pytest

from streameval.join import joiner
from streameval.state import join_format, join_store
from tests.fake_kafka import NOW
from tests.join.rig import JoinRig, label, prediction

HORIZON = 300


def simulated(random):
    """Predictions and labels, each with a time of its own."""
    times = iter(random.sample(range(1000), 1000))
    predictions = [
        prediction(key, random.choice("abc"), model=model, ts=NOW - next(times))
        for key in range(40)
        for model in "mn"
        if random.random() < 0.7
    ]
    keys = random.choices(range(45), k=90)
    return predictions, [label(key, random.choice("abc"), ts=NOW - next(times)) for key in keys]


def batch_join(predictions, labels, default):
    for each in predictions:
        near = [x for x in labels if x["id"] == each["id"] and abs(x["ts"] - each["ts"]) <= HORIZON]
        near.sort(key=lambda x: x["ts"])
        if near:
            yield each["model"], near[-1]["label"], each["y_pred"], max(each["ts"], near[0]["ts"])
        elif default and each["ts"] < NOW - HORIZON:
            yield each["model"], default, each["y_pred"], each["ts"] + HORIZON


def keys_that_begin_alike(ids, _):
    return np.array([(int(key) % 3, int(key)) for key in ids])


def cells(rig, window):
    found = Counter()
    for model in rig.engine.models:
        report = rig.report(model, window)
        for (row, column), count in np.ndenumerate(report.confusion):
            found[model, report.classes[row], report.classes[column]] += count
    return found


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_any_interleaving_with_repeats_corrections_and_restarts(seed, tmp_path, monkeypatch):
    random = Random(seed)
    monkeypatch.setattr(join_store, "BLOCK", 8)
    monkeypatch.setattr(join_store, "_BLOCKS_AT_ONCE", 2)
    monkeypatch.setattr(joiner, "_PART", 3)
    if seed % 4 == 0:
        monkeypatch.setattr(join_format, "keys_of", keys_that_begin_alike)
    predictions, labels = simulated(random)
    stream = [*predictions, *labels]
    stream += random.choices(stream, k=30)
    stream.sort(key=lambda event: event["ts"] + random.uniform(0, 10 ** (seed % 5)))
    default = "z" * (seed % 2) or None
    settings = {"join_horizon": "5m", "window": ("10m", 500), "default_label": default}
    for at in range(0, len(stream), 70):
        with JoinRig(tmp_path, **settings) as rig:
            rig.engine.joins.cache_bytes = (0, 2500, 1e6)[seed % 3]
            for is_label, run in groupby(stream[at : at + 70], lambda event: "label" in event):
                (rig.label if is_label else rig.send)(*(run := list(run)))
                at += len(run)
                rig.reach(min((event["ts"] for event in stream[at:]), default=NOW))
                rig.snapshot()  # so that cached sums must follow corrections
    expected = list(batch_join(predictions, labels, default))
    assert cells(rig, "all") == cells(rig, "last_500") == Counter(pair[:3] for pair in expected)
    assert cells(rig, "10m") == Counter(pair[:3] for pair in expected if pair[3] >= NOW - 590)
    with JoinRig(tmp_path, **settings) as rig:
        counts = rig.reach(NOW + 1000).activity()
        assert (counts.stored, counts.pending) == (0, {"prediction": 0, "label": 0})
