"""At each of its limits the API sheds, and what is slow starves nothing else."""

import asyncio
import hashlib
import itertools
import secrets
from contextlib import AsyncExitStack, suppress

import asyncpg
import pytest

from evalstore_api.core.replies import PIECE_BYTES
from evalstore_api.transports.http import load_shedding
from tests.conftest import SPARE_VHOST
from tests.support.api_client import Api, data, error, eventually, unique
from tests.support.processes import samples, until_metric
from tests.support.raw_http import begun, example_of
from tests.support.stack import running_stack

PLACES, MEGABYTE = 4, 1_000_000
SHARE = 3
"""How many of the places one caller may take."""


@pytest.fixture(scope="module")
async def stack(servers):
    limits = {"max_requests": PLACES, "max_slow_requests": PLACES}
    limits |= {"max_buffered_bytes": MEGABYTE, "max_spooled_bytes": MEGABYTE}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(load_shedding, "_TICK_SECONDS", 0.02)
        patch.setattr(load_shedding, "_TICKS_UNTIL_SILENT", 10**6)
        patch.setattr("evalstore_runtime.observability.probes._FRESH_SECONDS", 0)
        async with running_stack(servers, vhost=SPARE_VHOST, processes=["api"], **limits) as stack:
            yield stack


@pytest.fixture
async def begin(stack):
    """Begins requests, and checks at the end that all that they held is given back."""
    async with AsyncExitStack() as exchanges:
        yield lambda *request, token=stack.token, **how: exchanges.enter_async_context(
            begun(stack.url, token, *request, **how)
        )
    await until_metric(stack, "capacity_used", 0)


async def new_token(api):
    return data(await api.post("/tokens", json={"name": unique(), "role": "editor"}))["token"]


@pytest.fixture
async def bystander(stack, api):
    async with Api(stack.url, await new_token(api)) as other:
        yield other


def is_shed(response, setting):
    return setting in error(response, 503, "OVERLOADED") and response.headers["Retry-After"] == "1"


async def first_response(exchanges):
    done, pending = await asyncio.wait(
        [asyncio.create_task(e.response()) for e in exchanges], return_when="FIRST_COMPLETED"
    )
    for task in pending:
        task.cancel()
    (only,) = done
    return only.result()


async def test_writes_past_a_share_are_shed_while_other_callers_reads_and_probes_are_answered(
    stack, api, bystander, dataset, begin, monkeypatch
):
    monkeypatch.setattr(load_shedding, "_TICKS_UNTIL_SLOW", 10**6)
    held = [await begin("POST", f"/datasets/{dataset['id']}/examples", length=20) for _ in range(SHARE)]
    await until_metric(stack, "capacity_used", SHARE, limit="writes")

    assert is_shed(await api.post("/datasets", json={"name": "shed"}), "EVAL_MAX_REQUESTS")
    assert await api.everything("/datasets", name="shed") == []
    await bystander.dataset()
    for path in ("/healthz", "/readyz"):
        assert (await stack.probes.get(stack.url + path)).status_code == 200
    assert samples(await stack.probes.get(f"{stack.url}/metrics"))("shed_total", limit="writes") >= 1
    for exchange in held:
        await exchange.send(example_of(20))
        data(await exchange.response(), 201)
    assert len(await api.examples(dataset)) == SHARE


async def test_bodies_in_memory_are_bounded_and_small_ones_are_not_crowded_out(stack, api, bystander, dataset, begin):
    path, body = f"/datasets/{dataset['id']}/examples", example_of(1_200_000)
    first = await begin("POST", path, length=len(body))
    await first.send(body[:MEGABYTE])
    await until_metric(stack, "capacity_used", MEGABYTE, limit="buffered_bytes")

    async def unannounced():
        yield example_of(200_000)

    announced = await begin("POST", path, length=200_000, headers=["Expect: 100-continue"])
    assert is_shed(await announced.response(), "EVAL_MAX_BUFFERED_BYTES")
    assert is_shed(await api.post(path, content=unannounced()), "EVAL_MAX_BUFFERED_BYTES")
    await api.add(dataset)
    data(await bystander.post(path, content=example_of(200_000)), 201)
    await first.send(body[MEGABYTE:])
    data(await first.response(), 201)


