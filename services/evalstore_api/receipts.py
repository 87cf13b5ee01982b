"""Idempotency. A write leaves a receipt in its own transaction, and a repeat is answered from it."""

import hashlib
from dataclasses import dataclass

from evalstore.errors import IdempotencyKeyReused
from evalstore_api.database import Connection


@dataclass(frozen=True, slots=True)
class Attempt:
    """A write that carries an idempotency key."""

    caller: str
    key_hash: bytes
    request_hash: bytes

    @classmethod
    def of(cls, caller: str, key: str, request: str) -> "Attempt":
        return cls(caller, _hash(key), _hash(request))


class AlreadyDone(Exception):
    """Rolls back a write whose key already has a receipt."""


async def save(tx: Connection, attempt: Attempt, receipt: str) -> None:
    # The primary key decides between concurrent repeats: the loser waits here for the winner's commit.
    saved = await tx.fetchval(
        """
        insert into receipts (caller, key_hash, request_hash, receipt) values ($1, $2, $3, $4)
        on conflict (caller, key_hash) do update
            set request_hash = $3, receipt = $4, created_at = now()
            where receipts.created_at < now() - interval '24 hours'
        returning true
        """,
        attempt.caller,
        attempt.key_hash,
        attempt.request_hash,
        receipt,
    )
    if not saved:
        raise AlreadyDone


async def find(connection: Connection, attempt: Attempt) -> str | None:
    row = await connection.fetchrow(
        """
        select request_hash, receipt, created_at >= now() - interval '24 hours' as remembered
        from receipts where caller = $1 and key_hash = $2
        """,
        attempt.caller,
        attempt.key_hash,
    )
    if row is None or not row["remembered"]:
        return None
    if row["request_hash"] != attempt.request_hash:
        raise IdempotencyKeyReused(
            "This idempotency key was used for a different request in the last 24 hours. Use a new key."
        )
    receipt: str = row["receipt"]
    return receipt


async def prune(connection: Connection, *, most: int) -> int:
    # The lock keeps a receipt that is just being replaced from being taken for the old one.
    count: int = await connection.fetchval(
        """
        with pruned as (
            delete from receipts where ctid = any(array(
                select ctid from receipts where created_at < now() - interval '24 hours'
                limit $1 for update skip locked))
            returning 1)
        select count(*) from pruned
        """,
        most,
    )
    return count


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogateescape")).digest()
