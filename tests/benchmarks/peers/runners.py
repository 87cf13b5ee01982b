"""`Client.evaluate`, which loads the examples and stores every trial, beside two runners that keep nothing."""

import json
import statistics
import sys
from pathlib import Path

from tests.benchmarks.harness import report
from tests.benchmarks.peers.servers import install, run_program
from tests.benchmarks.rows import rows, write_file

TRIALS, ROUNDS = 10_000, 5
PROGRAMS = Path(__file__).with_name("runner_programs.py")


async def evaluate(bench, python, library, data):
    """Seconds, and peak megabytes."""
    return tuple(map(float, (await run_program(bench, python, PROGRAMS, library, data)).split()))


async def compete(bench):
    peers = install("runners", "braintrust==0.58.0", "pydantic-evals==2.85.0") / "python"
    dataset, examples = await bench.dataset(), bench.folder / "cases.json"
    await bench.import_(dataset, write_file(bench.folder / "cases.csv", TRIALS, "plain"))
    examples.write_text(json.dumps(list(rows(TRIALS))))
    contenders = {
        "evalstore": (sys.executable, dataset.rpartition("/")[2]),
        "braintrust": (peers, examples),
        "pydantic_evals": (peers, examples),
    }
    times = {library: [] for library in contenders}
    for _ in range(ROUNDS):
        for library, (python, data) in contenders.items():
            times[library].append((await evaluate(bench, python, library, data))[0])
    rates = {library: TRIALS / statistics.median(seconds) for library, seconds in times.items()}
    for library, rate in rates.items():
        report(f"Trials of a function, {library}", rate, "/s")
    ours = rates.pop("evalstore")
    report("Lead over the faster runner", ours / max(rates.values()), "x")
