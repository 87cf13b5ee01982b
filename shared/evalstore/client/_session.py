"""Makes calls to one server, retries those that fail for a temporary reason, and turns failures into our errors."""

import io
import itertools
import json
import random
import re
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeGuard, TypeVar
from urllib.parse import quote, urlencode

import httpx
from pydantic import BaseModel, ConfigDict, ValidationError

from evalstore._internal import exact_json, patches
from evalstore._internal.http import retry_after
from evalstore.client._address import API_PREFIX, NOT_RUNNING, Address
from evalstore.client._errors import TimedOut, TransportError, Unreachable
from evalstore.client._transfers import Progress, Sink, SourceFile
from evalstore.client._transport import Transport
from evalstore.errors import EvalstoreError, Invalid, TooLarge, error_from_json
from evalstore.models.base import MAX_PAGE_SIZE, Model, Page
from evalstore.models.generations import Generation
from evalstore.models.runs import Run

Item = TypeVar("Item")
Reply = TypeVar("Reply", bound=Model)

_CONNECT_SECONDS = 10.0
_LARGE_BODY_BYTES = 1_000_000
# The server sends a page of any size. Past this one, smaller pages are asked for, which bounds our own memory.
_MOST_PAGE_BYTES = 200_000_000

_RETRYABLE_STATUSES = frozenset({429, 502, 503, 504})
_LONGEST_PAUSE = 60.0

Job = TypeVar("Job", Generation, Run)

_FIRST_POLL_SECONDS = 0.02
_LONGEST_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class RetryPolicy:
    """How many seconds an attempt may take, and how often a failed one is repeated."""

    timeout: float = 60
    bulk_timeout: float = 3600
    retries: int = 5


class Listing(list[Item]):
    """A list's items, up to the `limit` that was asked for."""

    total: int = 0
    """How many there are without the limit."""
    version: int | None = None
    """For examples, the dataset version that they were read from."""


class _One(Model, Generic[Item]):
    # pydantic would otherwise read this module's source again for each kind of item.
    model_config = ConfigDict(use_attribute_docstrings=False)

    data: Item


@dataclass(frozen=True)
class HttpCall:
    """A route and its fields, which become an HTTP request with every value intact."""

    route: str
    """As the API's catalog has it, such as `GET /datasets/{dataset_id}`."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    is_slow: bool = False
    """True if the server's time grows with the dataset."""
    is_form: bool = False
    file: SourceFile | None = None
    json: bytes | None = None
    """A body that is already encoded, in place of the fields that the path leaves."""
    # One key for all attempts is what makes a repeated write safe.
    idempotency_key: str = field(default_factory=lambda: str(uuid.uuid4()))

    def request(self, address: Address, timeout: httpx.Timeout) -> httpx.Request:
        try:
            return self._build(address, timeout)
        except (ValueError, TypeError, RecursionError, httpx.InvalidURL) as error:
            raise Invalid(f"The request holds a value that cannot be sent exactly: {error}.") from None

    def _build(self, address: Address, timeout: httpx.Timeout) -> httpx.Request:
        method, template = self.route.split()
        fields = dict(self.fields)
        path = re.sub(r"{(\w+)}", lambda name: _segment(name[1], fields.pop(name[1])), template)
        headers = {"User-Agent": "evalstore-python"}
        if address.token:
            headers["Authorization"] = f"Bearer {address.token}"
        if method != "GET":
            headers["Idempotency-Key"] = self.idempotency_key

        body: dict[str, Any] = {}
        if self.is_form:
            # A description may be too long for a URL, and a list too long for the parts of a form.
            single = [name for name, value in fields.items() if value is not None and not _is_list(value)]
            parts: list[Any] = [(name, (None, _text(fields.pop(name)).encode())) for name in single]
            if self.file:
                parts.append(("file", (self.file.filename, self.file, self.file.mime_type)))
            body["files"] = parts
        elif method in ("POST", "PUT", "PATCH"):
            headers["Content-Type"] = "application/json"
            body["content"], fields = self.json or _json(fields).encode(), {}
        if "project" not in self.fields:
            fields["project"] = address.project
        url = address.url + API_PREFIX + path + _query(fields)
        return httpx.Request(method, url, headers=headers, extensions={"timeout": timeout.as_dict()}, **body)


