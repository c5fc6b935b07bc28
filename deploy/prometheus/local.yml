# For a Prometheus on the same machine as `coward serve`.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: coward
    static_configs:
      - targets: ["127.0.0.1:9470"]
