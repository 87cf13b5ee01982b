"""Gathers a request's fields from its path, query and body."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import web

from evalstore.errors import Malformed, TooLarge
from evalstore.limits import Limits
from evalstore_api.http.bodies import read_whole
from evalstore_api.http.routes import Route
from evalstore_api.validation import invalid, parse_fields


async def json_fields(http: web.Request, limits: Limits) -> dict[str, Any]:
    too_large = TooLarge(
        f"The request is larger than {limits.request_max_bytes:,} bytes. "
        "Import the examples as a file, or raise EVAL_REQUEST_MAX_BYTES."
    )
    return parse_fields(await read_whole(http, limits.request_max_bytes, too_large))


def gather(
    http: web.Request, route: Route, body: dict[str, Any], form: Iterable[tuple[str, str]] = ()
) -> dict[str, Any]:
    """A field may be given in several places only if they agree, so that none is ignored."""
    placed: dict[str, Any] = {**http.match_info, **route.fixed_fields}
    for spelling, value in (*_query(http), *form):
        name = route.field_names.get(spelling)
        if name is None and not route.has_json_body:
            body[spelling] = value  # Validation refuses it, and suggests a known one.
        elif name is None or name not in route.query_fields:
            raise invalid(spelling, "is not a query parameter of this route")
        elif name in route.list_fields:
            placed.setdefault(name, []).append(value)
        elif placed.setdefault(name, value) != value:
            raise invalid(spelling, "is given twice")

    for spelling in [spelling for spelling in body if route.field_names.get(spelling) in placed]:
        if str(body.pop(spelling)).lower() != str(placed[route.field_names[spelling]]).lower():
            raise invalid(spelling, "in the body differs from the one in the URL")
    fields = route.operation.request_type.model_fields
    return body | {fields[name].alias or name: value for name, value in placed.items()}


def _query(http: web.Request) -> list[tuple[str, str]]:
    try:
        # aiohttp's own parsing would put U+FFFD in place of bytes that are not UTF-8.
        query = http.rel_url.raw_query_string
        (query + "".join(http.match_info.values())).encode()
        return parse_qsl(query, keep_blank_values=True, errors="strict")
    except UnicodeError:
        raise Malformed("The URL is not UTF-8 text.") from None
