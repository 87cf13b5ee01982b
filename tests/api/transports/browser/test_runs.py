"""The dashboard, and the pages of runs."""

import asyncio
import re

from playwright.async_api import expect

from tests.api.transports.browser.steps import (
    agree,
    button,
    choice,
    dialog,
    link,
    shows,
    told,
    visit,
)
from tests.support.agent_task import AGENT_TASK
from tests.support.api_client import data
from tests.support.runs import adding, finished, run_to_end, sums
from tests.support.scripted_agents import HttpStatus, in_turn, raising, replying, stalling

SUPPORT_EVAL = {
    "name": "Support policy checks",
    "targetType": "SKILL",
    "items": [{"id": "s1", "input": {"query": "Who is told?"}, "context": "Tell the lead.", "groundTruth": "The lead"}],
}
MARKUP = "<img src=x onerror=alert(1)>{{ 7*7 }}"


async def test_unmeasured_trials_are_shown_first_and_an_alert_can_be_dismissed(page, api, agents):
    dataset = await api.dataset(*sums(6))
    agent = await agents(in_turn(*[adding()] * 6, *[replying("Wrong")] * 5, raising(HttpStatus(402))))
    await run_to_end(api, dataset, agent)
    run = await run_to_end(api, dataset, agent, concurrency=1)

    await page.goto(f"/runs/{run['id']}")
    await expect(page.locator("#scores .notice").first).to_contain_text("Nothing was measured in 1 of 6 trials.")
    await expect(page.locator("#trials .badge")).to_have_text(["Not measured"])
    await button(page, "Dismiss").click()
    await told(page, "Alert dismissed")
    await expect(page.locator("#scores")).to_contain_text("This run's alert is closed.")
    assert await api.everything("/runs", hasAlert=True) == []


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
    await expect(page.locator(".trend", has_text=agent.name).locator("circle")).to_have_count(2)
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


async def test_a_run_with_nothing_ticked_scores_what_the_examples_have_and_shows_each_turn(page, api, agents):
    dataset = await api.dataset(AGENT_TASK | {"assertions": [{"evaluator": "llm_judge", "value": "Is polite"}]})
    calling = {"tool_calls": AGENT_TASK["expectedToolCalls"]}
    agent = await agents(in_turn(replying(calling), replying(f"It is refunded. {MARKUP}")))
    judge = await agents(replying({"reason": "Civil", "score": 1}))

    await page.goto(f"/runs?start={dataset['id']}")
    await shows(page, "#start", "With nothing ticked, the evaluators follow from the selected examples")
    await expect(dialog(page).get_by_role("checkbox", checked=True)).to_have_count(0)
    await choice(page, "Agent to test").select_option(agent.name)
    await choice(page, "Judge").select_option(judge.name)
    await button(page, "Start").click()
    await page.wait_for_url("**/runs/*")

    (run,) = await api.everything("/runs", datasetId=dataset["id"])
    # The reference is a choice's letter, which `choice` scores and `exact_match` would misread.
    assert (await finished(api, run))["evaluators"] == ["choice", "tool_calls", "assertions"]
    (example,) = await api.examples(dataset)
    await page.goto(f"/runs/{run['id']}?example={example['id']}")
    await shows(page, "#panel", "B. A refund or", 'Calls find_order({"number": 4471})', "Refund it, please.", MARKUP)
