"""The library, as someone else's server would use it."""

import copy
import json
import math

import pytest
import torch
from safetensors.torch import load, save
from torch import nn

from coward import Coward, CowardError, InputError
from rig import tasks

KEY = bytes(range(32))


def guard_for(model, **options):
    return Coward(model, **{"input_shape": (1, 8, 8), "num_classes": 10, "key": KEY, "device": "cpu"} | options)


def returned(broadcast, sites="abcd", noise=0.002):
    def site():
        return {
            name: tensor + noise * torch.randn_like(tensor) if "weight" in name else tensor
            for name, tensor in broadcast.items()
        }

    return {name: site() for name in sites}


def test_the_callers_model_and_states_are_never_changed():
    model = tasks.small().train()
    before = copy.deepcopy(model.state_dict())
    guard = guard_for(model)
    states = returned(guard.plant(model.state_dict()))
    sent = copy.deepcopy(states)
    guard.aggregate(states, guard.inspect(states))
    torch.testing.assert_close((model.state_dict(), states), (before, sent), rtol=0, atol=0)
    assert model.training


def test_the_key_alone_decides_the_watermark():
    model = tasks.small()
    first, again, other = (guard_for(model, key=key).plant(model.state_dict()) for key in (KEY, KEY, KEY[:-1] + b"x"))
    assert save(first) == save(again) != save(other)


def test_scoring_changes_nothing_and_its_evidence_is_json():
    model = tasks.small()
    guard = guard_for(model)
    states = returned(guard.plant(model.state_dict()))
    saved = save(guard.state_dict())
    evidence = json.loads(json.dumps({name: guard.score(name, state) for name, state in states.items()}))
    assert save(guard.state_dict()) == saved
    assert guard.decide(evidence) == guard.inspect(states)


@pytest.mark.parametrize("profile", ["default", "paper"])
def test_a_restart_in_the_middle_of_a_round_changes_nothing(profile):
    model = tasks.small()
    guard, state = guard_for(model, profile=profile), model.state_dict()
    for _ in range(2):
        states = returned(guard.plant(state))
        state = guard.aggregate(states, guard.inspect(states))
    states = returned(guard.plant(state))
    saved = save(guard.state_dict())
    restarted = guard_for(model, profile=profile)
    restarted.load_state_dict(load(saved))
    assert restarted.inspect(states) == guard.inspect(states)
    assert save(restarted.state_dict()) == save(guard.state_dict())
    assert KEY not in saved


def test_a_saved_state_of_another_key_or_a_later_release_is_refused():
    saved = guard_for(tasks.small()).state_dict()
    with pytest.raises(InputError, match="another key"):
        guard_for(tasks.small(), key=b"x" * 16).load_state_dict(saved)
    with pytest.raises(InputError, match="format version 99"):
        guard_for(tasks.small()).load_state_dict(saved | {"version": torch.tensor(99)})


@pytest.mark.parametrize("profile", ["default", "paper"])
@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda state: state | {"4.bias": torch.full((10,), math.nan)}, "4.bias"),
        (lambda state: state | {"1.running_var": -torch.ones(8)}, "1.running_var"),
        (lambda state: state | {"4.bias": torch.zeros(11)}, "4.bias"),
        (lambda state: state | {"4.bias": torch.zeros(10).double()}, "4.bias"),
        (lambda state: state | {"extra": torch.zeros(1)}, "extra"),
        (lambda state: {name: state[name] for name in list(state)[1:]}, "0.weight"),
        (lambda state: None, "state dict"),
        (
            lambda state: state | {name: torch.full_like(state[name], 3e38) for name in ("1.bias", "4.weight")},
            "overflow",
        ),
    ],
)
def test_a_state_that_is_malformed_or_cannot_be_scored_is_flagged(profile, spoil, named):
    model = tasks.small()
    guard = guard_for(model, profile=profile, **({"images": 50, "label": 0} if profile == "paper" else {}))
    broadcast = guard.plant(model.state_dict())
    states = returned(broadcast) | {"bad": spoil(broadcast)}
    verdicts = guard.inspect(states)
    assert verdicts["bad"].flagged
    assert named in verdicts["bad"].reason
    assert all(tensor.isfinite().all() for tensor in guard.aggregate(states, verdicts).values())


@pytest.mark.parametrize("wrap", [nn.DataParallel, lambda model: torch.compile(model, backend="eager")])
def test_a_wrapped_model_works_as_the_plain_one_does(wrap):
    plain = tasks.small()
    wrapped = wrap(copy.deepcopy(plain))
    wrapped.load_state_dict(guard_for(wrapped).plant(wrapped.state_dict()))
    expected = guard_for(plain).plant(plain.state_dict())
    torch.testing.assert_close([tensor.cpu() for tensor in wrapped.state_dict().values()], list(expected.values()))


def test_evidence_from_an_abandoned_round_is_not_judged():
    model = tasks.small()
    guard = guard_for(model)
    with pytest.raises(CowardError, match="plant"):
        guard.inspect({"a": model.state_dict()})
    broadcast = guard.plant(model.state_dict())
    evidence = guard.score("a", broadcast)
    guard.plant(returned(broadcast)["a"])
    with pytest.raises(InputError, match="another broadcast"):
        guard.decide([evidence])


def test_frozen_parameters_are_not_planted():
    model = tasks.small()
    model[0].requires_grad_(False)
    assert torch.equal(guard_for(model).plant(model.state_dict())["0.weight"], model[0].weight)


def test_preprocess_feeds_a_model_that_expects_something_else():
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    guard, state = guard_for(model, preprocess=lambda images: 2 * images.flatten(1) - 1), model.state_dict()
    for _ in range(3):
        state = guard.plant(state)
    assert guard.watermark_strength > 0.8


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"key": b"short"}, "16 bytes"),
        ({"profile": "papr"}, "did you mean paper"),
        ({"num_classes": 7}, "7 classes"),
        ({"input_shape": (3, 8, 8)}, "cannot take images"),
        ({"device": "cuda:99"}, "not available"),
        ({"planting_images": torch.rand(20, 1, 9, 9)}, "planting_images"),
        ({"false_positive_budget": 0}, "false_positive_budget"),
        ({"false_positives_budget": 0.1}, "did you mean false_positive_budget"),
        ({"profile": "paper", "pases": 3}, "did you mean passes"),
    ],
)
def test_a_wrong_option_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        guard_for(tasks.small(), **options)
