"""The Python API against scikit-learn and river."""

import timeit
import warnings

import numpy as np
from river import metrics, utils
from sklearn.metrics import confusion_matrix

from benchmarks.sizes import sized
from streameval import Evaluator

EVENTS = sized(1_000_000)


def best(work):
    return min(timeit.repeat(work, "import gc; gc.enable()", number=1, repeat=5))


def labels(classes, count):
    random = np.random.default_rng(0)
    truth = random.integers(0, classes, count)
    return truth, np.where(random.random(count) < 0.9, truth, random.integers(0, classes, count))


def in_bulk(classes):
    both = labels(classes, EVENTS)
    return best(lambda: confusion_matrix(*both)) / best(lambda: Evaluator().update_many(*both))


def one_by_one(pairs, counter):
    for truth, prediction in pairs:
        counter.update(truth, prediction)
    return counter


def run(bench):
    for classes in (10, 1000):
        measure = f"`update_many` against `confusion_matrix`, {classes:,} classes"
        bench.ratio(measure, in_bulk(classes), at_least=5)
    pairs = np.column_stack(labels(10, EVENTS // 5)).tolist()
    ours = best(lambda: one_by_one(pairs, Evaluator()).report())
    with warnings.catch_warnings(action="ignore"):
        theirs = best(lambda: one_by_one(pairs, utils.Rolling(metrics.ConfusionMatrix(), 1000)))
    bench.ratio("`update` against river's rolling matrix", theirs / ours, at_least=1)
