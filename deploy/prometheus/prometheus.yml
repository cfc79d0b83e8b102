global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  - job_name: metapool
    static_configs:
      - targets: [order-service:9464]
