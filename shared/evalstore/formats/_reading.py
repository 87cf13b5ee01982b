"""One pass over a file: its settings, and all that it has found so far. Also the layout of a bundle's manifest."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec
from pydantic.alias_generators import to_snake

from evalstore._internal.limits import Limits
from evalstore.errors import ImportInvalid, Problem, TooLarge
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.imports import ImportFormat, LayoutName, ReadOptions

Unit = Literal["line", "row", "item"]
Record = dict[str, Any]
"""One example as its file has it, by column. A fraction in it is a `Number`, never a float."""
Records = Iterator[tuple[int, Any]]
"""What a reader yields: each record, or whatever stands in its place, with its line."""

MAX_PROBLEMS = 20
MAX_COLUMNS = 16_384
MAX_VALUES = 250_000
"""In an example that has to be parsed a value at a time, which is slow."""
TOO_MANY_VALUES = f"The example has over {MAX_VALUES:,} values. Save the file as JSON Lines, an example to a line."
TOO_DEEP = "is nested more deeply than EVAL_JSON_MAX_DEPTH allows"

_PROBLEMS_IN_MESSAGE = 3
# A spreadsheet can be saved with all of its million rows, and blank ones are no examples.
_BLANK_ROWS_ALWAYS_ALLOWED = 2**20
# Column names, separators and the like take room in a file but not in an example.
_SYNTAX_ALLOWANCE = 2**16

# A bundle is a zip of examples, their files, and a manifest with the files' checksums.
MANIFEST_MEMBER = "manifest.json"
EXAMPLES_MEMBER = "examples.jsonl"
FORMAT_NAME = "evalstore-bundle"
FORMAT_VERSION = 1

_Text = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*\Z")]


@dataclass
class ReadReport:
    """How a file was understood. It is complete once the file has been read to its end."""

    format: ImportFormat | None = None
    layout: LayoutName = "plain"
    mapping: dict[str, str | list[str]] = field(default_factory=dict)
    """Each camelCase field, to the column or path that it came from, or to several."""
    columns: list[str] = field(default_factory=list)
    fields: frozenset[str] = frozenset()
    """The content fields of `Row` that the file has a column for, even an empty one."""
    whole_metadata: bool = False
    """Whether there is a `metadata` column. If not, `mapping["metadata"]` lists the metadata's keys."""
    skipped: int = 0
    """Blank rows."""
    warnings: list[str] = field(default_factory=list)
    """They never quote an example, so they may be stored."""


