"""Where tensors live, and the fastest number format there."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from coward.errors import CowardError, InputError

log = logging.getLogger(__name__)


def resolve_device(device: str | torch.device = "auto") -> torch.device:
    """`auto` is CUDA where there is a device that PyTorch can use, and the CPU elsewhere."""
    if device == "auto":
        return torch.device("cuda" if _has_usable_gpu() else "cpu")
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


@contextmanager
def blaming(device: torch.device) -> Iterator[None]:
    """For a failure that is the device's and not the model's, as while another job holds its memory."""
    try:
        yield
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        if isinstance(error, torch.OutOfMemoryError) or cause.startswith(("CUDA error", "cuDNN error")):
            raise CowardError(f"{device} has failed, perhaps as another job is using it: {cause}") from error
        raise


def _has_usable_gpu() -> bool:
    if not torch.cuda.is_available():
        return False
    oldest = min((int(found) for found in re.findall(r"\d+", " ".join(torch.cuda.get_arch_list()))), default=0)
    major, minor = torch.cuda.get_device_capability()
    if is_old := not torch.version.hip and 10 * major + minor < oldest:
        log.warning(
            "this PyTorch has no code for a GPU of compute capability %d.%d, so the processor is used", major, minor
        )
    return not is_old
