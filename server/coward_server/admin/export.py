"""Writing a committed model out: for the operator, or for the sites once the rounds are over."""

import shutil
import tempfile
from pathlib import Path

from coward.errors import CowardError, InputError
from coward.io import atomic
from coward.io.model_names import check_model_name
from coward.io.wording import describe_figures
from coward_proto.tensors import layout_of
from coward_server.admin.assurance import advise, describe_protection
from coward_server.rounds.best import FEWEST_SITES, find_best
from coward_server.storage.checkpoints import Checkpoints
from coward_server.storage.folder import Folder
from coward_server.storage.ledger.records import RoundRecord


def export(
    folder: Folder,
    file: Path,
    round: int | str = "last",
    *,
    raw: bool = False,
    adapter: bool = False,
    data: Path | None = None,
    unhealed: bool = False,
) -> tuple[int, list[str]]:
    """Writes the model of a `round`: a number, `best` or `last`. Returns its number, and what to say of the model."""
    checkpoints, spec = Checkpoints(folder), folder.task_spec()
    _check_target(folder, file, raw=raw, adapter=adapter)
    with checkpoints.reading():
        record = checkpoints.find(_number(folder, round))
        checkpoints.verify(record, guard=False)
        if round == "last" and not unhealed:
            check_healed(folder, record)
        file.parent.mkdir(parents=True, exist_ok=True)
        if raw:
            digest, notes = (
                _write_raw(checkpoints, record, file),
                [
                    "These are the committed tensors, with any watermark"
                    + (" and no class mix." if record.class_offsets else ".")
                ],
            )
        else:
            digest, notes = _write_clean(folder, record, file, data, adapter=adapter)
    form = ", raw" if raw else ", adapter" if adapter else ""
    folder.ledger.record("export", f"round {record.number}{form}; SHA-256 {digest}")
    if "local" in spec.details:
        notes.append("Local layers have their first values here; `coward join --save` writes each site's own model.")
    notes.append(f"Protection: {describe_protection(record, folder.ledger)}.")
    if record.healing:
        notes.append(f"Warning: the model needs {record.healing} more rounds to heal from a withdrawal.")
    if advice := advise(folder, record.number):
        notes.append(f"Warning: {advice}")
    return record.number, notes


def _number(folder: Folder, round: int | str) -> int | None:
    if round == "last":
        return None
    if round == "best":
        if (best := find_best(folder).round) is None:
            raise CowardError(
                f"no round is known to be best: that takes validation_data or {FEWEST_SITES} sites' evaluations, and a "
                "healed model with no withdrawn site's updates; use --round last"
            )
        return best
    try:
        return int(round)
    except ValueError:
        raise InputError(f"--round is a number, best or last, not {round!r}") from None


def _check_target(folder: Folder, file: Path, *, raw: bool, adapter: bool) -> None:
    if folder.owns(file):
        raise InputError(f"{file} is part of the federation; choose another name")
    if adapter:
        from coward.exported.adapter import check_adapter

        if raw:
            raise InputError("choose one of --raw and --adapter")
        return check_adapter(file, folder.task_spec())
    if file.is_dir():
        raise InputError(f"{file} is a folder; name a file, such as model.safetensors")
    return check_model_name(file)


def check_healed(folder: Folder, record: RoundRecord) -> None:
    if asked := folder.ledger.withdrawing():
        raise CowardError(f"{', '.join(sorted(asked))} is yet to be withdrawn; let the server do so, or add --unhealed")
    if record.healing:
        raise CowardError(
            f"the model needs {record.healing} more rounds to heal from a withdrawal; serve up to round "
            f"{folder.ledger.last_round() + record.healing}, or add --unhealed"
        )


def _write_raw(checkpoints: Checkpoints, record: RoundRecord, file: Path) -> str:
    if record.base_sha256:
        from coward.states import storage

        return storage.save(checkpoints.load(record), file, mode=atomic.PUBLIC)
    with atomic.replacing(file, atomic.PUBLIC) as part:
        shutil.copyfile(checkpoints.model_file(record.number), part)
    return record.model_sha256


def _write_clean(
    folder: Folder, record: RoundRecord, file: Path, data: Path | None, *, adapter: bool
) -> tuple[str, list[str]]:
    """Any figures are measured on the file as it was written. For an adapter, on the model that it merges into."""
    from coward.exported.adapter import write_adapter
    from coward.exported.files import write_model
    from coward.exported.model import load
    from coward_server.admin.cleaning import clean_state

    spec, data = folder.task_spec(), data or validation_path(folder)
    state, note = clean_state(folder, record, data)
    with tempfile.TemporaryDirectory(prefix="coward-") as aside:
        whole = Path(aside) / "model.safetensors" if adapter else file
        digest = write_model(whole, spec, state, record.number) if data or not adapter else ""
        if adapter:
            trained = layout_of(Checkpoints(folder).model_file(record.number))
            digest = write_adapter(file, spec, {name: state[name] for name in trained}, record.number)
        if not data or "local" in spec.details:
            return digest, [note]
        model = load(whole, spec.task, device=folder.settings().device)
    figures = model.evaluate(data, "validation")
    return digest, [f"On {figures['examples']} held-out examples: {describe_figures(figures)}.", note]


def validation_path(folder: Folder) -> Path | None:
    return folder.locate(path) if (path := folder.settings().validation_data) else None
