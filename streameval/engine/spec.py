"""The settings of an engine and of its models, in the form in which the counting uses them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import tzinfo

from streameval.counts.index import IndexSpec
from streameval.counts.windows.span import Span
from streameval.counts.windows.timeline import Periods
from streameval.drift.spec import DriftSpec
from streameval.errors import UsageError
from streameval.events.events import Route
from streameval.events.labels import LabelSpec
from streameval.metrics.held_out import TestSet
from streameval.metrics.intervals import DEFAULT_CONFIDENCE_LEVEL
from streameval.metrics.spec import MetricSpec
from streameval.parts import checksum
from streameval.releases.unpaired import StepSpec
from streameval.releases.verdict import COST

DEFAULT_MAX_MODELS = 100
MODEL_LIMIT = 10_000
#: The default limit where models are never evicted, since all are wanted in the final report.
DEFAULT_MAX_KEPT_MODELS = 1000


@dataclass(frozen=True)
class ModelSpec:
    """How one model is counted: its classes and segments, its windows, and its drift alarms."""

    index: IndexSpec
    #: The rolling windows. Every model has the window `all` too.
    windows: tuple[Span, ...] = ()
    drift: DriftSpec | None = None
    #: A held-out set, which gives the drift baseline and calibrates the estimated accuracy.
    test_set: TestSet | None = None
    confidence_level: float = DEFAULT_CONFIDENCE_LEVEL
    #: For a file, the periods into which `all` is cut to show the metrics over time.
    periods: Periods | None = None
    #: With this, the model keeps a history by the time of prediction, whose days are this zone's.
    zone: tzinfo | None = None
    #: The model, or the version of this model, that this one is compared with.
    champion: str | None = None
    #: The measure that alone decides this model's verdict against that one.
    compare_by: str | None = None
    #: The segment fields that all models have. The source warns if events lack them.
    shared_segments: tuple[str, ...] = ()
    #: The false positive rates and precisions to report metrics at, as the user typed them.
    at_fpr: tuple[str, ...] = ()
    at_precision: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.confidence_level < 1:
            raise UsageError("the confidence level must lie between 0 and 1, such as 0.95")
        has_tags = self.labels.multi_label
        if has_tags and (self.index.costs or self.at_fpr or self.at_precision):
            raise UsageError(
                "costs, --at-fpr and --at-precision are for models with one label; drop them for "
                "a multi-label model, or give each tag a threshold"
            )
        if self.test_set and has_tags != (self.test_set.sets is not None):
            how = "with" if has_tags else "without"
            raise UsageError(f"the baseline is of another kind; make it {how} --multi-label too")

    @property
    def labels(self) -> LabelSpec:
        return self.index.labels

    @property
    def measuring(self) -> MetricSpec:
        labels, points = self.labels, (self.at_fpr, self.at_precision)
        return MetricSpec(self.index.costs, *points, labels.multi_label, bool(labels.classes))

    def fingerprint(self) -> int:
        """Return a checksum, for checkpoints, of the settings that decide where events count."""
        windows = sorted(window.name for window in self.windows)
        return checksum((windows, *self.index.terms()))


@dataclass(frozen=True)
class EngineSpec:
    """The spec of each model, and the limits on all models together."""

    default: ModelSpec
    #: Models known in advance. They exist from the start, whatever the limits say.
    named: Mapping[str, ModelSpec] = field(default_factory=dict)
    #: `lookup` gives the spec of a model that isn't `named`. `kinds` has one of each that it gives.
    lookup: Callable[[str], ModelSpec] | None = None
    kinds: tuple[ModelSpec, ...] = ()
    max_models: int = DEFAULT_MAX_MODELS
    #: Whether rarely seen or long silent models are evicted to make room at `max_models`.
    evicts_models: bool = True
    #: How the events of each topic or file are counted.
    routes: frozenset[Route] = frozenset()
    #: Whether a model that is named NAME@VERSION is a version of NAME.
    has_versions: bool = False
    #: The spans of time by which two models are compared if they predict different events.
    steps: StepSpec = field(default_factory=StepSpec)
    #: The bytes that all models together may take, with the joins' caches.
    budget: float = math.inf
    #: After so many seconds without an event, a model, class or value is evicted.
    retire_after: float | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.max_models <= MODEL_LIMIT:
            raise UsageError(f"--max-models must be between 1 and {MODEL_LIMIT}")
        by_cost = [spec for spec in self.every if spec.compare_by == COST]
        if by_cost and not any(spec.index.costs for spec in by_cost):
            raise UsageError("--compare-by cost needs costs; give them in the config file")

    def of(self, model: str) -> ModelSpec:
        return self.named.get(model) or (self.lookup(model) if self.lookup else self.default)

    @property
    def every(self) -> list[ModelSpec]:
        """One spec of each kind that a model may have, with the default first."""
        return [self.default, *self.named.values(), *self.kinds]

    def mapped(self, change: Callable[[ModelSpec], ModelSpec]) -> "EngineSpec":
        """Return a copy in which `change` is applied to every model's spec."""
        lookup = self.lookup
        return replace(
            self,
            default=change(self.default),
            named={name: change(spec) for name, spec in self.named.items()},
            lookup=(lambda name: change(lookup(name))) if lookup else None,
            kinds=tuple(map(change, self.kinds)),
        )
