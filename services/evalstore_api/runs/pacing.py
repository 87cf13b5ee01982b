"""How fast a run may go. It pauses while its agent is throttling, and makes room when other runs wait for workers."""

import math
from datetime import UTC, datetime, timedelta

from evalstore_api.core.database import Connection
from evalstore_api.runs.queries import slots
from evalstore_api.runs.state import RunState

MOST_PAUSES = 10
LONGEST_PAUSE_SECONDS = 3600

_SHORTEST_PAUSE_SECONDS = 0.1
_PATIENCE = timedelta(seconds=1)
"""A slot that no worker has taken for this long shows that the workers are full."""
_SHARE_LASTS = timedelta(seconds=5)


def paused_until(job: RunState) -> datetime | None:
    until = job.dispatch.paused_until
    return until if until and until > datetime.now(UTC) else None


def pause(job: RunState, seconds: float) -> bool:
    """Send nothing for this long. False if waiting is hopeless, since every run must end."""
    dispatch, is_new = job.dispatch, paused_until(job) is None
    if not seconds <= LONGEST_PAUSE_SECONDS or (is_new and dispatch.pauses >= MOST_PAUSES):
        return False
    dispatch.pauses += is_new
    until = datetime.now(UTC) + timedelta(seconds=max(seconds, _SHORTEST_PAUSE_SECONDS))
    dispatch.paused_until = max(until, dispatch.paused_until or until)
    return True


async def update_share(tx: Connection, job: RunState) -> None:
    """The API does not know how many places the workers have. But while a slot waits they are all in use, so it counts
    those, and takes an equal part.
    """
    now, dispatch = datetime.now(UTC), job.dispatch
    others, held, waiting_since = await slots.use_of_workers(tx, job.id)
    are_full = waiting_since is not None and now - waiting_since > _PATIENCE
    if not others:
        dispatch.shared_at = None
    elif are_full and (dispatch.shared_at is None or now - dispatch.shared_at > _SHARE_LASTS):
        dispatch.share, dispatch.shared_at = max(1, held // (others + 1)), now


def window(job: RunState) -> int:
    """How many slots the run may have."""
    dispatch, limits = job.dispatch, [job.concurrency]
    if dispatch.shared_at:
        # The share grows by one each second, in case workers were added.
        limits.append(dispatch.share + int((datetime.now(UTC) - dispatch.shared_at).total_seconds()))
    # With no more slots than an agent takes requests in a minute, none of them waits longer than that for its turn.
    asked = [*job.judges.values(), *([job.target] if job.target and dispatch.asks_agent else [])]
    return min(limits + [math.ceil(agent.requests_per_minute) for agent in asked if agent.requests_per_minute])
