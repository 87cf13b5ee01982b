from datetime import datetime
from enum import StrEnum
from uuid import UUID

from pydantic import AwareDatetime

from evalstore.models.base import Model, NonBlank, ProjectName, Request


class Role(StrEnum):
    """Each role may do all that the ones before it may, but for the runner: it sees no example, and may start runs."""

    SOLVER = "solver"
    RUNNER = "runner"
    READER = "reader"
    EDITOR = "editor"
    ADMIN = "admin"

    @property
    def rank(self) -> int:
        return _RANKS[self]

    def includes(self, other: "Role") -> bool:
        return self is other or (self is not Role.RUNNER and self.rank > other.rank)


_RANKS = {role: rank for rank, role in enumerate(Role)}


class Token(Model):
    id: UUID
    name: str
    role: Role
    project: str | None = None
    """Null if the role holds in every project."""
    created_at: datetime
    expires_at: datetime | None = None
    last_used_at: datetime | None = None
    """To the minute."""


class NewToken(Token):
    token: str | None
    """The secret. It is shown once, so a repeat of the request has null here."""


class CreateToken(Request):
    name: NonBlank
    """Versions and the audit log show it as the author of what the token does."""
    role: Role
    """What the token may do."""
    project: ProjectName | None = None
    """Where the role holds. By default everywhere, or for a project's admin in that project."""
    expires_at: AwareDatetime | None = None
    """When the token and its browser sessions end. By default, never."""


class DeleteToken(Request):
    token_id: UUID
