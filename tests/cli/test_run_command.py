"""`evalstore run` and `evalstore runs`, with the example agent of the docs."""

import asyncio
import json
import re
import signal

import pytest

from tests.support.api_client import unique
from tests.support.runs import adding, recorded, sums
from tests.support.scripted_agents import HttpStatus, in_turn, raising, replying, stalling
from tests.support.scripted_agents.example import example_agent
from tests.support.shell import HOSTILE, Shell


@pytest.fixture
def evalstore(stack, tmp_path):
    return Shell(stack, tmp_path)


async def test_a_regression_fails_the_job_until_it_is_accepted(api, evalstore, tmp_path):
    name, agent = (await api.dataset(*sums(8)))["name"], unique()
    gated = ("run", name, "--agent", agent, "--fail-on-regression")
    async with example_agent() as (url, _):
        await api.put(f"/agents/{agent}", json={"url": url})
        assert (await evalstore(*gated, "--fail-under", 1)).out == "exact_match\t1.000\t8\t0\t0\t0.628 to 1.000\t\t\n"
    async with example_agent("--mistakes", "1") as (url, _):
        await api.put(f"/agents/{agent}", json={"url": url})
        assert "exact_match regressed" in (await evalstore(*gated, code=8)).err
        (bad,) = await evalstore.json("runs", "list", name, "--alerts")
        assert "What is 8 + 8?" in (await evalstore("runs", "compare", bad["id"])).out
        await evalstore("runs", "export", bad["id"], "-o", "run.csv")
        assert ",What is 8 + 8?,16,succeeded,17,0.0," in (tmp_path / "run.csv").read_text()

        await evalstore("runs", "accept", bad["id"])
        assert (await evalstore.json(*gated))["baseline"] == bad["id"]


async def test_the_worst_slice_is_found_and_a_rerun_is_diffed_with_its_baseline(api, agents, evalstore):
    dataset = await api.dataset(*sums(2, tags=["easy"]), *sums(4, tags=["hard"])[2:])
    agent = await agents(
        in_turn(*[adding(lambda n: n != 4)] * 4, *[adding()] * 3, replying("8"), raising(HttpStatus(402)))
    )
    first = await evalstore.json("run", dataset["name"], "--agent", agent.name, "--by", "tag", "--concurrency", 1)
    assert [group["value"] for group in first["groups"]["tag"]] == ["hard", "easy"]
    assert (await evalstore("runs", "groups", first["id"], "--by", "tag")).out.startswith("hard\t2\t0.500\t")
    assert (await evalstore("runs", "trials", first["id"], "--not-passed")).out.startswith("4\tWhat is 4 + 4?")

    assert (
        "easy\t2\t1.000" in (await evalstore("runs", "rerun", first["id"], "--by", "tag", "--label", "commit=abc")).out
    )
    second, _ = await evalstore.json("runs", "list", dataset["name"], "--status", "completed")
    better = (await evalstore("runs", "diff", second["id"], "--only", "better")).out
    assert "[-No idea-]{+8+}  (exact_match 1, better)" in better
    assert f"{second['id']}\t1\tabc\t1.000" in (await evalstore("runs", "trends", dataset["name"])).out

    await evalstore("runs", "rerun", second["id"], code=8)
    unpaid, *_ = await evalstore.json("runs", "list", dataset["name"])
    assert "not measured" in (await evalstore("runs", "errors", unpaid["id"])).out
    assert "did you mean 'rouge'?" in (await evalstore("runs", "rescore", second["id"], "-e", "rogue", code=2)).err


async def test_the_trends_of_two_selections_are_told_apart(api, evalstore):
    dataset = await api.dataset(*sums(1, tags=["easy", "short"]))
    for tag in ("easy", "short") * 2:
        await recorded(api, dataset, [{"response": "2", "scores": {"first": 1}}], tag=tag)

    titles = (await evalstore("runs", "trends", dataset["name"])).err

    assert re.findall(r"only tag \W+(\w+)", titles) == ["short", "easy"]


async def test_the_regression_gate_fails_on_every_retry_when_too_little_can_be_paired(api, agents, evalstore):
    dataset, agent = await api.dataset(*sums(5)), await agents(adding())
    gated = ("run", dataset["name"], "--agent", agent.name, "--fail-on-regression")
    await evalstore(*gated)
    await evalstore(*gated, "-e", "exact_match", "-e", "rouge")

    for n, example in enumerate((await api.examples(dataset))[:3], 1):
        await api.edit(example, prompt=f"What is {n} plus {n}?")
    for _ in range(2):
        assert "Only 2 of 5 examples are unchanged" in (await evalstore(*gated, code=8)).err


async def test_a_judge_that_fails_too_often_fails_the_job(api, agents, evalstore):
    dataset, agent = await api.dataset(*sums(4)), await agents(adding())

    async def judging(request):
        return "Unsure." if "1 + 1" in request.text else "1"

    command = ("run", dataset["name"], "--agent", agent.name, "--judge", (await agents(judging)).name)
    assert "llm_judge could not score 1 of 4 trials" in (await evalstore(*command, code=8)).err
    await evalstore(*command, "--max-errors", "0.25")
    assert "another judge" in (await evalstore(*command, "--judge", "Second", code=2)).err


