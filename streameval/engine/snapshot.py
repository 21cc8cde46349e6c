"""Frozen counts, safe to hand to other threads. Metrics are computed when someone asks.

A `Caveat` is a diagnostic's result. It is a *refusal* if it withholds numbers, and else a warning.
A *period* is a time range within a window, and a *segment* a field, such as region, to split by.
"""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

from streameval.caveat import Caveat
from streameval.counts.tables import PERIOD_DETAIL
from streameval.counts.view import CountsView
from streameval.counts.windows.history import Every, FrozenHistory
from streameval.counts.windows.label_delay import LabelDelay
from streameval.counts.windows.span import ALL
from streameval.counts.windows.window import Period
from streameval.drift.snapshot import DriftSnapshot
from streameval.engine.diagnosis import Diagnosis
from streameval.engine.model_state import ModelState, state_of
from streameval.engine.periods import LabelProgress
from streameval.join.activity import JoinActivity
from streameval.metrics.fairness import Fairness, fairness_of
from streameval.metrics.families import confusion, tags
from streameval.metrics.families.confusion import Confusion
from streameval.metrics.families.predictions import PREDICTIONS, Predictions, predictions_in
from streameval.metrics.families.predictions import read as read_predictions
from streameval.metrics.family import Context
from streameval.metrics.metric_set import MetricSet
from streameval.metrics.report import Report
from streameval.releases.verdict import Comparison, LazyComparison


@dataclass(frozen=True)
class WindowSnapshot:
    """The frozen counts of one window of a model, and the metrics that they give."""

    metric_set: MetricSet
    view: CountsView
    context: Context
    #: Its periods that have labelled events, oldest first. `all` has them only for files.
    periods: Sequence[Period]
    #: The share of the window's length for which events were being read.
    coverage: float
    #: All periods of a time window, including those that have only predictions.
    all_periods: Sequence[Period] = ()
    #: The class by which its segments' values are compared. A part of a window has none.
    positive: str | None = None

    def report(self, brief: int | None = None) -> Report:
        """Compute the metrics. `brief` skips curves, and a matrix of over `brief` classes."""
        context = self.context._replace(brief=brief)
        report = self.metric_set.report(self.view, context, self.coverage)
        return replace(report, fairness=self.fairness()) if self.positive else report

    def values(self, brief: int | None = None) -> dict[str, Any]:
        """Return the fields of the report but `fairness`, with columns for `per_class`."""
        return self.metric_set.values(self.view, self.context._replace(brief=brief), self.coverage)

    def confusion(self, brief: int) -> Confusion:
        """Count each class against the rest, with a matrix only up to `brief` classes."""
        family = tags if self.context.spec.multi_label else confusion
        summary: Confusion = family.read(self.view, self.context._replace(brief=brief))
        return summary

    @property
    def is_weighted(self) -> bool:
        """Whether its counts by class are sums of weights, and not numbers of events."""
        return self.view.has(confusion.SQUARES)

    def predictions(self) -> Predictions | None:
        """Count all predictions, labelled or not. A window of the last N events has none."""
        return read_predictions(self.view, self.context)

    @property
    def segments(self) -> Mapping[str, Collection[str]]:
        """Each segment's values, whether or not this window has events of them."""
        return self.view.layout.segments

    def fairness(self) -> dict[str, Fairness]:
        """Compare the values of each segment. A model without a positive class has no entries."""
        if self.positive is None:
            return {}
        view = self.view
        has_predictions = self.context.holds_predictions and PREDICTIONS in view.layout.total.tables
        return {
            name: fairness_of(view, name, self.positive, has_predictions) for name in self.segments
        }

    def segment(self, name: str) -> dict[str, "WindowSnapshot"]:
        """Return this window for each value of a segment."""
        return dict(zip(self.segments[name], self.layers(name), strict=True))

    def layers(self, name: str) -> Iterator["WindowSnapshot"]:
        """Yield this window for each value of a segment, in the order of the values."""
        for _, stack in self.stacks(name):
            yield from (replace(stack, view=view) for view in stack.view.layers())

    def segment_values(self, name: str, brief: int) -> Iterator[dict[str, Any]]:
        """Yield the `values` of each of the `layers`, in a small part of the time."""
        context = self.context._replace(brief=brief)
        for view in self.view.stack(name).batches(brief):
            yield from self.metric_set.values_by_layer(view, context, self.coverage)

    def stacks(self, name: str) -> Iterator[tuple[tuple[str, ...], "WindowSnapshot"]]:
        """Yield (values, window) for many segment values at once. Their numbers are arrays."""
        values = iter(self.segments[name])
        for view in self.view.stack(name).batches():
            stack = replace(self, view=view, periods=(), positive=None)
            yield tuple(islice(values, *view.depth)), stack

    def during(self, period: Period) -> "WindowSnapshot":
        view = self.view.of(period.counts)
        return replace(self, view=view, periods=(), coverage=1.0, positive=None)

    def confusions(self, periods: Sequence[Period]) -> Iterator[Confusion]:
        """Yield the `confusion` of many periods at once. Its arrays have a last axis for them."""
        for view in self.view.stacks_of([period.counts for period in periods]):
            yield replace(self, view=view).confusion(brief=0)

    def trend(self) -> Iterator[tuple[Period, Report]]:
        return ((period, self.during(period).report()) for period in self.periods)


