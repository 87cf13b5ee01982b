"""Turns a request into a run, or into a change to one, and refuses it before any work is done."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime

from evalstore.errors import Conflict, Invalid, MeshBucketNotSet
from evalstore.evaluation import fit
from evalstore.models.agents import Agent
from evalstore.models.evaluators import FUNCTION, MOST_EVALUATORS, Evaluator, distinct, with_judge
from evalstore.models.runs import ANY_EVALUATOR, Gates, Rerun, RescoreRun, StartRun
from evalstore.models.selection import Selection
from evalstore_api.agents import queries as agents
from evalstore_api.core.database import Connection
from evalstore_api.core.ids import new_id
from evalstore_api.core.operation import Call
from evalstore_api.core.validation import as_invalid, invalid, require_short
from evalstore_api.datasets.queries.datasets import Snapshot, snapshot_of
from evalstore_api.runs import comparison, prices, tasks
from evalstore_api.runs.queries import runs, selections
from evalstore_api.runs.state import RunState

_AS_REQUESTED = (
    *("target_agent", "repeats", "shuffle_choices", "seed", "concurrency", "timeout"),
    *("baseline", "labels", "base_branch", "gates"),
)


async def new_run(call: Call, connection: Connection, request: StartRun) -> RunState:
    if request.model and not request.external:
        raise invalid("model", "is for an external run. A registered agent has its own")
    require_short("targetAgent", request.target_agent, call.settings)
    snapshot = await snapshot_of(connection, request.dataset_id, request.version)
    target = None if request.external else await _require_agent(connection, call.project, request.target_agent)
    examples = await _count_examples(call, connection, snapshot, request, target)
    selection = request.model_dump(mode="json", include=set(request.conditions()))
    job = RunState(
        **{name: getattr(request, name) for name in _AS_REQUESTED},
        id=new_id(),
        project=call.project,
        dataset_id=snapshot.dataset_id,
        version=snapshot.version,
        selection=selection,
        target=target,
        model=None,
        is_priced=False,
        definitions=[],
        judges={},
        misfits=[],
        series=await runs.series_of(connection, call.project, snapshot.dataset_id, request.target_agent, selection),
        created_by=call.caller.name,
        created_at=datetime.now(UTC),
        total=examples * request.repeats,
        names_baseline=request.baseline is not None,
    )
    job.dispatch.is_sparse = bool(selection) and examples * examples < request.concurrency * snapshot.example_count
    await _set_model(job, target.model if target else request.model)
    evaluators = request.evaluators or await _default_evaluators(connection, snapshot, request)
    await add_evaluators(connection, job, evaluators, request)
    require_known_floors(job, request.gates)
    if request.baseline:
        require_comparable(job, await runs.get_in(connection, call.project, request.baseline))
    return job


def same_again(job: RunState, request: Rerun) -> StartRun:
    """The request for a new run like this one."""
    if job.target is None:
        raise Conflict(f"The trials of the run {job.id} ran in its caller's own process, so only that can repeat them.")
    kept = {key: value for key, value in job.labels.items() if key != "commit"}
    changes = {"labels": kept | request.labels, "baseline": job.baseline if job.names_baseline else None}
    fields = {name: getattr(job, name) for name in (*_AS_REQUESTED, "project", "dataset_id")} | changes
    with as_invalid(StartRun):
        return StartRun(
            **job.selection, **fields, version=request.version, evaluators=job.definitions, wait=request.wait
        )


async def add_evaluators(
    connection: Connection, job: RunState, named: Sequence[Evaluator], request: StartRun | RescoreRun
) -> None:
    try:
        completed = with_judge(named, request.judge_agent, request.rubric)
        added = distinct([*job.definitions, *completed])[len(job.definitions) :]
    except ValueError as error:
        raise Invalid(f"{error}.") from None
    if len(job.definitions) + len(added) > MOST_EVALUATORS:
        raise invalid("evaluators", f"would give the run more than {MOST_EVALUATORS}")
    may_have_functions = isinstance(request, StartRun) and request.external
    for evaluator in added:
        if evaluator.kind == FUNCTION and not may_have_functions:
            raise invalid("evaluators", f"has the function {evaluator.name}, which only an external run can start with")
        if (name := evaluator.judge_agent) and name not in job.judges:
            job.judges[name] = await _require_judge(connection, job, name)
    job.definitions += added
    job.totals.add_evaluators(added)
    selection = Selection(**job.selection)
    sample = await selections.first_rows(connection, job.dataset_id, job.version, selection, fit.SAMPLE_SIZE)
    job.misfits += fit.misfits(added, sample)


async def renew_agents(connection: Connection, job: RunState) -> None:
    """Take up the agents' present registrations, so that a retry can follow a mended URL or key."""
    if job.target:
        has_scores = job.totals.ended > job.totals.unmeasured
        job.target = _unchanged(job.target, await _require_agent(connection, job.project, job.target_agent), has_scores)
        await _set_model(job, job.target.model)
    for name, judge in job.judges.items():
        has_scores = any(job.totals.tallies[each.name].points for each in job.definitions if each.judge_agent == name)
        job.judges[name] = _unchanged(judge, await _require_judge(connection, job, name), has_scores)


