"""An error for a write that may have been saved says so."""

import asyncio
import os
import signal

from tests.faults.moments import frozen_at
from tests.faults.strikes import stopped
from tests.support.api_client import data, error, eventually, unique
from tests.support.mesh_client import mesh_service


async def test_a_write_whose_commit_went_unanswered_is_called_unknown(cluster, dataset):
    api, path = cluster.apis[0], f"/datasets/{dataset['id']}/examples"

    with cluster.proxies["postgres"]["api-1"].losing_replies(b"COMMIT\0"):
        error(await api.post(path, json={"prompt": "Without a key"}), 503, "OUTCOME_UNKNOWN")
        # With a key, the API finds the receipt and knows better.
        data(await api.post(path, json={"prompt": "Saved?"}, headers={"Idempotency-Key": unique()}), 201)

    assert await api.prompts(dataset) == ["Without a key", "Saved?"]


async def test_a_replica_that_is_reconnecting_can_still_look_up_an_unanswered_commit(cluster, dataset):
    api, path = cluster.apis[0], f"/datasets/{dataset['id']}/examples"
    proxy = cluster.proxies["postgres"]["api-1"]
    ((cut_at,),) = await cluster.sql("select now()")
    new_heartbeats = "select from pg_stat_activity where application_name like '% pulse' and backend_start > $1"

    with proxy.losing_replies(b"COMMIT\0"):
        proxy.reset()
        await eventually(lambda: cluster.sql(new_heartbeats, cut_at), 30)
        data(await api.post(path, json={"prompt": "Saved?"}, headers={"Idempotency-Key": unique()}), 201)

    assert await api.prompts(dataset) == ["Saved?"]


async def test_a_saved_command_that_is_redelivered_in_an_outage_is_called_unknown(cluster, dataset):
    call_id = unique("queue")
    command = {"datasetId": dataset["id"], "prompt": "Saved?", "message": call_id}
    async with mesh_service(cluster.servers.mesh_amqp_url, cluster.token, events=False) as mesh:
        freezing = asyncio.create_task(frozen_at(cluster, "queue write committed, not acknowledged"))
        sending = asyncio.create_task(mesh.send("examples.create", command, message_id=call_id))
        replica = await freezing
        await cluster.servers.postgres.kill()
        await replica.kill()
        try:
            error(await sending, 503, "OUTCOME_UNKNOWN")
        finally:
            await asyncio.gather(cluster.servers.postgres.start(), replica.start())

    assert await cluster.apis[0].prompts(dataset) == ["Saved?"]


async def test_a_saved_write_that_a_stopping_replica_cuts_short_is_called_unknown(cluster, dataset):
    replica, asked = cluster.replicas[0], {"numExamples": 1, "focus": unique()}
    first, second = (worker for worker in cluster.replicas if worker.kind == "worker")
    with stopped(first.pid), stopped(second.pid):
        path = f"/datasets/{dataset['id']}/examples/generate?wait=true"
        waiting = asyncio.create_task(cluster.apis[0].post(path, json=asked))
        await eventually(lambda: cluster.sql("select from generations where focus = $1", asked["focus"]))
        for number in (signal.SIGTERM, signal.SIGINT):  # The second ends the drain.
            os.kill(replica.pid, number)
        response = await waiting
    await replica.ended()
    await replica.start()

    error(response, 503, "OUTCOME_UNKNOWN")
