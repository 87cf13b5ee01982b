import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, Unpack

from evalstore.client._datasets import DatasetMethods
from evalstore.client._errors import RunFailed
from evalstore.client._labels import source_labels
from evalstore.client._options import (
    DatasetRef,
    EvaluatorRef,
    ExampleRef,
    Ref,
    RunOptions,
    SelectionOptions,
    TrialOptions,
    VersionName,
    id_of,
)
from evalstore.client._session import HttpCall, Listing, poll
from evalstore.client._transfers import Progress, Writable, receiving
from evalstore.errors import Invalid
from evalstore.models.results import ChangeInScores, ExampleDiff, RunError, RunGroup, Trend
from evalstore.models.runs import Comparison, Gates, Run, RunStatus
from evalstore.models.trials import OpenTrial, Trial, TrialResult


class RunMethods(DatasetMethods):
    async def start_run(
        self, dataset: DatasetRef, agent: str, *, baseline: Ref | None = None, **options: Unpack[RunOptions]
    ) -> Run:
        """Start sending each selected example to a registered agent, and scoring its responses.

        The labels `branch` and `commit` come from CI's variables or from git, unless they are given.
        """
        return await self._session.one(Run, await self._starting(dataset, agent, baseline, options))

    async def _starting(
        self, dataset: DatasetRef, agent: str, baseline: Ref | None, options: Mapping[str, Any]
    ) -> HttpCall:
        fields = {**options, "labels": {**source_labels(), **options.get("labels", {})}}
        compared = None if baseline is None else id_of(baseline)
        return await self._about(dataset, "POST /runs", True, target_agent=agent, baseline=compared, **fields)

    async def rerun(
        self, run: Ref, *, version: VersionName | None = None, labels: Mapping[str, str] | None = None
    ) -> Run:
        """Start a new run like this one, by default on the latest version. It keeps the labels, but for `commit`."""
        return await self._session.one(
            Run, _call("POST /runs/{run_id}/rerun", run, True, version=version, labels=labels or {})
        )

    async def list_runs(
        self,
        dataset: DatasetRef | None = None,
        *,
        agent: str | None = None,
        has_alert: bool | None = None,
        status: RunStatus | str | None = None,
        branch: str | None = None,
        limit: int | None = None,
    ) -> Listing[Run]:
        """Runs, latest first. `has_alert` selects by open alerts."""
        dataset_id = None if dataset is None else await self._dataset_id(dataset)
        fields = {"target_agent": agent, "has_alert": has_alert, "status": status, "branch": branch}
        return await self._session.listing(Run, HttpCall("GET /runs", {"dataset_id": dataset_id, **fields}), limit)

    async def list_trends(
        self, dataset: DatasetRef | None = None, *, agent: str | None = None, limit: int | None = None
    ) -> Listing[Trend]:
        """The scores over time of each series that has completed two or more runs."""
        dataset_id = None if dataset is None else await self._dataset_id(dataset)
        call = HttpCall("GET /trends", {"dataset_id": dataset_id, "target_agent": agent})
        return await self._session.listing(Trend, call, limit)

    async def get_run(self, run: Ref) -> Run:
        """A run's progress and scores."""
        return await self._session.one(Run, _call("GET /runs/{run_id}", run))

    async def wait_for_run(
        self, run: Ref, *, timeout: float | None = None, progress: Callable[[Run], object] | None = None
    ) -> Run:
        """Wait until the run has ended, and raise `RunFailed` if it failed. Giving up leaves it running."""
        read = partial(self.get_run, run)
        state = await poll(
            self._session.transport,
            read,
            until=lambda state: state.status.has_ended,
            timeout=timeout,
            progress=progress,
        )
        if state.status is RunStatus.FAILED:
            raise RunFailed.of(state)
        return state

    async def retry_run(self, run: Ref) -> Run:
        """Start running again only what was not measured. A trial that lacks only a score is only scored."""
        return await self._session.one(Run, _call("POST /runs/{run_id}/retry", run, True))

    async def rescore_run(
        self, run: Ref, evaluators: Sequence[EvaluatorRef], *, judge_agent: str | None = None, rubric: str | None = None
    ) -> Run:
        """Start scoring a completed run's stored responses with further evaluators. Its agent is not called."""
        fields = {"evaluators": evaluators, "judge_agent": judge_agent, "rubric": rubric}
        return await self._session.one(Run, _call("POST /runs/{run_id}/rescore", run, True, **fields))

    async def cancel_run(self, run: Ref) -> Run:
        """Stop a run, and keep the trials that have ended. One that has already ended stays as it is."""
        return await self._session.one(Run, _call("POST /runs/{run_id}/cancel", run))

    async def list_open_trials(
        self, run: Ref, *, after: OpenTrial | None = None, shard: tuple[int, int] = (0, 1)
    ) -> list[OpenTrial]:
        """The next trials that an external run lacks. `shard` is a number from 0, and how many shards there are."""
        return await self._session.one(list[OpenTrial], open_trials_call(run, after, shard))

    async def add_trials(self, run: Ref, trials: Sequence[TrialResult | Mapping[str, Any]]) -> Run:
        """Store results of an external run, all or none. A trial that is already measured keeps its first result."""
        return await self._session.one(Run, _call("POST /runs/{run_id}/trials", run, trials=trials))

    async def finish_run(self, run: Ref) -> Run:
        """End an external run. It is complete once the workers have added any built-in scores that it lacks."""
        return await self._session.one(Run, _call("POST /runs/{run_id}/finish", run, True))

    async def set_gates(self, run: Ref, gates: Gates) -> Run:
        """Judge a completed run by other gates. If it fails one, it is no longer a baseline."""
        return await self._session.one(Run, _call("PUT /runs/{run_id}/gates", run, True, **dict(gates)))

    async def accept_run(self, run: Ref) -> Run:
        """Make a completed run the baseline of the next one like it, and close its alert."""
        return await self._session.one(Run, _call("POST /runs/{run_id}/accept", run))

    async def dismiss_alert(self, run: Ref) -> Run:
        """Close a run's alert, and leave the baseline as it is."""
        return await self._session.one(Run, _call("POST /runs/{run_id}/dismiss", run))

    async def list_trials(
        self,
        run: Ref,
        *,
        status: Literal["succeeded", "failed"] | None = None,
        example: ExampleRef | None = None,
        passed: bool | None = None,
        measured: bool | None = None,
        error_code: str | None = None,
        sort_evaluator: str | None = None,
        limit: int | None = None,
        **options: Unpack[TrialOptions],
    ) -> Listing[Trial]:
        """The trials that have ended, in sequence order unless they are sorted."""
        example_id = None if example is None else id_of(example)
        outcome = {"status": status, "passed": passed, "measured": measured, "error_code": error_code}
        call = _call(
            "GET /runs/{run_id}/trials", run, example_id=example_id, sort_evaluator=sort_evaluator, **outcome, **options
        )
        return await self._session.listing(Trial, call, limit)

    async def list_run_groups(
        self,
        run: Ref,
        by: str,
        *,
        evaluator: str | None = None,
        limit: int | None = None,
        **selection: Unpack[SelectionOptions],
    ) -> Listing[RunGroup]:
        """A run's scores for each tag, split or value of a metadata path, worst first."""
        call = _call("GET /runs/{run_id}/groups", run, True, by=by, evaluator=evaluator, **selection)
        return await self._session.listing(RunGroup, call, limit)

    async def list_run_errors(self, run: Ref) -> list[RunError]:
        """Why trials failed or lack a score, with the most frequent cause first."""
        return await self._session.one(list[RunError], _call("GET /runs/{run_id}/errors", run))

    async def compare_runs(self, run: Ref, baseline: Ref | None = None, *, limit: int = 100) -> Comparison:
        """Compare a run with its baseline or another run, and list up to `limit` examples that got worse."""
        compared = None if baseline is None else id_of(baseline)
        call = _call("GET /runs/{run_id}/compare", run, True, baseline=compared, limit=limit)
        return await self._session.one(Comparison, call)

    async def diff_runs(
        self,
        run: Ref,
        baseline: Ref | None = None,
        *,
        also: Sequence[Ref] = (),
        change: ChangeInScores | None = None,
        evaluator: str | None = None,
        limit: int | None = None,
    ) -> Listing[ExampleDiff]:
        """The answers of a run, its baseline and up to three more, for all examples or for those that changed."""
        runs = {"baseline": None if baseline is None else id_of(baseline), "also": list(map(id_of, also))}
        call = _call("GET /runs/{run_id}/diff", run, True, **runs, change=change, evaluator=evaluator)
        return await self._session.listing(ExampleDiff, call, limit)

    async def export_trials(
        self,
        run: Ref,
        target: Writable,
        *,
        format: Literal["csv", "jsonl"] | None = None,
        escape: bool = True,
        bom: bool = False,
        progress: Progress | None = None,
    ) -> None:
        """Write a run's results to a path or a binary file. By default the path's extension gives the format."""
        suffix = Path(target).suffix.lower() if isinstance(target, str | os.PathLike) else ""
        if not format and suffix not in ("", ".csv", ".jsonl"):
            raise Invalid(f"{suffix} names no format for results. Use .csv or .jsonl, or give the format.")
        fields = {"format": format or suffix[1:] or "csv", "escape": escape, "bom": bom}
        with receiving(target, progress) as sink:
            await self._session.receive(_call("GET /runs/{run_id}/trials/export", run, True, **fields), sink)


def _call(route: str, run: Ref, is_slow: bool = False, /, **fields: object) -> HttpCall:
    return HttpCall(route, {**fields, "run_id": id_of(run)}, is_slow)


def open_trials_call(run: Ref, after: OpenTrial | None, shard: tuple[int, int], **options: int) -> HttpCall:
    place = {"after": after.example.sequence_number, "after_repeat": after.repeat} if after else {}
    return _call("GET /runs/{run_id}/open-trials", run, True, shard=shard[0], shards=shard[1], **place, **options)
