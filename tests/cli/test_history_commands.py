"""The commands for generations that fell short, and for deleted examples."""

import pytest

from tests.support.api_client import data
from tests.support.scripted_agents import drafting
from tests.support.shell import Shell


@pytest.fixture
def evalstore(stack, tmp_path):
    return Shell(stack, tmp_path)


async def test_a_failed_generation_is_listed_and_tried_again(evalstore, api, agents, dataset):
    draft, is_mended = drafting(), False

    async def script(request):
        return await draft(request) if is_mended else "Nothing"

    orchestrator = await agents(script, name="Orchestrator")
    asked = {"numExamples": 2, "focus": "Parcels", "wait": True}
    first, second = [data(await api.post(f"/datasets/{dataset['id']}/examples/generate", json=asked)) for _ in "12"]
    is_mended = True

    listed = await evalstore("generations", dataset["name"], "--pending")
    await evalstore("generate", "--again", first["id"])
    await evalstore("generations", "--dismiss", second["id"])

    assert f"{first['id']}\tfailed\t0 of 2\tParcels" in listed.out
    assert (len(await api.prompts(dataset)), "Parcels" in orchestrator.requests[-1].text) == (2, True)
    assert await api.everything("/generations", datasetId=dataset["id"], pending=True) == []


async def test_a_deleted_example_is_found_by_its_text_and_purged_by_its_number(evalstore, api):
    dataset = await api.dataset("Harmless", "Call me on 555 0100", "Gone too")
    for example in (await api.examples(dataset))[1:]:
        await api.delete(f"/examples/{example['id']}")

    found = await evalstore("log", dataset["name"], "--deleted", "--search", "555")

    assert [line.split("\t")[:4] for line in found.out.splitlines()] == [["2", "", "Call me on 555 0100", "2"]]
    await evalstore("delete", dataset["name"], 2, "--purge", "--yes")
    assert await api.prompts(dataset, version=1) == ["Harmless", "Gone too"]
