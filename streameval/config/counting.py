"""The settings of how a model is counted, watched for drift, and held to targets.

Each is declared as `GROUP(placeholder, help, default)`. A command takes the flags of some groups.
"""

from dataclasses import dataclass, field
from functools import partial

from streameval.config.option import FlagGroup, Label, flag, parsed, seconds_of, span_of
from streameval.counts.costs import Costs
from streameval.counts.index import CLASS_LIMIT, DEFAULT_MAX_VALUES, IndexSpec
from streameval.counts.windows.span import DEFAULT_WINDOWS, Span, parse_windows
from streameval.drift.spec import (
    DEFAULT_FALSE_ALARM_PERIOD,
    DEFAULT_STEP,
    DriftSpec,
    baseline_span,
    checked_min_change,
)
from streameval.engine.spec import ModelSpec
from streameval.errors import UsageError, quote
from streameval.events.labels import LabelSpec
from streameval.events.models import checked_model_name
from streameval.events.raw import Attribute, Column
from streameval.metrics.held_out import TestSet
from streameval.metrics.intervals import DEFAULT_CONFIDENCE_LEVEL
from streameval.metrics.spec import operating_points
from streameval.releases.verdict import checked_measure

WINDOWS, LIMITS, DRIFT = map(FlagGroup, ("windows", "limits", "drift"))
CLASSES, SCORES, BREAKDOWNS = map(FlagGroup, ("classes", "scores", "breakdowns"))
TARGETS, FILES, SERIES = map(FlagGroup, ("targets", "files", "series"))
#: A multi-label model may have a threshold for each tag.
Threshold = float | dict[str, float] | None


