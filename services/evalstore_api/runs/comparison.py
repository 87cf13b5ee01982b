"""Pairs two runs on the examples that are unchanged between them."""

import asyncio

import numpy as np
from numpy.typing import NDArray

from evalstore.evaluation.statistics import Drift, judge_differences, judge_drifts
from evalstore.evaluation.tallies import rounded
from evalstore.models.runs import Difference, WorseExample
from evalstore_api.core.database import Connection
from evalstore_api.runs.queries import trials as queries
from evalstore_api.runs.state import RunState


def shared_evaluators(job: RunState, baseline: RunState) -> list[str]:
    """By name and kind. A run that names its baseline may compare one judge or rubric with another."""
    theirs = {(each.name, each.kind) for each in baseline.definitions}
    return [each.name for each in job.definitions if (each.name, each.kind) in theirs]


def scored_alike(job: RunState, other: RunState) -> list[str]:
    """The shared evaluators, less those that another judge, rubric or option makes a different measure."""
    theirs = {each.name: each for each in other.definitions}
    return [each.name for each in job.definitions if each.name in theirs and each.measures_as(theirs[each.name])]


async def differences(
    connection: Connection, job: RunState, baseline: RunState, evaluators: list[str]
) -> dict[str, Difference]:
    return await asyncio.to_thread(_describe, evaluators, await _table(connection, job, baseline, evaluators))


async def differences_and_drifts(
    connection: Connection, job: RunState, anchor: RunState, evaluators: list[str]
) -> tuple[dict[str, Difference], dict[str, Drift]]:
    table = await _table(connection, job, anchor, evaluators)
    counts, before, after, _, _ = table
    described = await asyncio.to_thread(_describe, evaluators, table)
    drifts = await asyncio.to_thread(judge_drifts, after - before, counts)
    return described, {name: drift for name, drift in zip(evaluators, drifts, strict=True) if name in described}


async def worse_examples(
    connection: Connection, job: RunState, baseline: RunState, evaluators: list[str], limit: int
) -> list[WorseExample]:
    examples = []
    for row in await queries.worse_pairs(connection, job, baseline, evaluators, limit):
        names = [evaluators[place] for place in row["evaluators"]]
        before, after = (dict(zip(names, row[side], strict=True)) for side in ("before", "after"))
        examples.append(WorseExample(**row, baseline_scores=before, scores=after))
    return examples


async def _table(
    connection: Connection, job: RunState, baseline: RunState, evaluators: list[str]
) -> NDArray[np.float64]:
    """The five figures of `paired_sums`, by block and evaluator."""
    rows = await queries.paired_sums(connection, job, baseline, evaluators)
    table = np.zeros((5, max((row[0] for row in rows), default=0) + 1, len(evaluators)))
    for block, place, *figures in rows:
        table[:, block, place] = figures
    return table


def _describe(evaluators: list[str], table: NDArray[np.float64]) -> dict[str, Difference]:
    counts, before, after, _, _ = table
    described = {}
    verdicts = judge_differences(after - before, counts)
    for evaluator, verdict, totals in zip(evaluators, verdicts, table.sum(axis=1).T.tolist(), strict=True):
        pairs, earlier, later, worse, better = totals
        if pairs:
            described[evaluator] = Difference(
                pairs=pairs,
                baseline_mean=rounded(earlier / pairs),
                mean=rounded(later / pairs),
                difference=rounded((later - earlier) / pairs),
                low=rounded(verdict.low),
                high=rounded(verdict.high),
                p_value=verdict.p_value,
                regressed=verdict.is_drop,
                worse=worse,
                better=better,
            )
    return described
