"""From the dashboard to generating, running and administering, and every screen under axe."""

from aiohttp import web
from aiohttp.test_utils import TestServer
from playwright.async_api import expect

from tests.api.transports.browser.steps import (
    agree,
    button,
    choice,
    dialog,
    faults_of,
    field,
    link,
    rows,
    told,
    upload,
    visit,
)
from tests.support.agent_task import AGENT_TASK
from tests.support.api_client import PREFIX, data, unique
from tests.support.runs import adding, run_to_end, sums
from tests.support.scripted_agents import drafting, replying


async def test_an_admin_registers_an_agent_and_makes_a_token_that_signs_in(page, api, dataset):
    await page.goto("/agents")
    await button(page, "Register agent").click()
    await field(dialog(page), "Name").fill("My model")
    await choice(dialog(page), "Protocol").select_option("openai")
    await field(dialog(page), "URL").fill("http://127.0.0.1/never-called")
    await field(dialog(page), "Model").fill("small")
    await button(page, "Register").click()
    await told(page, "Agent saved")
    assert data(await api.get("/agents/My model"))["model"] == "small"
    await button(rows(page).filter(has_text="My model"), "Remove").click()
    await agree(page, "My model", "Remove agent")
    await told(page, "Agent removed")

    await link(page, "Tokens").click()
    await button(page, "Create token").click()
    await field(page, "Name").fill("Viewer")
    await choice(page, "Role").select_option("reader")
    await button(page, "Create").click()
    token = await field(page, "The new token").input_value()
    async with page.expect_navigation():
        await button(page, "Done").click()
    await button(page, "Sign out").click()
    await page.wait_for_url("**/sign-in")
    await visit(page, dataset)
    await page.get_by_label("Token").fill(token)
    await button(page, "Sign in").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(dataset["name"])
    await expect(link(page, "Add example")).to_have_count(0)
    assert await page.evaluate("document.cookie") == ""


async def test_a_page_on_another_port_cannot_use_the_session(page, stack, api):
    page.refusals, name = [403], unique()
    form = f"""<link rel="icon" href="data:,">
        <form method="post" enctype="text/plain" action="{stack.url}{PREFIX}/datasets">
        <input name='{{"name": "{name}", "description": "' value='"}}'><button>Go</button></form>"""

    async def serve(_):
        return web.Response(text=form, content_type="text/html")

    app = web.Application()
    app.router.add_get("/", serve)
    async with TestServer(app, host="127.0.0.1") as neighbour:
        await page.goto(str(neighbour.make_url("/")))
        await button(page, "Go").click()
        await expect(page.locator("#failure")).to_contain_text("Only evalstore's own pages")
    assert await api.everything("/datasets", name=name) == []


async def test_axe_finds_nothing_serious_and_no_screen_overflows_a_phone(page, api, agents):
    dataset = await api.dataset(*sums(3, tags=["sum"], split="test", metadata={"level": 1}), *sums(1))
    example = (await api.examples(dataset))[0]
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": AGENT_TASK["prompt"]}]
    whole = await api.add(await api.dataset(), **AGENT_TASK, input=chat, metadata={"a": {"b": [1, True, None]}})
    data(await api.attach(example))
    data(await api.release(dataset, "v1"))
    await api.edit(example, expectedResponse="Two")
    data(await api.post("/tokens", json={"name": "CI", "role": "reader"}))
    await agents(drafting(), name="Orchestrator")
    job = data(await api.post("/datasets/generate?wait=true", json={"numExamples": 1, "focus": "x", "review": True}))
    baseline = await run_to_end(api, dataset, await agents(adding()))
    run = await run_to_end(api, dataset, await agents(replying("Wrong")))
    home, opened = f"/datasets/{dataset['id']}", f"example={example['id']}"

    async def import_a_file():
        await button(page, "Import").click()
        await page.get_by_label("File to import").set_input_files(upload("a.csv", b"prompt\nHello\n"))
        await page.locator(".preview").wait_for()

    screens = {
        "/sign-in": None,
        "/": None,
        "/dashboard/evals?tab=golden": page.locator("summary", has_text=dataset["name"]).click,
        "/datasets": button(page, "Create New Dataset").click,
        f"{home}?by=tag": button(page, "Generate with AI").click,
        f"{home}?{opened}": None,
        f"/datasets/{whole['datasetId']}?example={whole['id']}": None,
        f"{home}?column=metadata.level&column=updatedAt&sort=-prompt": button(page, "Columns").click,
        home: import_a_file,
        **dict.fromkeys([f"{home}/versions", f"{home}/releases", f"{home}/check", f"/generations/{job['id']}"]),
        "/runs?start=any": None,
        f"/runs/{run['id']}?{opened}": None,
        f"/runs/{run['id']}/compare?baseline={baseline['id']}": None,
        "/agents": button(page, "Register agent").click,
        "/tokens": None,
    }
    assert await faults_of(page, screens) == []
