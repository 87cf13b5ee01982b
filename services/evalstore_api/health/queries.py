"""The SQL of a dataset's health."""

from collections.abc import Sequence
from uuid import UUID

import numpy as np
from asyncpg import Record
from numpy.typing import NDArray

from evalstore._internal.rows import REFERENCE_FIELDS, TASK_FIELDS
from evalstore.models.evaluators import Evaluator
from evalstore.models.health import HealthKind
from evalstore.models.reviews import verdict_mark
from evalstore_api.core.database import Connection
from evalstore_api.core.paging import Window
from evalstore_api.core.replies import PIECE_BYTES
from evalstore_api.datasets.queries.datasets import Snapshot
from evalstore_api.datasets.queries.revisions import ARTIFACT_COLUMNS, CURRENT, Revision
from evalstore_api.health.findings import Outcome
from evalstore_api.runs.queries.trials import score_of
from evalstore_api.runs.state import RunState

EXAMPLE_COLUMNS = (
    *("prompt", "expected_response", "accepted_responses", "choices"),
    *("follow_ups", "expected_tool_calls", "assertions"),
)
"""Those that it takes to find the answer in a response."""
_SEEN = (*TASK_FIELDS, *REFERENCE_FIELDS, *ARTIFACT_COLUMNS.values())
_TRIAL = np.dtype([("id", "V16"), ("valid_from", ">i4"), ("repeat", ">i2"), ("outcome", ">i2")])
_REVISION = np.dtype([("id", "V16"), ("valid_from", ">i4")])


def _still_holds(version: str) -> str:
    """Whether the agent and the evaluators would see the same in that version as in the revision `r`."""
    return f"""
        coalesce((
            select later.valid_to > {version} and ({", ".join(f"later.{name}" for name in _SEEN)})
                is not distinct from ({", ".join(f"r.{name}" for name in _SEEN)})
            from example_revisions later where later.example_id = r.example_id and later.valid_from <= {version}
            order by later.valid_from desc limit 1
        ), false)
    """


async def latest_runs(
    connection: Connection, project: str, snapshot: Snapshot, *, each: int, most: int
) -> list[tuple[UUID, int]]:
    """The id and the most trials of the ended runs: first the latest of each series and model, then the one before."""
    rows = await connection.fetch(
        """
        select id, total from (
            select id, total, row_number() over (partition by series, model order by id desc) as age from runs
            where dataset_id = $1 and project || '' = $2 and version <= $3 and finished_at is not null
                and (totals::json ->> 'succeeded')::int > 0
        ) ended where age <= $4 order by age, id desc limit $5
        """,
        *(snapshot.dataset_id, project, snapshot.version, each, most),
    )
    return [(row["id"], row["total"]) for row in rows]


async def outcomes(
    connection: Connection, job: RunState, tiers: Sequence[tuple[Sequence[Evaluator], bool]]
) -> NDArray[np.void]:
    """A record for each scored trial, in no order. Its `id` is its example's.

    The first tier that scored a trial decides it. Each is some evaluators, and whether one's pass is enough.
    """
    verdicts = []
    for evaluators, is_one_enough in tiers:
        passes = ", ".join(f"{score_of(job, each.name)} >= {verdict_mark(each.kind)}" for each in evaluators)
        verdicts.append(f"{'greatest' if is_one_enough else 'least'}({passes})")
    packed = await connection.fetchval(
        f"""
        select string_agg(uuid_send(example_id) || int4send(valid_from) || int2send(repeat) || int2send(
            case coalesce({", ".join(verdicts)})
                when true then {Outcome.PASSED}
                when false then case when error_code is null then {Outcome.FAILED} else {Outcome.AGENT_FAILED} end
            end::smallint), '')
        from trials where run_id = $1 and sequence_number > 0
        """,
        job.id,
    )
    return np.frombuffer(packed or b"", _TRIAL)


async def outdated_revisions(
    connection: Connection, snapshot: Snapshot, run_versions: Sequence[int]
) -> NDArray[np.void]:
    """The revisions in these versions whose task or references have since been changed, or deleted."""
    packed = await connection.fetchval(
        f"""
        select string_agg(uuid_send(example_id) || int4send(valid_from), '') from example_revisions r
        where dataset_id = $1 and valid_to < {CURRENT} and valid_to > $3 and valid_to <= $2
            and valid_from + 0 <= $4 and not {_still_holds("$2")}
        """,
        *(snapshot.dataset_id, snapshot.version, min(run_versions), max(run_versions)),
    )
    return np.frombuffer(packed or b"", _REVISION)


