"""The SQL of the trials that have ended."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple
from uuid import UUID

from asyncpg import Record
from pydantic import TypeAdapter

from evalstore._internal.rows import Row
from evalstore.evaluation.tallies import Counted
from evalstore.models.agents import Usage
from evalstore.models.evaluators import pass_mark
from evalstore.models.generations import JobError
from evalstore.models.results import RunError
from evalstore.models.runs import ListTrials, Percentiles
from evalstore.models.selection import Selection
from evalstore.models.trials import TrialArtifact, TrialResult
from evalstore_api.core.database import Connection, Database
from evalstore_api.core.replies import PIECE_BYTES
from evalstore_api.datasets.queries.conditions import Conditions
from evalstore_api.datasets.queries.datasets import snapshot_of
from evalstore_api.datasets.queries.matches import Matches
from evalstore_api.datasets.queries.recent import Answer, RecentAnswers
from evalstore_api.datasets.queries.revisions import ARTIFACT_COLUMNS
from evalstore_api.datasets.queries.selections import Reader
from evalstore_api.runs.state import RunState

JSON_COLUMNS = ("tool_calls", "follow_ups", "transcript", "score_reasons", "score_errors")
TEXT_COLUMNS = ("response", "reasoning", "error_message")
_AS_JSON: dict[str, TypeAdapter[Any]] = {
    name: TypeAdapter(TrialResult.model_fields[name].rebuild_annotation()) for name in JSON_COLUMNS
}
_AS_THEY_ARE = (
    *("example_id", "repeat", "response", "response_truncated", "reasoning", "cut_off", "refused", "latency_ms"),
)
_COLUMNS = (
    *("id", "run_id", "sequence_number", "valid_from", "error_code", "error_message"),
    *(*Counted._fields[1:], *_AS_THEY_ARE, *JSON_COLUMNS),
)
_FOR_TOTALS = f"id, example_id, repeat, error_code is not null as failed, {', '.join(Counted._fields[1:])}"
# The trials `t` of the run $1 that have the examples $2 and the repeats $3.
_THESE = """
    unnest($2::uuid[], $3::int[]) with ordinality as wanted (example_id, repeat, place), lateral (
        select * from trials where example_id = wanted.example_id and run_id = $1 and repeat = wanted.repeat limit 1
    ) t
"""

# The running total ends a batch of long texts early. It is read from headers, not from the text.
_READ = f"""
    select * from (
        select {", ".join(f"r.{name}" for name in Row._fields)}, r.input_artifact_id, r.expected_artifact_id,
            {", ".join(f"t.{name} as trial_{name}" for name in _COLUMNS)}, r.bytes, place,
            sum(r.bytes) over (order by place rows unbounded preceding) as bytes_so_far
        from {_THESE}, lateral (
            select *, 2 * revision_bytes(e)
                + {" + ".join(f"coalesce(octet_length(t.{name}), 0)" for name in (*JSON_COLUMNS, *TEXT_COLUMNS))}
                as bytes
            from example_revisions e
            where example_id = t.example_id and valid_from = t.valid_from limit 1
        ) r
    ) batch where bytes_so_far - bytes < $4 order by place
"""

_selections = RecentAnswers[Matches](max_bytes=16_000_000, size_of=lambda matches: 8 * matches.total)
_KEPT_TRIALS = 500
"""So many of a sorted or filtered list are found at once, which takes no longer than finding its first page."""
_first_trials = RecentAnswers[list[Record]](max_bytes=16_000_000, size_of=lambda rows: 250 * len(rows))


class TrialKey(NamedTuple):
    example_id: UUID
    repeat: int
    sequence_number: int


class EndedTrial(NamedTuple):
    id: UUID
    sequence_number: int
    valid_from: int
    result: TrialResult


class StoredScores(NamedTuple):
    id: UUID
    counted: Counted
    reasons: dict[str, str]
    errors: dict[str, JobError]


class StoredTrial(NamedTuple):
    id: UUID
    example: Row
    result: TrialResult
    cost: float | None
    input_file: TrialArtifact | None
    expected_file: TrialArtifact | None


async def insert(tx: Connection, run_id: UUID, trials: Sequence[tuple[EndedTrial, Counted]]) -> None:
    rows = []
    for (trial_id, sequence_number, valid_from, result), counted in trials:
        fields = vars(result)
        error = (result.error.code, result.error.message) if result.error else (None, None)
        documents = [_stored(name, fields[name]) if fields[name] else None for name in JSON_COLUMNS]
        answer = map(fields.get, _AS_THEY_ARE)
        rows.append((trial_id, run_id, sequence_number, valid_from, *error, *counted[1:], *answer, *documents))
    if rows:
        await tx.copy_records_to_table("trials", records=rows, columns=_COLUMNS)


async def delete(tx: Connection, run_id: UUID, results: Sequence[TrialResult]) -> None:
    query = "delete from trials where example_id = $1 and run_id = $2 and repeat = $3"
    if results:
        await tx.executemany(query, [(result.example_id, run_id, result.repeat) for result in results])


async def scores_of(tx: Connection, job: RunState, ids: Collection[UUID]) -> dict[UUID, dict[int, StoredScores]]:
    """Of the run's trials of these examples, by example and repeat."""
    found: dict[UUID, dict[int, StoredScores]] = {}
    rows = await tx.fetch(
        f"""
        select t.* from unnest($2::uuid[]) as wanted, lateral (
            select {_FOR_TOTALS}, score_reasons, score_errors from trials where example_id = wanted and run_id = $1
            offset 0
        ) t
        """,
        job.id,
        ids,
    )
    for row in rows:
        notes: list[Any] = [_parsed(name, row[name]) if row[name] else {} for name in ("score_reasons", "score_errors")]
        found.setdefault(row["example_id"], {})[row["repeat"]] = StoredScores(row["id"], counted_in(job, row), *notes)
    return found


