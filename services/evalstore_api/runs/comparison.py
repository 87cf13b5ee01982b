"""Pairs two runs on the examples that are unchanged between them."""

import asyncio
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalstore.evaluation.statistics import MOST_BLOCKS, Drift, judge_differences, judge_drifts
from evalstore.evaluation.tallies import rounded
from evalstore.models.runs import Difference, WorseExample
from evalstore_api.core.database import Connection
from evalstore_api.runs.queries import pairs as queries
from evalstore_api.runs.state import RunState


def shared_evaluators(job: RunState, baseline: RunState) -> list[str]:
    """By name and kind. A run that names its baseline may compare one judge or rubric with another."""
    theirs = {(each.name, each.kind) for each in baseline.definitions}
    return [each.name for each in job.definitions if (each.name, each.kind) in theirs]


def scored_alike(job: RunState, other: RunState) -> list[str]:
    """The shared evaluators, less those that another judge, rubric or option makes a different measure."""
    theirs = {each.name: each for each in other.definitions}
    return [each.name for each in job.definitions if each.name in theirs and each.measures_as(theirs[each.name])]


class Pairs(NamedTuple):
    """The examples that are unchanged between two runs. Each counts once, with the mean of its trials."""

    evaluators: list[str]
    examples: NDArray[np.void]
    positions: NDArray[np.intp]
    """Each example's place in the later run, from 1."""
    before: NDArray[np.float64]
    """By example and evaluator, and NaN where that run has no score."""
    after: NDArray[np.float64]


async def pair(connection: Connection, job: RunState, baseline: RunState, evaluators: list[str]) -> Pairs:
    ours, theirs = [await queries.scored_examples(connection, run, evaluators) for run in (job, baseline)]
    ours, theirs, positions = await asyncio.to_thread(_in_common, ours, theirs)
    is_unchanged = ours["valid_from"] == theirs["valid_from"]
    if (edited := ~is_unchanged).any():
        is_unchanged[edited] = await queries.are_alike(connection, ours[edited], theirs[edited])
        ours, theirs, positions = ours[is_unchanged], theirs[is_unchanged], positions[is_unchanged]
    return Pairs(evaluators, ours, positions, theirs["scores"].astype(float), ours["scores"].astype(float))


async def differences(pairs: Pairs) -> dict[str, Difference]:
    return await asyncio.to_thread(lambda: _describe(pairs.evaluators, _table(pairs)))


async def differences_and_drifts(pairs: Pairs) -> tuple[dict[str, Difference], dict[str, Drift]]:
    """Of the evaluators that have any pairs."""
    table = await asyncio.to_thread(_table, pairs)
    counts, before, after, _, _ = table
    described = await asyncio.to_thread(_describe, pairs.evaluators, table)
    drifts = await asyncio.to_thread(judge_drifts, after - before, counts)
    return described, {name: drift for name, drift in zip(pairs.evaluators, drifts, strict=True) if name in described}


async def worse_examples(connection: Connection, pairs: Pairs, limit: int) -> list[WorseExample]:
    """The examples whose scores fell the most."""
    fell = pairs.after < pairs.before
    rows = np.flatnonzero(fell.any(axis=1))
    changes = np.sum(pairs.after[rows] - pairs.before[rows], axis=1, where=fell[rows])
    rows = rows[np.argsort(changes, kind="stable")[:limit]]
    prompts = await queries.prompts_of(connection, pairs.examples[rows])

    def fallen(scores: NDArray[np.float64], row: int) -> dict[str, float]:
        return {pairs.evaluators[place]: float(scores[row, place]) for place in np.flatnonzero(fell[row])}

    return [
        WorseExample(
            example_id=example_id,
            sequence_number=int(pairs.examples["sequence_number"][row]),
            prompt=prompts[example_id],
            baseline_scores=fallen(pairs.before, row),
            scores=fallen(pairs.after, row),
        )
        for row, example_id in zip(rows.tolist(), queries.ids_of(pairs.examples[rows]), strict=True)
        if example_id in prompts
    ]


def _in_common(
    ours: NDArray[np.void], theirs: NDArray[np.void]
) -> tuple[NDArray[np.void], NDArray[np.void], NDArray[np.intp]]:
    """The examples that both runs have, in the order of the first, and their places in it."""
    ours, theirs = (run.take(np.argsort(run["sequence_number"], kind="stable")) for run in (ours, theirs))
    our_ids, their_ids = (np.ascontiguousarray(run["id"]).view("S16") for run in (ours, theirs))
    if np.array_equal(our_ids, their_ids):
        return ours, theirs, np.arange(1, len(ours) + 1)
    _, here, there = np.intersect1d(our_ids, their_ids, assume_unique=True, return_indices=True)
    order = np.argsort(here)
    return ours.take(here[order]), theirs.take(there[order]), here[order] + 1


def _table(pairs: Pairs) -> NDArray[np.float64]:
    """For each block of examples and each evaluator: the pairs, both runs' sums, and how many fell and rose."""
    before, after, blocks = pairs.before, pairs.after, pairs.positions % MOST_BLOCKS
    table = np.zeros((5, MOST_BLOCKS, len(pairs.evaluators)))
    for place, (old, new) in enumerate(zip(before.T, after.T, strict=True)):
        is_paired = ~np.isnan(old + new)
        for figure, values in enumerate((is_paired, old, new, new < old, new > old)):
            table[figure, :, place] = np.bincount(blocks[is_paired], values[is_paired], MOST_BLOCKS)
    is_used = table[0].any(axis=1)
    return table[:, is_used] if is_used.any() else table[:, :1]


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
