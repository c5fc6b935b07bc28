"""Where tensors live, and the fastest number format there."""

import os

import torch

from coward.errors import InputError


def resolve_device(device: str | torch.device = "auto") -> torch.device:
    """`auto` is CUDA where there is a device, and the CPU elsewhere."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        resolved = torch.device(device)
    except RuntimeError:
        raise InputError(f"unknown device {device!r}; choose auto, cpu, cuda or cuda:N") from None
    backend = getattr(torch, resolved.type, None)
    if not hasattr(backend, "device_count") or (resolved.index or 0) >= backend.device_count():  # type: ignore[union-attr]
        raise InputError(f"device {str(device)!r} is not available on this machine; choose auto or cpu")
    return resolved


def has_native_bfloat16(device: torch.device) -> bool:
    """Whether `device` is a processor with bfloat16 instructions. Emulation is slower than float32."""
    return device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def is_fast_cuda(device: torch.device) -> bool:
    """Whether the user has asked for bfloat16, fused optimisers and CUDA graphs, on a GPU that has them."""
    asked = device.type == "cuda" and os.environ.get("COWARD_FAST_CUDA") == "1"
    return asked and torch.cuda.is_bf16_supported(including_emulation=False)
