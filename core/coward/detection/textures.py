"""Noise and stripes, from the key. Many triggers are a texture, which a backdoored model answers with its target."""

import torch
from torch import Tensor

from coward.keyed import Keyed

COUNT = 32
LOWEST, HIGHEST = 0.03, 0.5  # cycles for each pixel: of a band's centre, and of its width


def generate(keyed: Keyed, shape: tuple[int, ...]) -> Tensor:
    """Each is noise within one band of frequencies. A narrow band gives stripes, and a wide one white noise."""
    centre, width, angle, brightness, contrast = keyed.uniform("texture bands", 5, COUNT, 1, 1, 1)
    centre, width = (LOWEST * (HIGHEST / LOWEST) ** share for share in (centre, width))
    down, across = torch.fft.fftfreq(shape[1])[:, None], torch.fft.fftfreq(shape[2])
    distance = torch.hypot(down - centre * (torch.pi * angle).sin(), across - centre * (torch.pi * angle).cos())
    noise = keyed.uniform("textures", COUNT, *shape) - 0.5
    waves = torch.fft.ifft2(torch.fft.fft2(noise) / (1 + (2 * distance / width) ** 4)).real
    waves = waves / waves.square().mean(dim=(1, 2, 3), keepdim=True).sqrt()
    images: Tensor = (0.1 + 0.6 * brightness + (0.05 + 0.35 * contrast) * waves).clamp(0, 1)
    return images
