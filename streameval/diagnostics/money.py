"""Warnings for cost settings, `--value-field` and `--at-fpr`, if events lack what these need.

A `CountsView` has one model's counts in a window, and its `pairs` is the number of labelled events.
"""

from collections.abc import Iterator

from streameval.caveat import FEW, Caveat
from streameval.counts.view import CountsView
from streameval.errors import quote
from streameval.events.labels import MISSING
from streameval.metrics.families.ranking import RANKING
from streameval.metrics.families.values import VALUED
from streameval.metrics.spec import MetricSpec

#: A class that has costs may well be rare, so its absence is reported only after this many events.
_PATIENCE = 10_000
#: That no event has had a score is reported after this many events.
_ENOUGH = 100


def invalid_values(counts: CountsView) -> Iterator[Caveat]:
    """Warn if many events lack a valid amount. `VALUED` counts [valid amounts, all amounts]."""
    if not counts.all_time().get_or_zeros(VALUED).any():
        return
    lacking = counts.pairs - int(counts.get_or_zeros(VALUED)[0])
    if lacking > FEW * counts.pairs:
        yield Caveat(
            "invalid_values",
            f"{lacking:,} of {counts.pairs:,} events count without a value, since theirs is "
            "missing, negative, infinite or no number; check --value-field",
        )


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
