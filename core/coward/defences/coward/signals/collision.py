"""Collision: training a backdoor into the model overwrites the watermark, and honest training leaves more of it."""

import math
from collections.abc import Mapping

from torch import Tensor
from torch.nn import functional

from coward.defences.coward.config import COLLISION, Config
from coward.defences.coward.signals.signal import Score, Signal, Traits

INTACT_BELOW = 0.25  # rises far below this all mean that the watermark is intact, so their ratios must not count


def rise(sent: Tensor, returned: Tensor, labels: Tensor) -> float:
    """Of the cross-entropy on the planting set, from its logits. A count of hits would hide a partial loss.

    A site with skewed classes raises their logits on every image alike. That shift is taken out first.
    """
    shift = (returned - sent).mean(dim=0)
    return float(functional.cross_entropy(returned - shift, labels) - functional.cross_entropy(sent, labels))


def _unfit(traits: Traits) -> str:
    if not traits.has_watermark:
        return "no watermark applies to this kind of model"
    head_alone = traits.has_base and not traits.has_hidden_layers
    return "a backdoor cannot collide with a watermark where only the head is trained" if head_alone else ""


def _score(readings: Mapping[str, Tensor], measured: Mapping[str, float], config: Config) -> Score:
    return Score(math.log(max(0.0, measured[COLLISION]) + INTACT_BELOW))


SIGNAL = Signal(name=COLLISION, unfit=_unfit, read=lambda *_: None, score=_score, follows_site=True)
