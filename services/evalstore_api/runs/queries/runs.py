"""The SQL of runs and their alerts."""

from typing import Any, get_type_hints
from uuid import UUID, uuid5

from asyncpg import Record
from pydantic import TypeAdapter

from evalstore.errors import NotFound
from evalstore.models.base import DEFAULT_PROJECT
from evalstore.models.runs import ListRuns, RunStatus
from evalstore_api.core.database import Connection
from evalstore_api.core.paging import Window
from evalstore_api.runs.state import RunState

_TYPES = get_type_hints(RunState)
_AS_JSON: dict[str, TypeAdapter[Any]] = {
    column: TypeAdapter(_TYPES[column])
    for column in (
        *("selection", "target", "definitions", "judges", "labels", "gates"),
        *("totals", "latency_ms", "dispatch", "differences", "anchors", "error"),
    )
}
_FIXED = [
    *("dataset_id", "version", "target_agent", "repeats", "shuffle_choices", "seed", "concurrency", "timeout"),
    *("project", "series", "created_by", "created_at", "names_baseline", "base_branch"),
]
# These change only by a retry, a rescore, new gates or a purge, and may be long.
_SETUP = ["selection", "target", "model", "is_priced", "definitions", "judges", "misfits", "labels", "gates"]
_PROGRESS = [
    *("status", "total", "totals", "latency_ms", "dispatch", "due_at", "error", "completed_at", "finished_at"),
    *("baseline", "differences", "anchors", "gate_failures", "baseline_since", "is_sound"),
    *("accepted_by", "accepted_at"),
]
_ALL = ["id", *_FIXED, *_SETUP, *_PROGRESS]
_INSERT = f"insert into runs ({', '.join(_ALL)}) values ({', '.join(f'${n}' for n, _ in enumerate(_ALL, 1))})"
_SAVE_SETUP, _SAVE_PROGRESS = (
    f"update runs set {', '.join(f'{column} = ${n}' for n, column in enumerate(columns, 2))} where id = $1"
    for columns in (_SETUP, _PROGRESS)
)
_HAS_OPEN_ALERT = "exists (select from alerts where run_id = runs.id)"
_COLUMNS = f"runs.*, {_HAS_OPEN_ALERT} as has_open_alert"


async def insert(tx: Connection, job: RunState) -> None:
    await tx.execute(_INSERT, *_values(job, _ALL))


async def save(tx: Connection, job: RunState) -> None:
    await tx.execute(_SAVE_PROGRESS, job.id, *_values(job, _PROGRESS))


async def save_setup(tx: Connection, job: RunState) -> None:
    await tx.execute(_SAVE_SETUP, job.id, *_values(job, _SETUP))


async def get(connection: Connection, run_id: UUID) -> RunState:
    return _found(await connection.fetchrow(f"select {_COLUMNS} from runs where id = $1", run_id), run_id)


async def get_in(connection: Connection, project: str, run_id: UUID) -> RunState:
    """For a second run that a request names. One of another project does not exist for it."""
    query = f"select {_COLUMNS} from runs where id = $1 and project = $2"
    return _found(await connection.fetchrow(query, run_id, project), run_id)


async def lock(tx: Connection, run_id: UUID) -> RunState:
    query = f"select {_COLUMNS} from runs where id = $1 for no key update"
    return _found(await tx.fetchrow(query, run_id), run_id)


async def lock_unended(tx: Connection, dataset_id: UUID) -> list[RunState]:
    query = f"select {_COLUMNS} from runs where dataset_id = $1 and finished_at is null order by id for no key update"
    rows = await tx.fetch(query, dataset_id)
    return [_job(row) for row in rows]


async def exist_for(connection: Connection, dataset_id: UUID) -> bool:
    return bool(await connection.fetchval("select exists(select from runs where dataset_id = $1)", dataset_id))


async def all_of(connection: Connection, dataset_id: UUID) -> list[RunState]:
    rows = await connection.fetch(f"select {_COLUMNS} from runs where dataset_id = $1 order by id", dataset_id)
    return [_job(row) for row in rows]


async def in_order_of_completion(connection: Connection, ids: list[UUID]) -> list[RunState]:
    rows = await connection.fetch(f"select {_COLUMNS} from runs where id = any($1::uuid[]) order by completed_at", ids)
    return [_job(row) for row in rows]


async def overdue(connection: Connection) -> list[UUID]:
    rows = await connection.fetch(
        """
        select id from runs where finished_at is null and (
            due_at <= now() or exists (select from run_slots where run_id = runs.id and due_at <= now()))
        """
    )
    return [row["id"] for row in rows]


async def series_of(
    connection: Connection, project: str, dataset_id: UUID, agent: str, selection: dict[str, Any]
) -> UUID:
    as_stored = _AS_JSON["selection"].dump_json(selection).decode()
    series: UUID = await connection.fetchval("select run_series($1, $2, $3)", dataset_id, agent, as_stored)
    # Projects share the bundled datasets, and must not share their baselines or alerts.
    return series if project == DEFAULT_PROJECT else uuid5(series, project)


