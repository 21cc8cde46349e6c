"""What scikit-learn says, in the shape of a report."""

import warnings

import numpy as np
import pytest
from sklearn import metrics

TEXTBOOK = [0, 0, 1, 1, 1, 0, 1, 0, 0, 0], [0, 1, 1, 1, 0, 0, 0, 0, 0, 0]
NO_CLASSES = ("__other__", "__missing__")
OVERALL = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "mcc": metrics.matthews_corrcoef,
    "cohen_kappa": metrics.cohen_kappa_score,
}


def close(expected):
    return pytest.approx(expected, abs=1e-9, rel=1e-12, nan_ok=True)


def assert_equals_sklearn(report, truth, prediction, weight=None):
    """The labels are the names of the report's classes."""
    number = {name: index for index, name in enumerate(report.classes)}
    truth, prediction = ([number[label] for label in side] for side in (truth, prediction))
    both, labels = (truth, prediction), list(number.values())
    occurring = {*truth, *prediction}
    averaged = [at for name, at in number.items() if at in occurring and name not in NO_CLASSES]
    assert report.events == len(truth)
    with warnings.catch_warnings(action="ignore"):
        expected = {name: score(*both, sample_weight=weight) for name, score in OVERALL.items()}
        if number.get("__other__") in truth:
            true = sorted(set(truth).intersection(averaged))
            options = {"labels": true, "average": "macro", "sample_weight": weight}
            expected["balanced_accuracy"] = (
                metrics.recall_score(*both, **options) if true else np.nan
            )
        for name, value in expected.items():
            assert getattr(report, name) == close(value), name
        for average in ("macro", "micro", "weighted") if set(truth).intersection(averaged) else ():
            expected = metrics.precision_recall_fscore_support(
                *both, labels=averaged, average=average, sample_weight=weight
            )
            assert tuple(vars(getattr(report, average)).values()) == close(expected[:3]), average
        options = {"labels": labels, "sample_weight": weight}
        matrix = metrics.confusion_matrix(*both, **options)
        if report.confusion is not None:
            np.testing.assert_allclose(report.confusion, matrix, atol=1e-9, rtol=1e-12)
        precision, recall, f1, support = metrics.precision_recall_fscore_support(
            *both, zero_division=np.nan, **options
        )
        tn, fp, fn, tp = metrics.multilabel_confusion_matrix(*both, **options).reshape(-1, 4).T
        expected = {
            "precision": precision,
            "recall": recall,
            "f1": f1,
            "support": support,
            "tp": tp,
            "fp": fp,
            "fn": fn,
            "tn": tn,
            "specificity": tn / (tn + fp),
            "false_positive_rate": fp / (tn + fp),
            "false_negative_rate": fn / (tp + fn),
            "negative_predictive_value": tn / (tn + fn),
        }
    for name, values in expected.items():
        assert [getattr(c, name) for c in report.per_class.values()] == close(list(values)), name


def indicators(sets, tags):
    return np.array([[tag in present for tag in tags] for present in sets], int).reshape(
        -1, len(tags)
    )


def assert_tags_equal_sklearn(report, truth, prediction, weight=None, are_declared=False):
    """The sets have names of the report's tags. scikit-learn needs two tags or more."""
    both = indicators(truth, report.classes), indicators(prediction, report.classes)
    occurring = np.flatnonzero((both[0] | both[1]).any(axis=0) | are_declared)
    options = {"sample_weight": weight}
    assert report.events == len(truth)
    assert report.accuracy == close(metrics.accuracy_score(*both, **options))
    assert report.hamming_loss == close(metrics.hamming_loss(*both, **options))
    for average in ("macro", "micro", "weighted", "samples"):
        labels = occurring if average == "macro" and len(occurring) else range(len(report.classes))
        labels = [
            at for at in labels if average == "samples" or report.classes[at] not in NO_CLASSES
        ]
        expected = metrics.precision_recall_fscore_support(
            *both, average=average, labels=labels, zero_division=0, **options
        )
        assert tuple(vars(getattr(report, average)).values()) == close(expected[:3]), average
    cells = metrics.multilabel_confusion_matrix(*both, **options).reshape(-1, 4)
    rows = report.per_class.values()
    assert [n for c in rows for n in (c.tn, c.fp, c.fn, c.tp)] == close(cells.ravel().tolist())
    rates = metrics.precision_recall_fscore_support(*both, zero_division=np.nan, **options)
    for name, values in zip(("precision", "recall", "f1", "support"), rates, strict=True):
        assert [getattr(c, name) for c in rows] == close(list(values)), name
    assert report.confusion is None
    assert np.isnan([report.mcc, report.cohen_kappa, report.balanced_accuracy]).all()
