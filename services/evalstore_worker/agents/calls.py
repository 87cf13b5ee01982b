"""What a call to an agent is in every protocol: its question, its errors, its retries and its cancellation."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Protocol, TypeVar

from evalstore.models.agents import Agent, Usage
from evalstore.models.examples import Tool, ToolCall
from evalstore_runtime.messages.artifacts import StagedCopy
from evalstore_runtime.observability.logs import describe
from evalstore_worker.agents import keys

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_REPLY_BYTES = 32_000_000

_QUOTE_LENGTH = 300
_CANCEL_SECONDS = 3

# With these pauses, five attempts take two to three seconds.
_ATTEMPTS = 5
_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 10
# For a busy agent that names no time. The API gives up after ten pauses, which with this outlast a limit per minute.
_DEFERRAL_SECONDS = 4


@dataclass(frozen=True, slots=True)
class QuestionFile:
    name: str
    media_type: str
    content: bytes | StagedCopy


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    tool_calls: Sequence[ToolCall] = ()
    context_id: str = ""
    """In A2A, what names the conversation."""
    waiting_task_id: str = ""
    """In A2A, the task that asked for more input, and that the next turn continues."""
    reasoning: str = ""
    usage: Usage | None = None
    cut_off: bool = False
    refused: bool = False


@dataclass(frozen=True, slots=True)
class Question:
    text: str
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """For an agent that is a program. The text says the same, since not every protocol carries this."""
    reply_schema: Mapping[str, Any] | None = None
    """A JSON Schema to hold the reply to, where the protocol can."""
    chat: Sequence[Mapping[str, Any]] = ()
    """The messages that the text spells out as JSON, for a protocol that has messages of its own."""
    appendix: str = ""
    """Follows the text. It is a part of its own where the protocol has parts."""
    file: QuestionFile | None = None
    result_only: bool = False
    """Leave a task's closing status, such as "Done", out of the reply if the task has a result."""
    may_block: bool = False
    """The question is one of many alike, so an agent that has been quick with the others need not be polled."""
    tools: Sequence[Tool] = ()
    earlier: Sequence[tuple["Question", Reply]] = ()
    """The turns of the conversation that this question continues."""
    has_follow_up: bool = False
    """Another turn comes after this one, so a task that asks for more input is left open."""
    is_scored: bool = False
    """A refusal or a question back is then an answer and no error, and reasoning in tags is taken out of the text."""
    may_defer: bool = False
    """The caller can send it again later, so a busy agent raises Throttled instead of being waited for."""


class Caller(Protocol):
    """What every protocol offers: one turn of a conversation."""

    async def ask(self, agent: Agent, question: Question, deadline: float) -> Reply:
        """Raises AgentError. `deadline`, on the event loop's clock, is when retrying becomes pointless.

        Cancelling the call cancels the agent's work, as far as the protocol allows.
        """


class Fault(Enum):
    """Where the cause of an error lies."""

    AGENT = auto()
    """The agent had the question and failed at it. Only this says anything of how good the agent is."""
    SETUP = auto()
    """In the registration, the account or the worker's settings. Waiting will not mend it."""
    OTHER = auto()
    """With the provider, the network, or this one request."""


class AgentError(Exception):
    """A call to an agent failed. Users read the message, so it never holds a key."""

    fault = Fault.OTHER

    def __init__(
        self, agent: Agent, cause: str, advice: str, *, final: bool = False, fault: Fault | None = None
    ) -> None:
        super().__init__(f"The agent {agent.name!r} {cause}. {advice}")
        self.cause = cause
        self.final = final
        """True if asking again would fail in the same way."""
        self.fault = fault or self.fault


class Unreachable(AgentError):
    """The question did not get through."""

    fault = Fault.SETUP


class NotSetUp(Unreachable):
    """The worker lacks what it needs to call the agent, which is no fault of the agent's."""


class Undeliverable(AgentError):
    """The agent's protocol cannot carry the question."""


class BadReply(AgentError):
    """The agent took the question, and gave no usable answer."""

    fault = Fault.AGENT


