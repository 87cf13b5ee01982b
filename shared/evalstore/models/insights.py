from enum import StrEnum
from typing import Any, Literal, Self
from uuid import UUID

from pydantic import Field, model_validator

from evalstore.models.base import Model, NonBlank, PageRequest
from evalstore.models.datasets import DatasetRequest
from evalstore.models.selection import Selection, VersionName


class ListGroups(Selection, PageRequest, DatasetRequest):
    by: NonBlank | None = None
    """`eval`, `variant`, `split`, `tag` or a dotted metadata path."""
    field: NonBlank | None = None
    """In place of `by`, a metadata path, even one that is called `split` or `tag`."""
    sort: Literal["count", "-count"] | None = None
    """`-count` lists the largest first. By default, and among equals, groups are in order of first appearance."""

    @model_validator(mode="after")
    def _require_one_key(self) -> Self:
        if (self.by is None) == (self.field is None):
            raise ValueError("send either by (eval, variant, split, tag or a metadata path) or field")
        return self


class Group(Model):
    """The examples that share a value. One with a list of values counts in the group of each."""

    name: str
    """The value: text as it is, and anything else as JSON."""
    value: Any
    """Null for the examples that have none."""
    count: int


class FindingKind(StrEnum):
    """Findings are listed in this order."""

    ANSWER_LEAK = "answerLeak"
    CONFLICT = "conflict"
    SPLIT_OVERLAP = "splitOverlap"
    DATASET_OVERLAP = "datasetOverlap"
    DUPLICATE = "duplicate"
    NEAR_DUPLICATE = "nearDuplicate"
    UNREADABLE_FILE = "unreadableFile"


class CheckDataset(Selection, PageRequest, DatasetRequest):
    against: NonBlank | None = None
    """Another dataset's id or name. Examples that it has too are reported."""
    against_version: VersionName | None = None
    """That dataset's version or release. By default, its latest."""
    kind: FindingKind | None = None
    """Only the findings of this kind."""

    @model_validator(mode="after")
    def _require_against(self) -> Self:
        if self.against is None and self.against_version is not None:
            raise ValueError("againstVersion needs against")
        return self


class Finding(Model):
    """Something about one or more examples that could make a score misleading."""

    kind: FindingKind
    example_ids: list[UUID]
    """In sequence order, and at most 1,000. Examples that are not stored have no ids."""
    detail: str
    sequence_numbers: list[int]
    """Of the same examples."""
    against_ids: list[UUID] = Field(default_factory=list, exclude_if=lambda ids: not ids)
    """For `datasetOverlap`, the other dataset's examples."""
