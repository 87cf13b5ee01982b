"""The scores of a series of runs over time."""

from evalstore.models.results import ListTrends, Trend, TrendPoint
from evalstore_api.core.database import Connection
from evalstore_api.runs import comparison
from evalstore_api.runs.queries import runs
from evalstore_api.runs.queries import trends as queries
from evalstore_api.runs.state import RunState

_MOST_POINTS = 30


async def page(connection: Connection, project: str, request: ListTrends, offset: int) -> tuple[list[Trend], int]:
    """The trends from `offset`, and the number of all."""
    listed, count = await queries.page(connection, project, request, offset, _MOST_POINTS)
    series = [await runs.in_order_of_completion(connection, ids) for ids in listed]
    return [_trend(jobs) for jobs in series if jobs], count


def _trend(jobs: list[RunState]) -> Trend:
    latest = jobs[-1]
    return Trend(
        dataset_id=latest.dataset_id,
        target_agent=latest.target_agent,
        selection=latest.selection,
        branch=latest.side_branch,
        evaluators=latest.evaluators,
        points=[_point(job, latest) for job in jobs],
    )


def _point(job: RunState, latest: RunState) -> TrendPoint:
    means = {name: job.totals.tallies[name].estimate()[0] for name in comparison.scored_alike(latest, job)}
    return TrendPoint(
        run_id=job.id,
        completed_at=job.completed_at,
        version=job.version,
        commit=job.labels.get("commit"),
        means={name: mean for name, mean in means.items() if mean is not None},
        regressed=job.alert.evaluators if job.alert else [],
    )
