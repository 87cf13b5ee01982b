import asyncio
import hashlib
import json
import os
import sys
from contextlib import asynccontextmanager

import aio_pika
import pytest
from aio_pika.exceptions import ChannelClosed
from aiormq import spec
from pamqp import encode

from evalstore_api.core.commands import AT_ONCE, COMMANDS_QUEUE
from evalstore_runtime.amqp.broker import MAX_MESSAGE_BYTES
from tests.support.api_client import data, error, eventually, unique
from tests.support.paths import ROOT
from tests.support.scripted_agents import a2a_agent, stalling


async def upload(stack, mesh, content, filename):
    request = {"filename": filename, "size": len(content), "contentHash": hashlib.sha256(content).hexdigest()}
    started = data(await mesh.send("uploads.start", request))
    assert (await stack.probes.put(started["url"], headers=started["headers"], content=content)).is_success
    return started["uploadId"]


async def test_a_command_gets_the_status_and_body_that_http_gives(api, mesh):
    dataset = data(await mesh.send("datasets.create", {"name": unique()}), 201)
    where = {"datasetId": dataset["id"]}
    example = data(await mesh.send("examples.create", where | {"prompt": "p", "metadata": {"n": 10**30}}), 201)

    listed = await mesh.send("examples.list", where | {"pageSize": 5, "filter": {"n": 10**30}})
    assert listed.text == (await api.get(f"/datasets/{dataset['id']}/examples?pageSize=5")).text
    error(await mesh.send("examples.create", where | {"prompt": "q", "ifVersion": 0}), 409, "VERSION_CONFLICT")
    assert "promt" in error(await mesh.send("examples.create", where | {"promt": "q"}), 422)
    assert await mesh.send("examples.delete", {"example_id": example["id"]}) == (204, "")


async def test_bytes_travel_by_presigned_url(stack, api, mesh, dataset):
    importing = {"datasetId": dataset["id"], "uploadId": await upload(stack, mesh, b"ask\nWhy?\n", "faq.csv")}
    error(await mesh.send("examples.import", importing), 422, "IMPORT_INVALID")
    data(await mesh.send("examples.import", importing | {"promptField": "ask", "dryRun": True}))
    assert data(await mesh.send("examples.import", importing | {"promptField": "ask"}))["created"] == 1

    (example,) = await api.examples(dataset)
    assert example["source"]["file"] == "faq.csv"
    where = {"exampleId": example["id"], "role": "expectedArtifact"}
    attach = where | {"uploadId": await upload(stack, mesh, b"# Because", "answer.md")}
    attached = await mesh.send("artifacts.attach", attach, message_id="attach once")
    assert data(attached)["mimeType"] == "text/markdown"
    assert await mesh.send("artifacts.attach", attach, message_id="attach once") == attached
    assert (await stack.probes.get(data(await mesh.send("artifacts.get", where))["url"])).content == b"# Because"

    binary = where | {"uploadId": await upload(stack, mesh, b"\0\1", "answer.md")}
    error(await mesh.send("artifacts.attach", binary), 422, "EXPECTED_ARTIFACT_NOT_TEXT")
    await stack.until_storage_is_exact()


async def test_a_redelivered_command_has_one_effect_and_gets_the_same_reply(api, mesh, dataset):
    command, message_id = {"datasetId": dataset["id"], "prompt": "once"}, unique()

    replies = await asyncio.gather(*(mesh.send("examples.create", command, message_id=message_id) for _ in range(5)))
    await api.edit(data(replies[0], 201), prompt="edited since")
    replies.append(await mesh.send("examples.create", command, message_id=message_id))
    assert len(set(replies)) == 1
    assert await api.prompts(dataset) == ["edited since"]


