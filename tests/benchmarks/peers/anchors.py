"""Loading beside Hugging Face `datasets`, and searching and grouping beside DuckDB. Both read a local file."""

import asyncio
import json
import sys
from functools import partial
from pathlib import Path

import psutil

from tests.benchmarks.harness import median, report, seconds
from tests.benchmarks.peers.servers import install, run_program
from tests.benchmarks.rows import RARE_WORDS

PROGRAMS = Path(__file__).with_name("anchor_programs.py")
COMMON_WORDS = ["comma", "café"]


async def figures(bench, python, *arguments):
    return json.loads(await run_program(bench, python, PROGRAMS, *arguments))


async def compete(bench):
    peers = install("anchors", "datasets==5.2.0", "duckdb==2.0.1") / "python"
    dataset, file = await bench.filled(), bench.file("csv")
    report("The examples as CSV", file.stat().st_size / 1e6, "MB")
    await _load(bench, peers, dataset, file)
    await _query(bench, peers, dataset, file)


async def _load(bench, peers, dataset, file):
    ours = await figures(bench, sys.executable, "evalstore", dataset.rpartition("/")[2])
    theirs = await figures(bench, peers, "datasets", file)
    assert ours["characters"] == theirs["characters"]
    report("Export, evalstore", ours["export"], "s")
    for library, found in (("evalstore", ours), ("datasets", theirs)):
        report(f"Load, {library}", found["load"], "s")
        report(f"Load, then read each prompt, {library}", found["load"] + found["read"], "s")
        report(f"Peak memory, {library}", found["megabytes"], "MB")


async def _query(bench, peers, dataset, file):
    texts = [*RARE_WORDS, *COMMON_WORDS]
    theirs = await figures(bench, peers, "duckdb", file, *texts)

    async def ask(route, count, **query):
        page = json.loads(await bench.fetch("GET", f"{dataset}/{route}", params=query))
        assert page["meta"]["pagination"]["count"] == count

    groups = partial(ask, "groups", theirs["groups"][1], by="topic")
    report("Groups, DuckDB", theirs["groups"][0] * 1000, "ms")
    report("Groups, evalstore", await seconds(groups()) * 1000, "ms")
    report("Groups, evalstore, asked again", await median(groups) * 1000, "ms")

    searches = {text: partial(ask, "examples", theirs[text][1], search=text, pageSize=50) for text in texts}
    for text in RARE_WORDS:
        report(f"Search for {text}, before the index is built", await seconds(searches[text]()) * 1000, "ms")
    report("Building the index, after those", await seconds(_until_idle(bench)), "s")
    for text, search in searches.items():
        ours, note = await median(search, times=5), f"DuckDB takes {theirs[text][0] * 1000:,.0f} ms"
        report(f"Search for {text}", ours * 1000, "ms", f"{note}, {theirs[text][0] / ours:.1f}x")


async def _until_idle(bench):
    api = psutil.Process(bench.connection["pids"]["api"])
    while await asyncio.to_thread(api.cpu_percent, 0.25) > 10:
        pass
