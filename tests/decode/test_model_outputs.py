"""What zero-shot pipelines and language models write. All events are simulated."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.decode.test_guesses import FORMS, joined, run, scored  # noqa: F401
from tests.rig import Rig
from tests.services.registry import avro, record
from tests.tally.rig import ReaderRig, tallied

CLASSES = ["cat", "dog, small", "eel"]
BY_NAME = [
    {"y_true": event["y_true"], "scores": {name: event[name] for name in CLASSES}}
    for event in scored(CLASSES, CLASSES, 60)
]


def zero_shot(nested=False, key="labels"):
    events = []
    for event in BY_NAME:
        ranked = sorted(event["scores"], key=event["scores"].get, reverse=True)
        output = {key: ranked, "scores": [event["scores"][name] for name in ranked]}
        events.append({"y_true": event["y_true"], **({"out": output} if nested else output)})
    return events


@pytest.fixture(scope="module")
def expected():
    return Rig(score_field="scores").send(*BY_NAME).report()


@FORMS
@pytest.mark.parametrize("path", ["scores", "out.scores"])
def test_scores_by_name_in_a_file(run, form, path):  # noqa: F811
    events = zero_shot(nested=path != "scores")
    if form == "csv" and path != "scores":
        events = [event | {"out": json.dumps(event["out"])} for event in events]
    found = run(events, "--score-field", path, form=form).all
    assert found == run(BY_NAME, "--score-field", "scores").all


def test_cells_as_numpy_prints_them(evaluate, expected):
    table = pd.DataFrame(zero_shot())
    table[["labels", "scores"]] = table[["labels", "scores"]].map(lambda cell: str(np.array(cell)))
    found = evaluate(table.to_csv(index=False), "--score-field", "scores").all
    assert found["log_loss"] == pytest.approx(expected.log_loss)


@pytest.mark.parametrize("key", ["labels", "classes"])
@pytest.mark.parametrize("path", ["scores", "out.scores"])
def test_scores_by_name_on_a_topic(expected, path, key):
    events = zero_shot(path != "scores", key)
    both_ways = Rig(score_field=path).send(*events[:20]).send(*events[20:])
    reader = ReaderRig().send(*tallied(events, score_field=path))
    for rig in (both_ways, joined(events, score_field=path), reader):
        assert rig.report().log_loss == pytest.approx(expected.log_loss)
        assert rig.report().accuracy == expected.accuracy


def test_scores_by_name_in_avro(registry, expected):
    labels, scores = ({"type": "array", "items": kind} for kind in ("string", "double"))
    schema = record(y_true="string", out=record("Output", labels=labels, scores=scores))
    prefix = registry.register(schema)
    messages = [prefix + avro(schema, event) for event in zero_shot(nested=True)]
    rig = Rig(schema_registry=registry.url, score_field="out.scores")
    assert rig.send(*messages[:20]).send(*messages[20:]).report().log_loss == pytest.approx(
        expected.log_loss
    )


@pytest.mark.parametrize("settings", [{}, {"multi_label": True, "threshold": 0.5}], ids=str)
def test_the_names_are_no_truth_and_no_batch(settings):
    events = [{key: event[key] for key in ("labels", "scores")} for event in zero_shot()]
    rig = Rig(score_field="scores", allow_unlabelled=True, **settings)
    model = rig.send(*events[:20]).send(*events[20:]).snapshot().models["events"]
    assert (model.predicted, model.evaluated, rig.rejected) == (60, 0, {})


@FORMS
def test_a_file_with_names_and_no_truth_is_refused(run, form):  # noqa: F811
    events = [{key: event[key] for key in ("labels", "scores")} for event in zero_shot()]
    assert run(events, "--score-field", "scores", form=form).code == 2


def test_labels_may_still_be_a_batch_of_truths():
    batch = {"labels": ["b", "a"], "predictions": ["b", "b"], "scores": [0.8, 0.6]}
    rig = Rig(score_field="scores", positive="b").send(batch).send(batch)
    assert (rig.report().events, rig.report().roc_auc) == (4, 1)
    numbers = {"labels": [1, 0], "scores": [0.8, 0.6]}
    assert Rig(score_field="scores", threshold=0.7).send(numbers).report().events == 2
    named = {"truth_field": "labels", "score_field": "scores", "positive": "b", "threshold": 0.7}
    assert Rig(**named).send({"labels": ["b", "a"], "scores": [0.8, 0.6]}).report().events == 2


def test_a_batch_shares_its_names():
    batch = {"y_true": ["a", "b", "a"], "labels": ["b", "a"], "scores": [[0, 1], [1, 0], [0, 1]]}
    assert Rig(score_field="scores").send(batch).report().accuracy == 1


ANSWERS = [
    '{"label": "a"}',
    '```json\n{"label": "a"}\n```',
    '```\n{\n  "label": "a"\n}\n```\n',
    'Sure! Here it is:\n\n```JSON\n{"label": "a"}\n```\nAnything else?',
    '```json {"label": "a"}',
    '{"label": "a", "why": "it has ```code```"}',
]


@FORMS
def test_an_answer_in_a_fence(run, form):  # noqa: F811
    events = [{"y_true": "a", "response": answer} for answer in ANSWERS]
    found = run(events, "--prediction-field", "response.label", form=form).all
    assert (found["events"], found["accuracy"]) == (len(ANSWERS), 1)


def test_fences_on_a_topic():
    events = [{"y_true": "a", "response": answer} for answer in ANSWERS]
    rig = Rig(prediction_field="response.label").send(*events[1:3]).send(*events)
    assert (rig.report().events, rig.report().accuracy) == (8, 1)
    two = '```json\n{"label": "a"}\n```\nor else\n```json\n{"label": "b"}\n```'
    assert rig.send({"y_true": "a", "response": two}).report().accuracy == 8 / 9
