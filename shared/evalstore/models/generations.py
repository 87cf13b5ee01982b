from datetime import datetime
from enum import StrEnum
from typing import Literal, Self
from uuid import UUID

from pydantic import Field, model_validator

from evalstore.models.artifacts import ArtifactRole
from evalstore.models.base import (
    DEFAULT_PROJECT,
    ConditionalWrite,
    InProject,
    Model,
    NonBlank,
    PageRequest,
    Request,
    VersionedWrite,
)
from evalstore.models.examples import ExampleContent, ExampleEdit

MOST_SOURCES = 100


class GenerationStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    AWAITING_REVIEW = "awaitingReview"
    SUCCEEDED = "succeeded"
    PARTIAL = "partial"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def is_drafting(self) -> bool:
        return self in (GenerationStatus.QUEUED, GenerationStatus.RUNNING)

    @property
    def has_ended(self) -> bool:
        return not self.is_drafting and self is not GenerationStatus.AWAITING_REVIEW

    @property
    def fell_short(self) -> bool:
        return self in (GenerationStatus.PARTIAL, GenerationStatus.FAILED)


class JobError(Model):
    code: str
    message: str


class DropReason(StrEnum):
    UNUSABLE = "unusable"
    QUOTATION_NOT_FOUND = "quotationNotFound"
    REPEAT = "repeat"
    NEAR_DUPLICATE = "nearDuplicate"
    COPY = "copy"
    SCHEMA_VIOLATED = "schemaViolated"
    NO_ROOM = "noRoom"
    SURPLUS = "surplus"
    PURGED = "purged"


class SourceDocument(Request):
    """A text, Markdown or PDF document to draft from."""

    filename: NonBlank | None = None
    content: str | None = None
    encoding: Literal["text", "base64"] | None = None
    """How `content` is written. By default it is base64 if the filename ends in .pdf, and otherwise the text itself."""
    upload_id: UUID | None = None
    """An upload that holds the document, in place of the other fields. It keeps the bytes out of a queue command."""

    @model_validator(mode="after")
    def _require_one_form(self) -> Self:
        given = [self.filename is not None, self.content is not None]
        if any(given) if self.upload_id else not all(given):
            raise ValueError("give a filename and content, or an uploadId alone")
        return self


class Like(Request):
    """The examples that a run failed."""

    run_id: UUID
    evaluator: NonBlank | None = None
    """The one whose scores count. By default, an example has failed if any evaluator failed it."""


class PassageRange(Model):
    """Consecutive passages of a document, which are numbered from 1."""

    first_passage: int
    last_passage: int
    location: str
    """Such as `lines 40-112` or `page 3`."""


class SourceReport(Model):
    filename: str
    passages: int
    uncovered: list[PassageRange] | None = None
    """The passages that got no example. Null until drafting has ended."""


class Generation(Model):
    """A job that has the orchestrator draft examples."""

    id: UUID
    project: str = DEFAULT_PROJECT
    status: GenerationStatus
    dataset_id: UUID | None
    """For a new dataset, null until its examples are saved."""
    name: str | None = None
    """For a new dataset, the name that was asked for or proposed."""
    version: int | None = None
    """The version of the dataset that saved its examples."""
    target_agent: str | None
    focus: str | None
    sources: list[SourceReport] = Field(default_factory=list)
    like: Like | None = None
    review: bool
    requested: int
    drafted: int
    """New examples drafted so far."""
    created: int
    """Examples saved to the dataset."""
    dropped: dict[DropReason, int] = Field(default_factory=dict)
    """How many drafts were dropped, by reason."""
    warnings: list[str] = Field(default_factory=list)
    """What could not be used as it was, in the sources and in the orchestrator's replies."""
    error: JobError | None
    """Why there are fewer examples than requested."""
    dismissed: bool = False
    """True once a person has put its failure aside, or has tried it again."""
    created_by: str | None = None
    created_at: datetime
    finished_at: datetime | None

    @property
    def count_to_retry(self) -> int:
        """How many examples to ask for when trying again: those that are missing, or else as many as before."""
        return self.requested - self.created if self.status.fell_short else self.requested


class DraftFile(Model):
    filename: str
    mime_type: str
    size: int
    content_hash: str


class Draft(ExampleContent):
    """An example that is not yet in the dataset."""

    id: UUID
    input_artifact: DraftFile | None
    expected_artifact: DraftFile | None


class GenerationOptions(Request):
    target_agent: NonBlank | None = None
    """The registered agent that the examples are to test."""
    num_examples: int = Field(ge=1)
    """How many examples to draft."""
    focus: NonBlank | None = Field(None, max_length=20_000)
    """What the examples should be about. It may stand in for a target."""
    sources: list[SourceDocument] = Field(default_factory=list, max_length=MOST_SOURCES)
    """Documents to draft from. Each draft must quote one of them."""
    like: Like | None = None
    """Draft new cases in the manner of the examples that a run failed."""
    review: bool = False
    """Hold the drafts until a person accepts them."""
    retry_of: UUID | None = None
    """An earlier generation that this one tries again. That one is dismissed."""
    wait: bool = False
    """Answer once drafting has ended."""

    @model_validator(mode="after")
    def _require_subject(self) -> Self:
        if not (self.target_agent or self.focus or self.sources or self.like):
            raise ValueError("give at least one of targetAgent, focus, sources and like")
        return self


class GenerateDataset(GenerationOptions, InProject):
    name: NonBlank | None = None
    """The new dataset's name. By default the orchestrator proposes one."""


class GenerateExamples(GenerateDataset, ConditionalWrite):
    dataset_id: UUID | None = None
    """The dataset to add to. A queue command may leave it out, to start a new dataset."""

    @model_validator(mode="after")
    def _refuse_idle_name(self) -> Self:
        if self.dataset_id and self.name:
            raise ValueError("name is for a new dataset, and this one has a name already")
        return self


class GenerationRequest(Request):
    generation_id: UUID


class GetGeneration(GenerationRequest):
    wait: bool = False
    """Answer once drafting has ended."""


class ListGenerations(PageRequest, InProject):
    dataset_id: UUID | None = None
    """Only those for this dataset."""
    pending: bool = False
    """Only those that are drafting, await review, or fell short and have not been dismissed."""


class ListDrafts(PageRequest, GenerationRequest):
    pass


class GetDraftFile(GenerationRequest):
    draft_id: UUID
    role: ArtifactRole


class AcceptedDraft(ExampleEdit):
    """A draft as it was listed, with any edits. Null for a file leaves that file out."""

    id: UUID | None = None
    """May be left out if the prompt is unchanged, or the draft has no files."""
    input_artifact: DraftFile | None = None
    expected_artifact: DraftFile | None = None


class AcceptDrafts(GenerationRequest, VersionedWrite):
    examples: list[AcceptedDraft] | None = None
    """The drafts to save, all by default. The others are rejected."""
