"""How a defence did, measured by someone who knows who attacked."""

from collections.abc import Callable, Iterable

from torch import Tensor

from coward.data import Images
from coward.network import Network
from coward.training import accuracy, predict
from coward_server.ledger.records import VerdictRecord


def model_scores(network: Network, test: Images, trigger: Callable[[Tensor], Tensor], target: int) -> dict[str, float]:
    """`attack_success` leaves out images of the target class. The paper's figure, `attack_success_all`, counts them."""
    diverted = (predict(network, test, trigger) == target).double()
    return {
        "accuracy": accuracy(network, test),
        "attack_success": float(diverted[test.labels != target].mean()),
        "attack_success_all": float(diverted.mean()),
    }


def detection_rates(verdicts: Iterable[VerdictRecord], poisoned: Callable[[VerdictRecord], bool]) -> dict[str, float]:
    """Over scored updates. What an attacker sends before it begins to attack is an honest update."""
    flags: dict[bool, list[bool]] = {True: [], False: []}
    for verdict in verdicts:
        if verdict.flagged is not None:
            flags[poisoned(verdict)].append(verdict.flagged)
    true, false = (sum(flags[kind]) / max(1, len(flags[kind])) for kind in (True, False))
    return {"true_positive_rate": true, "false_positive_rate": false}
