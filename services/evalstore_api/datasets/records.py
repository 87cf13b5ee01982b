"""Creating and editing a dataset inside a transaction, for whichever operation needs to."""

from evalstore.models.datasets import CreateDataset, DatasetInfo
from evalstore.models.events import DatasetChanged, DatasetCreated, DatasetDeleted
from evalstore.models.tokens import Role
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call
from evalstore_api.core.validation import require_short
from evalstore_api.datasets import schemas
from evalstore_api.datasets.queries import datasets
from evalstore_api.datasets.queries.datasets import Dataset


async def create(call: Call, tx: Connection, request: CreateDataset) -> Dataset | None:
    """The new dataset, or None if its name is taken."""
    _check_lengths(call, request)
    schema = await schemas.checked_text(call, request.schema)
    if not (dataset := await datasets.insert(tx, call.project, request, call.caller.name)):
        return None
    await announce(call, tx, DatasetCreated, dataset)
    return await datasets.update(tx, dataset._replace(schema=schema)) if schema else dataset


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
    # A schema may list the possible answers, so it is for those who may read the answers.
    schema = schemas.parsed(dataset.schema) if call.role.includes(Role.READER) else None
    fields = dataset._asdict() | {"schema": schema}
    return DatasetInfo(**fields, artifact_bytes_limit=call.settings.dataset_artifact_max_total_bytes)
