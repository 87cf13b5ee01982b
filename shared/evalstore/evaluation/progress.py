"""An evaluation's progress bar, on a terminal or in a notebook."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_WIDTH = 40
_REDRAW_SECONDS = 0.2


@contextmanager
def progress_bar(total: int, done: int, *, is_wanted: bool) -> Iterator[Callable[[], None]]:
    """It gives the function to call after each trial."""
    if is_wanted and type(sys.stdout).__module__.startswith("ipykernel"):
        yield from _in_notebook(total, done)
    elif is_wanted and sys.stderr.isatty():
        yield from _on_terminal(total, done)
    else:
        yield lambda: None


def _on_terminal(total: int, done: int) -> Iterator[Callable[[], None]]:
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    with progress.Progress("Evaluating", *columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total, completed=done)
        yield lambda: bar.advance(task)


def _in_notebook(total: int, done: int) -> Iterator[Callable[[], None]]:
    """A line that is written over. Rich's bar shows in a notebook only where ipywidgets is installed."""
    line, drawn_at = "", 0.0

    def draw() -> None:
        nonlocal line, drawn_at
        filled = min(_WIDTH, _WIDTH * done // max(total, 1))
        line, drawn_at = f"Evaluating {'█' * filled:░<{_WIDTH}} {done:,}/{total:,}", time.monotonic()
        print(f"\r{line}", end="", flush=True)

    def advance() -> None:
        nonlocal done
        done += 1
        if time.monotonic() - drawn_at >= _REDRAW_SECONDS:
            draw()

    draw()
    try:
        yield advance
    finally:
        print(f"\r{' ' * len(line)}\r", end="", flush=True)
