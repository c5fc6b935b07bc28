"""Backdoor triggers, by name. Each module has `apply(images)`. Importing this module does not import torch."""

TRIGGERS = {"pixel": "coward_lab.triggers.pixel"}
