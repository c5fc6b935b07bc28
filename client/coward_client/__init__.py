"""A site's side of a federation.

with connect("site-a.invite") as federation:
    for round in federation.rounds(model):  # the global weights are already loaded into model
        train(model)                        # round.number and round.config are at hand
        round.submit(num_examples=len(data))
"""

import os

# gRPC reads these as it loads. Its fork handlers crash or hang a DataLoader's workers, which never use the channel,
# and its own log would repeat each failed handshake beside our message.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

from coward_client.federation import Federation, connect
from coward_client.round import Round

__all__ = ["Federation", "Round", "connect"]
