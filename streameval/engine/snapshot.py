"""Frozen counts, safe to hand to other threads. Metrics are computed when someone asks."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from streameval.arrays import Floats, Numbers
from streameval.caveat import Caveat
from streameval.counts.view import View
from streameval.counts.windows.span import ALL
from streameval.counts.windows.window import Period
from streameval.drift.snapshot import DriftSnapshot
from streameval.engine.diagnosis import Diagnosis
from streameval.engine.model_state import ModelState, state_of
from streameval.join.activity import JoinActivity
from streameval.metrics.families import confusion, tags
from streameval.metrics.families.confusion import Confusion
from streameval.metrics.families.predictions import Predictions
from streameval.metrics.families.predictions import read as read_predictions
from streameval.metrics.measure import Context
from streameval.metrics.measures import Measures
from streameval.metrics.report import Report
from streameval.releases.verdict import Comparison


@dataclass(frozen=True)
class WindowSnapshot:
    measures: Measures
    view: View
    context: Context
    #: Its parts that have pairs, oldest first. `all` has them only for files.
    periods: Sequence[Period]
    coverage: float
    #: As in `Contents`.
    all_periods: Sequence[Period] = ()

    def report(self, brief: int | None = None) -> Report:
        """The metrics. A brief report has no curves, and a matrix only up to that many classes."""
        return self.measures.report(self.view, self.context._replace(brief=brief), self.coverage)

    def values(self, brief: int | None = None) -> dict[str, Any]:
        """The fields of that report, with columns for `per_class`."""
        return self.measures.values(self.view, self.context._replace(brief=brief), self.coverage)

    def numbers(self) -> dict[str, Numbers]:
        """The metrics that the window has, if only as NaN."""
        return self.measures.numbers(self.view, self.context._replace(brief=0))

    def confusion(self, brief: int) -> Confusion:
        """Each class against the rest. It has a matrix only up to so many classes."""
        family = tags if self.context.spec.multi_label else confusion
        summary: Confusion = family.read(self.view, self.context._replace(brief=brief))
        return summary

    @property
    def is_weighted(self) -> bool:
        """Whether its counts by class are sums of weights, and not numbers of events."""
        return self.view.has(confusion.SQUARES)

    def class_numbers(self) -> dict[str, Floats]:
        """The metrics by class that only some models have."""
        return self.measures.class_numbers(self.view, self.context)

    def predictions(self) -> Predictions | None:
        """In a join: all that were made in the window. A count window holds only pairs."""
        return read_predictions(self.view, self.context)

    @property
    def segments(self) -> Mapping[str, Collection[str]]:
        """Each segment's values, whether or not this window has events of them."""
        return self.view.layout.segments

    def segment(self, name: str) -> dict[str, "WindowSnapshot"]:
        """This window for each value of a segment."""
        return dict(zip(self.segments[name], self.layers(name), strict=True))

    def layers(self, name: str) -> Iterator["WindowSnapshot"]:
        """The same in the order of the values, each made when it is due."""
        for _, stack in self.stacks(name):
            yield from (replace(stack, view=view) for view in stack.view.layers())

    def stacks(self, name: str) -> Iterator[tuple[tuple[str, ...], "WindowSnapshot"]]:
        """This window for many values of a segment at once. Each has `numbers`, and no `report`."""
        values = iter(self.segments[name])
        for view in self.view.stack(name).batches():
            yield tuple(islice(values, *view.depth)), replace(self, view=view, periods=())

    def during(self, period: Period) -> "WindowSnapshot":
        view = self.view.of(period.counts)
        return replace(self, view=view, periods=(), coverage=1.0)

    def trend(self) -> Iterator[tuple[Period, Report]]:
        return ((period, self.during(period).report()) for period in self.periods)


class Version(NamedTuple):
    name: str
    #: Empty for the events that have none.
    version: str
    #: False once other versions have gone on without it.
    is_serving: bool


