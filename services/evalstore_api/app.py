"""Wires the API together."""

from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import Any
from uuid import UUID

import aiohttp
from aiohttp import web

from evalstore_api.agents.discovery import discover_agents
from evalstore_api.bell import Bell
from evalstore_api.call import Services
from evalstore_api.capacity import Capacity
from evalstore_api.catalog import OPERATIONS
from evalstore_api.database import Database, open_database
from evalstore_api.database_wait import waiting_for_database
from evalstore_api.examples import filter_index
from evalstore_api.files.store import HTTP_TIMEOUT, ArtifactStore
from evalstore_api.files.sweeper import sweep_forever
from evalstore_api.generations.batches import Batches
from evalstore_api.golden.bundled import install_bundled
from evalstore_api.http.server import create_application
from evalstore_api.http.starting import starting_application
from evalstore_api.http.tickets import Tickets
from evalstore_api.imports.parsing import start_fork_server
from evalstore_api.migrate import migrate
from evalstore_api.monitoring import gauges
from evalstore_api.outbox import Outbox
from evalstore_api.pruning import prune_forever
from evalstore_api.queue.consumers import consume_commands, keep_dead_letters
from evalstore_api.runs import copies
from evalstore_api.runs.desk import Desk
from evalstore_api.settings import ApiSettings
from evalstore_api.tokens.provider import Provider
from evalstore_api.turnstile import Turnstile
from evalstore_api.web.routes import add_web_app
from evalstore_runtime.broker import Broker
from evalstore_runtime.mesh import declare_exchanges
from evalstore_runtime.messages.generations import DraftBatch
from evalstore_runtime.messages.trials import RunTrial
from evalstore_runtime.probes import Check, probe_routes
from evalstore_runtime.process import in_background, serving_http
from evalstore_runtime.rpc import RpcClient, serve_rpc
from evalstore_runtime.work import declare_work_queue

_WORKER_CALLS_AT_ONCE = 64


@asynccontextmanager
async def running(settings: ApiSettings) -> AsyncIterator[int]:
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
            tickets = Tickets(services.capacity)
            app = create_application(services, tickets)
            add_web_app(app, services)
            app.add_routes(_probes(services, probed))

        mesh = services.mesh
        # They stop in reverse order: what requests and commands have in hand may still need the jobs and the workers.
        async with (
            services.broker.running(),
            in_background(tickets.watch_forever(), *_jobs(services)),
            mesh.running() if mesh else nullcontext(),
            serving_http(app, settings) as port,
        ):
            try:
                yield port
            finally:
                if mesh:
                    await mesh.stop_taking()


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
        turnstile=Turnstile(),
        sweep_due=Bell(),
        large_write=Bell(),
        generation_changed=Bell(),
        run_ended=Bell(),
    )
    broker.on_connect(partial(declare_work_queue, name=DraftBatch.queue))
    serve_rpc(broker, Batches(services).handlers(), concurrency=_WORKER_CALLS_AT_ONCE)
    broker.on_connect(partial(declare_work_queue, name=RunTrial.queue))
    serve_rpc(broker, Desk(services).handlers(), concurrency=_WORKER_CALLS_AT_ONCE)
    if mesh:
        mesh.on_connect(declare_exchanges)
        mesh.on_connect(partial(consume_commands, services, mesh))
        mesh.on_connect(partial(keep_dead_letters, services))
        mesh.on_connect(partial(discover_agents, services))
    return services


def _jobs(services: Services) -> list[Coroutine[Any, Any, None]]:
    jobs = [
        services.outbox.relay("private", services.broker),
        sweep_forever(services),
        Batches(services).end_overdue_forever(),
        Desk(services).chase_overdue_forever(),
        copies.sweep_forever(services),
        prune_forever(services),
        filter_index.merge_forever(services),
    ]
    if services.mesh:
        jobs.append(services.outbox.relay("mesh", services.mesh))
    if services.provider:
        jobs.append(services.provider.keep_fresh())
    return jobs


def _probes(services: Services, database: Database) -> list[web.RouteDef]:
    # Examples are read and written while any of these is down.
    optional: dict[str, Check] = {"broker": services.broker.is_connected}
    if services.mesh:
        optional["mesh"] = services.mesh.is_connected
    if services.provider:
        optional["oidc"] = services.provider.is_reachable
    checks = {"database": database.is_reachable, **optional}
    return probe_routes(checks, optional=optional, measure=partial(gauges.measure, services, database))
