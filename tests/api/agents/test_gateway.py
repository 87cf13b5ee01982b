"""The agents behind EVAL_SAM_GATEWAY_URL, and registrations with the protocol sam."""

from functools import partial
from types import SimpleNamespace

import asyncpg
import pytest

from evalstore.models.agents import AgentSpec
from evalstore_api.agents import queries
from evalstore_worker import discovery
from tests.support.api_client import data, eventually, unique
from tests.support.runs import adding, counts_of, mesh_bucket, run_to_end, sums, trials_of, until_nothing_is_staged
from tests.support.scripted_agents import drafting, sam_agent
from tests.support.scripted_agents.sam_gateway import card


async def test_a_gateways_agents_are_used_without_registration_while_it_lists_them(custom_stack, monkeypatch):
    monkeypatch.setenv("EVAL_AGENT_KEY_SAM", token := "the-gateways-token")
    monkeypatch.setattr(discovery, "_EVERY_SECONDS", 0.1)
    draft, add = drafting(), adding()

    async def script(request):
        return await (draft if request.metadata["agent_name"] == "Writer" else add)(request)

    async def listed():
        return {agent["name"]: agent for agent in await stack.api.everything("/agents")}

    async with sam_agent(script, token=token) as gateway:
        url = gateway.registration["url"]
        skills = [{"id": "sums", "name": "Adding", "description": "Adds up", "examples": None}]
        gateway.cards = [card("Writer"), card("Adder", "Does sums", skills=skills), card("Mine"), card("\0")]
        async with custom_stack(sam_gateway_url=url, dataset_gen_agent="Writer") as stack:
            api, agents = stack.api, await listed()
            assert list(agents) == ["Adder", "Mine", "Writer"]
            expected = {"protocol": "sam", "url": url, "keyEnv": "EVAL_AGENT_KEY_SAM", "discovered": True}
            assert agents["Adder"].items() >= expected.items()

            drafts, request = await api.dataset(), {"targetAgent": "Adder", "numExamples": 2}
            data(await api.post(f"/datasets/{drafts['id']}/examples/generate?wait=true", json=request))
            assert len(await api.prompts(drafts)) == 2
            assert all(words in gateway.requests[0].text for words in ("Does sums", "Adds up"))
            run = await run_to_end(api, await api.dataset(*sums(2)), SimpleNamespace(name="Adder"))
            assert (counts_of(run)["mean"], run["usage"]) == (1, {"inputTokens": 200, "outputTokens": 20})

            connection = await asyncpg.connect(stack.settings["database_url"])
            await queries.note_announced(connection, "Adder", AgentSpec(protocol="mesh"), most=10)
            await connection.close()
            assert (await listed())["Adder"] == agents["Adder"]

            mine = data(await api.put("/agents/Mine", json={"protocol": "mesh"}))
            gateway.cards = [card("Adder", "Does more"), card("Mine")]

            async def has_caught_up():
                now = await listed()
                return "Writer" not in now and now["Adder"]["description"] == "Does more"

            await eventually(has_caught_up)
            assert (await listed())["Mine"] == mine

            await stack.stop("worker")
            await stack.stop("api")
            await stack.start("api", sam_gateway_url=None)
            assert list(await listed()) == ["Mine"]


async def test_a_lookalike_card_is_refused_once_and_kept_as_soon_as_its_name_is_free(custom_stack, monkeypatch, caplog):
    monkeypatch.setattr(discovery, "_EVERY_SECONDS", 0.02)
    lookalike, claimed, claim_name = "Adder\N{ZERO WIDTH SPACE}", [], queries.claim_name
    monkeypatch.setattr(queries, "claim_name", lambda *given: claimed.append(given[-1]) or claim_name(*given))

    async def has(name, description):
        agents = await stack.api.everything("/agents")
        return (name, description) in [(agent["name"], agent["description"]) for agent in agents]

    async with sam_agent(adding()) as gateway, custom_stack(sam_gateway_url=gateway.registration["url"]) as stack:
        data(await stack.api.put("/agents/Adder", json={"protocol": "mesh"}))
        for report in "123":
            gateway.cards = [card(lookalike, "Adds"), card("\0"), card("Clock", report)]
            await eventually(partial(has, "Clock", report))
        assert (claimed.count(lookalike), caplog.messages.count("agent card ignored")) == (1, 2)

        await stack.api.delete("/agents/Adder")
        await eventually(partial(has, lookalike, "Adds"))


async def test_the_copy_that_agent_mesh_makes_of_a_staged_file_goes_with_it(stack, api, agents):
    dataset, bucket = await api.dataset(), stack.settings["mesh_bucket_name"]
    data(await api.attach(await api.add(dataset, expectedResponse="Yes")))
    kept = "default/a user/web-session-1/notes.txt/0"

    async def copying(request):
        session = request.json["params"]["message"]["contextId"]
        async with stack.s3() as s3:
            for key in (f"default/a user/{session}/notes.txt/0", kept):
                await s3.copy_object(Bucket=bucket, Key=key, CopySource=f"{bucket}/default/evals/{session}/notes.txt/0")
        return "Yes"

    async def only_the_users_own_is_left():
        return list(await mesh_bucket(stack.servers)) == [kept]

    assert counts_of(await run_to_end(api, dataset, await agents(copying, "sam", fileDelivery="uri")))["mean"] == 1
    await eventually(only_the_users_own_is_left)
    async with stack.s3() as s3:
        await s3.delete_object(Bucket=bucket, Key=kept)
    await until_nothing_is_staged(stack.servers)


async def test_a_mesh_agent_that_is_not_listening_points_to_the_protocol_sam(api):
    agent = SimpleNamespace(name=unique("agent"), registration={"protocol": "mesh"})
    await api.register(agent.name, agent)
    (trial,) = await trials_of(api, await run_to_end(api, await api.dataset("Hello"), agent))
    assert (
        "Solace Agent Mesh agent does not listen on RabbitMQ: register it with the protocol sam"
        in trial["error"]["message"]
    )


@pytest.mark.parametrize(
    ("registration", "fault"),
    [
        ({"protocol": "sam"}, "a sam agent needs a url"),
        ({"url": "http://127.0.0.1:1", "agentName": "Other"}, "only a sam agent takes an agentName"),
    ],
)
async def test_a_registration_that_cannot_work_is_refused(api, registration, fault):
    response = await api.put(f"/agents/{unique('agent')}", json=registration)
    assert (response.status_code, fault in response.text) == (422, True)
