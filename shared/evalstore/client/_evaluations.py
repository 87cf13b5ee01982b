"""Evaluates a function in this process, and stores each result in an external run as it comes."""

from __future__ import annotations

import asyncio
import hashlib
import sys
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack

import msgspec
import pydantic_core

from evalstore._internal import exact_json
from evalstore.client._address import Address
from evalstore.client._examples import ArtifactMethods
from evalstore.client._options import DatasetRef, EvaluateOptions, Ref
from evalstore.client._runs import RunMethods, open_trials_call
from evalstore.client._session import HttpCall, RetryPolicy, Session, poll
from evalstore.client._transport import AsyncTransport, BlockingTransport, finish
from evalstore.errors import Conflict, EvalstoreError, IdempotencyKeyReused, Invalid
from evalstore.models.artifacts import ArtifactRole
from evalstore.models.base import Model
from evalstore.models.evaluators import FUNCTION
from evalstore.models.examples import Example
from evalstore.models.runs import Gates, Run, RunStatus
from evalstore.models.trials import OpenTrial, Trial

# The evaluators are imported where they are used, since most commands need none of their libraries.
if TYPE_CHECKING:
    from evalstore.evaluation.results import Evaluation
    from evalstore.evaluation.runner import Agent, AnyEvaluator, ResultFields

_BATCH_RESULTS = 1000
_BATCH_BYTES = 4_000_000
_BATCH_SECONDS = 0.25
_HEARTBEAT_SECONDS = 20
_PARSED_AT_ONCE = 16
# Small, so that the agent starts at once.
_FIRST_PAGE = 250
_LAST_BATCH_SECONDS = 10
# With the usual pauses between them, these outlast a server that is down for five minutes.
_RETRIES = 45


class EvaluationMethods(RunMethods, ArtifactMethods):
    async def evaluate(
        self,
        dataset: DatasetRef,
        agent: Agent,
        evaluators: Sequence[AnyEvaluator] | None = None,
        *,
        agent_name: str | None = None,
        baseline: Ref | None = None,
        resume: Ref | None = None,
        run_key: str | None = None,
        shard: tuple[int, int] = (0, 1),
        progress: bool = True,
        summary: bool = True,
        **options: Unpack[EvaluateOptions],
    ) -> Evaluation:
        """Call `agent` with each selected example's task, score its answers, and store them as a run.

        An evaluator is a built-in's name or definition, a function of an example and an output, or a `Judge`.
        `resume` does what an earlier run lacks. Calls with the same `run_key` and arguments fill one run, each with
        its `shard`, which is a number from 0 and how many there are. `summary` prints the scores and worst examples.
        """
        from evalstore.evaluation.functions import name_of
        from evalstore.evaluation.runner import definitions_of

        if not callable(agent):
            raise TypeError("evaluate takes a function. To test a registered agent, use start_run.")
        if isinstance(dataset, Sequence) and not isinstance(dataset, str):
            raise TypeError(
                "Client.evaluate takes a stored dataset's name, with a selection such as split='test'. "
                "For examples in memory, push them first, or use evalstore.evaluate, which stores nothing."
            )
        if not 0 <= shard[0] < shard[1] or (shard[1] > 1 and not (run_key or resume)):
            raise ValueError("shard is a number from 0 and how many there are, and needs a run_key or resume.")
        definitions, own = definitions_of(evaluators or ())
        info = await self.get_dataset(dataset)
        if resume:
            run = await self.get_run(resume)
            if run.dataset_id != info.id or not run.external:
                raise Invalid(f"The run {run.id} is not an evaluation of a function on {info.name!r}.")
            if new := [each.name for each in definitions if each.kind != FUNCTION and each.name not in run.evaluators]:
                raise Invalid(f"The run {run.id} is not scored by {new[0]}. Resume it without that, and rescore it.")
        else:
            fields = {**options, "evaluators": definitions or None, "external": True}
            call = await self._starting(info, name := agent_name or name_of(agent), baseline, fields)
            if run_key:
                key = hashlib.sha256(exact_json.dumps([str(info.id), name, run_key]).encode()).hexdigest()
                call = replace(call, idempotency_key=key)
            try:
                run = await self._session.one(Run, call)
            except IdempotencyKeyReused:
                raise IdempotencyKeyReused(
                    f"The run key {run_key!r} already started a run with other arguments or labels, such as another "
                    "commit. Give every shard the same ones, and each new run a key of its own."
                ) from None
        if (functions := {each.name for each in run.definitions if each.kind == FUNCTION}) != own.keys():
            raise Invalid(f"The run {run.id} is scored by these functions: {', '.join(sorted(functions)) or 'none'}.")

        address, policy = self._session.address, self._session.policy
        patient = Session(address, AsyncTransport(address), replace(policy, retries=max(policy.retries, _RETRIES)))
        try:
            run = await _ExternalRun(patient, run).fill(agent, own, shard, options.get("concurrency"), progress)
        finally:
            await patient.transport.close()
        evaluation = await self._evaluation_of(await self._with_gates(run, options.get("gates")), info.name)
        if summary:
            print(evaluation if run.status.has_ended else f"This shard is done, and others are not. {evaluation.url}")
        return evaluation

    async def get_evaluation(self, run: Ref) -> Evaluation:
        """Any run, with what `evaluate` returns: its gates, its summary, its reports and its trials for pandas."""
        found = await self.get_run(run)
        return await self._evaluation_of(found, (await self.get_dataset(found.dataset_id)).name)

    async def _with_gates(self, run: Run, gates: Gates | None) -> Run:
        """A run that was started earlier has the gates of that call. Others that are given now must not be ignored."""
        if gates and (gates := Gates.model_validate(gates)) not in (run.gates, Gates()) and run.status.is_complete:
            return await self.set_gates(run, gates)
        return run

    async def _evaluation_of(self, run: Run, dataset: str) -> Evaluation:
        from evalstore.evaluation.results import WORST_SHOWN, Evaluation

        worst: list[Trial] = []
        if not run.withheld and any(score.mean is not None and score.mean < 1 for score in run.scores.values()):
            worst = await self.list_trials(run, sort="score", max_score=1 - 1e-9, limit=WORST_SHOWN)
        elif run.failed:
            worst = await self.list_trials(run, status="failed", limit=WORST_SHOWN)
        elif any(score.errors for score in run.scores.values()):
            name = next(name for name, score in run.scores.items() if score.errors)
            worst = await self.list_trials(run, evaluator=name, has_score=False, limit=WORST_SHOWN)
        address = self._session.address
        store = _OnServer(address, self._session.policy, run)
        return Evaluation.of(run, dataset, f"{address.url}/runs/{run.id}", list(worst), store)


