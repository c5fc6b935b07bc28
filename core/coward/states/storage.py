"""States on disk, as safetensors."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from safetensors.torch import save as to_bytes

from coward.errors import CowardError
from coward.io import atomic
from coward.states import MalformedState, State, check_values
from coward.states.delta import expand


def save(state: State, file: Path, *, metadata: dict[str, str] | None = None, mode: int = atomic.PRIVATE) -> str:
    """Writes `file` whole or not at all, and returns its SHA-256."""
    try:
        with atomic.replacing(file, mode) as part, ThreadPoolExecutor(1) as aside:
            save_file(state, part, metadata)
            digest = aside.submit(atomic.sha256, part)
            atomic.sync(part)  # the disk works while the digest is taken
    except SafetensorError as error:
        raise CowardError(f"cannot write {file}: {error}") from error
    return digest.result()


def check_upload(file: Path) -> None:
    """Raises `MalformedState` unless every value is usable. Holds one tensor at a time."""
    try:
        with safe_open(file, "pt") as opened:
            for name in opened.keys():  # noqa: SIM118 - it is not a mapping
                check_values({name: opened.get_tensor(name)})
    except SafetensorError:
        raise MalformedState("the file is not valid safetensors") from None


def expand_upload(file: Path, broadcast: Path) -> None:
    """Rewrites a compact upload in full precision. Raises `MalformedState`."""
    check_upload(file)
    check_values(state := expand(load_file(file), load_file(broadcast)))
    file.write_bytes(to_bytes(state))


class StateFiles(Mapping[str, State]):
    """Loads a state each time that it is asked for, so that a round never holds all of them in memory."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self._paths = paths

    def __getitem__(self, name: str) -> State:
        return load_file(self._paths[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._paths)

    def __len__(self) -> int:
        return len(self._paths)
