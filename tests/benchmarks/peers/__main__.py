import argparse
import asyncio
import gc
import tempfile
from contextlib import closing
from pathlib import Path

from tests.benchmarks.harness import open_bench
from tests.benchmarks.peers import anchors, mlflow, ours, phoenix, runners
from tests.benchmarks.peers.contest import compete
from tests.benchmarks.peers.results import chart, table
from tests.benchmarks.rows import rows
from tests.benchmarks.transfers import beside_bare_copy
from tests.support.up import Up

GROUPS = ["runners", "anchors", "stores"]


async def run(up, folder, options):
    async with open_bench(up, folder, options.examples) as bench:
        if "runners" in options.groups:
            await runners.compete(bench)
        if "anchors" in options.groups:
            await anchors.compete(bench)
        if "stores" in options.groups:
            await stores(bench, options.chart)


async def stores(bench, chart_file):
    examples, results = list(rows(bench.size)), {}
    gc.freeze()  # Or the collector's walks over the examples would count against whoever is being timed.
    for product in (ours, phoenix, mlflow):
        print(f"Timing {product.NAME}...", flush=True)
        async with product.contender(bench, examples) as contender:
            results[product.NAME] = await compete(contender, examples)
    print(f"\n{table(results)}\n")
    await beside_bare_copy(bench)
    if chart_file:
        chart_file.write_text(chart(results, bench.size))


parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.peers")
parser.add_argument(
    "--only",
    dest="groups",
    nargs="+",
    choices=GROUPS,
    default=GROUPS,
    help="runners: Braintrust and pydantic-evals; anchors: DuckDB and datasets; stores: Phoenix and MLflow",
)
parser.add_argument("--examples", type=int, default=100_000, help="the dataset's size (default 100000)")
parser.add_argument("--chart", type=Path, help="also draw the ratios to the stores in this SVG file")
options = parser.parse_args()
with tempfile.TemporaryDirectory() as folder, closing(Up(Path(folder, "stack"))) as up:
    asyncio.run(run(up.ready(), Path(folder), options))
