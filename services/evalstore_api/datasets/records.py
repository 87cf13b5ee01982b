"""Creating and editing a dataset inside a transaction, for whichever operation needs to."""

from evalstore.errors import NameTaken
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
    """The new dataset, or None if one has this very name. A name that only looks like another's is refused."""
    _check_lengths(call, request)
    schema = await schemas.checked_text(call, request.schema)
    if await datasets.named(tx, call.project, request.name):
        return None
    try:
        await datasets.claim_name(tx, call.project, request.name)
    except NameTaken:
        # Another request may have created it while we waited for the name.
        if await datasets.named(tx, call.project, request.name):
            return None
        raise
    if not (dataset := await datasets.insert(tx, call.project, request, call.caller.name)):
        return None
    await announce(call, tx, DatasetCreated, dataset)
    return await datasets.update(tx, dataset._replace(schema=schema)) if schema else dataset


async def edit(call: Call, tx: Connection, dataset: Dataset, edited: Dataset) -> Dataset:
    if edited == dataset:
        return dataset
    _check_lengths(call, edited)
    if edited.name != dataset.name:
        await datasets.claim_name(tx, dataset.project, edited.name, renamed=dataset.id)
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
