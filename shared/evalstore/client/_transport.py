"""The only code that differs between `Client` and `AsyncClient`: the calls that wait.

Everything else is written once, as coroutines. On a `BlockingTransport` they never suspend, so `finish`
runs them with no event loop and no thread. That is why `Client` works inside a running loop, and
why Ctrl-C interrupts it like any other call.
"""

import asyncio
import os
import time
import weakref
from collections.abc import AsyncGenerator, Callable, Coroutine
from typing import Any, TypeVar

import httpx

from evalstore.client._address import Address
from evalstore.client._errors import Unreachable

Result = TypeVar("Result")
Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)


def finish(steps: Coroutine[Any, Any, Result]) -> Result:
    try:
        steps.send(None)
    except StopIteration as end:
        result: Result = end.value
        return result
    raise RuntimeError("A blocking call awaited something other than its transport.")


class AsyncTransport:
    """A connection belongs to the event loop that opened it, so each loop gets a pool of its own."""

    def __init__(self, address: Address) -> None:
        self._address = address
        # The first is made now, so that a bad proxy variable is reported when the client is made.
        self._unused = [_connect(httpx.AsyncClient, address)]
        self._pools: dict[asyncio.AbstractEventLoop, tuple[httpx.AsyncClient, AsyncGenerator[None, None]]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return AsyncTransport, (self._address,)

    async def send(self, request: httpx.Request) -> httpx.Response:
        if (loop := asyncio.get_running_loop()) not in self._pools:
            for ended in [other for other in list(self._pools) if other.is_closed()]:
                self._pools.pop(ended, None)
            try:
                http = self._unused.pop()
            except IndexError:
                http = _connect(httpx.AsyncClient, self._address)
            self._pools[loop] = http, (closer := _closing_with_loop(http))
            await anext(closer)
        return await self._pools[loop][0].send(request, stream=True)

    async def drain(self, response: httpx.Response, write: Callable[[bytes], object]) -> None:
        try:
            async for chunk in response.aiter_bytes():
                write(chunk)
        finally:
            await response.aclose()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], Result]) -> Result:
        return await asyncio.to_thread(work)

    async def close(self) -> None:
        """The pools of other loops close with those loops."""
        if pool := self._pools.pop(asyncio.get_running_loop(), None):
            await pool[1].aclose()


async def _closing_with_loop(http: httpx.AsyncClient) -> AsyncGenerator[None, None]:
    """`asyncio.run` closes each suspended generator before its loop ends, and has no other hook for that moment."""
    try:
        yield
    finally:
        await http.aclose()


class BlockingTransport:
    """A forked process gets a pool of its own, since on its parent's connections each could read the other's reply."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._pools = {os.getpid(): _connect(httpx.Client, address)}
        # `Client().load(...)` is never closed by its caller.
        weakref.finalize(self, _close_own, self._pools)

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockingTransport, (self._address,)

    async def send(self, request: httpx.Request) -> httpx.Response:
        pid = os.getpid()
        http = self._pools.get(pid) or self._pools.setdefault(pid, _connect(httpx.Client, self._address))
        return http.send(request, stream=True)

    async def drain(self, response: httpx.Response, write: Callable[[bytes], object]) -> None:
        try:
            for chunk in response.iter_bytes():
                write(chunk)
        finally:
            response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)  # noqa: ASYNC251

    async def offload(self, work: Callable[[], Result]) -> Result:
        return work()

    async def close(self) -> None:
        _close_own(self._pools)


def _close_own(pools: dict[int, httpx.Client]) -> None:
    if http := pools.pop(os.getpid(), None):
        http.close()


Transport = AsyncTransport | BlockingTransport


def _connect(kind: type[Http], address: Address) -> Http:
    try:
        return kind(
            # A proxy from the environment cannot reach this machine's loopback, and must not see its token.
            trust_env=not address.is_loopback,
            # Plain HTTP has no certificate to check, and loading the authorities takes a while.
            verify=address.url.startswith("https:"),
        )
    except (ImportError, ValueError, OSError, httpx.InvalidURL) as error:
        raise Unreachable(f"A proxy or SSL_CERT_* variable cannot be used: {str(error).rstrip('.')}.") from None
