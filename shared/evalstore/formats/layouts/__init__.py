"""A layout is how some tool or benchmark arranges its rows. Each module here recognises one, and reads it.

To add one, name it in `LayoutName`, which also gives the order in which layouts are tried, and subclass `Layout`
in a new module of this folder. `squad` is a short one to follow.
"""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, NamedTuple, get_args

from evalstore._internal.rows import Row
from evalstore.formats import _json_values as json_values
from evalstore.formats._reading import Reading, Record
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.imports import LayoutName

ALL_FIELDS = frozenset(Row._fields)
LABEL_FIELDS = frozenset({"sequence_number", "key", "tags", "split", "metadata"})
"""The fields that neither an agent nor an evaluator is given."""


class Unreadable(Exception):
    """A record's fault, as a whole sentence. It is reported with the record's line, and reading goes on."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.field = field


class LocalFile(NamedTuple):
    """A file that a row names. The reader never opens it."""

    role: ArtifactRole
    path: str
    """As the row has it, without any `file://`."""


@dataclass(slots=True)
class Draft:
    """One example, as a layout found it. The reader checks it, and may change or keep all that it holds."""

    fields: dict[str, Any]
    """By the names in `Row`, as plain JSON values. `prompt` may be left out where there is an `input`.

    A field that is here, even as None, is one that the file speaks of, so that a merge overwrites it.
    """
    rest: Record = field(default_factory=dict)
    """The columns that the layout did not use. Those that hold none of `Layout.by_name` become metadata."""
    files: Sequence[LocalFile] = ()
    line: int | None = None
    """Where the example starts, if not at the record that has just been read."""


class Source:
    """What a layout may know of the file, beyond one record."""

    def __init__(
        self,
        reading: Reading,
        filename: str,
        read_document: Callable[[], Record],
        all_records: Callable[[], Iterator[Record]],
    ) -> None:
        self.all_records = all_records
        """Reads the file's records once more, from its start."""
        self.reading = reading
        self.options = reading.options
        self.filename = filename
        self._read_document = read_document

    @property
    def list_name(self) -> str | None:
        """The name of the document's list that the record is an item of."""
        return self.reading.list_name

    @property
    def document(self) -> Record:
        """The members beside that list, before or after it. Asking costs a second pass over the file."""
        return self._read_document() if self.list_name else {}

    def parsed(self, value: Any) -> Any:
        """The list or object that a table's cell spells. Any other value is returned as it is."""
        return json_values.parse_or_keep(value) if self.reading.tabular and isinstance(value, str) else value

    def count(self, warning: str, line: int) -> None:
        """Warn once, with how often and where first. The warning has no full stop, and quotes no example."""
        self.reading.count(warning, line)


class Layout(ABC):
    """Reads one file, so it may keep what it needs between records.

    A record is a line of JSON Lines, a table's row, an item of a document's list, or a document that has no such
    list. A fraction in it is a `Number`. A table's cells are text, as are the scalars at the top of a YAML record.
    """

    name: ClassVar[LayoutName]
    lists: ClassVar[frozenset[str]] = frozenset()
    """What a document calls its list of records, if the general reader might not take it for one."""
    shared: ClassVar[frozenset[str]] = frozenset()
    """The members beside that list that are read from `Source.document`. A warning names the others."""
    by_name: ClassVar[frozenset[str]] = LABEL_FIELDS
    """The fields that are looked for in `Draft.rest` under their usual names, unless the draft gives them."""
    reads_chosen: ClassVar[frozenset[str]] = frozenset()
    """The fields for which the layout itself follows `Reading.chosen`. For the others, an option overrides it."""
    unfit_warning: ClassVar[str | None] = None
    """What to warn of where a record that is not blank is left to the general reader."""
    sources: Mapping[str, str] = {}
    """For the import's report: the column or path that each field comes from."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @classmethod
    @abstractmethod
    def matches(cls, record: Record, source: Source) -> bool:
        """Whether the record has this layout's structure. It must not change the record.

        Until a layout matches, the first record with each set of columns is tried. Our own exports never are.
        """

    def fits(self, record: Record) -> bool:
        """Whether to read this record of a file that matched. If not, the general reader does."""
        return True

    @abstractmethod
    def read(self, record: Record, line: int) -> Iterable[Draft]:
        """The record's examples, if any. It may use the record up. Raises `Unreadable`."""

    def read_other(self, item: Any, line: int) -> Iterable[Draft]:
        """As `read`, for an item that is not an object."""
        raise Unreadable("Each example must be an object.")

    def finish(self) -> Iterable[Draft]:
        """The examples that were gathered from several records, each with its `line`."""
        return ()

    def close(self) -> None:  # noqa: B027
        """Close any file that the layout has open, whether or not it has finished."""


@cache
def registry() -> dict[str, type[Layout]]:
    """Every layout by name, in the order in which they are tried."""
    modules = [import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    found = {
        member.name: member
        for module in modules
        for member in vars(module).values()
        if isinstance(member, type) and issubclass(member, Layout) and "name" in vars(member)
    }
    return {name: found[name] for name in get_args(LayoutName) if name in found}
