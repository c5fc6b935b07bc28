"""Tiny random models of popular families: the model that leaves is the one that was judged, under each `tune`."""

import json

import pytest
import torch
import transformers as T
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file, save_model
from tokenizers import Tokenizer, models, pre_tokenizers
from torch import nn

import coward
from coward import InputError
from coward.data import Examples
from coward.exported.files import write_model
from coward.recipe import Recipe
from coward.tasks import load_task
from coward.training import train
from coward.training.features import KeptFeatures
from rig.hub import WORDS

CLASSES = ["x", "y", "z"]
SMALL = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 48}
PATCHES, TEXT = SMALL | {"image_size": 32, "patch_size": 8}, SMALL | {"vocab_size": 64}
SQUARE = {"height": 32, "width": 32}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
WINDOWS = {"image_size": 32, "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 4}
TOWERS = {"text_config": TEXT, "vision_config": PATCHES}

IMAGES = {
    "ViTModel": PATCHES,
    "DeiTModel": PATCHES,
    "BeitModel": PATCHES,
    "Dinov2Model": PATCHES,
    "Swinv2Model": WINDOWS,
    "ResNetModel": STAGES | {"embedding_size": 8},
    "ConvNextModel": STAGES | {"num_stages": 2},
    "CLIPModel": TOWERS,
    "SiglipModel": TOWERS,
    "MobileViTModel": {"image_size": 32, "hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 6 + [16]},
    "EfficientNetModel": {"image_size": 32, "width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128},
}
PROCESSORS = {
    "CLIPModel": lambda: T.CLIPImageProcessor(size={"shortest_edge": 36}, crop_size=SQUARE),
    "MobileViTModel": lambda: T.MobileViTImageProcessor(size={"shortest_edge": 32}, crop_size=SQUARE),
    "EfficientNetModel": lambda: T.EfficientNetImageProcessor(size=SQUARE),
}
TEXTS = {
    "BertForMaskedLM": TEXT,
    "RobertaForMaskedLM": TEXT | {"pad_token_id": 0},
    "DistilBertModel": {"vocab_size": 64, "dim": 32, "n_layers": 1, "n_heads": 2, "hidden_dim": 48},
    "ElectraModel": TEXT | {"embedding_size": 16},
    "DebertaV2Model": TEXT | {"pooler_hidden_size": 32},
    "XLNetLMHeadModel": {"vocab_size": 64, "d_model": 32, "n_layer": 1, "n_head": 2, "d_inner": 48},
    "GPT2LMHeadModel": {"vocab_size": 64, "n_embd": 32, "n_layer": 1, "n_head": 2},
    "LlamaForCausalLM": TEXT | {"pad_token_id": 2},
    "Qwen3ForCausalLM": TEXT | {"num_key_value_heads": 2, "head_dim": 16},
}
TIMM = {
    "eva02_tiny_patch14_224": {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 1, "num_heads": 2},
    "beit_base_patch16_224": {"img_size": 32, "patch_size": 8, "embed_dim": 32, "depth": 1, "num_heads": 2},
    "test_efficientnet": {},
}


def saved(folder, family):
    folder.mkdir()
    if family in TIMM:
        import timm

        save_file(timm.create_model(family, **TIMM[family]).state_dict(), folder / "model.safetensors")
        own = {
            "input_size": [3, 32, 32],
            "num_classes": 1000,
            "classifier": "classifier" if "test" in family else "head",
        }
        config = {"architecture": family, "num_classes": 1000, "model_args": TIMM[family], "pretrained_cfg": own}
        (folder / "config.json").write_text(json.dumps(config))
        return str(folder)
    kind = getattr(T, family)
    kind(kind.config_class(**(IMAGES | TEXTS)[family])).save_pretrained(folder)
    if family in IMAGES:
        PROCESSORS.get(family, lambda: T.ViTImageProcessor(size=SQUARE))().save_pretrained(folder)
    else:
        words = Tokenizer(
            models.WordLevel({word: n for n, word in enumerate(["[PAD]", "[UNK]", "[EOS]", "a", *WORDS])}, "[UNK]")
        )
        words.pre_tokenizer = pre_tokenizers.Whitespace()
        T.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]", model_max_length=32).save_pretrained(
            folder
        )
    return str(folder)


def inputs_for(task):
    texts = [" ".join(WORDS[start : 2 * start + 2]) for start in range(6)]
    return task.kind.encode(texts) if task.kind.noun == "texts" else torch.rand(6, *task.input_shape)


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr("coward.network.has_native_bfloat16", lambda device: False)


@pytest.mark.parametrize("family", [*IMAGES, *TEXTS, *TIMM])
def test_the_export_is_the_judged_model_whatever_a_site_writes_and_whatever_its_batch(tmp_path, family):
    folder = saved(tmp_path / "model", family)
    for tune in ("full", "head", "lora"):
        task = load_task(folder, classes=CLASSES, tune=tune)
        network, inputs = task.first_network(0), inputs_for(task)
        shared = network.shared()
        network.load(
            shared | {name: shared[name] + 0.05 * torch.randn_like(shared[name]) for name in network.schema.parameters}
        )
        write_model(file := tmp_path / f"{tune}.safetensors", task.spec, network.state(), 1)
        judged, exported = network.logits(inputs), coward.load(file)
        close = {"atol": 1e-3 * float(judged.abs().max()), "rtol": 0}
        torch.testing.assert_close(exported(inputs), judged, **close)
        torch.testing.assert_close(exported(inputs[:1]), judged[:1], **close)
        assert str(tmp_path).encode() not in file.read_bytes()
        if tune != "full":
            network(inputs).sum().backward()
            assert all(parameter.grad is not None for parameter in network.trainable())
            assert tune == "lora" or sum(map(torch.numel, network.trainable())) < 1300


@pytest.mark.parametrize("family", ["ViTModel", "CLIPModel", "MobileViTModel", "EfficientNetModel"])
def test_a_model_gets_the_pixels_that_its_own_processor_gives(tmp_path, family):
    task = load_task(folder := saved(tmp_path / "model", family), classes=CLASSES)
    picture = Image.new("RGB", (32, 32), (13, 240, 99))
    expected = T.AutoImageProcessor.from_pretrained(folder)(images=picture, return_tensors="pt")["pixel_values"]
    given = task.preprocess((torch.tensor([13, 240, 99]) / 255).view(1, 3, 1, 1).expand(1, *task.input_shape))
    torch.testing.assert_close(
        given["pixel_values"] if isinstance(given, dict) else given, expected, atol=1e-3, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("family", "kept"),
    [
        ("ResNetModel", True),
        ("test_efficientnet", True),
        ("BertForMaskedLM", True),
        ("DistilBertModel", True),
        ("GPT2LMHeadModel", False),
    ],
)
def test_a_head_learns_the_same_from_kept_features_and_the_body_does_not_run(tmp_path, monkeypatch, family, kept):
    task = load_task(saved(tmp_path / "model", family), classes=CLASSES, tune="head")
    network, states = task.first_network(0), []
    monkeypatch.setattr(nn.Module, "train", lambda model, mode=True: model)  # so that dropout is off in both
    data, first, sizes = Examples(inputs_for(task), torch.arange(6) % 3), network.shared(), []
    runner, (features,) = KeptFeatures(network, 1e9, 4).of(data)
    assert (runner is not network) == kept and KeptFeatures(network, 100, 4).of(data)[0] is network
    earliest = next(layer for layer in network.model.modules() if isinstance(layer, nn.Conv2d | nn.Embedding))
    earliest.register_forward_pre_hook(lambda _, given: sizes.append(len(given[0])))
    for trained, examples in ((network, data), (runner, features)):
        network.load(first), sizes.clear()
        train(trained, examples, Recipe(class_prior="site"), rate=0.1, generator=torch.Generator().manual_seed(0))
        states.append(network.shared())
    torch.testing.assert_close(*states)
    assert (6 in sizes) != kept and any(not tensor.equal(first[name]) for name, tensor in states[0].items())


def test_a_file_that_lacks_its_vision_tower_is_refused(tmp_path):
    file = tmp_path / "model" / "model.safetensors"
    folder = saved(file.parent, "CLIPModel")
    save_file(
        {name: item.clone() for name, item in load_file(file).items() if "vision" not in name}, file, {"format": "pt"}
    )
    with pytest.raises(InputError, match="has no weights for vision_model"):
        load_task(folder, classes=CLASSES)


def test_a_tokenizer_in_python_is_refused_in_one_line(tmp_path):
    T.CanineModel(T.CanineConfig(**SMALL, num_hash_buckets=64)).save_pretrained(tmp_path)
    T.CanineTokenizer().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="written in Python"):
        load_task(str(tmp_path), classes=CLASSES)


