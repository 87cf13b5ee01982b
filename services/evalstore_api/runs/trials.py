"""Records the results of trials, whoever executed them, and describes the trials that are stored."""

import asyncio
from collections.abc import Sequence
from uuid import UUID

from evalstore._internal import exact_json
from evalstore._internal.rows import Row
from evalstore.evaluation.output import outputs_of, transcript_of
from evalstore.evaluation.shuffling import shuffled
from evalstore.evaluation.tallies import Counted
from evalstore.evaluation.task import task_of
from evalstore.models.trials import Trial, TrialResult
from evalstore_api.core.database import Connection
from evalstore_api.runs import prices
from evalstore_api.runs.queries import trials as queries
from evalstore_api.runs.queries.trials import EndedTrial, StoredScores, StoredTrial
from evalstore_api.runs.state import RunState


async def record(tx: Connection, job: RunState, ended: Sequence[EndedTrial]) -> None:
    """Store results, of which no two are for the same trial, and keep the run's totals in step.

    A result replaces a trial that measured nothing. To a measured one it can only add scores that are missing.
    """
    by_example: dict[UUID, list[tuple[EndedTrial, Counted]]] = {}
    for trial, cost in zip(ended, await _costs(job, ended), strict=True):
        counted = Counted.of(trial.result, job.definitions, cost)
        by_example.setdefault(trial.result.example_id, []).append((trial, counted))
    stored = await queries.scores_of(tx, job, list(by_example)) if job.totals.ended else {}

    added, replaced, scored = [], [], []
    for example_id, reported in by_example.items():
        earlier = stored.get(example_id, {})
        repeats = {repeat: trial.counted for repeat, trial in earlier.items()}
        if repeats:
            job.totals.count(list(repeats.values()), job.definitions, job.repeats, times=-1)
        for trial, counted in reported:
            result = trial.result
            if not (before := earlier.get(result.repeat)):
                added.append((trial, counted))
            elif _has_only_scores(result) != before.counted.measured:
                continue
            elif before.counted.measured:
                scored.append((result, merged := _with_missing_scores(job, before, result, counted)))
                counted = merged.counted
            else:
                replaced.append(result)
                added.append((trial._replace(id=before.id), counted))
            repeats[result.repeat] = counted
        job.totals.count(list(repeats.values()), job.definitions, job.repeats)
    await queries.delete(tx, job.id, replaced)
    await queries.insert(tx, job.id, added)
    await queries.set_scores(tx, job.id, scored)


def as_given(job: RunState, example: Row, repeat: int) -> Row:
    """The example as this trial has it."""
    return shuffled(example, job.seed, repeat) if job.shuffle_choices else example


def describe(job: RunState, stored: StoredTrial) -> Trial:
    result = stored.result
    example, outputs = as_given(job, stored.example, result.repeat), outputs_of(result)
    task, reasons = task_of(example), result.score_reasons or {}
    was_asked = result.measured or outputs
    judged = (reasons[each.name] for each in job.definitions if each.may_ask_judge and each.name in reasons)
    shown = {
        "id": stored.id,
        "sequence_number": example.sequence_number,
        "key": example.key,
        "tags": exact_json.loads(example.tags or "[]"),
        "split": example.split,
        "metadata": exact_json.loads(example.metadata or "{}"),
        "prompt": example.prompt,
        "choices": task.choices,
        "expected_response": example.expected_response,
        "expected_tool_calls": exact_json.loads(example.expected_tool_calls or "[]"),
        "status": "failed" if result.error else "succeeded",
        "cost": stored.cost,
        "transcript": result.transcript or (transcript_of(task, outputs) if was_asked else []),
        "scores": {name: result.scores.get(name) for name in job.evaluators},
        "score_reasons": reasons,
        "score_errors": result.score_errors or {},
        "judge_reason": next(judged, None),
        "input_artifact": stored.input_file,
        "expected_artifact": stored.expected_file,
    }
    return Trial.model_validate(vars(result) | shown)


def _has_only_scores(result: TrialResult) -> bool:
    return result.response is None and not result.tool_calls and result.error is None


def _with_missing_scores(job: RunState, before: StoredScores, result: TrialResult, given: Counted) -> StoredScores:
    scores, skipped = list(before.counted.scores), list(before.counted.skipped)
    reasons, errors = dict(before.reasons), dict(before.errors)
    for place, name in enumerate(job.evaluators):
        error = (result.score_errors or {}).get(name)
        if before.counted.lacks(place) and (error or name in result.scores):
            scores[place], skipped[place] = given.scores[place], given.skipped[place]
            errors.pop(name, None)
            reasons.pop(name, None)
            if error:
                errors[name] = error
            if reason := (result.score_reasons or {}).get(name):
                reasons[name] = reason
    return StoredScores(before.id, before.counted._replace(scores=scores, skipped=skipped), reasons, errors)


async def _costs(job: RunState, ended: Sequence[EndedTrial]) -> Sequence[float | None]:
    if not (job.is_priced and (model := job.model)):
        return [None] * len(ended)
    usages = [trial.result.usage for trial in ended]
    return await asyncio.to_thread(lambda: [prices.cost_of(u, model, job.url) if u else None for u in usages])
