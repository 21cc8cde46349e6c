# The alerts about streameval itself: that it is up, and that events arrive and are read whole.
#
# Each entry is a `Rule` of promql.py; `wait` is Prometheus's `for`, in seconds. Replicas of one
# service share `namespace` and `job`, so grouping by those gives one alert for all of them.
# In a summary, `$own` holds label matchers for the series that the alert is about.
# document.py fills in the words in angle brackets, and limits each `expr` to the user's jobs.

- name: StreamevalDown
  severity: critical
  wait: 120
  expr: |-
    (count by (namespace, job) (<up> == 0) unless count by (namespace, job) (<up> == 1))
    or absent(<up>)
  summary: >-
    {{ if $labels.job }}No replica of job "{{ $labels.job }}" answers ({{ $value }} down).{{ else
    }}Prometheus has 0 streameval targets.{{ end }} Models are not being watched.

- name: StreamevalReplicaDown
  severity: warning
  wait: 600
  expr: count by (namespace, job) (<up> == 0) and count by (namespace, job) (<up> == 1)
  summary: >-
    {{ $own := printf "namespace=%+q,job=%+q" $labels.namespace $labels.job }}Replicas of job
    "{{ $labels.job }}": {{ $value }} down{{ range query (printf `count(up{%[1]s} == 1)` $own) }},
    {{ .Value }} serving{{ end }}.

- name: StreamevalKafkaUnreachable
  severity: critical
  wait: 120
  expr: |-
    count by (namespace, job) (streameval_kafka_up == 0)
    unless count by (namespace, job) (streameval_kafka_up == 1)
  summary: No replica of job "{{ $labels.job }}" reaches Kafka ({{ $value }} trying).
    Models are not being watched.

- name: StreamevalStalled
  severity: critical
  expr: max by (namespace, job) (streameval_stalled_seconds) > 180
  summary: Job "{{ $labels.job }}" has made no progress for {{ humanizeDuration $value }},
    though Kafka answers. Its numbers are out of date.

- name: StreamevalCheckpointStale
  severity: warning
  # Until its first save, a new process shows 0 or the time of the state that it restored.
  wait: <stale_seconds>
  expr: min by (namespace, job)
    (streameval_checkpoint_last_success_timestamp_seconds < time() - <stale_seconds>)
  summary: >-
    {{ $own := printf "namespace=%+q,job=%+q" $labels.namespace $labels.job }}Job
    "{{ $labels.job }}" has not saved its state since
    {{ if $value }}{{ humanizeTimestamp $value }}{{ else }}it started{{ end }}.{{ range query
    (printf `max(streameval_checkpoint_failures_total{%[1]s})` $own) }}
    Failed attempts: {{ printf "%.0f" .Value }}.{{ end }}

- name: StreamevalOverBudget
  severity: warning
  wait: 120
  expr: count by (namespace, job) (streameval_state_budget_exceeded == 1)
  summary: Job "{{ $labels.job }}" is past --max-state-size ({{ $value }} of its replicas).
    New models are refused, and new classes and segment values fold.

- name: StreamevalReloadFailed
  severity: warning
  wait: 120
  expr: count by (namespace, job) (streameval_config_last_reload_successful == 0)
  summary: Job "{{ $labels.job }}" has refused its new settings ({{ $value }} of its replicas),
    and goes on with the old ones. Its log says why.

- name: StreamevalWorkersSilent
  severity: critical
  expr: min by (namespace, job) (streameval_tally_silence_seconds) > 180
  summary: Job "{{ $labels.job }}" has not heard from any worker for {{ humanizeDuration $value }}.
    Its numbers are out of date.

- name: StreamevalNoEvents
  severity: warning
  wait: 600
  skips_stopped_versions: true
  # Before its first event a service may know no model, and then only the topic can be named.
  expr: |-
    (
      max by (namespace, job, model) (increase(streameval_evaluated_events_total[5m])) == 0
      unless max by (namespace, job, model) (increase(streameval_predictions_total[5m])) > 0
      or (
        max by (namespace, job, topic) (increase(streameval_consumed_messages_total[5m])) == 0
        unless on (namespace, job) streameval_evaluated_events_total
      )
    )
    unless on (namespace, job) max by (namespace, job) (streameval_kafka_up) == 0
  summary: >-
    {{ $own := printf "namespace=%+q,job=%+q,model=%+q" $labels.namespace $labels.job $labels.model
    }}{{ if $labels.model }}Model "{{ $labels.model }}"{{ else }}Topic "{{ $labels.topic }}"{{ end }}
    has had no events for 15 minutes or more.{{ range query
    (printf `time() - max(streameval_last_event_timestamp_seconds{%[1]s})` $own) }}
    The newest is {{ humanizeDuration .Value }} old.{{ end }}