@dataclass(frozen=True)
class ModelSnapshot:
    windows: Mapping[str, WindowSnapshot]
    #: Pairs counted, and pairs too old for the longest window, by this process.
    evaluated: int
    late: int
    last_event: float | None
    drift: DriftSnapshot | None
    #: The memory that it takes.
    nbytes: int
    #: Predictions counted by this process, with or without a truth.
    predicted: int
    diagnosis: Diagnosis
    #: The time of its newest prediction, with or without a label.
    last_output: float | None = None
    #: Whether its predictions are counted as they are made, with or without a label.
    has_predictions: bool = False
    version: Version | None = None
    comparison: Comparison | None = None

    def without_doubtful_numbers(self, of_sources: Sequence[Caveat]) -> "ModelSnapshot":
        """Withhold what is in doubt by the model's own counts, or by these caveats of its input.

        A baseline and its alarms are made of the same events, so they go when all else does.
        """
        if not (of_sources or self.diagnosis.refusals(ALL)):
            return self
        windows = {}
        for name, window in self.windows.items():
            caveats = (*of_sources, *self.diagnosis.refusals(name))
            withheld = frozenset(own.withholds for own in caveats if own.withholds)
            windows[name] = replace(window, view=window.view.without(withheld))
        model = replace(self, windows=windows)
        return replace(model, drift=None) if model.is_withheld else model

    @property
    def is_withheld(self) -> bool:
        """Whether it has no metric of all its events to show."""
        return "all" in self.windows[ALL].view.withheld


@dataclass(frozen=True)
class Snapshot:
    time: float
    #: The models as they were counted. Outputs show `models`.
    counted: Mapping[str, ModelSnapshot]
    rejected: Mapping[str, int] = field(default_factory=dict)
    #: False for a file without times, where event numbers stand for them.
    timed: bool = True
    join: JoinActivity | None = None
    #: The most bytes that all models should take, and whether nothing new gets a place for that.
    budget: float = math.inf
    is_over_budget: bool = False
    #: Messages that rightly carry no event, and events that a filter has left out.
    ignored: int = 0
    #: Those that whoever reads the events has found.
    source_caveats: Sequence[Caveat] = ()
    #: By topic, the models that have had its events. Any other source's caveats concern them all.
    models_of: Mapping[str, Collection[str]] = field(default_factory=dict)
    #: By topic or file, and then by what was guessed of it.
    guessed: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    #: By spelling, the name of the model that it was taken for.
    respelled_models: Mapping[str, str] = field(default_factory=dict)
    #: Whether no more events come, so that all of them are judged and not only the latest.
    is_final: bool = False
    #: By model, when the service last counted an event of it, whatever that event's own time.
    arrivals: Mapping[str, float] = field(default_factory=dict)
    #: It tells in words which of the user's targets a model surely misses, if any.
    missed_target: Callable[[str, ModelSnapshot], str | None] = field(default=lambda *_: None)

    @cached_property
    def states(self) -> dict[str, ModelState]:
        return {name: state_of(name, self) for name in self.counted}

    @cached_property
    def models(self) -> dict[str, ModelSnapshot]:
        """The models, without the numbers that are in doubt."""
        models = {
            name: model.without_doubtful_numbers(self._refusals_of_sources(name))
            for name, model in self.counted.items()
        }
        hidden = {name for name, model in models.items() if model.is_withheld}
        for name, model in models.items():
            if model.comparison and hidden & {name, model.comparison.champion}:
                models[name] = replace(model, comparison=None)
        return models

    @cached_property
    def caveats(self) -> list[Caveat]:
        """The refusals come first."""
        caveats = list(self.source_caveats)
        for name, model in self.counted.items():
            found = model.diagnosis.of(ALL) if self.is_final else model.diagnosis.current()
            for caveat in found:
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
        """Why some numbers of a model's window are withheld."""
        return [*self._refusals_of_sources(model), *self.counted[model].diagnosis.refusals(window)]

    def misreadings_of(self, model: str) -> list[Caveat]:
        """A model's refusals, and the warnings that most events of its topic are rejected."""
        refusals = self.counted[model].diagnosis.refusals(ALL)
        return [
            *(caveat for caveat in refusals if not self._is_unasked(caveat, model)),
            *(caveat for caveat in self._of_sources(model) if caveat.withholds or caveat.is_grave),
        ]

    def _is_unasked(self, caveat: Caveat, model: str) -> bool:
        """Nobody has asked for guessed scores, so their metrics are only left out."""
        return caveat.withholds == "scores" and any(
            "score" in guessed and model in self.models_of.get(source, [model])
            for source, guessed in self.guessed.items()
        )

    def _refusals_of_sources(self, model: str) -> list[Caveat]:
        return [caveat for caveat in self._of_sources(model) if caveat.withholds]

    def _of_sources(self, model: str) -> list[Caveat]:
        return [
            caveat
            for caveat in self.source_caveats
            if caveat.model in (None, model)
            and model in self.models_of.get(caveat.topic or "", [model])
        ]
