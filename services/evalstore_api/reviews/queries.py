"""The SQL of reviews, of the trials that are to be reviewed, and of the examples that came from logs."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from asyncpg import Record
from numpy.typing import NDArray

from evalstore.errors import NotFound
from evalstore.models.reviews import ListReviews, PutReview, Review
from evalstore.models.selection import Selection
from evalstore_api.core.database import Connection
from evalstore_api.core.ids import new_id
from evalstore_api.core.operation import Caller
from evalstore_api.core.paging import Window
from evalstore_api.datasets.queries.conditions import Conditions, matching_rows
from evalstore_api.datasets.queries.datasets import Snapshot
from evalstore_api.datasets.queries.recent import RecentAnswers
from evalstore_api.runs.queries.trials import StoredTrial, TrialKey, read, recall, score_of
from evalstore_api.runs.state import RunState

# The reviews `r`, each with its trial's number and its evaluator's score. $2 has the run's evaluators in order.
_WITH_SCORES = """
    reviews r, lateral (
        select sequence_number, scores[array_position($2::text[], r.evaluator)] as score from trials
        where example_id = r.example_id and run_id = r.run_id and repeat = r.repeat limit 1
    ) t
"""
_RANK = "uuid_hash_extended({}, 0)"
_IS_LOGGED = " or ".join(f"""strpos(metadata, '"logged_{name}":') > 0""" for name in ("response", "steps", "error"))

_reviewable = RecentAnswers[NDArray[np.void]](max_bytes=48_000_000, size_of=lambda trials: trials.nbytes)


class FoundTrial(NamedTuple):
    id: UUID
    run_id: UUID
    example_id: UUID
    repeat: int
    sequence_number: int
    valid_from: int
    measured: bool
    rank: int
    """Its place in the random order in which trials are reviewed."""


class Verdict(NamedTuple):
    """What an agreement needs to know of a review."""

    trial_id: UUID
    example_id: UUID
    reviewer: str
    value: float
    revised: bool
    score: float | None


def trial_not_found(trial_id: UUID) -> NotFound:
    return NotFound(f"There is no trial with the id {trial_id}.")


async def find_trial(connection: Connection, trial_id: UUID, *, keep: bool = False) -> FoundTrial:
    """With `keep`, a purge or a deletion of the trial waits for the transaction, and so meets what it writes."""
    row = await connection.fetchrow(
        f"""
        select {", ".join(FoundTrial._fields[:-1])}, {_RANK.format("id")} from trials where id = $1
        limit 1 {"for key share" if keep else ""}
        """,
        trial_id,
    )
    if row is None:
        raise trial_not_found(trial_id)
    return FoundTrial._make(row)


async def read_trial(connection: Connection, job: RunState, trial: FoundTrial) -> StoredTrial:
    stored, _ = await read(connection, job, [TrialKey(trial.example_id, trial.repeat, trial.sequence_number)])
    if not stored:
        raise trial_not_found(trial.id)
    return stored[0]


async def save(tx: Connection, trial: FoundTrial, caller: Caller, given: PutReview) -> None:
    await tx.execute(
        """
        insert into reviews (id, run_id, trial_id, example_id, repeat, evaluator, reviewer_id, reviewer, value, reason)
        values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
        on conflict (example_id, trial_id, evaluator, reviewer_id) do update set
            reviewer = $8, value = $9, reason = $10, reviewed_at = now(),
            revised = reviews.revised or reviews.value <> $9
        """,
        *(new_id(), trial.run_id, trial.id, trial.example_id, trial.repeat, given.evaluator),
        *(caller.id, caller.name, given.value, given.reason),
    )


async def delete(tx: Connection, trial: FoundTrial, evaluator: str, caller: Caller, reviewer: str | None) -> bool:
    """Delete the named reviewer's review, or else the caller's. False if there is none."""
    query = f"""
        delete from reviews where example_id = $1 and trial_id = $2 and evaluator = $3
            and {"reviewer" if reviewer else "reviewer_id"} = $4 returning true
    """
    return bool(await tx.fetchval(query, trial.example_id, trial.id, evaluator, reviewer or caller.id))


async def of_trials(
    connection: Connection, job: RunState, caller: Caller, evaluator: str, trials: Sequence[tuple[UUID, UUID]]
) -> list[Review]:
    """Oldest first. Each trial is given as its example's id and its own."""
    rows = await connection.fetch(
        f"""
        select found.* from unnest($3::uuid[], $4::uuid[]) as wanted (example_id, trial_id), lateral (
            select r.*, t.* from {_WITH_SCORES}
            where r.example_id = wanted.example_id and r.trial_id = wanted.trial_id and r.evaluator = $1 offset 0
        ) found order by id
        """,
        *(evaluator, job.evaluators, [trial[0] for trial in trials], [trial[1] for trial in trials]),
    )
    return [_review(row, caller) for row in rows]


async def page(
    connection: Connection, job: RunState, caller: Caller, wanted: ListReviews, window: Window[UUID]
) -> tuple[list[Review], int]:
    matching = "r.run_id = $1 and r.evaluator = any($3::text[]) and ($4::uuid is null or r.trial_id = $4)"
    given = (job.id, job.evaluators, [wanted.evaluator] if wanted.evaluator else job.evaluators, wanted.trial_id)
    count = await connection.fetchval(
        f"select count(*) from reviews r where {matching} and $2::text[] is not null", *given
    )
    rows = await connection.fetch(
        f"select r.*, t.* from {_WITH_SCORES} where {matching} and r.id > $5 order by r.id offset $6 limit $7",
        *(*given, window.mark or UUID(int=0), window.skip, window.size + 1),
    )
    return [_review(row, caller) for row in rows], count


