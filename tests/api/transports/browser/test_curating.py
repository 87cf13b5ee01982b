"""The example table, its editor, files and imports."""

import asyncio
import json
import re

from playwright.async_api import expect

from tests.api.transports.browser.steps import (
    agree,
    button,
    choice,
    dialog,
    download,
    field,
    link,
    pick,
    rows,
    told,
    visit,
)
from tests.support.api_client import PNG

MARKUP = "</textarea><img src=x onerror=alert(1)>'\"{{ 7*7 }}"


async def test_a_blank_dataset_is_created_and_filled_by_keyboard(page, api):
    await page.goto("/datasets")
    await button(page, "Create New Dataset").click()
    await button(page, "Blank dataset").click()
    await field(dialog(page), "Name").fill(MARKUP)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    await page.wait_for_load_state()

    await page.keyboard.press("n")
    await expect(field(page, "Prompt")).to_be_focused()
    await page.keyboard.insert_text(MARKUP)
    await page.keyboard.press("Tab")
    await page.keyboard.type("jk/n")
    await page.keyboard.press("Control+Enter")
    await told(page, "Added as example 1")
    await page.keyboard.press("Escape")
    await expect(link(page, MARKUP)).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(field(page, "Prompt")).to_have_value(MARKUP)

    (dataset,) = await api.everything("/datasets", name=MARKUP)
    assert [(e["prompt"], e["expectedResponse"]) for e in await api.examples(dataset)] == [(MARKUP, "jk/n")]


async def test_an_edit_changes_only_what_was_edited(page, api, dataset):
    metadata = {"9": 1, "2": 2**70 + 1, "topic": "old"}
    untouched = {"expectedResponse": "\n a\r\nb\r", "key": "two\nlines", "tags": ["a, b"], "context": ["x\r\n", ""]}
    example = await api.add(dataset, "\none\r\ntwo\nthree", metadata=metadata, **untouched)
    await visit(page, dataset, f"?example={example['id']}")

    await field(page, "Prompt").fill(await field(page, "Prompt").input_value() + "!")
    await button(page, "Edit as JSON: Metadata").click()
    shown = await field(page, "Metadata as JSON").input_value()
    await field(page, "Metadata as JSON").fill("{oops")
    await button(page, "Save").click()
    await expect(page.locator("#editor-problem")).to_contain_text("Metadata is not valid JSON")
    await field(page, "Metadata as JSON").fill(shown.replace("old", "new"))
    await button(page, "Add accepted response").click()
    await page.keyboard.type("Also right")
    await button(page, "Save").click()
    await told(page, "Saved")

    (saved,) = await api.examples(dataset)
    assert (saved["prompt"], saved["acceptedResponses"]) == ("\none\r\ntwo\nthree!", ["Also right"])
    assert json.dumps(saved["metadata"]) == json.dumps(metadata | {"topic": "new"})
    assert {name: saved[name] for name in untouched} == untouched


async def test_editing_one_passage_keeps_an_empty_one_beside_it(page, api, dataset):
    example = await api.add(dataset, "Why?", context=["First", "", "Third", "Fourth"])
    await visit(page, dataset, f"?example={example['id']}")

    await field(page, "Passage 1").fill("Edited")
    await field(page, "Passage 4").fill("")
    await button(page, "Add passage").click()
    await button(page, "Save").click()
    await told(page, "Saved")

    assert (await api.examples(dataset))[0]["context"] == ["Edited", "", "Third"]


async def test_a_conflicting_edit_is_shown_and_nothing_is_lost(page, api, dataset):
    page.refusals = [409]
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
    example = await api.add(dataset, "Hello", input=chat, expectedResponse="Five days")
    await visit(page, dataset, f"?example={example['id']}")
    await expect(field(page, "Message 1")).to_have_value("Be brief.")
    await field(page, "Message 2").fill("Mine")
    await button(page, "Next example").click()
    await link(page, "Close").click()
    await agree(page, "not been saved", "Cancel")
    await api.edit(example, expectedResponse="Ten days")

    await button(page, "Save").click()
    await expect(page.locator("#conflict ins")).to_have_text("Ten")
    assert await api.prompts(dataset) == ["Hello"]
    await button(page, "Save my edits over theirs").click()
    await told(page, "Saved")

    (saved,) = await api.examples(dataset)
    assert (saved["input"][1]["content"], saved["expectedResponse"]) == ("Mine", "Ten days")


