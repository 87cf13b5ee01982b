"""People's verdicts on trials, how well evaluators agree with them, and the corrections that follow from a review."""

from datetime import datetime
from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field

from evalstore.models.base import MAX_PAGE_SIZE, Model, NonBlank, PageRequest, Request, VersionedWrite
from evalstore.models.datasets import DatasetRequest
from evalstore.models.evaluators import FUNCTION, Evaluator, pass_mark
from evalstore.models.examples import Example, ExampleRequest, OptionalText, ToolCall
from evalstore.models.runs import RunRequest
from evalstore.models.selection import Selection
from evalstore.models.trials import LONGEST_REASON, Trial

Reference = Literal["acceptedResponses", "expectedResponse", "expectedToolCalls"]
"""The references of an example that a trial's answer can go to."""

_Share = Annotated[float, Field(ge=0, le=1)]


def verdict_mark(kind: str) -> float:
    """The least score that is read as "right". A function may grade as a judge does, so it has a judge's mark."""
    return 0.5 if kind == FUNCTION else pass_mark(kind)


class Review(Model):
    """One person's verdict on one trial. It never changes the trial's score."""

    id: UUID
    trial_id: UUID
    example_id: UUID
    sequence_number: int
    repeat: int
    evaluator: str
    value: float
    reason: str | None
    reviewer: str
    own: bool
    """True if the caller gave it."""
    revised: bool
    """True if the reviewer changed the value after first giving it, and so may have seen the evaluator's."""
    reviewed_at: datetime
    score: float | None
    """The evaluator's own."""


class Concordance(Model):
    """How often two sides give the same verdict, pass or fail."""

    trials: int
    """Those that have a verdict from both."""
    agreement: float | None
    """The share of them in which the verdicts are the same."""
    kappa: float | None
    """1 is full agreement, and 0 is what chance gives. Null while all verdicts of both sides are the same."""
    low: float | None
    """The lower end of kappa's 95% interval."""
    high: float | None


class Disagreement(Model):
    trial_id: UUID
    example_id: UUID
    sequence_number: int
    repeat: int
    prompt: str
    """Like `response`, its first 200 characters."""
    response: str | None
    score: float
    score_reason: str | None
    reviews: list[Review]


class Agreement(Concordance):
    """One evaluator against the majority of each trial's reviewers. `kappa` is Cohen's."""

    evaluator: str
    pass_mark: float
    """The least score, or person's value, that counts as a pass."""
    both_pass: int
    both_fail: int
    too_lenient: int
    """The trials that the evaluator passed and people failed."""
    too_strict: int
    """The trials that the evaluator failed and people passed."""
    tied: int
    """The trials that are left out because as many people passed them as failed them."""
    unscored: int
    """The reviewed trials that are left out because the evaluator gave no score."""
    revised: int
    """The reviews whose value was changed after it was first given."""
    reviewers: dict[str, Concordance]
    """The evaluator against each person alone."""
    between_people: Concordance | None
    """People against each other, on the trials that several reviewed. Its `kappa` is Fleiss's."""
    disagreements: list[Disagreement]
    """The widest gaps first."""


class ReviewStep(Model):
    """One trial to review, and its place among the others. They come in a random order that is the same for all."""

    evaluator: Evaluator
    total: int
    reviewed: int
    """How many of them the caller has reviewed."""
    trial: Trial | None
    """Null once the caller has reviewed them all."""
    blind: bool
    """True until the caller has given a verdict. The trial then has no scores or reasons, and `reviews` is empty.

    The scores of the run's other judges and functions stay out afterwards too. A reader sees them all.
    """
    reviews: list[Review]
    into: list[Reference]
    """The references that `POST /trials/{id}/accept` could put the trial's answer in."""
    previous: UUID | None
    next: UUID | None
    next_unreviewed: UUID | None


class LoggedReply(Model):
    """An example from a log or a trace that has no reference yet, with what the agent did in production."""

    example: Example
    response: str | None
    tool_calls: list[ToolCall]
    failed: bool
    """True if the log marks the call as failed."""


class TrialRequest(Request):
    trial_id: UUID


class PutReview(TrialRequest):
    evaluator: str
    """The name of one of the run's evaluators, whose score the verdict is held against."""
    value: _Share
    """On the evaluator's scale: 1 for right, 0 for wrong."""
    reason: OptionalText = Field(None, max_length=LONGEST_REASON)
    """A note on why."""


class DeleteReview(TrialRequest):
    evaluator: str
    """The evaluator that the verdict was given for."""
    reviewer: NonBlank | None = None
    """For admins: whose review to delete. By default, the caller's own."""


class ListReviews(PageRequest, RunRequest):
    evaluator: str | None = None
    """Only the verdicts for this evaluator."""
    trial_id: UUID | None = None
    """Only the verdicts on this trial."""


class GetAgreement(RunRequest):
    evaluator: str | None = None
    """By default, all of the run's."""
    pass_mark: _Share | None = None
    """By default 0.5 for a judge or a function, and otherwise the evaluator's own."""
    limit: int = Field(100, ge=0, le=MAX_PAGE_SIZE)
    """The most disagreements to list for each evaluator."""


class GetReviewStep(Selection, RunRequest):
    evaluator: str | None = None
    """By default the run's first judge, or else its first evaluator."""
    trial_id: UUID | None = None
    """By default, the first that the caller has not reviewed, or the first disagreement."""
    disagreements: bool = False
    """Only the trials in which the evaluator and people disagree."""


class AcceptAnswer(VersionedWrite, TrialRequest):
    into: Reference = "acceptedResponses"
    """`acceptedResponses` gains the answer. The other two are replaced by it."""


class ListLoggedReplies(PageRequest, DatasetRequest):
    after: int = Field(0, ge=0, lt=2**62)
    """Only the examples with a higher sequence number."""


class ConfirmReply(VersionedWrite, ExampleRequest):
    expected_response: OptionalText = None
    """The right answer, if the logged reply is not."""
    tool_calls: bool | None = None
    """Also expect the logged tool calls. By default, only if there is no text to expect."""
