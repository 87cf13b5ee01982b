"""Gathers the trials that a dataset's health rests on, as arrays.

An ended run changes only by a retry, a rescore or a purge. So each replica keeps the outcomes that it has read, with a
hash of each answer that it has needed, and after an edit or a new run reads only what is new. It keeps no text.
"""

import asyncio
import hashlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID

import numpy as np
from asyncpg import Record
from numpy.typing import NDArray

from evalstore._internal import exact_json
from evalstore._internal.rows import Row
from evalstore.evaluation import final_answers
from evalstore.evaluation.final_answers import FinalAnswer
from evalstore.evaluation.output import Output
from evalstore.models.evaluators import JUDGE, RUBRICS, Evaluator
from evalstore.models.examples import ToolCall
from evalstore_api.core.operation import Call
from evalstore_api.core.validation import invalid
from evalstore_api.datasets.queries.datasets import Snapshot
from evalstore_api.health import queries
from evalstore_api.health.findings import AS_EXPECTED, NO_ANSWER, UNREAD, Integers, Trials
from evalstore_api.runs.queries import runs
from evalstore_api.runs.state import RunState
from evalstore_api.runs.trials import as_given

_RUNS_OF_SERIES = 5
_MOST_RUNS = 50
_MOST_TRIALS = 2_000_000
_ANSWERS_AT_ONCE = 2000

_OF_THE_ANSWER = ("choice", "number", "tool_calls", "assertions")
_OF_THE_WORDING = ("exact_match", "contains", "regex", "json_diff", "levenshtein", "rouge")

Tiers = list[tuple[list[Evaluator], bool]]


def tiers_of(job: RunState, evaluator: str | None) -> Tiers:
    """The run's evaluators by how well they tell right from wrong, and for each tier whether one pass is enough."""
    by_answer, by_wording, others = list[Evaluator](), list[Evaluator](), list[Evaluator]()
    for each in job.definitions:
        if evaluator not in (None, each.name):
            continue
        is_correctness = each.kind == JUDGE and each.rubric in (None, RUBRICS["correctness"])
        if is_correctness or (each.kind in _OF_THE_ANSWER and not each.value):
            by_answer.append(each)
        else:
            (by_wording if each.kind in _OF_THE_WORDING and not each.value else others).append(each)
    return [(tier, tier is by_wording) for tier in (by_answer, by_wording, others) if tier]


def agent_of(job: RunState) -> tuple[str, str]:
    """The same name with another model is another agent."""
    return job.target_agent, job.model or ""


def answer_in(job: RunState, example: Row, repeat: int, outputs: Sequence[Output]) -> FinalAnswer:
    by_number = any(each.kind == "number" and not each.value for each in job.definitions)
    return final_answers.final_answer(example, as_given(job, example, repeat), outputs, by_number=by_number)


def keys_of(records: NDArray[np.void]) -> NDArray[np.int64]:
    """A number for each example, which sorts far quicker than its id: the half of the id that is random."""
    return np.frombuffer(records["id"].tobytes(), ">i8")[1::2].astype(np.int64)


@dataclass(frozen=True, slots=True)
class _RunTrials:
    """One item in each array for each scored trial, in order of their examples' keys."""

    records: NDArray[np.void]
    keys: NDArray[np.int64]
    answers: NDArray[np.int64]
    lengths: NDArray[np.int32]
    """Of the responses whose answers have been read."""

    @classmethod
    def of(cls, records: NDArray[np.void]) -> Self:
        keys = keys_of(records)
        order = np.lexsort((records["repeat"], keys))
        return cls(records[order], keys[order], np.full(len(keys), UNREAD), np.zeros(len(keys), np.int32))

    def places_outside(self, revisions: NDArray[np.void]) -> Integers:
        """The places of the trials that used none of these revisions."""
        is_in = np.zeros(len(self.keys), bool)
        for version in np.intersect1d(revisions["valid_from"], self.records["valid_from"]) if len(revisions) else ():
            began = np.flatnonzero(self.records["valid_from"] == version)
            is_in[began] = np.isin(self.keys[began], keys_of(revisions[revisions["valid_from"] == version]))
        return np.flatnonzero(~is_in)


_kept: dict[Hashable, _RunTrials] = {}
"""The one that was last used comes last."""


