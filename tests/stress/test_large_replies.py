"""A large reply is made in pieces: it is the same reply, it takes little memory, and a broken one never looks whole."""

import asyncio
import gc
import tracemalloc
from contextlib import AsyncExitStack, contextmanager
from uuid import UUID

import httpx
import pytest

from evalstore import AsyncClient
from evalstore.client import _session as session
from evalstore.errors import Unavailable
from evalstore.models.golden import GOLDEN_PREFIX
from evalstore_api.datasets.queries.selections import Reader
from tests.support.api_client import PREFIX, data, error, jsonl
from tests.support.processes import until_metric
from tests.support.raw_http import begun
from tests.support.runs import Agents, run_to_end
from tests.support.scripted_agents import a2a_agent, stalling

MEGABYTE = 1_000_000
COUNT = 30
PROMPTS = [f"{n:03} " + "x" * MEGABYTE for n in range(COUNT)]


async def filled(api, prompts=PROMPTS):
    dataset = await api.dataset()
    rows = ({"prompt": prompt, "metadata": {"odd": n % 2 == 1}} for n, prompt in enumerate(prompts))
    data(await api.import_(dataset, jsonl(*rows), format="jsonl"))
    return dataset


@pytest.fixture(scope="module")
async def large(stack):
    """A dataset of 30 MB, and the paths of its large replies."""

    async def answer(_):
        return "An answer"

    api, dataset = stack.api, await filled(stack.api)
    async with Agents(stack) as agents:
        run = await run_to_end(api, dataset, await agents(answer))
    edited = await api.add(other := await api.dataset(), PROMPTS[0])
    for prompt in PROMPTS[1:8]:
        await api.edit(edited, prompt=prompt)
    home = f"/datasets/{dataset['id']}"
    yield dataset | {
        "examples": f"{home}/examples",
        "diff": f"{home}/diff",
        "export": f"{home}/examples/export",
        "history": f"/examples/{edited['id']}/history",
        "trials": f"/runs/{run['id']}/trials",
        "trials export": f"/runs/{run['id']}/trials/export",
        "run": f"/runs/{run['id']}",
    }
    for each in (dataset, other):
        await api.delete(f"/datasets/{each['id']}?force=true")


@contextmanager
def traced():
    """The API runs in this process. Gives a function for the megabytes held now and at the peak."""
    tracemalloc.start()
    try:
        yield lambda: [size / MEGABYTE for size in tracemalloc.get_traced_memory()]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("route", "query", "prompts"),
    [
        ("examples", {}, PROMPTS),
        ("examples", {"filter": '{"odd": true}'}, PROMPTS[1::2]),
        ("examples", {"search": "01"}, [PROMPTS[1], *PROMPTS[10:20]]),
        ("diff", {}, PROMPTS),
        ("history", {}, PROMPTS[7::-1]),
        ("trials", {}, PROMPTS),
    ],
    ids=["examples", "filtered", "searched", "diff", "history", "trials"],
)
async def test_pages_in_pieces_hold_every_item_once_by_cursor_and_by_number(api, large, route, query, prompts):
    items = await api.everything(large[route], pageSize=7, **query)
    second = await api.get(large[route], params={"pageSize": 5, "pageNumber": 2, **query})

    assert [item.get("after", item)["prompt"] for item in items] == prompts
    assert data(second) == items[5:10]
    assert second.headers["Transfer-Encoding"] == "chunked"
    assert second.json()["meta"]["pagination"]["count"] == len(prompts)


async def test_sixteen_clients_with_one_token_are_all_served_in_little_memory(api, large):
    async def size():
        async with api.stream("GET", large["examples"], params={"pageSize": 1000}) as response:
            return sum([len(chunk) async for chunk in response.raise_for_status().aiter_raw()])

    with traced() as megabytes:
        sizes = await asyncio.gather(*(size() for _ in range(16)))
        _, peak = megabytes()

    assert min(sizes) > COUNT * MEGABYTE
    assert peak < 50  # The replies have 480 MB.


@pytest.mark.parametrize("route", ["examples", "diff", "history", "trials", "export", "trials export"])
async def test_clients_that_stop_reading_hold_little_memory(stack, large, route, monkeypatch):
    monkeypatch.setattr("evalstore_runtime.observability.probes._FRESH_SECONDS", 0.1)
    monkeypatch.setattr("evalstore_api.transports.http.load_shedding._TICK_SECONDS", 0.1)
    path = large[route] + ("" if "export" in route else "?pageSize=1000")
    async with AsyncExitStack() as exchanges:
        with traced() as megabytes:
            for _ in range(10):
                await exchanges.enter_async_context(begun(stack.url, stack.token, "GET", path))
            await until_metric(stack, "capacity_used", 10, limit="slow_clients")
            # A client counts as slow while the rows of its last piece may still be in use or uncollected.
            await asyncio.sleep(0.5)
            gc.collect()
            held, _ = megabytes()

    assert held < 15  # Ten pieces have 20 MB.
    await until_metric(stack, "capacity_used", 0)


