"""Opens connections to PostgreSQL: to whichever host is the primary, directly or through a pooler such as PgBouncer."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import asyncpg

from evalstore_runtime.observability.logs import describe
from evalstore_runtime.settings import one_url_per_host

CONNECT_SECONDS = 5


class ReadOnlyServer(Exception):
    """The server is a standby, or has been told to refuse writes."""


# The last includes "no host is of the kind that target_session_attrs asks for".
CONNECTION_FAULTS = (
    ReadOnlyServer,
    OSError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)
IS_READ_ONLY = "pg_is_in_recovery() or current_setting('default_transaction_read_only')::bool"

_REFUSALS = (asyncpg.InvalidAuthorizationSpecificationError, asyncpg.InvalidCatalogNameError)
_BAD_OPTIONS = (asyncpg.ClientConfigurationError, asyncpg.UndefinedObjectError, asyncpg.InvalidParameterValueError)
# PgBouncer gives one code to all of its errors. These are the ones that no waiting mends.
_POOLER_REFUSALS = ("authentication failed", "no such database", "unsupported startup parameter", "statement pooling")
_STATEMENTS_KEPT = 400


class Primary(NamedTuple):
    url: str
    is_behind_pooler: bool


class Connector:
    def __init__(self, url: str, session: Mapping[str, str]) -> None:
        """`session` has the settings under which every statement is to run."""
        self._urls = one_url_per_host(url)
        self._session = session
        self.primary: Primary | None = None

    async def find_primary(self, name: str) -> tuple[asyncpg.Connection[Any], Primary]:
        """Try the hosts in turn, each with a timeout of its own. The connection has none of the session's settings."""
        faults = []
        for url in list(self._urls):
            try:
                connection, self.primary = await _examine(url, name)
            except CONNECTION_FAULTS as fault:
                self.distrust(url)
                faults.append(fault)
            else:
                return connection, self.primary
        raise max(faults, key=lambda fault: misconfiguration(fault) is not None)

    def distrust(self, url: str) -> None:
        """This host is now tried last, so that a silent one does not delay every search."""
        self._urls.sort(key=lambda each: each == url)
        if self.primary and self.primary.url == url:
            self.primary = None

    async def connect(self, name: str) -> asyncpg.Connection[Any]:
        if (primary := self.primary) is None:
            examined, primary = await self.find_primary(name)
            await examined.close()
        named = {"application_name": name}
        if primary.is_behind_pooler:
            return await _PoolerConnection.open(primary.url, named, self._session)
        return await asyncpg.connect(
            primary.url, statement_cache_size=_STATEMENTS_KEPT, server_settings={**self._session, **named}
        )


async def _examine(url: str, name: str) -> tuple[asyncpg.Connection[Any], Primary]:
    """The server is asked, because a pooler greets each client with what its first server once said."""
    async with asyncio.timeout(CONNECT_SECONDS):
        connection = await asyncpg.connect(url, statement_cache_size=0, server_settings={"application_name": name})
        try:
            await connection.execute("begin")
            ((pid, is_read_only),) = await connection.fetch(f"select pg_backend_pid(), {IS_READ_ONLY}")
            # No commit, so that finding the primary still works while commits go unanswered.
            await connection.execute("rollback")
            if is_read_only:
                raise ReadOnlyServer
        except BaseException:
            connection.terminate()
            raise
    # A pooler makes up the process id that it gives a client.
    return connection, Primary(url, is_behind_pooler=pid != connection.get_server_pid())


def set_locally(settings: Mapping[str, str]) -> str:
    """The SQL that applies these settings until the transaction ends."""
    return "; ".join(f"set local {name} = '{value}'" for name, value in settings.items())


def _in_a_transaction(method: Callable[..., Awaitable[Any]]) -> Callable[..., Any]:
    async def run(self: _PoolerConnection, *arguments: Any, **options: Any) -> Any:
        if self.is_in_transaction():
            return await method(self, *arguments, **options)
        transaction = self.transaction()
        await transaction.start()
        try:
            result = await method(self, *arguments, **options)
        except Exception:  # Not a cancellation, after which the connection is terminated without waiting.
            await transaction.rollback()
            raise
        await transaction.commit()
        return result

    return run


