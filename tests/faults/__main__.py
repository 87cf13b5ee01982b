"""A long run: `python -m tests.faults --faults 200 --seed 1`, or with `--failover`, on replicated servers."""

import argparse
import asyncio
import logging
import shutil
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

from tests.faults.campaign import campaign
from tests.faults.cluster import running_cluster
from tests.faults.plans import failover_deck, random_plan, single_node_deck

RESUME_SECONDS = 15
FAILOVER_SECONDS = 30


async def main(count, seed, failover):
    folder = Path(tempfile.mkdtemp(prefix="evalstore-faults-"))
    print(f"Logs and data are in {folder}, and stay there if the run fails.")
    faults = random_plan(Random(seed), failover_deck if failover else single_node_deck, count)
    async with running_cluster(folder, replicated=failover) as cluster:
        result = await campaign(cluster, faults, seed, tell=partial(print, flush=True))
    print_figures(faults, result)
    limit = FAILOVER_SECONDS if failover else RESUME_SECONDS
    slow = [f"Service took {s:.1f} s to resume after: {fault}" for fault, s in result.resumptions if s >= limit]
    if findings := result.findings + slow:
        raise SystemExit("\n".join([*findings, f"Failed, with {len(findings)} findings."]))
    shutil.rmtree(folder)
    print("Passed.")


def print_figures(faults, result):
    calls = result.journal.calls
    print(f"\n{len(faults)} faults and {len(calls):,} calls in {result.seconds:.0f} s")
    tallies = {
        "Faults": (fault.name for fault in faults),
        "Of those, at a worst moment": (fault.moment for fault in faults if fault.moment),
        "Calls": (f"{call.id.partition('-')[0]} {call.outcome}" for call in calls),
        "Calls that were retried": (call.outcome for call in calls if len(call.answers) > 1),
        "Errors": (answer.code for call in calls for answer in call.answers if answer.code),
    }
    for title, names in tallies.items():
        print(title, *(f"{count:8,} {name}" for name, count in sorted(Counter(names).items())), sep="\n")
    by_seconds = sorted(result.resumptions, key=lambda resumption: resumption[1])
    longest = {fault.name: seconds for fault, seconds in by_seconds}
    print("Most seconds to full service", *(f"{s:8.1f} {name}" for name, s in sorted(longest.items())), sep="\n")


parser = argparse.ArgumentParser(prog="python -m tests.faults", description="Strike a loaded cluster, and check it.")
parser.add_argument("--faults", type=int, help="how many; by default, every kind once")
parser.add_argument("--failover", action="store_true", help="lose nodes of a RabbitMQ cluster and a PostgreSQL pair")
parser.add_argument("--seed", type=int, default=1)
options = parser.parse_args()
logging.getLogger("aiormq").setLevel(logging.CRITICAL)  # The load's own connections are meant to break.
asyncio.run(main(options.faults, options.seed, options.failover))
