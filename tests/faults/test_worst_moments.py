"""What becomes of one write when a fault strikes it at the worst moment."""

import asyncio
from contextlib import ExitStack

import asyncpg
import pytest

from evalstore_api.generations import repeats
from evalstore_api.runs.dispatch import MOST_STARTS
from tests.faults.checks import effects
from tests.faults.cluster import QUOTA
from tests.faults.launcher import REFUSED_NOT_TOLD
from tests.faults.moments import frozen_at, next_to_spring
from tests.faults.strikes import Fault, Striker
from tests.faults.users import User
from tests.support.api_client import data, error, eventually


async def test_an_upload_outlives_the_broker_connection_that_its_command_came_by(cluster, load):
    user = User(load.client("queue", "user", attempts=[30]), load.dataset_id)
    await user.add()
    fault = Fault("reset", "rabbitmq", 0, "file uploaded, not linked")

    await asyncio.gather(Striker(cluster, user.random).strike(fault), user.attach())

    assert user.examples[0].roles, load.journal.calls[-1].answers


@pytest.mark.parametrize(
    ("size", "moment", "code"),
    [(QUOTA, "queue write committed, not acknowledged", None), (QUOTA + 1, REFUSED_NOT_TOLD, "GONE")],
)
async def test_an_attach_whose_reply_was_lost_finds_its_upload_gone_only_if_refused(cluster, load, size, moment, code):
    client = load.client("queue", "user", attempts=[30])
    example = await cluster.apis[0].add({"id": load.dataset_id})
    fields = {"exampleId": example["id"], "role": "inputArtifact"}
    attaching = client.write("artifacts.attach", load.dataset_id, fields, change={"A prompt": {}}, file=b"." * size)

    async def kill_before_the_reply():
        replica, _ = await asyncio.wait_for(next_to_spring(cluster, moment), 60)
        await replica.kill()
        await replica.start()

    _, call = await asyncio.gather(kill_before_the_reply(), attaching)

    held = data(await cluster.apis[0].get(f"/datasets/{load.dataset_id}"))["artifactBytes"]
    assert (call.answers[-1].code, held) == (code, 0 if code else size)
    assert [finding async for finding in effects.findings(cluster, load.journal)] == []


async def test_a_frozen_replica_does_not_keep_a_datasets_lock(cluster, dataset):
    path = f"/datasets/{dataset['id']}/examples"
    freezing = asyncio.create_task(frozen_at(cluster, "write made, not committed"))
    doomed = asyncio.create_task(cluster.apis[0].post(path, json={"prompt": "a"}, headers={"Idempotency-Key": path}))
    replica = await freezing

    async def the_other_replica_writes():
        return (await cluster.apis[1].post(path, json={"prompt": "b"})).is_success

    try:
        await eventually(the_other_replica_writes, 60)
    finally:
        replica.thaw()
    error(await doomed, 503)
    assert await cluster.apis[0].prompts(dataset) == ["b"]


async def test_drafts_that_arrive_while_their_dataset_is_being_deleted_raise_no_error(cluster, dataset):
    deleting, drafting = [await asyncpg.connect(cluster.servers.postgres.url) for _ in range(2)]
    await deleting.execute(f"begin; delete from datasets where id = '{dataset['id']}'")
    catching_up = asyncio.create_task(repeats.catch_up(drafting, dataset["id"]))
    await eventually(lambda: cluster.sql("select where pg_blocking_pids($1) <> '{}'", drafting.get_server_pid()))

    await deleting.execute("commit")
    await catching_up

    assert not await cluster.sql("select from fingerprinted_versions where dataset_id = $1", dataset["id"])
    await asyncio.gather(deleting.close(), drafting.close())


async def test_a_trial_is_not_given_up_because_its_worker_had_to_ask_for_it_again(cluster, dataset):
    api, times_saved = cluster.apis[0], set()
    await api.add(dataset, expectedResponse="An answer")

    async def was_asked_for_too_often():
        times_saved.update(await cluster.sql("select due_at from run_slots where run_id = $1", run["id"]))
        return len(times_saved) > MOST_STARTS + 1

    with ExitStack() as cut:
        for proxy in cluster.proxies["postgres"].values():
            cut.enter_context(proxy.losing_replies(b"COMMIT\0"))
        asked = {"datasetId": dataset["id"], "targetAgent": "Target"}
        run = data(await api.post("/runs", json=asked, headers={"Idempotency-Key": dataset["id"]}))
        await eventually(was_asked_for_too_often, 60)

    assert data(await api.get(f"/runs/{run['id']}?wait=true"))["status"] == "completed"


async def test_a_rescore_counts_each_score_once_though_its_commits_go_unanswered(cluster, dataset):
    api, repeats = cluster.apis[0], 3
    await api.add(dataset, expectedResponse="An answer")
    asked = {"datasetId": dataset["id"], "targetAgent": "Target", "repeats": repeats, "wait": True}
    path = f"/runs/{data(await api.post('/runs', json=asked))['id']}"

    with ExitStack() as cut:
        for proxy in cluster.proxies["postgres"].values():
            cut.enter_context(proxy.losing_replies(b"COMMIT\0"))
        await api.post(f"{path}/rescore", json={"evaluators": ["rouge"]}, headers={"Idempotency-Key": path})
        await eventually(lambda: cluster.sql("select from run_slots where delivery is not null"), 60)

    run = data(await api.get(f"{path}?wait=true"))
    assert (run["status"], run["succeeded"], run["scores"]["rouge"]["scored"]) == ("completed", repeats, repeats)
