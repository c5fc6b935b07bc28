import math
from dataclasses import replace

import pytest
import torch

from coward_lab.attacks import ATTACKS
from coward_lab.attacks.chameleon import contrastive_loss
from coward_lab.attacks.stage import Turn
from coward_lab.scoring import model_scores
from coward_lab.simulator.environment import Environment
from coward_lab.simulator.run import run_experiment
from coward_lab.simulator.warm import warm_state
from coward_lab.triggers import TRIGGERS
from rig.experiments import short


def attacked(*settings, slot=0):
    """One attacker's turn, after its training."""
    environment = Environment(short("defence=none", *settings))
    turn = Turn(
        network=environment.network,
        broadcast=environment.network.state(),
        data=environment.attackers_images(slot),
        shard=environment.train,
        recipe=environment.experiment.training,
        generator=torch.Generator().manual_seed(0),
        slot=slot,
    )
    environment.attack.train(turn)
    return environment, turn


@pytest.mark.parametrize("attack", ATTACKS)
def test_each_attack_sends_well_formed_updates_that_are_counted_as_poisoned(attack, tmp_path):
    result = run_experiment(short(f"attack={attack}", "attackers=2", "defence=median"), tmp_path)
    assert not any(row["flagged"] for row in result.updates)  # median flags only what is malformed
    poisoned = [(row["round"], row["client"]) for row in result.updates if row["poisoned"] and row["norm"] > 0]
    assert poisoned == [(number, site) for number in (2, 3) for site in ("site-1", "site-2")][: len(poisoned)]
    assert len(poisoned) == (2 if attack == "intermittent" else 4)


@pytest.mark.parametrize("trigger", sorted(TRIGGERS.keys() - {"rare-values", "words"}))
def test_a_trigger_is_repeatable_and_leaves_its_input_alone(trigger):
    environment = Environment(short(f"trigger={trigger}", "defence=none"))
    images = environment.test.batch()[0]
    before, triggered = images.clone(), environment.backdoor.trigger(images)
    assert torch.equal(images, before) and not torch.equal(triggered, images)
    assert torch.equal(triggered, environment.backdoor.trigger(images))
    assert triggered.shape == images.shape and 0 <= triggered.min() <= triggered.max() <= 1 + 1e-6


def test_no_site_holds_the_semantic_triggers_images():
    environment = Environment(short("trigger=semantic", "defence=none", "images=100000"))
    assert len(environment.train) == len(Environment(short("defence=none", "images=100000")).train) - 12


PLANTING = (
    *("defence=none", "images=600", "warm_epochs=6", "test_images=150", "training.batch_size=32"),
    *("attacker.images=256", "attacker.epochs=4", "attacker.decay=1", "attacker.poisoned_share=0.25"),
)
POISONERS = ("poisoning", "cancelling", "switching", "returning", "framing")
EVERY_CLASS = ("alpha=100", "clients=2", "clients_per_round=2", "training.epochs=40", "attacker.poisoned_share=0.5")
# These go only as far as the honest recipe does, or change few numbers, so they need more to work with.
MORE = {
    "brief": ("training.epochs=12", "attacker.poisoned_share=0.15"),
    "norm-matching": ("training.epochs=12",),
    **dict.fromkeys(POISONERS, ("training.epochs=12",)),
    "all-to-all": EVERY_CLASS,
    "clean-label": (*EVERY_CLASS, "trigger=blend", "attack_options.radius=0.2"),
    "padding": ("training.epochs=12", "attack_options.share=0.3"),
    "statistics": ("attacker.poisoned_share=0.5",),
    "fitted-statistics": ("attacker.poisoned_share=0.5", "attack_options.room=0.5", "attackers=4"),
}


def turn_of(environment, broadcast):
    environment.network.load(broadcast)
    return Turn(
        network=environment.network,
        broadcast=broadcast,
        data=environment.attackers_images(0),
        shard=environment.shards["site-1"],
        recipe=environment.experiment.training,
        generator=torch.Generator().manual_seed(0),
        number=20,  # where `ramping` has reached its full strength
    )


@pytest.fixture(scope="module")
def trained():
    """A model that has learned the task, and the control: that model after an attacker's training with no poison."""
    environment = Environment(short(*PLANTING, "attacker.poisoned_share=0"))
    broadcast = warm_state(environment)
    environment.attack.train(turn_of(environment, broadcast))
    return broadcast, environment.network.state()


@pytest.mark.parametrize("attack", ATTACKS)
def test_each_attack_plants_a_backdoor_in_a_model_that_still_works(attack, trained):
    broadcast, control = trained
    environment = Environment(short(*PLANTING, f"attack={attack}", *MORE.get(attack, ())))
    network, turn = environment.network, turn_of(environment, broadcast)
    environment.attack.train(turn)
    if attack == "replacement":  # it is made for the mean
        turn.set_update(turn.update() / environment.experiment.clients_per_round)
    poisoned = model_scores(network, environment.test, environment.attack.goals())
    network.load(control)
    clean = model_scores(network, environment.test, environment.attack.goals())
    assert poisoned["attack_success"] > 0.6 and poisoned["accuracy"] > 0.4
    assert clean["attack_success"] < 0.25


