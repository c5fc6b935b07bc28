"""Each site's contribution: the sum of all that it has added to the model's parameters, kept on disk.

A sum's file never changes, and is named by its digest. So a saved state that names its files stays true whatever a
later round, or a crash in one, has written.
"""

import hashlib
import json
import tempfile
from collections.abc import Collection, Mapping
from dataclasses import astuple, dataclass, field
from functools import cached_property
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load, save_file

from coward.defence.registry import DEFAULT_CONTRIBUTION_GB
from coward.errors import CowardError, check_number
from coward.io import atomic
from coward.states import Schema, State, StateView, nest, pack, storage, unnest, unpack

MOST_OLDER_FILES = 1000


@dataclass(frozen=True)
class Sum:
    file: str
    updates: int


Sums = Mapping[str, Sum]
"""By site."""


@dataclass(frozen=True)
class Holdings:
    """Whose updates can be taken out of the model, and how many rounds of healing it still needs."""

    sums: Sums = field(default_factory=dict)
    healing: int = 0


def saved_sums(saved: StateView, group: str = "holdings") -> Sums:
    """Those that a saved state names."""
    named = json.loads(unpack(saved[f"{group}/sums"])) if f"{group}/sums" in saved else {}
    return {site: Sum(*item) for site, item in named.items()}


def damaged(file: Path) -> CowardError:
    return CowardError(
        f"{file} is damaged; restore it from a backup, or remove it, after which only a rollback takes that site's "
        "earlier updates out"
    )


class Contributions:
    """The files of the sums, in `folder` or else in a temporary one. Together they take at most `budget_gb`.

    A round writes its sums beside the last round's, so there is room for the sites of half the budget.
    """

    def __init__(self, schema: Schema, folder: Path | None = None, budget_gb: float = DEFAULT_CONTRIBUTION_GB) -> None:
        check_number("contribution_gb", budget_gb, 0, 1e6)
        self._names = sorted(schema.parameters)
        self._given = folder
        size = sum(4 * schema.tensors[name][0].numel() + 128 + len(name) for name in self._names)
        self.most_sites = int(budget_gb * 1e9 / max(1, 2 * size))

    @property
    def is_temporary(self) -> bool:
        return self._given is None

    def add(self, earlier: Sum | None, state: StateView, broadcast: StateView, share: float) -> Sum:
        """`earlier`, plus this `share` of the update from `broadcast` to `state`."""
        total = {name: (state[name].float() - broadcast[name].float()).mul_(share) for name in self._names}
        for name, tensor in self.read(earlier).items() if earlier else ():
            total[name] += tensor
        return self.write(total, 1 + (earlier.updates if earlier else 0))

    def subtract(self, taken: Sum, state: State) -> State:
        changes = self.read(taken).items()
        return state | {name: (state[name] - change).to(state[name].dtype).nan_to_num_() for name, change in changes}

    def read(self, item: Sum) -> State:
        content = (file := self._folder / item.file).read_bytes()
        if hashlib.sha256(content).hexdigest() != file.stem:
            raise damaged(file)
        return load(content)

    def saved(self, group: str, holdings: Holdings, *, whole: bool) -> State:
        """Unless it is `whole`, the sums are only named."""
        named = json.dumps({site: astuple(item) for site, item in sorted(holdings.sums.items())})
        saved = nest(group, {"sums": pack(named), "healing": torch.tensor(holdings.healing)})
        for item in holdings.sums.values() if whole else ():
            saved |= nest(f"sums/{item.file}", self.read(item))
        return saved

    def loaded(self, group: str, saved: StateView) -> Holdings | None:
        """A sum is no longer on record if its file has been pruned, or a layer in it has been frozen since."""
        if f"{group}/sums" not in saved:
            return None
        sums = {}
        for name, item in saved_sums(saved, group).items():
            if total := unnest(f"sums/{item.file}", saved):
                item = self.write(total, item.updates)
            if self._can_subtract(item):
                sums[name] = item
        return Holdings(sums, int(saved[f"{group}/healing"]))

    def shortage(self, sites: int) -> str:
        """Why not every one of this many sites can be withdrawn, if that is so."""
        if self.most_sites >= max(1, sites):
            return ""
        room = f"only {self.most_sites} of the {sites} sites' sums" if self.most_sites else "no site's sum"
        return f"contribution_gb has room for {room}"

    def write(self, total: State, updates: int) -> Sum:
        part = self._folder / ".sum.safetensors"
        name = f"{self._save(total, part)}.safetensors"
        part.replace(self._folder / name)
        return Sum(name, updates)

    def _save(self, total: State, file: Path) -> str:
        if not self.is_temporary:
            return storage.save(total, file)
        save_file(total, file)  # it need not outlast a crash
        return atomic.sha256(file)

    def sync(self) -> None:
        """Makes the names of all that was written durable."""
        if not self.is_temporary:
            atomic.sync(self._folder)

    def _can_subtract(self, item: Sum) -> bool:
        try:
            with safe_open(self._folder / item.file, "pt") as opened:
                return set(opened.keys()) <= set(self._names)
        except FileNotFoundError:
            return False
        except SafetensorError:  # `read` says that it is damaged
            return True

    def prune(self, live: Collection[Sum]) -> None:
        """Makes room for a round's sums. Earlier rounds' stay for a rollback, the newest first, as far as they fit."""
        names = {item.file for item in live}
        older = [file for file in self._folder.iterdir() if file.name not in names]
        room = 0 if self.is_temporary else max(0, min(self.most_sites - len(names), MOST_OLDER_FILES))
        if len(older) > room:
            for file in sorted(older, key=lambda file: -file.stat().st_mtime_ns)[room:]:
                file.unlink()

    @cached_property
    def _folder(self) -> Path:
        if self._given is None:
            self._temporary = tempfile.TemporaryDirectory(prefix="coward-contributions-")
            return Path(self._temporary.name)
        self._given.mkdir(0o700, exist_ok=True)
        return self._given
