import difflib
from collections.abc import Collection
from typing import Unpack
from uuid import UUID

from evalstore.client.calls import Call
from evalstore.client.options import DatasetEdit, DatasetFields, VersionName
from evalstore.client.references import DatasetRef, as_uuid, id_of
from evalstore.client.session import Listing, Methods
from evalstore.errors import Invalid, NotFound
from evalstore.models.base import MAX_PAGE_SIZE
from evalstore.models.copies import CopiedDataset
from evalstore.models.datasets import DatasetInfo


class DatasetMethods(Methods):
    async def list_datasets(self, *, search: str | None = None, limit: int | None = None) -> Listing[DatasetInfo]:
        """The datasets, bundled and then oldest first. `search` is text in the name or description."""
        return await self._session.listing(DatasetInfo, Call("GET /datasets", {"search": search}), limit)

    async def find_dataset(self, name: str) -> DatasetInfo | None:
        """The dataset of exactly this name, if there is one."""
        found = await self._session.listing(DatasetInfo, Call("GET /datasets", {"name": name}), 1)
        return next((dataset for dataset in found if dataset.name == name), None)

    async def get_dataset(self, dataset: DatasetRef) -> DatasetInfo:
        """A dataset as it is now."""
        if isinstance(dataset, str):
            if found := await self.find_dataset(dataset):
                return found
            if not as_uuid(dataset):
                raise await self._no_such_name(dataset)
        return await self._session.one(DatasetInfo, Call("GET /datasets/{dataset_id}", {"dataset_id": id_of(dataset)}))

    async def create_dataset(self, name: str, **fields: Unpack[DatasetFields]) -> DatasetInfo:
        """Create an empty dataset."""
        return await self._session.one(DatasetInfo, Call("POST /datasets", {"name": name, **fields}))

    async def copy_dataset(
        self, dataset: DatasetRef, name: str, *, version: VersionName | None = None
    ) -> CopiedDataset:
        """Create a dataset with the examples and files of a version of this one. By default, the latest."""
        call = await self._about(dataset, "POST /datasets/{dataset_id}/copy", True, name=name, version=version)
        return await self._session.one(CopiedDataset, call)

    async def update_dataset(self, dataset: DatasetRef, **edit: Unpack[DatasetEdit]) -> DatasetInfo:
        """Rename or describe a dataset. Only the fields that are given change."""
        return await self._session.one(DatasetInfo, await self._about(dataset, "PATCH /datasets/{dataset_id}", **edit))

    async def delete_dataset(self, dataset: DatasetRef, *, force: bool = False, if_version: int | None = None) -> None:
        """Delete a dataset with all its versions and files. One that has releases or runs needs `force`."""
        call = await self._about(dataset, "DELETE /datasets/{dataset_id}", True, force=force, if_version=if_version)
        await self._session.content(call)

    async def _dataset_id(self, dataset: DatasetRef) -> UUID:
        return id_of(await self.get_dataset(dataset) if isinstance(dataset, str) else dataset)

    async def _about(self, dataset: DatasetRef, route: str, is_slow: bool = False, /, **fields: object) -> Call:
        for name in ("key", "split", "sandbox"):
            # A query cannot say "one of none": the condition would be left out, and everything would match.
            if isinstance(values := fields.get(name), Collection) and not isinstance(values, str) and not len(values):
                raise Invalid(f"{name} is empty, so no example could match. Leave it out to select them all.")
        return Call(route, {**fields, "dataset_id": await self._dataset_id(dataset)}, is_slow)

    async def _no_such_name(self, name: str) -> NotFound:
        names = {dataset.name.casefold(): dataset.name for dataset in await self.list_datasets(limit=MAX_PAGE_SIZE)}
        close = difflib.get_close_matches(name.casefold(), names, n=1, cutoff=0.75)
        hint = f" Did you mean {names[close[0]]!r}?" if close else ""
        return NotFound(f"There is no dataset named {name!r}.{hint}")
