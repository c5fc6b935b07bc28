"""Taking a site's contribution out of the model, in the library."""

import pytest
import torch
from safetensors.torch import load, save

from coward import Coward, CowardError, InputError, Verdict
from coward.aggregation import capped
from rig import tasks

PASSED, NAMED = Verdict(flagged=False, reason=""), Verdict(flagged=True, withdrawn=True, reason="")
STEPS = {"a": 0.01, "b": 0.011, "c": 0.1}


def guard_for(**options):
    return Coward(tasks.small(), input_shape=(1, 8, 8), num_classes=10, key=bytes(16), device="cpu", **options)


def play(guard, state, steps=STEPS, verdicts=None, **options):
    """Planting leaves biases alone, so the last one shows what the sites added."""
    broadcast = guard.plant(state)
    states = {site: broadcast | {"4.bias": broadcast["4.bias"] + step} for site, step in steps.items()}
    return guard.aggregate(states, dict.fromkeys(steps, PASSED) | (verdicts or {}), **options)


def after(rounds, **options):
    guard, state = guard_for(**options), tasks.small().state_dict() | {"4.bias": torch.zeros(10)}
    for _ in range(rounds):
        state = play(guard, state)
    return guard, state


def bias(state):
    return pytest.approx(float(state["4.bias"][0]), abs=1e-6)


@pytest.mark.parametrize("step", [1, 0.5])
def test_what_is_subtracted_is_what_the_site_added_after_clipping(step):
    guard, state = after(3, server_step=step)
    assert bias(state) == step * (0.01 + 0.011 + 1.5 * 0.011)
    assert bias(guard.withdraw("c", state)) == step * (0.01 + 0.011)
    with pytest.raises(InputError, match="no contribution"):
        guard.withdraw("c", state)


def test_aggregate_withdraws_by_itself_once_and_the_model_then_heals():
    guard, state = after(3)
    broadcast = guard.plant(state)
    states = {site: broadcast | {"4.bias": broadcast["4.bias"] + 0.01} for site in "abc"}
    first, again = (guard.aggregate(states, {"a": PASSED, "b": PASSED, "c": NAMED}) for _ in range(2))
    assert bias(first) == 0.021 + 0.01 and save(first) == save(again)
    healing = [guard.healing]
    for _ in range(5):
        first = play(guard, first, verdicts={"c": NAMED})
        healing.append(guard.healing)
    assert healing == [4, 3, 2, 1, 0, 0] and bias(first) == 0.031 + 5 * 0.0105


def test_a_withdrawal_survives_a_restart_in_a_round_that_accepts_nothing():
    guard, state = after(3)
    restarted = guard_for()
    restarted.load_state_dict(load(save(guard.state_dict())))
    del guard
    assert bias(play(restarted, state, {"c": 1.0}, {"c": NAMED})) == 0.021


def test_past_the_budget_a_site_gets_no_sum_and_the_others_keep_theirs():
    guard, _ = after(3, contribution_gb=100e-6)
    assert {site: item.updates for site, item in guard.sums.items()} == {"a": 3, "b": 3}
    guard.plant(tasks.small().state_dict())
    assert sum(file.stat().st_size for file in guard._contributions._folder.iterdir()) <= 50_000


@pytest.mark.parametrize(
    "use", [lambda guard, state: guard.withdraw("c", state), play, lambda guard, _: guard.state_dict()]
)
def test_a_damaged_sum_is_never_subtracted_added_to_or_saved(use):
    guard, state = after(1)
    file = guard._contributions._folder / guard.sums["c"].file
    file.write_bytes(file.read_bytes()[:-1] + b"\x7f")
    with pytest.raises(CowardError, match="damaged"):
        use(guard, state)


@pytest.mark.parametrize(("room", "said"), [(0, "no site's sum"), (100e-6, "only 2 of the 3 sites"), (1, None)])
def test_protection_says_when_there_is_too_little_room_to_withdraw_every_site(room, said):
    guard = guard_for(contribution_gb=room)
    guard.inspect(dict.fromkeys("abc", guard.plant(tasks.small().state_dict())))
    assert said in guard.protection["withdrawal"] if said else guard.protection["withdrawal"] == ""


def test_one_of_two_sites_that_sends_almost_nothing_does_not_freeze_the_other():
    guard, state = after(0)
    for _ in range(4):
        broadcast = guard.plant(state)
        states = {site: broadcast | {"4.bias": broadcast["4.bias"] + step} for site, step in (("a", 0.1), ("b", 1e-5))}
        guard.inspect(states)
        state = guard.aggregate(states, dict.fromkeys(states, PASSED))
    assert bias(state) == 4 * (0.1 + 1e-5) / 2


@pytest.mark.parametrize("sites", [2, 3, 5])
def test_no_claim_lets_a_site_outweigh_the_others(sites):
    guard, state = after(0)
    steps = {str(site): 0.01 if site else -0.01 * (1 if sites == 2 else 50) for site in range(sites)}
    weights = {site: 200 if int(site) else 10**6 for site in steps}
    assert play(guard, state, steps, weights=weights)["4.bias"][0] > -1e-6


def test_modest_weights_stay_and_two_boasts_are_both_lowered():
    assert capped({"a": 3, "b": 3, "c": 2}, 0.4) == {"a": 3, "b": 3, "c": 2}
    assert capped({"a": 1e6, "b": 1e5, "c": 1, "d": 1}, 0.4) == pytest.approx({"a": 4, "b": 4, "c": 1, "d": 1})
