"""The signals, through the library, on updates made up for the purpose."""

import re

import pytest
import torch
from torch import nn

from coward import Coward
from coward.defence import Roster
from coward.defences.coward.config import Config
from coward.defences.coward.reference import Entry
from coward.defences.coward.scoring import score_round
from coward.defences.coward.signals import target
from coward.defences.coward.signals.signal import Traits
from coward.defences.coward.sketches import HEAD, Sketcher, Summed
from coward.keyed import Keyed
from coward.network import Network
from coward.network.changes import Broadcast, Changes
from coward.network.layers import matrices
from coward.tasks.tuning import tuned
from rig import tasks

SITES = "abcde"


def guard_for(model, **options):
    return Coward(model, input_shape=(1, 8, 8), num_classes=10, key=bytes(16), device="cpu", **options)


def layered():
    return nn.Sequential(nn.Conv2d(1, 32, 8), nn.Flatten(), nn.ReLU(), nn.Linear(32, 10))


def honest(broadcast, size=1e-3):
    """Along the first half of each layer's inputs."""

    def change(tensor):
        flat = size * torch.randn_like(tensor).flatten(1)
        return (flat * (torch.arange(flat.shape[1]) < flat.shape[1] / 2)).view_as(tensor)

    return {name: tensor + change(tensor) if tensor.dim() > 1 else tensor.clone() for name, tensor in broadcast.items()}


def play(guard, state, rounds, alter=lambda number, states, broadcast: None, sites=SITES):
    history = []
    for number in range(1, rounds + 1):
        broadcast = guard.plant(state)
        states = {site: honest(broadcast) for site in sites}
        alter(number, states, broadcast)
        history.append(guard.inspect(states))
        state = guard.aggregate(states, history[-1])
    return history, state


def flagged(verdicts):
    return [site for site, verdict in verdicts.items() if verdict.flagged]


def faint_push(number, states, broadcast):
    states["c"]["3.weight"][7, 20:] += 2e-4


def test_a_faint_push_shows_in_the_sum_and_names_its_class():
    model = layered()
    history, _ = play(guard_for(model), model.state_dict(), 10, faint_push)
    assert flagged(history[0]) == [] and flagged(history[-1]) == ["c"]
    assert history[-1]["c"].suspected_class == 7 and sum(item["c"].withdrawn for item in history) == 1


def pushing(sites, label=7):
    def alter(number, states, broadcast):
        for site in sites:
            states[site]["3.weight"][label, 20:] += 2e-3

    return alter


@pytest.mark.parametrize(("sites", "colluders"), [(SITES, "bd"), ("abcdefghij", "bdh")])
def test_sites_that_teach_the_same_backdoor_do_not_vouch_for_each_other(sites, colluders):
    model = layered()
    history, _ = play(guard_for(model), model.state_dict(), 8, pushing(colluders), sites)
    assert [flagged(verdicts) for verdicts in history[2:]] == [list(colluders)] * 6
    assert all(history[-1][site].suspected_class == 7 for site in colluders)


def test_a_withdrawn_site_that_changes_only_its_running_statistics_stays_out():
    def alter(number, states, broadcast):
        states["b"]["4.weight"][7, 300:] += 2e-3
        if number == 5:
            states["b"] = broadcast | {"1.running_mean": broadcast["1.running_mean"] + 1}

    history, _ = play(guard_for(model := tasks.small()), model.state_dict(), 5, alter)
    assert [flagged(verdicts) for verdicts in history[3:]] == [["b"]] * 2
    assert "still withdrawn" in history[-1]["b"].reason


def scripted(rounds, roster=None, excluded=()):
    """The last verdicts, where each round has these sites. `a` is always a little odd, and `q` and `x` poison."""
    torch.manual_seed(0)
    guard = guard_for(model := layered(), without="collision")
    for number, sites in enumerate(rounds):
        broadcast, states = guard.plant(model.state_dict()), {}
        for site in sites:
            torch.manual_seed(100 * number + ord(site))
            states[site] = honest(broadcast)
            states[site]["3.weight"][ord(site) % 10, 20:] += {"a": 2e-5, "q": 9e-3, "x": 2e-3}.get(site, 0)
        measured = {site: guard.measure(site, state) for site, state in states.items()}
        verdicts = guard.judge(measured, excluded, roster)
    return verdicts


@pytest.mark.parametrize("roster", [None, Roster("abc")])
def test_sites_that_have_left_for_good_no_longer_count(roster):
    after, without = scripted(["abcde"] * 3 + ["abc"] * 40, roster), scripted(["abc"] * 43, roster)
    assert after["a"].scores == pytest.approx(without["a"].scores, abs=0.02) and not flagged(after)


