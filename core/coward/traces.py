"""Tensors as text, so that evidence stays JSON."""

import base64

from safetensors.torch import load, save

from coward.states import State, StateView, snapshot


def encode(tensors: StateView) -> str:
    return base64.b64encode(save(snapshot(tensors))).decode()


def decode(trace: str) -> State:
    return load(base64.b64decode(trace))
