"""How a model does on held-out images."""

from dataclasses import dataclass

from torch.nn import functional

from coward.data.images import Images
from coward.network import Network
from coward.training import logits_for


@dataclass(frozen=True)
class Evaluation:
    loss: float
    recall: list[float]
    """For each class. NaN for one with no image."""


def evaluate(network: Network, data: Images) -> Evaluation:
    logits, labels = logits_for(network, data), data.labels.cpu()
    hits = labels.bincount((logits.argmax(dim=1) == labels).double(), network.num_classes)
    recall = hits / labels.bincount(minlength=network.num_classes)
    return Evaluation(float(functional.cross_entropy(logits, labels)), recall.tolist())
