"""Servers that outlive a node: three of RabbitMQ, and PostgreSQL with a synchronous standby.

Each has the `url` and `settings` of a single server. `lose` takes away its most important node, and `restore` makes it
whole again. evalstore is given every node's address, and is told nothing else.
"""

import asyncio
import shutil
from collections import Counter
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress

import asyncpg
import httpx
from yarl import URL

from evalstore_local.data_dir import claim
from evalstore_local.garage import Garage
from evalstore_local.install import installed_servers
from evalstore_local.postgres import Postgres
from evalstore_local.servers import Servers
from tests.faults.proxy import proxy_to
from tests.faults.strikes import stopped
from tests.support.api_client import eventually
from tests.support.managed_broker import ManagedRabbitMQ, started

_NODE_NAMES = [f"rabbit{number}@localhost" for number in (1, 2, 3)]
# Until the other nodes have given up on a silent one, its consumers are still dealt messages. The default is 60 s.
_CLUSTER_CONFIG = "net_ticktime = 10\ncluster_formation.peer_discovery_backend = classic_config\n" + "".join(
    f"cluster_formation.classic_config.nodes.{number} = {name}\n" for number, name in enumerate(_NODE_NAMES, 1)
)


class _Replicated:
    def __init__(self, nodes):
        self.nodes, self.lost = nodes, None
        self._frozen = ExitStack()

    @property
    def live(self):
        return next(node for node in self.nodes if node is not self.lost)

    @property
    def settings(self):
        ports = [node.port for node in self.nodes]
        return {name: _with_ports(url, ports) for name, url in self.nodes[0].settings.items()}

    async def _lose(self, node, silently):
        """To its peers and its clients, a frozen node is one whose machine has vanished: no connection breaks."""
        self.lost = node
        if silently:
            self._frozen.enter_context(stopped(node.pid))
        else:
            await node.kill()

    async def kill_lost_node(self):
        if self.lost:
            await self.lost.kill()
        self._frozen.close()


def _with_ports(url, ports):
    hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
    return url.replace(f"@127.0.0.1:{URL(url).port}/", f"@{hosts}/")


class BrokerCluster(_Replicated):
    def __init__(self, homes, prefix):
        super().__init__([ManagedRabbitMQ(home, prefix) for home in homes])
        first = self.nodes[0]
        self.epmd = first.epmd
        for node, name in zip(self.nodes, _NODE_NAMES, strict=True):
            node.node_name, node.further_config = name, _CLUSTER_CONFIG
            node.epmd, node._passwords = first.epmd, first._passwords
            node._options["env"] |= {"RABBITMQ_NODENAME": name, "ERL_EPMD_PORT": str(first.epmd.port)}
            # An operator's broker does not mend its queues as that of `evalstore up` does.
            del node._options["env"]["RABBITMQ_SERVER_START_ARGS"]
            (node._folder / ".erlang.cookie").write_text(first._passwords["evalstore"])
            (node._folder / ".erlang.cookie").chmod(0o600)

    def url(self, *arguments, **options):
        return self.live.url(*arguments, **options)

    async def start(self):
        await asyncio.gather(*(node.start() for node in self.nodes))

        async def have_joined():
            await asyncio.sleep(0.2)
            with suppress(httpx.HTTPStatusError):  # Until each node has given its first statistics.
                return sum(node["running"] for node in await self.live.ask("nodes")) == len(self.nodes)

        await eventually(have_joined, 60)

    async def stop(self):
        await self.kill_lost_node()
        await asyncio.gather(*(node.kill() for node in self.nodes))

    async def lose(self, *, silently):
        """The node that leads the most queues."""
        leaders = Counter(queue["leader"] for queue in await self._quorum_queues())
        await self._lose(max(self.nodes, key=lambda node: leaders[node.node_name]), silently)

    async def restore(self):
        await self.kill_lost_node()
        await self.lost.start()
        self.lost = None
        await self._quorum_queues()

    async def _quorum_queues(self):
        """Once each has a member on every node."""

        async def are_whole():
            await asyncio.sleep(0.2)
            queues = [queue for queue in await self.live.ask("queues") if queue["type"] == "quorum"]
            return all(len(queue.get("online", ())) == len(self.nodes) for queue in queues) and queues

        return await eventually(are_whole, 90)


class _DatabaseNode(Postgres):
    primary_url = None
    """Set for a standby, which is made afresh from there."""

    async def _initialise(self):
        if self.primary_url:
            options = ["--pgdata=.", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"]
            await self.run_tool([self._bin / "pg_basebackup", *options, f"--dbname={self.primary_url}"])
        else:
            await super()._initialise()

    async def sql(self, query):
        connection = await asyncpg.connect(self.url)
        try:
            return await connection.fetchval(query)
        finally:
            await connection.close()

    async def require_standbys(self, names):
        await self.sql(f"alter system set synchronous_standby_names = '{names}'")
        await self.sql("select pg_reload_conf()")


class DatabasePair(_Replicated):
    """The standby is the first host in the URL to begin with, so that evalstore must look for the primary."""

    def __init__(self, homes, prefix):
        super().__init__([_DatabaseNode(home, prefix) for home in homes])
        self.standby, self.primary = self.nodes
        self.standby._password = self.primary._password
        self.replication = None
        """The proxy through which the standby follows the primary."""
        self._following = AsyncExitStack()

    @property
    def url(self):
        return self.primary.url

    async def start(self):
        await self.primary.start()
        await self._add_standby()

    async def stop(self):
        await self.kill_lost_node()
        await asyncio.gather(*(node.kill() for node in self.nodes))
        await self._following.aclose()

    async def lose(self, *, silently):
        """The standby is promoted at once, and then commits alone, as a failover manager would have it."""
        await self._lose(self.primary, silently)
        self.replication.reset()
        await self.standby.require_standbys("")
        assert await self.standby.sql("select pg_promote()")
        self.primary, self.standby = self.standby, self.primary

    async def restore(self):
        await self.kill_lost_node()
        await self._add_standby()
        self.lost = None

    async def _add_standby(self):
        await self._following.aclose()
        self.replication = await self._following.enter_async_context(proxy_to(self.primary.port))
        self.standby.primary_url = str(URL(self.primary.url).with_port(self.replication.port))
        shutil.rmtree(self.standby._storage, ignore_errors=True)
        await self.standby.start()
        await self.primary.require_standbys("*")

        async def has_caught_up():
            query = "select true from pg_stat_replication where sync_state = 'sync' and flush_lsn >= '{}'"
            return await self.primary.sql(query.format(written))

        await asyncio.sleep(1)  # For every session to have read the setting.
        written = await self.primary.sql("select pg_current_wal_flush_lsn()::text")
        await eventually(has_caught_up, 60)


@asynccontextmanager
async def replicated_servers(folder):
    prefix = await installed_servers()
    async with AsyncExitStack() as stack:

        async def homes(name, count):
            return [await stack.enter_async_context(claim(folder / f"{name}-{n}")) for n in range(1, count + 1)]

        servers = Servers(
            DatabasePair(await homes("postgres", 2), prefix),
            BrokerCluster(await homes("rabbitmq", 3), prefix),
            Garage(*await homes("s3", 1), prefix),
        )
        async with started(servers.rabbitmq.epmd), started(servers.postgres, servers.rabbitmq, servers.s3):
            yield servers