class _PoolerConnection(asyncpg.Connection):
    """A pooler refuses settings at start-up, and may give each transaction another session of the server's.

    So every statement runs in a transaction that begins by making the settings, and none stays prepared.
    """

    _preamble: str

    @classmethod
    async def open(cls, url: str, named: dict[str, str], session: Mapping[str, str]) -> _PoolerConnection:
        connection = await asyncpg.connect(url, connection_class=cls, statement_cache_size=0, server_settings=named)
        # A cursor's statement has a name, which another replica may have left in this session.
        connection._preamble = f"deallocate all; {set_locally(session)}"
        try:
            # A pooler that has no session left accepts the connection, and holds up its first statement.
            # The wait ends before the request's own, so that the log can name the cause.
            async with asyncio.timeout(CONNECT_SECONDS - 1):
                await connection.execute("select")
        except BaseException:
            connection.terminate()
            raise
        return connection

    async def execute(self, query: str, *arguments: object, timeout: float | None = None) -> str:
        if query.startswith("BEGIN"):  # As asyncpg's own transactions do.
            return await super().execute(query + self._preamble)
        status: str = await self._execute_in_a_transaction(query, *arguments, timeout=timeout)
        return status

    _execute_in_a_transaction = _in_a_transaction(asyncpg.Connection.execute)
    executemany = _in_a_transaction(asyncpg.Connection.executemany)
    fetch = _in_a_transaction(asyncpg.Connection.fetch)
    fetchmany = _in_a_transaction(asyncpg.Connection.fetchmany)
    fetchrow = _in_a_transaction(asyncpg.Connection.fetchrow)
    fetchval = _in_a_transaction(asyncpg.Connection.fetchval)
    copy_from_query = _in_a_transaction(asyncpg.Connection.copy_from_query)
    copy_records_to_table = _in_a_transaction(asyncpg.Connection.copy_records_to_table)


def misconfiguration(cause: BaseException) -> str | None:
    """What to tell the operator, if the cause is a wrong setting and not an outage."""
    if isinstance(cause, _REFUSALS):
        return f"PostgreSQL refuses EVAL_DATABASE_URL: {cause}."
    if isinstance(cause, asyncpg.PostgresConnectionError) and any(text in str(cause) for text in _POOLER_REFUSALS):
        return f"The connection pooler refuses EVAL_DATABASE_URL: {cause}."
    if isinstance(cause, _BAD_OPTIONS):  # Their text may quote the URL.
        return (
            "EVAL_DATABASE_URL has an option that cannot be used. Some of libpq's, such as connect_timeout, are not "
            "known here, and sslmode=verify-full needs sslrootcert=FILE, a file of trusted certificates that exists."
        )
    # asyncpg has no class for this one.
    if isinstance(cause, ConnectionError) and "rejected SSL upgrade" in str(cause):
        return "EVAL_DATABASE_URL requires TLS, which PostgreSQL does not offer. Turn it on there, or change sslmode."
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"PostgreSQL's certificate does not suit EVAL_DATABASE_URL's host or sslrootcert: {cause.verify_message}"
    return None


def explain(cause: BaseException) -> str:
    """Why there is no connection. Anyone may read this in `/readyz`, so it names no host, user or database."""
    match cause:
        case ReadOnlyServer() | asyncpg.ReadOnlySQLTransactionError():
            return "PostgreSQL is read-only: no host of EVAL_DATABASE_URL is the primary, or its disk is nearly full."
        case TimeoutError():
            return "PostgreSQL did not answer in time, or its pooler has no connection to spare."
        case asyncpg.TooManyConnectionsError():
            return "PostgreSQL has no connection to spare. Raise its max_connections, or lower EVAL_DATABASE_POOL_SIZE."
        case asyncpg.ProtocolViolationError():
            return "The connection pooler is full, refuses the client, or cannot reach PostgreSQL. Its log says which."
    return f"PostgreSQL cannot be reached ({describe(cause)})."