def test_a_stored_federations_idle_adapters_are_not_merged(coward, tmp_path, monkeypatch):
    from coward_server.admin.cleaning import clean_state
    from coward_server.storage.checkpoints import Checkpoints
    from coward_server.storage.folder import Folder

    monkeypatch.setattr("coward.tasks.defining.probe_adapters", lambda spec: {})
    folder = saved(tmp_path / "model", "eva02_tiny_patch14_224")
    assert coward("init", tmp_path / "fed", "--task", folder, "--set", "classes=a,b", "--set", "tune=lora").status == 0
    stored = Folder.open(tmp_path / "fed")
    state = Checkpoints(stored).load(stored.ledger.head())
    monkeypatch.setattr(Checkpoints, "load", lambda *_: {name: tensor + 1 for name, tensor in state.items()})
    ups = {
        name: bool(tensor.any())
        for name, tensor in clean_state(stored, stored.ledger.head())[0].items()
        if "lora_B" in name
    }
    assert ups == {name: ".qkv." not in name for name in ups} and not all(ups.values())


def test_a_revision_is_asked_for_and_its_commit_is_recorded(tmp_path, monkeypatch):
    folder, asked = saved(tmp_path / ("c0ffee" * 6), "ViTModel"), []
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, revision, **_: asked.append((name, revision)) or folder
    )
    task = load_task("owner/name@v2", classes=CLASSES)
    write_model(file := tmp_path / "model.safetensors", task.spec, task.first_state(0), 1)
    assert asked[0] == ("owner/name", "v2") and set(asked[1:]) == {("owner/name", "c0ffee" * 6)}
    assert json.loads(safe_open(file, "pt").metadata()["details"])["hub"]["revision"] == "c0ffee" * 6


def test_tied_weights_that_were_saved_once_load(tmp_path):
    def tied():
        model = nn.Sequential(nn.Flatten(), nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 2))
        model[2].weight = model[1].weight
        return model

    save_model(model := tied(), file := tmp_path / "start.safetensors")
    torch.testing.assert_close(coward.Task(tied, (1, 2, 2), ["a", "b"]).first_state(1, file), dict(model.state_dict()))