async def set_scores(tx: Connection, run_id: UUID, trials: Sequence[tuple[TrialResult, StoredScores]]) -> None:
    if not trials:
        return
    await tx.executemany(
        """
        update trials set scores = $4, skipped = $5, score_reasons = $6, score_errors = $7
        where example_id = $1 and run_id = $2 and repeat = $3
        """,
        [
            (
                *(result.example_id, run_id, result.repeat, counted.scores, counted.skipped),
                _stored("score_reasons", reasons) if reasons else None,
                _stored("score_errors", errors) if errors else None,
            )
            for result, (_, counted, reasons, errors) in trials
        ],
    )


def counted_in(job: RunState, row: Record) -> Counted:
    """A trial that ended before an evaluator was added has no place for its score yet."""
    counted = Counted._make(row[name] for name in Counted._fields)
    missing = len(job.definitions) - len(counted.scores)
    return counted._replace(scores=counted.scores + [None] * missing, skipped=counted.skipped + [False] * missing)


async def results_of(
    connection: Connection, job: RunState, trials: Sequence[tuple[UUID, int]]
) -> dict[tuple[UUID, int], TrialResult]:
    """Of the trials with these examples and repeats."""
    if not trials:
        return {}
    query = f"select {', '.join(f't.{name} as trial_{name}' for name in _COLUMNS)} from {_THESE}"
    rows = await connection.fetch(query, job.id, *zip(*trials, strict=True))
    return {(result.example_id, result.repeat): result for result in (_result(job, row) for row in rows)}


async def recall(
    recent: RecentAnswers[Answer],
    connection: Connection,
    job: RunState,
    question: object,
    find: Callable[[], Awaitable[Answer]],
) -> Answer:
    """An answer that takes a read of all the run's trials. It is kept for a few minutes if the run has ended."""
    if not job.has_ended:
        return await find()
    # Its trials change only by a purge, or by a retry or a rescore, after which it ends again.
    snapshot = await snapshot_of(connection, job.dataset_id, job.version)
    return await recent.get(snapshot, (job.id, job.finished_at, question), find)


async def selected_numbers(database: Database, job: RunState, selection: Selection) -> Sequence[int] | None:
    """The examples that the selection matches in the run's version, or None for all. Hold no connection meanwhile."""
    if not selection.conditions():
        return None
    async with database.connection() as connection:
        snapshot = await snapshot_of(connection, job.dataset_id, job.version)
    reading = partial(Reader(snapshot, selection).matches, database)
    return (await _selections.get(snapshot, selection.conditions(), reading)).numbers


