"""The methods about datasets, their groups and checks, and their history."""

from collections.abc import Collection
from typing import Literal, Unpack
from uuid import UUID

from evalstore._internal.text import near_miss
from evalstore.client._options import (
    DatasetEdit,
    DatasetFields,
    DatasetRef,
    ExampleRef,
    SelectionOptions,
    VersionName,
    WriteOptions,
    as_uuid,
    id_of,
)
from evalstore.client._session import HttpCall, Listing, Methods
from evalstore.errors import Invalid, NotFound
from evalstore.models.base import MAX_PAGE_SIZE
from evalstore.models.datasets import DatasetInfo, UpdatedDataset
from evalstore.models.history import (
    Change,
    CopiedDataset,
    FileName,
    HistoryEntry,
    Release,
    ReleaseDeletion,
    RestoreResult,
    Version,
    VersionDetail,
)
from evalstore.models.insights import Finding, FindingKind, Group
from evalstore.models.schemas import SchemaViolation


class DatasetMethods(Methods):
    async def list_datasets(self, *, search: str | None = None, limit: int | None = None) -> Listing[DatasetInfo]:
        """The datasets, bundled and then oldest first. `search` is text in the name or description."""
        return await self._session.listing(DatasetInfo, HttpCall("GET /datasets", {"search": search}), limit)

    async def find_dataset(self, name: str) -> DatasetInfo | None:
        """The dataset of exactly this name, if there is one."""
        found = await self._session.listing(DatasetInfo, HttpCall("GET /datasets", {"name": name}), 1)
        return next((dataset for dataset in found if dataset.name == name), None)

    async def get_dataset(self, dataset: DatasetRef) -> DatasetInfo:
        """A dataset as it is now."""
        if isinstance(dataset, str):
            if found := await self.find_dataset(dataset):
                return found
            if not as_uuid(dataset):
                raise await self._no_such_name(dataset)
        return await self._session.one(
            DatasetInfo, HttpCall("GET /datasets/{dataset_id}", {"dataset_id": id_of(dataset)})
        )

    async def create_dataset(self, name: str, **fields: Unpack[DatasetFields]) -> DatasetInfo:
        """Create an empty dataset."""
        return await self._session.one(DatasetInfo, HttpCall("POST /datasets", {"name": name, **fields}))

    async def copy_dataset(
        self, dataset: DatasetRef, name: str, *, version: VersionName | None = None, to_project: str | None = None
    ) -> CopiedDataset:
        """Create a dataset with the examples and files of a version of this one. By default, the latest."""
        fields = {"name": name, "version": version} | ({"project": to_project} if to_project else {})
        call = await self._about(dataset, "POST /datasets/{dataset_id}/copy", True, **fields)
        return await self._session.one(CopiedDataset, call)

    async def update_dataset(self, dataset: DatasetRef, **edit: Unpack[DatasetEdit]) -> UpdatedDataset:
        """Rename or describe a dataset, or set its schema. Only the fields that are given change."""
        call = await self._about(dataset, "PATCH /datasets/{dataset_id}", "schema" in edit, **edit)
        return await self._session.one(UpdatedDataset, call)

    async def delete_dataset(self, dataset: DatasetRef, *, force: bool = False, if_version: int | None = None) -> None:
        """Delete a dataset with all its versions and files. One that has releases or runs needs `force`."""
        call = await self._about(dataset, "DELETE /datasets/{dataset_id}", True, force=force, if_version=if_version)
        await self._session.content(call)

    async def _dataset_id(self, dataset: DatasetRef) -> UUID:
        return id_of(await self.get_dataset(dataset) if isinstance(dataset, str) else dataset)

    async def _about(self, dataset: DatasetRef, route: str, is_slow: bool = False, /, **fields: object) -> HttpCall:
        for name in ("key", "sequence_numbers", "split", "sandbox"):
            # A query cannot say "one of none": the condition would be left out, and everything would match.
            if isinstance(values := fields.get(name), Collection) and not isinstance(values, str) and not len(values):
                raise Invalid(f"{name} is empty, so no example could match. Leave it out to select them all.")
        return HttpCall(route, {**fields, "dataset_id": await self._dataset_id(dataset)}, is_slow)

    async def _no_such_name(self, name: str) -> NotFound:
        names = {dataset.name.casefold(): dataset.name for dataset in await self.list_datasets(limit=MAX_PAGE_SIZE)}
        close = near_miss(name, names, cutoff=0.75)
        hint = f" Did you mean {names[close]!r}?" if close else ""
        return NotFound(f"There is no dataset named {name!r}.{hint}")