class Reading:
    def __init__(self, options: ReadOptions, limits: Limits) -> None:
        self.options = options
        self.limits = limits
        named = {
            "prompt": options.prompt_field or None,
            "expected_response": options.expected_field,
            "key": options.key_field,
            **{to_snake(name): columns for name, columns in (options.map or {}).items()},
        }
        self.joined = {name: parts for name, parts in named.items() if isinstance(parts, list) and len(parts) > 1}
        self.chosen = {
            name: parts if isinstance(parts, str) else " + ".join(parts)
            for name, parts in named.items()
            if parts is not None
        }
        """The column or path that the options name for each field. An empty name says that the field has none."""
        self.prompt_column = self.joined["prompt"][0] if "prompt" in self.joined else self.chosen.get("prompt")
        """A column by which a header or a list of examples is known, if the options name one."""
        self.claims: Callable[[str, Any], bool] = lambda name, item: False
        """Whether a document's list of this name, with this first item, holds a layout's records."""
        self.list_name: str | None = None
        """The name of the document's list that is being read."""
        self.shared_members: frozenset[str] = frozenset()
        """The members beside that list that the layout reads."""
        self.document_number = 0
        self.documents: dict[int, Record] | None = None
        """If it is not None, it gathers the members beside each document's list, by the document's number."""
        self.skips_examples = False
        """Whether those members are all that is wanted. Each example but a list's first is then None."""
        self.unit: Unit = "line"
        self.tabular = False
        """Whether the file has cells, in which a structured field is written as JSON text."""
        self.max_record_size = limits.example_max_bytes + _SYNTAX_ALLOWANCE
        self.max_rows = max(limits.dataset_max_examples, _BLANK_ROWS_ALWAYS_ALLOWED)
        """How many rows there may be if they are blank."""
        self.size = 0
        """The file's bytes, without gzip."""
        self.content_bytes = 0
        self.exported_id: Any = None
        """What the latest record has in the column of ids."""
        self.report = ReadReport()
        self.attachments: list[Attachment] = []
        self.problems: list[Problem] = []
        self._descriptions: list[str] = []
        self._counts: Counter[str] = Counter()
        self._first_lines: dict[str, int] = {}

    def problem(self, message: str, line: int | None, field: str | None = None) -> None:
        """Note a fault that the rest of the file can be read past."""
        self._note(Problem(message, field, line), self.unit)
        if len(self.problems) == MAX_PROBLEMS:
            raise self.failure()

    def refusal(
        self, message: str, line: int | None = None, field: str | None = None, unit: Unit | None = None
    ) -> ImportInvalid:
        """The error for a fault that ends the reading."""
        self._note(Problem(message, field, line), unit or self.unit)
        return self.failure()

    def forget_problems(self) -> None:
        self.problems, self._descriptions = [], []

    def reword_problems(self, old: str, new: str) -> None:
        new = new.encode(errors="backslashreplace").decode()
        self.problems = [Problem(new, p.field, p.line) if p.message == old else p for p in self.problems]
        self._descriptions = [description.replace(old, new) for description in self._descriptions]

    def failure(self) -> ImportInvalid:
        shown = self._descriptions[:_PROBLEMS_IN_MESSAGE]
        if more := len(self.problems) - len(shown):
            shown.append(f"And {'at least ' if len(self.problems) == MAX_PROBLEMS else ''}{more} more.")
        return ImportInvalid(" ".join(["The file cannot be imported.", *shown]), self.problems)

    def _note(self, problem: Problem, unit: Unit) -> None:
        # A message may quote the file, half characters and all, and has to be sent as UTF-8.
        message = problem.message.encode(errors="backslashreplace").decode()
        self.problems.append(Problem(message, problem.field, problem.line))
        self._descriptions.append(f"{unit.title()} {problem.line}: {message}" if problem.line else message)

    def warn(self, warning: str) -> None:
        warning = warning.encode(errors="backslashreplace").decode().replace("\0", "\\0")
        if warning not in self.report.warnings and len(self.report.warnings) < MAX_PROBLEMS:
            self.report.warnings.append(warning)

    def count(self, warning: str, line: int) -> None:
        """Note one more case of something that is warned of once, with how often it happened."""
        self._counts[warning] += 1
        self._first_lines.setdefault(warning, line)

    def finish_warnings(self) -> None:
        for warning, count in self._counts.items():
            self.warn(f"{warning} ({count:,} in all, first at {self.unit} {self._first_lines[warning]}).")

    def skip_blank_row(self) -> None:
        self.report.skipped += 1
        if self.report.skipped > self.max_rows:
            raise self.too_many_rows()

    def too_many_rows(self) -> TooLarge:
        return TooLarge(
            f"The file has more than {self.limits.dataset_max_examples:,} rows. "
            "Split it between datasets, or raise EVAL_DATASET_MAX_EXAMPLES."
        )

    def too_many_bytes(self) -> TooLarge:
        return TooLarge(
            f"The file holds more than {self.limits.import_max_bytes:,} bytes once unpacked. "
            "Split it, or raise EVAL_IMPORT_MAX_BYTES."
        )

    @property
    def example_too_large(self) -> str:
        limit = self.limits.example_max_bytes
        return f"The example is larger than the {limit:,} bytes that EVAL_EXAMPLE_MAX_BYTES allows."


class Attachment(msgspec.Struct, frozen=True):
    """A file in a bundle, and the example that it belongs to."""

    sequence_number: int
    role: ArtifactRole
    filename: _Text
    mime_type: _Text
    description: _Text | None
    size: Annotated[int, msgspec.Meta(ge=0)]
    content_hash: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
    member: str | None
    """Its name in the zip. None, which no export writes, leaves out bytes that the target dataset already holds."""


class ManifestHeader(msgspec.Struct):
    """The part of the manifest that no format version changes."""

    format: str
    version: int


class Manifest(ManifestHeader):
    example_count: int
    files: list[Attachment]