async def verdicts(connection: Connection, job: RunState, evaluator: str) -> list[Verdict]:
    query = f"select {', '.join(Verdict._fields)} from {_WITH_SCORES} where r.run_id = $1 and r.evaluator = $3"
    return list(map(Verdict._make, await connection.fetch(query, job.id, job.evaluators, evaluator)))


async def excerpts(connection: Connection, evaluator: str, trial_ids: Sequence[UUID]) -> list[Record]:
    """The fields of a Disagreement that a trial and its example hold. One that has been purged is left out."""
    return await connection.fetch(
        """
        select t.id as trial_id, t.example_id, t.sequence_number, t.repeat, left(t.response, 200) as response,
            t.score_reasons::json ->> $2 as score_reason, r.prompt
        from unnest($1::uuid[]) with ordinality as wanted (id, place),
            lateral (select * from trials where id = wanted.id limit 1) t,
            lateral (
                select left(prompt, 200) as prompt from example_revisions
                where example_id = t.example_id and valid_from = t.valid_from limit 1
            ) r
        order by place
        """,
        trial_ids,
        evaluator,
    )


async def reviewable(
    connection: Connection, job: RunState, evaluator: str, selection: Selection, among: Collection[UUID] | None
) -> NDArray[np.void]:
    """The `rank` and `id` of each answered trial that the evaluator scored, in order of rank."""
    conditions = Conditions(job.dataset_id, selection, taken=3)
    tests = ["$1::uuid is not null and $2::int >= 0 and run_id = $3 and sequence_number > 0"]
    if not conditions.are_none:
        tests.append(f"(sequence_number in (select sequence_number from {matching_rows(conditions)})) is true")
    if among is None:
        tests.append(f"error_code is null and {score_of(job, evaluator)} is not null")
    else:
        tests.append(f"(id in (select unnest({conditions.bind(among)}::uuid[]))) is true")
    query = f"""
        select string_agg(int8send({_RANK.format("id")}) || uuid_send(id), '') from trials where {" and ".join(tests)}
    """

    async def find() -> NDArray[np.void]:
        packed = await connection.fetchval(query, job.dataset_id, job.version, job.id, *conditions.parameters)
        trials = np.frombuffer(packed or b"", np.dtype([("rank", ">i8"), ("id", "V16")]))
        return trials[np.argsort(trials["rank"].astype(np.int64))]

    if among is not None:
        return await find()
    return await recall(_reviewable, connection, job, (query, conditions.parameters), find)


async def ranks_reviewed_by(connection: Connection, run_id: UUID, evaluator: str, caller: Caller) -> list[int]:
    ranks: list[int] = await connection.fetchval(
        f"""
        select array(
            select {_RANK.format("trial_id")} from reviews where run_id = $1 and evaluator = $2 and reviewer_id = $3)
        """,
        *(run_id, evaluator, caller.id),
    )
    return ranks


async def delete_of_examples(tx: Connection, example_ids: Collection[UUID]) -> None:
    await tx.execute("delete from reviews where example_id = any($1::uuid[])", example_ids)


async def quoting(tx: Connection, dataset_id: UUID, texts: Sequence[str]) -> list[Record]:
    """The `run_id`, `id` and `reason` of the dataset's reviews whose reason contains any of the texts, locked."""
    return await tx.fetch(
        """
        select run_id, id, reason from reviews
        where run_id = any(array(select id from runs where dataset_id = $1))
            and exists (select from unnest($2::text[]) as text where strpos(reason, text) > 0)
        for no key update
        """,
        dataset_id,
        texts,
    )


async def set_reason(tx: Connection, run_id: UUID, review_id: UUID, reason: str) -> None:
    await tx.execute("update reviews set reason = $3 where run_id = $1 and id = $2", run_id, review_id, reason)


async def logged_examples(
    connection: Connection, snapshot: Snapshot, after: int, window: Window[int]
) -> tuple[list[Record], int]:
    """Of the logged examples with no reference that follow the number `after`: a page and one more, and the count.

    Each record has the `example_id`, the `sequence_number` and the size in `bytes`.
    """
    conditions = Conditions(snapshot.dataset_id, Selection(has_expected=False), taken=3)
    source = f"from {matching_rows(conditions)} and sequence_number > $3 and ({_IS_LOGGED})"

    def given(number: int) -> list[Any]:
        return [snapshot.dataset_id, snapshot.version, number, *conditions.parameters]

    count = await connection.fetchval(f"select count(*) {source}", *given(after))
    query = f"""
        select example_id, sequence_number, revision_bytes(example_revisions) as bytes {source}
        order by sequence_number
        offset {conditions.bind(window.skip)} limit {conditions.bind(min(window.size + 1, count))}
    """
    return await connection.fetch(query, *given(max(after, window.mark or 0))), count


def _review(row: Record, caller: Caller) -> Review:
    return Review(**row, own=row["reviewer_id"] == caller.id)
