"""A log that isn't in the order of time, with a simulated incident in it."""

import os
from threading import Thread

import numpy as np
import pandas as pd
import pytest

from streameval.runtime.replay import sorting

EVENTS, START = 30_000, 1_750_000_000
FLAGS = "--every", "1h", "--segment", "region", "--score-field", "s", "--model", "m"


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(2)
    truth, at = random.integers(0, 2, EVENTS), np.arange(EVENTS)
    made = truth ^ (random.random(EVENTS) < np.where((at > 24_000) & (at < 26_000), 0.4, 0.05))
    more = {"region": random.choice(["eu", "us"], EVENTS), "s": 0.25 + made / 2}
    return pd.DataFrame({"y_true": truth, "y_pred": made, "ts": START + 5 * at, **more})


def outcome(done):
    alarms = [
        (alarm["signal"], alarm["onset"], alarm["detected"]) for alarm in done.model["alarms"]
    ]
    windows = {
        name: (window["events"], window["accuracy"])
        for name, window in done.model["windows"].items()
    }
    return alarms, windows, [period["accuracy"] for period in done.model["periods"]]


@pytest.mark.slow
@pytest.mark.parametrize("run_events", [7000, sorting.RUN_EVENTS])
def test_files_give_the_alarms_of_the_sorted_log(evaluate, save, log, monkeypatch, run_events):
    monkeypatch.setattr(sorting, "RUN_EVENTS", run_events)
    expected = outcome(evaluate(log.to_csv(), *FLAGS))
    assert expected[0]
    for table in log[::-1], log.sample(frac=1, random_state=0):
        done = evaluate(table.to_csv(), *FLAGS)
        assert (outcome(done), done.report["warnings"]) == (expected, [])
    earlier = save(log[:9000].to_csv(), "earlier.csv")
    assert outcome(evaluate(log[9000:].to_csv(), earlier, *FLAGS)) == expected


@pytest.mark.slow
def test_a_reject_is_counted_once_although_the_file_is_read_twice(evaluate, log):
    done = evaluate("y_true,y_pred,ts\n,1,5\n" + log[::-1].iloc[:, :3].to_csv(None, index=False))
    assert done.rejects == [(2, "missing_field")]
    assert done.all["events"] == EVENTS


@pytest.mark.slow
def test_pipes_give_what_the_file_gives(evaluate, log, tmp_path):
    text, pipe = log[::-1].to_csv(), tmp_path / "pipe"
    expected = evaluate(text, *FLAGS)
    assert expected.model["alarms"]
    os.mkfifo(pipe)
    Thread(target=pipe.write_text, args=[text], daemon=True).start()
    for done in evaluate("", *FLAGS, stdin=text), evaluate(pipe, *FLAGS):
        assert outcome(done) == outcome(expected)
        assert done.report["warnings"] == []


def test_standard_input_is_one_side_only(evaluate):
    assert "named twice" in evaluate("", "--labels", "-", stdin="id,pred\n1,a\n").stderr
