"""Models on the Hugging Face hub, or in a local folder of that format. No code that comes with a model is ever run."""

import inspect
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import torch
from safetensors import SafetensorError
from torch import nn

from coward.errors import InputError, needing
from coward.io import atomic
from coward.states import State, tensors_of

DEFAULT_TOKENS = 128
IMAGENET = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]
_BICUBIC = (3, "bicubic")
# These make transformers fetch or import code, or tell of the operator's machine.
_NEVER_PASSED = ("auto_map", "custom_pipelines", "quantization_config", "backbone", "use_pretrained_backbone", "dtype")


class Source:
    """A model's files, on the operator's machine."""

    def __init__(self, name: str) -> None:
        self.name, self.folder = name, Path(name).expanduser()
        with needing("hub"):
            import huggingface_hub  # noqa: F401
        self._remote = not self.folder.is_dir()
        self._download("*.json", "*.txt", "*.model")
        self._config = self._json("config.json")
        self.library = "timm" if "architecture" in self._config and "model_type" not in self._config else "transformers"
        self.is_text = self.library == "transformers" and not self._classifies_images()

    def details(self, classes: int, size: list[int] | None, tokens: int | None) -> tuple[list[int], dict[str, Any]]:
        """The shape of one input, and the `TaskSpec.details` from which `build` makes the model."""
        with _explained(self.name):
            shape, details = self._timm(size) if self.library == "timm" else self._transformers(size, tokens)
            with torch.device("meta"):
                model = build(details["hub"], classes)
        details["hub"]["head"] = _head(model, self.library)
        return shape, details

    def weights(self, hub: dict[str, Any], classes: int) -> State:
        """With a fresh head."""
        self._download("model*.safetensors")
        if not any(self.folder.glob("*.safetensors")):
            self._download("pytorch_model*.bin")  # both libraries read only tensors from it
        for file in self.folder.iterdir():  # the hub's cache names a large file by its SHA-256
            if re.fullmatch("[0-9a-f]{64}", digest := file.resolve().name) and not atomic.matches(file, digest):
                raise InputError(
                    f"{file.name} of {self.name} differs from its digest; remove {file.resolve()}, and try again"
                )
        with _explained(self.name):
            if self.library == "timm":
                import timm

                options = {"pretrained": True, "num_classes": classes, **hub["config"]["model_args"]}
                return tensors_of(timm.create_model(f"local-dir:{self.folder}", **options))
            options = {"ignore_mismatched_sizes": True, "output_loading_info": True, "dtype": torch.float32}
            model, found = _auto(self.is_text).from_pretrained(
                self.folder,
                config=_configured(hub["config"], classes),
                trust_remote_code=False,
                use_kernels=False,
                **options,
            )
        head = tuple(f"{name}." for name in hub["head"])
        lacking = [*found["missing_keys"], *(item[0] for item in found["mismatched_keys"])]
        if lacking := [name for name in lacking if not name.startswith(head)]:
            raise InputError(f"{self.name} has no weights for {min(lacking)}; choose a model that was saved whole")
        return tensors_of(model)

    def _download(self, *patterns: str) -> None:
        from huggingface_hub import snapshot_download

        if not self._remote:
            return
        try:
            with _quiet():
                self.folder = Path(snapshot_download(self.name, allow_patterns=list(patterns), ignore_patterns="*/*"))
        except Exception as error:  # its own kinds, and those of its HTTP library
            cause = str(error).strip().splitlines()[0].removeprefix("Got: ")[:160]
            raise InputError(
                f"cannot get {self.name} from the Hugging Face hub ({cause}); check its name, this machine's network "
                "and HF_TOKEN, or name a local folder that holds the model"
            ) from None

    def _json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except (OSError, ValueError, TypeError):
            raise InputError(f"{self.name} has no usable {name}; name a timm or transformers model") from None

    def _classifies_images(self) -> bool:
        with needing("hub"):
            from transformers.models.auto import modeling_auto

        kind = self._config.get("model_type")
        if kind in modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES and "auto_map" not in self._config:
            return True
        if kind in modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES and "auto_map" not in self._config:
            return False
        if "auto_map" in self._config:
            raise InputError(f"{self.name} needs remote code, which Coward never runs; wrap it in a Task of your own")
        raise InputError(f"{self.name} ({kind}) classifies neither images nor texts; wrap it in a Task of your own")

    def _timm(self, size: list[int] | None) -> tuple[list[int], dict[str, Any]]:
        own = self._config.get("pretrained_cfg", self._config)
        channels, *usual = own.get("input_size", (3, 224, 224))
        arguments = dict(self._config.get("model_args", {}))
        if size and size != usual and own.get("fixed_input_size"):
            arguments["img_size"] = size
        config = {"architecture": self._config["architecture"], "model_args": arguments}
        normalise = [own.get("mean", IMAGENET[0]), own.get("std", IMAGENET[1])]
        details = {"hub": {"library": "timm", "config": config}, "normalise": normalise}
        return [channels, *(size or usual)], details | _resizing(own.get("interpolation"))

    def _transformers(self, size: list[int] | None, tokens: int | None) -> tuple[list[int], dict[str, Any]]:
        hub = {"library": "transformers", "config": _harmless(self._config), "text": self.is_text}
        if self.is_text:
            from transformers import AutoTokenizer

            tokenizer = AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
            if tokenizer.pad_token_id is None or self._config.get("is_encoder_decoder"):
                raise InputError(
                    f"{self.name} is not a text encoder; choose one such as distilbert/distilbert-base-uncased"
                )
            most = min(tokenizer.model_max_length, self._config.get("max_position_embeddings", 10**6))
            if (length := tokens or min(most, DEFAULT_TOKENS)) > most:
                raise InputError(f"max_tokens is {length}, and {self.name} takes at most {most}")
            return [length], {
                "hub": hub,
                "tokenizer": tokenizer.backend_tokenizer.to_str(),
                "pad": tokenizer.pad_token_id,
            }
        own = self._json("preprocessor_config.json")
        side = (own.get("do_center_crop") and own.get("crop_size")) or own.get("size") or 224
        side = side if isinstance(side, dict) else {"shortest_edge": side}
        usual = [side.get(key, side.get("shortest_edge", 224)) for key in ("height", "width")]
        normalise = [own.get("image_mean", IMAGENET[0]), own.get("image_std", IMAGENET[1])]
        details = {"hub": hub, "normalise": normalise if own.get("do_normalize", True) else [[0.0], [1.0]]}
        return [self._config.get("num_channels", 3), *(size or usual)], details | _resizing(own.get("resample"))


