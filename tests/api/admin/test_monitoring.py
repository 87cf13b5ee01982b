"""Metrics, and the pruning of old rows."""

import pytest

from evalstore_api.admin import pruning
from tests.support.api_client import data, error, eventually, unique
from tests.support.processes import database_closed, samples


@pytest.fixture(autouse=True)
def fresh_scrapes(monkeypatch):
    monkeypatch.setattr("evalstore_runtime.observability.probes._FRESH_SECONDS", 0)


async def scrape(stack):
    return samples(await stack.probes.get(f"{stack.url}/metrics"))


async def test_requests_are_counted_and_timed_under_labels_that_no_caller_chooses(stack, api, mesh):
    before = await scrape(stack)
    data(await api.get("/datasets"))
    error(await api.get(f"/datasets/{unique()}"), 404)
    error(await api.get(f"/{unique()}"), 404)
    data(await mesh.send("datasets.list", {}))
    error(await mesh.send(unique(), {}), 404)
    after = await scrape(stack)

    for operation, transport, status in [
        ("datasets.list", "http", "200"),
        ("datasets.get", "http", "404"),
        ("none", "http", "404"),
        ("datasets.list", "queue", "200"),
        ("none", "queue", "404"),
    ]:
        labels = {"operation": operation, "transport": transport, "status": status}
        for name in ("requests_total", "request_duration_seconds_count"):
            assert after(name, **labels) - (before(name, **labels) or 0) == 1


async def test_gauges_show_the_outbox_jobs_dead_letters_and_quota_and_outlast_the_database(custom_stack):
    async with custom_stack(processes=["api", "artifacts"], dataset_artifact_max_total_bytes=100) as stack:
        api, dataset = stack.api, await stack.api.dataset()
        data(await api.attach(await api.add(dataset), b"x" * 95))
        data(await api.put("/agents/Orchestrator", json={"protocol": "openai", "url": stack.url, "model": "unasked"}))
        data(await api.post("/datasets/generate", json={"numExamples": 1, "focus": "x"}))
        data(await api.post("/runs", json={"datasetId": dataset["id"], "targetAgent": "Orchestrator"}))
        await stack.sql("insert into dead_letters (id, operation, body) values (gen_random_uuid(), 'o', '')")
        await stack.sql(
            """
            insert into outbox (vhost, routing_key, body, created_at)
            values ('mesh', 'k', '', now() - interval '1 hour'), ('mesh', 'k', '', now())
            """
        )

        value = await scrape(stack)
        assert value("outbox_messages", vhost="mesh") == 2
        assert 3600 <= value("outbox_age_seconds", vhost="mesh") < 3700
        for name in ("dead_letters_waiting", "generations_drafting", "runs_unfinished", "quota_nearly_full_datasets"):
            assert value(name) == 1
        assert (value("artifact_bytes"), value("quota_fullest_ratio"), value("dependency_up")) == (95, 0.95, 3)

        async with database_closed(stack):
            value = await scrape(stack)
        assert (value("dependency_up", dependency="database"), value("outbox_messages")) == (0, None)
        assert value("requests_total")


async def test_old_receipts_sessions_dead_letters_and_unpublished_messages_are_pruned(custom_stack, monkeypatch):
    monkeypatch.setattr(pruning, "_BATCH", 2)
    ages = "from unnest('{-1,-1,-1,-1,-1,1}'::int[]) with ordinality as t (sign, n)"
    minute, week_ago = "sign * interval '1 minute'", "now() - interval '168 hours'"
    inserts = {
        "receipts": f"select n, '', '', '', now() - interval '24 hours' + {minute}",
        "sessions": f"(secret_hash, expires_at) select int8send(n), now() + {minute}",
        "dead_letters": f"(id, operation, body, expires_at) select gen_random_uuid(), '', '', now() + {minute}",
        "vouched_senders": f"select int8send(n), '', now() + {minute}",
        "outbox": f"(vhost, routing_key, body, created_at) select 'mesh', '', '', {week_ago} + {minute}",
    }
    async with custom_stack(processes=["api"]) as stack:
        async with stack.without("api"):
            for table, insert in inserts.items():
                await stack.sql(f"insert into {table} {insert} {ages}")

        async def only_the_young_are_left():
            return all([len(await stack.sql(f"select from {table}")) == 1 for table in inserts])

        await eventually(only_the_young_are_left)
        assert (await scrape(stack))("outbox_dropped_total") >= 5
