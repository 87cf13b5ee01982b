"""Executes trials in the caller's own process. Where they come from and where results go is the caller's to say."""

import asyncio
import contextvars
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, TypeVar
from uuid import UUID

from evalstore._internal.text_files import as_text, decode
from evalstore.errors import EvalstoreError
from evalstore.evaluation import judging
from evalstore.evaluation.functions import (
    Caller,
    Judge,
    NotMeasured,
    Overran,
    as_output,
    as_score,
    name_of,
    short_traceback,
)
from evalstore.evaluation.judging import Material, Score
from evalstore.evaluation.output import Output, answer_fields, as_messages, outputs_of, storable
from evalstore.evaluation.scoring import Check, Conversation, References, Result, Scores, mean, references_of
from evalstore.evaluation.task import Task, TaskFile, task_of
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.evaluators import FUNCTION, JUDGE, RUBRICS, Evaluator, evaluator_of
from evalstore.models.examples import Example
from evalstore.models.generations import JobError
from evalstore.models.trials import OpenTrial

T = TypeVar("T")

Agent = Callable[[Task], Any]
"""Sync or async. It returns text or an Output."""
Scorer = Callable[[Example, Output], Any]
"""Sync or async. It returns a number from 0 to 1, a bool, a Score, or None to skip the example."""
AnyEvaluator = str | Evaluator | Mapping[str, Any] | Scorer | Judge
ReadFile = Callable[[Example, ArtifactRole], Awaitable[bytes]]
ResultFields = dict[str, Any]
"""The fields of a TrialResult. The server validates them, and doing so here too would add a tenth to a quick trial."""

_NO_REFERENCES = References(())
NO_ID = UUID(int=0)
"""Stands for the id of an example that is not stored."""


def definitions_of(evaluators: Iterable[AnyEvaluator]) -> tuple[list[Evaluator], dict[str, Scorer | Judge]]:
    """The evaluators as a run records them, and by name those that only this process can call."""
    if isinstance(evaluators, str) or callable(evaluators):
        raise TypeError("evaluators is a list, such as ['number', is_short].")
    definitions, own = [], dict[str, Scorer | Judge]()
    for each in evaluators:
        if isinstance(each, Judge) or callable(each):
            name = each.name if isinstance(each, Judge) else name_of(each)
            if own.setdefault(name, each) is not each:
                raise ValueError(f"Two scorers are named {name}. Give each function a name of its own.")
            each = {"name": name, "kind": FUNCTION}
        definitions.append(evaluator_of(each))
    return definitions, own


