"""What the API answers until its database is there and migrated. It is alive, so nothing should restart it."""

from aiohttp import web

from evalstore.errors import Unavailable
from evalstore_api.http.responses import refuse
from evalstore_runtime.probes import probe_routes


def starting_application() -> web.Application:
    async def not_yet() -> bool:
        return False

    async def turn_away(http: web.Request) -> web.StreamResponse:
        return await refuse(http, "none", Unavailable("The API is waiting for its database. Try again shortly."))

    app = web.Application()
    app.add_routes([*probe_routes({"database": not_yet}), web.route("*", "/{path:.*}", turn_away)])
    return app