class OutOfTime(AgentError):
    """The deadline came first."""

    fault = Fault.AGENT


class Throttled(OutOfTime):
    """The agent said that it is busy, and was not waited for any longer."""

    fault = Fault.OTHER
    retry_after: float = 0


def check_reply_size(agent: Agent, size: int) -> None:
    if size > MAX_REPLY_BYTES:
        cause = f"sent a reply of more than {MAX_REPLY_BYTES:,} bytes"
        raise BadReply(agent, cause, "Have it write less at a time.")


def quote(agent: Agent, said: str) -> str:
    """The start of what an agent said, on one line and without its key, to append to a cause."""
    said = keys.hidden_in_error(agent, said)
    start = "".join(char if char.isprintable() else " " for char in said[:_QUOTE_LENGTH])
    line = " ".join(start.split()) + ("…" if len(said) > _QUOTE_LENGTH else "")
    return f" ({line})" if line else ""


class Transient(Exception):
    """A fault that may pass, so the call is tried again. `error` is raised when no attempt is left."""

    def __init__(self, error: AgentError, *, retry_after: float = 0, busy: bool = False) -> None:
        self.error = error
        self.retry_after = retry_after
        self.busy = busy


@dataclass
class Delays:
    """The time that calls have lost through no fault of the agent's, and the latest cause."""

    seconds: float = 0
    cause: AgentError | None = None


_DELAYS = ContextVar[Delays]("delays")


@contextmanager
def counting_delays() -> Iterator[Delays]:
    """Counts for all calls in the block. A deadline cancels a call, so the call cannot return this itself."""
    token = _DELAYS.set(delays := Delays())
    try:
        yield delays
    finally:
        _DELAYS.reset(token)


def note_delay(cause: AgentError, seconds: float) -> None:
    if cause.fault is not Fault.AGENT and (delays := _DELAYS.get(None)):
        delays.seconds, delays.cause = delays.seconds + seconds, cause


async def with_retries(
    agent: Agent, attempt: Callable[[], Awaitable[T]], deadline: float, *, may_defer: bool = False
) -> T:
    """A broken agent gets only a few attempts, and a busy one is waited for until the deadline.

    If the caller may defer, a busy agent is left to it: at once if it names a time, or else after a few attempts.
    """
    attempts = 0
    while True:
        began = time.monotonic()
        try:
            return await attempt()
        except Transient as caught:
            fault = caught
        backoff = min(_FIRST_PAUSE * 2.0 ** min(attempts, 10), _LONGEST_PAUSE)
        pause = fault.retry_after + backoff * random.uniform(0.6, 1)
        attempts += 1
        error = _error_of(agent, fault)
        gives_up = (may_defer or not fault.busy) and (attempts >= _ATTEMPTS or (fault.busy and fault.retry_after > 0))
        if gives_up or asyncio.get_running_loop().time() + pause >= deadline:
            raise error
        note_delay(error, time.monotonic() + pause - began)
        await asyncio.sleep(pause)


def _error_of(agent: Agent, fault: Transient) -> AgentError:
    if not fault.busy:
        return fault.error
    cause = f"{fault.error.cause}, and there was no time left to wait for it"
    throttled = Throttled(agent, cause, "Try again when it is less busy.", final=True)
    throttled.retry_after = fault.retry_after or _DEFERRAL_SECONDS
    return throttled


class Cancellations:
    """Tells agents to stop in the background, so that the caller that gave up on them is not held up."""

    def __init__(self) -> None:
        self._in_progress: set[asyncio.Task[None]] = set()

    def send(self, agent: Agent, cancelling: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(_try_briefly(agent, cancelling))
        self._in_progress.add(task)
        task.add_done_callback(self._in_progress.discard)

    async def finish(self) -> None:
        await asyncio.gather(*self._in_progress)


async def _try_briefly(agent: Agent, cancelling: Coroutine[Any, Any, None]) -> None:
    try:
        async with asyncio.timeout(_CANCEL_SECONDS):
            await cancelling
    except Exception as error:
        log.info("task not cancelled", extra={"agent": agent.name, "error": describe(error)})
