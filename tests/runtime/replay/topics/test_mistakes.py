"""`evaluate --mistakes`, on files and on a time range of topics. All events are simulated."""

import csv
import io
import json
from random import Random

import pandas
import pytest

from tests.fake_kafka import NOW
from tests.runtime.replay.topics.clusters import cluster, pair, written
from tests.services.protos import message_classes
from tests.services.registry import record

READERS = {
    "csv": lambda path: pandas.read_csv(path, dtype={"zip": str}),
    "jsonl": lambda path: pandas.read_json(path, lines=True, dtype=False),
    "json": lambda path: pandas.read_json(path, dtype=False),
    "parquet": pandas.read_parquet,
}


def simulated(size=300):
    random = Random(0)
    for number in range(size):
        truth = random.choice(["cat", "dog", "fox"])
        guess = truth if random.random() < 0.8 else random.choice(["cat", "dog", "fox"])
        more = {"zip": f"{random.randrange(1000):05}", "size": number / 4}
        yield {"id": number, "ts": NOW - size + number, "y_true": truth, "y_pred": guess, **more}


EVENTS = list(simulated())
WRONG = [event for event in EVENTS if event["y_true"] != event["y_pred"]]


def as_csv(events):
    return pandas.DataFrame(events).to_csv(index=False)


def as_lines(events):
    return "\n".join(map(json.dumps, events))


@pytest.fixture
def mistakes(evaluate, tmp_path):
    def run(text, *flags, name="events.jsonl"):
        done = evaluate(text, "--mistakes", tmp_path / "wrong.jsonl", *flags, name=name)
        assert done.code == 0, done.stderr
        return list(map(json.loads, (tmp_path / "wrong.jsonl").read_text().splitlines()))

    return run


def without_source(rows):
    return [{k: v for k, v in row.items() if not k.startswith("source_")} for row in rows]


@pytest.mark.parametrize("output", READERS)
@pytest.mark.parametrize("kind", ["csv", "jsonl", "json", "parquet"])
def test_each_format_gives_the_wrong_rows_whole(evaluate, tmp_path, kind, output):
    shuffled = Random(1).sample(EVENTS, len(EVENTS))  # They are sorted by time to be counted.
    forms = {"csv": as_csv, "jsonl": as_lines, "json": json.dumps}
    data = forms.get(kind, lambda rows: pandas.DataFrame(rows).to_parquet())(shuffled)
    path = tmp_path / f"wrong.{output}"
    done = evaluate(data, "--mistakes", path, name=f"a.{kind}")
    rows = READERS[output](path).to_dict("records")
    assert without_source(rows) == [event for event in shuffled if event in WRONG]
    first = {"csv": 2, "jsonl": 1, "parquet": 1}
    lines = [first[kind] + n if kind in first else 1 for n, e in enumerate(shuffled) if e in WRONG]
    assert [row["source_row"] for row in rows] == lines
    assert rows[0]["source_file"].endswith(f"a.{kind}")
    assert f"wrote {len(WRONG)} wrong events to {path}" in done.stderr
    assert done.report == evaluate(data, name=f"a.{kind}").report
    again = evaluate(path.read_bytes(), name=path.name).report["models"]["default"]["windows"][
        "all"
    ]
    assert (again["events"], again["accuracy"]) == (len(WRONG), 0)


def test_wrong_is_what_the_accuracy_says(mistakes):
    events = [*EVENTS, EVENTS[-1] | {"y_true": "Cat.", "y_pred": "cat"}, {"y_true": "cat"}]
    assert without_source(mistakes(as_lines(events))) == [*WRONG, {"y_true": "cat"}]
    rows = mistakes(as_lines(EVENTS), "--where", "y_true=fox", "--since", int(NOW - 100))
    assert without_source(rows) == [e for e in WRONG if e["y_true"] == "fox" and e["id"] >= 200]
    tags = [{"y_true": ["a", "b"], "y_pred": guess} for guess in (["b", "a"], ["a"], [])]
    assert without_source(mistakes(as_lines(tags), "--multi-label")) == tags[1:]


