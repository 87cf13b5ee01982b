"""The SQL of tokens, sessions and projects."""

from datetime import timedelta
from uuid import UUID

import msgspec
from asyncpg import Record

from evalstore.models.tokens import CreateToken, Role, Token
from evalstore_api.core.database import Connection
from evalstore_api.core.ids import new_id
from evalstore_api.core.names import claim
from evalstore_api.core.operation import Caller
from evalstore_api.core.paging import Window

_IS_VALID = "coalesce(t.expires_at > now(), true)"
_HOLDER = "t.id, t.name, t.role, t.project, coalesce(t.last_used_at < now() - interval '1 minute', true) as is_use_due"


async def page_of_tokens(connection: Connection, project: str | None, window: Window[UUID]) -> tuple[list[Token], int]:
    matching = "($1::text is null or project = $1)"
    count = await connection.fetchval(f"select count(*) from tokens where {matching}", project)
    rows = await connection.fetch(
        f"select * from tokens where {matching} and id > $2 order by id offset $3 limit $4",
        project,
        window.mark or UUID(int=0),
        window.skip,
        window.size + 1,
    )
    return [Token(**row) for row in rows], count


async def claim_token_name(tx: Connection, project: str | None, name: str) -> None:
    """A token with no project acts in all of them, so its name is taken in each."""
    rivals = "select name from tokens where $1::text is null or project is null or project = $1"
    await claim(tx, "a token", name, rivals, project)


async def insert_token(tx: Connection, request: CreateToken, project: str | None, secret_hash: bytes) -> Token:
    (row,) = await tx.fetch(
        """
        insert into tokens (id, name, role, project, expires_at, secret_hash) values ($1, $2, $3, $4, $5, $6)
        returning *
        """,
        *(new_id(), request.name, request.role, project, request.expires_at, secret_hash),
    )
    return Token(**row)


async def delete_token(tx: Connection, token_id: UUID) -> bool:
    return bool(await tx.fetchval("delete from tokens where id = $1 returning true", token_id))


async def find_token_holder(connection: Connection, secret_hash: bytes) -> Caller | None:
    row = await connection.fetchrow(
        f"select {_HOLDER} from tokens t where secret_hash = $1 and {_IS_VALID}", secret_hash
    )
    return await _holder(connection, row) if row else None


async def insert_session(
    connection: Connection, secret_hash: bytes, lifetime: timedelta, *, token_id: str | None, oidc_caller: Caller | None
) -> None:
    """A session with neither a stored token nor an OIDC caller belongs to the admin token."""
    await connection.execute(
        "insert into sessions (secret_hash, token_id, vouched_caller, expires_at) values ($1, $2, $3, now() + $4)",
        secret_hash,
        token_id,
        msgspec.json.encode(oidc_caller).decode() if oidc_caller else None,
        lifetime,
    )


async def find_session_holder(connection: Connection, secret_hash: bytes, *, admin: Caller) -> Caller | None:
    row = await connection.fetchrow(
        f"""
        select {_HOLDER}, s.vouched_caller from sessions s left join tokens t on t.id = s.token_id
        where s.secret_hash = $1 and s.expires_at > now() and {_IS_VALID}
        """,
        secret_hash,
    )
    if row is None:
        return None
    if row["vouched_caller"]:
        return msgspec.json.decode(row["vouched_caller"], type=Caller)
    return await _holder(connection, row) if row["id"] else admin


async def delete_session(connection: Connection, secret_hash: bytes) -> bool:
    return bool(await connection.fetchval("delete from sessions where secret_hash = $1 returning true", secret_hash))


async def prune_sessions(connection: Connection) -> None:
    await connection.execute("delete from sessions where expires_at < now()")


async def projects(
    connection: Connection, names: list[str] | None, window: Window[str] | None = None
) -> tuple[list[Record], int]:
    """With the bytes of their files. `names` of None stands for all."""
    matching = "($1::text[] is null or name = any($1))"
    count = await connection.fetchval(f"select count(*) from projects where {matching}", names)
    rows = await connection.fetch(
        f"""
        select *, (
            select coalesce(sum(artifact_bytes), 0)::bigint from datasets where project = projects.name
        ) as artifact_bytes
        from projects where {matching} and name > $2 order by name offset $3 limit $4
        """,
        names,
        *((window.mark or "", window.skip, window.size + 1) if window else ("", 0, None)),
    )
    return rows, count


async def project_names(connection: Connection, among: list[str] | None) -> list[str]:
    rows = await connection.fetch(
        "select name from projects where $1::text[] is null or name = any($1) order by 1", among
    )
    return [name for (name,) in rows]


async def insert_project(tx: Connection, name: str, limit: int | None) -> bool:
    query = "insert into projects values ($1, $2) on conflict do nothing returning true"
    return bool(await tx.fetchval(query, name, limit))


async def project_like(connection: Connection, name: str) -> str | None:
    """The name of the project that keeps `name` from being used."""
    query = "select name from projects where upper(replace(name, '-', '_')) = $1"
    found: str | None = await connection.fetchval(query, name.upper().replace("-", "_"))
    return found


async def set_project_limit(tx: Connection, name: str, limit: int | None) -> bool:
    query = "update projects set artifact_bytes_limit = $2 where name = $1 returning true"
    return bool(await tx.fetchval(query, name, limit))


async def lock_project(tx: Connection, name: str) -> bool:
    """Nothing can be added to it until `tx` ends."""
    return bool(await tx.fetchval("select true from projects where name = $1 for update", name))


async def holdings_of(connection: Connection, project: str) -> list[str]:
    """The kinds of thing that the project still has, and that must not go with it unasked."""
    tests = {
        "datasets": "datasets where project = $1",
        "agents": "agents where project = $1",
        "tokens": "tokens where project = $1",
        "unfinished runs": "runs where project = $1 and finished_at is null",
        "unfinished generations": "generations where project = $1 and finished_at is null",
    }
    (found,) = await connection.fetch(
        f"select {', '.join(f'exists (select from {t})' for t in tests.values())}", project
    )
    return [kind for kind, exists in zip(tests, found, strict=True) if exists]


async def delete_project(tx: Connection, name: str) -> None:
    """A later project of the same name must inherit nothing. The audit entries stay, for the server's admins."""
    runs = "array(select id from runs where project = $1)"
    await tx.execute(f"delete from trials where run_id = any({runs}) and sequence_number > 0", name)
    for table in ("runs", "generations"):
        await tx.execute(f"delete from {table} where project = $1", name)
    await tx.execute("update dead_letters set project = null where project = $1", name)
    await tx.execute("update audit_entries set project = project || ' (deleted)' where project = $1", name)
    await tx.execute("delete from projects where name = $1", name)


async def _holder(connection: Connection, row: Record) -> Caller:
    if row["is_use_due"]:
        # Skipping a locked row keeps a burst of requests from queueing behind the first.
        unlocked = "select id from tokens where id = $1 for no key update skip locked"
        await connection.execute(f"update tokens set last_used_at = now() where id = ({unlocked})", row["id"])
    role, project = Role(row["role"]), row["project"]
    return Caller(str(row["id"]), row["name"], None if project else role, grants={project: role} if project else {})
