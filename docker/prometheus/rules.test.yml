# promtool test rules docker/prometheus/rules.test.yml
# Each check lists every alert that is firing, so each case also shows the others staying quiet. A value is a minute.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a standby and a takeover page nobody, and the lost engine is a warning
    interval: 1m
    input_series:
      - {series: 'up{instance="a", job="driftline", deployment="x"}', values: 1x4 0x30}
      - {series: 'driftline_ready{instance="a", deployment="x"}', values: 1x4 stale}
      - {series: 'up{instance="b", job="driftline", deployment="x"}', values: 1x35}
      - {series: 'driftline_ready{instance="b", deployment="x"}', values: 0x5 1x30}
    promql_expr_test:
      - eval_time: 4m
        expr: &firing count by (alertname, deployment, instance, pipeline, reason, topic) (ALERTS{alertstate="firing"})
        exp_samples: []
      - {eval_time: 5m, expr: *firing, exp_samples: []}
      - {eval_time: 8m, expr: *firing, exp_samples: []}
      - eval_time: 17m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineStandbyDown", instance="a", deployment="x"}', value: 1}

  - name: a deployment is down if its engine is gone or unready, whatever the others do
    interval: 1m
    input_series:
      - {series: 'up{instance="a", job="driftline", deployment="gone"}', values: 1x4 0x30}
      - {series: 'driftline_ready{instance="a", deployment="gone"}', values: 1x4 stale}
      - {series: 'up{instance="b", job="driftline", deployment="unready"}', values: 1x35}
      - {series: 'driftline_ready{instance="b", deployment="unready"}', values: 1x4 0x30}
      - {series: 'up{instance="c", job="driftline", deployment="well"}', values: 1x35}
      - {series: 'driftline_ready{instance="c", deployment="well"}', values: 1x35}
    promql_expr_test:
      - {eval_time: 6m, expr: *firing, exp_samples: []}
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineDown", deployment="gone"}', value: 1}
          - {labels: '{alertname="DriftlineDown", deployment="unready"}', value: 1}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineDown", deployment="gone"}', value: 1}
          - {labels: '{alertname="DriftlineDown", deployment="unready"}', value: 1}

  - name: the last target vanishes
    interval: 1m
    input_series:
      - {series: 'up{instance="a", job="driftline", deployment="x"}', values: 1x4 stale}
      - {series: 'driftline_ready{instance="a", deployment="x"}', values: 1x4 stale}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineNotScraped"}', value: 1}

  - name: commits stop
    interval: 1m
    input_series:
      - &up {series: 'up{instance="well", job="driftline", deployment="well"}', values: 1x200}
      - &ready {series: 'driftline_ready{instance="well", deployment="well"}', values: 1x200}
      - {series: 'driftline_ready{instance="stuck"}', values: 1x60}
      - {series: 'driftline_ready{instance="idle"}', values: 1x60}
      - {series: 'driftline_ready{instance="standby"}', values: 0x60}
      - {series: 'driftline_epochs_total{instance="stuck"}', values: 0+12x5 60x20}
      - {series: 'driftline_epochs_total{instance="idle"}', values: 0+12x25}
      - {series: 'driftline_epochs_total{instance="standby"}', values: 0x25}
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: []}
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineNotCommitting", instance="stuck"}', value: 1}

  - name: recoveries and restarts come in a run
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'driftline_recoveries_total{instance="failing"}', values: 0+1x10}
      - {series: 'driftline_recoveries_total{instance="once"}', values: 0x3 1x7}
      - {series: 'process_start_time_seconds{instance="crashing", job="driftline"}', values: 0+60x10}
      - {series: 'process_start_time_seconds{instance="upgraded", job="driftline"}', values: 0x3 240x7}
      - {series: 'process_start_time_seconds{instance="unrelated", job="other"}', values: 0+60x10}
    promql_expr_test:
      - {eval_time: 2m, expr: *firing, exp_samples: []}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineRestarting", instance="failing"}', value: 1}
          - {labels: '{alertname="DriftlineRestarting", instance="crashing"}', value: 1}

  - name: a peer stays away
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'driftline_ready{instance="short"}', values: 1x60}
      - {series: 'driftline_ready{instance="restarted"}', values: 1x60}
      - {series: 'driftline_ready{instance="standby"}', values: 0x60}
      - {series: 'driftline_peers{instance="short", state="missing"}', values: 1x20}
      - {series: 'driftline_peers{instance="restarted", state="missing"}', values: 1x5 0x15}
      - {series: 'driftline_peers{instance="standby", state="missing"}', values: 1x20}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlinePeersMissing", instance="short"}', value: 1}

  - name: lag grows
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'driftline_ready{instance="losing"}', values: 1x60}
      - {series: 'driftline_ready{instance="gaining"}', values: 1x60}
      - {series: 'driftline_ready{instance="small"}', values: 1x60}
      - {series: 'driftline_ready{instance="standby"}', values: 0x60}
      - {series: 'driftline_lag_offsets{instance="losing", topic="in"}', values: 20000+5000x30}
      - {series: 'driftline_lag_offsets{instance="gaining", topic="in"}', values: 900000-5000x30}
      - {series: 'driftline_lag_offsets{instance="small", topic="in"}', values: 0+10x30}
      - {series: 'driftline_lag_offsets{instance="standby", topic="in"}', values: 20000+5000x30}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineFallingBehind", instance="losing", topic="in"}', value: 1}

  - name: latency stays high
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'driftline_ready{instance="slow"}', values: 1x60}
      - {series: 'driftline_ready{instance="spike"}', values: 1x60}
      - {series: 'driftline_ready{instance="standby"}', values: 0x60}
      - {series: 'driftline_latency_seconds{instance="slow", stage="end_to_end", quantile="0.99"}', values: 8x30}
      - {series: 'driftline_latency_seconds{instance="standby", stage="end_to_end", quantile="0.99"}', values: 8x30}
      - {series: 'driftline_latency_seconds{instance="spike", stage="end_to_end", quantile="0.99"}', values: 60x5 0.1x25}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineSlow", instance="slow"}', value: 1}

  - name: a feed stops
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'driftline_ready{instance="cut"}', values: 1x200}
      - {series: 'driftline_ready{instance="hourly"}', values: 1x200}
      - {series: 'driftline_ready{instance="unused"}', values: 1x200}
      - {series: 'driftline_ready{instance="standby"}', values: 0x200}
      - {series: 'driftline_messages_total{instance="cut", pipeline="tide"}', values: 50x200}
      - {series: 'driftline_messages_total{instance="hourly", pipeline="tide"}', values: 0x59 6x59 12x59 18x20}
      - {series: 'driftline_messages_total{instance="unused", pipeline="tide"}', values: 0x200}
      - {series: 'driftline_messages_total{instance="standby", pipeline="tide"}', values: 50x200}
      - {series: 'driftline_streams{instance="cut", pipeline="tide"}', values: 6x200}
      - {series: 'driftline_streams{instance="hourly", pipeline="tide"}', values: 6x200}
      - {series: 'driftline_streams{instance="unused", pipeline="tide"}', values: 0x200}
      - {series: 'driftline_streams{instance="standby", pipeline="tide"}', values: 6x200}
    promql_expr_test:
      - {eval_time: 170m, expr: *firing, exp_samples: []}
      - eval_time: 190m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineNoInput", instance="cut", pipeline="tide"}', value: 1}

  - name: verdicts stop, or are swamped
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'driftline_ready{instance="stalled"}', values: 1x60}
      - {series: 'driftline_ready{instance="swamped"}', values: 1x60}
      - {series: 'driftline_ready{instance="busy"}', values: 1x60}
      - {series: 'driftline_ready{instance="standby"}', values: 0x60}
      - {series: 'driftline_job_backlog{instance="stalled"}', values: 3x30}
      - {series: 'driftline_job_backlog{instance="swamped"}', values: 5000x30}
      - {series: 'driftline_job_backlog{instance="busy"}', values: 3x30}
      - {series: 'driftline_job_backlog{instance="standby"}', values: 3x30}
      - {series: 'driftline_verdicts_total{instance="stalled", verdict="physical"}', values: 7x30}
      - {series: 'driftline_verdicts_total{instance="swamped", verdict="physical"}', values: 0+9x30}
      - {series: 'driftline_verdicts_total{instance="busy", verdict="physical"}', values: 0+9x30}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineVerdictsLate", instance="stalled"}', value: 1}
          - {labels: '{alertname="DriftlineVerdictsLate", instance="swamped"}', value: 1}

  - name: rejections go on, and are a large share
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'driftline_rejections_total{instance="a", pipeline="flooded", reason="malformed"}', values: 0+100x30}
      - {series: 'driftline_messages_total{instance="a", pipeline="flooded"}', values: 0+1000x30}
      - {series: 'driftline_rejections_total{instance="a", pipeline="shut", reason="malformed"}', values: 0+5x30}
      - {series: 'driftline_messages_total{instance="a", pipeline="shut"}', values: 0x30}
      - {series: 'driftline_rejections_total{instance="a", pipeline="large", reason="malformed"}', values: 0+100x30}
      - {series: 'driftline_messages_total{instance="a", pipeline="large"}', values: 0+10000x30}
      - {series: 'driftline_rejections_total{instance="a", pipeline="burst", reason="malformed"}', values: 0x2 9000x28}
      - {series: 'driftline_messages_total{instance="a", pipeline="burst"}', values: 0+1000x30}
      - {series: 'driftline_rejections_total{instance="a", pipeline="sparse", reason="malformed"}', values: 0+0.5x30}
      - {series: 'driftline_messages_total{instance="a", pipeline="sparse"}', values: 0+1x30}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineRejecting", pipeline="flooded"}', value: 1}
          - {labels: '{alertname="DriftlineRejecting", pipeline="shut"}', value: 1}

  - name: one rejection is enough for some reasons
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'driftline_rejections_total{instance="a", reason="bad_signature", pipeline="tide"}', values: 0x4 1x70}
      - {series: 'driftline_rejections_total{instance="a", reason="too_many_streams", pipeline="tide"}', values: 0x4 1x70}
      - {series: 'driftline_rejections_total{instance="a", reason="late", pipeline="tide"}', values: 0x4 1x70}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineTampering", instance="a", reason="bad_signature", pipeline="tide"}', value: 1}
          - {labels: '{alertname="DriftlineStreamsUnwatched", instance="a", reason="too_many_streams", pipeline="tide"}', value: 1}
      - {eval_time: 70m, expr: *firing, exp_samples: []}

  - name: a result and a reload are refused
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'driftline_refused_results_total{instance="a"}', values: 0x4 1x70}
      - {series: 'driftline_refused_reloads_total{instance="b"}', values: 0x4 1x70}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing, exp_samples: []}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineResultsRefused", instance="a"}', value: 1}
          - {labels: '{alertname="DriftlineReloadRefused", instance="b"}', value: 1}
      - {eval_time: 70m, expr: *firing, exp_samples: []}

  - name: snapshots keep failing
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'driftline_snapshots_total{instance="full", outcome="failed"}', values: 0+6x20}
      - {series: 'driftline_snapshots_total{instance="once", outcome="failed"}', values: 0x2 1x18}
    promql_expr_test:
      - {eval_time: 7m, expr: *firing, exp_samples: []}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineSnapshotsFailing", instance="full"}', value: 1}

  - name: snapshots stop
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'driftline_ready{instance="stuck"}', values: 1x150}
      - {series: 'driftline_ready{instance="idle"}', values: 1x150}
      - {series: 'driftline_ready{instance="standby"}', values: 0x150}
      - {series: 'driftline_last_snapshot_timestamp_seconds{instance="stuck"}', values: 60x150}
      - {series: 'driftline_last_snapshot_timestamp_seconds{instance="idle"}', values: 1x59 3600x59 7200x30}
      - {series: 'driftline_snapshots_total{instance="standby", outcome="written"}', values: 0x150}
      - {series: 'driftline_ready{instance="new"}', values: 1x150}
      - {series: 'driftline_snapshots_total{instance="new", outcome="written"}', values: 0x19 1x130}
    promql_expr_test:
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineSnapshotStale", instance="new"}', value: 1}
      - {eval_time: 130m, expr: *firing, exp_samples: []}
      - eval_time: 140m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineSnapshotStale", instance="stuck"}', value: 1}

  - name: recovery finds trouble before the first scrape, or long after it
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'process_start_time_seconds{instance="early"}', values: 0x160}
      - {series: 'process_start_time_seconds{instance="late"}', values: 0x160}
      - {series: 'driftline_snapshots_total{instance="early", outcome="damaged"}', values: 1x160}
      - {series: 'driftline_divergent_epochs_total{instance="early"}', values: 1x160}
      - {series: 'driftline_snapshots_total{instance="late", outcome="damaged"}', values: 0x89 1x70}
      - {series: 'driftline_divergent_epochs_total{instance="late"}', values: 0x89 1x70}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineSnapshotDamaged", instance="early"}', value: 1}
          - {labels: '{alertname="DriftlineEpochsDiverged", instance="early"}', value: 1}
      - {eval_time: 70m, expr: *firing, exp_samples: []}
      - eval_time: 91m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineSnapshotDamaged", instance="late"}', value: 1}
          - {labels: '{alertname="DriftlineEpochsDiverged", instance="late"}', value: 1}
      - {eval_time: 155m, expr: *firing, exp_samples: []}

  - name: a loss is accepted at the start, and a stream fails later
    interval: 1m
    input_series:
      - *up
      - *ready
      - {series: 'process_start_time_seconds{instance="a"}', values: 0x160}
      - {series: 'driftline_accepted_losses_total{instance="a"}', values: 1x160}
      - {series: 'driftline_failed_streams_total{instance="a"}', values: 0x89 1x70}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineLossAccepted", instance="a"}', value: 1}
      - {eval_time: 70m, expr: *firing, exp_samples: []}
      - eval_time: 91m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineStreamFailed", instance="a"}', value: 1}
      - {eval_time: 155m, expr: *firing, exp_samples: []}