class InsightMethods(DatasetMethods):
    async def groups(
        self,
        dataset: DatasetRef,
        by: str | None = None,
        *,
        field: str | None = None,
        sort: Literal["count", "-count"] | None = None,
        limit: int | None = None,
        **selection: Unpack[SelectionOptions],
    ) -> Listing[Group]:
        """Count examples by "eval", "variant", "split", "tag" or a metadata path. `field` is always a path.

        `sort="-count"` lists the largest first.
        """
        route = "GET /datasets/{dataset_id}/groups"
        call = await self._about(dataset, route, True, by=by, field=field, sort=sort, **selection)
        return await self._session.listing(Group, call, limit)

    async def check(
        self,
        dataset: DatasetRef,
        *,
        against: DatasetRef | None = None,
        against_version: VersionName | None = None,
        kind: FindingKind | str | None = None,
        limit: int | None = None,
        **selection: Unpack[SelectionOptions],
    ) -> Listing[Finding]:
        """Find leaked answers, conflicts, duplicates, and overlap between splits or with another dataset."""
        other = None if against is None else await self._dataset_id(against)
        route = "GET /datasets/{dataset_id}/check"
        call = await self._about(
            dataset, route, True, against=other, against_version=against_version, kind=kind, **selection
        )
        return await self._session.listing(Finding, call, limit)

    async def schema_violations(self, dataset: DatasetRef, *, limit: int | None = None) -> Listing[SchemaViolation]:
        """The examples that break the dataset's schema, because they were there before it was set."""
        call = await self._about(dataset, "GET /datasets/{dataset_id}/schema/violations", True)
        return await self._session.listing(SchemaViolation, call, limit)


class HistoryMethods(DatasetMethods):
    async def list_versions(self, dataset: DatasetRef, *, limit: int | None = None) -> Listing[Version]:
        """A dataset's versions, latest first."""
        call = await self._about(dataset, "GET /datasets/{dataset_id}/versions")
        return await self._session.listing(Version, call, limit)

    async def get_version(self, dataset: DatasetRef, version: VersionName) -> VersionDetail:
        """A version, with the digest of its content."""
        call = await self._about(dataset, "GET /datasets/{dataset_id}/versions/{version}", True, version=version)
        return await self._session.one(VersionDetail, call)

    async def list_destroyed_files(
        self, dataset: DatasetRef, version: VersionName, *, limit: int | None = None
    ) -> Listing[FileName]:
        """The files of an earlier version that can no longer be downloaded."""
        call = await self._about(
            dataset, "GET /datasets/{dataset_id}/versions/{version}/destroyed-files", version=version
        )
        return await self._session.listing(FileName, call, limit)

    async def history(self, example: ExampleRef, *, limit: int | None = None) -> Listing[HistoryEntry]:
        """Every change to an example, latest first."""
        call = HttpCall("GET /examples/{example_id}/history", {"example_id": id_of(example)})
        return await self._session.listing(HistoryEntry, call, limit)

    async def list_deleted(
        self,
        dataset: DatasetRef,
        *,
        search: str | None = None,
        key: str | None = None,
        number: int | None = None,
        limit: int | None = None,
    ) -> Listing[HistoryEntry]:
        """The deletion of each example that only earlier versions hold, latest first. `before` is the example."""
        route = "GET /datasets/{dataset_id}/deleted-examples"
        call = await self._about(dataset, route, True, search=search, key=key, sequence_number=number)
        return await self._session.listing(HistoryEntry, call, limit)

    async def diff(
        self,
        dataset: DatasetRef,
        before: VersionName | None = None,
        after: VersionName | None = None,
        *,
        limit: int | None = None,
    ) -> Listing[Change]:
        """The examples that differ between two versions. By default, what the latest version changed."""
        call = await self._about(dataset, "GET /datasets/{dataset_id}/diff", True, **{"from": before, "to": after})
        return await self._session.listing(Change, call, limit)

    async def restore(
        self,
        dataset: DatasetRef,
        version: VersionName,
        *,
        dry_run: bool = False,
        force: bool = False,
        confirm: str | None = None,
        **options: Unpack[WriteOptions],
    ) -> RestoreResult:
        """Make a new version with an earlier one's examples.

        To destroy later files that no release holds, give `force`, or a dry run's `confirmation` as `confirm`.
        """
        route = "POST /datasets/{dataset_id}/restore"
        call = await self._about(
            dataset, route, True, version=version, dry_run=dry_run, force=force, confirm=confirm, **options
        )
        return await self._session.one(RestoreResult, call)

    async def list_releases(self, dataset: DatasetRef, *, limit: int | None = None) -> Listing[Release]:
        """A dataset's releases, latest version first."""
        call = await self._about(dataset, "GET /datasets/{dataset_id}/releases")
        return await self._session.listing(Release, call, limit)

    async def release(
        self, dataset: DatasetRef, name: str, *, version: VersionName | None = None, if_version: int | None = None
    ) -> Release:
        """Name a version for good, and keep its files. By default, the latest."""
        route = "PUT /datasets/{dataset_id}/releases/{name}"
        call = await self._about(dataset, route, True, name=name, version=version, if_version=if_version)
        return await self._session.one(Release, call)

    async def delete_release(
        self,
        dataset: DatasetRef,
        name: str,
        *,
        dry_run: bool = False,
        force: bool = False,
        confirm: str | None = None,
        if_version: int | None = None,
    ) -> ReleaseDeletion | None:
        """Delete a release. Only a dry run returns anything: the files that nothing else holds.

        To destroy those, give `force`, or the dry run's `confirmation` as `confirm`.
        """
        route = "DELETE /datasets/{dataset_id}/releases/{name}"
        call = await self._about(
            dataset, route, name=name, dry_run=dry_run, force=force, confirm=confirm, if_version=if_version
        )
        return await self._session.one_or_none(ReleaseDeletion, call)