async def test_a_reply_too_large_for_the_broker_is_refused_before_it_is_all_read(mesh, large):
    with traced() as megabytes:
        refused = await mesh.send("examples.list", {"datasetId": large["id"], "pageSize": 1000})
        _, peak = megabytes()

    error(refused, 413, "REPLY_TOO_LARGE")
    assert peak < COUNT


async def test_golden_items_in_pieces_are_whole(stack, api, large):
    listed = data(await api.get(f"{stack.url}{GOLDEN_PREFIX}/datasets", params={"pageSize": 1000}))
    (items,) = [dataset["items"] for dataset in listed if dataset["id"] == large["id"]]

    assert len(items) > 4
    assert [item["input"]["query"] for item in items] == PROMPTS[: len(items)]


async def test_drafts_in_pieces_are_whole_and_in_order(stack, api):
    async with a2a_agent(stalling()) as agent:
        await api.register("Orchestrator", agent)
        job = data(await api.post("/datasets/generate", json={"numExamples": 1, "focus": "x"}), 202)
        for number, prompt in enumerate(PROMPTS[:7], start=1):
            row = (UUID(job["id"]), UUID(int=number), prompt)
            await stack.sql("insert into drafts values ($1, $2, $2, $3, null, '{}', '[]')", *row)

        drafts = await api.everything(f"/generations/{job['id']}/drafts", pageSize=5)
        await api.post(f"/generations/{job['id']}/cancel")

    assert [draft["prompt"] for draft in drafts] == PROMPTS[:7]


async def test_a_web_page_of_large_items_shows_each_without_holding_all(api, stack, large):
    for path in (f"/datasets/{large['id']}", f"/datasets/{large['id']}/changes", large["run"]):
        await api.get(stack.url + path)  # Its templates are compiled.
        with traced() as megabytes:
            page = await api.get(stack.url + path)
            _, peak = megabytes()

        assert all(prompt[:10] in page.text for prompt in PROMPTS[:25])
        assert peak < 25


@pytest.fixture
def before_second_piece(monkeypatch):
    """Add a coroutine function, and it runs once, in the middle of a page of examples."""
    actions, read = [], Reader.page_after

    async def page_after(*arguments):
        if actions:
            await actions.pop()()
        return await read(*arguments)

    monkeypatch.setattr(Reader, "page_after", page_after)
    return actions


async def outage():
    raise Unavailable("The database is unreachable.")


async def test_the_client_repeats_a_page_that_broke_off(stack, large, before_second_piece):
    before_second_piece.append(outage)
    async with AsyncClient(stack.url, stack.token) as client:
        assert [example.prompt for example in await client.list_examples(large["id"])] == PROMPTS
    assert not before_second_piece


async def test_the_client_repeats_a_load_that_broke_off(stack, large, monkeypatch):
    outages, read = [outage], Reader._walk

    async def walk(reader, connection, after, *rest):
        if after and outages:
            await outages.pop()()
        return await read(reader, connection, after, *rest)

    monkeypatch.setattr(Reader, "_walk", walk)
    async with AsyncClient(stack.url, stack.token) as client:
        assert [example.prompt for example in await client.load(large["id"])] == PROMPTS
    assert not outages


async def test_the_client_asks_for_smaller_pages_than_one_that_is_huge(stack, large, monkeypatch):
    monkeypatch.setattr(session, "_MOST_PAGE_BYTES", 20 * MEGABYTE)
    async with AsyncClient(stack.url, stack.token) as client:
        pages = [
            len(page.data) async for page in client._session.pages(dict, session.HttpCall(f"GET {large['examples']}"))
        ]
    assert pages == [15, 15]


@pytest.mark.parametrize("what", ["dataset", "example"])
async def test_a_page_breaks_off_when_what_it_lists_is_destroyed(api, before_second_piece, what):
    dataset = await filled(api, PROMPTS[:5])
    last = (await api.examples(dataset, sequenceNumber=5))[0]
    doomed = f"/datasets/{dataset['id']}" if what == "dataset" else f"/examples/{last['id']}?purge=true"
    before_second_piece.append(lambda: api.delete(doomed))

    with pytest.raises(httpx.RemoteProtocolError):
        await api.get(f"/datasets/{dataset['id']}/examples")
    await api.delete(f"/datasets/{dataset['id']}")


async def test_a_proxy_that_speaks_http_1_0_sees_a_reset_and_no_end(stack, large, before_second_piece):
    before_second_piece.append(outage)
    reader, writer = await asyncio.open_connection("127.0.0.1", httpx.URL(stack.url).port)
    writer.write(f"GET {PREFIX}{large['examples']} HTTP/1.0\r\nAuthorization: Bearer {stack.token}\r\n\r\n".encode())

    with pytest.raises(ConnectionResetError):
        await reader.read()
    writer.close()
