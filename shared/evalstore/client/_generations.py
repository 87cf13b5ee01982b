import base64
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack
from uuid import UUID

from evalstore.client._datasets import DatasetMethods
from evalstore.client._errors import GenerationFailed
from evalstore.client._examples import RoleName, as_role
from evalstore.client._options import DatasetRef, Ref, WriteOptions, id_of
from evalstore.client._session import HttpCall, Listing, poll
from evalstore.client._transfers import FilePath, Progress, Writable, receiving
from evalstore.models.generations import Draft, Generation, GenerationStatus, Like, SourceDocument


class GenerationMethods(DatasetMethods):
    async def generate(
        self,
        dataset: DatasetRef | None = None,
        *,
        count: int,
        target_agent: str | None = None,
        focus: str | None = None,
        sources: FilePath | Iterable[FilePath | SourceDocument | Mapping[str, Any]] = (),
        like: Ref | Like | Mapping[str, Any] | None = None,
        name: str | None = None,
        review: bool = False,
        retry_of: Ref | None = None,
        if_version: int | None = None,
    ) -> "AsyncGenerationJob":
        """Have the orchestrator draft examples for `dataset`, or else for a new dataset called `name`.

        Each of `sources` is the path of a document to draft from, or `{"filename": ..., "content": text or bytes}`.
        `like` is a run, for new cases in the manner of those that it failed, or `{"run_id": ..., "evaluator": ...}`.
        `retry_of` is an earlier generation that fell short, which is then dismissed.
        """
        fields: dict[str, Any] = {"num_examples": count, "target_agent": target_agent, "focus": focus}
        fields |= {"name": name, "review": review}
        if listed := [sources] if isinstance(sources, str | os.PathLike | Mapping) else list(sources):
            fields["sources"] = await self._session.transport.offload(lambda: list(map(_source, listed)))
        if like is not None:
            fields["like"] = like if isinstance(like, Like | Mapping) else {"run_id": id_of(like)}
        if retry_of is not None:
            fields["retry_of"] = id_of(retry_of)
        if if_version is not None:
            fields["if_version"] = if_version
        if dataset is None:
            call = HttpCall("POST /datasets/generate", fields)
        else:
            call = await self._about(dataset, "POST /datasets/{dataset_id}/examples/generate", **fields)
        started = await self._session.one(Generation, replace(call, is_slow=bool(listed)))
        return AsyncGenerationJob(self, started.id)

    async def list_generations(
        self, dataset: DatasetRef | None = None, *, pending: bool = False, limit: int | None = None
    ) -> Listing[Generation]:
        """Generations, latest first. A pending one is drafting, awaits review, or fell short and is not dismissed."""
        dataset_id = None if dataset is None else await self._dataset_id(dataset)
        call = HttpCall("GET /generations", {"dataset_id": dataset_id, "pending": pending})
        return await self._session.listing(Generation, call, limit)

    async def get_generation(self, generation: Ref) -> Generation:
        """A generation's state and progress."""
        return await self._session.one(Generation, _call("GET /generations/{generation_id}", generation))

    async def wait_for_generation(
        self, generation: Ref, *, timeout: float | None = None, progress: Callable[[Generation], object] | None = None
    ) -> Generation:
        """Wait until drafting has ended, and raise `GenerationFailed` if it failed.

        The server ends a generation that stops making progress. Giving up sooner leaves the job running.
        """
        read = partial(self.get_generation, generation)
        state = await poll(
            self._session.transport,
            read,
            until=lambda state: not state.status.is_drafting,
            timeout=timeout,
            progress=progress,
        )
        if state.status is GenerationStatus.FAILED:
            raise GenerationFailed.of(state)
        return state

    async def cancel_generation(self, generation: Ref) -> Generation:
        """Stop a generation and drop its drafts. One that has already ended stays as it is."""
        return await self._session.one(Generation, _call("POST /generations/{generation_id}/cancel", generation))

    async def dismiss_generation(self, generation: Ref) -> Generation:
        """Put aside a generation that fell short, so that it is no longer pending."""
        return await self._session.one(Generation, _call("POST /generations/{generation_id}/dismiss", generation))

    async def list_drafts(self, generation: Ref, *, limit: int | None = None) -> Listing[Draft]:
        """The drafts that are waiting."""
        return await self._session.listing(Draft, _call("GET /generations/{generation_id}/drafts", generation), limit)

    async def download_draft_file(
        self,
        generation: Ref,
        draft: Ref,
        target: Writable,
        *,
        role: RoleName = "input",
        progress: Progress | None = None,
    ) -> None:
        """Write a waiting draft's file to a path or a binary file."""
        route = "GET /generations/{generation_id}/drafts/{draft_id}/{role}"
        with receiving(target, progress) as sink:
            await self._session.receive(_call(route, generation, draft_id=id_of(draft), role=as_role(role)), sink)

    async def accept_drafts(
        self,
        generation: Ref,
        drafts: Iterable[Draft | Mapping[str, Any]] | None = None,
        **options: Unpack[WriteOptions],
    ) -> Generation:
        """Save these drafts, with any edits, and reject the others. By default, save them all."""
        examples = None if drafts is None else list(drafts)
        call = _call("POST /generations/{generation_id}/accept", generation, examples=examples, **options)
        return await self._session.one(Generation, call)


@dataclass(frozen=True)
class AsyncGenerationJob:
    """A generation that has started. Every method that takes a generation takes this too."""

    _client: GenerationMethods
    id: UUID

    async def wait(
        self, timeout: float | None = None, *, progress: Callable[[Generation], object] | None = None
    ) -> Generation:
        """Wait until drafting has ended, and raise `GenerationFailed` if it failed."""
        return await self._client.wait_for_generation(self, timeout=timeout, progress=progress)


def _source(source: FilePath | SourceDocument | Mapping[str, Any]) -> SourceDocument | Mapping[str, Any]:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        source = {"filename": os.fsencode(path.name).decode(errors="replace"), "content": path.read_bytes()}
    if isinstance(source, Mapping) and isinstance(content := source.get("content"), bytes):
        return {**source, "content": base64.b64encode(content).decode(), "encoding": "base64"}
    return source


def _call(route: str, generation: Ref, **fields: object) -> HttpCall:
    return HttpCall(route, {**fields, "generation_id": id_of(generation)})
