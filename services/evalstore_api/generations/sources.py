"""A generation's documents: reading them, spreading batches over their passages, and destroying them.

The passages are kept in the database, where a purge reaches them in its own transaction. A worker gets its batch's
passage as a copy in S3, which is destroyed with the batch, so that no part of a source is sent through the broker.
"""

import asyncio
import base64
import hashlib
import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import aclosing
from functools import partial
from itertools import groupby
from pathlib import Path

from evalstore.errors import Invalid, TooLarge, Unavailable
from evalstore.models.examples import NewExample
from evalstore.models.generations import PassageRange, SourceDocument
from evalstore_api.core import jobs
from evalstore_api.core.database import Connection
from evalstore_api.core.operation import Call, SpooledFile
from evalstore_api.core.validation import invalid, require_short
from evalstore_api.datasets import uploads
from evalstore_api.datasets.queries import pending_objects
from evalstore_api.generations import evidence
from evalstore_api.generations.documents import LINE_END, Document, read_documents, sources_too_large
from evalstore_api.generations.queries import generations as queries
from evalstore_api.generations.queries import passages
from evalstore_api.generations.queries.generations import GenerationState, StoredDraft
from evalstore_api.generations.queries.passages import StoredPassage
from evalstore_runtime.messages.generations import TaskPassage
from evalstore_runtime.subprocesses import forked

_READ_SECONDS = 120
_MOST_FRUITLESS_BATCHES = 3
"""How many batches in a row may bring nothing from a passage before it is given up."""
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class ReadersBusy(Unavailable):
    def __init__(self) -> None:
        super().__init__("This server is busy reading other generations' sources. Try again shortly.")


async def read(call: Call, staging: uploads.Uploads, sources: Sequence[SourceDocument]) -> list[Document]:
    """Call this before any lock is taken, since a long PDF takes many seconds."""
    if not sources:
        return []
    settings = call.settings
    files = await _files_of(call, staging, sources)
    slot = partial(call.services.semaphores.slot, seconds=_READ_SECONDS, busy=ReadersBusy)
    async with (
        # One caller's long PDFs must leave a reader for the others.
        slot((read_documents, call.caller.id), at_once=1),
        slot(read_documents, at_once=2),
        forked(
            read_documents, files, settings.generation_source_max_bytes, memory_bytes=settings.import_memory_bytes
        ) as reader,
    ):
        try:
            outcome: list[Document] | Exception | None = await asyncio.wait_for(reader.receive(), _READ_SECONDS)
        except TimeoutError:
            raise TooLarge(
                f"The sources could not be read within {_READ_SECONDS} s. Send fewer pages, or send their text."
            ) from None
    if isinstance(outcome, Exception):
        raise outcome
    if outcome is None:
        raise TooLarge(
            f"Reading the sources took more than the {settings.import_memory_bytes:,} bytes of memory that "
            "EVAL_IMPORT_MEMORY_BYTES allows. Send fewer pages, or send their text."
        )
    return outcome


async def store(tx: Connection, job: GenerationState, documents: Sequence[Document]) -> None:
    placed = [
        (source, number, passage)
        for source, document in enumerate(documents)
        for number, passage in enumerate(document.passages, 1)
    ]
    turns = _turns([len(document.passages) for document in documents], job.requested)
    stored = (
        (StoredPassage(place, source, number, *passage[:-1]), passage.searchable, turns[source, number])
        for place, (source, number, passage) in enumerate(placed)
    )
    await passages.insert(tx, job.id, stored)


