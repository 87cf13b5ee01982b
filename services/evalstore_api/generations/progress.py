"""Moves a generation on, under its locks: it asks for more drafts, waits, or saves them and ends."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime
from itertools import chain, count
from uuid import UUID

from prometheus_client import Counter

from evalstore.errors import NameTaken, NotFound, TooLarge
from evalstore.models.datasets import CreateDataset
from evalstore.models.events import GenerationDrafted, GenerationFinished
from evalstore.models.examples import Source
from evalstore.models.generations import GenerationStatus
from evalstore_api.core import jobs
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call
from evalstore_api.datasets import artifacts, records
from evalstore_api.datasets.locks import locked
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.queries.revisions import ARTIFACT_COLUMNS
from evalstore_api.datasets.versions import Edits, checked_row
from evalstore_api.generations import drafts, queries
from evalstore_api.generations.queries import GenerationState, StoredDraft
from evalstore_runtime.messages.generations import DraftBatch

MOST_FRUITLESS_BATCHES = 3
"""How many batches in a row may bring nothing new before the job stops asking."""

_ENDINGS = Counter("evalstore_generations", "Generations that ended.", ["status"])


@asynccontextmanager
async def locked_job(
    call: Call, generation_id: UUID, if_version: int | None = None
) -> AsyncIterator[tuple[Connection, GenerationState, Dataset | None]]:
    """Locks the job's dataset, if it has one, and then the job. Changes to the job are saved at the end."""
    async with call.connection() as connection:
        dataset_id = (await queries.get(connection, generation_id)).dataset_id
    async with AsyncExitStack() as stack:
        tx = dataset = None
        if dataset_id:
            with suppress(NotFound):  # Its deletion has then ended the job.
                tx, dataset = await stack.enter_async_context(locked(call, dataset_id, if_version))
        async with jobs.locked(call, queries, generation_id, within=tx) as (tx, job):
            yield tx, job, dataset


async def advance(
    call: Call, tx: Connection, job: GenerationState, dataset: Dataset | None, *, overdue: bool = False
) -> None:
    """Call this under the locks whenever the job may have something to do."""
    overdue = overdue or datetime.now(UTC) >= job.deadline
    stalled = job.fruitless_batches >= MOST_FRUITLESS_BATCHES
    may_end = overdue or (stalled and not job.open_batches)
    if dataset and (may_end or job.drafted == job.requested):
        await _drop_late_repeats(call, tx, job, dataset)
    if job.drafted < job.requested and not may_end:
        if not stalled:
            await _send_batches(call, tx, job)
        return

    if overdue and job.drafted < job.requested:
        _note_timeout(job)
    if job.review and job.drafted:
        await stop_drafting(call, tx, job, GenerationStatus.AWAITING_REVIEW, missing=job.requested - job.drafted)
    else:
        await save(call, tx, job, dataset, await queries.read_drafts(tx, job.id), wanted=job.requested)


async def stop_drafting(
    call: Call, tx: Connection, job: GenerationState, status: GenerationStatus, *, missing: int = 0
) -> None:
    """Every job stops drafting here, in a state that says what happened. Any later batch is ignored."""
    if not missing:
        job.error_code = job.error_message = None
    elif job.status.is_drafting:
        cause = job.error_message or f"{job.orchestrator.name} drafted no more."
        job.note_fault(
            job.error_code or "GENERATION_NO_PROGRESS",
            f"{missing:,} of {job.requested:,} examples are missing. {cause}",
        )
    job.status, job.open_batches = status, {}
    call.services.database.after_commit(tx, call.services.generation_changed.notify)
    if status.has_ended:
        job.finished_at = datetime.now(UTC)
        await drafts.drop(call, tx, job.id)
        call.services.database.after_commit(tx, _ENDINGS.labels(status).inc)
    kind = GenerationFinished if status.has_ended else GenerationDrafted
    await call.services.outbox.add_event(tx, kind(**vars(job), generation_id=job.id))


async def cancel_all(call: Call, tx: Connection, dataset_id: UUID) -> None:
    """For a locked dataset that is about to be deleted."""
    for job in await queries.lock_unended(tx, dataset_id):
        job.note_fault("DATASET_DELETED", "The dataset was deleted.")
        await stop_drafting(call, tx, job, GenerationStatus.CANCELLED, missing=job.requested)
        await queries.save(tx, job)


def note_repeats(job: GenerationState) -> None:
    job.note_fault(
        "GENERATION_NO_PROGRESS",
        f"{job.orchestrator.name} repeated prompts that are already there. Try another focus.",
    )