async def test_the_address_holds_the_view_and_the_export_follows_it(page, api):
    dataset = await api.dataset(
        *({"prompt": f"{'Refund' if n % 2 else 'Parcel'} {n}", "metadata": {"level": n % 3}} for n in range(1, 61))
    )
    await visit(page, dataset)
    await page.keyboard.press("/")
    await page.keyboard.type("refund")
    await expect(rows(page)).to_have_count(30)
    await button(page, "Filter").click()
    await choice(page, "Metadata field").fill("level")
    await choice(page, "Value").fill("1")
    await button(page, "Apply filter").click()
    await expect(rows(page)).to_have_count(10)
    await button(page, "Group").click()
    await link(page, "By level").click()
    await page.locator(".group-list a", has_text=re.compile(r"^\s*2")).click()
    await expect(rows(page).first).to_contain_text("Refund 5")

    await page.reload()
    await expect(page.get_by_role("searchbox")).to_have_value("refund")
    await button(page, "Export").click()
    exported = await download(page, link(page, "CSV"))
    assert exported.startswith(b"\xef\xbb\xbfsequence_number,prompt")
    assert re.findall(rb"Refund (\d+)", exported) == [b"%d" % n for n in range(5, 61, 6)]


async def test_examples_are_tagged_and_deleted_in_bulk_beyond_one_page(page, api):
    dataset = await api.dataset(*({"prompt": f"Q{n}", "tags": ["old", "kept, whole"]} for n in range(60)))
    await visit(page, dataset, "?hasExpected=false&search=q")
    await page.get_by_label("Select all on this page").check()
    await button(page, "Select all 60").click()
    await button(page, "Tag").click()
    await field(page, "Add tags").fill("new")
    await field(page, "Remove tags").fill("old")
    await button(page, "Apply").click()
    await told(page, "60 examples")
    assert {tuple(example["tags"]) for example in await api.examples(dataset)} == {("kept, whole", "new")}

    await page.get_by_label("Select example 2", exact=True).click()
    await page.get_by_label("Select example 4", exact=True).click(modifiers=["Shift"])
    await button(page, "Delete").click()
    await agree(page, "Earlier versions keep", "Delete 3 examples")
    await told(page, "Deleted 3 examples")
    assert (await api.prompts(dataset))[:2] == ["Q0", "Q4"]


async def test_each_file_column_offers_attach_replace_remove_and_download(page, api, dataset, example):
    page.refusals = [409, 422]
    await visit(page, dataset)
    await pick(page, button(page, "Attach expected file of example 1"), "chart.png", PNG)
    await told(page, "text")
    for column in ("Input File", "Expected File"):
        await expect(page.get_by_role("columnheader", name=column)).to_be_visible()
        cell = page.locator(f"td[data-label='{column}']")
        await pick(page, cell.get_by_role("button", name="Attach"), "first.txt", b"first")
        await cell.get_by_role("button", name="first.txt").click()
        await pick(page, button(cell, "Replace"), "a #2?.txt", b"second")
        await agree(page, "“first.txt” are destroyed", "Replace file")
        await expect(page.locator(".summary")).to_contain_text("6 B of 5 GB")
        await cell.get_by_role("button", name="a #2?.txt").click()
        assert await download(page, link(cell, "Download")) == b"second"
        await cell.get_by_role("button", name="a #2?.txt").click()
        await button(cell, "Remove").click()
        await agree(page, "destroyed", "Remove file")
        await expect(page.locator(".summary")).to_contain_text("0 B of 5 GB")

    await link(page, "A prompt").click()
    await field(page, "Prompt").fill("Edited while attaching")
    await pick(page, button(page.locator("#panel"), "Attach input file of example 1"), "late.txt", b"late")
    await told(page, "Attached")
    await button(page, "Save").click()
    await told(page, "Saved")
    assert await api.prompts(dataset) == ["Edited while attaching"]


