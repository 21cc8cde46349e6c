"""Misspelled and misread input, through real Kafka, into real Prometheus with the shipped rules."""

import time

import numpy as np
import pytest

from tests.golden import ROOT
from tests.services.topics import pairs
from tests.services.waiting import wait_for

RULES = [str(ROOT / "deploy/prometheus/rules.yml")]
DAY = 86_400


@pytest.mark.slow
def test_the_census_log_with_truths_of_yes_and_no_gives_the_same_gauges_and_alarm(
    kafka, launch, prometheus, real_data
):
    log = real_data("census_ma_employment")
    size, words = len(log["y_true"]), {"0": "No", "1": "Yes"}
    times = np.linspace(time.time() - 4 * DAY, time.time(), size).round(3).tolist()
    topics = clean, respelled = kafka.create(), kafka.create()
    for topic, truths in [(clean, log["y_true"]), (respelled, map(words.get, log["y_true"]))]:
        rows = zip(truths, log["y_pred"], times, strict=True)
        kafka.send(topic, ({"y_true": t, "y_pred": int(p), "ts": at} for t, p, at in rows))
    flags = ["--brokers", kafka.address, "--topic", clean, "--topic", respelled]
    run = launch("run", *flags, "--start", "earliest").ready(120)
    server = prometheus(run)
    counted = f'count(streameval_window_events{{window="all"}} == {size}) == 2'
    wait_for(lambda: server.query(counted), 60, run.log)

    gauges = {topic: {} for topic in topics}
    of_models = '{__name__=~"streameval_.+", __name__!~".+_size_bytes", model!=""}'
    for labels, value in server.query(of_models):
        gauges[labels.pop("model")][tuple(labels.items())] = value
    assert gauges[respelled] == pytest.approx(gauges[clean], rel=0, abs=0, nan_ok=True)
    accuracy = server.value(f'streameval_accuracy{{model="{respelled}", window="all"}}')
    assert accuracy == pytest.approx(np.mean(np.equal(log["y_true"], log["y_pred"])))
    alarms = [run.report()["models"][topic]["alarms"] for topic in topics]
    told = [
        [(alarm["signal"], alarm["class"], alarm["onset"]) for alarm in found] for found in alarms
    ]
    assert told[0] == told[1]
    assert ("miss", "1") in [side[:2] for side in told[0]]


def test_withheld_numbers_are_absent_and_their_alert_is_critical(kafka, service, prometheus):
    topic = kafka.create()
    kafka.send(topic, pairs(["cat", "dog"] * 50, [0, 1] * 50))
    server = prometheus(run := service(topic).ready(), rule_files=RULES)
    alert = 'ALERTS{alertname="StreamevalNumbersWithheld"}'
    ((labels, _),) = wait_for(lambda: server.query(alert), 60, run.log)
    assert (labels["severity"], labels["model"]) == ("critical", topic)
    assert server.value('streameval_window_events{window="all"}') == 100
    assert server.query('{__name__=~"streameval_(accuracy|recall|f1)"}') == []
