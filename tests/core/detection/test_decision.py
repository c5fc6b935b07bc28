"""The decision, on log scores made up for the purpose."""

import random

import pytest

from coward.detection.decision import Model, Scored, decide
from coward.detection.parameters import Parameters

SCALES = Parameters().least_scales


class Federation:
    """Honest log scores lie `noise` scales around a location that drifts."""

    def __init__(self, sites=5, each_round=None, *, noise=0.3, budget=0.02):
        self.names, self.each_round = [f"site-{number}" for number in range(sites)], each_round or sites
        self.parameters, self.model, self.noise = Parameters(budget=budget), Model(), noise
        self.chance, self.summed, self.drift = random.Random(0), {}, 0.0

    def round(self, raised=None, excluded=()):
        """`raised` gives some sites, which then take part, more scales in some signals. Returns who was flagged."""
        raised = raised or {}
        others = self.chance.sample([name for name in self.names if name not in raised], self.each_round - len(raised))
        self.drift += self.chance.gauss(0, 0.2)
        scored = {}
        for name in sorted([*raised, *others]):
            self.summed[name] = 0.88 * self.summed.get(name, 0) + 1
            z_scores = {
                signal: self.chance.gauss(0, self.noise) + raised.get(name, {}).get(signal, 0) for signal in SCALES
            }
            scored[name] = Scored(
                {signal: (self.drift + z) * SCALES[signal] for signal, z in z_scores.items()}, self.summed[name]
            )
        self.findings, self.model = decide(self.parameters, self.model, scored, excluded)
        return {name for name, finding in self.findings.items() if finding.flagged}

    def settled(self, raised=None, rounds=12):
        assert [self.round(raised) for _ in range(rounds)] == [set()] * rounds
        return self


@pytest.mark.parametrize("budget", [0.02, 0.1])
@pytest.mark.parametrize(("sites", "each_round"), [(3, 3), (5, 5), (20, 20), (100, 10)])
def test_the_whole_decision_keeps_to_its_budget(sites, each_round, budget):
    federation = Federation(sites, each_round, noise=1, budget=budget)
    rounds = 6000 // each_round
    assert 0 < sum(len(federation.round()) for _ in range(rounds)) <= budget * rounds * each_round


def test_the_scale_widens_for_a_large_federation_whose_sites_differ_more():
    federation = Federation(100, 10, noise=2)
    assert sum(len(federation.round()) for _ in range(300)) <= 0.05 * 3000


def test_a_short_sum_needs_more_evidence_than_a_long_one():
    federation, poisoner = Federation(noise=0.01), {"site-0": {"contribution": 3.2}}
    assert [federation.round(poisoner) for _ in range(4)] == [set()] * 2 + [{"site-0"}] * 2
    assert federation.findings["site-0"].named


def test_a_backdoor_that_is_learned_in_three_rounds_is_named_before_its_evidence_fades():
    federation = Federation(noise=0.05)
    flagged = [federation.round({"site-0": {"contribution": scales}}) for scales in (3.7, 3.6)]
    assert flagged == [set(), {"site-0"}] and federation.findings["site-0"].named


def test_among_three_sites_one_with_skewed_classes_neither_hides_a_poisoner_nor_takes_its_place():
    federation = Federation(3, noise=0.01).settled()
    rounds = [{"site-0": {"contribution": one}, "site-1": {"contribution": 2.5}} for one in (5, 3.5)]
    rounds.append({"site-0": {"contribution": 5.5}, "site-1": {"contribution": 4.5}})
    assert [federation.round(raised) for raised in rounds] == [{"site-0"}] * 3


def test_one_extreme_contribution_neither_hides_a_second_poisoner_nor_frames_an_honest_site():
    def flagged(first, second):
        raised = {"site-0": {"contribution": first}, "site-1": {"contribution": second}}
        return Federation(noise=0.01).settled().round(raised)

    assert (flagged(12, 4), flagged(-12, 2.5)) == ({"site-0", "site-1"}, set())


def test_between_two_sites_it_takes_more_to_flag_one():
    def flagged(sites, scales):
        return Federation(sites, noise=0.05).settled(rounds=25).round({"site-0": {"collision": scales}})

    assert (flagged(5, 4), flagged(2, 4), flagged(2, 6)) == ({"site-0"}, set(), {"site-0"})


def test_a_site_whose_classes_always_pull_a_little_against_its_peers_stays_in():
    Federation(noise=0.05).settled({"site-0": {"opposition": 2.6}}, 30)


@pytest.mark.parametrize("signal", ["collision", "direction"])
def test_a_sum_and_an_update_that_are_both_just_short_flag_together_and_name_nobody(signal):
    def found(raised):
        federation = Federation(noise=0.01).settled(rounds=20)
        federation.round({"site-0": raised})
        return federation.findings["site-0"].above, federation.findings["site-0"].named

    assert found({"contribution": 2.5, signal: 2.5}) == (["combined"], False)
    assert found({"contribution": 2.9}) == found({signal: 2.9}) == ([], False)


