"""Where each operation is found over HTTP, and where each field of its request goes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args, get_origin

from evalstore._internal import exact_json
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.golden import GOLDEN_PREFIX, GoldenError
from evalstore_api.core.operation import Operation
from evalstore_api.transports.catalog import OPERATIONS

PREFIX = "/api/v1/platform/evaluations"
# These say how to do a write and not what to write, so they may be in the query beside a JSON body.
_MODIFIERS = {"if_version", "message", "wait", "dry_run", "force", "project"}


@dataclass(frozen=True)
class Route:
    operation: Operation[Any, Any]
    path: str
    fixed_fields: dict[str, str]

    @property
    def full_path(self) -> str:
        return self.path if is_golden(self.path) else PREFIX + self.path

    @property
    def has_json_body(self) -> bool:
        return self.operation.method in ("POST", "PUT", "PATCH") and not self.operation.takes_file

    @cached_property
    def field_names(self) -> dict[str, str]:
        """Both spellings of each field, to its name in Python."""
        fields = self.operation.request_type.model_fields
        return {spelling: name for name, field in fields.items() for spelling in (field.alias or name, name)}

    @cached_property
    def query_fields(self) -> set[str]:
        names = set(self.field_names.values()) - set(self.operation.path_fields)
        return names & _MODIFIERS if self.has_json_body else names

    @cached_property
    def list_fields(self) -> set[str]:
        fields = self.operation.request_type.model_fields
        return {
            name
            for name, field in fields.items()
            if any(get_origin(kind) is list for kind in (field.annotation, *get_args(field.annotation)))
        }


def all_routes() -> Iterator[Route]:
    for operation in OPERATIONS.values():
        if "role" in operation.path_fields:
            for role in ArtifactRole:
                yield Route(operation, operation.path.replace("{role}", role), {"role": role})
        else:
            yield Route(operation, operation.path, {})


def is_golden(path: str) -> bool:
    return f"{path}/".startswith(f"{GOLDEN_PREFIX}/")


def golden_error(status: int, body: bytes) -> bytes:
    """An error in the golden-dataset API's form. That has no place for the errorId, so a 500 has it in the message."""
    usual = exact_json.loads(body)
    message = f"{usual['message']} ({usual['errorId']})" if status == 500 else usual["message"]
    return GoldenError(success=False, error=message, code=usual["code"]).model_dump_json().encode()
