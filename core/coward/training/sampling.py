"""The seeded choices of a round. The server, the sites and the simulator share them, so one run can repeat another."""

import random
from collections.abc import Collection


def choose_sites(ready: Collection[str], count: int, *, seed: int, number: int, attempt: int = 0) -> set[str]:
    return set(random.Random(f"{seed}:{number}:{attempt}").sample(sorted(ready), max(0, min(count, len(ready)))))


def training_seed(site_seed: int, number: int) -> int:
    """For a site's batches in round `number`."""
    return hash((site_seed, number)) % 2**32
