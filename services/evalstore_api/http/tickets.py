"""Each request in hand has a ticket, which says what it holds of the replica's capacity and how quick its client is.

Bytes are counted as they arrive and not as they are announced, so a client holds only what it has sent. A slow
client is left alone while there is room. When there is not, the slowest goes first.
"""

import asyncio
from collections.abc import Awaitable, Callable
from operator import attrgetter
from typing import TypeVar

from aiohttp import web

from evalstore.errors import EvalstoreError, Malformed, OutcomeUnknown, Unavailable
from evalstore_api.capacity import SMALL_BYTES, Allowance, Capacity

Result = TypeVar("Result")

_TICK_SECONDS = 0.25
_TICKS_UNTIL_SLOW = 4
_TICKS_UNTIL_SILENT = 240
# The rest of the memory and the disk is kept for clients that are quick.
_SLOW_SHARE = 0.75
_PACE_DECAY = 0.9


class ClientGone(EvalstoreError):
    """Nobody hears it. The status is the one by which proxies log the same."""

    status = 499
    code = "CLIENT_GONE"


class Ticket:
    def __init__(self, http: web.Request, capacity: Capacity, deadline: asyncio.Timeout) -> None:
        self.place = capacity.reads if http.method in ("GET", "HEAD") else capacity.writes
        self.place.take(1)
        self.http, self.capacity, self._deadline = http, capacity, deadline
        self.held: dict[Allowance, int] = {}
        self.cut_for: EvalstoreError | None = None
        self.is_reading = self.is_writing = False
        self.ticks_waited = self.ticks_silent = 0
        self.pace = 0.0
        """The bytes that were moved, of which older ones count less."""

    def move_to(self, place: Allowance, *, even_if_full: bool = False) -> None:
        if not even_if_full:
            place.require(1)
        self.place.used -= 1
        place.used += 1
        self.place = place

    def expect(self, allowance: Allowance, size: int) -> None:
        """Refuse at once a body for which there is no room."""
        if size > SMALL_BYTES:
            allowance.require(size, held=self.held.get(allowance, 0))

    def hold(self, allowance: Allowance, size: int, *, even_if_full: bool = False) -> None:
        """Count `size` bytes in all, until the request ends."""
        held = self.held.get(allowance, 0)
        if size > max(held, SMALL_BYTES):
            if not even_if_full:
                allowance.require(size - held, held=held)
            allowance.used += size - held
            self.held[allowance] = size

    def release(self, allowance: Allowance) -> None:
        allowance.used -= self.held.pop(allowance, 0)

    def close(self) -> None:
        self.place.used -= 1
        for allowance in list(self.held):
            self.release(allowance)

    def cut(self, reason: EvalstoreError) -> None:
        if not self.cut_for:
            self.cut_for = reason
            self._deadline.reschedule(0)


TICKET = web.RequestKey("ticket", Ticket)


class Tickets:
    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self._issued: set[Ticket] = set()

    async def admit(self, http: web.Request, answer: Callable[[web.Request], Awaitable[Result]]) -> Result:
        """Raises Overloaded if there is no place, and the reason if the request is cut off."""
        try:
            async with asyncio.timeout(None) as deadline:
                ticket = http[TICKET] = Ticket(http, self._capacity, deadline)
                self._issued.add(ticket)
                try:
                    return await answer(http)
                finally:
                    self._issued.remove(ticket)
                    ticket.close()
        except TimeoutError as error:
            raise ticket.cut_for or error from None

    async def turn_away_all(self, _: web.Application) -> None:
        for ticket in self._issued:
            kind = Unavailable if ticket.http.method in ("GET", "HEAD") else OutcomeUnknown
            ticket.cut(kind("This server is stopping. Try again, under the same Idempotency-Key if it writes."))

    async def watch_forever(self) -> None:
        """One timer for all costs a quick request nothing."""
        capacity = self._capacity
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            for ticket in self._issued:
                self._observe(ticket)
            # One that has sent all of its body is being served, and is not interrupted.
            slow = [t for t in self._issued if t.place is capacity.slow_clients and (t.is_reading or t.is_writing)]
            slow.sort(key=attrgetter("pace"))
            for ticket in slow[: max(capacity.slow_clients.used - capacity.slow_clients.limit, 0)]:
                ticket.cut(capacity.slow_clients.refusal())
            for allowance in (capacity.memory, capacity.disk):
                _cut_down([ticket for ticket in slow if allowance in ticket.held and not ticket.cut_for], allowance)

    def _observe(self, ticket: Ticket) -> None:
        ticket.pace *= _PACE_DECAY
        if ticket.is_reading or ticket.is_writing:
            ticket.ticks_waited += 1
            ticket.ticks_silent += 1
            if ticket.ticks_waited > _TICKS_UNTIL_SLOW:
                ticket.move_to(self._capacity.slow_clients, even_if_full=True)
            if ticket.is_reading and ticket.ticks_silent > _TICKS_UNTIL_SILENT:
                ticket.cut(body_stopped())
        elif ticket.http.transport is None and (ticket.http.method == "GET" or ticket.place is self._capacity.waits):
            ticket.cut(ClientGone("The client stopped waiting."))


def body_stopped() -> Malformed:
    return Malformed("The request's body stopped before its end, so nothing was changed.")


def _cut_down(slowest_first: list[Ticket], allowance: Allowance) -> None:
    total = sum(ticket.held[allowance] for ticket in slowest_first)
    for ticket in slowest_first[:-1]:
        if total <= allowance.limit * _SLOW_SHARE:
            return
        total -= ticket.held[allowance]
        ticket.cut(allowance.refusal())
