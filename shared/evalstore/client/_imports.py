"""The methods that import, export, load and push a whole dataset."""

from __future__ import annotations

import io
import os
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from pydantic import Field, ValidationError

from evalstore.client._datasets import DatasetMethods
from evalstore.client._examples import ExampleMethods
from evalstore.client._options import (
    ApplyOptions,
    DatasetRef,
    ExportOptions,
    ImportFileOptions,
    SelectionOptions,
    as_uuid,
)
from evalstore.client._session import HttpCall
from evalstore.client._transfers import FilePath, Progress, Readable, Sink, Writable, opened, receiving
from evalstore.errors import Conflict, ImportInvalid, Invalid, VersionConflict
from evalstore.models.base import Model
from evalstore.models.datasets import DatasetInfo
from evalstore.models.imports import EXPORT_FORMAT_OF_SUFFIX, ExportFormat, ImportResult, ReadOptions

# `Dataset` is imported where it is used, because it brings the file readers, which most commands do not need.
if TYPE_CHECKING:
    from evalstore.dataset import Dataset

# Other formats name no files, and reading them here would need the extras.
_TEXT_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".yaml", ".yml")
_FILE_MEMBER = b'Artifact":{'


class ExportResult(Model):
    format: ExportFormat
    version: int
    example_count: int
    size: int
    """In bytes."""
    files_omitted: bool
    """True if some of the examples have files, which only a bundle holds."""
    fields_omitted: list[str] = Field(default_factory=list)
    """The fields in use that the layout has no place for."""


class ImportMethods(DatasetMethods):
    async def import_file(
        self,
        file: Readable,
        dataset: DatasetRef | None = None,
        *,
        filename: str | None = None,
        progress: Progress | None = None,
        **options: Unpack[ImportFileOptions],
    ) -> ImportResult:
        """Import a path, bytes or a binary file as one version. If any row is invalid, nothing changes.

        A dataset of that name is created if there is none. By default it is named after the file.
        With a path, the files that its rows name are read too, if they are in its own folder or below it.
        """
        if not (isinstance(file, str | os.PathLike) and (reading := _local_options(file, options))):
            return await self._import(file, dataset, filename, progress, options)
        from evalstore.formats._local import repack

        path = Path(file).expanduser()
        with tempfile.TemporaryFile() as packed:
            repacked = await self._session.transport.offload(partial(repack, path, reading, filename, packed))
            if repacked is None:
                return await self._import(file, dataset, filename, progress, options)
            packed.seek(0)
            others = {name: value for name, value in options.items() if name not in ReadOptions.model_fields}
            try:
                result = await self._import(packed, dataset, filename or path.name, progress, others | repacked.options)
            except ImportInvalid as error:
                raise repacked.relocated(error) from None
        return repacked.described(result)

    async def _import(
        self,
        file: Readable,
        dataset: DatasetRef | None,
        filename: str | None,
        progress: Progress | None,
        options: Mapping[str, Any],
    ) -> ImportResult:
        async with opened(self._session.transport, file, filename, progress) as source:
            target: dict[str, object]
            if dataset is None or (isinstance(dataset, str) and not as_uuid(dataset)):
                name = dataset_name_for(source.filename) if dataset is None else dataset
                route, target = "POST /datasets/import", {"name": name}
            else:
                route = "POST /datasets/{dataset_id}/examples/import"
                target = {"dataset_id": await self._dataset_id(dataset)}
            call = HttpCall(route, {**options, **target}, is_slow=True, is_form=True, file=source)
            return await self._session.one(ImportResult, call)

    async def apply(
        self,
        name: str,
        file: Readable | None = None,
        *,
        filename: str | None = None,
        progress: Progress | None = None,
        **options: Unpack[ApplyOptions],
    ) -> ImportResult:
        """Make a dataset equal to its config, unless that undoes work done elsewhere. No file leaves the examples."""
        async with (
            nullcontext() if file is None else opened(self._session.transport, file, filename, progress) as source
        ):
            call = HttpCall("POST /datasets/apply", {**options, "name": name}, is_slow=True, is_form=True, file=source)
            return await self._session.one(ImportResult, call)

    async def export(
        self,
        dataset: DatasetRef,
        target: Writable,
        *,
        format: ExportFormat | None = None,
        progress: Progress | None = None,
        **options: Unpack[ExportOptions],
    ) -> ExportResult:
        """Write a selection to a path or a binary file. By default the path's extension gives the format."""
        format = format or _format_of(target, "jsonl" if options.get("layout") else "csv")
        call = await self._about(dataset, "GET /datasets/{dataset_id}/examples/export", True, format=format, **options)
        with receiving(target, progress) as sink:
            headers = await self._session.receive(call, sink)
            if "Evalstore-Version" not in headers:
                raise self._session.foreign_answer()
        return ExportResult(
            format=format,
            version=int(headers["Evalstore-Version"]),
            example_count=int(headers["Evalstore-Example-Count"]),
            size=sink.size,
            files_omitted="Evalstore-Files-Omitted" in headers,
            fields_omitted=[name for name in headers.get("Evalstore-Fields-Omitted", "").split(",") if name],
        )


