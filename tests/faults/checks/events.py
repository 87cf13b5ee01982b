"""Every committed change was announced, under one event id, and nothing else was."""

from collections import defaultdict

from tests.faults.calls import SUCCEEDED

_COMMITTED = """
    select 'dataset.created', id::text, '' from datasets where not bundled
    union all select 'dataset.changed', dataset_id::text, v.version::text
        from dataset_versions v join datasets on id = dataset_id where v.version > 0 and not bundled
    union all select 'release.created', dataset_id::text, name from releases
    union all select 'release.deleted', dataset_id::text, name from releases where deleted
    union all select 'generation.finished', id::text, status from generations where finished_at is not null
    union all select 'run.finished', id::text, status from runs where finished_at is not null
"""
_TOLD_APART_BY = {
    "dataset.created": None,
    "dataset.deleted": None,
    "dataset.changed": "version",
    "release.created": "name",
    "release.deleted": "name",
    "generation.finished": "status",
    "run.finished": "status",
}


async def findings(cluster, journal):
    committed = {tuple(row) for row in await cluster.sql(_COMMITTED)}
    standing = {row[0] for row in await cluster.sql("select id::text from datasets where not bundled")}
    for call in journal.calls:
        if call.operation == "datasets.delete" and (call.outcome == SUCCEEDED or call.dataset_id not in standing):
            committed.add(("dataset.deleted", call.dataset_id, ""))
    announced, checkable = defaultdict(set), set()
    for event in await cluster.subscriber.events():
        if (kind := event["type"].removeprefix("evalstore.")) in _TOLD_APART_BY:
            fact = kind, event["subject"], str(event["data"].get(_TOLD_APART_BY[kind], ""))
            announced[fact].add(event["id"])
            if event["data"]["datasetId"] in standing:
                checkable.add(fact)
    for fact in committed - announced.keys():
        yield f"No event arrived for {fact}."
    for fact in checkable - committed:
        yield f"An event arrived for {fact}, which did not happen."
    for fact in (fact for fact, ids in announced.items() if len(ids) > 1):
        yield f"{fact} was announced under several ids, so a subscriber could not drop the repeat."