def build(hub: dict[str, Any], classes: int) -> nn.Module:
    """The architecture alone, from values that a server or a file supplied. It reaches no network."""
    config = _harmless(hub["config"])
    if hub["library"] == "transformers":
        with _explained("the model"):
            model: nn.Module = _auto(hub["text"]).from_config(_configured(config, classes), trust_remote_code=False)
        return model
    with needing("hub"):
        import timm
    # These would name files or other repositories.
    reserved = {*inspect.signature(timm.create_model).parameters, "num_classes"}
    if (name := config["architecture"]) not in timm.list_models():
        raise InputError(f"timm {timm.__version__} has no architecture {name!r}; upgrade it")
    arguments = {key: value for key, value in config["model_args"].items() if key not in reserved}
    with _explained(name):
        return cast(nn.Module, timm.create_model(name, num_classes=classes, **arguments))


def extra_arguments(hub: dict[str, Any], shape: list[int]) -> dict[str, bool]:
    """A vision transformer takes images of another size than its own only if asked to."""
    if hub["library"] == "timm" or [hub["config"].get("image_size")] * 2 == shape[1:]:
        return {}
    kind = _auto(False)._model_mapping[type(_configured(_harmless(hub["config"]), 2))]
    takes = inspect.signature((kind[0] if isinstance(kind, tuple) else kind).forward).parameters
    return {name: True for name in ["interpolate_pos_encoding"] if name in takes}


def _auto(is_text: bool) -> Any:
    with needing("hub"):
        import transformers
    return transformers.AutoModelForSequenceClassification if is_text else transformers.AutoModelForImageClassification


def _configured(config: dict[str, Any], classes: int) -> Any:
    with needing("hub"):
        from transformers import AutoConfig

    values = {key: value for key, value in config.items() if key not in ("id2label", "label2id", "problem_type")}
    if values.get("model_type") == "timm_wrapper":
        raise InputError("name the timm model itself, and not its wrapper for transformers")
    return AutoConfig.for_model(**values | {"num_labels": classes})


def _harmless(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {
        key: _harmless(value)
        for key, value in config.items()
        if not (key.startswith("_") or key.endswith(("_implementation", "torch_dtype")) or key in _NEVER_PASSED)
    }


def _head(model: Any, library: str) -> list[str]:
    if library == "transformers":
        return [
            name for name, layer in model.named_children() if layer is not model.base_model and list(layer.parameters())
        ]
    found = model.get_classifier()
    return [name for name, layer in model.named_modules() if layer in (found if isinstance(found, tuple) else [found])]


def _resizing(method: object) -> dict[str, str]:
    return {"interpolation": "bicubic"} if method in _BICUBIC else {}


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        with _quiet(), needing("hub"):
            yield
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, TypeError, KeyError, AssertionError, SafetensorError) as error:
        raise InputError(f"cannot load {name}: {str(error).strip().partition(chr(10))[0][:200]}") from error


@contextmanager
def _quiet() -> Iterator[None]:
    """The libraries log each request, and warn of the fresh head that is wanted here."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
