"""The golden-dataset API: a second view of the same datasets, with its own names and envelope."""

from datetime import datetime
from typing import Any, Literal
from uuid import UUID

from pydantic import Field, field_validator

from evalstore._internal import inputs
from evalstore.models.base import MAX_PAGE_SIZE, InProject, Model, NonBlank, Request, is_blank
from evalstore.models.datasets import CreateDataset, TargetType

GOLDEN_PREFIX = "/api/evals"


class GoldenItem(Request):
    """An example. A field that it does not have is left out."""

    id: str | int | float | None = None
    """The example's key. One without a key shows its own id."""
    input: Any
    """Any JSON. The prompt is its main text, such as `query`, or else the whole of it."""
    context: Any = None
    ground_truth: Any = None
    """The expected response."""
    tags: list[NonBlank] | None = None

    @field_validator("id", mode="before")
    @classmethod
    def _check_id(cls, value: Any) -> Any:
        if isinstance(value, bool | list | dict) or (isinstance(value, str) and is_blank(value)):
            raise ValueError("must be a number, or text that is not blank")
        return value

    @field_validator("input")
    @classmethod
    def _require_prompt(cls, value: Any) -> Any:
        prompt = inputs.prompt_of(value) if isinstance(value, dict | list) else value
        if prompt is None or (isinstance(prompt, str) and is_blank(prompt)):
            raise ValueError("must not be null or blank, and nor must its query")
        return value


class CreateGoldenDataset(CreateDataset):
    description: str | None = "Custom Evaluation Dataset"
    """What the dataset is for."""
    items: list[GoldenItem]
    """Its examples."""


class ListGoldenDatasets(InProject):
    page_size: int = Field(MAX_PAGE_SIZE, ge=1, le=MAX_PAGE_SIZE)
    """How many datasets a page has."""
    page_number: int = Field(1, ge=1, lt=2**31)
    """Counts from 1."""


class GoldenDataset(Model):
    id: UUID
    name: str
    description: str | None
    category: str
    target_type: TargetType
    items: list[GoldenItem]
    item_count: int
    items_truncated: bool
    """True if `items` holds only the first of them."""
    created_at: datetime
    updated_at: datetime


class GoldenReply(Model):
    success: Literal[True]


class CreatedGoldenDataset(GoldenReply):
    data: GoldenDataset


class GoldenDatasets(GoldenReply):
    data: list[GoldenDataset]
    total_count: int
    """The number of datasets on all pages together."""


class GoldenError(Model):
    success: Literal[False]
    error: str
    """Names the cause, the place and the way out."""
    code: str
