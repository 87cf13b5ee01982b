"""Without tokens, only this keeps a web page that the user visits from reaching their datasets."""

from aiohttp import web
from aiohttp.typedefs import Handler

from evalstore.errors import Forbidden
from evalstore_api.http.responses import refuse

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


@web.middleware
async def local_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        _refuse_foreign(request)
    except Forbidden as refusal:
        return await refuse(request, "none", refusal)
    return await handler(request)


def _refuse_foreign(http: web.Request) -> None:
    host = http.headers.get("Host", "").lower()
    name, _, port = host.rpartition(":")
    if host not in _LOOPBACK and not (name in _LOOPBACK and port.isdigit()):
        raise Forbidden("Without authentication, evalstore answers only as localhost or 127.0.0.1.")
    if http.headers.get("Origin", f"http://{host}").lower() != f"http://{host}":
        raise Forbidden("Without authentication, evalstore refuses requests from other sites' pages.")
