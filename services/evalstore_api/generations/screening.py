"""Decides which of a batch's drafts are kept, under the job's locks. Each that is not is counted under its reason."""

from collections.abc import Collection, Sequence
from uuid import UUID

from evalstore.checks import Case
from evalstore.errors import EvalstoreError
from evalstore.models.generations import DropReason
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call
from evalstore_api.datasets.queries import purges
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.versions import checked_row
from evalstore_api.generations import drafts, failures, progress, repeats, schema_checks, sources
from evalstore_api.generations.queries import generations as queries
from evalstore_api.generations.queries import passages
from evalstore_api.generations.queries.generations import GenerationState, StoredDraft


async def screen(
    call: Call,
    tx: Connection,
    job: GenerationState,
    dataset: Dataset | None,
    batch: int,
    candidates: list[StoredDraft],
    neighbours: Sequence[Case],
) -> list[StoredDraft]:
    """`neighbours` are the dataset's examples that are most like the candidates."""
    if not candidates:
        return []
    wanted = job.requested - job.drafted
    if passage := job.batch_passages.get(batch):
        candidates = await _with_evidence(call, tx, job, passage.id, candidates)
        # More than its share would take the place of another passage's.
        wanted = min(wanted, job.open_batches[batch])
    if job.like_dataset_id:
        candidates = await _without_copies(tx, job, job.like_dataset_id, candidates)

    known = await queries.draft_fingerprints(tx, job.id)
    if dataset:
        known |= await repeats.already_in(tx, dataset.id, [draft.fingerprint for draft in candidates])
        known |= await _purged_among(tx, dataset.id, candidates)
    new = repeats.new_among(candidates, known)
    progress.note_repeats(job, DropReason.REPEAT, len(candidates) - len(new))
    earlier = await queries.drafts_near(tx, job.id, repeats.sketches(new))
    distinct = await repeats.without_near_duplicates(new, [*neighbours, *map(repeats.case_of, earlier)])
    progress.note_repeats(job, DropReason.NEAR_DUPLICATE, len(new) - len(distinct))

    valid = await schema_checks.passing(call, job, dataset, distinct)
    fitting = await progress.fitting(call, tx, job, dataset, valid, held=job.file_bytes)
    job.count_dropped(DropReason.SURPLUS, len(fitting[wanted:]))
    return await drafts.with_free_keys(tx, job, dataset, fitting[:wanted], beside_waiting=True)


def note_refusal(job: GenerationState, refusal: EvalstoreError) -> None:
    job.count_dropped(DropReason.UNUSABLE, 1)
    job.warn(f"A draft was dropped. {refusal.message}")
    job.note_fault(refusal.code, f"A draft was refused: {refusal.message}")


async def _with_evidence(
    call: Call, tx: Connection, job: GenerationState, passage_id: int, candidates: list[StoredDraft]
) -> list[StoredDraft]:
    shown, kept = await passages.get(tx, job.id, passage_id), []
    for candidate in candidates:
        if (draft := await sources.with_evidence(tx, job, shown, candidate)) is None:
            job.count_dropped(DropReason.QUOTATION_NOT_FOUND, 1)
            job.note_fault(
                "GENERATION_QUOTATION_NOT_FOUND",
                f"{job.orchestrator.name} gave no quotation, or one that is not in the sources. "
                "A stronger model may help.",
            )
            continue
        try:
            checked_row(draft.content, call.settings)
        except EvalstoreError as refusal:
            note_refusal(job, refusal)
        else:
            kept.append(draft)
    return kept


async def _without_copies(
    tx: Connection, job: GenerationState, run_dataset_id: UUID, candidates: list[StoredDraft]
) -> list[StoredDraft]:
    purged = await _purged_among(tx, run_dataset_id, candidates)
    unpurged = [draft for draft in candidates if draft.fingerprint not in purged]
    kept = await repeats.without_copies(unpurged, await failures.prompts(tx, job.id), length=failures.PROMPT_LENGTH)
    progress.note_repeats(job, DropReason.COPY, len(candidates) - len(kept))
    return kept


async def _purged_among(tx: Connection, dataset_id: UUID, candidates: Collection[StoredDraft]) -> set[UUID]:
    """The orchestrator may have been shown a prompt before it was purged."""
    erased = await purges.prompts_among(tx, dataset_id, [draft.content.prompt for draft in candidates])
    return set(map(repeats.fingerprint_of, erased))
