"""Giving verdicts on trials, and reading how well the evaluators agree with them."""

from collections.abc import Sequence
from uuid import UUID

import numpy as np
from numpy.typing import NDArray

from evalstore.errors import Conflict, Forbidden, NotFound
from evalstore.evaluation.final_answers import references_open_to
from evalstore.models.base import Page
from evalstore.models.evaluators import FUNCTION, JUDGE, Evaluator
from evalstore.models.reviews import (
    Agreement,
    DeleteReview,
    GetAgreement,
    GetReviewStep,
    ListReviews,
    PutReview,
    Reference,
    Review,
    ReviewStep,
    verdict_mark,
)
from evalstore.models.tokens import Role
from evalstore.models.trials import Trial
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.paging import window_of
from evalstore_api.core.validation import invalid
from evalstore_api.reviews import agreement, queries
from evalstore_api.runs import trials
from evalstore_api.runs.queries import runs
from evalstore_api.runs.state import RunState


async def _replay(_: Call, request: PutReview, record: str) -> Review:
    """The idempotency record lacks the reason, which may quote the example."""
    return Review.model_validate_json(record).model_copy(update={"reason": request.reason})


@operation("reviews.put", "PUT /trials/{trial_id}/reviews/{evaluator}", role=Role.EDITOR, replay=_replay)
async def put_review(call: Call, request: PutReview) -> Review:
    """Give your verdict on a trial, in place of any that you gave before. The evaluator's score stays as it is."""
    async with call.transaction() as tx:
        trial = await queries.find_trial(tx, request.trial_id, keep=True)
        job = await runs.get(tx, trial.run_id)
        _evaluator_of(job, request.evaluator)
        if not trial.measured:
            raise Conflict("Nothing was measured in this trial, so it has no answer to review. Retry its run first.")
        await queries.save(tx, trial, call.caller, request)
        given = await queries.of_trials(tx, job, call.caller, request.evaluator, [(trial.example_id, trial.id)])
        review = next(review for review in given if review.own)
        await call.remember(tx, review.model_copy(update={"reason": None}))
    return review


@operation("reviews.delete", "DELETE /trials/{trial_id}/reviews/{evaluator}", role=Role.EDITOR, status=204)
async def delete_review(call: Call, request: DeleteReview) -> None:
    """Withdraw your verdict on a trial. An admin may delete anyone's."""
    if request.reviewer and call.role is not Role.ADMIN:
        raise Forbidden(f"Deleting a named person's review needs the admin role, and this token has {call.role}.")
    async with call.transaction() as tx:
        trial = await queries.find_trial(tx, request.trial_id)
        if not await queries.delete(tx, trial, request.evaluator, call.caller, request.reviewer):
            whose = "that reviewer" if request.reviewer else "you"
            raise NotFound(f"The trial has no review by {whose} for that evaluator.")
        await call.remember(tx)


@operation("reviews.list", "GET /runs/{run_id}/reviews", role=Role.READER)
async def list_reviews(call: Call, request: ListReviews) -> Page[Review]:
    """List people's verdicts on a run's trials, oldest first, each beside the evaluator's score."""
    window = window_of(request, UUID)
    async with call.connection() as connection:
        job = await runs.get(connection, request.run_id)
        _evaluator_of(job, request.evaluator)
        reviews, count = await queries.page(connection, job, call.caller, request, window)
    return window.page(reviews, count, lambda review: review.id)


@operation("reviews.agreement", "GET /runs/{run_id}/agreement", role=Role.READER)
async def get_agreement(call: Call, request: GetAgreement) -> list[Agreement]:
    """Compare each of a run's evaluators with people's verdicts, and list the trials in which they disagree."""
    async with call.connection() as connection:
        job = await runs.get(connection, request.run_id)
        agreements = []
        for each in [_evaluator_of(job, request.evaluator)] if request.evaluator else job.definitions:
            mark = verdict_mark(each.kind) if request.pass_mark is None else request.pass_mark
            agreements.append(
                await agreement.agreement_of(connection, job, call.caller, each.name, mark, request.limit)
            )
    return agreements


