"""`AsyncClient`, and `Client`, which is the same code on a transport that blocks."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from dataclasses import dataclass
from functools import wraps
from typing import Any, ClassVar, Concatenate, ParamSpec, Self, TypeVar
from uuid import UUID

from evalstore.client._address import Address
from evalstore.client._administration import AdministrationMethods
from evalstore.client._datasets import HistoryMethods, InsightMethods
from evalstore.client._generations import AsyncGenerationJob, GenerationMethods
from evalstore.client._imports import LoadingMethods
from evalstore.client._reviews import HealthMethods, ReviewMethods
from evalstore.client._run_imports import RunImportMethods
from evalstore.client._session import RetryPolicy, Session
from evalstore.client._transport import AsyncTransport, BlockingTransport, Transport, finish

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class AsyncClient(
    LoadingMethods,
    RunImportMethods,
    ReviewMethods,
    HealthMethods,
    InsightMethods,
    HistoryMethods,
    GenerationMethods,
    AdministrationMethods,
):
    """An evalstore server, for asyncio. It takes the arguments of `Client`, and has the same methods."""

    _transport_type: ClassVar[type[Transport]] = AsyncTransport

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        project: str | None = None,
        timeout: float = RetryPolicy.timeout,
        bulk_timeout: float = RetryPolicy.bulk_timeout,
        retries: int = RetryPolicy.retries,
    ) -> None:
        address = Address.find(url, token, project)
        super().__init__(Session(address, self._transport_type(address), RetryPolicy(timeout, bulk_timeout, retries)))

    @property
    def url(self) -> str:
        return self._session.address.url

    @property
    def project(self) -> str | None:
        """None if it is left to the token."""
        return self._session.address.project

    async def close(self) -> None:
        """Close the connections."""
        await self._session.transport.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"AsyncClient({self.url!r})"


def _blocking(
    method: Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate[Any, Arguments], Result]:
    """Turn a method of `AsyncClient` into one of `Client`, with the same signature and docstring."""

    @wraps(method)
    def call(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return finish(method(self._twin, *args, **kwargs))

    return call


def _on_own_loop(
    method: Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Result]],
) -> Callable[Concatenate[Any, Arguments], Result]:
    """As `_blocking`, for a method that does several things at once, and so needs an event loop."""

    @wraps(method)
    def call(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        from evalstore.evaluation.runner import run_blocking

        return run_blocking(method(self._twin, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[Any, Arguments], AsyncIterator[Result]],
) -> Callable[Concatenate[Any, Arguments], Iterator[Result]]:
    async def following(items: AsyncIterator[Result]) -> Result:
        return await anext(items)

    @wraps(method)
    def call(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Iterator[Result]:
        items = method(self._twin, *args, **kwargs)
        while True:
            try:
                yield finish(following(items))
            except StopAsyncIteration:
                return

    return call


@dataclass(frozen=True, repr=False)
class GenerationJob:
    """A generation that has started. Every method that takes a generation takes this too."""

    _twin: AsyncGenerationJob

    wait = _blocking(AsyncGenerationJob.wait)

    @property
    def id(self) -> UUID:
        return self._twin.id

    def __repr__(self) -> str:
        return f"GenerationJob(id={self.id!r})"


def _starting(
    method: Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, AsyncGenerationJob]],
) -> Callable[Concatenate[Any, Arguments], GenerationJob]:
    @wraps(method)
    def call(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> GenerationJob:
        return GenerationJob(finish(method(self._twin, *args, **kwargs)))

    return call


class BlockingTwin(AsyncClient):
    _transport_type = BlockingTransport


class Client:
    """An evalstore server.

    `url` defaults to EVALSTORE_URL, and then to the stack that `evalstore up` runs. `token` defaults to
    EVALSTORE_TOKEN, and then to SAM_PLATFORM_TOKEN. `project`, in which names are looked up and things are created,
    defaults to EVALSTORE_PROJECT, and then to the token's own.

    `timeout` is how many seconds the server may stay silent, and `bulk_timeout` is the same for work on a whole
    dataset, such as an import. A request that fails for a passing reason is repeated up to `retries` times, and a
    write takes effect only once.

    A client can be pickled, and used after a fork. Its pickle holds the token only if that was given as `token`.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        project: str | None = None,
        timeout: float = RetryPolicy.timeout,
        bulk_timeout: float = RetryPolicy.bulk_timeout,
        retries: int = RetryPolicy.retries,
    ) -> None:
        self._twin = BlockingTwin(
            url, token, project=project, timeout=timeout, bulk_timeout=bulk_timeout, retries=retries
        )

    @property
    def url(self) -> str:
        return self._twin.url

    @property
    def project(self) -> str | None:
        return self._twin.project

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    close = _blocking(AsyncClient.close)

    load = _blocking(AsyncClient.load)
    push = _blocking(AsyncClient.push)

    list_datasets = _blocking(AsyncClient.list_datasets)
    find_dataset = _blocking(AsyncClient.find_dataset)
    get_dataset = _blocking(AsyncClient.get_dataset)
    create_dataset = _blocking(AsyncClient.create_dataset)
    copy_dataset = _blocking(AsyncClient.copy_dataset)
    update_dataset = _blocking(AsyncClient.update_dataset)
    delete_dataset = _blocking(AsyncClient.delete_dataset)

    list_examples = _blocking(AsyncClient.list_examples)
    iter_examples = _iterating(AsyncClient.iter_examples)
    get_example = _blocking(AsyncClient.get_example)
    find_example = _blocking(AsyncClient.find_example)
    add_example = _blocking(AsyncClient.add_example)
    update_example = _blocking(AsyncClient.update_example)
    delete_example = _blocking(AsyncClient.delete_example)
    purge_example = _blocking(AsyncClient.purge_example)
    list_purges = _blocking(AsyncClient.list_purges)
    batch = _blocking(AsyncClient.batch)
    tag_examples = _blocking(AsyncClient.tag_examples)
    delete_examples = _blocking(AsyncClient.delete_examples)

    import_file = _blocking(AsyncClient.import_file)
    apply = _blocking(AsyncClient.apply)
    export = _blocking(AsyncClient.export)

    attach = _blocking(AsyncClient.attach)
    remove_artifact = _blocking(AsyncClient.remove_artifact)
    list_artifacts = _blocking(AsyncClient.list_artifacts)
    get_artifact = _blocking(AsyncClient.get_artifact)
    download = _blocking(AsyncClient.download)
    read_artifact = _blocking(AsyncClient.read_artifact)
    start_upload = _blocking(AsyncClient.start_upload)

    groups = _blocking(AsyncClient.groups)
    check = _blocking(AsyncClient.check)
    schema_violations = _blocking(AsyncClient.schema_violations)

    list_versions = _blocking(AsyncClient.list_versions)
    get_version = _blocking(AsyncClient.get_version)
    history = _blocking(AsyncClient.history)
    list_deleted = _blocking(AsyncClient.list_deleted)
    list_destroyed_files = _blocking(AsyncClient.list_destroyed_files)
    diff = _blocking(AsyncClient.diff)
    restore = _blocking(AsyncClient.restore)
    list_releases = _blocking(AsyncClient.list_releases)
    release = _blocking(AsyncClient.release)
    delete_release = _blocking(AsyncClient.delete_release)

    generate = _starting(AsyncClient.generate)
    list_generations = _blocking(AsyncClient.list_generations)
    get_generation = _blocking(AsyncClient.get_generation)
    wait_for_generation = _blocking(AsyncClient.wait_for_generation)
    cancel_generation = _blocking(AsyncClient.cancel_generation)
    dismiss_generation = _blocking(AsyncClient.dismiss_generation)
    list_drafts = _blocking(AsyncClient.list_drafts)
    download_draft_file = _blocking(AsyncClient.download_draft_file)
    accept_drafts = _blocking(AsyncClient.accept_drafts)

    evaluate = _on_own_loop(AsyncClient.evaluate)
    get_evaluation = _blocking(AsyncClient.get_evaluation)
    import_run = _blocking(AsyncClient.import_run)
    start_run = _blocking(AsyncClient.start_run)
    list_runs = _blocking(AsyncClient.list_runs)
    get_run = _blocking(AsyncClient.get_run)
    wait_for_run = _blocking(AsyncClient.wait_for_run)
    retry_run = _blocking(AsyncClient.retry_run)
    rescore_run = _blocking(AsyncClient.rescore_run)
    list_open_trials = _blocking(AsyncClient.list_open_trials)
    add_trials = _blocking(AsyncClient.add_trials)
    finish_run = _blocking(AsyncClient.finish_run)
    set_gates = _blocking(AsyncClient.set_gates)
    cancel_run = _blocking(AsyncClient.cancel_run)
    dismiss_alert = _blocking(AsyncClient.dismiss_alert)
    accept_run = _blocking(AsyncClient.accept_run)
    list_trials = _blocking(AsyncClient.list_trials)
    compare_runs = _blocking(AsyncClient.compare_runs)
    export_trials = _blocking(AsyncClient.export_trials)
    rerun = _blocking(AsyncClient.rerun)
    list_run_groups = _blocking(AsyncClient.list_run_groups)
    list_run_errors = _blocking(AsyncClient.list_run_errors)
    diff_runs = _blocking(AsyncClient.diff_runs)
    list_trends = _blocking(AsyncClient.list_trends)

    next_review = _blocking(AsyncClient.next_review)
    review_trial = _blocking(AsyncClient.review_trial)
    delete_review = _blocking(AsyncClient.delete_review)
    list_reviews = _blocking(AsyncClient.list_reviews)
    agreement = _blocking(AsyncClient.agreement)
    accept_answer = _blocking(AsyncClient.accept_answer)
    list_logged_replies = _blocking(AsyncClient.list_logged_replies)
    confirm_reply = _blocking(AsyncClient.confirm_reply)

    health = _blocking(AsyncClient.health)
    health_summary = _blocking(AsyncClient.health_summary)
    dismiss_finding = _blocking(AsyncClient.dismiss_finding)
    reopen_finding = _blocking(AsyncClient.reopen_finding)
    example_scores = _blocking(AsyncClient.example_scores)

    list_agents = _blocking(AsyncClient.list_agents)
    get_agent = _blocking(AsyncClient.get_agent)
    register_agent = _blocking(AsyncClient.register_agent)
    delete_agent = _blocking(AsyncClient.delete_agent)
    list_tokens = _blocking(AsyncClient.list_tokens)
    create_token = _blocking(AsyncClient.create_token)
    delete_token = _blocking(AsyncClient.delete_token)
    list_projects = _blocking(AsyncClient.list_projects)
    create_project = _blocking(AsyncClient.create_project)
    set_project_quota = _blocking(AsyncClient.set_project_quota)
    delete_project = _blocking(AsyncClient.delete_project)
    list_audit = _blocking(AsyncClient.list_audit)
    list_dead_letters = _blocking(AsyncClient.list_dead_letters)
    replay_dead_letter = _blocking(AsyncClient.replay_dead_letter)
    delete_dead_letter = _blocking(AsyncClient.delete_dead_letter)
    diagnose = _blocking(AsyncClient.diagnose)
    repair = _blocking(AsyncClient.repair)
