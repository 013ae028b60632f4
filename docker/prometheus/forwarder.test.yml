# promtool test rules docker/prometheus/forwarder.test.yml
rule_files: [forwarder.yml]
evaluation_interval: 1m

tests:
  - name: lasting trouble pages, a short failure does not, and a dropped record is a warning
    interval: 1m
    input_series:
      - {series: 'up{instance="gone", job="driftline-forwarder"}', values: 0x10}
      - {series: 'driftline_forward_reading{instance="blind", target="a"}', values: 0x10}
      - {series: 'driftline_forward_failing{instance="stuck", target="a"}', values: 1x10}
      - {series: 'driftline_forward_failing{instance="well", target="a"}', values: 1x2 0x8}
      - {series: 'driftline_forward_refused_total{instance="refused", target="a"}', values: 0x5 1x5}
      - {series: 'driftline_forward_skipped_total{instance="late", target="a"}', values: 0x5 1x5}
    promql_expr_test:
      - eval_time: 4m
        expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineNotForwarding", instance="gone"}', value: 1}
          - {labels: '{alertname="DriftlineNotForwarding", instance="blind"}', value: 1}
          - {labels: '{alertname="DriftlineNotForwarding", instance="stuck"}', value: 1}
          - {labels: '{alertname="DriftlineForwarderDropping", instance="refused"}', value: 1}
          - {labels: '{alertname="DriftlineForwarderDropping", instance="late"}', value: 1}

  - name: no target pages, and only a growing backlog is a warning
    interval: 1m
    input_series:
      - {series: 'driftline_forward_backlog{instance="slow", target="a"}', values: 200+50x20}
      - {series: 'driftline_forward_backlog{instance="gaining", target="a"}', values: 2000-50x20}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="DriftlineForwarderNotScraped"}', value: 1}
          - {labels: '{alertname="DriftlineForwarderBehind", instance="slow"}', value: 1}
