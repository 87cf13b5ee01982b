"""`evaluate` with no server."""

import asyncio
import io
import threading
from contextlib import redirect_stdout
from xml.etree import ElementTree

import numpy as np
import pytest

from evalstore import Dataset, Example, Judge, NotMeasured, Output, Score, evaluate
from evalstore.dataset import Origin
from evalstore.errors import Invalid
from evalstore.models.artifacts import Artifact

SUMS = Dataset([Example(prompt=f"{n}+{n}", expected_response=str(2 * n)) for n in range(1, 5)], name="sums")


def solve(task):
    return f"It is {sum(map(int, task.prompt.split('+')))}."


async def solve_later(task):
    await asyncio.sleep(0)
    return solve(task)


def is_short(example, output):
    return len(output.text) < 80


@pytest.mark.parametrize("agent", [solve, solve_later, lambda task: solve_later(task)])
async def test_any_function_is_scored_even_inside_a_running_loop(agent, capsys):
    run = evaluate(SUMS, agent, ["number", "exact_match", is_short], repeats=2)

    assert {name: score.mean for name, score in run.scores.items()} == {"number": 1, "exact_match": 0, "is_short": 1}
    assert (run.total, run.scores["number"].pass_hat_k, run.id) == (8, 1, None)
    assert "#1 1+1\n     response  It is 2.\n     expected  2\n" in capsys.readouterr().out
    frame = run.to_pandas()
    assert (list(frame["repeat"][:3]), frame["number"].mean(), frame["response"][2]) == ([1, 2, 1], 1, "It is 4.")
    run.require(fail_under={"number": 1})
    with pytest.raises(AssertionError, match=r"^exact_match is 0, which is under 0\.5\.\n"):
        run.require(fail_under=0.5)
    with pytest.raises(AssertionError, match="no earlier run"):
        run.require(fail_on_regression=True)


def test_a_task_has_its_file_history_and_each_follow_up_in_turn_and_no_reference():
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "One?"}]
    file = Artifact(
        filename="notes.txt", mime_type="text/plain", size=6, content_hash="0" * 64, version=0, description=None
    )
    later = [{"prompt": "Two?", "expectedResponse": "SECRET 2"}]
    fields = {"expected_response": "SECRET", "metadata": {"a": "SECRET"}, "follow_ups": later, "input_artifact": file}
    example = Example(prompt="One?", input=chat, context="Count.", **fields)
    dataset = Dataset([example], origin=Origin(None, None, True, lambda example, role: b"A note"))
    tasks, scored = [], []

    def agent(task):
        tasks.append(task)
        return Output(
            "<think>Hm.</think>Yes", tool_calls=[{"name": "count"}], usage={"input_tokens": 3, "output_tokens": 1}
        )

    def noting(example, output):
        scored.append((example.expected_response, output.text))
        return Score(len(scored) - 1, "Noted")

    run = evaluate(dataset, agent, [noting])
    first, second = tasks
    assert (first.prompt, first.history, first.file.text, first.follow_ups) == ("One?", chat[:1], "A note", [])
    assert [message["content"] for message in second.messages] == [
        "Be brief.",
        "One?\n\nContext:\nCount.",
        "Yes",
        "The call was received. Its result is not available.",
        "Two?",
    ]
    (call,), result = second.history[2]["tool_calls"], second.history[3]
    assert call["function"] == {"name": "count", "arguments": "{}"}
    assert (result["role"], result["tool_call_id"]) == ("tool", call["id"])
    assert "SECRET" not in repr(tasks)
    assert (scored, run.scores["noting"].mean) == ([("SECRET", "Yes"), ("SECRET 2", "Yes")], 0.5)
    (trial,) = run.trials()
    assert (trial.usage.input_tokens, trial.tool_calls[0].name, len(trial.transcript)) == (6, "count", 5)


