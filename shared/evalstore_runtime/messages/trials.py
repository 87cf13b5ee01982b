"""How the API and the workers share a run.

The API owns the run, and queues a message for each of its slots. The worker that takes one does trial after trial in
it, until the API has no more or wants the slot back.
"""

from typing import ClassVar, Literal
from uuid import UUID

from pydantic import Field

from evalstore.evaluation.output import Output
from evalstore.evaluation.scoring import References
from evalstore.evaluation.task import Task
from evalstore.models.agents import Agent
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.base import Model
from evalstore.models.evaluators import Evaluator
from evalstore.models.generations import JobError
from evalstore.models.trials import TrialResult
from evalstore_runtime.amqp.broker import MAX_MESSAGE_BYTES
from evalstore_runtime.amqp.rpc import Done, Reply, Rpc
from evalstore_runtime.amqp.work import Work
from evalstore_runtime.messages.artifacts import Grant, StagedCopy

BUNDLE_CHARACTERS = MAX_MESSAGE_BYTES // 8
"""This much text fits in a message, though JSON may spend six bytes on a character."""


class RunSlot(Work):
    """Holds no example text: the worker asks for a trial when it is ready to start."""

    queue: ClassVar[str] = "evalstore.trials"

    run_id: UUID
    slot: int
    sending: int
    """Tells a message that the broker delivers again from one that the API sent again."""


class InputFile(Model):
    filename: str
    mime_type: str
    delivery: Literal["inline", "uri"]


class TrialTask(Model):
    """All that the agent's request is built from. It has no field for expected data or metadata."""

    agent: Agent | None
    """None if the agent has answered earlier, and the trial is only to be scored."""
    timeout: float
    task: Task
    file: InputFile | None


class Scoring(Model):
    """What the answers are scored with."""

    evaluators: list[Evaluator]
    judges: dict[str, Agent]
    references: References
    has_expected_file: bool


class Assignment(Model):
    id: UUID
    example_id: UUID
    repeat: int
    refusal: JobError | None = None
    """Why the trial must end unmeasured. It then has no task or scoring."""
    task: TrialTask | None = None
    scoring: Scoring | None = None
    stored: list[Output] = Field(default_factory=list)
    """The answers that the agent gave earlier."""


class Report(Model):
    """Asks for a slot's next trial, and gives the result of its last."""

    slot: int
    sending: int
    delivery: UUID
    """Tells a worker that asks again, having heard no answer, from one that takes over from a dead one."""
    trial_id: UUID | None = None
    """None in the first report of a delivery."""
    result: TrialResult | None = None
    setup_fault: bool = False
    """Waiting will not mend the error: a bad key, no credit, an unknown model or an unreachable address."""
    retry_after: float | None = None
    """The agent is throttling. The trial did not happen, and is to be sent again after this many seconds."""
    is_last: bool = False
    """The worker is stopping, so the slot's next trial is for another."""


class NextTrials(Model):
    answers: list[Assignment | None]
    """In the order of the reports, and null where the worker is to let go of the slot.

    The reports whose answers did not fit are to be sent again.
    """


class StillWanted(Model):
    answers: list[bool]


class Wait(Model):
    seconds: float


class TrialCall(Rpc[Reply]):
    """A call from a worker to the API about one run."""

    queue: ClassVar[str] = "evalstore.api.trials"

    run_id: UUID


# Trials that reach the same step together share one call, and so one transaction.
class ReportTrials(TrialCall[NextTrials]):
    """Only the first result of each trial counts."""

    trials: list[Report]


class CheckTrials(TrialCall[StillWanted]):
    """Asked while an agent works, to learn of a cancellation."""

    is_poll: ClassVar[bool] = True

    trials: list[UUID]


class ReserveRequest(TrialCall[Wait]):
    """Asked before each question to an agent that has a limit on requests per minute."""

    trial_id: UUID
    agent: str
    requests_per_minute: float = Field(gt=0)


class GrantFile(TrialCall[Grant]):
    """Raises Gone if the trial has ended."""

    trial_id: UUID
    role: ArtifactRole


class StageInput(TrialCall[StagedCopy]):
    """Raises Gone if the trial has ended, or the file is destroyed."""

    trial_id: UUID


class UnstageInput(TrialCall[Done]):
    copy_id: UUID
