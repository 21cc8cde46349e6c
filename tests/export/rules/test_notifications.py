"""From Kafka to a webhook, through the committed rules and Alertmanager's committed routes."""

import random
import re
import signal
import time

import yaml

from tests.golden import ROOT
from tests.services.waiting import wait_for

CLASSES = ["cat", "dog", "fox", "owl"]


def traffic(model, count, seed, cats_missed=0.0):
    chance = random.Random(seed)
    for _ in range(count):
        truth = prediction = chance.choice(CLASSES)
        if chance.random() < 0.05:
            prediction = chance.choice([label for label in CLASSES if label != truth])
        if truth == "cat" and chance.random() < cats_missed:
            prediction = "fox"
        yield {"model": model, "y_true": truth, "y_pred": prediction}


def committed_routes():
    return yaml.safe_load((ROOT / "deploy/alertmanager/alertmanager.yml").read_text())


def test_the_committed_configuration_loads_and_sends_nowhere(alertmanager):
    assert alertmanager(committed_routes()).alerts() == []
    assert committed_routes()["receivers"] == [{"name": "default"}]


def test_a_degraded_model_notifies_once(kafka, launch, prometheus, alertmanager, webhook):
    topic = kafka.create()
    kafka.send(topic, [*traffic("pets", 8000, 1), *traffic("healthy", 8000, 2)])
    flags = ["--brokers", kafka.address, "--topic", topic, "--start", "earliest"]
    flags += ["--drift-step", 100, "--baseline-events", 5000]
    replicas = [launch("run", *flags), launch("run", *flags)]
    config = committed_routes()
    # So short that nothing is merged by waiting: a second alert would be a second notification.
    config["route"] |= {"group_wait": "0s", "group_interval": "1s"}
    config["receivers"][0]["webhook_configs"] = [{"url": webhook.url}]
    manager = alertmanager(config)
    server = prometheus(
        *replicas,
        rule_files=[str(ROOT / "deploy/prometheus/rules.yml")],
        alerting=manager.prometheus_settings(),
    )

    def judged(events):
        """Wait until the rules and Alertmanager have had their turns on this many events."""
        counted = f'count(streameval_window_events{{window="all"}} == {events}) == 4'
        wait_for(lambda: server.query(counted), 60, replicas[0].log)
        server.evaluated(rounds=3)

    judged(8000)
    assert (manager.alerts(), webhook.notifications) == ([], [])

    kafka.send(topic, [*traffic("pets", 3000, 3, cats_missed=0.5), *traffic("healthy", 3000, 4)])
    wait_for(lambda: webhook.notifications, what=replicas[0].log)
    judged(11000)
    assert server.value('sum(streameval_drift_active{model="pets"})') > 2  # alarms overlap
    alerts = [alert for notification in webhook.notifications for alert in notification["alerts"]]
    (alert,) = (each for each in alerts if each["labels"]["severity"] == "critical")
    warnings = [each["labels"]["alertname"] for each in alerts if each is not alert]
    assert warnings == ["StreamevalOutputShifted"]
    assert alert["labels"] == {
        "alertname": "StreamevalDriftDetected",
        "job": "streameval",
        "model": "pets",
        "severity": "critical",
    }
    summary = alert["annotations"]["summary"]
    assert re.match(r'Model "pets" has drifted\..* rose from [\d.]+% to [\d.]+%', summary), summary
    assert '"cat" predicted as "fox"' in summary
    assert re.search(r"It began at 20.* See http://127.0.0.1:\d+/#model=pets$", summary), summary


def test_a_model_that_freezes_before_any_label_pages(kafka, launch, prometheus, tmp_path):
    def predictions(start, count, **more):
        for number, event in enumerate(traffic("pets", count, start), start):
            yield {"model": "pets", "id": number, "y_pred": event["y_pred"], **more}

    topic, labels = kafka.create(), kafka.create()
    flags = ["--brokers", kafka.address, "--topic", topic, "--labels-topic", labels]
    flags += ["--drift-step", 100, "--baseline-events", 3000, "--state-dir", tmp_path / "state"]
    kafka.send(topic, predictions(0, 4000))
    first = launch("run", *flags, "--checkpoint-interval", "1s").ready()
    ready = time.time()
    first.wait(lambda: first.scrape().total("checkpoint_last_success_timestamp_seconds") > ready)
    first.stop(signal.SIGKILL)
    run = launch("run", *flags).ready()
    server = prometheus(run, rule_files=[str(ROOT / "deploy/prometheus/rules.yml")])
    wait_for(lambda: server.query("streameval_shift_frozen == 0"), 60, run.log)
    kafka.send(topic, predictions(4000, 1000, y_pred="cat"))
    firing = 'ALERTS{alertname="StreamevalOutputFrozen", alertstate="firing", model="pets"}'
    wait_for(lambda: server.query(firing), 60, run.log)
    assert run.window("pets")["events"] == 0
