"""The SQL of the golden API, and of loading the bundled datasets."""

from array import array
from collections.abc import Sequence
from uuid import UUID

from evalstore_api.core.database import Connection
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.queries.revisions import CURRENT, Revision, revision_columns

_LOAD_LOCK = int.from_bytes(b"bundled")

# The first $3 examples of a version after the number $4.
# Each costs its stored bytes, and 100 more for the names of an item's fields.
_FIRST = """
    select r.*, sum(revision_bytes(r) + 100) over (order by sequence_number rows unbounded preceding) as cost
    from example_revisions r
    where dataset_id = $1 and sequence_number > 0 and sequence_number > $4 and valid_from <= $2 and valid_to > $2
    order by sequence_number limit $3
"""


async def claim_load(tx: Connection, digest: bytes) -> bool:
    """True if the file has never been loaded. Replicas that start together wait for one another."""
    if await tx.fetchval("select true from bundled_loads where digest = $1", digest):
        return False
    await tx.execute("set local lock_timeout = 0")
    await tx.execute("select pg_advisory_xact_lock($1)", _LOAD_LOCK)
    claim = "insert into bundled_loads values ($1) on conflict do nothing returning true"
    return bool(await tx.fetchval(claim, digest))


async def lock_bundled(tx: Connection, dataset_id: UUID) -> Dataset | None:
    row = await tx.fetchrow("select * from datasets where id = $1 for no key update", dataset_id)
    return Dataset(*row) if row else None


async def page_of_datasets(
    connection: Connection, project: str, skip: int, size: int, description_length: int
) -> tuple[list[Dataset], int]:
    """A project's datasets and the bundled ones, with their descriptions cut to a length, and how many there are."""
    columns = ", ".join("left(description, $3)" if name == "description" else name for name in Dataset._fields)
    query = f"select {columns} from datasets where project = $4 or bundled order by id offset $1 limit $2"
    rows = await connection.fetch(query, skip, size, description_length, project)
    count = await connection.fetchval("select count(*) from datasets where project = $1 or bundled", project)
    return [Dataset(*row) for row in rows], count


async def costs_of_first(connection: Connection, dataset: Dataset, count: int) -> Sequence[int]:
    """The running total of the bytes that the dataset's first `count` items take in a reply."""
    query = f"select array(select cost from ({_FIRST}) first order by sequence_number)"
    return array("q", await connection.fetchval(query, dataset.id, dataset.version, count, 0))


async def first_revisions(
    connection: Connection, dataset_id: UUID, version: int, count: int = CURRENT, after: int = 0
) -> list[Revision]:
    query = f"select {revision_columns()} from ({_FIRST}) first order by sequence_number"
    return [Revision._make(row) for row in await connection.fetch(query, dataset_id, version, count, after)]
