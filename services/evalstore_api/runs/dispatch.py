"""Hands a run's trials to the workers, under the run's lock.

A run has a slot for each trial that it may have open at once, and a message in the queue for each slot that no worker
has. A worker that reports a result gets the slot's next trial in the reply, so a quick trial costs no message. After a
second the slot goes to the back of the queue, so that other runs and other workers get their turn.
"""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from uuid import UUID

from evalstore.models.generations import JobError
from evalstore.models.runs import RunStatus
from evalstore.models.trials import TrialResult
from evalstore_api.core.database import Connection
from evalstore_api.core.ids import new_id
from evalstore_api.core.operation import Services
from evalstore_api.runs import ending, pacing, staged_copies, trials
from evalstore_api.runs.queries import selections
from evalstore_api.runs.queries import slots as queries
from evalstore_api.runs.queries.selections import Wanted
from evalstore_api.runs.queries.trials import EndedTrial
from evalstore_api.runs.state import Dispatch, RunState, Slot
from evalstore_runtime.messages.trials import Report, RunSlot

MOST_STARTS = 5
LOST = JobError(
    code="TRIAL_LOST",
    message=f"Workers took this trial {MOST_STARTS} times, and none reported back. Check the workers' logs.",
)

MOST_SETUP_FAULTS = 10
"""A run fails once this many trials have ended, or all of them, and each met a fault in the set-up."""

_TURN = timedelta(seconds=1)
_ROUNDS = 5
"""How often a slot is sent within EVAL_RUN_STALL_TIMEOUT, if no worker takes it."""


async def count_due(connection: Connection, job: RunState, *, asks_agent: bool) -> int:
    """How many trials a new pass would have."""
    if not asks_agent and not any(job.totals.tallies[job.evaluators[place]].errors for place in job.built_in_places):
        return 0
    return await selections.count_due(connection, job, Wanted((0, 0), job.built_in_places, unmeasured=asks_agent))


async def start_pass(services: Services, tx: Connection, job: RunState, due: int, *, asks_agent: bool) -> None:
    """Have the workers go through the selection for the `due` trials that are missing or lack a score."""
    # Slots' numbers go on, so that a message from an earlier pass finds no slot.
    earlier = job.dispatch
    job.dispatch = Dispatch(asks_agent, unassigned=due, last_slot=earlier.last_slot, is_sparse=earlier.is_sparse)
    job.status, job.error, job.due_at, job.finished_at = RunStatus.QUEUED, None, None, None
    if not job.completed_at:
        job.gate_failures = []
    await _settle(services, tx, job, kept=[], to_send=[])


async def take_reports(services: Services, tx: Connection, job: RunState, reports: Sequence[Report]) -> dict[int, Slot]:
    """Record the results, and return by number the slots whose workers have a trial to do."""
    slots = {slot.number: slot for slot in await queries.numbered(tx, job.id, [report.slot for report in reports])}
    known = [(slots[report.slot], report) for report in reports if report.slot in slots]
    if not known:
        return {}
    if error := await _end_trials(services, tx, job, known):
        await ending.stop(services, tx, job, error, is_unmeasurable=True)
        return {}
    for slot, report in known:
        _take(job, slot, report)
    deliveries = {report.delivery for report in reports}
    held = [slot for slot in slots.values() if slot.delivery in deliveries]
    leaving = {report.delivery for report in reports if report.is_last}
    working, to_send, closed = await _next_steps(tx, job, held, leaving)

    due_at = _after_a_round(services) + timedelta(seconds=job.timeout * (2 if job.judges else 1))
    for slot in working:
        slot.due_at = due_at
    await queries.delete(tx, job.id, [slots.pop(slot.number).number for slot in closed])
    await _settle(services, tx, job, kept=slots.values(), to_send=to_send)
    return {slot.number: slot for slot in working}


async def chase_overdue(services: Services, tx: Connection, job: RunState) -> None:
    """Send again what a worker has not taken or not finished in time: its message may be lost or dead-lettered."""
    overdue, are_busy = await queries.overdue(tx, job.id), await queries.workers_are_busy(tx)
    for slot in overdue:
        # Waiting behind other trials is no fault.
        slot.silences = 0 if are_busy or slot.is_deferred else slot.silences + (slot.delivery is None)
    if any(slot.silences >= _ROUNDS for slot in overdue):
        seconds = services.settings.run_stall_timeout
        cause = f"No worker took a trial for {seconds:g} s. Check that a worker for trials and the broker are running."
        await ending.stop(services, tx, job, JobError(code="RUN_STALLED", message=cause))
    elif overdue:
        await _settle(services, tx, job, kept=overdue, to_send=overdue)


def clear(job: RunState, slot: Slot) -> None:
    slot.trial_id, slot.trial, slot.starts = None, None, 0
    job.dispatch.assigned -= 1


