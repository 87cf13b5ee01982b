"""Creating and editing a dataset inside a transaction, for whichever operation needs to."""

from evalstore.models.datasets import CreateDataset, DatasetInfo
from evalstore.models.events import DatasetChanged, DatasetCreated, DatasetDeleted
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call
from evalstore_api.core.validation import require_short
from evalstore_api.datasets.queries import datasets
from evalstore_api.datasets.queries.datasets import Dataset


async def create(call: Call, tx: Connection, request: CreateDataset) -> Dataset | None:
    """The new dataset, or None if its name is taken."""
    _check_lengths(call, request)
    if dataset := await datasets.insert(tx, call.project, request, call.caller.name):
        await announce(call, tx, DatasetCreated, dataset)
    return dataset


async def edit(call: Call, tx: Connection, dataset: Dataset, edited: Dataset) -> Dataset:
    if edited == dataset:
        return dataset
    _check_lengths(call, edited)
    if edited.name != dataset.name and await datasets.named(tx, dataset.project, edited.name):
        raise datasets.name_taken(edited.name)
    await announce(call, tx, DatasetChanged, edited)
    return await datasets.update(tx, edited)


def _check_lengths(call: Call, dataset: Dataset | CreateDataset) -> None:
    require_short("name", dataset.name, call.settings)
    require_short("category", dataset.category, call.settings)


async def announce(
    call: Call, tx: Connection, kind: type[DatasetCreated | DatasetChanged | DatasetDeleted], dataset: Dataset
) -> None:
    await call.services.outbox.add_event(tx, kind(**dataset._asdict(), dataset_id=dataset.id))


def describe(call: Call, dataset: Dataset) -> DatasetInfo:
    return DatasetInfo(**dataset._asdict(), artifact_bytes_limit=call.settings.dataset_artifact_max_total_bytes)
