"""Finds every example that a purge must reach: the one that it names, its origin, and all of the origin's copies.

A copy records each example's origin. Copies made by 0.1.0 did not, and a migration traced their examples by content.
Those that it could not trace, as after an edit in a copy that has since been deleted, are found here by their text.
"""

from collections import defaultdict
from collections.abc import AsyncIterator
from uuid import UUID

from evalstore_api.core.database import Connection
from evalstore_api.datasets.quotations import Quotations, is_distinctive, within_json
from evalstore_api.lifecycle import queries


async def lock_relatives(tx: Connection, dataset_id: UUID, example_id: UUID) -> dict[UUID, list[UUID]]:
    """The example and its relatives, by dataset. No more copies of them can be made until `tx` ends."""
    locked: set[UUID] = set()
    while True:
        relatives = await _relatives(tx, await queries.origin_of(tx, dataset_id, example_id))
        # A copy that we waited for has added a dataset, which may itself be being copied.
        if not (unlocked := relatives.keys() - locked):
            return relatives
        for relative in sorted(unlocked):
            await queries.lock_against_copying(tx, relative)
        locked |= unlocked


async def _relatives(tx: Connection, first_origin: UUID) -> dict[UUID, list[UUID]]:
    relatives = defaultdict(list)
    origins = [first_origin]
    for origin_id in origins:
        members = await queries.descendants(tx, origin_id)
        for dataset_id, example_id in members:
            relatives[dataset_id].append(example_id)
        if await queries.any_untraced_from(tx, origin_id):
            async for found in _origins_with_its_text(tx, origin_id, [member["example_id"] for member in members]):
                if found not in origins:
                    origins.append(found)
    return dict(relatives)


async def _origins_with_its_text(tx: Connection, origin_id: UUID, example_ids: list[UUID]) -> AsyncIterator[UUID]:
    """A text counts only if no other example of either dataset has it, so a shared instruction ties nothing."""
    own = Quotations(tx, await queries.revisions_of(tx, example_ids), await queries.file_hashes(tx, example_ids))
    matches = await queries.untraced_matches(tx, origin_id, example_ids, own.texts, list(map(within_json, own.texts)))
    holders: dict[tuple[str, UUID], int] = {}

    async def is_one_examples(text: str, dataset_id: UUID) -> bool:
        if (text, dataset_id) not in holders:
            holders[text, dataset_id] = await queries.count_holding(
                tx, dataset_id, text, within_json(text), anywhere=is_distinctive(text)
            )
        return holders[text, dataset_id] <= 1

    for other_id, dataset_id, shared in matches:
        if shared is None:
            yield other_id
        elif is_distinctive(shared) or shared in own.prompts:
            for holder in (*own.dataset_ids, dataset_id):
                if not await is_one_examples(shared, holder):
                    break
            else:
                yield other_id
