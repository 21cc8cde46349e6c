"""Fairness between a segment's values, against Fairlearn. All events are simulated."""

import csv
import io
import json
import math
import pickle

import fairlearn.metrics
import numpy as np
import pandas as pd
import pytest

from streameval import Evaluator
from streameval.metrics.fairness import FAIRNESS_METRICS
from tests.rig import NOW, Rig

PARITY = ["demographic_parity_ratio", "demographic_parity_difference"]
ODDS = ["equal_opportunity_difference", "equalized_odds_difference"]


def people(size=900, seed=0, values=("f", "m", "x")):
    """The later a value is, the more often the model says 1 for it."""
    rng = np.random.default_rng(seed)
    group = rng.integers(len(values), size=size)
    truth = rng.integers(2, size=size)
    prediction = rng.random(size) < 0.1 + 0.5 * truth + 0.3 * group / len(values)
    columns = {"y_true": truth, "y_pred": prediction.astype(int), "sex": np.array(values)[group]}
    return pd.DataFrame(columns | {"w": rng.lognormal(size=size) / 1000})


def oracle(frame, names=FAIRNESS_METRICS, weighted=False, positive=1):
    sides = (frame.y_true == positive).astype(int), (frame.y_pred == positive).astype(int)
    more = {"sensitive_features": frame.sex, "sample_weight": frame.w if weighted else None}
    return pytest.approx({name: getattr(fairlearn.metrics, name)(*sides, **more) for name in names})


def figures(fairness, names=FAIRNESS_METRICS):
    return {name: fairness[name] for name in names}


def report_of(frame, weighted=False, window="all", **settings):
    evaluator = Evaluator(segments=["sex"], drift=False, **settings)
    weight = frame.w if weighted else None
    evaluator.update_many(frame.y_true, frame.y_pred, segments={"sex": frame.sex}, weight=weight)
    return evaluator.report(window)


def fairness_of(frame, **settings):
    return report_of(frame, **settings).to_dict()["fairness"]["sex"]


@pytest.fixture
def run(evaluate):
    def run(frame, *flags, **more):
        return evaluate(frame.to_csv(index=False), "--segment", "sex", "--no-drift", *flags, **more)

    return run


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_equals_fairlearn(run, seed, weighted):
    frame = people(seed=seed, values=list("abcd"[: seed + 2]))
    in_file = run(frame, *["--weight-field", "w"] * weighted).all["fairness"]["sex"]
    expected = oracle(frame, weighted=weighted)
    assert figures(in_file) == expected
    assert figures(fairness_of(frame, weighted=weighted)) == expected
    assert (in_file["left_out"], in_file["partly_left_out"]) == ([], [])


def test_names_the_two_values_that_set_each_figure():
    # By value: the true positives of 20 positives, and the false positives of 20 negatives.
    found = {"a": (10, 0), "b": (14, 12), "c": (18, 2)}
    rows = [
        (truth, int(number < hits), value)
        for value, by_truth in found.items()
        for truth, hits in zip((1, 0), by_truth, strict=True)
        for number in range(20)
    ]
    fairness = report_of(pd.DataFrame(rows, columns=["y_true", "y_pred", "sex"])).fairness["sex"]
    assert [tuple(gap.values()) for gap in fairness.to_dict()["set_by"].values()] == [
        ("selection_rate", "a", 0.25, "b", 0.65),
        ("selection_rate", "a", 0.25, "b", 0.65),
        ("true_positive_rate", "a", 0.5, "c", 0.9),
        ("false_positive_rate", "a", 0, "b", 0.6),
    ]
    assert pickle.loads(pickle.dumps(fairness)).equalized_odds_difference == 0.6


def test_values_are_left_out_by_their_events_and_not_their_weights():
    kept = pd.concat([people(), people(30, 1, ["thirty"])])
    rare, unknown = people(29, 2, ["rare"]).assign(w=1000, y_pred=1), people(99).assign(sex=None)
    fairness = fairness_of(pd.concat([kept, rare, unknown.assign(y_pred=0)]), weighted=True)
    assert figures(fairness) == oracle(kept, weighted=True)
    assert fairness["left_out"] == ["__missing__", "rare"]


def test_a_value_without_positives_has_no_true_positive_rate():
    """Fairlearn takes that rate for 0, and so finds the widest gap there is in a perfect model."""
    frame = pd.concat([people(), people(50, 1, ["none"]).assign(y_true=0)])
    fairness = fairness_of(frame)
    assert figures(fairness, PARITY) == oracle(frame, PARITY)
    assert figures(fairness, ODDS[:1]) == oracle(people(), ODDS[:1])
    assert fairness["partly_left_out"] == ["none"]
    perfect = fairness_of(frame.assign(y_pred=frame.y_true))
    assert figures(perfect, ODDS) == dict.fromkeys(ODDS, 0)


