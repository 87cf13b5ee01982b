"""Load, strike, heal and check."""

import asyncio
import time
from dataclasses import dataclass
from random import Random

from tests.faults.calls import Journal
from tests.faults.checks import findings
from tests.faults.load import new_load
from tests.faults.recovery import Recovery
from tests.faults.settling import settle
from tests.faults.strikes import Fault, Striker


@dataclass
class Result:
    journal: Journal
    resumptions: list[tuple[Fault, float]]
    """The seconds to full service, from a server's return or from the loss of a node that has not returned."""
    findings: list[str]
    seconds: float


async def campaign(cluster, faults, seed, tell=print):
    started, random, resumptions = time.monotonic(), Random(seed), []
    async with new_load(cluster, seed) as load:
        striker, recovery = Striker(cluster, random), Recovery(cluster, load)
        await recovery.prepare()
        async with load.running():
            for number, fault in enumerate(faults, 1):
                await asyncio.sleep(random.uniform(0, 0.5))
                tell(f"{time.strftime('%X')} {number:3} {fault}")
                await striker.strike(fault)
                if fault.is_timed:
                    failing_over = time.monotonic() - striker.struck_at if fault.is_failover else 0
                    resumptions.append((fault, failing_over + await recovery.seconds_to_full_service()))
                    tell(f"{'':12} full service after {resumptions[-1][1]:.1f} s")
                await striker.restore()
                # Nothing restarts a replica but the strike that killed it.
                assert all(replica.pid for replica in cluster.replicas), f"A replica ended by itself after: {fault}"
        await recovery.seconds_to_full_service()
    await settle(cluster)
    return Result(load.journal, resumptions, await findings(cluster, load.journal), time.monotonic() - started)
