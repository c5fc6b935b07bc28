"""The network for a table: two dense layers over its scaled numbers and its categories."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from coward.inputs.tables import Column

WIDTH = 64


class TableNetwork(nn.Module):
    """Takes rows as `Table` reads them. It scales them itself, so a site's own loop cannot do so differently."""

    numbers: Tensor
    means: Tensor
    scales: Tensor
    owners: Tensor
    positions: Tensor

    def __init__(self, columns: Sequence[Column], classes: int) -> None:
        super().__init__()
        numbers = [place for place, column in enumerate(columns) if not column.categories]
        slots = [(place, slot) for place, column in enumerate(columns) for slot in range(len(column.categories))]
        for name, values, dtype in (
            ("numbers", numbers, torch.long),
            ("means", [columns[place].mean for place in numbers], torch.float32),
            ("scales", [columns[place].scale for place in numbers], torch.float32),
            ("owners", [place for place, _ in slots], torch.long),
            ("positions", [slot for _, slot in slots], torch.long),
        ):
            self.register_buffer(name, torch.tensor(values, dtype=dtype), persistent=False)
        inputs = len(numbers) + len(slots) + len(columns)
        self.hidden = nn.Sequential(nn.Linear(inputs, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU())
        self.classifier = nn.Linear(WIDTH, classes)

    def forward(self, rows: Tensor) -> Tensor:
        # asinh is nearly linear within a few scales. Beyond, it tames outliers, and a sample whose scales were guessed.
        scaled = ((rows[:, self.numbers] - self.means) / self.scales).asinh().nan_to_num(0)
        features = torch.cat([scaled, rows[:, self.owners] == self.positions, rows.isnan()], dim=1)
        logits: Tensor = self.classifier(self.hidden(features))
        return logits
