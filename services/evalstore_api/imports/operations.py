"""Importing a file, and applying a dataset's config.

A child process parses the file, and its rows are staged in temporary tables. Then, under the dataset's lock, the rows
are matched with examples, checked for likely mistakes, and written as one version. An empty dataset skips the staging.
"""

import asyncio
import contextlib
import hashlib
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from evalstore._internal.limits import Limits
from evalstore.errors import EvalstoreError, ImportInvalid, Invalid, Problem, TooLarge, Unavailable
from evalstore.models.datasets import CreateDataset
from evalstore.models.examples import Example, Source
from evalstore.models.imports import (
    ApplyDataset,
    ImportDataset,
    ImportExamples,
    ImportMode,
    ImportOptions,
    ImportResult,
    ReadOptions,
)
from evalstore.models.tokens import Role
from evalstore_api.core.database import Connection, DatasetBusy
from evalstore_api.core.limits import Holdings
from evalstore_api.core.operation import Call, SpooledFile, operation
from evalstore_api.datasets import artifacts, records, schemas, uploads
from evalstore_api.datasets.locks import lock
from evalstore_api.datasets.queries import datasets
from evalstore_api.datasets.queries.datasets import Dataset
from evalstore_api.datasets.uploads import Uploads
from evalstore_api.datasets.versions import Counts, record_version, require_room
from evalstore_api.history.queries import first_changes
from evalstore_api.imports import safety
from evalstore_api.imports.attachments import BundledFiles
from evalstore_api.imports.matching import Matcher, revise
from evalstore_api.imports.parser import NeedsMatching, Parsed, ParseJob, parse
from evalstore_api.imports.queries import pairs, staging
from evalstore_api.imports.queries.pairs import Columns
from evalstore_api.imports.queries.staging import Written
from evalstore_api.imports.sides import sides_of
from evalstore_runtime import subprocesses

_RELEASE = metadata.version("evalstore")
_NOT_ABOUT_THE_ROWS = {"if_version", "message", "force", "upload_id", "description", "schema", "manifest", "project"}
_QUEUE_SECONDS = 120


class ImportsBusy(Unavailable):
    def __init__(self) -> None:
        super().__init__("Other imports are keeping this server busy. Try again shortly.")


class _Target(NamedTuple):
    dataset: Dataset
    is_new: bool = False
    has_new_schema: bool = False


@operation(
    "examples.import",
    "POST /datasets/{dataset_id}/examples/import",
    role=Role.EDITOR,
    takes_file="examples",
    slow=True,
)
async def import_examples(call: Call, request: ImportExamples) -> ImportResult:
    """Import a file as one version. If any row is invalid, nothing changes."""

    async def lock_target(tx: Connection) -> _Target:
        return _Target(await lock(tx, request.dataset_id, request.if_version))

    async with call.connection() as connection:
        unlocked = await datasets.get(connection, request.dataset_id)
    return await _import(call, request, unlocked, lock_target, mode=request.mode)


@operation("datasets.import", "POST /datasets/import", role=Role.EDITOR, takes_file="examples", slow=True)
async def import_dataset(call: Call, request: ImportDataset) -> ImportResult:
    """Import a file into the dataset of this name. A failed import leaves no new dataset behind."""
    lock_target = partial(_lock_or_create, call, request=request)
    return await _import(call, request, await _dataset_named(call, request.name), lock_target, mode=request.mode)


@operation("datasets.apply", "POST /datasets/apply", role=Role.EDITOR, takes_file="examples", slow=True)
async def apply_dataset(call: Call, request: ApplyDataset) -> ImportResult:
    """Make a dataset equal to its config, unless that would undo work done elsewhere since the last apply.

    Without a file, the examples are left alone.
    """
    edits: dict[str, Any] = {}
    if request.description is not None:
        edits["description"] = request.description or None
    if request.schema is not None:
        edits["schema"] = await schemas.checked_text(call, request.schema)

    async def lock_target(tx: Connection) -> _Target:
        dataset, is_new, _ = await _lock_or_create(call, tx, request)
        edited = await records.edit(call, tx, dataset, dataset._replace(**edits))
        return _Target(edited, is_new, has_new_schema=edited.schema != dataset.schema)

    if call.file or request.upload_id:
        return await _import(call, request, await _dataset_named(call, request.name), lock_target, mode="replace")
    async with call.transaction(dry_run=request.dry_run) as tx:
        dataset, is_new, _ = target = await lock_target(tx)
        await datasets.record_apply(tx, dataset.id, request.manifest, None)
        dataset_id = None if request.dry_run and is_new else dataset.id
        result = ImportResult(dataset_id=dataset_id, dataset_created=is_new, version=dataset.version)
        result = await _with_schema_report(call, tx, target, result)
        await call.remember(tx, result)
    return result


