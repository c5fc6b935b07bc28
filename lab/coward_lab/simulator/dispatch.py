"""Running a grid's cells side by side, on Ray or in local processes. A cell's failure is its own."""

import logging
import multiprocessing
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from coward.errors import CowardError
from coward.integrations.ray import connected
from coward_lab.results import Result
from coward_lab.simulator.grid import Cell

Finished = tuple[Cell, Result | str]
"""With a result, or the cause of its failure."""


def attempt(cell: Cell, work: Path, home: Path) -> Result | str:
    from coward_lab.simulator.run import run_experiment

    if home.is_dir():  # where the researcher's own modules are
        os.chdir(home)
    try:
        return run_experiment(cell.experiment, work)
    except Exception as error:  # a researcher's attack may raise anything
        if not isinstance(error, CowardError):
            logging.getLogger(__name__).exception("%s failed", cell.name)
        return f"{type(error).__name__}: {error}"


def in_this_process(cells: Sequence[Cell], work: Path) -> Iterator[Finished]:
    return ((cell, attempt(cell, work, Path.cwd())) for cell in cells)


def in_processes(cells: Sequence[Cell], work: Path, workers: int) -> Iterator[Finished]:
    pool = ProcessPoolExecutor(min(workers, len(cells)), multiprocessing.get_context("spawn"))
    try:
        pending = {pool.submit(attempt, cell, work, Path.cwd()): cell for cell in cells}
        for future in as_completed(pending):
            broken = isinstance(future.exception(), BrokenProcessPool)
            yield pending[future], "a worker process died, perhaps for lack of memory" if broken else future.result()
    finally:
        for child in multiprocessing.active_children():  # after Ctrl-C, their checkpoints are enough
            child.terminate()
        pool.shutdown(cancel_futures=True)


def on_ray(cells: Sequence[Cell], work: Path, address: str | None, workers: int) -> Iterator[Finished]:
    """Results come back by value, so nodes need no shared disk. Each needs Coward, and the data at the same path."""
    with connected(address, cores=workers * max(cell.experiment.threads for cell in cells)) as ray:
        gpus, remote = ray.cluster_resources().get("GPU", 0), ray.remote(attempt)
        pending = {}
        for cell in cells:
            needs = {"num_cpus": cell.experiment.threads, "num_gpus": int(gpus > 0 and cell.experiment.device != "cpu")}
            pending[remote.options(**needs).remote(cell, work, Path.cwd())] = cell
        while pending:
            (done,), _ = ray.wait(list(pending))
            try:
                outcome = ray.get(done)
            except ray.exceptions.RayError as error:
                outcome = str(error).strip().rpartition("\n")[2]
            yield pending.pop(done), outcome
