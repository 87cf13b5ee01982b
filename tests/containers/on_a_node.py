"""The chart's workloads as Kubernetes itself runs them. test_kubelet.py starts these tests, inside its namespaces."""

import asyncio
import json
import os
from functools import partial

import pytest

from tests.containers.node import isolate, running_node
from tests.containers.pods import check_confinement
from tests.containers.release import AGENT_KEY, VALUES, secrets_for
from tests.deploy.chart import REQUIRED, container_of, merged, pod_of, render
from tests.deploy.kubernetes import apply, kubectl
from tests.deploy.programs import evaluate_with_a_file, new_database
from tests.support.api_client import Api, data, eventually

pytestmark = pytest.mark.timeout(600)

COMPONENTS = ("api", "artifacts", "worker")


def on_loopback(deployment):
    """The servers listen only on loopback, so the pod shares its node's network. That allows one pod at a time."""
    deployment["spec"] |= {"replicas": 1, "strategy": {"type": "Recreate"}}
    pod_of(deployment)["hostNetwork"] = True
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        container_of(deployment)[probe]["httpGet"]["host"] = "127.0.0.1"
    return deployment


class Cluster:
    def __init__(self, kubeconfig):
        self.apply = partial(apply, kubeconfig)
        self.kubectl = partial(asyncio.to_thread, kubectl, kubeconfig)

    async def pods(self, component):
        found = await self.kubectl("get", "pods", f"-lapp.kubernetes.io/component={component}", "--output=json")
        return json.loads(found)["items"]

    async def container(self, component, check):
        """The status of the component's container, once it passes `check`."""

        async def passing():
            await asyncio.sleep(0.5)
            statuses = (
                each for pod in await self.pods(component) for each in pod["status"].get("containerStatuses", ())
            )
            return next(filter(check, statuses), None)

        return await eventually(passing, 180)

    async def until_ready(self):
        return [await self.container(component, lambda status: status["ready"]) for component in COMPONENTS]


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    isolate(tmp_path_factory.mktemp("mounts"))


@pytest.fixture(scope="module")
async def cluster(servers, tmp_path_factory):
    chart = render(merged(REQUIRED, VALUES), s3={"endpointUrl": servers.s3.url})
    node = running_node(tmp_path_factory.mktemp("node"), os.environ["EVALSTORE_TEST_IMAGES"])
    async with new_database(servers) as database_url, node as kubeconfig:
        cluster, secrets = Cluster(kubeconfig), secrets_for(servers, database_url)
        for name, values in secrets.items():
            cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values})
        cluster.apply(*chart["ServiceAccount"].values(), *map(on_loopback, chart["Deployment"].values()))
        await cluster.until_ready()
        async with Api("http://127.0.0.1:3000", secrets["evalstore-admin"]["token"]) as cluster.api:
            yield cluster
        await cluster.kubectl("delete", "deployments", "--all", "--cascade=foreground")


async def test_the_main_job_needs_no_restart(cluster):
    await evaluate_with_a_file(cluster.api, **AGENT_KEY)

    assert [status["restartCount"] for status in await cluster.until_ready()] == [0, 0, 0]


@pytest.mark.parametrize("component", COMPONENTS)
async def test_a_process_is_not_root_has_no_capability_and_can_write_only_to_tmp(cluster, component):
    await check_confinement(partial(cluster.kubectl, "exec", f"deployment/evalstore-{component}", "--"))


async def test_deleted_pods_are_replaced_and_nothing_is_lost(cluster):
    example = await cluster.api.add(await cluster.api.dataset())
    data(await cluster.api.attach(example, b"Still here"))
    before = {status["containerID"] for status in await cluster.until_ready()}

    await cluster.kubectl("delete", "pods", "--all")

    assert before.isdisjoint(status["containerID"] for status in await cluster.until_ready())
    assert (await cluster.api.download(example)).content == b"Still here"


async def test_a_bad_setting_is_named_in_the_pods_description(cluster):
    await cluster.kubectl("set", "env", "deployment/evalstore-worker", "EVAL_WORKER_CONCURRENCY=many")

    ended = await cluster.container("worker", lambda status: "terminated" in status["lastState"])

    assert "EVAL_WORKER_CONCURRENCY" in ended["lastState"]["terminated"]["message"]
