"""A worked example for each rival defence, small enough to check by hand."""

import json

import pytest
import torch
from torch import nn

from coward.defence import Defence
from coward.defence.registry import DEFENCES, build_method
from coward.network import Network
from rig import tasks
from rig.federation import nudge

KEY = bytes(range(32))
RIVALS = [name for name in DEFENCES if name not in ("coward", "coward-paper", "none")]


def make(name, model, shape, classes, **options):
    network = Network(model, input_shape=shape, num_classes=classes, device="cpu")
    return Defence(network.schema, build_method(name, network, KEY, options))


class Linear:
    """A model that is one matrix. An update is the change to it, row by row."""

    def __init__(self, name, start=(0.0, 0.0), classes=2, **options):
        self.start = torch.tensor(start).view(classes, -1)
        model = nn.Sequential(nn.Flatten(), nn.Linear(self.start.shape[1], classes, bias=False))
        self.defence = make(name, model, (1, 1, self.start.shape[1]), classes, **options)

    def round(self, *updates):
        self.defence.plant({"1.weight": self.start})
        moved = (self.start + torch.as_tensor(update).view_as(self.start) for update in updates)
        states = {f"{number:02}": {"1.weight": weight} for number, weight in enumerate(moved)}
        self.verdicts = self.defence.inspect(states)
        self.flagged = [int(name) for name, verdict in self.verdicts.items() if verdict.flagged]
        self.scores = [next(iter(verdict.scores.values()), None) for verdict in self.verdicts.values()]
        self.change = (self.defence.aggregate(states, self.verdicts)["1.weight"] - self.start).flatten().tolist()
        return self


def test_median_averages_the_middle_two():
    assert Linear("median").round([1, 8], [2, -50], [4, 6], [100, 7]).change == [3, 6.5]


def test_trimmed_mean_drops_a_fifth_at_each_end():
    assert Linear("trimmed-mean").round([-90, 1], [1, 1], [2, 1], [6, 1], [90, 1]).change == [3, 1]


@pytest.mark.parametrize(("options", "mean"), [({"bound": 1.0}, [1.6 / 3, 0.6]), ({}, [2.2 / 3, 1.2])])
def test_norm_clipping_scales_the_long_updates(options, mean):
    assert Linear("norm-clipping", **options).round([1, 0], [0, 2], [30, 40]).change == pytest.approx(mean)


def test_rfa_takes_three_weiszfeld_steps():
    # Weights 1, 1/2 and 1/10 give 1.875. Weights by distance from there give 1.983, and then 1.9997.
    assert Linear("rfa").round([1, 0], [2, 0], [10, 0]).change == pytest.approx([1.9997, 0], abs=1e-4)


def test_multikrum_sums_the_nearest_squared_distances():
    found = Linear("multikrum").round([0, 0], [1, 0], [2, 0], [4, 0], [10, 0])
    assert (found.scores, found.flagged, found.change) == ([5, 2, 5, 13, 100], [4], [1.75, 0])


def test_foolsgold_finds_sites_whose_summed_updates_agree():
    defence = Linear("foolsgold", start=[0.0] * 4)
    assert defence.round([1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]).flagged == []
    found = defence.round([1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0])
    assert (found.flagged, found.change) == ([2, 3], [0.5, 0.5, 0, 0])


def test_rflbat_aggregates_the_loose_cluster_and_not_the_first_sites():
    colluders = [[10 + number / 10, 10 - number / 10] for number in range(4)]
    honest = [[1, 0], [-1, 0], [0, 1], [0, -1], [0.5, 0.5], [-0.5, -0.5]]
    found = Linear("rflbat").round(*colluders, *honest)
    assert (found.flagged, found.change) == ([0, 1, 2, 3], [0, 0])


def test_deepsight_drops_a_cluster_that_trained_one_class():
    honest = [torch.tensor([1.0] * 6 + [0.1] * 4).repeat_interleave(2) + 0.01 * torch.randn(20) for _ in range(6)]
    narrow = [torch.tensor([0.0] * 18 + [3.0, 3.0]) + 0.01 * torch.randn(20) for _ in range(3)]
    found = Linear("deepsight", start=[0.0] * 20, classes=10).round(*honest, *narrow)
    assert (found.flagged, found.scores) == ([6, 7, 8], [1] * 6 + [6] * 3)


