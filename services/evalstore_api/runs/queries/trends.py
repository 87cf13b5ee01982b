"""The SQL that lists the series of runs, with the latest scores of each."""

from uuid import UUID

from evalstore.models.results import ListTrends
from evalstore_api.core.database import Connection

_BRANCH = """
    case when labels::jsonb ->> 'branch' <> all(
        case when base_branch is null then '{main,master}' else array[base_branch] end
    ) then labels::jsonb ->> 'branch' end
"""


async def page(
    connection: Connection, project: str, request: ListTrends, offset: int, most_runs: int
) -> tuple[list[list[UUID]], int]:
    """The latest runs of each series and branch that has completed two or more, and the number of such series.

    Those of a base branch come first, so that short-lived branches cannot crowd them out.
    """
    rows = await connection.fetch(
        f"""
        with trends as (
            select {_BRANCH} as branch, max(completed_at) as latest,
                (array_agg(id order by completed_at desc))[:$4] as ids
            from runs where project = $1 and completed_at is not null
                and {"dataset_id = $2" if request.dataset_id else "$2::uuid is null"}
                and ($3::text is null or target_agent = $3)
            group by series, 1 having count(*) > 1
        )
        select (select count(*) from trends) as count, ids from (select) one left join (
            select * from trends order by branch is not null, latest desc offset $5 limit $6
        ) page on true order by branch is not null, latest desc
        """,
        *(project, request.dataset_id, request.target_agent, most_runs, offset, request.page_size),
    )
    return [row["ids"] for row in rows if row["ids"]], rows[0]["count"]
