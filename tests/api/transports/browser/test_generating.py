import asyncio

from playwright.async_api import expect

from tests.api.transports.browser.steps import button, choice, dialog, faults_of, field, link, rows, shows, visit
from tests.support.api_client import data, unique
from tests.support.generations import generate, handbook, pdf_of, quoting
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


async def test_a_review_keeps_its_edits_until_every_draft_can_be_saved(page, api, agents):
    page.refusals = [409, 422]
    page.on("dialog", lambda leaving: leaving.accept())
    await agents(drafting(), name="Orchestrator")
    dataset = await api.dataset("Asked already?")
    generation = await generate(api, 3, dataset, review=True)
    edits = {1: "asked  ALREADY", 2: "", 3: "Edited?"}

    await visit(page, dataset, f"?generation={generation['id']}")
    for number, text in edits.items():
        await field(page, f"Prompt of draft {number}").fill(text)
    await button(page, "Accept 3 drafts").click()
    await shows(page, "[data-review]", "Correct or untick drafts 1 and 2")
    await expect(page.locator(".fault:visible")).to_have_text(
        ["Prompt is the same as that of an example of the dataset.", "Prompt must not be missing or blank."]
    )
    await expect(field(page, "Prompt of draft 1")).to_be_focused()
    await page.keyboard.insert_text(" or not?")
    await page.get_by_label("Keep draft 2").uncheck()
    await page.goto("/generations")
    await page.go_back()
    await button(page, "Accept 2 drafts").click()
    await expect(rows(page)).to_contain_text(["Asked already?", "or not?", "Edited?"])

    await api.add(dataset, "A later one")
    await page.reload()
    await link(page, "See the changes").click()
    await expect(page.locator(".changes > li")).to_contain_text(["or not?", "Edited?"])


async def test_a_generation_that_fails_unwatched_is_reported_and_tried_again(page, api, agents, dataset):
    draft, may_fail, is_mended = drafting(), asyncio.Event(), False

    async def failing_at_first(request):
        await may_fail.wait()
        return await draft(request) if is_mended else "No examples today."

    await agents(failing_at_first, name="Orchestrator")
    focus = unique("<img src=x> refunds")
    failed = await generate(api, 3, dataset, wait=False, focus=focus)
    notice = page.locator("#unfinished .notice").filter(has_text=focus)

    await page.goto("/datasets")
    await expect(notice).to_contain_text("Drafting 3 examples")
    may_fail.set()
    await expect(notice).to_contain_text("A generation failed")
    assert await faults_of(page, {"/generations": None}) == []
    is_mended = True
    await link(rows(page).filter(has_text=focus).filter(has_text=dataset["name"]), "Try again").click()
    await expect(field(page, "Focus")).to_have_value(focus)
    await shows(page, "main", "Nothing was saved")
    await button(page, "Generate").click()
    await expect(rows(page)).to_have_count(3)
    assert data(await api.get(f"/generations/{failed['id']}"))["dismissed"]

    is_mended = False
    await generate(api, 1, dataset, focus=focus)
    await visit(page, dataset)
    await button(notice, "Dismiss").click()
    await expect(notice).to_have_count(0)
    await visit(page, dataset, "/generations")
    await expect(rows(page).locator(".badge")).to_have_text(["Failed", "Succeeded", "Failed"])
    await link(page, "Pending").click()
    await expect(page.locator("main")).to_contain_text("Nothing is pending")
