import json
from typing import Literal
from uuid import UUID

from pydantic import Field, ValidationInfo, field_validator
from pydantic.alias_generators import to_camel, to_snake

from evalstore._internal import exact_json
from evalstore._internal.rows import ID_COLUMN, Row
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.base import InProject, Model, NonBlank, Request, VersionedWrite
from evalstore.models.datasets import DatasetRequest, Description
from evalstore.models.examples import Example
from evalstore.models.history import Change, ChangeKind
from evalstore.models.schemas import SchemaReport, WithSchema
from evalstore.models.selection import Selection, TextList

ImportFormat = Literal["csv", "tsv", "json", "jsonl", "yaml", "xlsx", "parquet", "bundle"]
LayoutName = Literal[
    "plain",
    "otlp",
    "chat-log",
    "agent-mesh",
    "adk",
    "promptfoo",
    "pydantic-evals",
    "langfuse",
    "braintrust",
    "langsmith",
    "deepeval",
    "ragas",
    "bfcl",
    "squad",
    "mt-bench",
    "multiple-choice",
    "inspect",
    "openai-evals",
    "alpaca",
    "chat",
]
"""In the order in which they are tried: those with marks of their own come before those that many files resemble."""
ExportLayout = Literal["ragas", "deepeval", "openai-chat"]
ImportMode = Literal["append", "replace", "update"]
FileDetail = Literal["inputType", "inputDescription", "expectedType", "expectedDescription"]
ExportFormat = Literal["csv", "json", "jsonl", "xlsx", "parquet", "bundle"]
EXPORT_FORMAT_OF_SUFFIX: dict[str, ExportFormat] = {
    ".csv": "csv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".xlsx": "xlsx",
    ".parquet": "parquet",
    ".zip": "bundle",
}


class ReadOptions(Request):
    """How to read a file of examples. Most files need none of these."""

    format: ImportFormat | None = None
    """By default, told from the file's name and first bytes."""
    prompt_field: str | None = None
    """A column name, a dotted path or, with `header=false`, a column number from 1."""
    expected_field: str | None = None
    """As `promptField`. Empty means that the file has no expected responses."""
    key_field: str | None = None
    """As `promptField`. Empty means that no column is the key."""
    layout: LayoutName | None = None
    """How the rows are arranged. By default, told from their structure. `plain` goes by column names alone."""
    map: dict[str, str | list[str]] | None = None
    """Each field, to the column or path that fills it, or to several that are joined. Empty means that none does."""
    choice_answer: Literal["letter", "text", "index0", "index1"] | None = None
    """How a multiple-choice file gives the right choice. `index1` counts from 1. By default, told from the answers."""
    header: bool = True
    """Whether the table has a row of column names."""
    charset: str | None = None
    """The text's encoding, if it is not UTF-8 and has no byte-order mark."""
    sheet: str | None = None
    """The worksheet's name."""
    escape: bool = True
    """Remove the apostrophes that a CSV export puts before cells that look like formulas."""

    @field_validator("map", mode="before")
    @classmethod
    def _parse_map(cls, given: object) -> object:
        """A query string or a form has it as JSON text."""
        return json.loads(given or "null") if isinstance(given, str) else given

    @field_validator("map")
    @classmethod
    def _check_map(
        cls, given: dict[str, str | list[str]] | None, info: ValidationInfo
    ) -> dict[str, str | list[str]] | None:
        fields = [to_snake(name) for name in given or ()]
        for name, field in zip(given or (), fields, strict=True):
            if field not in Row._fields:
                raise ValueError(f"{name!r} is not one of {', '.join(map(to_camel, Row._fields))}")
            if fields.count(field) > 1 or info.data.get(f"{field.removesuffix('_response')}_field") is not None:
                raise ValueError(f"the column of {name} is given twice")
            if field == "prompt" and not (given or {})[name]:
                raise ValueError("the prompt needs a column")
        return given


class ImportOptions(ReadOptions, VersionedWrite):
    """How to carry out an import."""

    dry_run: bool = False
    """Report what would happen, with a preview, and change nothing."""
    force: bool = False
    """Go ahead with an import that was refused as `UNSAFE_IMPORT`."""
    filename: str | None = Field(None, max_length=1000)
    """The file's name, where the body is the bare file. Examples record it as their source."""
    upload_id: UUID | None = None
    """From `uploads.start`, in place of a file in the request."""
    roles: list[ArtifactRole] | None = None
    """For a bundle that stands for a table: the roles that the table has a column for."""
    file_details: list[FileDetail] = Field(default_factory=list)
    """With `roles`: the details of files that the table has a column for. A file keeps its other details."""
    metadata_keys: list[str] | None = None
    """For a bundle that stands for a table: the metadata keys that are its columns. Other keys are kept."""
    numbered: bool = True
    """For a bundle that stands for a table: whether the table has sequence numbers of its own."""


