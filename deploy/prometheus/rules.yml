# Made by `streameval rules`. The runbook is docs/alerts.md.
groups:
- name: streameval-quality
  rules:
  - alert: StreamevalDriftDetected
    expr: |-
      max by (namespace, job, model) (
        last_over_time(streameval_drift_active[5m]) == 1
        and ignoring (signal, class, state) last_over_time(streameval_model_state{state="degraded"}[5m]) == 1
      )
    keep_firing_for: 30m
    labels:
      severity: critical
    annotations:
      summary: >-
        {{ $own := printf "namespace=%+q,job=%+q,model=%+q" $labels.namespace $labels.job $labels.model
        }}Model "{{ $labels.model }}" has drifted.{{ range query (printf `sort_desc(topk by
        (signal) (3, max by (signal, class) (last_over_time(streameval_drift_observed_ratio{%[1]s}[5m])
        and last_over_time(streameval_drift_active{%[1]s}[5m]) == 1) unless on (signal, class)
        ((last_over_time(streameval_drift_active{%[1]s, signal="false_positive"}[5m]) and on
        () (last_over_time(streameval_drift_active{%[1]s, signal="miss"}[5m]) == 1) unless on
        (class) (last_over_time(streameval_drift_active{%[1]s, signal="miss"}[5m]) == 1)) and
        on () count(count by (class) (last_over_time(streameval_drift_active{%[1]s, class!~"|__other__|__missing__"}[5m])))
        == 2)))` $own) }} {{ if eq .Labels.signal "error" }}Errors{{ else }}{{ if eq .Labels.signal
        "miss" }}Misses{{ else }}False positives{{ end }} of "{{ .Labels.class }}"{{ end }}
        rose{{ range query (printf `max(last_over_time(streameval_drift_expected_ratio{%[1]s}[5m]))`
        (printf "%s,signal=%+q,class=%+q" $own .Labels.signal .Labels.class)) }} from {{ humanizePercentage
        .Value }}{{ end }} to {{ humanizePercentage .Value }}.{{ end }}{{ range query (printf
        `topk(1, streameval_drift_cause_info{%[1]s} or 0 * last_over_time(streameval_drift_cause_info{%[1]s}[5m]))`
        $own) }} The mistake that grew most: "{{ .Labels.true_class }}" predicted as "{{ .Labels.predicted_class
        }}".{{ end }}{{ range query (printf `floor(min(last_over_time(streameval_drift_onset_timestamp_seconds{%[1]s}[5m])
        and last_over_time(streameval_drift_active{%[1]s}[5m]) == 1))` $own) }} It began at
        {{ humanizeTimestamp .Value }}.{{ end }}{{ range query (printf `max(last_over_time(streameval_drift_until_timestamp_seconds{%[1]s}[5m])
        and last_over_time(streameval_drift_active{%[1]s}[5m]) == 1)` $own) }} Late labels show
        it in the predictions up to {{ humanizeTimestamp .Value }}.{{ end }}{{ range query (printf
        `topk(1, 2 * max by (url) (last_over_time(streameval_page_info{%[2]s}[5m])) or max by
        (instance, pod) (last_over_time(streameval_drift_active{%[1]s}[5m])))` $own (printf
        "namespace=%+q,job=%+q" $labels.namespace $labels.job)) }}{{ if .Labels.url }} See {{
        .Labels.url }}{{ else }}{{ if .Labels.pod }} After kubectl port-forward -n {{ $labels.namespace
        }} {{ .Labels.pod }} 8464:{{ reReplaceAll ".*:" "" .Labels.instance }}, see http://localhost:8464/{{
        else }} See http://{{ .Labels.instance }}/{{ end }}{{ end }}#model={{ urlquery $labels.model
        }}{{ end }}
      runbook: docs/alerts.md#streamevaldriftdetected
  - alert: StreamevalDriftDetected
    expr: |-
      (
      max by (namespace, job, model) (last_over_time(streameval_drift_active[5m]) == 1)
      unless
      max by (namespace, job, model) (
        last_over_time(streameval_drift_active[5m]) == 1
        and ignoring (signal, class, state) last_over_time(streameval_model_state{state="degraded"}[5m]) == 1
      )
      )
      unless on (namespace, job, model) max by (namespace, job, model) (last_over_time(streameval_version_serving[5m])) == 0
    keep_firing_for: 30m
    labels:
      severity: warning
    annotations:
      summary: >-
        {{ $own := printf "namespace=%+q,job=%+q,model=%+q" $labels.namespace $labels.job $labels.model
        }}Model "{{ $labels.model }}" has drifted.{{ range query (printf `sort_desc(topk by
        (signal) (3, max by (signal, class) (last_over_time(streameval_drift_observed_ratio{%[1]s}[5m])
        and last_over_time(streameval_drift_active{%[1]s}[5m]) == 1) unless on (signal, class)
        ((last_over_time(streameval_drift_active{%[1]s, signal="false_positive"}[5m]) and on
        () (last_over_time(streameval_drift_active{%[1]s, signal="miss"}[5m]) == 1) unless on
        (class) (last_over_time(streameval_drift_active{%[1]s, signal="miss"}[5m]) == 1)) and
        on () count(count by (class) (last_over_time(streameval_drift_active{%[1]s, class!~"|__other__|__missing__"}[5m])))
        == 2)))` $own) }} {{ if eq .Labels.signal "error" }}Errors{{ else }}{{ if eq .Labels.signal
        "miss" }}Misses{{ else }}False positives{{ end }} of "{{ .Labels.class }}"{{ end }}
        rose{{ range query (printf `max(last_over_time(streameval_drift_expected_ratio{%[1]s}[5m]))`
        (printf "%s,signal=%+q,class=%+q" $own .Labels.signal .Labels.class)) }} from {{ humanizePercentage
        .Value }}{{ end }} to {{ humanizePercentage .Value }}.{{ end }}{{ range query (printf
        `topk(1, streameval_drift_cause_info{%[1]s} or 0 * last_over_time(streameval_drift_cause_info{%[1]s}[5m]))`
        $own) }} The mistake that grew most: "{{ .Labels.true_class }}" predicted as "{{ .Labels.predicted_class
        }}".{{ end }} The baseline is still being learned.{{ range query (printf `floor(min(last_over_time(streameval_drift_onset_timestamp_seconds{%[1]s}[5m])
        and last_over_time(streameval_drift_active{%[1]s}[5m]) == 1))` $own) }} It began at
        {{ humanizeTimestamp .Value }}.{{ end }}{{ range query (printf `max(last_over_time(streameval_drift_until_timestamp_seconds{%[1]s}[5m])
        and last_over_time(streameval_drift_active{%[1]s}[5m]) == 1)` $own) }} Late labels show
        it in the predictions up to {{ humanizeTimestamp .Value }}.{{ end }}{{ range query (printf
        `topk(1, 2 * max by (url) (last_over_time(streameval_page_info{%[2]s}[5m])) or max by
        (instance, pod) (last_over_time(streameval_drift_active{%[1]s}[5m])))` $own (printf
        "namespace=%+q,job=%+q" $labels.namespace $labels.job)) }}{{ if .Labels.url }} See {{
        .Labels.url }}{{ else }}{{ if .Labels.pod }} After kubectl port-forward -n {{ $labels.namespace
        }} {{ .Labels.pod }} 8464:{{ reReplaceAll ".*:" "" .Labels.instance }}, see http://localhost:8464/{{
        else }} See http://{{ .Labels.instance }}/{{ end }}{{ end }}#model={{ urlquery $labels.model
        }}{{ end }}
      runbook: docs/alerts.md#streamevaldriftdetected
  - alert: StreamevalSegmentDrift
    expr: |-
      max by (namespace, job, model) (
        last_over_time(streameval_segment_drift_active[5m]) == 1
        and ignoring (segment, segment_value, state) last_over_time(streameval_model_state{state="degraded"}[5m]) == 1
      )
    keep_firing_for: 30m
    labels:
      severity: critical
    annotations:
      summary: >-
        {{ $own := printf "namespace=%+q,job=%+q,model=%+q" $labels.namespace $labels.job $labels.model
        }}Model "{{ $labels.model }}" has drifted in a segment.{{ range query (printf `sort_desc(topk
        by (segment) (3, max by (segment, segment_value) (last_over_time(streameval_segment_drift_observed_ratio{%[1]s}[5m])
        and last_over_time(streameval_segment_drift_active{%[1]s}[5m]) == 1)))` $own) }} Errors
        for {{ .Labels.segment }} "{{ .Labels.segment_value }}" rose{{ range query (printf `max(last_over_time(streameval_segment_drift_expected_ratio{%[1]s}[5m]))`
        (printf "%s,segment=%+q,segment_value=%+q" $own .Labels.segment .Labels.segment_value))
        }} from {{ humanizePercentage .Value }}{{ end }} to {{ humanizePercentage .Value }}.{{
        end }}{{ range query (printf `floor(min(last_over_time(streameval_segment_drift_onset_timestamp_seconds{%[1]s}[5m])
        and last_over_time(streameval_segment_drift_active{%[1]s}[5m]) == 1))` $own) }} It began
        at {{ humanizeTimestamp .Value }}.{{ end }}{{ range query (printf `max(last_over_time(streameval_segment_drift_until_timestamp_seconds{%[1]s}[5m])
        and last_over_time(streameval_segment_drift_active{%[1]s}[5m]) == 1)` $own) }} Late
        labels show it in the predictions up to {{ humanizeTimestamp .Value }}.{{ end }}{{ range
        query (printf `topk(1, 2 * max by (url) (last_over_time(streameval_page_info{%[2]s}[5m]))
        or max by (instance, pod) (last_over_time(streameval_segment_drift_active{%[1]s}[5m])))`
        $own (printf "namespace=%+q,job=%+q" $labels.namespace $labels.job)) }}{{ if .Labels.url
        }} See {{ .Labels.url }}{{ else }}{{ if .Labels.pod }} After kubectl port-forward -n
        {{ $labels.namespace }} {{ .Labels.pod }} 8464:{{ reReplaceAll ".*:" "" .Labels.instance
        }}, see http://localhost:8464/{{ else }} See http://{{ .Labels.instance }}/{{ end }}{{
        end }}#model={{ urlquery $labels.model }}{{ end }}
      runbook: docs/alerts.md#streamevalsegmentdrift
  - alert: StreamevalSegmentDrift
    expr: |-
      (
      max by (namespace, job, model) (last_over_time(streameval_segment_drift_active[5m]) == 1)
      unless
      max by (namespace, job, model) (
        last_over_time(streameval_segment_drift_active[5m]) == 1
        and ignoring (segment, segment_value, state) last_over_time(streameval_model_state{state="degraded"}[5m]) == 1
      )
      )
      unless on (namespace, job, model) max by (namespace, job, model) (last_over_time(streameval_version_serving[5m])) == 0
    keep_firing_for: 30m
    labels:
      severity: warning
    annotations:
      summary: >-
        {{ $own := printf "namespace=%+q,job=%+q,model=%+q" $labels.namespace $labels.job $labels.model
        }}Model "{{ $labels.model }}" has drifted in a segment.{{ range query (printf `sort_desc(topk
        by (segment) (3, max by (segment, segment_value) (last_over_time(streameval_segment_drift_observed_ratio{%[1]s}[5m])
        and last_over_time(streameval_segment_drift_active{%[1]s}[5m]) == 1)))` $own) }} Errors
        for {{ .Labels.segment }} "{{ .Labels.segment_value }}" rose{{ range query (printf `max(last_over_time(streameval_segment_drift_expected_ratio{%[1]s}[5m]))`
        (printf "%s,segment=%+q,segment_value=%+q" $own .Labels.segment .Labels.segment_value))
        }} from {{ humanizePercentage .Value }}{{ end }} to {{ humanizePercentage .Value }}.{{
        end }} The baseline is still being learned.{{ range query (printf `floor(min(last_over_time(streameval_segment_drift_onset_timestamp_seconds{%[1]s}[5m])
        and last_over_time(streameval_segment_drift_active{%[1]s}[5m]) == 1))` $own) }} It began
        at {{ humanizeTimestamp .Value }}.{{ end }}{{ range query (printf `max(last_over_time(streameval_segment_drift_until_timestamp_seconds{%[1]s}[5m])
        and last_over_time(streameval_segment_drift_active{%[1]s}[5m]) == 1)` $own) }} Late
        labels show it in the predictions up to {{ humanizeTimestamp .Value }}.{{ end }}{{ range
        query (printf `topk(1, 2 * max by (url) (last_over_time(streameval_page_info{%[2]s}[5m]))
        or max by (instance, pod) (last_over_time(streameval_segment_drift_active{%[1]s}[5m])))`
        $own (printf "namespace=%+q,job=%+q" $labels.namespace $labels.job)) }}{{ if .Labels.url
        }} See {{ .Labels.url }}{{ else }}{{ if .Labels.pod }} After kubectl port-forward -n
        {{ $labels.namespace }} {{ .Labels.pod }} 8464:{{ reReplaceAll ".*:" "" .Labels.instance
        }}, see http://localhost:8464/{{ else }} See http://{{ .Labels.instance }}/{{ end }}{{
        end }}#model={{ urlquery $labels.model }}{{ end }}
      runbook: docs/alerts.md#streamevalsegmentdrift
  - alert: StreamevalOutputFrozen
    expr: |-
      (
      max by (namespace, job, model) (last_over_time(streameval_shift_frozen[5m]) == 1)
      )
      unless on (namespace, job, model) max by (namespace, job, model) (last_over_time(streameval_version_serving[5m])) == 0
    keep_firing_for: 30m
    labels:
      severity: critical
    annotations:
      summary: >-
        {{ $own := printf "namespace=%+q,job=%+q,model=%+q" $labels.namespace $labels.job $labels.model
        }}The output of model "{{ $labels.model }}" is frozen.{{ range query (printf `sort_desc(topk
        by (signal) (3, max by (signal, class) (last_over_time(streameval_shift_observed_ratio{%[1]s}[5m])
        and last_over_time(streameval_shift_active{%[1]s}[5m]) == 1) unless on (signal, class)
        ((last_over_time(streameval_shift_observed_ratio{%[1]s, signal="prediction_share"}[5m])
        < last_over_time(streameval_shift_expected_ratio{%[1]s}[5m]) and on () (last_over_time(streameval_shift_observed_ratio{%[1]s,
        signal="prediction_share"}[5m]) > last_over_time(streameval_shift_expected_ratio{%[1]s}[5m]))
        unless on (class) (last_over_time(streameval_shift_observed_ratio{%[1]s, signal="prediction_share"}[5m])
        > last_over_time(streameval_shift_expected_ratio{%[1]s}[5m]))) and on () count(count
        by (class) (last_over_time(streameval_shift_active{%[1]s, class!~"|__other__|__missing__"}[5m])))
        == 2)))` $own) }} {{ if eq .Labels.signal "score" }}Scores below a cut point{{ else
        }}{{ if eq .Labels.signal "abstention" }}Events without a prediction{{ else }}Predictions
        of "{{ .Labels.class }}"{{ end }}{{ end }} went{{ range query (printf `max(last_over_time(streameval_shift_expected_ratio{%[1]s}[5m]))`
        (printf "%s,signal=%+q,class=%+q" $own .Labels.signal .Labels.class)) }} from {{ humanizePercentage
        .Value }}{{ end }} to {{ humanizePercentage .Value }}.{{ end }}{{ range query (printf
        `floor(min(last_over_time(streameval_shift_onset_timestamp_seconds{%[1]s}[5m]) and last_over_time(streameval_shift_active{%[1]s}[5m])
        == 1))` $own) }} It began at {{ humanizeTimestamp .Value }}.{{ end }}{{ range query
        (printf `topk(1, 2 * max by (url) (last_over_time(streameval_page_info{%[2]s}[5m]))
        or max by (instance, pod) (last_over_time(streameval_shift_active{%[1]s}[5m])))` $own
        (printf "namespace=%+q,job=%+q" $labels.namespace $labels.job)) }}{{ if .Labels.url
        }} See {{ .Labels.url }}{{ else }}{{ if .Labels.pod }} After kubectl port-forward -n
        {{ $labels.namespace }} {{ .Labels.pod }} 8464:{{ reReplaceAll ".*:" "" .Labels.instance
        }}, see http://localhost:8464/{{ else }} See http://{{ .Labels.instance }}/{{ end }}{{
        end }}#model={{ urlquery $labels.model }}{{ end }}
      runbook: docs/alerts.md#streamevaloutputfrozen
  - alert: StreamevalOutputShifted
    expr: |-
      (
      max by (namespace, job, model) (last_over_time(streameval_shift_active[5m]) == 1)
      unless
      max by (namespace, job, model) (last_over_time(streameval_shift_frozen[5m]) == 1)
      )
      unless on (namespace, job, model) max by (namespace, job, model) (last_over_time(streameval_version_serving[5m])) == 0
    keep_firing_for: 30m
    labels:
      severity: warning
    annotations:
      summary: >-
        {{ $own := printf "namespace=%+q,job=%+q,model=%+q" $labels.namespace $labels.job $labels.model
        }}The output of model "{{ $labels.model }}" has shifted.{{ range query (printf `sort_desc(topk
        by (signal) (3, max by (signal, class) (last_over_time(streameval_shift_observed_ratio{%[1]s}[5m])
        and last_over_time(streameval_shift_active{%[1]s}[5m]) == 1) unless on (signal, class)
        ((last_over_time(streameval_shift_observed_ratio{%[1]s, signal="prediction_share"}[5m])
        < last_over_time(streameval_shift_expected_ratio{%[1]s}[5m]) and on () (last_over_time(streameval_shift_observed_ratio{%[1]s,
        signal="prediction_share"}[5m]) > last_over_time(streameval_shift_expected_ratio{%[1]s}[5m]))
        unless on (class) (last_over_time(streameval_shift_observed_ratio{%[1]s, signal="prediction_share"}[5m])
        > last_over_time(streameval_shift_expected_ratio{%[1]s}[5m]))) and on () count(count
        by (class) (last_over_time(streameval_shift_active{%[1]s, class!~"|__other__|__missing__"}[5m])))
        == 2)))` $own) }} {{ if eq .Labels.signal "score" }}Scores below a cut point{{ else
        }}{{ if eq .Labels.signal "abstention" }}Events without a prediction{{ else }}Predictions
        of "{{ .Labels.class }}"{{ end }}{{ end }} went{{ range query (printf `max(last_over_time(streameval_shift_expected_ratio{%[1]s}[5m]))`
        (printf "%s,signal=%+q,class=%+q" $own .Labels.signal .Labels.class)) }} from {{ humanizePercentage
        .Value }}{{ end }} to {{ humanizePercentage .Value }}.{{ end }}{{ range query (printf
        `floor(min(last_over_time(streameval_shift_onset_timestamp_seconds{%[1]s}[5m]) and last_over_time(streameval_shift_active{%[1]s}[5m])
        == 1))` $own) }} It began at {{ humanizeTimestamp .Value }}.{{ end }}{{ range query
        (printf `topk(1, 2 * max by (url) (last_over_time(streameval_page_info{%[2]s}[5m]))
        or max by (instance, pod) (last_over_time(streameval_shift_active{%[1]s}[5m])))` $own
        (printf "namespace=%+q,job=%+q" $labels.namespace $labels.job)) }}{{ if .Labels.url
        }} See {{ .Labels.url }}{{ else }}{{ if .Labels.pod }} After kubectl port-forward -n
        {{ $labels.namespace }} {{ .Labels.pod }} 8464:{{ reReplaceAll ".*:" "" .Labels.instance
        }}, see http://localhost:8464/{{ else }} See http://{{ .Labels.instance }}/{{ end }}{{
        end }}#model={{ urlquery $labels.model }}{{ end }}
      runbook: docs/alerts.md#streamevaloutputshifted
  - alert: StreamevalChallengerWorse
    expr: |-
      (
      max by (namespace, job, model, champion) (last_over_time(streameval_comparison_verdict{verdict=~"worse|mixed"}[5m]) == 1)
      and on (namespace, job, model) (increase(streameval_evaluated_events_total[1h]) > 0 or increase(streameval_predictions_total[1h]) > 0)
      )
      unless on (namespace, job, model) max by (namespace, job, model) (last_over_time(streameval_version_serving[5m])) == 0
    labels:
      severity: warning
    annotations:
      summary: >-
        {{ $own := printf "namespace=%+q,job=%+q,model=%+q,champion=%+q" $labels.namespace $labels.job
        $labels.model $labels.champion }}Model "{{ $labels.model }}" should not replace its
        champion "{{ $labels.champion }}".{{ range query (printf `topk(1, last_over_time(streameval_comparison_verdict{%[1]s,
        verdict=~"worse|mixed"}[5m]) == 1)` $own) }} The verdict is {{ .Labels.verdict }}.{{
        end }}{{ range query (printf `max(last_over_time(streameval_comparison_difference{%[1]s,
        compared_by="cost"}[5m]))` $own) }} Its cost per event differs by {{ printf "%+.4g"
        .Value }}.{{ end }}{{ range query (printf `100 * min by (compared_by) (last_over_time(streameval_comparison_difference{%[1]s,
        compared_by!="cost"}[5m]))` $own) }} Its {{ .Labels.compared_by | reReplaceAll "^balanced_"
        "balanced " | reReplaceAll "^recall:(.*)" `recall of "$1"` }} differs by {{ printf "%+.2f"
        .Value }} points.{{ end }}{{ range query (printf `sort(100 * min by (class) (last_over_time(streameval_comparison_class_recall_difference{%[1]s}[5m])
        and last_over_time(streameval_comparison_class_lost{%[1]s}[5m]) == 1))` $own) }} It
        has lost the class "{{ .Labels.class }}", whose recall differs by {{ printf "%+.2f"
        .Value }} points.{{ end }}
      runbook: docs/alerts.md#streamevalchallengerworse
  - alert: StreamevalIncident
    expr: |-
      max by (namespace, job, model) (ALERTS{alertname=~"Streameval(DriftDetected|SegmentDrift|OutputFrozen|OutputShifted|.*BelowTarget)", alertstate="firing", severity="warning"})
      unless
      max by (namespace, job, model) (ALERTS{alertname=~"Streameval(DriftDetected|SegmentDrift|OutputFrozen|OutputShifted|.*BelowTarget)", alertstate="firing", severity="critical"})
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: >-
        {{ $own := printf "namespace=%+q,job=%+q,model=%+q" $labels.namespace $labels.job $labels.model
        }}Model "{{ $labels.model }}" has an incident.{{ range query (printf `topk(1, streameval_incident_info{%[1]s}
        or 0 * last_over_time(streameval_incident_info{%[1]s}[45m]))` $own) }} {{ .Labels.finding
        }}:{{ range query (printf `floor(0.5 + last_over_time(streameval_incident_observed_events{%[1]s}[45m]))`
        (printf "%s,instance=%+q" $own .Labels.instance)) }} {{ printf "%.0f" .Value }}{{ end
        }}{{ range query (printf `floor(0.5 + last_over_time(streameval_incident_events{%[1]s}[45m]))`
        (printf "%s,instance=%+q" $own .Labels.instance)) }} of {{ printf "%.0f" .Value }},{{
        end }}{{ range query (printf `floor(0.5 + last_over_time(streameval_incident_expected_events{%[1]s}[45m]))`
        (printf "%s,instance=%+q" $own .Labels.instance)) }} where the baseline expects {{ printf
        "%.0f" .Value }}.{{ end }}{{ range query (printf `floor(0.5 + last_over_time(streameval_incident_start_timestamp_seconds{%[1]s}[45m]))`
        (printf "%s,instance=%+q" $own .Labels.instance)) }} It began at {{ humanizeTimestamp
        .Value }}.{{ end }}{{ end }}{{ range query (printf `topk by (alertname) (3, ALERTS{%[1]s,
        alertstate="firing", alertname=~"Streameval.*BelowTarget"})` $own) }} {{ reReplaceAll
        "^Streameval|BelowTarget$" "" .Labels.alertname }}{{ with .Labels.class }} of "{{ .
        }}"{{ end }} is below its target of {{ .Labels.target }}.{{ end }}{{ range query (printf
        `topk(1, 2 * max by (url) (last_over_time(streameval_page_info{%[2]s}[5m])) or max by
        (instance, pod) (last_over_time(streameval_model_state{%[1]s}[5m])))` $own (printf "namespace=%+q,job=%+q"
        $labels.namespace $labels.job)) }}{{ if .Labels.url }} See {{ .Labels.url }}{{ else
        }}{{ if .Labels.pod }} After kubectl port-forward -n {{ $labels.namespace }} {{ .Labels.pod
        }} 8464:{{ reReplaceAll ".*:" "" .Labels.instance }}, see http://localhost:8464/{{ else
        }} See http://{{ .Labels.instance }}/{{ end }}{{ end }}#model={{ urlquery $labels.model
        }}{{ end }}{{ range query (printf `topk(1, streameval_incident_info{%[1]s} or 0 * last_over_time(streameval_incident_info{%[1]s}[45m]))`
        $own) }}{{ with .Labels.command }}{{ "\n" }}{{ . }}{{ end }}{{ end }}
      runbook: docs/alerts.md#streamevalincident
  - alert: StreamevalIncident
    expr: max by (namespace, job, model) (ALERTS{alertname=~"Streameval(DriftDetected|SegmentDrift|OutputFrozen|OutputShifted|.*BelowTarget)",
      alertstate="firing", severity="critical"})
    keep_firing_for: 10m
    labels:
      severity: critical
    annotations:
      summary: >-
        {{ $own := printf "namespace=%+q,job=%+q,model=%+q" $labels.namespace $labels.job $labels.model
        }}Model "{{ $labels.model }}" has an incident.{{ range query (printf `topk(1, streameval_incident_info{%[1]s}
        or 0 * last_over_time(streameval_incident_info{%[1]s}[45m]))` $own) }} {{ .Labels.finding
        }}:{{ range query (printf `floor(0.5 + last_over_time(streameval_incident_observed_events{%[1]s}[45m]))`
        (printf "%s,instance=%+q" $own .Labels.instance)) }} {{ printf "%.0f" .Value }}{{ end
        }}{{ range query (printf `floor(0.5 + last_over_time(streameval_incident_events{%[1]s}[45m]))`
        (printf "%s,instance=%+q" $own .Labels.instance)) }} of {{ printf "%.0f" .Value }},{{
        end }}{{ range query (printf `floor(0.5 + last_over_time(streameval_incident_expected_events{%[1]s}[45m]))`
        (printf "%s,instance=%+q" $own .Labels.instance)) }} where the baseline expects {{ printf
        "%.0f" .Value }}.{{ end }}{{ range query (printf `floor(0.5 + last_over_time(streameval_incident_start_timestamp_seconds{%[1]s}[45m]))`
        (printf "%s,instance=%+q" $own .Labels.instance)) }} It began at {{ humanizeTimestamp
        .Value }}.{{ end }}{{ end }}{{ range query (printf `topk by (alertname) (3, ALERTS{%[1]s,
        alertstate="firing", alertname=~"Streameval.*BelowTarget"})` $own) }} {{ reReplaceAll
        "^Streameval|BelowTarget$" "" .Labels.alertname }}{{ with .Labels.class }} of "{{ .
        }}"{{ end }} is below its target of {{ .Labels.target }}.{{ end }}{{ range query (printf
        `topk(1, 2 * max by (url) (last_over_time(streameval_page_info{%[2]s}[5m])) or max by
        (instance, pod) (last_over_time(streameval_model_state{%[1]s}[5m])))` $own (printf "namespace=%+q,job=%+q"
        $labels.namespace $labels.job)) }}{{ if .Labels.url }} See {{ .Labels.url }}{{ else
        }}{{ if .Labels.pod }} After kubectl port-forward -n {{ $labels.namespace }} {{ .Labels.pod
        }} 8464:{{ reReplaceAll ".*:" "" .Labels.instance }}, see http://localhost:8464/{{ else
        }} See http://{{ .Labels.instance }}/{{ end }}{{ end }}#model={{ urlquery $labels.model
        }}{{ end }}{{ range query (printf `topk(1, streameval_incident_info{%[1]s} or 0 * last_over_time(streameval_incident_info{%[1]s}[45m]))`
        $own) }}{{ with .Labels.command }}{{ "\n" }}{{ . }}{{ end }}{{ end }}
      runbook: docs/alerts.md#streamevalincident
- name: streameval-pipeline
  rules:
  - alert: StreamevalDown
    expr: |-
      (count by (namespace, job) (up{job=~".*streameval.*"} == 0) unless count by (namespace, job) (up{job=~".*streameval.*"} == 1))
      or absent(up{job=~".*streameval.*"})
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: >-
        {{ if $labels.job }}No replica of job "{{ $labels.job }}" answers ({{ $value }} down).{{
        else }}Prometheus has 0 streameval targets.{{ end }} Models are not being watched.
      runbook: docs/alerts.md#streamevaldown
  - alert: StreamevalReplicaDown
    expr: count by (namespace, job) (up{job=~".*streameval.*"} == 0) and count by (namespace,
      job) (up{job=~".*streameval.*"} == 1)
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: >-
        {{ $own := printf "namespace=%+q,job=%+q" $labels.namespace $labels.job }}Replicas of
        job "{{ $labels.job }}": {{ $value }} down{{ range query (printf `count(up{%[1]s} ==
        1)` $own) }}, {{ .Value }} serving{{ end }}.
      runbook: docs/alerts.md#streamevalreplicadown
  - alert: StreamevalKafkaUnreachable
    expr: |-
      count by (namespace, job) (streameval_kafka_up == 0)
      unless count by (namespace, job) (streameval_kafka_up == 1)
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: >-
        No replica of job "{{ $labels.job }}" reaches Kafka ({{ $value }} trying). Models are
        not being watched.
      runbook: docs/alerts.md#streamevalkafkaunreachable
  - alert: StreamevalStalled
    expr: max by (namespace, job) (streameval_stalled_seconds) > 180
    labels:
      severity: critical
    annotations:
      summary: >-
        Job "{{ $labels.job }}" has made no progress for {{ humanizeDuration $value }}, though
        Kafka answers. Its numbers are out of date.
      runbook: docs/alerts.md#streamevalstalled
  - alert: StreamevalCheckpointStale
    expr: min by (namespace, job) (streameval_checkpoint_last_success_timestamp_seconds < time()
      - 300)
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: >-
        {{ $own := printf "namespace=%+q,job=%+q" $labels.namespace $labels.job }}Job "{{ $labels.job
        }}" has not saved its state since {{ if $value }}{{ humanizeTimestamp $value }}{{ else
        }}it started{{ end }}.{{ range query (printf `max(streameval_checkpoint_failures_total{%[1]s})`
        $own) }} Failed attempts: {{ printf "%.0f" .Value }}.{{ end }}
      runbook: docs/alerts.md#streamevalcheckpointstale
  - alert: StreamevalOverBudget
    expr: count by (namespace, job) (streameval_state_budget_exceeded == 1)
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: >-
        Job "{{ $labels.job }}" is past --max-state-size ({{ $value }} of its replicas). New
        models are refused, and new classes and segment values fold.
      runbook: docs/alerts.md#streamevaloverbudget
  - alert: StreamevalReloadFailed
    expr: count by (namespace, job) (streameval_config_last_reload_successful == 0)
    for: 2m
    labels:
      severity: warning
    annotations:
      summary: >-
        Job "{{ $labels.job }}" has refused its new settings ({{ $value }} of its replicas),
        and goes on with the old ones. Its log says why.
      runbook: docs/alerts.md#streamevalreloadfailed
  - alert: StreamevalWorkersSilent
    expr: min by (namespace, job) (streameval_tally_silence_seconds) > 180
    labels:
      severity: critical
    annotations:
      summary: >-
        Job "{{ $labels.job }}" has not heard from any worker for {{ humanizeDuration $value
        }}. Its numbers are out of date.
      runbook: docs/alerts.md#streamevalworkerssilent
  - alert: StreamevalNoEvents
    expr: |-
      (
      (
        max by (namespace, job, model) (increase(streameval_evaluated_events_total[5m])) == 0
        unless max by (namespace, job, model) (increase(streameval_predictions_total[5m])) > 0
        or (
          max by (namespace, job, topic) (increase(streameval_consumed_messages_total[5m])) == 0
          unless on (namespace, job) streameval_evaluated_events_total
        )
      )
      unless on (namespace, job) max by (namespace, job) (streameval_kafka_up) == 0
      )
      unless on (namespace, job, model) max by (namespace, job, model) (last_over_time(streameval_version_serving[5m])) == 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: >-
        {{ $own := printf "namespace=%+q,job=%+q,model=%+q" $labels.namespace $labels.job $labels.model
        }}{{ if $labels.model }}Model "{{ $labels.model }}"{{ else }}Topic "{{ $labels.topic
        }}"{{ end }} has had no events for 15 minutes or more.{{ range query (printf `time()
        - max(streameval_last_event_timestamp_seconds{%[1]s})` $own) }} The newest is {{ humanizeDuration
        .Value }} old.{{ end }}
      runbook: docs/alerts.md#streamevalnoevents
  - alert: StreamevalFallingBehind
    expr: |-
      max by (namespace, job, topic) (
        sum without (partition) (streameval_kafka_consumer_lag_messages >= 0) > 1000
          > 60 * rate(streameval_consumed_messages_total[5m])
        unless sum without (partition) (predict_linear(streameval_kafka_consumer_lag_messages[10m], 3600)) <= 0
      )
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: >-
        Reading of topic "{{ $labels.topic }}" is {{ printf "%.0f" $value }} messages behind,
        and will not catch up within an hour.
      runbook: docs/alerts.md#streamevalfallingbehind
  - alert: StreamevalManyRejects
    expr: |-
      max by (namespace, job, topic) (
        (sum without (reason) (increase(streameval_rejected_events_total{reason!="tombstone"}[10m])) >= 10)
        / increase(streameval_consumed_messages_total[10m])
      ) > 0.05
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: >-
        {{ $own := printf "namespace=%+q,job=%+q,topic=%+q" $labels.namespace $labels.job $labels.topic
        }}Topic "{{ $labels.topic }}" has rejects at {{ humanizePercentage $value }} of its
        messages{{ range query (printf `topk(1, increase(streameval_rejected_events_total{%[1]s,
        reason!="tombstone"}[10m]))` $own) }}, mostly {{ .Labels.reason }}{{ end }}.
      runbook: docs/alerts.md#streamevalmanyrejects
  - alert: StreamevalMessagesSkipped
    expr: |-
      max by (namespace, job, topic) (
        sum without (partition) (
          last_over_time(streameval_kafka_skipped_messages_total[5m]) > 0
          unless last_over_time(streameval_kafka_skipped_messages_total[5m]) == last_over_time(streameval_kafka_skipped_messages_total[1d] offset 15m)
        )
      )
    labels:
      severity: warning
    annotations:
      summary: >-
        Kafka deleted {{ printf "%.0f" $value }} messages of topic "{{ $labels.topic }}" before
        they were read.
      runbook: docs/alerts.md#streamevalmessagesskipped
  - alert: StreamevalWorkerMismatch
    expr: max by (namespace, job, setting) (increase(streameval_tally_mismatches_total[5m]))
      > 0
    labels:
      severity: warning
    annotations:
      summary: >-
        A tally worker's setting "{{ $labels.setting }}" does not fit the service's.
      runbook: docs/alerts.md#streamevalworkermismatch
  - alert: StreamevalNumbersWithheld
    expr: |-
      (
      max by (namespace, job, code, model, topic) (last_over_time(streameval_numbers_withheld[5m]) == 1)
      )
      unless on (namespace, job, model) max by (namespace, job, model) (last_over_time(streameval_version_serving[5m])) == 0
    for: 2m
    labels:
      severity: critical
    annotations:
      summary: >-
        The numbers of {{ if $labels.model }}model "{{ $labels.model }}"{{ else }}topic "{{
        $labels.topic }}"{{ end }} are withheld, so it is not being watched: {{ $labels.code
        }}. The page and the log say what mends it.
      runbook: docs/alerts.md#streamevalnumberswithheld
  - alert: StreamevalDoubtfulNumbers
    expr: |-
      (
      max by (namespace, job, code, model, topic) (last_over_time(streameval_warning_active[5m]) == 1)
      unless max by (namespace, job, code, model, topic) (last_over_time(streameval_numbers_withheld[5m]) == 1)
      )
      unless on (namespace, job, model) max by (namespace, job, model) (last_over_time(streameval_version_serving[5m])) == 0
    for: 10m
    labels:
      severity: warning
    annotations:
      summary: >-
        There is a warning about the input of {{ if $labels.model }}model "{{ $labels.model
        }}"{{ else }}topic "{{ $labels.topic }}"{{ end }}: {{ $labels.code }}. The page and
        the log say what mends it.
      runbook: docs/alerts.md#streamevaldoubtfulnumbers
  - alert: StreamevalLabelsNotJoining
    expr: |-
      max by (namespace, job, model) (increase(streameval_join_matches_total[1h])) == 0
      and max by (namespace, job, model) (
        increase(streameval_join_predictions_total[1h]) > 0
        or increase(streameval_join_predictions_total[1d]) > 0 and streameval_join_labels_late == 1
      )
      and max by (namespace, job, model) (last_over_time(streameval_join_predictions_total[1h] offset 1h))
      unless (
        max by (namespace, job, model) (last_over_time(streameval_join_label_due_timestamp_seconds[1h])) > time()
        unless on (namespace, job) (
          delta(streameval_join_pending_events{side="label"}[1h]) > 0
          unless on (namespace, job) last_over_time(streameval_join_learned_delay_seconds[1h])
        )
      )
    for: 5m
    labels:
      severity: warning
    annotations:
      summary: >-
        {{ $own := printf "namespace=%+q,job=%+q,model=%+q" $labels.namespace $labels.job $labels.model
        }}Model "{{ $labels.model }}" makes predictions, but none has got a label for 1h.{{
        range query (printf `floor(max(streameval_join_label_due_timestamp_seconds{%[1]s}))
        < time()` $own) }} One was due by {{ humanizeTimestamp .Value }}.{{ end }}
      runbook: docs/alerts.md#streamevallabelsnotjoining
