"""Defences of a user's own."""

from coward.defence import Method, Planting


class Marking(Method):
    """It plants something, and names no trigger."""

    def __init__(self, network, key):
        pass

    def plant(self, state, history):
        return Planting(state | {"4.bias": state["4.bias"] + 1})
