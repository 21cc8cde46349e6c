"""The Python API: the service's counting, inside your own program."""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, tzinfo
from functools import partial
from os import PathLike
from time import time as wall_clock
from typing import TYPE_CHECKING, Any, Literal

from streameval.api.arguments import (
    columns,
    columns_of,
    epoch_of,
    extras,
    in_batches,
    of_releases,
    one_score,
    one_set,
    read_baseline,
    sequence,
    several,
    with_sets,
    zone_of,
)
from streameval.api.calls import Calls
from streameval.api.view import CHALLENGER, ModelView
from streameval.caveat import Caveat
from streameval.counts.costs import Costs
from streameval.counts.index import CLASS_LIMIT, DEFAULT_MAX_VALUES, IndexSpec
from streameval.counts.windows.span import DEFAULT_WINDOWS, Span, parse_duration, parse_windows
from streameval.decode.receipt import Receipt
from streameval.diagnostics.rejects import MAX_REJECTED, checked_limit
from streameval.drift.spec import (
    DEFAULT_FALSE_ALARM_PERIOD,
    DEFAULT_STEP,
    DriftSpec,
    baseline_span,
    checked_min_change,
)
from streameval.engine.comparisons import Comparisons
from streameval.engine.engine import Engine
from streameval.engine.model import Model
from streameval.engine.spec import DEFAULT_MAX_KEPT_MODELS, EngineSpec, ModelSpec
from streameval.errors import REASONS, UsageError
from streameval.events.events import Route
from streameval.events.labels import LabelSpec
from streameval.events.models import DEFAULT_MODEL, checked_model_name
from streameval.events.raw import Column, Field, Values
from streameval.events.times import localized
from streameval.events.validation import SourceSettings
from streameval.export.alarm_text import log_news
from streameval.export.gauges.budget import SeriesBudget
from streameval.metrics.intervals import DEFAULT_CONFIDENCE_LEVEL
from streameval.metrics.report import Report
from streameval.metrics.spec import operating_points
from streameval.releases.unpaired import StepSpec
from streameval.releases.verdict import checked_measure
from streameval.runtime.pipeline import Batch, Pipeline

if TYPE_CHECKING:
    from prometheus_client import Metric

#: The events of `update` are counted in bulk, once 2048 wait. Each takes four items of a list.
_MAX_WAITING = 4 * 2048
_RELEASE_FIELDS = {Field.VERSION, Field.CHALLENGER}
_Pickled = tuple[str, dict[str, Model], Comparisons, Calls, Counter[str], float | None, bool]


