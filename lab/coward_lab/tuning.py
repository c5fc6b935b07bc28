"""The ways to fine-tune a pretrained model: in full, its head alone, or through LoRA (Hu et al., 2021)."""

from dataclasses import replace

from torch import Tensor, nn

from coward.states import State
from coward.tasks import Task

RANK = 8


class Adapted(nn.Module):
    """A frozen layer with a low-rank adapter beside it, under the names that peft uses."""

    def __init__(self, layer: nn.Linear | nn.Conv2d) -> None:
        super().__init__()
        self.base_layer = layer
        outputs, inputs = layer.weight.shape[:2]
        self.lora_A: nn.Module
        self.lora_B: nn.Linear | nn.Conv2d
        if isinstance(layer, nn.Conv2d):
            self.lora_A = nn.Conv2d(inputs, RANK, layer.kernel_size, layer.stride, layer.padding, bias=False)  # type: ignore[arg-type]
            self.lora_B = nn.Conv2d(RANK, outputs, 1, bias=False)
        else:
            self.lora_A, self.lora_B = nn.Linear(inputs, RANK, bias=False), nn.Linear(RANK, outputs, bias=False)
        nn.init.zeros_(self.lora_B.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.base_layer(inputs) + self.lora_B(self.lora_A(inputs))
        return outputs


def tuned(task: Task, tune: str | None) -> Task:
    """`task`, with a model in which only the chosen part trains."""
    if tune in (None, "full"):
        return task
    head = task.network("cpu").output_parameters()

    def model() -> nn.Module:
        made = task.model()
        for name, parameter in made.named_parameters():
            parameter.requires_grad_(name in head)
        for name, layer in list(made.named_modules()) if tune == "lora" else ():
            plain = type(layer) is nn.Linear or (type(layer) is nn.Conv2d and layer.groups == 1)
            if plain and f"{name}.weight" not in head:
                made.set_submodule(name, Adapted(layer))
        return made

    return replace(task, model=model)


def with_base(fresh: State, base: State) -> State:
    """A tuned model's `fresh` state, with the pretrained `base` under any adapters."""
    return {name: base.get(name.replace(".base_layer.", "."), tensor) for name, tensor in fresh.items()}
