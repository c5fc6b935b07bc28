"""Tasks that train in milliseconds."""

import os

import torch
from torch import nn

from coward import Task


def small(width=8):
    return nn.Sequential(
        nn.Conv2d(1, width, 3, padding=1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(width * 64, 10),
    )


class Awkward(nn.Module):
    """Tied weights, both 16-bit formats, channels-last memory, and buffers that are not floats."""

    def __init__(self):
        super().__init__()
        self.convolution = nn.Conv2d(1, 4, 3, padding=1)
        self.mixer = nn.Conv2d(4, 4, 3, padding=1).to(memory_format=torch.channels_last)
        self.norm = nn.BatchNorm2d(4)
        self.first = nn.Linear(256, 10).to(torch.bfloat16)
        self.second = nn.Linear(10, 10).half()
        self.third = nn.Linear(10, 10).half()
        self.third.weight = self.second.weight
        self.register_buffer("steps", torch.tensor([2**60 + 1, 0]))
        self.register_buffer("mask", torch.tensor([True, False]))

    def forward(self, images):
        return self.third(self.second(self.first(self.norm(self.mixer(self.convolution(images))).flatten(1))))


class Heavy(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.layers = small()
        self.register_buffer("ballast", torch.zeros(size // 8, dtype=torch.float64))

    def forward(self, images):
        return self.layers(images)


def _task(model):
    return Task(model, (1, 8, 8), list("0123456789"))


task = _task(small)
awkward = _task(Awkward)
heavy = _task(lambda: Heavy(6_000_000))  # past gRPC's limit for a message, and nginx's for a body
large = _task(lambda: Heavy(545_000_000))
huge = _task(lambda: Heavy(2**31 + 4096))
forty = _task(lambda: Heavy(40_000_000))


def mostly_frozen():
    """With 4 MB of frozen weights, unless the environment says that its first layer trains too."""
    model = small()
    model[0].ballast = nn.Parameter(torch.rand(1000, 1000), requires_grad=False)
    model[0].weight.requires_grad_("RIG_UNFROZEN" in os.environ)
    return model


frozen = _task(mostly_frozen)
