"""Answers that took a read of a whole version, kept for a few minutes so that the next page does not."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from evalstore_api.datasets.queries.datasets import Snapshot

Answer = TypeVar("Answer")

_KEPT_SECONDS = 300
_MOST_KEPT = 200


class RecentAnswers(Generic[Answer]):
    def __init__(self, *, max_bytes: int, size_of: Callable[[Answer], int]) -> None:
        self._max_bytes, self._size_of = max_bytes, size_of
        self._kept: dict[bytes, tuple[Answer, int, asyncio.TimerHandle]] = {}

    async def get(self, snapshot: Snapshot, question: object, find: Callable[[], Awaitable[Answer]]) -> Answer:
        """`question` has all that the answer depends on beside the version, in its repr."""
        # Only a purge changes a version, and that lowers the snapshot's count of examples.
        key = hashlib.sha256(repr((snapshot, question)).encode()).digest()
        if kept := self._kept.get(key):
            return kept[0]
        answer = await find()
        if key not in self._kept:
            expiry = asyncio.get_running_loop().call_later(_KEPT_SECONDS, self._kept.pop, key)
            self._kept[key] = (answer, self._size_of(answer), expiry)
        while len(self._kept) > _MOST_KEPT or sum(size for _, size, _ in self._kept.values()) > self._max_bytes:
            self._kept.pop(next(iter(self._kept)))[2].cancel()
        return answer
