"""Trials that measure nothing, runs that stop early or pause, and runs that share the workers."""

import asyncio
import json

from tests.support.api_client import data, eventually
from tests.support.runs import adding, counts_of, finished, run_to_end, start, sums, trials_of
from tests.support.scripted_agents import HttpStatus, in_turn, raising, replying


async def test_an_unmeasured_trial_has_no_score_and_raises_no_alert(api, agents):
    dataset = await api.dataset(*sums(8))
    agent = await agents(in_turn(*[adding()] * 9, raising(HttpStatus(402))))
    await run_to_end(api, dataset, agent)

    run = await run_to_end(api, dataset, agent, concurrency=1)
    assert counts_of(run) == {"mean": 1, "scored": 1, "skipped": 0, "errors": 7}
    assert (run["unmeasured"], run["alert"], run["mayBeBaseline"]) == (7, None, False)
    assert run["gateFailures"] == ["7 of 8 trials were not measured, which is more than 5%."]
    assert [trial["measured"] for trial in await trials_of(api, run)] == [True] + [False] * 7


async def test_a_run_that_meets_only_faults_in_its_set_up_stops_early_with_the_cause(api, agents):
    agent = await agents(raising(HttpStatus(401)))

    run = await run_to_end(api, await api.dataset(*sums(50)), agent, concurrency=1)
    assert (run["status"], run["unmeasured"], len(agent.requests)) == ("failed", 10, 10)
    assert "401" in run["error"]["message"]


async def test_a_purge_reaches_reasoning_labels_and_the_cause_of_a_failed_run(stack, api, agents):
    secret = "The patient Wilhelmina Oyelaran has a rare condition"
    dataset = await api.dataset(secret, *sums(1))
    thinker = await agents(replying(f"<think>{secret}, so</think>2"))
    run = await run_to_end(api, dataset, thinker, labels={"about": secret})
    failed = await run_to_end(api, dataset, await agents(raising(HttpStatus(404, body=secret))))
    assert secret in (await trials_of(api, run))[1]["reasoning"]
    assert secret in failed["error"]["message"]

    data(await api.delete(f"/examples/{(await api.examples(dataset))[0]['id']}?purge=true"))
    (trial,) = await trials_of(api, run)
    assert (trial["reasoning"], trial["response"]) == ("[purged], so", "2")
    assert secret not in json.dumps(await api.everything("/runs", datasetId=dataset["id"]))


async def test_a_throttled_run_sends_nothing_until_the_wait_is_over_and_loses_no_trial(stack, api, agents):
    agent = await agents(in_turn(raising(HttpStatus(429, {"Retry-After": "300"})), adding()))
    run = await start(api, await api.dataset(*sums(20)), agent, concurrency=2)

    async def all_wait():
        slots = await stack.sql("select is_deferred from run_slots where run_id = $1", run["id"])
        return [slot["is_deferred"] for slot in slots] == [True, True]

    await eventually(all_wait)
    assert len(agent.requests) < 20
    # The pause is ended by moving its times into the past.
    await stack.sql(
        """
        with slots as (update run_slots set due_at = now() where run_id = $1)
        update runs set dispatch = regexp_replace(dispatch, '"\\d{4}-', '"2000-', 'g') where id = $1
        """,
        run["id"],
    )
    run = await finished(api, run)
    assert (run["status"], run["scores"]["exact_match"]["mean"], len(agent.requests)) == ("completed", 1, 21)


async def test_a_run_that_is_told_to_wait_for_a_day_ends_and_says_so(api, agents):
    agent = await agents(raising(HttpStatus(429, {"Retry-After": "86400"})))

    run = await run_to_end(api, await api.dataset(*sums(5)), agent, concurrency=1)
    assert (run["status"], run["error"]["code"], len(agent.requests)) == ("failed", "AGENT_THROTTLED", 1)


async def test_a_run_that_fills_the_workers_makes_room_for_another(custom_stack, agents):
    turns = asyncio.Semaphore(0)

    async def slowly(request):
        await turns.acquire()
        return "0"

    async with custom_stack(worker_trial_concurrency=32) as stack:
        api = stack.api
        slow, quick = await agents(slowly, api=api), await agents(adding(), api=api)
        dataset = await api.dataset(*sums(200))
        await start(api, dataset, slow, concurrency=64)
        await slow.until_asked(32)
        run = await start(api, await api.dataset(*sums(30)), quick, concurrency=1)
        await asyncio.sleep(1.2)  # A run makes room once another's trial has waited for a second.
        for _ in range(64):
            turns.release()

        assert (await finished(api, run))["succeeded"] == 30
