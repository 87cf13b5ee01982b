"""Listing, replaying and deleting the queue commands that kept failing."""

import contextlib
from functools import partial
from uuid import UUID

from evalstore._internal import exact_json
from evalstore.errors import error_from_json
from evalstore.models.admin import DeadLetter, DeadLetterRequest, Replay
from evalstore.models.base import Page
from evalstore.models.projects import ListInProject
from evalstore.models.tokens import Role
from evalstore_api.access.authentication import authenticate, holder_of
from evalstore_api.core import dead_letters
from evalstore_api.core.commands import execute, send_reply
from evalstore_api.core.operation import Call, Caller, operation
from evalstore_api.core.paging import window_of
from evalstore_runtime.amqp.broker import BrokerError


@operation("deadLetters.list", "GET /dead-letters", role=Role.ADMIN)
async def list_dead_letters(call: Call, request: ListInProject) -> Page[DeadLetter]:
    """List the queue commands that kept failing, oldest first."""
    window = window_of(request, UUID)
    async with call.connection() as connection:
        letters, count = await dead_letters.page(connection, call.listed_project(request.project), window)
    return window.page(letters, count, lambda letter: letter.id)


@operation("deadLetters.replay", "POST /dead-letters/{dead_letter_id}/replay", role=Role.ADMIN, slow=True)
async def replay_dead_letter(call: Call, request: DeadLetterRequest) -> Replay:
    """Try a command again, as its sender and under its idempotency key. If it fails again, it stays listed."""
    async with call.connection() as connection:
        letter = await dead_letters.get(connection, request.dead_letter_id)
    outcome = await execute(call.services, letter.command, partial(_sender_of, call, letter))
    error = exact_json.loads(outcome.body) if outcome.status >= 400 else None
    if error and outcome.status >= 500:
        raise error_from_json(outcome.status, error | {"message": f"The command failed again: {error['message']}"})
    if call.services.mesh:
        with contextlib.suppress(BrokerError):  # The admin gets the outcome all the same.
            await send_reply(call.services.mesh, letter.command, outcome)
    replay = Replay(id=request.dead_letter_id, status=outcome.status, error=error)
    async with call.transaction() as tx:
        await dead_letters.delete(tx, request.dead_letter_id)
        # Without the error, whose message may quote the command.
        await call.remember(tx, replay.model_copy(update={"error": None}))
    return replay


@operation("deadLetters.delete", "DELETE /dead-letters/{dead_letter_id}", role=Role.ADMIN, status=204)
async def delete_dead_letter(call: Call, request: DeadLetterRequest) -> None:
    """Give up on a command."""
    async with call.transaction() as tx:
        await dead_letters.get(tx, request.dead_letter_id)
        await dead_letters.delete(tx, request.dead_letter_id)
        await call.remember(tx)


async def _sender_of(call: Call, letter: dead_letters.Letter) -> Caller:
    if letter.secret_hash is None:
        return await authenticate(call.services, None)
    return letter.oidc_sender or await holder_of(call.services, letter.secret_hash)