class ModalImport(ImportOptions):
    mode: ImportMode = "append"
    """`replace` makes the dataset equal to the file. `update` edits just the examples that the rows stand for."""


class ImportExamples(ModalImport, DatasetRequest):
    pass


class ImportDataset(ModalImport, InProject):
    name: NonBlank
    """The dataset to import into. It is created if there is none."""


class ApplyDataset(WithSchema, ImportOptions, InProject):
    """The schema is left as it is unless given."""

    name: NonBlank
    """The dataset. It is created if there is none."""
    description: Description | None = None
    """Left as it is unless given. Empty clears it."""
    manifest: str | None = None
    """The name of the manifest that lists the dataset, which is recorded for pruning."""

    @field_validator("schema", mode="before")
    @classmethod
    def _parse_schema(cls, given: object) -> object:
        """A query string or a form has it as JSON text."""
        return exact_json.loads(given or "{}") if isinstance(given, str) else given


class PreviewedPart(Model):
    """A message, an answer or another part of an example, as text for a person. A long one is cut short."""

    label: str
    before: str | None
    """Null if the import adds it."""
    after: str | None
    """Null if the import removes it."""


class Sides(Model):
    """An example that an import would add, change or remove, divided as a run divides it."""

    change: ChangeKind
    sequence_number: int
    given: list[PreviewedPart]
    """What the agent under test gets, as the messages of a chat."""
    withheld: list[PreviewedPart]
    """The references, and all else that it never gets."""
    leak: str | None = None
    """What `check` would say, if one of the references is in what the agent gets."""


class ImportResult(Model):
    dataset_id: UUID | None
    """Null in a dry run for a dataset that does not exist yet."""
    dataset_created: bool
    created: int = 0
    updated: int = 0
    deleted: int = 0
    unchanged: int = 0
    moved: int = 0
    """How many of the unchanged examples have a new sequence number."""
    skipped: int = 0
    """Blank rows."""
    version: int
    """The dataset's version after this request. A dry run leaves it as it was."""
    layout: LayoutName | None = None
    """The layout that the file was read in. Null if no file was read."""
    mapping: dict[str, str | list[str]] = Field(default_factory=dict)
    """Each field, to the column that it came from."""
    columns: list[str] = Field(default_factory=list)
    warnings: list[str] = Field(default_factory=list)
    preview: list[Example] | None = Field(None, exclude_if=lambda preview: preview is None)
    """In a dry run, the file's first examples."""
    changes: list[Change] | None = Field(None, exclude_if=lambda changes: changes is None)
    """In a dry run, the first changes that it would make."""
    sides: list[Sides] | None = Field(None, exclude_if=lambda sides: sides is None)
    """In a dry run, up to ten of those changes of each kind, with what the agent would get beside what is withheld.

    Only the examples in `changes` are searched for leaked answers.
    """
    schema_report: SchemaReport | None = Field(None, exclude_if=lambda report: report is None)
    """If an apply changed the schema, the examples that it left as they were and that break it."""


class ExportExamples(Selection, DatasetRequest):
    format: ExportFormat = "csv"
    """Only a `bundle` holds the examples' files."""
    layout: ExportLayout | None = None
    """Arrange the rows as another tool reads them."""
    fields: TextList = Field(default_factory=list)
    """The columns to write, in order. By default the first three, and then those in use."""
    escape: bool = True
    """In CSV, put an apostrophe before a cell that a spreadsheet would run as a formula."""
    bom: bool = False
    """Start a CSV with the byte-order mark by which Excel recognises UTF-8."""

    @field_validator("fields")
    @classmethod
    def _name_fields(cls, listed: list[str]) -> list[str]:
        fields = [to_snake(name.strip()) for names in listed for name in names.split(",")]
        known = (*Row._fields, ID_COLUMN)
        if unknown := [name for name in fields if name not in known]:
            raise ValueError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return list(dict.fromkeys(fields))
