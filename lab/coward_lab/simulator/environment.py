"""An experiment's parts, built from its keys: the images, the sites' shards, the attack and the defence."""

import hashlib
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import torch
from torch import Tensor

from coward.data import Examples, has_test_split, load_images, splits
from coward.data.sheets import is_sheet
from coward.data_sets import DATA_SETS
from coward.defence import Method
from coward.defence.registry import PLANTING, build_method
from coward.errors import InputError, check_number
from coward.io.config import call_with
from coward.io.plugins import load_attribute
from coward.states import digest
from coward.task_keys import SCHEMA_KEYS, is_hub_name, read_classes
from coward.tasks import Task, load_task
from coward.tasks.recipes import fitted_to
from coward.training.prior import class_counts, federation_mix, shares_of, with_prior
from coward.watermark import data as planting_data
from coward.watermark.data import PlantingData
from coward_lab import partition
from coward_lab.attacks import ATTACKS
from coward_lab.attacks.stage import Stage
from coward_lab.attacks.vanilla import Vanilla
from coward_lab.quirks import Quirk, habits, read_quirks
from coward_lab.simulator.experiment import Experiment
from coward_lab.simulator.real_sites import RealSite, pooled, read_sites
from coward_lab.triggers import TRIGGERS, USUAL
from coward_lab.triggers.base import Backdoor, Setting, Trigger

if TYPE_CHECKING:
    from coward_lab.simulator.private import PrivateSite

Base = TypeVar("Base")

CLIENTS, IMAGES_FOR_EACH = 100, 70
NOISE_IMAGES = 2000


def key_for(seed: int) -> bytes:
    """A key made from the seed lets a run be repeated. No attack is given it."""
    return hashlib.sha256(f"demo {seed}".encode()).digest()


def task_of(experiment: Experiment) -> Task:
    """With no `sample` or `classes`, `data` or the first of the `sites` gives them."""
    names = ("classes", "image_size", "tune", "sample", "label", "max_tokens", "pixel_range", *SCHEMA_KEYS)
    keys = {key: getattr(experiment, key) for key in names}
    data = experiment.sites[0] if experiment.sites else experiment.data
    if data and experiment.task not in DATA_SETS and ":" not in experiment.task and not experiment.sample:
        place = splits.locate(Path(data), "train") if Path(data).exists() else None
        if place and (is_sheet(place) or (experiment.columns and place.is_file())):
            keys["sample"] = place
        elif place and place.is_dir() and not experiment.classes:
            keys |= {"classes": read_classes(data), "sample": place}
        elif not place and experiment.sites:
            raise InputError(f"{data}: no such file or folder")
    return load_task(experiment.task, experiment.model, pretrained=bool(experiment.initial_weights), **keys)


