"""The life of a process: read settings, serve until told to stop, then finish what is in progress."""

import asyncio
import contextlib
import ctypes
import gc
import logging
import os
import resource
import signal
import socket
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sized
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, TypeVar

import uvloop
from aiohttp import web
from aiohttp.typedefs import Handler

from evalstore_runtime.observability import tracing
from evalstore_runtime.observability.logs import configure_logs, log_loop_fault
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
_TRIM_SECONDS = 1
_OPEN_FILES = 65_536
_HTTP_SHUTDOWN_SECONDS = 0.5

# Long enough to answer a call. A process that stops for any reason but a signal drains for only this long.
_SHORTEST_DRAIN_SECONDS = 0.25
_drain_deadline = 0.0

# The kernel drops the connections that do not fit in the backlog, so a small one would
# answer a burst with resets where it should get Retry-After.
_BACKLOG = 4096
_PAUSE_AFTER_FAULT = 0.1

NewProtocol = Callable[[], asyncio.Protocol]


def run_process(
    name: str, kind: type[Settings], running: Callable[[Settings], AbstractAsyncContextManager[object]]
) -> None:
    """Hold `running(settings)` open until SIGTERM or SIGINT. A second signal cuts the draining short."""
    settings = load_settings(kind)
    configure_logs(settings.log_level)
    for variable, meant in near_misses(kind).items():
        log.warning("%s is not a setting, and is ignored. Did you mean %s?", variable, meant)
    _allow_open_files()
    # pyarrow's own allocator would keep what it has freed, for each thread that has written Parquet.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # By default the collector would walk the modules again and again, and each page's rows while they are in use.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)

    async def serve() -> None:
        async with in_background(_return_free_memory_forever()), running(settings) as port:
            log.info("started", extra={"port": port})
            await asyncio.Event().wait()

    def stop(task: asyncio.Task[None]) -> None:
        if task.cancelling():
            _set_drain_deadline(0)
        else:
            log.info("stopping")
            _set_drain_deadline(settings.drain_timeout)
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


def is_stopping() -> bool:
    """True once a signal has asked the process to stop."""
    return _drain_deadline > 0


async def drain(in_progress: Sized, kind: str) -> None:
    """Wait until nothing is in progress. After SIGTERM, all of a process's work shares one deadline."""
    earliest = time.monotonic() + _SHORTEST_DRAIN_SECONDS
    while in_progress:
        if time.monotonic() > max(earliest, _drain_deadline):
            log.warning("stopping with some unfinished", extra={"kind": kind, "count": len(in_progress)})
            return
        await asyncio.sleep(0.02)


async def _return_free_memory_forever() -> None:
    """glibc keeps freed memory in the middle of its heap, so each burst of large requests would add to the last."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        await asyncio.sleep(_TRIM_SECONDS)
        trim(0)


def _allow_open_files() -> None:
    """The usual 1,024 would run out before any limit of ours, and then no file or server could be opened either."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _set_drain_deadline(seconds: float) -> None:
    global _drain_deadline
    _drain_deadline = time.monotonic() + seconds


@asynccontextmanager
async def serving_http(app: web.Application, settings: ProcessSettings) -> AsyncIterator[int]:
    """Listen on the configured address, and give the port. At the end, stop listening and drain."""
    in_progress: set[int] = set()
    is_closing = False

    @web.middleware
    async def track(request: web.Request, handler: Handler) -> web.StreamResponse:
        in_progress.add(id(request))
        try:
            response = await handler(request)
        finally:
            in_progress.remove(id(request))
        if is_closing:
            response.force_close()
        return response

    app.middlewares.insert(0, track)
    # An access log would hold query strings, and lingering would read a refused upload to its end.
    runner = web.AppRunner(
        app,
        access_log=None,
        lingering_time=0,
        shutdown_timeout=_HTTP_SHUTDOWN_SECONDS,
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
        is_closing = True
        # Before aiohttp's own shutdown, which stops reading and so would starve an upload that is under way.
        await drain(in_progress, "requests")
        await runner.cleanup()


@asynccontextmanager
async def listening(new_protocol: NewProtocol, host: str, port: int) -> AsyncIterator[int]:
    """Listen, and give the port. The connections that were accepted outlast the block.

    All waiting connections are accepted in each iteration of the event loop. uvloop's own server accepts only one, so
    when iterations are slow, a probe would wait behind a whole flood of requests that have yet to be shed.
    """
    try:
        # The loop resolves the host, and binds each of its addresses.
        bound = await asyncio.get_running_loop().create_server(new_protocol, host, port, start_serving=False)
        listeners = [_Listener(socket.socket(fileno=os.dup(each.fileno())), new_protocol) for each in bound.sockets]
    except OSError as error:
        raise SystemExit(f"Cannot listen on {host}:{port} ({error.strerror}); set EVAL_PORT or EVAL_HOST.") from None
    bound.close()
    try:
        yield listeners[0].socket.getsockname()[1]
    finally:
        await asyncio.gather(*(listener.close() for listener in listeners))


class _Listener:
    def __init__(self, bound: socket.socket, new_protocol: NewProtocol) -> None:
        self.socket, self._new_protocol = bound, new_protocol
        self._loop = asyncio.get_running_loop()
        self._connecting: set[asyncio.Task[None]] = set()
        self._pause: asyncio.TimerHandle | None = None
        bound.setblocking(False)
        bound.listen(_BACKLOG)
        self._watch()

    async def close(self) -> None:
        self._accept_waiting()  # Closing the socket would reset the connections that are waiting.
        if self._pause:
            self._pause.cancel()
        self._loop.remove_reader(self.socket.fileno())
        self.socket.close()
        await asyncio.gather(*self._connecting)

    def _watch(self) -> None:
        self._pause = None
        self._loop.add_reader(self.socket.fileno(), self._accept_waiting)

    def _accept_waiting(self) -> None:
        for _ in range(_BACKLOG):
            try:
                connection, _ = self.socket.accept()
            except BlockingIOError:
                return
            except OSError:  # Out of file descriptors, as a rule. The socket stays readable, so retrying would spin.
                self._loop.remove_reader(self.socket.fileno())
                self._pause = self._pause or self._loop.call_later(_PAUSE_AFTER_FAULT, self._watch)
                return
            task = self._loop.create_task(self._connect(connection))
            self._connecting.add(task)
            task.add_done_callback(self._connecting.discard)

    async def _connect(self, connection: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(self._new_protocol, connection)
        except OSError:
            connection.close()
