"""Sessions, and what pages may show. tests/browser drives the pages themselves."""

import asyncio
import re
from contextlib import asynccontextmanager

import httpx
import pytest

from evalstore_api.transports.web.routes import VIEWS
from evalstore_local.stack import request_link
from tests.support.api_client import PREFIX, data, error, unique
from tests.support.reviews import review
from tests.support.runs import adding, run_to_end, trials_of

MARKUP = "<script>alert(1)</script>\"'><b"


def visitor(stack):
    return httpx.AsyncClient(base_url=stack.url, trust_env=False)


@asynccontextmanager
async def signed_in(stack, token=None):
    async with visitor(stack) as browser:
        response = await browser.post("/sign-in", data={"token": token or stack.token}, headers={"Origin": stack.url})
        assert response.status_code == 303, response.text
        yield browser


async def test_every_page_sends_a_stranger_to_sign_in(stack):
    async with visitor(stack) as stranger:
        for view in VIEWS:
            response = await stranger.get(re.sub(r"{\w+}", "x", view.path))
            assert (response.status_code, response.headers["Location"][:14]) == (303, "/sign-in?next=")
        refused = await stranger.post("/sign-in", data={"token": "wrong"}, headers={"Origin": stack.url})
        assert (refused.status_code, dict(stranger.cookies)) == (401, {})


async def test_a_session_is_hidden_from_scripts_and_from_the_database(stack):
    async with visitor(stack) as browser:
        origin = stack.url.replace("http:", "https:")
        response = await browser.post("/sign-in", data={"token": stack.token}, headers={"Origin": origin})
    cookie = response.headers["Set-Cookie"]
    assert all(flag in cookie for flag in ("HttpOnly", "SameSite=Lax", "Secure"))
    assert stack.token not in cookie
    (secret,) = response.cookies.values()
    assert not await stack.sql("select from sessions where position($1 in secret_hash) > 0", secret.encode())


@pytest.mark.parametrize("ending", ["revoked", "expired", "signed out"])
async def test_a_session_ends(stack, api, ending):
    token = data(await api.post("/tokens", json={"name": unique(), "role": "reader"}))
    async with signed_in(stack, token["token"]) as browser:
        kept = {"Cookie": "=".join(*browser.cookies.items())}
        data(await browser.get(f"{PREFIX}/datasets", headers=kept))
        error(await browser.get(f"{PREFIX}/tokens"), 403)
        if ending == "revoked":
            await api.delete(f"/tokens/{token['id']}")
        elif ending == "expired":
            await stack.sql("update sessions set expires_at = now() where token_id = $1", token["id"])
        else:
            await browser.post("/sign-out", headers={"Origin": stack.url})
        error(await browser.get(f"{PREFIX}/datasets", headers=kept), 401)


async def test_a_new_admin_token_ends_sessions_and_no_auth_needs_none(custom_stack):
    async with custom_stack(processes=["api"]) as stack, signed_in(stack) as browser:
        for changes, status in (({}, 200), ({"admin_token": "another"}, 303), ({"no_auth": True}, 200)):
            await stack.stop("api")
            await stack.start("api", **changes)
            assert (await browser.get("/tokens")).status_code == status
        async with visitor(stack) as anyone:
            assert (await anyone.get("/", follow_redirects=True)).url.path == "/dashboard/evals"


async def test_a_link_signs_in_once_and_only_a_token_makes_one(stack):
    assert await asyncio.to_thread(request_link, stack.url, "wrong") is None
    path = await asyncio.to_thread(request_link, stack.url, stack.token)
    async with visitor(stack) as first, visitor(stack) as second, signed_in(stack) as browser:
        as_cookie = {"Cookie": f"{next(iter(browser.cookies))}={path.partition('=')[2]}"}
        error(await first.get(f"{PREFIX}/datasets", headers=as_cookie), 401)
        responses = await asyncio.gather(first.get(path), second.get(path))
        assert sorted(response.status_code for response in responses) == [303, 401]
        error(await browser.post("/sign-in/links", headers={"Origin": stack.url}), 401)


