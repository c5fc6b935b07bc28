"""Backdoor triggers, by name. Importing this module does not import torch."""

# Each is a `Trigger`, made as `Trigger(setting, **options)`, and so is a user's own `module:attribute`.
TRIGGERS = {
    "pixel": "coward_lab.triggers.pixel:Pixel",
    "patch": "coward_lab.triggers.patch:Patch",
    "blend": "coward_lab.triggers.blend:Blend",
    "sine": "coward_lab.triggers.sine:Sine",
    "semantic": "coward_lab.triggers.semantic:Semantic",
    "wanet": "coward_lab.triggers.wanet:Wanet",
    "warp": "coward_lab.triggers.wanet:Warp",
    "rare-values": "coward_lab.triggers.rare_values:RareValues",
    "words": "coward_lab.triggers.words:Words",
}
USUAL = {"images": "patch", "rows": "rare-values", "texts": "words"}
"""For each kind of input."""
