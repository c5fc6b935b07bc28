"""One experiment's keys, and their checks. Importing this module does not import torch."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from coward.data_sets import DATA_SETS
from coward.defence.registry import check_defence
from coward.errors import InputError, check_names, check_number
from coward.io.config import call_with
from coward.recipe import Recipe
from coward.task_keys import is_hub_name, read_classes, read_labels, read_names, read_range, read_size
from coward.tasks.recipes import with_defaults
from coward.tasks.spec import TUNES
from coward_lab.attacks import ATTACKS
from coward_lab.attacks.settings import AttackSettings
from coward_lab.triggers import TRIGGERS

CALIBRATION_ROUNDS = 8
_LIGHT_ATTACKER = {"images": 320, "epochs": 3, "batch_size": 32, "poisoned_share": 0.3}
_AS_PUBLISHED = {"class_prior": "none"}
SCALES: dict[str, dict[str, Any]] = {
    "quick": {
        "model": "resnet8-quick",
        "rounds": 30,
        "attack_from": 16,
        "server_step": 0.5,
        "images": 10_000,
        "test_images": 50,
        "final_images": 2000,
        "warm_epochs": 30,
        "warm_optimiser": "muon",
        "trigger": "patch",
        "training": _AS_PUBLISHED,
        "attacker": _LIGHT_ATTACKER,
    },
    "laptop": {
        "model": "resnet8",
        "rounds": 28,
        "images": 20_000,
        "test_images": 500,
        "warm_epochs": 6,
        "attacker": _LIGHT_ATTACKER,
    },
    "paper": {
        "model": "resnet18-paper",
        "rounds": 210,
        "attack_from": 11,
        "warm_rounds": 990,
        "server_step": 0.5,
        "training": _AS_PUBLISHED,
    },
}
STUDIES = ("federation", "interplay")
VARIETIES = ("none", "sizes-and-contrast", "habits")
OPTION_TABLES = ("attack_options", "trigger_options", "defence_options")
_READERS: dict[str, Callable[[object], object]] = {
    **{"classes": read_classes, "image_size": read_size, "pixel_range": read_range, "labels": read_labels},
    **dict.fromkeys(("columns", "categories", "ignore", "missing"), read_names),
}
_FLAGS = (bool, bool | None)
_WHOLE_NUMBERS = {
    "rounds": (1, 10**6),
    "attack_from": (1, 10**6),
    "attackers": (0, 10**4),
    "first_attacker": (1, 10**5),
    "private_site": (1, 10**5),
    "clients": (1, 10**5),
    "clients_per_round": (1, 10**4),
    "images": (10, 10**9),
    "test_images": (10, 10**9),
    "final_images": (10, 10**9),
    "warm_epochs": (0, 10**4),
    "warm_rounds": (0, 10**6),
    "target": (0, 10**6),
    "first_target": (0, 10**6),
    "seed": (0, 2**40),
    "threads": (1, 4096),
    "max_tokens": (24, 8192),
}


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """docs/experiments.md says what each key means. Make one with `from_table`, which fills in its scale."""

    task: str = "digits"
    data: str | None = None
    sites: list[str] | None = None
    model: str | None = None
    classes: list[str] | None = None
    image_size: list[int] | None = None
    initial_weights: str | None = None
    sample: str | None = None
    label: str | None = None
    max_tokens: int | None = None
    pixel_range: list[float] | None = None
    labels: dict[str, list[str]] | None = None
    columns: list[str] | None = None
    categories: list[str] | None = None
    ignore: list[str] | None = None
    missing: list[str] | None = None
    decimal_mark: str | None = None
    scale: str = "laptop"
    study: str = "federation"
    defence: str = "coward"
    attack: str = "vanilla"
    trigger: str = "pixel"
    target: int = 0
    attackers: int = 1
    first_attacker: int | None = None
    alpha: float = 0.9
    seed: int = 0
    rounds: int
    attack_from: int
    clients: int | None = None
    clients_per_round: int = 10
    variety: str = "none"
    quirks: str | None = None
    tune: str | None = None
    pretrain_on: str | None = None
    images: int | None = None
    test_images: int | None = None
    final_images: int | None = None
    warm_epochs: int = 0
    warm_optimiser: str | None = None
    warm_rounds: int = 0
    server_step: float = 1.0
    update_bits: int | None = None
    planting_data: str | None = None
    probe: bool = False
    compare: bool | None = None
    epsilon: float | None = None
    private_site: int | None = None
    first_trigger: str = "wanet"
    first_target: int = 1
    published: str | None = None
    device: str = "auto"
    threads: int = 1
    training: Recipe = field(default_factory=Recipe)
    attacker: AttackSettings = field(default_factory=AttackSettings)
    attack_options: dict[str, Any] = field(default_factory=dict)
    trigger_options: dict[str, Any] = field(default_factory=dict)
    defence_options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for item in fields(self):
            value = getattr(self, item.name)
            if item.type in (str, str | None, *_FLAGS) and not isinstance(value, item.type):  # type: ignore[arg-type]
                raise InputError(
                    f"{item.name} must be {'true or false' if item.type in _FLAGS else 'text'}, not {value!r}"
                )
            if item.name in _WHOLE_NUMBERS and value is not None:
                check_number(item.name, value, *_WHOLE_NUMBERS[item.name], whole=True)
        check_number("alpha", self.alpha, 1e-3, 1e6)
        check_number("server_step", self.server_step, 1e-6, 1)
        if self.update_bits not in (None, 16, 32):
            raise InputError(f"update_bits must be 16 or 32, not {self.update_bits!r}")
        check_defence(self.defence)
        check_names("study", [self.study], STUDIES)
        check_names("variety", [self.variety], VARIETIES)
        check_names("tune", [self.tune or "full"], TUNES)
        check_names("warm_optimiser", [self.warm_optimiser or "sgd"], ("sgd", "muon"))
        check_names("data set", [self.pretrain_on or "digits"], DATA_SETS)
        for key, named in (("sites", self.sites), ("quirks", self.quirks and self.quirks.split())):
            if named is not None and {self.clients, self.clients_per_round} != {len(named)}:
                raise InputError(
                    f"{key} names every site, and all take part; leave out clients and clients_per_round"
                    + ", and give each site one quirk" * bool(self.sites and self.quirks)
                )
        if self.private_site and not (self.epsilon is not None and self.private_site <= len(self.sites or ())):
            raise InputError("private_site is a place in the list of sites, and needs an epsilon")
        if self.compare and not self.sites:
            raise InputError("compare measures each site on its own data, so it needs sites")
        if self.sites and self.data:
            raise InputError("sites gives each site its own data; leave out data")
        if self.first_attacker and self.first_attacker > len(self.sites or ()):
            raise InputError(f"first_attacker is a place in the list of sites, which has {len(self.sites or ())}")
        for kind, name, known in (
            ("attack", self.attack, ["none", *ATTACKS]),
            ("trigger", self.trigger, TRIGGERS),
            ("trigger", self.first_trigger, TRIGGERS),
        ):
            check_names(kind, [] if ":" in name else [name], known)
        if self.attackers > (most := min(self.clients_per_round, self.clients or 10**9)):
            raise InputError(f"attackers is a count, and {self.attackers} do not fit in a round of {most} sites")
        if self.attacked and self.attack_from > self.rounds:
            raise InputError(f"attack_from ({self.attack_from}) is past the last round ({self.rounds})")

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "Experiment":
        check_names("key", table, [item.name for item in fields(cls)])
        check_names("scale", [scale := str(table.get("scale", "laptop"))], SCALES)
        known = DATA_SETS.get(str(table.get("task", "digits")))
        base: dict[str, Any] = SCALES[scale] | ({} if known else {"model": None})
        if "quirks" in table:
            base |= dict.fromkeys(("clients", "clients_per_round"), len(str(table["quirks"]).split()))
        if "sites" in table:
            table = {**table, "sites": _read_sites(table["sites"])}
            base |= dict.fromkeys(("clients", "clients_per_round"), len(table["sites"])) | {"images": None}
        if (
            {"initial_weights", "sites"} & table.keys()
            or "pretrain_on" in table
            or is_hub_name(str(table.get("task", "")))
        ):
            base |= {"warm_epochs": 0, "warm_rounds": 0}
        values = base | dict(table)
        for name, read in _READERS.items():
            values[name] = read(table[name]) if name in table else None
        for name in ("training", "attacker", *OPTION_TABLES):
            if not isinstance(table.get(name, {}), Mapping):
                raise InputError(f"{name} must be a table of keys, not {table[name]!r}")
            values[name] = {**base.get(name, {}), **table.get(name, {})}
        check_number("rounds", values["rounds"], *_WHOLE_NUMBERS["rounds"], whole=True)
        if "attack_from" not in table:
            values["attack_from"] = min(base.get("attack_from", CALIBRATION_ROUNDS + 1), values["rounds"] // 2 + 1)
        values["training"] = call_with(
            Recipe, with_defaults(str(values.get("task", cls.task)), values.get("tune"), values["training"])
        )
        values["attacker"] = call_with(AttackSettings, values["attacker"])
        return cls(**values)

    @property
    def attacked(self) -> bool:
        return self.attack != "none" and self.attackers > 0

    def table(self) -> dict[str, Any]:
        """As JSON values. Unset keys are left out, so that a later release's new key renames no run."""
        table: dict[str, Any] = json.loads(json.dumps(asdict(self), default=str))
        table["training"] = {key: value for key, value in table["training"].items() if value is not None}
        if self.training.class_prior == "none":
            del table["training"]["class_prior"]
        return {key: value for key, value in table.items() if value is not None}


def tag(*values: object) -> str:
    """A short, stable name for these values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:12]


def _read_sites(given: object) -> list[str]:
    if not (isinstance(given, list) and len(given) > 1 and all(isinstance(path, str) and path for path in given)):
        raise InputError(f"sites lists a file or folder for each of two or more sites, not {given!r}")
    if len(set(given)) < len(given):
        raise InputError("sites lists the same file or folder twice")
    return given
