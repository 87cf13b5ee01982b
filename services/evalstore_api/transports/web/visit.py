"""One request for a page. It reads only through operations, so a page shows no more than the API would."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from aiohttp import web

from evalstore._internal import exact_json
from evalstore.models.base import MAX_PAGE_SIZE
from evalstore.models.tokens import Role
from evalstore_api.core.authorization import require_any_role
from evalstore_api.core.dispatch import perform
from evalstore_api.core.operation import Caller, Services
from evalstore_api.core.replies import encoded
from evalstore_api.core.validation import validate
from evalstore_api.transports.web.rendering import html

Json = dict[str, Any]

PAGE_SIZE = 50
# A list shows only the start of each text, except in a diff, which is whole for as long as it fits in this.
_WHOLE_BYTES = 4_000_000
_SHOWN_LENGTH = 5000


@dataclass(frozen=True, slots=True)
class Visit:
    services: Services
    caller: Caller
    http: web.Request
    project: str
    """The one that the page is in."""
    projects: Sequence[str] = ()
    """All that the caller may switch to."""

    @property
    def role(self) -> Role:
        return self.caller.role_in(self.project) or Role.SOLVER

    def may(self, role: str) -> bool:
        return self.role.includes(Role(role))

    def may_call(self, operation: str) -> bool:
        return bool(self.services.operations[operation].allows(self.role))

    def asked(self, name: str) -> str | None:
        """A part of the address. A blank one counts as absent, since forms send those too."""
        return self.http.match_info.get(name) or self.http.query.get(name) or None

    async def get(self, name: str, /, **fields: object) -> Json:
        thing: Json = (await self.reply(name, **fields))["data"]
        return thing

    async def page(self, name: str, /, **fields: object) -> Json:
        """The page of a list that the address asks for."""
        paging = {"pageSize": self.asked("pageSize") or PAGE_SIZE, "pageNumber": self.asked("pageNumber")}
        return await self.reply(name, **(paging | fields))

    async def every(self, name: str, /, **fields: object) -> list[Json]:
        """With their whole text, which a form may send back."""
        items: list[Json] = []
        cursor = None
        while True:
            page = await self._read(name, {"pageSize": MAX_PAGE_SIZE, "cursor": cursor, **fields}, math.inf)
            items += page["data"]
            if not (cursor := page["meta"]["pagination"]["nextCursor"]):
                return items

    async def reply(self, name: str, /, **fields: object) -> Json:
        return await self._read(name, fields, _WHOLE_BYTES)

    async def _read(self, name: str, fields: Mapping[str, object], whole_bytes: float) -> Json:
        operation = self.services.operations[name]
        require_any_role(operation, self.caller)
        if "project" in operation.request_type.model_fields:
            fields = {"project": self.project, **fields}
        given = {field: value for field, value in fields.items() if value is not None}
        request = validate(operation.request_type, given, self.services.settings)
        reply = encoded(await perform(operation, self.services, self.caller, request))
        body: Json = exact_json.loads(reply.body + b"]}" if reply.rest else reply.body)
        size = len(reply.body)
        while reply.rest and (piece := await anext(reply.rest, None)) is not None:
            if piece.startswith(b","):
                items = exact_json.loads(b"[%b]" % piece[1:])
                body["data"] += items if size < whole_bytes else shortened(items)
                size += len(piece)
            elif piece:
                body |= exact_json.loads(b"{" + piece.removeprefix(b"],"))
        return body

    def link(self, **changes: object) -> str:
        """This view with some of its query changed. A changed view starts at its first page, with nothing open."""
        dropped = {"example", *changes} | (set() if "example" in changes else {"pageNumber"})
        kept = [(name, value) for name, value in self.http.query.items() if name not in dropped and value]
        added = [(name, value) for name, value in changes.items() if value is not None]
        return "?" + urlencode([*kept, *added], doseq=True, errors="replace")

    def render(self, template: str, /, status: int = 200, **context: object) -> web.Response:
        shared = {
            "may": self.may,
            "may_call": self.may_call,
            "asked": self.asked,
            "link": self.link,
            "settings": self.services.settings,
        }
        place = {"user": self.caller, "user_role": self.role, "project": self.project, "projects": self.projects}
        return html(self.http, template, shared | place | context, status)


def shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: shortened(item) for name, item in value.items()}
    if isinstance(value, list):
        return [shortened(item) for item in value]
    if isinstance(value, str) and len(value) > _SHOWN_LENGTH:
        return f"{value[:_SHOWN_LENGTH]} [and {len(value) - _SHOWN_LENGTH:,} characters that are too many to show]"
    return value


@dataclass(frozen=True, slots=True)
class View:
    """A page, or a part of one that a script fetches."""

    path: str
    show: Callable[[Visit], Awaitable[web.Response]]


def view(path: str) -> Callable[[Callable[[Visit], Awaitable[web.Response]]], View]:
    return lambda show: View(path, show)
