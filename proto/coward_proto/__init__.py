"""The wire: generated stubs for `federation.proto`, safetensors streams, addresses and invites."""

PROTOCOL_VERSION = 1
HEARTBEAT_SECONDS = 15.0
KEEPALIVE_SECONDS = 20
