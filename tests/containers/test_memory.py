"""The heaviest ordinary work, all on one container of each process, within the chart's limits. It prints the peaks."""

import asyncio
import os
import time
from contextlib import asynccontextmanager

import pytest
import xlsxwriter

from tests.benchmarks.rows import RARE_WORD, write_file
from tests.support.api_client import PNG, data, error
from tests.support.runs import run_to_end, sums
from tests.support.scripted_agents import openai_agent

pytestmark = pytest.mark.timeout(3600)

EXAMPLES = int(os.environ.get("EVALSTORE_TEST_EXAMPLES", 1_000_000))
LARGEST_FILE = 10_000_000


@pytest.fixture(scope="module")
async def release(install):
    async with install(**{process: {"replicas": 1} for process in ("api", "artifacts", "worker")}) as release:
        yield release


@asynccontextmanager
async def measured(release, title):
    started = time.monotonic()
    for pod in release.pods:
        pod.peak_memory = pod.peak_tmp = 0
    yield
    peaks = (f"{p.component} {p.peak_memory / 2**20:,.0f} MiB (/tmp {p.peak_tmp / 2**20:,.0f})" for p in release.pods)
    print(f"\n{title}, in {time.monotonic() - started:.0f} s: {', '.join(peaks)}", flush=True)
    for pod in release.pods:
        pod.check_limits()


async def chunks_of(path):
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            yield chunk


async def test_at_rest(release):
    async with measured(release, "At rest"):
        await asyncio.sleep(2)

    for pod in release.pods:
        assert 0 < pod.peak_memory <= pod.memory_request


def write_sparse_workbook(path):
    """A sheet is loaded whole, with its empty cells. This one is refused only then, for having no prompts."""
    with xlsxwriter.Workbook(path, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, [f"column {number}" for number in range(100)])
        for row in range(1, 550_000):
            sheet.write_number(row, 0, row)
            sheet.write_number(row, 99, row)
    return path


async def test_large_imports_beside_checks_searches_and_an_export(release, tmp_path):
    api = release.api
    file = await asyncio.to_thread(write_file, tmp_path / "examples.jsonl", EXAMPLES)

    async def import_():
        dataset = await api.dataset()
        assert data(await api.import_(dataset, chunks_of(file), format="jsonl"))["created"] == EXAMPLES
        return dataset

    async def check(dataset):
        data(await api.get(f"/datasets/{dataset['id']}/check"))

    async def search(dataset):
        assert data(await api.get(f"/datasets/{dataset['id']}/examples", params={"search": RARE_WORD}))

    async def export(dataset):
        async with api.stream("GET", f"/datasets/{dataset['id']}/examples/export?format=parquet") as reply:
            assert sum([len(chunk) async for chunk in reply.raise_for_status().aiter_raw()]) > 100 * EXAMPLES

    async with measured(release, f"Two imports of {EXAMPLES:,} examples, {file.stat().st_size / 1e6:.0f} MB each"):
        datasets = await asyncio.gather(import_(), import_())
    file.unlink()
    async with measured(release, "Two checks, two searches and a Parquet export of those"):
        await asyncio.gather(*map(check, datasets), *map(search, datasets), export(datasets[0]))


async def test_two_workbooks_that_each_take_nearly_all_that_an_import_may(release, tmp_path):
    api = release.api
    content = (await asyncio.to_thread(write_sparse_workbook, tmp_path / "sparse.xlsx")).read_bytes()
    datasets = [await api.dataset(), await api.dataset()]

    async with measured(release, "Two workbooks of 55 million cells"):
        for reply in await asyncio.gather(*(api.import_(each, content, format="xlsx") for each in datasets)):
            assert "prompt" in error(reply, 422)


async def test_as_many_trials_as_a_worker_takes(release):
    async with measured(release, "512 trials at once"):
        await run_all_at_once(release.api, await release.api.dataset(*sums(256)), runs=2, repeats=1)


async def test_many_trials_with_the_largest_file(release):
    api = release.api
    dataset = await api.dataset(*sums(16))
    async with measured(release, "16 uploads of 10 MB at once"):
        uploads = (
            api.attach(each, PNG + os.urandom(LARGEST_FILE - len(PNG)), "scan.png")
            for each in await api.examples(dataset)
        )
        list(map(data, await asyncio.gather(*uploads)))
    async with measured(release, "256 trials, each with a file of 10 MB"):
        await run_all_at_once(api, dataset, runs=2, repeats=8)


async def run_all_at_once(api, dataset, *, runs, repeats):
    """The agent holds back its answers until no further request comes, so the worker has all that it will take."""
    asked_at = None

    async def answer(request):
        nonlocal asked_at
        request.raw, asked_at = b"", time.monotonic()
        while time.monotonic() < asked_at + 5:
            await asyncio.sleep(0.5)
        return "An answer"

    async with openai_agent(answer) as agent:
        agent.name = "Patient"
        await api.register(agent.name, agent)
        options = {"concurrency": 256, "repeats": repeats, "timeout": 600}
        for run in await asyncio.gather(*(run_to_end(api, dataset, agent, **options) for _ in range(runs))):
            assert run["succeeded"] == dataset["exampleCount"] * repeats, run
