"""One batch of a generation: asking the orchestrator, storing the drafted files and submitting the drafts."""

import asyncio
import contextlib
import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

import httpx
from prometheus_client import Counter

from evalstore._internal import exact_json
from evalstore.errors import ArtifactServiceUnavailable, EvalstoreError
from evalstore.models.examples import Tool, used_fields
from evalstore.models.generations import DropReason
from evalstore_runtime.amqp.broker import MAX_MESSAGE_BYTES, BrokerError
from evalstore_runtime.amqp.rpc import Reply, RpcClient
from evalstore_runtime.messages.artifacts import Grant
from evalstore_runtime.messages.generations import (
    BatchCall,
    BatchFailure,
    BatchTask,
    CheckBatch,
    DraftBatch,
    StartBatch,
    StartDraftUpload,
    SubmitBatch,
    SubmittedDraft,
)
from evalstore_worker.agents.calls import AgentError, BadReply, OutOfTime, quote
from evalstore_worker.agents.clients import AgentClients
from evalstore_worker.generation.drafted_examples import DraftedExample, DraftedFile
from evalstore_worker.generation.partial_json import ParsedReply, parse_reply
from evalstore_worker.generation.prompts import Target, callable_tools, describe_target, question_for
from evalstore_worker.waiting import OUTAGES, in_seconds, outlasting_outages, while_wanted

log = logging.getLogger(__name__)

_BATCHES = Counter("evalstore_worker_batches", "Batches of drafts, by how they ended.", ["outcome"])

_CALL_SECONDS = 30
_CHECK_SECONDS = 1
# RabbitMQ closes the channel of a consumer that holds a message for 30 minutes, and with it all the worker's batches.
_LONGEST_WAIT_SECONDS = 25 * 60
_LONGEST_HOLD_SECONDS = 28 * 60

# Room for the name, the description, the warnings and the failure; and for a draft's upload ids.
_ENVELOPE_BYTES = 100_000
_DRAFT_OVERHEAD_BYTES = 200
_PARALLEL_UPLOADS = 4
_SUBMIT_SECONDS = 1
_LEAST_OFFERED = 10
_MOST_WARNINGS = 20
_LONGEST_MESSAGE = 300

_INVALID_RESPONSE = "GENERATION_INVALID_RESPONSE"

_FILE_NOT_STORED = "An example was dropped, since its drafted file could not be stored"
_FORMAT_ADVICE = 'It must reply with JSON such as {"examples": [{"prompt": "..."}]}; a stronger model may help.'


async def draft_batch(work: DraftBatch, *, rpc: RpcClient, agents: AgentClients, http: httpx.AsyncClient) -> None:
    api = _BatchApi(rpc, work)
    outcome = "unwanted"
    try:
        submission = None
        if task := await api.start():
            submission = await while_wanted(_draft(task, work.batch, api, agents, http), api.until_unwanted())
        if submission:
            await api.call(SubmitBatch, **vars(submission))
            outcome = submission.failure.code if submission.failure else "drafted"
    except OUTAGES:
        if work.timeout > _LONGEST_WAIT_SECONDS:
            raise  # The job may still be waiting, so the broker is to deliver the batch again.
        # The outage outlasted the timeout. The API ends an overdue job by itself.
        outcome = "unreported"
    _BATCHES.labels(outcome).inc()
    log.info("batch ended", extra={"generation": work.generation_id, "batch": work.batch, "outcome": outcome})


class _BatchApi:
    """The worker's calls to the API about one batch, and the batch's deadlines on the event loop's clock."""

    def __init__(self, rpc: RpcClient, work: DraftBatch) -> None:
        self._rpc = rpc
        self._batch = {"generation_id": work.generation_id, "batch": work.batch}
        self._timeout = min(work.timeout, _LONGEST_WAIT_SECONDS)
        self._held_until = in_seconds(_LONGEST_HOLD_SECONDS)
        self.job_deadline = self.next_deadline()
        """As it was last heard of. Another batch's progress moves it on."""

    def next_deadline(self) -> float:
        """For a wait that begins now."""
        return min(in_seconds(self._timeout), self._held_until)

    async def start(self) -> BatchTask | None:
        assignment = await self.call(StartBatch)
        self.job_deadline = in_seconds(assignment.seconds_left)
        return assignment.task

    async def call(self, kind: type[BatchCall[Reply]], **fields: Any) -> Reply:
        """Waits out a restart of the API or the broker."""

        async def attempt() -> Reply:
            return await self.call_once(kind, **fields)

        return await outlasting_outages(attempt, self.next_deadline())

    async def call_once(self, kind: type[BatchCall[Reply]], **fields: Any) -> Reply:
        return await self._rpc.call(kind(**self._batch, **fields), timeout=_CALL_SECONDS)

    async def until_unwanted(self) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            # The work goes on while the API cannot be reached.
            with contextlib.suppress(BrokerError, EvalstoreError):
                if not (status := await self.call_once(CheckBatch)).wanted:
                    return
                self.job_deadline = in_seconds(status.seconds_left)


