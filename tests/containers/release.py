"""A release of the chart, whose pods are containers behind Traefik. This module does the controllers' part."""

import asyncio
import secrets
from contextlib import asynccontextmanager, suppress

import httpx

from evalstore_local.concurrency import together
from evalstore_local.data_dir import Ports
from tests.containers import traefik as ingress
from tests.containers.podman import IMAGE
from tests.containers.pods import Pod
from tests.deploy.chart import REQUIRED, merged, render
from tests.deploy.programs import new_database
from tests.support.api_client import eventually

AGENT_KEY = {"key_variable": "EVAL_AGENT_KEY_SHOP", "key": "the shop's key"}
VALUES = {"image": IMAGE, "listenAddress": "127.0.0.1", "secrets": {"agentKeys": {"name": "evalstore-agent-keys"}}}


def secrets_for(servers, database_url):
    return {
        "evalstore-database": {"url": database_url},
        "evalstore-admin": {"token": secrets.token_hex()},
        "evalstore-amqp": {"url": servers.rabbitmq.url()},
        "evalstore-queues": {"url": servers.rabbitmq.management_url},
        "evalstore-s3": {"accessKeyId": servers.s3.key.id, "secretAccessKey": servers.s3.key.secret},
        "evalstore-agent-keys": {"SHOP": AGENT_KEY["key"]},
    }


class Release:
    def __init__(self, servers, database_url, traefik, folder, values):
        own = VALUES | ingress.VALUES | {"s3": {"endpointUrl": servers.s3.url}}
        self.chart, self.secrets = render(merged(REQUIRED, own), **values), secrets_for(servers, database_url)
        self.token, self.traefik, self.pods = self.secrets["evalstore-admin"]["token"], traefik, []
        self._folder, self._ports = folder, Ports(folder / "ports.json")

    def pods_of(self, component):
        return [pod for pod in self.pods if pod.component == component]

    async def add_pod(self, component):
        pod = Pod(self.chart["Deployment"][component], self.secrets, self._folder, self._ports)
        self.pods.append(pod)
        await pod.start()
        if component == "api":
            await asyncio.to_thread(self.traefik.add_endpoint, pod)

    async def delete_pod(self, pod):
        """Kubernetes tells the proxy and the pod at the same time."""
        await asyncio.gather(asyncio.to_thread(self.traefik.remove_endpoint, pod), pod.stop())
        await pod.remove()
        self.pods.remove(pod)

    async def restart(self):
        """As `kubectl rollout restart` does: all Deployments at once, and each a pod at a time."""

        async def roll(component):
            assert self.chart["Deployment"][component]["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
            stopping = []
            for old in self.pods_of(component):
                await self.add_pod(component)
                # Kubernetes does not wait for a pod to end before it starts the next.
                stopping.append(asyncio.create_task(self.delete_pod(old)))
            await asyncio.gather(*stopping)

        await together(*map(roll, self.chart["Deployment"]))


@asynccontextmanager
async def running_release(servers, traefik, folder, **values):
    async with new_database(servers) as database_url:
        release = Release(servers, database_url, traefik, folder, values)
        try:
            traefik.route(release.chart)
            deployments = release.chart["Deployment"].items()
            await together(
                *(release.add_pod(name) for name, each in deployments for _ in range(each["spec"].get("replicas", 1)))
            )
            async with traefik.client(release.token) as release.api:
                await until_routed(release.api)
                yield release
            await asyncio.gather(*map(release.delete_pod, release.pods[:]))
        finally:
            for pod in release.pods:
                await pod.remove()
                traefik.remove_endpoint(pod)


async def until_routed(api):
    async def answers():
        await asyncio.sleep(0.2)
        with suppress(httpx.TransportError):
            return (await api.get("/datasets")).is_success

    await eventually(answers, 60)