def require_known_floors(job: RunState, gates: Gates) -> None:
    if unused := sorted(gates.fail_under.keys() - {ANY_EVALUATOR, *job.evaluators}):
        raise invalid("gates", f"has a floor for {', '.join(unused)}, which is not among the evaluators")


def require_evaluator(name: str | None, evaluators: Sequence[str], field: str = "evaluator") -> None:
    if name is not None and name not in evaluators:
        raise invalid(field, f"is not one of the run's, which are {', '.join(evaluators)}")


def require_comparable(job: RunState, baseline: RunState) -> None:
    if baseline.dataset_id != job.dataset_id:
        raise invalid("baseline", "is a run of another dataset, so no example could be paired")
    if not comparison.shared_evaluators(job, baseline):
        raise invalid("baseline", f"was scored only by {', '.join(baseline.evaluators)}, so no score could be paired")
    require_complete(baseline, "serve as a baseline")


def require_complete(job: RunState, purpose: str) -> None:
    if not job.status.is_complete:
        raise Conflict(f"The run {job.id} is {job.status}, and only a completed run can {purpose}.")


def _unchanged(before: Agent, now: Agent, has_scores: bool) -> Agent:
    identity = ("model", "agent_name", "instructions", "parameters")
    changed = [name for name in identity if getattr(before, name) != getattr(now, name)]
    if changed and has_scores:
        raise Conflict(
            f"{now.name!r} has been registered with other {' and '.join(changed)} since the run began, "
            "so a retry would mix the scores of two agents. Start a new run."
        )
    return now


async def _set_model(job: RunState, model: str | None) -> None:
    job.model = model
    job.is_priced = bool(model and await asyncio.to_thread(prices.is_known, model, job.url))


async def _default_evaluators(connection: Connection, snapshot: Snapshot, request: StartRun) -> list[Evaluator]:
    called_for: list[str] = []
    # A dataset of plain examples is not read.
    if {"choices", "expected_tool_calls", "assertions", "follow_ups"}.intersection(snapshot.used_fields):
        called_for = await selections.evaluators_called_for(connection, snapshot.dataset_id, snapshot.version, request)
    return fit.default_evaluators(called_for)


async def _require_agent(connection: Connection, project: str, name: str) -> Agent:
    agent = await agents.require(connection, project, name)
    # It travels with every trial, and these two are only for generation.
    return agent.model_copy(update={"description": None, "skills": []})


async def _require_judge(connection: Connection, job: RunState, name: str) -> Agent:
    if name == job.target_agent:
        raise invalid("judgeAgent", "must not be the agent under test, since a judge sees the expected responses")
    judge = await _require_agent(connection, job.project, name)
    if judge.protocol == "mesh":
        raise invalid(
            "judgeAgent",
            "is on the mesh, where other services could read the expected responses. Use another protocol",
        )
    return judge


async def _count_examples(
    call: Call, connection: Connection, snapshot: Snapshot, request: StartRun, agent: Agent | None
) -> int:
    cannot_stage = agent and tasks.delivery_to(agent, call.settings) == "uri" and not call.settings.mesh_bucket_name
    total, with_files = snapshot.example_count, 0
    if request.conditions() or cannot_stage:
        total, with_files = await selections.count_selected(connection, snapshot.dataset_id, snapshot.version, request)
    if not total:
        which = "example that the selection matches" if request.conditions() else "examples"
        raise Invalid(f"Version {snapshot.version} of the dataset has no {which}, so there is nothing to run.")
    if cannot_stage and with_files:
        raise MeshBucketNotSet(
            f"{request.target_agent!r} takes input files by reference, which needs a bucket that it can read. Set "
            "EVAL_MESH_BUCKET_NAME on the API and the artifact store, or register it with the fileDelivery inline."
        )
    return total
