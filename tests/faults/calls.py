"""A write as its client saw it. The checks hold the cluster to this record."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

SUCCEEDED, FAILED, UNKNOWN = "succeeded", "failed", "unknown"


class Answer(NamedTuple):
    outcome: str
    status: int | None = None
    code: str | None = None
    data: dict | None = None

    @classmethod
    def of(cls, response):
        """Any error but a 500 or OUTCOME_UNKNOWN is taken as a promise that this attempt changed nothing."""
        body = response.json() if response.text else {}
        if response.is_success:
            return cls(SUCCEEDED, response.status_code, data=body.get("data"))
        is_unknown = response.status_code == 500 or body["code"] == "OUTCOME_UNKNOWN"
        return cls(UNKNOWN if is_unknown else FAILED, response.status_code, body["code"], body)

    @property
    def is_worth_retrying(self):
        return self.outcome != SUCCEEDED and self.status in (None, 429, 500, 503)


NOT_SENT, NO_ANSWER = Answer(FAILED), Answer(UNKNOWN)


@dataclass
class Call:
    id: str
    """Also its idempotency key, and the mark by which its effect is found. It starts with the transport."""
    operation: str
    fields: dict
    dataset_id: str | None = None
    change: dict | None = None
    """For a call that makes a version: each prompt, to its new fields or to None for a deletion."""
    file: bytes | None = None
    answers: list[Answer] = field(default_factory=list)

    @property
    def key_hash(self):
        return hashlib.sha256(self.id.encode()).digest()

    @property
    def outcome(self):
        """A refusal does not clear up an earlier attempt, which may still be under way."""
        if any(answer.code == "GONE" for answer in self.answers):
            return FAILED  # This one does: no attempt can use the upload now, and one that had would be replayed.
        outcomes = {answer.outcome for answer in self.answers}
        return SUCCEEDED if SUCCEEDED in outcomes else UNKNOWN if UNKNOWN in outcomes else FAILED

    @property
    def reply(self):
        return self.answers[-1].data if self.outcome == SUCCEEDED else None

    def __str__(self):
        return f"{self.operation} {self.id} ({', '.join(a.code or a.outcome for a in self.answers)})"


@dataclass
class Journal:
    calls: list[Call] = field(default_factory=list)
    digests: list[tuple[str, int, str]] = field(default_factory=list)
    """Dataset, version and digest, as they were read during the faults."""
