"""Runs heavy work in a process of its own, with a memory limit, and exchanges messages with it.

It imports no server library, so that the process that children are forked from stays small.
"""

import asyncio
import contextlib
import gc
import multiprocessing
import multiprocessing.forkserver
import os
import pickle
import resource
import socket
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from typing import Any

from evalstore.errors import EvalstoreError

_FORKS = multiprocessing.get_context("forkserver")
_LENGTH_BYTES = 4
# How far a child may run ahead of its parent.
_BUFFER_BYTES = 2_000_000
# More than a batch has, so that most objects are freed before any collection sees them.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000
_MOST_IDLE = 2


class Interruption(Exception):
    """Raised in a child, it reaches the parent as it is, like an `EvalstoreError`."""


class Parent:
    """A child's end of the connection to the process that started it."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel, self._incoming = channel, channel.makefile("rb")

    def send(self, message: object) -> None:
        self._channel.sendall(_pack(message))

    def receive(self) -> Any:
        return pickle.loads(self._incoming.read(int.from_bytes(self._incoming.read(_LENGTH_BYTES))))


class Child:
    """The parent's end of the connection to a child."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @property
    def has_ended(self) -> bool:
        return self._reader.at_eof()

    async def send(self, message: object) -> None:
        """Raises ConnectionError if the child has ended."""
        self._writer.write(_pack(message))
        await self._writer.drain()

    async def receive(self) -> Any:
        """The next message, or None if the child has died. The last is what its work returned or raised."""
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            return pickle.loads(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            return None


class Pool:
    """Keeps a few children between requests, for work that is too short to be worth a new process each time."""

    def __init__(self, *, memory_bytes: int) -> None:
        self._memory_bytes = memory_bytes
        self._idle: defaultdict[object, list[tuple[Child, contextlib.AsyncExitStack]]] = defaultdict(list)

    async def ask(self, serve: Callable[[Parent], None], message: object) -> Any:
        """The reply of a child that runs `serve`, or None if the message killed it. It never waits for a busy child."""
        idle = self._idle[serve]
        while idle and idle[-1][0].has_ended:
            await idle.pop()[1].aclose()
        if idle:
            child, running = idle.pop()
        else:
            running = contextlib.AsyncExitStack()
            child = await running.enter_async_context(forked(serve, memory_bytes=self._memory_bytes))
        async with running:
            with contextlib.suppress(ConnectionError):
                await child.send(message)
            if isinstance(reply := await child.receive(), Exception):
                raise reply
            if reply is not None and len(idle) < _MOST_IDLE:
                idle.append((child, running.pop_all()))
            return reply

    async def aclose(self) -> None:
        for idle in self._idle.values():
            while idle:
                await idle.pop()[1].aclose()


def start_fork_server(*preloaded: str) -> None:
    """Children are forked from a process that has these modules loaded, so each starts in milliseconds."""
    _FORKS.set_forkserver_preload(list(preloaded))
    multiprocessing.forkserver.ensure_running()


@contextlib.asynccontextmanager
async def forked(work: Callable[..., object], *arguments: object, memory_bytes: int) -> AsyncIterator[Child]:
    """Run `work(parent, *arguments)` until it ends or the block does."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        process = _FORKS.Process(target=_run, args=(theirs, memory_bytes, work, arguments), daemon=True)
        await asyncio.to_thread(process.start)
        theirs.close()
        try:
            reader, writer = await asyncio.open_unix_connection(sock=ours.dup(), limit=_BUFFER_BYTES)
            try:
                yield Child(reader, writer)
            finally:
                writer.close()
        finally:
            if process.is_alive():
                process.kill()


def _run(channel: socket.socket, memory_bytes: int, work: Callable[..., object], arguments: tuple[object, ...]) -> None:
    # On import, numpy would reserve memory for a thread on every core, and that counts toward the limit.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A collection would visit, and so copy, every object that the child shares with the process it was forked from.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    parent = Parent(channel)
    with contextlib.suppress(ConnectionError, MemoryError):  # The parent notices a missing last message.
        try:
            parent.send(work(parent, *arguments))
        except (EvalstoreError, Interruption) as refusal:
            parent.send(refusal)
        except (ConnectionError, MemoryError):
            raise
        except Exception as error:
            # Left to end the process, it would be printed with its text, which may quote an example.
            parent.send(RuntimeError(type(error).__name__))


def _pack(message: object) -> bytes:
    packed = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return len(packed).to_bytes(_LENGTH_BYTES) + packed
