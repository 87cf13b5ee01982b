"""What an agent under test gets, and what it never does."""

import asyncio
import base64
import json
import re

import pytest

from evalstore_artifacts.settings import ArtifactSettings
from tests.support.api_client import PNG, data, error
from tests.support.runs import (
    PROTOCOLS,
    counts_of,
    finished,
    mesh_bucket,
    post_run,
    run_to_end,
    start,
    trials_of,
    until_nothing_is_staged,
)
from tests.support.scripted_agents import in_turn, replying, stalling

CHAT = [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "Why?"},
]


async def with_files(api, *files):
    """A dataset with an example for each (content, name), and then one without a file."""
    dataset = await api.dataset(*({"prompt": f"Read {n}", "expectedResponse": "Yes"} for n in range(len(files) + 1)))
    examples = await api.examples(dataset)
    for example, file in zip(examples, files, strict=False):
        data(await api.attach(example, *file))
    return dataset, examples


def file_part(request):
    """Its name, type, and bytes or URI, in either version of A2A."""
    part = request.json["params"]["message"]["parts"][-1]
    part = part.get("file", part)
    content = part.get("uri") or part.get("url") or base64.b64decode(part.get("bytes") or part["raw"])
    return part.get("name") or part["filename"], part.get("mimeType") or part["mediaType"], content


@pytest.mark.parametrize(
    ("protocol", "delivery"), [*((protocol, None) for protocol in PROTOCOLS), ("a2a 1.0", "uri"), ("mesh", "inline")]
)
async def test_nothing_expected_is_in_any_byte_that_the_agent_gets_or_can_fetch(stack, api, agents, protocol, delivery):
    hidden = {"expectedResponse": "MARKER", "acceptedResponses": ["MARKER"], "metadata": {"MARKER": "MARKER"}}
    hidden |= {"key": "MARKER", "tags": ["MARKER"], "split": "MARKER", "sandbox": {"type": "MARKER"}}
    dataset = await api.dataset({"prompt": "The prompt", "context": ["One passage", "Another"], **hidden})
    (example,) = await api.examples(dataset)
    data(await api.attach(example, b"The material", data={"description": "MARKER"}))
    data(await api.attach(example, b"MARKER", "MARKER.txt", "expectedArtifact"))
    seen = []

    async def curious(request):
        seen.extend([request.raw, repr(request.headers).encode(), repr(await mesh_bucket(stack.servers)).encode()])
        seen.extend(map(base64.b64decode, re.findall(rb'"(?:raw|bytes)": ?"([^"]*)"', request.raw)))
        return "An answer"

    agent, judge = await agents(curious, protocol, fileDelivery=delivery), await agents(replying("1"))
    run = await run_to_end(
        api, dataset, agent, evaluators=["rouge", "llm_judge"], judgeAgent=judge.name, rubric="MARKER"
    )

    everything = b"\n".join(seen)
    assert run["status"] == "completed"
    assert all(text in everything for text in (b"The prompt", b"One passage", b"Another", b"The material"))
    assert not [secret for secret in ("MARKER", example["id"], dataset["id"]) if secret.encode() in everything]
    assert await mesh_bucket(stack.servers) == {}


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_structured_input_arrives_whole_and_exact(api, agents, protocol):
    structured = {"z": 12345678901234567890123, "query": "Which?", "a": [3, 0.5]}
    dataset = await api.dataset({"input": structured}, {"input": CHAT}, {"input": {"n": 3}, "prompt": "Double n"})
    agent = await agents(replying("So"), protocol)

    await run_to_end(api, dataset, agent, concurrency=1)
    whole, chat, apart = agent.requests
    assert whole.text == '{"z":12345678901234567890123,"query":"Which?","a":[3,0.5]}'
    assert (chat.json["messages"] if protocol == "openai" else json.loads(chat.text)) == CHAT
    assert apart.text == 'Double n\n\n{"n":3}'


@pytest.mark.parametrize(("protocol", "delivery"), [("a2a 1.0", None), ("a2a 0.3", None), ("mesh", "inline")])
async def test_inline_delivery_sends_the_bytes_as_a_file_part(api, agents, protocol, delivery):
    dataset, _ = await with_files(api, (PNG, "точка.png"))
    agent = await agents(replying("Yes"), protocol, fileDelivery=delivery)

    await run_to_end(api, dataset, agent, concurrency=1)
    assert file_part(agent.requests[0]) == ("точка.png", "image/png", PNG)


