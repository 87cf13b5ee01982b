"""The rules that every HTTP request to an agent keeps to."""

import asyncio
import base64
import gzip
import ipaddress
import json
import socket
import ssl
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from evalstore_worker.agents import calls, http
from evalstore_worker.agents.calls import MAX_REPLY_BYTES, BadReply, Fault, OutOfTime, Unreachable
from tests.support.scripted_agents import HttpStatus, a2a_agent, in_turn, openai_agent, raising, replying
from tests.support.scripted_agents.calling import QUESTION, agent_clients, ask, in_seconds, registered
from tests.support.scripted_agents.openai_server import http_server

KEY, VARIABLE = "sk-marker-0123456789", "EVAL_AGENT_KEY_TEST"
COMPLETION = json.dumps({"choices": [{"message": {"content": "Hello"}}]})


@pytest.fixture(params=[a2a_agent, openai_agent])
def http_agent(request):
    return request.param


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv(VARIABLE, f"{KEY}\n")


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr(calls, "_FIRST_PAUSE", 0.001)


@pytest.fixture
def remote_loopback(monkeypatch):
    """Has the worker treat the tests' servers like any other host, with no proxy set yet."""
    monkeypatch.setattr(http, "_LOOPBACK", ())
    for variable in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.setenv(variable, "")


@pytest.fixture
def certificate(tmp_path):
    """The path of a self-signed certificate for 127.0.0.1, and a context that serves it."""
    key, name, now = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string("CN=Agent"),
        datetime.now(UTC),
    )
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path / "agent.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return path, context


async def hello(_):
    return web.Response(text=COMPLETION)


async def ask_server(handler, path="", **options):
    async with http_server(web.route("*", "/{path:.*}", handler), **options) as url:
        return await ask({"protocol": "openai", "model": "m", "url": url + path, "keyEnv": VARIABLE})


async def test_the_key_is_sent_as_a_bearer_token(http_agent):
    async with http_agent(replying("Hello")) as agent:
        await ask(agent.registration, keyEnv=VARIABLE)
        await ask(agent.registration)

    assert [request.headers.get("authorization") for request in agent.requests] == [f"Bearer {KEY}", None]


@pytest.mark.parametrize("value", ["", "two\nlines", "clé"])
async def test_a_missing_or_unusable_key_is_reported_by_its_variable(http_agent, monkeypatch, value):
    monkeypatch.setenv(VARIABLE, value)
    async with http_agent(replying("Hello")) as agent:
        with pytest.raises(Unreachable, match=VARIABLE) as caught:
            await ask(agent.registration, keyEnv=VARIABLE)

    assert caught.value.final
    assert agent.requests == []


@pytest.mark.parametrize("status", [400, 401, 403, 404])
async def test_a_refusal_is_not_retried_and_never_shows_the_key(http_agent, status):
    async with http_agent(raising(HttpStatus(status, body=f"{'x' * 290}{KEY} is wrong"))) as agent:
        with pytest.raises(Unreachable, match=f"'Orchestrator' answered HTTP {status}") as caught:
            await ask(agent.registration, keyEnv=VARIABLE)

    assert (len(agent.requests), caught.value.final) == (1, True)
    assert "sk-marker" not in str(caught.value)


async def test_rate_limits_and_server_errors_are_retried(http_agent):
    script = in_turn(raising(HttpStatus(429)), raising(HttpStatus(502)), replying("Hello"))
    async with http_agent(script) as agent:
        assert await ask(agent.registration) == "Hello"

    assert len(agent.requests) == 3


async def test_a_retry_waits_as_long_as_the_agent_asks():
    script = in_turn(raising(HttpStatus(429, {"Retry-After": "1"})), replying("Hello"))
    async with openai_agent(script) as agent:
        earliest = in_seconds(1)
        assert await ask(agent.registration) == "Hello"

    assert in_seconds(0) >= earliest


@pytest.mark.parametrize("as_date", [False, True])
async def test_a_wait_beyond_the_deadline_is_not_begun(as_date):
    later = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True) if as_date else "3600"
    async with openai_agent(raising(HttpStatus(429, {"Retry-After": later}))) as agent:
        with pytest.raises(OutOfTime, match=r"HTTP 429.*no time left"):
            await ask(agent.registration, seconds=1000)

    assert len(agent.requests) == 1


