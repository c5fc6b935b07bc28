"""Coward as a user installs it, outside the checkout. Only its dependencies come from this environment."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distributions
from pathlib import Path

import pytest

from rig import ROOT

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]
EXTRAS_ONLY = ("ray", "flwr")


def run(*command, home):
    return subprocess.run(command, cwd=home, stdout=subprocess.PIPE, text=True, check=True).stdout


def wheel(home):
    run(*PIP, "wheel", *OFFLINE, ROOT, home=home)
    return next(home.glob("*.whl"))


def git_url(home):
    return f"git+{ROOT.as_uri()}"


def install(source, home):
    """The new environment's packages. Its `coward` cannot import what only the extras bring."""
    venv.create(home / "env")
    (packages,) = home.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    for name in EXTRAS_ONLY:
        (packages / f"{name}.py").write_text(f"raise ModuleNotFoundError(name={name!r})")
    run(*PIP, "--python", home / "env/bin/python", "install", *OFFLINE, "--ignore-installed", source(home), home=home)
    return packages


def test_a_wheel_holds_every_file_and_needs_no_extra(tmp_path, stored):
    packages = install(wheel, tmp_path)
    sources = [folder for folder in ROOT.glob("*/coward*") if (folder / "__init__.py").exists()]
    for folder in sources:
        files = [file for file in folder.rglob("*.*") if "__pycache__" not in file.parts]
        assert all((packages / file.relative_to(folder.parent)).is_file() for file in files)
        assert (packages / folder.name / "py.typed").exists()
    place = run("env/bin/python", "-c", "import coward_client; print(coward_client.__file__)", home=tmp_path)
    assert len(sources) == 6 and Path(place.strip()).is_relative_to(packages)
    run("env/bin/coward", "init", "fed", "--task", "digits", home=tmp_path)
    assert json.loads(run("env/bin/coward", "status", "fed", "--json", home=tmp_path))["round"] == 0

    (installed,) = distributions(name="coward-fl", path=[str(packages)])
    required = " ".join(line for line in installed.requires if "extra ==" not in line)
    assert "jinja2" in required and "matplotlib" in required
    shutil.rmtree(packages / "coward_lab")  # the operator's report needs nothing of it
    run("env/bin/coward", "report", stored / "federation", "--out", "report.html", home=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "Federation for rig.tasks:task" in page and "data:image/png" in page


@pytest.mark.slow
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_coward_runs_the_demo(source, tmp_path):
    install(source, tmp_path)
    run("env/bin/coward", "demo", "--out", "demo", home=tmp_path)
    assert json.loads((tmp_path / "demo/result.json").read_text())["attack_success"] <= 0.05
