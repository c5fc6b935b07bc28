"""Collision: training a backdoor into the model overwrites the watermark, and honest training leaves more of it."""

import math

from torch import Tensor
from torch.nn import functional

INTACT_BELOW = 0.25  # rises far below this all mean that the watermark is intact, so their ratios must not count


def rise(sent: Tensor, returned: Tensor, labels: Tensor) -> float:
    """Of the cross-entropy on the planting set, from its logits. A count of hits would hide a partial loss.

    A site with skewed classes raises their logits on every image alike. That shift is taken out first.
    """
    shift = (returned - sent).mean(dim=0)
    return float(functional.cross_entropy(returned - shift, labels) - functional.cross_entropy(sent, labels))


def log_score(found: float) -> float:
    return math.log(max(0.0, found) + INTACT_BELOW)
