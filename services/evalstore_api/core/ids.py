"""Ids that ascend with time (UUID version 7), so that inserts fill index pages in order."""

import secrets
import time
from collections.abc import Iterator
from itertools import count, repeat
from uuid import UUID


def id_series() -> Iterator[str]:
    """Ascending ids, as hex digits. Each costs far less than a fresh one."""
    milliseconds, nanoseconds = divmod(time.time_ns(), 1_000_000)
    # The top random bit is clear, so that counting on cannot carry into the variant.
    first = milliseconds << 80 | 7 << 76 | (nanoseconds * 4096 // 1_000_000) << 64 | 2 << 62
    return map(bytes.hex, map(int.to_bytes, count(first | secrets.randbits(61)), repeat(16)))


def new_ids() -> Iterator[UUID]:
    return map(UUID, id_series())


def new_id() -> UUID:
    return UUID(next(id_series()))
