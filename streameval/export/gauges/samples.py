"""Lists a snapshot's Prometheus series as (name, label values, number), within `SeriesBudget`.

A `Caveat` is a warning about the input, or a reason to withhold numbers. The *join* pairs
predictions with their late labels. A *segment* is an attribute of events, such as their region.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

from streameval.caveat import Caveat
from streameval.counts.windows.span import ALL
from streameval.engine.label_timing import has_late_labels, label_due
from streameval.engine.model_state import STATES
from streameval.engine.snapshot import ModelSnapshot, Snapshot, WindowSnapshot
from streameval.events.times import DELAY_BOUNDS
from streameval.export.catalogue import CATALOGUE, HISTOGRAM, Sample, SampleGrid
from streameval.export.gauges.budget import SeriesBudget
from streameval.export.gauges.drift import drift_series, incident_series
from streameval.export.gauges.window import OptionalSeries, window_grids
from streameval.export.status import PipelineHealth
from streameval.join.activity import ModelActivity
from streameval.releases.verdict import VERDICTS, Comparison
from streameval.version import __version__

_SEGMENT_COVERAGE = "segment_window_coverage_ratio"
_DELAY_BOUNDS = (*(f"{bound}.0" for bound in DELAY_BOUNDS), "+Inf")


class Section(NamedTuple):
    """Series that are slow to `make`, and may be cached while `sources` are the same objects."""

    key: tuple[str, ...]
    sources: tuple[object, ...]
    make: Callable[[], Iterable[Sample | SampleGrid]]


Series = Sample | SampleGrid | Section


def quality_series(snapshot: Snapshot, budget: SeriesBudget) -> Iterator[Series]:
    """List all series of the models, the join and the warnings."""
    for name, model in snapshot.models.items():
        for state in STATES:
            yield "model_state", (name, state), int(state == snapshot.states[name].state)
        yield from _model_series(name, model, budget.among(model.windows))
        yield from incident_series(name, snapshot)
        if snapshot.join and model.has_predictions:
            yield from _join_samples(name, snapshot.join.of(name))
            yield from _timing_samples(name, snapshot)
    if snapshot.page_url:
        yield "page_info", (snapshot.page_url,), 1
    if join := snapshot.join:
        yield "join_stored_events", (), join.stored
        yield from (("join_pending_events", (side,), n) for side, n in join.pending.items())
        yield from (("join_dropped_events_total", labels, n) for labels, n in join.dropped.items())
    warnings = _labels_of(snapshot.caveats)
    yield from (("warning_active", labels, 1) for labels in warnings)
    yield from (("numbers_withheld", labels, 1) for labels in _labels_of(snapshot.refusals))
    if snapshot.budget < math.inf:  # `Evaluator`s have none, and would clash on these series
        yield "warnings", (), len(warnings)
        yield "state_budget_bytes", (), snapshot.budget
        yield "state_budget_exceeded", (), int(snapshot.is_over_budget)


def _labels_of(caveats: Iterable[Caveat]) -> list[tuple[str, str, str]]:
    labels = ((caveat.code, caveat.model or "", caveat.topic or "") for caveat in caveats)
    return list(dict.fromkeys(labels))


def one_by_one(all_series: Iterable[Series]) -> Iterator[Sample]:
    for series in all_series:
        if isinstance(series, Section):
            yield from one_by_one(series.make())
        elif isinstance(series, SampleGrid):
            yield from series.samples()
        else:
            yield series


def _model_series(name: str, model: ModelSnapshot, budget: SeriesBudget) -> Iterator[Series]:
    yield "evaluated_events_total", (name,), model.evaluated
    if version := model.version:
        yield "model_info", (name, version.name, version.version), 1
        yield "version_serving", (name,), int(version.is_serving)
    if model.comparison:
        yield from _comparison_samples(name, model.comparison)
    if model.has_predictions:
        yield "predictions_total", (name,), model.predicted
    yield "late_events_total", (name,), model.late
    yield "state_size_bytes", (name,), model.nbytes
    if model.last_event is not None:
        yield "last_event_timestamp_seconds", (name,), model.last_event
    total = model.windows[ALL]
    # Only a window whose text isn't cached needs this. Withheld numbers count for it too.
    optional = cache(partial(OptionalSeries.of, replace(total, view=model.diagnosis.views[ALL])))
    for window_name, window in model.windows.items():
        labels = name, window_name
        yield "window_coverage_ratio", labels, window.coverage
        for segment, values in budget.segments(window_name, window.segments).items():
            coverages = [float(window.coverage)] * len(values)
            yield SampleGrid(_SEGMENT_COVERAGE, (*labels, segment), (tuple(values),), coverages)
        make = partial(_window_series, labels, window, budget, optional, model.has_predictions)
        yield Section(labels, (window.view,), make)
    if model.drift:
        classes = budget.classes(name, "", total.view.layout)
        make_drift = partial(drift_series, name, model.drift, classes, total.segments)
        yield Section((name,), (model.drift, total.view), make_drift)


def _window_series(
    labels: tuple[str, str],
    window: WindowSnapshot,
    budget: SeriesBudget,
    optional: Callable[[], OptionalSeries],
    has_predictions: bool,
) -> Iterator[Sample | SampleGrid]:
    model_name, window_name = labels
    classes = budget.classes(model_name, window_name, window.view.layout)
    yield from window_grids(labels, window, optional(), classes, budget.matrix_classes)
    if has_predictions and (predictions := window.predictions()):
        yield "join_labelled_ratio", labels, predictions.labelled_ratio
        counts: list[float] = [predictions.per_class[name] for name in classes]
        yield SampleGrid("window_predictions", labels, (tuple(classes),), counts)
    if "all" not in window.view.withheld:
        for segment, fairness in window.fairness().items():
            yield from ((name, (*labels, segment), x) for name, x in fairness.figures.items())
    # All segment values together get only as many class and matrix series as one model may have.
    size, all_classes = sum(map(len, window.segments.values())), window.view.classes
    classes = all_classes if size * len(all_classes) <= budget.series_classes else []
    for segment in budget.segments(window_name, window.segments):
        matrix = int(budget.matrix_classes / math.sqrt(size))
        for values, stack in window.stacks(segment):
            yield from window_grids((*labels, segment), stack, optional(), classes, matrix, values)


def _comparison_samples(model: str, comparison: Comparison) -> Iterator[Sample]:
    labels = model, comparison.champion
    for name, value in vars(comparison).items():
        if value is not None and name != "verdict" and f"comparison_{name}" in CATALOGUE:
            more = (comparison.compared_by,) if name.startswith("difference") else ()
            number = int(value) if isinstance(value, bool) else value
            yield f"comparison_{name}", (*labels, *more), number
    for verdict in VERDICTS:
        yield "comparison_verdict", (*labels, verdict), int(verdict == comparison.verdict)
    for row in comparison.classes:
        yield "comparison_class_recall_difference", (*labels, row.class_name), row.recall_difference
        yield "comparison_class_lost", (*labels, row.class_name), int(row.lost)


def _join_samples(model: str, joins: ModelActivity) -> Iterator[Sample]:
    for name in ("predictions", "matches", "corrections", "defaults"):
        yield f"join_{name}_total", (model,), getattr(joins, name)
    for bound, count in zip(_DELAY_BOUNDS, accumulate(joins.delays), strict=True):
        yield f"{HISTOGRAM}_bucket", (model, bound), count
    yield f"{HISTOGRAM}_sum", (model,), joins.delay_sum
    yield f"{HISTOGRAM}_count", (model,), sum(joins.delays)


def _timing_samples(name: str, snapshot: Snapshot) -> Iterator[Sample]:
    model = snapshot.models[name]
    yield "join_labels_late", (name,), int(has_late_labels(model))
    if due := label_due(name, snapshot):
        yield "join_label_due_timestamp_seconds", (name,), due
    if model.delay and model.delay.now > -math.inf:
        yield "join_learned_delay_seconds", (name,), model.delay.seconds
    if model.settled_day is not None:
        yield "join_settled_day_timestamp_seconds", (name,), model.settled_day


def pipeline_samples(pipeline: PipelineHealth) -> Iterator[Sample]:
    yield "build_info", (__version__, pipeline.client), 1
    yield from pipeline.more
    yield "kafka_up", (), int(pipeline.kafka_up)
    yield "ready", (), int(pipeline.not_ready is None)
    yield "stalled_seconds", (), round(pipeline.stalled, 1)
    yield "stall_recoveries_total", (), pipeline.recoveries
    for topic, count in pipeline.consumed.items():
        yield "consumed_messages_total", (topic,), count
        yield "ignored_messages_total", (topic,), pipeline.ignored[topic]
    yield "checkpoint_failures_total", (), pipeline.checkpoint_failures
    if pipeline.last_checkpoint is not None:
        yield "checkpoint_last_success_timestamp_seconds", (), pipeline.last_checkpoint
    for labels, count in pipeline.rejected.items():
        yield "rejected_events_total", labels, count
    for (topic, number), lag in sorted(pipeline.lag.items()):
        yield "kafka_consumer_lag_messages", (topic, str(number)), math.nan if lag is None else lag
    for (topic, number), count in sorted(pipeline.skipped.items()):
        yield "kafka_skipped_messages_total", (topic, str(number)), count
