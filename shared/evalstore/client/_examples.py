"""The methods about examples and their files."""

import io
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from typing import Any, Literal, Unpack

from evalstore.client._datasets import DatasetMethods
from evalstore.client._options import (
    DatasetRef,
    ExampleFields,
    ExampleRef,
    SelectionOptions,
    VersionName,
    WriteOptions,
    id_of,
)
from evalstore.client._session import HttpCall, Listing
from evalstore.client._transfers import Progress, Readable, Writable, opened, receiving
from evalstore.errors import Invalid, NotFound
from evalstore.models.artifacts import (
    Artifact,
    ArtifactLink,
    ArtifactRole,
    AttachedArtifact,
    HeldFiles,
    ListedArtifact,
    Upload,
)
from evalstore.models.examples import BatchResult, BulkResult, Example, ExampleContent
from evalstore.models.history import Purge, PurgeReport

_LIST = "GET /datasets/{dataset_id}/examples"

RoleName = ArtifactRole | Literal["input", "expected"]


class BulkOptions(SelectionOptions, WriteOptions, total=False):
    all: bool


class ExampleMethods(DatasetMethods):
    async def list_examples(
        self,
        dataset: DatasetRef,
        *,
        sort: str | None = None,
        limit: int | None = None,
        **selection: Unpack[SelectionOptions],
    ) -> Listing[Example]:
        """The selected examples of one version, in sequence order or by `sort`, such as "-metadata.difficulty"."""
        return await self._session.listing(Example, await self._about(dataset, _LIST, sort=sort, **selection), limit)

    async def iter_examples(
        self, dataset: DatasetRef, *, sort: str | None = None, **selection: Unpack[SelectionOptions]
    ) -> AsyncIterator[Example]:
        """As `list_examples`, with one page in memory at a time."""
        async for page in self._session.pages(Example, await self._about(dataset, _LIST, sort=sort, **selection)):
            for example in page.data:
                yield example

    async def get_example(self, example: ExampleRef, *, version: VersionName | None = None) -> Example:
        """An example as it is now, or as it was in a version of its dataset."""
        call = HttpCall("GET /examples/{example_id}", {"example_id": id_of(example), "version": version})
        return await self._session.one(Example, call)

    async def find_example(
        self,
        dataset: DatasetRef,
        *,
        key: str | None = None,
        number: int | None = None,
        version: VersionName | None = None,
    ) -> Example | None:
        """The example with this key, or with this sequence number, if there is one."""
        if (key is None) == (number is None):
            raise TypeError("find_example takes either key or number.")
        if number is not None and not 0 < number < 2**63:
            return None
        found = await self.list_examples(dataset, limit=1, version=version, key=key, sequence_number=number)
        return next(iter(found), None)

    async def add_example(self, dataset: DatasetRef, **fields: Unpack[ExampleFields]) -> Example:
        """Add an example after the existing ones."""
        call = await self._about(dataset, "POST /datasets/{dataset_id}/examples", **fields)
        return await self._session.one(Example, call)

    async def update_example(
        self, example: ExampleRef, *, base_version: int | None = None, **fields: Unpack[ExampleFields]
    ) -> Example:
        """Edit an example. Only the fields that are given change, and None clears one.

        With `base_version`, only what differs from that version is saved, so others' edits since then are kept.
        """
        base = {} if base_version is None else {"base_version": base_version}
        call = HttpCall("PATCH /examples/{example_id}", {**fields, **base, "example_id": id_of(example)})
        return await self._session.one(Example, call)

    async def delete_example(
        self, example: ExampleRef, *, purge: bool = False, **options: Unpack[WriteOptions]
    ) -> list[str]:
        """Delete an example, and return the releases that still hold its files. `purge` is as `purge_example`."""
        fields = {**options, "example_id": id_of(example), "purge": purge}
        held = await self._session.one_or_none(HeldFiles, HttpCall("DELETE /examples/{example_id}", fields))
        return held.held_by_releases if held else []

    async def purge_example(
        self, example: ExampleRef, *, dry_run: bool = False, **options: Unpack[WriteOptions]
    ) -> PurgeReport:
        """For admins: erase an example from all history and every copy, and report where that reached."""
        fields = {**options, "example_id": id_of(example), "purge": True, "dry_run": dry_run}
        return await self._session.one(PurgeReport, HttpCall("DELETE /examples/{example_id}", fields, True))

    async def list_purges(
        self, dataset: DatasetRef, *, version: VersionName | None = None, limit: int | None = None
    ) -> Listing[Purge]:
        """Who purged examples from a dataset, or from one `version` or release of it, and when. The latest is first."""
        call = await self._about(dataset, "GET /datasets/{dataset_id}/purges", version=version)
        return await self._session.listing(Purge, call, limit)

    async def batch(
        self,
        dataset: DatasetRef,
        *,
        add: Iterable[ExampleContent | Mapping[str, Any]] = (),
        update: Iterable[Example | Mapping[str, Any]] = (),
        delete: Iterable[ExampleRef] = (),
        **options: Unpack[WriteOptions],
    ) -> BatchResult:
        """Add, edit and delete examples as one version. An edit is an `Example`, or some fields with an `id`."""
        call = await self._about(
            dataset,
            "POST /datasets/{dataset_id}/examples/batch",
            add=[_new(example) if isinstance(example, ExampleContent) else example for example in add],
            update=[_content(edit) | {"id": id_of(edit)} if isinstance(edit, Example) else edit for edit in update],
            delete=[id_of(example) for example in delete],
            **options,
        )
        return await self._session.one(BatchResult, call)

    async def tag_examples(
        self,
        dataset: DatasetRef,
        *,
        add: str | Sequence[str] = (),
        remove: str | Sequence[str] = (),
        **options: Unpack[BulkOptions],
    ) -> BulkResult:
        """Add and remove tags on a selection, as one version. Without a condition it takes `all=True`."""
        tags = {name: [some] if isinstance(some, str) else some for name, some in (("add", add), ("remove", remove))}
        call = await self._about(dataset, "POST /datasets/{dataset_id}/examples/tag", True, **tags, **_given(options))
        return await self._session.one(BulkResult, call)

    async def delete_examples(
        self, dataset: DatasetRef, *, dry_run: bool = False, **options: Unpack[BulkOptions]
    ) -> BulkResult:
        """Delete a selection, as one version. With `version`, it is refused if one of them was edited since.

        To destroy files, give the `version` that a dry run counted, or name the examples by number or key.
        """
        route = "POST /datasets/{dataset_id}/examples/delete"
        call = await self._about(dataset, route, True, dry_run=dry_run, **_given(options))
        return await self._session.one(BulkResult, call)


