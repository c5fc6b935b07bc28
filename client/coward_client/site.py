"""What a site brings to `coward join`: its choices, and its data."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from coward.data import Examples, Reading, Shard, has_test_split, has_two_held_out_parts
from coward.data.examples import Stored
from coward.data.hold_out import hold_out
from coward.errors import CowardError, InputError
from coward.inputs.inventory import inventory
from coward.inputs.summarising import summarise
from coward.network.devices import resolve_device
from coward.summary import FEWEST
from coward.tasks import Task
from coward.tasks.building import import_task
from coward_client.federation import Federation, model_file
from coward_client.limits import Limits

if TYPE_CHECKING:
    from coward.privacy.budget import Budget

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Site:
    """What a site brings, beside its invite."""

    data: Path | None = None
    shard: Shard = Shard()  # noqa: RUF009 - it is frozen
    task: str | None = None
    device: str = "auto"
    seed: int | None = None
    heartbeat_file: Path | None = None
    evaluate: bool = True
    limits: Limits = Limits()  # noqa: RUF009
    workers: int = 0
    hold_out: float | None = None
    save_own: Path | None = None
    share_statistics: bool = False
    budget: "Budget | None" = None

    def __post_init__(self) -> None:
        """Finds what can be found wrong without the server."""
        resolve_device(self.device)
        if self.hold_out is not None and not 0 < self.hold_out < 1:
            raise InputError(f"--hold-out is a share between 0 and 1, such as 0.25; not {self.hold_out:g}")
        if self.budget and self.share_statistics:
            raise InputError("--epsilon does not cover a summary of the data, so it cannot go with --share-statistics")
        if self.save_own is not None:
            model_file(self.save_own)
        if self.task is not None and ":" in self.task:
            import_task(self.task)
        if self.heartbeat_file is not None:
            self.heartbeat_file.touch()

    def build_task(self, federation: Federation) -> Task:
        if self.task and ":" not in self.task and federation.task not in (self.task, Path(self.task).name):
            raise InputError(f"the federation trains {federation.task}, not {self.task}; leave out --task")
        return federation.build_task(self.task)


@dataclass(frozen=True)
class SiteData:
    train: Examples
    held_out: Examples | None = None
    test: Examples | None = None
    """A second held-out part, which only measures the final models."""


def read_data(federation: Federation, site: Site, task: Task) -> SiteData:
    """Says what it found, and sends its summary if the site consents."""
    try:
        whole = _read(site, task, "train")
    except InputError:
        raise
    except CowardError as error:
        raise CowardError(f"{error}; name a folder or file of your own with --data") from error
    if has_test_split(site.data, federation.task):
        data = SiteData(whole.examples, *_held_out_parts(site, task))
        if site.hold_out:
            log.info("--hold-out sets nothing aside, as the data has a held-out part")
    elif site.hold_out:
        data = SiteData(*(parts := hold_out(whole, site.hold_out, apart=bool(site.budget))))
        log.info("set %d of the %d %s aside", len(parts[1]), len(whole.examples), task.kind.noun)
    else:
        data = SiteData(whole.examples)
    if site.share_statistics:
        federation.share(summarise(whole.examples, task.kind, len(task.classes)))
        log.info("sent a summary of the data: the class counts, and %s", _summarised(task))
    return data


def _held_out_parts(site: Site, task: Task) -> list[Examples]:
    splits = ["validation", *["test"] * has_two_held_out_parts(site.data)]
    try:
        return [_read(site, task, split).examples for split in splits if site.evaluate or site.save_own]
    except CowardError as error:
        if site.save_own:
            raise
        log.warning("no evaluation will be reported: %s", error)
        return []


def _read(site: Site, task: Task, split: str) -> Reading:
    reading = task.read(site.data, split=split, shard=site.shard)
    for line in inventory(reading, task.kind, task.classes):
        log.info("%s%s", "" if split == "train" else "held out: ", line)
    if isinstance(inputs := reading.examples.inputs, Stored):
        return replace(reading, examples=replace(reading.examples, inputs=replace(inputs, workers=site.workers)))
    return reading


def _summarised(task: Task) -> str:
    figures = {
        "rows": "each column's missing share, centre, spread, common values and bearing on the label",
        "images": "the usual size, brightness and contrast",
        "texts": "the usual length",
    }
    return f"{figures.get(task.kind.noun, 'nothing else')}; no figure rests on fewer than {FEWEST} {task.kind.noun}"
