"""Wires the API together."""

from collections.abc import AsyncIterator, Coroutine
from contextlib import aclosing, asynccontextmanager, nullcontext
from functools import partial
from typing import Any
from uuid import UUID

import aiohttp
from aiohttp import web

from evalstore_api.admin import metrics
from evalstore_api.admin.pruning import prune_forever
from evalstore_api.agents import gateway
from evalstore_api.agents.operations import discover_agents
from evalstore_api.core import disks
from evalstore_api.core.artifact_store import HTTP_TIMEOUT, ArtifactStore
from evalstore_api.core.background import Wakeup
from evalstore_api.core.database import Database, migrate, open_database, waiting_for_database
from evalstore_api.core.identity_provider import Provider
from evalstore_api.core.limits import Capacity, KeyedSemaphore
from evalstore_api.core.operation import Services
from evalstore_api.core.outbox import Outbox
from evalstore_api.core.settings import ApiSettings
from evalstore_api.datasets import versions
from evalstore_api.datasets.queries.pending_objects import sweep_forever
from evalstore_api.generations.worker_rpc import GenerationRpc
from evalstore_api.golden.bundled import install_bundled
from evalstore_api.imports.operations import start_fork_server
from evalstore_api.runs import staged_copies
from evalstore_api.runs.worker_rpc import RunRpc
from evalstore_api.transports.catalog import OPERATIONS
from evalstore_api.transports.http.load_shedding import LoadShedder
from evalstore_api.transports.http.server import create_application, starting_application
from evalstore_api.transports.queue.consumers import consume_commands, keep_dead_letters
from evalstore_api.transports.web.routes import add_web_app
from evalstore_runtime.amqp.broker import Broker
from evalstore_runtime.amqp.mesh import declare_exchanges
from evalstore_runtime.amqp.rpc import RpcClient, serve_rpc
from evalstore_runtime.amqp.work import declare_work_queue
from evalstore_runtime.messages.generations import DraftBatch
from evalstore_runtime.messages.trials import RunSlot
from evalstore_runtime.observability.probes import Check, probe_routes
from evalstore_runtime.process import in_background, serving_http
from evalstore_runtime.subprocesses import Pool

_WORKER_CALLS_AT_ONCE = 64


@asynccontextmanager
async def running(settings: ApiSettings) -> AsyncIterator[int]:
    """Run the API, and yield its port."""
    start_fork_server()
    async with (
        open_database(settings) as database,
        # Probes have connections of their own, so that a replica that is merely busy is still ready.
        open_database(settings.model_copy(update={"database_pool_size": 2})) as probed,
        aiohttp.ClientSession(timeout=HTTP_TIMEOUT, auto_decompress=False) as http,
    ):
        async with serving_http(starting_application(), settings):
            services = _services(settings, database, http, await migrate(database))
            await waiting_for_database(install_bundled)(services)
            await waiting_for_database(gateway.forget_other_gateways)(services)
            shedder = LoadShedder(services.capacity)
            app = create_application(services, shedder)
            add_web_app(app, services)
            app.add_routes(_probes(services, probed))

        mesh = services.mesh
        # They stop in reverse order: requests and commands in progress may still need the background work.
        async with (
            aclosing(services.schema_checkers),
            services.broker.running(),
            in_background(shedder.watch_forever(), *_background_work(services)),
            mesh.running() if mesh else nullcontext(),
            serving_http(app, settings) as port,
        ):
            try:
                yield port
            finally:
                if mesh:
                    await mesh.stop_consuming()


def _services(settings: ApiSettings, database: Database, http: aiohttp.ClientSession, installation: UUID) -> Services:
    broker = Broker(settings.amqp_url, "private")
    mesh = Broker(settings.mesh_amqp_url, "mesh") if settings.mesh_amqp_url else None
    rpc = RpcClient(broker)
    services = Services(
        operations=OPERATIONS,
        settings=settings,
        installation=installation,
        database=database,
        outbox=Outbox(database, installation, has_mesh=mesh is not None),
        broker=broker,
        rpc=rpc,
        mesh=mesh,
        store=ArtifactStore(rpc, http, installation),
        provider=Provider(settings.oidc_issuer) if settings.oidc_issuer else None,
        capacity=Capacity(settings),
        semaphores=KeyedSemaphore(),
        schema_checkers=Pool(memory_bytes=settings.import_memory_bytes),
        sweep_due=Wakeup(),
        large_write=Wakeup(),
        generation_changed=Wakeup(),
        run_ended=Wakeup(),
    )
    broker.on_connect(partial(declare_work_queue, name=DraftBatch.queue))
    serve_rpc(broker, GenerationRpc(services).handlers(), concurrency=_WORKER_CALLS_AT_ONCE)
    broker.on_connect(partial(declare_work_queue, name=RunSlot.queue))
    serve_rpc(broker, RunRpc(services).handlers(), concurrency=_WORKER_CALLS_AT_ONCE)
    if settings.sam_gateway_url:
        serve_rpc(broker, gateway.handlers(services), concurrency=1)
    if mesh:
        mesh.on_connect(declare_exchanges)
        mesh.on_connect(partial(consume_commands, services, mesh))
        mesh.on_connect(partial(keep_dead_letters, services))
        mesh.on_connect(partial(discover_agents, services))
    return services


def _background_work(services: Services) -> list[Coroutine[Any, Any, None]]:
    work = [
        services.outbox.relay("private", services.broker),
        sweep_forever(services),
        GenerationRpc(services).end_overdue_forever(),
        RunRpc(services).chase_overdue_forever(),
        staged_copies.sweep_forever(services),
        prune_forever(services),
        versions.merge_forever(services),
    ]
    if services.mesh:
        work.append(services.outbox.relay("mesh", services.mesh))
    if services.provider:
        work.append(services.provider.keep_fresh())
    return work


def _probes(services: Services, database: Database) -> list[web.RouteDef]:
    # Examples are still served while any of these fails.
    optional: dict[str, Check] = {"broker": services.broker.is_connected, "disks": disks.have_room}
    if services.mesh:
        optional["mesh"] = services.mesh.is_connected
    if services.provider:
        optional["oidc"] = services.provider.is_reachable
    checks = {"database": database.is_reachable, **optional}
    return probe_routes(checks, optional=optional, measure=partial(metrics.measure, services, database))
