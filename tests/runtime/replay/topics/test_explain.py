"""`streameval explain`, on files and on topics. All events are simulated."""

import json
from functools import partial
from random import Random

import numpy as np
import pandas
import pytest
from click.testing import CliRunner

from streameval.cli.main import commands
from streameval.errors import UsageError
from streameval.runtime.replay import evaluation, explanation
from streameval.runtime.replay.topics.topics import TopicReplay
from tests.fake_kafka import NOW, FakeClock
from tests.runtime.replay.topics.clusters import cluster

SINCE = int(NOW - 600)
ANDROID = [{"field": "app.os", "op": "=", "value": "android"}]


def simulated(size=2400, breaks=lambda event: event["ts"] >= SINCE):
    """Give an event a second. Android has 60% errors where it `breaks`, and all else has 4%."""
    random = Random(0)
    for number in range(size):
        os, truth = random.choice(["android", "ios", "mac", "web"]), random.choice("ab")
        event = {"id": number, "ts": NOW - size + number, "y_true": truth, "app": {"os": os}}
        is_wrong = random.random() < (0.6 if os == "android" and breaks(event) else 0.04)
        yield event | {"y_pred": "ab"[(truth == "b") ^ is_wrong]}


EVENTS = list(simulated())


def without(key, events=EVENTS):
    return [{name: value for name, value in event.items() if name != key} for event in events]


def text(*arguments):
    """Run the command, with alarms only where a test gives them a baseline."""
    line = ["explain", *map(str, arguments)]
    line += [] if "--baseline-events" in line else ["--no-drift"]
    return CliRunner().invoke(commands, line, catch_exceptions=False).stdout


def report(*arguments):
    return json.loads(text(*arguments, "--format", "json"))


def causes(*arguments):
    return [cause["conditions"] for cause in report(*arguments)["causes"]]


def test_the_counts_and_the_sentence_are_those_of_pandas(lines):
    table = pandas.json_normalize(EVENTS).eval("wrong = y_true != y_pred")
    found = report(lines(EVENTS), "--since", SINCE)
    (cause,) = found["causes"]
    android = table[table["app.os"] == "android"]
    for counts, rows in ((found, table), (cause, android)):
        for period, (_, wrong) in zip(
            ("before", "during"), rows.groupby(rows.ts >= SINCE).wrong, strict=True
        ):
            assert (counts[period]["events"], counts[period]["errors"]) == (len(wrong), wrong.sum())
    before, during = android.groupby(android.ts >= SINCE).wrong.mean()
    share, extra = (android.ts >= SINCE).sum() / 600, cause["share_of_extra_errors"]
    assert extra > 0.9
    assert (
        f"\napp.os = android: errors rose from {before:.0%} to {during:.0%}; {share:.0%} of "
        f"events, {extra:.0%} of the extra errors\n"
    ) in text(lines(EVENTS), "--since", SINCE)
    assert report(lines(EVENTS), "--since", SINCE - 600, "--until", SINCE)["verdict"] == "no_change"


def test_a_weighted_sample_keeps_the_totals_and_says_that_it_is_one(lines, monkeypatch):
    monkeypatch.setattr(explanation, "GROUP_SIZE", 300)
    events = [e | {"sample_weight": 1 + 2 * (e["y_true"] == e["y_pred"])} for e in EVENTS]
    found = report(lines(events), "--since", SINCE)
    during = [event for event in events if event["ts"] >= SINCE]
    assert found["during"]["events"] == sum(event["sample_weight"] for event in during)
    android = sum(e["sample_weight"] for e in during if e["app"]["os"] == "android")
    assert found["causes"][0]["during"]["events"] == pytest.approx(android, rel=0.15)
    assert (found["searched_fields"], found["sampled_events"] < 900) == (["app.os"], True)


def test_a_file_without_times_has_its_latest_alarm_or_numbers(lines):
    path = lines(without("ts"))
    assert causes(path, "--baseline-events", 1000) == causes(path, "--since", 1801) == [ANDROID]
    assert "--since N" in text(lines(without("ts")[:1000]))
    with pytest.raises(UsageError, match="have times"):
        text(lines(EVENTS), "--since", 1801)


def test_an_earlier_incident_is_left_out(lines):
    events = simulated(4800, lambda event: event["ts"] >= SINCE or 1200 <= event["id"] < 3000)
    found = report(lines(events), "--since", SINCE, "--baseline-events", 1000)
    assert found["causes"][0]["before"]["error_rate"] < 0.1


@pytest.mark.parametrize("marks", [("--since", SINCE), ("--baseline-events", 1000)])
def test_a_topic_with_late_labels(monkeypatch, marks):
    labels = [{"id": e["id"], "ts": e["ts"] + 0.5, "y_true": e["y_true"]} for e in EVENTS]
    kafka = cluster(events=without("y_true"), labels=labels, whole=EVENTS)
    kafka.clock = FakeClock()
    topics = partial(TopicReplay, connect=lambda _: kafka, clock=kafka.clock)
    monkeypatch.setattr(evaluation, "TopicReplay", topics)
    assert causes("--brokers=fake", "--topic=whole", "--model=whole", *marks) == [ANDROID]
    assert causes("--brokers=fake", "--topic=events", "--labels-topic=labels", *marks) == [ANDROID]


def test_a_file_of_labels_and_tags(lines):
    labels = lines([{"id": e["id"], "y_true": e["y_true"]} for e in EVENTS], "labels.jsonl")
    assert causes(lines(without("y_true")), "--labels", labels, "--since", SINCE) == [ANDROID]
    tags = [e | {"y_true": ["c", e["y_true"]], "y_pred": [e["y_pred"], "c"]} for e in EVENTS]
    assert causes(lines(tags), "--multi-label", "--since", SINCE) == [ANDROID]


def test_models_are_kept_apart(lines):
    healthy = [event | {"model": "spam"} for event in simulated(breaks=lambda _: False)]
    path = lines([*healthy, *(event | {"model": "fraud"} for event in EVENTS)])
    found = report(path, "--since", SINCE)
    assert (found["model"], found["during"]["events"]) == ("fraud", 600)
    assert report(path, "--since", SINCE, "--model", "spam")["verdict"] == "no_change"
    with pytest.raises(UsageError, match="choose from"):
        text(path, "--since", SINCE, "--model", "ham")


@pytest.mark.parametrize("model", ["fraud", "fraud@v2"])
def test_a_new_version_is_compared_with_those_before_it(lines, model):
    events = [e | {"model_version": "v2" if e["ts"] >= SINCE else "v1"} for e in EVENTS]
    assert causes(lines(events), "--since", SINCE, "--model", model) == [ANDROID]
    version = [{"field": "model_version", "op": "=", "value": "v2"}]
    assert causes(lines(without("app", events)), "--since", SINCE, "--model", model) == [version]


def test_text_stays_text(lines):
    events = [event | {"app": f"\x1b[2J[red]\n{event['app']['os']}"} for event in EVENTS]
    assert "app = \\x1b[2J[red]\\nandroid: errors" in text(lines(events), "--since", SINCE)


def test_the_sample_does_not_follow_a_field_that_was_simulated_with_the_seed_zero(
    lines, monkeypatch
):
    monkeypatch.setattr(explanation, "GROUP_SIZE", 300)
    draws = np.random.default_rng(0).random(len(EVENTS)).tolist()
    events = [event | {"draw": draw} for event, draw in zip(EVENTS, draws, strict=True)]
    assert causes(lines(events), "--since", SINCE) == [ANDROID]
