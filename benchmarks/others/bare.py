"""The least that a round can cost: the same bytes down and up under TLS, from memory, and then dropped."""

import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import grpc

from benchmarks.figures import round_seconds
from benchmarks.processes import Processes, free_address, round_starts

MODEL_BYTES, CHUNK_BYTES = 44_800_000, 1 << 20


def round_of(sites: int, rounds: int) -> float:
    from coward_server.tls.authority import Authority  # the sites' processes need not load it

    with Processes() as processes:
        authority, address = Authority(processes.home / "tls"), free_address()
        authority.create()
        authority.issue_server(["127.0.0.1"])
        processes.module("server", "benchmarks.others.bare", "server", address, sites)
        processes.await_text("server", "listening")
        started = [
            processes.module(str(site), "benchmarks.others.bare", "site", address, rounds) for site in range(sites)
        ]
        logs = [processes.finish(str(site), process) for site, process in enumerate(started)]
        return round_seconds(round_starts(logs[0]))


def _chunks() -> list[bytes]:
    return [os.urandom(min(CHUNK_BYTES, MODEL_BYTES - start)) for start in range(0, MODEL_BYTES, CHUNK_BYTES)]


def _server(address: str, sites: int) -> None:
    chunks, everyone = _chunks(), Barrier(sites)

    def upload(parts: Iterator[bytes], context: object) -> bytes:
        assert sum(map(len, parts)) == MODEL_BYTES
        everyone.wait()
        return b""

    calls = {
        "Download": grpc.unary_stream_rpc_method_handler(lambda request, context: iter(chunks)),
        "Upload": grpc.stream_unary_rpc_method_handler(upload),
    }
    server = grpc.server(ThreadPoolExecutor(2 * sites), [grpc.method_handlers_generic_handler("bare", calls)])
    pair = Path("tls/server.key").read_bytes(), Path("tls/server.pem").read_bytes()
    server.add_secure_port(address, grpc.ssl_server_credentials([pair]))
    server.start()
    print("listening", flush=True)
    server.wait_for_termination()


def _site(address: str, rounds: int) -> None:
    trust = grpc.ssl_channel_credentials(Path("tls/ca.pem").read_bytes())
    with grpc.secure_channel(address, trust, [("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0)]) as channel:
        for _ in range(rounds):
            print("round starts", time.time(), flush=True)
            chunks = list(channel.unary_stream("/bare/Download")(b""))
            channel.stream_unary("/bare/Upload")(iter(chunks))


if __name__ == "__main__":
    {"server": _server, "site": _site}[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
