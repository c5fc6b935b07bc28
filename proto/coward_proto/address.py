"""A host and a port, as people write them."""

import ipaddress
import re
from dataclasses import dataclass

_FORM = re.compile(
    r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<host>[a-z0-9_]([a-z0-9_.-]{0,251}[a-z0-9_])?)):(?P<port>[0-9]{1,5})"
)


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Reads `HOST:PORT` or `[IPV6]:PORT`. Raises `ValueError`."""
        match = _FORM.fullmatch(text.strip().lower())
        if not match or not 1 <= int(match["port"]) <= 65535:
            raise ValueError(f"expected HOST:PORT, such as fl.example.org:8470, not {text!r}")
        return cls(match["host"] or str(ipaddress.IPv6Address(match["ipv6"])), int(match["port"]))

    @property
    def is_wildcard(self) -> bool:
        """Whether this means every interface: fit to bind, and not to dial."""
        return self.host in ("0.0.0.0", "::")

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
