"""The table of examples: its columns, order and filters, its ticks, and the version that it shows."""

import json
import re

from playwright.async_api import expect

from evalstore_api.transports.web import dataset_pages
from tests.api.transports.browser.steps import agree, button, choice, dialog, download, field, link, rows, told, visit
from tests.support.api_client import data, jsonl


def tick(page, number):
    return page.get_by_label(f"Select example {number}", exact=True)


async def exported(page):
    await button(page, "Export").click()
    return [json.loads(line)["prompt"] for line in (await download(page, link(page, "JSON Lines"))).splitlines()]


async def test_columns_are_chosen_and_remembered_and_rows_sort_and_filter_by_them(page, api, monkeypatch):
    monkeypatch.setattr(dataset_pages, "_MOST_COUNTED_FIRST", 5)
    monkeypatch.setattr(dataset_pages, "_MOST_GROUPS", 2)
    more = dict.fromkeys(("first field", "second field", "third field"), "a longer value")
    levels = [1, 2, 9, 10, 10, 10, 9]
    dataset = await api.dataset(*({"prompt": f"Q{n}", "metadata": {"level": n} | more} for n in levels))
    await visit(page, dataset, "?pageSize=4&by=level")
    await expect(rows(page).first.locator(".chip")).to_have_text(["level: 1", "first field: a longer value", "+2"])
    await expect(page.locator(".group-list a")).to_have_text([re.compile(r"10\s*3"), re.compile(r"9\s*2")])

    await button(page, "Columns").click()
    await page.get_by_role("checkbox", name="level").check()
    await page.get_by_role("checkbox", name="Input File").uncheck()
    await button(page, "Show columns").click()
    await link(page, "level").click()
    await expect(rows(page)).to_contain_text(["Q1", "Q2", "Q9", "Q9"])
    await expect(page.locator(".pager")).to_contain_text("1–4 of 7 examples")
    await link(page, "level").click()
    await link(page, "Next page").click()
    await expect(rows(page)).to_contain_text(["Q9", "Q2", "Q1"])

    await visit(page, dataset)
    titles = ["", "#", "Prompt", "Expected Response", "level", "Tags and Metadata", "Expected File"]
    assert sorted(await page.get_by_role("columnheader").all_inner_texts()) == sorted(titles)
    for level, count in (("9", 2), ("1", 3)):
        await button(page, "Filter").click()
        await choice(page, "Metadata field").fill("level")
        await choice(page, "Value").fill(level)
        await expect(page.locator("#values option").first).to_have_attribute("value", "10")
        await button(page, "Apply filter").click()
        await expect(rows(page)).to_have_count(count)
    await link(page, "level: 9").click()
    await expect(rows(page)).to_contain_text(["Q1"])
    await expect(rows(page)).to_have_count(1)

    await page.set_viewport_size({"width": 1024, "height": 768})
    six = ("prompt", "expectedResponse", "metadata.level", "labels", "inputArtifact", "expectedArtifact")
    await visit(page, dataset, "?by=level" + "".join(f"&column={name}" for name in six))
    assert (await rows(page).first.locator(".lead").bounding_box())["width"] >= 300


async def test_ticks_stay_on_their_examples_whatever_happens_meanwhile(page, api):
    page.refusals = [409]
    dataset = await api.dataset(*(f"Q{n}" for n in range(1, 9)))
    examples = await api.examples(dataset)
    await visit(page, dataset, "?pageSize=3&pageNumber=3")
    await tick(page, 8).check()
    await visit(page, dataset, "?pageSize=3")
    await tick(page, 2).check()
    await page.goto("/datasets")
    await api.delete(f"/examples/{examples[0]['id']}")
    await page.go_back()
    await expect(page.locator("tr:has(:checked) [data-row]")).to_have_text(["Q2"])
    await expect(page.locator("#bulk")).to_contain_text("2 selected")

    await link(page, "Q3").click()
    await field(page, "Prompt").fill("Q3 edited")
    await button(page, "Save").click()
    await told(page, "Saved")
    assert await exported(page) == ["Q2", "Q8"]
    await api.edit(examples[1], prompt="Q2 edited")
    await button(page.locator("#bulk"), "Delete").click()
    await told(page, "(#2), so none was deleted")
    await api.edit(examples[4], prompt="Q5 edited")
    await button(page.locator("#bulk"), "Delete").click()
    await agree(page, "Earlier versions keep", "Delete 2 examples")
    await told(page, "Deleted 2 examples")
    assert await api.prompts(dataset) == ["Q3 edited", "Q4", "Q5 edited", "Q6", "Q7"]

    await tick(page, 3).check()
    await button(page, "Select all 5").click()
    await tick(page, 4).uncheck()
    await expect(page.locator("#bulk")).to_contain_text("4 selected")
    assert await exported(page) == ["Q3 edited", "Q5 edited", "Q6", "Q7"]
    await link(page, "Run").click()
    await expect(dialog(page)).to_contain_text(re.compile("except.*: 4", re.IGNORECASE))
    await page.go_back()
    await expect(page.locator("#bulk")).to_contain_text("4 selected")
    await api.add(dataset, "Unseen")
    await button(page, "Tag").click()
    await field(page, "Add tags").fill("new")
    await button(page, "Apply").click()
    await told(page, "4 examples")
    assert await api.prompts(dataset, tag="new") == ["Q3 edited", "Q5 edited", "Q6", "Q7"]


async def test_a_tick_does_not_pass_to_the_example_that_takes_its_number(page, api):
    def listed(*keys):
        return jsonl(*({"key": key, "prompt": key} for key in keys))

    dataset = await api.dataset()
    data(await api.import_(dataset, listed("a", "b", "c"), format="jsonl"))
    await visit(page, dataset, "?pageSize=1&pageNumber=2")
    await tick(page, 2).check()
    data(await api.import_(dataset, listed("c", "a", "b"), format="jsonl", mode="replace"))
    assert await api.prompts(dataset, sequenceNumber=2) == ["a"]

    await visit(page, dataset, "?pageSize=1")
    await tick(page, 1).check()
    await button(page, "Delete").click()
    await agree(page, "Earlier versions keep", "Delete 1 example")
    await told(page, "Deleted 1 example")
    assert await api.prompts(dataset) == ["a", "b"]


async def test_an_export_and_a_copy_are_of_the_version_on_screen(page, api):
    dataset = await api.dataset("One")
    data(await api.release(dataset, "v1"))
    await api.add(dataset, "Two")
    await visit(page, dataset)
    await api.add(dataset, "Three")
    assert await exported(page) == ["One", "Two"]

    await visit(page, dataset, "?version=v1")
    await button(page, "Dataset actions").click()
    await button(page, "Make a copy").click()
    await button(page, "Copy").click()
    await expect(page.get_by_role("heading", level=1)).to_contain_text("(copy of v1)")
    await expect(page.locator("[data-row]")).to_have_text(["One"])


async def test_next_goes_on_from_a_row_that_left_the_view_and_past_the_end_of_a_page(page, api):
    dataset = await api.dataset(*(f"Q{n}" for n in range(1, 7)))
    await visit(page, dataset, "?hasExpected=false&pageSize=3")
    await link(page, "Q2").click()
    await field(page, "Expected response").fill("Answered")
    await page.keyboard.press("Control+Enter")
    await told(page, "Saved")
    for prompt in ("Q3", "Q4", "Q5"):
        await page.keyboard.press("j")
        await expect(field(page, "Prompt")).to_have_value(prompt)

    await page.set_viewport_size({"width": 1024, "height": 768})
    await link(page, "Add example").click()
    await expect(page.locator("#panel-title")).to_have_text("New example")