@dataclass
class _OnServer:
    """Has connections of its own, because the client may be closed or asynchronous."""

    address: Address
    policy: RetryPolicy
    run: Run

    def __getstate__(self) -> dict[str, Any]:
        """Results are often pickled to a file, which must not hold the token."""
        return vars(self) | {"address": Address(self.address.url)}

    def trials(self) -> Iterator[Trial]:
        pages = self._session().pages(Trial, HttpCall("GET /runs/{run_id}/trials", {"run_id": self.run.id}))

        async def following() -> list[Trial] | None:
            return page.data if (page := await anext(pages, None)) else None

        while (trials := finish(following())) is not None:
            yield from trials

    def apply(self, gates: Gates) -> list[str]:
        return finish(RunMethods(self._session()).set_gates(self.run, gates)).gate_failures

    def _session(self) -> Session:
        return Session(self.address, BlockingTransport(self.address), self.policy)


class _Unparsed(msgspec.Struct):
    data: list[msgspec.Raw]


class _Parsed(Model):
    data: list[OpenTrial]


class _ExternalRun:
    """Sends results in batches: at once when one is full, and otherwise a moment after its first result."""

    def __init__(self, session: Session, run: Run) -> None:
        self._session, self._client, self._run = session, EvaluationMethods(session), run
        self._unsent: list[bytes] = []
        self._unsent_bytes = 0
        self._has_any, self._is_full, self._has_room = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._is_done = False

    async def fill(
        self, agent: Agent, own: Any, shard: tuple[int, int], concurrency: int | None, progress: bool
    ) -> Run:
        from evalstore.evaluation.progress import progress_bar
        from evalstore.evaluation.runner import Runner, together

        if self._run.status is not RunStatus.RUNNING:
            await self._reopen()
        if (run := self._run).status.has_ended:
            return run
        runner = Runner(agent, run.definitions, own, self._read_file, run.timeout)
        done = run.succeeded + run.failed - run.unmeasured

        async def execute() -> None:
            with progress_bar(-(-run.total // shard[1]), done // shard[1], is_wanted=progress) as advance:

                async def report(_: OpenTrial, result: ResultFields) -> None:
                    advance()
                    await self._add(result)

                async with aclosing(self._open_trials(shard)) as batches:
                    await runner.run(batches, report, concurrency or run.concurrency)
            self._is_done = True
            self._has_any.set()
            self._is_full.set()

        try:
            await together(execute(), self._send_until_done())
        except BaseException as error:
            await self._save_what_is_left(error)
            raise
        if shard[1] > 1 and (run := await self._client.get_run(run)).succeeded + run.failed < run.total:
            return run
        return await self._once_ended(await self._client.finish_run(run))

    async def _open_trials(self, shard: tuple[int, int]) -> AsyncGenerator[list[OpenTrial], None]:
        """Trials are parsed a few at a time. A whole page of them would live long enough to keep Python's GC busy."""

        async def page(after: OpenTrial | None, **options: int) -> list[msgspec.Raw]:
            content = await self._session.content(open_trials_call(self._run, after, shard, **options))
            try:
                return msgspec.json.decode(content, type=_Unparsed).data
            except msgspec.DecodeError as error:
                raise self._session.foreign_answer() from error

        def parsed(trials: list[msgspec.Raw]) -> list[OpenTrial]:
            return self._session.parse(_Parsed, b'{"data":[%b]}' % b",".join(trials)).data

        following = asyncio.create_task(page(None, limit=_FIRST_PAGE))
        try:
            while trials := await following:
                following = asyncio.create_task(page(*parsed(trials[-1:])))
                for start in range(0, len(trials), _PARSED_AT_ONCE):
                    yield parsed(trials[start : start + _PARSED_AT_ONCE])
        finally:
            following.cancel()
            await asyncio.gather(following, return_exceptions=True)

    async def _read_file(self, example: Example, role: ArtifactRole) -> bytes:
        return await self._client.read_artifact(example, role=role)

    async def _add(self, result: ResultFields) -> None:
        self._unsent.append(encoded := pydantic_core.to_json(result))
        self._unsent_bytes += len(encoded)
        self._has_any.set()
        if len(self._unsent) >= _BATCH_RESULTS or self._unsent_bytes >= _BATCH_BYTES:
            self._is_full.set()
        # The agent waits for a slow server, so that results do not pile up in memory.
        while len(self._unsent) >= 3 * _BATCH_RESULTS or self._unsent_bytes >= 3 * _BATCH_BYTES:
            self._has_room.clear()
            await self._has_room.wait()

    async def _send_until_done(self) -> None:
        while self._unsent or not self._is_done:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_any.wait(), _HEARTBEAT_SECONDS)
                await asyncio.wait_for(self._is_full.wait(), _BATCH_SECONDS)
            if self._unsent or not self._is_done:
                await self._send_batch()

    async def _send_batch(self) -> None:
        """Results leave `_unsent` only once they are acknowledged. An empty batch shows that the run is alive."""
        batch, size = [], 0
        for encoded in self._unsent[: 2 * _BATCH_RESULTS]:
            batch.append(encoded)
            if (size := size + len(encoded)) >= _BATCH_BYTES:
                break
        body = b'{"trials":[%b]}' % b",".join(batch)
        try:
            await self._post(body)
        except Conflict:
            # It was taken for abandoned while this process slept, or another shard has finished it.
            if (run := await self._client.get_run(self._run)).status is RunStatus.CANCELLED:
                raise Conflict(f"The run {run.id} was cancelled.") from None
            self._run = run
            await self._reopen()
            if not self._run.status.has_ended:
                await self._post(body)
        except Invalid as error:
            # Only a purge takes an example out of a run's selection.
            purged = [int(p.field.split(".")[1]) for p in error.problems if p.field and p.field.endswith(".exampleId")]
            if not purged:
                raise
            self._unsent_bytes -= len(self._unsent.pop(purged[0]))
            return
        del self._unsent[: len(batch)]
        self._unsent_bytes -= size
        self._has_room.set()
        if not self._unsent and not self._is_done:
            self._has_any.clear()
        if len(self._unsent) < _BATCH_RESULTS and self._unsent_bytes < _BATCH_BYTES and not self._is_done:
            self._is_full.clear()

    async def _post(self, body: bytes) -> None:
        await self._session.one(Run, HttpCall("POST /runs/{run_id}/trials", {"run_id": self._run.id}, json=body))

    async def _reopen(self) -> None:
        """A run that lacks nothing stays ended."""
        try:
            self._run = await self._client.retry_run(self._run)
        except Conflict:  # The workers are still scoring it.
            self._run = await self._client.retry_run(await self._once_ended(self._run))

    async def _once_ended(self, run: Run) -> Run:
        if run.status.has_ended:
            return run
        read = partial(self._client.get_run, run)
        return await poll(
            self._session.transport, read, until=lambda run: run.status.has_ended, timeout=None, progress=None
        )

    async def _save_what_is_left(self, error: BaseException) -> None:
        with suppress(EvalstoreError, TimeoutError):
            async with asyncio.timeout(0 if isinstance(error, EvalstoreError) else _LAST_BATCH_SECONDS):
                while self._unsent:
                    await self._send_batch()
        how = f'Go on with resume="{self._run.id}", or with --resume in a shell.'
        print(f"The run is not finished, and its results are kept. {how}", file=sys.stderr)
