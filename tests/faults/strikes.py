"""The faults. Each is undone before it returns, but for the loss of a node, which lasts until `restore`."""

import asyncio
import time
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

import psutil

from tests.faults.moments import frozen_at
from tests.support.api_client import eventually

SERVERS = ("postgres", "rabbitmq", "s3")
PROCESSES = ("api", "artifacts", "worker")


class Fault(NamedTuple):
    kind: str
    """The name of a method of Striker."""
    target: str
    seconds: float = 0.5
    moment: str | None = None
    """If given, the fault strikes while a replica is frozen there. The target "replica" is that one."""
    also: "Fault | None" = None
    """A second fault, which strikes at the same time."""

    @property
    def parts(self):
        return [self, self.also] if self.also else [self]

    @property
    def name(self):
        return " and ".join(f"{part.kind} {part.target}" for part in self.parts)

    @property
    def is_failover(self):
        return any(part.kind in ("lose", "lose_silently") for part in self.parts)

    @property
    def is_timed(self):
        """Not if the time would be that of starting our processes again."""
        return self.is_failover or all(part.target in SERVERS for part in self.parts)

    def __str__(self):
        lasting = "" if self.is_failover else f" for {self.seconds:.1f} s"
        return self.name + lasting + (f" at: {self.moment}" if self.moment else "")


class Striker:
    def __init__(self, cluster, random):
        self._cluster, self._random = cluster, random
        self._frozen = self.struck_at = None
        self._short_of_a_node = []

    async def strike(self, fault):
        self._frozen = fault.moment and await frozen_at(self._cluster, fault.moment)
        self.struck_at = time.monotonic()
        try:
            await asyncio.gather(*(getattr(self, part.kind)(part.target, part.seconds) for part in fault.parts))
        finally:
            self._thaw()

    async def lose(self, target, _):
        await self._lose(target, silently=False)

    async def lose_silently(self, target, _):
        await self._lose(target, silently=True)

    async def restore(self):
        await asyncio.gather(*(server.restore() for server in self._short_of_a_node))
        self._short_of_a_node.clear()

    async def kill(self, target, seconds):
        victims = self._victims(target)
        await asyncio.gather(*(victim.kill() for victim in victims))
        await self._last(seconds)
        await asyncio.gather(*(victim.start() for victim in victims))

    async def pause(self, target, seconds):
        with ExitStack() as paused:
            for victim in self._victims(target):
                paused.enter_context(stopped(victim.pid))
            await (asyncio.sleep(seconds) if target == "replica" else self._last(seconds))

    async def reset(self, target, seconds):
        for proxy in self._proxies(target):
            proxy.reset()
        await self._last(seconds)

    async def stall(self, target, seconds):
        with ExitStack() as cut:
            for proxy in self._proxies(target):
                cut.enter_context(proxy.stalled())
            await self._last(seconds)

    async def black_hole(self, target, seconds):
        with ExitStack() as cut:
            for proxy in self._proxies(target):
                cut.enter_context(proxy.black_hole())
            await self._last(seconds)

    async def lose_commit_replies(self, target, seconds):
        """PostgreSQL commits, and the API never hears of it."""
        proxies = self._cluster.proxies[target].values()

        async def several_are_lost():
            return sum(proxy.lost_replies for proxy in proxies) >= 5

        with ExitStack() as cut:
            for proxy in proxies:
                cut.enter_context(proxy.losing_replies(b"COMMIT\0"))
            await self._last(seconds)
            await eventually(several_are_lost, 60)

    async def _lose(self, target, *, silently):
        self._short_of_a_node.append(server := self._cluster.server(target))
        await server.lose(silently=silently)

    async def _last(self, seconds):
        """A replica that was frozen at a moment wakes into the fault."""
        self._thaw()
        await asyncio.sleep(seconds)

    def _thaw(self):
        if self._frozen:
            self._frozen.thaw()
        self._frozen = None

    def _victims(self, target):
        if target in SERVERS:
            return [self._cluster.server(target)]
        if target == "replica":
            return [self._frozen]
        replicas = [replica for replica in self._cluster.replicas if target in (replica.kind, "everything")]
        if target == "everything":
            return [*map(self._cluster.server, SERVERS), *replicas]
        return self._random.sample(replicas, self._random.choice([1, 1, len(replicas)]))

    def _proxies(self, target):
        """The way to the server from every replica, or from just one."""
        proxies = self._cluster.proxies[target]
        if self._frozen or self._random.random() < 0.6:
            return proxies.values()
        return [self._random.choice(list(proxies.values()))]


@contextmanager
def stopped(pid):
    leader = psutil.Process(pid)
    leader.suspend()
    children = leader.children(recursive=True)
    try:
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.suspend()
        yield
    finally:
        for process in (*children, leader):
            with suppress(psutil.NoSuchProcess):
                process.resume()