async def test_a_model_gets_text_as_text_and_images_as_images_and_other_files_fail_by_name(api, agents):
    dataset, _ = await with_files(api, ("größe: 2".encode(), "a.yaml"), (PNG, "dot.png"), (b"%PDF-1.7", "paper.pdf"))
    agent = await agents(replying("Yes"))

    run = await run_to_end(api, dataset, agent, concurrency=1)
    text, image, plain = (request.text for request in agent.requests)
    assert (text, plain) == ("Read 0\n\nFile a.yaml:\ngröße: 2", "Read 3")
    assert image[1] == {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{base64.b64encode(PNG).decode()}"},
    }
    (failed,) = await trials_of(api, run, status="failed")
    assert (failed["error"]["code"], failed["scores"]) == ("EXAMPLE_ARTIFACT_UNDELIVERABLE", {"exact_match": None})
    assert "paper.pdf" in failed["error"]["message"]
    assert counts_of(run) == {"mean": 1, "scored": 3, "skipped": 0, "errors": 1}


@pytest.mark.parametrize(
    ("name", "in_key"), [("values.yaml", "values.yaml"), ("..a b?#%2F..é.yaml", "_.a_b___2F_._.yaml")]
)
async def test_a_reference_resolves_in_the_mesh_bucket_while_its_trial_lasts(stack, api, agents, name, in_key):
    dataset, _ = await with_files(api, (b"replicas: 2", name))
    staged = []

    async def fetching(request):
        staged.append(await mesh_bucket(stack.servers))
        return "Yes"

    agent = await agents(fetching, "mesh")
    await run_to_end(api, dataset, agent, concurrency=1)

    request = agent.requests[0]
    session = request.json["params"]["message"]["contextId"]
    key = f"default/{request.headers['userId']}/{session}/{in_key}"
    assert file_part(request) == (name, "application/yaml", f"artifact://{key}?version=0")
    assert staged[0].pop(f"{key}/0") == b"replicas: 2"
    description = {"filename": name, "mime_type": "application/yaml", "size_bytes": 11}
    assert json.loads(staged[0].pop(f"{key}.metadata.json/0")) == description
    assert staged == [{}, {}]


@pytest.mark.parametrize("ending", ["cancel", "purge", "delete", "restart"])
async def test_a_staged_copy_never_outlives_its_trial(custom_stack, agents, ending):
    async with custom_stack(sweep_interval=0.2) as stack:
        api = stack.api
        dataset, (example, _) = await with_files(api, (b"material", "a.txt"))
        agent = await agents(in_turn(stalling(), replying("Yes")), "a2a 1.0", api=api, fileDelivery="uri")
        run = await start(api, dataset, agent, concurrency=1)
        await agent.until_asked()
        await stack.stop("worker")
        assert len(await mesh_bucket(stack.servers)) == 2

        async with stack.without("artifacts"):
            if ending == "cancel":
                data(await api.post(f"/runs/{run['id']}/cancel"))
            elif ending == "purge":
                assert (await api.delete(f"/examples/{example['id']}?purge=true")).is_success
            elif ending == "delete":
                assert (await api.delete(f"/datasets/{dataset['id']}?force=true")).is_success
            await stack.stop("api")
            await stack.start("api")
        if ending == "restart":
            await stack.start("worker")
            assert (await finished(api, run))["status"] == "completed"
        await until_nothing_is_staged(stack.servers)


async def test_under_another_scope_files_fail_their_trials_unless_the_registration_says_inline(custom_stack, agents):
    async with custom_stack(artifact_scope="app") as stack:
        api = stack.api
        dataset, _ = await with_files(api, (b"material", "a.txt"))
        for delivery in (None, "uri"):
            run = await run_to_end(
                api, dataset, await agents(replying("Yes"), "a2a 1.0", api=api, fileDelivery=delivery)
            )
            with_file, text_only = await trials_of(api, run)
            assert (run["status"], text_only["status"]) == ("completedWithWarnings", "succeeded")
            assert with_file["error"]["code"] == "EXAMPLE_ARTIFACT_UNROUTABLE_NAMESPACE"
            assert "EVAL_ARTIFACT_SCOPE is app" in with_file["error"]["message"]

        inline = await agents(replying("Yes"), "a2a 1.0", api=api, fileDelivery="inline")
        assert (await run_to_end(api, dataset, inline))["status"] == "completed"


