"""The name of a file that is to hold a model."""

from pathlib import Path

from coward.errors import InputError

_OTHER_FORMATS = (".onnx", ".pt", ".pth", ".ckpt", ".pkl", ".h5", ".keras", ".pb", ".tflite", ".gguf", ".npz", ".zip")


def check_model_name(file: Path) -> None:
    if file.suffix.lower() in _OTHER_FORMATS:
        raise InputError(f"Coward writes safetensors, not {file.suffix}; name the file {file.stem}.safetensors")
