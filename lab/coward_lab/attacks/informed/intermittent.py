"""`intermittent`: attack one round in every `period`, and train honestly in between."""

from coward.errors import check_number
from coward_lab.attacks.stage import Stage
from coward_lab.attacks.vanilla import Vanilla


class Intermittent(Vanilla):
    def __init__(self, stage: Stage, *, period: int = 5) -> None:
        super().__init__(stage)
        check_number("period", period, 1, 10**6, whole=True)
        self._period = period

    def attacks_in(self, number: int) -> bool:
        return number % self._period == 0