@dataclass
class _Submission:
    """The fields of `SubmitBatch` that say how the batch went."""

    drafts: list[SubmittedDraft] = field(default_factory=list)
    name: str | None = None
    description: str | None = None
    dropped: dict[DropReason, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    failure: BatchFailure | None = None
    was_quick: bool = False


async def _draft(
    task: BatchTask, batch: int, api: _BatchApi, agents: AgentClients, http: httpx.AsyncClient
) -> _Submission:
    started, deadline = in_seconds(0), api.next_deadline()
    try:
        passage = await _read_passage(http, task.passage.grant, _storage_deadline(api)) if task.passage else None
        target = await describe_target(agents, task, deadline)
        reply = (await agents.ask(task.orchestrator, question_for(task, target, batch, passage), deadline)).text
    except AgentError as error:
        return _Submission(failure=_failure_of_error(error, is_overdue=in_seconds(0.1) >= deadline))
    except ArtifactServiceUnavailable as error:
        return _Submission(failure=BatchFailure(code=error.code, message=error.message))
    # In a thread, so that a huge reply cannot hold up the heartbeats of the broker connection.
    parsed = await asyncio.to_thread(parse_reply, reply)
    _apply_tools(task, target, parsed)
    submission = await _prepare_submission(task, parsed, api, http)
    submission.was_quick = in_seconds(0) < (started + deadline) / 2
    is_short = len(submission.drafts) < task.count
    submission.failure = (submission.failure or _failure_of_reply(task, reply, parsed)) if is_short else None
    return submission


def _apply_tools(task: BatchTask, target: Target | None, parsed: ParsedReply) -> None:
    """Offer the tools that the agent would otherwise lack, and drop the examples that expect a call to any other."""
    known = callable_tools(task, target)
    # A bare model has only the tools that an example offers it.
    offered: Sequence[Tool] = known if task.tools or (task.target and task.target.protocol == "openai") else ()
    examples, parsed.examples = parsed.examples, []
    for example in examples:
        tools = example.tools or list(offered)
        names = {tool.name for tool in (tools if offered else [*known, *tools])}
        if names and (unknown := sorted(example.expected_tools - names)):
            parsed.faults.append(f"expected_tool_calls: the agent has no tool named {unknown[0]!r}")
        else:
            parsed.examples.append(example.model_copy(update={"tools": tools}))


async def _prepare_submission(
    task: BatchTask, parsed: ParsedReply, api: _BatchApi, http: httpx.AsyncClient
) -> _Submission:
    """Turn the reply's examples into drafts that one message can carry, with their files stored."""
    # More are offered than were asked for, to make up for those that the API will drop.
    offered = parsed.examples[: max(2 * task.count, _LEAST_OFFERED)]
    fitting = _fitting_one_message(offered)
    uploads = _Uploads(api, http)
    outcomes = await asyncio.gather(*(uploads.with_files(draft, example) for draft, example in fitting))
    refusals = [outcome for outcome in outcomes if isinstance(outcome, BatchFailure)]
    if len(fitting) < len(offered):
        cause = f"drafted more than {MAX_MESSAGE_BYTES:,} bytes of text in one batch"
        error = BadReply(task.orchestrator, cause, "Have it put long texts in files.")
        refusals.append(_failure_of_error(error))
    drafts = [outcome for outcome in outcomes if isinstance(outcome, SubmittedDraft)]
    dropped = {
        DropReason.UNUSABLE: len(parsed.faults) + len(offered) - len(drafts),
        DropReason.SURPLUS: len(parsed.examples) - len(offered),
    }
    causes = [*parsed.faults, *(refusal.message for refusal in refusals)]
    warnings = dict.fromkeys([*(f"A draft was dropped. {cause}" for cause in causes), *parsed.warnings])
    sent = [warning[:_LONGEST_MESSAGE] for warning in warnings][:_MOST_WARNINGS]
    return _Submission(drafts, parsed.name, parsed.description, dropped, sent, next(iter(refusals), None))


def _fitting_one_message(examples: list[DraftedExample]) -> list[tuple[SubmittedDraft, DraftedExample]]:
    fitting, room = [], MAX_MESSAGE_BYTES - _ENVELOPE_BYTES
    for example in examples:
        draft = SubmittedDraft(content=exact_json.dumps(used_fields(example)))
        if (size := len(draft.model_dump_json().encode()) + _DRAFT_OVERHEAD_BYTES) <= room:
            fitting.append((draft, example))
            room -= size
    return fitting


def _storage_deadline(api: _BatchApi) -> float:
    """Short of the job's deadline, so that an outage of storage is reported, and costs no draft that has no file."""
    deadline = min(api.job_deadline, api.next_deadline())
    return deadline - min(_SUBMIT_SECONDS, (deadline - in_seconds(0)) / 2)


class _Uploads:
    def __init__(self, api: _BatchApi, http: httpx.AsyncClient) -> None:
        self._api = api
        self._http = http
        self._slots = asyncio.Semaphore(_PARALLEL_UPLOADS)
        self._deadline = _storage_deadline(api)

    async def with_files(self, draft: SubmittedDraft, example: DraftedExample) -> SubmittedDraft | BatchFailure:
        try:
            return SubmittedDraft(
                content=draft.content,
                input_upload_id=await self._store(example.input_file),
                expected_upload_id=await self._store(example.expected_file),
            )
        except EvalstoreError as refusal:
            return BatchFailure(code=refusal.code, message=refusal.message)

    async def _store(self, file: DraftedFile | None) -> UUID | None:
        if file is None:
            return None
        try:
            async with asyncio.timeout_at(self._deadline), self._slots:
                return await self._upload(file.filename, file.content.encode())
        except (TimeoutError, BrokerError):
            raise _storage_unavailable(_FILE_NOT_STORED, "in time") from None

    async def _upload(self, filename: str, content: bytes) -> UUID:
        digest = hashlib.sha256(content).hexdigest()
        upload = await self._api.call(StartDraftUpload, filename=filename, size=len(content), content_hash=digest)
        request = self._http.build_request("PUT", upload.grant.url, content=content, headers=upload.grant.headers)
        await _ask_storage(self._http, request, self._deadline, _FILE_NOT_STORED)
        return upload.upload_id


async def _read_passage(http: httpx.AsyncClient, grant: Grant, deadline: float) -> str:
    request = http.build_request("GET", grant.url, headers=grant.headers)
    return (await _ask_storage(http, request, deadline, "A source's passage could not be read")).decode()


async def _ask_storage(http: httpx.AsyncClient, request: httpx.Request, deadline: float, failure: str) -> bytes:
    async def attempt() -> httpx.Response:
        try:
            response = await http.send(request)
        except httpx.TransportError as error:
            raise _storage_unavailable(failure, f"({type(error).__name__})") from None
        if response.is_server_error:
            raise _storage_unavailable(failure, f"(HTTP {response.status_code})")
        return response

    if not (response := await outlasting_outages(attempt, deadline)).is_success:
        raise _storage_unavailable(failure, f"(HTTP {response.status_code})")
    return response.content


def _storage_unavailable(failure: str, how: str) -> ArtifactServiceUnavailable:
    return ArtifactServiceUnavailable(
        f"{failure} {how}. Check that the artifact store is running, and that the worker can reach S3."
    )


def _failure_of_error(error: AgentError, *, is_overdue: bool = False) -> BatchFailure:
    if isinstance(error, OutOfTime):
        message = f"{error} To allow more time, raise EVAL_DATASET_GEN_TIMEOUT."
        return BatchFailure(code="GENERATION_TIMEOUT", message=message, final=error.final, is_timeout=is_overdue)
    code = _INVALID_RESPONSE if isinstance(error, BadReply) else "AGENT_UNREACHABLE"
    return BatchFailure(code=code, message=str(error), final=error.final)


def _failure_of_reply(task: BatchTask, reply: str, parsed: ParsedReply) -> BatchFailure | None:
    """Why the reply gave fewer drafts than were asked for. None if it was sound, and merely short."""
    agent = task.orchestrator
    if parsed.faults:
        cause = f"sent {len(parsed.faults)} unusable example(s); the first: {parsed.faults[0][:_LONGEST_MESSAGE]}"
    elif parsed.broken:
        cause = "sent JSON that is cut off or malformed"
    elif not parsed.examples:
        cause = f"sent no examples{quote(agent, reply) or ' (its reply was empty)'}"
    else:
        return None
    return _failure_of_error(BadReply(agent, cause, _FORMAT_ADVICE))
