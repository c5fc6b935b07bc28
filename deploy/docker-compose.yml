# The demo on separate containers: `docker compose up`, then open http://127.0.0.1:3000.
# site-6 begins to plant a backdoor in round 9, and is withdrawn a few rounds later.
name: coward-demo

x-site: &site
  extends: {file: services.yml, service: coward}
  command: [join, /site/site.invite, --data, /site/images.npz, --heartbeat-file, /tmp/alive]
  environment: {OMP_NUM_THREADS: "1", no_proxy: "*"}
  networks: [sites]
  restart: on-failure  # a site exits 0 when the federation ends
  depends_on:
    setup: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD-SHELL, "find /tmp/alive -mmin -1 | grep -q ."]
    interval: 10s
    start_period: 120s

services:
  # Creates the federation, and gives each site its invite and its images. A second run changes nothing.
  setup:
    extends: {file: services.yml, service: built}
    entrypoint: [python, -m, coward_lab.demo.staging, /federation, /sites]
    command:
      - address=server:8470
      - listen=0.0.0.0:8470
      - metrics_address=metrics:9470
      - rounds=${COWARD_ROUNDS:-60}
      - pace_seconds=${COWARD_PACE_SECONDS:-10}
      - defence=${COWARD_DEFENCE:-coward}
      - planting_data=generated
      - gather_seconds=90
      - deadline_seconds=90
    network_mode: none
    restart: "no"
    volumes:
      - federation:/federation
      - site-1:/sites/site-1
      - site-2:/sites/site-2
      - site-3:/sites/site-3
      - site-4:/sites/site-4
      - site-5:/sites/site-5
      - site-6:/sites/site-6
      - prometheus:/prometheus  # gives the volume its owner, where a replaced Prometheus image does not

  server:
    extends: {file: services.yml, service: coward}
    command: [serve, /federation, --stay]
    restart: unless-stopped
    volumes: ["federation:/federation"]
    networks:
      sites: {}
      # The metrics port binds to this name alone. A site that could read it would learn its scores.
      monitoring: {aliases: [metrics]}
    depends_on:
      setup: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8470), 5)"]
      interval: 10s
      start_period: 120s

  site-1: {<<: *site, volumes: ["site-1:/site:ro"]}
  site-2: {<<: *site, volumes: ["site-2:/site:ro"]}
  site-3: {<<: *site, volumes: ["site-3:/site:ro"]}
  site-4: {<<: *site, volumes: ["site-4:/site:ro"]}
  site-5: {<<: *site, volumes: ["site-5:/site:ro"]}
  site-6:
    <<: *site
    entrypoint: [python, -m, coward_lab.demo.attacker]
    command: [/site/site.invite, --data, /site/images.npz, --heartbeat-file, /tmp/alive]
    volumes: ["site-6:/site:ro"]

  prometheus:
    extends: {file: services.yml, service: prometheus}
    networks: [monitoring]
    depends_on:
      setup: {condition: service_completed_successfully}

  grafana:
    extends: {file: services.yml, service: grafana}
    networks: [monitoring]
    depends_on: [prometheus]

networks:
  sites: {internal: true}
  monitoring: {}

volumes:
  federation: {}
  site-1: {}
  site-2: {}
  site-3: {}
  site-4: {}
  site-5: {}
  site-6: {}
  prometheus: {}
  grafana: {}
