"""Stores an Inspect log as an external run, once all of it is known to fit a stored dataset."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

from evalstore._internal import exact_json
from evalstore.client._evaluations import EvaluationMethods
from evalstore.client._examples import ExampleMethods
from evalstore.client._options import Ref, id_of
from evalstore.client._session import HttpCall, poll
from evalstore.errors import Conflict, Invalid, NotFound
from evalstore.models.datasets import DatasetInfo
from evalstore.models.evaluators import FUNCTION
from evalstore.models.runs import Gates, Run

if TYPE_CHECKING:
    from evalstore.client._inspect_log import LoggedRun
    from evalstore.evaluation.results import Evaluation

_DIGEST_LABEL = "inspect_digest"
_BATCH_RESULTS = 1000
_BATCH_BYTES = 4_000_000


class _Stored(NamedTuple):
    """What a selection can go by, of an example in the log's version."""

    number: int
    key: str | None
    split: str | None
    tags: frozenset[str]


class RunImportMethods(EvaluationMethods, ExampleMethods):
    async def import_run(
        self,
        log: str | PathLike[str],
        *,
        agent_name: str | None = None,
        scores: Sequence[str] = (),
        labels: Mapping[str, str] | None = None,
        baseline: Ref | None = None,
        base_branch: str | None = None,
        gates: Gates | None = None,
    ) -> Evaluation:
        """Store an Inspect log (.eval or .json) of a stored dataset as a run, with its epochs as repeats.

        `agent_name` is by default the log's task and model. `scores` names those to keep, by default all. A log that
        is already stored under that name gives the same run again, and only other `gates` change it.
        """
        from evalstore.client._inspect_log import read_log

        wanted = [scores] if isinstance(scores, str) else scores
        logged = await self._session.transport.offload(partial(read_log, Path(log).expanduser(), wanted))
        info, name = await self._dataset_of(logged), agent_name or f"{logged.task} ({logged.model})"
        earlier = await self.list_runs(info, agent=name)
        if not (run := next((run for run in earlier if run.labels.get(_DIGEST_LABEL) == logged.digest), None)):
            fields = {
                **await self._selection_of(info, logged),
                "dataset_id": info.id,
                "version": logged.version,
                "target_agent": name,
                "external": True,
                "model": logged.model,
                "repeats": logged.repeats,
                "evaluators": [{"name": each, "kind": FUNCTION} for each in logged.evaluators] or None,
                "labels": {**logged.labels, **(labels or {}), _DIGEST_LABEL: logged.digest},
                "baseline": None if baseline is None else id_of(baseline),
                "base_branch": base_branch,
                "gates": gates or Gates(),
            }
            # With this key, two processes that import the log at the same moment start one run.
            key = hashlib.sha256(exact_json.dumps([name, logged.digest]).encode()).hexdigest()
            run = await self._session.one(Run, HttpCall("POST /runs", fields, True, idempotency_key=key))
        run = await self._with_gates(await self._fill(run, logged.results), gates)
        return await self._evaluation_of(run, info.name)

    async def _dataset_of(self, logged: LoggedRun) -> DatasetInfo:
        try:
            return await self.get_dataset(logged.dataset_id)
        except NotFound:
            raise NotFound(
                f"The log is of the dataset {logged.dataset_id}, which {self._session.address.url} does not have. "
                "It was loaded from another server, or has been deleted."
            ) from None

    async def _selection_of(self, info: DatasetInfo, logged: LoggedRun) -> dict[str, Any]:
        """The examples that the eval was to run. It refuses a log whose samples are not those examples as stored."""
        from evalstore.client._inspect_log import edited
        from evalstore.dataset._sample_source import content_digest, joint_digest

        stored: dict[UUID, _Stored] = {}
        async for example in self.iter_examples(info, version=logged.version):
            found = logged.examples.get(id_of(example))
            if found and found.digest != joint_digest(content_digest(example), found.asked):
                raise edited(
                    found.sample_id,
                    f"differs from its example in version {logged.version} of {info.name!r} (in its input, its "
                    "target, the order of its choices or another field)",
                )
            stored[id_of(example)] = _Stored(
                example.sequence_number or 0, example.key, example.split, frozenset(example.tags)
            )
        if absent := [found.sample_id for example_id, found in logged.examples.items() if example_id not in stored]:
            raise Invalid(
                f"The example of sample {absent[0]!r} is not in version {logged.version} of {info.name!r}. "
                "It has been purged, or came from another dataset."
            )
        chosen = {stored[example_id] for example_id in logged.examples}
        others = set(stored.values()) - chosen
        # A sample's id is its example's key, or else its number.
        by_id = {str(each.number): each for each in others if not each.key} | {e.key: e for e in others if e.key}
        if unknown := [sample_id for sample_id in logged.unlogged if sample_id not in by_id]:
            raise edited(unknown[0], f"was to be run, and is no example of {info.name!r}")
        return _simplest_selection(chosen | {by_id[sample_id] for sample_id in logged.unlogged}, set(stored.values()))

    async def _fill(self, run: Run, results: Sequence[bytes]) -> Run:
        """A trial keeps its first result, so an import that was interrupted is simply sent again."""
        if run.status.has_ended and not run.status.is_complete:
            run = await self.retry_run(run)
        if not run.status.has_ended:
            try:
                for body in _batches(results):
                    await self._session.content(HttpCall("POST /runs/{run_id}/trials", {"run_id": run.id}, json=body))
            except Conflict:
                # Another import of the same log may have finished the run.
                if (run := await self.get_run(run)).succeeded + run.failed < run.total:
                    raise
            run = await self.finish_run(run)
        if run.status.has_ended:
            return run
        read = partial(self.get_run, run)
        return await poll(
            self._session.transport, read, until=lambda run: run.status.has_ended, timeout=None, progress=None
        )


def _simplest_selection(chosen: set[_Stored], stored: set[_Stored]) -> dict[str, Any]:
    """Only runs with the same selection are compared, and a split or a tag stays the same as the dataset grows."""
    if chosen == stored:
        return {}
    splits = {each.split for each in chosen if each.split}
    if chosen == {each for each in stored if each.split in splits}:
        return {"split": sorted(splits)}
    for tag in sorted(frozenset.intersection(*(each.tags for each in chosen))):
        if chosen == {each for each in stored if tag in each.tags}:
            return {"tag": [tag]}
    return {"sequence_numbers": sorted(each.number for each in chosen)}


def _batches(results: Sequence[bytes]) -> Iterator[bytes]:
    start = size = 0
    for end, result in enumerate(results, 1):
        size += len(result)
        if end == len(results) or end - start == _BATCH_RESULTS or size >= _BATCH_BYTES:
            yield b'{"trials":[%b]}' % b",".join(results[start:end])
            start, size = end, 0