async def test_only_a_run_that_needs_the_mesh_bucket_is_refused_without_one(custom_stack, agents):
    async with custom_stack(mesh_bucket_name=None) as stack:
        api = stack.api
        dataset, _ = await with_files(api, (b"material", "a.txt"))
        agent = await agents(replying("Yes"), "a2a 1.0", api=api, fileDelivery="uri")

        assert "EVAL_MESH_BUCKET_NAME" in error(await post_run(api, dataset, agent), 422)
        assert (await run_to_end(api, dataset, agent, search="Read 1"))["status"] == "completed"


def test_the_data_bucket_is_never_the_mesh_bucket():
    with pytest.raises(ValueError, match="EVAL_MESH_BUCKET_NAME"):
        ArtifactSettings(amqp_url="amqp://127.0.0.1", data_bucket_name="one", mesh_bucket_name="one")


async def test_a_trial_names_the_file_that_it_used_and_never_its_replacement(api, agents):
    dataset, (example, _) = await with_files(api, (b"old", "notes.txt"))
    run = await run_to_end(api, dataset, await agents(replying("Yes")))
    used = (await trials_of(api, run))[0]["inputArtifact"]
    assert (used["filename"], used["version"], used["available"]) == ("notes.txt", 0, True)

    data(await api.attach(example, b"new"))
    assert (await trials_of(api, run))[0]["inputArtifact"] == used | {"available": False}
    error(await api.download(example, version=used["version"]), 410, "ARTIFACT_NO_LONGER_AVAILABLE")


@pytest.mark.parametrize("role", ["inputArtifact", "expectedArtifact"])
async def test_a_file_destroyed_before_its_trial_starts_fails_that_trial(api, agents, role):
    dataset, gate = await api.dataset("First", "Second"), asyncio.Event()
    _, second = await api.examples(dataset)
    data(await api.attach(second, b"old", role=role))

    async def held(request):
        await gate.wait()
        return "Yes"

    agent = await agents(held)
    run = await start(api, dataset, agent, concurrency=1)
    data(await api.attach(second, b"new", role=role))
    gate.set()

    assert (await finished(api, run))["status"] == "completedWithWarnings"
    _, failed = await trials_of(api, run)
    assert (failed["error"]["code"], failed[role]["available"]) == ("ARTIFACT_NO_LONGER_AVAILABLE", False)
    assert [request.text for request in agent.requests] == ["First"]


@pytest.mark.parametrize(
    ("role", "delivery"), [("inputArtifact", "inline"), ("inputArtifact", "uri"), ("expectedArtifact", "inline")]
)
async def test_a_trial_says_when_s3_has_lost_its_file(stack, api, agents, example, role, delivery):
    data(await api.attach(example, b"Yes", role=role))
    query = "select i.id || '/objects/' || a.id from installation i, artifacts a where example_id = $1"
    ((key,),) = await stack.sql(query, example["id"])
    async with stack.s3() as s3:
        await s3.delete_object(Bucket=stack.settings["data_bucket_name"], Key=key)
    dataset, agent = {"id": example["datasetId"]}, await agents(replying("Yes"), "a2a 1.0", fileDelivery=delivery)

    (lost,) = await trials_of(api, await run_to_end(api, dataset, agent))
    data(await api.attach(example, b"Yes", role=role))
    (mended,) = await trials_of(api, await run_to_end(api, dataset, agent))

    assert f"S3 storage has lost the bytes of the example's {role}" in lost["error"]["message"]
    assert mended["status"] == "succeeded"


async def test_a_trial_says_when_its_file_was_replaced_under_it(api, agents, example):
    data(await api.attach(example, b"old", role="expectedArtifact"))

    async def replacing(request):
        data(await api.attach(example, b"new", role="expectedArtifact"))
        return "old"

    (trial,) = await trials_of(api, await run_to_end(api, {"id": example["datasetId"]}, await agents(replacing)))

    assert trial["error"]["code"] == "ARTIFACT_NO_LONGER_AVAILABLE"
    assert "(version 0) was removed or replaced since the run began" in trial["error"]["message"]
