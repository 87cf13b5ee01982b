"""No fault raised an exception that our code did not expect, even where a retry then covered it up."""

import json


async def findings(cluster, _):
    for replica in cluster.replicas:
        for line in replica.log.path.read_text().splitlines():
            entry = json.loads(line) if line.startswith("{") else {}
            if entry.get("level") == "ERROR" and entry["logger"].startswith("evalstore"):
                yield f"{replica.name} logged an error: {line}"
