"""Trying again in smaller batches when a device runs out of memory."""

import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import torch

from coward.errors import CowardError

log = logging.getLogger(__name__)

SMALLEST_BATCH = 4

Result = TypeVar("Result")


@dataclass
class BatchLimit:
    device: torch.device
    largest: int = sys.maxsize
    """It is halved whenever the device runs out of memory."""

    def run(self, work: Callable[[int], Result], size: int) -> Result:
        """`work` is told how many inputs it may take at once: `size`, or fewer."""
        while True:
            size = min(size, self.largest)
            try:
                return work(size)
            except torch.OutOfMemoryError:
                if size <= SMALLEST_BATCH:
                    raise CowardError(f"{self.device} has no memory for a batch of {size}") from None
            self.largest = max(SMALLEST_BATCH, size // 2)
            log.warning("%s ran out of memory; batches now hold %d", self.device, self.largest)