- name: StreamevalFallingBehind
  severity: warning
  wait: 600
  # `>= 0` drops NaN: one partition without a leader must not hide the others.
  expr: |-
    max by (namespace, job, topic) (
      sum without (partition) (streameval_kafka_consumer_lag_messages >= 0) > 1000
        > 60 * rate(streameval_consumed_messages_total[5m])
      unless sum without (partition) (predict_linear(streameval_kafka_consumer_lag_messages[10m], 3600)) <= 0
    )
  summary: Reading of topic "{{ $labels.topic }}" is {{ printf "%.0f" $value }} messages behind,
    and will not catch up within an hour.

- name: StreamevalManyRejects
  severity: warning
  wait: 300
  # Tombstones are left out, since one follows each deletion in a compacted topic.
  expr: |-
    max by (namespace, job, topic) (
      (sum without (reason) (increase(streameval_rejected_events_total{reason!="tombstone"}[10m])) >= 10)
      / increase(streameval_consumed_messages_total[10m])
    ) > 0.05
  summary: >-
    {{ $own := printf "namespace=%+q,job=%+q,topic=%+q" $labels.namespace $labels.job $labels.topic
    }}Topic "{{ $labels.topic }}" has rejects at {{ humanizePercentage $value }} of its messages{{
    range query (printf `topk(1, increase(streameval_rejected_events_total{%[1]s,
    reason!="tombstone"}[10m]))` $own) }}, mostly {{ .Labels.reason }}{{ end }}.

- name: StreamevalMessagesSkipped
  severity: warning
  # increase() would miss most, since messages are skipped at start-up, before the first scrape.
  expr: |-
    max by (namespace, job, topic) (
      sum without (partition) (
        last_over_time(streameval_kafka_skipped_messages_total[5m]) > 0
        unless last_over_time(streameval_kafka_skipped_messages_total[5m]) == last_over_time(streameval_kafka_skipped_messages_total[1d] offset 15m)
      )
    )
  summary: Kafka deleted {{ printf "%.0f" $value }} messages of topic "{{ $labels.topic }}"
    before they were read.

- name: StreamevalWorkerMismatch
  severity: warning
  expr: max by (namespace, job, setting) (increase(streameval_tally_mismatches_total[5m])) > 0
  summary: A tally worker's setting "{{ $labels.setting }}" does not fit the service's.

- name: StreamevalNumbersWithheld
  severity: critical
  wait: 120
  skips_stopped_versions: true
  expr: max by (namespace, job, code, model, topic)
    (last_over_time(streameval_numbers_withheld[5m]) == 1)
  summary: >-
    The numbers of {{ if $labels.model }}model "{{ $labels.model }}"{{ else }}topic
    "{{ $labels.topic }}"{{ end }} are withheld, so it is not being watched: {{ $labels.code }}.
    The page and the log say what mends it.

- name: StreamevalDoubtfulNumbers
  severity: warning
  wait: 600
  skips_stopped_versions: true
  expr: |-
    max by (namespace, job, code, model, topic) (last_over_time(streameval_warning_active[5m]) == 1)
    unless max by (namespace, job, code, model, topic) (last_over_time(streameval_numbers_withheld[5m]) == 1)
  summary: >-
    There is a warning about the input of {{ if $labels.model }}model "{{ $labels.model }}"{{ else
    }}topic "{{ $labels.topic }}"{{ end }}: {{ $labels.code }}.
    The page and the log say what mends it.

- name: StreamevalLabelsNotJoining
  severity: warning
  wait: 300
  # The clause with `offset` keeps a service that has run for less than the gap from alerting.
  expr: |-
    max by (namespace, job, model) (increase(streameval_join_matches_total[<gap>])) == 0
    and max by (namespace, job, model) (increase(streameval_join_predictions_total[<gap>])) > 0
    and max by (namespace, job, model) (last_over_time(streameval_join_predictions_total[<gap>] offset <gap>))
  # This takes its place without --max-label-gap. A model with late labels may predict once a day.
  # Nothing is wrong before a label is due, unless labels pile up and no model has ever got one.
  expr_by_rhythm: |-
    max by (namespace, job, model) (increase(streameval_join_matches_total[<gap>])) == 0
    and max by (namespace, job, model) (
      increase(streameval_join_predictions_total[<gap>]) > 0
      or increase(streameval_join_predictions_total[1d]) > 0 and streameval_join_labels_late == 1
    )
    and max by (namespace, job, model) (last_over_time(streameval_join_predictions_total[<gap>] offset <gap>))
    unless (
      max by (namespace, job, model) (last_over_time(streameval_join_label_due_timestamp_seconds[<gap>])) > time()
      unless on (namespace, job) (
        delta(streameval_join_pending_events{side="label"}[<gap>]) > 0
        unless on (namespace, job) last_over_time(streameval_join_learned_delay_seconds[<gap>])
      )
    )
  summary: >-
    {{ $own := printf "namespace=%+q,job=%+q,model=%+q" $labels.namespace $labels.job $labels.model
    }}Model "{{ $labels.model }}" makes predictions, but none has got a label for <gap>.{{ range query
    (printf `floor(max(streameval_join_label_due_timestamp_seconds{%[1]s})) < time()` $own) }}
    One was due by {{ humanizeTimestamp .Value }}.{{ end }}