class Session:
    def __init__(self, address: Address, transport: Transport, policy: RetryPolicy) -> None:
        self.address, self.transport, self.policy = address, transport, policy
        self._has_connected = False

    async def one(self, kind: type[Item], call: HttpCall) -> Item:
        item: Item = self.parse(_One[kind], await self.content(call)).data  # type: ignore[valid-type]
        return item

    async def one_or_none(self, kind: type[Item], call: HttpCall) -> Item | None:
        content = await self.content(call)
        return self.parse(_One[kind], content).data if content else None  # type: ignore[valid-type]

    async def listing(self, kind: type[Item], call: HttpCall, limit: int | None) -> Listing[Item]:
        items = Listing[Item]()
        async for page in self.pages(kind, call, limit):
            items += page.data
            items.total, items.version = page.meta.pagination.count, page.meta.version
        if limit is not None:
            del items[limit:]
        return items

    async def pages(self, kind: type[Item], call: HttpCall, limit: int | None = None) -> AsyncIterator[Page[Item]]:
        size, cursor, count = MAX_PAGE_SIZE, None, 0
        while True:
            size = size if limit is None else max(1, min(size, limit - count))
            one_page = replace(call, fields={**call.fields, "page_size": size, "cursor": cursor})
            try:
                content = await self.content(one_page, _refuse_a_huge_page if size > 1 else None)
            except TooLarge:
                if size == 1:
                    raise
                size = max(1, size // 8)
                continue
            page = self.parse(Page[kind], content)  # type: ignore[valid-type]
            _share_field_names(page.data)
            yield page
            cursor, count = page.meta.pagination.next_cursor, count + len(page.data)
            if cursor is None or (limit is not None and count >= limit):
                return

    async def content(self, call: HttpCall, progress: Progress | None = None) -> bytes:
        buffer = io.BytesIO()
        await self.receive(call, Sink(buffer, can_restart=True, progress=progress))
        return buffer.getvalue()

    async def receive(self, call: HttpCall, sink: Sink) -> httpx.Headers:
        seconds = self.policy.bulk_timeout if call.is_slow else self.policy.timeout
        timeout = httpx.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS), pool=None)
        request = call.request(self.address, timeout)
        for retry in itertools.count():
            response = None
            try:
                response = await self._send(request)
                self._has_connected = True
                if response.is_success:
                    length = response.headers.get("Content-Length")
                    sink.begin(int(length) if length and "Content-Encoding" not in response.headers else None)
                    await self.transport.drain(response, sink.write)
                    break
                error, is_retryable = await self._read_error(response), response.status_code in _RETRYABLE_STATUSES
            except httpx.RequestError as cause:
                error = _error_of_connection(self.address, cause, timeout)
                is_retryable = self._is_retryable(error) and not sink.is_spoiled
            pause = _pause_before(retry, response)
            if not is_retryable or retry >= self.policy.retries or pause > _LONGEST_PAUSE:
                raise error
            await self.transport.sleep(pause)
        assert response
        return response.headers

    def parse(self, kind: type[Reply], content: bytes) -> Reply:
        try:
            # A newer server may send more fields.
            return kind.model_validate_json(content, extra="ignore")
        except ValidationError as error:
            raise self.foreign_answer() from error

    def foreign_answer(self) -> TransportError:
        return TransportError(f"The answer from {self.address.url} is not evalstore's. Check the URL.")

    async def _send(self, request: httpx.Request) -> httpx.Response:
        try:
            return await self.transport.send(request)
        except (httpx.ReadError, httpx.WriteError, httpx.RemoteProtocolError):
            # A server that refuses a large body hangs up on it, and the reset can wipe out its answer.
            if int(request.headers.get("Content-Length", 0)) > _LARGE_BODY_BYTES:
                with suppress(httpx.RequestError):
                    return await self.transport.send(_headers_alone(request, seconds=2))
            raise

    async def _read_error(self, response: httpx.Response) -> EvalstoreError:
        body = io.BytesIO()
        await self.transport.drain(response, body.write)
        return _error_of_response(self.address, response, body.getvalue())

    def _is_retryable(self, error: TransportError) -> bool:
        if isinstance(error, Unreachable) and self.address.is_local_stack:
            return self._has_connected  # Otherwise connection.json was left behind by a stack that was killed.
        # After a timeout the server may still be at work, and the caller has waited as long as it wanted to.
        return not isinstance(error, TimedOut)


class Methods:
    """The base of each group of a client's methods."""

    def __init__(self, session: Session) -> None:
        self._session = session


async def poll(
    transport: Transport,
    read: Callable[[], Awaitable[Job]],
    *,
    until: Callable[[Job], bool],
    timeout: float | None,
    progress: Callable[[Job], object] | None,
) -> Job:
    """Read a job's state until `until` holds: often at first, since many jobs end at once, and then more slowly."""
    started, pause = time.monotonic(), _FIRST_POLL_SECONDS
    while True:
        state = await read()
        if progress:
            progress(state)
        if until(state):
            return state
        if timeout is not None and time.monotonic() - started >= timeout:
            kind = type(state).__name__.lower()
            raise TimedOut(f"The {kind} {state.id} is still {state.status} after {timeout:g} s.")
        await transport.sleep(pause)
        pause = min(pause * 1.5, _LONGEST_POLL_SECONDS)


