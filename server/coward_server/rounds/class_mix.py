"""The federation's class mix: the sites train the model free of it, and it is added to the model that leaves."""

from collections.abc import Mapping, Sequence

from coward.recipe import Recipe
from coward.states import State
from coward.training.prior import federation_mix, offsets
from coward_proto import federation_pb2 as pb

LEAST_SHARE = 1e-9

Offsets = Mapping[str, Sequence[float]]
"""By the name of the bias that they are added to."""


def checked(start: pb.UploadStart, classes: int) -> list[float] | None:
    """The site's class shares. What makes no sense is dropped, and the upload counts all the same."""
    if not (start.class_shares and len(start.class_shares) == classes):
        return None
    if not all(0 <= share <= 1 for share in start.class_shares):
        return None
    shares = [max(LEAST_SHARE, share) for share in start.class_shares]
    total = sum(shares)
    return [share / total for share in shares]


def mix_offsets(bias: str | None, recipe: Recipe, shares: Sequence[Sequence[float] | None]) -> dict[str, list[float]]:
    """`shares` are those of each site in the model. One that reports none has trained its mix into the model."""
    if not (bias and (reported := [item for item in shares if item])):
        return {}
    return {bias: (len(reported) / len(shares) * offsets(federation_mix(reported), recipe)).tolist()}


def with_mix(state: State, added: Offsets) -> State:
    return state | {name: state[name] + state[name].new_tensor(values) for name, values in added.items()}
