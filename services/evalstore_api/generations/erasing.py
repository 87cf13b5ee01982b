"""What becomes of generations when an example is purged. The caller holds the locks of its datasets."""

from uuid import UUID

from evalstore.models.generations import GenerationStatus
from evalstore.models.tokens import Role
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call
from evalstore_api.datasets.quotations import Quotations
from evalstore_api.generations import drafts, queries
from evalstore_api.generations.queries import StoredDraft

_FREE_TEXT = ("focus", "name", "description", "error_message")


async def erase_examples(call: Call, tx: Connection, quotations: Quotations) -> list[UUID]:
    """Drop the drafts that repeat or quote the example, and return their ids."""
    await queries.delete_fingerprints(tx, quotations.dataset_ids, quotations.example_ids)
    dropped = []
    for generation_id, dataset_id, project in await queries.unended_or_of(tx, quotations.dataset_ids):
        if call.caller.role_in(project) is not Role.ADMIN:
            continue
        # Another dataset's job is locked only if it has something to lose.
        if dataset_id in quotations.dataset_ids or await _quoting(tx, generation_id, dataset_id, quotations):
            dropped += await _erase_from(call, tx, generation_id, quotations)
    return dropped


async def _erase_from(call: Call, tx: Connection, generation_id: UUID, quotations: Quotations) -> list[UUID]:
    job = await queries.lock(tx, generation_id)
    if quoting := await _quoting(tx, job.id, job.dataset_id, quotations):
        files = await drafts.drop(call, tx, job.id, only=[draft.fingerprint for draft in quoting])
        job.drafted -= len(quoting)
        job.file_bytes -= sum(file.size for file in files)
        # A job that is still drafting asks for others in their place.
        if job.status is GenerationStatus.AWAITING_REVIEW:
            job.note_fault("EXAMPLE_PURGED", "Drafts that quoted a purged example were dropped.")
    for name in _FREE_TEXT:
        if text := getattr(job, name):
            setattr(job, name, await quotations.redact(text))
    await queries.save(tx, job)
    return [draft.id for draft in quoting]


async def _quoting(
    tx: Connection, generation_id: UUID, dataset_id: UUID | None, quotations: Quotations
) -> list[StoredDraft]:
    waiting = await queries.read_drafts(tx, generation_id)
    purged = {drafts.fingerprint_of(prompt): prompt for prompt in quotations.prompts} if waiting else {}
    quoting = []
    for draft in waiting:
        content = draft.content
        # A draft that differs only in case or punctuation stands for the purged prompt.
        prompt = purged.get(draft.fingerprint, content.prompt)
        strings = [prompt, content.expected_response or "", *content.tags, *(file.filename for file in draft.files)]
        if await quotations.are_in(strings, [prompt], dataset_id):
            quoting.append(draft)
    return quoting
