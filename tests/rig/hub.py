"""Tiny models in the hub's format, made here so that tests need no download."""

import json

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file

WORDS = [first + second for first in "bcdfghklmn" for second in ("an", "et", "ip", "or", "us")]
_SIZES = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 48}


def timm_model(folder):
    import timm

    folder.mkdir(parents=True)
    model = timm.create_model("test_resnet", num_classes=7)
    model(torch.rand(8, 3, 16, 16))  # so that its running statistics are not the first ones
    save_file(model.state_dict(), folder / "model.safetensors")
    own = {"input_size": [3, 16, 16], "mean": [0.4] * 3, "std": [0.2] * 3, "interpolation": "bicubic"}
    own |= {"classifier": "fc", "first_conv": "conv1.0", "num_classes": 7}
    (folder / "config.json").write_text(
        json.dumps({"architecture": "test_resnet", "num_classes": 7, "pretrained_cfg": own})
    )
    return folder


def vit_model(folder):
    from transformers import ViTConfig, ViTModel

    ViTModel(ViTConfig(image_size=16, patch_size=4, initializer_range=0.2, **_SIZES)).save_pretrained(folder)
    own = {"size": {"height": 16, "width": 16}, "image_mean": [0.5] * 3, "image_std": [0.25] * 3, "resample": 2}
    (folder / "preprocessor_config.json").write_text(json.dumps(own))
    return folder


def text_model(folder):
    from transformers import BertConfig, BertModel, BertTokenizer

    vocabulary = {
        word: number for number, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", *WORDS])
    }
    BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    BertModel(BertConfig(vocab_size=len(vocabulary), initializer_range=0.2, **_SIZES)).save_pretrained(folder)
    return folder


def pictures(folder, count=12, seed=0):
    """Class folders of noisy red, green and blue images."""
    chance = np.random.default_rng(seed)
    for number in range(count):
        pixels = chance.integers(120, size=(16, 16, 3), dtype="uint8")
        pixels[..., number % 3] += 130
        (place := folder / ("red", "green", "blue")[number % 3]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(place / f"{number}.png")
    return folder
