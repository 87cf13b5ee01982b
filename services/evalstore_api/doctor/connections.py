"""Tries each connection. One that lies behind another that is down is not tried, and so not blamed."""

import asyncio
import contextlib
from contextlib import aclosing

from evalstore.errors import Unavailable
from evalstore.models.doctor import ConnectionState
from evalstore_api.call import Services
from evalstore_api.files.store import ObjectMissing
from evalstore_api.ids import new_id
from evalstore_runtime.broker import BrokerError
from evalstore_runtime.messages.generations import DraftBatch
from evalstore_runtime.messages.inspection import CheckBuckets
from evalstore_runtime.messages.trials import RunTrial

DATABASE = "database"
DATA_BUCKET = "data bucket"

_CHECK_SECONDS = 5


async def check_all(services: Services) -> list[ConnectionState]:
    database, private = await asyncio.gather(_database(services), _behind_broker(services))
    states = [database, *private]
    if services.mesh:
        problem = "The API is not connected to the mesh vhost. Check RabbitMQ and EVAL_MESH_AMQP_URL."
        states.append(ConnectionState(name="mesh", problem=None if await services.mesh.is_connected() else problem))
    if services.provider:
        fault = services.provider.fault and f"Its keys cannot be fetched: {services.provider.fault}."
        states.append(ConnectionState(name="identity provider", problem=fault))
    return states


async def _database(services: Services) -> ConnectionState:
    with contextlib.suppress(Unavailable, TimeoutError):
        async with asyncio.timeout(_CHECK_SECONDS):
            await services.database.is_reachable()
        return ConnectionState(name=DATABASE)
    return ConnectionState(name=DATABASE, problem="PostgreSQL is down or too busy. Check it and EVAL_DATABASE_URL.")


async def _behind_broker(services: Services) -> list[ConnectionState]:
    try:
        workers = [
            await _workers(services, "generation worker", DraftBatch.queue),
            await _workers(services, "trial worker", RunTrial.queue),
        ]
    except BrokerError:
        problem = "The API cannot reach the private vhost, nor what lies behind it. Check RabbitMQ and EVAL_AMQP_URL."
        return [ConnectionState(name="broker", problem=problem)]
    return [ConnectionState(name="broker"), *workers, *await _artifact_store(services)]


async def _workers(services: Services, name: str, queue: str) -> ConnectionState:
    if await services.broker.count_consumers(queue):
        return ConnectionState(name=name)
    return ConnectionState(name=name, problem=f"None is listening on {queue}. Start `evalstore serve worker`.")


async def _artifact_store(services: Services) -> list[ConnectionState]:
    try:
        buckets = await services.rpc.call(CheckBuckets(installation=services.installation), timeout=_CHECK_SECONDS)
    except BrokerError as error:
        problem = f"It cannot be reached: {error}. Start `evalstore serve artifacts`."
        return [ConnectionState(name="artifact store", problem=problem)]
    states = [ConnectionState(name="artifact store"), *buckets.states]
    return [*states, await _transfers(services)] if ConnectionState(name=DATA_BUCKET) in states else states


async def _transfers(services: Services) -> ConnectionState:
    """The API moves files' bytes itself, so it too must reach S3. To be told of no such object is to have done so."""
    problem = None
    try:
        async with aclosing(services.store.get(await services.store.grant_download(new_id()))) as chunks:
            with contextlib.suppress(ObjectMissing):
                await anext(chunks, None)
    except Unavailable as error:
        problem = f"{error.message.partition('. ')[0]}. The API must reach the artifact store's EVAL_S3_ENDPOINT_URL."
    return ConnectionState(name="file transfers", problem=problem)
