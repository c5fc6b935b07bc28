import math
import random

import pytest

from coward.detection.calibration import Baseline, Scale

SCALE = Scale(offset=0.2, least_spread=0.3, early_spread=0.6)


def play(baseline, scores, budget=0.02):
    """The baseline after the round, and which of its scores were flagged."""
    threshold = baseline.threshold(scores, budget)
    return Baseline.load(SCALE, baseline.after(scores, budget).save()), [score > threshold for score in scores]


def settled(level=0.5):
    baseline = Baseline(SCALE)
    for _ in range(5):
        assert not baseline.calibrated
        baseline, _ = play(baseline, [level * factor for factor in (0.8, 0.9, 1, 1.1, 1.2)])
    assert baseline.calibrated
    return baseline


@pytest.mark.parametrize("budget", [0.02, 0.1])
def test_drifting_honest_scores_are_flagged_at_about_the_budget(budget):
    chance, baseline, flags = random.Random(0), Baseline(SCALE), []
    for number in range(400):
        level = 4 + math.sin(number / 20)
        baseline, flagged = play(baseline, [math.exp(chance.gauss(level, 0.6)) for _ in range(10)], budget)
        flags += flagged
    assert budget / 4 < sum(flags) / len(flags) < 1.5 * budget


def test_a_majority_of_attackers_does_not_raise_the_threshold():
    baseline = settled()
    for _ in range(50):
        baseline, flagged = play(baseline, [0.45, 0.5, 0.55] + [3.0] * 7)
        assert flagged == [False] * 3 + [True] * 7


def test_after_every_score_jumps_the_federation_recovers_slowly():
    baseline, rounds = settled(), 0
    while all((played := play(baseline, [5.0] * 5))[1]):
        baseline, rounds = played[0], rounds + 1
    assert 5 <= rounds <= 12


def test_while_calibrating_only_a_gross_outlier_is_flagged():
    assert play(Baseline(SCALE), [0.1, 0.1, 0.2, 0.6, 3.0])[1] == [False, False, False, False, True]


def test_a_round_without_scores_teaches_nothing():
    baseline = settled()
    assert baseline.after([], 0.02) == baseline
    assert Baseline(SCALE).threshold([], 0.02) is None
