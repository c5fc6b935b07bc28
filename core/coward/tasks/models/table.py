"""The network for a table: two dense layers over its scaled numbers and its categories."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from coward.columns import KNOTS, Column, cells_of

WIDTH = 64


class TableNetwork(nn.Module):
    """Takes rows as `Table` reads them. It scales them itself, so a site's own loop cannot do so differently."""

    numbers: Tensor
    means: Tensor
    scales: Tensor
    knots: Tensor
    owners: Tensor
    positions: Tensor
    input_columns: Tensor
    """For each of the first layer's inputs that stands for one value of a column, that column. For the others, -1."""

    def __init__(self, columns: Sequence[Column], classes: int) -> None:
        super().__init__()
        numbers = [place for place, column in enumerate(columns) if not column.categories]
        slots = [(place, slot) for place, column in enumerate(columns) for slot in range(column.slots)]
        by_input = [-1] * len(numbers) + [cell.column for cell in cells_of(columns)]
        for name, values, dtype in (
            ("numbers", numbers, torch.long),
            ("means", [columns[place].mean for place in numbers], torch.float32),
            ("scales", [columns[place].scale for place in numbers], torch.float32),
            ("knots", list(KNOTS), torch.float32),
            ("owners", [place for place, _ in slots], torch.long),
            ("positions", [slot for _, slot in slots], torch.long),
            ("input_columns", by_input, torch.long),
        ):
            self.register_buffer(name, torch.tensor(values, dtype=dtype), persistent=False)
        self.hidden = nn.Sequential(nn.Linear(len(by_input), WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())
        self.classifier = nn.Linear(WIDTH, classes)

    def forward(self, rows: Tensor) -> Tensor:
        # asinh is nearly linear within a few scales. Beyond, it tames outliers, and a sample whose scales were guessed.
        scaled = ((rows[:, self.numbers] - self.means) / self.scales).asinh()
        # Each stretch of a column's range has an input too, so that a rare number is as plain as a rare category.
        near = (1 - 2 * (scaled[..., None].clamp(KNOTS[0], KNOTS[-1]) - self.knots).abs()).relu().flatten(1)
        features = torch.cat([scaled, near, rows[:, self.owners] == self.positions, rows.isnan()], dim=1).nan_to_num(0)
        logits: Tensor = self.classifier(self.hidden(features))
        return logits
