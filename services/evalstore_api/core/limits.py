"""What one replica may hold at once, and each caller's share of it. Past these limits it refuses requests."""

import asyncio
from collections.abc import Hashable
from contextlib import nullcontext
from typing import NamedTuple
from weakref import WeakValueDictionary

from prometheus_client import Counter

from evalstore.errors import Unavailable
from evalstore_api.core.settings import ApiSettings

# A body up to this size is not counted, so large ones cannot crowd it out. The limit on requests bounds these.
_SMALL_BYTES = 64 * 1024
# A caller may hold this many times what it leaves free: three quarters if it is alone, and less as others come.
_SHARE = 3
_SHED = Counter("evalstore_shed", "Requests that were refused or cut off at a limit.", ["limit"])


class Overloaded(Unavailable):
    """The replica is at a limit on requests or bytes. The request had no effect; repeat it after `Retry-After`."""

    code = "OVERLOADED"


class Allowance:
    """A limit on a number of requests or bytes, and how much of it each caller holds."""

    def __init__(self, name: str, limit: int, setting: str, counts_above: int = 0) -> None:
        self.name, self.limit, self._setting, self.counts_above = name, limit, setting, counts_above
        self.used = 0
        self.by_caller: dict[str, int] = {}
        self._shed = _SHED.labels(name)

    def refusal(self) -> Overloaded:
        self._shed.inc()
        what = self.name.replace("_", " ")
        return Overloaded(f"You are at your share of this server's {what} ({self._setting}). Try again shortly.")


class Holdings:
    """What one request holds of the allowances, until it is closed."""

    def __init__(self, caller: str) -> None:
        self.caller = caller
        self.held: dict[Allowance, int] = {}

    def require(self, allowance: Allowance, amount: int) -> None:
        """Raise Overloaded unless this request may hold `amount` in all."""
        held, own = self.held.get(allowance, 0), allowance.by_caller.get(self.caller, 0)
        free, others = allowance.limit - allowance.used + held - amount, len(allowance.by_caller) - bool(own)
        # A caller's only request may pass the limit unless two other callers hold some of it.
        # So nothing is too large ever to be served, and no one caller can shut another out.
        fits = (free >= 0 or others < 2) if own == held else own - held + amount <= _SHARE * free
        if not fits and amount > max(held, allowance.counts_above):
            raise allowance.refusal()

    def hold(self, allowance: Allowance, amount: int, *, even_if_full: bool = False) -> None:
        """Count `amount` in all, in place of what was counted before."""
        if amount <= allowance.counts_above:
            amount = 0
        elif not even_if_full:
            self.require(allowance, amount)
        change, self.held[allowance] = amount - self.held.get(allowance, 0), amount
        allowance.used += change
        if own := allowance.by_caller.pop(self.caller, 0) + change:
            allowance.by_caller[self.caller] = own

    def close(self) -> None:
        for allowance in self.held:
            self.hold(allowance, 0)


class Capacity:
    """All of one replica's allowances."""

    def __init__(self, settings: ApiSettings) -> None:
        # Reads and writes are counted apart, since writes pile up behind a dataset's lock.
        self.reads = Allowance("reads", settings.max_requests, "EVAL_MAX_REQUESTS")
        self.writes = Allowance("writes", settings.max_requests, "EVAL_MAX_REQUESTS")
        # Each kind of request that may stay long has places of its own, and so starves no other kind.
        self.waits, self.bulk, self.slow_clients = (
            Allowance(name, settings.max_slow_requests, "EVAL_MAX_SLOW_REQUESTS")
            for name in ("waiting_requests", "bulk_requests", "slow_clients")
        )
        self.memory = Allowance("buffered_bytes", settings.max_buffered_bytes, "EVAL_MAX_BUFFERED_BYTES", _SMALL_BYTES)
        self.disk = Allowance("spooled_bytes", settings.max_spooled_bytes, "EVAL_MAX_SPOOLED_BYTES", _SMALL_BYTES)
        self.allowances = [self.reads, self.writes, self.waits, self.bulk, self.slow_clients, self.memory, self.disk]


class _Slot(NamedTuple):
    semaphore: asyncio.Semaphore
    seconds: float
    busy: type[Unavailable]

    async def __aenter__(self) -> None:
        try:
            # Every write comes this way, and most find a free slot and need no timer.
            async with asyncio.timeout(self.seconds) if self.semaphore.locked() else nullcontext():
                await self.semaphore.acquire()
        except TimeoutError:
            raise self.busy from None

    async def __aexit__(self, *_: object) -> None:
        self.semaphore.release()


class KeyedSemaphore:
    """A semaphore for each key. Requests queue here, and not in PostgreSQL, where each would hold a connection."""

    def __init__(self) -> None:
        self._semaphores: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    def get(self, key: Hashable, at_once: int) -> asyncio.Semaphore:
        return self._semaphores.get(key) or self._semaphores.setdefault(key, asyncio.Semaphore(at_once))

    def slot(self, key: Hashable, *, seconds: float, busy: type[Unavailable], at_once: int = 2) -> _Slot:
        """Holds one of the key's `at_once` slots, or raises `busy` if none comes free within `seconds`.

        Two slots suit a row's lock: one request holds it while the next is already waiting for it.
        """
        return _Slot(self.get(key, at_once), seconds, busy)
