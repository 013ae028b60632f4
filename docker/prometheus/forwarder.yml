# Alerts about `driftline forward`, for a job named driftline-forwarder.
groups:
  - name: driftline-forwarder
    rules:
      - alert: DriftlineNotForwarding
        expr: up{job="driftline-forwarder"} == 0 or driftline_forward_reading == 0 or driftline_forward_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, or cannot reach Kafka or a target, so sensors' alerts reach nobody."
          runbook: docs/forwarding.md#running-it

      - alert: DriftlineForwarderNotScraped
        expr: absent(up{job="driftline-forwarder"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The job driftline-forwarder has no target, so a failed forwarder would go unnoticed."
          runbook: docs/forwarding.md#running-it

      - alert: DriftlineForwarderBehind
        expr: min_over_time(driftline_forward_backlog[15m]) > 100 and delta(driftline_forward_backlog[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.target }} takes records more slowly than they come."
          runbook: docs/forwarding.md#running-it

      - alert: DriftlineForwarderDropping
        expr: increase(driftline_forward_refused_total[1h]) > 0 or increase(driftline_forward_skipped_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Some records never reached {{ $labels.target }} in the last hour."
          runbook: docs/forwarding.md#running-it
