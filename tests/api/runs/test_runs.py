"""A run as a job: its results, its bounds, and what it outlasts."""

import asyncio
import csv
import io
import json
import re
import sys
from contextlib import AsyncExitStack

import aio_pika
import pytest

from evalstore_runtime.amqp.work import declare_work_queue
from evalstore_runtime.messages.trials import RunSlot
from evalstore_worker.app import running
from evalstore_worker.settings import WorkerSettings
from tests.support.api_client import data, error, eventually, unique
from tests.support.runs import PROTOCOLS, adding, counts_of, finished, post_run, run_to_end, start, sums, trials_of
from tests.support.scripted_agents import HttpStatus, TaskState, drafting, in_turn, raising, replying, stalling


def held_by(gate, script=None):
    async def held(request):
        await gate.wait()
        return await (script or adding())(request)

    return held


def another_worker(stack, **settings):
    return running(WorkerSettings(amqp_url=stack.settings["amqp_url"], port=0, **settings))


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_each_example_has_a_trial_in_a_fresh_conversation(api, mesh, agents, protocol):
    dataset, agent = await api.dataset(*sums(4)), await agents(adding(lambda n: n != 3), protocol)

    run = await finished(api, await start(api, dataset, agent))
    assert (run["status"], run["total"], run["succeeded"], run["version"]) == ("completed", 4, 4, 1)
    assert run["evaluators"] == ["exact_match"]
    assert counts_of(run) == {"mean": 0.75, "scored": 4, "skipped": 0, "errors": 0}
    trials = await trials_of(api, run, pageSize=3)
    assert [trial["exampleId"] for trial in trials] == [example["id"] for example in await api.examples(dataset)]
    assert [(t["response"], t["scores"]["exact_match"]) for t in trials] == [
        ("2", 1),
        ("4", 1),
        ("No idea", 0),
        ("8", 1),
    ]
    assert all(t["status"] == "succeeded" and t["error"] is None and t["latencyMs"] > 0 for t in trials)
    assert sorted(request.text for request in agent.requests) == [example["prompt"] for example in sums(4)]
    contexts = re.findall(rb'"contextId": ?"([^"]+)"', b"".join(request.raw for request in agent.requests))
    assert len(set(contexts)) == len(contexts) == (4 if protocol in ("mesh", "sam") else 0)
    (event,) = await mesh.events_about(run["id"], 1)
    assert (event["type"], event["data"]["scores"]) == ("evalstore.run.finished", run["scores"])


async def test_a_run_keeps_to_its_version_and_selection(api, agents):
    gate = asyncio.Event()
    dataset = await api.dataset(*sums(3, tags=["kept"]), {"prompt": "What is 9 + 9?"})
    await api.release(dataset, "v1")
    _, second, third, _ = await api.examples(dataset)
    await api.add(dataset, "What is 7 + 7?", tags=["kept"])
    run = await start(api, dataset, await agents(held_by(gate)), version="v1", tag="kept", concurrency=1)
    await api.edit(second, prompt="What is 50 + 50?")
    await api.delete(f"/examples/{third['id']}")
    gate.set()

    run = await finished(api, run)
    assert (run["version"], run["selection"], run["scores"]["exact_match"]["mean"]) == (1, {"tag": ["kept"]}, 1)
    assert [trial["prompt"] for trial in await trials_of(api, run)] == [example["prompt"] for example in sums(3)]


async def test_only_a_window_of_trials_is_out_and_progress_shows(stack, api, agents):
    gate = asyncio.Event()
    agent = await agents(in_turn(adding(), adding(), held_by(gate)))
    run = await start(api, await api.dataset(*sums(60)), agent, concurrency=3)
    await agent.until_asked(5)
    await asyncio.sleep(0.2)

    progress = data(await api.get(f"/runs/{run['id']}"))
    assert (progress["status"], progress["succeeded"], progress["total"], len(agent.requests)) == ("running", 2, 60, 5)
    opened = await stack.sql("select sequence_number from run_slots where run_id = $1 order by 1", run["id"])
    assert [slot["sequence_number"] for slot in opened] == [3, 4, 5]
    gate.set()
    assert (await finished(api, run))["succeeded"] == len(agent.requests) == 60


