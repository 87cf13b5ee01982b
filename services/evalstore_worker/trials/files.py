"""A trial's files: their bytes from S3, or a copy that the agent fetches itself."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import NoReturn

import httpx

from evalstore.errors import ArtifactGone, ArtifactServiceUnavailable, EvalstoreError
from evalstore.models.artifacts import ArtifactRole
from evalstore_runtime.broker import BrokerError
from evalstore_runtime.messages.artifacts import Grant, StagedCopy
from evalstore_runtime.messages.trials import GrantFile, InputFile, RunTrial, StageInput, UnstageInput
from evalstore_worker.agents.interface import File
from evalstore_worker.trials.api import TrialApi
from evalstore_worker.waiting import Result, in_seconds, outlasting_outages

_OUTAGE_SECONDS = 30
_STALL_SECONDS = 15


@dataclass(frozen=True)
class TrialFiles:
    """A file that cannot be had raises an EvalstoreError, with which the trial fails."""

    work: RunTrial
    api: TrialApi
    http: httpx.AsyncClient

    async def read(self, role: ArtifactRole) -> bytes:
        async def download() -> bytes:
            grant = await self._grant(role)
            try:
                response = await self.http.get(grant.url, timeout=_STALL_SECONDS)
            except httpx.RequestError as error:
                raise _unavailable(type(error).__name__) from None
            if response.status_code == 404:
                await self._explain_absence(role)
            if not response.is_success:
                raise _unavailable(f"HTTP {response.status_code}")
            return response.content

        return await _patiently(download)

    @asynccontextmanager
    async def delivering(self, file: InputFile | None) -> AsyncIterator[File | None]:
        if file is None:
            yield None
        elif file.delivery == "inline":
            yield File(file.filename, file.mime_type, await self.read(ArtifactRole.INPUT))
        else:
            copy = await _patiently(self._stage_input)
            yield File(file.filename, file.mime_type, copy)
            # Only for promptness: the API has the copy destroyed however the trial ends.
            with contextlib.suppress(BrokerError, EvalstoreError):
                await self.api.call_once(UnstageInput(run_id=self.work.run_id, copy_id=copy.id))

    async def _grant(self, role: ArtifactRole) -> Grant:
        return await self.api.call_once(GrantFile(run_id=self.work.run_id, example_id=self.work.example_id, role=role))

    async def _stage_input(self) -> StagedCopy:
        try:
            return await self.api.call_once(StageInput(run_id=self.work.run_id, example_id=self.work.example_id))
        except ArtifactGone:
            await self._explain_absence(ArtifactRole.INPUT)

    async def _explain_absence(self, role: ArtifactRole) -> NoReturn:
        """The API refuses a grant for a file that it has destroyed. If it gives one, the bytes should be there."""
        await self._grant(role)
        raise ArtifactGone(
            f"S3 storage has lost the bytes of the example's {role}. Attach the same file again to put them back; "
            "`evalstore doctor` finds any others."
        )


async def _patiently(attempt: Callable[[], Awaitable[Result]]) -> Result:
    return await outlasting_outages(attempt, in_seconds(_OUTAGE_SECONDS))


def _unavailable(cause: str) -> ArtifactServiceUnavailable:
    return ArtifactServiceUnavailable(f"The worker could not read a file ({cause}). Check that it can reach S3.")
