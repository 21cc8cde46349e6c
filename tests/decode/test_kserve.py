"""KServe's inference logger, in binary and in structured mode."""

import pytest

from tests.decode.test_decoder import cells
from tests.decode.test_stand_ins import refusals
from tests.fake_kafka import Message
from tests.join.rig import JoinRig, label

SCORES = [[0.125, 0.75, 0.125], [0.5, 0.25, 0.25]]
TENSOR = {"shape": [2, 3], "datatype": "FP32", "data": [*SCORES[0], *SCORES[1]]}


@pytest.fixture(params=["binary", "structured"])
def logged(request):
    def message(body, kind="response", **more):
        kind = f"org.kubeflow.serving.inference.{kind}"
        attributes = {"type": kind, "id": "r1", "inferenceservicename": "iris", **more}
        if request.param == "structured":
            return {"specversion": "1.0", **attributes, "data": body}
        headers = [(f"ce_{key}", text.encode()) for key, text in attributes.items()]
        return Message(body, headers=headers)

    return message


@pytest.mark.parametrize("flag", [None, "id", "@header.ce_id"])
@pytest.mark.parametrize(
    ("body", "truth", "matrix"),
    [
        ({"predictions": [1]}, 1, [[1]]),
        ({"id": "x", "outputs": [{"shape": [2], "data": [1, 0]}]}, [1, 1], [[0, 0], [1, 1]]),
        ({"outputs": [{"shape": [2, 1], "data": [1, 0]}]}, [1, 1], [[0, 0], [1, 1]]),
        ({"predictions": [{"label": 1}, {"label": 0}]}, [1, 1], [[0, 0], [1, 1]]),
        ({"predictions": [1, 0]}, [1, 1, 0], [[0, 0], [0, 0]]),
    ],
)
def test_a_response_meets_its_labels(logged, flag, body, truth, matrix):
    rig = JoinRig(id_field=flag)
    for _ in range(2):
        rig.send(logged({"instances": [[1]]}, "request"), logged(body))
    assert rig.label(label("r1", truth)).report("iris").confusion.tolist() == matrix
    assert rig.rejected == {}


def test_the_id_of_a_v2_body(logged):
    rig = JoinRig(id_field="data.id", labels_id_field="id")
    rig.send(logged({"id": "own", "outputs": [{"data": ["a"]}]}))
    assert cells(rig.label(label("r1", "b"), label("own", "a")), "iris") == {("a", "a"): 1}


@pytest.mark.parametrize(
    ("body", "flag"),
    [
        ({"outputs": [TENSOR]}, None),
        ({"outputs": [TENSOR]}, "outputs.0.data"),
        ({"outputs": [TENSOR | {"data": SCORES}]}, None),
        ({"outputs": [{"shape": [2], "data": [1, 0]}, TENSOR]}, "outputs.1.data"),
        ({"predictions": SCORES}, None),
        ({"predictions": SCORES}, "predictions"),
        ({"predictions": [dict(enumerate(row)) for row in SCORES]}, None),
        ({"predictions": [{"p": row} for row in SCORES]}, "p"),
        (
            {"predictions": [{"class": 1 - n, "p": row} for n, row in enumerate(SCORES)]},
            "predictions.p",
        ),
    ],
)
def test_two_predictions_with_three_scores_each(logged, body, flag):
    rig = JoinRig(score_field=flag).send(logged(body)).label(label("r1", [1, 2]))
    assert cells(rig, "iris") == {("1", "1"): 1, ("2", "0"): 1}
    assert rig.report("iris").log_loss == pytest.approx(0.83698822)  # of 0.75 and 0.25


def test_one_score_for_each_and_a_threshold(logged):
    rig = JoinRig(score_field="predictions", threshold=0.5)
    rig.send(logged({"predictions": [0.75, 0.25]})).label(label("r1", [1, 1]))
    assert cells(rig, "iris") == {("1", "1"): 1, ("1", "0"): 1}


def test_a_tensor_that_is_not_of_its_shape(logged):
    rig = JoinRig().send(logged({"outputs": [TENSOR | {"shape": [2, 4]}]}))
    assert "shape [2, 4] with 6 values" in rig.examples[0].detail


def test_the_transformers_answer_counts(logged):
    raw = logged({"predictions": SCORES[:1]}, component="predictor")
    rig = JoinRig().send(raw, logged({"predictions": ["cat"]}, component="transformer"))
    assert cells(rig.label(label("r1", "cat")), "iris") == {("cat", "cat"): 1}
    assert (rig.ignored, rig.dropped()) == (1, {})


def test_the_transformers_request_is_enough_to_know_of_it(logged):
    rig = JoinRig().send(logged({}, "request", component="transformer"))
    rig.send(logged({"predictions": SCORES[:1]}, component="predictor"))
    rig.send(logged({"predictions": ["cat"]}, component="transformer"))
    assert cells(rig.label(label("r1", "cat")), "iris") == {("cat", "cat"): 1}


def test_a_predictor_that_was_counted_first_is_refused_until_it_hardly_matters(logged):
    rig = JoinRig().send(logged({"predictions": [1]}, component="predictor"))
    rig.send(logged({"predictions": ["cat"]}, component="transformer"))
    assert "--where component=transformer" in refusals(rig)["two_components"]
    later = (
        logged({"predictions": ["cat"]}, component="transformer", id=f"{n}") for n in range(99)
    )
    assert refusals(rig.send(*later)) == {}


@pytest.mark.parametrize(("component", "prediction"), [("predictor", "1"), ("transformer", "cat")])
def test_the_user_may_choose_the_component(logged, component, prediction):
    rig = JoinRig(where=(f"component={component}",))
    rig.send(logged({"predictions": [1]}, component="predictor"))
    rig.send(logged({"predictions": ["cat"]}, component="transformer"))
    assert cells(rig.label(label("r1", "cat")), "iris") == {("cat", prediction): 1}


def test_a_transformer_in_another_namespace_hides_nothing(logged):
    rig = JoinRig(where=("namespace=production",))
    rig.send(logged({"predictions": ["dog"]}, component="transformer", namespace="staging", id="s"))
    rig.send(logged({"predictions": ["cat"]}, component="predictor", namespace="production"))
    assert cells(rig.label(label("r1", "cat")), "iris") == {("cat", "cat"): 1}
    assert refusals(rig) == {}


def test_two_namespaces_are_never_counted_as_one_model(logged):
    messages = [logged({"predictions": [name]}, namespace=name, id=name) for name in "ab"]
    assert "--model-field service" in refusals(JoinRig().send(*messages))["two_components"]
    rig = JoinRig(model_field="service").send(*messages).label(label("a", "a"), label("b", "a"))
    assert (cells(rig, "iris.a"), cells(rig, "iris.b")) == ({("a", "a"): 1}, {("a", "b"): 1})
    assert refusals(rig) == {}


@pytest.mark.parametrize("scores", [[[1, 0]], [{"0": 1, "1": 0}]])
def test_the_batcher_writes_certain_probabilities_as_whole_numbers(logged, scores):
    rig = JoinRig().send(logged({"message": "", "batchId": "b", "predictions": scores}))
    assert (cells(rig.label(label("r1", 1)), "iris"), rig.rejected) == ({("1", "0"): 1}, {})
