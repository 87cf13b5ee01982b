"""The audit log. An entry commits with the change that it describes, and holds only ids and names."""

import time
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self
from uuid import UUID

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from evalstore._internal import exact_json
from evalstore.models.projects import AuditEntry, ListAudit
from evalstore_api.core.database import Connection
from evalstore_api.core.ids import new_id
from evalstore_api.core.paging import Window

# Only these fields of a request or its result are recorded. A key, a search or a message could quote an example.
_ASKED = ("dataset_id", "example_id", "run_id", "trial_id", "generation_id", "token_id", "dead_letter_id")
_NAMED = ("name", "role", "target_agent", "evaluator", "reviewer", "version", "format")
_MADE = ("id", "dataset_id", "example_id", "version")
_LONGEST_NAME = 255


class Action(NamedTuple):
    name: str
    project: str | None
    subject: dict[str, Any]
    once: bool = False
    """True if only a caller's first such action on the subject is recorded."""

    @classmethod
    def of(cls, name: str, project: str | None, request: BaseModel, dataset_id: UUID | None) -> Self:
        fields = vars(request)
        subject = _recorded({**fields, "dataset_id": fields.get("dataset_id") or dataset_id}, (*_ASKED, *_NAMED))
        # A function's results come in many batches, which would drown everything else.
        return cls("examples.purge" if fields.get("purge") else name, project, subject, name == "runs.add_trials")

    def with_result(self, record: BaseModel | None) -> Self:
        made = _recorded(vars(record), _MADE) if record else {}
        if made.get("id") in self.subject.values():
            made.pop("id", None)
        elif "id" in made and self.name in ("datasets.create", "golden.create"):
            made["datasetId"] = made.pop("id")
        return self._replace(subject=made | self.subject)


class Entry(NamedTuple):
    """A row of `audit_entries`."""

    id: UUID
    project: str | None
    at: datetime
    caller: str
    caller_id: str
    action: str
    subject: str
    once: str | None

    @classmethod
    def of(cls, caller_id: str, caller: str, action: Action) -> Self:
        subject = exact_json.dumps(action.subject)
        once = f"{caller_id} {action.name} {subject}" if action.once else None
        return cls(new_id(), action.project, datetime.now(UTC), caller, caller_id, action.name, subject, once)


async def insert(tx: Connection, caller_id: str, caller: str, action: Action) -> None:
    entry = Entry.of(caller_id, caller, action)
    await tx.execute("insert into audit_entries select ($1::audit_entries).* on conflict do nothing", entry)


async def page(
    connection: Connection, project: str | None, wanted: ListAudit, window: Window[UUID]
) -> tuple[list[AuditEntry], int]:
    """With no project, the entries of all of them and of the server."""
    matching = f"""
        {"project = $1" if project else "$1::text is null"} and ($2::text is null or action = $2)
        and ($3::text is null or caller = $3) and ($4::text is null or strpos(subject, $4) > 0)
    """
    given = (project, wanted.action, wanted.caller, wanted.dataset_id and str(wanted.dataset_id))
    count = await connection.fetchval(f"select count(*) from audit_entries where {matching}", *given)
    rows = await connection.fetch(
        f"select * from audit_entries where {matching} and id < $5 order by id desc offset $6 limit $7",
        *(*given, window.mark or UUID(int=2**128 - 1), window.skip, window.size + 1),
    )
    return [AuditEntry(**dict(row) | {"subject": exact_json.loads(row["subject"])}) for row in rows], count


async def prune(connection: Connection, *, seconds: float, most: int) -> int:
    # An id starts with its time in milliseconds, so the primary key finds the old entries.
    oldest_kept = UUID(int=max(0, int((time.time() - seconds) * 1000)) << 80)
    count: int = await connection.fetchval(
        """
        with pruned as (
            delete from audit_entries
            where id = any(array(select id from audit_entries where id < $1 order by id limit $2)) returning 1)
        select count(*) from pruned
        """,
        oldest_kept,
        most,
    )
    return count


def _recorded(fields: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    values = ((name, fields.get(name)) for name in names)
    return {
        _SPELLINGS[name]: value if isinstance(value, int) else str(value)[:_LONGEST_NAME]
        for name, value in values
        if value is not None
    }


_SPELLINGS = {name: to_camel(name) for name in (*_ASKED, *_NAMED, *_MADE)}