async def _end_trials(
    services: Services, tx: Connection, job: RunState, reports: Sequence[tuple[Slot, Report]]
) -> JobError | None:
    """Returns the cause, if the run is to stop. A result for a trial that is not open is a repeat or comes too late."""
    dispatch, ended, fatal = job.dispatch, [], None
    for slot, report in reports:
        if not (result := report.result) or not slot.trial or not slot.trial_id or slot.trial_id != report.trial_id:
            continue
        if report.retry_after is not None:
            if pacing.pause(job, report.retry_after):
                slot.starts = max(0, slot.starts - 1)
                continue
            result = result.model_copy(update={"error": _still_throttled(result)})
            fatal = result.error if dispatch.unassigned else fatal
        elif result.measured:
            dispatch.pauses = 0
        if slot.trial.is_answered:
            result = _as_scores(job, result)
        else:
            dispatch.asked += 1
            dispatch.setup_faults += report.setup_fault
        ended.append(EndedTrial(slot.trial_id, slot.trial.sequence_number, slot.trial.valid_from, result))
        clear(job, slot)
    if not ended:
        return None
    await trials.record(tx, job, ended)
    await staged_copies.release(services, tx, job, [trial.id for trial in ended])
    if dispatch.setup_faults == dispatch.asked >= min(MOST_SETUP_FAULTS, dispatch.asked + dispatch.unended):
        return ended[-1].result.error or fatal
    return fatal


def _still_throttled(result: TrialResult) -> JobError:
    cause = (
        f"The agent was still throttling after {pacing.MOST_PAUSES} pauses, "
        f"or asked for one of more than {pacing.LONGEST_PAUSE_SECONDS:,} s."
    )
    return JobError(code="AGENT_THROTTLED", message=f"{cause} {result.error.message}" if result.error else cause)


def _as_scores(job: RunState, result: TrialResult) -> TrialResult:
    """Where the answer is already stored, a fault costs the trial only the scores that it was to get."""
    if not result.error:
        return result
    errors = {job.definitions[place].name: result.error for place in job.built_in_places}
    return TrialResult(example_id=result.example_id, repeat=result.repeat, score_errors=errors)


def _take(job: RunState, slot: Slot, report: Report) -> None:
    """Hand the slot to a delivery that reports for the first time, unless another sending of it is with a worker.

    The same sending comes again when its worker has died, and then takes the slot over at once.
    """
    if report.trial_id or report.delivery == slot.delivery or slot.taken_sending not in (None, report.sending):
        return
    job.status = RunStatus.RUNNING
    slot.taken_sending, slot.delivery, slot.taken_at = report.sending, report.delivery, datetime.now(UTC)
    slot.silences, slot.is_deferred = 0, False
    slot.starts += slot.trial is not None and not pacing.paused_until(job)


async def _next_steps(
    tx: Connection, job: RunState, held: list[Slot], leaving: Collection[UUID]
) -> tuple[list[Slot], list[Slot], list[Slot]]:
    """Sort the slots that workers ask about: those with a trial to do, those to queue again, and those to close."""
    dispatch, too_early = job.dispatch, datetime.now(UTC) - _TURN
    had_their_turn = {slot.number for slot in held if not slot.trial and slot.taken_at and slot.taken_at < too_early}
    if had_their_turn:
        await pacing.update_share(tx, job)
    window, is_paused = pacing.window(job), pacing.paused_until(job) is not None
    working, empty, to_send, closed = (list[Slot]() for _ in range(4))
    for slot in held:
        if not slot.trial and (dispatch.slots - len(closed) > window or not dispatch.unassigned):
            closed.append(slot)
        elif is_paused or slot.number in had_their_turn or slot.delivery in leaving:
            to_send.append(slot)
        else:
            (working if slot.trial else empty).append(slot)

    wanted = Wanted(dispatch.after, job.built_in_places, unmeasured=dispatch.asks_agent)
    due = await selections.due(tx, job, wanted, len(empty)) if empty else []
    for slot, trial in zip(empty, due, strict=False):
        slot.trial_id, slot.trial, slot.starts = new_id(), trial, 1
        dispatch.after = trial.sequence_number, trial.repeat
    dispatch.assigned += len(due)
    dispatch.unassigned = max(0, dispatch.unassigned - len(due)) if len(due) == len(empty) else 0
    closed += empty[len(due) :]
    dispatch.slots -= len(closed)
    return working + empty[: len(due)], to_send, closed


async def _settle(
    services: Services, tx: Connection, job: RunState, *, kept: Collection[Slot], to_send: Sequence[Slot]
) -> None:
    """Complete the run, or else open the slots that it has room for, queue them with `to_send`, and save them all."""
    dispatch = job.dispatch
    if not dispatch.unended:
        await ending.complete(services, tx, job)
        return
    now, paused_until, due_at = datetime.now(UTC), pacing.paused_until(job), _after_a_round(services)
    room = max(0, min(pacing.window(job), dispatch.unended) - dispatch.slots)
    opened = [Slot(dispatch.last_slot + n, due_at) for n in range(1, room + 1)]
    dispatch.slots, dispatch.last_slot = dispatch.slots + room, dispatch.last_slot + room

    messages = []
    for slot in (*to_send, *opened):
        slot.release()
        # In a pause the slot is kept back. It falls overdue, and so is sent, when the pause ends.
        slot.is_deferred, slot.due_at = paused_until is not None, paused_until or due_at
        if not slot.is_deferred:
            slot.sendings, slot.sent_at = slot.sendings + 1, now
            messages.append(RunSlot(run_id=job.id, slot=slot.number, sending=slot.sendings))
    await queries.save(tx, job.id, [*kept, *opened])
    if messages:
        await services.outbox.add_work(tx, *messages)


def _after_a_round(services: Services) -> datetime:
    return datetime.now(UTC) + timedelta(seconds=services.settings.run_stall_timeout / _ROUNDS)