async def test_a_failure_of_the_agent_counts_as_zero_and_no_reference_as_nothing(api, agents):
    dataset = await api.dataset(*sums(3), "No reference")
    agent = await agents(in_turn(adding(), stalling(), raising(TaskState("failed", "Out of cheese"))), "a2a 1.0")

    run = await run_to_end(api, dataset, agent, concurrency=1, timeout=0.5, evaluators=["contains", "valid_json"])
    assert (run["status"], run["succeeded"], run["failed"]) == ("completedWithWarnings", 1, 3)
    assert {name: counts_of(run, name) for name in run["scores"]} == {
        "contains": {"mean": pytest.approx(1 / 3), "scored": 3, "skipped": 1, "errors": 0},
        "valid_json": {"mean": 0.25, "scored": 4, "skipped": 0, "errors": 0},
    }
    slow, refused, unreferenced = await trials_of(api, run, status="failed", pageSize=2)
    assert (slow["error"]["code"], slow["scores"], slow["response"]) == (
        "AGENT_TIMEOUT",
        {"contains": 0, "valid_json": 0},
        None,
    )
    assert "Out of cheese" in refused["error"]["message"]
    assert unreferenced["scores"] == {"contains": None, "valid_json": 0}
    assert await trials_of(api, run, exampleId=slow["exampleId"]) == [slow]


async def test_our_own_fault_is_counted_apart_and_not_against_the_agent(api, agents):
    run = await run_to_end(api, await api.dataset(*sums(1)), await agents(adding(), keyEnv="EVAL_AGENT_KEY_UNSET"))

    assert counts_of(run) == {"mean": None, "scored": 0, "skipped": 0, "errors": 1}
    assert (await trials_of(api, run))[0]["error"]["code"] == "WORKER_NOT_SET_UP"


async def test_heuristics_take_the_expected_response_else_the_file_and_the_judge_gets_both(api, agents):
    dataset = await api.dataset(
        {"prompt": "Both", "expectedResponse": "typed"},
        "File alone",
        {"prompt": "Accepted", "expectedResponse": "typed", "acceptedResponses": ["other", "filed"]},
        "Neither",
    )
    for example in (await api.examples(dataset))[:2]:
        data(await api.attach(example, "filed\r\n".encode("utf-16"), role="expectedArtifact"))
    judge = await agents(replying({"reason": "Near enough.", "score": 0.7}), "a2a 1.0")
    asked = {"evaluators": ["exact_match", "llm_judge"], "judgeAgent": judge.name, "rubric": "Be strict."}

    run = await run_to_end(api, dataset, await agents(replying("filed")), concurrency=1, **asked)
    trials = await trials_of(api, run)
    assert [trial["scores"]["exact_match"] for trial in trials] == [0, 1, 1, None]
    assert {(trial["scores"]["llm_judge"], trial["judgeReason"]) for trial in trials} == {(0.7, "Near enough.")}
    assert (run["status"], run["scores"]["llm_judge"]["mean"]) == ("completed", 0.7)
    instructions, _, material = judge.requests[0].text.rpartition("\n")
    assert "Be strict." in instructions
    assert json.loads(material) == {
        "task": "Both",
        "expected_response": "typed",
        "expected_file": "filed\r\n",
        "response": "filed",
    }


async def test_an_unusable_verdict_is_an_error_and_a_failed_agent_is_not_judged(api, agents):
    judge = await agents(in_turn(replying("Looks fine to me."), raising(HttpStatus(401)), replying('{"score": 1}')))
    agent = await agents(in_turn(adding(), adding(), adding(), raising(TaskState("failed"))), "a2a 1.0")
    asked = {"evaluators": ["llm_judge"], "judgeAgent": judge.name, "concurrency": 1}

    run = await run_to_end(api, await api.dataset(*sums(4)), agent, **asked)
    assert counts_of(run, "llm_judge") == {"mean": 0.5, "scored": 2, "skipped": 0, "errors": 2}
    vague, locked_out, *_ = await trials_of(api, run)
    assert (vague["status"], vague["scores"], len(judge.requests)) == ("succeeded", {"llm_judge": None}, 3)
    codes = [trial["scoreErrors"]["llm_judge"]["code"] for trial in (vague, locked_out)]
    assert codes == ["JUDGE_INVALID_RESPONSE", "JUDGE_UNREACHABLE"]


