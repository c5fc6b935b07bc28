# What the compose files beside this one share. It is not run by itself.
services:
  confined:
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    logging:
      driver: json-file
      options: {max-size: 10m, max-file: "3"}

  coward:
    extends: confined
    image: coward:0.2.0
    pull_policy: never

  built:
    extends: confined
    image: coward:0.2.0
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        BASE_IMAGE: ${COWARD_BASE_IMAGE:-python:3.13.14-slim-trixie}
        EXTRAS: ${COWARD_EXTRAS:-}

  cuda:
    image: coward:0.2.0-cuda
    pull_policy: build
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args:
        BASE_IMAGE: ${COWARD_BASE_IMAGE:-python:3.13.14-slim-trixie}
        EXTRAS: ${COWARD_EXTRAS:-}
        TORCH_INDEX: ""
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}

  prometheus:
    extends: confined
    image: ${COWARD_PROMETHEUS_IMAGE:-prom/prometheus:v3.14.0}
    user: "65534:65534"
    entrypoint: [/bin/prometheus]
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    restart: unless-stopped
    ports: ["127.0.0.1:${COWARD_PROMETHEUS_PORT:-9090}:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    healthcheck:
      test: [CMD, promtool, query, instant, "http://127.0.0.1:9090", "1"]
      interval: 15s
      timeout: 10s
      start_period: 60s

  grafana:
    extends: confined
    image: ${COWARD_GRAFANA_IMAGE:-grafana/grafana:13.1.3}
    user: "472"
    read_only: false
    restart: unless-stopped
    ports: ["127.0.0.1:${COWARD_GRAFANA_PORT:-3000}:3000"]
    environment:
      # There is no administrator, and so no password. Whoever reaches the port can look, and change nothing.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/coward.json
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
      GF_FEATURE_TOGGLES_ENABLE: prometheusSpecialCharsInLabelValues  # escapes a quote in a site's name
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 15s
      timeout: 10s
      start_period: 60s
