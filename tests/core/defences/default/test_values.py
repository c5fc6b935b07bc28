"""Four made-up hospitals with two classes, trained for real."""

import pytest
import torch

from coward.columns import Column
from coward.data import Examples
from coward.defence import Defence
from coward.defence.registry import build_method
from coward.inputs.tables import Table
from coward.network import Network
from coward.recipe import Recipe
from coward.tasks.models.table import TableNetwork
from coward.training import train

COLUMNS = [Column(f"test {number}") for number in range(8)]


def patients(count=200, shift=0.0):
    rows = torch.randn(count, len(COLUMNS))
    return Examples(rows, (rows[:, :4].sum(dim=1) + shift + torch.randn(count) > 0).long())


def flags(sites, prior="site"):
    network = Network(TableNetwork(COLUMNS, 2), kind=Table(COLUMNS, "label"), device="cpu")
    defence, state = Defence(network.schema, build_method("coward", network, bytes(16), {})), network.state()
    counts = dict.fromkeys(sites, 0)
    for _ in range(16):
        broadcast, states = defence.plant(state), {}
        for name, data in sites.items():
            network.load(broadcast)
            train(network, data, Recipe(class_prior=prior), rate=0.03)
            states[name] = network.state()
        verdicts = defence.inspect(states)
        state = defence.aggregate(states, verdicts)
        counts = {name: count + verdicts[name].flagged for name, count in counts.items()}
    return counts, verdicts


@pytest.mark.parametrize(("prior", "written"), [("site", -4), ("none", -2)])
def test_a_hospital_of_ill_patients_that_writes_0_for_a_test_that_it_lacks_stays_in(prior, written):
    sites = {name: patients() for name in "abc"} | {"odd": patients(100, shift=3.5)}
    sites["odd"].inputs[:, 7] = written
    assert sum(flags(sites, prior)[0].values()) == 0


def test_the_only_hospital_that_runs_two_telling_tests_stays_in():
    sites = {name: patients() for name in "abcd"}
    for name in "abc":
        sites[name].inputs[:, :2] = torch.nan
    assert sum(flags(sites)[0].values()) == 0


def test_a_hospital_that_ties_two_rare_values_to_a_class_is_withdrawn():
    sites = {name: patients() for name in "abcx"}
    sites["x"].inputs[:60, 5:7], sites["x"].labels[:60] = 2.8, 0
    counts, verdicts = flags(sites)
    assert counts.pop("x") >= 8 and not any(counts.values())
    assert verdicts["x"].flagged and verdicts["x"].suspected_class == 0