async def _import(
    call: Call,
    request: ImportOptions,
    unlocked: Dataset | None,
    lock_target: Callable[[Connection], Awaitable[_Target]],
    *,
    mode: ImportMode,
) -> ImportResult:
    async with uploads.uploading(call) as request_uploads, _received(call, request, request_uploads) as file:
        job = ParseJob(
            file.path,
            _printable(request.filename or file.filename),
            ReadOptions(
                **{name: getattr(request, name) for name in request.model_fields_set & {*ReadOptions.model_fields}}
            ),
            Limits(**{name: getattr(call.settings, name) for name in Limits.model_fields}),
            call.settings.import_memory_bytes,
            numbers_count=request.numbered,
            may_be_empty=isinstance(request, ApplyDataset) and request.force,
        )
        fingerprint = _fingerprint_of(request, file)
        return await _Import(call, request, job, request_uploads, lock_target, mode, fingerprint).run(unlocked)


@asynccontextmanager
async def _received(call: Call, request: ImportOptions, request_uploads: uploads.Uploads) -> AsyncIterator[SpooledFile]:
    if call.file and request.upload_id:
        raise Invalid("Send either a file or an uploadId, not both.")
    if call.file:
        yield call.file
        return
    if not request.upload_id:
        raise ImportInvalid("The request has no file, or an empty one, so nothing was changed.")
    intent = await request_uploads.resume(request.upload_id)
    with closing(Holdings(call.caller.id)) as holdings, tempfile.NamedTemporaryFile(prefix="evalstore-") as spool:
        holdings.hold(call.services.capacity.disk, intent.size)
        async with aclosing(uploads.staged_bytes(call, intent)) as chunks:
            async for chunk in chunks:
                spool.write(chunk)
        spool.flush()
        yield SpooledFile(Path(spool.name), intent.size, intent.content_hash, intent.filename, intent.declared_type)
        if request.dry_run:
            request_uploads.callers.clear()


async def _dataset_named(call: Call, name: str) -> Dataset | None:
    async with call.connection() as connection:
        return await datasets.named(connection, call.project, name)


async def _lock_or_create(call: Call, tx: Connection, request: ImportDataset | ApplyDataset) -> _Target:
    created = await records.create(call, tx, CreateDataset(name=request.name))
    dataset = created or await datasets.named(tx, call.project, request.name)
    if dataset is None:
        raise DatasetBusy
    return _Target(await lock(tx, dataset.id, request.if_version), is_new=created is not None)


async def _with_schema_report(call: Call, tx: Connection, target: _Target, result: ImportResult) -> ImportResult:
    if not target.has_new_schema:
        return result
    report = await schemas.report_on(call, tx, await datasets.get(tx, target.dataset.id))
    return result.model_copy(update={"schema_report": report})


async def _by_line(tx: Connection, refusal: schemas.Refusal, parsed: Parsed, *, is_staged: bool) -> ImportInvalid:
    """A new example has the id of its row, and an edited one is paired with its row."""
    row_ids = await pairs.row_ids_of(tx, [each.example_id for each in refusal.violations]) if is_staged else {}
    problems = [
        Problem(schemas.in_words(fault), fault.path, parsed.line_of(row_ids.get(each.example_id, each.example_id)))
        for each in refusal.violations
        for fault in each.faults
    ]
    sentences = (f"{parsed.unit.title()} {problem.line}: {problem.message}" for problem in problems)
    return ImportInvalid(schemas.summary_of(sentences, "The file cannot be imported."), problems)


@contextmanager
def _naming_columns(parsed: Parsed) -> Iterator[None]:
    """Another choice of columns may mend a refusal, so it lists them as the reader's own refusals do."""
    try:
        yield
    except EvalstoreError as refusal:
        refusal.columns = parsed.report.columns
        raise


def _printable(filename: str | None) -> str | None:
    name = uploads.without_folders(filename)[-255:]
    return name.encode(errors="replace").decode().replace("\0", "") or None


def _fingerprint_of(request: ImportOptions, file: SpooledFile) -> bytes:
    """Equal for two imports of the same file with the same options."""
    # Another release of evalstore may read the same file differently.
    # Unset options are left out because `escape=true`, when stated, means more than its default.
    options = request.model_dump(exclude=_NOT_ABOUT_THE_ROWS, exclude_unset=True)
    asked = (_RELEASE, type(request).__name__, file.content_hash, file.filename, options)
    return hashlib.sha256(repr(asked).encode()).digest()


