"""The method's equations."""

import pytest
import torch
from torch.nn import functional

from coward import Coward, Verdict
from coward.defence.registry import build_method
from coward.states import snapshot
from coward.watermark.planting import distance_from, pull_towards
from rig import tasks

KEY = bytes(range(32))
STATISTICS = ("1.running_mean", "1.running_var", "1.num_batches_tracked")
both_profiles = pytest.mark.parametrize("profile", ["default", "paper"])


def guard_for(model, profile, **settings):
    return Coward(model, input_shape=(1, 8, 8), num_classes=10, key=KEY, profile=profile, device="cpu", **settings)


def trained():
    model = tasks.small()
    model(3 * torch.rand(32, 1, 8, 8))
    return model


def moved(state, amount):
    return {name: tensor + amount if name.endswith(("weight", "bias")) else tensor for name, tensor in state.items()}


@both_profiles
def test_the_broadcast_has_planted_weights_and_the_tasks_statistics(profile):
    model = trained()
    state = model.state_dict()
    broadcast = guard_for(model, profile).plant(state)
    for name in state:
        kept = name in STATISTICS or (profile == "default" and state[name].dim() == 1)
        assert torch.equal(broadcast[name], state[name]) == kept, name


@both_profiles
def test_inspection_ignores_the_sites_statistics(profile):
    model = trained()
    guard = guard_for(model, profile)
    broadcast = guard.plant(model.state_dict())
    forged = broadcast | {"1.running_mean": torch.full((8,), 50.0), "1.running_var": torch.full((8,), 1e-4)}
    signal = "collision" if profile == "default" else "retention"
    assert guard.score("a", forged)["scores"][signal] == guard.score("a", broadcast)["scores"][signal]


def test_retention_is_watermark_accuracy_under_the_planting_statistics():
    model = trained()
    model[1].running_mean += 500  # with the task's statistics, no image gets past the ReLU
    model[4].bias.data[0] = 10
    method = build_method("coward-paper", tasks.task.network("cpu"), KEY, {"rate": 0.01, "watermark_share": 1})
    planting = method.plant(snapshot(model.state_dict()), {})
    marked = method.planting_set.watermark()

    def by_hand(state):
        model.load_state_dict(state)
        return (model.eval()(marked.images).argmax(dim=1) == 8).double().mean().item()

    retention = method.measure(planting.broadcast, planting, {}).scores["retention"]
    assert set(planting.secrets) == set(STATISTICS)
    assert retention == pytest.approx(by_hand(planting.broadcast | planting.secrets), abs=0.03)
    assert abs(retention - by_hand(planting.broadcast)) > 0.1


def test_collision_is_the_rise_in_cross_entropy_less_any_shift_of_the_classes():
    model = trained()
    method = build_method("coward", tasks.task.network("cpu"), KEY, {})
    planting, planted = method.plant(model.state_dict(), history := method.load_history({})), method.planting_set

    def logits(state):
        model.load_state_dict(state)
        return model.train()(planted.images).detach()

    forgetful = planting.broadcast | {"4.weight": planting.broadcast["4.weight"] / 4}
    sent, returned = logits(planting.broadcast), logits(forgetful)
    centred = returned - returned.mean(dim=0) + sent.mean(dim=0)
    rise = functional.cross_entropy(centred, planted.labels) - functional.cross_entropy(sent, planted.labels)
    assert method.measure(forgetful, planting, history).scores["collision"] == pytest.approx(float(rise), rel=0.05)
    skewed = planting.broadcast | {"4.bias": planting.broadcast["4.bias"] + 3 * (torch.arange(10) == 4)}
    found = method.measure(skewed, planting, history)
    assert rise > 0.5 and found.scores["collision"] < 0.02


def test_the_regulariser_is_one_unsquared_norm_with_a_finite_gradient_at_zero():
    parameters = [torch.ones(3, requires_grad=True), torch.ones(2, 2, requires_grad=True)]
    distance_from(parameters, [parameter.detach().clone() for parameter in parameters]).backward()
    assert all(torch.equal(parameter.grad, torch.zeros_like(parameter)) for parameter in parameters)
    assert distance_from([torch.tensor([3.0]), torch.tensor([4.0])], [torch.zeros(1)] * 2) == 5


@pytest.mark.parametrize("moved_by", [0, 0.5])
def test_planting_follows_the_regularisers_gradient(moved_by):
    parameters = [torch.rand(3, requires_grad=True), torch.rand(2, 2, requires_grad=True)]
    anchor = [parameter.detach() + moved_by * torch.randn_like(parameter) for parameter in parameters]
    expected = torch.autograd.grad(0.3 * distance_from(parameters, anchor), parameters)
    torch.testing.assert_close(pull_towards(anchor, parameters, 0.3), list(expected))


def test_the_regulariser_keeps_planting_near_the_global_model():
    model = trained()
    state = model.state_dict()

    def drift(regularisation):
        guard = guard_for(model, "paper", regularisation=regularisation)
        return guard.schema.distance(guard.plant(state), state)

    assert drift(3.0) < drift(0.3) < drift(0.0)


@both_profiles
def test_a_flagged_update_has_no_effect_on_the_result(profile):
    model = trained()
    guard = guard_for(model, profile)
    broadcast = guard.plant(model.state_dict())
    honest = {"a": moved(broadcast, 0.001), "b": moved(broadcast, 0.002)}
    verdicts = {name: Verdict(flagged=name == "x", reason="") for name in "abx"}
    without = guard.aggregate(honest, verdicts)
    with_it = guard.aggregate(honest | {"x": moved(broadcast, 100.0)}, verdicts)
    torch.testing.assert_close(with_it, without, rtol=0, atol=0)
    assert not torch.equal(without["0.weight"], broadcast["0.weight"])


def test_the_papers_profile_has_the_published_settings():
    planted = build_method("coward-paper", tasks.task.network("cpu"), KEY, {}).planting_set
    assert (int((~planted.marked).sum()), int(planted.marked.sum())) == (1000, 200)
    assert planted.labels[planted.marked].unique().tolist() == [8]
    model = trained()
    guard = guard_for(model, "paper")
    evidence = guard.score("a", guard.plant(model.state_dict()))
    verdicts = guard.decide(
        {name: evidence | {"scores": {"retention": kept}} for name, kept in (("a", 0.05), ("b", 0.055))}
    )
    assert (verdicts["a"].flagged, verdicts["b"].flagged) == (True, False)


def test_the_papers_base_mapping_takes_class_i_to_class_i():
    labels = torch.arange(100) % 10
    options = {"planting_images": (labels / 10).view(-1, 1, 1, 1).expand(-1, 1, 8, 8), "planting_labels": labels}
    planted = build_method("coward-paper", tasks.task.network("cpu"), KEY, options).planting_set
    base = ~planted.marked
    assert torch.equal((planted.images[base, 0, 0, 0] * 10).round().long(), planted.labels[base])