async def find(
    connection: Connection,
    job: RunState,
    wanted: ListTrials,
    numbers: Sequence[int] | None,
    *,
    after: tuple[int, int],
    skip: int,
    limit: int,
) -> tuple[list[TrialKey], int | None]:
    """Some trials, and how many match beyond `after`. That is None if nothing but a status narrows them.

    `after` is a sequence number and a repeat. It suits only a list that is not sorted otherwise.
    """
    conditions = Conditions(job.dataset_id, Selection(), taken=5)
    tests = list(_tests(job, wanted, numbers, conditions))
    is_counted = bool(conditions.parameters)
    order = ""
    if wanted.sort:
        key = "latency_ms" if "latency" in wanted.sort else score_of(job, wanted.sort_evaluator or wanted.evaluator)
        order = f"{key} {'desc' if wanted.sort.startswith('-') else 'asc'} nulls last,"
    # With an example, the sum keeps the planner to the primary key.
    number = "sequence_number + 0" if wanted.example_id else "sequence_number"
    query = f"""
        select example_id, repeat, sequence_number, {"count(*) over ()" if is_counted else "null"} as count
        from trials where run_id = $1 and ({number}, repeat) > ($2, $3::int) and {" and ".join(tests)}
        order by {order} {number}, repeat offset $4 limit $5
    """

    async def fetch(skip: int, limit: int) -> list[Record]:
        return await connection.fetch(query, job.id, *after, skip, limit, *conditions.parameters)

    if (wanted.sort or is_counted) and job.has_ended and skip + limit <= _KEPT_TRIALS and not wanted.example_id:
        question = (query, after, wanted.conditions(), [each for each in conditions.parameters if each is not numbers])
        rows = await recall(_first_trials, connection, job, question, partial(fetch, 0, _KEPT_TRIALS))
        page = rows[skip : skip + limit]
    else:
        rows = page = await fetch(skip, limit)
        if is_counted and skip and not rows:
            rows = await fetch(0, 1)
    keys = [TrialKey._make(row[:-1]) for row in page]
    return keys, (rows[0]["count"] if rows else 0) if is_counted else None


def score_of(job: RunState, evaluator: str | None) -> str:
    """A trial's score as SQL: the evaluator's, or else the mean of all that it has."""
    if evaluator:
        return f"scores[{job.evaluators.index(evaluator) + 1}]"
    scores = [f"scores[{place}]" for place, _ in enumerate(job.definitions, 1)]
    total = " + ".join(f"coalesce({score}, 0)" for score in scores)
    return f"({total}) / nullif(num_nonnulls({', '.join(scores)}), 0)"


def _tests(job: RunState, wanted: ListTrials, numbers: Sequence[int] | None, conditions: Conditions) -> Iterator[str]:
    # Each of these leads the planner to one index.
    yield f"example_id = {conditions.bind(wanted.example_id)}" if wanted.example_id else "sequence_number > 0"
    if wanted.repeat:
        yield f"repeat = {conditions.bind(wanted.repeat)}::int"
    if wanted.status:
        yield f"error_code is {'not null' if wanted.status == 'failed' else 'null'}"
    for bound, comparison in ((wanted.min_score, ">="), (wanted.max_score, "<=")):
        if bound is not None:
            yield f"{score_of(job, wanted.evaluator)} {comparison} {conditions.bind(bound)}"
    if wanted.has_score is not None:
        yield f"({score_of(job, wanted.evaluator)} is not null) = {conditions.bind(wanted.has_score)}"
    yield from _outcomes(job, wanted, conditions)
    if numbers is not None:
        # As a subplan, the numbers are hashed once, whatever the statistics say.
        yield f"(sequence_number in (select unnest({conditions.bind(numbers)}::bigint[]))) is true"


def _outcomes(job: RunState, wanted: ListTrials, conditions: Conditions) -> Iterator[str]:
    asked = {place: each for place, each in enumerate(job.definitions, 1) if wanted.evaluator in (None, each.name)}
    lacks = " or ".join(f"scores[{place}] is null and skipped[{place}] is not true" for place in asked)
    if wanted.measured is not None:
        yield f"({lacks}) <> {conditions.bind(wanted.measured)}"
    if wanted.passed is not None:
        low = " or ".join(f"scores[{place}] < {pass_mark(each.kind)}" for place, each in asked.items())
        yield f"(({low} or {lacks}) is true) <> {conditions.bind(wanted.passed)}"
    if wanted.passed:
        yield f"coalesce({', '.join(f'scores[{place}]' for place in asked)}) is not null"
    if wanted.error_code is not None:
        codes = [f"score_errors::json -> {conditions.bind(each.name)}::text ->> 'code'" for each in asked.values()]
        yield f"{conditions.bind(wanted.error_code)}::text in (error_code, {', '.join(codes)})"


async def errors_of(connection: Connection, run_id: UUID, limit: int) -> list[RunError]:
    """The most frequent first. Trials with the same errors are counted together first, since parsing those is slow."""
    rows = await connection.fetch(
        """
        with alike as (
            select error_code, measured, score_errors collate "C" as score_errors, count(*),
                min(left(error_message, 500) collate "C") as message
            from trials where run_id = $1 and coalesce(error_code, score_errors) is not null group by 1, 2, 3
        )
        select code, evaluator, measured, sum(count)::bigint as count, min(message) as message from (
            select error_code as code, null as evaluator, measured, count, message from alike
            where error_code is not null
            union all
            select value ->> 'code', key, false, count, left(value ->> 'message', 500)
            from alike, json_each(score_errors::json)
        ) errors group by 1, 2, 3 order by 4 desc, 1, 2, 3 limit $2
        """,
        run_id,
        limit,
    )
    return [RunError(**row) for row in rows]


