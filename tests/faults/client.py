"""Makes calls as a careful client would, with retries under one key, and writes each in the journal."""

import asyncio
import hashlib
import itertools
from contextlib import suppress

import httpx

from tests.faults.calls import Call
from tests.faults.transports import PATIENCE_SECONDS, by_http

# Calls that are given up early end as failed or unknown, which a retry would otherwise cover up.
_ATTEMPTS = (1, 2, 8, 8)
_serials = itertools.count()


class Client:
    def __init__(self, cluster, journal, queue, random, transport, attempts=_ATTEMPTS):
        self.cluster, self.journal, self.queue = cluster, journal, queue
        self.random, self.transport, self._attempts = random, transport, attempts

    def new_id(self):
        return f"{self.transport}-{next(_serials)}"

    async def write(self, operation, dataset_id, fields, *, change=None, file=None, call_id=None, **options):
        call = Call(call_id or self.new_id(), operation, fields, dataset_id, change, file)
        if change:
            fields["message"] = call.id
        if file and self.transport == "queue":
            if not (upload_id := await self._upload(file)):
                return call
            fields["uploadId"] = upload_id
        await self._try(call, **options)
        return call

    async def read(self, path, **query):
        """The reply's data, or None."""
        with suppress(httpx.TransportError):
            response = await self.random.choice(self.cluster.apis).get(path, params=query, timeout=PATIENCE_SECONDS)
            return response.json().get("data")

    async def _try(self, call, *, wants_reply=True):
        first = self.random.randrange(len(self.cluster.apis))
        self.journal.calls.append(call)
        for attempt in range(self.random.choice(self._attempts)):
            await asyncio.sleep(min(attempt * 0.3, 1))
            if self.transport == "queue":
                call.answers.append(await self.queue.send(call, wants_reply=wants_reply))
            else:
                call.answers.append(await by_http(self.cluster.apis[(first + attempt) % len(self.cluster.apis)], call))
            if not call.answers[-1].is_worth_retrying:
                return

    async def _upload(self, file):
        fields = {"filename": "file.txt", "size": len(file), "contentHash": hashlib.sha256(file).hexdigest()}
        if upload := (await self.write("uploads.start", None, fields)).reply:
            with suppress(httpx.TransportError):
                put = httpx.Request("PUT", upload["url"], content=file, headers=upload["headers"])
                put.extensions["timeout"] = httpx.Timeout(PATIENCE_SECONDS).as_dict()
                if (await self.cluster.apis[0].send(put)).is_success:
                    return upload["uploadId"]
        return None
