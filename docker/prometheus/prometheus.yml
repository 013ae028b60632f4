# Scrapes the engines in targets.yml. To be notified, add an `alerting` section that names your Alertmanager.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  # The rules and the dashboard look for this name.
  - job_name: driftline
    file_sd_configs:
      - files: [targets.yml]
