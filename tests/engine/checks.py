"""Whether a report is what a plain list of pairs gives."""

from collections import Counter
from functools import lru_cache

import numpy as np
from sklearn import metrics

from tests.engine.plain import MISSING, price_of
from tests.oracle import assert_equals_sklearn, assert_tags_equal_sklearn, close


def assert_totals(report, pairs):
    assert report.events == len(pairs)
    if pairs:
        right = sum(pair.weight for pair in pairs if pair.right)
        assert report.accuracy == close(right / sum(pair.weight for pair in pairs))


def assert_counts(report, pairs):
    assert_totals(report, pairs)
    if not pairs:
        assert not any(row.support or row.fp for row in report.per_class.values())
        return
    if report.samples:
        found = {name: (row.tp, row.fn, row.fp) for name, row in report.per_class.items()}
        assert found == _by_class(report, pairs, lambda pair: pair.weight)
        return
    number = {name: index for index, name in enumerate(report.classes)}
    rows = tuple((number[p.truth], number[p.prediction], p.weight) for p in pairs)
    assert report.confusion.tolist() == sklearn_matrix(rows, len(number))
    scored = tuple((pair.scored[1], pair.scored[0], pair.weight) for pair in pairs if pair.scored)
    if not scored:
        assert np.isnan(report.brier_score)
    elif {"dog", "owl"} <= number.keys():  # or else it may doubt what the scores are for
        assert report.brier_score == close(sklearn_brier_score(scored))
        for rate, point in (report.recall_at_fpr or {}).items():
            assert point.recall == close(sklearn_recall_at(scored, float(rate)))


def assert_money(report, pairs, costs, positive):
    if costs and not report.samples:
        counted = [pair.cost for pair in pairs]
        anew = [price_of(costs, pair.truth, pair.prediction) for pair in pairs]
        _assert_cost(report.cost, *_bill(pairs, anew if None in counted else counted))
        others = set(report.classes) - {positive, MISSING}
        has_two_sides = positive == "dog" and "cat" in costs
        if has_two_sides and len(others) <= 1 and not np.isnan(report.brier_score):
            _assert_cost(report.best_cost, *_least_bill([p for p in pairs if p.scored], costs))
        else:
            assert np.isnan(report.best_cost)
    if any(pair.value is not None for pair in pairs) and not any(p.was_rejudged for p in pairs):
        lacking = [pair.value is None or pair.value < 0 for pair in pairs]
        assert report.events_without_value == sum(lacking)
        found = {
            name: (row.total_value - row.missed_value, row.missed_value, row.false_positive_value)
            for name, row in report.per_class.items()
        }
        given = [pair.value for pair in pairs if pair.value is not None]
        if sum(value < 0 for value in given) > 0.01 * len(given):
            assert np.isnan(list(found.values())).all()
            return
        assert found == _by_class(report, pairs, lambda pair: pair.weight * max(pair.value or 0, 0))


def _bill(pairs, prices):
    """The cost with 0 for an unusable value, and whether too many that matter are unusable."""
    total = at_stake = lacking = 0
    for pair, (fixed, per_value) in zip(pairs, prices, strict=True):
        total += pair.weight * (fixed + per_value * max(pair.value or 0, 0))
        at_stake += pair.weight * per_value
        lacking += pair.weight * per_value * (pair.value is None or pair.value < 0)
    return total, lacking > 0.01 * at_stake


def _least_bill(pairs, costs):
    def bill_at(threshold):
        cells = [(pair.scored[1], pair.scored[0] >= threshold) for pair in pairs]
        names = [["dog" if side else "cat" for side in cell] for cell in cells]
        return _bill(pairs, [price_of(costs, *cell) for cell in names])

    thresholds = sorted({2, *(pair.scored[0] for pair in pairs)}, reverse=True)
    return min(map(bill_at, thresholds), key=lambda bill: bill[0])


def _assert_cost(found, total, is_unknown):
    assert np.isnan(found) if is_unknown else found == close(total)


def _by_class(report, pairs, amount):
    """For each class, the sum over the pairs in which it was found, missed, and spurious."""
    sums = Counter()
    for pair in pairs:
        one_label = [(pair.truth, True, pair.right), (pair.prediction, False, not pair.right)]
        for tag, is_true, is_predicted in one_label if pair.tags is None else pair.tags:
            sums[tag, is_true, is_predicted] += amount(pair)
    outcomes = (True, True), (True, False), (False, True)
    return {name: tuple(sums[name, *outcome] for outcome in outcomes) for name in report.classes}


def assert_segments(windows, pairs, span):
    found = {"true" if value == "1" else value: window for value, window in windows.items()}
    assert len(found) == len(windows)
    assert {pair.region for pair in pairs} <= {None, *found}
    for value, window in found.items():
        # A count window has the pairs from before the segment too, which then lack its field.
        wanted = {value, None} if value == MISSING and span.startswith("last_") else {value}
        assert window.view.pairs == sum(pair.region in wanted for pair in pairs)


def assert_all_of_sklearn(report, pairs):
    """It has no wrong pair within one class, and no tag twice, as merging or folding leaves."""
    weights = [pair.weight for pair in pairs]
    if not report.samples:
        if all(pair.right == (pair.truth == pair.prediction) for pair in pairs):
            sides = [pair.truth for pair in pairs], [pair.prediction for pair in pairs]
            assert_equals_sklearn(report, *sides, weights)
    elif len(report.classes) > 1 and all(len(p.tags) == len({t[0] for t in p.tags}) for p in pairs):
        sides = ([[tag[0] for tag in pair.tags if tag[side]] for pair in pairs] for side in (1, 2))
        assert_tags_equal_sklearn(report, *sides, weights)


@lru_cache(256)
def sklearn_matrix(rows, size):
    truth, prediction, weight = map(np.array, zip(*rows, strict=True))
    return metrics.confusion_matrix(
        truth, prediction, labels=np.arange(size), sample_weight=weight.astype(float)
    ).tolist()


@lru_cache(256)
def sklearn_brier_score(rows):
    is_positive, score, weight = map(np.array, zip(*rows, strict=True))
    return metrics.brier_score_loss(is_positive, score, sample_weight=weight, pos_label=True)


@lru_cache(256)
def sklearn_recall_at(rows, most):
    is_positive, score, weight = map(np.array, zip(*rows, strict=True))
    if is_positive.all() or not is_positive.any():
        return np.nan
    rate, recall, _ = metrics.roc_curve(
        is_positive, score, sample_weight=weight, drop_intermediate=False
    )
    return recall[rate <= most].max()


def assert_classes_and_costs(comparison, sides, settings):
    """`sides` are the champion's and the challenger's pairs of the same events, without weights."""
    for row in comparison["classes"]:
        found = (
            [p.right for p in side if p.truth.lower() == row["class"].lower()] for side in sides
        )
        assert [row["champion_recall"], row["recall"]] == close(list(map(np.mean, found)))
    by_default = "cost" if settings["costs"] else "accuracy"
    assert comparison["compared_by"] == (settings["compare_by"] or by_default)
    if comparison["compared_by"] == "cost" and comparison["value"] is not None:
        costs = [np.mean([pair.cost for pair in side]) for side in sides]
        assert [comparison["champion_value"], comparison["value"]] == close(costs)
