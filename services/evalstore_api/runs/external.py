"""External runs, whose trials the caller executes and posts. Workers only add any built-in scores that they lack."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from uuid import UUID

from evalstore.errors import Conflict
from evalstore.models.evaluators import FUNCTION
from evalstore.models.generations import JobError
from evalstore.models.runs import ListOpenTrials, RunStatus
from evalstore.models.tokens import Role
from evalstore.models.trials import TrialResult
from evalstore_api.core.database import Connection
from evalstore_api.core.ids import new_ids
from evalstore_api.core.operation import Services
from evalstore_api.core.replies import PIECE_BYTES
from evalstore_api.core.validation import invalid
from evalstore_api.datasets import rendering
from evalstore_api.datasets.queries import revisions
from evalstore_api.runs import dispatch, ending, trials
from evalstore_api.runs.queries import selections
from evalstore_api.runs.queries import trials as queries
from evalstore_api.runs.queries.selections import Wanted
from evalstore_api.runs.queries.trials import EndedTrial
from evalstore_api.runs.state import RunState

_NOT_REPORTED = JobError(code="TRIAL_NOT_REPORTED", message="The run was finished without a result for this trial.")


def keep_open(services: Services, job: RunState) -> None:
    """Have the run take results, until it has heard nothing for longer than a trial may take."""
    job.status, job.error, job.finished_at = RunStatus.RUNNING, None, None
    job.due_at = datetime.now(UTC) + timedelta(seconds=_silence_allowed(services, job))


async def open_trials(connection: Connection, job: RunState, request: ListOpenTrials) -> list[object]:
    """As many as the request allows and a piece of a reply holds."""
    functions = [place for place, evaluator in enumerate(job.definitions) if evaluator.kind == FUNCTION]
    after = request.after, job.repeats if request.after_repeat is None else request.after_repeat
    wanted = Wanted(after, functions, unmeasured=True, shards=request.shards, shard=request.shard)
    due, room = [], PIECE_BYTES
    for trial in await selections.due(connection, job, wanted, request.limit):
        due.append(trial)
        if (room := room - trial.bytes) <= 0:
            break
    found = await revisions.valid_at(connection, {trial.example_id for trial in due}, job.version)
    due = [trial for trial in due if trial.example_id in found]
    given = [found[trial.example_id] for trial in due]
    if job.shuffle_choices:
        rows = (trials.as_given(job, revision.row, trial.repeat) for revision, trial in zip(given, due, strict=True))
        given = [revision._replace(**row._asdict()) for revision, row in zip(given, rows, strict=True)]
    stored = await queries.results_of(connection, job, [trial[:2] for trial in due if trial.is_answered])
    return [
        {"example": example, "repeat": trial.repeat, "stored": stored.get(trial[:2]) if trial.is_answered else None}
        for example, trial in zip(await rendering.render(connection, given, Role.READER), due, strict=True)
    ]


async def add(services: Services, tx: Connection, job: RunState, results: Sequence[TrialResult]) -> None:
    """All are stored, or none."""
    require_open(job)
    selected = await selections.revisions_selected(tx, job, [result.example_id for result in results])
    names, seen, ended = set(job.evaluators), set[tuple[UUID, int]](), []
    for place, (result, trial_id) in enumerate(zip(results, new_ids(), strict=False)):
        if not (revision := selected.get(result.example_id)):
            raise invalid(f"trials.{place}.exampleId", f"is {result.example_id}, which is not in the run's selection")
        if (key := (result.example_id, result.repeat)) in seen:
            raise invalid(f"trials.{place}", f"is a second result for the example {result.example_id}")
        if fault := _fault_of(job, result, names):
            raise invalid(f"trials.{place}.{fault[0]}", fault[1])
        seen.add(key)
        ended.append(EndedTrial(trial_id, revision["sequence_number"], revision["valid_from"], result))
    await trials.record(tx, job, ended)
    keep_open(services, job)


async def finish(services: Services, tx: Connection, job: RunState) -> None:
    """A trial that was never reported counts as unmeasured, so a run that is cut short passes no gate."""
    if job.totals.ended < job.total:
        job.totals.add_unmeasured(await selections.insert_unreported(tx, job, _NOT_REPORTED))
    due = await dispatch.count_due(tx, job, asks_agent=False)
    await dispatch.start_pass(services, tx, job, due, asks_agent=False)


async def end_if_abandoned(services: Services, tx: Connection, job: RunState) -> None:
    if job.due_at and job.due_at <= datetime.now(UTC):
        cause = (
            f"The run was abandoned: nothing was heard from it for {_silence_allowed(services, job):g} s. "
            "Its trials are kept, and it can be resumed."
        )
        await ending.stop(services, tx, job, JobError(code="RUN_ABANDONED", message=cause))


def require_external(job: RunState) -> None:
    if job.target:
        raise Conflict(f"The workers execute the run {job.id}. Start one with external=true to post your own results.")


def require_open(job: RunState) -> None:
    require_external(job)
    if not job.due_at:
        state = f"is {job.status}" if job.has_ended else "is finished, and is being scored"
        raise Conflict(f"The run {job.id} {state}, so it takes no results. POST /runs/{job.id}/retry opens it again.")


def _silence_allowed(services: Services, job: RunState) -> float:
    return services.settings.run_stall_timeout + job.timeout


def _fault_of(job: RunState, result: TrialResult, evaluators: set[str]) -> tuple[str, str] | None:
    """The field that is wrong, and how."""
    if result.repeat > job.repeats:
        return "repeat", f"is {result.repeat}, and the run has {job.repeats} for each example"
    if not result.measured and not result.error:
        return "error", "must say why nothing was measured"
    for field, named in (
        ("scores", result.scores),
        ("scoreReasons", result.score_reasons),
        ("scoreErrors", result.score_errors),
    ):
        if named and not evaluators.issuperset(named):
            unknown = min(named.keys() - evaluators)[:100]
            return field, f"has {unknown!r}, which is not among the run's evaluators ({', '.join(job.evaluators)})"
    if result.score_errors and (both := result.score_errors.keys() & result.scores.keys()):
        return "scoreErrors", f"has {min(both)!r}, which also has a score"
    return None
