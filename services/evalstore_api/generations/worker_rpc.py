"""Answers the workers, and ends the jobs that are overdue."""

from dataclasses import dataclass
from uuid import UUID

from evalstore.errors import EvalstoreError, NotFound, Unavailable
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.datasets import MAX_DESCRIPTION_LENGTH
from evalstore.models.examples import NewExample
from evalstore.models.generations import GenerationStatus
from evalstore_api.core import jobs
from evalstore_api.core.database import Connection, DatasetBusy
from evalstore_api.core.ids import new_id
from evalstore_api.core.operation import Call, Services
from evalstore_api.core.validation import validate
from evalstore_api.datasets import uploads
from evalstore_api.datasets.queries import datasets, pending_objects, purges
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.versions import checked_row
from evalstore_api.generations import drafts, progress, queries, schema_checks
from evalstore_api.generations.progress import locked_job
from evalstore_api.generations.queries import GenerationState, StoredDraft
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
            except NotFound:  # As after a database restore.
                return Assignment(task=None)
            if request.batch not in job.open_batches:
                return Assignment(task=None)
            if job.status is GenerationStatus.QUEUED:
                await queries.mark_running(connection, job.id)
            sample = await queries.sample_prompts(connection, job, count=_SAMPLE_PROMPTS, length=_SAMPLE_LENGTH)
            schema = (await datasets.get(connection, job.dataset_id)).schema if job.dataset_id else None
        count = job.open_batches[request.batch]
        task = BatchTask(
            **vars(job), count=count, existing_prompts=sample, whole_job=count == job.requested, dataset_schema=schema
        )
        return Assignment(task=task)

    async def check(self, request: CheckBatch) -> BatchStatus:
        _, job = await self._resume(request.generation_id)
        return BatchStatus(wanted=request.batch in job.open_batches)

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
            candidates, failure = [], request.failure
            for draft in request.drafts:
                try:
                    candidates.append(await _admit(call, staging, draft))
                except Unavailable:
                    raise
                except EvalstoreError as refusal:
                    failure = BatchFailure(code=refusal.code, message=f"A draft was refused: {refusal.message}")
            if job.dataset_id and candidates:
                slot = self.services.semaphores.slot(
                    ("fingerprints", job.dataset_id), seconds=call.settings.lock_timeout, busy=DatasetBusy, at_once=1
                )
                async with slot, call.transaction() as tx:
                    await drafts.catch_up(tx, job.dataset_id)

            async with locked_job(call, job.id) as (tx, job, dataset):
                if job.open_batches.pop(request.batch, None) is not None:
                    await _take(call, tx, job, dataset, candidates, failure)
                    _take_labels(job, request)
                    await progress.advance(call, tx, job, dataset)
        return Done()

    async def end_overdue_forever(self) -> None:
        await jobs.watch_overdue(self.services, queries, self._end_overdue)

    async def _end_overdue(self, generation_id: UUID) -> None:
        call, _ = await self._resume(generation_id)
        async with locked_job(call, generation_id) as (tx, job, dataset):
            if job.status.is_drafting:
                await progress.advance(call, tx, job, dataset, overdue=True)

    async def _resume(self, generation_id: UUID) -> tuple[Call, GenerationState]:
        """The job acts in the name of whoever started it."""
        async with self.services.database.connection() as connection:
            job = await queries.get(connection, generation_id)
        return jobs.call_for(self.services, f"generation {job.id}", job.created_by, job.project), job


async def _admit(call: Call, staging: uploads.Uploads, draft: SubmittedDraft) -> StoredDraft:
    content = validate(NewExample, draft.model_dump(include={"prompt", "expected_response", "tags"}), call.settings)
    checked_row(content, call.settings)
    upload_ids = {ArtifactRole.INPUT: draft.input_upload_id, ArtifactRole.EXPECTED: draft.expected_upload_id}
    files = [
        await uploads.admit(call, await staging.resume(upload_id), role)
        for role, upload_id in upload_ids.items()
        if upload_id
    ]
    return StoredDraft(new_id(), drafts.fingerprint_of(content.prompt), content, files)


def _take_labels(job: GenerationState, request: SubmitBatch) -> None:
    """The first name and description that the orchestrator proposes, where the user gave none."""
    name, description = ((text or "").replace("\0", "") for text in (request.name, request.description))
    job.name = job.name or " ".join(name.split()) or None
    job.description = job.description or description[:MAX_DESCRIPTION_LENGTH] or None


async def _take(
    call: Call,
    tx: Connection,
    job: GenerationState,
    dataset: Dataset | None,
    candidates: list[StoredDraft],
    failure: BatchFailure | None,
) -> None:
    """Keep the candidates that are new, up to the number requested."""
    known = await queries.draft_fingerprints(tx, job.id)
    if dataset and candidates:
        known |= await drafts.already_in(tx, dataset.id, [draft.fingerprint for draft in candidates])
        # The orchestrator may have been shown a prompt before it was purged.
        erased = await purges.prompts_among(tx, dataset.id, [draft.content.prompt for draft in candidates])
        known |= set(map(drafts.fingerprint_of, erased))
    new = drafts.new_among(candidates, known)
    if len(new) < len(candidates):
        progress.note_repeats(job)
    new = await schema_checks.passing(call, job, dataset, new)
    new = progress.fitting(call, job, dataset, new, held=job.file_bytes)[: job.requested - job.drafted]
    await drafts.add(tx, job.id, new)
    job.drafted += len(new)
    job.file_bytes += sum(draft.file_bytes for draft in new)

    job.fruitless_batches = 0 if new else job.fruitless_batches + 1
    if failure:
        job.note_fault(failure.code, failure.message.replace("\0", ""))
        if failure.final:
            job.fruitless_batches = progress.MOST_FRUITLESS_BATCHES
