apiVersion: 1
providers:
  - name: Coward
    type: file
    options: {path: /etc/grafana/dashboards}
