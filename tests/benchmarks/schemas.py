"""Writes to a dataset with a schema, in turns with the same writes to one without."""

import itertools
import statistics

from tests.benchmarks.harness import median, report, seconds
from tests.benchmarks.rows import rows

SCHEMA = {
    "input": {"type": ["string", "array"], "minLength": 1},
    "metadata": {
        "type": "object",
        "required": ["topic", "difficulty", "language"],
        "properties": {
            "topic": {"type": "string", "pattern": "^topic-[0-9]+$"},
            "difficulty": {"type": "integer", "minimum": 1, "maximum": 5},
            "language": {"enum": ["en", "fr", "de", "ja"]},
        },
    },
    "expectedResponse": {"type": "string", "maxLength": 1000},
}


async def measure(bench):
    schemas, path = {"without a schema": None, "with a schema": SCHEMA}, bench.file("csv")
    imports, datasets = {kind: [] for kind in schemas}, {}
    for _ in range(3):
        for kind, schema in schemas.items():
            datasets[kind] = await bench.dataset()
            await bench.fetch("PATCH", datasets[kind], json={"schema": schema})
            imports[kind].append(await seconds(bench.import_(datasets[kind], path)))
    new = itertools.cycle(list(rows(200, seed=1, kind=bench.kind)))
    for kind, dataset in datasets.items():
        report(f"Import CSV, {kind}", statistics.median(imports[kind]), "s")
        add = await median(lambda dataset=dataset: bench.fetch("POST", f"{dataset}/examples", json=next(new)), 200)
        report(f"Add an example, {kind}", add * 1000, "ms")
    setting = await median(lambda: bench.fetch("PATCH", dataset, json={"schema": SCHEMA}))
    report("Set a schema, which checks every example", setting, "s")
