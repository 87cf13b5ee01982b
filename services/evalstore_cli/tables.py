"""Rows as a table that fits the terminal, or as tab-separated lines for a pipe."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from evalstore._internal import safe_text
from evalstore.client import Listing
from evalstore_cli import output, wording

Cell = str | int | datetime | None

_GAP = 2
_WIDEST_LABEL = 24
_LEAST_TEXT_WIDTH = 24


@dataclass(frozen=True)
class Column:
    header: str
    style: str = ""
    is_number: bool = False
    stretch: int = 0
    """Its share of the width that the others leave. With none, it is never cut."""
    is_optional: bool = False
    """A terminal leaves it out if it is empty or there is no room. The last such column goes first."""


def print_table(columns: Sequence[Column], rows: Iterable[Sequence[Cell]]) -> None:
    if not output.on_terminal():
        for row in rows:
            sys.stdout.write("\t".join(map(_for_pipe, row)) + "\n")
        return
    cells = [[_for_terminal(cell) for cell in row] for row in rows]
    if not cells:
        return
    shown = {
        column: values
        for column, values in zip(columns, zip(*cells, strict=True), strict=True)
        if any(values) or not column.is_optional
    }
    widths = _fit({column: max(map(cell_len, (column.header, *values))) for column, values in shown.items()})
    output.say(_line({column: column.header.upper() for column in widths}, widths, "dim"))
    for number in range(len(cells)):
        output.say(_line({column: shown[column][number] for column in widths}, widths))


def print_fields(fields: Iterable[tuple[str, str | Text | None]], indent: int = 0) -> None:
    """Labels beside whole values, which wrap on a terminal. A `Text` must be safe already."""
    pairs = [
        (safe_text.one_line(label), Text(safe_text.block(value)) if isinstance(value, str) else value)
        for label, value in fields
        if value
    ]
    width = max((cell_len(label) for label, _ in pairs), default=0)
    needed = min(max((len(value) for _, value in pairs), default=0), 36)
    is_cramped = output.on_terminal() and indent + width + _GAP + needed > output.out.width
    is_stacked = is_cramped or width > _WIDEST_LABEL
    margin = " " * (indent + _GAP + (0 if is_stacked else width))
    for label, value in pairs:
        lead = Text(" " * indent + label + " " * (width - cell_len(label) + _GAP))
        lead.stylize("dim")
        if is_stacked:
            lead.rstrip()
            output.say(lead)
            lead = Text(margin)
        room = max(output.out.width - len(margin), 10)
        for line in value.wrap(output.out, room, tab_size=4) if output.on_terminal() else value.split():
            output.say(lead + line)
            lead = Text(margin)


def note_the_rest(listing: Listing[Any], noun: str) -> None:
    if listing.total > len(listing):
        output.note(f"{len(listing):,} of {wording.counted(listing.total, noun)}. --all shows the rest.")


def _fit(natural: dict[Column, int]) -> dict[Column, int]:
    widths = {column: min(width, _LEAST_TEXT_WIDTH) if column.stretch else width for column, width in natural.items()}

    def spare() -> int:
        return output.out.width - sum(widths.values()) - _GAP * (len(widths) - 1)

    for column in reversed([column for column in natural if column.is_optional]):
        if spare() < 0:
            del widths[column]
    stretching = [column for column in widths if column.stretch]
    while spare() < 0 and (cuttable := [column for column in stretching if widths[column] > 6]):
        widths[max(cuttable, key=widths.__getitem__)] -= 1
    while spare() > 0 and (cut := [column for column in stretching if widths[column] < natural[column]]):
        widths[min(cut, key=lambda column: widths[column] / column.stretch)] += 1
    return widths


def _line(values: dict[Column, str], widths: dict[Column, int], style: str = "") -> Text:
    cells = []
    for column, value in values.items():
        cell = Text(value, style or column.style)
        cell.truncate(widths[column], overflow="ellipsis")
        cell.align("right" if column.is_number else "left", widths[column])
        cells.append(cell)
    line = Text(" " * _GAP).join(cells)
    line.rstrip()
    return line


def _for_terminal(cell: Cell) -> str:
    if isinstance(cell, datetime):
        return wording.ago(cell)
    return f"{cell:,}" if isinstance(cell, int) else safe_text.excerpt(cell or "", 400)


def _for_pipe(cell: Cell) -> str:
    if isinstance(cell, datetime):
        return cell.isoformat(timespec="seconds")
    return "" if cell is None else safe_text.one_line(str(cell))
