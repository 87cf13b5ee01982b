"""A dataset's schema, and the examples that break it."""

from typing import Annotated, Any
from uuid import UUID

from pydantic import Field

from evalstore._internal import exact_json, patches
from evalstore.models.base import Model, Request

MAX_SCHEMA_BYTES = 64_000
"""As compact JSON. It has to fit in one field of a form."""

JsonSchema = Annotated[dict[str, Any] | None, Field(exclude_if=lambda schema: schema is None)]


class DatasetSchema(Request):
    """The JSON Schemas that every added or edited example must meet. None of them may refer to another document."""

    input: JsonSchema = None
    """For the structured input, or for the prompt of an example that has none."""
    metadata: JsonSchema = None
    """An example without metadata counts as `{}`."""
    expected_response: JsonSchema = None
    """For the text, or for the JSON in it if the schema's `type` leaves out `string`. An absent one counts as null."""

    @property
    def text(self) -> str | None:
        """The form in which it is stored and compared. None if it has no parts, and so is no schema."""
        return exact_json.dumps(parts) if (parts := self.model_dump()) else None


with patches.field_named_schema():

    class WithSchema(Model):
        schema: DatasetSchema | None = None  # type: ignore[assignment]
        """What its examples must meet. In a write, `{}` means none. Roles below reader are shown null."""


class SchemaFault(Model):
    path: str
    """The field and the steps into it, such as `metadata.sources.0.url`."""
    message: str


class SchemaViolation(Model):
    """An example that breaks its dataset's schema."""

    example_id: UUID
    sequence_number: int
    faults: list[SchemaFault]
    """The first fault in each field."""


class SchemaReport(Model):
    """The examples that break a schema which has just been set. They stay in the dataset."""

    count: int
    first: list[SchemaViolation]
    """Up to 20 of them, in sequence order."""
