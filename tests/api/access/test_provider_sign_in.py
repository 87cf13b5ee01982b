"""Signing in at the OIDC provider, step by step. The browser tests follow it as a person would."""

import logging
import time

import httpx
import pytest
from yarl import URL

from evalstore_api.access import provider_sign_in
from evalstore_api.core import identity_provider
from tests.conftest import SPARE_VHOST
from tests.support.api_client import PREFIX, data, eventually, unique
from tests.support.oidc_provider import CLIENT_SECRET, oidc_provider, sign_in_with
from tests.support.stack import Stack, running_stack

STALE = "has been used, has expired, or began in another browser"


@pytest.fixture(scope="module")
async def provider():
    async with oidc_provider() as provider:
        provider.add_key("unpublished", publish=False)
        yield provider


@pytest.fixture(scope="module")
async def stack(servers, provider):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(identity_provider, "_LEAST_PAUSE", 0.05)
        async with running_stack(servers, vhost=SPARE_VHOST, processes=["api"]) as stack:
            await sign_in_with(stack, provider)
            yield stack


@pytest.fixture
async def browser(stack, provider, caplog):
    """The test fails if a code, a token or the client's secret reaches the log."""
    caplog.set_level(logging.DEBUG, "evalstore_api")
    async with httpx.AsyncClient(base_url=stack.url, trust_env=False) as browser:
        yield browser
    provider.reset()
    logged = str([vars(record) for record in caplog.get_records("call") if not record.name.startswith("http")])
    assert [secret for secret in (*provider.issued, CLIENT_SECRET) if secret in logged] == []


async def callback(browser, provider, destination="/runs", **refusal):
    begun = await browser.get("/sign-in/provider", params={"next": destination})
    assert begun.status_code == 303, begun.text
    return provider.answer(URL(begun.headers["Location"]).query, **refusal)


async def sign_in(browser, provider, destination="/runs", **refusal):
    return await browser.get(await callback(browser, provider, destination, **refusal))


async def roles_of(browser):
    response = await browser.get(f"{PREFIX}/projects")
    return {each["name"]: each["role"] for each in data(response)} if response.status_code != 401 else None


async def test_a_sign_in_gives_the_claims_roles_and_is_audited_as_the_bearer_of_a_token_is(api, browser, provider):
    project = data(await api.post("/projects", json={"name": unique()}))["name"]
    claims = provider.id_claims = {"roles": [f"{project}:editor", "default:runner"], "preferred_username": "tester"}

    assert (await sign_in(browser, provider, "/runs?alerts=1")).headers["Location"] == "/runs?alerts=1"

    assert await roles_of(browser) == {"default": "runner", project: "editor"}
    assert [name for name in browser.cookies if "sign_in" in name] == []
    bearer = {"Authorization": f"Bearer {provider.token(**claims)}"}
    data(await api.post("/datasets", json={"name": unique(), "project": project}, headers=bearer))
    created, signed_in = await api.everything("/audit", project=project, caller="oidc:tester")
    assert (signed_in["action"], signed_in["callerId"]) == ("signIn", created["callerId"])


@pytest.mark.parametrize(
    "destination", ["https://example.com/", "//example.com", "/\\example.com", "/\t/a", "/runs?" + "a" * 3000], ids=len
)
async def test_it_returns_only_to_a_path_of_ours_that_fits_in_a_cookie(browser, provider, destination):
    assert (await sign_in(browser, provider, destination)).headers["Location"] == "/dashboard/evals"


@pytest.mark.parametrize(
    ("source", "claims", "role"),
    [
        ("access_claims", {"roles": ["reader"]}, "reader"),
        ("access_claims", {"roles": ["admin"], "aud": "another-service"}, None),
        ("userinfo", {"sub": "subject-1", "roles": ["reader"]}, "reader"),
        ("userinfo", {"sub": "another-subject", "roles": ["admin"]}, None),
    ],
)
async def test_roles_that_the_id_token_lacks_are_looked_for_elsewhere(browser, provider, source, claims, role):
    provider.id_claims = {"roles": None}
    setattr(provider, source, claims)

    response = await sign_in(browser, provider)

    assert (await roles_of(browser) or {}).get("default") == role
    assert (response.status_code, "has no role in evalstore" in response.text) == (
        (303, False) if role else (403, True)
    )