async def test_uploads_on_disk_are_bounded(stack, api, bystander, dataset, example, begin):
    content = b"prompt\n" + b"x" * 900_000 + b"\n"
    first = await begin("POST", f"/datasets/{dataset['id']}/examples/import", length=len(content))
    await first.send(content[:-1])
    await until_metric(stack, "capacity_used", len(content) - 1, limit="spooled_bytes")

    assert is_shed(await api.import_(dataset, content), "EVAL_MAX_SPOOLED_BYTES")
    assert is_shed(await api.attach(example, content), "EVAL_MAX_SPOOLED_BYTES")
    data(await bystander.import_(await bystander.dataset(), content))
    await stack.start("artifacts")
    announced = {"filename": "a.csv", "size": len(content), "contentHash": hashlib.sha256(content).hexdigest()}
    upload = data(await api.post("/uploads", json=announced))
    await stack.probes.put(upload["url"], headers=upload["headers"], content=content)
    assert is_shed(await api.import_(dataset, b"", uploadId=upload["uploadId"]), "EVAL_MAX_SPOOLED_BYTES")

    await first.send(content[-1:])
    assert data(await first.response())["created"] == 1
    assert data(await api.import_(dataset, b"", uploadId=upload["uploadId"]))["created"] == 0


async def test_slow_senders_starve_nobody_and_the_slowest_is_cut_off_first(stack, api, dataset, begin):
    path, body = f"/datasets/{dataset['id']}/examples", example_of(1000)
    moving = []
    for count in range(1, PLACES + 1):
        moving.append(await begin("POST", path, length=len(body)))
        await moving[-1].send(body[:500])
        await until_metric(stack, "capacity_used", count, limit="slow_clients")

    for _ in range(2 * PLACES):
        silent = await begin("POST", path, length=len(body))
        await api.add(dataset)
        assert is_shed(await silent.response(), "EVAL_MAX_SLOW_REQUESTS")
    for exchange in moving:
        await exchange.send(body[500:])
        data(await exchange.response(), 201)


async def test_a_caller_with_many_slow_clients_loses_them_before_another_loses_its_only_one(stack, api, dataset, begin):
    path, body = f"/datasets/{dataset['id']}/examples", example_of(1000)
    slowest = await begin("POST", path, length=len(body), token=await new_token(api))
    crowd = []
    for count in range(1, PLACES + 1):
        await until_metric(stack, "capacity_used", count, limit="slow_clients")
        crowd.append(await begin("POST", path, length=len(body)))
        await crowd[-1].send(body[:500])

    assert is_shed(await first_response(crowd), "EVAL_MAX_SLOW_REQUESTS")
    await slowest.send(body)
    data(await slowest.response(), 201)


async def test_many_callers_together_cannot_pass_a_limit(stack, api, bystander, dataset, begin, monkeypatch):
    monkeypatch.setattr(load_shedding, "_TICKS_UNTIL_SLOW", 10**6)
    for token in [await new_token(api) for _ in range(PLACES)]:
        await begin("POST", f"/datasets/{dataset['id']}/examples", length=20, token=token)
    await until_metric(stack, "capacity_used", PLACES, limit="writes")

    assert is_shed(await bystander.post("/datasets", json={"name": "shed"}), "EVAL_MAX_REQUESTS")


async def test_a_body_that_stops_is_given_up_on(dataset, begin, monkeypatch):
    monkeypatch.setattr(load_shedding, "_TICKS_UNTIL_SILENT", 5)
    silent = await begin("POST", f"/datasets/{dataset['id']}/examples", length=20)

    assert "stopped before its end" in error(await silent.response(), 400)


async def test_a_form_whose_body_stops_after_its_last_part_changes_nothing(api, dataset, begin, monkeypatch):
    monkeypatch.setattr(load_shedding, "_TICKS_UNTIL_SILENT", 25)
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\nprompt\np\n\r\n--b--\r\n'
    body += b"epilogue\r\n" * 3
    path, form = f"/datasets/{dataset['id']}/examples/import", "Content-Type: multipart/form-data; boundary=b"
    stopped = await begin("POST", path, length=len(body) + 1, headers=[form])
    await stopped.send(body)

    assert "stopped before its end" in error(await stopped.response(), 400)
    assert await api.examples(dataset) == []
    whole = await begin("POST", path, length=len(body), headers=[form])
    await whole.send(body)
    assert data(await whole.response())["created"] == 1


async def test_stalled_senders_leave_memory_to_quick_ones_with_the_same_token(api, dataset, begin):
    path, body = f"/datasets/{dataset['id']}/examples", example_of(370_000)
    stalled = [await begin("POST", path, length=len(body)) for _ in range(2)]
    for exchange in stalled:
        await exchange.send(body[:-1])

    assert is_shed(await first_response(stalled), "EVAL_MAX_BUFFERED_BYTES")
    data(await api.post(path, content=body), 201)


