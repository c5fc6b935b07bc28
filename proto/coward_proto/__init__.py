"""The wire: generated stubs for `federation.proto`, safetensors streams, addresses and invites."""

PROTOCOL_VERSION = 1
HEARTBEAT_SECONDS = 15.0
KEEPALIVE_SECONDS = 20
MOST_METRICS = 32
ALONE, SHARED, OWN = MODELS = "alone", "shared", "own"
"""Those whose figures a site reports once the rounds are over."""
# A ping waits behind the data that a proxy has buffered, which is at most a window and a chunk: 48 s at 64 kB/s.
WINDOW_BYTES = 2 << 20
PING_SECONDS = 90
LINK_OPTIONS = (
    ("grpc.keepalive_time_ms", KEEPALIVE_SECONDS * 1000),
    ("grpc.keepalive_timeout_ms", PING_SECONDS * 1000),
    ("grpc.http2.ping_timeout_ms", PING_SECONDS * 1000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.bdp_probe", 0),  # it would widen the window to tens of megabytes
)
STUDY_KEY, FIRST_STUDY = "coward-study", "first"
"""The metadata that names a study, and the name of one that was not made from another."""
