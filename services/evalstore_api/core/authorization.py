"""Decides, once for every request, which project it is in and whether the caller may make it there.

What belongs to a project in which the caller has no role is answered exactly as if it did not exist.
"""

from typing import Any, NamedTuple
from uuid import UUID

from evalstore.errors import Forbidden, NotFound
from evalstore.models.base import DEFAULT_PROJECT, Request
from evalstore.models.tokens import Role
from evalstore_api.core.operation import Caller, Operation, Services

_MOST_REMEMBERED = 50_000

# For each field that names something, in the order in which they decide a request's project: what it is called, and
# the query for its owner.
_RESOURCES = {
    "run_id": ("run", "select project, false, dataset_id from runs where id = $1"),
    "trial_id": (
        "trial",
        "select project, false, dataset_id from runs where id = (select run_id from trials where id = $1 limit 1)",
    ),
    "generation_id": ("generation", "select project, false, dataset_id from generations where id = $1"),
    "example_id": (
        "example",
        """
        select project, bundled, id from datasets
        where id = (select dataset_id from example_revisions where example_id = $1 limit 1)
        """,
    ),
    "dataset_id": ("dataset", "select project, bundled, id from datasets where id = $1"),
    "token_id": ("token", "select project, false, null::uuid from tokens where id = $1"),
    "dead_letter_id": ("dead letter", "select project, false, null::uuid from dead_letters where id = $1"),
}


class Owner(NamedTuple):
    project: str | None
    """None for a token or a dead letter that belongs to the whole server."""
    is_bundled: bool = False
    """Every project may read it."""
    dataset_id: UUID | None = None


class Absent(NotFound):
    """It is not merely hidden. So the caller's own write may have deleted it, and a repeat can be answered."""


def require_any_role(operation: Operation[Any, Any], caller: Caller) -> None:
    """Refuse, before its request is read, a caller who may not make it in any project."""
    if operation.allows(caller.role):
        return
    if operation.scope == "server" and Role.ADMIN in caller.grants.values():
        raise Forbidden(f"{operation.name} is for an admin of the whole server, and this token is a project's.")
    if operation.scope == "server" or not any(map(operation.allows, caller.grants.values())):
        raise _forbidden(operation, caller.role_in(caller.default_project))


async def authorize(services: Services, operation: Operation[Any, Any], caller: Caller, request: Request) -> Owner:
    """Whose the request is. A bundled dataset counts as in the project that the caller is working in."""
    require_any_role(operation, caller)
    if operation.scope in ("server", "any"):
        return Owner(None)
    fields = vars(request)
    asked, owner = fields.get("project"), None
    field = next((field for field in _RESOURCES if fields.get(field)), None)
    if field and not (asked and operation.scope == "project"):
        try:
            owner = await visible_owner(services, caller, field, fields[field])
        except NotFound:
            # A list that is narrowed to a dataset which is not there is just empty.
            if operation.is_write or field in operation.path_fields:
                raise
    if owner is None or owner.is_bundled:
        owner = Owner(await require_project(services, caller, asked), dataset_id=owner and owner.dataset_id)
    if not operation.allows(role := caller.role_in(owner.project)):
        raise _forbidden(operation, role)
    return owner


async def visible_owner(services: Services, caller: Caller, field: str, resource_id: UUID) -> Owner:
    """Raises NotFound unless the caller has some role where the resource is."""
    owner: Owner | None = services.owners.get((field, resource_id))
    if owner is None:
        async with services.database.connection() as connection:
            row = await connection.fetchrow(_RESOURCES[field][1], resource_id)
        if row is None:
            raise Absent(_missing(field, resource_id))
        if len(services.owners) >= _MOST_REMEMBERED:
            services.owners.clear()
        owner = services.owners[field, resource_id] = Owner(*row)
    is_visible = owner.is_bundled or caller.role_in(owner.project)
    if not is_visible or (owner.project is None and caller.role is not Role.ADMIN):
        raise NotFound(_missing(field, resource_id))
    return owner


def require_readable(caller: Caller, dataset: Owner) -> None:
    """For a second dataset that a request reads, which may be in another of the caller's projects."""
    if dataset.is_bundled:
        return
    if not (role := caller.role_in(dataset.project)):
        raise NotFound(_missing("dataset_id", dataset.dataset_id))
    if not role.includes(Role.READER):
        raise Forbidden(
            f"Reading a dataset of {dataset.project} needs the reader role, and this token has {role} there."
        )


async def require_project(services: Services, caller: Caller, name: str | None) -> str:
    name = name or caller.default_project
    is_there = name == DEFAULT_PROJECT
    if not is_there and caller.role_in(name):
        async with services.database.connection() as connection:
            is_there = bool(await connection.fetchval("select true from projects where name = $1", name))
    if not (is_there and caller.role_in(name)):
        raise NotFound(f"There is no project named {name!r}. GET /projects lists those that this token may see.")
    return name


def _missing(field: str, resource_id: UUID | None) -> str:
    return f"There is no {_RESOURCES[field][0]} with the id {resource_id}."


def _forbidden(operation: Operation[Any, Any], role: Role | None) -> Forbidden:
    if role is Role.RUNNER:
        return Forbidden(f"{operation.name} is not for the runner role, which starts runs and reads their verdicts.")
    return Forbidden(f"{operation.name} needs the {operation.role} role, and this token has {role}.")
