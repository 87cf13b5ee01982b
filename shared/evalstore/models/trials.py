"""A trial is one attempt at one example, in a run."""

import operator
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field, field_validator

from evalstore.models.agents import Usage
from evalstore.models.artifacts import Artifact
from evalstore.models.base import Model, Request
from evalstore.models.examples import Assertion, Example, FollowUp, Tool, ToolCall
from evalstore.models.generations import JobError

KEPT_CHARACTERS = 1_000_000
TRANSCRIPT_CHARACTERS = 500_000
LONGEST_REASON = 10_000
MOST_REPEATS = 100


class TrialArtifact(Artifact):
    available: bool
    """False once the file is destroyed."""


class TranscriptMessage(Model):
    role: str
    content: str
    tool_calls: list[ToolCall] = Field(default_factory=list, exclude_if=operator.not_)
    truncated: bool = Field(False, exclude_if=operator.not_)
    """True if the message was cut to its equal share of a transcript's 500,000 characters."""


class LaterAnswer(Request):
    """The answer to a follow-up."""

    response: str
    tool_calls: list[ToolCall] = Field(default_factory=list, exclude_if=operator.not_)
    truncated: bool = Field(False, exclude_if=operator.not_)


class TrialResult(Request):
    """What came of a trial, as a worker or the caller of an external run reports it."""

    example_id: UUID
    repeat: int = Field(1, ge=1, le=MOST_REPEATS)
    response: str | None = Field(None, max_length=KEPT_CHARACTERS)
    """The answer to the first prompt. Without it or an error, the scores go to the trial that is already stored."""
    response_truncated: bool = False
    tool_calls: tuple[ToolCall, ...] = ()
    follow_ups: tuple[LaterAnswer, ...] = ()
    transcript: tuple[TranscriptMessage, ...] = ()
    """By default, it is made of the example and the answers."""
    reasoning: str | None = Field(None, max_length=KEPT_CHARACTERS)
    usage: Usage | None = None
    """The tokens of the agent under test, over all turns."""
    cut_off: bool = False
    refused: bool = False
    latency_ms: float | None = Field(None, ge=0, allow_inf_nan=False)
    error: JobError | None = None
    """Why the trial failed. It may be a text alone."""
    measured: bool = True
    """False if the error says nothing about the agent. The trial then has no scores."""
    scores: dict[str, Annotated[float, Field(ge=0, le=1, strict=True)] | None] = Field(default_factory=dict)
    """Null where the evaluator skipped the example. The workers give any that a built-in evaluator lacks."""
    score_reasons: dict[str, Annotated[str, Field(max_length=LONGEST_REASON)]] | None = None
    score_errors: dict[str, JobError] | None = None

    @field_validator("error", mode="before", json_schema_input_type=JobError | str | None)
    @classmethod
    def _text_as_failure(cls, error: object) -> object:
        return JobError(code="AGENT_FAILED", message=error) if isinstance(error, str) else error


class OpenTrial(Model):
    """A trial that the caller of an external run has yet to report."""

    example: Example
    """With its choices in this trial's order."""
    repeat: int
    stored: TrialResult | None = None
    """Its result so far, if it has an answer and lacks only a function's score."""


class Trial(Model):
    """One attempt at one example, once it has ended."""

    id: UUID
    example_id: UUID
    repeat: int = 1
    """Which of the example's trials this is, from 1."""
    sequence_number: int
    key: str | None
    tags: list[str] = Field(default_factory=list)
    split: str | None = None
    metadata: dict[str, Any] = Field(default_factory=dict)
    prompt: str
    input: dict[str, Any] | list[dict[str, Any]] | None = Field(None, exclude_if=operator.not_)
    context: str | list[str] | None = Field(None, exclude_if=operator.not_)
    tools: list[Tool] = Field(default_factory=list, exclude_if=operator.not_)
    choices: list[str] = Field(default_factory=list)
    """In the order in which the agent got them, which the letter in `expectedResponse` follows."""
    expected_response: str | None
    accepted_responses: list[str] = Field(default_factory=list, exclude_if=operator.not_)
    expected_tool_calls: list[ToolCall] = Field(default_factory=list)
    reference_context: list[str] = Field(default_factory=list, exclude_if=operator.not_)
    assertions: list[Assertion] = Field(default_factory=list, exclude_if=operator.not_)
    follow_ups: list[FollowUp] = Field(default_factory=list, exclude_if=operator.not_)
    """The later turns, each with its own references."""
    status: Literal["succeeded", "failed"]
    response: str | None
    """The answer to the first prompt."""
    measured: bool = True
    """False if the trial failed for a reason that says nothing about the agent, and so has no score."""
    reasoning: str | None = None
    """What the agent thought before it answered. It is not scored."""
    usage: Usage | None = None
    cost: float | None = None
    """In US dollars at the model's list price, where that is known."""
    cut_off: bool = False
    """True if the answer ended at the model's limit on tokens."""
    refused: bool = False
    response_truncated: bool
    """True if only the first 1,000,000 characters are kept. The heuristics scored all of it."""
    tool_calls: list[ToolCall] = Field(default_factory=list)
    """The calls in the answer to the first prompt."""
    follow_up_answers: list[LaterAnswer] = Field(default_factory=list, exclude_if=operator.not_)
    """In the order of `followUps`, as far as the agent answered."""
    transcript: list[TranscriptMessage] = Field(default_factory=list)
    """The whole conversation, with each follow-up and its answer."""
    latency_ms: float | None
    error: JobError | None
    """Why the trial failed."""
    scores: dict[str, float | None]
    score_reasons: dict[str, str] = Field(default_factory=dict)
    score_errors: dict[str, JobError]
    judge_reason: str | None
    """The reason of the first evaluator that asked a judge."""
    input_artifact: TrialArtifact | None
    expected_artifact: TrialArtifact | None
