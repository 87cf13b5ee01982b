"""Projects, which keep teams apart on one server, and the audit log of what was done in them."""

from datetime import datetime
from typing import Annotated
from uuid import UUID

from pydantic import Field

from evalstore.models.base import InProject, Model, PageRequest, ProjectName, Request
from evalstore.models.tokens import Role

_Bytes = Annotated[int, Field(ge=0, lt=2**63)]


class Project(Model):
    """Owns datasets, runs, generations and agents."""

    name: str
    role: Role
    """The caller's, in this project."""
    artifact_bytes: int | None
    """The size of all its datasets' files. Null for a role below reader."""
    artifact_bytes_limit: int | None
    key_prefix: str
    """Its own admins may give agents the keys in the worker's variables that start with this."""
    created_at: datetime


class ProjectRequest(Request):
    name: ProjectName
    """Letters and digits, with single `-` or `_` between them."""


class SaveProject(ProjectRequest):
    artifact_bytes_limit: _Bytes | None = None
    """The most bytes that the files of all its datasets may have. Null for no limit."""


class ListInProject(PageRequest, InProject):
    pass


class AuditEntry(Model):
    id: UUID
    at: datetime
    project: str | None
    """Null for what concerns the whole server."""
    caller: str
    caller_id: str
    """Tells two callers of one name apart."""
    action: str
    """The operation's name, or `examples.purge` or `signIn`."""
    subject: dict[str, str | int]
    """The ids and names of what it was done to."""


class ListAudit(ListInProject):
    action: str | None = None
    """Only the entries of this operation, such as `datasets.delete`."""
    caller: str | None = None
    """Only those of the token or person with this name."""
    dataset_id: UUID | None = None
    """Only those about this dataset."""
