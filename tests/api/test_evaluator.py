import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from prometheus_client import CollectorRegistry, generate_latest

from streameval import Evaluator
from tests.oracle import TEXTBOOK
from tests.services.program import Scrape

CONTAINERS = {
    "tuple": tuple,
    "generator": iter,
    "int64": np.array,
    "uint64": lambda values: np.array(values, np.uint64),
    "bool": lambda values: np.array(values, bool),
    "float32": lambda values: np.array(values, np.float32),
    "text": lambda values: np.array(values).astype(str),
    "column": lambda values: np.array(values).reshape(-1, 1),
    "series": lambda values: pd.Series(values, index=range(10, 0, -1)),
    "categorical": lambda values: pd.Series(values, dtype="category"),
    "nullable": lambda values: pd.Series(values, dtype="Int64"),
    "string": lambda values: pd.Series(values).astype("string"),
}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_containers(container):
    evaluator = Evaluator()
    evaluator.update_many(container(TEXTBOOK[0]), container(TEXTBOOK[1]))
    assert evaluator.report("5m").classes == ["0", "1"]
    assert evaluator.report("5m").confusion.tolist() == [[5, 1], [2, 2]]


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([7, None], dtype="Int64"),
        pd.Series(["7", None], dtype="string"),
        pd.Series([7, None], dtype="category"),
        np.array([7, np.nan]),
        np.ma.array([7, 8], mask=[0, 1]),
    ],
)
def test_gaps_are_missing(column):
    evaluator = Evaluator()
    evaluator.update_many(column, [7, 7])
    assert (evaluator.report().classes, evaluator.rejected) == (["7"], {"missing_field": 1})


@pytest.mark.parametrize("labels", [[-128, 127] * 200, [-5, 3, 3] * 9, [2**62, -(2**62)]])
def test_integers_of_any_range(labels):
    array = np.array(labels, np.int8 if max(labels) < 128 else np.int64)
    evaluator = Evaluator()
    evaluator.update_many(array, labels)
    assert evaluator.report().classes == [str(label) for label in sorted(set(labels))]
    assert evaluator.report().accuracy == 1


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_pandas_times(zone):
    times = pd.Series(pd.to_datetime([1000, 5000], unit="s"))
    evaluator = Evaluator(["5m"])
    evaluator.update_many([1, 1], [1, 1], time=times.dt.tz_localize("UTC").dt.tz_convert(zone))
    assert evaluator.report("5m", now=5001).events == 1


@pytest.mark.parametrize(
    ("call", "says"),
    [
        (lambda e: e.update_many([1, 2], [1]), "truth has 2, prediction has 1"),
        (lambda e: e.update_many([1], [1], time=[1, 2]), "time has 2"),
        (lambda e: e.update_many("cat", "dog"), "must be a list"),
        (lambda e: e.update_many([1, 0], np.ones((2, 2))), "argmax"),
        (lambda e: e.report("7m"), "5m, 1h, 1d, all"),
        (lambda e: e.report(now="soon"), "not a time"),
        (lambda e: e + Evaluator(["7m"]), "same windows"),
        (lambda e: e + Evaluator(ignore_case=True), "same way"),
    ],
)
def test_misuse_is_explained_and_counts_nothing(call, says):
    evaluator = Evaluator()
    with pytest.raises(ValueError, match=says):
        call(evaluator)
    assert evaluator.report().events == 0


def test_a_report_is_plain_json_and_does_not_change_later():
    evaluator = Evaluator()
    evaluator.update("cat", "dog")
    report = evaluator.report()
    evaluator.update("cat", "cat")
    assert evaluator.report().events == 2
    document = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert (document["events"], document["confusion"]) == (1, [[0, 1], [0, 0]])


def test_it_crosses_processes():
    evaluator = Evaluator(["5m", 2])
    evaluator.update("a", "b")
    copy = pickle.loads(pickle.dumps(evaluator))
    copy.update("b", "b")
    assert (copy.report(2).accuracy, evaluator.report(2).accuracy) == (0.5, 0)


def test_threads_lose_nothing():
    evaluator = Evaluator()

    def work(label):
        for number in range(20_000):
            evaluator.update(label, label)
            if number % 5000 == 0:
                evaluator.report()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, "abcd"))
    assert evaluator.report().confusion.tolist() == (20_000 * np.eye(4)).tolist()


def test_a_registry_exports_several_models():
    registry = CollectorRegistry(auto_describe=True)
    for name, prediction in (("old", "b"), ("new", "a")):
        evaluator = Evaluator(model=name)
        registry.register(evaluator)
        evaluator.update_many(["a", None], [prediction, "a"])
    scrape = Scrape(generate_latest(registry).decode())
    assert scrape.value("accuracy", model="old", window="5m") == 0
    assert scrape.value("accuracy", model="new", window="5m") == 1
    assert scrape.total("rejected_events_total", reason="missing_field") == 2


def test_importing_is_light():
    code = "from streameval import Evaluator; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    heavy = {"kafka", "confluent_kafka", "prometheus_client", "msgspec", "rich", "click", "sqlite3"}
    assert "numpy" in loaded
    assert not heavy.intersection(loaded)
