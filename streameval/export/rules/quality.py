"""The alerts for drift, and for a new model (a *challenger*) that is worse than its *champion*.

A *signal* is a rate that is tested for drift, such as the misses of a class. A model gets one alert
however many signals alarm. A *segment* is an attribute of events, such as their region.
The summaries are Go templates, which Prometheus fills in when an alert fires.
"""

from collections.abc import Iterator

from streameval.drift.spec import DriftSpec
from streameval.events.labels import MISSING, OTHER
from streameval.export.rules import promql
from streameval.export.rules.promql import (
    SERVICE,
    Rule,
    RuleScope,
    latest,
    own_latest,
    page_link,
    per_result,
    while_serving,
)

#: A summary tells of at most this many classes of each signal, or values of each segment.
_MOST_NAMED = 3
#: An alarm that returns within this time is the same incident, and must not page again.
_HOLD = int(DriftSpec().incident_seconds)
#: By the prefix of an alarm's metrics: the two labels that tell what it is about.
_LABELS = {
    "drift": ("signal", "class"),
    "segment_drift": ("segment", "segment_value"),
    "shift": ("signal", "class"),
}
#: By the same prefix: how a sentence on one alarm begins.
_CHANGES = {
    "drift": '{{ if eq .Labels.signal "error" }}Errors{{ else }}'
    '{{ if eq .Labels.signal "miss" }}Misses{{ else }}False positives{{ end }}'
    ' of "{{ .Labels.class }}"{{ end }} rose',
    "segment_drift": 'Errors for {{ .Labels.segment }} "{{ .Labels.segment_value }}" rose',
    "shift": '{{ if eq .Labels.signal "score" }}Scores below a cut point{{ else }}'
    '{{ if eq .Labels.signal "abstention" }}Events without a prediction{{ else }}'
    'Predictions of "{{ .Labels.class }}"{{ end }}{{ end }} went',
}
#: Puts a value of `--compare-by` into words.
_MEASURE = (
    '{{ .Labels.compared_by | reReplaceAll "^balanced_" "balanced "'
    ' | reReplaceAll "^recall:(.*)" `recall of "$1"` }}'
)


def drift_rules(scope: RuleScope) -> Iterator[Rule]:
    cause = promql.series("drift_cause_info", "%s")
    mistake = per_result(
        f"topk(1, {cause} or 0 * {latest(cause)})",  # an earlier cause serves while scrapes fail
        ' The mistake that grew most: "{{ .Labels.true_class }}"'
        ' predicted as "{{ .Labels.predicted_class }}".',
    )
    drifted = promql.bind("model") + 'Model "{{ $labels.model }}" has drifted'
    summary = f"{drifted}.{_changes('drift')}{mistake}"
    yield from _critical_if_degraded(scope, "StreamevalDriftDetected", "drift", summary)
    summary = f"{drifted} in a segment.{_changes('segment_drift')}"
    yield from _critical_if_degraded(scope, "StreamevalSegmentDrift", "segment_drift", summary)

    frozen = f"max by ({SERVICE}, model) ({latest(scope.series('shift_frozen'))} == 1)"
    shifted = f"max by ({SERVICE}, model) ({latest(scope.series('shift_active'))} == 1)"
    output = promql.bind("model") + 'The output of model "{{ $labels.model }}"'
    end = _changes("shift") + _onset_and_link(scope, "shift")
    summary = f"{output} is frozen.{end}"
    yield while_serving(
        scope, Rule("StreamevalOutputFrozen", "critical", frozen, summary, hold=_HOLD)
    )
    expr, summary = f"{shifted}\nunless\n{frozen}", f"{output} has shifted.{end}"
    yield while_serving(
        scope, Rule("StreamevalOutputShifted", "warning", expr, summary, hold=_HOLD)
    )


