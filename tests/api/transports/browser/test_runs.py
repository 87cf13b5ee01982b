"""The dashboard, and the pages of runs."""

import asyncio
import re

from playwright.async_api import expect

from tests.api.transports.browser.steps import (
    agree,
    button,
    choice,
    dialog,
    download,
    faults_of,
    link,
    rows,
    shows,
    told,
    visit,
)
from tests.support.agent_task import AGENT_TASK
from tests.support.api_client import data
from tests.support.runs import adding, finished, recorded, run_to_end, start, sums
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
    await expect(page.locator("#unmeasured")).to_contain_text("Nothing was measured in 1 of 6 trials.")
    await expect(page.locator("#trials .badge")).to_have_text(["Not measured"])
    await button(page, "Dismiss").click()
    await told(page, "Alert dismissed")
    await expect(page.locator("#scores")).to_contain_text("This run's alert is closed.")
    assert await api.everything("/runs", hasAlert=True) == []


async def test_the_dashboard_shows_bundled_and_custom_golden_datasets(page, stack, api):
    await page.goto("/")
    await expect(page).to_have_url(re.compile("/dashboard/evals$"))
    summary = ["Evaluation runs", "Datasets", "Test samples", "Regression alerts"]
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
    await expect(page.locator("#verdict")).to_contain_text("0 of 12")
    may_answer.set()
    await expect(page.locator("#scores")).to_contain_text("Exact match fell from 100% to 0%")
    await link(page, "What is 2 + 2?").click()
    await expect(page.locator("#panel .block")).to_have_text(["What is 2 + 2?", "No idea", "4"])
    await expect(page.locator("#panel .badge")).to_have_text("Answered")

    await page.goto("/")
    await expect(page.locator(".trend", has_text=agent.name).locator("circle")).to_have_count(2)
    await link(page, "See what got worse").click()
    await link(page, "What is 3 + 3?").click()
    await expect(page.locator("#panel .block")).to_have_text(["What is 3 + 3?", "6", "6", "No idea"])
    await link(page, "Open trial").last.click()
    await expect(page.locator("#panel-title")).to_have_text("Trial of example 3")
    await link(page, "Close").click()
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


async def test_the_worst_slice_is_found_its_reference_corrected_and_the_run_repeated(page, api, agents):
    easy, hard = sums(3, metadata={"topic": "easy"}), sums(6, metadata={"topic": MARKUP})[3:]
    hard[0] |= {"expectedResponse": "9", "context": "Count on your fingers.", "acceptedResponses": ["nine"]}
    dataset, agent = await api.dataset(*easy, *hard), await agents(adding(lambda n: n != 6))
    is_judge_up = False

    async def judging(request):
        return {"reason": "It is civil.", "score": 1} if is_judge_up or "1 + 1" not in request.text else "Unsure."

    judged = {"judgeAgent": (await agents(judging)).name, "rubric": "Is it polite?"}
    run = await run_to_end(api, dataset, agent, evaluators=["exact_match", "levenshtein", "llm_judge"], **judged)
    numbers = page.locator(".trials tbody td:first-child")

    await page.goto(f"/runs/{run['id']}")
    await expect(page.locator("#verdict")).to_contain_text("Failed a gate.")
    await page.get_by_text("Evaluators, rubrics and settings").click()
    await expect(page.get_by_text("Is it polite?")).to_be_visible()
    await link(page, "Failed").click()
    await expect(numbers).to_have_text(["1", "4", "6"])
    await link(page.locator("#unmeasured"), "1 trial").click()
    await expect(numbers).to_have_text(["1"])
    is_judge_up = True
    await button(page, "Retry what was not measured").click()
    await expect(page.locator("#verdict")).to_contain_text("Completed.")

    await page.goto(f"/runs/{run['id']}")
    await link(page.get_by_role("region", name="Exact match"), "2 trials scored from 0% to under 10%").click()
    await expect(numbers).to_have_text(["4", "6"])
    await page.locator(".conditions .chip").click()
    await expect(numbers).to_have_count(6)
    await link(page.locator(".trials"), "Levenshtein").press("Enter")
    await expect(numbers).to_have_text(["4", "6", "1", "2", "3", "5"])
    await expect(link(page.locator(".trials"), "Levenshtein")).to_be_focused()
    await button(page, "Break down").click()
    await link(page, "By topic").click()
    await expect(page.locator("#groups .lead")).to_have_text([MARKUP, "easy"])
    await link(page, MARKUP).click()
    await expect(numbers).to_have_text(["4", "6", "5"])
    await expect(numbers.first).to_be_in_viewport()
    await button(page, "Filter").click()
    await choice(page, "Metadata field").fill("topic")
    await choice(page, "Value").focus()
    await expect(page.locator("#values option")).to_have_count(2)
    await page.keyboard.press("Escape")
    in_slice = page.url
    await link(page, "Review").click()
    await shows(page, "main", "0 of 3 reviewed", f"topic: {MARKUP}")
    assert await faults_of(page, {in_slice: None}) == []

    example = (await api.examples(dataset))[3]
    await api.edit(example, expectedResponse="8")
    await link(page, "What is 4 + 4?").click()
    await shows(page, "#panel", "Count on your fingers.", "nine", "It is civil.", "has been changed since the run")
    assert f"version={run['version']}" in await link(page, "Open the example as it was run").get_attribute("href")
    await page.keyboard.press("Escape")
    await button(page, "More about this run").click()
    assert b'"metadata":{"topic":"easy"}' in await download(page, link(page, "Export all trials as JSON Lines"))

    await button(page, "Run again").click()
    await expect(page.locator("#verdict")).to_contain_text("No regression.")
    await expect(page.locator("#verdict")).to_contain_text("leaves out examples that were edited")
    await button(page, "Rescore").click()
    await page.get_by_role("checkbox", name="Number").check()
    await button(dialog(page), "Rescore").click()
    await expect(page.get_by_role("region", name="Number")).to_contain_text("83.3%")
    await link(page, "Compare").click()
    await link(page, "Edited in between").click()
    await expect(rows(page)).to_have_text([re.compile(r"What is 4 \+ 4.*Edited.*Exact match 100%", re.DOTALL)])
    await expect(rows(page)).to_contain_text("Expected in A: 9")


