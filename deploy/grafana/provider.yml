apiVersion: 1
providers:
  - name: metapool
    type: file
    options: { path: /etc/grafana/dashboards }