async def next_batches(tx: Connection, job: GenerationState, *, count: int, size: int) -> list[tuple[int, int]]:
    """Up to `count` batches, each as its passage and the number of drafts to ask for.

    A batch has one passage, so the drafts are spread however the orchestrator would have chosen among several.
    """
    drafts, usable = await passages.next_in_turn(
        tx, job.id, most_fruitless=_MOST_FRUITLESS_BATCHES, limit=count + len(job.open_batches)
    )
    load = Counter(drafts)
    for batch, passage in job.batch_passages.items():
        load[passage.id] += job.open_batches[batch]
    batches: list[tuple[int, int]] = []
    unasked = job.unasked
    while drafts and unasked > 0 and len(batches) < count:
        passage_id = min(drafts, key=load.__getitem__)
        asked = min(unasked, size, max(1, job.requested // usable - load[passage_id]))
        batches.append((passage_id, asked))
        load[passage_id] += asked
        unasked -= asked
    return batches


async def hand_over(call: Call, job: GenerationState, batch: int, passage: StoredPassage) -> TaskPassage | None:
    """Copy the passage to S3 for the batch's worker. None if the batch has been closed meanwhile."""
    content = passage.text.encode()
    async with uploads.uploading(call) as staging:
        with tempfile.NamedTemporaryFile(prefix="evalstore-") as spool:
            spool.write(content)
            spool.flush()
            digest = hashlib.sha256(content).hexdigest()
            copy = await staging.stage(SpooledFile(Path(spool.name), len(content), digest, "passage.txt", ""))
        grant = await call.services.store.grant_download(copy.id, staged=True)
        async with jobs.locked(call, queries, job.id) as (_, current):
            if batch not in current.batch_passages:
                return None
            current.batch_passages[batch].copies.append(copy.id)
        staging.own.clear()
    return TaskPassage(filename=job.sources[passage.source].filename, grant=grant)


async def close_batches(call: Call, tx: Connection, job: GenerationState, batches: Iterable[int]) -> None:
    """Forget these open batches, and have the copies of their passages destroyed."""
    copies = []
    for batch in list(batches):
        del job.open_batches[batch]
        if passage := job.batch_passages.pop(batch, None):
            copies += passage.copies
    await pending_objects.abandon(call, tx, copies)


async def with_evidence(
    tx: Connection, job: GenerationState, shown: StoredPassage | None, draft: StoredDraft
) -> StoredDraft | None:
    """The draft with the source's own words as its quotations, and their place in its metadata.

    None if it has no quotation, or has one that is in no source.
    """
    found = []
    for quotation in draft.content.reference_context:
        if (place := await _find(tx, job, shown, quotation)) is None:
            return None
        found.append(place)
    if not found:
        return None
    passage, start, _ = found[0]
    origin: dict[str, object] = {"document": job.sources[passage.source].filename, "passage": passage.number}
    if passage.page:
        origin["page"] = passage.page
    else:
        origin["line"] = passage.first_line + len(LINE_END.findall(passage.text, 0, start))
    metadata = draft.content.metadata
    for name in (name for name, value in origin.items() if metadata.get(name, value) != value):
        job.warn(f"A draft's own {name!r} in metadata was replaced with that of its quotation.")
    quotations = list(dict.fromkeys(passage.text[start:end] for passage, start, end in found))
    content: NewExample = draft.content.model_copy(
        update={"reference_context": quotations, "metadata": metadata | origin}
    )
    return draft._replace(content=content, passage=passage.id)


async def finish(tx: Connection, job: GenerationState) -> None:
    """Report the passages that have no example, and destroy the text. A review may still change the report."""
    uncovered = await passages.without_examples(tx, job.id)
    ranges: list[list[PassageRange]] = [[] for _ in job.sources]
    # The ids of consecutive passages keep the same distance from their places in the list.
    for (source, _), run in groupby(enumerate(uncovered), lambda item: (item[1].source, item[1].id - item[0])):
        members = [passage for _, passage in run]
        ranges[source].append(_range_of(members[0], members[-1]))
    job.sources = [report.model_copy(update={"uncovered": r}) for report, r in zip(job.sources, ranges, strict=True)]
    await (passages.delete(tx, job.id) if job.has_ended else passages.erase(tx, job.id))


async def _files_of(call: Call, staging: uploads.Uploads, sources: Sequence[SourceDocument]) -> list[tuple[str, bytes]]:
    files: dict[str, bytes] = {}
    room = most = call.settings.generation_source_max_bytes
    for place, source in enumerate(sources):
        if source.upload_id:
            intent = await staging.resume(source.upload_id)
            if intent.size > room:
                raise sources_too_large(most)
            async with aclosing(uploads.staged_bytes(call, intent)) as chunks:
                filename, content = intent.filename, b"".join([chunk async for chunk in chunks])
        else:
            filename = source.filename or ""
            require_short(f"sources.{place}.filename", filename, call.settings)
            content = await asyncio.to_thread(_bytes_of, filename, source)
        if (room := room - len(content)) < 0:
            raise sources_too_large(most)
        if filename in files:
            raise invalid("sources", f"has two documents named {filename!r}, and an example names its own; rename one")
        files[filename] = content
    return list(files.items())


def _bytes_of(filename: str, source: SourceDocument) -> bytes:
    content = source.content or ""
    if source.encoding == "text" or not (source.encoding or filename.lower().endswith(".pdf")):
        return content.encode()
    try:
        # The `base64` command breaks its output into lines.
        return base64.b64decode("".join(content.split()), validate=True)
    except ValueError:
        raise Invalid(
            f"The content of the source {filename!r} is not base64. "
            'Encode the file, or send text with "encoding": "text".'
        ) from None


def _turns(lengths: Sequence[int], requested: int) -> dict[tuple[int, int], int]:
    """The turn of each passage, by its source and number. Every document has an early turn, and a long one has more."""
    shares = sorted((place / length, source) for source, length in enumerate(lengths) for place in range(length))
    due = Counter(source for _, source in shares[:requested])
    numbers = [iter(_spread(length, due[source])) for source, length in enumerate(lengths)]
    return {(source, next(numbers[source])): turn for turn, (_, source) in enumerate(shares)}


def _spread(length: int, due: int) -> list[int]:
    """A document's passages in turn: first `due` of them at even steps, then the others, for any that fail."""
    first = [1 + (2 * step + 1) * length // (2 * due) for step in range(due)]
    # Steps of the golden ratio keep the next few far apart, however many are taken.
    return first + sorted({*range(1, length + 1)} - {*first}, key=lambda number: number * _GOLDEN_RATIO % 1)


async def _find(
    tx: Connection, job: GenerationState, shown: StoredPassage | None, quotation: str
) -> tuple[StoredPassage, int, int] | None:
    if shown and (span := evidence.span_of(quotation, shown.text)):
        return shown, *span
    # An orchestrator that knows the document may quote a part that it was not shown.
    for passage in await passages.containing(tx, job.id, evidence.sought(quotation)):
        if span := evidence.span_of(quotation, passage.text):
            return passage, *span
    return None


def _range_of(first: StoredPassage, last: StoredPassage) -> PassageRange:
    unit, start, end = ("page", first.page, last.page) if first.page else ("line", first.first_line, last.last_line)
    location = f"{unit} {start}" if start == end else f"{unit}s {start}-{end}"
    return PassageRange(first_passage=first.number, last_passage=last.number, location=location)
