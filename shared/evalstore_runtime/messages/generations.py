"""How the API and the worker share a generation. The API owns the job; the worker drafts one batch."""

from typing import ClassVar
from uuid import UUID

from pydantic import Field

from evalstore.models.agents import Agent
from evalstore.models.base import Model
from evalstore.models.examples import Tool
from evalstore.models.generations import DropReason
from evalstore_runtime.amqp.rpc import Done, Reply, Rpc
from evalstore_runtime.amqp.work import Work
from evalstore_runtime.messages.artifacts import Grant


class DraftBatch(Work):
    """Holds no example text: the worker asks for its task when it is ready to start."""

    queue: ClassVar[str] = "evalstore.generation"

    generation_id: UUID
    batch: int
    timeout: float = 180
    """The seconds that each wait may take, once a worker has the batch. Messages from 0.1.0 lack it."""


class TaskPassage(Model):
    filename: str
    grant: Grant
    """For the passage's text, since no part of a source is sent through the broker."""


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
    passage: TaskPassage | None = None
    failed_prompts: list[str] = Field(default_factory=list)
    """Of the examples that a run failed. The drafts are to be like them."""
    tools: list[Tool] = Field(default_factory=list)
    """Those that one of the dataset's examples offers."""


class Assignment(Model):
    seconds_left: float = 0
    """Until the job ends, unless it makes progress first."""
    task: BatchTask | None
    """None if the batch is no longer wanted."""


class BatchStatus(Model):
    wanted: bool
    seconds_left: float = 0


class DraftUpload(Model):
    upload_id: UUID
    grant: Grant


class SubmittedDraft(Model):
    content: str
    """The example's fields as JSON text, which keeps its numbers and the order of its keys."""
    input_upload_id: UUID | None = None
    expected_upload_id: UUID | None = None


class BatchFailure(Model):
    code: str
    message: str
    final: bool = False
    """True if another batch would fail the same way, as with a refused key."""
    is_timeout: bool = False
    """True if the whole wait passed. The job's deadline then decides whether to ask again."""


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
    dropped: dict[DropReason, int] = Field(default_factory=dict)
    """The examples of the reply that are not among the drafts."""
    warnings: list[str] = Field(default_factory=list)
    was_quick: bool = False
    """True if the reply took less than half of the wait that it was allowed."""
    failure: BatchFailure | None = None
    """Why there are fewer drafts than the task asked for, where the worker knows."""
