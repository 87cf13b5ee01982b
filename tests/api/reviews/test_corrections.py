"""Making a trial's answer, or a logged reply, a reference."""

from tests.support.api_client import data, error
from tests.support.reviews import from_log, logged_call, recorded
from tests.support.runs import sums


async def accept(api, trial, **body):
    return await api.post(f"/trials/{trial['id']}/accept", json=body)


async def test_an_answer_is_accepted_once_and_never_replaces_an_edit_unseen(api):
    dataset = await api.dataset(*sums(1))
    (example,) = await api.examples(dataset)
    first, second = (await recorded(api, dataset, "A", ["Two\n"], ["II"], evaluators=["exact_match"]))["trials"]

    data(await accept(api, first))
    edited = await api.edit(example, expectedResponse="2.0", tags=["kept"])
    assert data(await accept(api, first)) == edited
    both = data(await accept(api, second))
    assert (both["expectedResponse"], both["acceptedResponses"], both["tags"]) == ("2.0", ["Two", "II"], ["kept"])

    assert "ifVersion" in error(await accept(api, first, into="expectedResponse"), 409, "VERSION_CONFLICT")
    error(await accept(api, first, into="expectedResponse", ifVersion=edited["version"]), 409, "VERSION_CONFLICT")
    replaced = data(await accept(api, first, into="expectedResponse", ifVersion=both["version"]))
    assert replaced["expectedResponse"] == "Two"

    changed = await api.edit(example, prompt="What is 3 + 3?")
    assert "another question" in error(await accept(api, second, ifVersion=changed["version"]), 409)
    await api.delete(f"/examples/{example['id']}")
    assert "deleted" in error(await accept(api, second), 409)


async def test_a_choice_is_accepted_by_its_stored_letter_and_calls_as_calls(api):
    colours = ["red", "green", "blue", "black", "white"]
    dataset = await api.dataset(
        {"prompt": "Which?", "choices": colours, "expectedResponse": "A"},
        {"prompt": "Look it up", "expectedToolCalls": [{"name": "search"}]},
    )
    calls = [{"name": "find", "arguments": {"id": 12345678901234567890}}]
    repeats = [["B", {"response": "", "toolCalls": calls}]] * 4
    run = await recorded(api, dataset, "A", *repeats, evaluators=["choice", "tool_calls"], shuffleChoices=True)
    chose = next(trial for trial in run["trials"] if trial["choices"][1:2] not in (["green"], []))
    called = run["trials"][-1]

    letter = data(await accept(api, chose, into="expectedResponse"))["expectedResponse"]
    assert colours["ABCDE".index(letter)] == chose["choices"][1]
    assert "tool calls instead" in error(await accept(api, called), 409)
    assert data(await accept(api, called, into="expectedToolCalls"))["expectedToolCalls"] == calls


async def test_what_could_not_serve_as_a_reference_is_refused(api):
    dataset = await api.dataset(
        *sums(2),
        {"prompt": "Which?", "choices": ["x", "y"], "expectedResponse": "A"},
        {"prompt": "A digit?", "expectedResponse": r"\d", "assertions": [{"evaluator": "regex"}]},
    )
    answers = [{"response": "It is", "cutOff": True}, {"error": "It crashed"}, "Neither", "1+1 (two"]
    run = await recorded(api, dataset, "A", answers)
    causes = ("cut off", "no response", "none of the example's choices", "regular expressions")
    for trial, cause in zip(run["trials"], causes, strict=True):
        assert cause in error(await accept(api, trial), 409)
    assert (await api.refresh(dataset))["version"] == dataset["version"]


async def test_logged_replies_are_listed_until_they_are_confirmed_or_corrected(api):
    dataset = await from_log(
        api,
        logged_call("Right?", "Yes\r\nit is"),
        logged_call("Wrong?", "No"),
        logged_call("Weather?", calls={"weather": {"city": "Oslo"}}),
        logged_call("Failed?", error={"message": "Overloaded"}),
    )
    blocks = [{"type": "tool_use", "name": "a", "input": {"n": 1}}, {"toolUse": {"name": "b", "input": {}}}]
    await api.add(dataset, "Blocks?", metadata={"logged_steps": [3, {"role": "assistant", "content": blocks}]})
    typed = await api.add(dataset, "Typed, with no reference")
    path = f"/datasets/{dataset['id']}/logged-replies"
    right, wrong, weather, failed, in_blocks = await api.everything(path, pageSize=2)
    assert [call["name"] for call in in_blocks["toolCalls"]] == ["a", "b"]
    assert await api.everything(path, after=3) == [failed, in_blocks]

    async def confirm(reply, **body):
        return await api.post(f"/examples/{reply['example']['id']}/confirm", json=body)

    assert data(await confirm(right))["expectedResponse"] == "Yes\r\nit is"
    error(await confirm(right, expectedResponse="Mine"), 409, "VERSION_CONFLICT")
    assert "No tool calls" in error(await confirm(wrong, toolCalls=True), 409)
    assert data(await confirm(wrong, expectedResponse="Yes"))["expectedResponse"] == "Yes"
    assert data(await confirm(weather))["expectedToolCalls"] == [{"name": "weather", "arguments": {"city": "Oslo"}}]
    assert "call failed" in error(await confirm(failed), 409)
    assert "no logged reply" in error(await confirm({"example": typed}), 409)
    assert await api.everything(path) == [failed, in_blocks]
