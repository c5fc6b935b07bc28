"""The default defence's decision, on scores made up for the purpose."""

import json
import math
import random

import pytest

from coward import Coward
from coward.defence import Doubt
from rig import tasks

SITES = [f"site-{number}" for number in range(10)]


class Federation:
    def __init__(self):
        self.state, self.chance = tasks.small().state_dict(), random.Random(0)
        self.guard = self.restarted()
        self.blank = self.guard.score("", self.guard.plant(self.state))

    def restarted(self):
        return Coward(tasks.small(), input_shape=(1, 8, 8), num_classes=10, key=bytes(16), device="cpu")

    def round(self, odd=None, sites=SITES):
        """`odd` gives some sites a collision, a direction and a norm. Returns who was flagged, and by what."""
        self.blank = self.guard.score("", self.guard.plant(self.state))
        evidence = []
        for site in sites:
            usual = self.chance.uniform(0.08, 0.12), self.chance.uniform(0.98, 1.02), 1.0
            collision, direction, norm = (odd or {}).get(site, usual)
            scores = {"collision": collision, "direction": direction}
            evidence.append(self.blank | {"name": site, "scores": scores, "norm": norm})
        self.verdicts = self.guard.decide(json.loads(json.dumps(evidence)))
        return {
            site: [name for name, limit in verdict.thresholds.items() if verdict.scores[name] > limit]
            for site, verdict in self.verdicts.items()
            if verdict.flagged
        }

    def calibrated(self, odd=None):
        assert [self.round(odd) for _ in range(6)] == [{}] * 6
        assert self.verdicts[SITES[0]].calibrated
        return self


@pytest.fixture
def federation():
    return Federation()


def test_faint_evidence_adds_up_and_a_site_that_behaves_is_let_back_in(federation):
    faint = {"site-0": (0.24, 1.1, 1.0)}
    federation.calibrated()
    assert [federation.round(faint) for _ in range(3)] == [{}, *[{"site-0": ["record"]}] * 2]
    assert federation.round() == {}


def test_what_a_permanent_site_showed_from_the_start_does_not_add_up(federation):
    habit = {"site-0": (0.24, 1.1, 1.0)}
    federation.calibrated(habit)
    assert [federation.round(habit) for _ in range(5)] == [{}] * 5


def test_the_record_survives_a_restart(federation):
    faint = {"site-0": (0.24, 1.1, 1.0)}
    federation.calibrated().round(faint)
    saved, federation.guard = federation.guard.state_dict(), federation.restarted()
    federation.guard.load_state_dict(saved)
    assert federation.round(faint) == {"site-0": ["record"]}


def test_a_majority_that_one_signal_catches_cannot_walk_up_the_other(federation):
    federation.calibrated()
    for step in range(20):
        assert len(federation.round(dict.fromkeys(SITES[:7], (2.0, 1.05 + 0.02 * step, 1.0)))) == 7
    assert federation.verdicts["site-0"].thresholds["direction"] < 1.2


def test_a_site_that_was_always_large_may_lose_more_of_the_watermark_than_one_that_turns_large(federation):
    federation.calibrated({"site-0": (0.6, 1.0, 3.0)})
    assert list(federation.round(dict.fromkeys(SITES[:2], (0.85, 1.0, 3.0)))) == ["site-1"]


@pytest.mark.parametrize(("count", "collision", "flagged"), [(10, 0.39, SITES[:2]), (6, 0.68, SITES[1:2])])
def test_only_among_few_sites_does_a_sudden_large_update_excuse_collision(federation, count, collision, flagged):
    odd = {"site-0": (collision, 1.0, 3.0), "site-1": (collision, 1.0, 1.0)}
    assert list(federation.calibrated().round(odd, SITES[:count])) == flagged


def test_three_narrow_passers_do_not_lift_the_threshold_for_one_another(federation):
    honest = {site: (0.03 * number, 1.0, 1.0) for number, site in enumerate(SITES[3:])}
    assert list(federation.calibrated().round(honest | dict.fromkeys(SITES[:3], (0.38, 1.0, 1.0)))) == SITES[:3]


def test_a_large_site_gets_no_allowance_that_it_never_needed(federation):
    federation.calibrated({"site-0": (0.1, 1.0, 3.0)})
    assert list(federation.round({"site-0": (1.1, 1.0, 3.0)})) == ["site-0"]


def test_an_untouched_model_is_reported_and_teaches_nothing(federation):
    federation.calibrated().round()
    before = federation.verdicts["site-9"].thresholds
    federation.round(sites=SITES[7:])
    without_them = federation.verdicts["site-9"].thresholds
    for _ in range(10):
        assert federation.round(dict.fromkeys(SITES[:7], (0.0, 1.0, 0.0))) == {}
    assert federation.verdicts["site-0"].reason == "the model came back untouched"
    assert federation.verdicts["site-9"].thresholds["direction"] == pytest.approx(before["direction"], rel=0.03)
    assert federation.verdicts["site-9"].thresholds == pytest.approx(without_them, rel=0.15)


def test_calibration_ends_by_naming_the_early_update_that_it_would_now_flag(federation):
    doubts = []
    for number in range(1, 8):
        assert federation.round({"site-3": (0.47, 1.0, 1.0)} if number == 2 else None) == {}
        doubts.append(federation.guard.doubts)
    assert doubts == [[], [], [], [], [Doubt(rounds_ago=3, site="site-3")], [], []]


def test_two_sites_are_told_that_thresholds_are_unreliable(federation):
    federation.round(sites=SITES[:2])
    assert "fewer than 3 sites" in federation.verdicts["site-0"].reason


@pytest.mark.parametrize("norm", [1e-300, 1e300])
def test_an_extreme_norm_leaves_every_score_finite(federation, norm):
    for _ in range(7):
        federation.round({"site-0": (0.1, 1.0, norm)})
        assert all(math.isfinite(score) for item in federation.verdicts.values() for score in item.scores.values())


@pytest.mark.parametrize("signal", ["collision", "direction", "record"])
def test_an_ablation_leaves_out_that_signal_alone(signal):
    guard = Coward(tasks.small(), input_shape=(1, 8, 8), num_classes=10, key=bytes(16), without=signal)
    broadcast = guard.plant(tasks.small().state_dict())
    states = {site: broadcast | {"4.weight": broadcast["4.weight"].roll(turn + 1)} for turn, site in enumerate("abcd")}
    assert guard.inspect(states)["a"].scores.keys() == {"collision", "direction", "record"} - {signal}


@pytest.mark.parametrize(("count", "flagged"), [(10, ["site-0"]), (6, [])])
def test_a_small_federation_bears_more_collision(federation, count, flagged):
    assert list(federation.calibrated().round({"site-0": (0.45, 1.0, 1.0)}, SITES[:count])) == flagged
