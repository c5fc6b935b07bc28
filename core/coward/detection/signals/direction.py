"""Direction: a backdoor moves each layer along one line that the other sites' updates never take.

In the whitened update a new feature stands out as one large singular value. The score is that value's share of the
whole, so longer training, which raises all of them, does not raise it.
"""

import math
from collections.abc import Collection, Mapping
from statistics import fmean, median_low

from torch import Tensor

FOCUS = 5  # how much more a layer that stands out counts; at 0 all would count alike
DENSE = 0.5  # the weight of a dense layer, where a site with skewed classes stands out by itself


def log_share(squares: Tensor) -> float:
    return float((squares[0] / squares.sum()).log() / 2)


def log_scores(shares: Mapping[str, Mapping[str, float]], dense: Collection[str]) -> dict[str, float]:
    """From each site's log share in each layer, less that layer's usual one in the round."""
    layers = {layer for own in shares.values() for layer in own}
    usual = {layer: median_low(own[layer] for own in shares.values() if layer in own) for layer in layers}
    weight = {layer: FOCUS * (DENSE if layer in dense else 1) for layer in layers}
    return {
        site: math.log(fmean(math.exp(weight[layer] * (share - usual[layer])) for layer, share in own.items())) / FOCUS
        for site, own in shares.items()
        if own
    }
