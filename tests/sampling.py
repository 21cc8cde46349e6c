"""Draws many samples from known predictions, and compares their metrics with the true ones."""

from contextlib import ExitStack

import numpy as np

from streameval import Evaluator
from streameval.config.config import Config
from streameval.metrics.sampling import Design
from streameval.runtime.replay.evaluation import evaluate_files
from streameval.runtime.replay.sample import candidates, for_sampling


def rare_class(size, seed=0):
    """Simulate a calibrated model of a 1% class, whose log-odds are 3 deviations apart."""
    random = np.random.default_rng(seed)
    truth = (random.random(size) < 0.01).astype(int)
    score = 1 / (1 + 99 * np.exp(4.5 - 3 * random.normal(3 * truth)))
    return {"y_true": truth, "y_pred": (score >= 0.5).astype(int), "score": score}


def unlabelled(path, columns):
    """Write the predictions and their scores to a file, and read it as `sample` does."""
    _, prediction, score = columns.values()
    rows = np.column_stack([prediction, score])
    np.savetxt(path, rows, ("%d", "%.6g"), ",", header="y_pred,p", comments="")
    config = for_sampling(Config.of(), {"confidence_field": "p"})
    with ExitStack() as keep:
        return list(candidates(evaluate_files(config, [str(path)], int, False, keep=keep)))


def results(path, columns, size, seeds, rates):
    """By rate, give the share of intervals that cover, and how many uniform labels one is worth.

    The worth is the variance of a uniform sample's rate, over the mean squared error here.
    """
    truth, prediction, _ = columns.values()
    batches = unlabelled(path, columns)
    design, places = Design(batches, size), np.concatenate([each.places for each in batches])
    found = {rate: [] for rate in rates}
    for seed in seeds:
        chosen, _, weights = zip(*design.draw(batches, seed), strict=True)
        rows, evaluator = places.searchsorted(chosen), Evaluator()
        evaluator.update_many(truth[rows], prediction[rows], weight=weights)
        report = evaluator.report()
        for rate, values in found.items():
            owner = report if rate == "accuracy" else report.per_class["1"]
            ends = "", "_lower_bound", "_upper_bound"
            values.append([getattr(owner, rate + end) for end in ends])
    among = {"accuracy": truth >= 0, "recall": truth == 1, "precision": prediction == 1}
    summary = {}
    for rate, values in found.items():
        true, (estimate, lower, upper) = (
            (truth == prediction)[among[rate]].mean(),
            np.array(values).T,
        )
        uniform = true * (1 - true) / (size * among[rate].mean()) * (1 - size / len(truth))
        covered = (lower <= true) & (true <= upper)
        summary[rate] = float(covered.mean()), float(uniform / np.mean((estimate - true) ** 2))
    return summary
