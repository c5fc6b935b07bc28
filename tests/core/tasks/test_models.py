"""Models and first weights as people have them: each works, or is refused in one line."""

import warnings

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune
from torchvision import models

from coward import Coward, InputError, Task
from coward.data import Examples
from coward.network.validation import check_trainable
from coward.recipe import Recipe
from coward.tasks import load_task
from coward.training import train
from rig import tasks


def altered(change):
    model = tasks.small()
    with warnings.catch_warnings(action="ignore"):
        change(model[0]), change(model[4])
    return model


class Noted(nn.Flatten):
    def get_extra_state(self):
        return {"version": 1}

    def set_extra_state(self, state):
        pass


class Auxiliary(nn.Sequential):
    def forward(self, images):
        logits = super().forward(images)
        return (logits, 2 * logits) if self.training else logits


class InPlace(nn.Sequential):
    def forward(self, images):
        images -= 0.5
        return super().forward(images)


AWKWARD = {
    "lazy": lambda: nn.Sequential(*tasks.small()[:4], nn.LazyLinear(10)),
    "pruned": lambda: altered(lambda layer: prune.l1_unstructured(layer, "weight", 0.3)),
    "weight norm": lambda: altered(nn.utils.weight_norm),
    "parametrised": lambda: altered(parametrizations.spectral_norm),
    "extra state": lambda: nn.Sequential(*tasks.small(), Noted()),
    "second output": lambda: Auxiliary(*tasks.small()),
    "in place": lambda: InPlace(*tasks.small()),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_model_goes_through_a_round_and_is_cleaned(name):
    network = Task(AWKWARD[name], (1, 8, 8), list("0123456789")).network("cpu")
    check_trainable(network)
    guard, data = (
        Coward(network.model, input_shape=(1, 8, 8), key=bytes(16)),
        Examples(torch.rand(8, 1, 8, 8), torch.arange(8)),
    )
    images = data.inputs.clone()
    network.load(broadcast := guard.plant(network.model.state_dict()))
    train(network, data, Recipe(epochs=1), rate=0.01)
    states = {"a": network.model.state_dict()}
    state = guard.clean(guard.aggregate(states, verdicts := guard.inspect(states)))
    assert not verdicts["a"].flagged and state.keys() == broadcast.keys() and data.inputs.equal(images)


def test_a_scripted_model_is_refused():
    with warnings.catch_warnings(action="ignore"), pytest.raises(InputError, match="TorchScript"):
        Coward(torch.jit.script(tasks.small()), input_shape=(1, 8, 8), key=bytes(16))


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[] if name == "mnasnet0_5" else pytest.mark.slow) for name in models.list_models(models)],
)
def test_every_torchvision_classifier_loads_and_trains(name):
    side = {"inception_v3": 96, "maxvit_t": 224, "vit_h_14": 28}.get(name, 64)
    network = load_task(name, classes=["a", "b"], image_size=[side, side]).network("cpu")
    check_trainable(network)
    assert network.logits(torch.rand(2, 3, side, side)).isfinite().all()


@pytest.mark.parametrize(
    "form",
    [
        lambda state: state,
        lambda state: {"epoch": 3, "state_dict": {f"model.{name}": item for name, item in state.items()}},
    ],
)
def test_first_weights_from_torch_save(tmp_path, form):
    torch.save(form(state := tasks.small().state_dict()), tmp_path / "start.pt")
    torch.testing.assert_close(tasks.task.first_state(1, tmp_path / "start.pt"), dict(state))


def test_a_pickled_module_is_never_run_and_the_fix_is_named(tmp_path):
    torch.save(tasks.small(), tmp_path / "start.pt")
    with pytest.raises(InputError, match=r"torch\.save\(model\.state_dict"):
        tasks.task.first_state(0, tmp_path / "start.pt")


def test_googlenet_starts_from_weights_with_auxiliary_heads_and_takes_images_as_they_expect(tmp_path):
    published = models.googlenet(num_classes=2, init_weights=False, transform_input=True).eval()
    torch.save(published.state_dict(), tmp_path / "start.pth")
    task = load_task("googlenet", classes=["a", "b"], image_size=[64, 64], pretrained=True)
    images, normalise = (
        torch.rand(2, 3, 64, 64),
        models.GoogLeNet_Weights.DEFAULT.transforms(crop_size=64, resize_size=64),
    )
    network, seen = task.first_network(0, tmp_path / "start.pth"), []
    for model in (network.model, published):
        model.conv1.register_forward_pre_hook(lambda layer, inputs: seen.append(inputs[0].float()))
    network.logits(images), published(normalise(images))
    torch.testing.assert_close(*seen, atol=1e-5, rtol=0)


def test_a_built_in_task_normalises_for_pretrained_weights_alone():
    plain, pretrained = (load_task("mnist", "resnet18", pretrained=given).preprocess for given in (False, True))
    assert plain(torch.zeros(1, 1, 2, 2)).shape == (1, 3, 2, 2) and not plain(torch.zeros(1, 1, 2, 2)).any()
    assert pretrained(torch.zeros(1, 1, 2, 2))[0, 0, 0, 0] == pytest.approx(-0.485 / 0.229)


@pytest.mark.parametrize("first", [True, False])
def test_layers_may_be_frozen_or_unfrozen_between_restarts(first):
    model, saved = tasks.small(), None
    state = model.state_dict()
    for trains in (first, not first):
        model[:2].requires_grad_(trains)
        guard = Coward(model, input_shape=(1, 8, 8), key=bytes(16))
        if saved:
            guard.load_state_dict(saved)
            assert bool(guard.sums) == trains  # a sum that holds a layer now frozen cannot be subtracted whole
        broadcast = guard.plant(state)
        states = {
            site: {
                name: item + 0.01 * torch.rand(item.shape) if item.is_floating_point() else item
                for name, item in broadcast.items()
            }
            for site in "abc"
        }
        state, before = guard.aggregate(states, guard.inspect(states)), state
        assert state["0.weight"].equal(before["0.weight"]) != trains
        saved = guard.state_dict()


@pytest.mark.parametrize("tune", ["head", "lora"])
def test_under_a_frozen_body_running_statistics_neither_change_nor_travel(tune):
    task = load_task("digits", "resnet8-quick", tune=tune, pretrained=True)
    network = task.network("cpu")
    before = network.state()
    train(network, Examples(torch.rand(32, *task.input_shape), torch.arange(32) % 10), Recipe(), rate=0.1)
    changed = {name for name, tensor in network.state().items() if not tensor.equal(before[name])}
    assert changed == network.schema.parameters == network.schema.tensors.keys()


@pytest.mark.parametrize(("side", "precision"), [(1, torch.float32), (2, torch.bfloat16)])
def test_a_strided_convolution_over_one_pixel_is_kept_out_of_bfloat16(side, precision, monkeypatch):
    monkeypatch.setattr("coward.network.has_native_bfloat16", lambda device: True)
    task = Task(lambda: nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.Flatten()), (3, side, side), list("abcdefgh"))
    assert task.network("cpu").output(torch.rand(2, 3, side, side)).dtype == precision
