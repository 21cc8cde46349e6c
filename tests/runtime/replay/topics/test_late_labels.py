"""A time range goes by the prediction's time, whether topics or files have the two sides."""

import csv
import io

import pytest
from sklearn import metrics

from streameval.kafka.protocol import Partition
from tests.fake_kafka import NOW
from tests.join.days import HOUR, TODAY, simulate
from tests.runtime.replay.topics.clusters import cluster, warnings, written
from tests.runtime.replay.topics.test_joins import label, pairs, prediction
from tests.services.registry import record
from tests.streams import DAY

#: Twenty simulated days with a bad one, whose labels all come three days late.
STREAM = simulate(lambda _, wrong: 0 * wrong + 3, 20, 100, errors={12: 0.36}, batch=lambda at: at)
BAD_DAY = "--since", int(STREAM.day(12)), "--until", int(STREAM.day(13))


def without_times(labels):
    return [{"id": each["id"], "label": each["label"]} for each in labels]


@pytest.fixture
def run(stretch, evaluate, lines):
    def run(sources, predictions, labels, *flags, **more):
        if sources == "topics":
            kafka = cluster(events=predictions, labels=labels)
            return stretch(kafka, "--labels-topic", "labels", *flags, **more)
        file = lines(without_times(labels) if "untimed" in sources else labels[::-1], "l.jsonl")
        if sources.startswith("topic and"):
            return stretch(cluster(events=predictions), "--labels", file, *flags, **more)
        return evaluate(lines(predictions), "--labels", file, *flags, **more)

    return run


TIMED = ["topics", "files", "topic and file"]
SOURCES = [*TIMED, "untimed files", "topic and untimed file"]


@pytest.mark.parametrize("sources", SOURCES)
def test_a_range_around_a_bad_day_has_that_days_predictions(run, sources):
    outcome = run(sources, STREAM.predictions(), STREAM.labels(), *BAD_DAY)
    rows = STREAM.time // DAY == STREAM.day(12) // DAY
    both = STREAM.truth[rows], STREAM.prediction[rows]
    assert outcome.all["accuracy"] == pytest.approx(metrics.accuracy_score(*both))
    assert outcome.all["accuracy"] < 0.75
    assert outcome.all["confusion"] == metrics.confusion_matrix(*both).tolist()
    assert outcome.all["predictions"]["events"] == rows.sum()
    assert outcome.report["stretch"] == {"since": STREAM.day(12), "until": STREAM.day(13)}
    assert not warnings(outcome)


@pytest.mark.parametrize("sources", TIMED)
def test_by_the_later_time_it_has_the_labels_that_came_then(run, sources):
    flags = *BAD_DAY, "--join-time", "later"
    outcome = run(sources, STREAM.predictions(), STREAM.labels(), *flags)
    rows = STREAM.labelled_at // DAY == STREAM.day(12) // DAY
    expected = metrics.confusion_matrix(STREAM.truth[rows], STREAM.prediction[rows])
    assert outcome.all["confusion"] == expected.tolist()


@pytest.mark.parametrize("sources", SOURCES)
def test_default_labels_go_only_to_predictions_without_one(run, sources):
    predictions = [prediction("a", 5000), prediction("b", 4900), prediction("c", 30)]
    flags = "--since", int(NOW - 2 * HOUR), "--until", int(NOW - HOUR)
    flags += "--default-label", "x", "--join-horizon", "10m"
    outcome = run(sources, predictions, [label("a", 4500)], *flags)
    assert pairs(outcome) == {("a", "a"): 1, ("b", "x"): 1}


def test_the_table_and_the_csv_show_how_far_each_days_labels_have_come(run):
    given = "files", STREAM.predictions(), STREAM.labels(), "--every", "1d"
    rows = list(csv.DictReader(io.StringIO(run(*given, form="csv").stdout)))
    assert all(None not in (*row, *row.values()) for row in rows)
    days = [row for row in rows if row["window"] == "period" and not row["class"]]
    assert sum(int(day["predictions"]) for day in days) == len(STREAM.time)
    progress = [(float(day["labelled_ratio"]), day["settled"]) for day in days]
    assert progress == [(1, "true")] * 17 + [(0, "false")] * 3
    settled = next(row for row in rows if row["window"] == "settled")
    assert settled | {"window": "period"} == days[16]
    table = [line.split() for line in run(*given, form="table").stdout.splitlines()]
    assert ["from", "predictions", "labelled", "settled", "events"] in [row[:5] for row in table]
    last = ["2025-12-31", days[-1]["predictions"], "0.0000", "no", "0", "-"]
    assert last in [row[:6] for row in table]
    assert ["settled", "(2025-12-28)", settled["events"]] in [row[:3] for row in table]


def test_gates_judge_all_pairs_and_not_the_settled_day(run):
    gate = f"events={(STREAM.labelled_at < NOW).sum()}"
    outcome = run("files", STREAM.predictions(), STREAM.labels(), "--fail-under", gate)
    assert "settled" in outcome.model["windows"]


