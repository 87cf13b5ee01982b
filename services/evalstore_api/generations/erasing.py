"""What becomes of generations when an example is purged. The caller holds the locks of its datasets."""

from datetime import UTC, datetime
from uuid import UUID

from evalstore.models.examples import used_fields
from evalstore.models.generations import DropReason, GenerationStatus
from evalstore.models.tokens import Role
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call
from evalstore_api.datasets.quotations import Quotations, scalars_of
from evalstore_api.generations import drafts, evidence, progress, repeats, sources
from evalstore_api.generations.queries import fingerprints, passages
from evalstore_api.generations.queries import generations as queries
from evalstore_api.generations.queries.generations import GenerationState, StoredDraft

_FREE_TEXT = ("focus", "name", "description", "error_message")


async def erase_examples(call: Call, tx: Connection, quotations: Quotations) -> list[UUID]:
    """Erase the passages and drop the drafts that repeat or quote the example. Returns the ids of the drafts."""
    await fingerprints.delete(tx, quotations.dataset_ids, quotations.example_ids)
    dropped = []
    for generation_id, dataset_id, project in await queries.unended_or_of(tx, quotations.dataset_ids):
        if call.caller.role_in(project) is not Role.ADMIN:
            continue
        # Another dataset's job is locked only if it has something to lose.
        in_sources = await _texts_in_sources(tx, generation_id, dataset_id, quotations)
        is_reached = in_sources or dataset_id in quotations.dataset_ids
        if is_reached or await _quoting(tx, generation_id, dataset_id, quotations):
            dropped += await _erase_from(call, tx, generation_id, quotations, in_sources)
    return dropped


async def _erase_from(
    call: Call, tx: Connection, generation_id: UUID, quotations: Quotations, in_sources: list[str]
) -> list[UUID]:
    job = await queries.lock(tx, generation_id)
    if quoting := await _quoting(tx, job.id, job.dataset_id, quotations):
        await drafts.take_back(call, tx, job, [draft.fingerprint for draft in quoting])
        job.count_dropped(DropReason.PURGED, len(quoting))
        # A job that is still drafting asks for others in their place.
        if job.status is GenerationStatus.AWAITING_REVIEW:
            job.note_fault("EXAMPLE_PURGED", "Drafts that quoted a purged example were dropped.")
    if in_sources and (erased := await passages.erase(tx, job.id, holding=in_sources)):
        await _withdraw(call, tx, job, erased)
    job.warnings = [await quotations.redact(warning) for warning in job.warnings]
    job.sources = [
        source.model_copy(update={"filename": await quotations.redact(source.filename)}) for source in job.sources
    ]
    for name in _FREE_TEXT:
        if text := getattr(job, name):
            setattr(job, name, await quotations.redact(text))
    await queries.save(tx, job)
    return [draft.id for draft in quoting]


async def _withdraw(call: Call, tx: Connection, job: GenerationState, passage_ids: list[int]) -> None:
    """Stop the batches that have these passages, and ask about others in their place."""
    job.warn("Passages that quoted a purged example were erased from the sources.")
    job.note_fault("EXAMPLE_PURGED", "Passages that quoted a purged example were erased.")
    shown = [batch for batch, passage in job.batch_passages.items() if passage.id in passage_ids]
    await sources.close_batches(call, tx, job, shown)
    await progress.send_batches(call, tx, job)
    if not job.open_batches:
        # Ending the job needs its dataset's lock, so that is left to the timer.
        job.deadline = datetime.now(UTC)


async def _texts_in_sources(
    tx: Connection, generation_id: UUID, dataset_id: UUID | None, quotations: Quotations
) -> list[str]:
    """The searchable form of each of the example's own texts that a passage has, however its lines are broken there."""
    forms = {text: form for text in quotations.texts if (form := evidence.sought(text))}
    present = await passages.found_among(tx, generation_id, forms.values())
    return [form for text, form in forms.items() if form in present and await quotations.are_in([text], [], dataset_id)]


async def _quoting(
    tx: Connection, generation_id: UUID, dataset_id: UUID | None, quotations: Quotations
) -> list[StoredDraft]:
    waiting = await queries.read_drafts(tx, generation_id)
    purged = {repeats.fingerprint_of(prompt): prompt for prompt in quotations.prompts} if waiting else {}
    quoting = []
    for draft in waiting:
        content = draft.content
        # A draft that differs only in case or punctuation stands for the purged prompt.
        prompt = purged.get(draft.fingerprint, content.prompt)
        values = scalars_of(list(used_fields(content).values()))
        strings = [prompt, *(v for v in values if isinstance(v, str)), *(file.filename for file in draft.files)]
        if await quotations.are_in(strings, [prompt], dataset_id):
            quoting.append(draft)
    return quoting
