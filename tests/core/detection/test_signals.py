"""The signals, through the library, on updates made up for the purpose."""

import re

import pytest
import torch
from torch import nn

from coward import Coward
from coward.detection import textures
from coward.detection.contributions import LONG, SHORT, Summed
from coward.detection.parameters import Parameters
from coward.detection.reference import Entry
from coward.detection.scoring import compare
from coward.detection.signals import contribution
from coward.detection.sketches import ANSWERS, HEAD, TEXTURES, Sketcher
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
    states["c"]["3.weight"][7, 20:] += 1.2e-4


def test_a_push_that_one_update_gets_away_with_shows_in_the_sum_and_names_its_class():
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
    first = next(verdicts for verdicts in history if flagged(verdicts))
    assert all("collusion" in first[site].reason and first[site].suspected_class == 7 for site in colluders)
    assert all(first[site].scores["contribution"] < first[site].thresholds["contribution"] for site in colluders)
    assert [flagged(verdicts) for verdicts in history[2:]] == [list(colluders)] * 6


def test_a_lone_poisoner_gives_nobody_a_score_for_collusion():
    model = layered()
    history, _ = play(guard_for(model), model.state_dict(), 4, pushing("b"))
    assert flagged(history[-1]) == ["b"]
    assert max(verdict.scores.get("collusion", 0) for verdicts in history for verdict in verdicts.values()) < 2


def test_a_push_in_a_hidden_layer_is_traced_to_the_class_that_it_raises():
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 32), nn.Linear(32, 10))
    network = Network(model, input_shape=(1, 8, 8), num_classes=10, device="cpu")
    sketcher, before = Sketcher(network, Keyed(bytes(16))), network.state()
    towards = torch.linalg.pinv(before["2.weight"])[:, 7]
    after = before | {"1.weight": before["1.weight"] + torch.outer(towards, torch.randn(64))}
    sketch = sketcher(Changes(after, Broadcast(before, network.device), matrices(network)), {})
    by_class = sketcher.influences(before, torch.rand(8, 1, 8, 8))["1.weight"] @ sketch["1.weight"].float()
    assert by_class[7].norm() > 0.85 * by_class.norm()


def contributions(sketches):
    sums = {site: Summed().plus(sketch, 1) for site, sketch in sketches.items()}
    entries = [Entry(site, sketch) for site, sketch in sketches.items()]
    found = compare(sketches, sums, SITES, entries, (), {"hidden": torch.eye(10)}, "cpu")
    return {site: item.log_scores["contribution"] for site, item in found.items()}, found["a"].classes["contribution"]


def noise(views=(HEAD, ANSWERS, TEXTURES, "hidden")):
    torch.manual_seed(0)
    return {site: {key: torch.randn(10, 256) / 50 for key in views} for site in SITES}


def lead(sketches):
    """Of the first site over the next, in scales, with the class that it points to."""
    scores, suspected = contributions(sketches)
    return (scores.pop("a") - max(scores.values())) / Parameters().least_scales["contribution"], suspected


def test_a_model_without_textures_scores_a_backdoor_as_high_as_one_with_them():
    def scores(views):
        sketches = {site: dict.fromkeys(views, sketch[HEAD]) for site, sketch in noise([HEAD]).items()}
        sketches["a"][HEAD][3] *= 5
        found, suspected = contributions(sketches)
        assert suspected == 3
        return found

    assert scores([HEAD, ANSWERS]) == pytest.approx(scores([HEAD, ANSWERS, TEXTURES]), rel=0.03)


@pytest.mark.parametrize("view", [HEAD, TEXTURES, "hidden"])
def test_a_backdoor_that_shows_in_one_view_alone_stands_out(view):
    sketches = noise()
    sketches["a"][view][3] = 4 * sketches["a"][view][3].abs()
    scales, suspected = lead(sketches)
    assert scales > 5 and suspected == 3


def test_a_site_that_leaves_the_head_alone_does_not_hide_its_hidden_layers():
    sketches = noise()
    sketches["a"]["hidden"][3] *= 4
    sketches["a"][HEAD].zero_()
    scales, suspected = lead(sketches)
    assert scales > 5 and suspected == 3


def test_a_class_that_is_taught_its_usual_features_counts_for_less_than_one_taught_any_others():
    def score(taught):
        sketches, features = noise([HEAD]), torch.randn(10, 256) / 20
        for sketch in sketches.values():
            sketch[HEAD] += features
        sketches["a"][HEAD][3] = features[taught].sum(dim=0) + torch.randn(256) / 12
        return contributions(sketches)[0]["a"]

    assert score([3]) < 0.85 * score([0, 1, 2, 4])


def score_of_one_class(shares=(1, 1), agreement=0, novelty=1, undone=0):
    first = torch.eye(10)[[0, 0]]
    view = contribution.View(torch.tensor(shares)[:, None] * first, agreement * first, novelty * first, undone * first)
    return contribution.Evidence([view]).log_score()[0]


