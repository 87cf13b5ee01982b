"""The state of things, read when /metrics is scraped. What comes from the database is the same on every replica."""

import asyncio
import contextlib
from collections.abc import Mapping

from prometheus_client.core import GaugeMetricFamily, Metric

from evalstore.errors import Unavailable
from evalstore_api.admin import queries
from evalstore_api.core.database import Connection, Database
from evalstore_api.core.disks import free_temporary_bytes
from evalstore_api.core.operation import Services

# So that a scrape stays cheap when a long outage has filled a table.
_COUNT_UP_TO = 100_000
_NEAR_THE_CAP = 0.9
_QUERY_SECONDS = 1.5

_TOTALS = {
    "dead_letters_waiting": "Dead letters that an admin has yet to replay or delete.",
    "generations_drafting": "Generations that are queued or running.",
    "runs_unfinished": "Runs that are queued or running.",
    "objects_awaiting_destruction": "Discarded files whose deletion S3 storage has yet to confirm.",
    "datasets": "Datasets.",
    "examples": "Examples in the datasets' latest versions.",
    "artifact_bytes": "The files of all datasets.",
    "quota_fullest_ratio": "The share of its quota that the fullest dataset uses.",
    "quota_nearly_full_datasets": "Datasets that use 90% of their quota or more.",
}


async def measure(services: Services, database: Database) -> list[Metric]:
    """Without the database its gauges are left out, and not given as zero."""
    allowances = services.capacity.allowances
    gauges = [
        _by("limit", "capacity_used", "What this replica holds.", {a.name: a.used for a in allowances}),
        _by("limit", "capacity_limit", "What this replica may hold.", {a.name: a.limit for a in allowances}),
        GaugeMetricFamily("evalstore_temporary_free_bytes", "Room in the temporary folder.", free_temporary_bytes()),
    ]
    with contextlib.suppress(Unavailable, TimeoutError):
        async with asyncio.timeout(_QUERY_SECONDS), database.connection() as connection:
            gauges += await _outbox(connection)
            gauges += await _totals(connection, services.settings.dataset_artifact_max_total_bytes)
    return gauges


async def _outbox(connection: Connection) -> list[Metric]:
    rows = await queries.outbox_backlog(connection, count_up_to=_COUNT_UP_TO)
    return [
        _by("vhost", "outbox_messages", "Messages not yet published.", {r["vhost"]: r["depth"] for r in rows}),
        _by("vhost", "outbox_age_seconds", "How long the oldest has waited.", {r["vhost"]: r["age"] for r in rows}),
    ]


async def _totals(connection: Connection, cap: int) -> list[Metric]:
    row = await queries.totals(connection, cap=cap, near_the_cap=_NEAR_THE_CAP, count_up_to=_COUNT_UP_TO)
    return [GaugeMetricFamily(f"evalstore_{name}", meaning, float(row[name])) for name, meaning in _TOTALS.items()]


def _by(label: str, name: str, meaning: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"evalstore_{name}", meaning, labels=[label])
    for label_value, value in values.items():
        gauge.add_metric([label_value], value)
    return gauge
