"""Simulated days of predictions whose labels come late, and ways to count them."""

import json
from typing import NamedTuple

import numpy as np

from streameval.export import json_report
from tests.fake_kafka import NOW
from tests.join.rig import DAY, JoinRig

HOUR = 3600
TODAY = NOW // DAY * DAY
SETTINGS = {"join_horizon": "90d", "model": "m"}


class Stream(NamedTuple):
    """Columns with a row for each prediction. One whose label never comes has an infinite time."""

    time: np.ndarray
    truth: np.ndarray
    prediction: np.ndarray
    labelled_at: np.ndarray

    def predictions(self, rows=slice(None)):
        columns = np.arange(len(self.time)), self.prediction, self.time
        rows = zip(*(column[rows].tolist() for column in columns), strict=True)
        return [{"id": key, "y_pred": f"c{value}", "ts": time} for key, value, time in rows]

    def labels(self, rows=slice(None)):
        columns = np.arange(len(self.time)), self.truth, self.labelled_at
        rows = zip(*(column[rows].tolist() for column in columns), strict=True)
        labels = [
            {"id": key, "label": f"c{value}", "ts": at} for key, value, at in rows if at < NOW
        ]
        return sorted(labels, key=lambda label: label["ts"])

    def day(self, number):
        return self.time.item(0) // DAY * DAY + number * DAY


def nightly(times):
    """The batch at two in the morning that follows each time."""
    return np.ceil((times - 2 * HOUR) / DAY) * DAY + 2 * HOUR


#: From a generator and the mistakes to each label's delay in days.
DELAYS = {
    "alike": lambda random, wrong: random.uniform(1, 25, len(wrong)),
    "mistakes early": lambda random, wrong: random.uniform(
        *np.where(wrong, [[1], [4]], [[10], [25]])
    ),
    "mistakes late": lambda random, wrong: random.uniform(
        *np.where(wrong, [[10], [25]], [[1], [4]])
    ),
    "next night": lambda _random, wrong: np.zeros(len(wrong)),
}


def simulate(delays="alike", days=60, per_day=400, errors=(), seed=0, labelled=1.0, batch=nightly):
    """Three classes with 10% errors, up to last midnight. `errors` has other rates, by day."""
    random, size = np.random.default_rng(seed), days * per_day
    time = (TODAY - DAY * days * (1 - np.sort(random.random(size)))).round(3)
    rates = np.array([dict(errors).get(day, 0.1) for day in range(days)])
    wrong = random.random(size) < rates[((time - TODAY) // DAY).astype(int) + days]
    truth = random.integers(0, 3, size)
    prediction = (truth + wrong * random.integers(1, 3, size)) % 3
    labelled_at = batch(time + DAY * DELAYS.get(delays, delays)(random, wrong))
    labelled_at[random.random(size) >= labelled] = np.inf
    return Stream(time, truth, prediction, labelled_at)


def read(rig, stream, start=-np.inf, end=NOW):
    """Write what has happened between two times to both topics, and let the service read it."""
    rig.clock.now = end
    rig.kafka.write("events", stream.predictions((start <= stream.time) & (stream.time < end)))
    is_due = (start <= stream.labelled_at) & (stream.labelled_at < end)
    return rig.send(*stream.labels(is_due), topic="labels", now=end)


def backlog(stream, end=NOW, **settings):
    return read(JoinRig(**SETTINGS | settings), stream, end=end)


def live(rig, stream, days=None):
    """Read a day at a time, up to three in the morning. Yield after each, with that time."""
    start = -np.inf
    for day in range(1, 1 + (days or round((TODAY - stream.day(0)) / DAY))):
        end = min(stream.day(day) + 3 * HOUR, NOW)
        read(rig, stream, start, end)
        yield (start := end)


def history(rig, now=NOW, every="1d", model="m"):
    text = json_report.render_history(rig.snapshot(now), model, every, -np.inf)
    return json.loads(b"".join(text))["periods"]


def model(rig, now=NOW):
    return rig.document(now)["models"]["m"]