def test_an_agents_fault_fails_its_trial_and_a_scorers_leaves_only_its_score_unmeasured():
    released = threading.Event()

    def agent(task):
        match task.prompt[0]:
            case "1":
                return 1 / 0
            case "2":
                return released.wait()
            case "3":
                raise NotMeasured("The provider is down.")
        return "8"

    def broken(example, output):
        raise KeyError("gone")

    async def slow(example, output):
        await asyncio.Event().wait()

    scorers = [broken, slow, lambda example, output: 5]
    run = evaluate(SUMS, agent, ["number", *scorers], timeout=0.3)
    released.set()

    raised, overran, unmeasured, answered = run.trials()
    assert raised.error.message.startswith("ZeroDivisionError: division by zero\n  File")
    assert ("return 1 / 0" in raised.error.message, "runner.py" in raised.error.message) == (True, False)
    assert (overran.error.code, set(overran.scores.values()), unmeasured.measured) == ("AGENT_TIMEOUT", {0}, False)
    assert {name: error.code for name, error in answered.score_errors.items()} == {
        "broken": "EVALUATOR_FAILED",
        "slow": "EVALUATOR_TIMEOUT",
        "lambda": "EVALUATOR_INVALID_SCORE",
    }
    assert run.scores["number"].mean == pytest.approx(1 / 3)
    with pytest.raises(AssertionError, match="1 of 4 trials were not measured"):
        run.require()


@pytest.mark.parametrize(
    ("returned", "mean", "errors"),
    [(np.True_, 1, 0), (np.float32(0.5), 0.5, 0), (None, None, 0), (float("nan"), None, 1), ("1", None, 1)],
)
def test_only_a_number_from_zero_to_one_is_a_score(returned, mean, errors):
    score = evaluate(SUMS[:1], solve, [lambda example, output: returned]).scores["lambda"]

    assert (score.mean, score.errors) == (mean, errors)


def test_a_judge_is_a_function_and_the_default_evaluators_follow_from_the_examples():
    prompts = []
    judge = Judge(lambda prompt: prompts.append(prompt) or '{"reason": "Right", "score": 1}', name="correctness")
    question = Example(prompt="Red?", choices=["Blood", "Sky", "Grass"], expected_response="A")

    (trial,) = evaluate(SUMS[:1], solve, [judge]).trials()
    assert (trial.scores, trial.score_reasons) == ({"correctness": 1}, {"correctness": "Right"})
    assert "same answer as the references" in prompts[0]
    run = evaluate([question, SUMS[0]], lambda task: "Blood" if task.choices else "2", repeats=6, shuffle_choices=True)
    assert {name: (score.mean, score.scored) for name, score in run.scores.items()} == {
        "choice": (1, 6),
        "exact_match": (1, 6),
    }
    with pytest.raises(Invalid, match="pass Judge"):
        evaluate(SUMS, solve, ["correctness"])
    with pytest.raises(ValueError, match=r"^'exact-mach' is not an evaluator \(did you mean 'exact_match'\?\)\.$"):
        evaluate(SUMS, solve, ["exact-mach"])


def test_reports_keep_an_agents_text_as_text():
    run = evaluate(SUMS[:1], lambda task: "<img src=x> | [a](http://b) @team \x1b[9J ]]>", ["number", is_short])
    with pytest.raises(AssertionError):
        run.require(fail_under={"number": 1})

    assert "\\<img src\\=x\\> \\| \\[a\\]\\(http\\:\u2060//b\\) \\@\u2060team" in run.to_markdown()
    assert "\x1b" not in run.to_markdown() + str(run)
    cases = ElementTree.fromstring(run.to_junit()).iter("testcase")
    assert {case.get("name"): len(case) for case in cases} == {"number": 1, "is_short": 0, "the run": 0}


def test_sync_calls_overlap_and_an_agents_own_timeout_or_cancellation_is_its_failure():
    meeting = threading.Barrier(len(SUMS))
    assert evaluate(SUMS, lambda task: meeting.wait(10), ["valid_json"]).scores["valid_json"].mean == 1

    async def impatient(task):
        waited_for = asyncio.Future()
        if task.prompt == "1+1":
            waited_for.cancel()
        async with asyncio.timeout(0):
            await waited_for

    assert [trial.error.code for trial in evaluate(SUMS[:2], impatient).trials()] == ["AGENT_FAILED"] * 2


def test_a_notebook_gets_a_bar_that_needs_no_widgets_and_is_wiped_at_the_end():
    screen = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    with redirect_stdout(screen):
        evaluate(Dataset([Example(prompt="Why?")] * 3), lambda task: "No", ["valid_json"], summary=False)

    _, first, *_, last, rest = screen.getvalue().split("\r")
    assert (first[:10], first[-3:], last.strip(), rest) == ("Evaluating", "0/3", "", "")
