"""A model on the Hugging Face hub, or in a local folder of that format, as `init` reads it."""

import json
import re
from pathlib import Path
from typing import Any

import torch
from torch import nn

from coward.errors import InputError, needing
from coward.io import atomic
from coward.states import State, tensors_of
from coward.tasks.hub import IMAGENET, auto_class, configured, explained, harmless, quiet
from coward.tasks.processors import image_details, resizing, text_details


class Source:
    """A model's files, on the operator's machine."""

    def __init__(self, name: str) -> None:
        self.name, self.folder = name, Path(name).expanduser()
        with needing("hub"):
            import huggingface_hub  # noqa: F401
        self._remote = not self.folder.is_dir()
        self._repository, _, self._revision = name.partition("@")
        self._download("*.json", "*.txt", "*.model")
        self._revision = self.folder.name if self._remote else ""  # the commit, so that all files are of the same one
        self._config = self._json("config.json")
        self.library = "timm" if "architecture" in self._config and "model_type" not in self._config else "transformers"
        self.is_text = self.library == "transformers" and not self._classifies_images()

    def details(self, size: list[int] | None, tokens: int | None) -> tuple[list[int], dict[str, Any]]:
        """The shape of one input, and the details from which `build` makes the model, but for its head."""
        with explained(self.name):
            shape, details = self._timm(size) if self.library == "timm" else self._transformers(size, tokens)
        details["hub"] |= {"revision": self._revision} if self._revision else {}
        return shape, details

    def weights(self, hub: dict[str, Any], classes: int) -> State:
        """With a fresh head."""
        return tensors_of(self.load(hub, classes)[0])

    def load(self, hub: dict[str, Any], classes: int) -> tuple[nn.Module, set[str]]:
        """The pretrained model, and the names of the tensors for which its files have no weights."""
        self._download("model*.safetensors")
        if not any(self.folder.glob("*.safetensors")):
            self._download("pytorch_model*.bin")  # both libraries read only tensors from it
        for file in self.folder.iterdir():  # the hub's cache names a large file by its SHA-256
            if re.fullmatch("[0-9a-f]{64}", digest := file.resolve().name) and not atomic.matches(file, digest):
                raise InputError(
                    f"{file.name} of {self.name} differs from its digest; remove {file.resolve()}, and try again"
                )
        with explained(self.name):
            if self.library == "timm":
                import timm

                options = {"pretrained": True, "num_classes": classes, **hub["config"]["model_args"]}
                return timm.create_model(f"local-dir:{self.folder}", **options), set()
            options = {"ignore_mismatched_sizes": True, "output_loading_info": True, "dtype": torch.float32}
            model, found = auto_class(self.is_text).from_pretrained(
                self.folder,
                config=configured(hub["config"], classes),
                trust_remote_code=False,
                use_kernels=False,
                **options,
            )
        return model, {*found["missing_keys"], *(item[0] for item in found["mismatched_keys"])}

    def _download(self, *patterns: str) -> None:
        from huggingface_hub import snapshot_download

        if not self._remote:
            return
        try:
            with quiet():
                self.folder = Path(
                    snapshot_download(
                        self._repository,
                        revision=self._revision or None,
                        allow_patterns=list(patterns),
                        ignore_patterns="*/*",
                    )
                )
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
        return [channels, *(size or usual)], details | resizing(own.get("interpolation"))

    def _transformers(self, size: list[int] | None, tokens: int | None) -> tuple[list[int], dict[str, Any]]:
        hub = {"library": "transformers", "config": harmless(self._config), "text": self.is_text}
        if not self.is_text:
            self._json("preprocessor_config.json")
            shape, details = image_details(self.folder, self._config.get("num_channels", 3), size)
            return shape, details | {"hub": hub}
        if self._config.get("is_encoder_decoder"):
            raise InputError(
                f"{self.name} is not a text encoder; choose one such as distilbert/distilbert-base-uncased"
            )
        shape, details = text_details(self.folder, self._config, tokens)
        return shape, details | {"hub": hub | {"config": harmless(self._config) | {"pad_token_id": details["pad"]}}}