class Runner:
    """Create it inside the event loop. An evaluator that names a registered judge is left to the server."""

    def __init__(
        self,
        agent: Agent,
        definitions: Sequence[Evaluator],
        own: Mapping[str, Scorer | Judge],
        read_file: ReadFile,
        timeout: float,
    ) -> None:
        self._caller = Caller(timeout)
        self._agent, self._read_file = self._caller.wrap(agent), read_file
        self._scorers = {name: self._caller.wrap(each) for name, each in own.items() if not isinstance(each, Judge)}
        judges = {name: each for name, each in own.items() if isinstance(each, Judge)}
        self._judges = {name: self._caller.wrap(judge.ask) for name, judge in judges.items()}
        self._built_in = [
            each.model_copy(update={"judge_agent": next(iter(judges), None)}) if each.may_ask_judge else each
            for each in definitions
            if each.kind != FUNCTION and not each.judge_agent
        ] + [
            Evaluator(name=name, kind=JUDGE, judge_agent=name, rubric=judge.rubric or RUBRICS.get(name))
            for name, judge in judges.items()
        ]

    async def run(
        self,
        batches: AsyncIterator[Sequence[OpenTrial]],
        report: Callable[[OpenTrial, ResultFields], Awaitable[None]],
        concurrency: int,
    ) -> None:
        """The next batch is fetched while this one is executed."""
        waiting = asyncio.Queue[OpenTrial | None]()
        is_running_low = asyncio.Event()

        async def fetch() -> None:
            async for batch in batches:
                for trial in batch:
                    waiting.put_nowait(trial)
                while waiting.qsize() > max(len(batch), concurrency):
                    is_running_low.clear()
                    await is_running_low.wait()
            for _ in range(concurrency):
                waiting.put_nowait(None)

        async def work() -> None:
            while trial := await waiting.get():
                is_running_low.set()
                await report(trial, await self._execute(trial))
                # An agent that never waits would otherwise keep results from being sent.
                if not self._scorers:
                    await asyncio.sleep(0)

        with closing(self._caller):
            await together(fetch(), *(work() for _ in range(concurrency)))

    async def _execute(self, trial: OpenTrial) -> ResultFields:
        example, stored = trial.example, trial.stored
        row, fields = example.to_row(), {"example_id": example.id or NO_ID, "repeat": trial.repeat}
        task, references = task_of(row), references_of(row) if self._built_in else _NO_REFERENCES
        try:
            if artifact := example.input_artifact:
                content = await self._read_file(example, ArtifactRole.INPUT)
                task = replace(task, file=TaskFile(artifact.filename, artifact.mime_type, content))
            if example.expected_artifact and (self._judges or not example.expected_response):
                references = replace(
                    references, file_text=decode(await self._read_file(example, ArtifactRole.EXPECTED))
                )
        except (EvalstoreError, OSError) as error:
            cause = JobError(code=getattr(error, "code", "FILE_UNREADABLE"), message=str(error))
            return fields | {"error": cause, "measured": False}

        outputs, answer = (outputs_of(stored), {}) if stored else await self._ask(task)
        if not answer.get("measured", True):
            return fields | answer
        known = stored.scores if stored else ()
        evaluators = [each for each in self._built_in if each.name not in known] if known else self._built_in

        async def ask_judge(evaluator: Evaluator, material: Material, rubric: str | None) -> Score | JobError:
            return await self._ask_judge(evaluator, material, rubric, task.file)

        scores = Scores()
        if evaluators:
            scores = await Conversation(task, references, outputs).score(evaluators, _run_checks, ask_judge)
        for name, scorer in self._scorers.items():
            if name not in known:
                scores.add(name, *await _score_turns(name, scorer, example, outputs))
        return fields | answer | scores.fields()

    async def _ask(self, task: Task) -> tuple[list[Output], dict[str, Any]]:
        """The answers, and the fields of the result. The conversation ends at the first turn that fails."""
        outputs: list[Output] = []
        started, failure = time.perf_counter(), {}
        # The agent must not see a follow-up before its turn.
        turn = replace(task, follow_ups=[]) if task.follow_ups else task
        try:
            outputs.append(as_output(await self._agent(turn)))
            for prompt in task.follow_ups:
                answer = as_messages(outputs[-1].text, outputs[-1].tool_calls, len(outputs) - 1)
                turn = replace(turn, prompt=prompt, earlier=[*turn.messages, *answer])
                outputs.append(as_output(await self._agent(turn)))
        except Overran as error:
            failure = {"error": JobError(code="AGENT_TIMEOUT", message=str(error))}
        except NotMeasured as error:
            cause = JobError(code="NOT_MEASURED", message=short_traceback(error))
            return outputs, answer_fields(outputs) | {"error": cause, "measured": False}
        except Exception as error:
            failure = {"error": JobError(code="AGENT_FAILED", message=short_traceback(error))}
        latency_ms = round((time.perf_counter() - started) * 1000, 1)
        return outputs, answer_fields(outputs) | failure | {"latency_ms": latency_ms}

    async def _ask_judge(
        self, evaluator: Evaluator, material: Material, rubric: str | None, file: TaskFile | None
    ) -> Score | JobError:
        if file:
            material = judging.with_input_file(material, file.filename, file.mime_type, as_text(file.content))
        try:
            reply = as_output(
                await self._judges[evaluator.judge_agent or ""](judging.prompt_for_judge(material, rubric))
            )
        except Overran as error:
            return JobError(code="JUDGE_TIMEOUT", message=str(error))
        except Exception as error:
            return JobError(code="JUDGE_UNREACHABLE", message=short_traceback(error))
        if (verdict := judging.read_verdict(reply.text, material["response"])) is None:
            cause = f"The judge gave no single score from 0 to 1 ({reply.text[:300]!r}). {judging.ADVICE}"
            return JobError(code="JUDGE_INVALID_RESPONSE", message=cause)
        return verdict


async def _run_checks(checks: Sequence[Check]) -> list[Result]:
    return [check.result() for check in checks]


async def _score_turns(
    name: str, scorer: Callable[..., Any], example: Example, outputs: Sequence[Output]
) -> tuple[Result, str | None]:
    """The mean over the turns, and the reasons. A turn that the agent failed scores zero."""
    values: list[float | None] = [0.0] * (1 + len(example.follow_ups) - len(outputs))
    reasons = []
    for turn, output in enumerate(outputs):
        try:
            returned = await scorer(_of_turn(example, turn), output)
        except Overran as error:
            return JobError(code="EVALUATOR_TIMEOUT", message=str(error)), None
        except Exception as error:
            return JobError(code="EVALUATOR_FAILED", message=short_traceback(error)), None
        try:
            score = as_score(returned)
        except ValueError as error:
            return JobError(code="EVALUATOR_INVALID_SCORE", message=storable(f"{name} {error}.")), None
        values.append(score.value if score else None)
        if score and score.reason:
            reasons.append(f"Turn {turn + 1}: {score.reason}" if example.follow_ups else score.reason)
    return mean(values), "\n".join(reasons)


def _of_turn(example: Example, turn: int) -> Example:
    """For a follow-up, the example with that turn's prompt and references."""
    if turn == 0:
        return example
    return example.model_copy(update={"accepted_responses": [], **vars(example.follow_ups[turn - 1])})


async def together(*steps: Coroutine[Any, Any, None]) -> None:
    """As a TaskGroup, but the first error is raised as it is, and not inside a group."""
    try:
        async with asyncio.TaskGroup() as group:
            for step in steps:
                group.create_task(step)
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from None


def run_blocking(steps: Coroutine[Any, Any, T]) -> T:
    """Run on an event loop in a thread of its own, since the caller's may already have one, as in Jupyter.

    Ctrl-C cancels the work and waits for it to tidy up. A second Ctrl-C does not wait.
    """
    outcome, started = Future[T](), Future[asyncio.Task[Any]]()

    async def main() -> None:
        started.set_result(task := asyncio.ensure_future(steps))
        try:
            outcome.set_result(await task)
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(asyncio.run, main()), daemon=True)
    thread.start()
    try:
        return outcome.result()
    except KeyboardInterrupt:
        if not outcome.done():
            with suppress(RuntimeError):  # It has just ended by itself.
                started.result().get_loop().call_soon_threadsafe(started.result().cancel)
            outcome.exception()
        raise