class PeriodSnapshot(NamedTuple):
    """The counts between two times, and how many of that time's predictions have their labels."""

    start: float
    end: float
    window: WindowSnapshot
    labels: LabelProgress | None


class ModelVersion(NamedTuple):
    """The two parts of a model's name NAME@VERSION, and whether that version is in use."""

    name: str
    #: The version is empty for the model that counts the events without one.
    version: str
    #: False once this version has gone silent while other versions still get events.
    is_serving: bool


@dataclass(frozen=True)
class ModelSnapshot:
    """One model at one moment: its windows, its alarms, its diagnostics and its comparison."""

    windows: Mapping[str, WindowSnapshot]
    #: The labelled events that this process has counted, and those too old for any window.
    evaluated: int
    late: int
    last_event: float | None
    drift: DriftSnapshot | None
    nbytes: int
    #: Predictions counted by this process, with or without a truth.
    predicted: int
    diagnosis: Diagnosis
    #: The time of its newest prediction, with or without a label.
    last_output: float | None = None
    #: Whether its predictions are counted as they are made, with or without a label.
    has_predictions: bool = False
    version: ModelVersion | None = None
    compared: LazyComparison | None = None
    #: Its counts by the time of prediction, if it keeps them, and in a join how long labels take.
    history: FrozenHistory | None = None
    delay: LabelDelay | None = None
    #: The time up to which the stream has been read.
    read_until: float = math.inf
    #: The start of the day that the window `settled` holds.
    settled_day: float | None = None

    @property
    def comparison(self) -> Comparison | None:
        return self.compared.result if self.compared else None

    def periods(self) -> Iterator["PeriodSnapshot"]:
        """Yield the periods that the window `all` of a file is split into."""
        total = self.windows[ALL]
        return (self._period(period, total) for period in total.periods)

    def history_of(self, every: Every, since: float = -math.inf) -> Iterator["PeriodSnapshot"]:
        """Yield the hours or the days of prediction that end after `since`, oldest first."""
        total = self.windows[ALL]
        view = replace(
            total.view, layout=total.view.layout.without_segments(), detail=PERIOD_DETAIL
        )
        for period in self.history.periods_of(every, since) if self.history else ():
            if period.counts.pairs or predictions_in(period.counts):
                yield self._period(period, replace(total, view=view))

    def _period(self, period: Period, total: WindowSnapshot) -> "PeriodSnapshot":
        window, labels = total.during(period), LabelProgress.of(period, self.delay, self.read_until)
        if labels.withheld:
            window = replace(window, view=window.view.without(frozenset(["all"])))
        # A period of so many pairs, or of a join without times, doesn't know its predictions.
        is_known = PREDICTIONS in period.counts.tables or not self.has_predictions
        return PeriodSnapshot(period.start, period.end, window, labels if is_known else None)

    def withholding(self, refusals: Callable[[str], Sequence[Caveat]]) -> "ModelSnapshot":
        """Withhold the numbers that are in doubt. `refusals` gives the reasons for each window.

        A baseline and its alarms are made of the same events, so they go when all else does.
        """
        if not refusals(ALL):
            return self
        windows = {}
        for name, window in self.windows.items():
            withheld = frozenset(caveat.withholds for caveat in refusals(name) if caveat.withholds)
            windows[name] = replace(window, view=window.view.without(withheld))
        model = replace(self, windows=windows)
        return replace(model, drift=None) if model.is_withheld else model

    @property
    def is_withheld(self) -> bool:
        """Whether every metric of the all-time window is withheld."""
        return "all" in self.windows[ALL].view.withheld