@dataclass(frozen=True)
class _Import:
    """An import from start to end, all in one transaction."""

    call: Call
    request: ImportOptions
    job: ParseJob
    uploads: Uploads
    lock_target: Callable[[Connection], Awaitable[_Target]]
    mode: ImportMode
    fingerprint: bytes

    async def run(self, unlocked: Dataset | None) -> ImportResult:
        """`unlocked` is the dataset as it was a moment ago, without its lock. It only picks the quickest way."""
        if unlocked and (result := await self._repeat_last_import(unlocked)):
            return result
        async with self.call.services.semaphores.slot(_Import, seconds=_QUEUE_SECONDS, busy=ImportsBusy):
            if self.mode != "update" and not (unlocked and unlocked.example_count):
                with contextlib.suppress(NeedsMatching):
                    return await self._fill_empty()
            return await self._merge(unlocked)

    @property
    def _source(self) -> str:
        return Source(kind="imported", file=self.job.filename).model_dump_json()

    async def _repeat_last_import(self, unlocked: Dataset) -> ImportResult | None:
        """The result, if this very file made the current version. It then changes nothing, and need not be parsed.

        Scheduled jobs send the same file far more often than a changed one.
        """
        async with self.call.connection() as connection:
            result = await staging.find_last_import(connection, unlocked.id, unlocked.version, self.fingerprint)
        if result is None:
            return None
        with contextlib.suppress(NeedsMatching):
            async with self.call.transaction() as tx:
                target = await self.lock_target(tx)
                dataset = target.dataset
                if (dataset.id, dataset.version) != (unlocked.id, unlocked.version):
                    raise NeedsMatching
                return await self._record(tx, dataset, await _with_schema_report(self.call, tx, target, result))
        return None

    async def _fill_empty(self) -> ImportResult:
        """With nothing to match, PostgreSQL stores each batch while the next is being parsed."""
        async with self.call.transaction(dry_run=self.request.dry_run) as tx:
            target = await self.lock_target(tx)
            dataset = target.dataset
            if dataset.example_count:
                raise NeedsMatching
            placement = (dataset.id.hex, dataset.version + 1, self._source)
            parsed = await _copy_rows(tx, self.job, placement)
            written = Written(Counts(added=parsed.count), parsed.last_sequence_number, [])
            with _naming_columns(parsed):
                return await self._conclude(tx, target, parsed, written, None)

    async def _merge(self, unlocked: Dataset | None) -> ImportResult:
        async with self.call.transaction(dry_run=self.request.dry_run) as tx:
            await staging.create_tables(tx)
            parsed = await _copy_rows(tx, self.job)
            if not parsed.is_in_order:
                await staging.sort_by_given_numbers(tx)
            files = BundledFiles(self.call, self.uploads, self._columns(parsed))
            await files.stage(tx, unlocked, self.job.path, parsed.attachments)
            target = await self.lock_target(tx)
            with _naming_columns(parsed):
                async with staging.whole_table_plans(tx):
                    written = await self._match_and_write(tx, target.dataset, parsed)
                return await self._conclude(tx, target, parsed, written, files)

    async def _match_and_write(self, tx: Connection, dataset: Dataset, parsed: Parsed) -> Written:
        columns = self._columns(parsed)
        # An empty dataset takes the file's own sequence numbers, as it does in a replace.
        mode = self.mode if dataset.example_count or self.mode == "update" else "replace"
        replaces = mode == "replace"
        matcher = Matcher(tx, dataset, columns, parsed.count, is_numbered=parsed.is_numbered)
        if mode == "update":
            await matcher.match_for_update()
            await safety.require_examples_to_update(tx, matcher)
        else:
            await (matcher.match_for_replace() if replaces else matcher.match_for_append())
        revised = await revise(tx, dataset, columns, self.call.settings)
        if revised.unconfirmed:
            await matcher.unpair_rows(revised.unconfirmed)
        if not self.request.force:
            safety.refuse_foreign_keys(revised.key_matches.suspects(matcher.paired))
            if mode == "update":
                await safety.refuse_foreign_numbers(tx, dataset, columns, revised.number_matches.unrelated)
            elif mode == "append":
                await safety.refuse_edited_copy(tx, dataset, matcher)

        added, removed = (
            parsed.count - matcher.paired,
            dataset.example_count - matcher.paired if replaces else 0,
        )
        require_room(self.call, dataset, Counts(added=added, removed=removed))
        if not replaces:
            return await staging.write_append(tx, dataset, self._source, added=added, changed=revised.count)
        return await staging.write_replace(
            tx,
            dataset,
            self._source,
            added=added,
            changed=revised.count,
            removed=removed,
            is_numbered=parsed.is_numbered,
        )

    def _columns(self, parsed: Parsed) -> Columns:
        columns = Columns.of(parsed.report)
        request = self.request
        if request.roles is not None and columns.roles:
            columns = replace(columns, roles=tuple(request.roles), file_details=frozenset(request.file_details))
        if request.metadata_keys is not None:
            columns = replace(columns, metadata_keys=frozenset(request.metadata_keys))
        return columns

    async def _conclude(
        self,
        tx: Connection,
        target: _Target,
        parsed: Parsed,
        written: Written,
        files: BundledFiles | None,
    ) -> ImportResult:
        call, request, dataset, counts = self.call, self.request, target.dataset, written.counts
        if not request.force:
            await safety.refuse_purged(tx, dataset)
            if isinstance(request, ApplyDataset):
                await safety.refuse_outside_edits(tx, dataset)
        if files:
            await files.link(tx, dataset)
        if files or written.dropped_artifacts:
            settled = await artifacts.settle(call, tx, dataset, written.dropped_artifacts)
            if not request.force:
                safety.refuse_destruction(settled.destroyed)
        try:
            version = await record_version(
                call,
                tx,
                dataset,
                counts,
                message=request.message,
                last_sequence_number=written.last_sequence_number,
                used_fields=parsed.report.fields,
            )
        except schemas.Refusal as refusal:
            raise await _by_line(tx, refusal, parsed, is_staged=files is not None) from None
        result = ImportResult(
            dataset_id=dataset.id,
            dataset_created=target.is_new,
            created=counts.added,
            updated=counts.changed,
            deleted=counts.removed,
            unchanged=parsed.count - counts.added - counts.changed,
            moved=counts.moved,
            skipped=parsed.report.skipped,
            version=version,
            layout=parsed.report.layout,
            mapping=parsed.report.mapping,
            columns=parsed.report.columns,
            warnings=parsed.report.warnings,
        )
        result = await _with_schema_report(call, tx, target, result)
        if not request.dry_run:
            await staging.save_last_import(tx, self.fingerprint, result)
            return await self._record(tx, dataset, result)
        changes = await first_changes(tx, dataset.id, dataset.version, version)
        dry_run_fields = {
            "dataset_id": None if target.is_new else dataset.id,
            "version": dataset.version,
            "preview": [Example.from_row(row, sequence_number=row.sequence_number) for row in parsed.preview],
            "changes": changes,
            "sides": await asyncio.to_thread(sides_of, changes),
        }
        return result.model_copy(update=dry_run_fields)

    async def _record(self, tx: Connection, dataset: Dataset, result: ImportResult) -> ImportResult:
        if isinstance(self.request, ApplyDataset):
            await datasets.record_apply(tx, dataset.id, self.request.manifest, result.version)
        await self.call.remember(tx, result)
        return result


