"""Everything that can go wrong, with the same classes on the server and in the client."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Problem:
    """One fault in a request or a file."""

    message: str
    field: str | None = None
    line: int | None = None


class EvalstoreError(Exception):
    """The root of all errors. The message names the cause, the place and the way out."""

    status = 500
    code = "INTERNAL_ERROR"

    def __init__(self, message: str, problems: Iterable[Problem] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.problems = tuple(problems)


class Malformed(EvalstoreError):
    status = 400
    code = "MALFORMED_REQUEST"


class Unauthorized(EvalstoreError):
    status = 401
    code = "UNAUTHORIZED"


class Forbidden(EvalstoreError):
    status = 403
    code = "FORBIDDEN"


class NotFound(EvalstoreError):
    status = 404
    code = "NOT_FOUND"


class MethodNotAllowed(EvalstoreError):
    status = 405
    code = "METHOD_NOT_ALLOWED"


class Conflict(EvalstoreError):
    status = 409
    code = "CONFLICT"


class VersionConflict(Conflict):
    code = "VERSION_CONFLICT"


class NameTaken(Conflict):
    code = "NAME_TAKEN"


class KeyTaken(Conflict):
    code = "EXAMPLE_KEY_TAKEN"


class IdempotencyKeyReused(Conflict):
    code = "IDEMPOTENCY_KEY_REUSED"


class UnsafeImport(Conflict):
    code = "UNSAFE_IMPORT"


class UnsafeRestore(Conflict):
    code = "UNSAFE_RESTORE"


class ReadOnlyDataset(Conflict):
    code = "DATASET_READ_ONLY"


class Gone(EvalstoreError):
    status = 410
    code = "GONE"


class ArtifactGone(Gone):
    code = "ARTIFACT_NO_LONGER_AVAILABLE"


class ArtifactLost(ArtifactGone):
    """Nobody removed the file, but S3 storage no longer has its bytes."""

    code = "ARTIFACT_LOST"


class TooLarge(EvalstoreError):
    status = 413
    code = "TOO_LARGE"


class ArtifactTooLarge(TooLarge):
    code = "EXAMPLE_ARTIFACT_TOO_LARGE"


class DatasetQuotaReached(TooLarge):
    code = "DATASET_ARTIFACT_TOTAL_BYTES_CAP_REACHED"


class ProjectQuotaReached(DatasetQuotaReached):
    code = "PROJECT_ARTIFACT_BYTES_LIMIT_REACHED"


class UnsupportedMediaType(EvalstoreError):
    status = 415
    code = "UNSUPPORTED_MEDIA_TYPE"


class ArtifactTypeNotAllowed(UnsupportedMediaType):
    code = "ARTIFACT_TYPE_NOT_ALLOWED"


class Invalid(EvalstoreError):
    status = 422
    code = "VALIDATION_FAILED"


class ImportInvalid(Invalid):
    code = "IMPORT_INVALID"


class SchemaViolated(Invalid):
    code = "SCHEMA_VIOLATED"


class ExpectedArtifactNotText(Invalid):
    code = "EXPECTED_ARTIFACT_NOT_TEXT"


class AgentNotFound(Invalid):
    code = "AGENT_NOT_FOUND"


class MeshBucketNotSet(Invalid):
    code = "MESH_BUCKET_NOT_SET"


class Unavailable(EvalstoreError):
    """Nothing is wrong with the request: the same one may succeed shortly."""

    status = 503
    code = "SERVICE_UNAVAILABLE"


class ArtifactServiceUnavailable(Unavailable):
    code = "ARTIFACT_SERVICE_UNAVAILABLE"


class OutcomeUnknown(Unavailable):
    """The write may have been saved. Any other 503 means that this attempt changed nothing."""

    code = "OUTCOME_UNKNOWN"


def error_to_json(error: EvalstoreError) -> dict[str, Any]:
    body: dict[str, Any] = {"code": error.code, "message": error.message}
    if error.problems:
        body["validationDetails"] = [
            {"message": problem.message, "field": problem.field, "line": problem.line} for problem in error.problems
        ]
    return body


def error_from_json(status: int, body: dict[str, Any]) -> EvalstoreError:
    """Rebuild an error that another process raised. An unknown code gets its status's class."""
    kinds = list(_family(EvalstoreError))
    matches = [kind for kind in kinds if kind.code == body["code"]]
    matches += [kind for kind in kinds if kind.status == status]
    problems = (
        Problem(detail["message"], detail.get("field"), detail.get("line"))
        for detail in body.get("validationDetails", ())
    )
    error = next(iter(matches), EvalstoreError)(body["message"], problems)
    error.status, error.code = status, body["code"]
    return error


def _family(kind: type[EvalstoreError]) -> Iterator[type[EvalstoreError]]:
    yield kind
    for child in kind.__subclasses__():
        yield from _family(child)
