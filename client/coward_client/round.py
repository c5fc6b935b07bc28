"""One round, as a site's loop sees it."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from coward.errors import CowardError, InputError, check_names
from coward.recipe import Recipe
from coward_proto import MOST_METRICS
from coward_proto import federation_pb2 as pb


@dataclass(frozen=True, kw_only=True)
class Round:
    number: int
    rounds: int
    """The number of the last round."""
    config: dict[str, Any]
    """The server's `[training]` table, and `round_rate`, the rate that its schedule gives this round."""
    _submit: Callable[[pb.UploadStart], bool] = field(repr=False)

    def submit(
        self,
        num_examples: int | None = None,
        *,
        loss: float | None = None,
        recall: Sequence[float | None] = (),
        metrics: Mapping[str, float | None] | None = None,
        privacy: Mapping[str, float] | None = None,
    ) -> bool:
        """Sends the model as it is now, and returns whether the server took it. It never says what it made of it.

        `loss`, `recall` for each class, and any other `metrics` say how the round's first weights did on the site's
        held-out data. None is a missing value. `privacy` has the `epsilon` spent so far, its `delta`, and the `budget`.
        """
        if num_examples is not None and not (isinstance(num_examples, Integral) and 0 <= num_examples < 2**64):
            raise InputError(f"num_examples must be a whole number that is not negative, not {num_examples!r}")
        if len(recall) and loss is None:
            raise InputError("recall needs a loss beside it")
        if len(metrics or {}) > MOST_METRICS:
            raise InputError(f"a site reports at most {MOST_METRICS} metrics")
        found = pb.Evaluation(
            loss=_figure("loss", loss),
            recall=[_figure("recall", value) for value in recall],
            metrics={str(name): _figure(name, value) for name, value in (metrics or {}).items()},
        )
        evaluation = found if loss is not None or metrics else None
        check_names("key of privacy", privacy or {}, pb.Privacy.DESCRIPTOR.fields_by_name)
        claim = pb.Privacy(**{name: _figure(name, value) for name, value in privacy.items()}) if privacy else None
        return self._submit(pb.UploadStart(num_examples=num_examples, evaluation=evaluation, privacy=claim))


def read_recipe(config: Mapping[str, Any]) -> Recipe:
    """With the rate that the server gives this round, if it is a round's."""
    try:
        return Recipe.from_config({**config, "rate": config.get("round_rate", config.get("rate"))})
    except InputError as error:
        raise CowardError(f"cannot follow the server's recipe: {error}") from None


def read_object(content: str | bytes, what: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(content), dict):
            return found
    raise CowardError(f"the server's {what} is not a JSON object")


def _figure(name: str, value: Any) -> float:
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"{name} must hold numbers, not {value!r}") from None
