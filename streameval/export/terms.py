"""The words that the terminal and the page share, and which metrics they show in what order."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from streameval.counts.costs import Costs
from streameval.engine.model_state import STATES
from streameval.events.labels import MISSING
from streameval.metrics.families import METRICS, metrics_of, tags
from streameval.metrics.family import Group, Metric
from streameval.metrics.report import Report


class Term(NamedTuple):
    """A count or rate of one class against the rest. The `key` is its field in `ClassReport`."""

    key: str
    short: str
    name: str
    meaning: str


COUNTS = (
    Term("tp", "TP", "True positives", "of this class, and found"),
    Term("fn", "FN", "False negatives", "of this class, but missed"),
    Term("fp", "FP", "False positives", "of others, but taken for it"),
    Term("tn", "TN", "True negatives", "of others, and left alone"),
)
RATES = (
    Term("recall", "Recall", "Recall", "share of this class that is found"),
    Term("specificity", "Specificity", "Specificity", "share of others that is left alone"),
    Term("precision", "Precision", "Precision", "share of its predictions that is right"),
    Term("false_positive_rate", "FPR", "False positive rate", "share of others taken for it"),
    Term("false_negative_rate", "FNR", "False negative rate", "share of this class that is missed"),
    Term("f1", "F1", "F1", "precision and recall in one number"),
)
#: By a model's state, its colour on the page and in Grafana.
TONES = dict(zip(STATES, ("bad", "bad", "warn", "plain", "info", "good"), strict=True))
#: The same by a challenger's verdict, worst first.
VERDICT_TONES = {"worse": "bad", "mixed": "bad", "undecided": "plain", "better": "good"}
#: The words before the limit of an operating point, by the field of `Report` that holds it.
LIMITS = {"recall_at_fpr": "false positive rate up to", "recall_at_precision": "precision at least"}
WEIGHTED = "Events have weights, so support, the four counts and the matrix are sums of weights."


def is_rate(name: str) -> bool:
    """Tell whether a metric is written as a percentage. AUC, MCC, kappa and losses are not."""
    return name.endswith(("accuracy", "f1"))


def titled(*groups: Group) -> list[Metric]:
    """List these groups' metrics that have a display name, which bounds and thresholds lack."""
    return [metric for metric in metrics_of(*groups) if metric.words]


def threshold_of(metric: Metric) -> str | None:
    """Name the metric that tells at which threshold this one is reached, if there is one."""
    return name if (name := f"{metric.name}_threshold") in METRICS else None


def defined(metrics: Iterable[Metric], numbers: Mapping[str, float]) -> list[Metric]:
    """Leave out the metrics that are NaN among `numbers`."""
    return [metric for metric in metrics if not math.isnan(numbers[metric.name])]


def cost_rows(numbers: Mapping[str, float]) -> dict[str, Metric]:
    """Give the rows of a table that is headed "cost". One that needs scores may be left out."""
    return {
        metric.words.replace("cost", "").strip() or "in all": metric
        for metric in OF_COSTS
        if not (threshold_of(metric) and math.isnan(numbers[metric.name]))
    }


def why_no_threshold(costs: Costs | None, report: Report) -> str | None:
    """Say why a binary model with scores has no best threshold, if its costs are the cause."""
    is_binary = len(set(report.classes) - {MISSING}) <= 2
    has_scores = not math.isnan(report.roc_auc)
    return costs.why_no_threshold if costs and is_binary and has_scores else None


def _f1(average: str, about: str, is_key: bool = False) -> Metric:
    """Declare a number that `Report` has as `macro.f1` or the like, to show it beside metrics."""
    compute: Callable[[Any], Any] = tags.FAMILY.parts[average]
    name, words = f"{average}_f1", f"{average} F1"
    return Metric(name, lambda confusion: compute(confusion).f1, about, words, is_key=is_key)


MACRO_F1 = _f1("macro", "Precision and recall in one number, averaged over classes.", is_key=True)
SAMPLES_F1 = _f1("samples", "The same, averaged over events.")
#: The accuracy comes first, and is shown with its interval.
ACCURACY, *OF_LABELS = titled("labels")
HEADLINE = [ACCURACY, OF_LABELS[0], MACRO_F1, *OF_LABELS[1:]]
#: The metrics of scores. Estimates come first, since only they are known until labels come.
OF_SCORES = sorted(titled("scores"), key=lambda metric: not metric.is_estimate)
OF_TAGS, OF_COSTS = titled("tags"), titled("costs")
_EXACT_MATCH = "The share of events whose tags are all right, with none missing."
#: A multi-label model, whose labels are sets of *tags*, has these in place of `HEADLINE`.
TAG_HEADLINE = [
    replace(ACCURACY, words="exact match", about=_EXACT_MATCH),
    _f1("micro", "Precision and recall in one number, over all tags together."),
    _f1("macro", "The same, averaged over tags: a rare one counts as much as a common one."),
    SAMPLES_F1,
    *OF_TAGS,
]
