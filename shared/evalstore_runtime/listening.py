"""Accepts all the connections that are waiting, at each turn of the event loop.

uvloop accepts one a turn. When turns are long, a probe would wait behind a whole flood that has yet to be shed.
"""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

# Past it the kernel drops connections, and a burst would get resets where it should get Retry-After.
_BACKLOG = 4096
_PAUSE_AFTER_FAULT = 0.1

NewProtocol = Callable[[], asyncio.Protocol]


@asynccontextmanager
async def listening(new_protocol: NewProtocol, host: str, port: int) -> AsyncIterator[int]:
    """Gives the port. The connections that were accepted outlast the block."""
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
        self._accept_waiting()  # Closing would reset them.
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
            except OSError:  # Out of file descriptors, as a rule. The socket stays readable, so trying on would spin.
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
