# Alerts show at http://127.0.0.1:9093. To be notified, give each receiver its email, chat or pager settings.
route:
  receiver: duty-officer
  group_by: [alertname, deployment, pipeline, verdict]
  routes:
    # Only Prometheus's alerts, which are about the service, have a severity.
    - {receiver: sre, matchers: ['severity!=""']}
    - {receiver: technician, matchers: ['verdict="sensor_fault"']}
    - {receiver: technician, matchers: ['kind="silence"']}
    - {matchers: ['verdict="pending"'], group_wait: 2m}

receivers:
  - name: duty-officer
  - name: technician
  - name: sre
