"""Choices, tools, follow-ups and their references in the example panel, the diffs, a run and a trial."""

from playwright.async_api import expect

from tests.api.transports.browser.steps import button, field, shows, told, visit
from tests.support.agent_task import AGENT_TASK, TASK_PARTS, parts_of

MARKUP = "<img src=x onerror=alert(1)>{{ 7*7 }}"


async def test_the_form_shows_a_whole_task_and_an_edit_keeps_it(page, api, dataset):
    example = await api.add(dataset, **AGENT_TASK)
    await visit(page, dataset, f"?example={example['id']}")
    parts = [
        "B. A refund or",
        "Tool: find_order",
        '({"number": 4471})',
        "Claims are open",
        "contains: refund",
        "Turn 2: Ref",
    ]
    await shows(page, "#panel", "Given to the agent")

    await page.get_by_label("Choice B is right").uncheck()
    await page.get_by_label("Choice C is right").check()
    await field(page, "Prompt").fill("Which remedy applies?")
    await button(page, "Save").click()
    await told(page, "Saved")

    (saved,) = await api.examples(dataset)
    assert (saved["prompt"], saved["expectedResponse"]) == ("Which remedy applies?", "C")
    assert parts_of(saved) == parts_of(AGENT_TASK)
    await visit(page, dataset, f"?version=1&example={example['id']}")
    await expect(page.locator("#editor")).to_have_count(0)
    for text in parts:
        await expect(page.locator("#panel")).to_contain_text(text)


async def test_markup_in_any_part_stays_text_in_the_panel_and_the_diff(page, api, dataset):
    example = await api.add(dataset, **AGENT_TASK)
    named = [{"name": MARKUP}]
    parts = (
        ["One", MARKUP],
        named,
        [{"prompt": MARKUP}],
        named,
        [MARKUP],
        [{"evaluator": "contains", "value": MARKUP}],
    )
    await api.edit(example, **dict(zip(TASK_PARTS, parts, strict=True)))

    await visit(page, dataset, f"?example={example['id']}")
    names = ("Choice B", "Name of tool 1", "Prompt of follow-up 1", "Name of tool call 1", "Reference passage 1")
    for name in (*names, "Value of assertion 1"):
        await expect(field(page, name)).to_have_value(MARKUP)
    await expect(page.locator("#panel img")).to_have_count(0)
    await visit(page, dataset, "/versions?to=2")
    await shows(page, "main", "Follow-ups", "Turn 2: ", f"Tool: {MARKUP}")
    await expect(page.locator(".difference dd").filter(has=page.locator("ins", has_text="<img"))).to_have_count(5)