def test_what_cannot_be_compared_is_undefined():
    alone = fairness_of(people(values=["f"]))
    assert figures(alone) == alone["set_by"] == dict.fromkeys(FAIRNESS_METRICS)
    none_selected = fairness_of(people().assign(y_pred=0))
    assert list(figures(none_selected).values()) == [None, 0, 0, 0]
    empty = Evaluator(segments=["sex"], classes=[0, 1]).report().fairness["sex"]
    assert math.isnan(empty.demographic_parity_ratio)


@pytest.mark.parametrize(
    ("names", "settings", "positive"),
    [
        ((False, True), {}, "1"),
        (("no", "yes"), {}, "yes"),
        ((-1, 1), {}, "1"),
        (("ok", "Fraud"), {"positive": "fraud"}, "Fraud"),
        ((1, 0), {"positive": 0}, "0"),
    ],
)
def test_the_positive_class(names, settings, positive):
    frame, renamed = people(), dict(enumerate(names))
    spelled = frame.assign(y_true=frame.y_true.map(renamed), y_pred=frame.y_pred.map(renamed))
    fairness = fairness_of(spelled, **settings)
    assert (figures(fairness), fairness["positive"]) == (figures(fairness_of(frame)), positive)


def test_a_model_without_a_positive_class_or_segments_has_none(evaluate, run):
    frame = people()
    three = frame.assign(y_true=frame.y_true + frame.index % 2, y_pred=frame.y_pred + 1)
    words = frame.replace({"y_true": {0: "cat", 1: "dog"}, "y_pred": {0: "cat", 1: "dog"}})
    assert report_of(three).fairness == report_of(words).fairness == {}
    assert report_of(words, positive="bird").fairness == {}
    assert report_of(words, positive="dog", multi_label=True).fairness == {}
    assert "fairness" not in evaluate(frame.to_csv(index=False)).all
    by_value = run(frame, "--every", "300").model
    assert "fairness" not in by_value["segments"]["sex"]["f"]["windows"]["all"]
    assert "fairness" not in by_value["periods"][0]
    assert figures(fairness_of(three, positive=2)) == oracle(three, positive=2)


def test_abstentions_and_stray_labels_are_not_positive(run):
    frame = people().astype({"y_true": object, "y_pred": object})
    frame.loc[frame.index[frame.sex == "f"][:60], "y_pred"] = None
    frame.loc[:2, "y_true"] = 7
    assert figures(run(frame).all["fairness"]["sex"]) == oracle(frame)


def sampled():
    """All flagged events get a label, and a fifth of the others, which weigh five times as much."""
    frame = people(3000).reset_index(names="id")
    frame["w"] = np.where(frame.y_pred == 1, 1, 5)
    return frame, frame[(frame.y_pred == 1) | (frame.id % 5 == 0)]


@pytest.mark.parametrize("is_join", [False, True])
def test_parity_goes_by_all_predictions_and_the_odds_by_the_weighted_labels(run, save, is_join):
    frame, labelled = sampled()
    if is_join:
        labels = save(labelled[["id", "y_true"]].to_csv(index=False), "labels.csv")
        outcome = run(frame.drop(columns="y_true"), "--labels", labels, "--weight-field", "w")
    else:
        blanked = frame.assign(y_true=labelled.y_true.astype("Int64"))
        outcome = run(blanked, "--allow-unlabelled", "--weight-field", "w")
    fairness = outcome.all["fairness"]["sex"]
    assert figures(fairness, PARITY) == oracle(frame, PARITY)
    assert figures(fairness, ODDS) == oracle(labelled, ODDS, weighted=True)


def test_weights_count_for_parity_if_every_prediction_has_a_label(run):
    fairness = run(people(), "--allow-unlabelled", "--weight-field", "w").all["fairness"]["sex"]
    assert figures(fairness) == oracle(people(), weighted=True)


def test_a_segment_that_comes_with_the_labels(run, save):
    frame, labelled = sampled()
    labels = save(labelled[["id", "y_true", "sex", "w"]].to_csv(index=False), "labels.csv")
    outcome = run(frame[["id", "y_pred"]], "--labels", labels, "--weight-field", "w")
    assert figures(outcome.all["fairness"]["sex"]) == oracle(labelled, weighted=True)


