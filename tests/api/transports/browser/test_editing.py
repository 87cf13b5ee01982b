"""The editor: every part of an example without JSON, and edits that outlive Back, other people and outages."""

import json

import pytest
from playwright.async_api import expect

from evalstore_api.core.artifact_store import ArtifactStore
from tests.api.transports.browser.steps import button, choice, dialog, field, pick, told, visit
from tests.support.api_client import data

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]


async def opened(page, api, dataset, prompt="A prompt", **fields):
    example = await api.add(dataset, prompt, **fields)
    await visit(page, dataset, f"?example={example['id']}")
    return example


async def saved(page, api, dataset, done="Saved"):
    await page.locator("#toasts").evaluate("toasts => toasts.replaceChildren()")
    await page.keyboard.press("Control+Enter")
    await told(page, done)
    return (await api.examples(dataset))[-1]


async def typed(page, adding, *texts):
    """Presses a button that adds something, and fills the controls that follow by keyboard."""
    await button(page, adding).press("Enter")
    for place, text in enumerate(texts):
        if place:
            await page.keyboard.press("Tab")
        await page.keyboard.insert_text(text)


async def test_a_whole_task_is_written_without_json_and_takes_a_file_and_a_note(page, api, dataset):
    await visit(page, dataset, "?example=new")
    await field(page, "Prompt").fill('Is "4471" damaged?')
    await field(page, "Expected response").fill("Yes")
    await typed(page, "Add messages", "Be brief.\nBe kind.")
    await typed(page, "Add choices", "No")
    await button(page, "Move choice B up").click()
    await typed(page, "Add tool", "find_order")
    await button(page, "Set parameters of tool 1").click()
    await typed(page, "Add field to Parameters of tool 1", "type", "object")
    await typed(page, "Add tool call", "find_order")
    await button(page, "Set arguments of tool call 1").click()
    await typed(page, "Add field to Arguments of tool call 1", "number", "order 4471")
    await choice(page, "Type of Arguments of tool call 1: field 1").select_option("Number")
    await typed(page, "Add reference context", "Damaged goods are refunded.")
    await typed(page, "Add follow-up", "Refund it.", "Done.")
    await typed(page, "Add assertion to follow-up 1", r"refund\w*")
    await choice(page, "Kind of assertion 1 of follow-up 1").select_option("regex")
    await typed(page, "Add field to Metadata", "topic", "returns")
    await pick(page, button(page, "Attach input file"), "photo.txt", b"dented")
    await field(page, "Note for the version").fill("From ticket 12")
    await button(page, "Save").click()
    await expect(page.locator("#editor-problem")).to_contain_text("number is not a number")
    await expect(field(page, "Arguments of tool call 1: number")).to_be_focused()
    await page.keyboard.press("Control+A")
    await page.keyboard.insert_text(str(2**70 + 1))

    example = await saved(page, api, dataset, "Added as example 1")
    expected = {
        "prompt": 'Is "4471" damaged?',
        "input": [{"role": "system", "content": "Be brief.\nBe kind."}, {"role": "user", "content": example["prompt"]}],
        "choices": ["No", "Yes"],
        "expectedResponse": "B",
        "tools": [{"name": "find_order", "parameters": {"type": "object"}}],
        "expectedToolCalls": [{"name": "find_order", "arguments": {"number": 2**70 + 1}}],
        "referenceContext": ["Damaged goods are refunded."],
        "followUps": [
            {
                "prompt": "Refund it.",
                "expectedResponse": "Done.",
                "assertions": [{"evaluator": "regex", "value": r"refund\w*"}],
            }
        ],
        "metadata": {"topic": "returns"},
    }
    assert {name: example[name] for name in expected} == expected
    assert (await api.download(example, "photo.txt")).content == b"dented"
    assert data(await api.get(f"/datasets/{dataset['id']}/versions/1"))["message"] == "From ticket 12"


async def test_an_edit_deep_in_a_chat_or_in_metadata_keeps_every_other_byte(page, api, dataset):
    odd = {
        "9": 1.0,
        "2": 2**70 + 1,
        "": None,
        "__proto__": [True, -0.0, 1e300, {}, [], "a\r\nb\r"],
        "many": [*range(150)],
    }
    called = {"tool_calls": [{"id": "1", "arguments": '{"a": 1}'}], "content": None, "role": "assistant"}
    asked = {"role": "user", "content": [{"type": "text", "text": "Why?\r\nSay."}, {"type": "text", "text": ""}]}
    structured = {"7": odd, "messages": [CHAT[0], called, asked]}
    untouched = {"choices": ["x", "y", "z"], "acceptedResponses": ["C", "A"], "sandbox": {"type": "t", "config": odd}}
    before = await opened(page, api, dataset, "Why?\r\nSay.", input=structured, metadata=odd | {"n": "3"}, **untouched)

    await button(page, "Remove message 2").click()
    await page.keyboard.press("Enter")
    await button(page, "Save").click()
    await told(page, "Nothing has changed")
    await field(page, "Message 1").fill("Be kind.")
    await field(page, "Message 3, part 1").fill("Why?\nSay more.")
    await choice(page, "Type of Metadata: n").select_option("Number")
    after = await saved(page, api, dataset)

    structured["messages"][0], asked["content"][0]["text"] = CHAT[0] | {"content": "Be kind."}, "Why?\r\nSay more."
    edited = {"prompt": "Why?\r\nSay more.", "input": structured, "metadata": odd | {"n": 3}}
    assert json.dumps(after) == json.dumps(before | edited | {name: after[name] for name in ("version", "updatedAt")})