def test_flame_keeps_the_majority_clips_to_the_median_of_all_and_adds_noise():
    updates = [[1, 0], [1, 0], [4, 0], [0, 2], [0, -9]]
    found = Linear("flame", start=(1.0, 0.0), noise=0).round(*updates)
    assert (found.flagged, found.change) == ([3, 4], pytest.approx([4 / 3, 0]))
    noisy = Linear("flame", start=[1.0] * 2000, noise=0.01).round(*[[0.0] * 1999 + [5.0]] * 3)
    assert torch.tensor(noisy.change[:-1]).std() == pytest.approx(0.01 * 5, rel=0.1)


def test_alignins_flags_an_update_against_the_majoritys_signs():
    # Cosines and sign agreements are (1, 1, 1, 1, -1) and (1, 1, 1, 1, 0): the last lies 2.5 deviations out.
    found = Linear("alignins", start=(1.0, 0.0)).round([1, 0], [2, 0], [2, 0], [7, 0], [-1, 0])
    assert (found.flagged, found.scores[4], found.change) == ([4], pytest.approx(2.5), [1.75, 0])


@pytest.mark.parametrize(("scale", "flagged"), [(5.0, ["c"]), (1.01, [])])
def test_mars_flags_the_cluster_with_more_energy_if_it_is_far_enough(scale, flagged):
    model = nn.Sequential(nn.Conv2d(1, 2, 1, bias=False), nn.BatchNorm2d(2), nn.Flatten())
    defence = make("mars", model, (1, 1, 1), 2)
    state = defence.plant(model.state_dict() | {"0.weight": torch.tensor([2.0, 1.0]).view(2, 1, 1, 1)})
    verdicts = defence.inspect({"a": state, "b": state, "c": state | {"1.weight": torch.tensor([scale, 1.0])}})
    assert [verdict.scores["energy"] for verdict in verdicts.values()] == pytest.approx([2, 2, 2 * scale], rel=1e-4)
    assert [name for name, verdict in verdicts.items() if verdict.flagged] == flagged


def test_indicator_flags_the_site_that_keeps_a_label_and_names_it():
    model = tasks.small()
    defence = make("indicator", model, (1, 8, 8), 10, images=40, passes=60, rate=0.02)
    broadcast = defence.plant(model.state_dict())
    forgetful = broadcast | {"4.weight": -broadcast["4.weight"]}
    keeping = forgetful | {"4.bias": 100 * torch.eye(10)[3]}
    verdicts = defence.inspect({"forgetful": forgetful, "keeping": keeping})
    assert defence.watermark_strength > 0.9
    assert [(verdict.flagged, verdict.suspected_class) for verdict in verdicts.values()] == [(False, None), (True, 3)]


@pytest.mark.parametrize("name", RIVALS)
@pytest.mark.parametrize("sizes", [[0.1], [0] * 4, [0.1, 0.1, 0.1, 1e30], [0.1] * 5])
def test_few_equal_or_huge_updates_get_verdicts_and_a_finite_model(name, sizes):
    model = tasks.small()
    defence = make(name, model, (1, 8, 8), 10, **({"images": 20, "passes": 1} if name == "indicator" else {}))
    broadcast = defence.plant(model.state_dict())
    states = {
        str(number): broadcast | {"4.weight": broadcast["4.weight"] + size * torch.randn(10, 512)}
        for number, size in enumerate(sizes)
    }
    verdicts = defence.decide(json.loads(json.dumps([defence.score(*item) for item in states.items()])))
    assert verdicts.keys() == states.keys()
    assert all(tensor.isfinite().all() for tensor in defence.aggregate(states, verdicts).values())


def test_a_real_server_runs_a_rival(federation):
    rig = federation(defence="multikrum", rounds=1, clients_per_round=5, defence_options__multikrum__attackers=1)
    for name, amount in zip("abcde", (0.01, 0.02, 0.03, 0.04, 0.5), strict=True):
        rig.site(name, nudge(amount))
    rig.serve()
    assert rig.outcomes(1) == dict.fromkeys("abcd", "accepted") | {"e": "flagged"}
