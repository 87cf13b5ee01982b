import os

from playwright.async_api import expect

from tests.api.transports.browser.steps import button, choice, dialog, field, rows, shows, told, upload, visit
from tests.support.api_client import PNG, data, jsonl, unique
from tests.support.runs import sums

DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.querySelector("main").dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
}"""
GIVEN, WITHHELD = (f".sides td:nth-child({column}) dd" for column in (2, 3))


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
    await expect(dialog(page).locator("tbody dd")).to_have_text(["Why?", "Because"])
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
    await expect(dialog(page).locator(WITHHELD)).to_have_text(["Rome", "Rome is in Italy."])


async def test_the_preview_of_a_long_file_says_how_much_was_searched_for_leaks(page, dataset):
    await visit(page, dataset)
    await button(page, "Import").first.click()
    chooser, note = page.get_by_label("File to import"), dialog(page).get_by_text("searched for leaked answers")
    await chooser.set_input_files(upload("long.jsonl", jsonl(*sums(101)).encode()))
    await expect(note).to_contain_text("Only the first 100 of 101")
    await chooser.set_input_files(upload("short.jsonl", jsonl(*sums(100)).encode()))
    await expect(dialog(page)).to_contain_text("100 to add")
    await expect(note).to_have_count(0)


async def test_any_column_fills_any_field_and_the_preview_shows_both_sides(page, api, dataset):
    page.refusals, long_name = [422], "A very long heading " * 8 + "ends here"
    filler = [f"c{number}" for number in range(40)]
    header = ['"What was\nasked"', long_name, *filler, "more", "passage", "right"]
    row = ["Capital of Japan?", "Tokyo", *filler, "<img src=x>", "Hint. The answer is Tokyo.", "geo"]
    await visit(page, dataset)
    await button(page, "Import").first.click()
    content = "\n".join(map(",".join, (header, row))).encode()
    await page.get_by_label("File to import").set_input_files(upload("wide.csv", content))

    await choice(page, "Prompt column").select_option(label="What was asked")
    await choice(page, "Expected response column").select_option(f"column:{long_name}")
    await button(page, "Join another column to the prompt").click()
    await choice(page, "Prompt column 2").select_option(label="more")
    for menu, name, column in (("Give it", "Context", "passage"), ("Withhold", "Tags", "right")):
        await button(page, f"{menu} another field").click()
        await button(page, name).click()
        await choice(page, f"{name} column").select_option(label=column)
    await expect(page.locator(WITHHELD).nth(1)).to_have_text("geo")
    await expect(page.locator(WITHHELD).first).to_have_text("Tokyo")
    await shows(page, ".sides td:nth-child(2)", "Capital of Japan?", "<img src=x>", "Hint.", "appears in its context")
    await expect(dialog(page)).to_contain_text("The agent would be given the answer in example 1.")
    await button(dialog(page), "Import").click()

    await told(page, "1 example added")
    (saved,) = await api.examples(dataset)
    assert [saved[name] for name in ("prompt", "expectedResponse", "context", "tags")] == [
        "Capital of Japan?\n\n<img src=x>",
        "Tokyo",
        "Hint. The answer is Tokyo.",
        ["geo"],
    ]


async def test_a_corrected_export_updates_just_its_rows(page, api):
    page.refusals = [409]
    dataset = await api.dataset(
        *({"prompt": f"What is {n} and {n}?", "expectedResponse": f"Is {n}", "tags": [str(n % 2)]} for n in range(10))
    )
    corrected = (await api.export(dataset, tag="1")).content.replace(b"Is 3", b"Is 6").replace(b"Is 5", b"Is 10")
    await visit(page, dataset)
    await button(page, "Import").click()
    await page.get_by_label("File to import").set_input_files(upload("odd.csv", corrected))

    await expect(choice(page, "Mode")).to_have_value("update")
    await expect(page.locator("[data-counts] .badge")).to_have_text(["2 to update", "3 unchanged"])
    await expect(dialog(page).locator("del, ins")).to_have_text(["3", "6", "5", "10"])
    await button(dialog(page), "Import").click()
    await told(page, "2 updated")
    answers = [example["expectedResponse"] for example in await api.examples(dataset)]
    assert answers == [f"Is {n}" for n in (0, 1, 2, 6, 4, 10, 6, 7, 8, 9)]


async def test_a_wrong_or_changed_file_is_named_as_such_and_what_was_typed_stays(page, api, tmp_path):
    page.refusals, name, path = [422], unique(), tmp_path / "questions.csv"
    chooser, alert = page.get_by_label("File to import"), dialog(page).get_by_role("alert")
    await page.goto("/datasets")
    await button(page, "Create New Dataset").click()
    await button(page, "From a file").click()
    await chooser.set_input_files(upload("chart.png", PNG))
    await expect(alert).to_contain_text("an image")
    await expect(alert).not_to_contain_text("ncoding")

    path.write_text("prompt\nBefore\n")
    await chooser.set_input_files(path)
    await expect(page.locator(GIVEN)).to_have_text(["Before"])
    await field(page, "Dataset name").fill(name)
    path.write_text("prompt\nAfterwards\n")
    os.utime(path, (0, 86400))
    await button(dialog(page), "Import").click()
    await expect(alert).to_contain_text("questions.csv has changed")
    await chooser.set_input_files(path)
    await expect(page.locator(GIVEN)).to_have_text(["Afterwards"])
    await button(dialog(page), "Import").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(name)


async def test_the_import_of_a_log_leads_on_to_the_confirming_of_its_replies(page, dataset):
    page.refusals = [422]
    messages = [{"role": "user", "content": "Refund?"}, {"role": "assistant", "content": "Within a week."}]
    log = jsonl({"messages": messages, "model": "m", "score": 0, "latency": 1}).encode()
    await visit(page, dataset)
    await button(page, "Import").first.click()
    await page.get_by_label("File to import").set_input_files(upload("log.jsonl", log))
    await expect(dialog(page).get_by_role("alert")).to_contain_text("Set “Layout” to chat-log")
    await choice(page, "Layout").select_option("chat-log")
    await expect(page.get_by_label("Confirm the logged replies next")).to_be_visible()
    await button(dialog(page), "Import").click()
    await page.wait_for_url("**/review")
    await expect(page.locator("main")).to_contain_text("Within a week.")
