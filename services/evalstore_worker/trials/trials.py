"""A run's slot, from its message to the result of its last trial."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, NamedTuple
from uuid import UUID, uuid4

import httpx
from prometheus_client import Counter

from evalstore.errors import EvalstoreError
from evalstore.evaluation.output import Output, answer_fields, storable
from evalstore.evaluation.task import Task
from evalstore.models.agents import Agent
from evalstore.models.generations import JobError
from evalstore.models.trials import TrialResult
from evalstore_runtime.amqp.rpc import RpcClient
from evalstore_runtime.messages.trials import Assignment, Report, RunSlot, TrialTask
from evalstore_runtime.process import is_stopping
from evalstore_worker.agents.calls import (
    AgentError,
    Fault,
    NotSetUp,
    OutOfTime,
    Question,
    QuestionFile,
    Reply,
    Throttled,
    Undeliverable,
    counting_delays,
)
from evalstore_worker.agents.clients import AgentClients
from evalstore_worker.trials.api import TrialAccess, TrialApi
from evalstore_worker.trials.scoring import Scorer, job_error
from evalstore_worker.waiting import in_seconds, while_wanted

_TRIALS = Counter("evalstore_worker_trials", "Trials, by how they ended.", ["outcome"])

_UNMEASURED_CODES = {
    NotSetUp: "WORKER_NOT_SET_UP",
    Undeliverable: "EXAMPLE_ARTIFACT_UNDELIVERABLE",
    Throttled: "AGENT_THROTTLED",
}
# An agent that lost more than this share of its time to others' faults is not blamed for running out of it.
_FAIR_DELAY = 0.1
# A trial may hold its files in memory, so fewer of those run at once.
_MOST_WITH_FILES = 128


class _Asked(NamedTuple):
    """What came of asking the agent."""

    outputs: Sequence[Output]
    latency_ms: float
    error: AgentError | None


class _Outcome(NamedTuple):
    fields: dict[str, Any]
    """Of the result."""
    setup_fault: bool = False
    retry_after: float | None = None


class Trials:
    def __init__(self, rpc: RpcClient, agents: AgentClients, http: httpx.AsyncClient) -> None:
        self._api = TrialApi(rpc)
        self._agents = agents
        self._http = http
        self._scorer = Scorer(agents)
        self._with_files = asyncio.Semaphore(_MOST_WITH_FILES)

    async def run(self, work: RunSlot) -> None:
        """An outage that lasts too long is raised, so that the broker delivers the message again."""
        slot: dict[str, Any] = {"slot": work.slot, "sending": work.sending, "delivery": uuid4()}
        report = Report(**slot)
        while trial := await self._api.report(work.run_id, report):
            unwanted = self._api.until_unwanted(work.run_id, trial.id)
            outcome = await while_wanted(self._execute(work.run_id, trial), unwanted)
            ended = slot | {"trial_id": trial.id, "is_last": is_stopping()}
            if not outcome:
                report = Report(**ended)
                _TRIALS.labels("unwanted").inc()
                continue
            fields, setup_fault, retry_after = outcome
            result = TrialResult(example_id=trial.example_id, repeat=trial.repeat, **fields)
            report = Report(**ended, result=result, setup_fault=setup_fault, retry_after=retry_after)
            _TRIALS.labels(result.error.code if result.error else "succeeded").inc()

    async def _execute(self, run_id: UUID, trial: Assignment) -> _Outcome:
        if not ((task := trial.task) and (scoring := trial.scoring)):
            return _Outcome(_unmeasured(trial.refusal))
        access = TrialAccess(run_id, trial.id, self._api, self._http)
        fields: dict[str, Any] = {}
        outputs: Sequence[Output] = trial.stored
        try:
            async with self._with_files if task.file or scoring.has_expected_file else nullcontext():
                if task.agent:
                    outputs, latency_ms, error = await self._ask(task.agent, task, access)
                    fields = answer_fields(outputs) | {"error": error and job_error(_code_of(error), error)}
                    if error and error.fault is not Fault.AGENT:
                        retry_after = error.retry_after if isinstance(error, Throttled) and not outputs else None
                        return _Outcome(fields | {"measured": False}, error.fault is Fault.SETUP, retry_after)
                    fields["latency_ms"] = latency_ms
                return _Outcome(fields | (await self._scorer.score(task, outputs, scoring, access)).fields())
        except EvalstoreError as refusal:
            return _Outcome(fields | _unmeasured(job_error(refusal.code, refusal)))

    async def _ask(self, agent: Agent, task: TrialTask, access: TrialAccess) -> _Asked:
        """The conversation ends at the first turn that fails. All its turns share one deadline."""
        earlier: list[tuple[Question, Reply]] = []
        async with access.delivering(task.file) as file:
            error, waited, started, deadline = None, 0.0, time.perf_counter(), in_seconds(task.timeout)
            try:
                with counting_delays() as delays:
                    for question in questions_for(task.task, file):
                        waited += await access.wait_for_turn(agent)
                        # Only the first turn: a conversation that starts over may be throttled at the same turn again.
                        continuing = replace(question, earlier=earlier[:], may_defer=not earlier)
                        reply = await self._agents.ask(agent, continuing, deadline + waited)
                        earlier.append((question, replace(reply, text=storable(reply.text))))
            except AgentError as fault:
                was_held_up = type(fault) is OutOfTime and delays.seconds > _FAIR_DELAY * task.timeout
                error = delays.cause if was_held_up else fault
            latency_ms = round(max(0, time.perf_counter() - started - waited) * 1000, 1)
        return _Asked([_output_of(reply) for _, reply in earlier], latency_ms, error)


def questions_for(task: Task, file: QuestionFile | None) -> list[Question]:
    """Each turn's request to the agent under test. They are built from the task alone, which holds no reference."""
    common: dict[str, Any] = {"tools": task.tools, "result_only": True, "may_block": True, "is_scored": True}
    later = len(task.follow_ups)
    # Structured input travels as text, since A2A's data parts would change its numbers and the order of its keys.
    return [
        Question(task.question, chat=task.chat, appendix=task.appendix, file=file, has_follow_up=later > 0, **common),
        *(Question(prompt, has_follow_up=turn < later, **common) for turn, prompt in enumerate(task.follow_ups, 1)),
    ]


def _output_of(reply: Reply) -> Output:
    return Output(reply.text, reply.tool_calls, reply.usage, reply.reasoning, reply.cut_off, reply.refused)


def _code_of(error: AgentError) -> str:
    if error.fault is Fault.AGENT:
        return "AGENT_TIMEOUT" if isinstance(error, OutOfTime) else "AGENT_FAILED"
    return _UNMEASURED_CODES.get(type(error), "AGENT_UNREACHABLE")


def _unmeasured(error: JobError | None) -> dict[str, Any]:
    return {"error": error, "measured": False}