@pytest.mark.parametrize(
    ("operation", "body", "properties", "status"),
    [
        ("datasets.list", b"{not json", {}, 400),
        ("datasets.list", b"\xff\xfe", {}, 400),
        ("datasets.list", b"[]", {}, 400),
        ("datasets.list", b"[" * 100_000, {}, 422),
        ("datasets.list", {}, {"headers": {}}, 401),
        ("datasets.list", {}, {"headers": {"authorization": 7}}, 401),
        ("datasets.list", {}, {"headers": {"authorization": "Bearer wrong"}}, 401),
        ("datasets.fly", {}, {}, 404),
        ("examples.export", {}, {}, 404),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_malformed_message_gets_an_error_and_blocks_nothing(mesh, operation, body, properties, status):
    await mesh.publish(operation, body, **properties | {"reply_to": None})

    error(await mesh.send(operation, body, **properties), status)
    data(await mesh.send("datasets.list", b""))


async def test_a_reply_too_large_for_the_broker_is_413(api, mesh):
    dataset = await api.dataset(*(letter * 6_000_000 for letter in "abc"))

    assert "pageSize" in error(await mesh.send("examples.list", {"datasetId": dataset["id"]}), 413)
    assert len(data(await mesh.send("examples.list", {"datasetId": dataset["id"], "pageSize": 2}))) == 2
    await api.delete(f"/datasets/{dataset['id']}")


async def test_a_command_is_settled_though_the_callers_queue_rejects_its_reply(api, mesh, dataset, caplog):
    """The broker also rejects a reply to a queue whose node is down."""
    full = await mesh.channel.declare_queue(
        exclusive=True, arguments={"x-max-length": 0, "x-overflow": "reject-publish"}
    )
    example = {"datasetId": dataset["id"], "prompt": "Once"}

    await mesh.publish("examples.create", example, message_id=unique(), reply_to=full.name)

    async def is_dropped():
        return "reply dropped" in caplog.text

    await eventually(is_dropped)
    assert await api.prompts(dataset) == ["Once"]


async def test_a_saved_write_whose_reply_is_too_large_has_a_code_of_its_own_and_its_reply_by_http(api, mesh, dataset):
    example = await api.add(dataset, "\x01" * 3_000_000)  # JSON spends six bytes on each.
    key, edit = unique(), {"tags": ["edited"]}

    sent = await mesh.send("examples.update", edit | {"exampleId": example["id"]}, message_id=key)
    assert "carried out" in error(sent, 413, "REPLY_TOO_LARGE")
    await api.edit(example, tags=["edited since"])
    repeated = await api.patch(f"/examples/{example['id']}", json=edit, headers={"Idempotency-Key": key})
    assert (data(repeated)["tags"], data(repeated)["version"]) == (["edited"], 2)
    await api.delete(f"/datasets/{dataset['id']}")


async def test_a_command_whose_error_is_too_large_for_the_broker_is_still_answered(mesh):
    assert "422" in error(await mesh.send("datasets.list", {"x" * 9_000_000: 1}), 413, "TOO_LARGE")


async def test_a_command_too_large_to_postpone_is_dead_lettered(stack, api, mesh):
    command = json.dumps({"filename": "a", "size": 0, "contentHash": "0" * 64}).encode()
    async with stack.without("artifacts"):
        await mesh.publish("uploads.start", command.ljust(MAX_MESSAGE_BYTES + 1), reply_to=None)
        (letter,) = await eventually(lambda: api.everything("/dead-letters"))

    assert data(await api.post(f"/dead-letters/{letter['id']}/replay"))["error"] is None


async def test_a_reply_cannot_be_steered_into_our_own_queue(api, mesh):
    steered, after = unique(), unique()
    await mesh.publish("datasets.create", {"name": steered}, reply_to=COMMANDS_QUEUE)
    data(await mesh.send("datasets.create", {"name": after}))

    assert await api.everything("/datasets", name=steered) == []


@pytest.mark.parametrize("attempt", ["read commands", "tap commands", "forge an event"])
async def test_a_mesh_service_cannot_read_commands_or_forge_events(mesh, attempt):
    queue = await mesh.channel.declare_queue(exclusive=True)
    commands = await mesh.channel.get_queue(COMMANDS_QUEUE, ensure=False)
    events = await mesh.channel.get_exchange("evalstore.events", ensure=False)
    attempts = {
        "read commands": commands.get,
        "tap commands": lambda: queue.bind("evalstore.commands", "#"),
        "forge an event": lambda: events.publish(aio_pika.Message(b"{}"), "evalstore.dataset.deleted"),
    }

    with pytest.raises(ChannelClosed, match="ACCESS_REFUSED"):
        await attempts[attempt]()


async def test_every_change_is_announced_without_example_text(api, mesh):
    dataset = await api.dataset("secret prompt")
    path = f"/datasets/{dataset['id']}"
    error(await api.import_(dataset, "city\nOslo\n"), 422)
    data(await api.import_(dataset, "prompt\nsecret rehearsal\n", dryRun=True))
    data(await api.import_(dataset, "prompt\nsecret import\n"))
    data(await api.release(dataset, "v1"))
    await api.delete(f"{path}/releases/v1")
    data(await api.patch(path, json={"description": "Described"}))
    await api.delete(path)

    events = await mesh.events_about(dataset["id"], 7)
    assert [(event["type"].removeprefix("evalstore."), event["data"]["version"]) for event in events] == [
        ("dataset.created", 0),
        ("dataset.changed", 1),
        ("dataset.changed", 2),
        ("release.created", 2),
        ("release.deleted", 2),
        ("dataset.changed", 2),
        ("dataset.deleted", 2),
    ]
    assert {(event["specversion"], event["data"]["datasetId"]) for event in events} == {("1.0", dataset["id"])}
    assert len({event["id"] for event in events}) == 7
    assert "secret" not in json.dumps(events)


@asynccontextmanager
async def broken_for(stack, name):
    """A fault on our side that no retry mends."""
    await stack.sql(f"alter table datasets add constraint broken check (name <> '{name}')")
    try:
        yield
    finally:
        await stack.sql("alter table datasets drop constraint broken")


async def test_a_command_that_keeps_failing_is_dead_lettered_and_can_be_replayed(stack, api, mesh):
    name = unique()
    async with stack.as_role("editor") as editor, broken_for(stack, name):
        mesh.token = editor.token
        await mesh.publish("datasets.create", {"name": name}, message_id=name, correlation_id="call")
        error(await mesh.reply("call"), 500)
        (letter,) = await eventually(lambda: api.everything("/dead-letters"))
        assert (letter["operation"], letter["messageId"]) == ("datasets.create", name)
        assert not await stack.sql("select from dead_letters d where strpos(d::text, $1) > 0", editor.token)
        assert "again" in error(await api.post(f"/dead-letters/{letter['id']}/replay"), 500)

    assert data(await api.post(f"/dead-letters/{letter['id']}/replay"))["status"] == 201
    created = await mesh.reply("call")
    assert await api.everything("/datasets", name=name) == [data(created, 201)]
    assert await api.everything("/dead-letters") == []
    assert await mesh.send("datasets.create", {"name": name}, message_id=name) == created


async def test_a_dead_letter_expires_before_its_idempotency_record(stack, api, mesh):
    name = unique()
    async with broken_for(stack, name):
        await mesh.publish("datasets.create", {"name": name}, reply_to=None)
        (letter,) = await eventually(lambda: api.everything("/dead-letters"))

    await stack.sql("update dead_letters set expires_at = expires_at - interval '24 hours'")
    assert await api.everything("/dead-letters") == []
    error(await api.post(f"/dead-letters/{letter['id']}/replay"), 404)


async def test_the_documented_example_runs(stack):
    script = ROOT / "docs" / "examples" / "mesh_service.py"
    environment = os.environ | {"EVALSTORE_TOKEN": stack.token}
    process = await asyncio.create_subprocess_exec(
        sys.executable, script, stack.servers.mesh_amqp_url, env=environment, stdout=asyncio.subprocess.PIPE
    )

    assert (await process.communicate())[0].decode().endswith("is at version 1\n")


@pytest.mark.parametrize("odd", ["correlation_id", "message_id", "timestamp", "delivery_mode", "header name"])
async def test_properties_that_are_legal_but_odd_harm_nothing(stack, mesh, monkeypatch, odd):
    channel = await mesh.channel.get_underlay_channel()
    if odd == "delivery_mode" and channel.connection.server_properties["version"].startswith("3.10."):
        pytest.skip("RabbitMQ 3.10 refuses an unknown delivery mode itself")
    raw_id = "".join(chr(0xF700 + byte) for byte in b"\xff\x00\xfe")  # Sent as those three bytes.
    properties = spec.Basic.Properties(
        headers={"authorization": f"Bearer {stack.token}"}, reply_to=mesh.reply_to, correlation_id="call"
    )
    if odd == "header name":
        properties.headers["NAME"] = 1
        monkeypatch.setitem(
            encode.METHODS, "table", lambda table: encode.field_table(table).replace(b"NAME", b"\xff" * 4)
        )
    else:
        setattr(properties, odd, {"timestamp": 1, "delivery_mode": 3}.get(odd, raw_id))
        monkeypatch.setitem(encode.METHODS, "timestamp", lambda _: (2 * 10**18).to_bytes(8))
    await channel.basic_publish(
        b"{}", exchange="evalstore.commands", routing_key="datasets.list", properties=properties
    )

    assert (await mesh.reply(properties.correlation_id)).status_code == (401 if odd == "header name" else 200)


async def test_a_service_names_its_own_queues_as_it_likes(stack):
    async with await aio_pika.connect_robust(stack.servers.mesh_amqp_url) as connection:
        channel = await connection.channel()
        for name in (None, unique("replies")):
            queue = await channel.declare_queue(name, exclusive=True)
            await queue.bind("evalstore.events", "#")
            assert await queue.get(fail=False) is None
        with pytest.raises(ChannelClosed, match="ACCESS_REFUSED"):
            await channel.exchange_delete("mesh")


async def test_commands_that_wait_out_an_outage_block_no_others(stack, api, mesh, example):
    upload_id = await upload(stack, mesh, b"text", "notes.txt")
    where = {"exampleId": example["id"], "role": "inputArtifact"}
    async with stack.without("artifacts"):
        await mesh.publish("artifacts.attach", where | {"uploadId": upload_id}, reply_to=None)
        for _ in range(AT_ONCE + 10):
            await mesh.publish("uploads.start", {"filename": "a", "size": 0, "contentHash": "0" * 64}, reply_to=None)
        assert data(await mesh.send("examples.get", {"exampleId": example["id"]})) == example

    async def is_attached():
        return (await api.download(example)).is_success

    await eventually(is_attached)


async def test_commands_that_wait_for_a_job_block_no_others(api, mesh):
    async with a2a_agent(stalling()) as agent:
        await api.register("Orchestrator", agent)
        job = {"generationId": data(await mesh.send("generations.start", {"numExamples": 1, "focus": "x"}), 202)["id"]}
        waiting = [asyncio.create_task(mesh.send("generations.get", job | {"wait": True})) for _ in range(AT_ONCE + 10)]
        await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)

        data(await mesh.send("generations.cancel", job))
        assert {reply.status_code for reply in await asyncio.gather(*waiting)} == {200, 503}
