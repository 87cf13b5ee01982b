"""Starting, reading, cancelling and dismissing generations, and reviewing their drafts."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from functools import partial
from uuid import UUID

from evalstore.errors import AgentNotFound, Conflict, NotFound, TooLarge, error_from_json
from evalstore.models.base import Page, PageMeta
from evalstore.models.generations import (
    AcceptDrafts,
    Draft,
    DropReason,
    GenerateDataset,
    GenerateExamples,
    Generation,
    GenerationRequest,
    GenerationStatus,
    GetDraftFile,
    GetGeneration,
    ListDrafts,
    ListGenerations,
    SourceReport,
)
from evalstore.models.tokens import Role
from evalstore_api.agents import queries as agents
from evalstore_api.core import jobs
from evalstore_api.core.database import Connection
from evalstore_api.core.ids import new_id
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.paging import page_of_known, window_of
from evalstore_api.core.replies import Encoded, FileReply
from evalstore_api.core.validation import invalid, require_short
from evalstore_api.datasets import uploads
from evalstore_api.datasets.artifacts import read_artifact
from evalstore_api.datasets.locks import locked
from evalstore_api.datasets.queries import datasets
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.versions import Counts, require_room
from evalstore_api.generations import drafts, failures, progress, repeats, schema_checks, sources
from evalstore_api.generations.documents import Document
from evalstore_api.generations.progress import locked_job
from evalstore_api.generations.queries import generations as queries
from evalstore_api.generations.queries.generations import GenerationState, StoredDraft

_NOT_IN_REVIEW = {
    GenerationStatus.QUEUED: "The generation has not begun",
    GenerationStatus.RUNNING: "The generation is still drafting",
    GenerationStatus.SUCCEEDED: "The generation's examples have been saved already",
    GenerationStatus.PARTIAL: "The generation's examples have been saved already",
    GenerationStatus.FAILED: "The generation failed",
    GenerationStatus.CANCELLED: "The generation was cancelled",
}


async def _replay_start(call: Call, request: GenerateDataset, record: str) -> Generation:
    begun = Generation.model_validate_json(record)
    return await _read(call, begun.id, wait=True) if request.wait else begun


@operation(
    "datasets.generate",
    "POST /datasets/generate",
    role=Role.EDITOR,
    status=202,
    replay=_replay_start,
    slow=True,
)
async def generate_dataset(call: Call, request: GenerateDataset) -> Generation:
    """Have the orchestrator draft a new dataset. It appears when its examples are saved."""
    return await start_generation.run(call, GenerateExamples(**dict(request)))


@operation(
    "generations.start",
    "POST /datasets/{dataset_id}/examples/generate",
    role=Role.EDITOR,
    status=202,
    replay=_replay_start,
    slow=True,
)
async def start_generation(call: Call, request: GenerateExamples) -> Generation:
    """Have the orchestrator draft more examples, without repeating those that are there."""
    if request.num_examples > (most := call.settings.generation_max_examples):
        raise invalid("numExamples", f"is {request.num_examples:,}, and EVAL_GENERATION_MAX_EXAMPLES is {most:,}")
    require_short("name", request.name, call.settings)
    async with AsyncExitStack() as stack:
        staging = await stack.enter_async_context(uploads.uploading(call))
        documents = await sources.read(call, staging, request.sources)
        dataset = None
        if request.dataset_id:
            # Locked so that a concurrent delete cannot orphan the job.
            tx, dataset = await stack.enter_async_context(locked(call, request.dataset_id, request.if_version))
            require_room(call, dataset, Counts(added=request.num_examples))
        else:
            tx = await stack.enter_async_context(call.transaction())
            if request.name:
                await datasets.claim_name(tx, call.project, request.name)
        job = await _new_job(call, tx, request)
        if request.retry_of:
            await queries.dismiss(tx, call.project, request.retry_of)
        job.checked_version = dataset.version if dataset else 0
        await _store_inputs(tx, job, documents)
        await progress.advance(call, tx, job, dataset)
        await queries.save(tx, job)
        await call.remember(tx, job.describe())
    return await _read(call, job.id, wait=True) if request.wait else job.describe()


@operation("generations.list", "GET /generations", role=Role.READER)
async def list_generations(call: Call, request: ListGenerations) -> Page[Generation]:
    """List generations, latest first."""
    window = window_of(request, UUID)
    async with call.connection() as connection:
        jobs, count = await queries.page(
            connection, call.project, request.dataset_id, window, only_pending=request.pending
        )
    return window.page([job.describe() for job in jobs], count, lambda generation: generation.id)


@operation("generations.get", "GET /generations/{generation_id}", role=Role.READER, slow=True)
async def get_generation(call: Call, request: GetGeneration) -> Generation:
    """Read a generation's state and progress."""
    return await _read(call, request.generation_id, wait=request.wait)


