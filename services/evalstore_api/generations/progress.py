"""Moves a generation on, under its locks: it asks for more drafts, waits, or saves them and ends."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from itertools import chain, count
from pathlib import PurePath
from uuid import UUID

from prometheus_client import Counter

from evalstore.errors import NameTaken, NotFound, TooLarge
from evalstore.models.datasets import CreateDataset
from evalstore.models.events import GenerationDrafted, GenerationFinished
from evalstore.models.examples import Source
from evalstore.models.generations import DropReason, GenerationStatus
from evalstore_api.core import jobs
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call
from evalstore_api.datasets import artifacts, records
from evalstore_api.datasets.locks import locked
from evalstore_api.datasets.queries import datasets
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.queries.revisions import ARTIFACT_COLUMNS
from evalstore_api.datasets.versions import Edits, checked_row
from evalstore_api.generations import drafts, repeats, schema_checks, sources
from evalstore_api.generations.queries import failures, fingerprints, passages
from evalstore_api.generations.queries import generations as queries
from evalstore_api.generations.queries.generations import BatchPassage, GenerationState, StoredDraft
from evalstore_runtime.messages.generations import DraftBatch

_MOST_FRUITLESS_BATCHES = 3
_MOST_LATE_EXAMPLES = 5000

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


def next_deadline(call: Call) -> datetime:
    """For a job that has just begun, or has just made progress."""
    return datetime.now(UTC) + timedelta(seconds=call.settings.dataset_gen_timeout)


def most_fruitless_batches(call: Call, job: GenerationState) -> int:
    """How many batches in a row may bring nothing new before the job stops asking."""
    # A few passages in a row may hold nothing to ask about, as in a table of contents.
    return _MOST_FRUITLESS_BATCHES * (call.settings.dataset_gen_parallel_batches if job.sources else 1)


async def advance(call: Call, tx: Connection, job: GenerationState, dataset: Dataset | None) -> None:
    """Call this under the locks whenever the job may have something to do."""
    overdue = datetime.now(UTC) >= job.deadline
    stalled = job.fruitless_batches >= most_fruitless_batches(call, job)
    may_ask = not (overdue or stalled)
    if may_ask:
        await send_batches(call, tx, job)
    if job.open_batches and job.drafted < job.requested and not overdue:
        return
    drafted = job.drafted
    if dataset:
        await _drop_late_repeats(call, tx, job, dataset)
        await _drop_late_violations(call, tx, job, dataset)
    if job.drafted < drafted and may_ask:
        await send_batches(call, tx, job)
        if job.open_batches:
            return

    # With no batch open, the job was waiting for nobody, and its last fault says why it is short.
    if overdue and job.drafted < job.requested and (job.open_batches or job.error_code != "EXAMPLE_PURGED"):
        _note_timeout(call, job)
    if job.review and job.drafted:
        await stop_drafting(call, tx, job, GenerationStatus.AWAITING_REVIEW, missing=job.requested - job.drafted)
    else:
        waiting = await drafts.with_free_keys(tx, job, dataset, await queries.read_drafts(tx, job.id))
        await save(call, tx, job, dataset, waiting, wanted=job.requested)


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
    job.status = status
    await sources.close_batches(call, tx, job, job.open_batches)
    call.services.database.after_commit(tx, call.services.generation_changed.notify)
    if status.has_ended:
        job.finished_at = datetime.now(UTC)
        await drafts.drop(call, tx, job.id)
        call.services.database.after_commit(tx, _ENDINGS.labels(status).inc)
    if job.sources:
        await sources.finish(tx, job)
    if job.like_run:
        await failures.delete(tx, job.id)
    kind = GenerationFinished if status.has_ended else GenerationDrafted
    await call.services.outbox.add_event(tx, kind(**vars(job), generation_id=job.id))


async def cancel_all(call: Call, tx: Connection, dataset_id: UUID) -> None:
    """For a locked dataset that is about to be deleted."""
    for job in await queries.lock_unended(tx, dataset_id):
        job.note_fault("DATASET_DELETED", "The dataset was deleted.")
        await stop_drafting(call, tx, job, GenerationStatus.CANCELLED, missing=job.requested)
        await queries.save(tx, job)
    await queries.dismiss_all(tx, dataset_id)


def note_repeats(job: GenerationState, reason: DropReason, count: int) -> None:
    if count:
        job.count_dropped(reason, count)
        job.note_fault(
            "GENERATION_NO_PROGRESS",
            f"{job.orchestrator.name} repeated prompts that are already there. Try another focus.",
        )


async def fitting(
    call: Call,
    tx: Connection,
    job: GenerationState,
    dataset: Dataset | None,
    drafts: Sequence[StoredDraft],
    held: int = 0,
) -> list[StoredDraft]:
    """The drafts that the dataset and its project have room for, beside `held` bytes of earlier drafts."""
    settings = call.settings
    free_bytes = settings.dataset_artifact_max_total_bytes - held - (dataset.artifact_bytes if dataset else 0)
    free_rows = settings.dataset_max_examples - (dataset.example_count if dataset else 0)
    has_files = any(draft.files for draft in drafts)
    in_project = await datasets.room_in_project(tx, job.project) if has_files else None
    kept: list[StoredDraft] = []
    for draft in drafts:
        if len(kept) >= free_rows:
            job.note_fault(TooLarge.code, "The dataset has reached EVAL_DATASET_MAX_EXAMPLES.")
        elif draft.file_bytes > max(free_bytes, 0):
            refusal = artifacts.quota_reached(needed=draft.file_bytes, available=free_bytes)
            job.note_fault(refusal.code, refusal.message)
        elif in_project is not None and draft.file_bytes > max(in_project - held, 0):
            too_much = artifacts.project_quota_reached(
                job.project, needed=draft.file_bytes, available=in_project - held
            )
            job.note_fault(too_much.code, too_much.message)
        else:
            kept.append(draft)
            free_bytes -= draft.file_bytes
            held += draft.file_bytes
    job.count_dropped(DropReason.NO_ROOM, len(drafts) - len(kept))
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
    if drafts := await fitting(call, tx, job, dataset, drafts):
        dataset = dataset or await _create_dataset(call, tx, job)
        source = Source(kind="generated", agent=job.orchestrator.name, generation_id=job.id).model_dump_json()
        edits = Edits(call, tx, dataset)
        for draft in drafts:
            added = edits.add(checked_row(draft.content, call.settings), source)
            for file in draft.files:
                await artifacts.link(call, tx, dataset.id, added.example_id, file)
            edits.revise(added, **{ARTIFACT_COLUMNS[file.role]: file.id for file in draft.files})
        saved = await edits.save(message or f"Generated by {job.orchestrator.name}")
        await passages.count_examples(tx, job.id, (draft.passage for draft in drafts), step=1)
        job.dataset_id, job.version, job.created = dataset.id, saved.version, len(drafts)
    if not drafts:
        status = GenerationStatus.FAILED
    else:
        status = GenerationStatus.SUCCEEDED if len(drafts) >= wanted else GenerationStatus.PARTIAL
    await stop_drafting(call, tx, job, status, missing=wanted - len(drafts))


async def send_batches(call: Call, tx: Connection, job: GenerationState) -> None:
    """Ask for the drafts that are neither there nor asked for, as far as the limit on calls at once allows."""
    settings = call.settings
    free, size = _most_open(call, job) - len(job.open_batches), settings.dataset_gen_batch_size
    if free <= 0 or job.unasked <= 0:
        return
    batches: Sequence[tuple[int | None, int]]
    if job.sources:
        batches = await sources.next_batches(tx, job, count=free, size=size)
    else:
        batches = [(None, min(size, job.unasked - asked)) for asked in range(0, job.unasked, size)[:free]]
    for passage_id, asked in batches:
        batch = job.batches_sent
        job.open_batches[batch] = asked
        if passage_id is not None:
            job.batch_passages[batch] = BatchPassage(passage_id, [])
        job.batches_sent += 1
        work = DraftBatch(generation_id=job.id, batch=batch, timeout=settings.dataset_gen_timeout)
        await call.services.outbox.add_work(tx, work)


async def slow_down(call: Call, tx: Connection, job: GenerationState) -> None:
    """Halve the calls at once, since one has timed out. The oldest are withdrawn, which have the least time left.

    A model that answers one call at a time would otherwise reach each call only as its wait ends, and finish none.
    """
    most_open = max(1, _most_open(call, job) // 2)
    job.held_back = call.settings.dataset_gen_parallel_batches - most_open
    await sources.close_batches(call, tx, job, sorted(job.open_batches)[:-most_open])


def _most_open(call: Call, job: GenerationState) -> int:
    return max(1, call.settings.dataset_gen_parallel_batches - job.held_back)


async def _drop_late_repeats(call: Call, tx: Connection, job: GenerationState, dataset: Dataset) -> None:
    """Someone else may have added a drafted prompt since its batch came in."""
    if dataset.version == job.checked_version:
        return
    waiting = await queries.read_drafts(tx, job.id)
    known = await repeats.already_in(tx, dataset.id, [draft.fingerprint for draft in waiting])
    new = repeats.new_among(waiting, known)
    late = await fingerprints.examples_since(tx, dataset.id, job.checked_version, limit=_MOST_LATE_EXAMPLES)
    kept = await repeats.without_near_duplicates(new, late)
    job.checked_version = dataset.version
    note_repeats(job, DropReason.REPEAT, len(waiting) - len(new))
    note_repeats(job, DropReason.NEAR_DUPLICATE, len(new) - len(kept))
    await drafts.take_back(call, tx, job, {d.fingerprint for d in waiting} - {d.fingerprint for d in kept})


async def _drop_late_violations(call: Call, tx: Connection, job: GenerationState, dataset: Dataset) -> None:
    """The schema may have changed since a batch came in."""
    waiting = await queries.read_drafts(tx, job.id) if dataset.schema else []
    kept = await schema_checks.passing(call, job, dataset, waiting)
    await drafts.take_back(call, tx, job, {d.fingerprint for d in waiting} - {d.fingerprint for d in kept})


def _note_timeout(call: Call, job: GenerationState) -> None:
    seconds = call.settings.dataset_gen_timeout
    if job.status is GenerationStatus.QUEUED:
        cause = f"No worker took the job within {seconds:g} s. Check that a worker and the broker are running."
    else:
        cause = (
            f"{job.orchestrator.name} gave no new example for {seconds:g} s. "
            "If it is only slow, raise EVAL_DATASET_GEN_TIMEOUT or lower EVAL_DATASET_GEN_BATCH_SIZE."
        )
        if job.error_message and job.error_code != "GENERATION_TIMEOUT":
            cause += f" Before that: {job.error_message}"
    job.note_fault("GENERATION_TIMEOUT", cause)


def _subject_of(job: GenerationState) -> str:
    if job.target:
        return job.target.name
    subject = job.focus or (PurePath(job.sources[0].filename).stem if job.sources else "Hard")
    return " ".join(subject.split())[:60]


async def _create_dataset(call: Call, tx: Connection, job: GenerationState) -> Dataset:
    subject = _subject_of(job)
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