@pytest.mark.slow
async def test_an_agent_that_stays_broken_is_given_up_on_with_its_own_words():
    async with openai_agent(raising(HttpStatus(502, body="upstream\0 is\ndown"))) as agent:
        with pytest.raises(Unreachable, match=r"HTTP 502.*\(upstream is down\)") as caught:
            await ask(agent.registration, seconds=1000)

    assert (len(agent.requests), caught.value.final) == (5, False)


@pytest.mark.slow
async def test_a_refused_connection_does_not_wait_out_the_deadline():
    with socket.socket() as bound_but_deaf:
        bound_but_deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_but_deaf.getsockname()[1]}"
        with pytest.raises(Unreachable, match=f"cannot be reached at {url}") as caught:
            await ask({"url": url}, seconds=1000)

    assert caught.value.final


async def test_a_dropped_connection_is_retried():
    drops = [True]

    async def drop_once(request):
        if drops and drops.pop():
            request.transport.abort()
        return web.Response(text=COMPLETION)

    assert await ask_server(drop_once) == "Hello"


async def test_a_redirect_is_followed_within_the_origin():
    async def moved(request):
        if request.path != "/new":
            raise web.HTTPTemporaryRedirect("/new")
        assert request.headers["Authorization"] == f"Bearer {KEY}"
        assert (await request.json())["model"] == "m"
        return web.Response(text=COMPLETION)

    assert await ask_server(moved) == "Hello"


async def test_a_redirect_to_another_origin_gets_neither_key_nor_request():
    async with openai_agent(replying("Hello")) as elsewhere:

        async def moved(_):
            raise web.HTTPTemporaryRedirect(f"{elsewhere.registration['url']}/chat/completions")

        with pytest.raises(Unreachable, match="redirects to another origin"):
            await ask_server(moved)

    assert elsewhere.requests == []


