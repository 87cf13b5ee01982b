"""Compares the bucket with the database, a page at a time and with no lock, while files come and go.

A key is in the database, as an upload or a file, from before it is written until after it is destroyed. So looking at
one side, then at the other, and then at the first again tells a true difference from a change in between.
"""

from collections.abc import AsyncIterator, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from uuid import UUID

from asyncpg import Record

from evalstore.errors import ArtifactServiceUnavailable
from evalstore.models.doctor import MOST_LISTED, MissingObject, StorageReport, UnreferencedObject
from evalstore_api.call import Services
from evalstore_api.doctor import queries
from evalstore_runtime.broker import BrokerError
from evalstore_runtime.messages.inspection import PAGE, DeleteObjects, FindObjects, ListObjects
from evalstore_runtime.rpc import Reply, Rpc

_CALL_SECONDS = 60


@dataclass
class Comparison:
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

    async def delete_unreferenced(self) -> tuple[int, int]:
        """How many objects and bytes. Ids are never reused, so nothing can come to refer to one of them."""
        count = size = 0
        async for sizes in self._unreferenced():
            await self._ask(DeleteObjects(installation=self.services.installation, names=list(sizes)))
            count, size = count + len(sizes), size + sum(sizes.values())
        return count, size

    async def _missing(self) -> AsyncIterator[list[MissingObject]]:
        after = UUID(int=0)
        while True:
            async with self.services.database.connection() as connection:
                files = await queries.standing_files(connection, after=after, most=PAGE)
            if not files:
                return
            self.files, after = self.files + len(files), files[-1]["id"]
            sizes = await self._sizes([str(file["id"]) for file in files])
            if suspects := [file["id"] for file in files if sizes.get(str(file["id"])) != file["size"]]:
                async with self.services.database.connection() as connection:
                    still_standing = await queries.describe_standing(connection, suspects)
                yield [self._describe(file, sizes) for file in still_standing]

    async def _unreferenced(self) -> AsyncIterator[dict[str, int]]:
        after = ""
        while sizes := (await self._ask(ListObjects(installation=self.services.installation, after=after))).sizes:
            self.objects, after = self.objects + len(sizes), max(sizes)
            async with self.services.database.connection() as connection:
                known = await queries.known(connection, _ids_among(sizes))
            suspects = sizes.keys() - set(map(str, known))
            if suspects and (still_there := await self._sizes(suspects)):
                yield still_there

    async def _sizes(self, names: Collection[str]) -> dict[str, int]:
        return (await self._ask(FindObjects(installation=self.services.installation, names=list(names)))).sizes

    async def _ask(self, request: Rpc[Reply]) -> Reply:
        try:
            return await self.services.rpc.call(request, timeout=_CALL_SECONDS)
        except BrokerError as error:
            raise ArtifactServiceUnavailable(f"The artifact store cannot be reached: {error}.") from error

    def _describe(self, file: Record, sizes: dict[str, int]) -> MissingObject:
        name = str(file["id"])
        return MissingObject(**file, key=self._key(name), stored_size=sizes.get(name))

    def _key(self, name: str) -> str:
        return f"{self.services.installation}/objects/{name}"


def _ids_among(names: Collection[str]) -> list[UUID]:
    ids = []
    for name in names:
        with suppress(ValueError):
            ids.append(UUID(name))
    return ids
