"""How a transformers model takes its inputs, as its own processor or tokenizer shows."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from coward.errors import InputError

DEFAULT_TOKENS = 128
_BICUBIC = (3, "bicubic")
_BLACK, _WHITE, _TRIAL = (0, 0, 0), (255, 255, 255), (200, 120, 40)


def image_details(folder: Path, channels: int, size: list[int] | None) -> tuple[list[int], dict[str, Any]]:
    """The shape of an input, and the scaling of its pixels. Plain colours put through the processor show them."""
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    pictures = (Image.new("RGB", (256, 256), colour) for colour in (_BLACK, _WHITE, _TRIAL))
    given = [
        processor(images=item if channels == 3 else item.convert("L"), return_tensors="pt")["pixel_values"][0]
        for item in pictures
    ]
    black, white, trial = (item[:, item.shape[1] // 2, item.shape[2] // 2].double() for item in given)
    std, seen = 1 / (white - black), 255 * (trial - black) / (white - black)
    bgr = channels == 3 and bool(seen[0] < seen[2])
    if channels == 3 and not torch.allclose(seen.flip(0) if bgr else seen, seen.new_tensor(_TRIAL), atol=1):
        raise InputError("its image processor does more than resize and scale; wrap the model in a Task of your own")
    normalise = [[float(f"{value:.6g}") + 0.0 for value in values] for values in (-black * std, std)]
    details = {
        "normalise": normalise,
        **resizing(getattr(processor, "resample", None)),
        **({"bgr": True} if bgr else {}),
    }
    return [channels, *(size or given[0].shape[1:])], details


def resizing(method: object) -> dict[str, str]:
    return {"interpolation": "bicubic"} if method in _BICUBIC else {}


def text_details(folder: Path, config: Mapping[str, Any], tokens: int | None) -> tuple[list[int], dict[str, Any]]:
    """A tokenizer with no padding token pads with the one that ends a text."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError("its tokenizer is written in Python, and sites run no code of a model's; choose another model")
    pads = (tokenizer.pad_token_id, tokenizer.eos_token_id, config.get("pad_token_id"))
    if (pad := next((number for number in pads if number is not None), None)) is None:
        raise InputError("its tokenizer has no token to pad with; choose another model")
    limits = (tokenizer.model_max_length, config.get("max_position_embeddings"), config.get("n_positions"))
    most = min(limit for limit in limits if limit and limit > 0)
    if (length := tokens or min(most, DEFAULT_TOKENS)) > most:
        raise InputError(f"max_tokens is {length}, and the model takes at most {most}")
    return [length], {"tokenizer": tokenizer.backend_tokenizer.to_str(), "pad": pad}
