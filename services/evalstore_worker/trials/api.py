"""The worker's calls to the API about its trials, and what those calls give access to."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn
from uuid import UUID

import httpx

from evalstore.errors import ArtifactGone, ArtifactServiceUnavailable, EvalstoreError
from evalstore.models.agents import Agent
from evalstore.models.artifacts import ArtifactRole
from evalstore_runtime.amqp.broker import BrokerError
from evalstore_runtime.amqp.rpc import Reply, RpcClient
from evalstore_runtime.messages.artifacts import Grant, StagedCopy
from evalstore_runtime.messages.trials import (
    BUNDLE_CHARACTERS,
    Assignment,
    CheckTrials,
    GrantFile,
    InputFile,
    Report,
    ReportTrials,
    ReserveRequest,
    StageInput,
    TrialCall,
    UnstageInput,
)
from evalstore_worker.agents.calls import QuestionFile
from evalstore_worker.waiting import T, in_seconds, outlasting_outages

_CALL_SECONDS = 30
_OUTAGE_SECONDS = 120
_CHECK_SECONDS = 1
_STORAGE_OUTAGE_SECONDS = 30
_STALL_SECONDS = 15

_Kind = type[TrialCall[Any]]


class _Waiting(NamedTuple):
    trial: object
    characters: int
    answer: asyncio.Future[Any]


class TrialApi:
    def __init__(self, rpc: RpcClient) -> None:
        self._rpc = rpc
        self._queues: dict[tuple[_Kind, UUID], tuple[list[_Waiting], asyncio.Task[None]]] = {}

    async def call_once(self, request: TrialCall[Reply]) -> Reply:
        return await self._rpc.call(request, timeout=_CALL_SECONDS)

    async def report(self, run_id: UUID, report: Report) -> Assignment | None:
        """The slot's next trial, or None if the worker is to let go of the slot."""
        trial: Assignment | None = await self._ask(ReportTrials, run_id, report, len(report.model_dump_json()))
        return trial

    async def until_unwanted(self, run_id: UUID, trial_id: UUID) -> None:
        while True:
            # On the same tick for all trials, so that they share a call.
            await asyncio.sleep(_CHECK_SECONDS - in_seconds(0) % _CHECK_SECONDS)
            # The work goes on while the API cannot be reached.
            with contextlib.suppress(BrokerError, EvalstoreError):
                if not await self._ask(CheckTrials, run_id, trial_id, 0):
                    return

    def _ask(self, kind: _Kind, run_id: UUID, trial: object, characters: int) -> asyncio.Future[Any]:
        """Waits out a restart of the API or the broker. Trials that ask while a call is under way share the next."""
        if (kind, run_id) not in self._queues:
            self._queues[kind, run_id] = [], asyncio.create_task(self._send_queued(kind, run_id))
        answer = asyncio.get_running_loop().create_future()
        self._queues[kind, run_id][0].append(_Waiting(trial, characters, answer))
        return answer

    async def _send_queued(self, kind: _Kind, run_id: UUID) -> None:
        queue, _ = self._queues[kind, run_id]
        last_size = len(queue)

        async def answer_some() -> None:
            nonlocal last_size
            # Quick trials take turns in two groups, of which one is at work while the API hears the other.
            # Left alone, one group has nearly all of them, and the worker and the API mostly wait for each other.
            if not (bundle := _next_bundle(queue)[: math.ceil((last_size + len(queue)) / 2)]):
                return
            last_size = len(bundle)
            request = kind.model_validate({"run_id": run_id, "trials": [waiting.trial for waiting in bundle]})
            for waiting, answer in zip(bundle, (await self.call_once(request)).answers, strict=False):
                if not waiting.answer.done():
                    waiting.answer.set_result(answer)

        try:
            while _next_bundle(queue):
                await outlasting_outages(answer_some, in_seconds(_OUTAGE_SECONDS))
        except Exception as error:
            for waiting in queue:
                if not waiting.answer.done():
                    waiting.answer.set_exception(error)
        finally:
            del self._queues[kind, run_id]


def _next_bundle(queue: list[_Waiting]) -> list[_Waiting]:
    """Drop the trials that were answered or gave up, and return as many of the others as one message holds."""
    queue[:] = [waiting for waiting in queue if not waiting.answer.done()]
    room = BUNDLE_CHARACTERS
    for count, waiting in enumerate(queue):
        if (room := room - waiting.characters) < 0:
            return queue[: max(count, 1)]
    return queue[:]


@dataclass(frozen=True)
class TrialAccess:
    """What one trial gets through the API: its files, and its turn with an agent that limits requests.

    A file comes as its bytes from S3, or as a copy that the agent fetches itself. One that cannot be had raises an
    EvalstoreError, with which the trial fails.
    """

    run_id: UUID
    trial_id: UUID
    api: TrialApi
    http: httpx.AsyncClient

    async def wait_for_turn(self, agent: Agent) -> float:
        """Returns the seconds that it took, which do not count against the agent."""
        if not agent.requests_per_minute:
            return 0
        started = in_seconds(0)
        request = ReserveRequest(
            run_id=self.run_id,
            trial_id=self.trial_id,
            agent=f"{agent.project}/{agent.name}",
            requests_per_minute=agent.requests_per_minute,
        )
        wait = await outlasting_outages(partial(self.api.call_once, request), in_seconds(_OUTAGE_SECONDS))
        await asyncio.sleep(wait.seconds)
        return in_seconds(0) - started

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

        return await _outlasting_storage_outages(download)

    @asynccontextmanager
    async def delivering(self, file: InputFile | None) -> AsyncIterator[QuestionFile | None]:
        if file is None:
            yield None
        elif file.delivery == "inline":
            yield QuestionFile(file.filename, file.mime_type, await self.read(ArtifactRole.INPUT))
        else:
            copy = await _outlasting_storage_outages(self._stage_input)
            yield QuestionFile(file.filename, file.mime_type, copy)
            # This only makes it sooner: the API has the copy destroyed however the trial ends.
            with contextlib.suppress(BrokerError, EvalstoreError):
                await self.api.call_once(UnstageInput(run_id=self.run_id, copy_id=copy.id))

    async def _grant(self, role: ArtifactRole) -> Grant:
        return await self.api.call_once(GrantFile(run_id=self.run_id, trial_id=self.trial_id, role=role))

    async def _stage_input(self) -> StagedCopy:
        try:
            return await self.api.call_once(StageInput(run_id=self.run_id, trial_id=self.trial_id))
        except ArtifactGone:
            await self._explain_absence(ArtifactRole.INPUT)

    async def _explain_absence(self, role: ArtifactRole) -> NoReturn:
        """The API refuses a grant for a file that it has destroyed. If it gives one, the bytes should be there."""
        await self._grant(role)
        raise ArtifactGone(
            f"S3 storage has lost the bytes of the example's {role}. Attach the same file again to put them back; "
            "`evalstore doctor` finds any others."
        )


async def _outlasting_storage_outages(attempt: Callable[[], Awaitable[T]]) -> T:
    return await outlasting_outages(attempt, in_seconds(_STORAGE_OUTAGE_SECONDS))


def _unavailable(cause: str) -> ArtifactServiceUnavailable:
    return ArtifactServiceUnavailable(f"The worker could not read a file ({cause}). Check that it can reach S3.")