def _local_options(file: FilePath, options: Mapping[str, Any]) -> ReadOptions | None:
    """How to read a file that may name others. None for one that only the server is to read."""
    path = Path(file).expanduser()
    if not (path.name.lower().removesuffix(".gz").endswith(_TEXT_SUFFIXES) and path.is_file()):
        return None
    try:
        return ReadOptions(**{name: value for name, value in options.items() if name in ReadOptions.model_fields})
    except ValidationError:
        return None  # The server says what is wrong with an option.


def dataset_name_for(filename: str | None) -> str:
    if not filename:
        raise Invalid("The file has no name to give its dataset, so name the dataset.")
    path = Path(filename)
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def _format_of(target: Writable, default: ExportFormat) -> ExportFormat:
    suffix = Path(target).suffix.lower() if isinstance(target, str | os.PathLike) else ""
    if suffix and suffix not in EXPORT_FORMAT_OF_SUFFIX:
        raise Invalid(
            f"{suffix} names no export format. Use .csv, .json, .jsonl, .xlsx, .parquet or .zip, or give the format."
        )
    return EXPORT_FORMAT_OF_SUFFIX.get(suffix, default)


class _ExampleLines(io.BytesIO):
    """Takes the lines out of a stream of examples as they arrive, and holds only the last, unfinished one."""

    def __init__(self) -> None:
        self.lines: list[bytes] = []
        self.with_files: list[bytes] = []

    def write(self, chunk: Any) -> int:
        *ended, unfinished = chunk.split(b"\n")
        if ended:
            ended[0] = self.getvalue() + ended[0]
            self.seek(super().truncate(0))
            self.lines += ended
            if _FILE_MEMBER in chunk or _FILE_MEMBER in ended[0]:
                self.with_files += [line for line in ended if _FILE_MEMBER in line]
        super().write(unfinished)
        return len(chunk)

    def truncate(self, size: int | None = None) -> int:
        """Called before another attempt."""
        self.lines, self.with_files = [], []
        return super().truncate(size)