@operation("generations.drafts", "GET /generations/{generation_id}/drafts", role=Role.READER)
async def list_drafts(call: Call, request: ListDrafts) -> Encoded[Page[Draft]]:
    """List the drafts that are waiting. Once the generation has ended there are none."""
    window = window_of(request, UUID)
    async with call.connection() as connection:
        job = await queries.get(connection, request.generation_id)
        sizes = await queries.draft_sizes(connection, job.id, window)
        ids, count = list(sizes)[: window.size], 0 if job.status.has_ended else job.drafted
        meta = PageMeta(pagination=window.pagination(count, len(ids), ids[-1] if len(sizes) > len(ids) else None))
        describe = partial(drafts.described, job.id)
        return await page_of_known(call.services.database, connection, ids, list(sizes.values()), describe, meta)


@operation("generations.download", "GET /generations/{generation_id}/drafts/{draft_id}/{role}", role=Role.READER)
async def download_draft_file(call: Call, request: GetDraftFile) -> FileReply:
    """Download a waiting draft's file."""
    async with call.connection() as connection:
        waiting = await drafts.starting_at(connection, request.generation_id, request.draft_id, 1)
    for file in (file for draft in waiting if draft.id == request.draft_id for file in draft.files):
        if file.role is request.role:
            return FileReply(file.filename, file.mime_type, read_artifact(call, file.id), {})
    raise NotFound(f"No waiting draft with the id {request.draft_id} has an {request.role}.")


@operation("generations.cancel", "POST /generations/{generation_id}/cancel", role=Role.EDITOR)
async def cancel_generation(call: Call, request: GenerationRequest) -> Generation:
    """Stop a generation and drop its drafts. One that has already ended stays as it is."""
    job = await jobs.cancel(
        call,
        locked_job(call, request.generation_id),
        stop=lambda tx, job: progress.stop_drafting(call, tx, job, GenerationStatus.CANCELLED),
        record=GenerationState.describe,
    )
    return job.describe()


@operation("generations.dismiss", "POST /generations/{generation_id}/dismiss", role=Role.EDITOR)
async def dismiss_generation(call: Call, request: GenerationRequest) -> Generation:
    """Put aside a generation that fell short, so that it is no longer pending. Any other stays as it is."""
    async with call.transaction() as tx:
        generation = (await queries.dismiss(tx, call.project, request.generation_id)).describe()
        await call.remember(tx, generation)
    return generation


@operation("generations.accept", "POST /generations/{generation_id}/accept", role=Role.EDITOR)
async def accept_drafts(call: Call, request: AcceptDrafts) -> Generation:
    """Save the drafts of a generation that awaits review, with any edits. An empty list rejects them all."""
    async with locked_job(call, request.generation_id, request.if_version) as (tx, job, dataset):
        if job.status is not GenerationStatus.AWAITING_REVIEW:
            raise Conflict(f"{_NOT_IN_REVIEW[job.status]}, so it has no drafts to review.")
        accepted = await drafts.with_free_keys(tx, job, dataset, await queries.read_drafts(tx, job.id))
        if request.examples is not None:
            accepted = await drafts.chosen(tx, dataset, accepted, request.examples)
        if accepted:
            await _save_accepted(call, tx, job, dataset, accepted, request.message)
        else:
            await progress.stop_drafting(call, tx, job, GenerationStatus.CANCELLED)
        await call.remember(tx, job.describe())
    return job.describe()


