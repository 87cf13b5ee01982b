"""What users can do with runs and their trials."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from uuid import UUID

from evalstore.errors import Conflict, Forbidden, Invalid
from evalstore.models.base import Model, Page, PageMeta
from evalstore.models.results import (
    EXCERPT_CHARACTERS,
    DiffRuns,
    ExampleDiff,
    ListRunGroups,
    ListTrends,
    RunError,
    RunGroup,
    Trend,
)
from evalstore.models.runs import (
    AddTrials,
    CompareRuns,
    Comparison,
    ExportTrials,
    Gates,
    GetRun,
    ListOpenTrials,
    ListRuns,
    ListTrials,
    Rerun,
    RescoreRun,
    Run,
    RunRequest,
    RunVerdict,
    SetGates,
    StartRun,
)
from evalstore.models.tokens import Role
from evalstore.models.trials import OpenTrial, Trial
from evalstore_api.core import jobs
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.paging import Batch, Count, Int32, Window, page_in_pieces, page_of_known, window_of
from evalstore_api.core.replies import Encoded, FileReply, encode
from evalstore_api.core.validation import invalid
from evalstore_api.datasets.locks import locked
from evalstore_api.runs import (
    baselines,
    comparison,
    diffs,
    dispatch,
    ending,
    exports,
    external,
    groups,
    score_tables,
    setup,
    trends,
    trials,
    verdicts,
)
from evalstore_api.runs.queries import runs as queries
from evalstore_api.runs.queries import trials as trial_queries
from evalstore_api.runs.state import RunState

_MOST_ERRORS = 100


class _RunId(Model):
    """The idempotency record of a write. It is not the whole run, whose search or rubric may quote an example."""

    id: UUID


async def _replay(call: Call, request: StartRun | RunRequest, record: str) -> Run:
    wait = isinstance(request, StartRun | GetRun) and request.wait
    return await _read(call, _RunId.model_validate_json(record).id, wait=wait)


async def _replay_start(call: Call, request: StartRun, record: str) -> Run | RunVerdict:
    return _as_visible(call, await _replay(call, request, record))


def _as_visible(call: Call, run: Run) -> Run | RunVerdict:
    role = call.caller.role_in(run.project)
    return run if role and role.includes(Role.READER) else verdicts.verdict_of(run)


@operation("runs.start", "POST /runs", role=Role.EDITOR, status=202, replay=_replay_start, slow=True, for_runners=True)
async def start_run(call: Call, request: StartRun) -> Run | RunVerdict:
    """Send each selected example to an agent, and score its responses."""
    if call.role is Role.RUNNER:
        verdicts.require_broad(request)
    return _as_visible(call, await _start(call, request))


@operation("runs.rerun", "POST /runs/{run_id}/rerun", role=Role.EDITOR, status=202, replay=_replay, slow=True)
async def rerun(call: Call, request: Rerun) -> Run:
    """Start a new run with this one's agent, selection, evaluators, gates and limits, on the latest version."""
    async with call.connection() as connection:
        job = await queries.get(connection, request.run_id)
    return await _start(call, setup.same_again(job, request))


async def _start(call: Call, request: StartRun) -> Run:
    async with call.connection() as connection:
        job = await setup.new_run(call, connection, request)
    # Locked so that a concurrent delete or purge cannot miss the run.
    async with locked(call, job.dataset_id, request.if_version, even_bundled=True) as (tx, _):
        await queries.insert(tx, job)
        if request.external:
            external.keep_open(call.services, job)
        else:
            await dispatch.start_pass(call.services, tx, job, job.total, asks_agent=True)
        await queries.save(tx, job)
        await call.remember(tx, _RunId(id=job.id))
    return await _read(call, job.id, wait=True) if request.wait else job.describe()


@operation("runs.list", "GET /runs", role=Role.READER, for_runners=True)
async def list_runs(call: Call, request: ListRuns) -> Page[Run | RunVerdict]:
    """List runs, latest first."""
    if request.branch and call.role is Role.RUNNER:
        raise Forbidden("A runner does not see a run's labels, and so may not select by branch.")
    window = window_of(request, UUID)
    async with call.connection() as connection:
        jobs, count = await queries.page(connection, call.project, request, window)
    return window.page([_as_visible(call, job.describe()) for job in jobs], count, lambda run: run.id)


@operation("runs.get", "GET /runs/{run_id}", role=Role.READER, slow=True, for_runners=True)
async def get_run(call: Call, request: GetRun) -> Run | RunVerdict:
    """Read a run's progress and scores."""
    return _as_visible(call, await _read(call, request.run_id, wait=request.wait))


