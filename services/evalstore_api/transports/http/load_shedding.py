"""Load shedding: counts what each open request holds of the replica's capacity, and cuts off slow clients.

A slow client is left alone while there is room. When there is not, the caller that holds the most loses its slowest.
"""

import asyncio

from aiohttp import web
from aiohttp.typedefs import Handler

from evalstore.errors import EvalstoreError, Malformed, OutcomeUnknown, Unavailable
from evalstore_api.core.limits import Allowance, Capacity, Holdings

_TICK_SECONDS = 0.25
_TICKS_UNTIL_SLOW = 4
_TICKS_UNTIL_SILENT = 240
BODY_STOPPED = "The request's body stopped before its end, so nothing was changed."


class ClientGone(EvalstoreError):
    """The client left before its answer. Only logs and metrics show this, under the status that proxies log for it."""

    status = 499
    code = "CLIENT_GONE"


class OpenRequest(Holdings):
    cut_for: EvalstoreError | None = None
    bytes_moved = ticks_waited = ticks_silent = 0

    def __init__(self, http: web.Request, capacity: Capacity, deadline: asyncio.Timeout) -> None:
        # The credential stands for the caller until it has been checked.
        super().__init__(http.headers.get("Authorization") or http.headers.get("Cookie", ""))
        self.http, self.capacity, self._deadline = http, capacity, deadline
        self.place = capacity.reads if http.method in ("GET", "HEAD") else capacity.writes
        self.hold(self.place, 1)

    def assign_to(self, caller: str) -> None:
        self.close()
        self.caller = caller
        self.hold(self.place, 1)

    def move_to(self, place: Allowance, *, even_if_full: bool = False) -> None:
        self.hold(self.place, 0)
        self.hold(place, 1, even_if_full=even_if_full)
        self.place = place

    def cut(self, reason: EvalstoreError) -> None:
        if not self.cut_for:
            self.cut_for = reason
            self._deadline.reschedule(0)
        self.close()

    def observe(self) -> bool:
        """Note the client's progress since the last tick. True if the client is slow, and is being waited for now."""
        http, is_sending = self.http, not self.http.content.is_eof()
        if not (is_sending or http.protocol.writing_paused):
            if http.transport is None and (http.method == "GET" or self.place is self.capacity.waits):
                self.cut(ClientGone("The client stopped waiting."))
            return False
        moved_before, self.bytes_moved = self.bytes_moved, http.content.total_bytes + http.writer.output_size
        self.ticks_silent = self.ticks_silent + 1 if self.bytes_moved == moved_before else 0
        self.ticks_waited += 1
        if self.ticks_waited > _TICKS_UNTIL_SLOW:
            self.move_to(self.capacity.slow_clients, even_if_full=True)
        if is_sending and self.ticks_silent > _TICKS_UNTIL_SILENT:
            self.cut(Malformed(BODY_STOPPED))
        return self.place is self.capacity.slow_clients


OPEN_REQUEST = web.RequestKey("open_request", OpenRequest)


class LoadShedder:
    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._open: set[OpenRequest] = set()

    async def admit(self, http: web.Request, answer: Handler) -> web.StreamResponse:
        """Raises Overloaded if there is no place, and the reason if the request is cut off."""
        try:
            async with asyncio.timeout(None) as deadline:
                request = http[OPEN_REQUEST] = OpenRequest(http, self._capacity, deadline)
                self._open.add(request)
                try:
                    return await answer(http)
                finally:
                    self._open.remove(request)
                    http.pop(OPEN_REQUEST).close()  # Left there, it would form a cycle with the request.
        except TimeoutError as error:
            raise request.cut_for or error from None

    async def cut_all(self, _: web.Application) -> None:
        for request in self._open:
            kind = Unavailable if request.http.method in ("GET", "HEAD") else OutcomeUnknown
            request.cut(kind("This server is stopping. Try again, under the same Idempotency-Key if it writes."))

    async def watch_forever(self) -> None:
        """One timer serves all requests, so a quick one pays nothing for being watched."""
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            slow = [request for request in self._open if request.observe()]
            _cut_down(slow, self._capacity.slow_clients, share=1)
            # Half is less than a caller's share, so stalled clients leave room for others with the same token.
            for allowance in (self._capacity.memory, self._capacity.disk):
                _cut_down([request for request in slow if request.ticks_silent >= _TICKS_UNTIL_SLOW], allowance, 0.5)


def _cut_down(requests: list[OpenRequest], allowance: Allowance, share: float) -> None:
    holders = [request for request in requests if request.held.get(allowance)]
    while len(holders) > 1 and sum(request.held[allowance] for request in holders) > share * allowance.limit:
        slowest = min(holders, key=lambda r: (-allowance.by_caller[r.caller], r.bytes_moved / r.ticks_waited))
        holders.remove(slowest)
        slowest.cut(allowance.refusal())
