"""What runs and generations have in common: a row that is changed under its lock, waited for, and may fall overdue.

The states of each kind of job, and the steps between them, belong to its own feature.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from typing import Protocol, TypeVar
from uuid import UUID

from pydantic import BaseModel

from evalstore.errors import NotFound, Unavailable
from evalstore.models.base import DEFAULT_PROJECT
from evalstore.models.tokens import Role
from evalstore_api.core.background import Wakeup, repeat, wait_at_most
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, Caller, Services

# A job that changes on another replica sets off no wakeup on this one, so those who wait also poll.
_POLL_SECONDS = 0.25
_OVERDUE_CHECK_SECONDS = 0.5


class Job(Protocol):
    @property
    def has_ended(self) -> bool: ...


State = TypeVar("State", bound=Job)


class Queries(Protocol[State]):
    """The `queries` module of a feature that has jobs."""

    async def get(self, connection: Connection, job_id: UUID, /) -> State: ...
    async def lock(self, tx: Connection, job_id: UUID, /) -> State: ...
    async def save(self, tx: Connection, job: State, /) -> None: ...
    async def overdue(self, connection: Connection, /) -> list[UUID]: ...


def call_for(services: Services, caller_id: str, name: str = "", project: str = DEFAULT_PROJECT) -> Call:
    """A call for work that a worker or a timer sets off. `name` is the author of any version that it saves."""
    return Call(services, Caller(caller_id, name, Role.EDITOR), project=project)


async def read(
    services: Services, queries: Queries[State], job_id: UUID, wakeup: Wakeup, *, until: Callable[[State], bool]
) -> State:
    """The job, as soon as `until` is true of it. No connection is held while waiting."""
    while True:
        changed = wakeup.listen()
        async with services.database.connection() as connection:
            job = await queries.get(connection, job_id)
        if until(job):
            return job
        await wait_at_most(changed, _POLL_SECONDS)


@asynccontextmanager
async def locked(
    call: Call, queries: Queries[State], job_id: UUID, *, within: Connection | None = None
) -> AsyncIterator[tuple[Connection, State]]:
    """Lock the job, in a new transaction unless one is given, and save the changes to it when the block ends."""
    async with nullcontext(within) if within else call.transaction_to_lock(job_id) as tx:
        job = await queries.lock(tx, job_id)
        yield tx, job
        await queries.save(tx, job)


async def cancel(
    call: Call,
    locking: AbstractAsyncContextManager[tuple[Connection, State, *tuple[object, ...]]],
    stop: Callable[[Connection, State], Awaitable[None]],
    record: Callable[[State], BaseModel],
) -> State:
    """Stop the job that `locking` gives, unless it has already ended. `record` makes the idempotency record."""
    async with locking as (tx, job, *_):
        if not job.has_ended:
            await stop(tx, job)
        await call.remember(tx, record(job))
    return job


async def watch_overdue(services: Services, queries: Queries[State], handle: Callable[[UUID], Awaitable[None]]) -> None:
    """Call `handle` with the id of each job that falls overdue, for ever."""

    async def handle_all() -> None:
        async with services.database.connection() as connection:
            overdue = await queries.overdue(connection)
        for job_id in overdue:
            with suppress(NotFound, Unavailable):  # One deleted or busy job must not hold up the others.
                await handle(job_id)

    await repeat(handle_all, every=_OVERDUE_CHECK_SECONDS)
