"""Finds the drafts that repeat a known prompt, exactly or nearly.

`check`'s own code decides what is a near duplicate. Stored sketches pick the few examples that it is given, so that a
batch does not cost a check of the whole dataset.
"""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from uuid import UUID

from evalstore._internal.rows import Row
from evalstore._internal.text import fingerprint
from evalstore.checks import Case, File
from evalstore.checks._checker import repeats_among
from evalstore.checks._near_duplicates import Sketch, sketches_of
from evalstore.models.artifacts import ArtifactRole
from evalstore_api.core.database import Connection
from evalstore_api.generations.queries import fingerprints as queries
from evalstore_api.generations.queries.generations import StoredDraft


def fingerprint_of(prompt: str) -> UUID:
    return UUID(bytes=fingerprint(prompt))


def new_among(drafts: Iterable[StoredDraft], known: Collection[UUID]) -> list[StoredDraft]:
    """The first draft of each prompt that is not yet known."""
    first: dict[UUID, StoredDraft] = {}
    for draft in drafts:
        if draft.fingerprint not in known:
            first.setdefault(draft.fingerprint, draft)
    return list(first.values())


async def already_in(tx: Connection, dataset_id: UUID, fingerprints: Collection[UUID]) -> set[UUID]:
    """Those of the fingerprints that a current example has. Stored fingerprints keep this quick in a large dataset."""
    await catch_up(tx, dataset_id)
    return await queries.current_among(tx, dataset_id, fingerprints)


async def catch_up(tx: Connection, dataset_id: UUID) -> None:
    """Fingerprint the revisions made since the last time. Callers do the bulk before they lock the dataset."""
    versions = await queries.lock(tx, dataset_id)
    if versions is None or versions[0] >= versions[1]:
        return
    async for rows in queries.prompts_between(tx, dataset_id, *versions):
        sketches = sketches_of(row["prompt"] for row in rows)
        prompts = [
            (fingerprint(prompt), example_id, valid_from, sketch)
            for (prompt, example_id, valid_from), sketch in zip(rows, sketches, strict=True)
        ]
        await queries.insert(tx, dataset_id, prompts)
    await queries.set_version(tx, dataset_id, versions[1])


def sketches(drafts: Iterable[StoredDraft]) -> list[Sketch]:
    return sketches_of(draft.content.prompt for draft in drafts)


def case_of(draft: StoredDraft) -> Case:
    files = {file.role: File(file.content_hash) for file in draft.files}
    return Case(draft.content.to_row(), None, files.get(ArtifactRole.INPUT), files.get(ArtifactRole.EXPECTED))


async def without_near_duplicates(drafts: Sequence[StoredDraft], known: Sequence[Case]) -> list[StoredDraft]:
    """The drafts that ask something other than the known cases and the drafts before them."""
    return await _without(drafts, list(map(case_of, drafts)), known)


async def without_copies(drafts: Sequence[StoredDraft], prompts: Sequence[str], *, length: int) -> list[StoredDraft]:
    """The drafts that do not start like one of the prompts. Another answer or context does not make a copy new."""
    cases = [Case(Row(None, draft.content.prompt[:length]), None) for draft in drafts]
    return await _without(drafts, cases, [Case(Row(None, prompt), None) for prompt in prompts], among_drafts=False)


async def _without(
    drafts: Sequence[StoredDraft], cases: Sequence[Case], known: Sequence[Case], *, among_drafts: bool = True
) -> list[StoredDraft]:
    if not drafts:
        return []
    found = await asyncio.to_thread(repeats_among, cases, known)
    repeats = found.of_known | found.of_new if among_drafts else found.of_known
    return [draft for place, draft in enumerate(drafts) if place not in repeats]
