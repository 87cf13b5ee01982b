"""Records what this version stores, and what it answers about it, for every later version to be held to.

python -m tests.support.stored_data tests/data/stored/VERSION
"""

import asyncio
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from evalstore_local.install import installed_servers
from tests.support.api_client import PNG, data, jsonl
from tests.support.runs import Agents, adding, run_to_end, sums
from tests.support.scripted_agents import drafting
from tests.support.stack import private_servers, running_stack

CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "退款 🙂"}]
EXAMPLES = [
    {"key": "007", "prompt": " two\r\nlines ", "expectedResponse": "1.10", "acceptedResponses": ["1.1"]},
    {"input": CHAT, "context": ["One", ""], "tags": ["a, b"], "split": "test", "sandbox": {"type": "docker"}},
    {"prompt": "With files", "context": "Text", "metadata": {"z": 2**70 + 1, "a": {"b": [1.5, None, True]}}},
    {"prompt": "Deleted later"},
    {"prompt": "Purged later"},
]
TASK = {
    "prompt": "Book a room.",
    "tools": [{"name": "book", "parameters": {"type": "object"}}],
    "expectedToolCalls": [{"name": "book", "arguments": {"nights": 2}}],
    "followUps": [{"prompt": "And the price?", "expectedResponse": "90"}],
    "referenceContext": ["A night costs 45."],
    "assertions": [{"evaluator": "contains", "value": "booked"}],
}
QUESTION = {"prompt": "Which is even?", "choices": ["1", "2"], "expectedResponse": "B", "metadata": {"level": 1}}
COPIED = "copied"
"""The one dataset that is not in the default project."""
# What only psql, or only the PostgreSQL that wrote the dump, understands.
_NOT_PORTABLE = re.compile(r"^(\\(un)?restrict .*|SET transaction_timeout.*|-- Dumped .*)\n", re.MULTILINE)


async def with_history(api):
    """The paths that read back a dataset with every field, files, edits and a release."""
    dataset = await api.dataset(*EXAMPLES, name="history")
    first, _, with_files, deleted, purged = await api.examples(dataset)
    data(await api.attach(with_files, b"Destroyed later", "first.txt"))
    data(await api.attach(with_files, PNG, "released.png"))
    data(await api.release(dataset, "v1"))
    data(await api.attach(with_files, b"Current", "input.txt"))
    data(await api.attach(with_files, "Réponse".encode(), "expected.md", role="expectedArtifact"))
    await api.edit(first, expectedResponse="NA")
    await api.delete(f"/examples/{deleted['id']}")
    await api.delete(f"/examples/{purged['id']}", params={"purge": True})
    data(await api.import_(dataset, jsonl({"question": "Imported?", "answer": "Yes", "level": 3})))

    path, example = f"/datasets/{dataset['id']}", f"/examples/{with_files['id']}"
    versions = range(1, (await api.refresh(dataset))["version"] + 1)
    return [
        *(path + rest for rest in ("", "/versions", "/releases", "/diff?from=1", "/examples?version=v1")),
        *(f"{path}/versions/{version}" for version in versions),
        *(f"{path}/examples{query}" for query in ("", "?version=1", '?filter={"a.b":1.5}', "?tag=a, b", "/export")),
        f"{example}/history",
        f"{example}/inputArtifact/first.txt?version=0",
        f"{example}/inputArtifact/released.png?version=1",
        f"{example}/inputArtifact/input.txt",
        f"{example}/expectedArtifact/expected.md",
    ]


async def with_jobs(api, agents):
    """The same for two runs, and for drafts that await review."""
    dataset = await api.dataset(*sums(3), name="jobs")
    await run_to_end(api, dataset, await agents(adding(), name="Adder"))
    run = await run_to_end(api, dataset, await agents(adding(lambda n: n > 1), name="Adder"))
    await agents(drafting(), name="Orchestrator")
    request = {"numExamples": 2, "focus": "Sums", "review": True, "wait": True}
    generation = data(await api.post(f"/datasets/{dataset['id']}/examples/generate", json=request))
    return [
        *(f"/runs/{run['id']}{rest}" for rest in ("", "/trials", "/compare")),
        *(f"/generations/{generation['id']}{rest}" for rest in ("", "/drafts")),
        "/agents/Adder",
    ]


