"""Warnings for cost settings, `--value-field` and `--at-fpr`, if events lack what these need.

A `CountsView` has one model's counts in a window, and its `pairs` is the number of labelled events.
"""

from collections.abc import Iterator

import numpy as np

from streameval.caveat import FEW, Caveat
from streameval.counts.costs import Costs
from streameval.counts.view import CountsView
from streameval.errors import quote
from streameval.events.labels import MISSING
from streameval.metrics.families.costs import Spending
from streameval.metrics.families.ranking import RANKING
from streameval.metrics.families.values import VALUED, is_itemized
from streameval.metrics.spec import MetricSpec

#: A class that has costs may well be rare, so its absence is reported only after this many events.
_PATIENCE = 10_000
#: That no event has had a score is reported after this many events.
_ENOUGH = 100
_UNUSABLE = "missing, negative, infinite or no number; check --value-field"


def invalid_values(counts: CountsView, costs: Costs | None) -> Iterator[Caveat]:
    """Warn if a cost is unknown for want of values, or else if many events lack a usable one."""
    lacking = counts.pairs - int(counts.get_or_zeros(VALUED)[0])
    if costs and costs.needs_values and (reason := _why_unpriced(counts, costs, lacking)):
        yield Caveat("invalid_values", reason)
    elif lacking > FEW * counts.pairs and counts.all_time().get_or_zeros(VALUED).any():
        yield Caveat(
            "invalid_values",
            f"{lacking:,} of {counts.pairs:,} events count without a value, since theirs is "
            f"{_UNUSABLE}",
        )


def _why_unpriced(counts: CountsView, costs: Costs, lacking: int) -> str | None:
    """Say why `cost` or `best_cost` is null, if values are the cause. `lacking` have none."""
    is_older = not is_itemized(counts)
    if not (lacking or is_older):
        return None
    spending = Spending(counts, costs)
    bills = {"cost": spending.actual[1]}
    bills |= {"best_cost": spending.cheapest[1]} if spending.cheapest else {}
    for metric, bill in bills.items():
        if is_older and np.isnan(bill.cost):
            return (
                f"{metric} is null while the window has events that an older streameval counted, "
                "since that kept too few sums of values to price them; upgrade any workers"
            )
        if bill.lacking > FEW:
            return (
                f"{metric} is null, since it would be too low: {bill.lacking:.1%} of the events "
                f"whose price goes by their value have one that is {_UNUSABLE}"
            )
    return None


def unused_settings(total: CountsView, spec: MetricSpec, is_final: bool) -> Iterator[Caveat]:
    """Warn of settings that have no effect. `is_final` means that no more events will come."""
    if spec.costs and total.pairs >= (1 if is_final else _PATIENCE):
        unknown = sorted(set(spec.costs.classes) - {*total.classes, MISSING})
        for name in unknown[:1]:
            yield Caveat(
                "unused_setting",
                f"the costs name {quote(name)}, which is none of the model's classes; correct "
                "it, or list it in --classes",
            )
    has_waited = total.pairs >= (1 if is_final else _ENOUGH) and total.layout.trusts_scores
    if (spec.at_fpr or spec.at_precision) and has_waited and not total.has(RANKING):
        yield Caveat(
            "unused_setting",
            "--at-fpr and --at-precision need the probability of one class against the rest, "
            "and no event has had that; give it with --score-field and --positive",
        )
