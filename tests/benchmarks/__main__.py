import argparse
import asyncio
import importlib
import tempfile
from contextlib import closing
from pathlib import Path

from tests.benchmarks.harness import open_bench
from tests.benchmarks.rows import KINDS
from tests.support.up import Up

SUITES = [
    "transfers",
    "layouts",
    "reads",
    "writes",
    "files",
    "history",
    "schemas",
    "generation",
    "runs",
    "health",
    "commands",
    "features",
    "results",
    "pages",
]


async def run(up, folder, options):
    async with open_bench(up, folder, options.examples, options.data) as bench:
        await bench.crowd(options.datasets)
        for suite in options.suites or SUITES:
            print(f"\n{suite}")
            await importlib.import_module(f"tests.benchmarks.{suite}").measure(bench)


parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; all by default")
parser.add_argument("--examples", type=int, default=100_000, help="the dataset's size (default 100000)")
parser.add_argument("--data", choices=KINDS, default="plain", help="the kind of example (default plain)")
parser.add_argument("--datasets", type=int, default=0, help="how many other datasets to store first")
options = parser.parse_args()
with tempfile.TemporaryDirectory() as folder, closing(Up(Path(folder, "stack"))) as up:
    asyncio.run(run(up.ready(), Path(folder), options))
