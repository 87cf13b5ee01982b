"""Idempotency records. A write saves one in its own transaction, and a repeat of the write is answered from it.

A refusal is recorded under the key too. Its sender assumes that nothing changed, so an attempt that arrived before the
refusal, and was held up, must not commit. An attempt that arrives after the refusal may.

The table is `receipts`. Its column `receipt` has the record, and is null for a refusal.
"""

import hashlib
import time
from dataclasses import dataclass

from evalstore.errors import Conflict, IdempotencyKeyReused
from evalstore_api.core.database import Connection
from evalstore_api.core.heartbeat import Arrival

_SLOWEST_ANSWER_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Attempt:
    """A write that carries an idempotency key."""

    caller: str
    key_hash: bytes
    request_hash: bytes
    arrival: Arrival

    @classmethod
    def of(cls, caller: str, key: str, request: str, arrival: Arrival) -> "Attempt":
        return cls(caller, _hash(key), _hash(request), arrival)


class AlreadyDone(Exception):
    """Rolls back a write whose key already has an idempotency record."""


class RepeatRefused(Conflict):
    def __init__(self) -> None:
        super().__init__(
            "This request was held up or delivered twice, and another attempt under its idempotency key was refused, "
            "so it was not carried out. Send it again if you still want it."
        )


async def save(tx: Connection, attempt: Attempt, record: str) -> None:
    # The primary key decides between concurrent repeats: the loser waits here for the winner's commit.
    # A row that is not replaced is locked all the same, so it cannot change before this transaction ends.
    row = (attempt.caller, attempt.key_hash, attempt.request_hash, record)
    saved = await tx.fetchval(
        """
        insert into receipts (caller, key_hash, request_hash, receipt) values ($1, $2, $3, $4)
        on conflict (caller, key_hash) do update
            set request_hash = $3, receipt = $4, created_at = now()
            where receipts.created_at < now() - interval '24 hours'
        returning true
        """,
        *row,
    )
    if saved:
        return
    asked_at = time.monotonic()
    refusal_age = await tx.fetchval(
        """
        select date_part('epoch', clock_timestamp() - created_at) from receipts
        where caller = $1 and key_hash = $2 and receipt is null
        """,
        attempt.caller,
        attempt.key_hash,
    )
    if refusal_age is None:
        raise AlreadyDone
    # Using the refusal's age means that our clock need not agree with PostgreSQL's. The age is counted back from when
    # we asked, so that a prompt repeat is never taken for an earlier attempt. But if the answer was very slow, this
    # process may have been frozen in between, and the age is counted from just before now.
    refused_at = max(asked_at, time.monotonic() - _SLOWEST_ANSWER_SECONDS) - refusal_age
    if attempt.arrival.may_precede(refused_at):
        raise RepeatRefused
    await tx.execute(
        "update receipts set request_hash = $3, receipt = $4, created_at = now() where caller = $1 and key_hash = $2",
        *row,
    )


async def save_refusal(connection: Connection, attempt: Attempt) -> None:
    """Record a refusal, unless a write was saved under the key. This waits for a write that has yet to commit."""
    await connection.execute(
        """
        insert into receipts (caller, key_hash, request_hash) values ($1, $2, '')
        on conflict (caller, key_hash) do update
            set request_hash = '', receipt = null, created_at = clock_timestamp()
            where receipts.receipt is null or receipts.created_at < now() - interval '24 hours'
        """,
        attempt.caller,
        attempt.key_hash,
    )


async def find(connection: Connection, attempt: Attempt) -> str | None:
    row = await connection.fetchrow(
        """
        select request_hash, receipt, created_at >= now() - interval '24 hours' as remembered
        from receipts where caller = $1 and key_hash = $2 and receipt is not null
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
    record: str = row["receipt"]
    return record


async def wait_for_standbys(connection: Connection, attempt: Attempt) -> None:
    """Return once the record is safe from a failover.

    If a session ends while its commit waits for a synchronous standby, others see the commit though the standby may
    lack it. This update changes nothing, but its own commit waits until the standby has all that came before.
    """
    await connection.execute(
        "update receipts set request_hash = request_hash where caller = $1 and key_hash = $2",
        attempt.caller,
        attempt.key_hash,
    )


async def renew(tx: Connection, caller: str, key: str) -> None:
    """Keep the key's record, if it has one, for 24 hours from now."""
    await tx.execute(
        "update receipts set created_at = now() where caller = $1 and key_hash = $2 and receipt is not null",
        caller,
        _hash(key),
    )


async def prune(connection: Connection, *, most: int) -> int:
    # The lock keeps a record that is just being replaced from being taken for the old one.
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
