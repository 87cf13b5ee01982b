import asyncio

from playwright.async_api import expect

from tests.api.transports.browser.steps import (
    button,
    choice,
    dialog,
    field,
    link,
    rows,
)
from tests.support.api_client import unique
from tests.support.generations import handbook, pdf_of, quoting
from tests.support.runs import adding, run_to_end, sums
from tests.support.scripted_agents import drafting


async def test_examples_are_drafted_from_documents(page, agents, dataset, tmp_path):
    await agents(quoting(), name="Orchestrator")
    (rules := tmp_path / "rules.md").write_text(handbook(3))
    (terms := tmp_path / "terms.pdf").write_bytes(pdf_of("Parcels arrive within five days."))

    await page.goto(f"/datasets/{dataset['id']}")
    await button(page, "Generate with AI").first.click()
    await page.get_by_label("Documents").set_input_files([rules, terms])
    await page.get_by_label("Number of examples").fill("2")
    await button(page, "Generate").click()

    outcome = page.get_by_role("region", name="Generation")
    await expect(outcome).to_contain_text("Parcels arrive within five days.")
    await expect(outcome).to_contain_text("rules.md: no example for 2 of 3 passages")
    await button(page, "Accept 2 drafts").click()
    await expect(rows(page)).to_have_count(2)


async def test_examples_are_drafted_like_a_runs_failures(page, api, agents):
    orchestrator = await agents(drafting(), name="Orchestrator")
    run = await run_to_end(api, await api.dataset(*sums(2)), await agents(adding(lambda n: n == 1)))

    await page.goto(f"/runs/{run['id']}")
    await button(page, "More like the failures").click()
    await button(dialog(page), "Generate").click()

    await expect(button(page, "Accept 10 drafts")).to_be_visible()
    assert '["What is 2 + 2?"]' in orchestrator.requests[0].text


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
