"""Finds which prompts a dataset already has, however large it is."""

from collections.abc import Collection, Iterable
from uuid import UUID

from evalstore.fingerprints import fingerprint
from evalstore_api.database import Connection
from evalstore_api.generations.drafts import StoredDraft

_BATCH_BYTES = 500_000
_BATCH_ROWS = 1000
_UNSEEN = """
    from example_revisions
    where dataset_id = $1 and valid_from > 0 and valid_from > $2 and valid_from <= $3 and valid_to > $3
"""


def fingerprint_of(prompt: str) -> UUID:
    return UUID(bytes=fingerprint(prompt))


def new_among(drafts: Iterable[StoredDraft], known: Collection[UUID]) -> list[StoredDraft]:
    """The first draft of each prompt that is not yet known."""
    first: dict[UUID, StoredDraft] = {}
    for draft in drafts:
        if draft.fingerprint not in known:
            first.setdefault(draft.fingerprint, draft)
    return list(first.values())


async def among(tx: Connection, dataset_id: UUID, fingerprints: Collection[UUID]) -> set[UUID]:
    """Those of the fingerprints that a current example has."""
    await catch_up(tx, dataset_id)
    rows = await tx.fetch(
        """
        select wanted from unnest($2::uuid[]) as wanted, lateral (
            select from prompt_fingerprints f
            where dataset_id = $1 and fingerprint = wanted and 2147483647 = (
                select valid_to from example_revisions where example_id = f.example_id and valid_from = f.valid_from)
            limit 1
        ) found
        """,
        dataset_id,
        fingerprints,
    )
    return {row["wanted"] for row in rows}


async def catch_up(tx: Connection, dataset_id: UUID) -> None:
    """Fingerprint the revisions made since the last time. Callers do the bulk before they lock the dataset."""
    # The upsert locks the row, so that one transaction does the work and the others wait for it.
    # The key share waits out a deletion of the dataset, which would otherwise fail the foreign key.
    versions = await tx.fetchrow(
        """
        insert into fingerprinted_versions as done select id, 0 from datasets where id = $1 for key share
        on conflict (dataset_id) do update set version = done.version
        returning done.version, (select version from datasets where id = $1)
        """,
        dataset_id,
    )
    if versions is None or versions[0] >= versions[1]:
        return
    span = (dataset_id, *versions)
    longest = await tx.fetchval(f"select coalesce(max(octet_length(prompt)), 1) {_UNSEEN}", *span)
    cursor = await tx.cursor(f"select prompt, example_id, valid_from {_UNSEEN}", *span)
    while rows := await cursor.fetch(max(1, min(_BATCH_ROWS, _BATCH_BYTES // longest))):
        records = [(dataset_id, fingerprint(prompt).hex(), example_id, made) for prompt, example_id, made in rows]
        await tx.copy_records_to_table("prompt_fingerprints", records=records)
    await tx.execute("update fingerprinted_versions set version = $2 where dataset_id = $1", dataset_id, versions[1])
