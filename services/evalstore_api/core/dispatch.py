"""Performs an operation for any transport: the same roles, idempotency and errors for all."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Hashable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import cache
from typing import Any, Literal

import msgspec
from opentelemetry.trace import Span
from prometheus_client import Counter, Histogram

from evalstore.errors import EvalstoreError, OutcomeUnknown, Unavailable
from evalstore.models.base import Request
from evalstore.models.tokens import CreateToken, Role
from evalstore_api.core import audit, disks, idempotency
from evalstore_api.core.authorization import Absent, Owner, authorize
from evalstore_api.core.heartbeat import current_arrival
from evalstore_api.core.operation import Call, Caller, Operation, Services, SpooledFile
from evalstore_api.core.replies import Encoded, encode, error_body
from evalstore_runtime.observability import tracing

log = logging.getLogger(__name__)

_DEADLINE_SECONDS = 120
_SLOW_DEADLINE_SECONDS = 3600

Transport = Literal["http", "queue"]

_LABELS = ("operation", "transport", "status")
_REQUESTS = Counter("evalstore_requests", "Requests answered.", _LABELS)
_DURATIONS = Histogram(
    "evalstore_request_duration_seconds",
    "From taking a request to answering it.",
    _LABELS,
    buckets=(0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60),
)


async def perform(
    operation: Operation[Any, Any],
    services: Services,
    caller: Caller,
    request: Request,
    *,
    idempotency_key: str | None = None,
    file: SpooledFile | None = None,
    slow_seconds: float = _SLOW_DEADLINE_SECONDS,
) -> object:
    attempt = None
    if idempotency_key and operation.is_write:
        arrival = current_arrival.get() or services.database.arrivals.now()
        attempt = idempotency.Attempt.of(caller.id, idempotency_key, _fingerprint(operation, request, file), arrival)
    call = None
    try:
        async with asyncio.timeout(slow_seconds if operation.slow else _DEADLINE_SECONDS):
            try:
                owner = await authorize(services, operation, caller, request)
            except Absent as error:
                call = Call(services, caller, file, attempt, operation.is_write, caller.default_project)
                return await _answer_as_before(operation, call, request, error)
            action = _action_of(operation, caller, request, owner)
            project = owner.project or caller.default_project
            call = Call(services, caller, file, attempt, operation.is_write, project, action)
            return await _run_once(operation, call, request)
    except (TimeoutError, Unavailable) as error:
        if call and call.may_have_committed.is_set():
            raise outcome_unknown(operation) from error
        if isinstance(error, Unavailable):
            raise
        raise Unavailable(f"{operation.name} did not finish in time. Try again shortly.") from None


def read_slot(
    services: Services, caller: Caller, operation: Operation[Any, Any], request: Request
) -> AbstractAsyncContextManager[None]:
    """A slot in the caller's share of reads. Writes have their share in `Call`, and waiting for a job needs none."""
    fields = vars(request)
    if operation.is_write or fields.get("wait"):
        return nullcontext()
    return read_slot_for(services, caller, operation.name, tuple(map(fields.get, operation.path_fields)))


@asynccontextmanager
async def read_slot_for(services: Services, caller: Caller, kind: str, subject: Hashable) -> AsyncIterator[None]:
    """Only a few reads of each kind run at once, so they can fill neither the connection pool nor the memory.

    A slot is held while one piece of a reply is made, and never while a client receives it. Each limit is below the
    next, so a busy dataset leaves slots to its caller's other datasets, and a busy caller leaves slots to others.
    """
    semaphore, fifth = services.semaphores.get, services.settings.database_pool_size // 5
    async with (
        semaphore((kind, caller.id, subject), fifth),
        semaphore((kind, caller.id), 2 * fifth),
        semaphore(kind, 3 * fifth),
    ):
        yield


def outcome_unknown(operation: Operation[Any, Any]) -> OutcomeUnknown:
    return OutcomeUnknown(
        f"An outage interrupted {operation.name}, and it may or may not have been saved. "
        "Send it again under the same idempotency key, or read before you repeat it."
    )


def report_failure(name: str, error: Exception) -> tuple[int, bytes]:
    """The status and body for an exception. The log gets no message, which could quote an example."""
    error = disks.explained(error)
    known = error if isinstance(error, EvalstoreError) else None
    refusal = known or EvalstoreError("Something went wrong on our side. The server's log has this errorId.")
    error_id, body = error_body(refusal)
    details = {"operation": name, "status": refusal.status, "code": refusal.code, "errorId": error_id}
    if known:
        log.info("request refused", extra=details)
    else:
        log.error("request failed", extra=details, exc_info=error)
    return refusal.status, body


def record_request(span: Span, operation: str, transport: Transport, status: int, started: float) -> None:
    """Count and time a request. Every label comes from a fixed set, and none from the caller."""
    count, duration = _series(operation, transport, status)
    count.inc()
    duration.observe(time.perf_counter() - started)
    span.set_attribute("http.response.status_code" if transport == "http" else "evalstore.status", status)
    if status >= 500:
        tracing.mark_failed(span, str(status))


def _action_of(operation: Operation[Any, Any], caller: Caller, request: Request, owner: Owner) -> audit.Action | None:
    if not (operation.is_write or operation.is_export):
        return None
    is_for_all_projects = isinstance(request, CreateToken) and not request.project and caller.role is Role.ADMIN
    return audit.Action.of(operation.name, None if is_for_all_projects else owner.project, request, owner.dataset_id)


async def _run_once(operation: Operation[Any, Any], call: Call, request: Request) -> object:
    # Repeats are rare, so the write is simply tried. A repeat either finds its idempotency record and rolls back,
    # or is refused because of its own first effect, such as the name that it took.
    try:
        reply = await operation.run(call, request)
    except (EvalstoreError, idempotency.AlreadyDone) as error:
        return await _answer_as_before(operation, call, request, error)
    if operation.is_export:
        async with call.connection() as connection:
            await call.record(connection)
    return reply


async def _answer_as_before(operation: Operation[Any, Any], call: Call, request: Request, error: Exception) -> object:
    """The reply that the write had the first time. Raises `error` if this is no repeat."""
    if call.attempt is None:
        raise error
    async with call.connection() as connection:
        if isinstance(error, EvalstoreError) and error.status < 500:
            await idempotency.save_refusal(connection, call.attempt)
        record = await idempotency.find(connection, call.attempt)
        if record is None:
            raise error
        call.may_have_committed.set()
        await idempotency.wait_for_standbys(connection, call.attempt)
    if operation.replay:
        return await operation.replay(call, request, record)
    return None if record == "null" else Encoded(encode({"data": msgspec.Raw(record)}))


def _fingerprint(operation: Operation[Any, Any], request: Request, file: SpooledFile | None) -> str:
    fields = request.model_dump_json(exclude_unset=True)
    return json.dumps([operation.name, fields, file and [file.content_hash, file.filename]])


@cache
def _series(*labels: str | int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(*labels), _DURATIONS.labels(*labels)
