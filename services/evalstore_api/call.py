"""What an operation works with. Nothing here knows of HTTP or AMQP."""

import asyncio
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from evalstore.models.tokens import Role
from evalstore_api import receipts
from evalstore_api.bell import Bell
from evalstore_api.capacity import Capacity
from evalstore_api.database import Connection, Database
from evalstore_api.files.store import ArtifactStore
from evalstore_api.outbox import Outbox
from evalstore_api.settings import ApiSettings
from evalstore_api.tokens.provider import Provider
from evalstore_api.turnstile import Turnstile
from evalstore_runtime.broker import Broker
from evalstore_runtime.rpc import RpcClient


@dataclass(frozen=True, slots=True)
class Services:
    operations: Mapping[str, Any]
    """By name."""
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
    turnstile: Turnstile
    sweep_due: Bell
    large_write: Bell
    generation_changed: Bell
    run_ended: Bell


@dataclass(frozen=True, slots=True)
class Caller:
    id: str
    name: str
    role: Role
    vouched_until: float | None = None
    """Set if the OIDC provider vouches for the caller: when its token expires, in Unix time."""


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
    services: Services
    caller: Caller
    file: SpooledFile | None = None
    attempt: receipts.Attempt | None = None
    may_have_committed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def settings(self) -> ApiSettings:
        return self.services.settings

    def connection(self) -> AbstractAsyncContextManager[Connection]:
        return self.services.database.connection()

    def transaction(self, *, dry_run: bool = False) -> AbstractAsyncContextManager[Connection]:
        return self.services.database.transaction(dry_run=dry_run)

    async def require_first_attempt(self) -> None:
        """For a write with an effect outside the database, which a repeat could not roll back."""
        if self.attempt:
            async with self.connection() as connection:
                if await receipts.find(connection, self.attempt):
                    raise receipts.AlreadyDone

    async def remember(self, tx: Connection, receipt: BaseModel | None = None) -> None:
        """Every write calls this in its transaction, with its reply or with the ids to rebuild it from."""
        self.may_have_committed.set()
        if self.attempt:
            await receipts.save(tx, self.attempt, receipt.model_dump_json() if receipt else "null")
