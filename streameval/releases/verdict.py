"""The verdict on a challenger (a new model) against its champion (the present one), and its reason.

By default it goes by accuracy, and guards the recall of every class. `--compare-by` names one
measure that decides alone, which for a model with costs is the cost.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, get_args

from streameval.errors import UsageError, quote
from streameval.events.labels import LabelSpec
from streameval.metrics.report import plain
from streameval.releases.cells import SUPPORT, Cells, renamed
from streameval.releases.costs import Prices, cost_per_event
from streameval.releases.evidence import Difference, Measure, VerdictSums
from streameval.releases.recalls import MARGIN, ClassDifference, Recalls

Verdict = Literal["better", "worse", "mixed", "undecided"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
ACCURACY, COST, _BALANCED_ACCURACY, _RECALL = "accuracy", "cost", "balanced_accuracy", "recall:"
#: Smaller sums are only the rounding error that subtracting corrected events leaves.
_ZERO = 1e-9
#: A reason gives no estimate of more events than this.
_MANY_EVENTS = 1e9


@dataclass(frozen=True)
class Comparison:
    """A challenger against its champion. Differences are the challenger's less the champion's."""

    champion: str
    #: Whether the two are judged on the very same events.
    paired: bool
    #: The events that only the challenger, or only the champion, got right. None if unpaired.
    wins: int | None
    losses: int | None
    accuracy_difference: float
    accuracy_difference_lower_bound: float
    accuracy_difference_upper_bound: float
    verdict: Verdict
    #: One sentence on why, or on what an undecided verdict is waiting for.
    reason: str
    #: The measure that decides, as `--compare-by` names it, and its numbers. A cost is per event.
    compared_by: str
    difference: float
    difference_lower_bound: float
    difference_upper_bound: float
    value: float
    champion_value: float
    #: These four cover only the events that were compared.
    events: int
    champion_events: int
    accuracy: float
    champion_accuracy: float
    #: The true classes that are lost, and then those in which the two differ most surely.
    classes: tuple[ClassDifference, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the comparison as it appears in the JSON report."""
        classes = [
            plain({key.removesuffix("_name"): value for key, value in asdict(entry).items()})
            for entry in self.classes
        ]
        return {**plain(vars(self) | {"classes": None}), "classes": classes}


def checked_measure(text: str, labels: LabelSpec) -> str:
    """Check a value of `--compare-by`, and name its class as reports do.

    >>> [checked_measure(text, LabelSpec()) for text in ("Balanced-Accuracy", "recall:True")]
    ['balanced_accuracy', 'recall:1']
    """
    measure, colon, label = str(text).partition(":")
    measure = measure.strip().lower().replace("-", "_") + colon
    if measure in (ACCURACY, _BALANCED_ACCURACY, COST):
        return measure
    if measure != _RECALL or not label.strip():
        raise UsageError(
            f"use accuracy, balanced_accuracy, cost or recall:CLASS, not {quote(text)}"
        )
    if labels.declared and labels.shown(label) not in labels.declared.values():
        raise UsageError(f"{quote(label)} is not one of the classes; correct it, or add it to them")
    return _RECALL + labels.shown(label)


def named_class(compare_by: str | None) -> list[str]:
    """Return the class in a value of `--compare-by`, if it has one."""
    return [compare_by.removeprefix(_RECALL)] if compare_by and ":" in compare_by else []


class Criteria(NamedTuple):
    """The challenger's settings, by which both models are judged."""

    level: float
    #: None stands for accuracy with the guard on each class.
    compare_by: str | None
    prices: Prices
    multi_label: bool
    #: The present name of each class that either model, or `compare_by`, has named.
    names: Mapping[str, str]


class Evidence(NamedTuple):
    """What is known of the events that were compared."""

    accuracy: VerdictSums
    #: One table of paired events, or the champion's and the challenger's.
    tables: Sequence[Cells]
    wins: int | None = None
    losses: int | None = None


class LazyComparison:
    """A comparison as it stood at one moment. Its verdict is worked out when someone asks."""

    def __init__(self, champion: str, evidence: Callable[[], Evidence], criteria: Criteria) -> None:
        self.champion, self._evidence, self.criteria = champion, evidence, criteria

    @cached_property
    def result(self) -> Comparison:
        return _judge(self.champion, self._evidence(), self.criteria)


