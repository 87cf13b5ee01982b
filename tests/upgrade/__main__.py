"""Times the migrations from the last release: `python -m tests.upgrade --examples 1000000 --trials 1000000`."""

import argparse
import asyncio
import json
import secrets
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from datetime import datetime
from pathlib import Path

import asyncpg

from evalstore_local.data_dir import claim
from evalstore_local.servers import running_servers
from tests.benchmarks.rows import write_file
from tests.support.api_client import Api, data, unique
from tests.support.managed_broker import started
from tests.support.runs import adding, run_to_end, sums
from tests.upgrade.agents import LocalAgents
from tests.upgrade.released import Process, released_python

_DATASETS = 10
_TRIALS_IN_A_RUN = 1000
_SECONDS_AFTER_MIGRATING = 5
# The release would take hours to run them all, so one real run is copied.
_COPY_THE_RUN = """
    create temporary table copies as select gen_random_uuid() as id, n from generate_series(2, {runs}) n;
    create temporary table original as select * from runs;
    insert into runs select copy.* from copies, original, jsonb_populate_record(null::runs, to_jsonb(original)
        || jsonb_build_object('id', copies.id, 'finished_at', finished_at - n * interval '1 second')) copy;
    insert into trials select copy.* from copies, trials, jsonb_populate_record(trials, jsonb_build_object(
        'run_id', copies.id)) copy;
"""


async def fill(api, database, file, trials):
    """One dataset is a copy, since a migration traces the examples of copies to their originals."""
    datasets = [await api.dataset() for _ in range(_DATASETS - 1)]
    for dataset in datasets:
        data(await api.import_(dataset, file.read_bytes(), format="jsonl"))
    data(await api.post(f"/datasets/{datasets[0]['id']}/copy", json={"name": "copy"}))

    async def answer(request):
        return f"{await adding()(request)}. " + secrets.token_hex(150)

    async with LocalAgents() as agents:
        agents.api = api
        run = await run_to_end(api, await api.dataset(*sums(_TRIALS_IN_A_RUN)), await agents(answer, name="Adder"))
    await database.execute(_COPY_THE_RUN.format(runs=trials // _TRIALS_IN_A_RUN))
    await database.execute("vacuum analyze")
    await database.execute("checkpoint")
    return run


async def describe(database):
    counts = (
        "select (select count(*) from example_revisions), count(*), pg_database_size(current_database()) from trials"
    )
    return "{:,} examples, {:,} trials, {:,} bytes".format(*await database.fetchrow(counts))


async def requests_to(api, run):
    dataset, other = await api.dataset(*sums(1)), await api.dataset(*sums(1))
    (example,) = await api.examples(other)
    path = f"/datasets/{dataset['id']}/examples"
    return {
        "list examples": lambda: api.get(path),
        "add an example": lambda: api.post(path, json={"prompt": unique()}),
        "attach a file": lambda: api.attach(example, unique().encode()),
        "make a dataset": lambda: api.post("/datasets", json={"name": unique()}),
        "read a run": lambda: api.get(f"/runs/{run['id']}"),
        "list trials": lambda: api.get(f"/runs/{run['id']}/trials"),
    }


async def print_answers(title, requests, until):
    """Sends each request once a second."""

    async def statuses_of(send):
        statuses = Counter()
        while not until.done():
            statuses[(await send()).status_code] += 1
            await asyncio.wait([until], timeout=1)
        return statuses

    answers = await asyncio.gather(*map(statuses_of, requests.values()))
    print(title, *(f"  {name}: {dict(each)}" for name, each in zip(requests, answers, strict=True)), sep="\n")


async def print_migrations(log, database):
    # All are applied in one transaction, and so have the time at which it began.
    began = await database.fetchval("select max(applied_at) from migrations")
    for entry in map(json.loads, log.read_text().splitlines()):
        if entry["message"] == "migrated":
            ended = datetime.fromisoformat(entry["time"])
            print(f"{(ended - began).total_seconds():8.1f} s  {entry['migration']}")
            began = ended


async def main(folder, examples, trials, keeps_serving):
    file = write_file(folder / "examples.jsonl", examples // _DATASETS)
    async with running_servers(folder / "servers") as servers, AsyncExitStack() as stack:
        database = await asyncpg.connect(servers.postgres.url)
        stack.push_async_callback(database.close)
        settings = servers.environment | {"EVAL_ADMIN_TOKEN": (token := secrets.token_hex())}
        old_home, new_home = [await stack.enter_async_context(claim(folder / name)) for name in ("old", "new")]

        old = [Process(kind, old_home, settings, released_python()) for kind in ("api", "artifacts", "worker")]
        await stack.enter_async_context(started(*old))
        old_api = await stack.enter_async_context(Api(old[0].url, token))
        requests = await requests_to(old_api, await fill(old_api, database, file, trials))
        print("Before:", await describe(database), flush=True)
        if not keeps_serving:
            await asyncio.gather(*(process.stop() for process in old))

        async def start():
            began = time.monotonic()
            await stack.enter_async_context(started(new))
            return time.monotonic() - began

        new = Process("api", new_home, settings)
        starting = asyncio.create_task(start())
        if keeps_serving:
            await print_answers("The old API's statuses while the new one starts", requests, starting)
            await print_answers("And after", requests, asyncio.create_task(asyncio.sleep(_SECONDS_AFTER_MIGRATING)))
        seconds = await starting
        await print_migrations(new.log.path, database)
        print(f"{seconds:8.1f} s  from starting the API until it is ready")
        async with Api(new.url, token) as api:
            assert sum(run["succeeded"] for run in await api.everything("/runs")) == trials
        print("After:", await describe(database))


parser = argparse.ArgumentParser(prog="python -m tests.upgrade", description="Time the migrations.")
parser.add_argument("--examples", type=int, default=1_000_000)
parser.add_argument("--trials", type=int, default=1_000_000, help=f"a multiple of {_TRIALS_IN_A_RUN}")
parser.add_argument("--keep-serving", action="store_true", help="leave the old processes running, and call them")
options = parser.parse_args()
with tempfile.TemporaryDirectory(prefix="evalstore-upgrade-") as scratch:
    asyncio.run(main(Path(scratch), options.examples, options.trials, options.keep_serving))
