name: ctcd

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  ctcd:
    <<: *confined
    image: ctcd:0.2.0
    pull_policy: build
    build:
      context: .
      args: [MODEL]
    read_only: true
    environment:
      CTCD_API_KEY: # passed on only if it is set, since an empty key is refused
      CTCD_WORKERS: ${CTCD_WORKERS:-1}
      CTCD_LOG_FORMAT: json
    ports: ["127.0.0.1:8000:8000"]
    stop_grace_period: 40s # the deadline of 30 s, and time to exit

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.1
    depends_on: [prometheus]
    environment:
      # Anyone who reaches the port may look. Nobody can log in, so there is no password to change.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/ctcd.json
    volumes:
      - ./deploy/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]

volumes:
  prometheus:
