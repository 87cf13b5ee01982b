"""Reads a file of examples with the reader that the server uses."""

import tempfile
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from operator import itemgetter
from pathlib import Path
from typing import Any

from evalstore.dataset.origin import ReadFile, file_out_of_reach, files_of
from evalstore.formats import Attachment, ExampleFile, extract_attachment, plain_file
from evalstore.models.artifacts import Artifact, ArtifactRole
from evalstore.models.examples import Example, Source
from evalstore.models.imports import ReadOptions
from evalstore.rows import settled_numbers

_FIELD_OF_ROLE = {ArtifactRole.INPUT: "input_artifact", ArtifactRole.EXPECTED: "expected_artifact"}


def read(path: Path, options: ReadOptions) -> tuple[list[Example], ReadFile, list[str]]:
    """The examples as an import would number them, the way to their files, and the reader's warnings."""
    file = ExampleFile(path, options)
    rows = [row for _, row in file]
    artifacts: dict[int | None, dict[str, Artifact]] = {}
    for attachment in file.attachments:
        artifacts.setdefault(attachment.sequence_number, {})[_FIELD_OF_ROLE[attachment.role]] = _artifact(attachment)

    numbers, source = settled_numbers(row.sequence_number for row in rows), Source(kind="imported", file=path.name)
    examples = [
        Example.from_row(row, sequence_number=number, source=source, **artifacts.get(row.sequence_number, {}))
        for number, row in sorted(zip(numbers, rows, strict=True), key=itemgetter(0))
    ]
    return examples, _BundledFiles(path.resolve(), file.attachments), file.report.warnings


def _artifact(attachment: Attachment) -> Artifact:
    return Artifact(
        version=0, **{name: getattr(attachment, name) for name in Artifact.model_fields.keys() - {"version"}}
    )


class _BundledFiles:
    """Takes files out of a bundle by their hashes. A gzipped one is unpacked once, when the first is read."""

    def __init__(self, path: Path, attachments: Iterable[Attachment]) -> None:
        self._path = path
        self._by_hash = {attachment.content_hash: attachment for attachment in attachments}
        self._plain: Path | None = None

    def __call__(self, example: Example, role: ArtifactRole) -> bytes:
        artifact = dict(files_of(example))[role]
        if artifact.content_hash not in self._by_hash:
            raise file_out_of_reach(artifact.filename)
        if self._plain is None:
            stack = ExitStack()
            weakref.finalize(self, stack.close)
            self._plain = stack.enter_context(plain_file(self._path))
        with tempfile.TemporaryDirectory() as folder:
            extract_attachment(self._plain, self._by_hash[artifact.content_hash], Path(folder, "file"))
            return Path(folder, "file").read_bytes()

    def __getstate__(self) -> dict[str, Any]:
        """A pickle may outlive the unpacked copy."""
        return vars(self) | {"_plain": None}
