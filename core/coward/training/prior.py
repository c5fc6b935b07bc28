"""Each site keeps its class mix to itself (logit adjustment; Menon et al., 2021).

While a site trains and measures, the log of its class shares is added to the head's bias. Its update then has no
reason to teach "inputs like mine belong to my commonest class", which is also what a backdoor teaches.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

import torch
from torch import Tensor

from coward.data.examples import Examples
from coward.network import Network
from coward.recipe import BALANCED, Recipe

MOST_RAISED = 3.0
RARE = 0.05
"""One site can raise a class's share in the federation's mix to `MOST_RAISED` times the others', or to this."""


def class_counts(data: Examples, classes: int) -> list[int]:
    """Empty unless the labels are class numbers."""
    return data.labels[data.labels >= 0].bincount(minlength=classes).tolist() if data.has_classes else []


def shares_of(counts: Sequence[float]) -> Tensor:
    """Each class gets one more example, so that an absent one has a finite log."""
    smoothed = torch.tensor(counts, dtype=torch.float64) + 1
    return smoothed / smoothed.sum()


def offsets(shares: Tensor, recipe: Recipe) -> Tensor:
    """What to add to the logits. Class weights change the mix that training sees, so they count too."""
    if recipe.class_weights == BALANCED:
        return torch.zeros_like(shares)
    logs = (shares * shares.new_tensor(recipe.class_weights or 1.0).clamp(min=1e-6)).log()
    return logs - logs.mean()


def federation_mix(shares: Collection[Sequence[float]]) -> Tensor:
    """The mean of the sites' shares, with a limit on how far the highest claim for a class can raise it."""
    ordered = torch.tensor(list(shares), dtype=torch.float64).sort(dim=0).values
    mix = ordered.mean(dim=0)
    if len(ordered) > 2:
        mix = mix.minimum((MOST_RAISED * ordered[:-1].mean(dim=0)).clamp(min=RARE))
    return mix / mix.sum()


@contextmanager
def shifted(bias: Tensor, by: Tensor) -> Iterator[None]:
    """Adds to `bias` for a while. What it has learned meanwhile stays, and one that was not trained ends as it was."""
    before = bias.detach().clone()
    during = bias.data.add_(by.to(bias)).clone()
    try:
        yield
    finally:
        bias.data.sub_(during).add_(before)


@contextmanager
def with_prior(network: Network, recipe: Recipe, shares: Tensor) -> Iterator[None]:
    """The loaded state predicts for this class mix, if the recipe and the model allow it."""
    if recipe.class_prior == "site" and len(shares) == network.num_classes and (name := network.prior_bias):
        with shifted(network.model.get_parameter(name), offsets(shares, recipe)):
            yield
    else:
        yield


def with_own_prior(network: Network, recipe: Recipe, data: Examples) -> AbstractContextManager[None]:
    return with_prior(network, recipe, shares_of(class_counts(data, network.num_classes)))