async def with_reviews(api):
    """The same for agents' tasks, a schema, an external run with a verdict, and a copy in another project."""
    dataset = await api.dataset(TASK, QUESTION, name="tasks")
    path, ids = f"/datasets/{dataset['id']}", [example["id"] for example in await api.examples(dataset)]
    data(await api.patch(path, json={"schema": {"metadata": {"properties": {"level": {"type": "integer"}}}}}))
    request = {"datasetId": dataset["id"], "targetAgent": "Function", "external": True, "repeats": 2}
    request |= {"evaluators": [{"name": "mine", "kind": "function"}], "labels": {"branch": "main"}}
    run = f"/runs/{data(await api.post('/runs', json=request))['id']}"
    reply = {"response": "A", "toolCalls": [{"name": "book"}], "usage": {"inputTokens": 7, "outputTokens": 1}}
    results = [{"exampleId": id, "repeat": k, "scores": {"mine": k - 1}, **reply} for id in ids for k in (1, 2)]
    data(await api.post(f"{run}/trials", json={"trials": results}))
    data(await api.post(f"{run}/finish?wait=true"))
    trial, *_ = await api.everything(f"{run}/trials")
    data(await api.put(f"/trials/{trial['id']}/reviews/mine", json={"value": 1, "reason": "Right after all"}))
    assert (await api.put(f"/examples/{ids[0]}/dismissed-findings/flaky")).is_success
    data(await api.post("/projects", json={"name": "other"}))
    copy = data(await api.post(f"{path}/copy", json={"name": COPIED, "project": "other"}))
    return [
        *(path + rest for rest in ("", "/examples", "/versions/1", "/health", "/health?dismissed=true")),
        *(run + rest for rest in ("", "/trials", "/reviews", "/agreement", "/groups?by=level")),
        *(f"/datasets/{copy['id']}{rest}" for rest in ("", "/examples")),
    ]


def as_recorded(response):
    if response.headers["Content-Type"].startswith("application/json"):
        return {"status": response.status_code, "data": response.json().get("data")}
    return {"status": response.status_code, "hex": response.content.hex()}


def without_additions(now, then):
    """Later versions may add fields to a reply."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: without_additions(value, then[name]) for name, value in now.items() if name in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_additions, now, then))
    return now


async def record(stack, folder):
    async with Agents(stack) as agents, stack.as_role("reader") as reader:
        paths = [*await with_history(stack.api), *await with_reviews(stack.api), *await with_jobs(stack.api, agents)]
        replies = {path: as_recorded(await reader.get(path)) for path in paths}
    await stack.until_storage_is_exact()
    async with stack.s3() as s3:
        bucket = {"Bucket": stack.settings["data_bucket_name"]}
        objects = {
            item["Key"]: (await (await s3.get_object(**bucket, Key=item["Key"]))["Body"].read()).hex()
            for item in (await s3.list_objects_v2(**bucket))["Contents"]
        }
    pg_dump = await installed_servers() / "bin/pg_dump"
    dump = subprocess.check_output([pg_dump, "--inserts", "--no-owner", stack.settings["database_url"]]).decode()
    folder.mkdir(parents=True)
    (folder / "database.sql").write_bytes(_NOT_PORTABLE.sub("", dump).encode())
    recorded = {"token": reader.token, "objects": objects, "replies": replies}
    (folder / "recorded.json").write_text(json.dumps(recorded, indent=1) + "\n")


async def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        async with private_servers(Path(scratch)) as servers, running_stack(servers) as stack:
            await record(stack, folder)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
