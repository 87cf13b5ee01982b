"""Replies and errors as HTTP responses.

Each piece of a large reply waits for its client in a temporary file, so a slow client holds little memory.
"""

import contextlib
import re
import socket
import struct
import tempfile
import traceback
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager
from typing import IO, NamedTuple
from urllib.parse import quote

from aiohttp import HttpVersion11, web

from evalstore_api.core.dispatch import report_failure
from evalstore_api.core.replies import FileReply, encoded
from evalstore_api.transports.http.load_shedding import OPEN_REQUEST
from evalstore_api.transports.http.requests import discard_some
from evalstore_api.transports.http.routes import golden_error, is_golden

_ALWAYS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_JSON = _ALWAYS | {"Content-Type": "application/json; charset=utf-8"}
_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}

ReadSlot = Callable[[], AbstractAsyncContextManager[None]]

_WRITE_BYTES = 128 * 1024


class _Rest(NamedTuple):
    """What follows a response's body."""

    pieces: AsyncGenerator[bytes, None]
    read_slot: ReadSlot | None
    """Held while each piece is made. Without it all are taken at once, so that S3 never waits for a client."""
    kept_bytes: int = 0


_REST = web.ResponseKey("rest", _Rest)


def json_response(status: int, reply: object, read_slot: ReadSlot = contextlib.nullcontext) -> web.Response:
    if reply is None:
        return web.Response(status=status, headers=_ALWAYS)
    json = encoded(reply)
    response = web.Response(status=status, body=json.body, headers=_JSON)
    if json.rest:
        response[_REST] = _Rest(json.rest, read_slot)
    return response


def file_response(reply: FileReply, read_slot: ReadSlot | None) -> web.Response:
    """Users' bytes are only ever an attachment, so a browser never runs them as our page."""
    headers = {
        "Content-Type": reply.media_type,
        "Content-Disposition": _attachment(reply.filename),
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    response = web.Response(body=b"", headers=_ALWAYS | headers | reply.headers)
    response[_REST] = _Rest(reply.chunks, read_slot, reply.kept_bytes)
    return response


async def refuse(http: web.Request, name: str, error: Exception, headers: dict[str, str] | None = None) -> web.Response:
    status, body = report_failure(name, error)
    # Its frames hold the request's body, which is no longer counted.
    traceback.clear_frames(error.__traceback__)
    if is_golden(http.path):
        body = golden_error(status, body)
    response = web.Response(status=status, body=body, headers=_JSON | _BY_STATUS.get(status, headers or {}))
    if http.writer.output_size:
        _break_off(http)  # Another status has gone out.
    elif not http.content.is_eof():
        response.force_close()
        with contextlib.suppress(ConnectionError):
            await response.prepare(http)
            await response.write_eof()
            await discard_some(http)
    return response


async def send_if_large(http: web.Request, response: web.StreamResponse) -> web.StreamResponse:
    """Send a large reply now. aiohttp would send it after load shedding had stopped counting the request."""
    if not isinstance(response, web.Response) or not isinstance(response.body, bytes):
        return response
    rest = response.get(_REST)
    if not rest and (len(response.body) <= _WRITE_BYTES or response.status >= 400 or http.method == "HEAD"):
        return response
    request, streamed = http[OPEN_REQUEST], web.StreamResponse(status=response.status, headers=response.headers)
    if not rest:
        streamed.content_length = len(response.body)
    with tempfile.SpooledTemporaryFile(_WRITE_BYTES, prefix="evalstore-") as spool:
        spool.write(response.body)
        response.body, has_more = None, True
        async with contextlib.aclosing(rest.pieces) if rest else contextlib.nullcontext():
            request.hold(request.capacity.memory, rest.kept_bytes if rest else 0)  # The request's body is gone by now.
            while has_more:
                has_more = rest is not None and await _fill(http, spool, rest)
                # A write has been done by now, and a reply that has begun is not broken off for lack of room.
                request.hold(request.capacity.disk, spool.tell(), even_if_full=True)
                try:
                    await _empty(http, spool, streamed, is_last=not has_more)
                except ConnectionError:
                    _break_off(http)
                    break
    return streamed


async def _fill(http: web.Request, spool: IO[bytes], rest: _Rest) -> bool:
    """Spool enough to be worth sending. False if nothing more follows."""
    with contextlib.suppress(StopAsyncIteration):
        while rest.read_slot is None:
            spool.write(await anext(rest.pieces))
            http[OPEN_REQUEST].hold(http[OPEN_REQUEST].capacity.disk, spool.tell())
        while spool.tell() < _WRITE_BYTES // 2:
            async with rest.read_slot():
                spool.write(await anext(rest.pieces))
        return True
    return False


async def _empty(http: web.Request, spool: IO[bytes], response: web.StreamResponse, *, is_last: bool) -> None:
    await response.prepare(http)
    size = spool.tell()
    spool.seek(0)
    while left := size - spool.tell():
        await response.write(spool.read(min(left, _WRITE_BYTES)))
    spool.seek(0)
    if is_last:
        await response.write_eof()


def _attachment(filename: str) -> str:
    safe = re.sub(r"[/\\\x00-\x1f]", "_", filename)
    plain = re.sub(r"[^\w .,()+=@-]", "_", safe, flags=re.ASCII)
    extended = "" if plain == safe else f"; filename*=UTF-8''{quote(safe, safe='')}"
    return f'attachment; filename="{plain}"{extended}'


def _break_off(http: web.Request) -> None:
    """End the connection in a way that keeps a part of a reply from passing for the whole."""
    if http.transport and not http.transport.is_closing():
        if http.version < HttpVersion11:
            # Its replies have no chunks, and end when the connection closes. Only a reset tells of a fault.
            connection = http.transport.get_extra_info("socket")
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        http.transport.abort()
