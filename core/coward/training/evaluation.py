"""How a model does on held-out data."""

import math
import sys
from dataclasses import dataclass, field
from statistics import fmean

import torch
from torch import Tensor

from coward.data.examples import Examples
from coward.network import Network
from coward.training import by_class, in_order


@dataclass(frozen=True)
class Evaluation:
    loss: float
    recall: list[float] = field(default_factory=list)
    """For each class. NaN for one with no example."""
    metrics: dict[str, float] = field(default_factory=dict)
    """For a classifier: `accuracy`, `balanced_accuracy`, and `auc` where two classes are present."""


@torch.no_grad()
def evaluate(network: Network, data: Examples, at_once: int = sys.maxsize) -> Evaluation:
    total, outputs = 0.0, []
    labelled = torch.is_tensor(data.labels) and data.labels.dim() == 1 and not data.labels.is_floating_point()
    for inputs, labels in in_order(network, data, min(at_once, network.largest_batch)):
        output = network.output(inputs)
        total += float(network.loss_of(output, labels)) * len(labels)
        if labelled and (logits := network.logits_in(output)).dim() < 3:
            outputs.append(by_class(logits).cpu())
    if not outputs or not 0 <= data.labels.min() <= data.labels.max() < outputs[0].shape[1]:
        return Evaluation(total / len(data))
    return Evaluation(total / len(data), *_classified(torch.cat(outputs), data.labels.cpu()))


def _classified(logits: Tensor, labels: Tensor) -> tuple[list[float], dict[str, float]]:
    from sklearn.metrics import roc_auc_score

    right, count = (logits.argmax(dim=1) == labels).double(), logits.shape[1]
    recall = (labels.bincount(right, count) / labels.bincount(minlength=count)).tolist()
    present = [label for label, value in enumerate(recall) if not math.isnan(value)]
    metrics = {"accuracy": float(right.mean()), "balanced_accuracy": fmean(recall[label] for label in present)}
    if len(present) > 1 and logits.isfinite().all():
        scores = logits.double().log_softmax(dim=1)
        metrics["auc"] = fmean(roc_auc_score(labels == label, scores[:, label]) for label in present)
    return recall, metrics
