"""Notices when PostgreSQL and a replica have lost each other and neither was told.

After a failover or a dropped route, or while either end is frozen, a connection stays open and silent. Requests would
wait on it for ever, and its session would keep a dataset's lock from every other replica. So each replica sends a
heartbeat on a connection of its own. When that falls silent, the replica closes its pooled connections, and the next
heartbeat of any replica ends their sessions in PostgreSQL. The replica also closes them when the server turns
read-only, or when the heartbeat finds the primary on another host.

A replica also notices when it was itself frozen, since a request may then be older than it seems.
"""

from __future__ import annotations

import asyncio
import math
import secrets
import time
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn
from weakref import WeakSet

import asyncpg

from evalstore_api.core.connections import (
    CONNECTION_FAULTS,
    IS_READ_ONLY,
    Connector,
    Primary,
    ReadOnlyServer,
    explain,
    set_locally,
)
from evalstore_runtime.observability.logs import OutageLog

_BEAT_SECONDS = 1
_SILENCE_SECONDS = 6
_RECONNECT_SECONDS = 0.25
# The interval is longer than a beat and a silence, so a replica that still runs has given these sessions up by then.
# Replicas of every version know a heartbeat's session by the suffix " pulse", so that name must stay.
_BEAT = f"""
    select {IS_READ_ONLY}, count(pg_terminate_backend(session.pid))
    from pg_stat_activity beat join pg_stat_activity session
        on beat.application_name in (session.application_name, session.application_name || ' pulse')
        and (session.datname, session.usename) = (beat.datname, beat.usename)
    where beat.application_name like 'evalstore % pulse' and beat.datname = current_database()
        and beat.usename = current_user and beat.state like 'idle%' and beat.state_change < now() - interval '8 seconds'
"""

_TICK_SECONDS = 0.25
_SHORTEST_FREEZE_SECONDS = 1
_CATCHING_UP_SECONDS = 5


class Heartbeat:
    def __init__(self, connector: Connector) -> None:
        self._connector = connector
        self._name = _new_name()
        self._pooled: WeakSet[asyncpg.Connection[Any]] = WeakSet()
        self._outages = OutageLog("database", settings="EVAL_DATABASE_URL")
        self._primary: Primary | None = None
        """Where it last beat."""

    async def connect(self, *_: object, **__: object) -> asyncpg.Connection[Any]:
        """Opens the pool's connections, under the name that ties them to this heartbeat."""
        try:
            connection = await self._connector.connect(self._name)
        except CONNECTION_FAULTS as error:
            # A server or a pooler that has no connection to spare still answers the heartbeat.
            self._report(error)
            raise
        self._pooled.add(connection)
        return connection

    async def beat_forever(self) -> None:
        while True:
            try:
                await self._beat_on_one_connection()
            except CONNECTION_FAULTS as error:
                self._report(error)
                if self._primary:
                    self._connector.distrust(self._primary.url)
                # A refusal or a reset is an answer, and the pooled connections may be sound.
                if isinstance(error, TimeoutError | ReadOnlyServer):
                    self._give_up_connections()
                await asyncio.sleep(_RECONNECT_SECONDS)

    async def _beat_on_one_connection(self) -> NoReturn:
        connection, primary = await self._connector.find_primary("evalstore heartbeat")
        try:
            if self._primary not in (None, primary):
                self._give_up_connections()
            self._primary = primary
            while True:
                async with asyncio.timeout(_SILENCE_SECONDS):
                    await self._beat(connection, primary)
                self._outages.answered()
                await asyncio.sleep(_BEAT_SECONDS)
        finally:
            connection.terminate()

    async def _beat(self, connection: asyncpg.Connection[Any], primary: Primary) -> None:
        name = f"{self._name} pulse"
        if primary.is_behind_pooler:
            # A pooler leaves us one session only while a transaction is open, and a session that we had left would
            # look like a heartbeat that has stopped. Each beat has its own transaction, so the pooler can still pause.
            if connection.is_in_transaction():
                await connection.execute("commit")
            await connection.execute(f"begin; {set_locally({'application_name': name})}")
        elif connection.get_settings().application_name != name:
            await connection.execute(f"set application_name = '{name}'")
        ((is_read_only, _),) = await connection.fetch(_BEAT)
        if is_read_only:
            raise ReadOnlyServer

    def _report(self, error: Exception) -> None:
        if self._primary:  # Until then, the wait at start reports it.
            self._outages.failed(explain(error))

    def _give_up_connections(self) -> None:
        # The sessions that linger under the old name are ended by the next beat that gets through.
        self._name = _new_name()
        for connection in list(self._pooled):
            connection.terminate()


def _new_name() -> str:
    return f"evalstore {secrets.token_hex(6)}"


@dataclass(frozen=True, slots=True)
class Arrival:
    """When a request reached this replica, which decides whether it came before or after a refusal under its key.

    Times are those of `time.monotonic`.
    """

    read_at: float
    freeze: tuple[float, float] | None = None
    """The start and end of a freeze just before, during which the request may have waited unread in a socket."""

    def may_precede(self, moment: float) -> bool:
        return self.read_at < moment or (self.freeze is not None and self.freeze[0] < moment < self.freeze[1])


UNKNOWN_ARRIVAL = Arrival(-math.inf)
current_arrival: ContextVar[Arrival | None] = ContextVar("current_arrival", default=None)
"""Set by a transport that has the request in hand for some time before it is performed."""


class ArrivalClock:
    """Notices that the process was frozen, by the gap between two of its ticks."""

    def __init__(self) -> None:
        self._ticked_at = time.monotonic()
        self._freeze = (-math.inf, -math.inf)

    def now(self) -> Arrival:
        self._tick()
        is_catching_up = self._ticked_at - self._freeze[1] < _CATCHING_UP_SECONDS
        return Arrival(self._ticked_at, self._freeze if is_catching_up else None)

    async def tick_forever(self) -> None:
        while True:
            self._tick()
            await asyncio.sleep(_TICK_SECONDS)

    def _tick(self) -> None:
        before, self._ticked_at = self._ticked_at, time.monotonic()
        if self._ticked_at - before > _SHORTEST_FREEZE_SECONDS:
            self._freeze = (before, self._ticked_at)
