from tests.api.transports.browser.steps import button, dialog, field, rows, told
from tests.support.api_client import data
from tests.support.scripted_agents import replying


async def test_editing_an_agent_keeps_its_headers_and_parameters(page, api, agents):
    options = {"headers": {"api-key": "EVAL_AGENT_KEY_AZURE"}, "parameters": {"temperature": 0.2}}
    agent = await agents(replying("Hello"), name="An agent with options", **options)

    await page.goto("/agents")
    await button(rows(page).filter(has_text=agent.name), "Edit").click()
    await field(dialog(page), "Model").fill("large")
    await button(dialog(page), "Save").click()
    await told(page, "Agent saved")

    saved = data(await api.get(f"/agents/{agent.name}"))
    assert {name: saved.get(name) for name in (*options, "model")} == options | {"model": "large"}


async def test_an_agent_mesh_agent_has_its_name_there_and_no_model(page, api, agents):
    agent = await agents(replying("Hello"), "sam", name="An agent in Agent Mesh")

    await page.goto("/agents")
    await button(rows(page).filter(has_text=agent.name), "Edit").click()
    await field(dialog(page), "Name in Agent Mesh").fill("Support")
    assert not await dialog(page).locator("[name=model]").is_visible()
    await button(dialog(page), "Save").click()
    await told(page, "Agent saved")

    assert (
        data(await api.get(f"/agents/{agent.name}")).items() >= (agent.registration | {"agentName": "Support"}).items()
    )
