"""From the dashboard to generating, running and administering, and every screen under axe."""

import asyncio
import re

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
from tests.support.api_client import PREFIX, data, unique
from tests.support.runs import adding, run_to_end, sums
from tests.support.scripted_agents import drafting, replying, stalling

SUPPORT_EVAL = {
    "name": "Support policy checks",
    "targetType": "SKILL",
    "items": [{"id": "s1", "input": {"query": "Who is told?"}, "context": "Tell the lead.", "groundTruth": "The lead"}],
}


async def test_the_dashboard_shows_bundled_and_custom_golden_datasets(page, stack, api):
    await page.goto("/")
    await expect(page).to_have_url(re.compile("/dashboard/evals$"))
    summary = ["Evaluation runs", "Golden datasets", "Test samples", "Regression alerts"]
    await expect(page.locator("#summary dt")).to_have_text(summary)
    await link(page, "Golden Datasets").click()
    await page.get_by_text("FINANCE_RAG", exact=True).click()
    finance = page.locator("details").first
    await expect(finance.locator(".samples > li")).to_have_count(25)
    labels = await finance.locator("li").first.get_by_role("heading").all_inner_texts()
    assert labels == ["INPUT QUERY", "INJECTED RAG CONTEXT", "REFERENCE GROUND TRUTH"]
    description = finance.locator("summary").get_by_text("model-written")
    assert await description.evaluate("text => text.scrollWidth <= text.clientWidth")

    data(await api.post(f"{stack.url}/api/evals/datasets", json=SUPPORT_EVAL))
    await page.reload()
    custom = page.locator("details").last
    await expect(custom).to_contain_text(re.compile("Support policy checks.*SKILL.*1 sample", re.DOTALL))
    await custom.locator("summary").click()
    await expect(custom.locator(".block")).to_have_text(["Who is told?", "Tell the lead.", "The lead"])

    await link(page, "Datasets").click()
    await link(page, "FINANCE_RAG").click()
    await expect(link(page, "Add example")).to_have_count(0)
    await button(page, "Copy to edit").click()
    await button(dialog(page), "Copy").click()
    await expect(link(page, "Add example")).to_be_visible()


async def test_generate_with_ai_drafts_a_dataset_and_then_adds_to_it(page, api, agents):
    name, draft, may_answer = unique(), drafting(), asyncio.Event()

    async def when_allowed(request):
        await may_answer.wait()
        return await draft(request)

    await agents(when_allowed, name="Orchestrator")
    target = await agents(adding(), description="Adds numbers")
    await page.goto("/")
    for step in ("Evaluations", "Experiment Lab", "Datasets"):
        await link(page.get_by_role("navigation", name="Main"), step).click()
    await button(page, "Create New Dataset").click()
    await button(page, "Generate with AI").click()
    await field(dialog(page), "Name").fill(name)
    await choice(page, "Target agent").select_option(target.name)
    await page.get_by_label("Number of examples").fill("3")
    await button(page, "Generate").click()
    await expect(page.get_by_role("progressbar")).to_be_visible()
    may_answer.set()
    await field(page, "Prompt of draft 1").fill("Edited?")
    await page.get_by_label("Keep draft 2").uncheck()
    await button(page, "Accept 2 drafts").click()
    await expect(rows(page)).to_contain_text(["Edited?", "Question 3?"])

    page.refusals = [422]
    await button(page, "Generate with AI").click()
    await button(page, "Generate").click()
    await expect(page.locator("#generate .problem")).to_have_text(
        "Choose a target agent, write a focus, or add a document."
    )
    await field(page, "Focus").fill("Sums")
    await page.get_by_label("Review the drafts").uncheck()
    may_answer.clear()
    await button(page, "Generate").click()
    await expect(page.get_by_role("progressbar")).to_be_visible()
    may_answer.set()
    await expect(rows(page)).to_have_count(12)
    outcome = page.get_by_role("region", name="Generation")
    await expect(outcome.get_by_role("link")).to_have_text(["See the changes", "Dismiss"])
    await link(outcome, "Dismiss").click()
    await expect(outcome).to_have_count(0)


async def test_a_run_is_started_watched_and_compared(page, api, agents):
    dataset, is_good, may_answer = await api.dataset(*sums(12, tags=["sum"]), "Left out 0"), True, asyncio.Event()

    async def script(request):
        await may_answer.wait()
        return await adding(lambda n: is_good)(request)

    agent = await agents(script)
    may_answer.set()
    await run_to_end(api, dataset, agent, tag=["sum"])
    is_good = may_answer.clear()
    await visit(page, dataset, "?tag=sum")
    await link(page, "Run").click()
    await choice(page, "Agent to test").select_option(agent.name)
    await button(page, "Start").click()
    await expect(page.locator(".tiles")).to_contain_text("0 of 12")
    may_answer.set()
    await expect(page.locator("#scores")).to_contain_text("Exact match fell from 100% to 0%")
    await link(page, "What is 2 + 2?").click()
    await expect(page.locator("#panel .block")).to_have_text(["What is 2 + 2?", "No idea", "4"])
    await expect(page.locator("#panel .badge")).to_have_text("Answered")

    await page.goto("/")
    await expect(page.locator(".trend circle")).to_have_count(2)
    await link(page, "See what got worse").click()
    await link(page, "What is 3 + 3?").click()
    await expect(page.locator("#panel .block")).to_have_text(["What is 3 + 3?", "No idea", "6", "6"])
    await page.get_by_role("link", name=agent.name).click()
    await button(page, "Accept as the baseline").click()
    await told(page, "Accepted")
    assert await api.everything("/runs", hasAlert=True) == []


async def test_a_judged_run_is_stopped(page, api, agents):
    dataset, agent, judge = await api.dataset(*sums(2)), await agents(stalling()), await agents(stalling())
    await page.goto(f"/runs?start={dataset['id']}")
    await choice(page, "Agent to test").select_option(agent.name)
    await page.get_by_role("checkbox", name="Exact match").check()
    await page.get_by_role("checkbox", name="LLM judge").check()
    await choice(page, "Judge").select_option(judge.name)
    await button(page, "Start").click()
    await button(page, "Stop").click()
    await agree(page, "are kept", "Stop run")
    await expect(page.get_by_role("heading", level=1)).to_contain_text("Cancelled")
    (run,) = await api.everything("/runs", datasetId=dataset["id"])
    assert (run["evaluators"], run["judgeAgent"]) == (["exact_match", "llm_judge"], judge.name)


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
        home: import_a_file,
        **dict.fromkeys([f"{home}/versions", f"{home}/releases", f"{home}/check", f"/generations/{job['id']}"]),
        "/runs?start=any": None,
        f"/runs/{run['id']}?{opened}": None,
        f"/runs/{run['id']}/compare?baseline={baseline['id']}": None,
        "/agents": button(page, "Register agent").click,
        "/tokens": None,
    }
    assert await faults_of(page, screens) == []
