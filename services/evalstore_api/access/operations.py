"""Tokens, projects and the audit log."""

import secrets
from datetime import UTC, datetime
from uuid import UUID

from asyncpg import Record

from evalstore.errors import Conflict, NameTaken, NotFound
from evalstore.models.agents import key_prefix_of
from evalstore.models.base import DEFAULT_PROJECT, Page, PageRequest
from evalstore.models.projects import AuditEntry, ListAudit, ListInProject, Project, ProjectRequest, SaveProject
from evalstore.models.tokens import CreateToken, DeleteToken, NewToken, Role, Token
from evalstore_api.access import queries
from evalstore_api.access.authentication import ADMIN, NAME_PREFIX, SERVER_NAME, hash_secret
from evalstore_api.core import audit, names
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, operation
from evalstore_api.core.paging import Name, window_of
from evalstore_api.core.validation import invalid, require_short

_LATEST_EXPIRY = datetime(9000, 1, 1, tzinfo=UTC)


@operation("tokens.list", "GET /tokens", role=Role.ADMIN)
async def list_tokens(call: Call, request: ListInProject) -> Page[Token]:
    """List tokens, oldest first, without their secrets."""
    window = window_of(request, UUID)
    async with call.connection() as connection:
        tokens, count = await queries.page_of_tokens(connection, call.listed_project(request.project), window)
    return window.page(tokens, count, lambda token: token.id)


@operation("tokens.create", "POST /tokens", role=Role.ADMIN, status=201)
async def create_token(call: Call, request: CreateToken) -> NewToken:
    """Create a token. Only its hash is stored."""
    require_short("name", request.name, call.settings)
    _refuse_reserved(request.name)
    if request.expires_at and not datetime.now(UTC) < request.expires_at < _LATEST_EXPIRY:
        raise invalid("expiresAt", "must be in the future, and before the year 9000")
    secret = f"evs_{secrets.token_urlsafe(32)}"
    async with call.transaction() as tx:
        project = call.listed_project(request.project)
        await queries.claim_token_name(tx, project, request.name)
        token = await queries.insert_token(tx, request, project, hash_secret(secret))
        await call.remember(tx, NewToken(**dict(token), token=None))
    return NewToken(**dict(token), token=secret)


@operation("tokens.delete", "DELETE /tokens/{token_id}", role=Role.ADMIN, status=204)
async def delete_token(call: Call, request: DeleteToken) -> None:
    """Revoke a token."""
    async with call.transaction() as tx:
        if not await queries.delete_token(tx, request.token_id):
            raise NotFound(f"There is no token with the id {request.token_id}.")
        await call.remember(tx)


@operation("projects.list", "GET /projects", role=Role.SOLVER, for_runners=True, scope="any")
async def list_projects(call: Call, request: PageRequest) -> Page[Project]:
    """List the projects in which the caller has a role, by name."""
    window = window_of(request, Name)
    async with call.connection() as connection:
        rows, count = await queries.projects(connection, None if call.caller.role else list(call.caller.grants), window)
    return window.page([_described(call, row) for row in rows], count, lambda project: project.name)


@operation("projects.create", "POST /projects", role=Role.ADMIN, status=201, scope="server")
async def create_project(call: Call, request: SaveProject) -> Project:
    """Create a project."""
    async with call.transaction() as tx:
        if not await queries.insert_project(tx, request.name, request.artifact_bytes_limit):
            taken = await queries.project_like(tx, request.name) or request.name
            raise NameTaken(
                f"A project named {taken!r} already exists. Choose a name that differs in more than case, - and _."
            )
        return await _saved(call, tx, request.name)


@operation("projects.update", "PUT /projects/{name}", role=Role.ADMIN, scope="server")
async def update_project(call: Call, request: SaveProject) -> Project:
    """Set or remove a project's storage quota."""
    async with call.transaction() as tx:
        if not await queries.set_project_limit(tx, request.name, request.artifact_bytes_limit):
            raise NotFound(f"There is no project named {request.name!r}.")
        return await _saved(call, tx, request.name)


@operation("projects.delete", "DELETE /projects/{name}", role=Role.ADMIN, status=204, scope="server", slow=True)
async def delete_project(call: Call, request: ProjectRequest) -> None:
    """Delete a project that has no datasets, agents or tokens. Its runs of bundled datasets go with it."""
    if request.name == DEFAULT_PROJECT:
        raise Conflict("The project default cannot be deleted.")
    async with call.transaction() as tx:
        if not await queries.lock_project(tx, request.name):
            raise NotFound(f"There is no project named {request.name!r}.")
        if holdings := await queries.holdings_of(tx, request.name):
            raise Conflict(f"The project still has {' and '.join(holdings)}. Remove those first.")
        await queries.delete_project(tx, request.name)
        await call.remember(tx)


@operation("audit.list", "GET /audit", role=Role.ADMIN)
async def list_audit(call: Call, request: ListAudit) -> Page[AuditEntry]:
    """List who wrote, exported, purged, signed in or changed access, latest first."""
    window = window_of(request, UUID)
    async with call.connection() as connection:
        entries, count = await audit.page(connection, call.listed_project(request.project), request, window)
    return window.page(entries, count, lambda entry: entry.id)


def _refuse_reserved(name: str) -> None:
    """In history and the audit log, no stored token may pass for a caller that is not one, in any case."""
    spellings = [names.skeleton(name), names.skeleton(name.lower()), names.skeleton(name.upper())]
    for reserved in (ADMIN.name, SERVER_NAME):
        if names.skeleton(reserved) in spellings or names.skeleton(reserved.upper()) in spellings:
            raise NameTaken(f"History and the audit log use the name {reserved!r} already. Choose another name.")
    prefixes = (names.skeleton(NAME_PREFIX), names.skeleton(NAME_PREFIX.upper()))
    if any(spelling.startswith(prefixes) for spelling in spellings):
        raise invalid("name", f"must not start with {NAME_PREFIX!r}, which marks an identity provider's callers")


async def _saved(call: Call, tx: Connection, name: str) -> Project:
    (row,), _ = await queries.projects(tx, [name])
    await call.remember(tx, project := _described(call, row))
    return project


def _described(call: Call, row: Record) -> Project:
    role = call.caller.role_in(row["name"]) or Role.SOLVER
    # Beside the sizes that a solver sees, the total would give away those of the expected files.
    size = row["artifact_bytes"] if role.includes(Role.READER) else None
    return Project(**dict(row) | {"artifact_bytes": size}, role=role, key_prefix=key_prefix_of(row["name"]))
