"""What one replica may hold at once. Past these limits it refuses requests, and does not grow."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import Counter

from evalstore.errors import Unavailable
from evalstore_api.settings import ApiSettings

SMALL_BYTES = 64 * 1024
"""A body up to this size is not counted, so large ones cannot crowd it out. The number of requests bounds them."""

_SHED = Counter("evalstore_shed", "Requests that were refused or cut off at a limit.", ["limit"])


class Overloaded(Unavailable):
    code = "OVERLOADED"


class Allowance:
    def __init__(self, name: str, limit: int, setting: str) -> None:
        self.name, self.limit, self._setting = name, limit, setting
        self.used = 0
        self._shed = _SHED.labels(name)

    def require(self, amount: int, *, held: int = 0) -> None:
        """Who is alone may pass the limit, so that nothing is too large ever to be served."""
        if self.used + amount > self.limit and self.used > held:
            raise self.refusal()

    def take(self, amount: int) -> None:
        self.require(amount)
        self.used += amount

    @contextmanager
    def holding(self, amount: int) -> Iterator[None]:
        self.take(amount)
        try:
            yield
        finally:
            self.used -= amount

    def refusal(self) -> Overloaded:
        self._shed.inc()
        what = self.name.replace("_", " ")
        return Overloaded(f"The server is at its limit of {what} ({self._setting}). Try again shortly.")


class Capacity:
    def __init__(self, settings: ApiSettings) -> None:
        # Apart, since writes pile up behind a dataset's lock, and reads take none.
        self.reads = Allowance("reads", settings.max_requests, "EVAL_MAX_REQUESTS")
        self.writes = Allowance("writes", settings.max_requests, "EVAL_MAX_REQUESTS")
        # Each kind of request that may stay long has places of its own, and so starves no other kind.
        self.waits, self.bulk, self.slow_clients = (
            Allowance(name, settings.max_slow_requests, "EVAL_MAX_SLOW_REQUESTS")
            for name in ("waiting_requests", "bulk_requests", "slow_clients")
        )
        self.memory = Allowance("buffered_bytes", settings.max_buffered_bytes, "EVAL_MAX_BUFFERED_BYTES")
        self.disk = Allowance("spooled_bytes", settings.max_spooled_bytes, "EVAL_MAX_SPOOLED_BYTES")

    @property
    def allowances(self) -> list[Allowance]:
        return [self.reads, self.writes, self.waits, self.bulk, self.slow_clients, self.memory, self.disk]
