"""A relay on loopback that cuts the connection at chosen points, and counts what it carries."""

import socket
import threading
from collections import Counter
from contextlib import suppress


class Cutter:
    """`cuts` gives, for "up" and "down", the totals of bytes at which to cut."""

    def __init__(self, address, target, **cuts):
        self.carried, self.cuts, self._target = Counter(), {way: list(at) for way, at in cuts.items()}, _place(target)
        self._listener = socket.create_server(_place(address))
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                far = socket.create_connection(self._target)
                for way, ends in {"up": (near, far), "down": (far, near)}.items():
                    threading.Thread(target=self._carry, args=(way, *ends), daemon=True).start()

    def _carry(self, way, source, sink):
        with source, suppress(OSError):
            while data := source.recv(65536):
                self.carried[way] += len(data)
                if self.cuts.get(way) and self.carried[way] >= self.cuts[way][0]:
                    self.cuts[way].pop(0)
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def _place(address):
    host, port = address.split(":")
    return host, int(port)
