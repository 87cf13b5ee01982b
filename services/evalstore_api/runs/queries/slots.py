"""The SQL of runs' slots, and of the limits on requests to agents."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from datetime import datetime
from uuid import UUID

from evalstore_api.core.database import Connection
from evalstore_api.runs.state import DueTrial, Slot

_OWN = [field.name for field in fields(Slot) if field.name != "trial"]
_COLUMNS = [*_OWN, *DueTrial._fields]
_SELECT = f"select {', '.join(_COLUMNS)} from run_slots where run_id = $1"
_SAVE = f"""
    insert into run_slots (run_id, {", ".join(_COLUMNS)})
    values ($1, {", ".join(f"${n}" for n, _ in enumerate(_COLUMNS, 2))})
    on conflict (run_id, number) do update set {", ".join(f"{name} = excluded.{name}" for name in _COLUMNS[1:])}
"""
_NO_TRIAL = (None,) * len(DueTrial._fields)


async def numbered(connection: Connection, run_id: UUID, numbers: Collection[int]) -> list[Slot]:
    return await _read(connection, "number = any($2::int[])", run_id, numbers)


async def with_trials(connection: Connection, run_id: UUID, trial_ids: Collection[UUID]) -> list[Slot]:
    return await _read(connection, "trial_id = any($2::uuid[])", run_id, trial_ids)


async def with_examples(connection: Connection, run_id: UUID, example_ids: Collection[UUID]) -> list[Slot]:
    return await _read(connection, "example_id = any($2::uuid[])", run_id, example_ids)


async def overdue(connection: Connection, run_id: UUID) -> list[Slot]:
    return await _read(connection, "due_at <= now()", run_id)


async def save(tx: Connection, run_id: UUID, slots: Collection[Slot]) -> None:
    if slots:
        rows = [(run_id, *(getattr(slot, name) for name in _OWN), *(slot.trial or _NO_TRIAL)) for slot in slots]
        await tx.executemany(_SAVE, rows)


async def delete(tx: Connection, run_id: UUID, numbers: Sequence[int]) -> None:
    if numbers:
        await tx.execute("delete from run_slots where run_id = $1 and number = any($2::int[])", run_id, numbers)


async def delete_all(tx: Connection, run_id: UUID) -> list[UUID]:
    """Returns the trials that were open."""
    rows = await tx.fetch("delete from run_slots where run_id = $1 returning trial_id", run_id)
    return [trial_id for (trial_id,) in rows if trial_id]


async def workers_are_busy(connection: Connection) -> bool:
    query = "select exists (select from run_slots where run_id is not null and delivery is not null and due_at > now())"
    return bool(await connection.fetchval(query))


async def use_of_workers(connection: Connection, run_id: UUID) -> tuple[int, int, datetime | None]:
    """How many other runs use or want the workers, the places that all runs hold, and since when another has waited."""
    ((others, held, waiting_since),) = await connection.fetch(
        """
        select count(distinct run_id) filter (where run_id <> $1), count(delivery),
            min(sent_at) filter (where run_id <> $1 and delivery is null)
        from run_slots where run_id is not null and not is_deferred
        """,
        run_id,
    )
    return others, held, waiting_since


async def reserve_request(connection: Connection, run_id: UUID, trial_id: UUID, agent: str, gap: float) -> float:
    """Take the agent's next free moment, and return the seconds until then. The trial is due that much later."""
    seconds: float = await connection.fetchval(
        """
        with reserved as (
            insert into agent_pacing values ($3, clock_timestamp() + $4 * interval '1 second')
            on conflict (name) do update
            set next_at = greatest(agent_pacing.next_at, clock_timestamp()) + $4 * interval '1 second'
            returning greatest(next_at - $4 * interval '1 second' - clock_timestamp(), interval '0') as wait
        ), extended as (
            update run_slots set due_at = due_at + wait from reserved where run_id = $1 and trial_id = $2)
        select extract(epoch from wait)::float8 from reserved
        """,
        *(run_id, trial_id, agent, gap),
    )
    return seconds


async def _read(connection: Connection, condition: str, *parameters: object) -> list[Slot]:
    slots = []
    for row in await connection.fetch(f"{_SELECT} and {condition} order by number", *parameters):
        slots.append(slot := Slot(*row[: len(_OWN)]))
        slot.trial = DueTrial._make(row[len(_OWN) :]) if slot.trial_id else None
    return slots
