"""The models that Coward brings, all for small images in [0, 1]. Each normalises them itself."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import nn

from coward.errors import InputError
from coward.tasks.models.normalise import Normalise
from coward.tasks.models.resnet import ResNet

# Stage widths, and blocks in each stage.
RESNETS = {"resnet8": ((16, 32, 64), 1), "resnet8-quick": ((16, 32, 64), 1), "resnet18-paper": ((32, 64, 128, 256), 2)}
SMALL_MODELS = (*RESNETS, "cnn-gn", "vit-mini")
PATCHES_ACROSS = 4


def small_model(
    name: str, classes: int, shape: tuple[int, ...], mean: Sequence[float], std: Sequence[float]
) -> nn.Module:
    if name in RESNETS:
        widths, depth = RESNETS[name]
        stride = 2 if name == "resnet8-quick" else 1
        return ResNet(widths=widths, depth=depth, num_classes=classes, mean=mean, std=std, stem_stride=stride)

    body = _cnn(shape[0], classes) if name == "cnn-gn" else _transformer(shape, classes)
    return nn.Sequential(OrderedDict(normalise=Normalise(mean, std), body=body))


def _cnn(channels: int, classes: int) -> nn.Module:
    """Three convolutions with group norm, and two dense layers."""
    stages = [
        nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.GroupNorm(4, outputs), nn.ReLU())
        for inputs, outputs, stride in ((channels, 16, 2), (16, 32, 2), (32, 32, 2))
    ]
    head = [nn.AdaptiveAvgPool2d(4), nn.Flatten(), nn.Linear(32 * 4 * 4, 64), nn.ReLU(), nn.Linear(64, classes)]
    return nn.Sequential(*stages, *head)


def _transformer(shape: tuple[int, ...], classes: int) -> nn.Module:
    from torchvision.models import VisionTransformer

    channels, side, width = shape
    if side != width or side % PATCHES_ACROSS:
        raise InputError(f"vit-mini needs square images whose side is a multiple of {PATCHES_ACROSS}, not {shape}")
    patch, hidden = side // PATCHES_ACROSS, 64
    model: nn.Module = VisionTransformer(side, patch, 2, 4, hidden, 2 * hidden, num_classes=classes)
    model.conv_proj = nn.Conv2d(channels, hidden, patch, patch)
    return model
