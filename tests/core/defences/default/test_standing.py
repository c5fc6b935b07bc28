"""From scores to evidence, and from evidence to a site's standing, on numbers made up for the purpose."""

from dataclasses import replace

import pytest

from coward.defences.coward import calibration, standing
from coward.defences.coward.config import Config
from coward.defences.coward.history import History, Site
from coward.defences.coward.signals import collision, target
from coward.defences.coward.sketches import Summed
from coward.defences.coward.standing import Standing

CONFIG = Config()
IN, FLAGGED, WITHDRAWN, TRUSTED = Standing


def path(evidence, start=IN, config=CONFIG):
    """Of one site among five, round by round."""
    found = [start]
    for amount in evidence:
        found.append(standing.decide({"a": found[-1]}, {} if amount is None else {"a": amount}, (), 5, config)["a"])
    return found[1:]


def test_one_high_score_leaves_an_update_out_and_a_second_withdraws_the_site():
    assert path([0.99, 1.2, 0.3, 1.2, 1.2]) == [IN, FLAGGED, IN, FLAGGED, WITHDRAWN]


def test_a_site_that_is_out_comes_back_only_once_it_is_well_under_the_threshold():
    assert path([0.8, 0.8, 0.7], FLAGGED) == [FLAGGED, FLAGGED, IN]
    assert path([0.7, 0.55, 0.45, 0.9], WITHDRAWN) == [WITHDRAWN, WITHDRAWN, IN, IN]
    assert path([0.9], WITHDRAWN, Config(without=["probation"])) == [IN]


def test_a_site_keeps_its_standing_without_evidence_and_a_trusted_one_whatever_the_evidence():
    assert path([None], WITHDRAWN) == [WITHDRAWN] and path([9, 9], TRUSTED) == [TRUSTED, TRUSTED]


def test_most_sites_are_never_out_and_an_excluded_one_takes_nobodys_place():
    evidence = {"a": 2, "b": 4, "c": 3, "d": 0, "e": 0}
    before = dict.fromkeys(evidence, IN)
    assert [*standing.decide(before, evidence, (), 5, CONFIG).values()] == [IN, FLAGGED, FLAGGED, IN, IN]
    assert [*standing.decide(before, evidence, "b", 4, CONFIG).values()] == [IN, FLAGGED, FLAGGED, IN, IN]


def shares(signal, scores, *, count=100, config=CONFIG, peers=None, sites=(), **history):
    """The scores are in the signal's thresholds."""
    scores = {str(number): score * CONFIG.thresholds[signal.name] for number, score in enumerate(scores)}
    known = dict.fromkeys(scores, Site()) | dict(sites)
    past = History(sites=known, sums=dict.fromkeys(scores, Summed(count=count)), present=len(scores))
    found, levels = calibration.shares(signal, scores, peers or scores, replace(past, **history), config)
    return [round(share, 2) for share in found.values()], levels


def test_a_share_is_the_distance_from_the_peers_median_in_thresholds():
    assert shares(target.SIGNAL, [7, 5, 5, 5.4, -90])[0] == [2, -0.2, -0.2, 0.4, -95.2]


def test_it_takes_more_in_a_sites_first_round_between_two_sites_and_under_a_smaller_budget():
    assert (shares(target.SIGNAL, [3, 0, 0], count=1)[0][0], shares(target.SIGNAL, [3, 0])[0][0]) == (1, 2)
    lower, higher = (shares(target.SIGNAL, [3, 0, 0], config=Config(budget=budget))[0][0] for budget in (0.002, 0.2))
    assert lower < 3 < higher


def test_honest_scores_that_rise_as_the_model_settles_do_not_let_a_site_back_in():
    _, levels = shares(target.SIGNAL, [2, 0, 0])
    for was, share in ((WITHDRAWN, 2), (IN, 0.2)):
        site = Site(standing=was, levels={"target": levels["0"]})
        assert shares(target.SIGNAL, [2, 1.8, 1.8], sites={"0": site})[0][0] == share


def test_a_permanent_site_may_always_collide_more_and_only_a_sudden_rise_counts():
    found, site = [], Site()
    for score in (3, 3, 4.5, 4.5):
        now, levels = shares(collision.SIGNAL, [score, 0, 0], sites={"0": site})
        found, site = [*found, now[0]], Site(levels={"collision": levels["0"]})
    assert found == [0, 0, 1.5, 0]


@pytest.mark.parametrize(("scores", "above"), [([1] * 7 + [0] * 3, 7), ([5] * 10, 0), ([0.2] * 3 + [0] * 7, 0)])
def test_in_a_crowd_seven_attackers_of_ten_stand_out_and_a_change_that_all_share_does_not(scores, above):
    found, _ = shares(collision.SIGNAL, scores, in_a_crowd=True, recent={"collision": [0.0] * 50})
    assert sum(share > 1 for share in found) == above


def test_raised_signals_add_up_and_a_low_one_hides_nothing():
    assert calibration.evidence([0.6, 0.6, -5], CONFIG) == 1.2
