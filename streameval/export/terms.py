"""The textbook's counts and rates of one class against the rest, in a few words each."""

from typing import NamedTuple

from streameval.engine.model_state import STATES


class Term(NamedTuple):
    #: Its field in a `ClassReport`.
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
