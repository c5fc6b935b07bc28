# One site. docs/containers.md has the command.
name: coward-site

services:
  site:
    extends: {file: services.yml, service: built}
    command: join /site/site.invite --data /data --heartbeat-file /tmp/alive ${COWARD_TASK:+--task ${COWARD_TASK}}
    user: ${COWARD_USER:-1000}  # only its owner can read an invite
    restart: on-failure  # a site exits 0 when the federation ends
    environment: [HTTPS_PROXY, NO_PROXY, https_proxy, no_proxy, XDG_STATE_HOME=/state]
    volumes:
      - type: bind
        source: ${COWARD_INVITE:?set it to the full path of the invite}
        target: /site/site.invite
        read_only: true
      - type: bind
        source: ${COWARD_DATA:?set it to the full path of the images}
        target: /data
        read_only: true
      - ${COWARD_TASK_DIR:-task}:/task:ro  # the folder of the task's module
      - state:/state  # what the site could not get again, such as its local layers
    healthcheck:
      test: [CMD-SHELL, "find /tmp/alive -mmin -1 | grep -q ."]
      interval: 10s
      start_period: 300s

volumes:
  state: {}
  task: {}  # stays empty, and stands in where you name no folder
