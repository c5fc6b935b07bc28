"""`coward simulate`: the cells of one file, their folders, and which of them are left to run."""

import os
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from coward.errors import InputError, check_names
from coward_lab.results import SUMMARY, Result
from coward_lab.simulator import dispatch
from coward_lab.simulator.grid import Cell, read_grid


def cells_for(file: Path | None, assignments: Sequence[str], out: Path) -> list[Cell]:
    """As a stored federation does, a folder of results from plain training keeps that, unless a class prior is set."""
    cells = read_grid(file, assignments)
    if any((out / cell.name).exists() for cell in cells) or not any(out.glob(f"**/{SUMMARY}")):
        return cells
    plain = read_grid(file, assignments, {"training.class_prior": "none"})
    stored = [Result.read(found.parent).summary.get("experiment") for found in out.glob(f"**/{SUMMARY}")]
    return plain if any(cell.experiment.table() in stored for cell in plain) else cells


class Campaign:
    """A single experiment writes into `out` itself, and each cell of a grid into a folder under it."""

    def __init__(self, cells: Sequence[Cell], out: Path, only: Sequence[str] = ()) -> None:
        if out.exists() and not out.is_dir():
            raise InputError(f"{out} is a file; name a folder")
        check_names("cell", only, [cell.name for cell in cells])
        self.out = out.absolute()
        self.work = self.out / "checkpoints"
        self.single = len(cells) == 1 and not (self.out / cells[0].name).exists()
        self.cells = [cell for cell in cells if not only or cell.name in only]
        self.left = [cell for cell in self.cells if not self._is_done(cell)]

    def folder(self, cell: Cell) -> Path:
        return self.out if self.single else self.out / cell.name

    def check(self) -> None:
        """Builds every cell that is left, so that none starts unless all can."""
        from coward_lab.simulator.environment import Environment

        for cell in self.left:
            try:
                Environment(cell.experiment)
            except InputError as error:
                raise InputError(str(error) if self.single else f"{cell.name}: {error}") from error

    def run(self, *, workers: int | None = None, ray: str | None = None) -> Iterator[dispatch.Finished]:
        """`ray` is a cluster's address, or "off". Each result is written as it comes."""
        if not self.left:
            return
        workers = workers or max(1, (os.cpu_count() or 1) // max(cell.experiment.threads for cell in self.left))
        if ray not in (None, "off"):
            finished = dispatch.on_ray(self.left, self.work, ray, workers)
        elif min(workers, len(self.left)) == 1:
            finished = dispatch.in_this_process(self.left, self.work)
        elif ray is None and find_spec("ray"):
            finished = dispatch.on_ray(self.left, self.work, None, workers)
        else:
            finished = dispatch.in_processes(self.left, self.work, workers)
        for cell, outcome in finished:
            if isinstance(outcome, Result):
                outcome.write(self.folder(cell))
            yield cell, outcome

    def _is_done(self, cell: Cell) -> bool:
        if not (self.folder(cell) / SUMMARY).exists():
            return False
        stored, wanted = Result.read(self.folder(cell)).summary.get("experiment"), cell.experiment.table()
        if not stored or stored != wanted:
            raise InputError(f"{self.folder(cell)} holds the result of another experiment; choose another --out")
        return True
