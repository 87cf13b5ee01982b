"""Reviewing, confirming logged replies and reading a dataset's health, from the command line."""

import pytest

from tests.support.reviews import from_log, judged, logged_call, recorded
from tests.support.runs import sums
from tests.support.shell import HOSTILE, Shell


@pytest.fixture
def evalstore(stack, tmp_path):
    return Shell(stack, tmp_path)


async def test_a_person_reviews_on_a_terminal_and_accepts_what_the_judge_failed(api, evalstore):
    dataset = await api.dataset({"prompt": HOSTILE, "expectedResponse": "One"})
    run = await judged(api, dataset, [0])

    screen = await evalstore.on_terminal("reviews", "start", run["id"], typed="p\nIt is the same\na\n")
    blind, _, revealed = screen.partition("Note:")
    assert ("Answer 1" in blind, "reason 1" in blind, "reason 1" in revealed, "\x1b" in screen) == (
        True,
        False,
        True,
        False,
    )
    assert "failed 1 of the 1 that people passed" in revealed
    assert (await api.examples(dataset))[0]["acceptedResponses"] == ["Answer 1"]

    await evalstore("reviews", "add", run["trials"][0]["id"], "judge", "0.25")
    (agreement,) = await evalstore.json("reviews", "agreement", run["id"])
    assert (agreement["bothFail"], agreement["revised"]) == (1, 1)


async def test_logged_replies_are_confirmed_or_corrected_one_by_one(api, evalstore):
    dataset = await from_log(api, *(logged_call(f"Question {n}", f"Reply {n}") for n in range(3)))
    await evalstore.on_terminal("reviews", "confirm", dataset["name"], typed="c\ns\nw\nMine\n")
    assert [example["expectedResponse"] for example in await api.examples(dataset)] == ["Reply 0", None, "Mine"]


async def test_the_command_that_health_prints_fixes_its_finding(api, evalstore):
    dataset = await api.dataset(*sums(1, expectedResponse="3"))
    for agent in "AB":
        await recorded(api, dataset, agent, ["2"])

    said = await evalstore("health", dataset["name"])
    assert "Example 1: suspect reference" in said.out
    await evalstore(*said.out.partition("are right: evalstore ")[2].split())
    assert await evalstore.json("health", dataset["name"]) == []
    assert (await evalstore("health", dataset["name"], "1")).out.count("before a change") == 2
