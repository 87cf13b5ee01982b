"""Reading what a dataset's runs say about its examples, and setting a finding aside."""

import asyncio
from typing import NamedTuple
from uuid import UUID

import numpy as np
from asyncpg import Record

from evalstore._internal import exact_json
from evalstore.evaluation.scoring import mean
from evalstore.models.base import Page, PageMeta
from evalstore.models.health import (
    DismissFinding,
    ExampleScores,
    GetHealth,
    HealthFinding,
    HealthSummary,
    ListExampleScores,
    ListHealthFindings,
)
from evalstore.models.tokens import Role
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.paging import Int32, window_of
from evalstore_api.datasets.queries import datasets, revisions
from evalstore_api.health import descriptions, evidence, findings, queries
from evalstore_api.health.evidence import Evidence
from evalstore_api.health.findings import KINDS, UNREAD, Findings, Mask


class _Health(NamedTuple):
    version: int
    evidence: Evidence
    findings: Findings
    is_dismissed: Mask


@operation("health.list", "GET /datasets/{dataset_id}/health", role=Role.READER, slow=True)
async def list_findings(call: Call, request: ListHealthFindings) -> Page[HealthFinding]:
    """List the examples whose reference agents contradict in the same way, that always fail, or that are flaky.

    Within each kind, the best evidence comes first. A finding goes once its example's task or references are changed.
    """
    window = window_of(request, Int32)  # The cursor keeps the version, so that fixing one page moves no other.
    health = await _health_of(call, request, window.mark)
    is_wanted = health.is_dismissed == request.dismissed
    if request.kind:
        is_wanted &= health.findings.kind == KINDS.index(request.kind)
    places = np.flatnonzero(is_wanted)
    listed = places[min(window.offset, len(places)) :][: window.size]
    found = Findings._make(column[listed] for column in health.findings)
    has_more = window.offset + len(listed) < len(places)
    pagination = window.pagination(len(places), len(listed), health.version if has_more else None)
    return Page(
        data=await descriptions.describe(call, health.evidence, found, health.version),
        meta=PageMeta(pagination=pagination, version=health.version),
    )


@operation("health.summary", "GET /datasets/{dataset_id}/health/summary", role=Role.READER, slow=True)
async def get_summary(call: Call, request: GetHealth) -> HealthSummary:
    """Count a dataset's findings, and say which runs they rest on."""
    _, gathered, found, is_dismissed = await _health_of(call, request, None)
    counts = np.bincount(found.kind[~is_dismissed], minlength=len(KINDS))
    return HealthSummary(
        runs=sorted((job.id for job in gathered.jobs), reverse=True),
        agents=sorted(set(descriptions.agent_names(gathered.jobs))),
        evaluators=sorted({name for job in gathered.jobs for name in job.evaluators}),
        trials=len(gathered.trials.example),
        examples=gathered.trials.examples,
        findings=dict(zip(KINDS, counts.tolist(), strict=True)),
        dismissed=int(is_dismissed.sum()),
        outdated=gathered.outdated,
    )


@operation("health.dismiss", "PUT /examples/{example_id}/dismissed-findings/{kind}", role=Role.EDITOR, status=204)
async def dismiss_finding(call: Call, request: DismissFinding) -> None:
    """Leave a kind of finding out for an example, for as long as its task and references stay as they are."""
    async with call.transaction() as tx:
        await queries.dismiss(tx, call.project, await revisions.require(tx, request.example_id), request.kind)
        await call.remember(tx)


@operation("health.reopen", "DELETE /examples/{example_id}/dismissed-findings/{kind}", role=Role.EDITOR, status=204)
async def reopen_finding(call: Call, request: DismissFinding) -> None:
    """List a dismissed finding again."""
    async with call.transaction() as tx:
        await queries.reopen(tx, call.project, await revisions.require(tx, request.example_id), request.kind)
        await call.remember(tx)


@operation("health.scores", "GET /examples/{example_id}/scores", role=Role.READER)
async def list_example_scores(call: Call, request: ListExampleScores) -> Page[ExampleScores]:
    """List an example's scores in each run that tried it, latest first."""
    window = window_of(request, UUID)
    async with call.connection() as connection:
        await revisions.dataset_id_of(connection, request.example_id)
        rows, count = await queries.example_scores(connection, call.project, request.example_id, window)
    return window.page(list(map(_scores_in, rows)), count, lambda scores: scores.run_id)


async def _health_of(call: Call, request: GetHealth, version: int | None) -> _Health:
    async with call.connection() as connection:
        snapshot = await datasets.snapshot_of(connection, request.dataset_id, version)
        dismissed = await queries.dismissed(connection, call.project, snapshot)
    gathered = await evidence.gather(call, snapshot, request.evaluator)
    disputed = np.flatnonzero(await asyncio.to_thread(findings.disputed, gathered.trials))
    answers = np.full(len(gathered.trials.example), UNREAD)
    answers[disputed], _ = await gathered.answers(call, disputed)
    found = await asyncio.to_thread(findings.find, gathered.trials, answers)

    is_dismissed = np.zeros(len(found.kind), bool)
    for place, kind in enumerate(KINDS):
        keys = evidence.keys_of(dismissed[dismissed["kind"] == kind.encode()])
        is_dismissed |= (found.kind == place) & np.isin(gathered.keys[found.example], keys)
    return _Health(snapshot.version, gathered, found, is_dismissed)


def _scores_in(row: Record) -> ExampleScores:
    trials, labels, definitions = (exact_json.loads(row[name]) for name in ("scores", "labels", "definitions"))
    # A trial that ended before an evaluator was added has no place for its score.
    scores = {
        each["name"]: mean([trial[place] for trial in trials if place < len(trial)])
        for place, each in enumerate(definitions)
    }
    return ExampleScores(**dict(row) | {"labels": labels, "scores": scores, "trials": len(trials)})
