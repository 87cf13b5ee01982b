"""The depth that the chart's ScaledObject has KEDA read, on a real broker, and the workers that it asks for."""

import asyncio
import math

import httpx
import pytest

from tests.deploy.chart import WITH_CRDS
from tests.support.api_client import eventually
from tests.support.runs import adding, finished, start, sums
from tests.support.scripted_agents import openai_agent


async def workers_wanted(release):
    """KEDA's `rabbitmq` scaler makes this request, and Kubernetes divides by the target."""
    scaled, authentication = (
        release.chart[kind]["worker"]["spec"] for kind in ("ScaledObject", "TriggerAuthentication")
    )
    (source,) = authentication["secretTargetRef"]
    url, wanted = httpx.URL(release.secrets[source["name"]][source["key"]]), [scaled["minReplicaCount"]]
    async with httpx.AsyncClient(trust_env=False, verify=False) as http:
        for trigger in (trigger["metadata"] for trigger in scaled["triggers"]):
            queue = await http.get(url.copy_with(path=f"/api/queues{url.path}/{trigger['queueName']}"))
            wanted.append(math.ceil(queue.raise_for_status().json().get("messages", 0) / float(trigger["value"])))
    return max(wanted)


@pytest.mark.timeout(600)
async def test_the_depth_asks_for_enough_workers_keeps_them_while_they_are_busy_and_then_lets_them_go(install):
    may_answer = asyncio.Event()

    async def answer(request):
        await may_answer.wait()
        return await adding()(request)

    async def until_wanted(count):
        async def are_wanted():
            await asyncio.sleep(0.2)
            return await workers_wanted(release) == count

        await eventually(are_wanted, 60)

    one = {"replicas": 1}
    worker = {
        "autoscaling": {"enabled": True, "queuePercent": 75, "minReplicas": 1},
        "settings": {"EVAL_WORKER_TRIAL_CONCURRENCY": 8},
    }
    installing = install(api=one, artifacts=one, worker=worker, secrets=WITH_CRDS["secrets"])
    async with installing as release, openai_agent(answer) as agent:
        agent.name = "Adder"
        await release.api.register(agent.name, agent)
        run = await start(release.api, await release.api.dataset(*sums(100)), agent, concurrency=18)
        await until_wanted(3)
        await agent.until_asked(8)
        assert len(agent.requests) == 8

        await asyncio.gather(release.add_pod("worker"), release.add_pod("worker"))
        await agent.until_asked(18)
        await asyncio.sleep(6)  # RabbitMQ counts a quorum queue every 5 s.
        assert await workers_wanted(release) == 3

        may_answer.set()
        assert (await finished(release.api, run))["succeeded"] == 100
        await until_wanted(1)