class Evidence:
    """The scored trials of a dataset's latest runs, but for those whose example has changed since."""

    def __init__(self, jobs: list[RunState], read: list[_RunTrials], outdated: NDArray[np.void], evaluator: str | None):
        """`jobs` are in the order of `_series_of`, and then of time."""
        self.jobs, self._read = jobs, read
        places = [each.places_outside(outdated) for each in read]
        self.outdated = sum(len(each.keys) for each in read) - sum(map(len, places))
        keys = _joined([each.keys[kept] for each, kept in zip(read, places, strict=True)])
        order = np.argsort(keys, kind="stable")
        keys, self._places = keys[order], _joined(places)[order]
        is_first = np.diff(keys, prepend=keys[:1] - 1) != 0
        self.keys = keys[is_first]
        """Of the examples, in the order of their numbers in `trials`."""
        run = np.repeat(np.arange(len(jobs)), list(map(len, places)))[order]
        outcome = _joined([each.records["outcome"][kept] for each, kept in zip(read, places, strict=True)])[order]
        agent, series = (
            _numbered([agent_of(job) for job in jobs]),
            _numbered([_series_of(job, evaluator) for job in jobs]),
        )
        self.trials = Trials(np.cumsum(is_first) - 1, agent[run], series[run], run, outcome)

    def trial_at(self, position: int) -> tuple[UUID, int]:
        """Its example and its repeat."""
        record = self._read[self.trials.run[position]].records[self._places[position]]
        return UUID(bytes=record["id"].tobytes()), int(record["repeat"])

    async def answers(self, call: Call, positions: Integers) -> tuple[Integers, Integers]:
        """The answers of the trials at these positions, and the lengths of their responses."""
        answers, lengths = np.empty(len(positions), np.int64), np.empty(len(positions), np.int64)
        run = self.trials.run[positions]
        for number, (job, read) in enumerate(zip(self.jobs, self._read, strict=True)):
            places = self._places[positions[run == number]]
            await _read_answers(call, job, read, np.sort(places[read.answers[places] == UNREAD]))
            answers[run == number], lengths[run == number] = read.answers[places], read.lengths[places]
        return answers, lengths


async def gather(call: Call, snapshot: Snapshot, evaluator: str | None) -> Evidence:
    async with call.connection() as connection:
        latest = await queries.latest_runs(connection, call.project, snapshot, each=_RUNS_OF_SERIES, most=_MOST_RUNS)
        found = [await runs.get(connection, run_id) for run_id in _that_fit(latest)]
        jobs = [job for job in found if tiers_of(job, evaluator)]
        if found and not jobs:
            names = ", ".join(sorted({name for job in found for name in job.evaluators}))
            raise invalid("evaluator", f"is in none of the dataset's latest runs, which have {names}")
        jobs.sort(key=lambda job: (_series_of(job, evaluator), job.id))
        outdated = await queries.outdated_revisions(connection, snapshot, [job.version for job in jobs] or [0])
    read = [await _trials_of(call, job, evaluator) for job in jobs]
    return await asyncio.to_thread(Evidence, jobs, read, outdated, evaluator)


def _that_fit(latest: Sequence[tuple[UUID, int]]) -> Iterator[UUID]:
    room = _MOST_TRIALS
    for run_id, trials in latest:
        if trials <= room:
            room -= trials
            yield run_id


def _series_of(job: RunState, evaluator: str | None) -> tuple[Any, ...]:
    """Outcomes may rightly differ with the agent's setup, its branch or its evaluators, and in a regression."""
    setup = job.target and [job.target.instructions, job.target.parameters]
    digests = sorted(each.digest for tier, _ in tiers_of(job, evaluator) for each in tier)
    return agent_of(job), exact_json.dumps(setup), job.side_branch or "", digests, job.id.int if job.alert else 0


async def _trials_of(call: Call, job: RunState, evaluator: str | None) -> _RunTrials:
    key = (job.id, job.finished_at, job.totals.ended, evaluator)
    if (read := _kept.pop(key, None)) is None:
        async with call.connection() as connection:
            records = await queries.outcomes(connection, job, tiers_of(job, evaluator))
        read = await asyncio.to_thread(_RunTrials.of, records)
    _kept[key] = read
    while len(_kept) > 10 * _MOST_RUNS or sum(len(each.keys) for each in _kept.values()) > _MOST_TRIALS:
        del _kept[next(iter(_kept))]
    return read


async def _read_answers(call: Call, job: RunState, read: _RunTrials, places: Integers) -> None:
    def fill(rows: list[Record], batch: Integers) -> None:
        for row in rows:
            place = batch[row["place"] - 1]
            read.lengths[place], read.answers[place] = len(row["response"] or ""), _hash_of_answer(job, row)

    while len(places):
        wanted = read.records[places[:_ANSWERS_AT_ONCE]]
        async with call.connection() as connection:
            rows, used = await queries.responses(connection, job.id, wanted["id"].tolist(), wanted["repeat"].tolist())
        await asyncio.to_thread(fill, rows, places)
        places = places[used:]


def _hash_of_answer(job: RunState, row: Record) -> int:
    if row["is_void"]:
        return NO_ANSWER
    first = {"response": row["response"] or "", "toolCalls": exact_json.loads(row["tool_calls"] or "[]")}
    outputs = [
        Output(turn["response"], tool_calls=[ToolCall(**call) for call in turn.get("toolCalls", ())])
        for turn in (first, *exact_json.loads(row["later_answers"] or "[]"))
    ]
    example = Row(None, **{name: row[name] for name in queries.EXAMPLE_COLUMNS})
    answer = answer_in(job, example, row["repeat"], outputs)
    if answer is final_answers.AS_EXPECTED or answer.text is None:
        return AS_EXPECTED if answer.text is not None else NO_ANSWER
    return int.from_bytes(hashlib.blake2b(f"{answer.turn} {answer.text}".encode(), digest_size=8).digest(), signed=True)


def _numbered(values: Sequence[object]) -> Integers:
    """Each as the place of the first that equals it."""
    return np.array([values.index(value) for value in values], np.int64)


def _joined(arrays: Sequence[Integers]) -> Integers:
    return np.concatenate([np.empty(0, np.int64), *arrays])
