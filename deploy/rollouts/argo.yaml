# streameval's verdict on a canary, as a step of a Rollout. docs/rollouts.md has that step, and
# explains the query. It is written for Argo Rollouts 1.8 or later.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: streameval-verdict
spec:
  args:
    - name: model
    - name: canary
    - name: stable
    - name: namespace  # of the streameval service, as its series are labelled
  metrics:
    - name: verdict
      # 0 and an empty result meet neither condition, so they are inconclusive.
      successCondition: len(result) == 1 && result[0] > 0
      failureCondition: len(result) == 1 && result[0] < 0
      consecutiveSuccessLimit: 1
      failureLimit: 0
      # After a day without a verdict the Rollout pauses. Keep inconclusiveLimit below count, since
      # Argo can call an analysis successful for reaching its count within the limits.
      interval: 1m
      count: 1440
      inconclusiveLimit: 1439
      consecutiveErrorLimit: 30  # for when Prometheus doesn't answer
      provider:
        prometheus:
          address: http://prometheus.monitoring:9090  # change this to yours
          query: |
            min(
              (
                -(streameval_comparison_verdict{model="{{args.model}}@{{args.canary}}", champion="{{args.model}}@{{args.stable}}", verdict=~"worse|mixed"} == 1)
                or on (instance) (
                  streameval_comparison_verdict{model="{{args.model}}@{{args.canary}}", champion="{{args.model}}@{{args.stable}}", verdict="better"} == 1
                  and on (instance) changes(streameval_comparison_events{model="{{args.model}}@{{args.canary}}", champion="{{args.model}}@{{args.stable}}"}[15m]) > 0
                  unless on (instance) streameval_version_serving{model="{{args.model}}@{{args.stable}}"} == 0
                )
                or on (instance) 0 * streameval_window_events{model="{{args.model}}@{{args.canary}}", window="all"}
              )
              and on (namespace, instance) streameval_ready{namespace="{{args.namespace}}"} == 1
            )