async def test_huge_and_unstorable_texts_are_scored_whole_and_kept_in_part(api, agents):
    long = "words and words " * 400_000
    dataset = await api.dataset(
        {"prompt": long, "expectedResponse": "THE END"},
        {"prompt": long + "?", "expectedResponse": "THE END"},
        {"prompt": long + "!", "expectedResponse": "THE END"},
    )
    await api.add(dataset, "\x01" * 3_000_000)
    agent = await agents(replying("\0\ud800" + long * 3 + "The end."))

    run = await run_to_end(api, dataset, agent, evaluators=["contains", "levenshtein"])
    *answered, too_large = await trials_of(api, run)
    for trial in answered:
        assert (trial["response"], trial["responseTruncated"]) == (("\ufffd\ufffd" + long)[:1_000_000], True)
        assert trial["scores"] == {"contains": 1, "levenshtein": pytest.approx(0, abs=1e-5)}
    assert (len(answered), too_large["error"]["code"]) == (3, "TOO_LARGE")


async def test_results_export_with_no_text_that_a_spreadsheet_would_run(api, agents):
    dataset = await api.dataset({"prompt": "@me", "expectedResponse": "x", "key": "k"}, 'Two,\n"lines"')
    run = await run_to_end(api, dataset, await agents(replying("=1+1")), evaluators=["rouge", "exact_match"])
    path = f"/runs/{run['id']}/trials/export"

    first, second = csv.DictReader(io.StringIO((await api.get(path)).text))
    assert first.items() >= {"key": "k", "prompt": "'@me", "response": "'=1+1", "exact_match": "0.0"}.items()
    assert (second["prompt"], second["rouge"], "contains" in second) == ('Two,\n"lines"', "", False)
    assert ",=1+1," in (await api.get(path, params={"escape": False})).text
    first, second = map(json.loads, (await api.get(path, params={"format": "jsonl"})).text.splitlines())
    assert (first["response"], first["exact_match"], second["exact_match"]) == ("=1+1", 0, None)


@pytest.mark.parametrize("protocol", ["a2a 1.0", "mesh", "openai"])
async def test_cancelling_stops_the_agent_and_keeps_what_has_ended(api, agents, protocol):
    agent = await agents(in_turn(adding(), stalling()), protocol)
    run = await start(api, await api.dataset(*sums(9)), agent, concurrency=2)
    await agent.until_asked(3)

    cancelled = data(await api.post(f"/runs/{run['id']}/cancel"))
    await agent.until_cancelled(2)
    assert (cancelled["status"], cancelled["succeeded"], len(agent.requests)) == ("cancelled", 1, 3)
    assert await finished(api, run) == cancelled


async def test_a_dataset_with_runs_is_deleted_only_by_force_and_takes_them_along(stack, api, mesh, agents):
    dataset, agent = await api.dataset(*sums(2)), await agents(in_turn(adding(), stalling()))
    run = await start(api, dataset, agent, concurrency=1)
    await agent.until_asked(2)

    assert "has runs" in error(await api.delete(f"/datasets/{dataset['id']}"), 409)
    assert (await api.delete(f"/datasets/{dataset['id']}?force=true")).status_code == 204
    await agent.until_cancelled()
    error(await api.get(f"/runs/{run['id']}"), 404)
    assert not await stack.sql("select from trials where run_id = $1", run["id"])
    assert (await mesh.events_about(run["id"], 1))[0]["data"]["status"] == "cancelled"


