"""One attempt at a call, by HTTP or by queue."""

import asyncio
import re
from contextlib import AsyncExitStack

import httpx

from tests.faults.calls import NO_ANSWER, NOT_SENT, SUCCEEDED, Answer
from tests.support.mesh_client import mesh_service

PATIENCE_SECONDS = 4
ROUTES = {
    "datasets.create": "POST /datasets",
    "datasets.delete": "DELETE /datasets/{datasetId}",
    "examples.create": "POST /datasets/{datasetId}/examples",
    "examples.update": "PATCH /examples/{exampleId}",
    "examples.delete": "DELETE /examples/{exampleId}",
    "examples.batch": "POST /datasets/{datasetId}/examples/batch",
    "examples.import": "POST /datasets/{datasetId}/examples/import",
    "artifacts.attach": "POST /examples/{exampleId}/{role}",
    "artifacts.remove": "DELETE /examples/{exampleId}/{role}",
    "releases.create": "PUT /datasets/{datasetId}/releases/{name}",
    "releases.delete": "DELETE /datasets/{datasetId}/releases/{name}",
    "generations.start": "POST /datasets/{datasetId}/examples/generate",
    "generations.accept": "POST /generations/{generationId}/accept",
    "runs.start": "POST /runs",
}
_IN_THE_QUERY = ("message", "force", "format", "wait")


async def by_http(api, call):
    method, path = ROUTES[call.operation].split()
    fields = dict(call.fields)
    path = re.sub(r"{(\w+)}", lambda name: fields.pop(name[1]), path)
    query = {name: fields.pop(name) for name in _IN_THE_QUERY if name in fields}
    body = {"files": {"file": ("file.txt", call.file)}} if call.file else {"json": fields or None}
    try:
        headers = {"Idempotency-Key": call.id}
        response = await api.request(method, path, params=query, headers=headers, timeout=PATIENCE_SECONDS, **body)
    except httpx.ConnectError:
        return NOT_SENT
    except httpx.TransportError:
        return NO_ANSWER
    return Answer.of(response)


class Queue(AsyncExitStack):
    """A mesh service that connects again whenever the broker has dropped it, or its node has been lost."""

    def __init__(self, cluster):
        super().__init__()
        self._cluster = cluster
        self._service = self._url = None
        self._connecting = asyncio.Lock()

    async def send(self, call, *, wants_reply=True):
        """Without a reply, the broker's confirm is the promise that the command will be carried out."""
        if not (service := await _or_none(self._connected())):
            return NOT_SENT

        async def exchange():
            if wants_reply:
                return Answer.of(await service.send(call.operation, call.fields, message_id=call.id))
            await service.publish(call.operation, call.fields, message_id=call.id, reply_to=None)
            return Answer(SUCCEEDED)

        return await _or_none(exchange()) or NO_ANSWER

    async def _connected(self):
        async with self._connecting:
            url = self._cluster.servers.mesh_amqp_url
            if not self._service or self._service.channel.is_closed or url != self._url:
                self._service, self._url = None, url
                await _or_none(self.aclose(), seconds=0.5)
                opening = mesh_service(url, self._cluster.token, events=False)
                self._service = await self.enter_async_context(opening)
            return self._service


async def _or_none(step, seconds=PATIENCE_SECONDS):
    """In a task of its own, since aiormq reports a lost connection by cancelling whoever waits on it."""
    (result,) = await asyncio.gather(asyncio.wait_for(step, seconds), return_exceptions=True)
    return None if isinstance(result, BaseException) else result
