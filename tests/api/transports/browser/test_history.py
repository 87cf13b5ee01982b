from playwright.async_api import expect

from tests.api.transports.browser.steps import (
    agree,
    button,
    field,
    told,
    visit,
)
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
    await agree(page, "(notes.txt) attached since will be destroyed", "Restore version")
    await told(page, "Restored version 1")
    assert await api.prompts(dataset) == ["Refunds take five days"]

    await button(page, "Dataset actions").click()
    await button(page, "Delete dataset").click()
    await agree(page, "cannot be undone", "Delete dataset")
    await agree(page, "v1 #final", "Delete everything")
    await told(page, "Dataset deleted")
    assert (await api.get(f"/datasets/{dataset['id']}")).status_code == 404


async def test_deleting_a_release_names_the_files_that_go_with_it(page, api, dataset, example):
    page.refusals = [409]
    data(await api.attach(example))
    data(await api.release(dataset, "v1"))
    data(await api.delete(f"/examples/{example['id']}/inputArtifact"))
    await visit(page, dataset, "/releases")

    await button(page, "Delete").click()
    await agree(page, "Its version stays", "Delete release")
    await agree(page, "notes.txt", "Delete everything")
    await told(page, "Release deleted")
    assert (await api.download(example, version=0)).status_code == 410
