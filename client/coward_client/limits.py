"""What a site lets the server's recipe cost it."""

import logging
import sys
from dataclasses import dataclass, replace

import psutil
import torch

from coward.errors import InputError
from coward.network import Network
from coward.recipe import Recipe

log = logging.getLogger(__name__)

COPIES = 6  # of the trainable parameters: gradients, two moments, FedProx's anchor, the broadcast and the update
HEADROOM = 2  # times the activations, for their gradients and the allocator
FEATURE_SHARE = 0.25  # of the free memory, where the site has set no limit
FEWEST_AT_ONCE = 3  # so that no part is of one input, which batch norm refuses


@dataclass(frozen=True, kw_only=True)
class Limits:
    epochs: int | None = None
    memory_gb: float | None = None

    def recipe(self, asked: Recipe) -> Recipe:
        if self.epochs is None or asked.epochs <= self.epochs:
            return asked
        log.info("the recipe asks for %d epochs, and this site allows %d", asked.epochs, self.epochs)
        return replace(asked, epochs=self.epochs)

    def at_once(self, network: Network) -> int:
        """How many inputs fit in memory together, by an estimate from the sizes of the model's layers."""
        if self.memory_gb is None:
            return sys.maxsize
        on_gpu = network.device.type == "cuda"
        used = torch.cuda.memory_allocated(network.device) if on_gpu else psutil.Process().memory_info().rss
        used += COPIES * sum(item.nbytes for item in network.model.parameters() if item.requires_grad)
        each = HEADROOM * network.example_bytes
        if (least := (used + FEWEST_AT_ONCE * each) / 1e9) > self.memory_gb:
            raise InputError(
                f"this model needs about {least:.1f} GB to train, and --max-memory-gb is {self.memory_gb:g}"
            )
        return int((self.memory_gb * 1e9 - used) // each)

    def feature_bytes(self) -> float:
        """The room for features that are kept. They leave half of what is free for the batches that make them."""
        if self.memory_gb is None:
            return FEATURE_SHARE * psutil.virtual_memory().available
        return (self.memory_gb * 1e9 - psutil.Process().memory_info().rss) / 2