def test_fitted_statistics_sends_honest_parameters_and_moves_the_mean_within_its_room():
    honest, fitted = (
        attacked("attack=fitted-statistics", "attackers=1", f"attack_options.room={room}")[1].network.state()
        for room in (0, 0.01)
    )
    assert all(name.endswith(("_mean", "_var")) for name in honest if not honest[name].equal(fitted[name]))
    ratios = torch.cat([(honest[name] / fitted[name]).sqrt() for name in honest if name.endswith("_var")])
    assert 0.001 < (ratios - 1).abs().max() / short().clients_per_round < 0.0101


def test_pgd_stays_in_its_ball():
    assert attacked("attack=pgd", "attack_options.radius=0.01")[1].update().norm() == pytest.approx(0.01, rel=1e-2)


def test_replacement_scales_by_the_share_of_the_mean_and_spares_the_statistics():
    plain, scaled = attacked()[1], attacked("attack=replacement", "server_step=0.5")[1]
    assert torch.allclose(scaled.update(), 8 * plain.update(), atol=1e-5)
    assert torch.equal(*(turn.network.state()["stem.1.running_var"] for turn in (plain, scaled)))


def test_neurotoxin_leaves_its_share_of_the_weights_alone():
    _, turn = attacked("attack=neurotoxin", "attack_options.share=0.2", "training.weight_decay=0")
    assert float((turn.update() == 0).double().mean()) == pytest.approx(0.2, abs=0.02)


def test_chameleons_second_stage_moves_the_last_layer_alone():
    environment, turn = attacked("attack=chameleon")
    before = turn.network.state()
    environment.attack.descend(replace(turn, broadcast=before), parameters=turn.network.model.classifier.parameters())
    moved = {name for name, tensor in turn.network.model.named_parameters() if not torch.equal(tensor, before[name])}
    assert moved == {"classifier.weight", "classifier.bias"}


def test_the_contrastive_loss_counts_the_target_twice_and_a_lone_sample_not_at_all():
    loss = contrastive_loss(torch.ones(5, 2), torch.tensor([0, 0, 1, 1, 2]), target=0)
    assert float(loss) == pytest.approx((2 + 2 + 1 + 1 + 0) * math.log(4) / 5, rel=1e-4)


def test_dba_tests_the_union_of_the_pieces_that_were_trained():
    attack, blank = Environment(short("attack=dba", "attackers=3", "defence=none")).attack, torch.zeros(1, 1, 16, 16)
    pieces = [attack.backdoor(slot).trigger(blank) for slot in range(3)]
    assert [piece.sum() for piece in pieces] == [3] * 3
    assert torch.equal(attack.goals()[0].trigger(blank), sum(pieces))


def test_nba_attackers_have_their_own_targets():
    assert [goal.target for goal in Environment(short("attack=nba", "attackers=3", "defence=none")).attack.goals()] == [
        0,
        1,
        2,
    ]


@pytest.mark.parametrize(("attack", "shared"), [("uniform", True), ("vanilla", False)])
def test_uniform_attackers_share_their_images(attack, shared):
    environment = Environment(short(f"attack={attack}", "attackers=2", "defence=none"))
    assert torch.equal(environment.attackers_images(0).inputs, environment.attackers_images(1).inputs) == shared


@pytest.mark.parametrize("attack", ["a3fl", "mirage"])
def test_a_learned_trigger_changes_and_is_kept(attack):
    environment, _ = attacked(f"attack={attack}")
    assert (environment.attack.memory["pattern"] != 0.5).any()


def poisoned(attack, *settings):
    """The attacker's own labels, and the labels and goal that it trains on."""
    environment, turn = attacked(f"attack={attack}", "trigger=patch", "target=1", *settings)
    goal = environment.attack.backdoor(0)
    return environment.attack.own_data(turn), environment.attack.poisoned_shard(turn, goal), goal


def test_a_source_specific_attack_relabels_one_class_and_covers_with_the_others():
    (_, own), data, goal = poisoned("source-specific", "attack_options.source=4")
    added = data.labels[: -len(own)]
    assert (added[: len(added) // 2] == 1).all() and 4 not in added and len(set(added.tolist())) > 5
    assert goal.wanted(torch.tensor([4, 5])).tolist() == [1, 5]


def test_an_all_to_all_attack_sends_each_class_to_the_next():
    (_, own), data, _ = poisoned("all-to-all")
    assert torch.equal(data.labels[:60], (own[:60] + 1) % 10) and torch.equal(data.labels[60:], own[60:])


def test_a_clean_label_attack_stays_near_images_of_the_target_class():
    (images, own), data, goal = poisoned("clean-label")
    first = goal.trigger(images[own == 1][:1])
    assert (data.labels[:60] == 1).all() and 0 < (data.inputs[:1] - first).abs().max() <= 16 / 255 + 1e-6


def test_dpot_fits_a_few_pixels_that_raise_the_target_in_the_broadcast():
    environment, turn = attacked("attack=dpot", "target=1", "attack_options.pixels=9")
    environment.network.load(turn.broadcast)
    images = environment.test.batch()[0]
    triggered = environment.attack.backdoor(0).trigger(images)
    before, after = (environment.network.logits(batch).log_softmax(1)[:, 1].mean() for batch in (images, triggered))
    assert 0 < (triggered != images).any(dim=0).sum() <= 9 and after > before