def test_the_service_has_parity_before_any_label_and_after_a_restart(tmp_path):
    frame = people(300)
    settings = {"segment": ("sex",), "allow_unlabelled": True, "window": ("5m", "100")}
    with Rig(tmp_path, **settings) as rig:
        rig.send(*frame[["y_pred", "sex"]].to_dict("records"))
        rig.save()
    with Rig(tmp_path, rig.kafka, **settings) as rig:
        windows = rig.document()["models"]["events"]["windows"]
        text = rig.text()
    fairness = windows["5m"]["fairness"]["sex"]
    assert figures(fairness, PARITY) == oracle(frame, PARITY)
    assert figures(fairness, ODDS) == dict.fromkeys(ODDS)
    assert fairness["partly_left_out"] == ["f", "m", "x"]
    assert figures(windows["last_100"]["fairness"]["sex"]) == dict.fromkeys(FAIRNESS_METRICS)
    labels = '{model="events",window="5m",segment="sex"}'
    assert f"streameval_{PARITY[0]}{labels} {fairness[PARITY[0]]}\n" in text
    assert f"streameval_{ODDS[0]}{labels} NaN\n" in text


def test_withheld_numbers_have_no_figures_and_no_series():
    frame = people(300)
    with Rig(segment=("sex",), positive="1") as rig:
        rig.send(*frame.assign(y_pred=frame.y_pred.map({0: "a", 1: "b"})).to_dict("records"))
        assert rig.snapshot(NOW).refusals
        fairness = rig.document()["models"]["events"]["windows"]["all"]["fairness"]["sex"]
        assert figures(fairness) == dict.fromkeys(FAIRNESS_METRICS)
        assert "parity" not in rig.text()


def test_a_window_that_keeps_no_classes_by_segment_is_undefined():
    frame = pd.concat([people(), people(120).assign(y_true=range(120), y_pred=range(120))])
    assert figures(fairness_of(frame, positive=1)) == oracle(frame)
    assert figures(fairness_of(frame, positive=1, window="5m")) == dict.fromkeys(FAIRNESS_METRICS)


def test_more_values_than_one_stack_holds():
    frame = pd.concat([people(values=["a", "z"]), people(7000).assign(sex=np.arange(7000))])
    fairness = fairness_of(frame, max_segment_values=10_000, windows=[])
    assert figures(fairness) == figures(fairness_of(people(values=["a", "z"])))
    assert len(fairness["left_out"]) == 7000


def test_csv_notebook_and_baseline(run, save):
    outcome = run(people())
    fairness = figures(outcome.all["fairness"]["sex"])
    rows = list(csv.DictReader(io.StringIO(run(people(), form="csv").stdout)))
    (whole,) = (r for r in rows if (r["window"], r["segment"], r["class"]) == ("all", "", ""))
    assert {name: float(whole[f"{name}:sex"]) for name in fairness} == fairness
    assert all(None not in row and None not in row.values() for row in rows)
    assert "demographic_parity_ratio" in report_of(people())._repr_html_()
    Evaluator(baseline=save(json.dumps(outcome.report), "baseline.json"))
    Evaluator(baseline=report_of(people()))


def test_gates(run):
    frame = pd.DataFrame({"sex": ["f"] * 40 + ["m"] * 40, "y_true": [0, 1] * 40})
    frame["y_pred"] = np.where(frame.index < 20, 0, frame.y_true)
    gates = ["--fail-under", f"{PARITY[0]}:sex=0.8", "--fail-over", f"{ODDS[1]}:sex=0.1"]
    outcome = run(frame, *gates)
    assert (outcome.code, outcome.stderr.splitlines()) == (
        1,
        [
            "FAILED: model 'default': demographic_parity_ratio by 'sex' is 0.5, under 0.8: "
            "the selection rate is 0.25 for 'f', and 0.5 for 'm'",
            "FAILED: model 'default': equalized_odds_difference by 'sex' is 0.5, over 0.1: "
            "the true positive rate is 0.5 for 'f', and 1 for 'm'",
        ],
    )
    assert run(frame.assign(y_pred=frame.y_true), *gates).code == 0


@pytest.mark.parametrize(
    ("frame", "flags", "segment", "code", "text"),
    [
        (people(), [], ":age", 2, "'age', which isn't kept; add it with --segment, or use 'sex'"),
        (people(), [], "", 2, "say for which segment"),
        (people(40), [], ":sex", 1, "is undefined for these events; it needs two values with 30"),
        (people().replace({0: "a", 1: "b"}), [], ":sex", 1, "needs a positive class"),
        (people(), ["--multi-label"], ":sex", 1, "isn't measured for a multi-label model"),
        (people(), ["--max-segment-values", "1"], ":sex", 1, "raise --max-segment-values"),
    ],
)
def test_a_gate_that_proves_nothing_does_not_pass(run, frame, flags, segment, code, text):
    outcome = run(frame, *flags, "--fail-under", f"{PARITY[0]}{segment}=0.01")
    assert (outcome.code, text in outcome.stderr) == (code, True), outcome.stderr