def test_text_stays_text(evaluate, tmp_path):
    notes = ["=1+1", " @SUM(A1)", "+49", "-2+3", 'a,"b"\nc', "-0.5", "\udc80"]
    events = [{"y_true": "a", "y_pred": "b", "=note": note, "more": {"k": [1]}} for note in notes]
    events += [{"y_true": label, "y_pred": label} for label in "ab"]
    for name in ("a.csv", "a.jsonl", "a.parquet"):
        assert evaluate(as_lines(events), "--mistakes", tmp_path / name, name="in.jsonl").code == 0
    rows = list(csv.DictReader(io.StringIO((tmp_path / "a.csv").read_text())))
    safe = [*(f"'{note}" for note in notes[:4]), notes[4], "-0.5", "?"]
    assert [row["'=note"] for row in rows] == safe
    assert rows[0]["more"] == '{"k":[1]}'
    assert (
        without_source(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
        == events[:7]
    )
    assert pandas.read_parquet(tmp_path / "a.parquet")["=note"].tolist() == [*notes[:6], "?"]


def test_a_tables_cells_become_numbers_only_where_no_digit_is_lost(mistakes):
    text = ",y_true,y_pred,app,p,n,n\n0,a,b,4.10,0.50,,x\n1,b,a,4.2,0.25,7,y\n2,a,a,1,1,1,z\n"
    first, second = without_source(mistakes(text, name="a.csv"))
    wanted = {"column_1": 0, "app": "4.10", "p": 0.5, "n": None, "column_7": "x"}
    assert (first, second["n"]) == (wanted | {"y_true": "a", "y_pred": "b"}, 7)


def test_parquet_takes_columns_of_mixed_types_and_no_rows(evaluate, tmp_path):
    more = [{"a": 1, "b": {}, "c": 1}, {"a": "x", "b": {}, "c": 0.5, "d": 2**70}]
    events = [{"y_true": n, "y_pred": 1 - n} | each for n, each in enumerate(more)]
    evaluate(as_lines(events), "--mistakes", path := tmp_path / "a.parquet", name="in.jsonl")
    table = pandas.read_parquet(path)
    assert [table[key].tolist() for key in "abc"] == [["1", "x"], ["{}", "{}"], [1, 0.5]]
    for name in ("none.parquet", "none.csv", "none.json"):
        done = evaluate("y_true,y_pred\na,a\n", "--mistakes", tmp_path / name)
        assert (done.code, "wrote 0 wrong events" in done.stderr) == (0, True)
        assert READERS[name[5:]](tmp_path / name).empty


def test_each_event_of_a_message_is_a_row_of_its_own(mistakes):
    messages = [
        {
            "model": "m",
            "y_true": [1, 0, 2],
            "y_pred": [1, 2, 0],
            "x": {"size": [5, 6, 7]},
            "os": "a",
        },
        [{"model": "m", "y_true": 1, "y_pred": 1}, 7, {"model": "m", "y_true": 0, "y_pred": 1}],
        {"model": "m", "events": [{"y_true": 2, "y_pred": 2}, {"y_true": 1, "y_pred": 2, "k": 1}]},
        {"op": "c", "after": {"model": "m", "y_true": 2, "y_pred": 1}, "source": {"db": "d"}},
        {"schema": None, "payload": {"model": "m", "y_true": 2, "y_pred": 0}},
    ]
    assert without_source(mistakes(as_lines(messages), "--max-rejected", "1")) == [
        {"model": "m", "y_true": 0, "y_pred": 2, "x": {"size": 6}, "os": "a"},
        {"model": "m", "y_true": 2, "y_pred": 0, "x": {"size": 7}, "os": "a"},
        messages[1][2],
        {"model": "m", "y_true": 1, "y_pred": 2, "k": 1},
        messages[3]["after"],
        messages[4]["payload"],
    ]


def test_a_second_prediction_names_its_model(mistakes):
    rows = mistakes(
        "y_true,y_pred,next\na,b,b\na,a,b\nb,b,b\n", "--challenger-field=next", name="a.csv"
    )
    found = [(row["source_row"], row["source_model"]) for row in rows]
    assert found == [(2, "default"), (2, "default/next"), (3, "default/next")]


def sides():
    """Every third label is wrong at first and corrected, and some predictions are sent twice."""
    predictions = [{k: v for k, v in event.items() if k != "y_true"} for event in EVENTS]
    labels = [{"id": e["id"], "ts": e["ts"] + 0.25, "y_true": "dog"} for e in EVENTS[::3]]
    labels += [
        {"id": e["id"], "ts": e["ts"] + 0.5, "y_true": e["y_true"], "by": "r1"} for e in EVENTS
    ]
    rows = [event | {"label_ts": event["ts"] + 0.5, "by": "r1"} for event in WRONG]
    in_order = (
        sorted(side, key=lambda e: e["ts"]) for side in (predictions + predictions[::7], labels)
    )
    return *in_order, rows


def test_a_join_gives_each_prediction_with_its_last_label(evaluate, mistakes, lines):
    predictions, labels, wanted = sides()
    flags = as_lines(predictions), "--labels", lines(labels, "labels.jsonl")
    rows = mistakes(*flags)
    assert without_source(rows) == wanted
    assert labels[rows[0]["source_label_row"] - 1]["y_true"] == rows[0]["y_true"]
    plain = evaluate(*flags, name="events.jsonl")
    assert (
        plain.report
        == evaluate(*flags, "--mistakes", flags[2].with_name("w.csv"), name="events.jsonl").report
    )


def test_a_default_label_and_a_threshold_fill_in_what_the_row_lacks(mistakes, lines):
    predictions = [{"id": n, "ts": NOW - 900, "p": p} for n, p in enumerate((0.9, 0.1, 0.8))]
    flags = "--labels", lines([{"id": 2, "ts": NOW - 899, "y_true": 1}], "labels.jsonl")
    flags += "--default-label=0", "--join-horizon=1m", "--score-field=p", "--threshold=0.5"
    wanted = predictions[0] | {"y_true": "0", "y_pred": "1"}
    assert without_source(mistakes(as_lines(predictions), *flags)) == [wanted]


@pytest.mark.parametrize("labels_in", ["events", "a topic", "a file"])
def test_a_time_range_of_topics(stretch, lines, tmp_path, labels_in):
    predictions, labels, wanted = sides()
    flags = ["--labels", lines(labels)] if labels_in == "a file" else ["--labels-topic", "labels"]
    if labels_in == "events":
        predictions, wanted, flags = EVENTS, WRONG, []
    predictions = [event | {"partition": event["id"] % 2} for event in predictions]
    kafka, path = cluster(2, 40, events=predictions, labels=labels), tmp_path / "wrong.jsonl"
    assert stretch(kafka, "--since", "200s", "--mistakes", path, *flags).code == 0
    rows = sorted(map(json.loads, path.read_text().splitlines()), key=lambda row: row["id"])
    assert without_source(rows) == [
        e | {"partition": e["id"] % 2} for e in wanted if e["id"] >= 100
    ]
    for row in rows:
        of_partition = [e for e in predictions if e["partition"] == row["source_partition"]]
        assert (row["source_topic"], of_partition[row["source_offset"]]["id"]) == (
            "events",
            row["id"],
        )


def test_avro_is_written_with_all_its_fields(stretch, registry, tmp_path):
    write = registry.writer(record(y_true="int", y_pred="int", ts="double", os="string"))
    events = [pair(50 - n, n % 2, os=f"os{n}") for n in range(4)]
    kafka, path = (
        cluster(events=[written(write(e), NOW - e["ts"]) for e in events]),
        tmp_path / "a.json",
    )
    stretch(kafka, "--since", "1m", "--schema-registry", registry.url, "--mistakes", path)
    assert without_source(json.loads(path.read_text())) == events[::2]


def test_protobuf_is_written_with_its_nested_fields(stretch, save, tmp_path):
    text = 'syntax = "proto3"; message Event { string y_true = 1; string y_pred = 2; App app = 3; }'
    text += "message App { string os = 1; repeated int32 n = 2; }"
    kind = message_classes({"a.proto": text})["Event"]
    events = [{"y_true": "a", "y_pred": guess, "app": {"os": "x", "n": [1]}} for guess in "ab"]
    kafka = cluster(events=[written(kind(**event).SerializeToString(), 9) for event in events])
    flags = "--proto", save(text, "a.proto"), "--proto-message", "Event"
    stretch(kafka, "--since", "1m", *flags, "--mistakes", path := tmp_path / "a.json")
    assert without_source(json.loads(path.read_text())) == events[1:]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a.xlsx", "end its name in"),
        ("no/a.csv", "no such directory"),
        ("in.csv", "would overwrite"),
    ],
)
def test_a_file_that_cannot_be_written_is_refused(evaluate, tmp_path, name, words):
    done = evaluate("y_true,y_pred\na,b\n", "--mistakes", tmp_path / name, name="in.csv")
    assert (done.code, words in done.stderr) == (2, True)
