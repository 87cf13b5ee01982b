"""What a completed run is compared with, and what follows: its gates, its alert, and whether it becomes a baseline."""

from dataclasses import replace
from datetime import UTC, datetime
from uuid import UUID

from evalstore.evaluation import gates
from evalstore.models.runs import Difference, Gates
from evalstore_api.core.database import Connection
from evalstore_api.runs import comparison, score_tables
from evalstore_api.runs.queries import runs as queries
from evalstore_api.runs.state import RunState

_MOST_ERRORS = 0.5
"""A run with more is no baseline, whatever its own gate allows."""


class _Pairing:
    """Pairs one run with others, and reads the scores of each only once."""

    def __init__(self, tx: Connection, job: RunState) -> None:
        self._tx, self._job, self._tables = tx, job, dict[UUID, score_tables.ScoreTable]()

    async def pairs_with(self, other: RunState, evaluators: list[str]) -> comparison.Pairs:
        for run in (self._job, other):
            if run.id not in self._tables:
                self._tables[run.id] = await score_tables.read(self._tx, run)
        ours, theirs = self._tables[self._job.id], self._tables[other.id]
        return await comparison.pair(self._tx, self._job, ours, other, theirs, evaluators)


async def conclude(tx: Connection, job: RunState) -> None:
    """A run is concluded again after a retry or a rescore, against the runs that came before it."""
    was_sound, earlier_alert = job.completed_at is not None and job.is_sound, job.alert
    job.completed_at = job.completed_at or datetime.now(UTC)
    default, pairing = await _default_baseline(tx, job), _Pairing(tx, job)
    shared = comparison.scored_alike(job, default) if default else []
    differences = await comparison.differences(await pairing.pairs_with(default, shared)) if default else {}
    has_regressed = any(difference.regressed for difference in differences.values())
    is_paired = default is None or _is_paired(job, default, shared, differences)
    if default and not has_regressed and (decline := await _follow_anchors(tx, job, pairing, default, shared)):
        (default, shared, differences), has_regressed = decline, True

    # A run that names a weaker baseline raises no alert, but what was found above still keeps it from lowering the bar.
    if job.names_baseline and job.baseline:
        named = await queries.get(tx, job.baseline)
        shared = comparison.shared_evaluators(job, named)
        job.differences = await comparison.differences(await pairing.pairs_with(named, shared))
    else:
        job.baseline, job.differences = default.id if default else None, differences

    totals = job.totals
    evidence = gates.Evidence(
        job.total, totals.succeeded, totals.unmeasured, totals.scores, shared=shared, differences=job.differences
    )
    if not job.baseline:
        evidence = replace(evidence, is_first=not await queries.has_earlier_runs(tx, job))
    job.gate_failures = gates.failures(job.gates, evidence)
    is_measured = not any(gates.too_little_measured(evidence, min(job.gates.max_errors, _MOST_ERRORS)))
    is_steady = is_measured and is_paired and not has_regressed
    # An evaluator that is added later, and fails, must not cost the series its baseline.
    job.is_sound = (is_steady and not job.gate_failures) or (was_sound and not has_regressed)
    if job.accepted_at:
        job.anchors = {}
    elif job.alert == earlier_alert is not None or await queries.has_later_runs(tx, job):
        return
    elif job.alert:
        await queries.open_alert(tx, job, job.alert.evaluators)
    elif is_steady:
        await queries.close_alert_on_recovery(tx, job, list(differences))


async def apply_gates(tx: Connection, job: RunState, new: Gates) -> None:
    """Judge a completed run by other gates. Milder ones do not undo a failure of any but the default ones."""
    has_failed_own = not job.is_sound and job.gates != Gates()
    job.gates, job.is_sound = new, False
    await conclude(tx, job)
    job.is_sound &= not has_failed_own


async def _default_baseline(tx: Connection, job: RunState) -> RunState | None:
    """A run of the same version is preferred, since one of another may have few examples in common with this one."""

    def rank(run: RunState) -> tuple[object, ...]:
        is_for_all_branches = run.accepted_at is not None or run.labels.get("branch") in (None, *job.base_branches)
        return is_for_all_branches, run.version == job.version, run.baseline_since

    runs = [run for run in await queries.possible_baselines(tx, job) if comparison.scored_alike(job, run)]
    best = max(runs, key=rank, default=None)
    if best is None or best.accepted_at:
        return best
    # A run with fewer evaluators must not leave the others uncompared. What came before an acceptance is outdated.
    since = max((run.accepted_at for run in runs if run.accepted_at), default=None)
    rivals = [run for run in runs if rank(run)[0] == rank(best)[0] and not _is_before(run, since)]
    return max([best, *rivals], key=lambda run: (len(comparison.scored_alike(job, run)), rank(run)))


def _is_before(run: RunState, moment: datetime | None) -> bool:
    return bool(moment and run.baseline_since and run.baseline_since < moment)


def _is_paired(job: RunState, baseline: RunState, shared: list[str], differences: dict[str, Difference]) -> bool:
    """The smaller run sets the measure, so that a dataset that has grown gets a baseline of its new size."""
    return all(
        gates.is_well_paired(differences.get(name), min(_examples(job, name), _examples(baseline, name)))
        for name in shared
    )


def _examples(job: RunState, evaluator: str) -> int:
    return job.totals.tallies[evaluator].examples


async def _follow_anchors(
    tx: Connection, job: RunState, pairing: _Pairing, baseline: RunState, shared: list[str]
) -> tuple[RunState, list[str], dict[str, Difference]] | None:
    """Hand the baseline's anchors on to the run, and return the comparison with one that it has declined from.

    An evaluator's anchor is the run that set its level. The baseline follows small drops down, and the anchor does not.
    """
    inherited = {name: baseline.anchors.get(name, baseline.id) for name in shared}
    # An anchor moves to the baseline and not to this run, whose luck may be the reason for the move.
    job.anchors = dict.fromkeys(shared, baseline.id)
    older: list[UUID] = sorted(set(inherited.values()) - {baseline.id})
    for anchor_id in older:
        anchor = await queries.get(tx, anchor_id)
        names = [name for name in shared if inherited[name] == anchor_id]
        pairs = await pairing.pairs_with(anchor, names)
        differences, drifts = await comparison.differences_and_drifts(pairs)
        if "fell" in drifts.values():
            return anchor, names, differences
        for name in names:
            if drifts.get(name) == "steady" and gates.is_well_paired(differences[name], _examples(job, name)):
                job.anchors[name] = anchor_id
    return None
