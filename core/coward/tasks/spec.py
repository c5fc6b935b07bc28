"""What a federation trains, as plain values: all that a site, or an exported file, needs to make the same model.

Importing this module does not import torch.
"""

from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from coward.columns import Column, Dialect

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

    hub            The model's `library`, `config`, `revision` on the hub, and the layers of its `head`.
    adapted        For `lora`, the layers that have an adapter.
    transposed     Those of them that have a column for each output.
    tune           `head` or `lora`.
    normalise      The mean and the deviation that the first weights expect of images, and `bgr` for that order.
    interpolation  For resizing, if it is not bilinear.
    pixel_range    The values that become black and white in images of more than 8 bits.
    columns        A table's, with the `dialect` of its files.
    labels         Each class's other spellings.
    by_number      Whether a label that is a number stands for a place among the classes.
    tokenizer      For texts, with the number of its `pad` token, and `pad_left` if that goes first.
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

    @property
    def dialect(self) -> Dialect:
        return Dialect(**self.details.get("dialect", {}))

    @property
    def by_number(self) -> bool:
        """Unless it is stated: not for a table's or texts' classes that are in order, as those of a sample are."""
        is_sorted = [name.casefold() for name in self.classes] == sorted(name.casefold() for name in self.classes)
        return bool(self.details.get("by_number", not (is_sorted and self.details.keys() & {"columns", "tokenizer"})))

    @property
    def public_name(self) -> str:
        """For sites and exported files. A model's folder on the operator's machine is known by its last name alone."""
        is_path = "hub" in self.details and (self.task.startswith(("/", "~", ".")) or self.task.count("/") > 1)
        return PurePath(self.task).name or "model" if is_path else self.task
