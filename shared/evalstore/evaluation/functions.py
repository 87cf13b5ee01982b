"""Calls a user's agent or scorer, sync or async, with a timeout, and checks what it returns."""

import asyncio
import contextvars
import inspect
import numbers
import queue
import threading
import time
import traceback
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, TypeAdapter

from evalstore._internal import exact_json
from evalstore.evaluation.judging import Score
from evalstore.evaluation.output import Output, joined, split_reasoning, storable
from evalstore.models.agents import Usage
from evalstore.models.examples import ToolCall

_OWN_CODE = str(Path(__file__).parent)
_PATIENCE_SECONDS = 0.002
_FRAMES_KEPT = 5
_LONGEST_TRACEBACK = 4_000
_DEEPEST_ARGUMENTS = 32

_CALLS = TypeAdapter(list[ToolCall])


class NotMeasured(Exception):
    """Raise this from an agent for a fault that is not the agent's own, such as an outage. The trial gets no score."""


class Overran(Exception):
    """The function did not return in time. A TimeoutError could be one that the function raised itself."""


@dataclass(frozen=True)
class Judge:
    """A judge in your own process. `ask` takes a prompt and returns a model's reply, sync or async."""

    ask: Callable[[str], Any]
    rubric: str | None = None
    """By default, the shipped rubric of the judge's name, if there is one."""
    name: str = "llm_judge"


