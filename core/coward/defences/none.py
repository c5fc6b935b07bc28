"""`none`: plain federated averaging."""

from coward.defence import Method
from coward.network import Network


def build(network: Network, key: bytes) -> Method:
    return Method()
