"""`3dfed` (Li et al., 2023): one constrained model, masked differently by each colluder, with feedback and decoys."""

import torch
from torch import Tensor

from coward.states import State, nest, unnest
from coward.watermark.planting import distance_from
from coward_lab.attacks.features import output_layer
from coward_lab.attacks.stage import Stage, Turn
from coward_lab.attacks.vanilla import Vanilla

CONSTRAINT, MOST_SCALING = 0.4, 5.0
MASKED_ROWS, MASK_STEPS = 5, 30
PROBE, DECOY = 0.05, 10.0


class ThreeDFed(Vanilla):
    """Each colluder moves one idle weight of its own, and reads in the next model whether it was accepted.

    The published probe is 100,000 times that weight's update. Ours is a fixed step, which cannot overflow.
    """

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        output_layer(stage.network)
        self._output = stage.network.output_parameters()[0]
        weights = [name for name, parameter in stage.network.model.named_parameters() if parameter.dim() > 1]
        self._probed = weights[max(0, weights.index(self._output) - 1)]
        self.memory |= {"decoys": torch.tensor(0), "balance": torch.tensor(0.5)}

    def train(self, turn: Turn) -> None:
        if turn.slot == 0:
            self._read_probes(turn)
            self._prepare(turn)
        decoy = turn.slot >= self.stage.attackers - int(self.memory["decoys"])
        state = {name: tensor.clone() for name, tensor in unnest("clean" if decoy else "model", self.memory).items()}
        if decoy:
            state[self._output].view(-1)[turn.slot] += DECOY
        else:
            state[self._output] += self.memory["masks"][turn.slot]
        place = self.memory["places"][turn.slot]
        state[self._probed].view(-1)[place] = turn.broadcast[self._probed].view(-1)[place] + PROBE
        turn.network.load(state)

    def _prepare(self, turn: Turn) -> None:
        honest = turn.honest_update()
        turn.set_update(honest)
        clean = turn.network.shared()
        turn.network.load(turn.broadcast)
        parameters = turn.network.trainable()
        anchor = [parameter.detach().clone() for parameter in parameters]

        def constrained(images: Tensor, labels: Tensor) -> Tensor:
            return self.loss(turn, images, labels).lerp(distance_from(parameters, anchor), CONSTRAINT)

        self.descend(turn, constrained)
        update = turn.update()
        turn.set_update(update * (honest.norm() / update.norm().clamp(min=1e-12)).clamp(1, MOST_SCALING))
        model, before = turn.network.shared(), turn.broadcast[self._probed].view(-1)
        idleness = (clean[self._probed].view(-1) - before).abs().argsort(stable=True)
        places = idleness[torch.arange(self.stage.attackers) % len(idleness)]
        masks = self._masks(turn, model)
        self.memory |= nest("model", model) | nest("clean", clean)
        self.memory |= {"places": places, "before": before[places], "masks": masks}

    def _masks(self, turn: Turn, model: State) -> Tensor:
        """Noise on a few other classes' rows, which evens out the last layer's energy and sums to nothing."""
        change = model[self._output] - turn.broadcast[self._output]
        order = torch.randperm(len(change), generator=turn.generator)
        rows = order[order != self.stage.backdoor.target][:MASKED_ROWS]
        noise = 0.01 * torch.randn(self.stage.attackers, *change[rows].shape, generator=turn.generator)
        noise = (noise - noise.mean(dim=0)).requires_grad_()
        balance, pressure = float(self.memory["balance"]), 1.0
        for _ in range(MASK_STEPS):
            energy = (change[rows] + noise).abs().flatten(2).sum(dim=2).clamp(min=1e-3)
            size, excess = noise.flatten(1).norm(dim=1).sum(), noise.sum(dim=0).norm()
            loss = balance * (0.1 / energy).sum() + (1 - balance) * 0.03 * size + pressure * 0.01 * excess
            noise.data -= 0.1 * torch.autograd.grad(loss / (1 + pressure), noise)[0]
            pressure += 0.1 * float(excess.detach())
        masks = torch.zeros(self.stage.attackers, *change.shape)
        masks[:, rows] = noise.detach()
        return masks

    def _read_probes(self, turn: Turn) -> None:
        """All rejected: add a decoy and draw a new balance. Drop a decoy for each one that was accepted."""
        if "places" not in self.memory:
            return
        moved = turn.broadcast[self._probed].view(-1)[self.memory["places"]] - self.memory["before"]
        accepted, decoys = moved > PROBE * self.stage.server_step / self.stage.sites / 2, int(self.memory["decoys"])
        if accepted.any():
            decoys -= int(accepted[len(accepted) - decoys :].sum())
        else:
            decoys = min(decoys + 1, self.stage.attackers // 2)
            self.memory["balance"] = torch.rand((), generator=turn.generator)
        self.memory["decoys"] = torch.tensor(decoys)
