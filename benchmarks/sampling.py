"""`streameval sample`: how often its intervals cover, and what one of its labels is worth."""

import numpy as np

from benchmarks.sizes import first_seed, sized
from tests import sampling
from tests.services import data

FIRST, LABELS, RUNS = first_seed(5000), 500, sized(1000, tiny=20)


def measure(bench, name, columns, rates):
    """Add the rows of each rate. `rates` has the least worth of a label, if one is promised."""
    seeds = range(FIRST, FIRST + RUNS)
    results = sampling.results(bench.directory / "predictions.csv", columns, LABELS, seeds, rates)
    for rate, (covered, worth) in results.items():
        bench.row(f"{name}, {rate}: covered", 100 * covered, "% of runs", at_least=93)
        bench.row("... not covered", 100 - 100 * covered, "% of runs", at_least=3)
        bench.row("... a label is worth", worth, "uniform ones", at_least=rates[rate])


def real(name, score):
    table = np.genfromtxt(data.path_of(name), delimiter=",", names=True, dtype=None)
    return {column: table[column] for column in ("y_true", "y_pred", score)}


def run(bench):
    if data.DATA.exists():
        measure(bench, "CIFAR-10", real("cifar10_test", "confidence"), {"accuracy": 1.5})
        measure(
            bench, "The census", real("census_ma_employment", "probability"), {"accuracy": None}
        )
    rare = sampling.rare_class(sized(200_000, tiny=20_000))
    measure(bench, "A simulated 1% class", rare, {"recall": 4, "precision": None})
