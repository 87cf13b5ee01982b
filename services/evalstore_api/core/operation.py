"""An operation is written once, and knows nothing of HTTP or AMQP. Routes, commands and API documents come from it."""

import asyncio
import inspect
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar, get_type_hints
from uuid import UUID

from pydantic import BaseModel

from evalstore.errors import Unavailable
from evalstore.models.base import Request
from evalstore.models.tokens import Role
from evalstore_api.core import idempotency
from evalstore_api.core.artifact_store import ArtifactStore
from evalstore_api.core.background import Wakeup
from evalstore_api.core.database import Connection, Database, DatasetBusy
from evalstore_api.core.identity_provider import Provider
from evalstore_api.core.limits import Capacity, KeyedSemaphore
from evalstore_api.core.outbox import Outbox
from evalstore_api.core.settings import ApiSettings
from evalstore_runtime.amqp.broker import Broker
from evalstore_runtime.amqp.rpc import RpcClient

Input = TypeVar("Input", bound=Request)
Output = TypeVar("Output")

FileKind = Literal["artifact", "examples"]

_SHARE_WAIT_SECONDS = 10


class CallerBusy(Unavailable):
    def __init__(self) -> None:
        super().__init__("Your other requests are keeping this server busy. Try again shortly.")


@dataclass(frozen=True, slots=True)
class Caller:
    id: str
    name: str
    role: Role
    vouched_until: float | None = None
    """When the token expires, in Unix time, if it is from the OIDC provider. Stored sessions have this name in them."""


@dataclass(frozen=True, slots=True)
class Services:
    """The connections and shared state of one replica, which every operation works with."""

    operations: Mapping[str, Any]
    """Every operation, by name."""
    settings: ApiSettings
    installation: UUID
    database: Database
    outbox: Outbox
    broker: Broker
    rpc: RpcClient
    mesh: Broker | None
    store: ArtifactStore
    provider: Provider | None
    capacity: Capacity
    semaphores: KeyedSemaphore
    sweep_due: Wakeup
    large_write: Wakeup
    generation_changed: Wakeup
    run_ended: Wakeup


@dataclass(frozen=True, slots=True)
class SpooledFile:
    """A request's file, already received in full, so that nothing waits on a slow client."""

    path: Path
    size: int
    content_hash: str
    filename: str | None
    declared_type: str


@dataclass(frozen=True, slots=True)
class Call:
    """One request in progress: who made it, and its way to the database."""

    services: Services
    caller: Caller
    file: SpooledFile | None = None
    attempt: idempotency.Attempt | None = None
    is_write: bool = False
    may_have_committed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def settings(self) -> ApiSettings:
        return self.services.settings

    def connection(self) -> AbstractAsyncContextManager[Connection]:
        return self._connection_to_write() if self.is_write else self.services.database.connection()

    @asynccontextmanager
    async def transaction(self, *, dry_run: bool = False) -> AsyncIterator[Connection]:
        async with self._write_slot(), self.services.database.transaction(dry_run=dry_run) as tx:
            yield tx

    @asynccontextmanager
    async def transaction_to_lock(self, row_id: UUID, *, dry_run: bool = False) -> AsyncIterator[Connection]:
        """A transaction that is going to lock this row. Most of those who want the row wait in memory."""
        queue = partial(self.services.semaphores.slot, seconds=self.settings.lock_timeout, busy=DatasetBusy)
        # In this order, one busy row takes little of the caller's share, and a caller that is at its share
        # does not stand in the row's queue ahead of others.
        async with (
            queue((self.caller.id, row_id)),
            self._write_slot(),
            queue(row_id),
            self.services.database.transaction(dry_run=dry_run) as tx,
        ):
            yield tx

    async def require_first_attempt(self) -> None:
        """For a write with an effect outside the database, which a repeat could not roll back."""
        if self.attempt:
            async with self.connection() as connection:
                if await idempotency.find(connection, self.attempt):
                    raise idempotency.AlreadyDone

    async def remember(self, tx: Connection, record: BaseModel | None = None) -> None:
        """Save the idempotency record: the reply, or the ids to rebuild it from. Every write calls this."""
        self.may_have_committed.set()
        if self.attempt:
            await idempotency.save(tx, self.attempt, record.model_dump_json() if record else "null")

    @asynccontextmanager
    async def _connection_to_write(self) -> AsyncIterator[Connection]:
        async with self._write_slot(), self.services.database.connection() as connection:
            yield connection

    def _write_slot(self) -> AbstractAsyncContextManager[None]:
        """A caller's writes may hold half of the pool, so that those which wait for locks cannot take all of it.

        The slot lasts as long as the connection and not the request, which may go on to wait for S3 or for a job.
        """
        if not self.is_write:
            return nullcontext()
        key, half = (self.caller.id, "writes"), self.settings.database_pool_size // 2
        return self.services.semaphores.slot(key, seconds=_SHARE_WAIT_SECONDS, busy=CallerBusy, at_once=half)


@dataclass(frozen=True)
class Operation(Generic[Input, Output]):
    name: str
    method: str
    path: str
    role: Role
    run: Callable[[Call, Input], Awaitable[Output]]
    status: int
    takes_file: FileKind | None
    replay: Callable[[Call, Input, str], Awaitable[Output]] | None
    """Rebuilds a repeated write's reply from its idempotency record. By default the record is the reply."""
    slow: bool
    """True if its time grows with the dataset, so that the usual deadline does not suit it."""

    @cached_property
    def request_type(self) -> type[Input]:
        kind: type[Input] = get_type_hints(self.run)["request"]
        return kind

    @cached_property
    def reply_type(self) -> Any:
        return get_type_hints(self.run)["return"]

    @cached_property
    def path_fields(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.path)

    @property
    def is_write(self) -> bool:
        return self.method != "GET"

    def may_take_long(self, request: Input) -> bool:
        """An operation that can wait for a job is slow only when the request asks it to wait."""
        return self.slow and getattr(request, "wait", True)

    def status_of(self, request: Input, reply: object) -> int:
        if reply is None:
            return 204
        return 200 if self.status == 204 or vars(request).get("wait") else self.status

    @property
    def description(self) -> str:
        return inspect.getdoc(self.run) or ""


def operation(
    name: str,
    route: str,
    *,
    role: Role,
    status: int = 200,
    takes_file: FileKind | None = None,
    replay: Callable[[Call, Any, str], Awaitable[Any]] | None = None,
    slow: bool = False,
) -> Callable[[Callable[[Call, Input], Awaitable[Output]]], Operation[Input, Output]]:
    method, path = route.split()
    return lambda run: Operation(name, method, path, role, run, status, takes_file, replay, slow)
