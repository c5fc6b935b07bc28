"""One layer's part in the direction signal. `known` holds the moments of ordinary updates, and their usual share."""

import torch
from torch import Tensor

from coward.states import State, StateView

RIDGE = 0.002  # times the mean eigenvalue
ASLEEP, WOKEN = 0.01, 0.5  # times the mean moment of a layer's outputs
KEPT = 0.985  # of the moments, for each update that enters them: they span about 70 updates


def moments_of(sketches: Tensor) -> State:
    return {
        "rows": torch.einsum("nij,nkj->ik", sketches, sketches),
        "columns": torch.einsum("nij,nik->jk", sketches, sketches),
    }


def taught_by(known: State, sketches: Tensor) -> State:
    """The usual share comes from moments that these updates are not yet part of, just as a score does."""
    added = moments_of(sketches)
    if not known:
        others = [sketches[torch.arange(len(sketches)) != index] for index in range(min(len(sketches), 5))]
        shares = [log_share(sketches[index], moments_of(rest)) for index, rest in enumerate(others) if len(rest)]
        return added | ({"usual": torch.stack(shares).quantile(0.5)} if shares else {})
    latest = log_share(sketches, known).quantile(0.5)
    moments = {side: KEPT ** len(sketches) * known[side] + added[side] for side in added}
    return moments | {"usual": known.get("usual", latest).lerp(latest, 0.5)}


def log_share(sketch: Tensor, known: StateView) -> Tensor:
    return Whitening(known).log_share(sketch)


class Whitening:
    """Factorises the moments once, for any number of sketches."""

    def __init__(self, known: StateView) -> None:
        self._rows, self._columns = _root(_awake(known["rows"])), _root(known["columns"])

    def log_share(self, sketch: Tensor) -> Tensor:
        """The largest singular value's share of the whitened sketch. Its Gram matrix gives their squares."""
        white = torch.linalg.solve_triangular(self._rows, sketch, upper=False)
        white = torch.linalg.solve_triangular(self._columns, white.mT, upper=False)
        squares: Tensor = torch.linalg.eigvalsh(white.mT @ white)
        return (squares[..., -1] / squares.sum(dim=-1)).log() / 2


def _root(moments: Tensor) -> Tensor:
    root: Tensor = torch.linalg.cholesky(moments + RIDGE * moments.diagonal().mean() * torch.eye(len(moments)))
    return root


def _awake(rows: Tensor) -> Tensor:
    """A unit that no image has excited can wake at every site at once. Whitening must not make a backdoor of that."""
    own = rows.diagonal()
    return rows + torch.diag(WOKEN * own.mean() * (own < ASLEEP * own.mean()))