def _given(options: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in options.items() if value is not None}


def _new(example: ExampleContent) -> dict[str, Any]:
    if isinstance(example, Example) and (example.input_artifact or example.expected_artifact):
        raise Invalid("A batch would add this example without its files. Use `push`, which keeps them.")
    return _content(example)


def _content(example: ExampleContent) -> dict[str, Any]:
    return {name: getattr(example, name) for name in ExampleContent.model_fields}


class ArtifactMethods(DatasetMethods):
    async def list_artifacts(self, dataset: DatasetRef, *, limit: int | None = None) -> Listing[ListedArtifact]:
        """The files whose bytes a dataset holds, for its examples or for its releases, oldest first."""
        call = await self._about(dataset, "GET /datasets/{dataset_id}/artifacts")
        return await self._session.listing(ListedArtifact, call, limit)

    async def attach(
        self,
        example: ExampleRef,
        file: Readable,
        *,
        role: RoleName = "input",
        filename: str | None = None,
        mime_type: str | None = None,
        description: str | None = None,
        progress: Progress | None = None,
        **options: Unpack[WriteOptions],
    ) -> AttachedArtifact:
        """Attach a path, bytes or a binary file. The role's old file is destroyed, unless a release holds it."""
        fields = {**options, **_place(example, role), "description": description}
        async with opened(self._session.transport, file, filename, progress, mime_type) as source:
            if not source.filename:
                raise Invalid("The file has no name of its own, so give a filename.")
            call = HttpCall("POST /examples/{example_id}/{role}", fields, is_form=True, file=source)
            return await self._session.one(AttachedArtifact, call)

    async def remove_artifact(
        self, example: ExampleRef, *, role: RoleName = "input", **options: Unpack[WriteOptions]
    ) -> list[str]:
        """Remove a file, and return the releases that keep it from being destroyed."""
        call = HttpCall("DELETE /examples/{example_id}/{role}", {**options, **_place(example, role)})
        held = await self._session.one_or_none(HeldFiles, call)
        return held.held_by_releases if held else []

    async def get_artifact(
        self, example: ExampleRef, *, role: RoleName = "input", version: int | None = None
    ) -> ArtifactLink:
        """Describe a file, with a URL that serves it for five minutes. `version` is the file's own."""
        call = HttpCall("GET /examples/{example_id}/{role}", {**_place(example, role), "version": version})
        return await self._session.one(ArtifactLink, call)

    async def download(
        self, example: ExampleRef, target: Writable, *, role: RoleName = "input", progress: Progress | None = None
    ) -> Artifact:
        """Write a file to a path or a binary file: the one that an `Example` has, or an id's current one."""
        if not isinstance(example, Example):
            call = HttpCall("GET /examples/{example_id}", {"example_id": id_of(example)})
            example = await self._session.one(Example, call)
        role = as_role(role)
        artifact = example.input_artifact if role is ArtifactRole.INPUT else example.expected_artifact
        if artifact is None:
            raise NotFound(f"The example has no {role.name.lower()} file.")
        fields = {**_place(example, role), "filename": artifact.filename, "version": artifact.version}
        with receiving(target, progress) as sink:
            await self._session.receive(HttpCall("GET /examples/{example_id}/{role}/{filename}", fields), sink)
        return artifact

    async def read_artifact(self, example: ExampleRef, *, role: RoleName = "input") -> bytes:
        """As `download`, into memory."""
        content = io.BytesIO()
        await self.download(example, content, role=role)
        return content.getvalue()

    async def start_upload(self, filename: str, *, size: int, content_hash: str, mime_type: str = "") -> Upload:
        """A URL to PUT a file to, on behalf of a service that attaches or imports by queue command."""
        fields = {"filename": filename, "size": size, "content_hash": content_hash, "mime_type": mime_type}
        return await self._session.one(Upload, HttpCall("POST /uploads", fields))


def as_role(name: RoleName) -> ArtifactRole:
    for role in ArtifactRole:
        if name in (role, role.name.lower()):
            return role
    raise Invalid(f"A file's role is 'input' or 'expected', not {name!r}.")


def _place(example: ExampleRef, role: RoleName) -> dict[str, object]:
    return {"example_id": id_of(example), "role": as_role(role)}
