"""Runs one of the three processes with traps around its functions, so that the product needs no fault hooks.

A trap is armed by a file named for its moment. The first replica to get there takes the file, writes down what it was
doing, and freezes. moments.py then looks for itself at how far the work had come, and strikes.
"""

import functools
import json
import os
import pkgutil
import runpy
import signal
import sys
from pathlib import Path

from evalstore.errors import Conflict, DatasetQuotaReached

NO_DEDUPLICATION = "no deduplication"
REFUSED_NOT_TOLD = "upload refused, client not told"
TAKEN_NOT_BEGUN = "write taken, not begun"
REFUSAL_NOT_ACKNOWLEDGED = "refusal sent, command not acknowledged"


def around(target):
    """Replace the function of this dotted name with `wrapper(original, ...)`."""

    def install(wrapper):
        owner_name, _, name = target.rpartition(".")
        owner = pkgutil.resolve_name(owner_name)
        original = getattr(owner, name)

        @functools.wraps(original)
        async def wrapped(*arguments, **options):
            return await wrapper(original, *arguments, **options)

        setattr(owner, name, wrapped)

    return install


def spring(traps, moment, subject):
    try:
        (traps / moment).unlink()
    except FileNotFoundError:
        return
    (traps / "writing").write_text(json.dumps({"pid": os.getpid(), "subject": subject}, default=str))
    (traps / "writing").rename(traps / "sprung")
    os.kill(os.getpid(), signal.SIGSTOP)


def quota_mark(traps, key_hash):
    """A file that exists once the quota has refused the call with this key, whether or not its client heard."""
    return traps / f"over quota {key_hash.hex()}"


def trap_api(traps):
    @around("evalstore_runtime.amqp.broker.Broker.publish")
    async def _(publish, broker, message, routing_key, **options):
        is_event = routing_key.startswith("evalstore.") and options.get("exchange")
        if is_event or options.get("mandatory"):
            spring(traps, f"{'event' if is_event else 'work'} committed, not published", message.body.decode())
        await publish(broker, message, routing_key, **options)
        if is_event or options.get("mandatory"):
            spring(traps, "message published, not retired", message.body.decode())

    @around("evalstore_api.datasets.queries.pending_objects.link")
    async def _(link, call, tx, *ids):
        spring(traps, "file uploaded, not linked", ids[0])
        await link(call, tx, *ids)

    @around("evalstore_api.datasets.artifacts.settle")
    async def _(settle, call, *arguments):
        try:
            return await settle(call, *arguments)
        except DatasetQuotaReached:
            if call.attempt:
                quota_mark(traps, call.attempt.key_hash).touch()
            raise

    @around("evalstore_api.core.artifact_store.ArtifactStore.destroy")
    async def _(destroy, store, *, staged, final):
        await destroy(store, staged=staged, final=final)
        if final:
            spring(traps, "object destroyed, not struck off", final[0])

    @around("evalstore_api.core.idempotency.save")
    async def _(save, tx, attempt, record):
        if not (traps / NO_DEDUPLICATION).exists():
            await save(tx, attempt, record)
            spring(traps, "write made, not committed", attempt.key_hash.hex())

    @around("evalstore_api.core.dispatch._run_once")
    async def _(run, operation, call, request):
        if call.attempt:
            spring(traps, TAKEN_NOT_BEGUN, operation.name)
        reply = await run(operation, call, request)
        if call_id := getattr(request, "message", None):
            spring(traps, f"{call_id.partition('-')[0]} write committed, not acknowledged", call_id)
        return reply

    @around("evalstore_api.core.commands.perform")
    async def _(perform, operation, services, caller, request, **options):
        try:
            return await perform(operation, services, caller, request, **options)
        except DatasetQuotaReached:
            spring(traps, REFUSED_NOT_TOLD, getattr(request, "upload_id", None))
            raise

    @around("evalstore_api.transports.queue.consumers.send_reply")
    async def _(send, mesh, command, outcome):
        await send(mesh, command, outcome)
        if outcome.status == Conflict.status:
            spring(traps, REFUSAL_NOT_ACKNOWLEDGED, command.message_id)

    @around("evalstore_api.generations.worker_rpc.GenerationRpc.submit")
    async def _(submit, batches, request):
        reply = await submit(batches, request)
        spring(traps, "drafts saved, worker not told", [request.generation_id, request.batch])
        return reply


def trap_artifacts(traps):
    @around("evalstore_artifacts.operations.Operations.admit")
    async def _(admit, operations, request):
        reply = await admit(operations, request)
        spring(traps, "file admitted, not acknowledged", request.object_id)
        return reply


def trap_worker(traps):
    @around("aio_pika.IncomingMessage.ack")
    async def _(ack, message):
        work = json.loads(message.body)
        if "batch" in work:
            spring(traps, "batch submitted, not acknowledged", [work["generationId"], work["batch"]])
        else:
            spring(traps, "trial submitted, not acknowledged", [work["runId"], work["slot"]])
        await ack(message)


if __name__ == "__main__":
    kind, folder = sys.argv[1:]
    {"api": trap_api, "artifacts": trap_artifacts, "worker": trap_worker}[kind](Path(folder))
    runpy.run_module(f"evalstore_{kind}", run_name="__main__")
