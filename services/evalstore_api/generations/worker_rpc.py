"""Answers the workers, and ends the jobs that are overdue."""

from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import UUID

from evalstore._internal import exact_json
from evalstore.checks import Case
from evalstore.errors import ArtifactServiceUnavailable, EvalstoreError, NotFound, Unavailable
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.datasets import MAX_DESCRIPTION_LENGTH
from evalstore.models.examples import NewExample, Tool
from evalstore.models.generations import GenerationStatus
from evalstore_api.core import jobs
from evalstore_api.core.database import Connection, DatasetBusy
from evalstore_api.core.ids import new_id
from evalstore_api.core.operation import Call, Services
from evalstore_api.core.validation import validate
from evalstore_api.datasets import uploads
from evalstore_api.datasets.queries import datasets, pending_objects
from evalstore_api.datasets.versions import checked_row
from evalstore_api.generations import drafts, failures, progress, repeats, screening, sources
from evalstore_api.generations.progress import locked_job
from evalstore_api.generations.queries import fingerprints, passages
from evalstore_api.generations.queries import generations as queries
from evalstore_api.generations.queries.generations import GenerationState, StoredDraft
from evalstore_runtime.amqp.rpc import Done, Handlers
from evalstore_runtime.messages.generations import (
    Assignment,
    BatchFailure,
    BatchStatus,
    BatchTask,
    CheckBatch,
    DraftUpload,
    StartBatch,
    StartDraftUpload,
    SubmitBatch,
    SubmittedDraft,
)

_SAMPLE_PROMPTS = 25
_SAMPLE_LENGTH = 200


@dataclass(frozen=True)
class GenerationRpc:
    services: Services

    def handlers(self) -> Handlers:
        return {
            StartBatch: self.start,
            CheckBatch: self.check,
            StartDraftUpload: self.start_upload,
            SubmitBatch: self.submit,
        }

    async def start(self, request: StartBatch) -> Assignment:
        async with self.services.database.connection() as connection:
            try:
                job = await queries.get(connection, request.generation_id)
                if request.batch not in job.open_batches:
                    return Assignment(task=None)
                task = await _task_of(connection, job, request.batch)
            except NotFound:  # The job is gone, as after a database restore, or its dataset was just deleted.
                return Assignment(task=None)
            if job.status is GenerationStatus.QUEUED:
                await queries.mark_running(connection, job.id)
            assigned = job.batch_passages.get(request.batch)
            passage = assigned and await passages.get(connection, job.id, assigned.id)
        call = self._call_for(job)
        if job.like_run and not task.failed_prompts:
            gone = "The examples that the run failed have been deleted or purged."
            failure = BatchFailure(code=NotFound.code, message=gone, final=True)
            await self.submit(SubmitBatch(generation_id=job.id, batch=request.batch, failure=failure))
            return Assignment(task=None)
        if assigned:
            try:
                handed = passage and await sources.hand_over(call, job, request.batch, passage)
            except ArtifactServiceUnavailable as outage:
                # The worker tries again. Should the job run out of time, its error then says why.
                async with jobs.locked(call, queries, job.id) as (_, current):
                    if current.status.is_drafting:
                        current.note_fault(outage.code, f"No passage could be sent to a worker. {outage.message}")
                raise
            if not handed:
                return Assignment(task=None)
            task = task.model_copy(update={"passage": handed})
        return Assignment(task=task, seconds_left=_seconds_left(job))

    async def check(self, request: CheckBatch) -> BatchStatus:
        _, job = await self._resume(request.generation_id)
        return BatchStatus(wanted=request.batch in job.open_batches, seconds_left=_seconds_left(job))

    async def start_upload(self, request: StartDraftUpload) -> DraftUpload:
        call, _ = await self._resume(request.generation_id)
        uploads.require_artifact_size(request.size, call.settings)
        intent = uploads.new_intent(
            call,
            filename=request.filename,
            declared_type="",
            size=request.size,
            content_hash=request.content_hash,
        )
        grant = await uploads.grant_for(call, intent)
        async with call.connection() as connection:
            await pending_objects.open_intent(call, connection, intent)
        return DraftUpload(upload_id=intent.id, grant=grant)

    async def submit(self, request: SubmitBatch) -> Done:
        call, job = await self._resume(request.generation_id)
        async with uploads.uploading(call) as staging:
            staging.callers += [
                held for d in request.drafts for held in (d.input_upload_id, d.expected_upload_id) if held
            ]
            if request.batch not in job.open_batches:
                return Done()
            candidates, refusals = [], []
            for draft in request.drafts:
                try:
                    candidates.append(await _admit(call, staging, draft))
                except Unavailable:
                    raise
                except EvalstoreError as refusal:
                    refusals.append(refusal)
            neighbours = await _neighbours(call, job.dataset_id, candidates) if job.dataset_id and candidates else []

            async with locked_job(call, job.id) as (tx, job, dataset):
                if request.batch in job.open_batches:
                    new = await screening.screen(call, tx, job, dataset, request.batch, candidates, neighbours)
                    await _end_batch(call, tx, job, request, new)
                    for cause in refusals:
                        screening.note_refusal(job, cause)
                    _take_labels(job, request)
                    await progress.advance(call, tx, job, dataset)
        return Done()

    async def end_overdue_forever(self) -> None:
        await jobs.watch_overdue(self.services, queries, self._end_overdue)

    async def _end_overdue(self, generation_id: UUID) -> None:
        call, _ = await self._resume(generation_id)
        async with locked_job(call, generation_id) as (tx, job, dataset):
            # A batch may have moved the deadline on since the job was listed.
            if job.status.is_drafting and _seconds_left(job) <= 0:
                await progress.advance(call, tx, job, dataset)

    async def _resume(self, generation_id: UUID) -> tuple[Call, GenerationState]:
        async with self.services.database.connection() as connection:
            job = await queries.get(connection, generation_id)
        return self._call_for(job), job

    def _call_for(self, job: GenerationState) -> Call:
        """The job acts in the name of whoever started it."""
        return jobs.call_for(self.services, f"generation {job.id}", job.created_by, job.project)


