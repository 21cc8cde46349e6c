"""Quality gates for `evaluate`: bounds that every model's metrics must keep, or it exits with 1.

A *challenger* is a model that is compared with another, its *champion*. An *operating point* is the
score threshold at which a given false positive rate, or a given precision, is reached.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields

from streameval.counts.windows.span import ALL
from streameval.diagnostics.rejects import MOST
from streameval.engine.snapshot import Snapshot, WindowSnapshot
from streameval.engine.spec import EngineSpec
from streameval.errors import UsageError, quote
from streameval.events.labels import OTHER
from streameval.metrics.fairness import FAIRNESS_METRICS, MIN_EVENTS, Fairness
from streameval.metrics.families.confusion import Average, ClassReport
from streameval.metrics.families.operating_points import POINTS
from streameval.metrics.families.top_k import TOP_K
from streameval.metrics.report import OVERALL, Report, overall

_NOTHING_COMPARED = "no model is compared with another; check --champion or --challenger-field"
_REJECTED = "rejected_ratio"
_AVERAGED = [field.name for field in fields(Average)]
_TOP_K = {f"top_{k}_accuracy": str(k) for k in TOP_K}
_COMPARISON_METRICS = [f"accuracy_difference{end}" for end in ("", "_lower_bound", "_upper_bound")]
_MODEL_METRICS = [*OVERALL, *_TOP_K, *_COMPARISON_METRICS, _REJECTED]
_CLASS_METRICS = [field.name for field in fields(ClassReport)]


@dataclass(frozen=True)
class Gate:
    """A bound on one metric, from `--fail-under` or `--fail-over`."""

    metric: str
    #: The class, the rate of an operating point, or the segment whose values are compared.
    label: str | None
    bound: float
    #: Whether the bound is the least value that passes, or else the greatest.
    least: bool

    @classmethod
    def parse(cls, text: str, least: bool) -> "Gate":
        """Read the value of one of the two flags.

        >>> Gate.parse("recall:cat=0.8", least=True)
        Gate(metric='recall', label='cat', bound=0.8, least=True)
        """
        flag = f"--fail-{'under' if least else 'over'} {quote(text)}"
        subject, _, number = text.rpartition("=")
        metric, colon, label = subject.partition(":")
        metric = metric.strip().lower().replace(".", "_").replace("-", "_")
        try:
            bound = float(number)
        except ValueError:
            bound = math.nan
        if not metric or not math.isfinite(bound):
            raise UsageError(f"{flag}: write it like accuracy=0.9 or recall:cat=0.8")
        if not colon and metric in _AVERAGED:
            raise UsageError(f"{flag}: say which, as in macro_{metric} or {metric}:CLASS")
        if not colon and metric in POINTS:
            raise UsageError(f"{flag}: say at which rate, as in {metric}:0.01=0.8")
        if not colon and metric in FAIRNESS_METRICS:
            raise UsageError(f"{flag}: say for which segment, as in {metric}:sex={bound:g}")
        known = [*_CLASS_METRICS, *POINTS, *FAIRNESS_METRICS] if colon else _MODEL_METRICS
        if (metric := metric.removeprefix("class_")) not in known:
            raise UsageError(f"{flag}: no such metric; use one of {', '.join(known)}")
        return cls(metric, label if colon else None, bound, least)

    def passes(self, value: float) -> bool:
        # A mean of 0.7 and 0.1 comes out as 0.39999999999999997.
        return value >= self.bound - 1e-12 if self.least else value <= self.bound + 1e-12

    @property
    def failure(self) -> str:
        return f"{'under' if self.least else 'over'} {self.bound:g}"


def reject_failures(gates: Sequence[Gate], ratio: float) -> Iterator[str]:
    """Describe the failure if too many rows were rejected. A gate may say how many that is."""
    given = [gate for gate in gates if gate.metric == _REJECTED]
    for gate in given or [Gate(_REJECTED, None, MOST, least=False)]:
        if not gate.passes(ratio):
            hint = "" if given else f"; --fail-over {_REJECTED}=X sets that line"
            yield f"{_REJECTED} is {ratio:.4g}, {gate.failure}{hint}"


def verdicts(snapshot: Snapshot) -> Iterator[str]:
    """Describe each challenger that fails `--fail-if-worse`."""
    comparisons = {name: m.comparison for name, m in snapshot.models.items() if m.comparison}
    if not comparisons:
        yield _NOTHING_COMPARED
    for name, comparison in comparisons.items():
        model, champion = f"model {quote(name)}", quote(comparison.champion)
        if math.isnan(comparison.difference):
            yield f"{model} has no events to compare with {champion}. {comparison.reason}"
        elif comparison.verdict == "worse":
            yield f"{model} is worse than {champion}. {comparison.reason}"
        elif comparison.verdict == "mixed":
            yield f"{model} is mixed against {champion}. {comparison.reason}"


def failures(gates: Sequence[Gate], snapshot: Snapshot, spec: EngineSpec) -> Iterator[str]:
    """Describe each gate that a model fails. An undefined value fails, since it proves nothing."""
    gates = [gate for gate in gates if gate.metric != _REJECTED]
    has_comparisons = any(model.comparison for model in snapshot.models.values())
    if not has_comparisons and any(gate.metric in _COMPARISON_METRICS for gate in gates):
        yield _NOTHING_COMPARED
    kept = {segment for model_spec in spec.every for segment in model_spec.index.segments}
    for gate in gates:
        if gate.metric in FAIRNESS_METRICS and gate.label not in kept:
            others = "".join(f", or use {quote(segment)}" for segment in sorted(kept))
            raise UsageError(
                f"the gate on {gate.metric} needs the segment {quote(gate.label)}, which isn't "
                f"kept; add it with --segment{others}"
            )
    for name, model in snapshot.models.items() if gates else ():
        report = model.windows[ALL].report(0)
        for gate in gates:
            subject = f"model {quote(name)}: {gate.metric}"
            if gate.metric in FAIRNESS_METRICS:
                if failure := _unfairness(gate, model.windows[ALL], report.fairness):
                    yield f"{subject} by {quote(gate.label)} {failure}"
                continue
            if gate.metric in _COMPARISON_METRICS:
                if not model.comparison:
                    continue
                value = getattr(model.comparison, gate.metric)
            elif gate.metric in POINTS:
                subject = f"{subject} at {gate.label}"
                if (value := _at_point(report, gate)) is None:
                    setting = gate.metric.removeprefix("recall").replace("_", "-")
                    yield f"{subject} isn't measured; add -{setting} {gate.label}"
                    continue
            elif gate.label is None:
                values = {**overall(report), **(report.top_k_accuracy or {})}
                value = values.get(_TOP_K.get(gate.metric, gate.metric), math.nan)
            elif row := report.per_class.get(spec.of(name).labels.shown(gate.label)):
                subject, value = f"{subject} of {quote(gate.label)}", getattr(row, gate.metric)
            else:
                yield f"model {quote(name)} has no class {quote(gate.label)}"
                continue
            if math.isnan(value):
                yield f"{subject} is undefined for these events"
            elif not gate.passes(value):
                yield f"{subject} is {value:.9g}, {gate.failure}"


def _unfairness(gate: Gate, window: WindowSnapshot, by_segment: Mapping[str, Fairness]) -> str:
    """Say how a model fails a gate on fairness, or return nothing if it passes."""
    if (segment := gate.label or "") not in window.segments:
        return "isn't measured; this model lacks that segment"
    if window.context.spec.multi_label:
        return "isn't measured for a multi-label model"
    if not (fairness := by_segment.get(segment)):
        return "needs a positive class; name one of the model's classes with --positive"
    figure, gap = fairness.figures[gate.metric], fairness.set_by[gate.metric]
    if not gap:
        return (
            f"is undefined for these events; it needs two values with {MIN_EVENTS} events each, "
            "and with both positives and negatives"
        )
    if not gate.passes(figure):
        return (
            f"is {figure:.9g}, {gate.failure}: the {gap.rate.replace('_', ' ')} is "
            f"{gap.lowest_rate:.4g} for {quote(gap.lowest)}, and "
            f"{gap.highest_rate:.4g} for {quote(gap.highest)}"
        )
    if OTHER in window.segments[segment] and OTHER not in fairness.left_out:
        return f"may hide a gap among the values in {OTHER}; raise --max-segment-values"
    return ""


def _at_point(report: Report, gate: Gate) -> float | None:
    """Find the recall at a gate's operating point, whose rate may be spelled in another way."""
    points = getattr(report, gate.metric) or {}
    recalls = {float(text): point.recall for text, point in points.items()}
    try:
        return recalls.get(float(gate.label or ""))
    except ValueError:
        return None
