"""An update, made small: each layer's change at unit length. And a site's fading sums of those sketches."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional

from coward.defences.coward.config import Config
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

HEAD = "@head"
"""The last layer, which has a row for each class."""
CELLS = "@cells"
"""A table's first layer, whole: a column for each value that a row's cell can take, and then one for the bias."""
_FIRST, _FIRST_BIAS = "hidden.0.weight", "hidden.0.bias"  # of `TableNetwork`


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
        self.has_hidden_layers, self.has_head = bool(self._layers), head is not None
        self.table_columns: Tensor | None = None
        """For each value in `CELLS`, the column of the table that takes it."""
        if (columns := getattr(network.model, "input_columns", None)) is not None and _FIRST in self._layers:
            self._cells = columns >= 0
            self.table_columns = columns[self._cells]
        if head:
            most = max(ROWS, min(2 * WHOLE, HEAD_SIZE // network.num_classes))
            self._layers[HEAD] = _Layer(head, None, None, projection("head", shapes[head][1], most, most))

    def __call__(self, changes: Changes) -> State:
        sketch = {key: layer.sketch(changes) for key, layer in self._layers.items()}
        if self.table_columns is not None:
            bias = changes.after[_FIRST_BIAS] - changes.before[_FIRST_BIAS]
            sketch[CELLS] = unit(torch.cat([changes.matrices[_FIRST][:, self._cells], bias[:, None]], dim=1))
        return {key: tensor.half().cpu() for key, tensor in sketch.items()}

    def influences(self, state: StateView, inputs: Tensor) -> State:
        """For hidden layers: a matrix that turns the sketch into one with a row for each class, as the head's is."""
        layers = {layer.up or layer.name: layer for key, layer in self._layers.items() if key != HEAD}
        fewest = 3 if self.table_columns is None else 2
        if not (layers and fewest <= self._network.num_classes <= MOST_TRACED):
            return {}
        self._network.load(state)
        found = influences(self._network, layers, inputs[: min(TRACED_INPUTS, self._network.largest_batch)])
        traced = {layer.name: layer.influence(found[name]) for name, layer in layers.items() if name in found}
        return traced if self.table_columns is None else traced | {CELLS: traced[_FIRST]}


@dataclass(frozen=True)
class Summed:
    """A backdoor pushes the same way in every round, and noise does not. The short sum shows what a site began late."""

    long: StateView = field(default_factory=dict)
    short: StateView = field(default_factory=dict)
    count: float = 0.0
    """How many updates the long sum holds, counted as they fade."""

    def plus(self, sketch: State, weight: float, config: Config) -> "Summed":
        """`weight` is below 1 for a short update, so that small steps back cannot cancel long steps forward."""
        long = _Added(self.long, config.long_fade, sketch, weight)
        short = _Added(self.short, config.short_fade, sketch, weight)
        return Summed(long, short, config.long_fade * self.count + 1)

    def stored(self) -> "Summed":
        """With tensors of its own, for a sum that outlasts the round."""
        return Summed(dict(self.long), dict(self.short), self.count)


class _Added(StateView):
    """Adds a layer when it is read, so that a large round holds no second copy of every sketch."""

    def __init__(self, total: StateView, kept: float, sketch: State, weight: float) -> None:
        self._total, self._kept, self._sketch, self._weight = total, kept, sketch, weight

    def __getitem__(self, key: str) -> Tensor:
        return (self._weight * self._sketch[key].float() + self._kept * self._total.get(key, 0)).half()

    def __iter__(self) -> Iterator[str]:
        return iter(self._sketch)

    def __len__(self) -> int:
        return len(self._sketch)
