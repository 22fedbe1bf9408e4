apiVersion: 1
providers:
  - name: ctcd
    type: file
    options:
      path: /etc/grafana/dashboards