async def test_a_bare_floor_does_not_hold_a_choice_to_exact_match(api, agents, evalstore):
    choice = {"prompt": "Pick", "choices": ["No", "Yes"], "expectedResponse": "B"}
    dataset = await api.dataset(choice, {"prompt": "Say it", "expectedResponse": "The answer is B, I think"})
    command = (
        "run",
        dataset["name"],
        "--agent",
        (await agents(replying("The answer is B, I think"))).name,
        "--fail-under",
        1,
    )

    run = await evalstore.json(*command, "--label", "branch=trial", "--label", "model=a=b")
    assert {name: (s["mean"], s["scored"]) for name, s in run["scores"].items()} == {
        "choice": (1, 1),
        "exact_match": (1, 1),
    }
    assert run["labels"].items() >= {"branch": "trial", "model": "a=b"}.items()


@pytest.mark.parametrize(
    ("options", "code", "said"),
    [
        (["--fail-under", "0.75"], 0, ""),
        (["-e", "contains", "--fail-under", "0.8"], 8, "contains is 0.75, which is under 0.8"),
        (["-e", "contains", "--fail-under", "0.8", "--fail-under", "contains=0.5"], 0, ""),
        (["--fail-under", "valid_json=0.9"], 8, "valid_json is 0.75"),
        (["--no-expected"], 8, "Nothing was scored."),
        (["--no-expected", "-e", "valid_json", "--fail-under", "rouge=0"], 8, "Nothing was scored by rouge."),
        (["--fail-under", "80"], 2, "from 0 to 1"),
    ],
)
async def test_a_gate_fails_under_its_floor_and_when_nothing_was_scored(api, agents, evalstore, options, code, said):
    dataset, agent = await api.dataset(*sums(4), "What is 9 + 9?"), await agents(adding(lambda n: n > 1))
    selection = [] if "--no-expected" in options else ["--has-expected"]

    assert said in (await evalstore("run", dataset["name"], "--agent", agent.name, *selection, *options, code=code)).err


async def test_a_response_cannot_command_the_terminal(api, agents, evalstore):
    dataset, agent = await api.dataset(*sums(1)), await agents(replying(HOSTILE))
    run = await evalstore.json("run", dataset["name"], "--agent", agent.name)

    screen = await evalstore.on_terminal("runs", "trials", run["id"], columns=200)
    assert "evil" in screen
    assert not {"\x1b", "\x07", "\x9b", "\u202e"} & set(screen)


async def test_an_interrupt_cancels_the_run(api, agents, evalstore):
    dataset, agent = await api.dataset(*sums(1)), await agents(stalling())
    process = await evalstore.start("run", dataset["name"], "--agent", agent.name)
    await agent.until_asked()
    await asyncio.sleep(0.3)  # The agent can hear of the run before the command does.
    process.send_signal(signal.SIGINT)

    await process.communicate()
    assert process.returncode == 130
    assert [run["status"] for run in await api.everything("/runs", datasetId=dataset["id"])] == ["cancelled"]


async def test_each_rubric_is_scored_and_a_run_is_retried_and_rescored(api, agents, evalstore):
    dataset, agent = await api.dataset(*sums(2)), await agents(in_turn(raising(HttpStatus(400)), adding()))
    judge = await agents(replying("1"))
    rubrics = ["--judge", judge.name, "--rubric", "Is it brief?", "--rubric", "Is it kind?"]
    command = ["run", dataset["name"], "--agent", agent.name, "--repeats", 2, "--json", *rubrics]

    run = json.loads((await evalstore(*command, code=8)).out)
    assert {each["name"]: each["rubric"] for each in run["definitions"]} == {
        "llm_judge": "Is it brief?",
        "llm_judge_2": "Is it kind?",
    }
    assert (await evalstore("runs", "retry", run["id"])).out.count("\t1.000\t4\t0\t0\t") == 2
    digits = json.dumps({"name": "digits", "kind": "regex", "value": "[0-9]"})
    assert "digits\t1.000\t4\t" in (await evalstore("runs", "rescore", run["id"], "-e", digits)).out
    assert "needs a kind" in (await evalstore("runs", "rescore", run["id"], "-e", "bleu", code=2)).err


OWN_CODE = """
def answer(task):
    print("Thinking")
    return 2 * int(task.prompt.split()[2])

def is_small(example, output):
    return int(output.text) < 5
"""


@pytest.mark.parametrize("is_stored", [True, False], ids=["stored", "file"])
async def test_a_function_is_gated_with_its_own_scorer_and_leaves_reports_for_ci(api, evalstore, tmp_path, is_stored):
    module = unique("own").replace("-", "_")
    (tmp_path / f"{module}.py").write_text(OWN_CODE)
    (tmp_path / "sums.jsonl").write_text("\n".join(map(json.dumps, sums(4))))
    dataset = (await api.dataset(*sums(4)))["name"] if is_stored else "sums.jsonl"
    command = ["run", dataset, "--function", f"{module}:answer", "-e", "number", "-e", f"{module}:is_small"]
    reports = ["--summary", "out/summary.md", "--junit", "out/junit.xml"]

    run = json.loads((await evalstore(*command, *reports, "--fail-under", "is_small=0.9", "--json", code=8)).out)
    assert {name: score["mean"] for name, score in run["scores"].items()} == {"number": 1, "is_small": 0.5}
    assert (tmp_path / "out/summary.md").read_text().startswith("### Failed: answer on ")
    assert 'message="is_small is 0.5, which is under 0.9."' in (tmp_path / "out/junit.xml").read_text()
    await evalstore(*command, "--fail-under", 0.5)
    assert "cannot be imported" in (await evalstore("run", dataset, "--function", f"{module}:absent", code=2)).err
