"""Answers the workers about their trials, and chases the runs that are overdue."""

import contextlib
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from uuid import UUID

from evalstore.errors import ArtifactGone, Gone, NotFound
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.trials import TrialArtifact
from evalstore_api.core import jobs
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Services
from evalstore_api.datasets.queries import files
from evalstore_api.datasets.queries.revisions import ARTIFACT_COLUMNS
from evalstore_api.runs import dispatch, external, staged_copies, tasks
from evalstore_api.runs.queries import runs, slots
from evalstore_api.runs.state import RunState, Slot
from evalstore_runtime.amqp.rpc import Done, Handlers
from evalstore_runtime.messages.artifacts import Grant, StagedCopy
from evalstore_runtime.messages.trials import (
    Assignment,
    CheckTrials,
    GrantFile,
    NextTrials,
    ReportTrials,
    ReserveRequest,
    StageInput,
    StillWanted,
    UnstageInput,
    Wait,
)


@dataclass(frozen=True)
class RunRpc:
    services: Services

    def handlers(self) -> Handlers:
        return {
            ReportTrials: self.report,
            CheckTrials: self.check,
            ReserveRequest: self.reserve,
            GrantFile: self.grant_file,
            StageInput: self.stage_input,
            UnstageInput: self.unstage_input,
        }

    async def report(self, request: ReportTrials) -> NextTrials:
        # A run that is not found was deleted with its dataset.
        with contextlib.suppress(NotFound):
            async with self._locked(request.run_id) as (tx, job):
                working = await dispatch.take_reports(self.services, tx, job, request.trials)
                held = [
                    slot if (slot := working.get(report.slot)) and slot.delivery == report.delivery else None
                    for report in request.trials
                ]
                return NextTrials(answers=await self._assignments(tx, job, held))
        return NextTrials(answers=[None] * len(request.trials))

    async def _assignments(self, tx: Connection, job: RunState, held: list[Slot | None]) -> list[Assignment | None]:
        held = held[: tasks.fitting_one_reply(job, [slot.trial if slot else None for slot in held])]
        materials = await tasks.materials(tx, job, [slot.trial for slot in held if slot and slot.trial])

        def trial_in(slot: Slot | None) -> Assignment | None:
            if not (slot and slot.trial_id and slot.trial):
                return None
            if slot.starts > dispatch.MOST_STARTS:
                return tasks.refused(slot.trial_id, slot.trial, dispatch.LOST)
            return tasks.assignment(job, slot.trial_id, slot.trial, materials[slot.trial], self.services.settings)

        return list(map(trial_in, held))

    async def check(self, request: CheckTrials) -> StillWanted:
        async with self.services.database.connection() as connection:
            wanted = {slot.trial_id for slot in await slots.with_trials(connection, request.run_id, request.trials)}
        return StillWanted(answers=[trial in wanted for trial in request.trials])

    async def reserve(self, request: ReserveRequest) -> Wait:
        async with self.services.database.connection() as connection:
            gap = 60 / request.requests_per_minute
            seconds = await slots.reserve_request(connection, request.run_id, request.trial_id, request.agent, gap)
        return Wait(seconds=seconds)

    async def grant_file(self, request: GrantFile) -> Grant:
        async with self.services.database.connection() as connection:
            job = await runs.get(connection, request.run_id)
            object_id, _ = await _file_of(connection, job, request.trial_id, request.role)
        return await self.services.store.grant_download(object_id)

    async def stage_input(self, request: StageInput) -> StagedCopy:
        async with self._locked(request.run_id) as (tx, job):
            object_id, file = await _file_of(tx, job, request.trial_id, ArtifactRole.INPUT)
            copy_id = await staged_copies.record(self.services, tx, job.id, request.trial_id)
        try:
            namespace = self.services.settings.mesh_namespace
            return await self.services.store.stage_copy(object_id, file, copy_id=copy_id, namespace=namespace)
        finally:
            await staged_copies.recheck(self.services, copy_id)

    async def unstage_input(self, request: UnstageInput) -> Done:
        await self.services.store.destroy_copies({request.copy_id: self.services.settings.mesh_namespace})
        return Done()

    async def chase_overdue_forever(self) -> None:
        await jobs.watch_overdue(self.services, runs, self._chase_overdue)

    async def _chase_overdue(self, run_id: UUID) -> None:
        async with self._locked(run_id) as (tx, job):
            await external.end_if_abandoned(self.services, tx, job)
            await dispatch.chase_overdue(self.services, tx, job)

    def _locked(self, run_id: UUID) -> AbstractAsyncContextManager[tuple[Connection, RunState]]:
        """A run reads a fixed version, so it needs no lock on its dataset."""
        return jobs.locked(jobs.call_for(self.services, f"run {run_id}"), runs, run_id)


async def _file_of(
    connection: Connection, job: RunState, trial_id: UUID, role: ArtifactRole
) -> tuple[UUID, TrialArtifact]:
    due = [slot.trial for slot in await slots.with_trials(connection, job.id, [trial_id]) if slot.trial]
    material = next(iter((await tasks.materials(connection, job, due)).values()), None)
    if not material or not (file := material.input_file if role is ArtifactRole.INPUT else material.expected_file):
        raise Gone("The trial has ended.")
    if not file.available:
        raise ArtifactGone(
            f"{file.filename!r} (version {file.version}) was removed or replaced since the run began, "
            "and its bytes are destroyed. A release keeps its files."
        )
    if not (stored := await files.get(connection, getattr(material.revision, ARTIFACT_COLUMNS[role]))):
        raise Gone("The trial has ended.")
    return stored.object_id, file
