"""The worst moments for a fault. Each counts as reached only once PostgreSQL and S3 bear the launcher's word out."""

import asyncio
import json

from tests.support.api_client import eventually

_SECONDS_TO_REACH = 90


async def _is_in_outbox(cluster, body):
    return await cluster.sql("select from outbox where body = $1", body)


async def _is_stored_but_unlinked(cluster, object_id):
    is_linked = await cluster.sql("select from artifacts where id = $1", object_id)
    return cluster.key_of(object_id) in await cluster.objects() and not is_linked


async def _is_destroyed_but_listed(cluster, object_id):
    is_listed = await cluster.sql("select from loose_objects where id = $1", object_id)
    return cluster.key_of(object_id) not in await cluster.objects() and is_listed


async def _is_uncommitted(cluster, key_hash):
    query = "select from receipts where key_hash = $1 and receipt is not null"
    return not await cluster.sql(query, bytes.fromhex(key_hash))


async def _made_a_version(cluster, call_id):
    return await cluster.sql("select from dataset_versions where message = $1", call_id)


async def _batch_is_closed(cluster, subject):
    query = "select from generations where id = $1 and drafted > 0 and not open_batches::jsonb ? $2"
    return await cluster.sql(query, subject[0], str(subject[1]))


async def _trial_is_recorded(cluster, subject):
    """The slot's worker has reported, and has been told to let go of it."""
    query = "select from trials where run_id = $1 and sequence_number > 0 limit 1"
    return await cluster.sql(query, subject[0])


MOMENTS = {
    "write made, not committed": _is_uncommitted,
    "event committed, not published": _is_in_outbox,
    "work committed, not published": _is_in_outbox,
    "message published, not retired": _is_in_outbox,
    "file admitted, not acknowledged": _is_stored_but_unlinked,
    "file uploaded, not linked": _is_stored_but_unlinked,
    "object destroyed, not struck off": _is_destroyed_but_listed,
    "http write committed, not acknowledged": _made_a_version,
    "queue write committed, not acknowledged": _made_a_version,
    "drafts saved, worker not told": _batch_is_closed,
    "batch submitted, not acknowledged": _batch_is_closed,
    "trial submitted, not acknowledged": _trial_is_recorded,
}


async def frozen_at(cluster, moment):
    """The replica that the load has brought to this moment, frozen there."""
    try:
        async with asyncio.timeout(_SECONDS_TO_REACH):
            while True:
                replica, subject = await next_to_spring(cluster, moment)
                if await MOMENTS[moment](cluster, subject):
                    return replica
                replica.thaw()  # A repeat, say, which had no effect.
    except TimeoutError:
        raise AssertionError(f"The moment {moment!r} was never reached.") from None
    finally:
        (cluster.traps / moment).unlink(missing_ok=True)


async def next_to_spring(cluster, moment):
    """The replica that froze, and what it says that it was doing."""
    note = cluster.traps / "sprung"

    async def has_sprung():
        return note.exists()

    (cluster.traps / moment).touch()
    await eventually(has_sprung, None)
    sprung = json.loads(note.read_text())
    note.unlink()
    (replica,) = [replica for replica in cluster.replicas if replica.pid == sprung["pid"]]
    await eventually(replica.is_frozen, None)
    return replica, sprung["subject"]
