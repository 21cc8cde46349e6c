"""The name, labels and help text of each Prometheus metric. The docs' table is made from this.

Metrics that are one number per window, such as accuracy, are declared in `metrics/families`.
Each call of `_metrics` takes label names, separated by spaces, and a help text for each metric.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

from streameval.metrics.families import METRICS

PREFIX = "streameval_"
#: The samples of this one histogram have `_bucket`, `_sum` or `_count` after the name.
HISTOGRAM = "join_label_delay_seconds"
#: A name in the catalogue, the values of its labels, and a number.
Sample = tuple[str, tuple[str, ...], float]


class SampleGrid(NamedTuple):
    """Many samples of one metric, which differ in their last labels."""

    name: str
    #: The values of the labels that they share, and then all values of each further label.
    labels: tuple[str, ...]
    axes: tuple[tuple[str, ...], ...]
    #: There is one for each combination, with the last axis changing fastest.
    values: list[float]

    def samples(self) -> Iterator[Sample]:
        for more, value in zip(product(*self.axes), self.values, strict=True):
            yield self.name, (*self.labels, *more), value


@dataclass(frozen=True)
class Exported:
    """A metric as Prometheus sees it. Its name lacks the `PREFIX`."""

    name: str
    labels: tuple[str, ...]
    help: str

    @property
    def kind(self) -> Literal["counter", "gauge", "histogram"]:
        if self.name == HISTOGRAM:
            return "histogram"
        return "counter" if self.name.endswith("_total") else "gauge"


def _metrics(labels: str, **helps: str) -> dict[str, Exported]:
    return {name: Exported(name, tuple(labels.split()), text) for name, text in helps.items()}


#: The declared metrics by their gauges' names. Sizes get the prefix that `window_events` has.
DECLARED = {"window_" * (m.group == "weights") + name: m for name, m in METRICS.items()}
_OF_PREDICTIONS = ("window_predictions", "join_labelled_ratio")
CATALOGUE = {
    **_metrics("model state", model_state="1 for the model's present state, and 0 for the others."),
    **_metrics(
        "model window",
        window_events="Events in the window.",
        window_coverage_ratio="Share of the window that was observed.",
        **{gauge: metric.help for gauge, metric in DECLARED.items()},
    ),
    **_metrics(
        "model window fpr",
        recall_at_fpr="The most recall with at most this false positive rate.",
        recall_at_fpr_threshold="The threshold that gives recall_at_fpr.",
    ),
    **_metrics(
        "model window precision",
        recall_at_precision="The most recall with at least this precision.",
        recall_at_precision_threshold="The threshold that gives recall_at_precision.",
    ),
    **_metrics(
        "model window k",
        top_k_accuracy="Share of events whose truth is among the k highest scores.",
    ),
    **_metrics(
        "model window average",
        precision="Precision, averaged: macro, micro, weighted, or for tags samples.",
        recall="Recall, averaged: macro, micro, weighted, or for tags samples.",
        f1="F1 score, averaged: macro, micro, weighted, or for tags samples.",
    ),
    **_metrics(
        "model window class",
        class_precision="Of the predictions of this class, the share that was right.",
        class_precision_lower_bound="Lower end of the Wilson interval of the class's precision.",
        class_precision_upper_bound="Upper end of the Wilson interval of the class's precision.",
        class_recall="Of the events of this class, the share that was found.",
        class_recall_lower_bound="Lower end of the Wilson interval of the class's recall.",
        class_recall_upper_bound="Upper end of the Wilson interval of the class's recall.",
        class_f1="Harmonic mean of this class's precision and recall.",
        class_specificity="Of the events of other classes, the share not taken for this one.",
        class_false_positive_rate="Of the events of other classes, the share taken for this one.",
        class_false_negative_rate="Of the events of this class, the share that was missed.",
        class_negative_predictive_value="Of the other predictions, the share truly not this class.",
        class_total_value="With --value-field: the value of the events of this class.",
        class_missed_value="The value of the events of this class that were missed.",
        class_false_positive_value="The value of the other events that were taken for this class.",
    ),
    **_metrics(
        "model window class outcome",
        window_class_outcomes="Events by outcome, for this class against the rest: tp, fp, fn, tn.",
    ),
    **_metrics(
        "model window true_class predicted_class",
        window_confusion_events="Events in one cell of the confusion matrix.",
    ),
    **_metrics(
        "model signal class",
        drift_active="1 during a drift alarm, otherwise 0. The signal error has an empty class.",
        drift_score="Evidence of drift. An alarm starts at 1.",
        drift_onset_timestamp_seconds="During an alarm: when the change began.",
        drift_expected_ratio="During an alarm: the signal's share of bad events, by the baseline.",
        drift_observed_ratio="During an alarm: the signal's share of bad events since the onset.",
        shift_active="1 during a shift of the output, otherwise 0. It needs no labels.",
        shift_onset_timestamp_seconds="During a shift: when it began.",
        shift_expected_ratio="During a shift: the signal's share of the events, by the baseline.",
        shift_observed_ratio="During a shift: the signal's share of the events since the onset.",
    ),
    **_metrics(
        "model segment segment_value",
        segment_drift_active="1 while this value is worse than the rest explains, otherwise 0.",
        segment_drift_onset_timestamp_seconds="During a segment's alarm: when the change began.",
        segment_drift_expected_ratio="During a segment's alarm: its errors by the baseline.",
        segment_drift_observed_ratio="During a segment's alarm: its errors since the onset.",
    ),
    **_metrics(
        "model true_class predicted_class",
        drift_cause_info="During a model's alarms, 1 for the mistake that grew the most.",
    ),
    **_metrics(
        "model",
        shift_frozen="1 during a shift in which the output has had one class or one score.",
        baseline_complete="1 once the baseline is complete, and before that while an alarm pages.",
        baseline_events="Events in the baseline.",
        baseline_accuracy="Accuracy of the baseline.",
        baseline_balanced_accuracy="Balanced accuracy of the baseline.",
        baseline_mcc="Matthews correlation of the baseline.",
        baseline_macro_f1="Macro F1 of the baseline.",
    ),
    **_metrics(
        "model class",
        baseline_class_precision="Precision of this class in the baseline.",
        baseline_class_recall="Recall of this class in the baseline.",
    ),
    **_metrics(
        "model",
        evaluated_events_total="Events counted by this process.",
        predictions_total="In a join, or with --allow-unlabelled: predictions, labelled or not.",
        late_events_total="Events too old for the longest time window.",
        last_event_timestamp_seconds="Time of the newest event.",
        state_size_bytes="Memory that the model's counts, baseline and names take.",
    ),
    **_metrics(
        "model name version", model_info="Always 1. It ties the versions of a model together."
    ),
    **_metrics(
        "model", version_serving="0 once other versions have gone on without it, otherwise 1."
    ),
    **_metrics(
        "model inherited_from",
        baseline_inherited_info="1 while a version is judged by an earlier one's baseline.",
    ),
    **_metrics(
        "model champion",
        comparison_paired="1 if the two are compared on the very same events, otherwise 0.",
        comparison_events="The challenger's events that were compared.",
        comparison_wins="If paired: events that only the challenger got right.",
        comparison_losses="If paired: events that only the champion got right.",
        comparison_accuracy_difference="The challenger's accuracy, less the champion's.",
        comparison_accuracy_difference_lower_bound="Lower end of its interval, valid at any time.",
        comparison_accuracy_difference_upper_bound="Upper end of its interval, valid at any time.",
    ),
    **_metrics(
        "model champion verdict",
        comparison_verdict="1 for the challenger's verdict: better, worse or undecided.",
    ),
    **_metrics(
        "model champion class",
        comparison_class_recall_difference="For the five classes in which the two differ most.",
    ),
    **_metrics(
        "",
        state_budget_bytes="What --max-state-size allows all models together.",
        state_budget_exceeded="1 while nothing new gets a place for lack of memory, otherwise 0.",
    ),
    **_metrics(
        "model window class",
        window_predictions="In a join, or with --allow-unlabelled: predictions of this class.",
    ),
    **_metrics(
        "model window",
        join_labelled_ratio="Of the predictions made in the window, the share that has a label.",
    ),
    **_metrics(
        "model",
        join_predictions_total="Predictions that entered the join, without repeats.",
        join_matches_total="Predictions that got a label.",
        join_corrections_total="Pairs whose label was replaced by a later one.",
        join_defaults_total="Predictions that got the default label.",
        join_label_delay_seconds="Time from a prediction to its first label; 0 if that came first.",
    ),
    **_metrics(
        "code model topic",
        warning_active="1 while there is this warning about the input, or this refusal.",
        numbers_withheld="1 while numbers are withheld for this reason.",
    ),
    **_metrics("", warnings="How many warnings and refusals there are."),
    **_metrics("side", join_pending_events="Predictions or labels that wait for the other side."),
    **_metrics(
        "side reason",
        join_dropped_events_total="Events that left unpaired: duplicate, expired or capacity.",
    ),
    **_metrics("", join_stored_events="What counts against --join-max-events."),
    **_metrics(
        "topic",
        consumed_messages_total="Messages read by this process.",
        ignored_messages_total="What --where leaves out, and messages that rightly have no event.",
    ),
    **_metrics("topic reason", rejected_events_total="Events that could not be counted."),
    **_metrics(
        "",
        kafka_up="1 while the Kafka cluster answers, otherwise 0.",
        ready="1 while all is counted up to half a minute ago, as /readyz tells; otherwise 0.",
        stalled_seconds="Time without progress, while Kafka answers and there is work.",
        stall_recoveries_total="Kafka clients that were replaced for making no progress.",
        checkpoint_last_success_timestamp_seconds="When the state was last saved, or 0.",
        checkpoint_failures_total="Checkpoints that could not be written.",
        config_last_reload_successful="0 if the last SIGHUP was refused, otherwise 1.",
        config_last_reload_success_timestamp_seconds="When the settings in use were read.",
    ),
    **_metrics(
        "topic partition",
        kafka_consumer_lag_messages="Offsets not yet counted. NaN while the broker can't tell.",
        kafka_skipped_messages_total="Offsets that Kafka deleted before they were read.",
    ),
    **_metrics(
        "setting", tally_mismatches_total="Tallies from a worker whose setting doesn't fit."
    ),
    **_metrics(
        "",
        tally_silence_seconds="For a reader: time since any worker told how far it has got.",
        tally_assigned_partitions="Partitions that this worker reads.",
        tally_written_messages_total="Tallies that this worker has committed.",
        tally_failed_transactions_total="Failed transactions of this worker. None loses events.",
    ),
    **_metrics("version client", build_info="Always 1. The labels give the version and client."),
}


#: The metrics of a window also exist for each value of a segment, with this before their names.
SEGMENT_PREFIX = "segment_"
CATALOGUE |= {
    SEGMENT_PREFIX + name: Exported(
        SEGMENT_PREFIX + name,
        ("model", "window", "segment", "segment_value", *metric.labels[2:]),
        f"In one segment: {metric.help}",
    )
    for name, metric in CATALOGUE.items()
    if metric.labels[:2] == ("model", "window") and name not in _OF_PREDICTIONS
}


def reference() -> str:
    """Write the catalogue as a Markdown table."""
    rows = [
        f"| `{PREFIX}{metric.name}` | {metric.kind} | {', '.join(metric.labels)} | {metric.help} |"
        for metric in CATALOGUE.values()
        if metric.labels[1:3] != ("window", "segment")
    ]
    return "\n".join(["| Name | Type | Labels | Meaning |", "|---|---|---|---|", *rows])
