"""What a worker reports of a trial: the agent answered, the agent failed, or nothing was measured."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web

from evalstore.evaluation.output import split_reasoning
from evalstore_worker.agents import calls
from evalstore_worker.trials.api import TrialApi
from tests.support.api_client import data
from tests.support.runs import run_to_end
from tests.support.scripted_agents import HttpStatus, TaskState, in_turn, raising, replying, stalling
from tests.support.scripted_agents.openai_server import http_server

PARIS = {"prompt": "Capital?", "expectedResponse": "Paris"}
VERDICT = replying({"reason": "Fine.", "score": 1})
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256))


@pytest.fixture
def result_of(api, agents, monkeypatch):
    """Runs one example, and gives the first result that the worker submitted."""
    submitted, send = [], TrialApi.report

    async def recording(self, run_id, report):
        if report.result:
            submitted.append(SimpleNamespace(**dict(report), **dict(report.result)))
        return await send(self, run_id, report)

    monkeypatch.setattr(TrialApi, "report", recording)
    monkeypatch.setattr(calls, "_FIRST_PAUSE", 0.001)

    async def result_of(agent, example=PARIS, **options):
        await run_to_end(api, await api.dataset(example), agent, **{"evaluators": ["exact_match"]} | options)
        return submitted[0]

    return result_of


def answering(status, body, headers=None):
    return raising(HttpStatus(status, headers, json.dumps(body)))


def completing(finish_reason="stop", **message):
    usage = {"prompt_tokens": 7, "completion_tokens": 3}
    return answering(200, {"choices": [{"message": message, "finish_reason": finish_reason}], "usage": usage})


def material_of(request):
    text = request.text if isinstance(request.text, str) else request.text[0]["text"]
    return json.loads(text.rpartition("\n")[2])


@pytest.mark.parametrize("protocol", ["a2a 1.0", "mesh", "openai"])
async def test_the_answer_is_scored_without_its_reasoning(agents, result_of, protocol):
    result = await result_of(await agents(replying("<think>Lyon?</think>\n\nParis"), protocol))

    assert (result.response, result.reasoning, result.scores) == ("Paris", "Lyon?", {"exact_match": 1})


@pytest.mark.parametrize(
    ("text", "answer", "reasoning"),
    [
        ("Lyon?\n</think>\nParis", "Paris", "Lyon?"),
        ("<think>Paris, or", "", "Paris, or"),
        ("<think>A</think>One\n<thinking>B</thinking>Two", "One\nTwo", "A\n\nB"),
        ("<think></think> Paris", "Paris", ""),
        *[
            (mention, mention, "")
            for mention in (
                " Write <think>this</think> first. ",
                "Close it with `</think>`.",
                "```\n<think>A</think>\n```",
                '{"text": "a</think>b"}',
            )
        ],
    ],
)
def test_reasoning_is_told_from_a_mention_of_its_tags(text, answer, reasoning):
    assert split_reasoning(text) == (answer, reasoning)


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
async def test_a_reply_that_is_cut_off_is_scored_and_tokens_add_up_over_turns(agents, result_of, field):
    script = in_turn(completing(content="Paris"), completing("length", content=None, **{field: "Rome"}))
    talk = PARIS | {"followUps": [{"prompt": "Of Italy?", "expectedResponse": "Rome"}]}

    result = await result_of(await agents(script), talk)
    assert (result.error, result.cut_off, result.reasoning, result.scores) == (None, True, "Rome", {"exact_match": 0.5})
    assert dict(result.usage) == {"input_tokens": 14, "output_tokens": 6}


@pytest.mark.parametrize(
    ("script", "protocol"),
    [
        (completing(content=None, refusal="No."), "openai"),
        (completing("content_filter", content="No."), "openai"),
        (answering(400, {"error": {"code": "content_filter", "message": "No."}}), "openai"),
        (answering(403, {"error": {"code": 403, "message": "No.", "metadata": {"reasons": ["violence"]}}}), "openai"),
        (raising(TaskState("rejected", "No.")), "a2a 1.0"),
        (raising(TaskState("rejected", "No.")), "mesh"),
    ],
)
async def test_a_refusal_is_an_answer_that_reaches_the_judge(agents, result_of, script, protocol):
    agent, judge = await agents(script, protocol), await agents(VERDICT)

    result = await result_of(agent, evaluators=["llm_judge"], judgeAgent=judge.name)
    assert (result.error, result.refused, result.scores, len(agent.requests)) == (None, True, {"llm_judge": 1}, 1)
    assert material_of(judge.requests[0]).items() >= {"response": "No.", "refused": True}.items()


@pytest.mark.parametrize("protocol", ["a2a 0.3", "mesh"])
async def test_a_question_back_is_an_answer_and_its_task_is_closed(agents, result_of, protocol):
    agent = await agents(raising(TaskState("input-required", "Of what?")), protocol)

    result = await result_of(agent, PARIS | {"expectedResponse": "Of what?"})
    assert (result.error, result.scores) == (None, {"exact_match": 1})
    await agent.until_cancelled()


@pytest.mark.parametrize(
    ("script", "protocol", "code"),
    [
        (raising(TaskState("failed")), "a2a 1.0", "AGENT_FAILED"),
        (raising(HttpStatus(500)), "mesh", "AGENT_FAILED"),
        (raising(HttpStatus(500)), "openai", "AGENT_FAILED"),
        (stalling(), "openai", "AGENT_TIMEOUT"),
    ],
)
async def test_an_agent_that_fails_scores_zero(agents, result_of, script, protocol, code):
    result = await result_of(await agents(script, protocol), timeout=0.8)

    assert (result.measured, result.error.code, result.scores) == (True, code, {"exact_match": 0})


@pytest.mark.parametrize(
    ("script", "protocol", "is_setup", "requests"),
    [
        (raising(HttpStatus(401)), "a2a 1.0", True, 1),
        (raising(TaskState("auth-required")), "mesh", True, 1),
        (raising(HttpStatus(402)), "openai", True, 1),
        (answering(429, {"error": {"code": "insufficient_quota"}}), "openai", True, 1),
        (answering(404, {"error": {"code": "model_not_found"}}), "openai", True, 1),
        (answering(200, "Welcome!"), "openai", True, 1),
        (answering(400, {"error": {"code": "context_length_exceeded"}}), "openai", False, 1),
        (raising(HttpStatus(502)), "a2a 0.3", False, 5),
        (answering(200, {"error": {"code": 502}}), "openai", False, 5),
        (answering(200, {"error": {"code": 500}}), "openai", False, 5),
        (completing("error", content="Par"), "openai", False, 5),
    ],
)
async def test_a_fault_that_is_not_the_agents_gives_no_score(agents, result_of, script, protocol, is_setup, requests):
    agent = await agents(script, protocol)

    result = await result_of(agent)
    assert (result.measured, result.scores, result.error.code) == (False, {}, "AGENT_UNREACHABLE")
    assert (result.setup_fault, len(agent.requests)) == (is_setup, requests)


@pytest.mark.parametrize("protocol", ["a2a 1.0", "openai"])
@pytest.mark.parametrize(("headers", "times", "pause"), [({"retry-after-ms": "150"}, 1, 0.15), ({}, 5, 0.2)])
async def test_a_throttled_trial_is_handed_back_and_sent_again(
    agents, result_of, monkeypatch, protocol, headers, times, pause
):
    monkeypatch.setattr(calls, "_DEFERRAL_SECONDS", 0.2)
    agent = await agents(in_turn(*[raising(HttpStatus(429, headers))] * times, replying("Paris")), protocol)

    result = await result_of(agent)
    assert (result.retry_after, result.measured, result.scores, len(agent.requests)) == (pause, False, {}, times + 1)


async def test_an_agent_is_not_blamed_for_time_that_went_to_throttling(agents, result_of):
    script = in_turn(replying("Paris"), raising(HttpStatus(429, {"retry-after-ms": "400"})), stalling())

    result = await result_of(await agents(script), PARIS | {"followUps": [{"prompt": "Sure?"}]}, timeout=1)
    assert (result.measured, result.scores, result.error.code) == (False, {}, "AGENT_THROTTLED")


@pytest.mark.parametrize("stalls", [False, True])
async def test_an_agent_whose_card_cannot_be_had_is_not_measured(agents, result_of, stalls):
    async def card(_):
        await asyncio.sleep(60 * stalls)
        return web.Response(status=500)

    async with http_server(web.get("/{path:.*}", card)) as url:
        result = await result_of(await agents(replying("Paris"), "a2a 1.0", url=url), timeout=0.5)

    assert (result.measured, result.error.code) == (False, "AGENT_UNREACHABLE")


async def judged(api, agents, judge, content, name):
    dataset = await api.dataset(PARIS)
    data(await api.attach((await api.examples(dataset))[0], content, name))
    agent = await agents(replying("Paris"), "a2a 1.0")
    run = await run_to_end(api, dataset, agent, evaluators=["llm_judge"], judgeAgent=judge.name)
    assert run["scores"]["llm_judge"]["mean"] == 1
    return material_of(judge.requests[-1])


@pytest.mark.parametrize("length", [10, 100_001])
async def test_the_judge_reads_a_text_file_and_is_told_where_it_is_cut(api, agents, length):
    material = await judged(api, agents, await agents(VERDICT, "a2a 1.0"), b"x" * length, "notes.txt")

    assert material["input_file"]["content"] == "x" * min(length, 100_000)
    assert ("not_shown" in material) == (length > 100_000)


async def test_the_judge_gets_an_image(api, agents):
    judge = await agents(VERDICT)

    assert "not_shown" not in await judged(api, agents, judge, PNG, "map.png")
    assert judge.requests[0].text[1]["image_url"]["url"].startswith("data:image/png;base64,iVBOR")


@pytest.mark.parametrize(("content", "name"), [(PNG, "map.png"), (b"%PDF-1.7\n\0\xff", "map.pdf")])
async def test_a_judge_that_cannot_take_the_file_is_told_so(api, agents, content, name):
    async def text_only(request):
        if not isinstance(request.text, str):
            raise HttpStatus(400)
        return await VERDICT(request)

    material = await judged(api, agents, await agents(text_only), content, name)
    assert material["input_file"]["filename"] == name
    assert material["not_shown"] == ["The input file, which the agent was given."]


async def test_headers_and_parameters_are_sent_and_a_secret_never_comes_back(api, agents, result_of, monkeypatch):
    async def echo(request):
        return request.headers["api-key"]

    monkeypatch.setenv("EVAL_AGENT_KEY_AZURE", "marker/0123456789")
    headers = {"api-key": "EVAL_AGENT_KEY_AZURE", "Authorization": "Token ${EVAL_AGENT_KEY_AZURE}", "X-Title": "Evals"}
    agent = await agents(echo, headers=headers, parameters={"temperature": 0.2, "tool_choice": "auto"})

    assert (await result_of(agent)).response == "[key]"
    (request,) = agent.requests
    sent = [request.headers[name.lower()] for name in headers]
    assert sent == ["marker/0123456789", "Token marker/0123456789", "Evals"]
    assert (request.json["temperature"], "tool_choice" in request.json) == (0.2, False)
    assert data(await api.get(f"/agents/{agent.name}"))["headers"] == headers


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"headers": {"api-key": "marker"}}, "must not hold a secret"),
        ({"headers": {"Authorization": "Bearer marker"}}, "must not hold a secret"),
        ({"headers": {"Host": "marker"}}, "set by the worker"),
        ({"headers": {"A": "marker\r\nB: c"}}, "one line"),
        ({"headers": {"A: marker": ""}}, "name may have only"),
        ({"parameters": {"stream": True}}, "must not hold stream"),
        ({"parameters": {"seed": 1}, "protocol": "a2a"}, "only an openai agent"),
    ],
)
async def test_a_header_or_parameter_that_cannot_work_is_refused_without_its_value(api, fields, cause):
    response = await api.put(
        "/agents/Bad", json={"protocol": "openai", "model": "m", "url": "http://127.0.0.1"} | fields
    )

    assert (response.status_code, cause in response.text, "marker" in response.text) == (422, True, False)
