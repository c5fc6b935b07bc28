"""Work for the process that has the second device."""

import sys
from unittest.mock import patch

import torch
from torch import nn

from coward import Coward
from coward_cli.main import main
from rig import second_device


def add_a_stray_tensor():
    torch.cat([torch.ones(2, device=second_device.DEVICE), torch.ones(2)])


def command(*arguments):
    with patch.object(sys, "argv", ["coward", *map(str, arguments)]):
        try:
            main()
        except SystemExit as ended:
            return ended.code or 0


def defend(device, options):
    """Three rounds, the last with a site that reverses the head. Returns verdicts, a cleaned model and what was run."""
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(512, 80), nn.ReLU(), nn.Linear(80, 10))
    with patch("coward.network.has_native_bfloat16", return_value=False):
        guard = Coward(model, input_shape=(1, 8, 8), num_classes=10, key=bytes(16), device=device, **options)
    state, names = model.state_dict(), dict(model.named_parameters())
    for last in (False, False, True):
        broadcast = guard.plant(state)
        states = {
            site: broadcast | {name: broadcast[name] + 1e-3 * torch.randn(broadcast[name].shape) for name in names}
            for site in "abcde"
        }
        states["e"]["6.weight"] *= -3 if last else 1
        second_device.operations.clear()
        verdicts = guard.inspect(states)
        state = guard.aggregate(states, verdicts)
    inspected = set(second_device.operations)
    return verdicts, [guard.clean(state, images) for images in (None, torch.rand(20, 1, 8, 8))], inspected
