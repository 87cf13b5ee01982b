"""The aiohttp application: a handler for each route, and the API's documents."""

import re
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager
from functools import cache, partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from aiohttp.web_urldispatcher import AbstractRoute
from opentelemetry.trace import Span, SpanKind

from evalstore._internal import exact_json
from evalstore.errors import Forbidden, MethodNotAllowed, NotFound, Unavailable
from evalstore.models.base import Request
from evalstore_api.core.authorization import require_any_role
from evalstore_api.core.dispatch import perform, read_slot, record_request
from evalstore_api.core.heartbeat import current_arrival
from evalstore_api.core.operation import Operation, Services
from evalstore_api.core.replies import FileReply
from evalstore_api.core.validation import validate
from evalstore_api.transports.http import requests
from evalstore_api.transports.http.cookies import identify
from evalstore_api.transports.http.load_shedding import OPEN_REQUEST, LoadShedder, OpenRequest
from evalstore_api.transports.http.openapi import openapi_document
from evalstore_api.transports.http.requests import defer_continue
from evalstore_api.transports.http.responses import file_response, json_response, refuse, send_if_large
from evalstore_api.transports.http.routes import PREFIX, Route, all_routes
from evalstore_api.transports.queue.asyncapi import asyncapi_document
from evalstore_runtime.observability import probes, tracing
from evalstore_runtime.observability.probes import probe_routes

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def create_application(services: Services, shedder: LoadShedder) -> web.Application:
    app = web.Application(middlewares=[_local_only] if services.settings.no_auth else [])
    operations: dict[AbstractRoute, str] = {}
    for route in all_routes():
        # aiohttp's own pattern for a path's field leaves out braces, which a filename may have.
        path = re.sub(r"{(\w+)}", r"{\1:[^/]+}", route.full_path)
        handler = partial(_answer, services, route)
        added = app.router.add_route(route.operation.method, path, handler, expect_handler=defer_continue)
        operations[added] = route.operation.name
    app.router.add_get("/openapi.json", _document(openapi_document))
    app.router.add_get(f"{PREFIX}/openapi.json", _document(openapi_document))
    app.router.add_get("/asyncapi.json", _document(asyncapi_document))
    app.middlewares.append(_guard(shedder, operations))
    app.on_shutdown.append(shedder.cut_all)
    return app


def starting_application() -> web.Application:
    """What the API answers until its database is there and migrated. It is alive, so nothing should restart it."""

    async def not_yet() -> bool:
        return False

    async def unavailable(http: web.Request) -> web.StreamResponse:
        return await refuse(http, "none", Unavailable("The API is waiting for its database. Try again shortly."))

    app = web.Application()
    app.add_routes([*probe_routes({"database": not_yet}), web.route("*", "/{path:.*}", unavailable)])
    return app


async def _answer(services: Services, route: Route, http: web.Request) -> web.StreamResponse:
    current_arrival.set(services.database.arrivals.now())
    operation, settings = route.operation, services.settings
    caller = await identify(services, http)
    http[OPEN_REQUEST].assign_to(caller.id)
    require_any_role(operation, caller)
    run = partial(perform, operation, services, caller, idempotency_key=http.headers.get("Idempotency-Key"))
    if operation.takes_file:
        async with requests.receive(http, operation.takes_file, settings) as received:
            request = validate(operation.request_type, requests.gather(http, route, {}, received.form), settings)
            _move_if_slow(http[OPEN_REQUEST], operation, request)
            reply = await run(request, file=received.file)
    else:
        body = await requests.json_fields(http, route, settings) if http.body_exists else {}
        request = validate(operation.request_type, requests.gather(http, route, body), settings)
        _move_if_slow(http[OPEN_REQUEST], operation, request)
        async with read_slot(services, caller, operation, request):
            reply = await run(request)
    slot = partial(read_slot, services, caller, operation, request)
    if isinstance(reply, FileReply):
        return file_response(reply, slot if operation.slow else None)
    return json_response(operation.status_of(request, reply), reply, slot)


def _move_if_slow(open_request: OpenRequest, operation: Operation[Any, Any], request: Request) -> None:
    """A request that may stay long gives up its place among the quick ones, before it has any effect."""
    capacity = open_request.capacity
    if vars(request).get("wait"):
        open_request.move_to(capacity.waits)
    elif operation.may_take_long(request) and open_request.place is not capacity.slow_clients:
        open_request.move_to(capacity.bulk)


def _document(build: Callable[[], object]) -> Callable[[web.Request], Awaitable[web.Response]]:
    text = cache(lambda: exact_json.dumps(build()))

    async def serve(_: web.Request) -> web.Response:
        return web.json_response(text=text())

    return serve


@web.middleware
async def _local_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Without tokens, only this keeps a web page that the user visits from reaching their datasets."""
    try:
        _refuse_foreign(request)
    except Forbidden as refusal:
        return await refuse(request, "none", refusal)
    return await handler(request)


def _refuse_foreign(http: web.Request) -> None:
    host = http.headers.get("Host", "").lower()
    name, _, port = host.rpartition(":")
    if host not in _LOOPBACK and not (name in _LOOPBACK and port.isdigit()):
        raise Forbidden("Without authentication, evalstore answers only as localhost or 127.0.0.1.")
    if http.headers.get("Origin", f"http://{host}").lower() != f"http://{host}":
        raise Forbidden("Without authentication, evalstore refuses requests from other sites' pages.")


def _guard(shedder: LoadShedder, operations: Mapping[AbstractRoute, str]) -> Middleware:
    """What happens around every request but a probe: it is traced, admitted or shed, and counted."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        route, started = request.match_info.route, time.perf_counter()
        # A route's pattern and never its path, which holds ids and filenames.
        pattern = route.resource.canonical if route.resource else None
        if pattern in probes.PATHS:
            return await handler(request)
        name = operations.get(route) or ("web" if pattern else "none")
        with _span(request, pattern, name) if pattern else tracing.UNTRACED as span:
            try:
                response = await shedder.admit(request, partial(_respond, handler))
            except web.HTTPMethodNotAllowed as error:
                allowed = ", ".join(sorted(error.allowed_methods))
                refusal = MethodNotAllowed(f"This path takes {allowed}, not {request.method}.")
                response = await refuse(request, name, refusal, {"Allow": allowed})
            except web.HTTPNotFound:
                response = await refuse(request, name, NotFound("There is no such route. /openapi.json lists them."))
            except Exception as error:
                response = await refuse(request, name, error)
            record_request(span, name, "http", response.status, started)
        return response

    return guard


async def _respond(handler: Handler, request: web.Request) -> web.StreamResponse:
    return await send_if_large(request, await handler(request))


def _span(request: web.Request, pattern: str, operation: str) -> AbstractContextManager[Span]:
    attributes = {"http.request.method": request.method, "http.route": pattern, "evalstore.operation": operation}
    return tracing.span(f"{request.method} {pattern}", SpanKind.SERVER, attributes, received=request.headers)