def _seconds_left(job: GenerationState) -> float:
    return (job.deadline - datetime.now(UTC)).total_seconds()


async def _task_of(connection: Connection, job: GenerationState, batch: int) -> BatchTask:
    passage = job.batch_passages.get(batch)
    sample = {"count": _SAMPLE_PROMPTS, "length": _SAMPLE_LENGTH}
    existing = await queries.latest_prompts(connection, job.id, passage.id if passage else None, **sample)
    failed: list[str] = []
    tools: list[Tool] = []
    if job.like_run:
        # Beside the failures, the prompts that the agent got right would blur what the drafts are to be like.
        failed = failures.share_of(await failures.prompts(connection, job.id), batch)
    elif job.dataset_id:
        prompts, tools = await queries.sample_examples(connection, job.dataset_id, **sample)
        existing += prompts
    return BatchTask(
        **vars(job),
        count=job.open_batches[batch],
        existing_prompts=list(dict.fromkeys(existing)),
        whole_job=job.open_batches[batch] == job.requested,
        failed_prompts=failed,
        dataset_schema=(await datasets.get(connection, job.dataset_id)).schema if job.dataset_id else None,
        tools=[] if job.target and job.target.tools else tools,
    )


async def _neighbours(call: Call, dataset_id: UUID, candidates: list[StoredDraft]) -> list[Case]:
    """The dataset's examples that are most like the candidates. It is not locked yet, since this can be slow."""
    slot = call.services.semaphores.slot(
        ("fingerprints", dataset_id), seconds=call.settings.lock_timeout, busy=DatasetBusy, at_once=1
    )
    async with slot, call.transaction() as tx:
        await repeats.catch_up(tx, dataset_id)
    async with call.connection() as connection:
        return await fingerprints.examples_near(connection, dataset_id, repeats.sketches(candidates))


async def _admit(call: Call, staging: uploads.Uploads, draft: SubmittedDraft) -> StoredDraft:
    content = validate(NewExample, exact_json.loads(draft.content), call.settings)
    checked_row(content, call.settings)
    upload_ids = {ArtifactRole.INPUT: draft.input_upload_id, ArtifactRole.EXPECTED: draft.expected_upload_id}
    files = [
        await uploads.admit(call, await staging.resume(upload_id), role)
        for role, upload_id in upload_ids.items()
        if upload_id
    ]
    return StoredDraft(new_id(), repeats.fingerprint_of(content.prompt), content, files)


def _take_labels(job: GenerationState, request: SubmitBatch) -> None:
    """The first name and description that the orchestrator proposes, where the user gave none."""
    name, description = ((text or "").replace("\0", "") for text in (request.name, request.description))
    job.name = job.name or " ".join(name.split()) or None
    job.description = job.description or description[:MAX_DESCRIPTION_LENGTH] or None


async def _end_batch(
    call: Call, tx: Connection, job: GenerationState, request: SubmitBatch, new: list[StoredDraft]
) -> None:
    await drafts.add(tx, job, new)
    for reason, count in request.dropped.items():
        job.count_dropped(reason, count)
    for warning in request.warnings:
        job.warn(warning)

    failure = request.failure
    if failure:
        job.note_fault(failure.code, failure.message.replace("\0", ""))
    if new:
        job.fruitless_batches, job.deadline = 0, progress.next_deadline(call)
    passage = job.batch_passages.get(request.batch)
    await sources.close_batches(call, tx, job, [request.batch])
    if failure and failure.is_timeout:
        await progress.slow_down(call, tx, job)
        return
    if new and request.was_quick:
        job.held_back = max(job.held_back - 1, 0)
    job.fruitless_batches += not new
    if failure and failure.final:
        job.fruitless_batches = progress.most_fruitless_batches(call, job)
    if passage:
        was_fruitful = any(draft.passage == passage.id for draft in new)
        await passages.note_batch(tx, job.id, passage.id, was_fruitful=was_fruitful)
