"""The alerts about streameval itself: that it is up, and that events arrive and are read whole."""

from streameval.counts.windows.span import format_duration
from streameval.export.rules.promql import (
    SERVICE,
    Rule,
    RuleScope,
    bind,
    each,
    latest,
    series,
    while_serving,
)

_SUBJECT = (
    '{{ if $labels.model }}model "{{ $labels.model }}"'
    '{{ else }}topic "{{ $labels.topic }}"{{ end }}'
)


def pipeline_rules(scope: RuleScope, checkpoint_seconds: int, label_gap_seconds: int) -> list[Rule]:
    flow = _no_events, _falling_behind, _many_rejects, _skipped, _mismatch, _withheld, _warned
    rules = [*_service_rules(scope, checkpoint_seconds), *(rule(scope) for rule in flow)]
    return [*rules, _labels_not_joining(scope, label_gap_seconds)]


def _service_rules(scope: RuleScope, checkpoint_seconds: int) -> list[Rule]:
    down = f"count by ({SERVICE}) ({scope.up} == 0)"
    serving = f"count by ({SERVICE}) ({scope.up} == 1)"
    kafka = scope.series("kafka_up")
    return [
        Rule(
            "StreamevalDown",
            "critical",
            f"({down} unless {serving})\nor absent({scope.up})",
            '{{ if $labels.job }}No replica of job "{{ $labels.job }}" answers'
            " ({{ $value }} down).{{ else }}Prometheus has 0 streameval targets.{{ end }}"
            " Models are not being watched.",
            wait=120,
        ),
        Rule(
            "StreamevalReplicaDown",
            "warning",
            f"{down} and {serving}",
            bind()
            + 'Replicas of job "{{ $labels.job }}": {{ $value }} down'
            + each("count(up{%s} == 1)", ", {{ .Value }} serving")
            + ".",
            wait=600,
        ),
        Rule(
            "StreamevalKafkaUnreachable",
            "critical",
            f"count by ({SERVICE}) ({kafka} == 0)\nunless count by ({SERVICE}) ({kafka} == 1)",
            'No replica of job "{{ $labels.job }}" reaches Kafka ({{ $value }} trying).'
            " Models are not being watched.",
            wait=120,
        ),
        Rule(
            "StreamevalStalled",
            "critical",
            f"max by ({SERVICE}) ({scope.series('stalled_seconds')}) > 180",
            'Job "{{ $labels.job }}" has made no progress for {{ humanizeDuration $value }},'
            " though Kafka answers. Its numbers are out of date.",
        ),
        _checkpoint_stale(scope, checkpoint_seconds),
        Rule(
            "StreamevalOverBudget",
            "warning",
            f"count by ({SERVICE}) ({scope.series('state_budget_exceeded')} == 1)",
            'Job "{{ $labels.job }}" is past --max-state-size ({{ $value }} of its replicas).'
            " New models are refused, and new classes and segment values fold.",
            wait=120,
        ),
        Rule(
            "StreamevalReloadFailed",
            "warning",
            f"count by ({SERVICE}) ({scope.series('config_last_reload_successful')} == 0)",
            'Job "{{ $labels.job }}" has refused its new settings ({{ $value }} of its replicas),'
            " and goes on with the old ones. Its log says why.",
            wait=120,
        ),
        Rule(
            "StreamevalWorkersSilent",
            "critical",
            f"min by ({SERVICE}) ({scope.series('tally_silence_seconds')}) > 180",
            'Job "{{ $labels.job }}" has not heard from any worker for'
            " {{ humanizeDuration $value }}. Its numbers are out of date.",
        ),
    ]


def _checkpoint_stale(scope: RuleScope, interval: int) -> Rule:
    limit = max(300, 2 * interval)
    saved = scope.series("checkpoint_last_success_timestamp_seconds")
    failures = each(
        f"max({series('checkpoint_failures_total', '%s')})",
        ' Failed attempts: {{ printf "%.0f" .Value }}.',
    )
    return Rule(
        "StreamevalCheckpointStale",
        "warning",
        f"min by ({SERVICE}) ({saved} < time() - {limit})",
        bind()
        + 'Job "{{ $labels.job }}" has not saved its state since '
        + "{{ if $value }}{{ humanizeTimestamp $value }}{{ else }}it started{{ end }}."
        + failures,
        # Until its first save, a new process shows 0 or the time of the state that it restored.
        wait=limit,
    )


def _withheld(scope: RuleScope) -> Rule:
    summary = (
        f"The numbers of {_SUBJECT} are withheld, so it is not being watched:"
        " {{ $labels.code }}. The page and the log say what mends it."
    )
    expr = _by_code(scope, "numbers_withheld")
    rule = Rule("StreamevalNumbersWithheld", "critical", expr, summary, wait=120)
    return while_serving(scope, rule)


def _warned(scope: RuleScope) -> Rule:
    expr = f"{_by_code(scope, 'warning_active')}\nunless {_by_code(scope, 'numbers_withheld')}"
    summary = (
        f"There is a warning about the input of {_SUBJECT}:"
        " {{ $labels.code }}. The page and the log say what mends it."
    )
    rule = Rule("StreamevalDoubtfulNumbers", "warning", expr, summary, wait=600)
    return while_serving(scope, rule)


def _by_code(scope: RuleScope, metric: str) -> str:
    return f"max by ({SERVICE}, code, model, topic) ({latest(scope.series(metric))} == 1)"


def _no_events(scope: RuleScope) -> Rule:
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


def _falling_behind(scope: RuleScope) -> Rule:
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


def _many_rejects(scope: RuleScope) -> Rule:
    # Tombstones are left out, since one follows each deletion in a compacted topic.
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


def _skipped(scope: RuleScope) -> Rule:
    skipped = scope.series("kafka_skipped_messages_total")
    # increase() would miss most, since messages are skipped at start-up, before the first scrape.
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


def _mismatch(scope: RuleScope) -> Rule:
    mismatches = scope.series("tally_mismatches_total")
    expr = f"max by ({SERVICE}, setting) (increase({mismatches}[5m])) > 0"
    summary = "A tally worker's setting \"{{ $labels.setting }}\" does not fit the service's."
    return Rule("StreamevalWorkerMismatch", "warning", expr, summary)


def _labels_not_joining(scope: RuleScope, gap_seconds: int) -> Rule:
    gap = format_duration(gap_seconds)
    matches, made = (scope.series(f"join_{name}_total") for name in ("matches", "predictions"))
    # The clause with `offset` keeps a service that has run for less than `gap` from alerting.
    expr = f"""\
max by ({SERVICE}, model) (increase({matches}[{gap}])) == 0
and max by ({SERVICE}, model) (increase({made}[{gap}])) > 0
and max by ({SERVICE}, model) (last_over_time({made}[{gap}] offset {gap}))"""
    summary = (
        f'Model "{{{{ $labels.model }}}}" makes predictions, but none has got a label for {gap}.'
    )
    return Rule("StreamevalLabelsNotJoining", "warning", expr, summary, wait=300)
