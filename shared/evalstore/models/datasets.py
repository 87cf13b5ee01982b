from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field

from evalstore.models.base import (
    DEFAULT_PROJECT,
    ConditionalWrite,
    InProject,
    NonBlank,
    PageRequest,
    Request,
    VersionedWrite,
)
from evalstore.models.schemas import SchemaReport, WithSchema

TargetType = Literal["GRAPH", "SKILL", "MODEL"]
MAX_DESCRIPTION_LENGTH = 10_000
Description = Annotated[str, Field(max_length=MAX_DESCRIPTION_LENGTH)]


class DatasetInfo(WithSchema):
    """A named collection of examples."""

    id: UUID
    project: str = DEFAULT_PROJECT
    name: str
    description: str | None
    category: str
    target_type: TargetType
    version: int
    """Starts at 0 and rises by one with every request that changes examples."""
    example_count: int
    artifact_bytes: int
    """The size of its files. For a solver, that of the input files alone."""
    artifact_bytes_limit: int
    managed_by: str | None
    """The name of the config manifest that last applied it."""
    bundled: bool
    """True if it ships with evalstore. It is then read-only, and a copy of it is not."""
    created_at: datetime
    updated_at: datetime


class UpdatedDataset(DatasetInfo):
    schema_report: SchemaReport | None = Field(None, exclude_if=lambda report: report is None)
    """If the request set a schema, the examples that break it."""


class DatasetRequest(Request):
    dataset_id: UUID


class DatasetWrite(DatasetRequest, ConditionalWrite):
    pass


class ExamplesWrite(DatasetRequest, VersionedWrite):
    pass


class ListDatasets(PageRequest, InProject):
    name: str | None = None
    """Exactly this name."""
    search: str | None = None
    """Text in the name or description, in any case."""


class CreateDataset(WithSchema, InProject):
    name: NonBlank
    """Unique within the project."""
    description: Description | None = None
    """What the dataset is for."""
    category: NonBlank = "CUSTOM"
    """A label in free text."""
    target_type: TargetType = "GRAPH"
    """The kind of thing that it tests. This is only a label."""


class DatasetDetails(WithSchema, Request):
    name: NonBlank | None = None
    """Unique within the project."""
    description: Description | None = None
    """What the dataset is for."""
    category: NonBlank | None = None
    """A label in free text."""
    target_type: TargetType | None = None
    """The kind of thing that it tests. This is only a label."""


class UpdateDataset(DatasetDetails, DatasetWrite):
    """Only the fields that are sent change."""

    if_unchanged: DatasetDetails | None = None
    """Some details as they were read. The write is refused if one of them has been changed since."""


class ListSchemaViolations(PageRequest, DatasetRequest):
    pass


class DeleteDataset(DatasetWrite):
    force: bool = False
    """Needed to delete a dataset that has releases or runs."""