async def test_a_purge_erases_the_example_from_runs_past_and_present(stack, api, agents):
    dataset = await api.dataset(*sums(4))
    ended, open_, waiting, kept = await api.examples(dataset)
    past = await run_to_end(api, dataset, await agents(adding(lambda n: n == 4)))
    agent = await agents(in_turn(adding(), stalling(), adding()))
    present = await start(api, dataset, agent, concurrency=1)
    await agent.until_asked(2)

    for example in (ended, waiting, open_):
        assert (await api.delete(f"/examples/{example['id']}?purge=true")).status_code == 200
    for run in (await finished(api, past), await finished(api, present)):
        assert (run["status"], run["total"], run["scores"]["exact_match"]["mean"]) == ("completed", 1, 1)
        assert [trial["exampleId"] for trial in await trials_of(api, run)] == [kept["id"]]
    assert not await stack.sql("select from trials where example_id = $1", ended["id"])


@pytest.mark.parametrize("process", ["worker", "api"])
async def test_a_process_that_restarts_mid_run_doubles_and_loses_nothing(custom_stack, agents, process):
    gate = asyncio.Event()
    async with custom_stack() as stack:
        agent = await agents(in_turn(*[adding()] * 5, held_by(gate)), api=stack.api)
        run = await start(stack.api, await stack.api.dataset(*sums(30)), agent, concurrency=4)
        await agent.until_asked(9)
        async with stack.without(process):
            gate.set()
            await asyncio.sleep(0.3)

        run = await finished(stack.api, run)
        assert (run["status"], run["succeeded"], run["scores"]["exact_match"]["scored"]) == ("completed", 30, 30)
        assert [trial["sequenceNumber"] for trial in await trials_of(stack.api, run)] == list(range(1, 31))
        assert len(agent.requests) == (34 if process == "worker" else 30)


async def test_a_worker_that_is_killed_doubles_and_loses_nothing(custom_stack, agents):
    gate = asyncio.Event()
    async with custom_stack(processes=["api"]) as stack:
        agent = await agents(in_turn(*[adding()] * 5, held_by(gate)), api=stack.api)
        run = await start(stack.api, await stack.api.dataset(*sums(30)), agent, concurrency=4)
        command = [sys.executable, "-m", "evalstore_cli", "serve", "worker", "--only", "trials"]
        settings = {"EVAL_AMQP_URL": stack.settings["amqp_url"], "EVAL_PORT": "0"}
        doomed = await asyncio.create_subprocess_exec(*command, env=settings, stderr=asyncio.subprocess.DEVNULL)
        try:
            await agent.until_asked(9)
        finally:
            doomed.kill()
            await doomed.wait()
        gate.set()
        await stack.start("worker")

        assert (await finished(stack.api, run))["scores"]["exact_match"]["scored"] == 30
        assert [trial["response"] for trial in await trials_of(stack.api, run)] == [str(2 * n) for n in range(1, 31)]


async def test_trials_spread_over_replicas_and_never_hold_up_generation(custom_stack, agents):
    gate = asyncio.Event()
    async with custom_stack(worker_trial_concurrency=2, worker_concurrency=1) as stack, AsyncExitStack() as workers:
        api = stack.api
        await workers.enter_async_context(another_worker(stack, worker_only="generation"))
        agent = await agents(held_by(gate), api=api)
        await agents(drafting(), api=api, name="Orchestrator")
        run = await start(api, await api.dataset(*sums(9)), agent)
        await agent.until_asked(2)

        asked = {"numExamples": 1, "focus": "Sums", "wait": True}
        assert data(await api.post("/datasets/generate", json=asked))["status"] == "succeeded"
        assert len(agent.requests) == 2
        await workers.enter_async_context(another_worker(stack, worker_only="trials", worker_trial_concurrency=3))
        await agent.until_asked(5)
        gate.set()
        assert (await finished(api, run))["succeeded"] == len(agent.requests) == 9


