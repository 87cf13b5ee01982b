from playwright.async_api import expect

from tests.api.transports.browser.steps import button, dialog, rows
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
