import os
from contextlib import nullcontext
from pathlib import Path
from typing import Unpack

from evalstore.client.calls import Call
from evalstore.client.datasets import DatasetMethods
from evalstore.client.options import ApplyOptions, ExportOptions, ImportOptions
from evalstore.client.references import DatasetRef, as_uuid
from evalstore.client.transfers import Progress, Readable, Writable, opened, receiving
from evalstore.errors import Invalid
from evalstore.models.base import Model
from evalstore.models.imports import EXPORT_FORMAT_OF_SUFFIX, ExportFormat, ImportResult


class ExportResult(Model):
    format: ExportFormat
    version: int
    example_count: int
    size: int
    """In bytes."""
    files_omitted: bool
    """True if some of the examples have files, which only a bundle holds."""


class ImportMethods(DatasetMethods):
    async def import_file(
        self,
        file: Readable,
        dataset: DatasetRef | None = None,
        *,
        filename: str | None = None,
        progress: Progress | None = None,
        **options: Unpack[ImportOptions],
    ) -> ImportResult:
        """Import a path, bytes or a binary file as one version. If any row is invalid, nothing changes.

        A dataset of that name is created if there is none. By default it is named after the file.
        """
        async with opened(self._session.wire, file, filename, progress) as source:
            target: dict[str, object]
            if dataset is None or (isinstance(dataset, str) and not as_uuid(dataset)):
                name = dataset_name_for(source.filename) if dataset is None else dataset
                route, target = "POST /datasets/import", {"name": name}
            else:
                route = "POST /datasets/{dataset_id}/examples/import"
                target = {"dataset_id": await self._dataset_id(dataset)}
            call = Call(route, {**options, **target}, is_slow=True, is_form=True, file=source)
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
        async with nullcontext() if file is None else opened(self._session.wire, file, filename, progress) as source:
            call = Call("POST /datasets/apply", {**options, "name": name}, is_slow=True, is_form=True, file=source)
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
        format = format or _format_of(target)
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
        )


def dataset_name_for(filename: str | None) -> str:
    if not filename:
        raise Invalid("The file has no name to give its dataset, so name the dataset.")
    path = Path(filename)
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def _format_of(target: Writable) -> ExportFormat:
    suffix = Path(target).suffix.lower() if isinstance(target, str | os.PathLike) else ""
    if suffix and suffix not in EXPORT_FORMAT_OF_SUFFIX:
        raise Invalid(
            f"{suffix} names no export format. Use .csv, .json, .jsonl, .xlsx, .parquet or .zip, or give the format."
        )
    return EXPORT_FORMAT_OF_SUFFIX.get(suffix, "csv")
