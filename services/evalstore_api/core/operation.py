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
from evalstore.models.base import DEFAULT_PROJECT, Request
from evalstore.models.tokens import Role
from evalstore_api.core import audit, idempotency
from evalstore_api.core.artifact_store import ArtifactStore
from evalstore_api.core.background import Wakeup
from evalstore_api.core.database import Connection, Database, DatasetBusy
from evalstore_api.core.identity_provider import Provider
from evalstore_api.core.limits import Capacity, KeyedSemaphore
from evalstore_api.core.outbox import Outbox
from evalstore_api.core.settings import ApiSettings
from evalstore_runtime.amqp.broker import Broker
from evalstore_runtime.amqp.rpc import RpcClient
from evalstore_runtime.subprocesses import Pool

Input = TypeVar("Input", bound=Request)
Output = TypeVar("Output")

FileKind = Literal["artifact", "examples"]
Scope = Literal["resource", "project", "server", "any"]
"""Where an operation needs its role.

`resource`: in the project of what the request names by id, or else in its `project`. `project`: the other way round.
`server`: in all projects. `any`: in at least one.
"""

_SHARE_WAIT_SECONDS = 10


class CallerBusy(Unavailable):
    def __init__(self) -> None:
        super().__init__("Your other requests are keeping this server busy. Try again shortly.")


@dataclass(frozen=True, slots=True)
class Caller:
    id: str
    name: str
    role: Role | None
    """The role that it has in every project, if any."""
    vouched_until: float | None = None
    """When the token expires, in Unix time, if it is from the OIDC provider. Stored sessions have this name in them."""
    grants: dict[str, Role] = field(default_factory=dict)
    """Its roles in single projects."""

    def role_in(self, project: str | None) -> Role | None:
        granted = self.grants.get(project or "")
        return granted if granted and (self.role is None or granted.rank > self.role.rank) else self.role

    @property
    def default_project(self) -> str:
        return DEFAULT_PROJECT if self.role or DEFAULT_PROJECT in self.grants else min(self.grants)

    @property
    def only_project(self) -> str | None:
        """The one project that it is confined to, if it is."""
        return self.default_project if self.role is None and len(self.grants) == 1 else None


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
    schema_checkers: Pool
    sweep_due: Wakeup
    large_write: Wakeup
    generation_changed: Wakeup
    run_ended: Wakeup
    owners: dict[tuple[str, UUID], Any] = field(default_factory=dict)
    """The projects of what was lately asked for by id. Nothing ever moves to another project."""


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
    project: str = DEFAULT_PROJECT
    """The one that the request was authorised in."""
    action: audit.Action | None = None
    """What the audit log is to say, if the call commits."""
    may_have_committed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def settings(self) -> ApiSettings:
        return self.services.settings

    @property
    def role(self) -> Role:
        """The caller's, in the call's project."""
        return self.caller.role_in(self.project) or Role.SOLVER

    def listed_project(self, asked: str | None) -> str | None:
        """For lists of tokens, dead letters and audit entries: None if a server's admin is to see them all."""
        return None if asked is None and self.caller.role is Role.ADMIN else self.project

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

    async def remember(self, tx: Connection, record: BaseModel | None = None, *, is_audited: bool = False) -> None:
        """Save the audit entry, and the idempotency record: the reply, or the ids to rebuild it from.

        Every write calls this. One that has stored its `audit_entry` along with its change says `is_audited`.
        """
        self.may_have_committed.set()
        if not is_audited:
            await self.record(tx, record)
        if self.attempt:
            await idempotency.save(tx, self.attempt, record.model_dump_json() if record else "null")

    async def record(self, tx: Connection, result: BaseModel | None = None) -> None:
        """Add the call to the audit log."""
        if self.action:
            await audit.insert(tx, self.caller.id, self.caller.name, self.action.with_result(result))

    def audit_entry(self, result: BaseModel | None) -> audit.Entry | None:
        return (
            audit.Entry.of(self.caller.id, self.caller.name, self.action.with_result(result)) if self.action else None
        )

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
    for_runners: bool = False
    """True if the `runner` role may call it, whatever `role` is."""
    scope: Scope = "resource"
    is_export: bool = False
    """True for a read that the audit log records, as it does every write."""

    def allows(self, role: Role | None) -> bool:
        return self.for_runners if role is Role.RUNNER else role is not None and role.includes(self.role)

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
        """An operation that can wait for a job is slow only when the request asks it to wait, or has documents."""
        return self.slow and (getattr(request, "wait", True) or bool(getattr(request, "sources", None)))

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
    for_runners: bool = False,
    scope: Scope = "resource",
    is_export: bool = False,
) -> Callable[[Callable[[Call, Input], Awaitable[Output]]], Operation[Input, Output]]:
    method, path = route.split()
    return lambda run: Operation(
        name, method, path, role, run, status, takes_file, replay, slow, for_runners, scope, is_export
    )
