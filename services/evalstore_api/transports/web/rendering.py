"""Templates, stylesheets and scripts as responses."""

import hashlib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any, get_args

import jinja2
from aiohttp import web

from evalstore.models.imports import LayoutName
from evalstore_api.transports.http.routes import PREFIX
from evalstore_api.transports.web.filters import FILTERS

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("evalstore_api.transports.web"),
    autoescape=True,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: "" if value is None else value,
)

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_FILES = {
    file.name: file.read_bytes()
    for file in files("evalstore_api.transports.web").joinpath("static").iterdir()
    if file.name.rpartition(".")[2] in _MEDIA_TYPES
}
_EDITION = hashlib.sha256(repr(sorted(_FILES.items())).encode()).hexdigest()[:12]

STATIC = f"/static/{_EDITION}"
SCRIPTS = sorted(name for name in _FILES if name.endswith(".js"))
# app.css comes first, so that the sheet of an area can override it.
STYLESHEETS = sorted((name for name in _FILES if name.endswith(".css")), key=lambda name: (name != "app.css", name))
_templates.filters.update(FILTERS)
_templates.globals.update(
    api=PREFIX, static=STATIC, scripts=SCRIPTS, stylesheets=STYLESHEETS, layouts=get_args(LayoutName)
)


def html(http: web.Request, template: str, context: Mapping[str, Any], status: int = 200) -> web.Response:
    text = _templates.get_template(template).render(context, theme=http.cookies.get("evalstore_theme"))
    body = text.encode(errors="replace")
    return web.Response(status=status, body=body, content_type="text/html", charset="utf-8", headers=_HEADERS)


def redirect(path: str) -> web.Response:
    return web.Response(status=303, headers=_HEADERS | {"Location": path})


async def serve_asset(http: web.Request) -> web.Response:
    """Assets are served from memory under a hash of them all, so that browsers keep them for good."""
    if (name := http.match_info["name"]) not in _FILES:
        raise web.HTTPNotFound
    # During an upgrade, a replica may be asked for another's edition. Its answer must not be kept as that.
    caching = "max-age=31536000, immutable" if http.match_info["edition"] == _EDITION else "no-store"
    return web.Response(
        body=_FILES[name],
        content_type=_MEDIA_TYPES[name.rpartition(".")[2]],
        charset="utf-8",
        headers={"Cache-Control": caching, "X-Content-Type-Options": "nosniff"},
    )
