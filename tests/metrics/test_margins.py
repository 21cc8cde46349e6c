"""Simulated scores that are no probabilities: logits, margins, percentages and stray values."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

from streameval import Evaluator
from streameval.metrics.bins import MARGIN_BINS
from tests.fake_kafka import NOW
from tests.join.rig import JoinRig, label, prediction
from tests.oracle import close
from tests.rig import Rig
from tests.tally.rig import ReaderRig, tallied

OF_PROBABILITIES = (
    *("log_loss", "brier_score", "calibration_error", "estimated_accuracy"),
    *("reliability_curve", "confidence_bins"),
)
RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.integers(0, 2, 1000)
LOGITS = RANDOM.normal(2 * TRUTH - 1, 2)
MADE = (LOGITS >= 0).astype(int)
UNITS = {
    "logits": LOGITS,
    "percentages": 100 * expit(LOGITS),
    "whole percentages": (100 * expit(LOGITS)).round(),
    "large margins": 1e12 * LOGITS,
    "credit scores": 600 + 30 * LOGITS,
    "log-probabilities": np.log(expit(LOGITS)),
    "a linear model's": 0.5 + LOGITS / 9,
}


def events_of(scores, truth=TRUTH, made=MADE):
    columns = (np.asarray(each).tolist() for each in (truth, made))
    scores = scores.tolist() if isinstance(scores, np.ndarray) else scores
    return [{"y_true": t, "y_pred": p, "s": s} for t, p, s in zip(*columns, scores, strict=True)]


def shown(window):
    return [name for name in OF_PROBABILITIES if window[name] is not None]


def doubts(rig, now=NOW):
    return [(each.code, each.withholds) for each in rig.status(now).snapshot.caveats]


def test_two_that_look_like_probabilities_are_margins_too(evaluate, tmp_path):
    events = events_of([-3, 0.6, 0.4, 3], [0, 0, 1, 1], [0, 1, 0, 1])
    settings = {"score_field": "s", "window": ("5m",)}
    windows = [evaluate(pd.DataFrame(events).to_csv(index=False), "--score-field", "s").all]
    for order in (events, events[1:] + events[:1], events[::-1]):
        rig, reader = Rig(score_field="s", window=("5m", "4")), ReaderRig(**settings)
        for event in order:
            rig.send(event)
            reader.send(*tallied([event], **settings))
        windows += [rig.report(window=name).to_dict() for name in ("all", "5m", "last_4")]
        windows += [reader.report(window=name).to_dict() for name in ("all", "5m")]
        assert doubts(rig) == doubts(reader) == []
    with JoinRig(tmp_path, score_field="s", window=("5m", "4")) as rig:
        rig.send(*(prediction(n, each["y_pred"], s=each["s"]) for n, each in enumerate(events)))
        assert shown(rig.report().to_dict()) == []
        rig.label(label(0, 0), label(1, 0))
    with JoinRig(tmp_path, score_field="s", window=("5m", "4")) as rig:
        rig.label(label(2, 1), label(3, 1))
        windows += [rig.report(window=name).to_dict() for name in ("all", "5m", "last_4")]
        assert not rig.scrape().find("log_loss")
    for window in windows:
        assert (window["roc_auc"], window["average_precision"]) == (0.75, close(5 / 6))
        assert window["best_f1_threshold"] == pytest.approx(0.4, abs=0.003)
        assert shown(window) == []


@pytest.mark.parametrize("unit", UNITS)
def test_any_unit_ranks_as_in_scikit_learn(unit):
    scores, weight = UNITS[unit], np.random.default_rng(1).random(1000)
    evaluator = Evaluator([1000], segments="half", at_fpr=0.1)
    for part in np.array_split(scores.argsort(), 7):
        halves = {"half": part % 2}
        evaluator.update_many(
            TRUTH[part], MADE[part], score=scores[part], weight=weight[part], segments=halves
        )
    both, how = (TRUTH, scores), {"sample_weight": weight}
    for report in (evaluator.report(), evaluator.report(1000)):
        assert report.roc_auc == pytest.approx(metrics.roc_auc_score(*both, **how), abs=0.001)
        precision = metrics.average_precision_score(*both, **how)
        assert report.average_precision == pytest.approx(precision, abs=0.005)
        flagged = scores >= report.best_f1_threshold
        assert report.best_f1 == close(metrics.f1_score(TRUTH, flagged, **how))
        point, curve = report.recall_at_fpr["0.1"], report.threshold_curve
        for at, recall in (
            (point.threshold, point.recall),
            (curve["threshold"][9], curve["recall"][9]),
        ):
            assert recall == close(metrics.recall_score(TRUTH, scores >= at, **how))
        assert (shown(report.to_dict()), report.warnings) == ([], [])
    odd = evaluator.segment_reports("half")["1"]
    expected = metrics.roc_auc_score(TRUTH[1::2], scores[1::2], sample_weight=weight[1::2])
    assert (odd.roc_auc, shown(odd.to_dict())) == (pytest.approx(expected, abs=0.001), [])


def test_scores_that_are_all_above_1_go_through_tallies():
    settings = {"score_field": "s", "at_fpr": ("0.1",)}
    reader = ReaderRig(**settings).send(*tallied(events_of(UNITS["credit scores"]), **settings))
    assert reader.report().roc_auc == pytest.approx(metrics.roc_auc_score(TRUTH, LOGITS), abs=0.001)
    assert doubts(reader) == []


def test_each_bin_holds_its_lower_edge():
    sizes = np.exp(np.random.default_rng(0).uniform(-6, 60, 500))
    scores = np.sort(np.r_[-sizes, 1 + sizes, -3, 2, 100])
    bins = MARGIN_BINS.of(scores).tolist()
    edges = np.array([[MARGIN_BINS.edge(each), MARGIN_BINS.edge(each + 1)] for each in bins])
    assert ((edges[:, 0] <= scores) & (scores < edges[:, 1])).all()


def test_logits_become_probabilities_if_the_user_says_so(evaluate):
    table = pd.DataFrame({"y_true": TRUTH, "s": LOGITS}).to_csv(index=False)
    window = evaluate(table, "--score-field", "s", "--config=logits=true", "--threshold", "0.8").all
    assert window["log_loss"] == close(metrics.log_loss(TRUTH, expit(LOGITS)))
    assert window["accuracy"] == close(metrics.accuracy_score(TRUTH, expit(LOGITS) >= 0.8))
    assert shown(window) == list(OF_PROBABILITIES)


@pytest.mark.parametrize("threshold", [0, 0.8])
def test_otherwise_a_threshold_is_in_their_own_unit(threshold):
    scores, truth, evaluator = (
        np.r_[LOGITS, -0.0005],
        np.r_[TRUTH, 0],
        Evaluator(threshold=threshold),
    )
    evaluator.update_many(truth, score=scores)
    assert evaluator.report().accuracy == close(metrics.accuracy_score(truth, scores >= threshold))


@pytest.mark.parametrize("as_maps", [False, True])
@pytest.mark.parametrize("classes", [2, 4])
def test_a_logit_for_each_class(classes, as_maps):
    random = np.random.default_rng(0)
    truth = random.integers(0, classes, 500)
    logits = random.normal(np.eye(classes)[truth]) * np.where(truth % 2, 1, 900)[:, None]
    logits[:9] = softmax(logits[:9], axis=1)  # these look like probabilities
    scores = [{str(n): s for n, s in enumerate(row)} for row in logits] if as_maps else logits
    reports = []
    for are_logits in (False, True):
        evaluator = Evaluator(logits=are_logits)
        evaluator.update_many(truth, score=scores)
        reports.append(evaluator.report())
        assert reports[-1].accuracy == close(np.mean(logits.argmax(axis=1) == truth))
    unsaid, said = reports
    in_top_2 = (logits.argsort(axis=1)[:, -2:] == truth[:, None]).any(axis=1)
    assert unsaid.top_k_accuracy["2"] == close(in_top_2.mean())
    assert math.isnan(unsaid.roc_auc)
    assert shown(unsaid.to_dict()) == []
    assert said.log_loss == close(metrics.log_loss(truth, softmax(logits, axis=1)))


def with_junk(junk, share):
    scores = expit(LOGITS).tolist()
    return [junk] * round(1000 * share) + scores[round(1000 * share) :]


@pytest.mark.parametrize("junk", [7, -1, "error", math.inf, [2, 3]])
def test_one_stray_value_in_100_leaves_probabilities(junk):
    evaluator = Evaluator()
    evaluator.update_many(TRUTH, MADE, score=with_junk(junk, 0.01))
    report, rest = evaluator.report(), (TRUTH[10:], expit(LOGITS[10:]))
    assert (report.events, report.warnings) == (1000, [])
    assert report.log_loss == close(metrics.log_loss(*rest))
    assert report.roc_auc == pytest.approx(metrics.roc_auc_score(*rest), abs=1e-4)


@pytest.mark.parametrize("junk", [-1, -999, "error", {"score": "high"}])
def test_more_withhold_the_scores_and_leave_the_accuracy(junk, evaluate, tmp_path):
    events = events_of(with_junk(junk, 0.2)[100:300], TRUTH[100:300], MADE[100:300])
    refused = evaluate("\n".join(map(json.dumps, events)), "--score-field", "s", name="e.jsonl")
    assert refused.code == 2
    assert "invalid_scores" in refused.stderr
    with JoinRig(tmp_path, score_field="s") as rig:
        rig.send(*(prediction(n, each["y_pred"], s=each["s"]) for n, each in enumerate(events)))
    with JoinRig(tmp_path, score_field="s") as joined:
        joined.label(*(label(n, each["y_true"]) for n, each in enumerate(events)))
        reader = ReaderRig(score_field="s").send(*tallied(events, score_field="s"))
        for rig in (joined, reader):
            assert ("invalid_scores", "scores") in doubts(rig)
            assert rig.report().accuracy == close(np.mean((TRUTH == MADE)[100:300]))
            assert math.isnan(rig.report().roc_auc)
        assert "50.0%" in joined.snapshot().refusals[0].message


def test_a_confidence_in_percent_is_refused():
    evaluator = Evaluator()
    evaluator.update_many(TRUTH, MADE, confidence=100 * expit(abs(LOGITS)))
    with pytest.raises(ValueError, match="--confidence-field a number from 0 to 1"):
        evaluator.report()


@pytest.mark.parametrize("junk", [["error"] * 100, (LOGITS[:100] + 20).tolist()])
def test_a_model_that_turns_to_junk_and_back(junk):
    clean, bad = events_of(expit(LOGITS)), events_of(junk, TRUTH[:100], MADE[:100])
    rig, later, last = Rig(score_field="s", window=("5m",)), NOW + 600, NOW + 1200
    rig.send(*(each | {"ts": NOW} for each in clean))
    rig.send(*(each | {"ts": later} for each in bad[:5] + clean), now=later)
    expected = close(metrics.log_loss(TRUTH, expit(LOGITS)))
    assert (rig.report(now=later).log_loss, doubts(rig, later)) == (expected, [])
    rig.send(*(each | {"ts": later} for each in bad[:10]), now=later)
    assert rig.report(window="5m", now=later).log_loss == expected
    assert doubts(rig, later) == [("invalid_scores", None)]
    rig.send(*(each | {"ts": later} for each in bad), now=later)
    rig.send(*(each | {"ts": last} for each in clean), now=last)
    assert math.isnan(rig.report(now=last).log_loss)
    assert rig.report(window="5m", now=last).log_loss == expected


MISREAD = {
    "the predicted class's": (TRUTH, MADE, expit(abs(LOGITS)), "score_disagrees"),
    "the same in percent": (TRUTH, MADE, 100 * expit(abs(LOGITS)), "score_disagrees"),
    "of a rare class": (TRUTH, np.arange(1000) < 3, expit(abs(LOGITS)), "score_disagrees"),
    "the other class's": (TRUTH, MADE, expit(-LOGITS), "score_disagrees"),
    "the other class's margin": (TRUTH, MADE, -10 * LOGITS, "score_disagrees"),
    "of no class": (np.take(["a", "b"], TRUTH), np.take(["a", "b"], MADE), 50 + LOGITS, "no_pos"),
}


@pytest.mark.parametrize("case", MISREAD)
def test_scores_that_may_be_of_another_class_are_withheld(case):
    truth, made, scores, code = MISREAD[case]
    evaluator = Evaluator()
    evaluator.update_many(truth, made, score=scores)
    with pytest.raises(ValueError, match=f"{code}.*--positive"):
        evaluator.report()
    report = Rig(score_field="s").send(*events_of(scores, truth, made)).report()
    assert (report.accuracy, math.isnan(report.roc_auc)) == (close(np.mean(truth == made)), True)


@pytest.mark.parametrize("size", [3, 30, 1000])
@pytest.mark.parametrize(
    "unit", [lambda each: each, lambda each: 10 * each - 5, lambda each: 100 * each]
)
def test_a_model_that_is_merely_bad_is_not(size, unit):
    for seed in range(5):
        truth, noise, score = np.random.default_rng(seed).random((3, size))
        models = [
            (score > 0.5, score),
            (noise > 0.5, score),
            (truth < 0.5, 1 - truth),
            (truth < 0, score / 3),
            (truth >= 0, 0 * score + 0.9),
            (score > 0.9, score),
        ]
        for made, scores in models:
            evaluator = Evaluator((), drift=False)
            evaluator.update_many(truth > 0.5, made, score=unit(scores))
            assert evaluator.report().warnings == []


def test_the_output_says_so_and_has_thresholds_of_any_size(evaluate):
    table = pd.DataFrame({"y_true": TRUTH, "s": 1e12 * (LOGITS + 20)}).to_csv(index=False)
    flags = "--score-field", "s", "--threshold", "2e13"
    done = evaluate(table, *flags)
    assert done.report["guessed"]["margins"] == ["default"]
    assert done.all["accuracy"] == close(np.mean(TRUTH == MADE))
    assert "--config logits=true" in evaluate(table, *flags, form="table").stdout
    assert "a probability" in evaluate(table, *flags[:3], "0", "--config=logits=true").stderr


@pytest.mark.parametrize("unit", UNITS)
def test_the_cheapest_threshold(unit):
    evaluator = Evaluator(costs={1: {0: 5}, 0: {1: 1}})
    evaluator.update_many(TRUTH, MADE, score=UNITS[unit])
    report = evaluator.report()
    flagged = UNITS[unit] >= report.best_cost_threshold
    assert report.best_cost == 5 * np.sum(flagged < TRUTH) + np.sum(flagged > TRUTH)


def test_each_tag_has_a_logit_of_its_own():
    evaluator = Evaluator(multi_label=True, logits=True, threshold=0.5)
    evaluator.update(["a", "b"], score={"a": 3, "b": 0.1, "c": -0.1})
    assert evaluator.report().accuracy == 1


def test_scores_start_anew_once_they_are_said_to_be_logits(tmp_path):
    for are_logits in (False, True, True):
        with Rig(tmp_path, score_field="s", logits=are_logits) as rig:
            report = rig.send(*events_of(LOGITS)).report()
    assert report.log_loss == close(metrics.log_loss(TRUTH, expit(LOGITS)))
    assert sum(report.reliability_curve["weight"]) == 2000


def test_an_abstention_is_no_class_that_the_scores_could_be_of():
    events = events_of([0.1, None], ["ok", "ok"], ["ok", None])
    assert doubts(Rig(score_field="s", positive="fraud").send(*events)) == []


def test_a_turn_to_margins_is_a_shift():
    random, evaluator = np.random.default_rng(0), Evaluator(drift_step=200, baseline_events=2000)
    for unit in [expit] * 5 + [lambda each: each] * 3:
        logits = random.normal(0, 3, 1000)
        assert not evaluator.shifts or unit is not expit
        evaluator.update_many(logits > 0, logits > 0, score=unit(logits))
    assert {each.signal for each in evaluator.shifts} == {"score"}
