"""The flags, outputs and exit codes of `evaluate --since`."""

import pytest

from tests.runtime.replay.topics.clusters import cluster, pair, warnings, written
from tests.services.program import Scrape
from tests.services.registry import record
from tests.tally.rig import tallied

FLEET = """
state-dir = "state"
group = "workers"
tallies-topic = "tallies"
[topics.mail]
truth-field = "verdict"
[topics.events]
[models.mail]
window = "7m"
"""


@pytest.fixture
def events():
    return cluster(events=[pair(50), pair(40, 0), written(b"{", 30), pair(20), pair(10)])


@pytest.mark.parametrize(
    ("form", "text"),
    [("table", "model events: 4 events"), ("csv", "0.75"), ("html", '"sources":["events"]')],
)
def test_formats(stretch, events, form, text):
    outcome = stretch(events, "--since", "1m", form=form)
    assert text in outcome.stdout
    assert "read events from 2025-12-31T23:59:00Z to 2026-01-01T00:00:00Z" in outcome.stderr


def test_the_gauges_have_the_topic_of_a_reject(stretch, events):
    scrape = Scrape(stretch(events, "--since", "1m", form="prometheus").stdout)
    assert scrape.value("accuracy", window="5m") == 0.75
    assert scrape.value("rejected_events_total", reason="malformed", topic="events") == 1
    assert scrape.total("rejected_events_total") == 1
    assert scrape.value("warning_active", code="many_rejects", topic="events") == 1


@pytest.mark.parametrize(
    ("gate", "code"),
    [
        ("--fail-under=accuracy=0.7", 0),
        ("--fail-under=accuracy=0.8", 1),
        ("--fail-over=rejected_ratio=0.1", 1),
        ("--fail-if-worse", 1),
    ],
)
def test_gates(stretch, events, gate, code):
    assert stretch(events, "--since", "1m", gate).code == code


def test_avro(stretch, registry):
    write = registry.writer(record(y_true="int", y_pred="int", ts="double"))
    kafka = cluster(events=[written(write(pair(ago)), ago) for ago in (70, 50, 30)])
    assert stretch(kafka, "--since", "1m", "--schema-registry", registry.url).all["events"] == 2


def test_a_report_serves_as_a_baseline(stretch, save):
    kafka = cluster(
        events=[pair(ago, ago % 2, y_pred=int(ago % 4 > 0)) for ago in range(400, 0, -1)]
    )
    path = save(stretch(kafka, "--since", "1h").stdout, "baseline.json")
    baseline = stretch(kafka, "--since", "9s", "--baseline", path).model["baseline"]
    assert baseline["accuracy"] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("values", "flags", "text"),
    [
        ([], [], "events: there is no event from 2025-12-31T23:00:00Z to 2026-01-01T00:00:00Z"),
        ([pair(9000)], [], "all records of events are older"),
        ([written(pair(86_400), 5)], [], "their own times from 2025-12-31T00:00:00Z"),
        ([written({"a": 1}, 5)], [], "topic events partition 0 offset 0: missing_field"),
        ([written({"a": 1}, 5)], ["--until", "1m"], "nothing later in events is usable"),
        ([pair(5, site="a")], ["--where", "site=b"], "left out by --where"),
    ],
)
def test_an_empty_time_range_is_an_error(stretch, values, flags, text):
    outcome = stretch(cluster(events=values), "--since", "1h", "--fail-over", "events=9", *flags)
    assert (outcome.code, outcome.stdout) == (2, "")
    assert text in outcome.stderr


def test_one_empty_topic_among_several_fails_a_gate(stretch, events):
    assert stretch(events, "--since", "1m", topic="events,other").code == 0
    outcome = stretch(events, "--since", "1m", "--fail-under", "accuracy=0", topic="events,other")
    assert outcome.code == 1
    assert "FAILED: topic other has no event in the stretch" in outcome.stderr


def test_a_services_config_file_is_read_and_its_state_let_be(stretch, save, tmp_path):
    kafka = cluster(events=[pair(5)], mail=[pair(5, verdict=0)])
    flags = "--since", "1m", "--config", save(FLEET, "fleet.toml")
    assert stretch(kafka, *flags, topic=None).report["models"].keys() == {"events", "mail"}
    assert stretch(kafka, *flags, topic="mail").model["windows"]["7m"]["accuracy"] == 0
    assert not (tmp_path / "state").exists()


def test_tallies_are_refused(stretch, save):
    kafka = cluster(tallies=[written(each, 5) for each in tallied([pair(9)])])
    config = save('tallies-topic = "tallies"', "reader.toml")
    for outcome in (
        stretch(kafka, "--since", "1m", topic="tallies"),
        stretch(kafka, "--since", "1m", "--config", config, topic=None),
    ):
        assert outcome.code == 2
        assert "topic tallies has workers' tallies" in outcome.stderr


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        ([], "--brokers is for reading a topic, and not files; say from when"),
        (["--since", "1h", "a.csv"], "--brokers is for reading a topic, and not files; drop it"),
        (["--since", "1h", "--labels", "a.csv", "--labels-topic", "b"], "drop one of the two"),
        (["--since", "1h", "--no-times"], "--no-times is for files"),
    ],
)
def test_flags_of_the_other_source_are_refused(stretch, events, flags, text):
    outcome = stretch(events, *flags)
    assert outcome.code == 2
    assert text in outcome.stderr


def test_without_since_a_topic_only_says_how_files_are_read(evaluate, save):
    text, config = "verdict,y_pred\n1,1\n", save('brokers = "fake"' + FLEET, "fleet.toml")
    for stdin in (None, text):
        outcome = evaluate(text, "--config", config, "--topic", "mail", stdin=stdin)
        assert outcome.report["models"].keys() == {"mail"}
    assert "has no such topic" in evaluate(text, "--config", config, "--topic", "male").stderr
    only_shared = save('topic = "mail"', "shared.toml")
    outcome = evaluate("y_true,y_pred\n1,1\n", "--config", only_shared)
    assert outcome.report["models"].keys() == {"default"}


def test_a_warning_quotes_the_first_reject_as_it_does_for_a_file(stretch, evaluate, lines):
    made = [pair(50), pair(40, weight="first"), pair(30, weight="last"), pair(20)]
    flags = "--weight-field", "weight"
    made = [{"weight": 1} | event for event in made]
    of_topic = warnings(stretch(cluster(events=made), "--since", "1m", *flags))
    assert "first" in dict(of_topic)["many_rejects"]
    assert (
        dict(of_topic)["many_rejects"]
        == dict(warnings(evaluate(lines(made), *flags)))["many_rejects"]
    )