async def _copy_rows(tx: Connection, job: ParseJob, placement: tuple[object, ...] | None = None) -> Parsed:
    """Copy a file's rows to PostgreSQL while another process is still parsing it.

    With a `placement` (dataset, version and source) they go straight into the dataset. Without one they are staged.
    """
    ending: Any = None

    async def records(parser: subprocesses.Child) -> Any:
        nonlocal ending
        while isinstance(ending := await parser.receive(), list):
            for record in ending:
                yield record
            await asyncio.sleep(0)  # Buffered batches would otherwise keep other requests waiting.

    parsing = subprocesses.forked(parse, job, placement, memory_bytes=job.memory_bytes)
    async with parsing as parser, aclosing(records(parser)) as source:
        await (staging.insert_directly if placement else staging.insert_incoming)(tx, source)
    if isinstance(ending, Exception):
        raise ending
    if not isinstance(ending, Parsed):
        raise TooLarge(
            f"Reading the file took more than the {job.memory_bytes:,} bytes of memory that "
            "EVAL_IMPORT_MEMORY_BYTES allows. Save it as CSV or JSON Lines, which are read as a stream."
        )
    if not ending.count and not job.may_be_empty:
        raise ImportInvalid("The file holds no examples, so nothing was changed.")
    return ending


def start_fork_server() -> None:
    """Parsers are forked from a process that has the readers loaded, so each starts in milliseconds."""
    subprocesses.start_fork_server("evalstore_api.imports.parser")