async def test_only_our_own_pages_may_use_the_cookie(stack):
    async with signed_in(stack) as browser:
        for foreign in ({"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
            for path in (f"{PREFIX}/datasets", "/datasets"):
                error(await browser.get(path, headers=foreign), 403)
            for path in (f"{PREFIX}/datasets", "/sign-in", "/sign-out"):
                error(await browser.post(path, json={"name": unique()}, headers=foreign), 403)
        error(await browser.post(f"{PREFIX}/datasets", json={"name": unique()}), 403)
        data(await browser.post(f"{PREFIX}/datasets", json={"name": unique()}, headers={"Origin": stack.url}), 201)
        shared_link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
        assert (await browser.get("/datasets", headers=shared_link)).status_code == 200


@pytest.mark.parametrize("wanted", ["//other.example", "/\\other.example", "/\t/other.example", "https://a.example"])
async def test_signing_in_leads_only_to_our_own_pages(stack, wanted):
    async with visitor(stack) as browser:
        for target, reached in ((wanted, "/dashboard/evals"), ("/datasets?search=a%20b", "/datasets?search=a%20b")):
            options = {"params": {"next": target}, "data": {"token": stack.token}, "headers": {"Origin": stack.url}}
            assert (await browser.post("/sign-in", **options)).headers["Location"] == reached


async def every_view(browser, ids, query):
    return [await browser.get(view.path.format(**ids), params=query) for view in VIEWS]


async def test_stored_text_stays_text_on_every_page_under_a_strict_policy(stack, api, agents):
    fields = dict.fromkeys(("expectedResponse", "context", "split"), MARKUP)
    fields |= {"tags": [MARKUP], "metadata": {MARKUP: MARKUP, "items": 1}, "prompt": f"1 {MARKUP}\r\n"}
    dataset = await api.dataset(fields, fields, name=unique(MARKUP))
    example = await api.edit((await api.examples(dataset))[0], key=MARKUP)
    run = await run_to_end(api, dataset, await agents(adding(), description=MARKUP))
    trial = (await trials_of(api, run))[0]
    data(await review(api, trial, 1, MARKUP, evaluator="exact_match"))
    ids = {"dataset": dataset["id"], "run": run["id"], "generation": MARKUP.replace("/", "")}
    ids |= {"example": example["id"], "trial": trial["id"]}
    query = {"example": example["id"], "search": MARKUP, "by": MARKUP, "tab": "golden", "baseline": ""}

    async with signed_in(stack) as browser:
        for response in await every_view(browser, ids, query):
            assert response.status_code == (404 if "/generations/" in response.url.path else 200), response.url
            assert not re.search(r"<script>|><b[\s\"'<]| style=", response.text), response.url
            policy = response.headers["Content-Security-Policy"]
            assert "default-src 'none'" in policy
            assert "unsafe" not in policy


async def test_a_solver_sees_no_more_on_a_page_than_by_api(stack, api, agents):
    hidden = {"expectedResponse": "SECRET", "key": "SECRET", "tags": ["SECRET"], "metadata": {"SECRET": "SECRET"}}
    dataset = await api.dataset({"prompt": "Visible 1"} | hidden)
    (example,) = await api.examples(dataset)
    data(await api.attach(example, name="SECRET.txt", role="expectedArtifact"))
    run = await run_to_end(api, dataset, await agents(adding()))
    ids = {"dataset": dataset["id"], "run": run["id"], "generation": run["id"]}
    ids |= {"example": example["id"], "trial": (await trials_of(api, run))[0]["id"]}

    async with stack.as_role("solver") as solver, signed_in(stack, solver.token) as browser:
        for response in await every_view(browser, ids, {"example": example["id"]}):
            assert response.status_code in (200, 303, 403), response.url
            assert "SECRET" not in response.text
        assert "Visible 1" in (await browser.get(f"/datasets/{dataset['id']}")).text
        assert (await browser.get(f"/datasets/{dataset['id']}?search=SECRET")).status_code == 403


@pytest.mark.parametrize(
    ("query", "status"),
    [("filter={", 422), ("pageNumber=x", 422), ("version=nope", 404), ("pageNumber=9", 303), ("example=gone", 200)],
)
async def test_a_damaged_address_gets_a_page(stack, dataset, query, status):
    async with signed_in(stack) as browser:
        response = await browser.get(f"/datasets/{dataset['id']}?{query}")
    assert response.status_code == status
    assert status == 303 or response.headers["Content-Type"].startswith("text/html")
