"""The doctor checks each connection, and compares the bucket with the files and the quotas."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from itertools import accumulate
from uuid import UUID

from asyncpg import Record

from evalstore.errors import ArtifactServiceUnavailable, NotFound, Unavailable
from evalstore.models.admin import (
    MOST_LISTED,
    ConnectionState,
    ContentsReport,
    Diagnose,
    Diagnosis,
    MissingObject,
    Repair,
    Repaired,
    StorageReport,
    UnreferencedObject,
    VerifyContents,
)
from evalstore.models.tokens import Role
from evalstore_api.admin import queries
from evalstore_api.core import disks
from evalstore_api.core.artifact_store import ObjectMissing, storage_seconds
from evalstore_api.core.ids import new_id
from evalstore_api.core.operation import Call, Services, operation
from evalstore_api.datasets.locks import locked
from evalstore_runtime.amqp.broker import BrokerError
from evalstore_runtime.amqp.rpc import Reply, Rpc
from evalstore_runtime.messages.artifacts import (
    PAGE,
    CheckBuckets,
    DeleteObjects,
    FindObjects,
    HashObjects,
    ListObjects,
)
from evalstore_runtime.messages.generations import DraftBatch
from evalstore_runtime.messages.trials import RunSlot
from evalstore_runtime.observability.probes import Check, problem_of

_DATABASE = "database"
_DATA_BUCKET = "data bucket"

_CHECK_SECONDS = 5

_CALL_SECONDS = 60
_BYTES_PER_CALL = 200_000_000


@operation("doctor.diagnose", "GET /doctor", role=Role.ADMIN, scope="server", slow=True)
async def diagnose(call: Call, request: Diagnose) -> Diagnosis:
    """Check each connection, and compare the bucket with the files that refer to it and with the quotas."""
    states = await _check_connections(call.services)
    working = {state.name for state in states if not state.problem}
    storage = wrong_quotas = None
    if _DATABASE in working:
        async with call.connection() as connection:
            wrong_quotas = await queries.wrong_quotas(connection, most=MOST_LISTED)
        if _DATA_BUCKET in working:
            storage = await StorageAudit(call.services).report()
    return Diagnosis(connections=states, storage=storage, wrong_quotas=wrong_quotas)


@operation("doctor.verify", "GET /doctor/contents", role=Role.ADMIN, scope="server", slow=True)
async def verify_contents(call: Call, request: VerifyContents) -> ContentsReport:
    """Read the next files from the bucket, and compare their bytes with their `contentHash`.

    One call reads up to 1,000 files or about 200 MB. Pass the reply's `next` as `after` until it is null.
    """
    return await StorageAudit(call.services).verify(after=request.after or UUID(int=0))


@operation("doctor.repair", "POST /doctor/repair", role=Role.ADMIN, scope="server", slow=True)
async def repair(call: Call, request: Repair) -> Repaired:
    """Delete the objects that nothing refers to, or recount the quotas that are wrong."""
    # A deletion cannot be rolled back, so a repeat must be known before it begins.
    await call.require_first_attempt()
    count, size = await StorageAudit(call.services).delete_unreferenced() if request.delete_unreferenced else (0, 0)
    recounted = await _recount_quotas(call) if request.recount_quotas else 0
    repaired = Repaired(deleted_objects=count, deleted_bytes=size, recounted_datasets=recounted)
    async with call.transaction() as tx:
        await call.remember(tx, repaired)
    return repaired


async def _recount_quotas(call: Call) -> int:
    async with call.connection() as connection:
        wrong = await queries.wrong_quotas(connection, most=None)
    for quota in wrong:
        with suppress(NotFound):
            async with locked(call, quota.dataset_id, even_bundled=True) as (tx, _):
                await queries.recount(tx, quota.dataset_id)
    return len(wrong)


async def _check_connections(services: Services) -> list[ConnectionState]:
    """Try each connection. One that lies behind another that is down is not tried, and so not blamed."""
    database, private = await asyncio.gather(
        _state(_DATABASE, services.database.is_reachable, "Check it and EVAL_DATABASE_URL."), _behind_broker(services)
    )
    states = [database, await _state("disks", disks.have_room, "Make room there."), *private]
    if services.mesh:
        states.append(await _state("mesh", services.mesh.is_connected, "Check RabbitMQ and EVAL_MESH_AMQP_URL."))
    if services.provider:
        fault = services.provider.fault and f"Its keys cannot be fetched: {services.provider.fault}."
        states.append(ConnectionState(name="identity provider", problem=fault))
    return states


async def _state(name: str, check: Check, advice: str) -> ConnectionState:
    problem = await problem_of(check, _CHECK_SECONDS)
    return ConnectionState(name=name, problem=problem and f"{problem} {advice}")


async def _behind_broker(services: Services) -> list[ConnectionState]:
    advice = "What lies behind the broker cannot be checked. Check RabbitMQ and EVAL_AMQP_URL."
    if (broker := await _state("broker", services.broker.is_connected, advice)).problem:
        return [broker]
    try:
        workers = [
            await _workers(services, "generation worker", DraftBatch.queue),
            await _workers(services, "trial worker", RunSlot.queue),
        ]
    except BrokerError:
        return [ConnectionState(name="broker", problem=f"RabbitMQ did not answer. {advice}")]
    return [broker, *workers, *await _artifact_store(services)]


async def _workers(services: Services, name: str, queue: str) -> ConnectionState:
    if await services.broker.count_consumers(queue):
        return ConnectionState(name=name)
    return ConnectionState(name=name, problem=f"None is listening on {queue}. Start `evalstore serve worker`.")


async def _artifact_store(services: Services) -> list[ConnectionState]:
    try:
        buckets = await services.rpc.call(CheckBuckets(installation=services.installation), timeout=_CHECK_SECONDS)
    except BrokerError as error:
        problem = f"It cannot be reached: {error}. Start `evalstore serve artifacts`."
        return [ConnectionState(name="artifact store", problem=problem)]
    states = [ConnectionState(name="artifact store"), *buckets.states]
    return [*states, await _transfers(services)] if ConnectionState(name=_DATA_BUCKET) in states else states


async def _transfers(services: Services) -> ConnectionState:
    """The API moves files' bytes itself, so it too must reach S3. A 404 for an unused id shows that it does."""
    problem = None
    try:
        async with aclosing(services.store.get(await services.store.grant_download(new_id()))) as chunks:
            with suppress(ObjectMissing):
                await anext(chunks, None)
    except Unavailable as error:
        problem = f"{error.message.partition('. ')[0]}. The API must reach the artifact store's EVAL_S3_ENDPOINT_URL."
    return ConnectionState(name="file transfers", problem=problem)


