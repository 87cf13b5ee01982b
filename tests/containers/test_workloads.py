"""The chart's default workloads, two containers of each process, as a user reaches them through the Ingress."""

import asyncio
import itertools
import json
import re
from functools import partial

import pytest

from tests.containers.podman import DOCKERFILE, IMAGE_NAME, inspect, podman
from tests.containers.pods import check_confinement
from tests.containers.release import AGENT_KEY, until_routed
from tests.deploy.kubernetes import needs_crds
from tests.deploy.programs import evaluate_with_a_file
from tests.support.api_client import data, unique
from tests.support.runs import adding, finished, start, sums, trials_of
from tests.support.scripted_agents import a2a_agent, drafting, openai_agent

pytestmark = pytest.mark.timeout(900)

IMPORT_EVERYTHING = """
import ctypes, importlib, pathlib, pkgutil, sysconfig
for name in ("evalstore_api", "evalstore_artifacts", "evalstore_cli", "evalstore_runtime", "evalstore_worker"):
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)

for path in pathlib.Path(sysconfig.get_path("platlib")).rglob("*.cpython-*.so"):
    ctypes.CDLL(path)

import pyarrow.parquet
assert pyarrow.array([0.5], "float32").cast("string").to_pylist() == ["0.5"]

import botocore.session
for service in ("s3", "sts", "sso", "sso-oidc"):
    botocore.session.get_session().get_service_model(service)
print("imported")
"""


@pytest.fixture(scope="module")
async def release(install):
    async with install() as release:
        yield release


async def test_the_image_keeps_every_library_that_evalstore_loads(image):
    output = await podman("run", "--rm", "--network=none", "--read-only", IMAGE_NAME, "python", "-c", IMPORT_EVERYTHING)

    assert output == "imported\n"
    base = re.findall(r"^FROM (\S+)", DOCKERFILE.read_text(), re.MULTILINE)[-1]
    added = (await inspect(IMAGE_NAME))["Size"] - (await inspect(base))["Size"]
    print(f"\nThe image adds {added / 1e6:.0f} MB to {base}.")


async def test_a_process_is_not_root_has_no_capability_and_can_write_only_to_tmp(release):
    for pod in release.pods:
        await check_confinement(partial(podman, "exec", pod.name))


async def test_the_main_job(release):
    api = release.api
    dataset = await evaluate_with_a_file(api, **AGENT_KEY)
    async with a2a_agent(drafting(first={"input_file": {"filename": "order.json", "content": "{}"}})) as orchestrator:
        await api.register("Orchestrator", orchestrator)
        asked = {"focus": "Opening hours", "numExamples": 3}
        assert (
            data(await api.post(f"/datasets/{dataset['id']}/examples/generate?wait=true", json=asked))["created"] == 3
        )
    for answer in ("At nine", "At ten"):
        await api.add(dataset, "When does the shop open?", expectedResponse=answer)
    assert data(await api.get(f"/datasets/{dataset['id']}/check")), "The two answers conflict."

    prompts = await api.prompts(dataset)
    for form in ("csv", "jsonl", "parquet", "xlsx"):
        copy = await api.dataset()
        exported = await api.export(dataset, format=form)
        data(await api.import_(copy, exported.content, format=form, force=True))
        assert await api.prompts(copy) == prompts, form

    (pod, *_) = release.pods_of("api")
    connection = [f"--env=EVALSTORE_URL=http://127.0.0.1:{pod.port}", f"--env=EVALSTORE_TOKEN={release.token}"]
    assert json.loads(await podman("exec", *connection, pod.name, "evalstore", "doctor", "--json"))


@pytest.mark.parametrize("kind", ["Ingress", pytest.param("HTTPRoute", marks=needs_crds)])
async def test_traefik_passes_the_api_and_the_web_app_but_not_the_probes(release, kind):
    url = release.traefik.url(kind)
    async with release.traefik.client(release.token, kind) as api:
        await until_routed(api)
        example, name = await api.add(await api.dataset()), "100% sure; #1?.txt"
        data(await api.attach(example, b"text" * 2_000_000, name))
        assert (await api.download(example, name)).content == b"text" * 2_000_000

        statuses = {
            path: (await api.get(url + path)).status_code
            for path in ("/sign-in", "/openapi.json", "/metrics", "/readyz")
        }
        assert statuses == {"/sign-in": 200, "/openapi.json": 200, "/metrics": 404, "/readyz": 404}


async def test_a_rolling_restart_under_load_fails_no_write_and_no_job(release):
    """No request is sent a second time."""
    api, restarted = release.api, asyncio.Event()
    dataset, to_run = await api.dataset(), await api.dataset(*sums(40))
    written, jobs = {}, []

    async def write():
        for number in itertools.takewhile(lambda _: not restarted.is_set(), itertools.count()):
            example = await api.add(dataset, unique("prompt"))
            written[example["prompt"]] = has_file = number % 3 == 0
            if has_file:
                data(await api.attach(example, example["prompt"].encode()))
            await asyncio.sleep(0.1)

    async def answer_slowly(request):
        await asyncio.sleep(0.5)
        return await adding()(request)

    async def run(agent):
        while not restarted.is_set():
            ended = await finished(api, await start(api, to_run, agent, concurrency=4))
            assert (ended["status"], ended["scores"]["exact_match"]["mean"]) == ("completed", 1), ended
            assert len(await trials_of(api, ended)) == 40
            jobs.append(ended)

    async def generate():
        while not restarted.is_set():
            asked = {"name": unique(), "focus": "Sums", "numExamples": 40}
            ended = data(await api.post("/datasets/generate?wait=true", json=asked))
            assert (ended["status"], ended["created"]) == ("succeeded", 40), ended
            jobs.append(ended)

    async with openai_agent(answer_slowly) as agent, openai_agent(drafting(delay=2)) as orchestrator:
        agent.name = unique("agent")
        await api.register(agent.name, agent)
        await api.register("Orchestrator", orchestrator)
        before = {pod.name for pod in release.pods}
        async with asyncio.TaskGroup() as load:
            for user in (write(), write(), write(), write(), run(agent), generate()):
                load.create_task(user)
            await release.restart()
            restarted.set()

    assert len({pod.name for pod in release.pods} - before) == len(before) == 6
    stored = await api.examples(dataset)
    assert sorted((each["prompt"], bool(each["inputArtifact"])) for each in stored) == sorted(written.items())
    for example in filter(lambda example: example["inputArtifact"], stored):
        assert (await api.download(example)).text == example["prompt"]
    print(f"\nThe restart met {len(written) + sum(written.values()):,} writes and {len(jobs)} jobs, and none failed.")
