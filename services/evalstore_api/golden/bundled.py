"""Stores the datasets that ship with evalstore as ordinary ones, when the API starts."""

import hashlib
import tomllib
from dataclasses import replace
from importlib.metadata import version
from importlib.resources import files
from itertools import count
from typing import NamedTuple
from uuid import UUID

from evalstore._internal.limits import Limits
from evalstore.models.datasets import CreateDataset
from evalstore.models.events import DatasetCreated
from evalstore.models.examples import NewExample, Source
from evalstore.models.tokens import Role
from evalstore_api.access.authentication import SERVER_NAME
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, Caller, Services
from evalstore_api.datasets import records
from evalstore_api.datasets.queries import datasets
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.versions import Edits
from evalstore_api.golden import queries

_AUTHOR = Caller(SERVER_NAME, SERVER_NAME, Role.ADMIN)
_RELEASE = f"evalstore {version('evalstore')}"


class _Content(CreateDataset):
    examples: list[NewExample]


class BundledFile(NamedTuple):
    name: str
    """Starts with the dataset's place in every list."""
    text: str

    @property
    def dataset_id(self) -> UUID:
        """Lists are in the order of ids, which ascend with time. These date from 1970, on every server."""
        return UUID(f"00000000-0000-7000-8000-{int(self.name.partition('_')[0]):012}")

    @property
    def digest(self) -> bytes:
        # With the release in it, a later one can go back to earlier content.
        return hashlib.sha256(f"{_RELEASE}\n{self.text}".encode()).digest()

    def parse(self) -> _Content:
        return _Content.model_validate(tomllib.loads(self.text))


def bundled_files() -> list[BundledFile]:
    folder = files("evalstore_api.golden").joinpath("datasets")
    return sorted(BundledFile(path.name, path.read_text(encoding="utf-8")) for path in folder.iterdir())


async def install_bundled(services: Services) -> None:
    # Limits are for users' data. A low one must not keep the server from starting.
    call = Call(replace(services, settings=services.settings.model_copy(update=Limits().model_dump())), _AUTHOR)
    for file in bundled_files():
        async with call.transaction() as tx:
            if await queries.claim_load(tx, file.digest):
                await _load(call, tx, file)


async def _load(call: Call, tx: Connection, file: BundledFile) -> None:
    content = file.parse()
    dataset = await queries.lock_bundled(tx, file.dataset_id) or await _create(call, tx, file.dataset_id, content)
    described = content.model_dump(exclude={"name", "examples", "project"}, by_alias=False)
    dataset = await records.edit(call, tx, dataset, dataset._replace(**described))

    # An example keeps its id for as long as it keeps its key, so that runs on two versions can be compared.
    stored = {revision.key: revision for revision in await queries.first_revisions(tx, dataset.id, dataset.version)}
    edits = Edits(call, tx, dataset)
    source = Source(kind="imported", file=f"bundled dataset {content.name}").model_dump_json()
    for example in content.examples:
        if current := stored.pop(example.key, None):
            edits.rewrite(current, example.to_row())
        else:
            edits.add(example.to_row(), source)
    for dropped in stored.values():
        edits.remove(dropped)
    await edits.save(f"Bundled with {_RELEASE}")


async def _create(call: Call, tx: Connection, dataset_id: UUID, content: _Content) -> Dataset:
    """A user's dataset keeps its name, and ours takes a suffix."""
    named, numbers = content, count(2)
    while not (dataset := await datasets.insert(tx, call.project, named, call.caller.name, bundled_id=dataset_id)):
        named = content.model_copy(update={"name": f"{content.name} ({next(numbers)})"})
    await records.announce(call, tx, DatasetCreated, dataset)
    return dataset
