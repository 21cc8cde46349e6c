"""Lists a snapshot's Prometheus series as (name, label values, number), within `SeriesBudget`."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from streameval.caveat import Caveat
from streameval.counts.windows.span import ALL
from streameval.drift.snapshot import DriftSnapshot
from streameval.engine.model_state import STATES
from streameval.engine.snapshot import ModelSnapshot, Snapshot, WindowSnapshot
from streameval.events.times import DELAY_BOUNDS
from streameval.export.catalogue import HISTOGRAM, Sample, SampleGrid
from streameval.export.gauges.budget import SeriesBudget
from streameval.export.gauges.drift import drift_samples, segment_samples, shift_samples
from streameval.export.gauges.window import OptionalSeries, SeriesScope, window_grids
from streameval.export.status import PipelineHealth
from streameval.join.activity import JoinActivity, ModelActivity
from streameval.releases.verdict import VERDICTS, Comparison
from streameval.version import __version__

_OF_COMPARISON = (
    *("paired", "wins", "losses", "events", "accuracy_difference"),
    *("accuracy_difference_lower_bound", "accuracy_difference_upper_bound"),
)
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
        if snapshot.join and model.has_predictions:
            yield from _model_join_samples(name, snapshot.join.of(name))
    if snapshot.join:
        yield from _join_samples(snapshot.join)
    active = _labels_of(snapshot.caveats)
    yield from (("warning_active", labels, 1) for labels in active)
    yield from (("numbers_withheld", labels, 1) for labels in _labels_of(snapshot.refusals))
    if snapshot.budget < math.inf:  # `Evaluator`s have none, and would clash on these series
        yield "warnings", (), len(active)
        yield "state_budget_bytes", (), snapshot.budget
        yield "state_budget_exceeded", (), int(snapshot.is_over_budget)


def _labels_of(caveats: Iterable[Caveat]) -> list[tuple[str, str, str]]:
    return list(dict.fromkeys((each.code, each.model or "", each.topic or "") for each in caveats))


def one_by_one(series: Iterable[Series]) -> Iterator[Sample]:
    for each in series:
        if isinstance(each, Section):
            yield from one_by_one(each.make())
        elif isinstance(each, SampleGrid):
            yield from each.samples()
        else:
            yield each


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
    counted = replace(total, view=model.diagnosis.views[ALL])  # with any withheld numbers
    optional = cache(partial(OptionalSeries.of, counted))
    for span, window in model.windows.items():
        scopes = _scopes(name, span, window, budget)
        for scope in scopes:
            yield scope.grid("window_coverage_ratio", window.coverage)
        make = partial(_window_series, scopes, window, budget, optional, model.has_predictions)
        yield Section((name, span), (window.view,), make)
    if model.drift:
        classes = budget.classes(name, "", total.view.layout)
        make_drift = partial(_drift_series, name, model.drift, classes, total)
        yield Section((name,), (model.drift, total.view), make_drift)


def _drift_series(
    name: str, drift: DriftSnapshot, classes: list[str], total: WindowSnapshot
) -> Iterator[Sample | SampleGrid]:
    yield from drift_samples(name, drift, classes)
    yield from shift_samples(name, drift, classes)
    yield from segment_samples(name, drift, total.segments)


def _scopes(
    name: str, span: str, window: WindowSnapshot, budget: SeriesBudget
) -> list[SeriesScope]:
    """List the whole model, and then each segment that has series in this window."""
    segments = window.segments
    if sum(map(len, segments.values())) > budget.series_classes and span != budget.class_window:
        segments = {}
    parts = [
        SeriesScope((name, span, key), tuple(values)) for key, values in segments.items() if values
    ]
    return [SeriesScope((name, span)), *parts]


def _window_series(
    scopes: list[SeriesScope],
    window: WindowSnapshot,
    budget: SeriesBudget,
    optional: Callable[[], OptionalSeries],
    has_predictions: bool,
) -> Iterator[Sample | SampleGrid]:
    whole, *segments = scopes
    (name, span), every_class = whole.labels, window.view.classes
    classes = budget.classes(name, span, window.view.layout)
    yield from _shown(
        window_grids(whole, window, classes, budget.matrix_classes, optional()), window
    )
    if has_predictions and (made := window.predictions()):
        yield "join_labelled_ratio", whole.labels, made.labelled_ratio
        counts = [made.per_class[label] for label in classes]
        yield whole.grid("window_predictions", counts, tuple(classes))
    # All segment values together get only as many class and matrix series as one model may have.
    values = sum(map(len, window.segments.values()))
    for scope in segments:
        classes = every_class if values * len(every_class) <= budget.series_classes else []
        matrix = int(budget.matrix_classes / math.sqrt(values))
        for names, stack in window.stacks(scope.labels[-1]):
            grids = window_grids(
                SeriesScope(scope.labels, names), stack, classes, matrix, optional()
            )
            yield from _shown(grids, stack)


def _shown(grids: Iterable[SampleGrid], window: WindowSnapshot) -> Iterator[SampleGrid]:
    """Leave out the numbers that are withheld. One that is only undefined stays, as NaN."""
    return (grid for grid in grids if not (window.view.withheld and np.isnan(grid.values).all()))


def _comparison_samples(model: str, comparison: Comparison) -> Iterator[Sample]:
    labels = model, comparison.champion
    for name in _OF_COMPARISON:
        if (value := getattr(comparison, name)) is not None:
            yield f"comparison_{name}", labels, int(value) if isinstance(value, bool) else value
    for verdict in VERDICTS:
        yield "comparison_verdict", (*labels, verdict), int(verdict == comparison.verdict)
    for row in comparison.classes:
        yield "comparison_class_recall_difference", (*labels, row.class_name), row.recall_difference


def _join_samples(join: JoinActivity) -> Iterator[Sample]:
    yield "join_stored_events", (), join.stored
    for side, count in join.pending.items():
        yield "join_pending_events", (side,), count
    for labels, count in join.dropped.items():
        yield "join_dropped_events_total", labels, count


def _model_join_samples(model: str, joins: ModelActivity) -> Iterator[Sample]:
    for name in ("predictions", "matches", "corrections", "defaults"):
        yield f"join_{name}_total", (model,), getattr(joins, name)
    for bound, count in zip(_DELAY_BOUNDS, accumulate(joins.delays), strict=True):
        yield f"{HISTOGRAM}_bucket", (model, bound), count
    yield f"{HISTOGRAM}_sum", (model,), joins.delay_sum
    yield f"{HISTOGRAM}_count", (model,), sum(joins.delays)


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
