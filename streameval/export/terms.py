"""The words that the terminal and the page share, and which metrics they show in what order."""

from typing import NamedTuple

from streameval.engine.model_state import STATES
from streameval.metrics.families import METRICS, metrics_of
from streameval.metrics.families.confusion import macro
from streameval.metrics.family import Group, Metric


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
WEIGHTED = "Events have weights, so support, the four counts and the matrix are sums of weights."


def titled(*groups: Group) -> list[Metric]:
    """List these groups' metrics that have a display name, which bounds and thresholds lack."""
    return [metric for metric in metrics_of(*groups) if metric.words]


def threshold_of(metric: Metric) -> str | None:
    """Name the metric that tells at which threshold this one is reached, if there is one."""
    return name if (name := f"{metric.name}_threshold") in METRICS else None


def under_cost(metric: Metric) -> str:
    """Word a metric for a table whose heading says "cost" already."""
    return metric.words.replace("cost", "").strip() or "in all"


#: `Report` has this as `macro.f1`. It is declared here to be shown beside the other metrics.
MACRO_F1 = Metric(
    "macro_f1",
    lambda confusion: macro(confusion).f1,
    "Precision and recall in one number, averaged over classes.",
    "macro F1",
    is_key=True,
)
#: The accuracy comes first, and is shown with its interval.
ACCURACY, *OF_LABELS = titled("labels")
HEADLINE = [ACCURACY, OF_LABELS[0], MACRO_F1, *OF_LABELS[1:]]
#: The metrics of scores. Estimates come first, since only they are known until labels come.
OF_SCORES = sorted(titled("scores"), key=lambda metric: not metric.is_estimate)
OF_TAGS, OF_COSTS = titled("tags"), titled("costs")
