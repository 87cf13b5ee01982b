"""The life of a process: read settings, serve until told to stop, then finish what is in hand."""

import asyncio
import contextlib
import gc
import logging
import resource
import signal
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeVar

import uvloop
from aiohttp import web
from aiohttp.typedefs import Handler

from evalstore_runtime import draining, tracing
from evalstore_runtime.listening import listening
from evalstore_runtime.logs import configure_logs, log_loop_fault
from evalstore_runtime.settings import ProcessSettings, load_settings, near_misses

log = logging.getLogger(__name__)

Settings = TypeVar("Settings", bound=ProcessSettings)

# A filter may list many alternatives, and its cursor repeats them.
_MAX_URL_BYTES = 64 * 1024
# A provider's token may list many groups.
_MAX_HEADER_BYTES = 16 * 1024
# A connection reads twice this ahead of its handler, whether or not the request will be admitted.
_READ_BUFFER_BYTES = 64 * 1024
_OBJECTS_BETWEEN_COLLECTIONS = 10_000
_OPEN_FILES = 65_536
_LAST_WORDS_SECONDS = 0.5


def run_process(
    name: str, kind: type[Settings], running: Callable[[Settings], AbstractAsyncContextManager[object]]
) -> None:
    """Hold `running(settings)` open until SIGTERM or SIGINT. A second signal cuts the draining short."""
    settings = load_settings(kind)
    configure_logs(settings.log_level)
    for variable, meant in near_misses(kind).items():
        log.warning("%s is not a setting, and is ignored. Did you mean %s?", variable, meant)
    _allow_open_files()
    # By default the collector would walk the modules again and again, and each page's rows while they are in use.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)

    async def serve() -> None:
        async with running(settings) as port:
            log.info("started", extra={"port": port})
            await asyncio.Event().wait()

    def stop(task: asyncio.Task[None]) -> None:
        if task.cancelling():
            draining.allow(0)
        else:
            log.info("stopping")
            draining.allow(settings.drain_timeout)
            task.cancel()

    async def serve_until_signal() -> None:
        loop, task = asyncio.get_running_loop(), asyncio.create_task(serve())
        loop.set_exception_handler(log_loop_fault)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop, task)
        with contextlib.suppress(asyncio.CancelledError):
            await task

    with tracing.exporting(name):
        uvloop.run(serve_until_signal())


def _allow_open_files() -> None:
    """The usual 1,024 would run out before any limit of ours, and then no file or server could be opened either."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


@asynccontextmanager
async def serving_http(app: web.Application, settings: ProcessSettings) -> AsyncIterator[int]:
    """Listen on the configured address, and give the port. At the end, stop listening and drain."""
    in_hand: set[int] = set()
    is_stopping = False

    @web.middleware
    async def track(request: web.Request, handler: Handler) -> web.StreamResponse:
        in_hand.add(id(request))
        try:
            response = await handler(request)
        finally:
            in_hand.remove(id(request))
        if is_stopping:
            response.force_close()
        return response

    app.middlewares.insert(0, track)
    # No access log, which would hold query strings. No lingering, which reads a refused upload to its end.
    runner = web.AppRunner(
        app,
        access_log=None,
        lingering_time=0,
        shutdown_timeout=_LAST_WORDS_SECONDS,
        max_line_size=_MAX_URL_BYTES,
        max_field_size=_MAX_HEADER_BYTES,
        read_bufsize=_READ_BUFFER_BYTES,
    )
    await runner.setup()
    assert runner.server
    try:
        async with listening(runner.server, settings.host, settings.port) as port:
            yield port
    finally:
        is_stopping = True
        # Before aiohttp's own shutdown, which stops reading and so would starve an upload that is under way.
        await draining.until_empty(in_hand, "requests")
        await runner.cleanup()


@asynccontextmanager
async def in_background(*jobs: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run jobs for at most the length of the block."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
