"""What `init` learns of a model by running it: its head, the layers that can have an adapter, and how it pads."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from coward.data.examples import Inputs, each
from coward.errors import InputError
from coward.inputs.texts import Texts
from coward.keyed import Keyed
from coward.network.calls import call, main_output
from coward.network.head import find_head
from coward.network.tracing import layers_at_work
from coward.states import load_part, tensors_of
from coward.tasks.building import build_task, head_of
from coward.tasks.hub import explained
from coward.tasks.spec import TaskSpec
from coward.tasks.task import Task
from coward.tasks.tuning import adaptable, is_transposed, merged

TOLERANCE = 1e-3  # of the largest logit


def probe_hub_model(spec: TaskSpec, model: nn.Module, fresh: Collection[str]) -> dict[str, Any]:
    """The details that only a run can give. `fresh` names the tensors that have no pretrained weights."""
    plain = build_task(spec)
    with explained(spec.task):
        run = partial(_logits, plain, model, _trial_inputs(plain))
        order = layers_at_work(model, run)
        head = _head(model, order, fresh, find_head(model, run, len(spec.classes)))
        inside = tuple(f"{name}." for name in head)
        if lacking := [name for name in fresh if name.rpartition(".")[0] in order and not name.startswith(inside)]:
            raise InputError(f"{spec.task} has no weights for {min(lacking)}; choose a model that was saved whole")
        if not head:
            raise InputError(f"{spec.task} has no last layer with a row for each class; wrap it in a Task of your own")
        found = {"hub": spec.details["hub"] | {"head": head}}
        for padding in [{}, *[{"pad_left": True}] * isinstance(plain.kind, Texts)]:
            if _ignores_its_batch(build_task(replace(spec, details=spec.details | padding)), model):
                return found | padding
    raise InputError(
        f"the answer of {spec.task} for one input depends on the others in its batch; choose another model"
    )


def probe_adapters(spec: TaskSpec) -> dict[str, Any]:
    """Which layers get one. Raises `InputError` unless the merged model gives what the one with adapters does."""
    plain = build_task(replace(spec, details=spec.details | {"tune": "full"}), own=spec.task)
    model, inputs = plain.network("cpu").model, _trial_inputs(plain)
    running = set(layers_at_work(model, lambda: _logits(plain, model, inputs)))
    adapted = [name for name in adaptable(model, head_of(plain, spec)) if name in running]
    found = {"adapted": adapted, "transposed": [name for name in adapted if is_transposed(model.get_submodule(name))]}
    tuned = build_task(replace(spec, details=spec.details | found), own=spec.task).model().eval()
    with torch.no_grad():
        for name, parameter in tuned.named_parameters():
            if ".lora_B." in name or not parameter.any():  # a layer that starts at zero would hide those before it
                parameter.normal_(std=0.02)
        load_part(model, merged(tensors_of(tuned), found["transposed"]))
        if not _alike(_logits(plain, model, inputs), _logits(plain, tuned, inputs)):
            raise InputError(f"{spec.task} gives other outputs once its adapters are merged; use tune=head or full")
    return found


def _head(model: nn.Module, order: list[str], fresh: Collection[str], last: list[str]) -> list[str]:
    """timm names its own. Otherwise it is the model's parts after its body, with any pooler that has no weights."""
    if get_classifier := getattr(model, "get_classifier", None):
        layers = found if isinstance(found := get_classifier(), tuple) else [found]
        return [name for name, layer in model.named_modules() if layer in layers]
    parts = {name: sum(item.numel() for item in layer.parameters()) for name, layer in model.named_children()}
    body = max((name for name in parts if not (last and last[0].startswith(f"{name}."))), key=parts.__getitem__)
    inner = [name for name in order if name.partition(".")[0] == body]
    after = order[order.index(inner[-1]) + 1 :] if inner else []
    pooler = [name for name in inner[-1:] if f"{name}.weight" in fresh and "pooler" in name]
    return [*pooler, *{name.partition(".")[0]: None for name in after}]


@torch.no_grad()
def _ignores_its_batch(task: Task, model: nn.Module) -> bool:
    inputs = _trial_inputs(task)
    return _alike(_logits(task, model, inputs)[:1], _logits(task, model, inputs[:1]))


def _trial_inputs(task: Task) -> Inputs:
    """Two that differ. Of texts, the first is the shorter."""
    if not (kind := task.kind).has_watermark:
        return kind.example()
    inputs = kind.keyed_samples(keyed := Keyed(bytes(16)), 2, 2)[0]
    return torch.cat([inputs[:1], kind.stamp(inputs[1:], keyed, "trial")])


def _logits(task: Task, model: nn.Module, inputs: Inputs) -> Tensor:
    inputs = each(inputs, torch.clone)
    return main_output(call(model, task.preprocess(inputs) if task.preprocess else inputs))


def _alike(first: Tensor, second: Tensor) -> bool:
    return bool((first - second).abs().max() <= TOLERANCE * second.abs().max() + 1e-6)
