"""Experiments that take a second."""

from coward_lab.results import Result
from coward_lab.simulator.grid import read_grid

SHORT = [
    *("task=digits", "images=200", "clients=6", "clients_per_round=4", "rounds=3", "attack_from=2", "warm_epochs=1"),
    *("training.epochs=1", "attacker.images=64", "attacker.epochs=1", "test_images=40"),
    *("defence_options.indicator.passes=1", "defence_options.indicator.images=40"),
    *("defence_options.coward-paper.passes=1", "defence_options.coward-paper.images=40"),
]


def short(*settings):
    (cell,) = read_grid(None, [*SHORT, *settings])
    return cell.experiment


def flags(*settings):
    return [word for setting in (*SHORT, *settings) for word in ("--set", setting)]


def measured(result):
    """All but the times."""
    return {key: value for key, value in result.summary.items() if key != "seconds"}, result.updates


def results(folder):
    return {file.parent.name: measured(Result.read(file.parent)) for file in folder.glob("*/result.json")}
