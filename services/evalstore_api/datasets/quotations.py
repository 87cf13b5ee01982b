"""Recognises a purged example's text where no id ties it to the example: in a command, a draft or a message.

Sharing a string is not enough, since "yes" or a common instruction belongs to any number of examples. A text counts
only if it is distinctive, and no remaining example of the purged datasets has it.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any
from uuid import UUID

from evalstore._internal import exact_json
from evalstore._internal.rows import CONTENT_FIELDS, JSON_FIELDS
from evalstore_api.core.database import Connection
from evalstore_api.datasets.queries import purges
from evalstore_api.datasets.queries.revisions import Revision

REDACTED = "[purged]"
_PHRASE_LENGTH = 20
_IDENTIFIER_LENGTH = 8
_IDENTIFIER_MARK = re.compile(r"[\d@]")
# The fields of a stored reply that may quote an example: an error's message, a generation's focus and sources, and
# what an import says of its file. Redacting any other field could leave a reply that no longer parses.
_FREE_TEXT = {"message", "focus", "filename", "columns", "mapping", "warnings"}


def scalars_of(document: object) -> Iterator[object]:
    """Every name and value in a JSON document."""
    pending = [document]
    while pending:
        item = pending.pop()
        if isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list):
            pending += item
        else:
            yield item


def within_json(text: str) -> str:
    return exact_json.dumps(text)[1:-1]


def is_distinctive(text: str) -> bool:
    """A phrase, or something like an account number or an address."""
    length = len(text.strip().encode())
    return length >= _PHRASE_LENGTH or (length >= _IDENTIFIER_LENGTH and bool(_IDENTIFIER_MARK.search(text)))


class Quotations:
    """The texts of a purged example. Its methods are for the purge's transaction, once the revisions are deleted."""

    def __init__(self, tx: Connection, revisions: Sequence[Revision], file_texts: Iterable[str]) -> None:
        self._tx = tx
        self.revisions = revisions
        self.dataset_ids = {revision.dataset_id for revision in revisions}
        self.example_ids = {revision.example_id for revision in revisions}
        self.prompts = {revision.prompt for revision in revisions}
        fields = [
            exact_json.loads(text) if name in JSON_FIELDS else text
            for revision in revisions
            for name in CONTENT_FIELDS
            if (text := getattr(revision, name))
        ]
        self.values = {*scalars_of(fields), *file_texts}
        # Longest first, so that redacting a part cannot hide the whole.
        self.texts = sorted(
            (value for value in self.values if isinstance(value, str) and is_distinctive(value)), key=len, reverse=True
        )
        self._is_own: dict[str, bool] = {}

    async def are_in(self, strings: Iterable[str], prompts: Collection[str], dataset_id: UUID | None) -> bool:
        """Whether something that is meant for this dataset quotes the example. `prompts` are those that it would add.

        Another dataset may well have the same answer or label, so there only the example's prompt counts.
        """
        whole = "\0".join(strings)
        if dataset_id in self.dataset_ids:
            found = [*self.prompts.intersection(prompts), *(text for text in self.texts if text in whole)]
        else:
            found = [prompt for prompt in self.prompts if is_distinctive(prompt) and prompt in whole]
        for text in found:
            if await self._belongs_to_no_other(text):
                return True
        return False

    async def redact(self, quoting: str) -> str:
        for text in self.texts:
            if text in quoting and await self._belongs_to_no_other(text):
                quoting = quoting.replace(text, REDACTED)
        return quoting

    async def redact_json(self, stored: str) -> str:
        """Redact the free text in one of evalstore's own replies or errors."""
        document = exact_json.loads(stored)
        redacted = await self._redact_within(document, is_free_text=False)
        return stored if redacted == document else exact_json.dumps(redacted)

    async def redact_conversation(self, stored: str) -> str:
        """Redact a trial's transcript or tool calls, where the agent chose every value and the arguments' names."""
        document = exact_json.loads(stored)
        redacted = await self._redact_everywhere(document)
        return stored if redacted == document else exact_json.dumps(redacted)

    async def _redact_everywhere(self, value: Any) -> Any:
        if isinstance(value, list):
            return [await self._redact_everywhere(item) for item in value]
        if isinstance(value, dict):
            # None of our own names is distinctive, so they all stay.
            return {await self.redact(name): await self._redact_everywhere(item) for name, item in value.items()}
        return await self.redact(value) if isinstance(value, str) else value

    async def _redact_within(self, value: Any, *, is_free_text: bool) -> Any:
        if isinstance(value, list):
            return [await self._redact_within(item, is_free_text=is_free_text) for item in value]
        if isinstance(value, dict):
            if value.get("filename") and value.get("exampleId") in set(map(str, self.example_ids)):
                return value | {"filename": REDACTED}
            return {
                name: await self._redact_within(item, is_free_text=is_free_text or name in _FREE_TEXT)
                for name, item in value.items()
            }
        return await self.redact(value) if is_free_text and isinstance(value, str) else value

    async def _belongs_to_no_other(self, text: str) -> bool:
        # This reads the datasets whole, so it is asked only about a text that was found somewhere.
        if text not in self._is_own:
            self._is_own[text] = not await purges.text_remains(
                self._tx, self.dataset_ids, text, within_json(text), anywhere=is_distinctive(text)
            )
        return self._is_own[text]
