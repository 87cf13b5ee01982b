"""Builds the worker from its parts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web

from evalstore_runtime.amqp.broker import Broker
from evalstore_runtime.amqp.rpc import RpcClient
from evalstore_runtime.amqp.work import consume_work
from evalstore_runtime.messages.generations import DraftBatch
from evalstore_runtime.messages.trials import RunSlot
from evalstore_runtime.observability.probes import probe_routes
from evalstore_runtime.process import in_background, serving_http
from evalstore_worker.agents.clients import open_agent_clients
from evalstore_worker.agents.http import open_http_client
from evalstore_worker.discovery import GatewayDiscovery
from evalstore_worker.generation.batches import draft_batch
from evalstore_worker.settings import WorkerSettings
from evalstore_worker.trials.trials import Trials


@asynccontextmanager
async def running(settings: WorkerSettings) -> AsyncIterator[int]:
    """Do work for the length of the block, and give the port of the probes."""
    broker = Broker(settings.amqp_url, "worker")
    mesh = Broker(settings.mesh_amqp_url, "worker mesh") if settings.mesh_amqp_url else None
    checks = {"broker": broker.is_connected} | ({"mesh": mesh.is_connected} if mesh else {})
    discovery = GatewayDiscovery(settings.sam_gateway_url) if settings.sam_gateway_url else None
    checks |= {"discovery": discovery.has_tried} if discovery else {}
    probes = web.Application()
    probes.add_routes(probe_routes(checks, optional={"mesh", "discovery"}))

    async with (
        serving_http(probes, settings) as port,
        open_http_client() as http,
        open_agent_clients(mesh, settings.mesh_namespace) as agents,
    ):
        rpc = RpcClient(broker)
        if settings.worker_only != "trials":
            handle = partial(draft_batch, rpc=rpc, agents=agents, http=http)
            consume_work(broker, DraftBatch, handle, concurrency=settings.worker_concurrency)
        if settings.worker_only != "generation":
            consume_work(broker, RunSlot, Trials(rpc, agents, http).run, concurrency=settings.worker_trial_concurrency)
        # Innermost: closing this connection hands unfinished messages back and stops their handlers,
        # which still need a way to their agents to cancel their tasks.
        async with in_background(*([discovery.run(agents, rpc)] if discovery else [])), broker.running():
            yield port
