"""`streameval sample`, and `evaluate` and `send` on what it writes. All events are simulated."""

import json
from functools import partial

import numpy as np
import pandas
import pytest
from sklearn.metrics import accuracy_score

from streameval.runtime.replay import evaluation
from streameval.runtime.replay.topics.topics import TopicReplay
from tests.fake_kafka import NOW, FakeClock
from tests.runtime.replay.topics.clusters import cluster
from tests.sampling import rare_class
from tests.services.program import call

SIZE = 2000
RARE = pandas.DataFrame(rare_class(SIZE)).assign(id=range(SIZE), ts=NOW - SIZE + np.arange(SIZE))
TRUTH, SCORE = RARE.pop("y_true").to_numpy(), RARE.pop("score")


@pytest.fixture
def sample(tmp_path):
    """Runs the command on a data frame, and gives what it has said and written."""

    def run(frame, *flags, name="in.csv", size=100, stdin=None):
        if name.endswith("csv"):
            frame.to_csv(tmp_path / name, index=False)
        else:
            frame.to_json(tmp_path / name, orient="records", lines=True, double_precision=15)
        flags = "--size", size, "--seed", 1, "--output", tmp_path / "out.csv", *flags
        done = call("sample", *([] if stdin else [tmp_path / name]), *flags, input=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout, pandas.read_csv(tmp_path / "out.csv")

    return run


def test_a_score_is_found_and_understood_however_it_is_written(sample):
    said, first = sample(RARE.assign(score=SCORE))
    assert "100 of 2,000" in said
    assert "rare class's recall, by the field 'score'" in said
    assert first.y_pred.mean() > 5 * RARE.y_pred.mean()
    assert (first.id.is_unique, first.id.is_monotonic_increasing) == (True, False)
    assert first.y_true.isna().all()
    assert first[list(RARE)].values.tolist() == RARE.iloc[first.id].values.tolist()
    for name, columns in (
        ("in.csv", {"probability": 1 - SCORE}),
        ("in.csv", {"confidence": np.maximum(SCORE, 1 - SCORE)}),
        ("in.csv", {"p_0": 1 - SCORE, "p_1": SCORE}),
        ("in.jsonl", {"probabilities": [[1 - p, p] for p in SCORE]}),
        ("in.jsonl", {"output": [{"confidence": max(p, 1 - p)} for p in SCORE]}),
    ):
        rows = sample(RARE.assign(**columns), name=name, size=SIZE // 4)[1]
        assert rows.sample_weight.corr(SCORE[rows.id].reset_index(drop=True), "spearman") < -0.9
    piped = sample(RARE, stdin=RARE.assign(score=SCORE).to_csv(index=False))[1]
    assert piped.equals(first)


@pytest.mark.parametrize("columns", [{}, {"score": 100 * SCORE}])
def test_without_a_probability_it_goes_by_class(sample, columns):
    said, rows = sample(RARE.assign(**columns))
    assert "rarely predicted classes" in said
    weights = rows.groupby("y_pred").sample_weight.unique()
    assert weights[0].item() > 5 * weights[1].item()


def test_a_partly_filled_spreadsheet_needs_no_flags(sample, evaluate):
    frame = RARE.rename(columns={"y_pred": "guess"}).assign(label=None, y_pred="x", score=SCORE)
    rows = sample(frame, "--prediction-field", "guess", size=300)[1]
    assert ("label" in rows, set(rows.original_y_pred)) == (False, {"x"})
    rows["y_true"] = pandas.Series(TRUTH[rows.id[:120]], dtype="Int64")
    saved = rows.to_csv(index=False, sep=";", decimal=",", float_format="%.9g")
    done, filled = evaluate(saved.encode("utf-8-sig")), rows[:120]
    wanted = accuracy_score(TRUTH[filled.id], filled.guess, sample_weight=filled.sample_weight)
    assert (done.all["events"], done.all["accuracy"]) == (120, pytest.approx(wanted))
    assert done.model["alarms"] == []


def test_models_versions_and_weights_are_kept(sample, evaluate):
    frame = RARE[:60].assign(name=["a", "b"] * 30, v=[1, 1, 2] * 20, sample_weight=3, other=0)
    flags = "--model-field", "name", "--version-field", "v", "--challenger-field", "other"
    said, rows = sample(frame, *flags)
    assert ("60 of 60" in said, set(rows.sample_weight)) == (True, {3})
    report = evaluate(rows.assign(y_true=rows.y_pred).to_csv(index=False)).report
    assert sorted(report["models"]) == ["a@1", "a@2", "b@1", "b@2"]


def test_only_predictions_without_a_label_are_drawn(sample, save):
    labels = save("id,label\n" + "".join(f"{n},0\n" for n in range(30)), "labels.csv")
    assert sorted(sample(RARE[:50], "--labels", labels)[1].id) == list(range(30, 50))
    frame = RARE[:50].assign(actual=["0"] * 30 + [""] * 20)
    assert sorted(sample(frame)[1].id) == list(range(30, 50))


def test_tags_are_not_written_where_empty_is_a_set(save, evaluate, tmp_path):
    file = save('{"y_pred": ["a", "b"]}\n{"y_pred": ["a"]}\n' * 10, "in.jsonl")
    run = partial(call, "sample", file, "--multi-label", "--size", 5, "--output")
    assert "empty set of tags" in run(tmp_path / "out.csv").stderr
    assert "uniformly" in run(tmp_path / "out.jsonl").stdout
    filled = (tmp_path / "out.jsonl").read_text().replace("null", '["a"]', 3)
    assert evaluate(filled, "--multi-label", name="filled.jsonl").all["events"] == 3


@pytest.mark.parametrize(
    ("output", "words"),
    [("a.csv", "every prediction has a label"), ("in.csv", "overwrite"), ("a.txt", "end its name")],
)
def test_refusals(save, tmp_path, output, words):
    file = save("y_true,y_pred\na,a\n", "in.csv")
    done = call("sample", file, "--size", 1, "--output", tmp_path / output)
    assert (done.returncode, words in done.stderr) == (2, True)


@pytest.fixture
def of_topics(monkeypatch, tmp_path):
    def run(kafka, *flags):
        kafka.clock = FakeClock()
        topics = partial(TopicReplay, connect=lambda _: kafka, clock=kafka.clock)
        monkeypatch.setattr(evaluation, "TopicReplay", topics)
        where = "--brokers", "fake", "--topic", "events", "--since", "1h"
        done = call("sample", *where, *flags, "--size", 40, "--seed", 1, "-o", tmp_path / "a.json")
        assert done.returncode == 0, done.stderr
        return json.loads((tmp_path / "a.json").read_text())

    return run


EVENTS = RARE.assign(score=SCORE, partition=RARE.id % 2)[:200].to_dict("records")


def test_a_topic_with_late_labels(of_topics):
    labels = [{"id": n, "y_true": 0, "ts": NOW - 10} for n in range(100)]
    kafkas = (cluster(2, batch, events=EVENTS, labels=labels) for batch in (7, 500))
    rows, again = (of_topics(kafka, "--labels-topic", "labels") for kafka in kafkas)
    assert (len(rows), rows) == (40, again)
    assert min(row["id"] for row in rows) >= 100
    assert all(row.items() >= EVENTS[row["id"]].items() for row in rows)


def test_the_partition_that_comes_first_changes_nothing(of_topics):
    backwards = cluster(2, events=EVENTS)
    backwards.serve = lambda waiting: {waiting[-1]: 7}
    assert of_topics(backwards) == of_topics(cluster(2, events=EVENTS))


def test_each_topic_is_named_as_a_model(of_topics):
    rows = of_topics(cluster(2, events=EVENTS, other=EVENTS), "--topic", "other")
    assert {row["model"] for row in rows} == {"events", "other"}


def test_the_service_gives_the_same_metrics(sample, evaluate, save, kafka, service):
    rows = sample(RARE.assign(score=SCORE), size=300)[1]
    rows["y_true"] = pandas.Series(TRUTH[rows.id[:200]], dtype="Int64")
    file, topic = save(rows.to_csv(index=False), "filled.csv"), kafka.create()
    assert call("send", file, "--brokers", kafka.address, "--topic", topic).returncode == 0
    served, wanted = service(topic, "--start", "earliest").counted(topic, 200), evaluate(file).all
    for key in ("accuracy", "accuracy_lower_bound", "accuracy_upper_bound", "mcc"):
        assert served[key] == pytest.approx(wanted[key])
    assert served["per_class"]["1"] == pytest.approx(wanted["per_class"]["1"])
