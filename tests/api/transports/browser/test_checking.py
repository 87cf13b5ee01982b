from playwright.async_api import expect

from tests.api.transports.browser.steps import agree, button, faults_of, field, link, shows, told

REFUND = "How long does a refund usually take to reach the card that I paid with?"


async def test_findings_are_counted_filtered_marked_and_fixed_where_they_are_listed(page, api):
    page.refusals = [409]
    dataset = await api.dataset(
        {"prompt": "<img src=x> Is Tokyo or Osaka the capital? The answer is TOKYO.", "expectedResponse": "Tokyo"},
        *({"prompt": "Two and two?", "expectedResponse": answer} for answer in ("4", "5")),
        *({"prompt": prompt, "expectedResponse": "Five days"} for prompt in (REFUND, REFUND.replace("lly", "ly"))),
    )
    leaked, *_ = await api.examples(dataset)
    counts, marks = page.locator(".kinds a"), page.locator("mark")

    assert await faults_of(page, {f"/datasets/{dataset['id']}/check": None}) == []
    await expect(counts).to_have_text(
        ["3 All findings", "1 Leaked answers", "1 Conflicts", "0 Duplicates", "1 Near duplicates"]
    )
    await expect(marks).to_have_text(["TOKYO", "usually", "usualy"])

    await link(page, "1 Conflicts").click()
    await expect(page.locator(".findings > li")).to_have_count(1)
    await api.add(dataset, "Someone else's new example is no obstacle")
    await button(page, "Keep only this: example 2").click()
    await agree(page, "Keep example 2, and delete the other?", "Delete 1 example")
    await expect(page.locator("#findings")).to_contain_text("None of this kind")

    await link(page, "1 Leaked answers").click()
    await button(page, "Edit example 1").click()
    await field(page, "Prompt of example 1").fill("What is the capital of Japan?")
    await shows(page, ".findings", "<img src=x>")
    await api.edit(leaked, expectedResponse="tokyo")
    await page.reload()
    await expect(field(page, "Prompt of example 1")).to_have_value("What is the capital of Japan?")
    await button(page, "Save").click()
    await expect(page.locator(".findings .problem")).to_contain_text("expects “tokyo”. Save again")
    await button(page, "Save").click()
    await told(page, "Example 1 saved")
    await expect(counts.first).to_have_text("1 All findings")
    assert (await api.prompts(dataset))[:3] == ["What is the capital of Japan?", "Two and two?", REFUND]
