# What the compose file's Prometheus scrapes and evaluates.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: poold
    static_configs:
      - targets: ["poold:9464"]
