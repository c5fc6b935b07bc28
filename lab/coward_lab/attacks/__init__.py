"""Backdoor attacks, by name. Importing this module does not import torch."""

ATTACKS = {"vanilla": "coward_lab.attacks.vanilla"}
