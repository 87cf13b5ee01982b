import asyncio
import json
import statistics
import threading
import time
from contextlib import asynccontextmanager, contextmanager, suppress

import aiohttp
import asyncpg
import psutil

from tests.benchmarks.rows import write_file
from tests.support.api_client import PREFIX, unique


def report(work, value, unit, note=""):
    figure = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    print(f"  {work:<62}{figure:>9} {unit:<4}{note}".rstrip(), flush=True)


async def seconds(work):
    start = time.perf_counter()
    await work
    return time.perf_counter() - start


async def median(work, times=3):
    """Seconds. `work` makes a fresh coroutine each time."""
    return statistics.median([await seconds(work()) for _ in range(times)])


async def per_second(work, clients=16, duration=4):
    done, end = 0, time.perf_counter() + duration

    async def client():
        nonlocal done
        while time.perf_counter() < end:
            await work()
            done += 1

    elapsed = await seconds(asyncio.gather(*(client() for _ in range(clients))))
    return done / elapsed


class Bench:
    def __init__(self, up, http, folder, size, kind):
        self.up, self.http, self.folder, self.size, self.kind = up, http, folder, size, kind
        self.connection = up.connection
        self._filled = None

    def request(self, method, path, **options):
        return self.http.request(method, self.connection["url"] + PREFIX + path, **options)

    async def fetch(self, method, path, **options):
        async with self.request(method, path, **options) as response:
            body = await response.read()
            assert response.ok, body
            return body

    async def drain(self, path, **options):
        """Download without keeping."""
        async with self.request("GET", path, **options) as response:
            assert response.ok, await response.read()
            async for _ in response.content.iter_any():
                pass

    async def data(self, method, path, **options):
        return json.loads(await self.fetch(method, path, **options))["data"]

    async def sql(self, query, *parameters):
        connection = await asyncpg.connect(self.connection["databaseUrl"])
        try:
            return await connection.execute(query, *parameters)
        finally:
            await connection.close()

    def file(self, format):
        path = self.folder / f"examples.{format}"
        return path if path.exists() else write_file(path, self.size, self.kind)

    async def dataset(self):
        """The path of a new, empty dataset."""
        return "/datasets/" + (await self.data("POST", "/datasets", json={"name": unique()}))["id"]

    async def import_(self, dataset, path, **query):
        with path.open("rb") as body:
            return await self.data("POST", f"{dataset}/examples/import", data=body, params=query)

    async def filled(self, fresh=False):
        """The path of a dataset with the benchmark's examples. Only a fresh one may be changed."""
        if fresh or not self._filled:
            dataset = await self.dataset()
            await self.import_(dataset, self.file("csv"))
            if fresh:
                return dataset
            self._filled = dataset
        return self._filled

    async def crowd(self, count):
        """Other teams' datasets, of 100 examples each."""
        path = write_file(self.folder / "neighbour.csv", 100, self.kind)
        for _ in range(count):
            await self.import_(await self.dataset(), path)

    def cpu_seconds(self):
        """All that the API and PostgreSQL have used so far, with their children."""
        total = 0
        for root in (psutil.Process(self.connection["pids"][name]) for name in ("api", "postgres")):
            for process in (root, *root.children(recursive=True)):
                with suppress(psutil.NoSuchProcess):
                    total += sum(process.cpu_times()[:4])
        return total

    @contextmanager
    def peak_memory(self):
        """Gives a list whose one item ends as the peak resident megabytes of the API and its children."""
        api, peak, stop = psutil.Process(self.connection["pids"]["api"]), [0], threading.Event()

        def watch():
            while not stop.wait(0.1):
                with suppress(psutil.NoSuchProcess):
                    resident = sum(process.memory_info().rss for process in (api, *api.children(recursive=True)))
                    peak[0] = max(peak[0], resident / 1e6)

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            yield peak
        finally:
            stop.set()
            watcher.join()


@asynccontextmanager
async def open_bench(up, folder, size, kind="plain"):
    headers = {"Authorization": f"Bearer {up.connection['token']}"}
    async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(total=None)) as http:
        yield Bench(up, http, folder, size, kind)
