"""Scores in the forms that people have them."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from streameval import Evaluator
from tests.rig import Rig

NAMES = ["cat", "dog", "fox"]


@pytest.fixture(scope="module")
def iris():
    """Truths and predictions of 1, 2 and 3, in no order, and their probabilities."""
    inputs, truth = load_iris(return_X_y=True)
    inputs, truth = inputs[::-1, :2], truth[::-1] + 1
    model = LogisticRegression().fit(inputs, truth)
    return truth, model.predict(inputs), model.predict_proba(inputs)


def test_a_bad_score_costs_only_itself(evaluate):
    table = "y_true,y_pred,s\n" + "1,1,1.00001\n0,0,NA\n0,0,0.5\n" * 50 + "1,1,7\n"
    done = evaluate(table, "--score-field", "s")
    assert (done.all["events"], done.rejects) == (151, [])
    assert done.all["brier_score"] == pytest.approx(0.25 / 2)


def test_a_data_frame_is_read_by_name(iris):
    truth, made, scores = iris
    names, evaluator = np.array(["", *"abc"]), Evaluator()
    frame = pd.DataFrame(scores, columns=list("abc"))[list("cab")]
    evaluator.update_many(names[truth], names[made], score=frame)
    assert evaluator.report().to_dict()["log_loss"] == pytest.approx(log_loss(truth, scores))


def test_a_matrix_has_the_sorted_labels_or_asks_for_classes(iris):
    truth, made, scores = iris
    evaluator = Evaluator()
    with pytest.raises(ValueError, match="classes="):
        evaluator.update_many([3], [3], score=scores[:1])
    evaluator.update_many(truth[1:], made[1:], score=scores[1:])
    evaluator.update_many(truth[:1], made[:1], score=scores[:1])
    assert evaluator.report().to_dict()["log_loss"] == pytest.approx(log_loss(truth, scores))


def test_a_column_for_each_class(evaluate, save, iris):
    truth, made, scores = iris
    names, expected = np.array(["", *NAMES]), pytest.approx(log_loss(truth, scores))
    table = pd.DataFrame(scores, columns=[f"p_{name}" for name in NAMES])
    table = table.assign(y_true=names[truth], y_pred=names[made])
    files = {
        "e.csv": table.to_csv(index=False),
        "e.jsonl": table.to_json(orient="records", lines=True, double_precision=15),
        "e.parquet": table.to_parquet(),
    }
    for name, content in files.items():
        done = evaluate(content, "--score-field", "p_{class}", name=name)
        assert (done.all["log_loss"], done.report["warnings"]) == (expected, [])
    rig = Rig(score_field="p_{class}").send(*table.to_dict("records"))
    assert rig.report().to_dict()["log_loss"] == expected


@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        lambda row: str(row.tolist()),
        lambda row: str(tuple(row.tolist())),
        lambda row: str(dict(zip(NAMES, row.tolist(), strict=True))),
        lambda row: str(dict(zip(NAMES, row, strict=True))),
    ],
)
def test_as_python_and_numpy_print_them(evaluate, iris, spell):
    truth, made, scores = iris
    names = np.array(["", *NAMES])
    table = pd.DataFrame({"y_true": names[truth], "y_pred": names[made], "s": map(spell, scores)})
    done = evaluate(table.to_csv(index=False), "--score-field", "s", "--classes", ",".join(NAMES))
    assert done.all["log_loss"] == pytest.approx(log_loss(truth, scores), rel=1e-5)


def test_json_in_a_string_or_encoded_twice(evaluate):
    inside = {"y_true": "a", "out": json.dumps({"label": "a"})}
    for event in inside, json.dumps(inside):
        text = (json.dumps(event) + "\n") * 3
        done = evaluate(text, "--prediction-field", "out.label", name="e.jsonl")
        assert (done.all["events"], done.all["accuracy"]) == (3, 1)
        rig = Rig(prediction_field="out.label").send(json.dumps(event).encode())
        assert rig.report().accuracy == 1
    table = pd.DataFrame([inside]).to_csv(index=False)
    assert evaluate(table, "--prediction-field", "out.label").all["accuracy"] == 1


@pytest.mark.parametrize(
    "spell",
    [
        lambda score: [score],
        lambda score: [[score]],
        lambda score: f"[{score}]",
        lambda score: repr(np.array([[score]], np.float32)),
        lambda score: f"tensor([{score}], grad_fn=<SigmoidBackward0>)",
    ],
)
def test_one_column_is_the_positive_class(evaluate, spell):
    truth, scores = [1, 0, 1, 1], list(map(spell, [0.97, 0.25, 0.5, 0.125]))
    events = [{"y_true": t, "s": s} for t, s in zip(truth, scores, strict=True)]
    flags, evaluator = ("--score-field", "s", "--threshold", "0.5"), Evaluator(threshold=0.5)
    evaluator.update_many(truth, score=scores)
    windows = [
        evaluate(pd.DataFrame(events).to_csv(index=False), *flags).all,
        evaluate(pd.DataFrame(events).to_parquet(), *flags, name="e.parquet").all,
        Rig(score_field="s", threshold=0.5).send(*events * 50).report().to_dict(),
        evaluator.report().to_dict(),
    ]
    assert {(window["accuracy"], round(window["roc_auc"], 3)) for window in windows} == {
        (0.75, 0.667)
    }


def test_one_column_of_an_array_or_of_a_batch():
    truth, scores = [1, 0, 1], np.array([[0.97], [0.25], [0.125]])
    evaluator = Evaluator(threshold=0.5)
    for form in (scores, list(scores), pd.DataFrame(scores, columns=["p"])):
        evaluator.update_many(truth, score=form)
    for label, row in zip(truth, scores, strict=True):
        evaluator.update(label, score=row)
    rig = Rig(score_field="s", threshold=0.5).send({"y_true": truth, "s": scores.tolist()})
    for report, events in (evaluator.report(), 12), (rig.report(), 3):
        assert (report.events, report.log_loss) == (events, pytest.approx(log_loss(truth, scores)))


def test_a_32_bit_score_reaches_its_own_threshold(evaluate):
    scores = np.array([0.7, np.nextafter(np.float32(0.7), np.float32(0))], np.float32)
    table, flags = pd.DataFrame({"y_true": [1, 0], "s": scores}), ("--score-field", "s")
    assert (
        evaluate(table.to_parquet(), *flags, "--threshold", 0.7, name="e.parquet").all["accuracy"]
        == 1
    )
    printed = "y_true,s\n1,0.699999988079071\n1,0.6999999881\n0,0.69999999999\n"
    assert evaluate(printed, *flags, "--threshold", 0.7).all["accuracy"] == 1
    evaluator = Evaluator(threshold=0.7)
    evaluator.update_many([1, 0], score=scores)
    evaluator.update(1, score=scores[0])
    assert evaluator.report().accuracy == 1
    rig = Rig(score_field="s", threshold=0.7).send({"y_true": 1, "s": float(scores[0])})
    assert rig.report().accuracy == 1


@pytest.mark.parametrize(
    "spell",
    [
        lambda row: {"type": 1, "values": row},
        lambda row: {"type": 1, "size": None, "indices": None, "values": row},
        lambda row: {
            "type": 0,
            "size": 3,
            "indices": np.flatnonzero(row).tolist(),
            "values": [score for score in row if score],
        },
        lambda row: [{"key": str(n), "value": score} for n, score in enumerate(row)][::-1],
        lambda row: [{"Name": str(n), "Score": score} for n, score in enumerate(row)],
        lambda row: [[{"label": str(n), "score": score} for n, score in enumerate(row)]],
        lambda row: [row],
    ],
)
def test_spark_vectors_and_lists_of_entries(evaluate, spell):
    truth, rows = [0, 2, 1], [[0.75, 0.0, 0.25], [0.0, 0.5, 0.5], [0.25, 0.625, 0.125]]
    events = [{"y_true": t, "s": spell(row)} for t, row in zip(truth, rows, strict=True)]
    table, evaluator = pd.DataFrame(events), Evaluator()
    evaluator.update_many(truth, score=table.s)
    windows = [
        evaluate(table.to_parquet(), "--score-field", "s", name="e.parquet").all,
        evaluate(table.to_csv(index=False), "--score-field", "s").all,
        Rig(score_field="s").send(*events * 50).report().to_dict(),
        evaluator.report().to_dict(),
    ]
    assert [window["log_loss"] for window in windows] == pytest.approx([log_loss(truth, rows)] * 4)
