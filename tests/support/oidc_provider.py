"""An OIDC provider on loopback: discovery, keys, tokens signed with them, and the authorisation code flow."""

import base64
import hashlib
import secrets
import time
from contextlib import asynccontextmanager
from html import escape

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from yarl import URL

from tests.support.scripted_agents.openai_server import http_server

AUDIENCE = "evalstore"
CLIENT_ID, CLIENT_SECRET = "evalstore-web", "a-secret-of-the-client"
_NEW_KEYS = {
    "RS256": lambda: rsa.generate_private_key(65537, 2048),
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}


class Provider:
    def __init__(self):
        self.issuer = None
        self.keys, self.published = {}, {}
        self.is_down, self.fetches = False, 0
        self.codes, self.issued = {}, []
        self.reset()

    def reset(self):
        """What the next sign-in gets: changes to each token's claims, and the UserInfo endpoint's reply."""
        self.id_claims, self.access_claims, self.userinfo = {}, None, {"sub": "subject-1"}
        self.is_down, self.secret = False, CLIENT_SECRET

    def answer(self, asked, **refusal):
        """Where a browser that asked with this query is sent back to, once its user has allowed or refused it."""
        assert (asked["response_type"], asked["client_id"]) == ("code", CLIENT_ID)
        assert (asked["code_challenge_method"], "openid" in asked["scope"].split()) == ("S256", True)
        self.codes[code := secrets.token_urlsafe()] = dict(asked)
        self.issued.append(code)
        return str(URL(asked["redirect_uri"]).with_query((refusal or {"code": code}) | {"state": asked["state"]}))

    async def authorize(self, request):
        allow, deny = (escape(self.answer(request.query, **said)) for said in ({}, {"error": "access_denied"}))
        page = f'<link rel="icon" href="data:,"><a href="{allow}">Allow</a> <a href="{deny}">Deny</a>'
        return web.Response(text=page, content_type="text/html")

    async def redeem(self, request):
        form = await request.post()
        if self.is_down:
            return web.Response(status=502)
        basic = "Basic " + base64.b64encode(f"{CLIENT_ID}:{self.secret}".encode()).decode()
        if request.headers.get("Authorization") != basic:
            return web.json_response({"error": "invalid_client"}, status=401)
        asked = self.codes.pop(form["code"], {})
        challenge = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).rstrip(b"=")
        if (asked.get("code_challenge"), asked.get("redirect_uri")) != (challenge.decode(), form["redirect_uri"]):
            return web.json_response({"error": "invalid_grant"}, status=400)
        claims = {"aud": CLIENT_ID, "iat": int(time.time()), "nonce": asked["nonce"]} | self.id_claims
        access = secrets.token_urlsafe() if self.access_claims is None else self.token(**self.access_claims)
        tokens = {"id_token": self.token(**claims), "access_token": access}
        self.issued += [*tokens.values(), form["code_verifier"]]
        return web.json_response(tokens | {"token_type": "Bearer"})

    async def describe_user(self, request):
        assert request.headers["Authorization"].removeprefix("Bearer ") in self.issued
        return web.json_response(self.userinfo)

    def add_key(self, key_id, algorithm="ES256", *, publish=True):
        key = _NEW_KEYS[algorithm]()
        self.keys[key_id] = key, algorithm
        if publish:
            public = jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)
            self.published[key_id] = public | {"kid": key_id}

    def claims(self, **changes):
        """A claim that is None is left out."""
        usual = {"iss": self.issuer, "aud": AUDIENCE, "sub": "subject-1", "exp": time.time() + 300, "roles": ["editor"]}
        return {name: value for name, value in (usual | changes).items() if value is not None}

    def token(self, key_id="first", *, header=None, **changes):
        key, algorithm = self.keys[key_id]
        return jwt.encode(self.claims(**changes), key, algorithm, {"kid": key_id} if header is None else header)


@asynccontextmanager
async def oidc_provider():
    provider = Provider()
    provider.add_key("first", "RS256")

    async def discovery(_):
        provider.fetches += 1
        document = {"issuer": provider.issuer, "jwks_uri": f"{url}/keys"}
        document |= {f"{name}_endpoint": f"{url}/{name}" for name in ("authorization", "token", "userinfo")}
        return web.json_response(document, status=502 if provider.is_down else 200)

    async def keys(_):
        return web.json_response({"keys": list(provider.published.values())})

    async with http_server(
        web.get("/realm/.well-known/openid-configuration", discovery),
        web.get("/keys", keys),
        web.get("/authorization", provider.authorize),
        web.post("/token", provider.redeem),
        web.get("/userinfo", provider.describe_user),
    ) as url:
        provider.issuer = f"{url}/realm"
        yield provider


async def sign_in_with(stack, provider):
    """Restart the stack's API as the provider's client. Its callback's address is known only once it has a port."""
    await stack.stop("api")
    stack.settings |= {
        "oidc_issuer": provider.issuer,
        "oidc_audience": AUDIENCE,
        "oidc_client_id": CLIENT_ID,
        "oidc_client_secret": CLIENT_SECRET,
        "oidc_redirect_url": f"{stack.url}/sign-in/callback",
    }
    await stack.start("api")
