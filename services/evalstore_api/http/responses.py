"""Replies and errors as HTTP responses."""

import contextlib
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from urllib.parse import quote

from aiohttp import web

from evalstore_api.capacity import SMALL_BYTES
from evalstore_api.dispatch import report_failure
from evalstore_api.golden.errors import golden_error, is_golden
from evalstore_api.http.bodies import discard_some
from evalstore_api.http.tickets import TICKET
from evalstore_api.replies import FileReply, reply_body

_ALWAYS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_JSON = _ALWAYS | {"Content-Type": "application/json; charset=utf-8"}
_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_PIECE_BYTES = 256 * 1024


def json_response(status: int, reply: object) -> web.Response:
    if reply is None:
        return web.Response(status=status, headers=_ALWAYS)
    return web.Response(status=status, body=reply_body(reply), headers=_JSON)


async def refuse(http: web.Request, name: str, error: Exception, headers: dict[str, str] | None = None) -> web.Response:
    status, body = report_failure(name, error)
    if is_golden(http.path):
        body = golden_error(status, body)
    response = web.Response(status=status, body=body, headers=_JSON | _BY_STATUS.get(status, headers or {}))
    if http.writer.output_size:
        # Another status has gone out. Breaking the connection keeps a part from passing for the whole.
        if http.transport:
            http.transport.abort()
    elif not http.content.is_eof():
        response.force_close()
        with contextlib.suppress(ConnectionError):
            await response.prepare(http)
            await response.write_eof()
            await discard_some(http)
    return response


async def send_if_large(http: web.Request, response: web.StreamResponse) -> web.StreamResponse:
    """aiohttp would send it once the request's ticket was gone, and hold it for as long as the client liked."""
    body = response.body if isinstance(response, web.Response) and response.status < 400 else None
    if not isinstance(body, bytes) or len(body) <= SMALL_BYTES or http.method == "HEAD":
        return response
    ticket = http[TICKET]
    # A write has been done by now, and its reply is not withheld.
    ticket.hold(ticket.capacity.memory, len(body), even_if_full=http.method != "GET")
    streamed = web.StreamResponse(status=response.status, headers=response.headers)
    streamed.content_length = len(body)
    with contextlib.suppress(ConnectionError):
        await streamed.prepare(http)
        await _write(http, streamed, body)
        await streamed.write_eof()
    return streamed


async def send_file(http: web.Request, reply: FileReply) -> web.StreamResponse:
    """Users' bytes are only ever an attachment, so a browser never runs them as our page."""
    headers = {
        "Content-Type": reply.media_type,
        "Content-Disposition": _attachment(reply.filename),
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    ticket, response = http[TICKET], web.StreamResponse(headers=_ALWAYS | headers | reply.headers)
    async with aclosing(reply.chunks) as chunks:
        chunk = await _first_bytes(chunks)
        ticket.hold(ticket.capacity.memory, len(chunk))
        try:
            await response.prepare(http)
            await _write(http, response, chunk)
            async for chunk in chunks:
                ticket.hold(ticket.capacity.memory, len(chunk), even_if_full=True)
                await _write(http, response, chunk)
            await response.write_eof()
        except ConnectionError:
            if http.transport:
                http.transport.abort()
    return response


async def _write(http: web.Request, response: web.StreamResponse, content: bytes) -> None:
    """In pieces, by which the client's pace shows."""
    ticket, whole = http[TICKET], memoryview(content)
    ticket.is_writing = True
    try:
        for start in range(0, len(whole), _PIECE_BYTES):
            await response.write(piece := whole[start : start + _PIECE_BYTES])
            ticket.pace += len(piece)
    finally:
        ticket.is_writing = False


async def _first_bytes(chunks: AsyncGenerator[bytes, None]) -> bytes:
    async for chunk in chunks:
        if chunk:
            return chunk
    return b""


def _attachment(filename: str) -> str:
    safe = re.sub(r"[/\\\x00-\x1f]", "_", filename)
    plain = re.sub(r"[^\w .,()+=@-]", "_", safe, flags=re.ASCII)
    extended = "" if plain == safe else f"; filename*=UTF-8''{quote(safe, safe='')}"
    return f'attachment; filename="{plain}"{extended}'