def fitting(
    call: Call, job: GenerationState, dataset: Dataset | None, drafts: Sequence[StoredDraft], held: int = 0
) -> list[StoredDraft]:
    """The drafts that the dataset has room for, beside `held` bytes of earlier drafts."""
    settings = call.settings
    free_bytes = settings.dataset_artifact_max_total_bytes - held - (dataset.artifact_bytes if dataset else 0)
    free_rows = settings.dataset_max_examples - (dataset.example_count if dataset else 0)
    kept: list[StoredDraft] = []
    for draft in drafts:
        if len(kept) >= free_rows:
            job.note_fault(TooLarge.code, "The dataset has reached EVAL_DATASET_MAX_EXAMPLES.")
        elif draft.file_bytes > max(free_bytes, 0):
            refusal = artifacts.quota_reached(needed=draft.file_bytes, available=free_bytes)
            job.note_fault(refusal.code, refusal.message)
        else:
            kept.append(draft)
            free_bytes -= draft.file_bytes
    return kept


async def save(
    call: Call,
    tx: Connection,
    job: GenerationState,
    dataset: Dataset | None,
    drafts: Sequence[StoredDraft],
    *,
    wanted: int,
    message: str | None = None,
) -> None:
    """Save the drafts as one version, which ends the job. With none to save, it fails and leaves no empty dataset."""
    if drafts := fitting(call, job, dataset, drafts):
        dataset = dataset or await _create_dataset(call, tx, job)
        source = Source(kind="generated", agent=job.orchestrator.name, generation_id=job.id).model_dump_json()
        edits = Edits(call, tx, dataset)
        for draft in drafts:
            added = edits.add(checked_row(draft.content, call.settings), source)
            for file in draft.files:
                await artifacts.link(call, tx, dataset.id, added.example_id, file)
            edits.revise(added, **{ARTIFACT_COLUMNS[file.role]: file.id for file in draft.files})
        await edits.save(message or f"Generated by {job.orchestrator.name}")
        job.dataset_id, job.created = dataset.id, len(drafts)
    if not drafts:
        status = GenerationStatus.FAILED
    else:
        status = GenerationStatus.SUCCEEDED if len(drafts) >= wanted else GenerationStatus.PARTIAL
    await stop_drafting(call, tx, job, status, missing=wanted - len(drafts))


async def _send_batches(call: Call, tx: Connection, job: GenerationState) -> None:
    settings = call.settings
    while len(job.open_batches) < settings.dataset_gen_parallel_batches:
        unasked = job.requested - job.drafted - sum(job.open_batches.values())
        if unasked <= 0:
            return
        batch = job.batches_sent
        job.open_batches[batch] = min(unasked, settings.dataset_gen_batch_size)
        job.batches_sent += 1
        await call.services.outbox.add_work(tx, DraftBatch(generation_id=job.id, batch=batch, deadline=job.deadline))


async def _drop_late_repeats(call: Call, tx: Connection, job: GenerationState, dataset: Dataset) -> None:
    """Someone else may have added a drafted prompt since its batch came in."""
    if repeated := await drafts.already_in(tx, dataset.id, await queries.draft_fingerprints(tx, job.id)):
        files = await drafts.drop(call, tx, job.id, only=list(repeated))
        job.drafted -= len(repeated)
        job.file_bytes -= sum(file.size for file in files)
        note_repeats(job)


def _note_timeout(job: GenerationState) -> None:
    seconds = (job.deadline - job.created_at).total_seconds()
    if job.status is GenerationStatus.QUEUED:
        cause = f"No worker took the job within {seconds:g} s. Check that a worker and the broker are running."
    else:
        cause = (
            f"{job.orchestrator.name} did not finish within {seconds:g} s. "
            "Ask for fewer examples, or raise EVAL_DATASET_GEN_TIMEOUT."
        )
        if job.error_message and job.error_code != "GENERATION_TIMEOUT":
            cause += f" Before that: {job.error_message}"
    job.note_fault("GENERATION_TIMEOUT", cause)


async def _create_dataset(call: Call, tx: Connection, job: GenerationState) -> Dataset:
    subject = job.target.name if job.target else " ".join((job.focus or "").split())[:60]
    name = job.name or f"{subject} examples"
    suffixes = chain([""], (f" ({number})" for number in count(2)))
    while True:
        suffix = next(suffixes)
        request = CreateDataset(
            name=name[: call.settings.name_max_length - len(suffix)] + suffix, description=job.description
        )
        with suppress(NameTaken):
            if dataset := await records.create(call, tx, request):
                return dataset