async def test_a_run_that_no_worker_takes_ends_and_one_whose_messages_are_lost_goes_on(custom_stack, agents):
    async with custom_stack(processes=["api"], run_stall_timeout=3) as stack:
        api = stack.api
        dataset, agent = await api.dataset(*sums(3)), await agents(adding(), api=api)
        untaken = await run_to_end(api, dataset, agent)
        assert (untaken["status"], untaken["error"]["code"]) == ("failed", "RUN_STALLED")

        async with await aio_pika.connect(stack.settings["amqp_url"]) as connection:
            queue = await declare_work_queue(await connection.channel(), RunSlot.queue)
            await queue.purge()
            run = await start(api, dataset, agent)
            for _ in range(3):
                await (await eventually(lambda: queue.get(fail=False))).reject(requeue=False)
        await stack.start("worker")
        assert (await finished(api, run))["succeeded"] == len(agent.requests) == 3


async def test_waiting_behind_another_run_is_no_stall_and_asks_no_agent_twice(custom_stack, agents):
    gate = asyncio.Event()
    async with custom_stack(run_stall_timeout=0.5, worker_trial_concurrency=2) as stack:
        api = stack.api
        dataset = await api.dataset(*sums(2))
        slow, quick = await agents(held_by(gate), api=api), await agents(adding(), api=api)
        first = await start(api, dataset, slow)
        await slow.until_asked(2)
        second = await start(api, dataset, quick)
        await asyncio.sleep(3.2)
        gate.set()

        assert [(await finished(api, run))["status"] for run in (first, second)] == ["completed"] * 2
        assert (len(slow.requests), len(quick.requests)) == (2, 2)


async def test_a_trial_that_takes_down_every_worker_fails_and_the_run_goes_on(custom_stack, agents):
    async with custom_stack() as stack:
        agent = await agents(in_turn(*[stalling()] * 5, adding()), api=stack.api)
        run = await start(stack.api, await stack.api.dataset(*sums(2)), agent, concurrency=1)
        for times in range(1, 6):
            await agent.until_asked(times)
            async with stack.without("worker"):
                pass

        assert counts_of(await finished(stack.api, run)) == {
            "mean": 1,
            "scored": 1,
            "skipped": 0,
            "errors": 1,
        }
        assert (await trials_of(stack.api, run))[0]["error"]["code"] == "TRIAL_LOST"


async def test_a_bad_request_is_refused_before_any_work(api, agents):
    dataset, agent, on_mesh = await api.dataset(*sums(1)), await agents(adding()), await agents(adding(), "mesh")
    judged = {"evaluators": ["llm_judge"]}
    for options, named in [
        ({"targetAgent": "Nobody"}, "Nobody"),
        ({"evaluators": ["bleu"]}, "exact_match"),
        ({"evaluators": []}, "evaluators"),
        ({"tag": "absent"}, "nothing to run"),
        ({"concurrency": 0}, "concurrency"),
        ({"rubric": "Be kind"}, "llm_judge"),
        (judged, "judgeAgent"),
        (judged | {"judgeAgent": agent.name}, "agent under test"),
        (judged | {"judgeAgent": on_mesh.name}, "on the mesh"),
    ]:
        assert named in error(await post_run(api, dataset, agent, **options), 422)
    assert await api.everything("/runs", datasetId=dataset["id"]) == []


async def test_receipts_and_events_hold_no_text(stack, api, mesh, agents):
    dataset = await api.dataset({"prompt": "SECRET", "expectedResponse": "SECRET"})
    agent, judge = await agents(replying("SECRET")), await agents(replying('{"score": 1, "reason": "SECRET"}'))
    asked = {"datasetId": dataset["id"], "targetAgent": agent.name, "search": "SECRET", "rubric": "SECRET"}
    asked |= {"evaluators": ["llm_judge"], "judgeAgent": judge.name}

    run = data(await mesh.send("runs.start", asked, message_id=unique()), 202)
    assert "SECRET" not in json.dumps(await mesh.events_about(run["id"], 1))
    (receipt,) = await stack.sql("select receipt from receipts where strpos(receipt, $1) > 0", run["id"])
    assert "SECRET" not in receipt["receipt"]
