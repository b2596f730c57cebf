# poold, Prometheus and Grafana on one machine, reachable from that machine only.
#   docker compose -f deploy/compose.yaml up --build
# `--profile load` adds ten minutes of calls, so that the dashboard has something to show.
name: poold

x-poold: &poold
  build: {context: .., dockerfile: deploy/Dockerfile}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  poold:
    <<: *poold
    ports: ["127.0.0.1:50051:50051"]
    cpus: 2
    mem_limit: 2g
    # Above the default --drain-delay plus --drain-timeout.
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, /usr/bin/poolctl, info]
      interval: 5s

  load:
    <<: *poold
    profiles: [load]
    depends_on:
      poold: {condition: service_healthy}
    entrypoint: [/usr/bin/poolctl]
    command: >-
      load --server=poold:50051 --shape=1,64,56,56 --layout=NCHW --kernel=3 --strides=2
      --rate=200 --poisson --duration=10m

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./helm/poold/files/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.3.1
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/poold.json
    volumes:
      - ./compose/grafana-datasource.yml:/etc/grafana/provisioning/datasources/poold.yml:ro
      - ./compose/grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/poold.yml:ro
      - ./helm/poold/files/dashboard.json:/etc/grafana/dashboards/poold.json:ro
