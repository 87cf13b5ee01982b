"""How the API and the worker share a generation. The API owns the job; the worker drafts one batch."""

from datetime import datetime
from typing import ClassVar
from uuid import UUID

from pydantic import Field

from evalstore.models.agents import Agent
from evalstore.models.base import Model
from evalstore_runtime.amqp.rpc import Done, Reply, Rpc
from evalstore_runtime.amqp.work import Work
from evalstore_runtime.messages.artifacts import Grant


class DraftBatch(Work):
    """Holds no example text: the worker asks for its task when it is ready to start."""

    queue: ClassVar[str] = "evalstore.generation"

    generation_id: UUID
    batch: int
    deadline: datetime


class BatchTask(Model):
    orchestrator: Agent
    target: Agent | None
    focus: str | None
    count: int
    dataset_schema: str | None = None
    """As JSON text."""
    existing_prompts: list[str]
    """A bounded sample of what the dataset and earlier batches already hold."""
    whole_job: bool
    """False if other batches run beside this one, so that each should lean on different skills."""


class Assignment(Model):
    task: BatchTask | None
    """None if the batch is no longer wanted."""


class BatchStatus(Model):
    wanted: bool


class DraftUpload(Model):
    upload_id: UUID
    grant: Grant


class SubmittedDraft(Model):
    prompt: str
    expected_response: str | None = None
    tags: list[str] = Field(default_factory=list)
    input_upload_id: UUID | None = None
    expected_upload_id: UUID | None = None


class BatchFailure(Model):
    code: str
    message: str
    final: bool = False
    """True if another batch would fail the same way, as with a refused key."""


class BatchCall(Rpc[Reply]):
    """A call from a worker to the API about one batch."""

    queue: ClassVar[str] = "evalstore.api"

    generation_id: UUID
    batch: int


class StartBatch(BatchCall[Assignment]):
    pass


class CheckBatch(BatchCall[BatchStatus]):
    """Asked while the orchestrator works, to learn of a cancellation."""

    is_poll: ClassVar[bool] = True


class StartDraftUpload(BatchCall[DraftUpload]):
    """Raises ArtifactTooLarge, or Invalid for an unusable filename."""

    filename: str
    size: int
    content_hash: str


class SubmitBatch(BatchCall[Done]):
    """Ends the batch. Only the first submission counts."""

    drafts: list[SubmittedDraft] = Field(default_factory=list)
    name: str | None = None
    description: str | None = None
    failure: BatchFailure | None = None
    """Why there are fewer drafts than the task asked for, where the worker knows."""
