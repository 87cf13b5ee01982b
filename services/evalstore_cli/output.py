"""Results go to stdout. Notes, warnings, questions and progress go to stderr."""

import codecs
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any, TextIO, cast

import click
from pydantic_core import to_jsonable_python
from rich import progress as bars
from rich.console import Console
from rich.text import Text

from evalstore._internal import safe_text
from evalstore.client import Progress
from evalstore.errors import Conflict
from evalstore_cli import wording
from evalstore_cli.wording import in_flags

WANTS_JSON = "evalstore.wants_json"


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


class NotConfirmed(Conflict):
    """A command asked before it would destroy something, and got no yes. Pass `--yes` where nobody can be asked."""

    code = "NOT_CONFIRMED"


out = _Console(markup=False, emoji=False, highlight=False)
err = _Console(markup=False, emoji=False, highlight=False, stderr=True)


def on_terminal() -> bool:
    return sys.stdout.isatty()


def in_colour() -> bool:
    return out.color_system is not None and not out.no_color


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def say(line: str | Text = "", style: str = "") -> None:
    """Print a line of the result. A `str` is made safe here, and a `Text` must be safe already."""
    _print(out, line, style)


def note(line: str | Text = "", style: str = "dim") -> None:
    """As `say`, to stderr."""
    _print(err, line, style)


def warn(message: str) -> None:
    note(Text.assemble(("Warning: ", "yellow"), safe_text.one_line(in_flags(message))))


def print_json(value: object, file: TextIO | None = None) -> None:
    """Models are written as the API writes them. The bytes are UTF-8 in any locale."""
    file = file or sys.stdout
    indent = 2 if file.isatty() else None
    document = json.dumps(to_jsonable_python(value, by_alias=True), ensure_ascii=False, indent=indent)
    file.flush()
    file.buffer.write(f"{safe_text.json_text(document)}\n".encode())
    file.buffer.flush()


def confirm(question: str, *, yes: bool) -> None:
    """Return only if the user agrees, or has agreed with --yes."""
    if yes:
        return
    if not can_ask():
        raise NotConfirmed(f"{question} Pass --yes to confirm.")
    if not click.confirm(safe_text.one_line(question), err=True):
        raise NotConfirmed("Nothing was changed.")


class _TerminalFile:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")("backslashreplace")
        self._held = ""

    def write(self, data: bytes, final: bool = False) -> None:
        text = self._held + self._decoder.decode(data, final)
        # A CRLF may be split between two chunks.
        self._held = "\r" if text.endswith("\r") and not final else ""
        sys.stdout.write(safe_text.block(text.removesuffix(self._held).replace("\r\n", "\n")))


@contextmanager
def stdout_file() -> Iterator[IO[bytes]]:
    """For a download: a pipe gets the exact bytes, and a terminal gets them made safe."""
    if on_terminal():
        terminal = _TerminalFile()
        yield cast(Any, terminal)
        terminal.write(b"", final=True)
    else:
        yield sys.stdout.buffer
    sys.stdout.flush()


def _print(console: Console, line: str | Text, style: str) -> None:
    text = Text(safe_text.one_line(line), style) if isinstance(line, str) else line
    # A command or a token stays on one line, so that it can be copied.
    is_prose = console.file.isatty() and " " in text.plain and "evalstore " not in text.plain
    console.print(text, soft_wrap=not is_prose)


@contextmanager
def bar(label: str, *, is_wanted: bool = True) -> Iterator[Callable[[str, int, int | None], None]]:
    """A progress bar, which only a terminal gets. It gives a function that takes a label, a count and a total."""
    display = bars.Progress(
        bars.SpinnerColumn(),
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=30),
        bars.TimeElapsedColumn(),
        console=err,
        transient=True,
        redirect_stdout=False,
        disable=not (is_wanted and sys.stderr.isatty()),
    )
    task = display.add_task(label, total=None)

    def update(label: str, done: int, total: int | None) -> None:
        # `update` cannot go back to an unknown total, and a full bar would stop the clock.
        display.tasks[0].total = total if total and done < total else None
        display.update(task, description=label, completed=done)

    with display:
        yield update


@contextmanager
def transfer(verb: str, *, then: str | None = None, is_wanted: bool = True) -> Iterator[Progress]:
    """Counts bytes. `then` is what the server does once it has them all."""
    with bar(verb, is_wanted=is_wanted) as update:
        yield lambda done, total: update(
            then if then and done == total else f"{verb} {wording.size(done)}", done, total
        )
