"""What forms and pages say when a request is refused."""

import uuid

from playwright.async_api import expect

from tests.api.transports.browser.steps import button, dialog, field, rows
from tests.support.api_client import data


async def test_a_refusal_is_in_the_pages_words_and_a_lookalike_name_is_refused(page, stack, api):
    page.refusals = [404, 409, 422]

    async def refusal(verb, **typed):
        for name, text in typed.items():
            await field(dialog(page), name).fill(text)
        await button(dialog(page), verb).click()
        await expect(dialog(page).get_by_role("alert")).not_to_be_empty()
        return await dialog(page).get_by_role("alert").inner_text()

    await api.dataset(name="Calc")
    await page.goto("/datasets")
    await button(page, "Create New Dataset").click()
    await button(page, "Blank dataset").click()
    assert "'Calc' already exists" in await refusal("Create", Name="Calc ")
    assert await refusal("Create", Name="  ") == "Name must not be blank."

    data(await api.post("/tokens", json={"name": "ci", "role": "reader"}))
    await page.goto("/tokens")
    await button(page, "Create token").click()
    assert "'ci' already exists" in await refusal("Create", Name="ci")
    assert "use the name 'admin' already" in await refusal("Create", Name="Admin")

    data(await api.put("/agents/Old", json={"url": "http://127.0.0.1:1/"}))
    await stack.sql("update agents set spec = replace(spec, ':1/', ':1/?api-key=hunter2') where name = 'Old'")
    await page.goto("/agents")
    await expect(rows(page)).to_contain_text(["?api-key="])
    assert "hunter2" not in await page.content()
    await button(page, "Register agent").click()
    said = await refusal("Register", Name="New", URL="http://127.0.0.1:1/?api-key=hunter2")
    assert "key" in said
    assert "hunter2" not in said

    await page.goto(f"/generations/{uuid.uuid4()}")
    await expect(page.locator("#failure")).to_have_text("This generation does not exist. It may have been deleted.")
