"""The chances of a sample, and the intervals of weighted events. All events are simulated."""

import numpy as np
import pytest
from scipy.stats import norm

from streameval import Evaluator
from streameval.metrics.families import confusion
from streameval.metrics.sampling import Candidates, Design, Stratum
from tests import sampling

STRATA = [
    Stratum("m", "a", 56),
    Stratum("m", "b", 70),
    Stratum("m", "c", 100),
    Stratum("n", "a", 0),
]
OF_EVENT = np.repeat([0, 1, 2, 3], [3, 7, 26, 4])


def batches(*parts):
    return [Candidates(STRATA, OF_EVENT[rows], rows, np.ones(len(rows))) for rows in parts]


@pytest.mark.parametrize("size", [1, 15])
def test_a_weight_is_one_over_the_chance(size):
    events, runs = batches(np.arange(40)), 1500
    design, times, weights = Design(events, size), np.zeros(40), np.zeros(40)
    for seed in range(runs):
        places, _, weights[list(places)] = zip(*design.draw(events, seed), strict=True)
        assert len(set(places)) == size
        times[list(places)] += 1
    chances = 1 / weights
    assert chances.sum() == pytest.approx(size)
    assert (abs(times / runs - chances) <= 4 * np.sqrt(chances * (1 - chances) / runs)).all()


def test_batches_and_their_order_change_nothing():
    whole, cut = batches(np.arange(40)), batches(np.arange(1, 40, 2), np.arange(38, -1, -2))
    assert Design(whole, 9).draw(whole, 1) == Design(cut, 9).draw(cut, 1)
    assert Design(whole, 9).draw(whole, 1) != Design(whole, 9).draw(whole, 2)


def test_intervals_cover_and_labels_are_worth_more(tmp_path):
    """This is benchmarks/sampling.py with few runs, and so with wider limits."""
    columns = sampling.rare_class(40_000)
    results = sampling.results(tmp_path / "a.csv", columns, 500, range(100), ["recall"])
    covered, worth = results["recall"]
    assert (0.88 <= covered < 1, worth > 4) == (True, True)


def interval(right, weight):
    """Solve for the ends of Wilson's interval, at the size that the ratio's variance gives."""
    share = np.average(right, weights=weight)
    size = weight.sum() ** 2 / (weight**2).sum()
    if right.any() and not right.all():
        variance = ((weight * (right - share)) ** 2).sum() / weight.sum() ** 2
        size = min(share * (1 - share) / variance, size**2)
    pull = norm.ppf(0.975) ** 2 / size
    return pytest.approx(sorted(np.roots([1 + pull, -2 * share - pull, share**2])))


def bounds(owner, rate):
    return [getattr(owner, f"{rate}_{end}_bound") for end in ("lower", "upper")]


def weighted_events(classes):
    """Mistakes are light. The first 200 events have no weights, and class 0 is never missed."""
    random = np.random.default_rng(0)
    truth = np.arange(1200) % classes
    prediction = np.where((random.random(1200) < 0.3) & (truth > 0), truth - 1, truth)
    weight = random.lognormal(2 * (truth == prediction))
    weight[:200] = 1
    return truth, prediction, weight, random.choice(["x", "y"], 1200)


@pytest.mark.parametrize(("classes", "has_tags"), [(3, False), (150, False), (3, True)])
def test_weighted_intervals_go_by_the_variance(classes, has_tags):
    truth, prediction, weight, shop = weighted_events(classes)
    evaluator = Evaluator(["1h", 1200], segments="shop", multi_label=has_tags)
    for rows, weights in ((slice(200), None), (slice(200, None), weight[200:])):
        sides = [
            [[n] if has_tags else n for n in side[rows].tolist()] for side in (truth, prediction)
        ]
        evaluator.update_many(*sides, weight=weights, segments={"shop": shop[rows]})
    right = truth == prediction
    for window in ("all", "1h", 1200):
        report = evaluator.report(window)
        assert bounds(report, "accuracy") == interval(right, weight)
        of_shop, rows = evaluator.segment_reports("shop", window)["x"], shop == "x"
        assert bounds(of_shop, "accuracy") == interval(right[rows], weight[rows])
        for label in range(2):
            for rate, rows in (("recall", truth == label), ("precision", prediction == label)):
                ours = bounds(report.per_class[str(label)], rate)
                assert ours == interval(right[rows], weight[rows])


def test_two_events_never_pass_for_many():
    evaluator = Evaluator()
    evaluator.update_many(["a", "a"], ["a", "b"], weight=[100, 1])
    assert evaluator.report().accuracy_lower_bound < 0.25


def test_a_sum_with_older_counts_keeps_kishs_size(monkeypatch):
    truth, prediction, weight, _ = weighted_events(3)
    evaluator = Evaluator()
    with monkeypatch.context() as older:
        older.setattr(confusion, "count_weighted", lambda _: ())
        evaluator.update_many(truth[:300], prediction[:300], weight=weight[:300])
    evaluator.update_many(truth[300:], prediction[300:], weight=weight[300:])
    report = evaluator.report()
    share, pull = report.accuracy, norm.ppf(0.975) ** 2 / report.effective_events
    ends = sorted(np.roots([1 + pull, -2 * share - pull, share**2]))
    assert bounds(report, "accuracy") == pytest.approx(ends)