@dataclass
class StorageAudit:
    """Compares the bucket with the database, a page at a time and with no lock, while files come and go.

    A key is in the database, as an upload or a file, from before it is written until after it is destroyed. So looking
    at one side, then at the other, and then at the first again tells a true difference from a change in between.
    """

    services: Services
    files: int = field(default=0, init=False)
    objects: int = field(default=0, init=False)

    async def report(self) -> StorageReport:
        missing: list[MissingObject] = []
        unreferenced: list[UnreferencedObject] = []
        missing_count = unreferenced_count = unreferenced_bytes = 0
        async for found in self._missing():
            missing_count += len(found)
            missing += found[: MOST_LISTED - len(missing)]
        async for sizes in self._unreferenced():
            unreferenced_count += len(sizes)
            unreferenced_bytes += sum(sizes.values())
            listed = list(sizes)[: MOST_LISTED - len(unreferenced)]
            unreferenced += [UnreferencedObject(key=self._key(name), size=sizes[name]) for name in listed]
        return StorageReport(
            files=self.files,
            objects=self.objects,
            missing_count=missing_count,
            missing=missing,
            unreferenced_count=unreferenced_count,
            unreferenced_bytes=unreferenced_bytes,
            unreferenced=unreferenced,
        )

    async def verify(self, *, after: UUID) -> ContentsReport:
        listed = await self._files(after)
        bytes_before = accumulate((file["size"] for file in listed), initial=0)
        files = [file for file, before in zip(listed, bytes_before, strict=False) if before < _BYTES_PER_CALL]
        size = sum(file["size"] for file in files)
        request = HashObjects(installation=self.services.installation, names=[str(file["id"]) for file in files])
        read = await self._ask(request, more_seconds=storage_seconds(size))
        suspects = [file["id"] for file in files if read.hashes.get(str(file["id"])) != file["content_hash"]]
        return ContentsReport(
            files=len(files),
            bytes=size,
            faulty=await self._still_stored(suspects, read.sizes, read.hashes),
            next=files[-1]["id"] if len(files) < len(listed) or len(listed) == PAGE else None,
        )

    async def delete_unreferenced(self) -> tuple[int, int]:
        """How many objects and bytes. Ids are never reused, so nothing can come to refer to one of them."""
        count = size = 0
        async for sizes in self._unreferenced():
            await self._ask(DeleteObjects(installation=self.services.installation, names=list(sizes)))
            count, size = count + len(sizes), size + sum(sizes.values())
        return count, size

    async def _missing(self) -> AsyncIterator[list[MissingObject]]:
        after = UUID(int=0)
        while files := await self._files(after):
            self.files, after = self.files + len(files), files[-1]["id"]
            sizes = await self._sizes([str(file["id"]) for file in files])
            if suspects := [file["id"] for file in files if sizes.get(str(file["id"])) != file["size"]]:
                yield await self._still_stored(suspects, sizes, {})

    async def _files(self, after: UUID) -> list[Record]:
        async with self.services.database.connection() as connection:
            return await queries.stored_files(connection, after=after, most=PAGE)

    async def _still_stored(
        self, suspects: list[UUID], sizes: dict[str, int], hashes: dict[str, str]
    ) -> list[MissingObject]:
        async with self.services.database.connection() as connection:
            files = {str(file["id"]): file for file in await queries.describe_stored(connection, suspects)}
        return [
            MissingObject(**file, key=self._key(name), stored_size=sizes.get(name), stored_hash=hashes.get(name))
            for name, file in files.items()
        ]

    async def _unreferenced(self) -> AsyncIterator[dict[str, int]]:
        after = ""
        while sizes := (await self._ask(ListObjects(installation=self.services.installation, after=after))).sizes:
            self.objects, after = self.objects + len(sizes), max(sizes)
            async with self.services.database.connection() as connection:
                known = await queries.known_objects(connection, _ids_among(sizes))
            suspects = sizes.keys() - set(map(str, known))
            if suspects and (still_there := await self._sizes(suspects)):
                yield still_there

    async def _sizes(self, names: Collection[str]) -> dict[str, int]:
        return (await self._ask(FindObjects(installation=self.services.installation, names=list(names)))).sizes

    async def _ask(self, request: Rpc[Reply], *, more_seconds: float = 0) -> Reply:
        try:
            return await self.services.rpc.call(request, timeout=_CALL_SECONDS + more_seconds)
        except BrokerError as error:
            raise ArtifactServiceUnavailable(f"The artifact store cannot be reached: {error}.") from error

    def _key(self, name: str) -> str:
        return f"{self.services.installation}/objects/{name}"


def _ids_among(names: Collection[str]) -> list[UUID]:
    ids = []
    for name in names:
        with suppress(ValueError):
            ids.append(UUID(name))
    return ids
