"""Progress on standard error, shown only in a terminal or notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn


def draws_bars() -> bool:
    console = Console(stderr=True)
    return console.is_terminal or console.is_jupyter


@contextmanager
def progress_bar(shown: bool = True) -> Iterator[Callable[..., None]]:
    """Yields `update(description, share_done=None)`."""
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not (shown and draws_bars()),
    ) as progress:
        task = progress.add_task("Starting", total=None)

        def update(description: str, share_done: float | None = None) -> None:
            total = None if share_done is None else 1
            progress.update(task, description=description, completed=share_done, total=total)

        yield update