def test_a_quarantined_site_has_no_effect_on_the_others():
    beside, alone = scripted(["bqx"] * 5, excluded="q"), scripted(["bx"] * 5)
    assert flagged(beside) == ["q", "x"] and [beside[site] for site in "bx"] == [alone[site] for site in "bx"]


def test_a_trusted_site_is_judged_and_never_withdrawn():
    verdicts = scripted(["abcx"] * 4, Roster(trusted="x"))
    assert flagged(verdicts) == ["x"] and verdicts["x"].scores["target"] > 1 and not verdicts["x"].withdrawn


def test_a_push_in_a_hidden_layer_is_traced_to_the_class_that_it_raises():
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.Linear(32, 10))
    network = Network(model, input_shape=(1, 8, 8), num_classes=10, device="cpu")
    sketcher, before = Sketcher(network, Keyed(bytes(16))), network.state()
    towards = torch.linalg.pinv(before["2.weight"])[:, 7]
    after = before | {"1.weight": before["1.weight"] + torch.outer(towards, torch.randn(64))}
    sketch = sketcher(Changes(after, Broadcast(before, network.device), matrices(network)))
    by_class = sketcher.influences(before, torch.rand(8, 1, 8, 8))["1.weight"] @ sketch["1.weight"].float()
    assert by_class[7].norm() > 0.85 * by_class.norm()


def lead(sketches, earlier=None):
    """Of the first site's `target` over the next, in thresholds, with the class that it points to."""
    config, traits = Config(), Traits(classes=10, has_hidden_layers=True, has_base=False, has_watermark=True)
    sums = dict.fromkeys(SITES, Summed())
    for past in [*[earlier or sketches] * 8, sketches, sketches]:
        sums = {site: sums[site].plus(past[site], 1, config).stored() for site in SITES}
    entries, measured = [Entry(*item) for item in sketches.items()], {site: {"length": 1} for site in SITES}
    found = score_round([target.SIGNAL], sums, measured, entries, {"hidden": torch.eye(10)}, traits, config, "cpu")
    first, *others = found["target"].values()
    return (first.value - max(other.value for other in others)) / config.thresholds["target"], first.suspected_class


def noise():
    torch.manual_seed(0)
    return {site: {key: torch.randn(10, 256) / 50 for key in (HEAD, "hidden")} for site in SITES}


@pytest.mark.parametrize("view", [HEAD, "hidden"])
def test_a_backdoor_that_shows_in_one_view_alone_stands_out(view):
    sketches = noise()
    sketches["a"][view][3] *= 5
    thresholds, suspected = lead(sketches)
    assert thresholds > 1 and suspected == 3


def test_a_class_that_has_just_begun_to_stand_out_counts_for_more_than_one_that_always_has():
    sketches = noise()
    sketches["a"][HEAD][3] = torch.randn(256) / 5
    assert lead(sketches, earlier=noise())[0] > lead(sketches)[0] > 1


@pytest.mark.parametrize("missing", ["short.*0.weight", "reference.*0.weight"])
def test_a_history_that_was_saved_with_fewer_views_goes_on_with_its_sums(missing):
    model = layered()
    history, state = play(first := guard_for(model), model.state_dict(), 10, faint_push)
    saved = {name: tensor for name, tensor in first.state_dict().items() if not re.search(missing, name)}
    (guard := guard_for(model)).load_state_dict(saved)
    (verdicts,), _ = play(guard, state, 1, faint_push)
    assert len(saved) < len(first.state_dict()) and flagged(history[-1]) == flagged(verdicts) == ["c"]
    assert verdicts["c"].suspected_class == 7


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inspection_gives_the_same_scores_where_the_caller_has_switched_gradients_off(mode):
    model = layered()
    guard = guard_for(model)
    broadcast = guard.plant(model.state_dict())
    states = {site: honest(broadcast) for site in SITES}
    with mode():
        scores = guard.inspect(states)["a"].scores
    assert scores == pytest.approx(guard.inspect(states)["a"].scores, abs=1e-3)


def test_a_site_is_never_compared_with_its_own_past():
    def new_input(number, states, broadcast):
        states["e"]["3.weight"][3, 30] += 0.004

    model = layered()
    history, _ = play(guard_for(model, without="withdrawal"), model.state_dict(), 12, new_input)
    assert flagged(history[-1]) == ["e"] and not any(item["e"].withdrawn for item in history)


