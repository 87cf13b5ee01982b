"""The state of things, read when /metrics is scraped. What comes from the database is the same on every replica."""

import asyncio
import contextlib

from prometheus_client.core import Metric

from evalstore.errors import Unavailable
from evalstore_api.admin import queries
from evalstore_api.core.database import Connection, Database
from evalstore_api.core.disks import free_temporary_bytes
from evalstore_api.core.operation import Services
from evalstore_runtime.observability.probes import ScrapedGauge

# So that a scrape stays cheap when a long outage has filled a table.
_COUNT_UP_TO = 100_000
_NEAR_THE_CAP = 0.9
_QUERY_SECONDS = 1.5

_USED = ScrapedGauge("evalstore_capacity_used", "The requests or bytes that this replica holds.", "limit")
_LIMIT = ScrapedGauge("evalstore_capacity_limit", "The requests or bytes that this replica may hold.", "limit")
_TEMPORARY = ScrapedGauge("evalstore_temporary_free_bytes", "The room that is left in the API's temporary folder.")
_BACKLOG = ScrapedGauge("evalstore_outbox_messages", "Messages not yet published, counted up to 100,000.", "vhost")
_AGE = ScrapedGauge("evalstore_outbox_age_seconds", "How long the oldest unpublished message has waited.", "vhost")
_TOTALS = [
    ScrapedGauge("evalstore_dead_letters_waiting", "Dead letters that an admin has yet to replay or delete."),
    ScrapedGauge("evalstore_generations_drafting", "Generations that are queued or running."),
    ScrapedGauge("evalstore_runs_unfinished", "Runs that are queued or running."),
    ScrapedGauge(
        "evalstore_objects_awaiting_destruction", "Discarded files whose deletion S3 storage has yet to confirm."
    ),
    ScrapedGauge("evalstore_datasets", "Datasets."),
    ScrapedGauge("evalstore_examples", "Examples in the datasets' latest versions."),
    ScrapedGauge("evalstore_artifact_bytes", "The size of all datasets' files."),
    ScrapedGauge("evalstore_quota_fullest_ratio", "The share of its quota that the fullest dataset uses."),
    ScrapedGauge("evalstore_quota_nearly_full_datasets", "Datasets that use 90% of their quota or more."),
]


async def measure(services: Services, database: Database) -> list[Metric]:
    """Without the database its gauges are left out, and not given as zero."""
    allowances = services.capacity.allowances
    gauges = [
        _USED.by_label({a.name: a.used for a in allowances}),
        _LIMIT.by_label({a.name: a.limit for a in allowances}),
        _TEMPORARY.of(free_temporary_bytes()),
    ]
    with contextlib.suppress(Unavailable, TimeoutError):
        async with asyncio.timeout(_QUERY_SECONDS), database.connection() as connection:
            gauges += await _outbox(connection)
            gauges += await _totals(connection, services.settings.dataset_artifact_max_total_bytes)
    return gauges


async def _outbox(connection: Connection) -> list[Metric]:
    rows = await queries.outbox_backlog(connection, count_up_to=_COUNT_UP_TO)
    return [
        _BACKLOG.by_label({r["vhost"]: r["depth"] for r in rows}),
        _AGE.by_label({r["vhost"]: r["age"] for r in rows}),
    ]


async def _totals(connection: Connection, cap: int) -> list[Metric]:
    row = await queries.totals(connection, cap=cap, near_the_cap=_NEAR_THE_CAP, count_up_to=_COUNT_UP_TO)
    return [gauge.of(float(row[gauge.name.removeprefix("evalstore_")])) for gauge in _TOTALS]
