"""Names that only look alike."""

import asyncio
import json
from urllib.parse import quote

import aio_pika
import pytest

from evalstore_api.core.names import look_alike
from evalstore_runtime.amqp.mesh import AGENTS_EXCHANGE, a2a_topic
from tests.support.api_client import data, error, eventually, unique
from tests.support.teams import Team

NAME = "Café calc"
LOOKALIKES = [
    "Café calc ",
    " Café  calc",
    "Café\N{NO-BREAK SPACE}calc",
    "Café\tcalc",
    "Ca\N{ZERO WIDTH SPACE}fé calc\N{RIGHT-TO-LEFT MARK}",
    "Cafe\N{COMBINING ACUTE ACCENT} calc",
    "Café \N{FULLWIDTH LATIN SMALL LETTER C}alc",
    "\N{CYRILLIC CAPITAL LETTER ES}afé c\N{GREEK SMALL LETTER ALPHA}lc",
]
A2A = {"url": "http://127.0.0.1:1"}


@pytest.fixture
async def team(stack):
    async with Team(stack) as team:
        yield team


@pytest.fixture(params=["dataset", "agent", "token", "release"])
def kind(request):
    return request.param


async def creator(api, kind):
    dataset = await api.dataset()
    return {
        "dataset": lambda name: api.post("/datasets", json={"name": name}),
        "agent": lambda name: api.put(f"/agents/{quote(name)}", json=A2A),
        "token": lambda name: api.post("/tokens", json={"name": name, "role": "reader"}),
        "release": lambda name: api.release(dataset, quote(name)),
    }[kind]


@pytest.mark.parametrize(
    ("one", "other", "are_alike"),
    [
        ("CI", "C\N{CYRILLIC CAPITAL LETTER BYELORUSSIAN-UKRAINIAN I}", True),
        ("a-b", "a\N{HYPHEN}b", True),
        ("cop", "\N{CYRILLIC SMALL LETTER ES}\N{CYRILLIC SMALL LETTER O}\N{CYRILLIC SMALL LETTER ER}", True),
        ("Calc", "calc", False),
        ("v1", "vl", False),
        ("a b", "ab", False),
        ("résumé", "resume", False),
        ("数据一", "数据二", False),
    ],
)
def test_what_looks_alike(one, other, are_alike):
    assert look_alike(one, other) == look_alike(other, one) == are_alike


async def test_a_lookalike_is_refused_by_the_existing_name_and_only_in_its_project(stack, team, kind):
    create = await creator(team.admin, kind)
    data(await create(NAME))
    for name in LOOKALIKES:
        assert repr(NAME) in error(await create(name), 409, "NAME_TAKEN")
    assert data(await create(NAME.lower()))["name"] == NAME.lower()
    async with Team(stack) as other:
        assert data(await (await creator(other.admin, kind))(LOOKALIKES[0]))["name"] == LOOKALIKES[0]


async def test_of_racing_lookalikes_one_wins(team, kind):
    create = await creator(team.admin, kind)
    responses = await asyncio.gather(*(create("Calc" + " " * number) for number in range(8)))
    assert sorted(response.status_code for response in responses)[1:] == [409] * 7


async def test_no_other_way_to_name_a_dataset_lets_a_lookalike_in(team):
    api = team.admin
    await api.dataset(name="Calc")
    path, named = f"/datasets/{(await api.dataset('p'))['id']}", {"name": "Calc "}
    for response in (
        await api.patch(path, json=named),
        await api.post(f"{path}/copy", json=named),
        await api.post("/datasets/generate", json=named | {"focus": "sums", "numExamples": 1}),
        await api.post("/datasets/import", params=named, files={"file": ("a.csv", b"prompt\nHello\n")}),
    ):
        assert "'Calc'" in error(response, 409, "NAME_TAKEN")
    bundled = (await api.everything("/datasets"))[0]["name"]
    assert repr(bundled) in error(await api.post("/datasets", json={"name": f"{bundled} "}), 409)


async def test_stored_lookalikes_stay_editable(stack, team):
    api = team.admin
    await api.dataset(name="Calc")
    twin = await api.dataset()
    for name in ("Calc", "Twin"):
        data(await api.put(f"/agents/{name}", json=A2A))
    await stack.sql("update datasets set name = 'Calc ' where id = $1", twin["id"])
    await stack.sql("update agents set name = 'Calc ' where project = $1 and name = 'Twin'", team.name)

    path = f"/datasets/{twin['id']}"
    assert data(await api.patch(path, json={"name": "Calc ", "description": "d"}))["description"] == "d"
    imported = await api.post("/datasets/import", params={"name": "Calc "}, files={"file": ("a.csv", b"prompt\nHi\n")})
    assert data(imported)["datasetId"] == twin["id"]
    assert data(await api.put("/agents/Calc%20", json=A2A | {"description": "d"}))["description"] == "d"
    for name in ("Sums ", "Sums"):
        assert data(await api.patch(path, json={"name": name}))["name"] == name


async def test_no_token_passes_for_another_caller(api, team):
    async def create(maker, name):
        return await maker.post("/tokens", json={"name": name, "role": "editor"})

    for name in ("admin", "Admin ", "ADMIN", "\N{CYRILLIC SMALL LETTER A}dmin", "evalstore", team.admin.name):
        error(await create(team.admin, name), 409, "NAME_TAKEN")
    for name in (" oidc:bot", "OIDC:bot", "\N{GREEK SMALL LETTER OMICRON}idc:bot"):
        assert "oidc:" in error(await create(team.admin, name), 422)
    everywhere = data(await create(api, unique()))
    error(await create(team.admin, everywhere["name"]), 409)
    error(await create(api, team.admin.name), 409)
    await api.delete(f"/tokens/{everywhere['id']}")
    data(await create(team.admin, everywhere["name"]), 201)


async def test_a_lookalike_that_announces_itself_on_the_mesh_is_ignored(stack, api):
    name, later = unique(), unique()
    data(await api.put(f"/agents/{name}", json=A2A))
    async with await aio_pika.connect(stack.servers.mesh_amqp_url) as connection:
        exchange = await (await connection.channel()).get_exchange(AGENTS_EXCHANGE)
        for announced in (f"{name} ", later):
            card = aio_pika.Message(json.dumps({"name": announced}).encode())
            await exchange.publish(card, a2a_topic("default", "discovery.agentcards"))

    async def is_discovered():
        return (await api.get(f"/agents/{later}")).is_success

    await eventually(is_discovered)
    error(await api.get(f"/agents/{name}%20"), 404)


async def test_a_project_is_refused_by_the_existing_name(api, team):
    assert repr(team.name) in error(await api.post("/projects", json={"name": team.name.upper()}), 409)
