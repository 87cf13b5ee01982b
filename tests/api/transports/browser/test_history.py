from playwright.async_api import expect

from tests.api.transports.browser.steps import agree, button, faults_of, field, link, rows, shows, told, visit
from tests.support.api_client import data


async def test_a_version_is_compared_released_and_restored(page, api, dataset):
    page.refusals = [409]
    example = await api.add(dataset, "Refunds take five days")
    await api.edit(example, prompt="Refunds take ten days")
    await visit(page, dataset, "/versions")
    await expect(page.locator("del, ins")).to_have_text(["five", "ten"])
    await button(page, "Release").click()
    await field(page, "Release name").fill("v1 #final")
    await page.keyboard.press("Enter")
    await expect(page.locator(".versions .badge")).to_have_text("v1 #final")

    data(await api.attach(example))
    await visit(page, dataset, "/versions?to=1")
    await button(page, "Restore").click()
    await agree(page, "(“notes.txt”) attached since will be destroyed", "Restore version")
    await told(page, "Restored version 1")
    assert await api.prompts(dataset) == ["Refunds take five days"]

    await button(page, "Dataset actions").click()
    await button(page, "Delete dataset").click()
    await agree(page, "cannot be undone", "Delete dataset")
    await agree(page, "v1 #final", "Delete everything")
    await told(page, "Dataset deleted")
    assert (await api.get(f"/datasets/{dataset['id']}")).status_code == 404


async def test_a_file_is_destroyed_only_after_a_question_that_names_it(page, api, dataset, example):
    page.refusals = [409]
    data(await api.attach(example))
    for name in ("v1", "v2"):
        data(await api.release(dataset, name))
    data(await api.attach(example, b"newer", "later.txt"))
    data(await api.release(dataset, "v3"))
    question = page.get_by_role("alertdialog")

    await visit(page, dataset, "/releases")
    await button(rows(page).filter(has_text="v1"), "Delete").click()
    await expect(question).to_contain_text("No file is destroyed")
    await api.delete(f"/datasets/{dataset['id']}/releases/v2")
    await button(question, "Delete release").click()
    await expect(question).to_contain_text("nothing was done yet")
    assert (await api.download(example, version=0)).status_code == 200
    await agree(page, "(“notes.txt”) that only this release holds will be destroyed", "Delete release")
    await told(page, "Release deleted")
    assert (await api.download(example, version=0)).status_code == 410
    await visit(page, dataset, f"?version=2&example={example['id']}")
    await page.locator("#panel").get_by_role("button", name="notes.txt, destroyed").click()
    await expect(page.locator(":popover-open")).to_contain_text("This file was destroyed")
    await expect(link(page, "Download")).to_have_count(0)

    await visit(page, dataset, "/versions?to=1")
    await button(page, "Restore").click()
    await expect(question).to_contain_text("1 example changed")
    await expect(question).not_to_contain_text("destroyed")
    await api.delete(f"/datasets/{dataset['id']}/releases/v3")
    await button(question, "Restore version").click()
    await agree(page, "(“later.txt”) attached since will be destroyed", "Cancel")
    assert (await api.download(example, "later.txt")).content == b"newer"


async def test_versions_say_what_changed_in_words_and_not_in_json(page, api, dataset):
    chat = [{"role": "system", "content": 'Be "brief".\nBe kind.'}, {"role": "user", "content": "<img src=x>?"}]
    example = await api.add(dataset, "<img src=x>?", input=chat, tags=["tone"], metadata={"level": 1, "topic": "a"})
    await api.edit(example, input=[chat[0] | {"content": 'Be "thorough".\nBe kind.'}, chat[1]])
    await api.edit(example, metadata={"level": "1", "topic": "a"})
    for content in (b"one", b"three"):
        data(await api.attach(example, content))
    await api.delete(f"/examples/{example['id']}")
    labels, marks = page.locator(".difference dt"), page.locator("del, ins")

    await visit(page, dataset, "/versions")
    await expect(page.locator(".versions .clamp")).to_have_text(
        [
            "Removed example 1",
            *["Changed the input file of example 1"] * 2,
            "Changed the metadata of example 1",
            "Changed the input of example 1",
            "Added example 1",
        ]
    )
    await shows(page, ".changes", "notes.txt (5 bytes", "tone", "<img src=x>?")
    await visit(page, dataset, "/versions?to=5")
    await expect(marks).to_contain_text(["notes.txt (3 bytes", "notes.txt (5 bytes"])
    await visit(page, dataset, "/versions?from=1&to=3")
    await expect(labels).to_have_text(["System message", "Metadata: level"])
    await expect(page.locator(".difference")).not_to_contain_text("\\")
    await expect(marks).to_contain_text(["brief", "thorough"])

    await visit(page, dataset, "/versions?to=0")
    await button(page, "Restore").click()
    await told(page, "Nothing to restore")
    assert (await api.refresh(dataset))["version"] == 6


async def test_an_admin_erases_a_deleted_example_and_its_release_says_so(page, stack, api):
    secret = "My card is 4111 1111 1111 1111"
    dataset = await api.dataset("Harmless", secret, "Deleted too")
    data(await api.release(dataset, "v1"))
    _, erased, deleted = await api.examples(dataset)
    for example in (erased, deleted):
        await api.delete(f"/examples/{example['id']}")
    home = f"/datasets/{dataset['id']}"
    assert await faults_of(page, {f"{home}/deleted": None}) == []

    await page.get_by_role("searchbox").fill("CARD")
    await expect(rows(page)).to_contain_text([secret])
    await expect(rows(page)).to_have_count(1)
    await button(page, "Erase from history: example 2").click()
    await agree(page, "the release “v1”", "Erase for good")
    await told(page, "Example 2 was erased")
    await expect(rows(page).locator("td")).to_contain_text(["Example 2", "admin"])
    assert await api.prompts(dataset, version="v1") == ["Harmless", "Deleted too"]

    await link(page, "Releases").click()
    await shows(page, "main table", "Redacted", "admin erased example 2")
    await link(page, "Version 1").click()
    await shows(page, "main", "Version 1 is no longer whole")
    await visit(page, dataset, f"?version=v1&example={erased['id']}")
    await expect(page.locator("main")).to_contain_text("admin erased example 2")
    await expect(page.locator("#panel")).to_contain_text("admin erased it from all history")
    await visit(page, dataset, f"?example={deleted['id']}")
    await expect(button(page.locator("#panel"), "Erase from history: example 3")).to_be_visible()

    await page.context.clear_cookies()
    async with stack.as_role("editor") as editor:
        path = (await editor.post(f"{stack.url}/sign-in/links")).json()["data"]["path"]
        await page.goto(path)
        await page.goto(f"{home}/deleted")
        await expect(rows(page)).to_contain_text(["Deleted too"])
        await expect(rows(page).get_by_role("button")).to_have_count(0)
