"""The rules for the flow of events: they arrive, and are read in time and whole."""

from streameval.export.rules.promql import SERVICE, Scope, bind, each, latest, series
from streameval.export.rules.releases import while_serving
from streameval.export.rules.rule import Rule

_SUBJECT = (
    '{{ if $labels.model }}model "{{ $labels.model }}"'
    '{{ else }}topic "{{ $labels.topic }}"{{ end }}'
)


def flow_rules(scope: Scope) -> list[Rule]:
    rules = _no_events, _falling_behind, _many_rejects, _skipped, _misfit, _withheld, _doubtful
    return [rule(scope) for rule in rules]


def _withheld(scope: Scope) -> Rule:
    summary = (
        f"The numbers of {_SUBJECT} are withheld, so it is not being watched:"
        " {{ $labels.code }}. The page and the log say what mends it."
    )
    expr = _by_code(scope, "numbers_withheld")
    return while_serving(
        scope, Rule("StreamevalNumbersWithheld", "critical", expr, summary, wait=120)
    )


def _doubtful(scope: Scope) -> Rule:
    expr = f"{_by_code(scope, 'warning_active')}\nunless {_by_code(scope, 'numbers_withheld')}"
    summary = (
        f"There is a warning about the input of {_SUBJECT}:"
        " {{ $labels.code }}. The page and the log say what mends it."
    )
    return while_serving(
        scope, Rule("StreamevalDoubtfulNumbers", "warning", expr, summary, wait=600)
    )


def _by_code(scope: Scope, metric: str) -> str:
    return f"max by ({SERVICE}, code, model, topic) ({latest(scope.series(metric))} == 1)"


def _no_events(scope: Scope) -> Rule:
    events = scope.series("evaluated_events_total")
    messages = scope.series("consumed_messages_total")
    # Before its first event a service may know no model, and then only the topic can be named.
    expr = f"""\
(
  max by ({SERVICE}, model) (increase({events}[5m])) == 0
  unless max by ({SERVICE}, model) (increase({scope.series("predictions_total")}[5m])) > 0
  or (
    max by ({SERVICE}, topic) (increase({messages}[5m])) == 0
    unless on ({SERVICE}) {events}
  )
)
unless on ({SERVICE}) max by ({SERVICE}) ({scope.series("kafka_up")}) == 0"""
    summary = (
        bind("model")
        + '{{ if $labels.model }}Model "{{ $labels.model }}"'
        + '{{ else }}Topic "{{ $labels.topic }}"{{ end }} has had no events for 15 minutes or more.'
        + each(
            f"time() - max({series('last_event_timestamp_seconds', '%s')})",
            " The newest is {{ humanizeDuration .Value }} old.",
        )
    )
    return while_serving(scope, Rule("StreamevalNoEvents", "warning", expr, summary, wait=600))


def _falling_behind(scope: Scope) -> Rule:
    lag = scope.series("kafka_consumer_lag_messages")
    # `>= 0` drops NaN: one partition without a leader must not hide the others.
    expr = f"""\
max by ({SERVICE}, topic) (
  sum without (partition) ({lag} >= 0) > 1000
    > 60 * rate({scope.series("consumed_messages_total")}[5m])
  unless sum without (partition) (predict_linear({lag}[10m], 3600)) <= 0
)"""
    summary = (
        'Reading of topic "{{ $labels.topic }}" is {{ printf "%.0f" $value }} messages behind,'
        " and will not catch up within an hour."
    )
    return Rule("StreamevalFallingBehind", "warning", expr, summary, wait=600)


def _many_rejects(scope: Scope) -> Rule:
    """A tombstone follows each deletion in a compacted topic, so it is no fault."""
    name, of_events = "rejected_events_total", 'reason!="tombstone"'
    expr = f"""\
max by ({SERVICE}, topic) (
  (sum without (reason) (increase({scope.series(name, of_events)}[10m])) >= 10)
  / increase({scope.series("consumed_messages_total")}[10m])
) > 0.05"""
    summary = (
        bind("topic")
        + 'Topic "{{ $labels.topic }}" has rejects at {{ humanizePercentage $value }}'
        + " of its messages"
        + each(
            f"topk(1, increase({series(name, '%s', of_events)}[10m]))",
            ", mostly {{ .Labels.reason }}",
        )
        + "."
    )
    return Rule("StreamevalManyRejects", "warning", expr, summary, wait=300)


def _skipped(scope: Scope) -> Rule:
    skipped = scope.series("kafka_skipped_messages_total")
    # Not increase(): messages are mostly skipped at start-up, before the first scrape.
    expr = f"""\
max by ({SERVICE}, topic) (
  sum without (partition) (
    {latest(skipped)} > 0
    unless {latest(skipped)} == last_over_time({skipped}[1d] offset 15m)
  )
)"""
    summary = (
        'Kafka deleted {{ printf "%.0f" $value }} messages of topic "{{ $labels.topic }}"'
        " before they were read."
    )
    return Rule("StreamevalMessagesSkipped", "warning", expr, summary)


def _misfit(scope: Scope) -> Rule:
    expr = (
        f"max by ({SERVICE}, setting) (increase({scope.series('tally_mismatches_total')}[5m])) > 0"
    )
    summary = "A tally worker's setting \"{{ $labels.setting }}\" does not fit the service's."
    return Rule("StreamevalWorkerMismatch", "warning", expr, summary)
