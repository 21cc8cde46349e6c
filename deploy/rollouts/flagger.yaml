# streameval's verdict on a canary, as a metric of a Canary. docs/rollouts.md has that metric, and
# explains the query.
apiVersion: flagger.app/v1beta1
kind: MetricTemplate
metadata:
  name: streameval-verdict
spec:
  provider:
    type: prometheus
    address: http://prometheus.monitoring:9090  # change this to yours
  query: |
    min(
      (
        -(streameval_comparison_verdict{model="{{ variables.model }}@{{ variables.canary }}", champion="{{ variables.model }}@{{ variables.stable }}", verdict=~"worse|mixed"} == 1)
        or on (instance) (
          streameval_comparison_verdict{model="{{ variables.model }}@{{ variables.canary }}", champion="{{ variables.model }}@{{ variables.stable }}", verdict="better"} == 1
          and on (instance) changes(streameval_comparison_events{model="{{ variables.model }}@{{ variables.canary }}", champion="{{ variables.model }}@{{ variables.stable }}"}[15m]) > 0
          unless on (instance) streameval_version_serving{model="{{ variables.model }}@{{ variables.stable }}"} == 0
        )
        or on (instance) 0 * streameval_window_events{model="{{ variables.model }}@{{ variables.canary }}", window="all"}
      )
      and on (namespace, instance) streameval_ready{namespace="{{ variables.namespace }}"} == 1
    )
