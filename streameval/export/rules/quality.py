"""The alerts for drift, and for a *challenger* model that is worse than its *champion*.

A *signal* is a rate that is tested for drift. A model gets one alert however many signals alarm. It
is critical (*firm*) if the model's state is `degraded`, and otherwise a warning (*provisional*).
"""

from functools import partial

from streameval.drift.spec import DriftSpec
from streameval.export.rules.promql import SERVICE, Rule, RuleScope, bind, each, latest, series

_NAME, _SEGMENT_NAME = "StreamevalDriftDetected", "StreamevalSegmentDrift"
_CLASSES_NAMED = 3
#: An alarm that returns within this time is the same incident, and must not page again.
_HOLD = int(DriftSpec().incident_seconds)
_LEARNING = " The baseline is still being learned."


def drift_rules(scope: RuleScope) -> list[Rule]:
    firm, provisional = _by_state(scope, "drift_active", "signal, class")
    firm_segment, provisional_segment = _by_state(
        scope, "segment_drift_active", "segment, segment_value"
    )
    drifted, end = _summary(), _ending(scope, "drift")
    segment, segment_end = _segment_summary(), _ending(scope, "segment_drift")
    frozen, shifted = (
        f"max by ({SERVICE}, model) ({latest(scope.series(name))} == 1)"
        for name in ("shift_frozen", "shift_active")
    )
    rule = partial(Rule, hold=_HOLD)
    return [
        rule(_NAME, "critical", firm, drifted + end),
        rule(_NAME, "warning", provisional, drifted + _LEARNING + end),
        rule(_SEGMENT_NAME, "critical", firm_segment, segment + segment_end),
        rule(_SEGMENT_NAME, "warning", provisional_segment, segment + _LEARNING + segment_end),
        rule("StreamevalOutputFrozen", "critical", frozen, _shift_summary(scope, "is frozen")),
        rule(
            "StreamevalOutputShifted",
            "warning",
            f"{shifted}\nunless\n{frozen}",
            _shift_summary(scope, "has shifted"),
        ),
    ]


def worse_rule(scope: RuleScope) -> Rule:
    worse = latest(scope.series("comparison_verdict", 'verdict="worse"'))
    events, predictions = (
        scope.series(f"{name}_total") for name in ("evaluated_events", "predictions")
    )
    # The verdict outlasts a challenger that is shut down, so the alert also requires recent events.
    expr = f"""\
max by ({SERVICE}, model, champion) ({worse} == 1)
and on ({SERVICE}, model) (increase({events}[1h]) > 0 or increase({predictions}[1h]) > 0)"""
    difference = latest(series("comparison_accuracy_difference", "%s"))
    summary = (
        bind("model", "champion")
        + 'Model "{{ $labels.model }}" is worse than its champion "{{ $labels.champion }}".'
        + each(
            f"100 * min({difference})",
            ' Its accuracy differs by {{ printf "%.2f" .Value }} points.',
        )
    )
    return Rule("StreamevalChallengerWorse", "warning", expr, summary)


def _by_state(scope: RuleScope, name: str, labels: str) -> tuple[str, str]:
    """Write two conditions: for the degraded models with such an alarm, and for the others."""
    active = f"{latest(scope.series(name))} == 1"
    degraded = latest(scope.series("model_state", 'state="degraded"')) + " == 1"
    # Each replica is matched alone, so a provisional alarm can't borrow another replica's state.
    both = f"{active}\n  and ignoring ({labels}, state) {degraded}"
    firm = f"max by ({SERVICE}, model) (\n  {both}\n)"
    return firm, f"max by ({SERVICE}, model) ({active})\nunless\n{firm}"


def _ending(scope: RuleScope, prefix: str) -> str:
    """Write the end of a summary: when the alarm began, and a link to the model's page."""
    active, onset = (
        latest(series(f"{prefix}_{name}", "%s")) for name in ("active", "onset_timestamp_seconds")
    )
    text = each(
        f"floor(min({onset} and {active} == 1))", " It began at {{ humanizeTimestamp .Value }}."
    )
    model = "#model={{ urlquery $labels.model }}"
    if scope.page_url:
        return f"{text} See {scope.page_url}{model}"
    instance = f"topk(1, max by (instance) ({active}))"
    return text + each(instance, " See http://{{ .Labels.instance }}/" + model)


def _changes(prefix: str, labels: tuple[str, str], subject: str, verb: str) -> str:
    """Write a summary of the largest few changes. `subject` is a template of the two labels."""
    active, expected, observed = (
        latest(series(f"{prefix}_{name}", "%s"))
        for name in ("active", "expected_ratio", "observed_ratio")
    )
    first, second = labels
    before = each(
        f"max({expected})",
        " from {{ humanizePercentage .Value }}",
        f'(printf "%s,{first}=%+q,{second}=%+q" $own .Labels.{first} .Labels.{second})',
    )
    alarms = f"max by ({first}, {second}) ({observed} and {active} == 1)"
    return each(
        f"sort_desc(topk by ({first}) ({_CLASSES_NAMED}, {alarms}))",
        f" {subject} {verb}{before} to " + "{{ humanizePercentage .Value }}.",
    )


def _segment_summary() -> str:
    subject = 'Errors for {{ .Labels.segment }} "{{ .Labels.segment_value }}"'
    changes = _changes("segment_drift", ("segment", "segment_value"), subject, "rose")
    start = bind("model") + 'Model "{{ $labels.model }}" has drifted in a segment.'
    return start + changes


def _shift_summary(scope: RuleScope, state: str) -> str:
    subject = (
        '{{ if eq .Labels.signal "score" }}Scores below a cut point{{ else }}'
        '{{ if eq .Labels.signal "abstention" }}Events without a prediction{{ else }}'
        'Predictions of "{{ .Labels.class }}"{{ end }}{{ end }}'
    )
    start = bind("model") + 'The output of model "{{ $labels.model }}" ' + f"{state}."
    return start + _changes("shift", ("signal", "class"), subject, "went") + _ending(scope, "shift")


def _summary() -> str:
    signal = (
        '{{ if eq .Labels.signal "error" }}Errors{{ else }}'
        '{{ if eq .Labels.signal "miss" }}Misses{{ else }}False positives{{ end }}'
        ' of "{{ .Labels.class }}"{{ end }}'
    )
    changes = _changes("drift", ("signal", "class"), signal, "rose")
    cause = series("drift_cause_info", "%s")
    mistake = each(
        # An earlier cause serves only while the scrape fails.
        f"topk(1, {cause} or 0 * {latest(cause)})",
        ' The mistake that grew most: "{{ .Labels.true_class }}"'
        ' predicted as "{{ .Labels.predicted_class }}".',
    )
    return bind("model") + 'Model "{{ $labels.model }}" has drifted.' + changes + mistake