async def possible_baselines(connection: Connection, job: RunState) -> list[RunState]:
    """The latest of each kind, among the accepted runs and those of the base branch or of the run's own.

    A run that is retried or rescored is not compared with those that came after it.
    """
    kind = "definitions, labels::jsonb ->> 'branch', accepted_at is null, version = $2"
    rows = await connection.fetch(
        f"""
        select distinct on ({kind}) {_COLUMNS} from runs
        where series = $1 and baseline_since is not null and completed_at < $5 and (
            accepted_at is not null or coalesce(labels::jsonb ->> 'branch', $3) = any(array[$3] || $4::text[]))
        order by {kind}, baseline_since desc
        """,
        job.series,
        job.version,
        job.side_branch or job.base_branches[0],
        job.base_branches,
        job.completed_at,
    )
    return [_job(row) for row in rows]


async def has_earlier_runs(connection: Connection, job: RunState) -> bool:
    """True if an earlier run of the series, on any branch, was completed and has a score."""
    query = """
        select exists (
            select from runs where series = $1 and completed_at < $2
                and totals::jsonb @? '$.tallies.*.scored ? (@ > 0)')
    """
    return bool(await connection.fetchval(query, job.series, job.completed_at))


async def has_later_runs(connection: Connection, job: RunState) -> bool:
    """True if a run of the series has completed on this run's branch since this one first did."""
    query = """
        select exists (
            select from runs where series = $1 and completed_at > $2
                and coalesce(labels::jsonb ->> 'branch', $3) = any($4::text[]))
    """
    branches = [job.side_branch] if job.side_branch else job.base_branches
    return bool(await connection.fetchval(query, job.series, job.completed_at, job.base_branches[0], branches))


async def open_alert(tx: Connection, job: RunState, evaluators: list[str]) -> None:
    """The run takes over any alert that its series has open on its branch."""
    await tx.execute(
        """
        insert into alerts values ($1, $2, $3, $4, $5) on conflict (series, branch)
        do update set run_id = excluded.run_id, version = excluded.version, evaluators = excluded.evaluators
        """,
        *(job.series, job.side_branch or "", job.id, job.version, evaluators),
    )
    job.has_open_alert = True


async def close_alert_on_recovery(tx: Connection, job: RunState, compared: list[str]) -> None:
    """A run of an earlier version, or without the evaluators that dropped, does not show a recovery."""
    await tx.execute(
        "delete from alerts where series = $1 and branch = $2 and version <= $3 and evaluators <@ $4::text[]",
        *(job.series, job.side_branch or "", job.version, compared),
    )


async def close_alert(tx: Connection, job: RunState) -> None:
    """Close the alert of the run's series and branch, whichever run has it by now."""
    await tx.execute("delete from alerts where series = $1 and branch = $2", job.series, job.side_branch or "")
    job.has_open_alert = False


async def page(
    connection: Connection, project: str, request: ListRuns, window: Window[UUID]
) -> tuple[list[RunState], int]:
    matching = f"""
        {"dataset_id = $1" if request.dataset_id else "$1::uuid is null"}
        and ($2::text is null or target_agent = $2) and ($3::bool is null or {_HAS_OPEN_ALERT} = $3)
        and project = $4 and ($5::text is null or status = $5)
        and ($6::text is null or labels::jsonb ->> 'branch' = $6)
    """
    wanted = (request.dataset_id, request.target_agent, request.has_alert, project, request.status, request.branch)
    count = await connection.fetchval(f"select count(*) from runs where {matching}", *wanted)
    rows = await connection.fetch(
        f"select {_COLUMNS} from runs where {matching} and id < $7 order by id desc offset $8 limit $9",
        *wanted,
        window.mark or UUID(int=2**128 - 1),
        window.skip,
        window.size + 1,
    )
    return [_job(row) for row in rows], count


async def delete_all(tx: Connection, dataset_id: UUID) -> None:
    await tx.execute(
        """
        delete from trials
        where run_id = any(array(select id from runs where dataset_id = $1)) and sequence_number > 0
        """,
        dataset_id,
    )
    await tx.execute("delete from runs where dataset_id = $1", dataset_id)


def _values(job: RunState, columns: list[str]) -> list[Any]:
    values = [(column, getattr(job, column)) for column in columns]
    return [_AS_JSON[column].dump_json(value).decode() if column in _AS_JSON else value for column, value in values]


def _found(row: Record | None, run_id: UUID) -> RunState:
    if row is None:
        raise NotFound(f"There is no run with the id {run_id}.")
    return _job(row)


def _job(row: Record) -> RunState:
    fields = {name: _AS_JSON[name].validate_json(row[name]) if name in _AS_JSON else row[name] for name in _TYPES}
    fields["status"] = RunStatus(row["status"])
    return RunState(**fields)
