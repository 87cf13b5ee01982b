"""What CSV files and worksheets share: finding the header, and making records of the rows below."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from evalstore.formats import _fields as fields
from evalstore.formats import _json_values as json_values
from evalstore.formats import _names as names
from evalstore.formats._reading import MAX_COLUMNS, Reading, Record, Records

Rows = Iterator[tuple[int, list[str]]]

ROWS_SEARCHED = 30


class Header(NamedTuple):
    position: int
    """Its index among the rows searched."""
    width: int
    known_names: int


def is_blank(row: Iterable[str]) -> bool:
    return not any(map(str.strip, row))


def find_header(rows: Sequence[Sequence[str]], prompt_field: str | None) -> Header | None:
    """The first row that names a prompt, unless that is only a title or a row of group names."""
    found = None
    widths = [sum(1 for cell in row if cell.strip()) for row in rows]
    for position, row in enumerate(rows):
        labels = [cell.strip() for cell in row[:MAX_COLUMNS]]
        if not names.has_prompt(labels, prompt_field):
            continue
        known = sum(names.normalise(label) in names.KNOWN for label in labels)
        header = Header(position, widths[position], known)
        if found is None:
            found = header if _is_below_a_title(header, widths[:position]) else None
        elif header.width > found.width and header.known_names > max(found.known_names, 1):
            found = header
        if found is header and fields.is_export_header(row):
            break
    return found


def _is_below_a_title(header: Header, widths_above: list[int]) -> bool:
    """False if the rows above look like data, in which some cell just happens to say `question`."""
    if header.known_names > 1 or not widths_above or widths_above[-1] == 0:
        return True
    return widths_above == [1] or max(widths_above) < header.width


def take_header(rows: Rows, position: int, reading: Reading) -> tuple[int, list[str]] | None:
    """Read up to the first row at or after the position that is not blank."""
    titles = []
    for index, (line, row) in enumerate(rows):
        if is_blank(row):
            if index >= ROWS_SEARCHED:
                reading.skip_blank_row()
        elif index < position:
            titles.append(line)
        else:
            if titles:
                where = f"{reading.unit} {line}"
                reading.warn(f"The header is at {where}. The text above it was taken as a title and left out.")
            return line, row
    return None


def column_names(header: list[str], line: int, reading: Reading) -> list[str]:
    """A name for each column. Without a header, that is its number."""
    if len(header) > MAX_COLUMNS:
        raise reading.refusal(f"There are over {MAX_COLUMNS:,} columns.", line)
    if not reading.options.header:
        return [str(number) for number in range(1, len(header) + 1)]
    columns = [cell.strip() or f"column {number}" for number, cell in enumerate(header, 1)]
    repeated = [name for name, count in Counter(columns).items() if count > 1]
    if repeated and names.has_prompt(columns, reading.prompt_column):
        raise reading.refusal(f"More than one column is called {names.listed(repeated)}. Rename one.", line)
    return columns


def records(rows: Rows, columns: list[str], reading: Reading) -> Records:
    """Rows that are not blank and have a cell for each column, as records."""
    reading.tabular = True
    reading.report.columns = columns
    is_empty = True
    # Files that were joined end to end keep their headers, and their byte-order marks.
    headers = (columns, [f"\ufeff{columns[0]}", *columns[1:]]) if reading.options.header else ()
    several = _column_of_several_answers(columns, reading.chosen.get("expected_response"))
    for line, row in rows:
        is_empty = False
        if row in headers:
            reading.count("Imported a row that repeats the header as an example", line)
        record: Record = dict(zip(columns, row))  # noqa: B905  The keyword would double its time.
        if several:
            record[several] = _answers_in(record[several])
        yield line, record
    if is_empty and reading.options.header and not names.has_prompt(columns, reading.prompt_column):
        # The only row may be data, so let the mapping say what it lacks.
        yield 1, dict.fromkeys(columns, "")


def _column_of_several_answers(columns: list[str], expected_field: str | None) -> str | None:
    """Under a name such as `answers` or `outputs`, a cell that spells a list or an object is one."""
    best = names.best("expected_response", columns)
    is_plural = len(best) == 1 and names.normalise(best[0]).endswith("s")
    return best[0] if is_plural and expected_field in (None, best[0]) else None


def _answers_in(cell: str) -> Any:
    value = json_values.parse_or_keep(cell)
    return cell if isinstance(value, list) and not all(isinstance(item, str) for item in value) else value
