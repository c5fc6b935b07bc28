"""One layer's part in the direction signal. What is `known` of it: the moments of ordinary updates, and their level."""

import torch
from torch import Tensor

from coward.states import State, StateView

STEADY = 0.04  # a layer whose ordinary shares stray further than this from their level counts for less
RIDGE = 0.02  # times the mean eigenvalue
KEPT = 0.985  # of the moments, for each update that enters them: they span about 70 updates


def excess(share: float, known: StateView) -> float:
    return (share - float(known["level"])) * STEADY / max(STEADY, float(known.get("noise", 0)))


def first_level(shares: Tensor) -> State:
    level = shares.quantile(0.5)
    return {"level": level, "noise": (shares - level).abs().quantile(0.5)}


def moments_of(sketches: Tensor) -> State:
    return {
        "rows": torch.einsum("nij,nkj->ik", sketches, sketches),
        "columns": torch.einsum("nij,nik->jk", sketches, sketches),
    }


def taught_by(known: State, sketches: Tensor) -> State:
    """The level comes from moments that these updates are not yet part of, just as a score does."""
    added = moments_of(sketches)
    if not known:
        others = [sketches[torch.arange(len(sketches)) != index] for index in range(min(len(sketches), 5))]
        shares = [log_share(sketches[index], moments_of(rest)) for index, rest in enumerate(others) if len(rest)]
        return added | (first_level(torch.stack(shares)) if shares else {})
    shares_now = log_share(sketches, known)
    latest = first_level(shares_now)
    past = latest | known
    return {side: KEPT ** len(sketches) * known[side] + added[side] for side in added} | {
        "level": past["level"].lerp(latest["level"], 0.5),
        "noise": past["noise"].lerp((shares_now - past["level"]).abs().quantile(0.5), 0.3),
    }


def log_share(sketch: Tensor, known: StateView) -> Tensor:
    """log(top singular value / Frobenius norm) after whitening. Any root of the moments gives the same values."""

    def whitened(moments: Tensor, matrix: Tensor) -> Tensor:
        root = torch.linalg.cholesky(moments + RIDGE * moments.diagonal().mean() * torch.eye(len(moments)))
        solved: Tensor = torch.linalg.solve_triangular(root, matrix, upper=False)
        return solved

    values: Tensor = torch.linalg.svdvals(whitened(known["columns"], whitened(known["rows"], sketch).mT))
    return (values[..., 0] / values.square().sum(dim=-1).sqrt()).log()
