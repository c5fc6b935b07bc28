"""Progress bars for long loops. They show only inside `showing`, and only on a terminal, so a log stays quiet."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import Progress

Item = TypeVar("Item")

_shown: ContextVar[Progress | None] = ContextVar("progress", default=None)


@contextmanager
def showing() -> Iterator[None]:
    screen = Console(stderr=True, soft_wrap=True)
    token = _shown.set(Progress(console=screen, transient=True, redirect_stdout=False) if screen.is_terminal else None)
    try:
        yield
    finally:
        _shown.reset(token)


@contextmanager
def bar(what: str, total: float | None) -> Iterator[Callable[[float], object]]:
    """Yields a function to call with how much is done. It may be called from any thread."""
    if (bars := _shown.get()) is None:
        yield float
        return
    with nullcontext() if bars.tasks else bars:
        task = bars.add_task(what, total=total)

        def reached(done: float) -> None:
            with suppress(KeyError):  # another thread may be late
                bars.update(task, completed=done)

        try:
            yield reached
        finally:
            bars.remove_task(task)


def track(items: Iterable[Item], what: str, total: int) -> Iterator[Item]:
    with bar(what, total) as reached:
        for done, item in enumerate(items, 1):
            yield item
            reached(done)
