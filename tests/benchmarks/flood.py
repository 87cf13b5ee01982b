"""More than the API can take. Each flood shows its peak memory, and how a bystander's small requests fare meanwhile."""

import asyncio
import io
import json
import resource
import statistics
import time
from collections import Counter
from contextlib import suppress

import aiohttp
import httpx

from tests.benchmarks.harness import report, seconds
from tests.support.raw_http import begun, example_of

SECONDS = 8
PIECE = 256 * 1024


async def measure(bench):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    dataset, large = await bench.dataset(), await bench.dataset()
    await bench.fetch("POST", f"{dataset}/examples", json={"prompt": "Small"})
    for _ in range(3):
        await bench.fetch("POST", f"{large}/examples", data=example_of(7_000_000))
    example = await bench.data("POST", f"{await bench.dataset()}/examples", json={"prompt": "With a file"})
    form = aiohttp.FormData()
    form.add_field("file", io.BytesIO(b"x" * 10_000_000), filename="large.txt")
    await bench.fetch("POST", f"/examples/{example['id']}/inputArtifact", data=form)
    download = f"/examples/{example['id']}/inputArtifact/large.txt"
    parquet = f"{await bench.filled()}/examples/export?format=parquet"
    # Refused once it has been parsed, so that the flood does not fill the database.
    batch = json.dumps({"add": [{"prompt": "x" * 1000}] * 30_000, "ifVersion": 0}).encode()

    for work, clients, request, options in [
        ("5,000 clients add examples", 5000, ("POST", f"{await bench.dataset()}/examples"), {"body": example_of(200)}),
        ("200 clients send 30 MB of JSON", 200, ("POST", f"{dataset}/examples/batch"), {"body": batch}),
        ("200 clients stall in 30 MB of JSON", 200, ("POST", f"{dataset}/examples/batch"), {"body": batch, "stall": 1}),
        ("200 clients leave a 21 MB page unread", 200, ("GET", f"{large}/examples"), {"stall": 1}),
        ("200 clients leave a 21 MB export unread", 200, ("GET", f"{large}/examples/export"), {"stall": 1}),
        ("200 clients leave a 21 MB diff unread", 200, ("GET", f"{large}/diff?from=0"), {"stall": 1}),
        ("200 clients leave a 10 MB file unread", 200, ("GET", download), {"stall": 1}),
        ("1,000 clients leave a 21 MB export unread", 1000, ("GET", f"{large}/examples/export"), {"stall": 1}),
        (f"300 clients leave {bench.size:,} examples in Parquet unread", 300, ("GET", parquet), {"stall": 1}),
    ]:
        statuses = Counter()
        with bench.peak_memory() as peak:
            flood = [asyncio.create_task(client(bench, request, statuses, **options)) for _ in range(clients)]
            (waits, shed), slowest_probe = await asyncio.gather(bystander(bench, dataset), prober(bench))
            for task in flood:
                task.cancel()
            await asyncio.gather(*flood, return_exceptions=True)
        note = f"{dict(statuses)}; bystander {statistics.median(waits) * 1000:.0f} ms, shed {shed} of {len(waits)}"
        report(work, peak[0], "MB", f"{note}; slowest probe {slowest_probe:.1f} s")
        await asyncio.sleep(3)


async def client(bench, request, statuses, body=b"", stall=False):
    """Asks again a second after a refusal, as Retry-After says."""
    while True:
        status = "broken"
        with suppress(OSError, asyncio.IncompleteReadError):
            async with begun(
                bench.connection["url"], bench.connection["token"], *request, length=len(body)
            ) as exchange:
                sending = asyncio.create_task(send(exchange, memoryview(body)[: -1 if stall else None]))
                try:
                    status, _ = await exchange.head()
                finally:
                    sending.cancel()
                if stall and status == 200:
                    statuses[status] += 1
                    await asyncio.Event().wait()
        statuses[status] += 1
        if status in (503, "broken"):
            await asyncio.sleep(1)


async def send(exchange, body):
    with suppress(OSError):
        for start in range(0, len(body), PIECE):
            await exchange.send(body[start : start + PIECE])


async def bystander(bench, dataset):
    waits, shed, end = [], 0, time.perf_counter() + SECONDS

    async def read():
        nonlocal shed
        async with bench.request("GET", f"{dataset}/examples") as response:
            await response.read()
            shed += not response.ok

    while time.perf_counter() < end:
        waits.append(await seconds(read()))
        await asyncio.sleep(0.05)
    return waits, shed


async def prober(bench):
    """On a new connection each time, as a kubelet asks, and in a thread, so as not to wait for the flood's clients."""

    def slowest():
        waits, end = [], time.perf_counter() + SECONDS
        while time.perf_counter() < end:
            ready = httpx.get(bench.connection["url"] + "/readyz", timeout=60, trust_env=False, verify=False)
            waits.append(ready.raise_for_status().elapsed.total_seconds())
            time.sleep(0.2)
        return max(waits)

    return await asyncio.to_thread(slowest)
