"""Building a timm or transformers model from its configuration. No code that comes with a model is ever run."""

import inspect
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from safetensors import SafetensorError
from torch import nn

from coward.errors import InputError, needing

IMAGENET = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]
# These make transformers fetch or import code, or tell of the operator's machine.
_NEVER_PASSED = ("auto_map", "custom_pipelines", "quantization_config", "backbone", "use_pretrained_backbone", "dtype")


def build(hub: dict[str, Any], classes: int) -> nn.Module:
    """The architecture alone, from values that a server or a file supplied. It reaches no network."""
    config = harmless(hub["config"])
    if hub["library"] == "transformers":
        with explained("the model"):
            model: nn.Module = auto_class(hub["text"]).from_config(configured(config, classes), trust_remote_code=False)
        return model
    with needing("hub"):
        import timm
    # These would name files or other repositories.
    reserved = {*inspect.signature(timm.create_model).parameters, "num_classes"}
    if (name := config["architecture"]) not in timm.list_models():
        raise InputError(f"timm {timm.__version__} has no architecture {name!r}; upgrade it")
    arguments = {key: value for key, value in config["model_args"].items() if key not in reserved}
    with explained(name):
        return cast(nn.Module, timm.create_model(name, num_classes=classes, **arguments))


def extra_arguments(hub: dict[str, Any], shape: list[int]) -> dict[str, bool]:
    """A vision transformer takes images of another size than its own only if asked to."""
    if hub["library"] == "timm" or [hub["config"].get("image_size")] * 2 == shape[1:]:
        return {}
    kind = auto_class(False)._model_mapping[type(configured(harmless(hub["config"]), 2))]
    takes = inspect.signature((kind[0] if isinstance(kind, tuple) else kind).forward).parameters
    return {name: True for name in ["interpolate_pos_encoding"] if name in takes}


def auto_class(is_text: bool) -> Any:
    with needing("hub"):
        import transformers
    return transformers.AutoModelForSequenceClassification if is_text else transformers.AutoModelForImageClassification


def configured(config: dict[str, Any], classes: int) -> Any:
    with needing("hub"):
        from transformers import AutoConfig

    values = {key: value for key, value in config.items() if key not in ("id2label", "label2id", "problem_type")}
    if values.get("model_type") == "timm_wrapper":
        raise InputError("name the timm model itself, and not its wrapper for transformers")
    return AutoConfig.for_model(**values | {"num_labels": classes})


def harmless(config: Any) -> Any:
    if not isinstance(config, dict):
        return config
    return {
        key: harmless(value)
        for key, value in config.items()
        if not (key.startswith("_") or key.endswith(("_implementation", "torch_dtype")) or key in _NEVER_PASSED)
    }


@contextmanager
def explained(name: str) -> Iterator[None]:
    try:
        with quiet(), needing("hub"):
            yield
    except InputError:
        raise
    except (OSError, ValueError, RuntimeError, TypeError, KeyError, AssertionError, SafetensorError) as error:
        raise InputError(f"cannot load {name}: {str(error).strip().partition(chr(10))[0][:200]}") from error


@contextmanager
def quiet() -> Iterator[None]:
    """The libraries log each request, and warn of the fresh head that is wanted here."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
