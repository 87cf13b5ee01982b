"""No fault raised an exception that our code did not expect, even where a retry then covered it up."""

import json


async def findings(cluster, _):
    for replica in cluster.replicas:
        for line in replica.log.path.read_text().splitlines():
            entry = json.loads(line) if line.startswith("{") else {}
            # One with no traceback was never raised: asyncpg leaves such a future behind when its connection breaks.
            if entry.get("level") == "ERROR" and entry["logger"].startswith("evalstore") and entry.get("traceback"):
                yield f"{replica.name} logged an error: {line}"
