"""A reader for each format. Each yields records, and leaves their meaning to the mapping."""

import re
from collections.abc import Generator
from pathlib import Path
from typing import Any, Literal

from evalstore.formats._readers import bundle, delimited, json_text
from evalstore.formats._readers.sources import NOT_EXAMPLES, OpenBytes, TextFile, open_zip, plain_file, unpacker
from evalstore.formats._reading import MANIFEST_MEMBER, Reading, Records
from evalstore.models.imports import ImportFormat

BinaryFormat = Literal["xlsx", "parquet", "bundle"]

_UNSUPPORTED = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel file. Save it as .xlsx or CSV, with no password",
    b"version https://git-lfs": "a Git LFS pointer. Fetch the real file with `git lfs pull`",
    b"<!DOCTYPE html": "a web page. Download the raw file",
    b"%PDF-": "a PDF. Save the examples as CSV, JSON or xlsx",
    **dict.fromkeys((b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a"), f"an image. {NOT_EXAMPLES}"),
    b"SQLite format 3\0": "a SQLite database. Save its table as CSV",
    b"ARROW1\0": "an Arrow file. Save it as Parquet",
    b"\x1f\x8b": "gzipped twice. Unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
}
_FORMAT_OF_EXTENSION: dict[str, ImportFormat] = {
    "csv": "csv",
    "tsv": "tsv",
    "tab": "tsv",
    "json": "json",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "yaml": "yaml",
    "yml": "yaml",
}
_JSON = re.compile(r"""(?:\s*+//[^\r\n]*+)*+\s*(?:\{\s*["'}]|\[\s*[{\["\]])""")
_JSON_LINES = re.compile(r"\s*\{[^\r\n]*[^\s,:\[{][ \t]*[\r\n][\s\ufeff]*\{")
_JSON_DOCUMENT = re.compile(r"\s*(?:\[|\{[ \t]*[\r\n])")
_YAML_PREAMBLE = re.compile(r"(?:\s*+#[^\r\n]*+)*+\s*+")
_YAML = re.compile(r"%YAML|---\s|-\s+(?:[{&#]|[\w\"' -]{1,80}:\s)")
_YAML_MEMBER = re.compile(r"[\w\"' -]{1,80}:(?:[^\S\r\n][^\r\n]*)?(?:[\r\n]+|\Z)")


def read_records(path: Path, filename: str, reading: Reading) -> Generator[tuple[int, Any], None, None]:
    open_bytes = unpacker(path, reading)
    if (packaged := _binary_format(open_bytes, reading)) is None:
        yield from _read_text(TextFile(open_bytes, reading), filename, reading)
        return
    reading.report.format = packaged
    with plain_file(path) as plain:
        if packaged == "bundle":
            yield from bundle.read(plain, reading)
        # The libraries of the other two are extras, and slow to import.
        elif packaged == "xlsx":
            from evalstore.formats._readers import xlsx

            yield from xlsx.read(plain, reading)
        else:
            from evalstore.formats._readers import parquet

            yield from parquet.read(plain, reading)


def _read_text(file: TextFile, filename: str, reading: Reading) -> Records:
    if file.head.startswith("```"):
        raise reading.refusal("The file starts with a Markdown code fence. Remove both ``` lines.", 1)
    reading.report.format = _text_format(file.head, filename, reading.options.format)
    match reading.report.format:
        case "json":
            return json_text.read_document(file, reading)
        case "jsonl":
            return json_text.read_lines(file, reading)
        case "yaml":
            from evalstore.formats._readers import yaml_text

            return yaml_text.read(file, reading)
        case _:
            return delimited.read(file, reading)


def _binary_format(open_bytes: OpenBytes, reading: Reading) -> BinaryFormat | None:
    """The format that the file's first bytes show, or None for text."""
    with open_bytes() as file:
        start = file.read(32)
    for magic, description in _UNSUPPORTED.items():
        if start.startswith(magic):
            raise reading.refusal(f"The file is {description}.")
    found: BinaryFormat | None = None
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        found = _zip_format(open_bytes, reading)
    elif start.startswith(b"PAR1\x15"):
        found = "parquet"
    stated = reading.options.format
    if stated and stated != found and (found or stated in ("xlsx", "parquet", "bundle")):
        raise reading.refusal(f"The format is given as {stated}, but the file is {found or 'not that'}.")
    return found


def _zip_format(open_bytes: OpenBytes, reading: Reading) -> BinaryFormat:
    with open_bytes() as file, open_zip(file, reading) as archive:
        members = archive.namelist()
    if "xl/workbook.xml" in members:
        return "xlsx"
    if MANIFEST_MEMBER in members:
        return "bundle"
    raise reading.refusal("The zip is neither an xlsx workbook nor a bundle. Import the file inside it.")


def _text_format(head: str, filename: str, stated: ImportFormat | None) -> ImportFormat:
    """The format that is stated or, failing that, that the text's start and the file's name suggest."""
    named = stated or _FORMAT_OF_EXTENSION.get(filename.lower().removesuffix(".gz").rpartition(".")[2])
    # People call JSON Lines .json, and arrays .jsonl, so the content decides between the two.
    if named in ("json", "jsonl") or (not stated and named != "yaml" and _JSON.match(head)):
        if _JSON_DOCUMENT.match(head):
            return "json"
        return "jsonl" if named == "jsonl" or _JSON_LINES.match(head) else "json"
    return named or ("yaml" if _is_yaml(head) else "csv")


def _is_yaml(head: str) -> bool:
    body = _YAML_PREAMBLE.sub("", head, count=1)
    if _YAML.match(body):
        return True
    # A table's title may have a colon too, but what follows it is no further member, item or indent.
    if (first := _YAML_MEMBER.match(body)) is None:
        return False
    for line in filter(str.strip, body[first.end() :].splitlines()[:20]):
        if line.startswith((" ", "\t", "- ")) or line in ("-", "---"):
            return True
        if not line.startswith("#") and not _YAML_MEMBER.match(line):
            return False
    return True