@operation("runs.trials", "GET /runs/{run_id}/trials", role=Role.READER)
async def list_trials(call: Call, request: ListTrials) -> Encoded[Page[Trial]]:
    """List the trials that have ended, in sequence order unless they are sorted."""
    window = window_of(request, tuple[Count, Int32])
    after, skip = (window.mark, 0) if window.mark and not request.sort else ((0, 0), window.offset)
    done = 0

    async def read(connection: Connection, listed: int) -> Batch:
        nonlocal done
        stored, used = await trial_queries.read(connection, job, keys[done:])
        if listed and len(stored) < used:
            await queries.get(connection, job.id)  # The trials of a deleted dataset must not seem to end here.
        done += used
        return Batch([trials.describe(job, trial) for trial in stored], done == len(keys))

    def meta(_: int) -> PageMeta:
        has_more = keys and window.offset + len(keys) < count
        mark = (keys[-1].sequence_number, keys[-1].repeat) if has_more else None
        return PageMeta(pagination=window.pagination(count, len(keys), mark))

    async with call.connection() as connection:
        job = await _narrowed(connection, request)
    setup.require_evaluator(request.sort_evaluator, job.evaluators, "sortEvaluator")
    numbers = await trial_queries.selected_numbers(call.services.database, job, request)
    async with call.connection() as connection:
        keys, rest = await trial_queries.find(
            connection, job, request, numbers, after=after, skip=skip, limit=window.size
        )
        count = getattr(job.totals, request.status or "ended") if rest is None else window.offset - skip + rest
        first = await read(connection, 0)
    return page_in_pieces(call.services.database, first, read, meta)


@operation("runs.groups", "GET /runs/{run_id}/groups", role=Role.READER, slow=True)
async def list_groups(call: Call, request: ListRunGroups) -> Page[RunGroup]:
    """Break a run's scores down by tag, split or metadata value, worst first."""
    window = window_of(request, Count)
    async with call.connection() as connection:
        job = await _narrowed(connection, request)
    max_bytes = 2 * call.settings.example_max_bytes
    listed, count = await groups.page(call.services.database, job, request, window.offset, max_bytes)
    return Page(data=listed, meta=_by_position(window, count))


async def _narrowed(connection: Connection, request: ListTrials | ListRunGroups) -> RunState:
    job = await queries.get(connection, request.run_id)
    if request.version is not None:
        raise invalid("version", "does not apply, since a run has the one version that it started with")
    setup.require_evaluator(request.evaluator, job.evaluators)
    return job


def _by_position(window: Window[int], count: int) -> PageMeta:
    """For a list that is ranked anew for each request, so that its cursor holds only a position."""
    end = window.offset + window.size
    return PageMeta(pagination=window.pagination(count, window.size, end if end < count else None))


@operation("runs.errors", "GET /runs/{run_id}/errors", role=Role.READER)
async def list_errors(call: Call, request: RunRequest) -> list[RunError]:
    """Count a run's trials by why they failed or lack a score: the 100 most frequent causes."""
    async with call.connection() as connection:
        job = await queries.get(connection, request.run_id)
        return await trial_queries.errors_of(connection, job.id, _MOST_ERRORS)


@operation("runs.open_trials", "GET /runs/{run_id}/open-trials", role=Role.EDITOR, slow=True)
async def list_open_trials(call: Call, request: ListOpenTrials) -> Encoded[list[OpenTrial]]:
    """The next trials that an external run lacks, with their examples. The list is empty once there are no more."""
    if request.shard >= request.shards:
        raise invalid("shard", f"must be from 0 to {request.shards - 1}, since there are {request.shards} shards")
    async with call.connection() as connection:
        job = await queries.get(connection, request.run_id)
        external.require_external(job)
        return Encoded(encode({"data": await external.open_trials(connection, job, request)}))


@operation("runs.add_trials", "POST /runs/{run_id}/trials", role=Role.EDITOR, replay=_replay)
async def add_trials(call: Call, request: AddTrials) -> Run:
    """Store a batch of an external run's results. A trial that is already measured keeps its first result."""
    async with jobs.locked(call, queries, request.run_id) as (tx, job):
        await external.add(call.services, tx, job, request.trials)
        await call.remember(tx, _RunId(id=job.id))
    return job.describe()