async def read(connection: Connection, job: RunState, keys: Sequence[TrialKey]) -> tuple[list[StoredTrial], int]:
    """The first of these trials, up to a piece of a reply, and how many keys that used. A purged one is left out."""
    ids, repeats = [key.example_id for key in keys], [key.repeat for key in keys]
    rows = await connection.fetch(_READ, job.id, ids, repeats, PIECE_BYTES)
    files = await files_by_id(connection, [row[column] for row in rows for column in ARTIFACT_COLUMNS.values()])
    trials = [
        StoredTrial(
            *(row["trial_id"], Row._make(row[: len(Row._fields)]), _result(job, row), row["trial_cost"]),
            *(files.get(row["input_artifact_id"]), files.get(row["expected_artifact_id"])),
        )
        for row in rows
    ]
    return trials, rows[-1]["place"] if rows and rows[-1]["bytes_so_far"] >= PIECE_BYTES else len(keys)


async def latency_of(connection: Connection, run_id: UUID) -> Percentiles | None:
    cuts = await connection.fetchval(
        """
        select percentile_disc(array[0.5, 0.9, 0.95, 0.99]) within group (order by latency_ms)
        from trials where run_id = $1 and sequence_number > 0 and measured
        """,
        run_id,
    )
    return Percentiles(**dict(zip(Percentiles.model_fields, cuts, strict=True))) if cuts else None


async def files_by_id(connection: Connection, held: Sequence[UUID | None]) -> dict[UUID | None, TrialArtifact]:
    ids = [artifact_id for artifact_id in held if artifact_id]
    query = "select *, not destroyed as available from artifacts where id = any($1::uuid[])"
    return {row["id"]: TrialArtifact(**row) for row in (await connection.fetch(query, ids) if ids else ())}


async def delete_of_examples(tx: Connection, example_ids: Collection[UUID]) -> list[Record]:
    """Returns each trial's `run_id` and `example_id`, and what `counted_in` needs."""
    query = f"delete from trials where example_id = any($1::uuid[]) returning run_id, {_FOR_TOTALS}"
    return await tx.fetch(query, example_ids)


async def quoting(tx: Connection, run_id: UUID, texts: Sequence[str], as_json: Sequence[str]) -> list[Record]:
    """The free text of the trials that contain any of `texts`. `as_json` has each as it is spelled inside JSON."""
    tests = [f"strpos({name}, plain) > 0" for name in TEXT_COLUMNS]
    tests += [f"strpos({name}, as_json) > 0" for name in JSON_COLUMNS]
    return await tx.fetch(
        f"""
        select example_id, repeat, {", ".join((*JSON_COLUMNS, *TEXT_COLUMNS))} from trials
        where run_id = $1 and sequence_number > 0 and exists (
            select from unnest($2::text[], $3::text[]) as wanted (plain, as_json) where {" or ".join(tests)})
        """,
        run_id,
        texts,
        as_json,
    )


async def set_texts(tx: Connection, run_id: UUID, example_id: UUID, repeat: int, texts: Sequence[str | None]) -> None:
    """`texts` are the columns that `quoting` gives, in its order."""
    changes = ", ".join(f"{name} = ${n}" for n, name in enumerate((*JSON_COLUMNS, *TEXT_COLUMNS), 4))
    query = f"update trials set {changes} where example_id = $1 and run_id = $2 and repeat = $3"
    await tx.execute(query, example_id, run_id, repeat, *texts)


def _stored(column: str, value: object) -> str:
    return _AS_JSON[column].dump_json(value).decode()


def _parsed(column: str, stored: str) -> Any:
    return _AS_JSON[column].validate_json(stored)


def _result(job: RunState, row: Record) -> TrialResult:
    """Its scores are as they were reported: null where the evaluator skipped the example, and absent after an error."""
    fields = {name: row[f"trial_{name}"] for name in (*_AS_THEY_ARE, "measured")}
    fields |= {name: _parsed(name, stored) for name in JSON_COLUMNS if (stored := row[f"trial_{name}"])}
    if row["trial_error_code"]:
        fields["error"] = JobError(code=row["trial_error_code"], message=row["trial_error_message"])
    if row["trial_input_tokens"] is not None:
        fields["usage"] = Usage(input_tokens=row["trial_input_tokens"], output_tokens=row["trial_output_tokens"])
    given = zip(job.evaluators, row["trial_scores"], row["trial_skipped"], strict=False)
    return TrialResult(**fields, scores={name: score for name, score, skipped in given if skipped or score is not None})
