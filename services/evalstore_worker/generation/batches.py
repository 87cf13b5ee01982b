"""One batch, from its message to its submission."""

import asyncio
import logging
import time

import httpx
from prometheus_client import Counter

from evalstore_runtime.messages.generations import Brief, DraftBatch, StartBatch, SubmitBatch
from evalstore_runtime.rpc import RpcClient
from evalstore_worker.agents.errors import AgentError
from evalstore_worker.agents.switchboard import Switchboard
from evalstore_worker.generation import failures
from evalstore_worker.generation.api import BatchApi
from evalstore_worker.generation.questions import question_for
from evalstore_worker.generation.salvage import salvage
from evalstore_worker.generation.submissions import Submission, prepare_submission
from evalstore_worker.generation.targets import describe_target
from evalstore_worker.waiting import OUTAGES, in_seconds, while_wanted

log = logging.getLogger(__name__)

_BATCHES = Counter("evalstore_worker_batches", "Batches of drafts, by how they ended.", ["outcome"])


async def draft_batch(work: DraftBatch, *, rpc: RpcClient, agents: Switchboard, http: httpx.AsyncClient) -> None:
    deadline = in_seconds(work.deadline.timestamp() - time.time())
    api = BatchApi(rpc, work, deadline)
    outcome = "unwanted"
    try:
        submission = None
        if brief := (await api.call(StartBatch)).brief:
            submission = await while_wanted(_draft(brief, work.batch, api, agents, http), api.until_unwanted())
        if submission:
            await api.call(SubmitBatch, **submission._asdict())
            outcome = submission.failure.code if submission.failure else "drafted"
    except OUTAGES:
        # The outage outlasted the deadline. The API ends an overdue job by itself.
        outcome = "unreported"
    _BATCHES.labels(outcome).inc()
    log.info("batch ended", extra={"generation": work.generation_id, "batch": work.batch, "outcome": outcome})


async def _draft(brief: Brief, batch: int, api: BatchApi, agents: Switchboard, http: httpx.AsyncClient) -> Submission:
    try:
        target = await describe_target(agents, brief, api.deadline)
        reply = await agents.ask(brief.orchestrator, question_for(brief, target, batch), api.deadline)
    except AgentError as error:
        return Submission([], failure=failures.from_agent_error(error))
    # In a thread, so that a huge reply cannot hold up the heartbeats of the broker connection.
    salvaged = await asyncio.to_thread(salvage, reply)
    submission = await prepare_submission(brief, salvaged, api, http)
    if len(submission.drafts) >= brief.count:
        return submission._replace(failure=None)
    return submission._replace(failure=submission.failure or failures.from_reply(brief, reply, salvaged))
