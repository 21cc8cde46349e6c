"""An evaluator's history by the day and the hour, on simulated events."""

import pickle
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics

from streameval import Evaluator

ZONE = "Europe/Berlin"
TIMES = pd.date_range("2025-03-28", "2025-04-02", freq="10min", tz=ZONE, inclusive="left")
LOCAL = TIMES.tz_localize(None)
TRUTH, PREDICTION = np.random.default_rng(0).integers(0, 3, (2, len(TIMES)))


def assert_equals_scikit_learn(periods):
    days = [TIMES.normalize() == day for day in TIMES.normalize().unique()]
    assert [period["start"] for period in periods] == [TIMES[day][0].timestamp() for day in days]
    for period, day in zip(periods, days, strict=True):
        assert period["confusion"] == metrics.confusion_matrix(TRUTH[day], PREDICTION[day]).tolist()
        progress = period["predictions"], period["labelled_ratio"], period["settled"]
        assert progress == (day.sum(), 1, True)


@pytest.mark.parametrize(
    "times",
    [TIMES, pa.array(TIMES), LOCAL, LOCAL.to_pydatetime(), list(map(str, LOCAL))],
    ids=["pandas with a zone", "arrow with a zone", "pandas", "datetimes", "text"],
)
def test_days_begin_in_the_time_zone(times):
    evaluator = Evaluator(time_zone=ZONE, drift=False)
    evaluator.update_many(TRUTH, PREDICTION, time=times)
    assert_equals_scikit_learn(evaluator.history())


def test_it_survives_adding_and_pickling():
    ours, theirs = Evaluator(time_zone=ZONE), Evaluator(time_zone=ZoneInfo(ZONE))
    ours.update_many(TRUTH[::2], PREDICTION[::2], time=TIMES[::2])
    for truth, prediction, time in zip(TRUTH[1::2], PREDICTION[1::2], LOCAL[1::2], strict=True):
        theirs.update(truth, prediction, time=time)
    total = pickle.loads(pickle.dumps(ours + theirs))
    assert_equals_scikit_learn(total.history())
    total.update_many([0], [0], time=LOCAL[-1].to_datetime64())
    for since in "2025-04-01 23:00", LOCAL[-1]:
        assert [hour["events"] for hour in total.history("1h", since)] == [7]
    with pytest.raises(ValueError, match="same time_zone"):
        ours + Evaluator()


def test_each_version_has_its_own():
    evaluator = Evaluator()
    evaluator.update_many([1, 1], [1, 0], version=["v1", "v2"])
    assert [day["accuracy"] for day in evaluator.version("v2").history(since="2d")] == [0]
    assert Evaluator().history() == []


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="Europe/Berlin"):
        Evaluator(time_zone="Berlin")
    for arguments in {"every": "1w"}, {"since": "soon"}, {"since": [1]}:
        with pytest.raises(ValueError, match=next(iter(arguments))):
            Evaluator().history(**arguments)
