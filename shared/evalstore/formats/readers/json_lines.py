"""Reads JSON Lines."""

import json
from functools import partial

from evalstore.formats import json_values
from evalstore.formats.readers.text import TextFile, lines_starting
from evalstore.formats.reading import Reading, Records


def read(file: TextFile, reading: Reading) -> Records:
    max_size = reading.max_record_size
    file.check_row_count(partial(lines_starting, "{"))
    with file.open() as text:
        for line, content in enumerate(iter(partial(text.readline, max_size), ""), 1):
            while content[-1] not in "\r\n" and (more := text.readline(max_size)):
                content += more
                if json_values.is_too_large(content, max_size):
                    raise reading.refusal(reading.example_too_large, line)
            # Files that were joined end to end keep their byte-order marks.
            if not (content := content.lstrip("\ufeff")) or content.isspace():
                reading.skip_blank_row()
                continue
            try:
                record = json_values.parse(content)
            except json_values.PARSE_ERRORS as error:
                place = f", at column {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else ""
                reading.problem(f"The line {json_values.explain(error)}{place}.", line)
            else:
                yield line, record