async def _new_job(call: Call, tx: Connection, request: GenerateExamples) -> GenerationState:
    name = call.settings.dataset_gen_agent
    orchestrator = await agents.find(tx, call.project, name)
    if orchestrator is None:
        raise AgentNotFound(
            f"Generation needs an orchestrator agent named {name!r}, and none is registered. An admin can add one "
            f"with `evalstore agents add {name} --url URL` or PUT /agents/{name}, or name another in "
            "EVAL_DATASET_GEN_AGENT."
        )
    # Any mesh service can announce the default name, and would then be sent prompts that nobody chose to show it.
    if orchestrator.discovered and "dataset_gen_agent" not in call.settings.model_fields_set:
        raise AgentNotFound(
            f"An agent on the mesh calls itself {name!r}, but nobody has chosen it to draft examples. An admin can "
            f"confirm it with `evalstore agents add {name} --protocol mesh`, or set EVAL_DATASET_GEN_AGENT={name}."
        )
    target = None
    if request.target_agent:
        way_out = "Or describe what to test in focus, without a targetAgent."
        target = await agents.require(tx, call.project, request.target_agent, other_way_out=way_out)
    return GenerationState(
        id=new_id(),
        project=call.project,
        status=GenerationStatus.QUEUED,
        dataset_id=request.dataset_id,
        requested=request.num_examples,
        review=request.review,
        focus=request.focus,
        orchestrator=orchestrator,
        target=target,
        name=request.name,
        description=None,
        created_by=call.caller.name,
        created_at=datetime.now(UTC),
        deadline=progress.next_deadline(call),
        open_batches={},
        like_run=request.like,
    )


async def _store_inputs(tx: Connection, job: GenerationState, documents: Sequence[Document]) -> None:
    """Store the passages and the failed examples that the job's batches will be given."""
    if not (documents or job.like_run):
        return
    await queries.save(tx, job)  # Their rows refer to the job's.
    if job.like_run:
        run = await failures.run_of(tx, job.project, job.like_run)
        await failures.record(tx, job.id, run, job.like_run.evaluator)
        job.like_dataset_id = run.dataset_id
    for document in documents:
        job.sources.append(SourceReport(filename=document.filename, passages=len(document.passages)))
        if document.warning:
            job.warn(document.warning)
    await sources.store(tx, job, documents)


async def _read(call: Call, generation_id: UUID, *, wait: bool) -> Generation:
    wakeup = call.services.generation_changed
    job = await jobs.read(
        call.services, queries, generation_id, wakeup, until=lambda job: not (wait and job.status.is_drafting)
    )
    return job.describe()


async def _save_accepted(
    call: Call,
    tx: Connection,
    job: GenerationState,
    dataset: Dataset | None,
    accepted: Sequence[StoredDraft],
    message: str | None,
) -> None:
    # Refused as a whole, so that the drafts still wait once the person has made room.
    if len(await progress.fitting(call, tx, job, dataset, accepted)) < len(accepted):
        raise error_from_json(TooLarge.status, {"code": job.error_code, "message": job.error_message})
    await schema_checks.require_passing(call, dataset, accepted)
    known = await repeats.already_in(tx, dataset.id, [draft.fingerprint for draft in accepted]) if dataset else set()
    new = repeats.new_among(accepted, known)
    if skipped := len(accepted) - len(new):
        job.count_dropped(DropReason.REPEAT, skipped)
        job.note_fault(
            "GENERATION_NO_PROGRESS",
            f"The dataset gained the prompts of {skipped:,} of the accepted drafts while they waited.",
        )
    # Rejecting a draft is no shortfall, but too few drafts to choose from is.
    wanted = len(accepted) + job.requested - job.drafted
    await progress.save(call, tx, job, dataset, new, wanted=wanted, message=message)
    # Whoever accepts the drafts is told of any shortfall there and then.
    job.dismissed = job.status.fell_short
