"""A review that cannot be saved, and a generation that fell short."""

from importlib.resources import files

from tests.support.api_client import data, error
from tests.support.generations import generate
from tests.support.scripted_agents import drafting, in_turn, replying


async def test_edits_that_cannot_be_saved_are_each_named_and_every_draft_still_waits(api, orchestrator):
    await orchestrator(drafting())
    dataset = await api.dataset("Asked already?")
    generation = await generate(api, 4, dataset, review=True)
    path = f"/generations/{generation['id']}"
    ids = [{"id": draft["id"]} for draft in await api.everything(f"{path}/drafts")]
    edits = [{"prompt": "Question 4"}, {"prompt": None}, {"prompt": "asked already"}, {}]

    refused = await api.post(f"{path}/accept", json={"examples": [a | b for a, b in zip(ids, edits, strict=True)]})

    assert "another draft" in error(refused, 422)
    assert [each["field"].split(".")[1] for each in refused.json()["validationDetails"]] == ["0", "1", "2"]
    await api.add(dataset, "Meanwhile")
    accepted = data(await api.post(f"{path}/accept", json={"examples": ids}))
    assert (accepted["status"], accepted["created"], accepted["version"]) == ("succeeded", 4, 3)
    assert "saved already" in error(await api.post(f"{path}/accept"), 409)


async def test_a_failure_is_pending_until_it_is_dismissed_or_tried_again(api, orchestrator, dataset):
    async def pending():
        return [job["id"] for job in await api.everything("/generations", datasetId=dataset["id"], pending=True)]

    await orchestrator(in_turn(drafting(), replying("Nothing")))
    waiting = await generate(api, 1, dataset, review=True)
    first, second = [await generate(api, 1, dataset) for _ in "12"]
    assert await pending() == [second["id"], first["id"], waiting["id"]]

    assert not data(await api.post(f"/generations/{waiting['id']}/dismiss"))["dismissed"]
    assert data(await api.post(f"/generations/{first['id']}/dismiss"))["dismissed"]
    again = await generate(api, 1, dataset, retryOf=second["id"])
    assert await pending() == [again["id"], waiting["id"]]

    unknown = {"numExamples": 1, "focus": "x", "retryOf": dataset["id"]}
    error(await api.post(f"/datasets/{dataset['id']}/examples/generate", json=unknown), 404)
    await api.delete(f"/datasets/{dataset['id']}")
    assert not {again["id"], waiting["id"]} & {job["id"] for job in await api.everything("/generations", pending=True)}


async def test_the_upgrade_finds_the_version_that_an_earlier_generation_made(stack, api, orchestrator):
    await orchestrator(drafting())
    dataset = await api.dataset("Typed")
    generation = await generate(api, 1, dataset)
    await api.edit((await api.examples(dataset))[1], prompt="Edited since")
    await stack.sql("update generations set version = null")
    statements = files("evalstore_api").joinpath("migrations/0021_outcomes.sql").read_text().split(";")

    await stack.sql(next(each for each in statements if "set version" in each))

    assert data(await api.get(f"/generations/{generation['id']}"))["version"] == 2