async def responses(
    connection: Connection, run_id: UUID, example_ids: Sequence[bytes], repeats: Sequence[int]
) -> tuple[list[Record], int]:
    """The first of these trials that fit in a piece, and how many that used. Each has its `place`, from 1."""
    texts = ("t.response", "t.tool_calls", "t.follow_ups", *(f"r.{name}" for name in EXAMPLE_COLUMNS))
    rows = await connection.fetch(
        f"""
        select * from (
            select *, sum(bytes) over (order by place rows unbounded preceding) as bytes_so_far from (
                select {", ".join(f"r.{name}" for name in EXAMPLE_COLUMNS)}, place, t.repeat,
                    t.response, t.tool_calls, t.follow_ups as later_answers, t.cut_off or t.refused as is_void,
                    {" + ".join(f"coalesce(octet_length({text}), 0)" for text in texts)} as bytes
                from unnest($2::bytea[], $3::int[]) with ordinality as wanted (id, repeat, place), lateral (
                    select * from trials
                    where example_id = encode(wanted.id, 'hex')::uuid and run_id = $1 and repeat = wanted.repeat limit 1
                ) t, lateral (
                    select * from example_revisions
                    where example_id = t.example_id and valid_from = t.valid_from limit 1
                ) r
            ) sized
        ) batch where bytes_so_far - bytes < $4 order by place
        """,
        *(run_id, example_ids, repeats, PIECE_BYTES),
    )
    return rows, rows[-1]["place"] if rows and rows[-1]["bytes_so_far"] >= PIECE_BYTES else len(repeats)


async def sequence_numbers(connection: Connection, example_ids: Sequence[UUID], version: int) -> dict[UUID, int]:
    rows = await connection.fetch(
        """
        select wanted, sequence_number from unnest($1::uuid[]) as wanted, lateral (
            select sequence_number from example_revisions where example_id = wanted and valid_from <= $2
            order by valid_from desc limit 1
        ) r
        """,
        example_ids,
        version,
    )
    return {row["wanted"]: row["sequence_number"] for row in rows}


async def dismissed(connection: Connection, project: str, snapshot: Snapshot) -> NDArray[np.void]:
    """The example's `id` and the `kind` of each dismissed finding whose example is still as it was."""
    rows = await connection.fetch(
        f"""
        select d.example_id, kind from dismissed_findings d, lateral (
            select * from example_revisions where example_id = d.example_id and valid_from = d.valid_from limit 1
        ) r where d.dataset_id = $1 and project = $2 and {_still_holds("$3")}
        """,
        *(snapshot.dataset_id, project, snapshot.version),
    )
    return np.array([(row["example_id"].bytes, row["kind"]) for row in rows], [("id", "V16"), ("kind", "S32")])


async def dismiss(tx: Connection, project: str, example: Revision, kind: HealthKind) -> None:
    await tx.execute(
        """
        insert into dismissed_findings (dataset_id, project, example_id, kind, valid_from)
        select id, $2, $3, $4, $5 from datasets where id = $1 for key share
        on conflict (dataset_id, project, example_id, kind) do update set valid_from = $5
        """,
        *(example.dataset_id, project, example.example_id, kind, example.valid_from),
    )


async def reopen(tx: Connection, project: str, example: Revision, kind: HealthKind) -> None:
    query = "delete from dismissed_findings where dataset_id = $1 and project = $2 and example_id = $3 and kind = $4"
    await tx.execute(query, example.dataset_id, project, example.example_id, kind)


async def example_scores(
    connection: Connection, project: str, example_id: UUID, window: Window[UUID]
) -> tuple[list[Record], int]:
    """For each run that tried the example, latest first: its trials' `scores` as JSON, and what the run was."""
    tried = """
        (select run_id, min(valid_from) as valid_from, json_agg(scores) as scores from trials where example_id = $1
            group by run_id) t,
        lateral (select * from runs where id = t.run_id limit 1) run
    """
    count = await connection.fetchval(f"select count(*) from {tried} where project = $2", example_id, project)
    rows = await connection.fetch(
        f"""
        select run_id, scores::text, target_agent, model, labels, version, run.created_at, definitions,
            not {_still_holds(str(CURRENT - 1))} as outdated
        from {tried}, lateral (
            select * from example_revisions where example_id = $1 and valid_from = t.valid_from limit 1
        ) r
        where project = $2 and run_id < $3 order by run_id desc offset $4 limit $5
        """,
        *(example_id, project, window.mark or UUID(int=2**128 - 1), window.skip, window.size + 1),
    )
    return rows, count
