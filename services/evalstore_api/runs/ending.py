"""Every run ends here, in a state that says what happened. Any result that comes in later is ignored."""

from datetime import UTC, datetime

from prometheus_client import Counter

from evalstore.models.events import RunFinished, RunRegressed
from evalstore.models.generations import JobError
from evalstore.models.runs import RunStatus
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Services
from evalstore_api.runs import baselines, staged_copies
from evalstore_api.runs.queries import slots, trials
from evalstore_api.runs.state import RunState

_ENDINGS = Counter("evalstore_runs", "Runs that ended.", ["status"])
_UNMEASURABLE = "The run stopped early, because its agent could not be measured."


async def complete(services: Services, tx: Connection, job: RunState) -> None:
    """End a run whose trials have all ended, and compare it with its baseline."""
    job.total = job.totals.ended  # A purge may have taken others while the run was stopped.
    await baselines.conclude(tx, job)
    has_warnings = job.totals.failed or any(tally.errors for tally in job.totals.tallies.values())
    await _end(services, tx, job, RunStatus.COMPLETED_WITH_WARNINGS if has_warnings else RunStatus.COMPLETED)


async def stop(
    services: Services, tx: Connection, job: RunState, error: JobError | None = None, *, is_unmeasurable: bool = False
) -> None:
    """End a run early: as failed if there is an error, or else as cancelled.

    A run that is only being retried or rescored has all its trials, so it completes again with what it has.
    One whose agent cannot be measured lacks the evidence for its gates, just as if it had gone on to its end.
    """
    if job.completed_at:
        await complete(services, tx, job)
    else:
        job.error, job.gate_failures = error, [_UNMEASURABLE] if is_unmeasurable else []
        await _end(services, tx, job, RunStatus.FAILED if error else RunStatus.CANCELLED)


async def _end(services: Services, tx: Connection, job: RunState, status: RunStatus) -> None:
    await staged_copies.release(services, tx, job, await slots.delete_all(tx, job.id))
    job.status, job.due_at, job.finished_at = status, None, datetime.now(UTC)
    job.latency_ms = await trials.latency_of(tx, job.id)
    services.database.after_commit(tx, services.run_ended.notify)
    services.database.after_commit(tx, _ENDINGS.labels(status).inc)
    facts = dict(job.describe()) | {"run_id": job.id, "regressed": job.alert is not None}
    await services.outbox.add_event(tx, RunFinished(**facts, error_code=job.error and job.error.code))
    if job.alert:
        await services.outbox.add_event(tx, RunRegressed(**facts))