class LoadingMethods(ExampleMethods, ImportMethods):
    async def load(self, dataset: DatasetRef, **selection: Unpack[SelectionOptions]) -> Dataset:
        """The selected examples of one version, whatever is written meanwhile. Files are fetched when read."""
        from evalstore.client._stored_files import StoredFiles
        from evalstore.dataset import Dataset, Origin
        from evalstore.dataset._encoded import EncodedExamples

        info = await self.get_dataset(dataset)
        call = await self._about(info, "GET /datasets/{dataset_id}/examples/stream", True, **selection)
        received = _ExampleLines()
        headers = await self._session.receive(call, Sink(received, can_restart=True))
        if headers.get("Evalstore-Example-Count") != str(len(received.lines)):
            raise self._session.foreign_answer()
        is_whole = all(value is None for name, value in selection.items() if name != "version")
        with_files = EncodedExamples(received.with_files, info.id)
        files = StoredFiles(self._session.address, self._session.policy, with_files, is_all=is_whole)
        origin = Origin(info.id, int(headers["Evalstore-Version"]), is_whole, files)
        return Dataset(EncodedExamples(received.lines, info.id), name=info.name, origin=origin)

    async def push(
        self,
        dataset: Dataset,
        name: DatasetRef | None = None,
        *,
        replace: bool = False,
        force: bool = False,
        if_version: int | None = None,
        message: str | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> ImportResult:
        """Store the examples and their files as one version: of `name`, or else of the dataset that they came from.

        The stored dataset becomes equal to this one. `replace` allows that to delete examples that were filtered
        out or never loaded, `force` to destroy files, and `if_version` to undo changes made since the load.
        """
        from evalstore.dataset import Dataset
        from evalstore.dataset import _files as saving

        if not isinstance(dataset, Dataset):
            raise TypeError(
                "push takes a Dataset and then a name, as in push(Dataset(examples), 'support'), "
                f"but got {type(dataset).__name__} first."
            )
        origin_id = dataset.origin.dataset_id if dataset.origin else None
        name = (origin_id or dataset.name) if name is None else name
        is_name = isinstance(name, str) and not as_uuid(name)
        target = await (self.find_dataset(str(name)) if is_name else self.get_dataset(name))
        is_home = target is not None and target.id == origin_id
        if if_version is None:
            if_version = _unchanged_version(dataset, target, is_home)
        if target and not replace:
            _refuse_deletions(dataset, target, is_home)
        if not dataset:
            raise Invalid("The Dataset has no examples, so nothing was pushed.")

        with tempfile.TemporaryFile() as bundle:
            await self._session.transport.offload(
                partial(saving.write_whole_bundle, dataset, bundle, dataset.read_file)
            )
            bundle.seek(0)
            return await self.import_file(
                bundle,
                target or name,
                format="bundle",
                mode="replace",
                # The server would take rewritten prompts for a mistake, and a moved file for a lost one.
                force=force or (is_home and _loses_no_file(dataset, if_version)),
                if_version=if_version,
                message=message,
                dry_run=dry_run,
                progress=progress,
            )


def _unchanged_version(dataset: Dataset, target: DatasetInfo | None, is_home: bool) -> int:
    if target is None:
        return 0  # Should another writer create it first, the push is refused.
    if is_home and dataset.origin and dataset.origin.version != target.version:
        raise VersionConflict(
            f"{target.name!r} was loaded at version {dataset.origin.version} and is now at {target.version}. "
            f"Load it again, push to another name, or pass if_version={target.version} to undo what changed."
        )
    return target.version


def _refuse_deletions(dataset: Dataset, target: DatasetInfo, is_home: bool) -> None:
    if not target.example_count:
        return
    if not is_home:
        raise Conflict(
            f"{target.name!r} has {target.example_count:,} examples, and this Dataset was not loaded from it. "
            "Push to another name, or pass replace=True to replace them."
        )
    if not (dataset.origin and dataset.origin.is_whole) or len(dataset) < target.example_count:
        raise Conflict(
            f"This Dataset is only a part of {target.name!r}, so pushing it there would delete the other examples. "
            "Push to another name, or pass replace=True to delete them."
        )


def _loses_no_file(dataset: Dataset, stored_version: int) -> bool:
    from evalstore.client._stored_files import StoredFiles

    origin = dataset.origin
    if not (origin and origin.version == stored_version and isinstance(origin.read_file, StoredFiles)):
        return False
    return origin.read_file.all_live_on_in(dataset)
