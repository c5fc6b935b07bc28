"""Images that a model takes for ordinary, made from the model alone (as in Yin et al., 2020, "DeepInversion")."""

import logging
from contextlib import ExitStack

import torch
from torch import Tensor, nn
from torch.nn import functional

from coward.network import Network, require_images

log = logging.getLogger(__name__)

BATCH_SIZE, STEPS, RATE = 32, 40, 0.25


def synthesise(network: Network, count: int) -> Tensor:
    """For the loaded state. Each is pushed towards one class, and each batch towards batch norm's statistics."""
    require_images(network, "cleaning with no data")
    generator, gaps, batches = torch.Generator().manual_seed(0), [], []

    def compare(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0].float(), dim=(0, 2, 3))
        spread = (layer.get_buffer("running_var") + 1e-5).sqrt()
        offset, ratio = (mean - layer.get_buffer("running_mean")) / spread, (variance + 1e-5).sqrt() / spread
        gaps.append((offset.square() + (ratio - 1).square()).mean())

    with ExitStack() as stack:
        for layer in network.model.modules():
            if isinstance(layer, nn.BatchNorm2d) and layer.track_running_stats:
                stack.enter_context(layer.register_forward_pre_hook(compare))
        classes = torch.arange(count, device=network.device) % network.num_classes
        for labels in classes.split(min(BATCH_SIZE, network.largest_batch)):
            channels, *size = network.input_shape
            coarse = torch.randn(len(labels), channels, 4, 4, generator=generator)
            pixels = functional.interpolate(coarse, size, mode="bicubic").to(network.device).requires_grad_()
            optimiser = torch.optim.Adam([pixels], lr=RATE, betas=(0.5, 0.9))
            for _ in range(STEPS):
                gaps.clear()
                loss = functional.cross_entropy(network(pixels.sigmoid()), labels, label_smoothing=0.1) + 3 * sum(gaps)
                (pixels.grad,) = torch.autograd.grad(loss, pixels)
                optimiser.step()
            batches.append(pixels.detach().sigmoid().nan_to_num(0.5))
            log.info("made %d of %d synthetic images", sum(map(len, batches)), count)
    return torch.cat(batches)