async def test_rows_and_pages_are_reached_by_keyboard(page, api):
    dataset = await api.dataset(*(f"Q{n}" for n in range(1, 6)))
    await visit(page, dataset, "?pageSize=3")
    for key in ("j", "j", "x", "Enter"):
        await page.keyboard.press(key)
    await expect(page.get_by_label("Select example 2")).to_be_checked()
    await expect(field(page, "Prompt")).to_have_value("Q2")
    await page.keyboard.press("k")
    await expect(field(page, "Prompt")).to_have_value("Q1")
    await page.keyboard.press("Escape")
    await page.keyboard.press("]")
    await expect(rows(page)).to_contain_text(["Q4", "Q5"])


async def test_examples_are_added_in_a_row_and_one_is_deleted(page, api, dataset):
    page.refusals = [422]
    await visit(page, dataset)
    await link(page, "Add example").click()
    await button(page, "Save").click()
    await expect(page.locator("#editor-problem")).to_contain_text("blank")
    for number in (1, 2):
        await field(page, "Prompt").fill(f"Q{number}")
        await button(page, "Save and add another").click()
        await told(page, f"Added as example {number}")
        await expect(field(page, "Prompt")).to_have_value("")
    await link(page, "Q1").click()
    await button(page.locator("#panel"), "Delete").click()
    await agree(page, "Earlier versions keep", "Delete example")
    await told(page, "Example deleted")
    assert await api.prompts(dataset) == ["Q2"]


async def test_details_and_the_choice_of_theme_are_kept(page, api, dataset):
    await visit(page, dataset)
    await button(page, "Switch between light and dark").click()
    await button(page, "Dataset actions").click()
    await button(page, "Edit details").click()
    await choice(page, "Target type").select_option("MODEL")
    await button(page, "Save").click()
    await told(page, "Saved")
    await expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    assert (await api.refresh(dataset))["targetType"] == "MODEL"


async def test_text_typed_while_the_next_example_loads_is_not_dropped_unasked(page, api):
    dataset, may_load = await api.dataset("One", "Two"), asyncio.Event()

    async def when_allowed(route):
        await may_load.wait()
        await route.continue_()

    await visit(page, dataset, f"?example={(await api.examples(dataset))[0]['id']}")
    await page.route("**/panel?*", when_allowed)
    await button(page, "Next example").click()
    await field(page, "Prompt").fill("Typed meanwhile")
    may_load.set()
    await agree(page, "not been saved", "Cancel")
    await button(page, "Save").click()
    await told(page, "Saved")
    assert await api.prompts(dataset) == ["Typed meanwhile", "Two"]


async def test_saving_an_example_that_someone_deleted_says_so_and_keeps_the_text(page, api, dataset, example):
    page.refusals = [404]
    await visit(page, dataset, f"?example={example['id']}")
    await field(page, "Prompt").fill("Mine")
    await api.delete(f"/examples/{example['id']}")
    await button(page, "Save").click()
    await expect(page.get_by_text("Someone deleted this example")).to_be_visible()
    await button(page, "Save as a new example").click()
    await told(page, "Added as example 2")
    assert await api.prompts(dataset) == ["Mine"]


async def test_a_schema_is_set_in_the_details_and_the_editor_shows_what_breaks_it(page, api):
    dataset = await api.dataset("A statement.")
    page.refusals = [422]
    await visit(page, dataset)
    await button(page, "Dataset actions").click()
    await button(page, "Edit details").click()

    await field(dialog(page), "Schema").fill('{"input": {"type": "strin"}}')
    await button(dialog(page), "Save").click()
    await expect(dialog(page)).to_contain_text("input.type is not valid JSON Schema")
    await field(dialog(page), "Schema").fill('{"input": {"pattern": "[?]$"}}')
    await button(dialog(page), "Save").click()
    await told(page, "Some examples break the schema")
    await expect(page.locator("main .list")).to_contain_text("input: the value does not match")

    await link(page, "Example 1").click()
    await field(page.locator("#panel"), "Prompt").fill("Another statement.")
    await button(page.locator("#panel"), "Save").click()
    await expect(page.locator("#panel")).to_contain_text("input breaks the dataset's schema")
    assert await api.prompts(dataset) == ["A statement."]