@operation("runs.finish", "POST /runs/{run_id}/finish", role=Role.EDITOR, replay=_replay, slow=True)
async def finish_run(call: Call, request: GetRun) -> Run:
    """End an external run, once the workers have added any built-in scores. One that is finished stays as it is."""
    async with jobs.locked(call, queries, request.run_id) as (tx, job):
        external.require_external(job)
        if job.due_at:
            await external.finish(call.services, tx, job)
        await call.remember(tx, _RunId(id=job.id))
    return await _read(call, job.id, wait=True) if request.wait else job.describe()


@operation("runs.export", "GET /runs/{run_id}/trials/export", role=Role.READER, slow=True, is_export=True)
async def export_trials(call: Call, request: ExportTrials) -> FileReply:
    """Download the trials that have ended, with a column for each evaluator."""
    async with call.connection() as connection:
        job = await queries.get(connection, request.run_id)
    writer = exports.writer_for(job, request)
    chunks = exports.write(call.services.database, job, writer)
    return FileReply(f"run-{job.id}.{writer.extension}", writer.media_type, chunks, {})


@operation("runs.compare", "GET /runs/{run_id}/compare", role=Role.READER, slow=True)
async def compare_runs(call: Call, request: CompareRuns) -> Comparison:
    """Compare a completed run with a baseline, on the examples that are unchanged between them."""
    baseline, job = await _comparable(call, request.run_id, request.baseline)
    ours, theirs = await asyncio.gather(*(score_tables.of(call.services.database, run) for run in (job, baseline)))
    async with call.connection() as connection:
        pairs = await comparison.pair(connection, job, ours, baseline, theirs, comparison.compared(job, baseline))
        worse = await comparison.worse_examples(connection, ours, pairs, request.limit)
    differences = await comparison.differences(pairs)
    return Comparison(
        run_id=job.id,
        baseline=baseline.id,
        differences=differences,
        regressed=any(difference.regressed for difference in differences.values()),
        worse_examples=worse,
        edited=len(pairs.edited.ours),
    )


@operation("runs.diff", "GET /runs/{run_id}/diff", role=Role.READER, slow=True)
async def diff_runs(call: Call, request: DiffRuns) -> Encoded[Page[ExampleDiff]]:
    """Set the answers of two to five completed runs side by side, for all examples or those that changed."""
    window = window_of(request, Count)
    runs = await _comparable(call, request.run_id, request.baseline, *request.also)
    if len({run.id for run in runs}) < len(runs):
        raise Invalid("A run is named twice. The run, its baseline and each one in also must differ.")
    shared = dict.fromkeys(name for job in runs[1:] for name in comparison.compared(job, runs[0]))
    setup.require_evaluator(request.evaluator, list(shared))
    database = call.services.database
    rows, count = await diffs.rows(database, runs, request, window.offset)
    sizes, describe = [2 * EXCERPT_CHARACTERS * len(runs)] * len(rows), partial(diffs.describe, runs, request)
    async with call.connection() as connection:
        return await page_of_known(database, connection, rows, sizes, describe, _by_position(window, count))


async def _comparable(call: Call, run_id: UUID, baseline_id: UUID | None, *also: UUID) -> list[RunState]:
    """The baseline, and then the runs that are compared with it."""
    async with call.connection() as connection:
        job = await queries.get(connection, run_id)
        setup.require_complete(job, "be compared")
        if not (baseline_id := baseline_id or job.baseline):
            raise Invalid(
                "The run has no baseline, as no earlier run like it earned that. Name another run in baseline."
            )
        baseline, *more = [await queries.get_in(connection, job.project, each) for each in (baseline_id, *also)]
    for run in (job, *more):
        setup.require_complete(run, "be compared")
        setup.require_comparable(run, baseline)
    return [baseline, job, *more]


@operation("runs.trends", "GET /trends", role=Role.READER, slow=True)
async def list_trends(call: Call, request: ListTrends) -> Page[Trend]:
    """List the scores over time of each series that has completed two or more runs, with dates and commits."""
    window = window_of(request, Count)
    async with call.connection() as connection:
        listed, count = await trends.page(connection, call.project, request, window.offset)
    return Page(data=listed, meta=_by_position(window, count))


@operation("runs.retry", "POST /runs/{run_id}/retry", role=Role.EDITOR, status=202, replay=_replay, slow=True)
async def retry_run(call: Call, request: GetRun) -> Run:
    """Run again only what was not measured. A trial that has an answer and lacks a score is only scored.

    An external run takes results again, until it is finished.
    """
    async with _reopening(call, request.run_id) as (tx, job):
        if not (job.has_ended or job.due_at):
            raise Conflict(f"The run {job.id} is still {job.status}. Wait for it to end, or cancel it.")
        if not job.status.is_complete or any(tally.errors for tally in job.totals.tallies.values()):
            await setup.renew_agents(tx, job)
            if job.target:
                due = await dispatch.count_due(tx, job, asks_agent=True)
                await dispatch.start_pass(call.services, tx, job, due, asks_agent=True)
            else:
                external.keep_open(call.services, job)
    return await _read(call, job.id, wait=True) if request.wait else job.describe()