async def test_an_endless_reply_is_cut_off():
    async def endless(request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(b" " * 2**20)

    with pytest.raises(BadReply, match="more than 32,000,000 bytes"):
        await ask_server(endless)


async def test_a_compressed_reply_is_bounded_by_its_inflated_size():
    def compressed(padding):
        async def handler(_):
            body = gzip.compress(COMPLETION.encode() + b" " * padding, 1)
            return web.Response(body=body, headers={"Content-Encoding": "gzip"})

        return handler

    assert await ask_server(compressed(MAX_REPLY_BYTES - len(COMPLETION))) == "Hello"
    with pytest.raises(BadReply, match="more than 32,000,000 bytes"):
        await ask_server(compressed(MAX_REPLY_BYTES))


async def test_a_local_agent_is_not_called_through_the_proxy(monkeypatch):
    async with openai_agent(replying("Proxy")) as proxy, openai_agent(replying("Hello")) as agent:
        monkeypatch.setenv("http_proxy", proxy.registration["url"].removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        assert await ask(agent.registration, keyEnv=VARIABLE) == "Hello"

    assert proxy.requests == []


async def test_a_retry_date_beyond_any_calendar_is_ignored():
    never = {"Retry-After": f"Mon, 01 Jan {'9' * 20} 00:00:00 GMT"}
    async with openai_agent(in_turn(raising(HttpStatus(429, never)), replying("Hello"))) as agent:
        assert await ask(agent.registration) == "Hello"


async def test_the_url_keeps_its_escapes_and_its_query():
    async def echo(request):
        return web.Response(text=COMPLETION.replace("Hello", request.raw_path))

    assert await ask_server(echo, "/a%2Fb%3Ac/é d?v=1%262") == "/a%2Fb%3Ac/%C3%A9%20d/chat/completions?v=1%262"


async def test_a_see_other_redirect_is_fetched_without_the_body():
    async def moved(request):
        if request.path != "/result":
            raise web.HTTPSeeOther("/result")
        return web.Response(text=COMPLETION.replace("Hello", f"{request.method} {len(await request.read())}"))

    assert await ask_server(moved) == "GET 0"


@pytest.mark.parametrize(("location", "cause"), [("/again", "answered HTTP 307"), ("//127.0.0.1:99999", "[Pp]ort")])
async def test_a_redirect_that_leads_nowhere_is_given_up_on(short_pauses, location, cause):
    async def moved(_):
        return web.Response(status=307, headers={"Location": location})

    with pytest.raises(Unreachable, match=cause):
        await ask_server(moved)


@pytest.mark.parametrize(
    "sent",
    [
        b"SSH-2.0\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n|no size\r\n",
    ],
)
async def test_broken_http_is_not_the_agents_fault(short_pauses, sent):
    async def broken(request):
        for piece in sent.split(b"|"):
            request.transport.write(piece)
            await asyncio.sleep(0.01)
        request.transport.close()
        return web.Response()

    with pytest.raises(Unreachable, match="cannot be reached") as caught:
        await ask_server(broken)

    assert (caught.value.fault, caught.value.final) == (Fault.OTHER, False)


async def test_a_long_header_costs_no_answer():
    async def verbose(_):
        return web.Response(text=COMPLETION, headers={"Content-Security-Policy": "x" * 20_000})

    assert await ask_server(verbose) == "Hello"


async def test_a_cookie_is_never_sent_back():
    async def remember(request):
        return web.Response(
            text=COMPLETION.replace("Hello", request.cookies.get("id", "New")), headers={"Set-Cookie": "id=1"}
        )

    async with http_server(web.post("/chat/completions", remember)) as url, agent_clients() as agents:
        # By name, since a cookie jar ignores what an IP address sets.
        agent = registered({"protocol": "openai", "model": "m", "url": url.replace("127.0.0.1", "localhost")})
        assert [(await agents.ask(agent, QUESTION, in_seconds(20))).text for _ in range(2)] == ["New", "New"]


async def test_agents_that_are_called_at_once_each_get_their_own_key(http_agent, monkeypatch):
    async def last_of_key(request):
        await asyncio.sleep(0.01)
        return request.headers["authorization"][-1]

    async with http_agent(last_of_key) as agent, agent_clients() as agents:
        target = registered(agent.registration)
        for n in "123":
            monkeypatch.setenv(VARIABLE + n, KEY + n)
        # They differ only in their keys, so they share a card and connections.
        targets = [target.model_copy(update={"key_env": VARIABLE + n}) for n in "123123"]
        await agents.ask(targets[0], QUESTION, in_seconds(20))
        replies = await asyncio.gather(*(agents.ask(each, QUESTION, in_seconds(20)) for each in targets))

    assert "".join(reply.text for reply in replies) == "123123"


@pytest.mark.parametrize(
    ("variable", "no_proxy", "reply"),
    [("http_proxy", "", "Proxy"), ("all_proxy", "", "Proxy"), ("http_proxy", "example.com, 127.0.0.1", "Hello")],
)
async def test_the_environment_chooses_the_proxy(remote_loopback, monkeypatch, variable, no_proxy, reply):
    async with openai_agent(replying("Proxy")) as proxy, openai_agent(replying("Hello")) as agent:
        monkeypatch.setenv(variable, proxy.registration["url"].removeprefix("http://").removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", no_proxy)
        assert await ask(agent.registration) == reply


async def test_a_proxy_gets_its_password_and_no_key_and_the_error_shows_neither(
    remote_loopback, short_pauses, monkeypatch
):
    heads = []

    async def refuse(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1") as proxy:
        address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        monkeypatch.setenv("https_proxy", f"http://me:marker@{address}")
        with pytest.raises(Unreachable, match="Who are you") as caught:
            await ask({"url": f"https://{address}"}, keyEnv=VARIABLE)

    assert (base64.b64encode(b"me:marker") in heads[0], KEY.encode() in heads[0]) == (True, False)
    assert "marker" not in str(caught.value)


async def test_a_certificate_is_trusted_only_once_the_environment_names_it(certificate, short_pauses, monkeypatch):
    path, context = certificate
    with pytest.raises(Unreachable, match="certificate verify failed") as caught:
        await ask_server(hello, tls=context)
    assert (caught.value.fault, caught.value.final) == (Fault.SETUP, True)

    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    assert await ask_server(hello, tls=context) == "Hello"


async def test_the_systems_certificates_are_trusted_by_default(certificate, monkeypatch):
    path, context = certificate
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    monkeypatch.setattr(ssl.SSLContext, "set_default_verify_paths", lambda self: self.load_verify_locations(path))

    assert await ask_server(hello, tls=context) == "Hello"
