"""From Kafka to a webhook, through the committed rules and Alertmanager's committed routes."""

import random
import re
import shlex
import signal
import time

import yaml

from streameval.export.next_steps import INCIDENT_ALERTS
from tests.golden import ROOT
from tests.services.program import fetch, invoke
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


def releases(count, seed, start, end, broken=None):
    """Events of two models, evenly over a time. On the app version `broken`, pets misses cats."""
    chance = random.Random(seed)
    rows = zip(traffic("pets", count, seed), traffic("healthy", count, -seed), strict=True)
    for number, pair in enumerate(rows):
        for event in pair:
            app = chance.choice(["4.1.9", "4.2.0", "4.2.1"])
            if (event["model"], event["y_true"], app) == ("pets", "cat", broken):
                event["y_pred"] = "fox"
            when = start + (end - start) * number / count
            yield event | {"app": app, "os": chance.choice(["ios", "android"]), "ts": when}


def test_a_broken_app_version_notifies_once_with_a_command_that_names_it(
    kafka, launch, prometheus, alertmanager, webhook
):
    topic, now = kafka.create(), time.time()

    # Nothing would guess this name, so the command is of no use without the service's flag.
    def send(events):
        kafka.send(topic, [{"verdict_of_vet": each.pop("y_true"), **each} for each in events])

    send(releases(8000, 1, now - 1100, now - 300))
    flags = ["--brokers", kafka.address, "--topic", topic, "--start", "earliest"]
    flags += ["--drift-step", 100, "--baseline-events", 5000, "--truth-field", "verdict_of_vet"]
    replicas = [launch("run", *flags), launch("run", *flags)]
    config = committed_routes()
    # So short that nothing is merged by waiting: a second alert would be a second notification.
    config["route"] |= {"group_wait": "0s", "group_interval": "1s"}
    (findings,) = config["route"]["routes"]
    findings["group_wait"] = findings["routes"][0]["group_wait"] = "2s"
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

    send(releases(3000, 3, now - 300, now, broken="4.2.1"))
    wait_for(lambda: webhook.notifications, what=replicas[0].log)
    judged(11000)
    (alert,) = webhook.notifications[0]["alerts"]
    assert alert["labels"] == {
        "alertname": "StreamevalIncident",
        "job": "streameval",
        "model": "pets",
        "severity": "critical",
    }
    summary, command = alert["annotations"]["summary"].split("\n")
    counts = r'Misses of "cat", notably "cat" predicted as "fox": \d+ of \d+, where the baseline'
    assert re.match(f'Model "pets" has an incident. {counts} expects', summary), summary
    link = re.search(r"It began at 20.* See (http://127.0.0.1:\d+/#model=pets)$", summary)
    assert fetch(link[1])[0] == 200

    program, *arguments = shlex.split(command)
    done = invoke(*arguments)
    assert (program, done.returncode) == ("streameval", 0), done.stderr
    assert "app = 4.2.1" in done.stdout, done.stdout

    assert len(webhook.notifications) == 1
    muted = {
        each["labels"]["alertname"] for each in manager.alerts() if each["status"]["inhibitedBy"]
    }
    assert muted == {"StreamevalDriftDetected", "StreamevalOutputShifted"}


def test_the_inhibited_alerts_are_those_of_the_rule_and_of_the_docs():
    (rule,) = committed_routes()["inhibit_rules"]
    assert rule["target_matchers"] == [f'alertname =~ "{INCIDENT_ALERTS}"']
    (block,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/alerts.md").read_text(), re.S)
    assert yaml.safe_load(block) == {"inhibit_rules": [rule]}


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