@operation("reviews.step", "GET /runs/{run_id}/review", role=Role.READER)
async def get_review_step(call: Call, request: GetReviewStep) -> ReviewStep:
    """Read a trial to review. Its scores and other people's verdicts are left out until you have given yours."""
    if request.version is not None:
        raise invalid("version", "does not apply, since a run has the one version that it started with")
    async with call.connection() as connection:
        job = await runs.get(connection, request.run_id)
        evaluator = _evaluator_of(job, request.evaluator)
        among = await _disagreeing(connection, job, evaluator) if request.disagreements else None
        queue = await queries.reviewable(connection, job, evaluator.name, request, among)
        done = await queries.ranks_reviewed_by(connection, job.id, evaluator.name, call.caller)
        unreviewed = queue[~np.isin(queue["rank"], done)]

        shown: Trial | None = None
        reviews: list[Review] = []
        into: list[Reference] = []
        rank, is_blind = 0, False
        if trial_id := request.trial_id or _id_at(queue if request.disagreements else unreviewed, 0):
            trial = await queries.find_trial(connection, trial_id)
            if trial.run_id != job.id:
                raise queries.trial_not_found(trial_id)
            stored = await queries.read_trial(connection, job, trial)
            shown, rank = trials.describe(job, stored), trial.rank
            as_given = trials.as_given(job, stored.example, trial.repeat)
            into = references_open_to(stored.result, stored.example, as_given, job.definitions)
            # A reader can give no verdict, so there is none to sway.
            if call.role.includes(Role.EDITOR):
                is_blind = trial.measured and rank not in done
                # Before the verdict all scores go, since one hints at another. After it, other judges await theirs.
                others = [each for each in job.definitions if each.kind in (JUDGE, FUNCTION) and each != evaluator]
                shown = _without_scores(shown, job.definitions if is_blind else others)
            if not is_blind:
                key = (trial.example_id, trial.id)
                reviews = await queries.of_trials(connection, job, call.caller, evaluator.name, [key])

    left = unreviewed[unreviewed["rank"] != rank]
    return ReviewStep(
        evaluator=evaluator,
        total=len(queue),
        reviewed=len(queue) - len(unreviewed),
        trial=shown,
        blind=is_blind,
        reviews=reviews,
        into=into,
        previous=_id_at(queue[queue["rank"] < rank] if shown else queue, -1),
        next=shown and _id_at(queue[queue["rank"] > rank], 0),
        # Those that were skipped come round again.
        next_unreviewed=_id_at(left[left["rank"] > rank], 0) or _id_at(left, 0),
    )


def _evaluator_of(job: RunState, name: str | None) -> Evaluator:
    """With no name, the one that people most need to check."""
    if name is None:
        return next((each for each in job.definitions if each.kind == JUDGE), job.definitions[0])
    if name not in job.evaluators:
        raise invalid("evaluator", f"is not one of the run's, which are {', '.join(job.evaluators)}")
    return job.definitions[job.evaluators.index(name)]


def _without_scores(trial: Trial, hidden: Sequence[Evaluator]) -> Trial:
    names = {each.name for each in hidden}
    kept = {
        field: {name: value for name, value in getattr(trial, field).items() if name not in names}
        for field in ("scores", "score_reasons", "score_errors")
    }
    return trial.model_copy(update=kept | {"judge_reason": None}) if hidden else trial


async def _disagreeing(connection: Connection, job: RunState, evaluator: Evaluator) -> list[UUID]:
    mark = verdict_mark(evaluator.kind)
    reviewed = agreement.reviewed_trials(await queries.verdicts(connection, job, evaluator.name), mark)
    return [trial.id for trial in agreement.disagreeing(reviewed, mark)]


def _id_at(queue: NDArray[np.void], place: int) -> UUID | None:
    return UUID(bytes=queue["id"][place].tobytes()) if len(queue) else None