def test_pulling_a_class_against_the_other_sites_counts_for_no_more_than_ignoring_them():
    against, apart, along = (score_of_one_class(agreement=agreement) for agreement in (-1, 0, 0.4))
    assert against == apart > 1.3 * along


def test_a_large_share_of_little_that_is_new_counts_for_less():
    assert score_of_one_class(novelty=0.16) > 1.5 * score_of_one_class(novelty=0.04)


def test_a_class_that_the_other_sites_pull_straight_back_counts_for_less_than_one_that_they_only_oppose():
    def score(opposed):
        sketches, pulled = noise([HEAD]), torch.randn(256) / 10
        sketches["a"][HEAD][3] = pulled
        sums = torch.stack([sketches["a"][HEAD]] * 2 + [sketches["b"][HEAD]])
        sums[2, 3] = -opposed * pulled + (1 - opposed**2) ** 0.5 * torch.randn(256) / 10
        return contribution.Evidence(contribution.views(sums[None], sums[None], torch.ones(1, 2))).log_score()[0]

    assert score(0.6) == pytest.approx(score(0), rel=0.05) and score(0.95) < 0.5 * score(0)


def test_a_site_that_shapes_its_update_to_seem_ordinary_keeps_most_of_its_evidence():
    shaped, usual = score_of_one_class(agreement=1, novelty=0, undone=1), score_of_one_class(novelty=0.04)
    assert shaped == pytest.approx(0.7 * usual)


def test_a_class_that_has_just_begun_to_stand_out_counts_for_more_than_one_that_always_has():
    rising, steady, falling = map(score_of_one_class, [(0.4, 0.6), (0.6, 0.6), (0.6, 0.4)])
    assert rising > 1.3 * steady and falling == steady


def test_each_sum_counts_its_updates_as_they_fade():
    summed = Summed()
    for _ in range(9):
        summed = summed.plus({HEAD: torch.ones(1)}, 1).stored()
        assert summed.counts == pytest.approx((float(summed.long[HEAD]), float(summed.short[HEAD])), rel=0.005)


def test_textures_range_from_stripes_to_noise_and_depend_on_the_key():
    images, others = (textures.generate(Keyed(bytes([key] * 16)), (1, 32, 32)) for key in (0, 1))
    energy = torch.fft.fft2(images - images.mean(dim=(2, 3), keepdim=True)).abs().square().flatten(1)
    strongest = energy.topk(20).values.sum(dim=1) / energy.sum(dim=1)
    assert strongest.min() < 0.25 and strongest.max() > 0.8
    assert images.min() >= 0 and images.max() <= 1 and not torch.equal(images, others)


@pytest.mark.parametrize("missing", ["@textures", "short.*0.weight"])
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
        states["e"]["0.weight"][3, 0, 7, 7] += 0.004

    model = layered()
    history, _ = play(guard_for(model, without="withdrawal"), model.state_dict(), 12, new_input)
    assert flagged(history[-1]) == ["e"] and not any(item["e"].withdrawn for item in history)


def test_longer_training_along_the_usual_inputs_is_no_new_direction():
    def longer(number, states, broadcast):
        states["a"] = honest(broadcast, 1e-3 * (1 + 9 * (number > 10)))

    model = layered()
    history, _ = play(guard_for(model), model.state_dict(), 12, longer)
    assert history[-1]["a"].scores["direction"] < 1.5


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
        return Sketcher(network, Keyed(bytes(16)))(changes, {})[down]

    assert not sketch(before | {down: 2 * before[down], up: before[up] / 2}).any()
    assert sketch(before | {up: 2 * before[up]}).shape == (32, 64)


def test_where_only_the_head_trains_nothing_is_planted_and_the_guard_says_so():
    model = layered()
    model[0].requires_grad_(False)
    guard = guard_for(model)
    torch.testing.assert_close(guard.plant(model.state_dict()), dict(model.state_dict()), rtol=0, atol=0)
    play(guard, model.state_dict(), 1)
    assert guard.watermark_strength is None
    assert [signal for signal, fault in guard.protection.items() if fault] == ["collision", "direction"]


@pytest.mark.parametrize("signal", ["collision", "direction", "contribution"])
def test_an_ablation_leaves_out_that_signal_alone(signal):
    model = layered()
    (verdicts,), _ = play(guard_for(model, without=signal), model.state_dict(), 1)
    assert verdicts["a"].scores.keys() - {"collusion"} == {"collision", "direction", "opposition", "contribution"} - {
        signal
    }


def test_a_sum_fades_and_is_stored_apart_from_its_sketches():
    sketch = {"layer": torch.ones(2, 2).half(), HEAD: torch.ones(2, 2).half()}
    summed = Summed().plus(sketch, 1).stored().plus(sketch, 0.5).stored()
    sketch["layer"].zero_()
    assert summed.long["layer"].unique().item() == pytest.approx(LONG + 0.5, abs=1e-3)
    assert summed.short["layer"].unique().item() == pytest.approx(SHORT + 0.5, abs=1e-3)