@dataclass(frozen=True)
class CountingConfig:
    """The settings that a `[models.NAME]` table can override, and the limits of `evaluate`."""

    window: tuple[str | int, ...] = WINDOWS("SPAN", "A duration, or N events.", DEFAULT_WINDOWS)
    confidence_level: float = WINDOWS(
        "SHARE", "The intervals' confidence level.", DEFAULT_CONFIDENCE_LEVEL
    )
    classes: tuple[Label, ...] = CLASSES(
        "CLASS", "The classes, in order. Others become __other__.", ()
    )
    multi_label: bool = CLASSES("", "Labels are sets of tags.", False)
    ignore_case: bool = CLASSES("", "Ignore the case of labels.", False)
    exact_labels: bool = CLASSES(
        "", "Take labels and models' names as spelled, and guess nothing.", False
    )
    truth_alias: tuple[str, ...] = CLASSES(
        "LABEL=CLASS", "What a truth stands for. LABEL= means no label.", ()
    )
    prediction_alias: tuple[str, ...] = CLASSES("LABEL=CLASS", "What a prediction stands for.", ())
    text_labels: bool = CLASSES("", "Never read text as a number or boolean.", False)
    max_classes: int = LIMITS("N", "Classes per model. Later ones become __other__.", CLASS_LIMIT)
    positive: Label | None = SCORES("CLASS", "The class that a single score is for. Default: 1.")
    logits: bool = SCORES("", "The scores are logits.", False)
    threshold: Threshold = SCORES(
        "SCORE",
        "Predict positive from this score, if there is no prediction. By tag: spam=0.3,*=0.5.",
    )
    at_fpr: tuple[str | int | float, ...] = SCORES(
        "SHARE", "Also give the recall at this false positive rate.", ()
    )
    at_precision: tuple[str | int | float, ...] = SCORES(
        "SHARE", "Also give the recall at this precision.", ()
    )
    segment: tuple[str, ...] = BREAKDOWNS("PATH", "Also give the metrics by this field.", ())
    max_segment_values: int = LIMITS(
        "N", "Values per segment. Later ones become __other__.", DEFAULT_MAX_VALUES
    )
    champion: str | None = BREAKDOWNS("NAME", "The model or version to compare others with.")
    compare_by: str | None = BREAKDOWNS(
        "METRIC",
        "What alone decides a verdict: accuracy, balanced_accuracy, cost or recall:CLASS. "
        "Default: cost if given, else accuracy with no class lost.",
    )
    drift: bool = DRIFT("", "Raise drift alarms. Default: on.", True)
    drift_step: str | int | None = DRIFT(
        "SPAN", "The detector's step. Default: 10s, or 100 events without times."
    )
    baseline: str | None = DRIFT("FILE", "A test set's result, from evaluate --format json.")
    baseline_events: int | None = DRIFT("N", "Learn the baseline from the first N events.")
    baseline_period: str | None = DRIFT("SPAN", "Learn the baseline for this long. Default: 7d.")
    baseline_tag: str | int = DRIFT(
        "TEXT", "A new tag accepts the present level; an earlier one undoes that.", ""
    )
    false_alarm_period: str = DRIFT(
        "SPAN", "A healthy model pages less than once in this time.", DEFAULT_FALSE_ALARM_PERIOD
    )
    min_change: float | None = DRIFT("SHARE", "The least change that alarms: 0.02 is two points.")
    min_accuracy: float | None = TARGETS("SHARE", "Alert when accuracy is surely below this.")
    min_recall: float | None = TARGETS("SHARE", "Alert when any recall is surely below this.")
    min_precision: float | None = TARGETS("SHARE", "Alert when any precision is surely below this.")
    alert_window: str | int | None = TARGETS(
        "SPAN", "The window for targets. Default: each, or settled with late labels."
    )
    every: str | int | None = FILES("SPAN", "Also give the metrics by period, such as 1d.")
    fail_under: tuple[str, ...] = FILES(
        "METRIC=MIN", "Exit with 1 below this. For a class: recall:cat=0.8.", ()
    )
    fail_over: tuple[str, ...] = FILES("METRIC=MAX", "Exit with 1 above this.", ())
    fail_if_worse: bool = FILES(
        "", "Exit with 1 if a challenger is surely worse, or loses a class.", False
    )
    watch_class: tuple[Label, ...] = SERIES(
        "CLASS", "A class that always has series in every window.", ()
    )
    #: Only the config file has aliases. Those of a model's table add to the shared ones.
    aliases: dict[str, Label] = field(default_factory=dict)
    #: Only the config file has costs, by true and predicted class. A model's table replaces them.
    costs: dict[str, dict[str, float | dict[str, float]]] = field(default_factory=dict)

    def windows(self) -> tuple[Span, ...]:
        return parsed("window", parse_windows, self.window)

    def step(self) -> Span:
        """Return how much time, or how many events, the drift detector tests at once."""
        return span_of("drift_step", self.drift_step) or Span.parse(DEFAULT_STEP)

    def attributes(self) -> dict[Column, str]:
        """Return the path of each field by which the metrics are broken down (--segment)."""
        return {Attribute(path, flag("segment")): path for path in self.segment}

    def model_spec(self, test_set: TestSet | None) -> ModelSpec:
        labels = LabelSpec(
            classes=self.classes,
            aliases=self.aliases,
            ignore_case=self.ignore_case,
            text_labels=self.text_labels,
            positive=self.positive,
            multi_label=self.multi_label,
            logits=self.logits,
            is_exact=self.exact_labels,
            truth_aliases=_parse_aliases("truth_alias", self.truth_alias),
            prediction_aliases=_parse_aliases("prediction_alias", self.prediction_alias),
        ).with_threshold(self.threshold)
        drift = DriftSpec(
            self.step(),
            baseline_span(self.baseline_events, self.baseline_period),
            seconds_of("false_alarm_period", self.false_alarm_period),
            str(self.baseline_tag),
            checked_min_change(self.min_change),
        )
        segments, champion = tuple(dict.fromkeys(self.segment)), self.champion
        costs = Costs(self.costs, labels) if self.costs else None
        measure = partial(checked_measure, labels=labels)
        return ModelSpec(
            index=IndexSpec(labels, self.max_classes, segments, self.max_segment_values, costs),
            at_fpr=operating_points(self.at_fpr, flag("at_fpr")),
            at_precision=operating_points(self.at_precision, flag("at_precision")),
            windows=self.windows(),
            drift=drift if self.drift else None,
            test_set=test_set,
            confidence_level=self.confidence_level,
            champion=parsed("champion", checked_model_name, champion) if champion else None,
            compare_by=parsed("compare_by", measure, self.compare_by) if self.compare_by else None,
        )


def _parse_aliases(setting: str, texts: tuple[str, ...]) -> dict[str, str]:
    if malformed := [text for text in texts if "=" not in text]:
        raise UsageError(f"{flag(setting)} {quote(malformed[0])}: write it like 0=cat")
    return dict(text.rsplit("=", 1) for text in texts)
