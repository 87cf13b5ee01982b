"""Listing, creating, reading and editing datasets."""

from typing import Any
from uuid import UUID

from evalstore.errors import Forbidden, VersionConflict
from evalstore.models.base import Page
from evalstore.models.datasets import (
    CreateDataset,
    DatasetDetails,
    DatasetInfo,
    DatasetRequest,
    ListDatasets,
    UpdateDataset,
    UpdatedDataset,
)
from evalstore.models.tokens import Role
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.paging import window_of
from evalstore_api.core.validation import invalid
from evalstore_api.datasets import records, schemas
from evalstore_api.datasets.locks import locked
from evalstore_api.datasets.queries import datasets, files
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.records import describe


@operation("datasets.list", "GET /datasets", role=Role.SOLVER, for_runners=True)
async def list_datasets(call: Call, request: ListDatasets) -> Page[DatasetInfo]:
    """List datasets: the bundled ones, and then the oldest first."""
    if request.search and call.role is Role.SOLVER:
        raise Forbidden("The solver role may not search.")
    window = window_of(request, UUID)
    async with call.connection() as connection:
        found, count = await datasets.search(connection, call.project, request, window)
        visible = await _as_visible(call, connection, found)
    return window.page(visible, count, lambda dataset: dataset.id)


@operation("datasets.create", "POST /datasets", role=Role.EDITOR, status=201)
async def create_dataset(call: Call, request: CreateDataset) -> DatasetInfo:
    """Create an empty dataset."""
    async with call.transaction() as tx:
        if not (dataset := await records.create(call, tx, request)):
            raise datasets.name_taken(request.name)
        created = describe(call, dataset)
        await call.remember(tx, created)
    return created


@operation("datasets.get", "GET /datasets/{dataset_id}", role=Role.SOLVER, for_runners=True)
async def get_dataset(call: Call, request: DatasetRequest) -> DatasetInfo:
    """Read a dataset."""
    async with call.connection() as connection:
        (dataset,) = await _as_visible(call, connection, [await datasets.get(connection, request.dataset_id)])
    return dataset


@operation("datasets.update", "PATCH /datasets/{dataset_id}", role=Role.EDITOR, slow=True)
async def update_dataset(call: Call, request: UpdateDataset) -> UpdatedDataset:
    """Rename or describe a dataset, or set its schema. Its version stays, since no example changes."""
    edits = request.model_dump(exclude_unset=True, exclude={"dataset_id", "if_version", "if_unchanged"}, by_alias=False)
    for field, value in edits.items():
        if value is None and field not in ("description", "schema"):
            raise invalid(field, "cannot be null")
    if "schema" in edits:
        edits["schema"] = await schemas.checked_text(call, request.schema)
    async with locked(call, request.dataset_id, request.if_version) as (tx, dataset):
        if request.if_unchanged:
            _require_unchanged(dataset, request.if_unchanged, edits)
        edited = await records.edit(call, tx, dataset, dataset._replace(**edits))
        report = await schemas.report_on(call, tx, edited) if "schema" in edits else None
        updated = UpdatedDataset(**dict(describe(call, edited)), schema_report=report)
        await call.remember(tx, updated)
    return updated


def _require_unchanged(dataset: Dataset, as_read: DatasetDetails, edits: dict[str, Any]) -> None:
    for field in sorted(as_read.model_fields_set):
        was = as_read.schema and as_read.schema.text if field == "schema" else getattr(as_read, field)
        now = getattr(dataset, field)
        # Two people who make the same edit have no conflict.
        if (was or None) != (now or None) and (field not in edits or edits[field] != now):
            detail = field.replace("_", " ")
            raise VersionConflict(f"The dataset's {detail} has changed since it was read. Read it again, then retry.")


async def _as_visible(call: Call, connection: Connection, datasets: list[Dataset]) -> list[DatasetInfo]:
    """A solver sees the sizes of the input files, so the whole count of bytes would give away the expected ones'."""
    if not call.role.includes(Role.READER):
        sizes = await files.input_bytes(connection, [dataset.id for dataset in datasets])
        datasets = [dataset._replace(artifact_bytes=sizes[dataset.id]) for dataset in datasets]
    return [describe(call, dataset) for dataset in datasets]