async def test_edits_outlive_back_and_an_ended_session(page, stack, api, dataset):
    page.refusals = [401]
    await opened(page, api, dataset)
    await field(page, "Prompt").fill("Typed, then left")
    await typed(page, "Add accepted response", "Added, then left")
    await page.goto("/datasets")
    await page.go_back()
    await expect(field(page, "Accepted response 1")).to_have_value("Added, then left")
    await stack.sql("update sessions set expires_at = now()")

    await button(page, "Save").click()
    await dialog(page).get_by_label("Token").fill("wrong")
    await button(page, "Continue").click()
    await expect(dialog(page).get_by_role("alert")).not_to_be_empty()
    assert await api.prompts(dataset) == ["A prompt"]
    await dialog(page).get_by_label("Token").fill(stack.token)
    await button(page, "Continue").click()
    await told(page, "Saved")

    (example,) = await api.examples(dataset)
    assert (example["prompt"], example["acceptedResponses"]) == ("Typed, then left", ["Added, then left"])
    await field(page, "Prompt").fill("Not wanted")
    await page.reload()
    await button(page, "Discard them").click()
    await expect(field(page, "Prompt")).to_have_value("Typed, then left")
    await page.reload()
    await expect(field(page, "Prompt")).to_have_value("Typed, then left")


async def test_another_persons_edit_is_never_overwritten_unseen(page, api, dataset):
    page.refusals = [409]
    example = await opened(page, api, dataset, "Hello", input=CHAT)

    async def after_their_edit(route):
        await api.edit(example, prompt="Theirs")
        await route.continue_()

    await field(page, "Message 1").fill("Be kind.")
    await page.route("**/datasets/*?example=*", after_their_edit, times=1)
    await pick(page, button(page.locator("#panel"), "Attach input file of example 1"), "notes.txt", b"text")
    await told(page, "Attached")
    await button(page, "Save").click()
    await expect(page.locator("#conflict")).to_contain_text("Theirs")
    await button(page, "Save my edits over theirs").click()
    await told(page, "Saved")

    assert [message["content"] for message in (await api.examples(dataset))[0]["input"]] == ["Be kind.", "Theirs"]
    await expect(field(page, "Message 2")).to_have_value("Theirs")


async def test_a_save_that_the_page_cannot_show_is_still_called_saved_and_happens_once(page, api, dataset):
    page.refusals = [503]
    await visit(page, dataset, "?example=new")
    await page.route("**/datasets/*?example=*", lambda route: route.fulfill(status=503))

    await field(page, "Prompt").fill("First")
    await saved(page, api, dataset, "Added as example 1. The page could not be updated")
    await field(page, "Prompt").fill("Second")
    await saved(page, api, dataset, "Saved. The page could not be updated")

    await expect(page.locator("#editor-problem")).to_be_empty()
    assert await api.prompts(dataset) == ["Second"]


async def test_details_are_saved_as_they_are_shown_and_not_over_anothers(page, api, dataset):
    page.refusals = [409]

    async def open_details():
        await button(page, "Dataset actions").click()
        await button(page, "Edit details").click()

    await visit(page, dataset)
    await open_details()
    await field(dialog(page), "Name").fill("Cancelled")
    await button(dialog(page), "Cancel").click()
    await open_details()
    await field(dialog(page), "Description").fill("Mine")
    data(await api.patch(f"/datasets/{dataset['id']}", json={"description": "Theirs"}))
    await button(dialog(page), "Save").click()
    await expect(dialog(page)).to_contain_text("changed the description to “Theirs”")
    assert (await api.refresh(dataset))["description"] == "Theirs"
    await button(dialog(page), "Save").click()
    await told(page, "Saved")

    now = await api.refresh(dataset)
    assert (now["name"], now["description"]) == (dataset["name"], "Mine")


@pytest.mark.parametrize("server", ["s3", "rabbitmq"])
async def test_an_outage_in_mid_upload_loses_neither_the_earlier_file_nor_the_edit(
    page, stack, api, dataset, example, server, monkeypatch
):
    page.refusals = [409, 503]
    server, put = getattr(stack.servers, server), ArtifactStore.put

    async def put_then_fail(*arguments):
        await put(*arguments)
        await server.kill()

    async def replace_the_file():
        await page.locator("#panel").get_by_role("button", name="notes.txt").click()
        await pick(page, button(page.locator("#panel"), "Replace"), "new.txt", b"new")
        await button(page, "Replace file").click()

    data(await api.attach(example))
    await visit(page, dataset, f"?example={example['id']}")
    await field(page, "Prompt").fill("Edited")
    try:
        with monkeypatch.context() as patched:
            patched.setattr(ArtifactStore, "put", put_then_fail)
            await replace_the_file()
            await expect(page.locator("#toasts")).to_contain_text("“new.txt” was not attached", timeout=60_000)
        await field(page, "Prompt").focus()
        assert (await saved(page, api, dataset))["prompt"] == "Edited"
    finally:
        await server.kill()
        await server.start()
        await stack.until_ready()

    assert (await api.download(example)).content == b"text"
    await replace_the_file()
    await told(page, "Attached")
    assert (await api.download(example, "new.txt")).content == b"new"