class Evaluator(ModelView):
    """Rolling-window metrics of one classifier, in constant memory. Safe to share among threads.

    >>> evaluator = Evaluator(windows=["5m", 3])
    >>> evaluator.update_many(["cat", "cat", "dog"], ["dog", "cat", "dog"])
    >>> evaluator.update("dog", "dog")
    >>> evaluator.report().accuracy, evaluator.report(3).accuracy
    (0.75, 1.0)
    >>> evaluator.report("5m").per_class["cat"].recall
    0.5
    """

    def __init__(
        self,
        windows: Iterable[str | int] | str | int = DEFAULT_WINDOWS,
        *,
        model: str = DEFAULT_MODEL,
        classes: Iterable[object] = (),
        aliases: Mapping[Any, Any] | None = None,
        max_classes: int = CLASS_LIMIT,
        ignore_case: bool = False,
        text_labels: bool = False,
        confidence_level: float = DEFAULT_CONFIDENCE_LEVEL,
        drift: bool = True,
        drift_step: str | int = DEFAULT_STEP,
        baseline: Report | Mapping[str, Any] | str | PathLike[str] | None = None,
        baseline_events: int | None = None,
        baseline_period: str | None = None,
        false_alarm_period: str = DEFAULT_FALSE_ALARM_PERIOD,
        positive: object = None,
        threshold: float | Mapping[Any, float] | None = None,
        segments: Iterable[str] | str = (),
        max_segment_values: int = DEFAULT_MAX_VALUES,
        retire_after: str | None = None,
        min_change: float | None = None,
        champion: object = None,
        missing_prediction: Literal["reject", "wrong"] = "wrong",
        costs: Mapping[Any, Mapping[Any, float | Mapping[str, float]]] | None = None,
        at_fpr: Iterable[float | str] | float | str = (),
        at_precision: Iterable[float | str] | float | str = (),
        multi_label: bool = False,
        tag_delimiter: str | None = None,
        exact_labels: bool = False,
        truth_aliases: Mapping[Any, Any] | None = None,
        prediction_aliases: Mapping[Any, Any] | None = None,
        logits: bool = False,
        max_rejected: float = MAX_REJECTED,
        time_zone: str | tzinfo | None = None,
        compare_by: str | None = None,
    ) -> None:
        if missing_prediction not in ("reject", "wrong"):
            raise UsageError("missing_prediction must be 'reject' or 'wrong'")
        counts_abstentions = missing_prediction == "wrong"
        self._calls = Calls(counts_abstentions, tag_delimiter, checked_limit(max_rejected))
        name = checked_model_name(model)
        detection = DriftSpec(
            Span.parse(drift_step),
            baseline_span(baseline_events, baseline_period),
            parse_duration(false_alarm_period),
            min_change=checked_min_change(min_change),
        )
        labels = LabelSpec(
            classes=tuple(sequence(classes, "classes")),
            aliases=dict(aliases or {}),
            ignore_case=ignore_case,
            text_labels=text_labels,
            positive=positive,
            multi_label=multi_label,
            logits=logits,
            is_exact=exact_labels,
            truth_aliases=dict(truth_aliases or {}),
            prediction_aliases=dict(prediction_aliases or {}),
        ).with_threshold(threshold)
        split_by = (segments,) if isinstance(segments, str) else tuple(dict.fromkeys(segments))
        prices = Costs(costs, labels) if costs else None
        spec = ModelSpec(
            index=IndexSpec(labels, max_classes, split_by, max_segment_values, prices),
            at_fpr=operating_points(several(at_fpr), "at_fpr"),
            at_precision=operating_points(several(at_precision), "at_precision"),
            windows=parse_windows([windows] if isinstance(windows, str | int) else windows),
            drift=detection if drift else None,
            test_set=None if baseline is None else read_baseline(baseline, name),
            confidence_level=confidence_level,
            champion=None if champion is None else checked_model_name(champion),
            compare_by=None if compare_by is None else checked_measure(compare_by, labels),
            zone=zone_of(time_zone),
        )
        self._start(name, spec, None if retire_after is None else parse_duration(retire_after))

    def _start(self, name: str, spec: ModelSpec, retire_after: float | None) -> None:
        self._name, self._spec, self._has_tags = name, spec, spec.labels.multi_label
        self._zone = spec.zone or UTC
        seconds = spec.drift.step.seconds if spec.drift else None
        engine_spec = EngineSpec(
            spec,
            {name: spec},
            max_models=DEFAULT_MAX_KEPT_MODELS,
            evicts_models=False,
            has_versions=True,
            steps=StepSpec(seconds) if seconds else StepSpec(),
            retire_after=retire_after,
        )
        self._pipeline = Pipeline(engine_spec)
        self._engine = self._pipeline.engine
        #: Four items for each event of `update`: its truth, prediction, time and other columns.
        self._waiting: list[Any] = []
        self._lock = threading.Lock()

    def update(
        self,
        y_true: object,
        y_pred: object = None,
        *,
        time: object = None,
        score: object = None,
        confidence: object = None,
        weight: object = None,
        segments: Mapping[str, object] | None = None,
        version: object = None,
        challenger: object = None,
        value: object = None,
    ) -> None:
        """Count one event, at `time` or else now. A bad one is counted in `rejected`."""
        more = None
        if self._has_tags:
            y_true, y_pred, challenger = map(one_set, (y_true, y_pred, challenger))
        if not (
            score is confidence is weight is value is segments is version is challenger is None
        ):
            known = self._spec.index.segments
            more = extras(one_score(score), confidence, weight, value, segments, known)
            more |= of_releases(version, challenger)
        # Extending a list is atomic, so events can wait without the lock, to be counted in bulk.
        waiting, now = self._waiting, wall_clock()
        waiting += (y_true, y_pred, now if time is None else time, more)
        # An event ahead of the clock can't wait: it must be judged by the time of its arrival.
        if len(waiting) >= _MAX_WAITING or not (time is None or _is_past(time, now, self._zone)):
            with self._lock:
                self._count_waiting()

    def update_many(
        self,
        y_true: Iterable[object],
        y_pred: Iterable[object] | None = None,
        *,
        time: object = None,
        score: Iterable[object] | None = None,
        confidence: Iterable[object] | None = None,
        weight: object = None,
        segments: Mapping[str, object] | None = None,
        version: object = None,
        challenger: Iterable[object] | None = None,
        value: object = None,
    ) -> None:
        """Count lists, arrays or pandas columns. `time` is one time for all, or one for each."""
        more = extras(score, confidence, weight, value, segments, self._spec.index.segments)
        more |= of_releases(version, challenger)
        self._add({Field.TRUTH: y_true, Field.PREDICTION: y_pred, **more}, time)

    def add_predictions(
        self,
        y_pred: Iterable[object] | None = None,
        *,
        time: object = None,
        score: Iterable[object] | None = None,
        confidence: Iterable[object] | None = None,
        segments: Mapping[str, object] | None = None,
        version: object = None,
        challenger: Iterable[object] | None = None,
    ) -> None:
        """Count predictions that have no label yet, for `shifts` and `estimated_accuracy`."""
        more = extras(score, confidence, None, None, segments, self._spec.index.segments)
        more |= of_releases(version, challenger)
        self._add({Field.PREDICTION: y_pred, **more}, time)

    def version(self, version: object) -> ModelView:
        """The reports, alarms and comparison of the events that had this version."""
        return self._version(version)

    @property
    def rejected(self) -> dict[str, int]:
        """How many events were not counted, by reason."""
        with self._counted() as engine:
            return dict(engine.rejected)

    def __add__(self, other: "Evaluator") -> "Evaluator":
        """A new evaluator with the counts of both, and this one's name, classes and alarms."""
        if not isinstance(other, Evaluator):
            return NotImplemented
        ours, theirs = self._spec, other._spec
        if set(ours.windows) != set(theirs.windows):
            raise UsageError("evaluators can be added only if they have the same windows")
        if not ours.labels.reads_like(theirs.labels):
            raise UsageError("evaluators can be added only if they read labels the same way")
        if str(self._zone) != str(other._zone):
            raise UsageError("evaluators can be added only if they have the same time_zone")
        has_same_segments = set(ours.index.segments) == set(theirs.index.segments)
        if ours.labels.positive_key != theirs.labels.positive_key or not has_same_segments:
            raise UsageError(
                "evaluators can be added only with the same positive class and segments"
            )
        total = Evaluator.__new__(Evaluator)
        total._start(self._name, ours, self._engine.spec.retire_after)
        total._calls = replace(self._calls, events=0, of_last_call=[], score_classes=None)
        for part in (self, other):
            with part._counted() as engine:
                total._calls.events += part._calls.events
                total._engine.merge(engine, partial(_renamed, part._name, self._name))
                for name, model in engine.models.items() if part is self else ():
                    total._engine.models[name].copy_detector(model)  # sequential tests don't add
        return total

    def collect(self) -> Iterator["Metric"]:
        """Give the gauges. This makes it a collector, for `registry.register(evaluator)`."""
        from streameval.export.gauges.collector import families
        from streameval.export.gauges.samples import one_by_one, quality_series

        with self._counted() as engine:
            caveats = self._calls.caveats(engine.rejected)
            warnings = [replace(caveat, topic=self._name) for caveat in caveats]
            snapshot = self._pipeline.snapshot(wall_clock(), warnings, guessed={})
        # There is no topic here, so the model's name stands in for it.
        rejects = [
            ("rejected_events_total", (self._name, reason), snapshot.rejected.get(reason, 0))
            for reason in REASONS
        ]
        return families([*one_by_one(quality_series(snapshot, SeriesBudget())), *rejects])

    def describe(self) -> Iterator["Metric"]:
        """Claim no names, so that the evaluators of several models can share a registry."""
        return iter(())

    def __getstate__(self) -> _Pickled:
        with self._counted() as engine:
            models, comparisons = deepcopy((engine.models, engine.comparisons))
            rest = engine.rejected.copy(), engine.spec.retire_after, engine.has_predictions
            return self._name, models, comparisons, deepcopy(self._calls), *rest

    def __setstate__(self, state: _Pickled) -> None:
        name, models, comparisons, self._calls, rejected, retire_after, has_predictions = state
        self._start(name, models[name].spec, retire_after)
        engine = self._engine
        engine.models, engine.comparisons = models, comparisons
        engine.rejected, engine.has_predictions = rejected, has_predictions
        engine.reconfigure(engine.spec, now=0)

    @contextmanager
    def _counted(self) -> Iterator[Engine]:
        """Hold the lock, and give the engine once all waiting events are counted."""
        with self._lock:
            self._count_waiting()
            yield self._engine

    def _source_caveats(self) -> list[Caveat]:
        with self._counted() as engine:
            unknown = engine.comparisons.unknown_champions(is_final=False)
            return [*self._calls.caveats(engine.rejected), *unknown]

    def _add(self, given: Mapping[Column, Any], time: object) -> None:
        if self._has_tags:
            given = with_sets(given, self._spec.labels.classes)
        given = columns(given, time, self._zone)
        with self._counted() as engine:
            is_new = all(model.is_empty for model in engine.models.values())
            if is_new and not self._spec.labels.classes and (tags := columns_of(given)):
                self._declare(tags)
            self._count(self._calls.with_named_scores(given, self._spec.labels))

    def _declare(self, tags: Sequence[object]) -> None:
        """Declare the columns of the first indicator matrix as the tags, even the empty ones."""
        index, spec = self._spec.index, self._engine.spec
        labels = replace(index.labels, classes=tuple(dict.fromkeys(map(index.labels.shown, tags))))
        self._spec = replace(self._spec, index=replace(index, labels=labels))
        self._engine.reconfigure(spec.mapped(lambda _: self._spec), now=0)

    def _count_waiting(self) -> None:
        if not (waiting := self._waiting[:]):
            return
        del self._waiting[: len(waiting)]
        truth, prediction, time, more = (waiting[item::4] for item in range(4))
        time = localized(time, self._zone)
        given: dict[Column, Values]
        given = {Field.TRUTH: truth, Field.PREDICTION: prediction, Field.TIME: time}
        for column in set().union(*filter(None, more)):
            given[column] = [row.get(column) if row else None for row in more]
        self._count(given)

    def _count(self, given: Mapping[Column, Values]) -> None:
        now = wall_clock()
        route = Route(counts_abstentions=self._calls.counts_abstentions)
        if _RELEASE_FIELDS & given.keys():
            route = route._replace(has_versions=True, challenger=CHALLENGER)
        channel = SourceSettings(
            self._name, route, tag_delimiter=self._calls.tag_delimiter, zone=self._zone
        )
        for raw in in_batches(given):
            checked = self._pipeline.check(raw, channel, now)
            self._calls.note(raw, checked, self._has_tags)
            receipt = Receipt(self._name, rejected=checked.rejected)
            self._pipeline.count(Batch(checked.events, receipts=[receipt]))
        log_news(self._engine)


def _renamed(before: str, after: str, model: str) -> str:
    return after + model.removeprefix(before)


def _is_past(time: object, now: float, zone: tzinfo) -> bool:
    return (isinstance(time, float | int) and time <= now) or epoch_of(time, zone) <= now
