from playwright.async_api import expect

from tests.api.transports.browser.steps import (
    button,
    choice,
    dialog,
    rows,
    told,
    upload,
    visit,
)
from tests.support.api_client import data, unique

DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.querySelector("main").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""


async def test_a_dropped_file_is_previewed_and_mapped_before_anything_is_saved(page, api):
    page.refusals, name = [422], unique()
    await page.goto("/datasets")
    await page.evaluate(DROP, ["bad.csv", "prompt,answer\nFine,1\n,2\n"])
    await expect(dialog(page).get_by_role("alert")).to_contain_text("Line 3:")
    await expect(button(dialog(page), "Import")).to_be_disabled()

    await page.get_by_label("File to import").set_input_files(upload(f"{name}.csv", b"ask,it's right\nWhy?,Because\n"))
    await expect(dialog(page).get_by_role("alert")).to_contain_text("Name it with “Prompt column”")
    await choice(page, "Prompt column").select_option(label="ask")
    await expect(dialog(page)).to_contain_text("Kept as metadata: it's right")
    await choice(page, "Expected response column").select_option(label="it's right")
    await expect(dialog(page).locator("tbody td")).to_have_text(["Why?", "Because"])
    assert await api.everything("/datasets", name=name) == []
    await button(dialog(page), "Import").click()

    await expect(page.get_by_role("heading", level=1)).to_have_text(name)
    await expect(rows(page)).to_contain_text(["Because"])


async def test_an_import_that_would_destroy_a_file_needs_consent(page, api, dataset, example):
    page.refusals = [409]
    data(await api.attach(example))
    await visit(page, dataset)
    await button(page, "Import").click()
    await page.get_by_label("File to import").set_input_files(upload("new.csv", b"prompt\nSomething else\n"))
    await choice(page, "Mode").select_option("replace")
    await expect(dialog(page).get_by_role("alert")).to_contain_text("tick “Import anyway”")
    await page.get_by_role("checkbox", name="Import anyway").check()
    await expect(dialog(page)).to_contain_text("1 to delete")
    await button(dialog(page), "Import").click()
    await told(page, "1 deleted")
    assert await api.prompts(dataset) == ["Something else"]


async def test_the_import_dialog_names_the_layout(page, dataset):
    await visit(page, dataset)
    await button(page, "Import").first.click()
    row = b'{"user_input": "Which is in Italy?", "reference": "Rome", "reference_contexts": ["Rome is in Italy."]}'
    await page.get_by_label("File to import").set_input_files(upload("rag.jsonl", row))
    await expect(dialog(page)).to_contain_text("Layout: ragas")
    await expect(dialog(page).get_by_role("cell", name="1 reference passage")).to_be_visible()