def _share_field_names(items: list[Any]) -> None:
    """pydantic gives each model its own set of the fields that were sent, which is a third of an example's memory.

    The models are frozen, and a copy gets a new set, so those of one page can share theirs.
    """
    for before, item in itertools.pairwise(items):
        if isinstance(item, Model) and item.__pydantic_fields_set__ == before.__pydantic_fields_set__:
            object.__setattr__(item, "__pydantic_fields_set__", before.__pydantic_fields_set__)


def _refuse_a_huge_page(received: int, _: int | None) -> None:
    if received > _MOST_PAGE_BYTES:
        raise TooLarge(f"The page has more than {_MOST_PAGE_BYTES:,} bytes.")


def _headers_alone(request: httpx.Request, seconds: float) -> httpx.Request:
    """A request that announces the same body, and then listens instead of sending it."""
    extensions = {"timeout": httpx.Timeout(seconds).as_dict()}
    return httpx.Request(
        request.method, request.url, headers=request.headers, stream=patches.withheld_body(), extensions=extensions
    )


def _segment(name: str, value: object) -> str:
    if not (text := str(value)):
        raise ValueError(f"{name} is empty")
    # As they are, "." and ".." would be resolved as steps in the path.
    return text.replace(".", "%2E") if text in (".", "..") else quote(text, safe="")


def _query(fields: Mapping[str, Any]) -> str:
    pairs = [
        (name, _text(item))
        for name, value in fields.items()
        for item in (value if _is_list(value) else [value])
        if item is not None
    ]
    return f"?{urlencode(pairs)}" if pairs else ""


def _is_list(value: object) -> TypeGuard[Collection[Any]]:
    return isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)


def _text(value: object) -> str:
    return _json(value) if isinstance(value, bool | Mapping | BaseModel | Iterator) else str(value)


def _json(value: object) -> str:
    # The standard library's encoder refuses NaN, where the quicker ones write null.
    return json.dumps(value, allow_nan=False, ensure_ascii=False, separators=(",", ":"), default=_plain)


def _plain(value: object) -> object:
    if isinstance(value, uuid.UUID):
        return str(value)
    if isinstance(value, BaseModel):
        return {name: item for name, item in value if name in value.model_fields_set}
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # From numpy or pandas.
        return value.tolist()
    if _is_list(value):
        return list(value)
    if isinstance(value, Iterator):
        raise TypeError("an iterator would be empty by the next page or attempt, so pass a list")
    raise TypeError(f"JSON has no form for a {type(value).__name__}")


def _pause_before(retry: int, response: httpx.Response | None) -> float:
    """Seconds to wait before a retry, counted from 0."""
    backoff: float = min(0.25 * 2 ** min(retry, 8), 8) * random.uniform(0.75, 1)
    return max(backoff, retry_after(response.headers) if response else 0)


def _error_of_response(address: Address, response: httpx.Response, content: bytes) -> EvalstoreError:
    status = response.status_code
    try:
        body = exact_json.loads(content)
        if status == 401:
            body["message"] = _about_token(address)
        elif status == 500:
            body["message"] += f" ({body['errorId']})"
        return error_from_json(status, body)
    except (ValueError, KeyError, TypeError):
        answer = f"{address.url} answered {status} {response.reason_phrase}"
    if response.has_redirect_location:
        # Following it would take the token to an address that nobody chose.
        return TransportError(f"{answer}, pointing to {response.headers['Location']}. Give that server's URL.")
    hint = "Try again shortly." if status in _RETRYABLE_STATUSES else "Check that this is evalstore's URL."
    return error_from_json(status, {"code": f"HTTP_{status}", "message": f"{answer}. {hint}"})


def _error_of_connection(address: Address, error: httpx.RequestError, timeout: httpx.Timeout) -> TransportError:
    cause = str(error).rstrip(".") or "no reason was given"
    if isinstance(error, httpx.ConnectTimeout):
        return Unreachable(f"{address.url} accepted no connection within {timeout.connect:g} s.")
    if isinstance(error, httpx.ConnectError | httpx.ProxyError):
        return Unreachable(NOT_RUNNING if address.is_local_stack else f"Cannot connect to {address.url} ({cause}).")
    if isinstance(error, httpx.TimeoutException):
        return TimedOut(f"{address.url} did not answer within {timeout.read:g} s.")
    return TransportError(f"The connection to {address.url} broke before the answer was complete ({cause}).")


def _about_token(address: Address) -> str:
    if address.token:
        return f"{address.url} does not accept the token from {address.token_source}."
    return f"{address.url} needs a token. Set EVALSTORE_TOKEN to one that an admin made with `evalstore tokens add`."
