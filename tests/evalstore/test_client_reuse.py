"""One client, in other processes and on other event loops."""

import asyncio
import pickle
import subprocess
import sys

from evalstore import AsyncClient, Client
from tests.support.runs import sums

IN_WORKERS = """
import multiprocessing, sys
from evalstore import Client

def inherited(name):
    return {client.get_dataset(name).name for _ in range(15)}

if __name__ == "__main__":
    url, token, *names = sys.argv[1:]
    client = Client(url, token)
    client.list_datasets(limit=1)
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pending = pool.map_async(inherited, names[:2], chunksize=1)
        assert [*pending.get(20), inherited(names[2])] == [{name} for name in names]
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(client.get_dataset, [names[0]]).name == names[0]
"""


async def test_a_client_works_in_forked_and_spawned_workers(stack, api, tmp_path):
    names = [(await api.dataset())["name"] for _ in range(3)]
    (script := tmp_path / "workers.py").write_text(IN_WORKERS)

    command = [sys.executable, script, stack.url, stack.token, *names]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (0, "")


async def test_a_pickle_holds_a_token_only_if_the_client_was_given_it(stack, api, monkeypatch):
    name = (await api.dataset(*sums(1)))["name"]
    given = pickle.loads(pickle.dumps(AsyncClient(stack.url, stack.token)))
    result = await given.evaluate(name, lambda task: "2", progress=False, summary=False)
    monkeypatch.setenv("EVALSTORE_TOKEN", stack.token)
    pickled = pickle.dumps((Client(stack.url), result))

    assert stack.token.encode() not in pickled
    client, result = pickle.loads(pickled)
    assert (await asyncio.to_thread(client.get_dataset, name)).name == name
    assert [trial.response for trial in await asyncio.to_thread(list, result.trials())] == ["2"]


async def test_an_async_client_serves_one_event_loop_after_another_and_several_at_once(stack, dataset):
    async with AsyncClient(stack.url, stack.token) as client:

        def on_new_loop():
            return asyncio.to_thread(asyncio.run, client.get_dataset(dataset["name"]))

        found = [await on_new_loop(), await on_new_loop()]
        found += await asyncio.gather(on_new_loop(), on_new_loop(), client.get_dataset(dataset["name"]))

    assert [each.name for each in found] == [dataset["name"]] * 5