def test_a_named_site_stays_out_until_it_is_ordinary_and_then_returns_by_itself():
    federation = Federation(noise=0.05).settled()
    flagged = [federation.round({"site-0": {"contribution": scales}}) for scales in (6, 2.6, 1.4, 0, 2.2)]
    assert flagged == [{"site-0"}] * 3 + [set()] * 2


def test_two_named_sites_do_not_raise_the_location_that_each_must_come_back_to():
    federation = Federation(noise=0.01).settled()
    assert len(federation.round({name: {"contribution": 6} for name in ("site-0", "site-1")})) == 2
    raised = {"site-0": {"contribution": 3}, "site-1": {"contribution": 1.6}, "site-2": {"contribution": 1.4}}
    assert federation.round(raised) == {"site-0", "site-1"}


def test_a_site_that_has_just_come_back_is_named_on_less_evidence_and_later_as_any_other():
    def flagged(quiet_rounds):
        federation = Federation(noise=0.01).settled()
        assert federation.round({"site-0": {"contribution": 6}}) == {"site-0"}
        return federation.settled(rounds=quiet_rounds).round({"site-0": {"contribution": 2.8}})

    assert (flagged(1), flagged(15)) == ({"site-0"}, set())


def test_being_named_again_and_again_does_not_hide_a_collision():
    federation = Federation(noise=0.01).settled()
    for _ in range(3):
        assert federation.round({"site-0": {"contribution": 6}}) == {"site-0"}
        federation.settled(rounds=2)
    assert federation.round({"site-0": {"collision": 12}}) == {"site-0"}


def test_an_unusual_scanner_returns_though_the_model_has_forgotten_its_images():
    federation = Federation().settled()
    assert federation.round({"site-0": {"contribution": 6}}) == {"site-0"}
    assert federation.round({"site-0": {"contribution": 3, "collision": 14}}) == {"site-0"}
    relearning = [federation.round({"site-0": {"collision": scales, "direction": 4}}) for scales in (14, 14, 11, 9)]
    assert relearning == [set()] * 4
    federation.settled({"site-0": {"collision": 8, "direction": 4}})


def test_a_permanent_site_may_always_lie_apart_and_one_among_a_hundred_may_not():
    odd = {"site-0": {"collision": 6, "direction": 5}}
    Federation().settled(odd, 30)
    crowd = Federation(100, 10)
    assert [crowd.round(odd) for _ in range(12)][6:] == [{"site-0"}] * 6


def test_a_sudden_collision_is_flagged_at_once_and_names_the_site_if_it_lasts():
    federation, named = Federation().settled(), []
    for _ in range(4):
        assert federation.round({"site-0": {"collision": 9}}) == {"site-0"}
        named.append(federation.findings["site-0"].named)
    assert named[:2] == [False, False] and named[3]
    assert federation.round() == set()


def test_faint_evidence_adds_up_in_the_record():
    crowd = Federation(100, 10, noise=0.1).settled()
    flagged = [crowd.round({"site-0": {"collision": 2.5}}) for _ in range(5)]
    assert (flagged[0], flagged[-1], crowd.findings["site-0"].above) == (set(), {"site-0"}, ["record"])


@pytest.mark.parametrize(("sites", "each_round"), [(2, 2), (5, 5), (100, 10)])
def test_a_change_that_every_site_shares_flags_nobody(sites, each_round):
    federation = Federation(sites, each_round).settled()
    federation.drift += 15
    federation.settled()


def test_a_site_that_ignores_a_new_recipe_cannot_shut_out_those_that_follow_it():
    federation = Federation().settled()
    federation.settled({name: {"collision": 15} for name in federation.names[1:]})


def test_signals_that_each_flag_another_site_never_shut_out_most():
    federation = Federation().settled()
    raised = {"site-0": {"collision": 9}, "site-1": {"direction": 7}, "site-2": {"opposition": 5}}
    assert federation.round(raised) == {"site-0", "site-1"} and federation.findings["site-2"].spared


def test_attackers_who_fill_a_round_of_a_large_federation_do_not_move_its_location():
    crowd = Federation(100, 10).settled()
    attackers = {name: {"collision": 7} for name in crowd.names[:7]}
    assert [crowd.round(attackers) for _ in range(30)] == [set(attackers)] * 30


def test_an_excluded_site_is_judged_and_moves_no_baseline():
    calm, wild = Federation().settled(), Federation().settled()
    calm.round({"site-0": {}}, excluded=["site-0"])
    assert wild.round({"site-0": {"collision": 50}}, excluded=["site-0"]) == {"site-0"}
    assert wild.model.baselines == calm.model.baselines
