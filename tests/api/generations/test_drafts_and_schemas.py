import json

from tests.support.api_client import data, error
from tests.support.scripted_agents import a2a_agent, in_turn, replying

SCHEMA = {"expectedResponse": {"enum": ["yes", "no"]}}


def answers(**by_prompt):
    return replying(json.dumps([{"prompt": f"{p}?", "expected_response": a} for p, a in by_prompt.items()]))


async def set_schema(api, dataset):
    data(await api.patch(f"/datasets/{dataset['id']}", json={"schema": SCHEMA}))


async def generate(api, dataset, agent, **options):
    await api.register("Orchestrator", agent)
    body = {"numExamples": 2, "focus": "Refunds", **options}
    return data(await api.post(f"/datasets/{dataset['id']}/examples/generate?wait=true", json=body))


async def test_a_draft_that_breaks_the_schema_is_replaced(api, dataset):
    await set_schema(api, dataset)
    async with a2a_agent(in_turn(answers(Red="yes", Green="maybe"), answers(Blue="no"))) as agent:
        generation = await generate(api, dataset, agent)

    assert (generation["status"], await api.prompts(dataset)) == ("succeeded", ["Red?", "Blue?"])
    assert '{"enum":["yes","no"]}' in agent.requests[0].text


async def test_a_generation_whose_drafts_all_break_the_schema_says_so(api, dataset):
    await set_schema(api, dataset)
    async with a2a_agent(answers(Red="maybe")) as agent:
        generation = await generate(api, dataset, agent)

    assert (generation["status"], generation["error"]["code"]) == ("failed", "SCHEMA_VIOLATED")
    assert "expectedResponse breaks" in generation["error"]["message"]


async def test_a_schema_that_is_set_during_a_generation_holds_for_its_earlier_drafts(api, dataset):
    async def set_and_answer(request):
        await set_schema(api, dataset)
        return await answers(Green="yes")(request)

    async with a2a_agent(in_turn(answers(Red="maybe"), set_and_answer, answers(Blue="no"))) as agent:
        generation = await generate(api, dataset, agent)

    assert (generation["status"], await api.prompts(dataset)) == ("succeeded", ["Green?", "Blue?"])


async def test_drafts_still_wait_after_an_accepted_one_broke_the_schema(api, dataset):
    async with a2a_agent(answers(Red="yes", Green="maybe")) as agent:
        path = f"/generations/{(await generate(api, dataset, agent, review=True))['id']}"
    await set_schema(api, dataset)
    first, second = data(await api.get(f"{path}/drafts"))

    assert "examples.1: expectedResponse" in error(await api.post(f"{path}/accept"), 422, "SCHEMA_VIOLATED")
    edited = [{"id": first["id"]}, {"id": second["id"], "expectedResponse": "no"}]
    assert data(await api.post(f"{path}/accept", json={"examples": edited}))["created"] == 2
