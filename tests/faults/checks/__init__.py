"""Holds a settled cluster to the journal, through the API and straight from PostgreSQL and S3."""

from tests.faults.checks import effects, events, history, jobs, logs, storage


async def findings(cluster, journal):
    """Each broken promise, as a sentence."""
    checks = (effects, history, storage, jobs, events, logs)
    return [finding for check in checks async for finding in check.findings(cluster, journal)]
