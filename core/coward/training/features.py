"""A site's examples as the features that its head takes, kept so that the frozen layers run only once."""

import torch

from coward.data import Examples
from coward.network import Network
from coward.network.features import HeadNetwork
from coward.training import in_order


class KeptFeatures:
    """For a model of which only the head trains. Its base must be loaded, and must not change."""

    def __init__(self, network: Network, most_bytes: float, at_once: int) -> None:
        self._whole, self._head = network, HeadNetwork(network)
        self._room, self._at_once = most_bytes, min(at_once, network.largest_batch)
        self._kept: dict[int, tuple[Examples, Examples | None]] = {}

    def of(self, *parts: Examples) -> tuple[Network, list[Examples]]:
        """The head and the features of the `parts`. Or the whole network and the parts, if any cannot be kept."""
        for part in parts:
            if id(part) not in self._kept:
                self._kept[id(part)] = part, self._computed(part)
        features = [found for part in parts if (found := self._kept[id(part)][1]) is not None]
        return (self._head, features) if len(features) == len(parts) else (self._whole, list(parts))

    def _computed(self, data: Examples) -> Examples | None:
        shape, trial = self._head.kind.shape, data[:3]
        needed = 4 * len(data) * torch.Size(shape).numel()
        if needed > self._room or not self._head.fits(trial.batch()[0], len(trial)):
            return None
        features, done = torch.empty(len(data), *shape), 0
        for inputs, labels in in_order(self._whole, data, self._at_once):
            if (found := self._head.features(inputs)).shape[1:] != shape:  # they have the length of the longest text
                return None
            features[done : (done := done + len(labels))] = found
        self._room -= needed
        return Examples(features, data.labels)
