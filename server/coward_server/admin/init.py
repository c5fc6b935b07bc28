"""`coward init`: making a federation's folder."""

import json
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coward.data_sets import DATA_SETS, DEFAULT_MODEL
from coward.errors import InputError
from coward.io import atomic
from coward.io.config import split_assignment
from coward.task_keys import is_folder
from coward.tasks.recipes import fitted_to, with_defaults
from coward.tasks.spec import TaskSpec
from coward_proto.address import Address
from coward_proto.tensors import MalformedStream, layout_of
from coward_server.admin import siblings
from coward_server.config import toml
from coward_server.config.in_force import DEFAULTS
from coward_server.config.settings import FIXED, Settings
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import KEY_BYTES, Folder
from coward_server.storage.ledger.database import now, version
from coward_server.storage.ledger.records import RoundRecord
from coward_server.tls.authority import Authority

if TYPE_CHECKING:
    from coward.network import Network

KEPT_CHECKPOINTS = 20


def create(
    root: str | Path,
    task: str,
    assignments: Iterable[str] = (),
    *,
    key: bytes | None = None,
    sites_from: Folder | None = None,
) -> Folder:
    """A new federation in `root`, with `KEY=VALUE` settings. `key` is for runs that must be repeatable.

    It takes the address, the authority and the sites of `sites_from`.
    """
    folder, shared = Folder(root), siblings.inherited(sites_from) if sites_from else {}
    _check_vacant(folder)
    settings = _settings(task, assignments := list(assignments), shared)
    typed = map(split_assignment, assignments)
    spec, network = _first_model(settings)
    if not network.prior_bias and ("training.class_prior", "site") in typed:
        raise InputError("training.class_prior=site needs a classifier whose head has a bias that the sites share")
    settled = {"training": fitted_to(settings.training, spec, network), "pixel_range": spec.details.get("pixel_range")}
    settings = settings.model_copy(update=settled)
    folder.root.mkdir(parents=True, exist_ok=True)
    # Built aside, so that a failure leaves nothing that looks like a federation.
    with tempfile.TemporaryDirectory(dir=folder.root, prefix=".init-") as aside:
        staged = Folder(aside)
        _build(staged, settings, spec, network, key or secrets.token_bytes(KEY_BYTES), sites_from)
        if sites_from:
            siblings.enrol(staged, folder.root, sites_from)
        _check_vacant(folder)
        # A folder goes first, as it cannot be renamed over another init's.
        # The ledger, which commands look for, goes last.
        for entry in sorted(staged.root.iterdir(), key=lambda entry: (entry.is_file(), entry == staged.ledger.file)):
            entry.rename(folder.root / entry.name)
    atomic.sync(folder.root)
    siblings.share_sites(folder)
    return folder


def _check_vacant(folder: Folder) -> None:
    if folder.root.exists() and not folder.root.is_dir():
        raise InputError(f"{folder.root} is a file; name a folder")
    if folder.ledger.file.exists() or folder.settings_file.exists():
        raise InputError(f"{folder.root} already holds a federation; choose another folder")
    for path in folder.parts():
        if path.exists():
            raise InputError(f"{path} already exists, and a federation needs that name; choose another folder")


def _settings(task: str, assignments: Iterable[str], shared: Mapping[str, Any]) -> Settings:
    table: dict[str, Any] = {"task": task, "keep_checkpoints": KEPT_CHECKPOINTS, **shared}
    table |= {"model": DEFAULT_MODEL} if task in DATA_SETS else {}
    toml.assign(table, assignments)
    if is_folder(table.get("classes")):
        table.setdefault("sample", str(Path(table["classes"]).expanduser().absolute()))
    if isinstance(training := table.get("training", {}), Mapping):
        table["training"] = with_defaults(str(table.get("task")), table.get("tune"), training)
    settings = Settings.check(table)
    if settings.address != shared.get("address", settings.address):
        raise InputError(f"the sites' invites hold the address {shared['address']}, so this study must have it too")
    toml.check_usable(settings, Path())
    return settings


def _first_model(settings: Settings) -> tuple[TaskSpec, "Network"]:
    # These load torch: only now, so that a wrong setting is refused at once.
    from coward.network.validation import check_trainable
    from coward.tasks import load_task
    from coward_server.rounds.inspector import validation_data

    keys = {key: getattr(settings, key) for key in ("classes", "image_size", "sample", "labels", *FIXED)}
    weights = Path(settings.initial_weights) if settings.initial_weights else None
    task = load_task(settings.task, settings.model, pretrained=weights is not None, **keys)
    if settings.tune != "full" and not (weights or task.pretrained or task.spec.is_own):
        raise InputError(f"tune={settings.tune} would freeze random weights; set initial_weights, or name a hub model")
    settings.training.check_classes(len(task.classes))
    network = task.first_network(settings.seed, weights)
    check_trainable(network)
    validation_data(Folder(Path()), settings, task)
    return task.spec, network


def _build(
    folder: Folder, settings: Settings, spec: TaskSpec, network: "Network", key: bytes, sibling: Folder | None
) -> None:
    from coward.states import check_values, storage

    atomic.write(folder.settings_file, toml.render(settings).encode(), atomic.PUBLIC)
    atomic.write(folder.key_file, key)
    if sibling:
        shutil.copytree(sibling.tls, folder.tls)
    else:
        (authority := Authority(folder.tls)).create()
        authority.issue_server([Address.parse(settings.address).host])
    folder.checkpoints.mkdir(0o700)
    checkpoints, state = Checkpoints(folder), network.state()
    check_values(state)
    base = checkpoints.store_base({name: state.pop(name) for name in network.schema.base})
    digest = storage.save(state, checkpoints.model_file(0))
    try:
        for file in [checkpoints.model_file(0), *([checkpoints.base_file(base)] if base else [])]:
            layout_of(file)
    except MalformedStream as error:
        raise InputError(f"the model cannot be federated: {error}") from None
    ledger = folder.ledger
    ledger.create()
    with ledger.transaction():
        ledger.set_fact("subject", {name: value for name, value in vars(spec).items() if name != "details"})
        ledger.set_fact("fixed", {key: getattr(settings, key) for key in FIXED})
        if spec.details:
            atomic.write(folder.details_file, json.dumps(spec.details).encode(), atomic.PUBLIC)
            ledger.set_fact("details_sha256", atomic.sha256(folder.details_file))
        first = RoundRecord(
            number=0, parent=None, committed_at=now(), model_sha256=digest, base_sha256=base, version=version()
        )
        ledger.commit(first)
        ledger.note_settings(settings.flat(), DEFAULTS)
        ledger.record("init", f"task {settings.task}, defence {settings.defence}")
