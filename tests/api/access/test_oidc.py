"""Bearer JWTs from an identity provider, beside stored tokens."""

import asyncio
import base64
import time

import httpx
import jwt
import pytest

from evalstore_api.core import identity_provider as provider_module
from tests.conftest import SPARE_VHOST
from tests.support.api_client import Api, data, error, eventually, unique
from tests.support.mesh_client import mesh_service
from tests.support.oidc_provider import AUDIENCE, oidc_provider
from tests.support.stack import running_stack

PAUSE = 0.2
SHARED_SECRET = b"s" * 32


@pytest.fixture(scope="module")
async def provider():
    async with oidc_provider() as provider:
        provider.add_key("curve", "ES256")
        provider.add_key("edwards", "EdDSA")
        provider.add_key("unpublished", "RS256", publish=False)
        secret = base64.urlsafe_b64encode(SHARED_SECRET).decode().rstrip("=")
        provider.published["symmetric"] = {"kid": "symmetric", "kty": "oct", "alg": "HS256", "k": secret}
        yield provider


@pytest.fixture(scope="module")
async def stack(servers, provider):
    settings = {"oidc_issuer": provider.issuer, "oidc_audience": AUDIENCE}
    settings["mesh_amqp_url"] = servers.rabbitmq.url(SPARE_VHOST)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(provider_module, "_LEAST_PAUSE", PAUSE)
        async with running_stack(servers, vhost=SPARE_VHOST, processes=["api"], **settings) as stack:
            yield stack


@pytest.fixture
async def mesh(stack):
    async with mesh_service(stack.settings["mesh_amqp_url"], None, events=False) as service:
        yield service


def bearing(token, **headers):
    return {"Authorization": f"Bearer {token}"} | headers


async def role_of(api, token):
    """Judged by what it is let through to."""
    for role, method, path in (("admin", "GET", "/tokens"), ("editor", "POST", "/runs"), ("reader", "GET", "/runs")):
        if (await api.request(method, path, headers=bearing(token))).status_code in (200, 422):
            return role
    return {200: "solver", 403: None}[(await api.get("/datasets", headers=bearing(token))).status_code]


async def test_a_providers_caller_writes_by_http_and_by_queue_once_and_in_its_own_name(api, mesh, provider, dataset):
    path, key = f"/datasets/{dataset['id']}", {"Idempotency-Key": unique()}

    async def add(token):
        return data(await api.post(f"{path}/examples", json={"prompt": "p"}, headers=bearing(token, **key)), 201)

    added = await add(provider.token(preferred_username="ci-bot"))
    assert await add(provider.token("curve", exp=time.time() + 600)) == added
    assert await add(provider.token("edwards", sub="subject-2", email="a\0b@example.com")) != added
    mesh.token = provider.token(sub="subject-3", header={})
    data(await mesh.send("examples.create", {"datasetId": dataset["id"], "prompt": "q"}), 201)
    error(await mesh.send("tokens.list", {}), 403)

    authors = [version["createdBy"] for version in await api.everything(f"{path}/versions")]
    assert authors == ["oidc:subject-3", "oidc:a?b@example.com", "oidc:ci-bot"]


async def test_in_history_a_providers_caller_and_a_token_cannot_pass_for_each_other(api, provider, dataset):
    path, namesake = f"/datasets/{dataset['id']}", bearing(provider.token(preferred_username="admin"))
    await api.add(dataset)
    data(await api.post(f"{path}/examples", json={"prompt": "p"}, headers=namesake), 201)

    assert [version["createdBy"] for version in await api.everything(f"{path}/versions")] == ["oidc:admin", "admin"]
    assert "oidc:" in error(await api.post("/tokens", json={"name": "oidc:admin", "role": "editor"}), 422)