@dataclass(frozen=True)
class Snapshot:
    """All models at one moment, with what is known of their input. Every output reads this."""

    time: float
    #: The models with all their numbers. Outputs show `models`, which withholds doubtful ones.
    counted: Mapping[str, ModelSnapshot]
    rejected: Mapping[str, int] = field(default_factory=dict)
    #: False for a file without times, where event numbers stand for them.
    timed: bool = True
    join: JoinActivity | None = None
    #: The most bytes that all models should take, and whether they take more.
    budget: float = math.inf
    is_over_budget: bool = False
    #: Messages that rightly carry no event, and events that a filter has left out.
    ignored: int = 0
    #: The warnings and refusals that were found in reading the topics or files.
    source_caveats: Sequence[Caveat] = ()
    #: By topic, the models that have had its events. Any other source's caveats concern them all.
    models_of: Mapping[str, Collection[str]] = field(default_factory=dict)
    #: For each topic or file, the fields that the user didn't name, and the keys guessed for them.
    guessed: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    #: Maps each variant spelling of a model's name to the model that it was counted under.
    respelled_models: Mapping[str, str] = field(default_factory=dict)
    #: Whether no more events come, so that all of them are judged and not only the latest.
    is_final: bool = False
    #: By model, when the service last counted an event of it, whatever that event's own time.
    arrivals: Mapping[str, float] = field(default_factory=dict)
    #: In the service, by topic: why its newest events aren't counted, and what to do about that.
    obstacles: Mapping[str, str] = field(default_factory=dict)
    #: Given a model's name and snapshot, describes a target of the user's that it surely misses.
    missed_target: Callable[[str, ModelSnapshot], str | None] = field(default=lambda *_: None)
    #: In the service: the flags with which `streameval explain` reads the same events, and the
    #: addresses at which people reach the page and Alertmanager.
    explain_flags: Sequence[str] = ()
    page_url: str | None = None
    alertmanager_url: str | None = None

    @cached_property
    def states(self) -> dict[str, ModelState]:
        return {name: state_of(name, self) for name in self.counted}

    @cached_property
    def models(self) -> dict[str, ModelSnapshot]:
        """The models, without the numbers that are in doubt."""
        models = {
            name: model.withholding(partial(self.refusals_of, name))
            for name, model in self.counted.items()
        }
        hidden = {name for name, model in models.items() if model.is_withheld}
        for name, model in models.items():
            if model.compared and hidden & {name, model.compared.champion}:
                models[name] = replace(model, compared=None)
        return models

    @cached_property
    def caveats(self) -> list[Caveat]:
        """All diagnostics: first the refusals, which withhold numbers, and then the warnings."""
        caveats = list(self.source_caveats)
        for name, model in self.counted.items():
            diagnosed = model.diagnosis.of(ALL) if self.is_final else model.diagnosis.current()
            for caveat in diagnosed:
                withholds = None if self._is_unasked(caveat, name) else caveat.withholds
                caveats.append(replace(caveat, model=name, withholds=withholds))
        return sorted(caveats, key=lambda caveat: not caveat.withholds)

    @property
    def warnings(self) -> list[Caveat]:
        return [caveat for caveat in self.caveats if not caveat.withholds]

    @property
    def refusals(self) -> list[Caveat]:
        return [caveat for caveat in self.caveats if caveat.withholds]

    def refusals_of(self, model: str, window: str = ALL) -> list[Caveat]:
        """Return why some numbers of a model's window are withheld."""
        of_sources = [caveat for caveat in self._source_caveats(model) if caveat.withholds]
        return [*of_sources, *self.counted[model].diagnosis.refusals(window)]

    def misreadings_of(self, model: str) -> list[Caveat]:
        """Return a model's refusals, and any warning that most of its topic is rejected."""
        refusals = self.counted[model].diagnosis.refusals(ALL)
        asked = [caveat for caveat in refusals if not self._is_unasked(caveat, model)]
        return asked + [c for c in self._source_caveats(model) if c.withholds or c.is_grave]

    def _is_unasked(self, caveat: Caveat, model: str) -> bool:
        """Return whether a caveat is about a score field that was guessed, and not asked for."""
        return caveat.withholds == "scores" and any(
            "score" in guessed and model in self.models_of.get(source, [model])
            for source, guessed in self.guessed.items()
        )

    def _source_caveats(self, model: str) -> list[Caveat]:
        return [
            caveat
            for caveat in self.source_caveats
            if caveat.model in (None, model)
            and model in self.models_of.get(caveat.topic or "", [model])
        ]
