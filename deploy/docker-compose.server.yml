# A server for sites on other machines, with Prometheus and Grafana. docs/containers.md has the commands.
name: coward-server

services:
  server:
    extends: {file: services.yml, service: built}
    command: [serve, /federation, --stay]
    restart: unless-stopped
    ports: ["${COWARD_PUBLISH:-127.0.0.1:8470}:8470"]
    volumes:
      - federation:/federation
      - ${COWARD_TASK_DIR:-task}:/task:ro  # the folder of your task's module
      - ${COWARD_DATA:-data}:/data:ro  # for validation_data, planting_data and your own certificate
    networks:
      default: {aliases: [metrics]}
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8470), 5)"]
      interval: 10s
      start_period: 120s

  # Gives Prometheus's volume its owner, where a replaced Prometheus image does not, and exits.
  setup:
    extends: {file: services.yml, service: built}
    command: [--version]
    network_mode: none
    volumes: ["prometheus:/prometheus"]

  prometheus:
    extends: {file: services.yml, service: prometheus}
    depends_on:
      setup: {condition: service_completed_successfully}

  grafana:
    extends: {file: services.yml, service: grafana}
    depends_on: [prometheus]

volumes:
  federation: {}
  task: {}  # these two stay empty, and stand in where you name no folder
  data: {}
  prometheus: {}
  grafana: {}