class Environment:
    """Making one checks all that the experiment's keys alone cannot, and trains nothing."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.task = task_of(experiment)
        self.network = self.task.network(experiment.device)
        if not self.network.classifies or not self.task.input_shape:
            raise InputError("the simulator's attacks are on classifiers of images, rows or texts")
        weights = Path(experiment.initial_weights) if experiment.initial_weights else None
        self.first_state = self.task.first_state(experiment.seed, weights)
        self.network.load(self.first_state)
        self.head_factor = fitted_to(experiment.training, self.task.spec, self.network).head_factor
        check_number("target", experiment.target, 0, len(self.task.classes) - 1, whole=True)
        self.real_sites = self._real_sites()
        self._whole, self.test = self._train_and_test()
        self.backdoor = self.make_backdoor(experiment.trigger, experiment.target, experiment.trigger_options)
        self.notes = [note] if (note := self.backdoor.trigger.note) else []
        self.method = self.make_method(experiment.defence, experiment.defence_options)
        self.attack = self._attack()

        self.sites = self._roll()
        """The attackers come first."""
        if experiment.quirks:
            quirks = read_quirks(experiment.quirks)
        else:
            quirks = habits(len(self.sites)) if experiment.variety == "habits" else [Quirk()] * len(self.sites)
        self.quirks = dict(zip(self.sites, quirks, strict=True))

    def _real_sites(self) -> dict[str, RealSite]:
        experiment = self.experiment
        limits = {"most_train": experiment.images, "most_test": experiment.final_images}
        return read_sites(self.task, experiment.sites, seed=experiment.seed, **limits) if experiment.sites else {}

    def _train_and_test(self) -> tuple[Examples, Examples]:
        experiment = self.experiment
        if sites := self.real_sites.values():
            train, test = pooled(site.train for site in sites), pooled(site.test for site in sites)
        elif has_test_split(self._path(experiment.task), experiment.task):
            train, test = self._read("train"), self._read("test")
        else:
            whole = self._read("train")
            held_out = torch.arange(len(whole)) % 5 == 0
            train, test = whole[~held_out], whole[held_out]
        return train, test.sample(experiment.final_images or 10**9, 0).in_memory().to(self.network.device)

    def _roll(self) -> list[str]:
        experiment = self.experiment
        if names := list(self.real_sites):
            first = (experiment.first_attacker or 1) - 1
            return names[first:] + names[:first]
        count = min(len(self._whole), experiment.images or len(self._whole))
        clients = experiment.clients or max(experiment.clients_per_round, min(CLIENTS, count // IMAGES_FOR_EACH))
        if count < 2 * partition.FEWEST * clients:
            raise InputError(f"{count} {self.task.kind.noun} are too few for {clients} clients")
        return [f"site-{number:0{len(str(clients))}}" for number in range(1, clients + 1)]

    def other_images(self, name: str) -> Examples:
        """Another built-in set, fitted to the task's shape."""
        return _load(self._path(name, alone=False), name, self.task.input_shape, None, "train")

    @cached_property
    def train(self) -> Examples:
        images = self._whole.sample(self.experiment.images or len(self._whole), self.experiment.seed).in_memory()
        for withheld in () if (rare := self.backdoor.trigger.withheld) is None else rare:
            images = images[(images.inputs != withheld).flatten(1).any(dim=1)]
        return images

    @cached_property
    def fingerprint(self) -> str:
        """Of the training images and the first weights. What is shared between runs is filed under it."""
        return digest({"x": self.train.inputs, "y": self.train.labels} | self.first_state)

    @cached_property
    def shards(self) -> dict[str, Examples]:
        experiment = self.experiment
        if self.real_sites:
            return {site: self.real_sites[site].train.to(self.network.device) for site in self.sites}
        deal = partition.consortium_shards if experiment.quirks else partition.dirichlet_shards
        shards = deal(self.train, len(self.sites), experiment.alpha, experiment.seed)
        if experiment.variety == "sizes-and-contrast":
            shards = partition.of_unlike_size_and_contrast(shards, experiment.seed)
        return {site: shard.to(self.network.device) for site, shard in zip(self.sites, shards, strict=True)}

    @cached_property
    def private_sites(self) -> "dict[str, PrivateSite]":
        if (epsilon := self.experiment.epsilon) is None:
            return {}
        from coward_lab.simulator.private import PrivateSite

        place, classes, rounds = self.experiment.private_site, self.network.num_classes, self.experiment.rounds
        names = [list(self.real_sites)[place - 1]] if place else self.sites
        return {site: PrivateSite(epsilon, self.shards[site], classes, self.site_seed(site), rounds) for site in names}

    def reported_counts(self, site: str) -> Sequence[float]:
        private = self.private_sites.get(site)
        return private.counts if private else class_counts(self.shards[site], self.network.num_classes)

    def site_seed(self, site: str) -> int:
        """What `coward join --seed` would be given."""
        return self.experiment.seed * len(self.sites) + list(self.real_sites or self.sites).index(site)

    def as_exported(self) -> AbstractContextManager[None]:
        """The loaded state carries the federation's class mix, as an exported model does."""
        return with_prior(self.network, self.experiment.training, self._mix)

    @cached_property
    def _mix(self) -> Tensor:
        present = [site for site in self.sites if self.quirks[site].joins_after < 1]
        return federation_mix([shares_of(self.reported_counts(site)).tolist() for site in present])

    def attackers_images(self, slot: int) -> Examples:
        if not (count := self.experiment.attacker.images):
            return self.shards[self.sites[slot]]
        seed = self.site_seed(self.sites[0 if self.attack.shares_data else slot]) + 2**50
        return self.train.sample(count, seed).to(self.network.device)

    def make_backdoor(self, name: str, target: int, options: dict[str, object]) -> Backdoor:
        experiment = self.experiment
        data = self._path(experiment.task)
        kind, train = (
            self.task.kind,
            self._whole if torch.is_tensor(self._whole.inputs) else self._whole.sample(200, 0).in_memory(),
        )
        setting = Setting(task=experiment.task, data=data, train=train, target=target, seed=experiment.seed, kind=kind)
        if name == Experiment.trigger and kind.noun != "images":
            name = USUAL.get(kind.noun, name)
        trigger = _subclass("trigger", TRIGGERS.get(name, name), Trigger)
        if name in TRIGGERS and not isinstance(kind, trigger.kind):
            raise InputError(f"the trigger {name} is for {trigger.kind.noun}, and the task takes {kind.noun}")
        return Backdoor(call_with(trigger, options, setting), target)

    def make_method(self, name: str, options: dict[str, object]) -> Method:
        if name in PLANTING and self.task.kind.noun == "images":
            planting = self._planting_data(name)
            options = options | planting.options
            self.notes.append(f"planting set: {planting.label}")
        network = self.task.network(self.experiment.device)
        return build_method(name, network, key_for(self.experiment.seed), options)

    def _attack(self) -> Vanilla:
        experiment, planted = self.experiment, self.method.planting_set
        stage = Stage(
            network=self.network,
            backdoor=self.backdoor,
            settings=experiment.attacker,
            attackers=experiment.attackers,
            sites=min(experiment.clients_per_round, experiment.clients or 10**9),
            server_step=experiment.server_step,
            watermark_label=None if planted is None else int(planted.watermark().labels.cpu().mode().values),
            seed=experiment.seed,
        )
        if experiment.attack == "none":
            return Vanilla(stage)
        kind = _subclass("attack", ATTACKS.get(experiment.attack, experiment.attack), Vanilla)
        return call_with(kind, experiment.attack_options, stage)

    def _planting_data(self, defence: str) -> PlantingData:
        wanted, shape = self.experiment.planting_data, self.task.input_shape
        if wanted == "noise":
            noise = torch.randn(NOISE_IMAGES, *shape, generator=torch.Generator().manual_seed(self.experiment.seed))
            kinds = torch.arange(NOISE_IMAGES) % len(self.task.classes)
            return PlantingData("Gaussian noise", Examples((0.5 + noise / 4).clamp(0, 1), kinds))
        if wanted in DATA_SETS:
            return PlantingData(wanted, self.other_images(wanted))
        download, at_hand = self.experiment.task != "digits", partial(self._path, alone=False)  # digits needs none
        return planting_data.choose(defence, wanted, self.task.classes, shape, download=download, at_hand=at_hand)

    def _read(self, split: str) -> Examples:
        """Runs in one process share a built-in set. A user's own images stay on disk until they are drawn."""
        name, task = self.experiment.task, self.task
        if name in DATA_SETS:
            return _load(self._path(name), name, task.input_shape, tuple(task.classes), split)
        return task.read(self._path(name), split=split).examples

    def _path(self, name: str, *, alone: bool = True) -> Path | None:
        """`data` is one set, or a folder that holds several as NAME or NAME.npz."""
        if self.experiment.data is None:
            return None
        root = Path(self.experiment.data)
        if is_hub_name(name):  # which may be a model's own folder
            return root
        return next((path for path in (root / name, root / f"{name}.npz") if path.exists()), root if alone else None)


@lru_cache(8)
def _load(
    path: Path | None, name: str, shape: tuple[int, ...], classes: tuple[str, ...] | None, split: str
) -> Examples:
    return load_images(path, name=name, shape=shape, classes=classes, split=split)


def _subclass(kind: str, name: str, base: type[Base]) -> type[Base]:
    found = load_attribute(kind, name)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"the {kind} {name} must be a subclass of {base.__module__}.{base.__name__}")
    return found
