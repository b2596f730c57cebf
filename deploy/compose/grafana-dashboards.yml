# Makes the compose file's Grafana load the dashboard.
apiVersion: 1
providers:
  - name: poold
    type: file
    options:
      path: /etc/grafana/dashboards