class Caller:
    """Runs sync functions in threads, so that they overlap and cannot hold up the event loop.

    A thread cannot be stopped, so one that overruns is left behind. They are daemons, unlike those of a
    ThreadPoolExecutor, which the program would wait for when it exits.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._jobs = deque[tuple[Callable[[], Any], asyncio.Future[Any]]]()
        self._done = deque[tuple[asyncio.Future[Any], Any, BaseException | None]]()
        self._wakeups = queue.SimpleQueue[bool]()
        self._idle = threading.Semaphore(0)
        self._threads = 0
        self._is_dispatching = self._is_collecting = False
        self._checks_due = 0
        self._deadlines: dict[asyncio.Task[Any], float] = {}
        self._timer: asyncio.TimerHandle = self._cancel_overdue()

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """An async function with the same arguments, which raises Overran at the timeout."""
        is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)

        async def call(*arguments: Any) -> Any:
            task = asyncio.current_task(self._loop)
            assert task
            self._deadlines[task] = time.monotonic() + self._timeout
            try:
                if is_async:
                    return await function(*arguments)
                result = await self._in_thread(function, arguments)
                return await result if isinstance(result, Awaitable) else result
            except asyncio.CancelledError:
                if task not in self._deadlines and task.cancelling() == 1:
                    raise Overran(f"{name_of(function)} did not return within {self._timeout:g} s.") from None
                if not task.cancelling():
                    raise RuntimeError("Something that the function waited for was cancelled.") from None
                raise
            finally:
                if self._deadlines.pop(task, None) is None:
                    task.uncancel()

        return call

    def close(self) -> None:
        self._timer.cancel()
        self._jobs.clear()
        for _ in range(self._threads):
            self._wakeups.put(False)

    def _cancel_overdue(self) -> asyncio.TimerHandle:
        """One timer serves all calls, since a timer for each would cost more than a quick function does."""
        now = time.monotonic()
        for task in [task for task, deadline in self._deadlines.items() if deadline <= now]:
            del self._deadlines[task]
            task.cancel()
        self._timer = self._loop.call_later(min(self._timeout / 20, 0.25), self._cancel_overdue)
        return self._timer

    def _in_thread(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> asyncio.Future[Any]:
        context, future = contextvars.copy_context(), self._loop.create_future()
        if not self._is_dispatching:
            self._is_dispatching = True
            self._loop.call_soon(self._dispatch)
        self._jobs.append((partial(context.run, function, *arguments), future))
        return future

    def _dispatch(self) -> None:
        """Waking a thread costs more than a quick function does, so one thread takes all calls until it is held up."""
        self._is_dispatching = False
        self._checks_due += 1
        self._loop.call_later(_PATIENCE_SECONDS, self._check, self._jobs.copy())
        self._wake(1)

    def _check(self, dispatched: Iterable[object]) -> None:
        """Take the results that are ready, and give a thread to each call that still waits for one."""
        self._checks_due -= 1
        self._collect()
        self._wake(len(set(self._jobs.copy()).intersection(dispatched)))

    def _wake(self, threads: int) -> None:
        for _ in range(threads):
            if not self._idle.acquire(blocking=False):
                self._threads += 1
                threading.Thread(target=self._work, name="evalstore", daemon=True).start()
            self._wakeups.put(True)

    def _work(self) -> None:
        while self._wakeups.get():
            with suppress(IndexError):
                while True:
                    self._call(*self._jobs.popleft())
            self._idle.release()

    def _call(self, call: Callable[[], Any], future: asyncio.Future[Any]) -> None:
        try:
            self._done.append((future, call(), None))
        except (SystemExit, StopIteration) as error:  # A future cannot carry these.
            self._done.append((future, None, RuntimeError(f"The function raised {error!r}.")))
        except BaseException as error:
            self._done.append((future, None, error))
        # Results share one wakeup of the loop. It comes after the last call, or else with the check that is due.
        if not (self._is_collecting or (self._jobs and self._checks_due)):
            self._is_collecting = True
            with suppress(RuntimeError):  # The loop has closed, and nobody waits for this result any more.
                self._loop.call_soon_threadsafe(self._collect)

    def _collect(self) -> None:
        self._is_collecting = False
        while self._done:
            future, result, error = self._done.popleft()
            if not future.done():
                future.set_exception(error) if error else future.set_result(result)


def name_of(function: Callable[..., Any]) -> str:
    named = getattr(function, "func", function)
    return str(getattr(named, "__name__", type(named).__name__)).strip("<>")


def short_traceback(error: BaseException) -> str:
    """The error, and then the last few frames of the user's own code."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_OWN_CODE)]
    said = "".join(traceback.format_exception_only(error)).strip()[: _LONGEST_TRACEBACK // 2]
    return storable(
        "\n".join([said, "".join(traceback.format_list(frames[-_FRAMES_KEPT:]))])[:_LONGEST_TRACEBACK]
    ).strip()


def as_output(returned: object) -> Output:
    """Raises TypeError or ValueError for what cannot be an answer."""
    if not isinstance(returned, Output):
        text, reasoning = split_reasoning(_as_text(returned))
        return Output(storable(text), reasoning=reasoning)
    text, reasoning = split_reasoning(_as_text(returned.text or ""))
    calls = _CALLS.validate_python(list(returned.tool_calls or ()))
    for call in calls:
        exact_json.check_storable(exact_json.loads(call.model_dump_json()), _DEEPEST_ARGUMENTS)
    usage = None if returned.usage is None else Usage.model_validate(returned.usage, from_attributes=True)
    reasoning = joined(returned.reasoning or "", reasoning)
    return replace(returned, text=storable(text), tool_calls=calls, usage=usage, reasoning=reasoning)


def as_score(returned: Any) -> Score | None:
    """Raises ValueError for what is not a score."""
    value, reason = returned if isinstance(returned, Score) else (returned, None)
    if value is None:
        return None
    if type(value) is bool:
        return Score(float(value), reason and str(reason))
    number = value.item() if hasattr(value, "item") and getattr(value, "shape", None) == () else value  # From numpy.
    if not isinstance(number, numbers.Real) or not 0 <= float(number) <= 1:
        raise ValueError(f"returned {returned!r:.100}, and a score is a number from 0 to 1, a bool, a Score or None")
    return Score(float(number), reason and str(reason))


def _as_text(returned: object) -> str:
    if isinstance(returned, str):
        return returned
    if isinstance(returned, BaseModel):
        return returned.model_dump_json()
    if isinstance(returned, dict | list | int | float):
        return exact_json.dumps(returned)
    raise TypeError(f"An agent returns text, JSON data or an Output, and this one returned {type(returned).__name__}.")