async def test_only_a_current_token_that_the_provider_signed_for_us_is_taken(api, mesh, provider):
    refused = [
        (provider.token(exp=time.time() - 1), "expired"),
        (provider.token(exp=None), "lacks"),
        (provider.token(exp=float("inf")), "not a valid"),
        (provider.token(sub=None), "lacks"),
        (provider.token(sub=""), "lacks"),
        (provider.token(aud=None), "lacks"),
        (provider.token(nbf=time.time() + 120), "not valid yet"),
        (provider.token(aud="another-service"), "audience"),
        (provider.token(iss=f"{provider.issuer}/"), "issuer"),
        (provider.token("unpublished", header={"kid": "first"}), "not signed"),
        (provider.token("unpublished", header={}), "not signed"),
        (provider.token("curve", header={"kid": "first"}), "not signed"),
        (jwt.encode(provider.claims(), None, "none", {"kid": "first"}), "not signed"),
        (jwt.encode(provider.claims(), SHARED_SECRET, "HS256", {"kid": "first"}), "not signed"),
        (jwt.encode(provider.claims(), SHARED_SECRET, "HS256", {"kid": "symmetric"}), "not signed"),
        ("not.a.token", "not a valid"),
    ]
    for mesh.token, cause in refused:
        assert cause in error(await api.get("/datasets", headers=bearing(mesh.token)), 401)
        assert cause in error(await mesh.send("datasets.list", {}), 401)
    data(await api.get("/datasets", headers=bearing(provider.token(aud=["other", AUDIENCE], iat=time.time() + 5))))


async def test_the_role_is_the_highest_that_the_claim_gives(stack, api, provider):
    groups = {"oidc_role_claim": "realm.groups", "oidc_roles": '{"cn=ML, ou=teams": "editor", "all": "reader"}'}
    cases = [
        (groups, {"realm": {"groups": ["all", "cn=ML, ou=teams"]}}, "editor"),
        (groups, {"realm": {"groups": ["admin", {"all": 1}]}}, None),
        ({"oidc_role_claim": "https://example.com/app.role"}, {"https://example.com/app": {"role": "admin"}}, "admin"),
        ({"oidc_role_claim": "scope"}, {"scope": "openid reader"}, "reader"),
        ({}, {"roles": "solver"}, "solver"),
        ({}, {"roles": "not admin"}, None),
        ({}, {"roles": None}, None),
    ]
    current = {}
    for settings, claims, role in cases:
        if settings != current:
            await stack.stop("api")
            await stack.start("api", **(current := settings))
        assert await role_of(api, provider.token(**claims)) == role, claims


async def test_a_claim_gives_roles_in_single_projects(stack, api, provider):
    for name in ("red", "blue"):
        data(await api.post("/projects", json={"name": name}))
    hidden = data(await api.post("/datasets", json={"name": unique()}))
    await stack.stop("api")
    await stack.start("api", oidc_roles='{"reds": ["red:editor", "blue:reader"], "bosses": "blue:admin"}')
    headers = bearing(provider.token(roles=["reds"]))

    projects = data(await api.get("/projects", headers=headers))
    assert [(project["name"], project["role"]) for project in projects] == [("blue", "reader"), ("red", "editor")]
    data(await api.post("/datasets", json={"name": "Ours", "project": "red"}, headers=headers), 201)
    error(await api.post("/datasets", json={"name": "Ours", "project": "blue"}, headers=headers), 403)
    error(await api.get(f"/datasets/{hidden['id']}", headers=headers), 404)
    await stack.stop("api")
    await stack.start("api")
    assert data(await api.get("/projects", headers=bearing(provider.token(roles="red:runner"))))[0]["role"] == "runner"


async def test_a_new_key_works_at_once_and_a_withdrawn_one_stops_working(api, provider):
    provider.add_key("old")
    data(await api.get("/datasets", headers=bearing(provider.token("old"))))
    provider.add_key("new")
    del provider.published["old"]

    data(await api.get("/datasets", headers=bearing(provider.token("new"))))
    error(await api.get("/datasets", headers=bearing(provider.token("old"))), 401)


