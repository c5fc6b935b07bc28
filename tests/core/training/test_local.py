"""Holding data out, and training at one site for as long as that helps."""

import random

import pytest
import torch

from coward import InputError
from coward.data import Examples
from coward.data.hold_out import hold_out
from coward.io.wording import interval
from coward.recipe import Recipe
from coward.tasks import load_task
from coward.training import train
from coward.training.local import LocalTraining
from rig.clinics import patients, reversed_labels, saved


@pytest.fixture
def task(tmp_path):
    return load_task("table", sample=saved(tmp_path / "sample.csv", patients(99)))


@pytest.fixture
def read(task, tmp_path):
    return lambda rows: task.read(saved(tmp_path / "site.csv", rows))


def test_the_same_rows_are_held_out_in_any_order_and_nearly_so_in_a_longer_file(read):
    def held(rows):
        kept, aside = hold_out(read(rows), 0.25)
        assert len(kept) + len(aside) == len(rows)
        assert (aside.labels.bincount() - read(rows).examples.labels.bincount() / 4).abs().max() <= 0.5
        return set(map(tuple, aside.inputs.tolist()))

    rows = patients(0)
    assert held(random.Random(0).sample(rows, len(rows))) == held(rows)
    assert len(held(rows) - held(rows + patients(1, 24))) <= 4


def test_a_classs_only_example_is_trained_on_and_too_small_a_share_is_refused(read):
    rows = [row | {"label": "ill" if place else "well"} for place, row in enumerate(patients(0, 20))]
    assert hold_out(read(rows), 0.9)[0].labels.tolist().count(1) == 1
    with pytest.raises(InputError, match="sets none aside"):
        hold_out(read(rows), 0.01)


@pytest.mark.parametrize(("held_out", "adapts"), [(patients(2), False), (reversed_labels(patients(2)), True)])
def test_held_out_rows_choose_how_far_down_to_not_at_all(task, read, held_out, adapts):
    network, recipe = task.network("cpu"), Recipe(epochs=10)
    train(network, read(patients(0)).examples, recipe, rate=0.03)
    start, data = network.shared(), read(reversed_labels(patients(1))).examples
    local = LocalTraining(network=network, data=data, held_out=read(held_out).examples, recipe=recipe, rounds=2)
    found = local.run("adapting", keeps_start=True)
    assert bool(found.epochs) == adapts and found.figures.metrics["accuracy"] > 0.8
    assert all(tensor.equal(start[name]) for name, tensor in network.shared().items()) != adapts


def test_no_row_measures_a_choice_in_which_it_had_a_say(task, read):
    """Each of the two rows would choose the model that is right on it, and wrong on the other."""
    network, recipe, row = task.network("cpu"), Recipe(epochs=10), patients(0)[0] | {"age": 80, "pressure": 170}
    train(network, read(patients(0)).examples, recipe, rate=0.03)
    data, held_out = read(reversed_labels(patients(1))).examples, read([row, *reversed_labels([row])]).examples
    local = LocalTraining(network=network, data=data, held_out=held_out, recipe=recipe, rounds=2)
    assert local.run("adapting", keeps_start=True).figures.metrics["accuracy"] == 0


def test_a_small_site_takes_smaller_batches(task):
    network, steps = task.network("cpu"), []
    network.model.register_forward_pre_hook(lambda _, inputs: steps.append(len(inputs[0])))
    for count in (10, 60, 640):
        data = Examples(torch.zeros(count, 5), torch.arange(count) % 2)
        train(network, data, Recipe(epochs=1, fewest_batches=4), rate=0.01)
    assert steps == [5] * 2 + [15] * 4 + [64] * 10


def test_the_interval_is_wilsons():
    from scipy.stats import binomtest

    for right in (0, 31, 40):
        assert interval(right / 40, 40) == pytest.approx(binomtest(right, 40).proportion_ci(method="wilson"), abs=1e-4)
