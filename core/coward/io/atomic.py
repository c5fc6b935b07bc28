"""Writing files so that a crash leaves the old one or the new one, and never a part."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PRIVATE = 0o600
PUBLIC = 0o644


@contextmanager
def replacing(file: Path, mode: int = PRIVATE) -> Iterator[Path]:
    """Yields a path to write. What is written there takes the place of `file`, durably, when the block ends."""
    handle, name = tempfile.mkstemp(dir=file.parent, prefix=".", suffix=".part")
    os.close(handle)
    part = Path(name)
    try:
        yield part
        part.chmod(mode)
        sync(part)
        part.replace(file)
        sync(file.parent)
    finally:
        part.unlink(missing_ok=True)


def write(file: Path, content: bytes, mode: int = PRIVATE) -> None:
    with replacing(file, mode) as part:
        part.write_bytes(content)


def link(source: Path, file: Path) -> bool:
    """Gives a file that never changes a second name, durably. False where the file system cannot."""
    try:
        file.unlink(missing_ok=True)
        file.hardlink_to(source)
    except OSError:
        return False
    sync(file.parent)
    return True


def sync(path: Path) -> None:
    """Windows syncs only a file that is open for writing, and never a folder."""
    if os.name == "nt" and path.is_dir():
        return
    handle = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def sha256(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def matches(file: Path, digest: str) -> bool:
    return file.is_file() and sha256(file) == digest