def worse_rule(scope: RuleScope) -> Rule:
    is_bad = 'verdict=~"worse|mixed"'
    events, predictions = scope.series("evaluated_events_total"), scope.series("predictions_total")
    # The verdict outlasts a challenger that is shut down, so the alert also requires recent events.
    expr = f"""\
max by ({SERVICE}, model, champion) ({latest(scope.series("comparison_verdict", is_bad))} == 1)
and on ({SERVICE}, model) (increase({events}[1h]) > 0 or increase({predictions}[1h]) > 0)"""
    verdict = f"topk(1, {own_latest('comparison_verdict', is_bad)} == 1)"
    cost = own_latest("comparison_difference", 'compared_by="cost"')
    share = own_latest("comparison_difference", 'compared_by!="cost"')
    recalls = own_latest("comparison_class_recall_difference")
    lost = f"min by (class) ({recalls} and {own_latest('comparison_class_lost')} == 1)"
    differs = 'differs by {{ printf "%+.2f" .Value }} points.'
    summary = (
        promql.bind("model", "champion")
        + 'Model "{{ $labels.model }}" should not replace its champion "{{ $labels.champion }}".'
        + per_result(verdict, " The verdict is {{ .Labels.verdict }}.")
        + per_result(f"max({cost})", ' Its cost per event differs by {{ printf "%+.4g" .Value }}.')
        + per_result(f"100 * min by (compared_by) ({share})", f" Its {_MEASURE} {differs}")
        + per_result(
            f"sort(100 * {lost})",
            ' It has lost the class "{{ .Labels.class }}", whose recall ' + differs,
        )
    )
    return Rule("StreamevalChallengerWorse", "warning", expr, summary)


def _critical_if_degraded(scope: RuleScope, name: str, prefix: str, summary: str) -> Iterator[Rule]:
    """Make two rules of one name: one pages for degraded models, and one warns for the others."""
    active = f"{latest(scope.series(f'{prefix}_active'))} == 1"
    degraded = latest(scope.series("model_state", 'state="degraded"')) + " == 1"
    # Each replica is matched alone, so that its alarm can't borrow another replica's state.
    both = f"{active}\n  and ignoring ({', '.join(_LABELS[prefix])}, state) {degraded}"
    critical = f"max by ({SERVICE}, model) (\n  {both}\n)"
    others = f"max by ({SERVICE}, model) ({active})\nunless\n{critical}"
    end = _onset_and_link(scope, prefix)
    # The state alone decides, since late labels can make even a replaced version `degraded`.
    yield Rule(name, "critical", critical, summary + end, hold=_HOLD)
    summary += " The baseline is still being learned."
    yield while_serving(scope, Rule(name, "warning", others, summary + end, hold=_HOLD))


def _onset_and_link(scope: RuleScope, prefix: str) -> str:
    """Write the end of a summary: when the alarm began, and a link to the model's page."""
    active = own_latest(f"{prefix}_active")
    onset = f"floor(min({own_latest(f'{prefix}_onset_timestamp_seconds')} and {active} == 1))"
    text = per_result(onset, " It began at {{ humanizeTimestamp .Value }}.")
    if prefix != "shift":
        until = f"max({own_latest(f'{prefix}_until_timestamp_seconds')} and {active} == 1)"
        days = " Late labels show it in the predictions up to {{ humanizeTimestamp .Value }}."
        text += per_result(until, days)
    return text + page_link(scope, active)


def _changes(prefix: str) -> str:
    """Write sentences on the largest changes, such as: Misses of "cat" rose from 10% to 60%."""
    kind, name = _LABELS[prefix]
    before = per_result(
        f"max({own_latest(f'{prefix}_expected_ratio')})",
        " from {{ humanizePercentage .Value }}",
        f'(printf "%s,{kind}=%+q,{name}=%+q" $own .Labels.{kind} .Labels.{name})',
    )
    observed, active = own_latest(f"{prefix}_observed_ratio"), own_latest(f"{prefix}_active")
    alarms = f"max by ({kind}, {name}) ({observed} and {active} == 1)"
    if prefix != "segment_drift":
        alarms = _without_twins(prefix, alarms)
    largest = f"sort_desc(topk by ({kind}) ({_MOST_NAMED}, {alarms}))"
    after = " to {{ humanizePercentage .Value }}."
    return per_result(largest, f" {_CHANGES[prefix]}{before}{after}")


def _without_twins(prefix: str, alarms: str) -> str:
    """Leave out what a binary model's alarms only repeat from the other class's side."""
    classes = own_latest(f"{prefix}_active", f'class!~"|{OTHER}|{MISSING}"')
    is_binary = f"count(count by (class) ({classes})) == 2"
    if prefix == "drift":
        first = own_latest("drift_active", 'signal="miss"') + " == 1"
        second = own_latest("drift_active", 'signal="false_positive"')
    else:
        observed = own_latest("shift_observed_ratio", 'signal="prediction_share"')
        expected = own_latest("shift_expected_ratio")
        first, second = f"{observed} > {expected}", f"{observed} < {expected}"
    # A twin is about the other class.
    twins = f"{second} and on () ({first}) unless on (class) ({first})"
    return f"{alarms} unless on (signal, class) (({twins}) and on () {is_binary})"
