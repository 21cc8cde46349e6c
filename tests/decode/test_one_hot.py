"""A one-hot list is one label, wherever it is. The key `exact-labels` turns such guesses off."""

import numpy as np
import pandas as pd
import pytest

from streameval import Evaluator
from tests.decode import debezium
from tests.decode.test_decoder import cells, twice
from tests.decode.test_lists import lines, pairs
from tests.decode.test_stand_ins import refusals, rows
from tests.join.rig import JoinRig, label
from tests.rig import Rig

TRUTHS, PREDICTIONS = np.eye(3, dtype=int)[[0, 1, 2, 2]], np.eye(3, dtype=int)[[2, 1, 2, 2]]
EVENTS = pairs(zip(TRUTHS.tolist(), PREDICTIONS.tolist(), strict=True))
MATRIX = [[0, 0, 1], [0, 1, 0], [0, 0, 2]]


@pytest.mark.parametrize("classes", [(), ("x", "b", "a")])
@pytest.mark.parametrize("form", ["jsonl", "csv", "numpy.csv", "parquet"])
def test_in_a_file(evaluate, tmp_path, form, classes):
    table, path = pd.DataFrame(EVENTS), tmp_path / f"events.{form}"
    if form == "jsonl":
        path.write_text(lines(EVENTS))
    elif form == "parquet":
        table.to_parquet(path)
    else:
        as_arrays = table.map(lambda row: np.array(row, float))
        (table if form == "csv" else as_arrays).to_csv(path, index=False)
    outcome = evaluate(path, *(f"--classes={name}" for name in classes))
    assert (outcome.all["classes"], outcome.all["confusion"]) == (list(classes or "012"), MATRIX)
    assert "one-hot" in str(outcome.report["guessed"])


def test_on_a_topic_and_as_batches_on_request():
    rig = twice(*EVENTS)
    assert (cells(rig), refusals(rig)) == ({("0", "2"): 2, ("1", "1"): 2, ("2", "2"): 4}, {})
    assert twice(*EVENTS, exact_labels=True).report().events == 24


def test_beside_a_plain_prediction_or_probabilities():
    events = {"y_true": [0, 1], "y_pred": "dog"}, {"y_true": [0, 1], "p": [0.75, 0.25]}
    rig = twice(*events, classes=("cat", "dog"), score_field="p")
    assert cells(rig) == {("dog", "dog"): 2, ("dog", "cat"): 2}


def test_in_a_join():
    rig = JoinRig(classes=("a", "b")).send({"id": "r", "y_pred": [0, 1]})
    assert cells(rig.label(label("r", [1, 0]))) == {("a", "b"): 1}


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, list, pd.DataFrame])
def test_in_python(form):
    evaluator = Evaluator()
    evaluator.update_many(form(TRUTHS), form(PREDICTIONS))
    assert evaluator.report().confusion.tolist() == MATRIX


def test_the_columns_of_a_data_frame_name_the_classes():
    evaluator = Evaluator()
    evaluator.update_many(pd.get_dummies(["b", "a"]), ["b", "a"])
    assert (list(evaluator.report().classes), evaluator.report().accuracy) == (["a", "b"], 1)


def test_other_rows_in_a_table_are_no_classes_unless_the_user_says_so(evaluate):
    table = "y_true,y_pred\n" + "[0 1],[0 1]\n[1 1],[0 1]\n" * 20
    refused = evaluate(table)
    assert (refused.code, "--multi-label" in refused.stderr) == (2, True)
    assert evaluate(table, "--config=exact-labels=true").all["classes"] == ["[0 1]", "[1 1]"]


def test_too_few_classes():
    assert "one-hot for 3 classes" in Rig(classes=("a", "b")).send(EVENTS[0]).examples[0].detail


def test_exact_labels_ends_the_refusals_that_name_it():
    values = [debezium.load(name)[0].value for name in ("default", "numeric_bare")]
    for events in (values[:1], values[-1:], pairs([(["a", "b"], ["b", "a"]), (["c"], ["c"])])):
        for is_exact in (False, True):
            rig = Rig(exact_labels=is_exact).send(*events, now=2e9)
            found = [w for w in rig.status(2e9).snapshot.caveats if w.withholds]
            assert ["exact-labels=true" in w.message for w in found] == [True] * (not is_exact)


def test_rows_that_repeat_after_many_clean_ones_are_still_refused():
    rig = Rig().send(*rows("c", range(600))).send(*rows("u", range(300)))
    assert "repeated_rows" in refusals(rig)


def test_a_list_that_looks_one_hot_and_is_too_long_for_a_batch_is_one_reject():
    long, batches = [1] + [0] * 100_000, [{"y_true": [1, 1, 0], "y_pred": [1, 1, 1]}] * 20
    rig = Rig().send({"y_true": long, "y_pred": long}, *batches)
    assert (rig.report().events, rig.rejected) == (60, {"too_large": 1})
