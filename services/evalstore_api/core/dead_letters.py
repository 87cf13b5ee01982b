"""The queue commands that kept failing, stored so that an admin can replay or delete them."""

from typing import NamedTuple
from uuid import UUID

import msgspec
from prometheus_client import Counter

from evalstore.errors import NotFound
from evalstore.models.admin import DeadLetter
from evalstore_api.core.commands import Command
from evalstore_api.core.database import Connection
from evalstore_api.core.ids import new_id
from evalstore_api.core.operation import Caller
from evalstore_api.core.paging import Window

_DEAD_LETTERS = Counter("evalstore_dead_letters", "Commands that were dead-lettered.")


class Letter(NamedTuple):
    command: Command
    secret_hash: bytes | None
    oidc_sender: Caller | None
    """The sender, if its token was from the OIDC provider and so cannot be looked up by its hash."""


async def insert(tx: Connection, command: Command, secret_hash: bytes | None, sender: Caller | None) -> None:
    """A project's admins see the letter only if its sender could not have meant another project."""
    await tx.execute(
        """
        insert into dead_letters (operation, body, message_id, reply_to, correlation_id, secret_hash, id, project)
        values ($1, $2, $3, $4, $5, $6, $7, $8) on conflict do nothing
        """,
        *command,
        secret_hash,
        new_id(),
        sender and sender.only_project,
    )
    if sender and sender.vouched_until:
        await tx.execute(
            """
            insert into vouched_senders (secret_hash, caller) values ($1, $2)
            on conflict (secret_hash) do update set expires_at = excluded.expires_at
            """,
            secret_hash,
            msgspec.json.encode(sender).decode(),
        )
    _DEAD_LETTERS.inc()


async def page(connection: Connection, project: str | None, window: Window[UUID]) -> tuple[list[DeadLetter], int]:
    matching = "expires_at > now() and ($1::text is null or project = $1)"
    count = await connection.fetchval(f"select count(*) from dead_letters where {matching}", project)
    rows = await connection.fetch(
        f"""
        select id, operation, message_id, length(body) as size, created_at, expires_at from dead_letters
        where {matching} and id > $2 order by id offset $3 limit $4
        """,
        project,
        window.mark or UUID(int=0),
        window.skip,
        window.size + 1,
    )
    return [DeadLetter(**row) for row in rows], count


async def get(connection: Connection, dead_letter_id: UUID) -> Letter:
    row = await connection.fetchrow(
        """
        select d.*, (select caller from vouched_senders where secret_hash = d.secret_hash) as sender
        from dead_letters d where id = $1 and expires_at > now()
        """,
        dead_letter_id,
    )
    if row is None:
        raise NotFound(f"There is no dead letter with the id {dead_letter_id}. It may have expired.")
    sender = msgspec.json.decode(row["sender"], type=Caller) if row["sender"] else None
    return Letter(Command(*(row[field] for field in Command._fields)), row["secret_hash"], sender)


async def delete(tx: Connection, dead_letter_id: UUID) -> None:
    await tx.execute("delete from dead_letters where id = $1", dead_letter_id)


async def prune(connection: Connection) -> None:
    await connection.execute("delete from dead_letters where expires_at <= now()")
    await connection.execute("delete from vouched_senders where expires_at <= now()")