@pytest.mark.parametrize(
    ("claims", "said"),
    [
        ({"nonce": "another"}, "not made for this sign-in"),
        ({"nonce": None}, "not made for this sign-in"),
        ({"azp": "another-client"}, "not made for this sign-in"),
        ({"aud": "evalstore"}, "another audience than EVAL_OIDC_CLIENT_ID"),
        ({"iss": "https://id.example"}, "another issuer"),
        ({"exp": 1}, "has expired"),
        ({"key_id": "unpublished"}, "not signed with a key"),
    ],
)
async def test_an_id_token_that_is_not_for_this_sign_in_starts_no_session(browser, provider, claims, said):
    provider.id_claims = claims
    response = await sign_in(browser, provider)
    assert (response.status_code, said in response.text, await roles_of(browser)) == (401, True, None)


async def test_a_refusal_says_why_and_repeats_no_text_from_the_address(browser, provider):
    denied = await sign_in(browser, provider, error="access_denied", error_description="Call this number")
    assert "was cancelled" in denied.text
    assert "Call this" not in denied.text + (await sign_in(browser, provider, error="Call this number")).text
    assert "answered invalid_scope" in (await sign_in(browser, provider, error="invalid_scope")).text
    assert "another issuer" in (await browser.get(await callback(browser, provider) + "&iss=other")).text
    provider.secret = "changed"
    assert "answered invalid_client" in (await sign_in(browser, provider)).text
    assert await roles_of(browser) is None


async def test_a_callback_works_once_in_time_and_in_the_browser_that_began_it(stack, browser, provider, monkeypatch):
    url = await callback(browser, provider)
    cookies = {"Cookie": "; ".join(f"{name}={value}" for name, value in browser.cookies.items())}
    async with httpx.AsyncClient(base_url=stack.url, trust_env=False) as other:
        await callback(other, provider)
        assert STALE in (await other.get(url)).text
        assert (await browser.get(url)).headers["Location"] == "/runs"
        assert STALE in (await other.get(url, headers=cookies)).text
        monkeypatch.setattr(provider_sign_in, "ATTEMPT_SECONDS", -1)
        cookie = (begun := await other.get("/sign-in/provider")).headers["Set-Cookie"].partition(";")[0]
        late = provider.answer(URL(begun.headers["Location"]).query)
        assert STALE in (await other.get(late, headers={"Cookie": cookie})).text
        assert await roles_of(other) is None
    assert (await browser.get(url)).headers["Location"] == "/dashboard/evals"


async def test_tabs_sign_in_side_by_side_and_abandoned_attempts_do_not_pile_up(browser, provider):
    urls = [await callback(browser, provider, f"/runs?tab={number}") for number in range(6)]
    assert len(browser.cookies) == 3
    assert [(await browser.get(url)).headers["Location"] for url in urls[-2:]] == ["/runs?tab=4", "/runs?tab=5"]


async def test_a_provider_that_is_down_is_named_and_tokens_still_sign_in(stack, browser, provider):
    url = await callback(browser, provider)
    provider.is_down = True

    async def is_refused():
        return (await browser.get("/sign-in/provider")).status_code == 503

    response = await browser.get(url)
    assert (response.status_code, "is not answering" in response.text) == (503, True)
    await eventually(is_refused)
    await browser.post("/sign-in", data={"token": stack.token}, headers={"Origin": stack.url})
    assert (await roles_of(browser))["default"] == "admin"
    provider.reset()
    await stack.until_ready()


async def test_a_session_ends_with_its_id_token(browser, provider):
    provider.id_claims = {"exp": time.time() + 1.5}
    response = await sign_in(browser, provider)
    session = next(each for each in response.headers.get_list("Set-Cookie") if "session" in each).partition(";")[0]

    async def has_ended():
        return (await browser.get(f"{PREFIX}/projects", headers={"Cookie": session})).status_code == 401

    assert not await has_ended()
    await eventually(has_ended)


async def test_another_replica_finishes_it_with_the_lifetime_that_is_set(stack, browser, provider):
    replica = Stack(stack.servers, stack.settings | {"oidc_session_lifetime": 7200})
    replica.probes = stack.probes
    await replica.start("api")
    try:
        url = (await callback(browser, provider)).replace(stack.url, replica.url)
        assert (await browser.get(url)).headers["Location"] == "/runs"
        assert (await browser.get(f"{replica.url}/runs")).status_code == 200
    finally:
        await replica.stop("api")
    ((seconds,),) = await stack.sql(
        "select extract(epoch from max(expires_at) - now()) from sessions where vouched_caller is not null"
    )
    assert 7100 < seconds <= 7200
