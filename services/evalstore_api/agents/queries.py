"""The SQL of the registry of agents."""

from asyncpg import Record

from evalstore._internal import exact_json
from evalstore.errors import AgentNotFound
from evalstore.models.agents import Agent, AgentSpec
from evalstore_api.core import names
from evalstore_api.core.database import Connection
from evalstore_api.core.paging import Window


async def find(connection: Connection, project: str, name: str) -> Agent | None:
    row = await connection.fetchrow("select * from agents where project = $1 and name = $2", project, name)
    return _agent(row) if row else None


async def require(connection: Connection, project: str, name: str, *, other_way_out: str = "") -> Agent:
    """An agent that a job names."""
    if agent := await find(connection, project, name):
        return agent
    raise AgentNotFound(
        f"No agent named {name!r} is registered. GET /agents lists them, and an admin can add one with "
        f"`evalstore agents add`. {other_way_out}".rstrip()
    )


async def page(connection: Connection, project: str, window: Window[str]) -> tuple[list[Agent], int]:
    count = await connection.fetchval("select count(*) from agents where project = $1", project)
    rows = await connection.fetch(
        "select * from agents where project = $1 and name > $2 order by name offset $3 limit $4",
        project,
        window.mark or "",
        window.skip,
        window.size + 1,
    )
    return [_agent(row) for row in rows], count


async def names_in(connection: Connection, project: str) -> set[str]:
    return {row["name"] for row in await connection.fetch("select name from agents where project = $1", project)}


async def claim_name(tx: Connection, project: str, name: str) -> None:
    """For an agent that is not stored yet."""
    rivals = "select name from agents where project = $1 and name <> $2"
    await names.claim(tx, "an agent", name, rivals, project, name, scope=project)


async def register(tx: Connection, project: str, name: str, spec: AgentSpec) -> Agent:
    (row,) = await tx.fetch(
        """
        insert into agents (name, spec, discovered, project) values ($1, $2, false, $3)
        on conflict (project, name) do update set spec = $2, discovered = false, updated_at = now() returning *
        """,
        name,
        spec.model_dump_json(include=set(AgentSpec.model_fields)),
        project,
    )
    return _agent(row)


async def note_announced(connection: Connection, name: str, spec: AgentSpec, *, most: int) -> None:
    """An agent that an admin registered stays as it is. No more than `most` agents are discovered.

    They are in the default project. Any service on the mesh may announce any name, so it cannot take over one that
    Agent Mesh's gateway lists.
    """
    await connection.execute(
        """
        insert into agents (name, spec, discovered)
        select $1, $2, true where (select count(*) from agents where discovered and name <> $1) < $3
        on conflict (project, name) do update set spec = $2, updated_at = now()
        where agents.discovered and ($4 = 'sam' or agents.spec::json ->> 'protocol' = $4)
        """,
        name,
        spec.model_dump_json(include=set(AgentSpec.model_fields)),
        most,
        spec.protocol,
    )


async def from_gateway(connection: Connection) -> list[Agent]:
    rows = await connection.fetch("select * from agents where discovered and spec::json ->> 'protocol' = 'sam'")
    return [_agent(row) for row in rows]


async def forget_discovered(connection: Connection, names: list[str]) -> None:
    await connection.execute("delete from agents where discovered and name = any($1)", names)


async def delete(tx: Connection, project: str, name: str) -> bool:
    return bool(await tx.fetchval("delete from agents where project = $1 and name = $2 returning true", project, name))


def _agent(row: Record) -> Agent:
    return Agent(
        **exact_json.loads(row["spec"]),
        name=row["name"],
        project=row["project"],
        discovered=row["discovered"],
        updated_at=row["updated_at"],
    )