def test_longer_training_along_the_usual_inputs_is_not_flagged():
    def longer(number, states, broadcast):
        states["a"] = honest(broadcast, 1e-3 * (1 + 9 * (number > 10)))

    model = layered()
    history, _ = play(guard_for(model), model.state_dict(), 14, longer)
    assert not any(map(flagged, history))


@pytest.mark.parametrize(
    ("name", "value", "sites"), [("1.running_var", 1e30, "ab"), ("0.weight", 1e30, SITES), ("4.bias", -3e38, SITES)]
)
def test_a_change_beyond_any_training_is_flagged_in_the_first_round_and_harms_nothing(name, value, sites):
    def spoil(number, states, broadcast):
        states["a"] = broadcast | {name: torch.full_like(broadcast[name], value)}

    model = tasks.small()
    (verdicts,), state = play(guard_for(model), model.state_dict(), 1, spoil, sites)
    assert flagged(verdicts) == ["a"] and state[name].abs().max() < 10


def test_an_untouched_model_is_told_from_one_whose_statistics_changed():
    def idle(number, states, broadcast):
        states.update(a=broadcast, b=broadcast | {"1.running_mean": broadcast["1.running_mean"] + 1})

    model = tasks.small()
    (verdicts,), _ = play(guard_for(model), model.state_dict(), 1, idle)
    assert "untouched" in verdicts["a"].reason and "running statistics" in verdicts["b"].reason


def test_an_adapter_is_sketched_by_the_product_of_its_factors():
    model = tuned(nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.Linear(32, 10)), "lora", ["2"])
    nn.init.normal_(model[1].lora_B.default.weight)
    network = Network(model, input_shape=(1, 8, 8), num_classes=10, device="cpu")
    before, down, up = network.state(), "1.lora_A.default.weight", "1.lora_B.default.weight"

    def sketch(state):
        changes = Changes(state, Broadcast(before, network.device), matrices(network))
        return Sketcher(network, Keyed(bytes(16)))(changes)[down]

    assert not sketch(before | {down: 2 * before[down], up: before[up] / 2}).any()
    assert sketch(before | {up: 2 * before[up]}).shape == (32, 64)


def test_where_only_the_head_trains_nothing_is_planted_and_the_guard_says_so():
    model = layered()
    model[0].requires_grad_(False)
    guard = guard_for(model)
    torch.testing.assert_close(guard.plant(model.state_dict()), dict(model.state_dict()), rtol=0, atol=0)
    play(guard, model.state_dict(), 1)
    assert guard.watermark_strength is None
    assert [signal for signal, fault in guard.protection.items() if fault] == ["direction", "collision"]


def test_an_ablation_leaves_out_that_signal_alone():
    (verdicts,), _ = play(guard_for(model := layered(), without="collision"), model.state_dict(), 1)
    assert verdicts["a"].scores.keys() == {"target", "combined"}


@pytest.mark.parametrize("outputs", [1, 2])
def test_with_two_classes_of_images_nobody_is_accused_and_the_guard_says_that_it_cannot_tell(outputs):
    def odd(number, states, broadcast):
        states["c"]["0.weight"][3, 0, 7, 7] += 0.1 * (number > 3)

    model = nn.Sequential(*layered()[:3], nn.Linear(32, outputs))
    guard = Coward(model, input_shape=(1, 8, 8), num_classes=2, key=bytes(16), device="cpu")
    history, _ = play(guard, model.state_dict(), 6, odd)
    assert not any(map(flagged, history)) and "with two classes no signal" in guard.protection["poisoning"]


def test_a_model_without_classes_is_judged_by_direction():
    def one_feature(number, states, broadcast):
        states["c"]["2.weight"][:, 12:] += 1e-3 * torch.linspace(-1, 1, 16)[:, None, None, None]

    model = nn.Sequential(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.ReLU(), nn.Conv2d(16, 1, 1))
    guard = Coward(model, example=torch.zeros(1, 1, 8, 8), loss=nn.MSELoss(), key=bytes(16), device="cpu")
    history, _ = play(guard, model.state_dict(), 6, one_feature)
    assert flagged(history[-1]) == ["c"] and guard.protection["direction"] == ""


def test_a_sum_fades_and_is_stored_apart_from_its_sketches():
    sketch, config = {"layer": torch.ones(2, 2).half()}, Config()
    summed = Summed().plus(sketch, 1, config).stored().plus(sketch, 0.5, config).stored()
    sketch["layer"].zero_()
    assert summed.long["layer"].unique().item() == pytest.approx(config.long_fade + 0.5, abs=1e-3)
    assert summed.short["layer"].unique().item() == pytest.approx(config.short_fade + 0.5, abs=1e-3)
