import argparse
import asyncio
import gc
import tempfile
from contextlib import closing
from pathlib import Path

from tests.benchmarks.harness import open_bench
from tests.benchmarks.peers import mlflow, ours, phoenix, runners
from tests.benchmarks.peers.contest import compete
from tests.benchmarks.peers.results import chart, table
from tests.benchmarks.rows import rows
from tests.benchmarks.transfers import beside_bare_copy
from tests.support.up import Up


async def run(up, folder, options):
    examples, results = list(rows(options.examples)), {}
    gc.freeze()  # Or the collector's walks over the examples would count against whoever is being timed.
    async with open_bench(up, folder, options.examples) as bench:
        await runners.compete(bench)
        if options.only_runners:
            return
        for product in (ours, phoenix, mlflow):
            print(f"Timing {product.NAME}...", flush=True)
            async with product.contender(bench, examples) as contender:
                results[product.NAME] = await compete(contender, examples)
        print(f"\n{table(results)}\n")
        await beside_bare_copy(bench)
    if options.chart:
        options.chart.write_text(chart(results, options.examples))


parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.peers")
parser.add_argument("--examples", type=int, default=100_000, help="the dataset's size (default 100000)")
parser.add_argument("--chart", type=Path, help="also draw the ratios in this SVG file")
parser.add_argument("--only-runners", action="store_true", help="leave out Phoenix and MLflow")
options = parser.parse_args()
with tempfile.TemporaryDirectory() as folder, closing(Up(Path(folder, "stack"))) as up:
    asyncio.run(run(up.ready(), Path(folder), options))
