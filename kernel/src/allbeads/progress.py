"""A progress bar that is shown, and imports rich, only if the work is slow."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

lazy from rich.console import Console
lazy from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_DISPLAY_DELAY = 0.25


@contextmanager
def show_delayed_progress(file: TextIO, label: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a thread-safe function that advances the bar by one of `total` steps."""
    finished = threading.Event()
    steps: list[None] = []  # a counter that needs no lock, since `append` is atomic

    def render_bar() -> None:
        if finished.wait(_DISPLAY_DELAY):
            return
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
        )
        with Progress(*columns, console=Console(file=file), transient=True, auto_refresh=False) as bar:
            task = bar.add_task(label, total=total or None, completed=len(steps))
            while not finished.wait(0.1):
                bar.update(task, completed=len(steps), refresh=True)

    thread = threading.Thread(target=render_bar, daemon=True)
    thread.start()
    try:
        yield lambda: steps.append(None)
    finally:
        finished.set()
        thread.join()
