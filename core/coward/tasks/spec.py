"""What a federation trains, as plain values: all that a site, or an exported file, needs to make the same model.

Importing this module does not import torch.
"""

from dataclasses import dataclass, field
from typing import Any

from coward.columns import Column

TABLE = "table"
TUNES = ("full", "head", "lora")
LORA_RANK = 8
"""Also its alpha, so an adapter's product is added as it is."""


@dataclass(frozen=True, kw_only=True)
class TaskSpec:
    task: str
    model: str | None = None
    input_shape: list[int]
    classes: list[str]
    details: dict[str, Any] = field(default_factory=dict)
    """Only where they apply:

    hub            The model's `library`, its `config`, and the layers of its `head`.
    tune           `head` or `lora`.
    normalise      The mean and the deviation that the first weights expect of images.
    interpolation  For resizing, if it is not bilinear.
    pixel_range    The values that become black and white in images of more than 8 bits.
    columns        A table's.
    tokenizer      For texts, with the number of its `pad` token.
    label          The label's column, if it has another name.
    local          The tensors that each site keeps to itself.
    """

    @property
    def is_own(self) -> bool:
        """Whether the task is a module of the user's, which nobody imports on another's word."""
        return ":" in self.task and "hub" not in self.details

    @property
    def tune(self) -> str:
        return str(self.details.get("tune", "full"))

    @property
    def columns(self) -> list[Column]:
        return [Column(**column) for column in self.details.get("columns", ())]
