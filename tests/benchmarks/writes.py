"""Single writes to a full dataset."""

import itertools

from tests.benchmarks.harness import median, per_second, report
from tests.benchmarks.rows import rows


async def measure(bench):
    dataset, new = await bench.filled(fresh=True), itertools.cycle(list(rows(2000, seed=1, kind=bench.kind)))
    example = "/examples/" + (await bench.data("GET", f"{dataset}/examples"))[0]["id"]

    def add():
        return bench.fetch("POST", f"{dataset}/examples", json=next(new))

    report("Add an example", await median(add, 200) * 1000, "ms")
    report("Edit an example", await median(lambda: bench.fetch("PATCH", example, json=next(new)), 200) * 1000, "ms")
    report("Single adds to one dataset, 16 clients", await per_second(add), "/s")
