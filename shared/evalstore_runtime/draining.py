"""After SIGTERM, all that a process has in hand shares one deadline by which to finish."""

import asyncio
import logging
import time
from collections.abc import Sized

log = logging.getLogger(__name__)

# Enough to answer a call. It is all that is given when a process stops for any reason but a signal.
_MOMENT = 0.25
_deadline = 0.0


def allow(seconds: float) -> None:
    global _deadline
    _deadline = time.monotonic() + seconds


async def until_empty(in_hand: Sized, kind: str) -> None:
    earliest = time.monotonic() + _MOMENT
    while in_hand:
        if time.monotonic() > max(earliest, _deadline):
            log.warning("stopping with some unfinished", extra={"kind": kind, "count": len(in_hand)})
            return
        await asyncio.sleep(0.02)
