route:
  receiver: default
  # With the severity, a page never waits for the `group_interval` of an earlier warning.
  group_by: [alertname, model, severity]
  group_wait: 10s
  group_interval: 5m
  repeat_interval: 4h
  routes:
    # These alerts wait until StreamevalIncident has come and mutes them. As a warning, it takes 10m.
    - matchers:
        - &findings alertname =~ "Streameval(DriftDetected|SegmentDrift|OutputFrozen|OutputShifted|.*BelowTarget)"
      group_wait: 30s
      routes:
        - matchers: [severity = warning]
          group_wait: 15m

inhibit_rules:
  # One incident is one notification, whichever of a model's alerts begins first.
  - source_matchers: [alertname = StreamevalIncident]
    target_matchers: [*findings]
    equal: [namespace, job, model]

receivers:
  # Sends nowhere: alerts show only on Alertmanager's own page. To be told, add a way, such as:
  - name: default
    # webhook_configs:
    #   - url: https://hooks.example.com/streameval
