"""Reviewing trials and logged replies by keyboard, and fixing what a dataset's health shows."""

from playwright.async_api import expect

from tests.api.transports.browser.steps import agree, button, faults_of, link, rows, shows, told, visit
from tests.support.api_client import data
from tests.support.reviews import from_log, judged, logged_call, recorded, review
from tests.support.runs import sums

MARKUP = "<img src=x onerror=alert(1)>"


async def test_a_person_reviews_by_keyboard_without_seeing_the_judge_first(stack, api, page):
    dataset = await api.dataset(*sums(3, context=MARKUP))
    run = await judged(api, dataset, [0, 0, 0])
    path, step, press = f"/runs/{run['id']}", page.locator("#step"), page.keyboard.press
    await page.goto(f"{path}/review")
    assert "reason " not in await page.locator("main").inner_html()

    first = await page.locator("#step-title").inner_text()
    await press("n")
    await page.keyboard.type(f"p f {MARKUP}")
    await page.reload()
    await expect(page.locator("#note")).to_have_value(f"p f {MARKUP}")
    await press("p")
    await shows(page, "#step", "failed it, and you did not", "The judge's reason", MARKUP)

    # Someone edits the example meanwhile. The replacement is refused, and then offered beside their change.
    example = (await api.examples(dataset))[int(first.split()[1]) - 1]
    await api.edit(example, expectedResponse="Theirs")
    page.refusals.append(409)
    await press("r")
    await told(page, "nothing was saved")
    await page.reload()
    await expect(step.locator("ins")).to_have_text("Theirs")
    await press("a")
    await told(page, "Accepted as a further right answer")
    saved = data(await api.get(f"/examples/{example['id']}"))
    assert (saved["expectedResponse"], len(saved["acceptedResponses"])) == ("Theirs", 1)

    await expect(page.locator("#onward")).to_be_focused()
    await press("Enter")
    await expect(step).to_contain_text("scores are hidden")
    second = await page.locator("#step-title").inner_text()
    for key in "f]":  # The second key does not wait for the first one's reply.
        await press(key)
    await expect(page.locator("#step-title")).not_to_have_text(second)
    await expect(page.locator("#progress")).to_contain_text("2 of 3 reviewed")
    await press("f")
    await expect(step).to_contain_text("agrees with you")
    await press("n")
    await page.keyboard.type("A late note")
    for key in ("Escape", "]"):
        await press(key)

    await expect(rows(page)).to_have_count(1)
    await shows(page, "main", "Cohen's kappa", "66.7%", MARKUP)
    reviews = await api.everything(f"{path}/reviews")
    assert [(each["value"], each["reason"]) for each in reviews] == [
        (1, f"p f {MARKUP}"),
        (0, None),
        (0, "A late note"),
    ]

    async with stack.as_role("editor") as other:
        data(await review(other, {"id": reviews[0]["trialId"]}, 1, "So do I"))
    await link(page, "Go through the disagreements").click()
    await expect(step).to_contain_text("So do I")
    assert await faults_of(page, {page.url: None, f"{path}/agreement": None}) == []


async def test_logged_replies_are_confirmed_corrected_skipped_and_deleted(api, page):
    dataset = await from_log(api, *(logged_call(f"Question {n}", f"Reply\r\n{MARKUP}") for n in range(4)))
    await visit(page, dataset, "/health")
    await link(page, "Confirm the logged replies").click()
    assert await faults_of(page, {page.url: None}) == []

    async def on_example(number, *keys):
        await expect(page.locator("#step-title")).to_contain_text(f"Example {number}")
        for key in keys:
            await page.keyboard.press(key)

    await on_example(1, "p")
    await on_example(2, "]")
    await on_example(3, "n", "Control+a", "X", "Control+Enter")
    await on_example(4, "d")
    await agree(page, "earlier versions", "Delete example")
    await link(page, "Go back to those that you skipped").click()
    await on_example(2)
    assert [each["expectedResponse"] for each in await api.examples(dataset)] == [f"Reply\r\n{MARKUP}", None, "X"]


async def test_each_finding_of_a_datasets_health_leads_to_its_fix_and_then_goes(api, page):
    dataset = await api.dataset({"prompt": "Markup?", "expectedResponse": "None"}, *sums(4))
    for agent, guess in (("A", "11"), ("B", "12"), ("C", "13")):
        await recorded(api, dataset, agent, [MARKUP, guess, "4", "6", "8"], evaluators=["exact_match"])
    health, findings = f"/datasets/{dataset['id']}/health", page.locator(".finding")
    assert await faults_of(page, {health: None}) == []
    await shows(page, "#health", "3 of 3 agents give the same answer", MARKUP, "All 3 trials failed")

    await button(findings.first, "Make it the expected response").click()
    await expect(findings).to_have_count(1)
    await expect(link(page, "Example 2")).to_be_focused()
    assert (await api.examples(dataset))[0]["expectedResponse"] == MARKUP
    await button(findings, "Dismiss").click()
    await expect(page.locator("#health")).to_contain_text("No findings")
    await link(page, "1 dismissed").click()
    await button(findings, "Reopen").click()
    await link(page, "Back to the open findings").click()
    await expect(findings).to_have_count(1)