@operation("runs.rescore", "POST /runs/{run_id}/rescore", role=Role.EDITOR, status=202, replay=_replay, slow=True)
async def rescore_run(call: Call, request: RescoreRun) -> Run:
    """Score a completed run's stored responses with further evaluators. The agent under test is not called."""
    async with _reopening(call, request.run_id) as (tx, job):
        setup.require_complete(job, "be rescored")
        await setup.add_evaluators(tx, job, request.evaluators, request)
        due = await dispatch.count_due(tx, job, asks_agent=False)
        await dispatch.start_pass(call.services, tx, job, due, asks_agent=False)
    return await _read(call, job.id, wait=True) if request.wait else job.describe()


@asynccontextmanager
async def _reopening(call: Call, run_id: UUID) -> AsyncIterator[tuple[Connection, RunState]]:
    async with call.connection() as connection:
        dataset_id = (await queries.get(connection, run_id)).dataset_id
    # As at its start, a concurrent delete or purge must not miss that the run is under way.
    async with (
        locked(call, dataset_id, None, even_bundled=True) as (tx, _),
        jobs.locked(call, queries, run_id, within=tx) as (_, job),
    ):
        yield tx, job
        await queries.save_setup(tx, job)
        await call.remember(tx, _RunId(id=job.id))


@operation("runs.cancel", "POST /runs/{run_id}/cancel", role=Role.EDITOR, replay=_replay)
async def cancel_run(call: Call, request: RunRequest) -> Run:
    """Stop a run, and keep the trials that have ended. One that has already ended stays as it is."""
    job = await jobs.cancel(
        call,
        jobs.locked(call, queries, request.run_id),
        stop=lambda tx, job: ending.stop(call.services, tx, job),
        record=lambda job: _RunId(id=job.id),
    )
    return job.describe()


@operation("runs.set_gates", "PUT /runs/{run_id}/gates", role=Role.EDITOR, replay=_replay, slow=True)
async def set_gates(call: Call, request: SetGates) -> Run:
    """Judge a completed run by other gates. If it fails one, it is no longer a baseline."""
    async with jobs.locked(call, queries, request.run_id) as (tx, job):
        setup.require_complete(job, "be given other gates")
        setup.require_known_floors(job, request)
        await baselines.apply_gates(tx, job, Gates(**{name: getattr(request, name) for name in Gates.model_fields}))
        await queries.save_setup(tx, job)
        await call.remember(tx, _RunId(id=job.id))
    return job.describe()


@operation("runs.accept", "POST /runs/{run_id}/accept", role=Role.EDITOR, replay=_replay)
async def accept_run(call: Call, request: RunRequest) -> Run:
    """Make a completed run the baseline of the next one like it, and close its alert."""
    async with jobs.locked(call, queries, request.run_id) as (tx, job):
        setup.require_complete(job, "be accepted")
        if not any(tally.scored for tally in job.totals.tallies.values()):
            raise Conflict(f"The run {job.id} measured nothing, so as a baseline it would hide every regression.")
        if not job.totals.succeeded:
            raise Conflict(f"The agent answered no trial of the run {job.id}, so no later run could score below it.")
        job.anchors = {}
        await queries.close_alert(tx, job)
        job.accepted_by, job.accepted_at, job.is_sound = call.caller.name, datetime.now(UTC), True
        await call.remember(tx, _RunId(id=job.id))
    return job.describe()


@operation("runs.dismiss", "POST /runs/{run_id}/dismiss", role=Role.EDITOR, replay=_replay)
async def dismiss_alert(call: Call, request: RunRequest) -> Run:
    """Close a run's alert, and leave the baseline as it is. A run without an open alert does not change."""
    async with jobs.locked(call, queries, request.run_id) as (tx, job):
        if job.has_open_alert:
            await queries.close_alert(tx, job)
        await call.remember(tx, _RunId(id=job.id))
    return job.describe()


async def _read(call: Call, run_id: UUID, *, wait: bool) -> Run:
    wakeup = call.services.run_ended
    job = await jobs.read(call.services, queries, run_id, wakeup, until=lambda job: job.has_ended or not wait)
    return job.describe()
