"""Import and export, beside the floor of a bare COPY of the same file."""

import asyncio
import csv
import statistics
import time
from functools import partial

import asyncpg

from tests.benchmarks.harness import median, report, seconds

FORMATS = ["csv", "jsonl", "json"]


async def bare_copy(bench):
    """The file's rows, by csv.reader and binary COPY, into a table with a primary key and nothing else."""
    connection = await asyncpg.connect(bench.connection["databaseUrl"])
    with bench.file("csv").open(encoding="utf-8", newline="") as file:
        reader = csv.reader(file)
        columns = (f"{name} {'jsonb' if name in ('metadata', 'input') else 'text'}" for name in next(reader)[1:])
        await connection.execute(f"create table bare (n bigint primary key, {', '.join(columns)})")
        elapsed = await seconds(
            connection.copy_records_to_table("bare", records=((int(n), *rest) for n, *rest in reader))
        )
    await connection.execute("drop table bare")
    await connection.close()
    return elapsed


async def beside_bare_copy(bench):
    """Imports a new dataset from each format, in turns with the bare COPY so that all meet the same conditions."""
    files = {format: bench.file(format) for format in FORMATS}
    floors, imports, datasets = [], {format: [] for format in FORMATS}, {}
    for _ in range(5 if bench.size <= 100_000 else 1):
        for format, path in files.items():
            floors.append(await bare_copy(bench))
            datasets[format] = await bench.dataset()
            imports[format].append(await seconds(bench.import_(datasets[format], path)))
    floor = statistics.median(floors)
    report(
        f"Bare COPY of {bench.size:,} rows ({files['csv'].stat().st_size / 1e6:,.0f} MB)",
        floor,
        "s",
        f"fastest {min(floors):.3g} s",
    )
    for format, times in imports.items():
        report(f"Import {format}", statistics.median(times), "s", f"{statistics.median(times) / floor:.1f}x bare COPY")
    return datasets


async def first_byte_and_all(bench, dataset, format):
    start = time.perf_counter()
    async with bench.request("GET", f"{dataset}/examples/export", params={"format": format}) as response:
        response.raise_for_status()
        await response.content.readany()
        first = time.perf_counter() - start
        async for _ in response.content.iter_any():
            pass
    return first, time.perf_counter() - start


async def latency_during(bench, work):
    other, latencies = await bench.dataset(), []
    await bench.fetch("POST", f"{other}/examples", json={"prompt": "Another team's example"})
    task = asyncio.create_task(work)
    while not task.done():
        latencies.append(await seconds(bench.fetch("GET", f"{other}/examples")))
        await asyncio.sleep(0.005)
    await task
    return statistics.quantiles(latencies, n=100, method="inclusive")[98]


async def measure(bench):
    times = 3 if bench.size <= 100_000 else 1
    datasets = await beside_bare_copy(bench)
    with bench.peak_memory() as peak:
        for format, dataset in datasets.items():
            path = bench.file(format)
            report(f"Import the same {format} again", await median(partial(bench.import_, dataset, path), times), "s")
            exports = [await first_byte_and_all(bench, dataset, format) for _ in range(3)]
            first_byte, whole = map(statistics.median, zip(*exports, strict=True))
            report(f"Export {format}", whole, "s", f"first byte in {first_byte * 1000:.0f} ms")

        for format in FORMATS[1:]:  # For their memory, whose watching would have slowed the bare COPY.
            await bench.import_(await bench.dataset(), bench.file(format))
        dataset, edited = datasets["csv"], bench.folder / "edited.csv"
        edited.write_bytes(bench.file("csv").read_bytes() + b"\r\n")
        report("Import the same rows from another file", await seconds(bench.import_(dataset, edited)), "s")
        edited.write_bytes(bench.file("csv").read_bytes().replace(b"topic-7", b"topic-x", 1))
        report(
            "Replace with a CSV in which one row differs",
            await seconds(bench.import_(dataset, edited, mode="replace")),
            "s",
        )
        slowest = await latency_during(bench, bench.import_(await bench.dataset(), bench.file("csv")))
        report("Other requests during an import, 99th percentile", slowest * 1000, "ms")
    report("Peak memory of the API and its children", peak[0], "MB")
    with bench.peak_memory() as peak:
        await asyncio.gather(*(bench.drain(f"{dataset}/examples/stream") for _ in range(16)))
    report("  under 16 loads at once", peak[0], "MB")
