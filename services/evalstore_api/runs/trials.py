"""Records the results of trials, whoever executed them, and describes the trials that are stored."""

import asyncio
from collections.abc import Sequence
from uuid import UUID

from evalstore._internal.rows import Row
from evalstore.evaluation.output import trial_of
from evalstore.evaluation.shuffling import shuffled
from evalstore.evaluation.tallies import Counted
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
    example = as_given(job, stored.example, stored.result.repeat)
    files = {"input_artifact": stored.input_file, "expected_artifact": stored.expected_file}
    return trial_of(example, stored.result, job.definitions, id=stored.id, cost=stored.cost, **files)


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
