"""No tensor is left on the wrong device. Without a GPU, the second device is emulated."""

import json
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle
from multiprocessing import get_context

import numpy as np
import pytest

from coward.defence.registry import DEFENCES
from coward_lab.attacks import ATTACKS
from coward_lab.simulator.run import run_experiment
from coward_lab.triggers import TRIGGERS
from rig import hub, on_device, second_device
from rig.experiments import short
from rig.second_device import DEVICE, EMULATED

ON_IMAGES = sorted(TRIGGERS.keys() - {"rare-values", "words"})


@pytest.fixture(scope="module")
def there():
    with ProcessPoolExecutor(1, get_context("spawn"), second_device.install) as pool:
        yield lambda work, *arguments: pool.submit(work, *arguments).result()


def test_the_device_refuses_a_tensor_of_the_processor(there):
    refusal = "expected all tensors to be on emulated" if EMULATED else "Expected all tensors to be on the same device"
    with pytest.raises(RuntimeError, match=refusal):
        there(on_device.add_a_stray_tensor)


@pytest.mark.parametrize("options", [{}, {"profile": "paper", "images": 100}])
def test_a_guard_gives_the_processors_verdicts_and_hands_back_its_tensors(there, options):
    (found, cleaned, ran), (expected, *_) = (there(on_device.defend, device, options) for device in (DEVICE, "cpu"))
    for site, verdict in expected.items():
        assert found[site].flagged == verdict.flagged
        assert found[site].scores == pytest.approx(verdict.scores, abs=0.1, rel=0.05)
    assert found["e"].flagged and {tensor.device.type for state in cleaned for tensor in state.values()} == {"cpu"}
    if EMULATED:
        assert ran >= ({"convolution"} if options else {"convolution", "linalg_cholesky_ex", "_linalg_eigh"})


@pytest.mark.parametrize(("attack", "defence", "trigger"), list(zip(ATTACKS, cycle(DEFENCES), cycle(ON_IMAGES))))
def test_each_attack_defence_and_trigger_runs(there, tmp_path, attack, defence, trigger):
    settings = [f"attack={attack}", f"defence={defence}", f"trigger={trigger}", "model=resnet8-quick", "images=100"]
    summary = there(run_experiment, short(*settings, "rounds=2", f"device={DEVICE}"), tmp_path).summary
    assert [row["round"] for row in summary["curve"]] == [1, 2]


def images(folder):
    return hub.timm_model(folder / "model"), hub.pictures(folder / "images", 60), {"classes": "red,green,blue"}


def texts(folder):
    rows = [f"{hub.WORDS[number % 3]} {hub.WORDS[10 + number % 7]},{'xyz'[number % 3]}" for number in range(60)]
    (file := folder / "texts.csv").write_text("\n".join(["text,label", *rows]))
    return hub.text_model(folder / "model"), file, {"sample": file, "tune": "lora"}


def table(folder):
    rows = [f"{age},{'ab'[age % 2]},{'xyz'[age // 30]}" for age in np.random.default_rng(0).integers(90, size=60)]
    (file := folder / "rows.csv").write_text("\n".join(["age,ward,label", *rows]))
    return "table", file, {"sample": file}


@pytest.mark.parametrize("make", [images, texts, table])
def test_a_site_trains_and_its_model_is_used(there, federation, tmp_path, make):
    task, data, settings = make(tmp_path)
    settings |= {"training__proximal": 0.01, "training__class_weights": "balanced", "training__augmentation": "none"}
    rig, model = federation(str(task), clients_per_round=1, rounds=1, **settings), tmp_path / "model.safetensors"
    rig.serve()
    for command in (
        ("join", rig.invite("a"), "--data", data, "--save", model),
        ("evaluate", model, "--data", data),
        ("predict", model, data),
    ):
        assert there(on_device.command, *command, "--device", DEVICE) == 0
    assert rig.outcomes(1) == {"a": "accepted"}


@pytest.mark.parametrize("make", [images, texts, table])
def test_a_consortium_of_each_kind_of_input_is_defended(there, tmp_path, make):
    task, data, settings = make(tmp_path)
    quirks = "noisy logo framed private blurred" if make is images else "plain private plain"
    own = [f"task={task}", f"data={data}", f"quirks={quirks}", f"tune={settings.get('tune', 'full')}", "rounds=2"]
    own += ["attack=poisoning", "attack_from=1", "warm_epochs=0", "alpha=50", f"device={DEVICE}"]
    own += ["trigger_options.words=nan nus"] * (make is texts)
    assert there(on_device.command, "simulate", *(f"--set={item}" for item in own), "--out", tmp_path / "run") == 0
    assert len(json.loads((tmp_path / "run" / "result.json").read_text())["site_accuracy"]) == len(quirks.split())
