"""schemathesis sends every operation valid and invalid requests, and holds the replies to the OpenAPI document."""

import asyncio
import json
import os
import shlex
import sys
from pathlib import Path
from uuid import uuid4

import aio_pika

from evalstore_runtime.messages.generations import DraftBatch
from evalstore_runtime.messages.trials import RunSlot
from tests.support.api_client import data
from tests.support.paths import ROOT
from tests.support.runs import Agents, adding, run_to_end, sums
from tests.support.scripted_agents import drafting

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)
QUICK = "--generation-deterministic --phases fuzzing --max-examples 25"
# Ids that it picked up from replies would let one operation destroy what another needs.
SETTINGS = "".join(f"phases.{phase}.extra-data-sources.responses = false\n" for phase in ("coverage", "fuzzing"))
FILE = {"filename": "notes.txt", "content": "text"}
ROLES = ("inputArtifact", "expectedArtifact")


async def test_every_reply_conforms_to_the_document_whatever_the_request(custom_stack, tmp_path):
    async with custom_stack() as stack:
        (tmp_path / "real.json").write_text(json.dumps(await real_values(stack)))
        document = (await stack.probes.get(f"{stack.url}/openapi.json")).json()
        # The worker would call the made-up URLs that agents are about to be given. Nothing else calls any.
        await stack.stop("worker")
        exit_code, output = await schemathesis(stack, tmp_path)
    await drop_waiting_work(stack)

    assert exit_code == 0, output
    replies = map(str.split, (tmp_path / "statuses.txt").read_text().splitlines())
    operations = {operation["operationId"] for path in document["paths"].values() for operation in path.values()}
    never_succeeded = operations - {name for name, status in replies if status.startswith("2")}
    assert len(never_succeeded) <= len(operations) // 10, sorted(never_succeeded)


async def schemathesis(stack, folder):
    (folder / "schemathesis.toml").write_text(SETTINGS)
    process = await asyncio.create_subprocess_exec(
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{stack.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {stack.token}", "--checks", CHECKS, "--max-redirects", "0"),
        *("--suppress-health-check", "all", "--no-shrink", "--continue-on-failure"),
        *shlex.split(os.environ.get("EVALSTORE_SCHEMATHESIS", QUICK)),
        env={"SCHEMATHESIS_HOOKS": str(ROOT / "tests/fuzz/api_hooks.py"), "PYTHONHASHSEED": "0"},
        cwd=folder,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        output = (await process.communicate())[0].decode()
    finally:
        if process.returncode is None:
            process.kill()
    print(output)
    return process.returncode, output


async def real_values(stack):
    """By operation, or by the first part of its name. One that destroys a thing gets a thing of its own."""
    api = stack.api
    dataset, example = await filled_dataset(api)
    async with Agents(stack) as agents:
        await agents(drafting(first={"input_file": FILE, "expected_file": FILE}), name="Orchestrator")
        target = await agents(adding(), name="Target")
        await api.register("Spare", target)
        baseline, run = [await run_to_end(api, dataset, target) for _ in range(2)]
        generations = [await awaiting_review(api) for _ in range(3)]
    trial = data(await api.get(f"/runs/{run['id']}/trials"))[0]
    draft = data(await api.get(f"/generations/{generations[0]}/drafts"))[0]
    token = data(await api.post("/tokens", json={"name": "spare", "role": "reader"}))
    files = {"exampleId": (await filled_dataset(api))[1]["id"]}
    return {
        "*": {
            "datasetId": dataset["id"],
            "exampleId": (await filled_dataset(api))[1]["id"],
            "generationId": generations[0],
            "draftId": draft["id"],
            "runId": run["id"],
            "baseline": baseline["id"],
            "against": dataset["name"],
            "version": "v1",
            "from": 1,
            "to": "v1",
            "targetAgent": "Target",
            "judgeAgent": "Target",
        },
        "reviews": {"trialId": trial["id"], "evaluator": "exact_match", "into": "acceptedResponses"},
        "reviews.step": {"version": None},
        "reviews.confirm": {"exampleId": (await api.add(dataset, metadata={"logged_response": "Yes"}))["id"]},
        "health": {"evaluator": "exact_match"},
        "artifacts": {"exampleId": example["id"], "filename": "notes.txt", "version": 0},
        **{f"artifacts.attach.{role}": {"exampleId": (await api.add(dataset))["id"]} for role in ROLES},
        **{f"artifacts.remove.{role}": files for role in ROLES},
        **{
            name: {"datasetId": (await filled_dataset(api))[0]["id"]}
            for name in ("datasets.delete", "datasets.restore", "examples.import")
        },
        "examples.delete": {"exampleId": (await api.add(dataset))["id"]},
        "releases.delete": {"name": "v2"},
        "generations.accept": {"generationId": generations[1]},
        "generations.cancel": {"generationId": generations[2]},
        "agents.get": {"name": "Target"},
        "agents.register": {"url": target.registration["url"]},
        "agents.delete": {"name": "Spare"},
        "tokens.delete": {"tokenId": token["id"]},
        **{f"deadLetters.{verb}": {"deadLetterId": await dead_letter(stack)} for verb in ("replay", "delete")},
    }


async def filled_dataset(api):
    dataset = await api.dataset(*sums(3, tags=["sums"], split="test", metadata={"topic": "sums"}))
    example = await api.add(dataset, "1?", input={"query": "1?"}, context=["c"], sandbox={"type": "docker"})
    for role in ROLES:
        data(await api.attach(example, role=role))
    for name in ("v1", "v2"):
        data(await api.release(dataset, name))
    return dataset, example


async def awaiting_review(api):
    body = {"numExamples": 2, "focus": "Sums", "review": True}
    return data(await api.post("/datasets/generate?wait=true", json=body))["id"]


async def dead_letter(stack):
    await stack.sql("insert into dead_letters (id, operation, body) values ($1, 'datasets.list', '{}')", id := uuid4())
    return str(id)


async def drop_waiting_work(stack):
    """The next stack on this vhost should not have to work through it."""
    async with await aio_pika.connect(stack.settings["amqp_url"]) as connection:
        channel = await connection.channel()
        for work in (DraftBatch, RunSlot):
            await (await channel.get_queue(work.queue)).purge()