@pytest.mark.parametrize("route", ["examples", "examples/export"])
async def test_a_stalled_reader_keeps_nobody_from_being_served_and_its_cut_reply_never_looks_whole(
    stack, api, bystander, begin, route
):
    dataset = await api.dataset("x" * 7_500_000, "y" * 7_500_000)
    path = f"/datasets/{dataset['id']}/{route}"
    unread = await begin("GET", path)
    assert (await unread.head())[0] == 200
    await until_metric(stack, "capacity_used", 1, limit="slow_clients")

    for caller in (api, bystander):
        assert len((await caller.get(path)).raise_for_status().content) > 15 * MEGABYTE
        await caller.add(await caller.dataset(), "p" * 100_000)

    await stack.stop("api")
    received = b""
    with suppress(ConnectionResetError):
        while chunk := await unread.reader.read(MEGABYTE):
            received += chunk
    assert len(received) < 15 * MEGABYTE
    assert not received.endswith(b"0\r\n\r\n")
    await stack.start("api")


async def test_what_an_export_keeps_in_memory_is_counted_so_stalled_ones_cannot_pile_up(stack, api, bystander, begin):
    dataset = await api.dataset(*(secrets.token_hex(3_500_000) for _ in range(2)))
    path = f"/datasets/{dataset['id']}/examples/export"
    parquet = f"{path}?format=parquet"
    unread = await begin("GET", parquet)
    assert (await unread.head())[0] == 200
    await until_metric(stack, "capacity_used", PIECE_BYTES, limit="buffered_bytes")

    assert is_shed(await api.get(parquet), "EVAL_MAX_BUFFERED_BYTES")
    assert len((await api.get(path)).raise_for_status().content) > 14 * MEGABYTE
    assert (await bystander.get(parquet)).content.endswith(b"PAR1")


async def test_waiting_calls_have_places_of_their_own_which_they_lose_when_their_clients_leave(
    stack, api, bystander, begin
):
    data(await api.put("/agents/Orchestrator", json={"protocol": "openai", "url": stack.url, "model": "unasked"}))
    asked = {"numExamples": 1, "focus": "x"}
    job = f"/generations/{data(await api.post('/datasets/generate', json=asked), 202)['id']}"
    waiting = []
    for count in range(1, SHARE + 1):
        waiting.append(await begin("GET", f"{job}?wait=true"))
        await until_metric(stack, "capacity_used", count, limit="waiting_requests")

    assert is_shed(await api.post("/datasets/generate?wait=true", json=asked), "EVAL_MAX_SLOW_REQUESTS")
    assert len(await api.everything("/generations")) == 1
    data(await api.import_(await api.dataset(), "prompt\np\n"))

    waiting.append(await begin("GET", f"{job}?wait=true", token=bystander.headers["Authorization"].split()[1]))
    await until_metric(stack, "capacity_used", PLACES, limit="waiting_requests")

    waiting.pop(0).writer.close()
    await until_metric(stack, "capacity_used", PLACES - 1, limit="waiting_requests")
    data(await api.post(f"{job}/cancel"))
    assert [data(await exchange.response())["status"] for exchange in waiting] == ["cancelled"] * (PLACES - 1)


async def test_one_caller_cannot_fill_the_pool_and_a_replica_whose_pool_is_busy_is_still_ready(stack, api, dataset):
    await stack.stop("api")
    await stack.start("api", database_pool_size=8, max_requests=100)
    others = [Api(stack.url, await new_token(api)) for _ in range(10)]

    async def backends_that_wait():
        query = "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
        return len(await stack.sql(query))

    async def pool_is_full():
        return await backends_that_wait() >= 8

    blocker = await asyncpg.connect(stack.settings["database_url"])
    await blocker.execute("begin; lock table dataset_versions")
    versions = f"/datasets/{dataset['id']}/versions"
    reads = [asyncio.create_task(api.get(versions)) for _ in range(12)]
    await until_metric(stack, "capacity_used", 12, limit="reads")
    await eventually(backends_that_wait)
    await others[0].refresh(dataset)
    # It takes several kinds of read, since no one kind may fill the pool.
    kinds = itertools.cycle(f"/datasets/{dataset['id']}/{kind}" for kind in ("versions", "examples", "diff"))
    reads += [asyncio.create_task(other.get(next(kinds))) for other in others]
    await eventually(pool_is_full)
    ready = await stack.probes.get(f"{stack.url}/readyz")
    await blocker.close()

    assert {response.status_code for response in await asyncio.gather(*reads)} == {200}
    assert ready.status_code == 200
    for other in others:
        await other.aclose()
    await stack.stop("api")
    await stack.start("api")