async def test_unknown_key_ids_cannot_make_us_hammer_the_provider(api, provider):
    before, started = provider.fetches, time.monotonic()
    for _ in range(3):
        tokens = [provider.token("curve", header={"kid": unique()}) for _ in range(30)]
        for response in await asyncio.gather(*(api.get("/datasets", headers=bearing(token)) for token in tokens)):
            error(response, 401)

    assert provider.fetches - before <= 1 + (time.monotonic() - started) / PAUSE


async def test_a_providers_outage_is_503_for_those_who_need_it_and_nothing_to_the_others(stack, api, provider):
    provider.add_key("during")
    provider.is_down = True
    try:
        refused = await api.get("/datasets", headers=bearing(provider.token("during")))
        assert "identity provider" in error(refused, 503)
        assert refused.headers["Retry-After"]
        data(await api.get("/datasets", headers=bearing(provider.token("first"))))
        ready = await stack.probes.get(f"{stack.url}/readyz")
        assert (ready.status_code, ready.json()["checks"]["oidc"]) == (200, False)
        assert "502" in data(await api.get("/doctor"))["connections"][-1]["problem"]
    finally:
        provider.is_down = False

    await stack.until_ready()
    data(await api.get("/datasets", headers=bearing(provider.token("during"))))


async def test_a_session_ends_with_the_token_and_other_sites_cannot_write_through_a_gateway(stack, provider):
    async with httpx.AsyncClient(base_url=stack.url, headers={"Origin": stack.url}, trust_env=False) as browser:
        assert (await browser.post("/sign-in", data={"token": provider.token(roles=[])})).status_code == 401
        assert (await browser.post("/sign-in", data={"token": provider.token()})).status_code == 303
        assert [(await browser.get(page)).status_code for page in ("/dashboard/evals", "/tokens")] == [200, 403]
    assert not await stack.sql("select from sessions where expires_at > now() + interval '301 seconds'")

    async with Api(stack.url, provider.token()) as gateway:
        error(await gateway.post("/datasets", json={"name": unique()}, headers={"Sec-Fetch-Site": "cross-site"}), 403)
        data(await gateway.post("/datasets", json={"name": unique()}, headers={"Sec-Fetch-Site": "same-origin"}))
        for origin in ("http://wiki.example", "null"):
            error(await gateway.post("/datasets", json={"name": unique()}, headers={"Origin": origin}), 403)
        data(await gateway.post("/datasets", json={"name": unique()}, headers={"Origin": stack.url}))


async def test_a_command_whose_token_expired_while_we_postponed_it_can_be_replayed(stack, api, mesh, provider, dataset):
    for expired_for in (3600, 60):
        token = provider.token(exp=time.time() - expired_for, preferred_username="ci-bot")
        headers = {"authorization": f"Bearer {token}", "evalstore-postponements": 3}
        command = {"datasetId": dataset["id"], "prompt": str(expired_for)}
        await mesh.publish("examples.create", command, headers=headers, reply_to=None)

    (letter,) = await eventually(lambda: api.everything("/dead-letters"))
    assert await api.prompts(dataset) == []
    for table in ("dead_letters", "vouched_senders"):
        assert not await stack.sql(f"select from {table} t where strpos(t::text, $1) > 0", token[-40:])
    assert data(await api.post(f"/dead-letters/{letter['id']}/replay"))["status"] == 201
    assert await api.prompts(dataset) == ["60"]
    assert data(await api.get(f"/datasets/{dataset['id']}/versions/1"))["createdBy"] == "oidc:ci-bot"


@pytest.mark.parametrize("claim", ["upn", "unique_name"])
async def test_history_names_the_user_of_an_entra_v1_token(api, provider, dataset, claim):
    path, token = f"/datasets/{dataset['id']}", provider.token(**{claim: "tester@example.com"})
    data(await api.post(f"{path}/examples", json={"prompt": "p"}, headers=bearing(token)), 201)

    assert (await api.everything(f"{path}/versions"))[0]["createdBy"] == "oidc:tester@example.com"