def test_a_file_of_labels_has_its_own_rejects_and_flags(stretch, save):
    kafka = cluster(events=[prediction(f"p{n}", 500 - n, y_pred="é") for n in range(200)])
    text = "ref|label\n" + "".join(f"p{n}|é\n" for n in range(199)) + "p199|\n"
    flags = "--labels", save(text.encode("cp1252")), "--labels-id-field", "ref", "--since", "1h"
    outcome = stretch(kafka, *flags, "--encoding", "cp1252")
    assert (outcome.all["events"], outcome.all["accuracy"]) == (199, 1)
    assert outcome.report["rejected"] == {"missing_field": 1}
    assert outcome.rejects == [(201, "missing_field")]
    gauges = stretch(kafka, *flags, "--encoding", "cp1252", form="prometheus").stdout
    assert 'rejected_events_total{topic="",reason="missing_field"} 1' in gauges
    assert "would overwrite the input" in stretch(kafka, *flags, "--output", flags[1]).stderr


@pytest.mark.parametrize(
    ("join_time", "delay", "warns"),
    [("auto", 9 * DAY, False), ("later", HOUR, False), ("later", 4 * DAY, True)],
)
def test_a_weeks_retention_is_a_gap_only_if_labels_take_that_long(stretch, join_time, delay, warns):
    ages = range(20 * DAY, 0, -DAY // 2)
    kafka = cluster(
        events=[prediction(f"p{ago}", ago, y_pred="a") for ago in ages],
        labels=[label(f"p{ago}", ago - delay, "a") for ago in ages if ago > delay],
    )
    kafka.expire(Partition("events", 0), 26)
    flags = "--since", "2d", "--labels-topic", "labels", "--join-time", join_time
    assert bool(warnings(stretch(kafka, *flags))) == warns


def test_older_records_are_read_only_if_labels_seem_to_precede_their_predictions(stretch):
    def rejected(*labels):
        old = [written(b"junk", 30 * DAY)]
        kafka = cluster(events=[*old, prediction("a", HOUR)], labels=labels)
        outcome = stretch(kafka, "--since", "1d", "--labels-topic", "labels", "--max-rejected", 1)
        assert pairs(outcome) == {("a", "a"): 1}
        return outcome.report["rejected"]

    assert not rejected(label("a", 60))
    assert rejected(label("a", 20 * DAY)) == {"malformed": 1}


def test_text_on_a_topic_and_the_range_are_in_the_time_zone(stretch):
    events = [
        written({"y_true": name, "y_pred": name, "ts": time}, NOW - TODAY + DAY)
        for name, time in (("in", "2025-12-31 00:10:00"), ("out", "2025-12-30 23:50:00"))
    ]
    outcome = stretch(
        cluster(events=events), "--since", "2025-12-31", "--time-zone", "Asia/Kolkata"
    )
    assert pairs(outcome) == {("in", "in"): 1}
    assert outcome.report["stretch"]["since"] == TODAY - DAY - 5.5 * HOUR


@pytest.mark.parametrize("sources", TIMED)
def test_the_labels_of_an_ids_other_predictions_correct_nothing(run, sources):
    days = {"a": 4, "b": 3, "c": 2}
    predictions = [prediction(7, ago * DAY, y_pred=name) for name, ago in days.items()]
    labels = [label(7, ago * DAY - HOUR, name) for name, ago in days.items()]
    flags = "--since", int(NOW - 3 * DAY), "--until", int(NOW - 2 * DAY)
    outcome = run(sources, predictions, labels, *flags)
    assert pairs(outcome) == {("b", "b"): 1}
    assert outcome.all["predictions"]["events"] == 1


def test_a_period_that_a_full_store_has_cut_says_why_it_is_withheld(stretch):
    ages = [2 * DAY] * 10 + [HOUR] * 1000
    predictions = [prediction(n, ago, y_pred="a") for n, ago in enumerate(ages)]
    kafka = cluster(events=predictions, labels=[label(9, 2 * DAY - 9, "a")])
    flags = "--since", "3d", "--every", "1d", "--labels-topic", "labels", "--join-max-events", 1005
    assert "2025-12-30: its numbers are withheld" in stretch(kafka, *flags, form="table").stdout
    rows = csv.DictReader(io.StringIO(stretch(kafka, *flags, form="csv").stdout))
    (row,) = (row for row in rows if row["withheld"])
    assert (row["start"], row["accuracy"]) == ("2025-12-30T00:00:00Z", "")


@pytest.mark.parametrize(("kind", "offset"), [("timestamp", 0), ("local-timestamp", HOUR)])
def test_only_avros_local_timestamps_are_in_the_time_zone(stretch, registry, kind, offset):
    time = {"type": "long", "logicalType": f"{kind}-millis"}
    write = registry.writer(record(y_true="int", y_pred="int", ts=time))
    event = {"y_true": 1, "y_pred": 1, "ts": 1000 * int(TODAY - DAY + offset)}
    kafka = cluster(events=[written(write(event), HOUR)] * 100)
    flags = "--since", "2d", "--every", "1h", "--time-zone", "Europe/Berlin"
    periods = stretch(kafka, *flags, "--schema-registry", registry.url).model["periods"]
    assert [(period["start"], period["events"]) for period in periods] == [(TODAY - DAY, 100)]
