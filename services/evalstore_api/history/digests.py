"""A version's digest depends on its content and order alone: on no id, time, origin or sequence number."""

import hashlib

import msgspec

from evalstore.models.selection import Selection
from evalstore.rows import Row
from evalstore_api.database import Database
from evalstore_api.datasets.snapshots import Snapshot
from evalstore_api.examples.matches import Matches
from evalstore_api.examples.reading import Reader
from evalstore_api.examples.rendering import artifacts_of
from evalstore_api.examples.revisions import ARTIFACT_COLUMNS

_encode_lines = msgspec.json.Encoder().encode_lines


async def digest_of(database: Database, snapshot: Snapshot) -> str:
    """SHA-256 over one JSON line per example: its content fields as stored, then its two files."""
    digest = hashlib.sha256()
    everything = Matches.all_of(snapshot)
    async for rows in Reader(snapshot, Selection()).batches(database, everything):
        async with database.connection() as connection:
            artifacts = await artifacts_of(connection, rows)
        files = {held: (a.filename, a.mime_type, a.content_hash, a.description) for held, a in artifacts.items()}
        digest.update(
            _encode_lines(
                [(*row[1 : len(Row._fields)], *(files.get(row[c]) for c in ARTIFACT_COLUMNS.values())) for row in rows]
            )
        )
    return digest.hexdigest()
