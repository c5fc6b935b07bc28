"""The recipe that suits a task until its user changes it. Importing this module does not import torch."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from coward.data_sets import DATA_SETS
from coward.recipe import Recipe
from coward.task_keys import is_hub_name
from coward.tasks.spec import TABLE, TaskSpec

if TYPE_CHECKING:
    from coward.network import Network

RATES = {"full": 1e-5, "head": 1e-3, "lora": 3e-4}
FEWEST_BATCHES = 4
LOGIT_STEP, FASTEST_HEAD = 0.4, 0.02


def with_defaults(task: str, tune: object, given: Mapping[str, Any]) -> dict[str, Any]:
    """The `[training]` table. A user who chooses SGD for a hub model gets none of what was meant for AdaLayer."""
    defaults: dict[str, Any] = {"fewest_batches": FEWEST_BATCHES}
    if task in DATA_SETS:
        defaults = {"augmentation": DATA_SETS[task].augmentation}
    elif task != TABLE and is_hub_name(task) and given.get("optimiser") != "sgd":
        rate = RATES.get(str(tune), RATES["full"])
        defaults |= {"optimiser": "adalayer", "rate": rate, "batch_size": 16, "weight_decay": 0.01}
    return {"class_prior": "site"} | defaults | dict(given)


def fitted_to(recipe: Recipe, spec: TaskSpec, network: "Network") -> Recipe:
    """With no class prior if the model cannot carry one, and a `head_factor` for a hub model, which is loaded.

    Adam and AdaLayer move a weight by about the rate, and so a logit by the rate times the sum of the head's inputs.
    That sum is 20 in one published model and 1,200 in another, so no one rate suits both.
    """
    from coward.keyed import Keyed

    if not network.prior_bias:
        recipe = replace(recipe, class_prior="none")
    if "hub" not in spec.details or recipe.optimiser == "sgd" or recipe.head_factor is not None:
        return recipe
    sums: list[float] = []
    head = network.model.get_submodule(network.output_parameters()[0].rpartition(".")[0])
    with head.register_forward_pre_hook(
        lambda _, inputs: sums.append(float(inputs[0].flatten(1).abs().sum(dim=1).mean()))
    ):
        network.logits(network.kind.keyed_samples(Keyed(bytes(16)), 4, 4)[0])
    rate = min(FASTEST_HEAD, LOGIT_STEP / max(1e-9, *sums, 0))
    return replace(recipe, head_factor=float(f"{rate / RATES[spec.tune]:.2g}"))