def _judge(champion: str, evidence: Evidence, criteria: Criteria) -> Comparison:
    sums, level, is_paired = evidence.accuracy, criteria.level, evidence.wins is not None
    values = (
        _accuracy(sums.champion_weight, sums.champion_wrong),
        _accuracy(sums.weight, sums.wrong),
    )
    measure = accuracy = Measure(ACCURACY, Difference(sums.lead, sums.variance, sums.size), values)
    tables = renamed(evidence.tables, criteria.names)
    tags = tables[-1].sums[SUPPORT].sum() / (sums.weight or math.inf) if criteria.multi_label else 1
    recalls = Recalls(tables, level, max(1, tags))
    if criteria.compare_by == COST:
        measure = cost_per_event(tables, criteria.prices, recalls.obstacle)
    elif criteria.compare_by == _BALANCED_ACCURACY:
        measure = recalls.balanced_accuracy()
    for name in named_class(criteria.compare_by):
        measure = recalls.of(criteria.names[name])
    if not sums.size > 0 and not measure.difference.size > 0:
        clause = "no labelled event" if is_paired else "no labelled events in the same step of time"
        measure = measure._replace(obstacle=f"the two have had {clause}")

    events = sums.events if is_paired else sums.events + sums.champion_events
    verdict, reason = _alone(measure, level, events)
    if not (criteria.compare_by or measure.obstacle):
        verdict, reason = _guarded(verdict, reason, measure, recalls, level, events)
    difference, lower, upper = _interval(measure, level)
    return Comparison(
        champion,
        is_paired,
        evidence.wins,
        evidence.losses,
        *_interval(accuracy, level),
        verdict=verdict,
        reason=f"{reason[0].upper()}{reason[1:]}.",
        compared_by=criteria.compare_by or ACCURACY,
        difference=difference,
        difference_lower_bound=lower,
        difference_upper_bound=upper,
        value=measure.values[1],
        champion_value=measure.values[0],
        events=int(sums.events),
        champion_events=int(sums.champion_events),
        accuracy=values[1],
        champion_accuracy=values[0],
        classes=recalls.most_changed(),
    )


def _alone(measure: Measure, level: float, events: float) -> tuple[Verdict, str]:
    """Give the verdict of one measure. `events` is how many the two have had together."""
    if measure.obstacle or not measure.difference.size > 0:
        clause = measure.obstacle or "no event has been compared"
        return "undecided", f"its {measure.words} can't be judged yet, since {clause}"
    _, lower, upper = _interval(measure, level)
    if lower > 0 or upper < 0:
        is_better = upper < 0 if measure.unit else lower > 0
        return "better" if is_better else "worse", _change(measure)
    more = _more_events(measure.difference.growth_needed(level), events)
    wait = f"; if that holds, it will be sure after {more}" if more else ""
    chance = ", which may be chance" if abs(measure.difference.lead) > _ZERO else " so far"
    return "undecided", f"{_change(measure)}{chance}{wait}"


def _guarded(
    verdict: Verdict, reason: str, accuracy: Measure, recalls: Recalls, level: float, events: float
) -> tuple[Verdict, str]:
    """Amend the verdict of accuracy by what has become of each class."""
    change, sooner = _change(accuracy), "--compare-by accuracy would decide sooner"
    if loss := recalls.loss():
        if verdict == "better":
            return "mixed", f"{change}, but {loss}"
        return "worse", f"{change}, and {loss}" if verdict == "worse" else loss
    if not accuracy.difference.lead > _ZERO:
        return verdict, reason
    if recalls.obstacle:
        return "undecided", f"{change}, but {recalls.obstacle}; {sooner}"
    if not (awaited := recalls.awaited()):
        kept = f"{change}, and no class has lost over {100 * MARGIN:g} points of recall"
        kept += ", with the rare ones taken together" if recalls.has_rare else ""
        return verdict, kept if verdict == "better" else reason
    name, growth = awaited
    if verdict == "undecided" and growth <= accuracy.difference.growth_needed(level):
        return verdict, reason
    more = _more_events(growth, events) or "more events"
    so_far = "" if verdict == "better" else " so far"
    wait = f"it takes {more} to tell whether the recall of {name} has held"
    return "undecided", f"{change}{so_far}, but {wait}; {sooner}"


def _interval(measure: Measure, level: float) -> tuple[float, float, float]:
    """Return a measure's difference and its bounds, as a share or in the unit of the costs."""
    unit, difference = measure.unit or 1, measure.difference
    lower, upper = difference.bounds(level, math.inf if measure.unit else 1)
    return unit * difference.mean, unit * lower, unit * upper


def _change(measure: Measure) -> str:
    if not abs(measure.difference.lead) > _ZERO:
        return f"its {measure.words} is the same"
    change = measure.difference.mean * (measure.unit or 100)
    decimals = 2 if measure.unit else 1
    amount = f"{abs(change):,.{decimals}f}" if abs(change) >= 0.1 else f"{abs(change):.{decimals}g}"
    direction = "higher" if change > 0 else "lower"
    return f"its {measure.words} is {direction} by {amount}{'' if measure.unit else ' points'}"


def _more_events(growth: float, events: float) -> str | None:
    """Say to two digits how many more events a growth by this factor takes, unless countless."""
    more = (growth - 1) * events
    return f"about {float(f'{max(more, 2):.2g}'):,.0f} more events" if more < _MANY_EVENTS else None


def _accuracy(weight: float, wrong: float) -> float:
    return float(1 - wrong / weight) if weight > _ZERO else math.nan
