"""How a model does on held-out data."""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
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
    examples: int = 0


@dataclass(frozen=True)
class Outputs:
    """What a model made of one batch."""

    summed_loss: float
    labels: Tensor
    logits: Tensor | None
    """A column for each class, if the labels are classes."""


def evaluate(network: Network, data: Examples, at_once: int = sys.maxsize, weights: Tensor | None = None) -> Evaluation:
    """The classes' `weights` count in the loss alone."""
    return figures_of(outputs_on(network, data, at_once, weights))


def outputs_on(network: Network, data: Examples, at_once: int, weights: Tensor | None) -> list[Outputs]:
    return network.within_memory(partial(_outputs, network, data, weights), min(at_once, len(data)))


@torch.no_grad()
def _outputs(network: Network, data: Examples, weights: Tensor | None, at_once: int) -> list[Outputs]:
    labelled, found = data.has_classes, []
    for inputs, labels in in_order(network, data, at_once):
        output = network.output(inputs)
        loss = float(network.loss_of(output, labels, weights)) * len(labels)
        if labelled and (logits := network.logits_in(output)).dim() < 3:
            found.append(Outputs(loss, labels.cpu(), by_class(logits).cpu()))
        else:
            found.append(Outputs(loss, torch.zeros(len(labels)), None))
    return found


def figures_of(outputs: Sequence[Outputs]) -> Evaluation:
    labels, logits = torch.cat([item.labels for item in outputs]), [i.logits for i in outputs if i.logits is not None]
    loss = sum(item.summed_loss for item in outputs) / len(labels)
    if not logits or not 0 <= labels.min() <= labels.max() < logits[0].shape[1]:
        return Evaluation(loss, examples=len(labels))
    return Evaluation(loss, *_classified(torch.cat(logits), labels), len(labels))


def _classified(logits: Tensor, labels: Tensor) -> tuple[list[float], dict[str, float]]:
    from sklearn.metrics import roc_auc_score

    right, count = (logits.argmax(dim=1) == labels).double(), logits.shape[1]
    recall = (labels.bincount(right, count) / labels.bincount(minlength=count)).tolist()
    present = [label for label, value in enumerate(recall) if not math.isnan(value)]
    metrics = {"accuracy": float(right.mean()), "balanced_accuracy": fmean(recall[label] for label in present)}
    if len(present) > 1 and logits.isfinite().all():
        scores = logits.double().log_softmax(dim=1)
        metrics["auc"] = fmean(roc_auc_score(labels == label, scores[:, label]) for label in present[count == 2 :])
    return recall, metrics
