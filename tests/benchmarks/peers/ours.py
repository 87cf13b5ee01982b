"""evalstore, by its HTTP API. Like the peers, it takes and gives JSON."""

import json
from contextlib import asynccontextmanager

from msgspec.json import decode

NAME = "evalstore"


@asynccontextmanager
async def contender(bench, rows):
    yield Evalstore(bench)


class Evalstore:
    database_url = None
    """So it goes without the fresh statistics that the peers are given."""

    def __init__(self, bench):
        self._bench, self._file = bench, bench.file("json")

    async def load(self):
        dataset = await self._bench.dataset()
        await self._bench.import_(dataset, self._file)
        self._examples = f"{dataset}/examples"

    async def export(self):
        exported = await self._bench.fetch("GET", f"{self._examples}/export", params={"format": "json"})
        return exported.count(b'"expected_response"')

    async def first_page(self):
        return len((await self._page())["data"])

    async def find_deep_page(self, position):
        self._cursor = (await self._page(pageNumber=position // 50))["meta"]["pagination"]["nextCursor"]

    async def deep_page(self):
        return len((await self._page(cursor=self._cursor))["data"])

    async def filter(self, topic):
        query = {"format": "json", "filter": json.dumps({"topic": topic})}
        return len(decode(await self._bench.fetch("GET", f"{self._examples}/export", params=query)))

    async def search(self, word):
        return len((await self._page(search=word))["data"])

    async def add(self, row):
        await self._bench.fetch("POST", self._examples, json=row)

    async def _page(self, **query):
        return decode(await self._bench.fetch("GET", self._examples, params={"pageSize": 50} | query))
