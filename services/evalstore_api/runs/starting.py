"""Turns a request into a run, or refuses it before any work is done."""

import hashlib
import json
from datetime import UTC, datetime
from uuid import UUID

from evalstore.errors import Conflict, Invalid, MeshBucketNotSet
from evalstore.models.agents import Agent
from evalstore.models.runs import StartRun
from evalstore_api.agents import queries as agents
from evalstore_api.call import Call
from evalstore_api.database import Connection
from evalstore_api.datasets.snapshots import Snapshot, snapshot_of
from evalstore_api.examples.conditions import Conditions
from evalstore_api.examples.matches import matching_rows
from evalstore_api.ids import new_id
from evalstore_api.runs import briefs, comparing, queries
from evalstore_api.runs.jobs import Job, Tally
from evalstore_api.validation import invalid


async def new_job(call: Call, connection: Connection, request: StartRun) -> Job:
    snapshot = await snapshot_of(connection, request.dataset_id, request.version)
    target = await _require_agent(connection, request.target_agent)
    judge = await _require_agent(connection, request.judge_agent) if request.judge_agent else None
    if judge and judge.protocol == "mesh":
        raise invalid(
            "judgeAgent",
            "is on the mesh, where other services could read the expected responses. Use an a2a or openai agent",
        )
    job = Job(
        id=new_id(),
        dataset_id=snapshot.dataset_id,
        version=snapshot.version,
        selection=request.model_dump(mode="json", include=set(request.conditions())),
        target=target,
        judge=judge,
        rubric=request.rubric,
        evaluators=request.evaluators,
        concurrency=request.concurrency,
        timeout=request.timeout,
        series=_series_of(request),
        created_by=call.caller.name,
        created_at=datetime.now(UTC),
        total=await _count_trials(call, connection, snapshot, request, target),
        tallies={evaluator: Tally() for evaluator in request.evaluators},
        baseline=request.baseline,
    )
    if request.baseline:
        require_comparable(job, await queries.get(connection, request.baseline))
    return job


def require_comparable(job: Job, baseline: Job) -> None:
    if baseline.dataset_id != job.dataset_id:
        raise invalid("baseline", "is a run of another dataset, so no example could be paired")
    if not comparing.shared_evaluators(job, baseline):
        raise invalid("baseline", f"was scored only by {', '.join(baseline.evaluators)}, so no score could be paired")
    require_complete(baseline, "serve as a baseline")


def require_complete(job: Job, purpose: str) -> None:
    if not job.status.is_complete:
        raise Conflict(f"The run {job.id} is {job.status}, and only a completed run can {purpose}.")


async def _require_agent(connection: Connection, name: str) -> Agent:
    agent = await agents.require(connection, name)
    # It travels with every trial, and these two are only for generation.
    return agent.model_copy(update={"description": None, "skills": []})


async def _count_trials(call: Call, connection: Connection, snapshot: Snapshot, request: StartRun, agent: Agent) -> int:
    cannot_stage = briefs.delivery_to(agent, call.settings) == "uri" and not call.settings.mesh_bucket_name
    total, with_files = snapshot.example_count, 0
    if request.conditions() or cannot_stage:
        conditions = Conditions(snapshot.dataset_id, request, taken=2)
        ((total, with_files),) = await connection.fetch(
            f"select count(*), count(input_artifact_id) from {matching_rows(conditions)}",
            snapshot.dataset_id,
            snapshot.version,
            *conditions.parameters,
        )
    if not total:
        which = "example that the selection matches" if request.conditions() else "examples"
        raise Invalid(f"Version {snapshot.version} of the dataset has no {which}, so there is nothing to run.")
    if cannot_stage and with_files:
        raise MeshBucketNotSet(
            f"{agent.name!r} takes input files by reference, which needs a bucket that it can read. Set "
            "EVAL_MESH_BUCKET_NAME on the API and the artifact store, or register it with the fileDelivery inline."
        )
    return total


def _series_of(request: StartRun) -> UUID:
    """The order in which things were named does not count."""

    def unordered(value: object) -> object:
        if isinstance(value, dict):
            return {name: unordered(item) for name, item in value.items()}
        return sorted({json.dumps(item, default=str) for item in (value if isinstance(value, list) else [value])})

    fields = ("dataset_id", "target_agent", "evaluators", "judge_agent", "rubric")
    likeness = unordered({name: getattr(request, name) for name in fields} | request.conditions())
    return UUID(bytes=hashlib.blake2b(json.dumps(likeness, sort_keys=True).encode(), digest_size=16).digest())
