global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [driftline/rules.yml, driftline/forwarder.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: driftline
    static_configs:
      - targets: ["engine:9464"]
        labels: {deployment: default}
  - job_name: driftline-forwarder
    static_configs:
      - targets: ["forwarder:9465"]
        labels: {deployment: default}
