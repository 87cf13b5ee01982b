"""No fault caused an error that our code did not expect, even where a retry then covered it up."""

import json

# When a connection breaks, asyncpg sets this error on a future of its own, awaited or not. With no traceback it was
# never raised, so none of our code has missed it. Any other error without one, such as a lost task, is ours.
_LEFT_BY_ASYNCPG = {
    "message": "Future exception was never retrieved",
    "error": "ConnectionDoesNotExistError",
    "traceback": [],
}


async def findings(cluster, _):
    for replica in cluster.replicas:
        for line in replica.log.path.read_text().splitlines():
            if is_unexpected(line):
                yield f"{replica.name} logged an error: {line}"


def is_unexpected(line):
    entry = json.loads(line) if line.startswith("{") else {}
    is_our_error = entry.get("level") == "ERROR" and entry["logger"].startswith("evalstore")
    return is_our_error and not entry.items() >= _LEFT_BY_ASYNCPG.items()
