"""An operation is written once. HTTP routes, queue commands and API documents derive from it."""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar, get_type_hints

from evalstore.models.base import Request
from evalstore.models.tokens import Role
from evalstore_api.call import Call

Input = TypeVar("Input", bound=Request)
Output = TypeVar("Output")

FileKind = Literal["artifact", "examples"]


@dataclass(frozen=True)
class Operation(Generic[Input, Output]):
    name: str
    method: str
    path: str
    role: Role
    run: Callable[[Call, Input], Awaitable[Output]]
    status: int
    takes_file: FileKind | None
    replay: Callable[[Call, Input, str], Awaitable[Output]] | None
    """Rebuilds a repeated write's reply from its receipt. Without one, the receipt is the reply."""
    slow: bool
    """True if its time grows with the dataset, so that the usual deadline does not suit it."""

    @cached_property
    def request_type(self) -> type[Input]:
        kind: type[Input] = get_type_hints(self.run)["request"]
        return kind

    @cached_property
    def reply_type(self) -> Any:
        return get_type_hints(self.run)["return"]

    @cached_property
    def path_fields(self) -> list[str]:
        return re.findall(r"{(\w+)}", self.path)

    @property
    def is_write(self) -> bool:
        return self.method != "GET"

    def may_take_long(self, request: Input) -> bool:
        """One that can wait for a job is slow only when it is asked to."""
        return self.slow and getattr(request, "wait", True)

    def status_of(self, request: Input, reply: object) -> int:
        if reply is None:
            return 204
        return 200 if self.status == 204 or getattr(request, "wait", False) else self.status

    @property
    def description(self) -> str:
        return inspect.getdoc(self.run) or ""


def operation(
    name: str,
    route: str,
    *,
    role: Role,
    status: int = 200,
    takes_file: FileKind | None = None,
    replay: Callable[[Call, Any, str], Awaitable[Any]] | None = None,
    slow: bool = False,
) -> Callable[[Callable[[Call, Input], Awaitable[Output]]], Operation[Input, Output]]:
    method, path = route.split()
    return lambda run: Operation(name, method, path, role, run, status, takes_file, replay, slow)
