"""Who a request comes from. A browser sends its cookie whichever page asks, so only our own pages may use it."""

from aiohttp import web

from evalstore.errors import Forbidden, Unauthorized
from evalstore_api.access import sessions
from evalstore_api.access.authentication import authenticate, bearer_token
from evalstore_api.core.operation import Caller, Services


def cookie_name(http: web.Request) -> str:
    # Ports share their cookies, and two installations on one host must not sign each other out.
    port = http.host.rpartition(":")[2]
    return f"evalstore_session_{port}" if port.isascii() and port.isdigit() else "evalstore_session"


async def bearer_of(services: Services, http: web.Request) -> Caller:
    caller = await authenticate(services, bearer_token(http.headers.get("Authorization")))
    # A gateway may put the provider's token on whatever a signed-in browser sends, whichever page made it do so.
    if caller.vouched_until and http.method not in ("GET", "HEAD") and _is_from_another_origin(http):
        raise Forbidden("Another site's page may not write with the identity provider's token.")
    return caller


async def identify(services: Services, http: web.Request, *, is_page: bool = False) -> Caller:
    secret = None if "Authorization" in http.headers else http.cookies.get(cookie_name(http))
    if not secret or services.settings.no_auth:
        return await bearer_of(services, http)
    # Any site may link to a page, since opening one changes nothing and shows that site nothing.
    if not (is_page and http.headers.get("Sec-Fetch-Dest") == "document"):
        refuse_other_sites(http)
    if caller := await sessions.find(services, "session", secret):
        return caller
    raise Unauthorized("Your session has ended. Sign in again.")


def refuse_other_sites(http: web.Request) -> None:
    """SameSite is not enough: to a browser, another port or subdomain is the same site."""
    is_from_a_page = (http.headers.get("Sec-Fetch-Site") or http.headers.get("Origin") or "none") != "none"
    if _is_from_another_origin(http) or not (is_from_a_page or http.method in ("GET", "HEAD")):
        raise Forbidden("Only evalstore's own pages may use a session. From elsewhere, send a token.")


def _is_from_another_origin(http: web.Request) -> bool:
    if site := http.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    # Over plain HTTP a browser sends no Sec-Fetch-Site.
    origin = http.headers.get("Origin")
    return origin is not None and origin.partition("://")[2].lower() != http.host.lower()
