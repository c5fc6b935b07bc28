"""A small stand-in for an update: each layer's change, at unit length, and the change in the model's answers."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from coward.detection.signals.contribution import FEWEST_CLASSES
from coward.keyed import Keyed
from coward.network import Network
from coward.network.changes import Changes
from coward.network.influence import influences
from coward.network.layers import adapters, matrices, unit
from coward.states import State, StateView

# A larger layer is projected to this size, and a deeper model sampled, so a sketch does not grow with the model.
ROWS, COLUMNS, LAYERS = 64, 144, 16
WHOLE = 288  # inputs: a projection blurs the first layers, where a trigger shows most
HEAD_SIZE = 2**16
MOST_TRACED, TRACED_INPUTS = 32, 8  # classes, each of which costs a backward pass over these

HEAD, ANSWERS, TEXTURES = BY_CLASS = "@head", "@answers", "@textures"
"""These have a row for each class: the change in the last layer, in the planting set's logits, and in textures'."""
LOGITS = ANSWERS, TEXTURES


@dataclass(frozen=True)
class _Layer:
    name: str
    up: str | None
    """For an adapter, its second factor. `name` is its first."""
    left: Tensor | None
    right: Tensor | None

    def sketch(self, changes: Changes) -> Tensor:
        if self.up is None:
            return unit(self._narrowed(self._shortened(changes.matrices[self.name])))
        # Either factor alone can change with no effect at all. Each is projected first, so no whole layer is formed.
        after, before = (
            self._shortened(item[self.up].flatten(1).float()) @ self._narrowed(item[self.name].flatten(1).float())
            for item in (changes.after, changes.before)
        )
        return unit(after - before)

    def influence(self, rows: Tensor) -> Tensor:
        return functional.normalize(self._shortened(rows.T).T, dim=1).nan_to_num(0)

    def _shortened(self, matrix: Tensor) -> Tensor:
        return matrix if self.left is None else self.left.T @ matrix

    def _narrowed(self, matrix: Tensor) -> Tensor:
        return matrix if self.right is None else matrix @ self.right


class Sketcher:
    def __init__(self, network: Network, keyed: Keyed) -> None:
        def projection(purpose: str, size: int, most: int, whole: int) -> Tensor | None:
            if size <= whole:
                return None
            basis: Tensor = torch.linalg.qr(keyed.uniform(purpose, size, most) - 0.5)[0]
            return basis.to(network.device)

        self._network = network
        shapes, factors = matrices(network), adapters(network)
        head = next((name for name in network.output_parameters() if name in shapes), None)
        names = [name for name in shapes if name != head and name not in factors.values()]
        chosen = torch.linspace(0, len(names) - 1, min(LAYERS, len(names))).round().long().tolist()
        self._layers = {
            name: _Layer(
                name,
                factors.get(name),
                projection(f"rows {name}", shapes[factors.get(name, name)][0], ROWS, ROWS),
                projection(f"columns {name}", shapes[name][1], COLUMNS, WHOLE),
            )
            for name in (names[index] for index in chosen)
        }
        self.has_hidden_layers = bool(self._layers)
        self.dense = {name for name in self._layers if len(network.schema.tensors[name][0]) == 2}
        if head:
            most = max(ROWS, min(2 * WHOLE, HEAD_SIZE // network.num_classes))
            self._layers[HEAD] = _Layer(head, None, None, projection("head", shapes[head][1], most, most))

    def __call__(self, changes: Changes, answers: StateView) -> State:
        """`answers` has the change in any of the `LOGITS`, with a row for each input."""
        sketch = {key: layer.sketch(changes) for key, layer in self._layers.items()}
        sketch |= {key: unit((logits - logits.mean(dim=1, keepdim=True)).T) for key, logits in answers.items()}
        return {key: tensor.half().cpu() for key, tensor in sketch.items()}

    def influences(self, state: StateView, inputs: Tensor) -> State:
        """For hidden layers: a matrix that turns the sketch into one with a row for each class, as the head's is."""
        layers = {layer.up or layer.name: layer for key, layer in self._layers.items() if key != HEAD}
        if not (layers and FEWEST_CLASSES <= self._network.num_classes <= MOST_TRACED):
            return {}
        self._network.load(state)
        found = influences(self._network, layers, inputs[: min(TRACED_INPUTS, self._network.largest_batch)])
        return {layer.name: layer.influence(found[name]) for name, layer in layers.items() if name in found}


def hidden_layers(sketch: StateView) -> list[str]:
    return [key for key in sketch if key not in BY_CLASS]
