"""Builds the artifact store from its parts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from evalstore_artifacts.bucket import open_buckets
from evalstore_artifacts.operations import Copies, Inspection, Operations
from evalstore_artifacts.settings import ArtifactSettings
from evalstore_runtime.amqp.broker import Broker
from evalstore_runtime.amqp.rpc import serve_rpc
from evalstore_runtime.observability.probes import probe_routes
from evalstore_runtime.process import in_background, serving_http

_CONCURRENCY = 32


@asynccontextmanager
async def running(settings: ArtifactSettings) -> AsyncIterator[int]:
    async with open_buckets(settings) as (bucket, mesh_bucket):
        broker = Broker(settings.amqp_url, "private")
        operations = Operations(bucket, settings.example_artifact_allowed_mime)
        copies, inspection = Copies(bucket, mesh_bucket), Inspection(bucket, mesh_bucket)
        handlers = {**operations.handlers(), **copies.handlers(), **inspection.handlers()}
        serve_rpc(broker, handlers, concurrency=_CONCURRENCY)

        probes = web.Application()
        probes.add_routes(probe_routes({"broker": broker.is_connected, "s3": bucket.is_usable}))
        checks = (each.until_usable() for each in (bucket, mesh_bucket) if each)
        async with serving_http(probes, settings) as port, in_background(*checks), broker.running():
            yield port
