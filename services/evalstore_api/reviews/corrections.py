"""Making an agent's answer a reference of its example: one that a trial gave, or one that a log recorded."""

from collections.abc import Sequence
from typing import Any

from asyncpg import Record
from pydantic.alias_generators import to_snake

from evalstore._internal.rows import TASK_FIELDS
from evalstore.errors import Conflict, VersionConflict
from evalstore.evaluation.final_answers import obstacle_to, stored_letter
from evalstore.models.base import Page, PageMeta, VersionedWrite
from evalstore.models.examples import Example, ExampleContent, UpdateExample
from evalstore.models.reviews import AcceptAnswer, ConfirmReply, ListLoggedReplies, LoggedReply, Reference
from evalstore.models.tokens import Role
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.paging import Count, page_of_known, window_of
from evalstore_api.core.replies import Encoded
from evalstore_api.datasets.operations import examples
from evalstore_api.datasets.queries import datasets, revisions
from evalstore_api.datasets.queries.revisions import Revision
from evalstore_api.datasets.rendering import as_models
from evalstore_api.reviews import queries
from evalstore_api.reviews.logged_replies import reply_of
from evalstore_api.runs import trials
from evalstore_api.runs.queries import runs
from evalstore_api.runs.queries.trials import StoredTrial
from evalstore_api.runs.state import RunState

_replay = examples.update_example.replay
_TASK = (*TASK_FIELDS, "input_artifact_id")


@operation("reviews.accept", "POST /trials/{trial_id}/accept", role=Role.EDITOR, replay=_replay)
async def accept_answer(call: Call, request: AcceptAnswer) -> Encoded[Example]:
    """Make a trial's answer a further right answer of its example, or the expected one. The run's scores stay.

    It is refused if the example's task has changed since the trial. A reference that has changed since is replaced only
    if `ifVersion` shows that the caller has seen it.
    """
    async with call.connection() as connection:
        found = await queries.find_trial(connection, request.trial_id)
        job = await runs.get(connection, found.run_id)
        trial = await queries.read_trial(connection, job, found)
        tried = await revisions.require(connection, found.example_id, found.valid_from)
        current = (await revisions.valid_at(connection, [found.example_id], revisions.CURRENT - 1)).get(
            tried.example_id
        )
    if current is None:
        raise Conflict("The trial's example has been deleted. Restore it first.")
    if any(getattr(tried, name) != getattr(current, name) for name in _TASK):
        raise Conflict(
            "The example's task has changed since this trial, so its answer is to another question. Run it again."
        )
    field, answer = to_snake(request.into), _answer_of(job, trial, request.into)
    content = ExampleContent.from_row(current.row)
    if field == "accepted_responses":
        is_known = answer in (content.expected_response, *content.accepted_responses)
        answer = [*content.accepted_responses, *([] if is_known else [answer])]
    elif request.if_version is None and getattr(tried, field) != getattr(current, field):
        raise VersionConflict(
            f"Someone has changed the example's {request.into} since this trial. Read the example again. "
            f"To replace that too, pass its version, {current.valid_from}, as ifVersion."
        )
    return await _save(call, request, current, {field: answer}, f"Take {request.into} from a trial of run {job.id}")


@operation("reviews.logged", "GET /datasets/{dataset_id}/logged-replies", role=Role.READER)
async def list_logged_replies(call: Call, request: ListLoggedReplies) -> Encoded[Page[LoggedReply]]:
    """List the examples from logs and traces that have no reference yet, each with the reply that was logged."""
    window = window_of(request, Count)

    async def describe(connection: Connection, rows: Sequence[Record]) -> list[LoggedReply]:
        found = await revisions.valid_at(connection, [row["example_id"] for row in rows], snapshot.version)
        in_order = sorted(found.values(), key=lambda revision: revision.sequence_number)
        return [
            LoggedReply(example=example, **reply_of(example.metadata)._asdict())
            for example in await as_models(connection, in_order)
        ]

    async with call.connection() as connection:
        snapshot = await datasets.snapshot_of(connection, request.dataset_id, None)
        rows, count = await queries.logged_examples(connection, snapshot, request.after, window)
        listed = rows[: window.size]
        next_mark = listed[-1]["sequence_number"] if len(rows) > window.size else None
        meta = PageMeta(pagination=window.pagination(count, len(listed), next_mark), version=snapshot.version)
        sizes = [2 * row["bytes"] for row in listed]
        return await page_of_known(call.services.database, connection, listed, sizes, describe, meta)


@operation("reviews.confirm", "POST /examples/{example_id}/confirm", role=Role.EDITOR, replay=_replay)
async def confirm_reply(call: Call, request: ConfirmReply) -> Encoded[Example]:
    """Make the reply that was logged for an example its reference, or give the right one in its place.

    An example that has a reference already is changed only if `ifVersion` shows that the caller has seen it.
    """
    async with call.connection() as connection:
        current = await revisions.require(connection, request.example_id)
    logged = reply_of(ExampleContent.from_row(current.row).metadata)
    if request.if_version is None and (current.expected_response or current.expected_tool_calls):
        raise VersionConflict(
            "The example has a reference already. Read it again. "
            f"To replace that, pass its version, {current.valid_from}, as ifVersion."
        )
    text = request.expected_response or (None if logged.failed else logged.response)
    fields: dict[str, Any] = {"expected_response": text} if text else {}
    if request.tool_calls and not logged.tool_calls:
        raise Conflict("No tool calls were logged for this example, so there are none to expect.")
    if request.tool_calls or (request.tool_calls is None and logged.tool_calls and not text and not logged.failed):
        fields["expected_tool_calls"] = logged.tool_calls
    if not fields:
        cause = "The logged call failed" if logged.failed else "The example has no logged reply"
        raise Conflict(f"{cause}, so there is nothing to confirm. Give the right answer as expectedResponse.")
    verb = "Correct" if request.expected_response not in (None, logged.response) else "Confirm"
    return await _save(call, request, current, fields, f"{verb} a logged reply")


def _answer_of(job: RunState, trial: StoredTrial, reference: Reference) -> Any:
    """The trial's answer to the first prompt, as the reference holds one."""
    result, example = trial.result, trial.example
    as_given = trials.as_given(job, example, result.repeat)
    if obstacle := obstacle_to(reference, result, example, as_given, job.definitions):
        raise Conflict(obstacle)
    if reference == "expectedToolCalls":
        return list(result.tool_calls)
    assert result.response
    return stored_letter(result.response, example, as_given) if example.choices else result.response.strip()


async def _save(
    call: Call, request: VersionedWrite, read: Revision, fields: dict[str, Any], message: str
) -> Encoded[Example]:
    """The edit is conditional on the revision that it was made from, so it loses nobody's meanwhile."""
    version = read.valid_from if request.if_version is None else request.if_version
    edit = UpdateExample(example_id=read.example_id, if_version=version, message=request.message or message, **fields)
    return await examples.update_example.run(call, edit)
