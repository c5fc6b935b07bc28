"""A hub model's LoRA adapter and head, as a folder that peft loads."""

import json
import tempfile
from pathlib import Path

from safetensors.torch import save_file

from coward.errors import InputError, needing
from coward.io import atomic
from coward.states import StateView
from coward.tasks.spec import LORA_RANK, TaskSpec
from coward.tasks.tuning import adapted_layers, exactly

WEIGHTS = "adapter_model.safetensors"


def check_adapter(folder: Path, spec: TaskSpec) -> None:
    if spec.tune != "lora" or "hub" not in spec.details or "local" in spec.details:
        raise InputError("--adapter is for a hub model with tune=lora and no local layers; export the whole model")
    if folder.exists() and not (folder.is_dir() and (not any(folder.iterdir()) or (folder / WEIGHTS).exists())):
        raise InputError(f"{folder} exists, and is not an adapter; name a new folder")


def write_adapter(folder: Path, spec: TaskSpec, shared: StateView, number: int) -> str:
    """Returns the SHA-256 of its weights."""
    with needing("hub"):
        from peft import LoraConfig

    config = LoraConfig(
        r=LORA_RANK,
        lora_alpha=LORA_RANK,
        target_modules=exactly(adapted_layers(shared)),
        modules_to_save=spec.details["hub"]["head"],
        base_model_name_or_path=spec.public_name.partition("@")[0],
        revision=spec.details["hub"].get("revision"),
        fan_in_fan_out=bool(spec.details.get("transposed")),
        inference_mode=True,
    )
    weights = {f"base_model.model.{name.replace('.default.', '.')}": tensor for name, tensor in shared.items()}
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".") as aside:
        config.save_pretrained(aside)
        save_file(
            weights, Path(aside) / WEIGHTS, {"format": "pt", "round": str(number), "classes": json.dumps(spec.classes)}
        )
        if "normalise" in spec.details:
            (Path(aside) / "preprocessor_config.json").write_text(json.dumps(_processor(spec), indent=2))
        for file in Path(aside).iterdir():
            atomic.write(folder / file.name, file.read_bytes(), atomic.PUBLIC)
    return atomic.sha256(folder / WEIGHTS)


def _processor(spec: TaskSpec) -> dict[str, object]:
    """For transformers' `AutoImageProcessor`: the resizing and the normalisation that the sites used."""
    mean, std = spec.details["normalise"]
    size = dict(zip(("height", "width"), spec.input_shape[1:], strict=True))
    resample = 3 if spec.details.get("interpolation") == "bicubic" else 2
    flipping = {"image_processor_type": "MobileViTImageProcessor", "do_center_crop": False}
    return {
        **(flipping if spec.details.get("bgr") else {"image_processor_type": "ViTImageProcessor"}),
        "size": size,
        "resample": resample,
        "image_mean": mean,
        "image_std": std,
    }