async def test_ticked_runs_are_compared_on_every_example_that_got_worse_or_better(page, api):
    dataset = await api.dataset(*sums(30, tags=["sum"]))

    def answers(text, score):
        return [{"response": f"It is {text}", "scores": {"right": score(n)}} for n in range(30)]

    await recorded(api, dataset, answers("one", lambda n: float(n > 0)), labels={"commit": "1111111aaa"})
    await recorded(api, dataset, answers(MARKUP, lambda n: float(n < 3)), labels={"commit": "2222222bbb"})
    await recorded(api, dataset, answers("one", lambda n: 0.09), targetAgent="Narrow", tag="sum")
    await recorded(api, await api.dataset("Another"), answers("", float)[:1], targetAgent="Elsewhere")

    await page.goto("/runs")
    await rows(page).nth(1).get_by_role("checkbox").check()
    await expect(rows(page).first.get_by_role("checkbox")).to_be_disabled()
    await expect(rows(page).nth(1)).to_contain_text("Only tag: sum")
    await expect(rows(page).nth(1).locator(".score.bad rect:not(.track)")).to_have_attribute("width", "9.0%")
    await choice(page, "Only this dataset").select_option(dataset["id"])
    await expect(rows(page)).to_have_count(3)
    for place in (1, 2):
        await rows(page).nth(place).get_by_role("checkbox").check()
    await link(page, "Compare").click()
    await expect(page.locator("#changes nav").first).to_contain_text(re.compile(r"Worse 29\s+Better 1"))
    await link(page, "Remove run C").click()
    await expect(choice(page, "Add a run")).to_have_text(re.compile(r"Narrow, version 1, \w{3} \d+, \d\d:\d\d"))
    await link(page, "Next page").click()
    await expect(page.locator(".pager")).to_contain_text("26\N{EN DASH}27 of 27 examples")
    await link(page, "Better 1").click()
    await expect(rows(page).locator("mark")).to_have_text(["one", MARKUP])
    await link(page, "What is 1 + 1?").click()
    await expect(page.locator("#panel mark")).to_have_text(["one", MARKUP])
    assert await faults_of(page, {page.url: None}) == []

    await page.goto("/dashboard/evals")
    trend = page.locator(".trend", has_text=dataset["name"])
    await expect(trend.locator(".axis")).to_have_text(re.compile(r"\d\d:\d\d\s+1111111.*\d\d:\d\d\s+2222222"))


async def test_a_dead_agent_raises_one_alert_that_cannot_be_accepted_and_closes_on_recovery(page, api):
    dataset = await api.dataset(*sums(6))
    good, dead = [{"response": "Yes", "scores": {"first": 1}}] * 6, [{"error": "It answered 500."}] * 6
    for results in (good, dead, dead):
        await recorded(api, dataset, results, targetAgent="Mortal")

    await page.goto("/dashboard/evals")
    alerts = page.locator(".notice", has_text="Mortal")
    await expect(alerts).to_have_text([re.compile(r"gave no answers.*\d\d:\d\d", re.DOTALL)])
    await link(alerts, "See why").click()
    await expect(page.get_by_role("heading", level=1)).to_contain_text("No answers")
    await expect(page.locator("#failures")).to_contain_text("It answered 500.")
    await expect(page.locator("#verdict button")).to_have_text(["Dismiss"])

    await recorded(api, dataset, good, targetAgent="Mortal")
    await page.goto("/dashboard/evals")
    await expect(rows(page).first).to_contain_text("No regression")
    await expect(alerts).to_have_count(0)


async def test_a_watched_run_says_that_its_dataset_was_deleted(page, api, agents):
    dataset = await api.dataset(*sums(1))
    run = await start(api, dataset, await agents(stalling()))
    await page.goto(f"/runs/{run['id']}")
    page.refusals.append(404)

    await api.delete(f"/datasets/{dataset['id']}?force=true")
    await expect(page.get_by_role("heading", level=1)).to_have_text("There is nothing here")


async def test_a_run_that_a_filter_brings_into_view_is_watched_to_its_end(page, api, agents):
    dataset = await api.dataset(*sums(1))
    run = await start(api, dataset, await agents(stalling()))
    await page.goto(f"/runs?dataset={dataset['id']}&status=failed")
    await page.wait_for_timeout(500)  # Past the look for jobs that a page takes when it has loaded.

    await choice(page, "Only this status").select_option("")
    await expect(rows(page)).to_contain_text(re.compile("Queued|Running"))
    data(await api.post(f"/runs/{run['id']}/cancel"))
    await expect(rows(page)).to_contain_text("Cancelled")
