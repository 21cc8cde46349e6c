"""Sixty simulated days of late labels, on a real broker and with default settings."""

import json
import signal
import time
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.join.days import HOUR, TODAY, simulate
from tests.join.rig import DAY
from tests.services.program import call, fetch

BAD_DAY = 33


def test_each_day_equals_scikit_learn_through_crashes(kafka, service, tmp_path):
    stream, shift = simulate(errors={BAD_DAY: 0.4}), time.time() // DAY * DAY - TODAY
    stream = stream._replace(time=stream.time + shift, labelled_at=stream.labelled_at + shift)
    ids = np.array([f"{number:06}" for number in range(len(stream.time))])
    truth, prediction = (
        np.char.add("c", each.astype(str)) for each in (stream.truth, stream.prediction)
    )
    predictions = pd.DataFrame({"id": ids, "y_pred": prediction, "ts": stream.time})
    labels = pd.DataFrame({"id": ids, "label": truth, "ts": stream.labelled_at}).sort_values("ts")
    topic, labels_topic = kafka.create(partitions=3), kafka.create(partitions=2)

    def send(to, file, *flags):
        done = call("send", file, "--brokers", kafka.address, "--topic", to, *flags)
        assert done.returncode == 0, done.stderr

    def send_events(rows):
        kafka.send(labels_topic, rows.to_dict("records"))

    def send_csv(rows):
        dates = [f"{datetime.fromtimestamp(at, UTC):%d/%m/%Y %H:%M}" for at in rows.ts]
        rows.assign(ts=dates).to_csv(file := tmp_path / "labels.csv.gz", sep=";", index=False)
        send(labels_topic, file, "--date-order", "day-first")

    def send_parquet(rows):
        rows.assign(ts=pd.to_datetime(rows.ts, unit="s")).to_parquet(file := tmp_path / "labels")
        send(labels_topic, file, "--client", "kafka-python")

    def start():
        return service(topic, "--labels-topic", labels_topic, "--state-dir", tmp_path / "state")

    # The first and third crashes come after a checkpoint, and the second before any.
    ends = [-np.inf, *(stream.day(day) + 3 * HOUR for day in (20, 36, 48)), stream.day(60)]
    for step, send_labels in enumerate((send_csv, send_events, send_parquet, send_csv)):
        since, until = ends[step : step + 2]
        made = predictions[predictions.ts.between(since, until, "left")]
        kafka.send(topic, made.to_dict("records"))
        send_labels(labels[labels.ts.between(since, until, "left")])
        run = start().ready()
        run.counted(topic, int((labels.ts < until).sum()))
        if step in (0, 2):
            run.saved()
        run.stop(signal.SIGKILL)

    run, is_labelled = start().ready(), stream.labelled_at < ends[-1]
    run.counted(topic, int(is_labelled.sum()))
    days = json.loads(fetch(f"{run.url}/api/v1/history?model={topic}&every=1d")[1])["periods"]
    assert [day["start"] for day in days[:60]] == [stream.day(number) for number in range(60)]
    for day in days[:60]:
        is_of_day = (day["start"] <= stream.time) & (stream.time < day["end"])
        pair = truth[is_of_day & is_labelled], prediction[is_of_day & is_labelled]
        assert (day["predictions"], day["events"]) == (is_of_day.sum(), len(pair[0]))
        assert day["labelled_ratio"] == pytest.approx(is_labelled[is_of_day].mean())
        assert not day["settled"] or day["labelled_ratio"] > 0.9
        if day["events"]:
            matrix = metrics.confusion_matrix(*pair, labels=day["classes"])
            assert day["confusion"] == matrix.tolist()
            assert day["accuracy"] == pytest.approx(metrics.accuracy_score(*pair))
            assert day["macro"]["f1"] == pytest.approx(metrics.f1_score(*pair, average="macro"))
            assert day["mcc"] == pytest.approx(metrics.matthews_corrcoef(*pair))
    assert all(day["settled"] for day in days[:BAD_DAY])
    alarms = run.report()["models"][topic]["alarms"]
    assert "error" in {alarm["signal"] for alarm in alarms}
    assert all(0 <= alarm["onset"] - stream.day(BAD_DAY) < DAY for alarm in alarms)
