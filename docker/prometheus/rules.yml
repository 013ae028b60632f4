# Alerts about the service itself. Those about sensors are in the `alerts` topic.
# An engine that is recovering keeps its last gauges, so rules on gauges ask for `driftline_ready`.
groups:
  - name: driftline-availability
    rules:
      # A standby is never ready, so this asks whether any engine of the deployment is.
      - alert: DriftlineDown
        expr: count by (deployment) (up{job="driftline"}) unless on (deployment) driftline_ready == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No engine of {{ $labels.deployment }} is ready, so no sensor is being watched."
          runbook: docs/operations.md#alert-rules

      - alert: DriftlineNotScraped
        expr: absent(up{job="driftline"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus knows of no engine, so no other rule can fire."
          runbook: docs/operations.md#alert-rules

      # Even an engine without input commits every 5 s.
      - alert: DriftlineNotCommitting
        expr: increase(driftline_epochs_total[2m]) == 0 and on (instance) driftline_ready == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} says that it is ready, but commits nothing."
          runbook: docs/operations.md#alert-rules

      - alert: DriftlineStandbyDown
        expr: up{job="driftline"} == 0 and on (deployment) driftline_ready == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Another engine is doing the work."
          runbook: docs/operations.md#alert-rules

      # An engine that keeps failing may be ready often enough to escape DriftlineDown.
      - alert: DriftlineRestarting
        expr: |
          increase(driftline_recoveries_total[15m]) > 3
          or changes(process_start_time_seconds{job="driftline"}[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has started over more than three times in 15 minutes."
          runbook: docs/operations.md#alert-rules

      - alert: DriftlinePeersMissing
        expr: driftline_peers{state="missing"} > 0 and on (instance) driftline_ready == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is working without {{ $value }} of its peers."
          runbook: docs/operations.md#alert-rules

  - name: driftline-flow
    rules:
      # A backlog that is shrinking, as after an outage, needs nobody.
      - alert: DriftlineFallingBehind
        expr: |
          driftline_lag_offsets > 10000 and deriv(driftline_lag_offsets[10m]) > 0
          and on (instance) driftline_ready == 1
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }} has {{ $value | humanize }} unread offsets, and more keep coming."
          runbook: docs/operations.md#alert-rules

      - alert: DriftlineSlow
        expr: |
          driftline_latency_seconds{stage="end_to_end", quantile="0.99"} > 5 and on (instance) driftline_ready == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, one message in 100 takes {{ $value | humanizeDuration }} or more to commit."
          runbook: docs/operations.md#alert-rules

      # The wait lets a feed that publishes hourly miss its turn.
      - alert: DriftlineNoInput
        expr: |
          increase(driftline_messages_total[5m]) == 0 and driftline_streams > 0
          and on (instance) driftline_ready == 1
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} has streams, but has accepted no message for 3 hours."
          runbook: docs/operations.md#alert-rules

      - alert: DriftlineVerdictsLate
        expr: |
          (
            driftline_job_backlog > 1000
            or (driftline_job_backlog > 0 unless on (instance) increase(driftline_verdicts_total[5m]) > 0)
          ) and on (instance) driftline_ready == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, {{ $value }} jobs await a verdict, and the verifiers are not keeping up."
          runbook: docs/operations.md#alert-rules

  - name: driftline-input
    rules:
      - alert: DriftlineRejecting
        expr: |
          sum by (deployment, pipeline) (increase(driftline_rejections_total[10m])) > 10
            > 0.05 * sum by (deployment, pipeline) (increase(driftline_messages_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} rejects more than one message for every 20 that it accepts."
          runbook: docs/operations.md#alert-rules

      - alert: DriftlineTampering
        expr: |
          increase(driftline_rejections_total{reason=~"bad_hash|bad_signature|revoked_key|broken_link|fork"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} has rejected a message as {{ $labels.reason }} in the last hour."
          runbook: docs/operations.md#alert-rules

      - alert: DriftlineStreamsUnwatched
        expr: increase(driftline_rejections_total{reason=~"too_many_streams|quarantined"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Pipeline {{ $labels.pipeline }} turns streams away as {{ $labels.reason }}."
          runbook: docs/operations.md#alert-rules

      - alert: DriftlineResultsRefused
        expr: increase(driftline_refused_results_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused a verifier's result in the last hour."
          runbook: docs/operations.md#alert-rules

  - name: driftline-state
    rules:
      - alert: DriftlineSnapshotsFailing
        expr: increase(driftline_snapshots_total{outcome="failed"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot write snapshots."
          runbook: docs/operations.md#alert-rules

      # Without input, snapshots are 12 intervals apart, which is an hour by default.
      - alert: DriftlineSnapshotStale
        expr: |
          (
            time() - driftline_last_snapshot_timestamp_seconds > 2 * 3600
            or driftline_snapshots_total{outcome="written"} == 0
          ) and on (instance) driftline_ready == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has written no snapshot for 2 hours, or none since it started."
          runbook: docs/operations.md#alert-rules

      # This and the next are counted during recovery, often before the first scrape, where `increase` sees no step.
      - alert: DriftlineSnapshotDamaged
        expr: |
          increase(driftline_snapshots_total{outcome="damaged"}[1h]) > 0
          or (
            driftline_snapshots_total{outcome="damaged"} > 0
            and on (instance) time() - process_start_time_seconds < 3600
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has found a damaged snapshot."
          runbook: docs/operations.md#alert-rules

      - alert: DriftlineEpochsDiverged
        expr: |
          increase(driftline_divergent_epochs_total[1h]) > 0
          or (driftline_divergent_epochs_total > 0 and on (instance) time() - process_start_time_seconds < 3600)
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} got other results when it ran epochs again."
          runbook: docs/operations.md#alert-rules

      # The leave holds only until the engine is first live, so there is never a later step.
      - alert: DriftlineLossAccepted
        expr: driftline_accepted_losses_total > 0 and on (instance) time() - process_start_time_seconds < 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} was started with --accept-loss, and went on without some of its input or log."
          runbook: docs/operations.md#alert-rules

      - alert: DriftlineStreamFailed
        expr: increase(driftline_failed_streams_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has quarantined a stream that it could not process."
          runbook: docs/operations.md#alert-rules

      - alert: DriftlineReloadRefused
        expr: increase(driftline_refused_reloads_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has refused a reload, and keeps its earlier config, keys and models."
          runbook: docs/operations.md#alert-rules
