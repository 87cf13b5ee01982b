"""Everything that can go wrong, with the same classes on the server and in the client."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Problem:
    """One fault in a request or a file."""

    message: str
    field: str | None = None
    line: int | None = None


class EvalstoreError(Exception):
    """The root of all errors. As a reply, it is a fault in the server, whose log has the `errorId`."""

    status = 500
    code = "INTERNAL_ERROR"
    columns: Sequence[str] = ()
    """For a refused import, the file's columns as far as it was read. Options such as `map` take these names."""

    def __init__(self, message: str, problems: Iterable[Problem] = ()) -> None:
        super().__init__(message)
        self.message = message
        self.problems = tuple(problems)


class Malformed(EvalstoreError):
    """The request cannot be parsed."""

    status = 400
    code = "MALFORMED_REQUEST"


class Unauthorized(EvalstoreError):
    """The token is missing, wrong or expired."""

    status = 401
    code = "UNAUTHORIZED"


class Forbidden(EvalstoreError):
    """The caller's role does not allow this."""

    status = 403
    code = "FORBIDDEN"


class NotFound(EvalstoreError):
    """There is no such thing, or it is in a project where the caller has no role."""

    status = 404
    code = "NOT_FOUND"


class MethodNotAllowed(EvalstoreError):
    """The path does not take this HTTP method."""

    status = 405
    code = "METHOD_NOT_ALLOWED"


class Conflict(EvalstoreError):
    """The request does not fit what is stored, or something would be lost."""

    status = 409
    code = "CONFLICT"


class VersionConflict(Conflict):
    """The dataset or example has changed since the version in `ifVersion`."""

    code = "VERSION_CONFLICT"


class NameTaken(Conflict):
    """That name, or one that looks like it, is in use."""

    code = "NAME_TAKEN"


class KeyTaken(Conflict):
    """Another example of the dataset has that key."""

    code = "EXAMPLE_KEY_TAKEN"


class IdempotencyKeyReused(Conflict):
    """The idempotency key was already used for a different request."""

    code = "IDEMPOTENCY_KEY_REUSED"


class UnsafeImport(Conflict):
    """The import would overwrite, repeat or destroy something, probably by mistake. The message says what to do."""

    code = "UNSAFE_IMPORT"


class UnsafeRestore(Conflict):
    """The restore would destroy files. Release them first, or force or confirm it."""

    code = "UNSAFE_RESTORE"


class ReadOnlyDataset(Conflict):
    """A bundled dataset cannot be changed. Copy it first."""

    code = "DATASET_READ_ONLY"


class Gone(EvalstoreError):
    """The upload has expired, was used, or was refused."""

    status = 410
    code = "GONE"


class ArtifactGone(Gone):
    """The file was removed or replaced, and no release held it."""

    code = "ARTIFACT_NO_LONGER_AVAILABLE"


class ArtifactLost(ArtifactGone):
    """Nobody removed the file, but S3 storage no longer has its bytes."""

    code = "ARTIFACT_LOST"


class TooLarge(EvalstoreError):
    """The request would pass a limit, which the message names."""

    status = 413
    code = "TOO_LARGE"


class ArtifactTooLarge(TooLarge):
    """The file is larger than `EVAL_EXAMPLE_ARTIFACT_MAX_BYTES`."""

    code = "EXAMPLE_ARTIFACT_TOO_LARGE"


class DatasetQuotaReached(TooLarge):
    """The dataset's files would pass `EVAL_DATASET_ARTIFACT_MAX_TOTAL_BYTES`."""

    code = "DATASET_ARTIFACT_TOTAL_BYTES_CAP_REACHED"


class ProjectQuotaReached(DatasetQuotaReached):
    """The files of the project's datasets would pass its quota."""

    code = "PROJECT_ARTIFACT_BYTES_LIMIT_REACHED"


class UnsupportedMediaType(EvalstoreError):
    """The body is not in the form that the route takes, such as a file that is not sent as a form."""

    status = 415
    code = "UNSUPPORTED_MEDIA_TYPE"


class ArtifactTypeNotAllowed(UnsupportedMediaType):
    """The file's media type is not in `EVAL_EXAMPLE_ARTIFACT_ALLOWED_MIME`."""

    code = "ARTIFACT_TYPE_NOT_ALLOWED"


class Invalid(EvalstoreError):
    """A field is missing, unknown or has a wrong value."""

    status = 422
    code = "VALIDATION_FAILED"


class ImportInvalid(Invalid):
    """The file has faults, and nothing was imported. The first 20 are listed by line."""

    code = "IMPORT_INVALID"


class SchemaViolated(Invalid):
    """An example would break its dataset's schema."""

    code = "SCHEMA_VIOLATED"


class ExpectedArtifactNotText(Invalid):
    """An expected file must be text, whatever media type it declares."""

    code = "EXPECTED_ARTIFACT_NOT_TEXT"


class AgentNotFound(Invalid):
    """The project has no agent of that name."""

    code = "AGENT_NOT_FOUND"


class MeshBucketNotSet(Invalid):
    """The agent takes files by URI, and `EVAL_MESH_BUCKET_NAME` is not set."""

    code = "MESH_BUCKET_NOT_SET"


class Unavailable(EvalstoreError):
    """Nothing is wrong with the request: the same one may succeed shortly."""

    status = 503
    code = "SERVICE_UNAVAILABLE"


class ArtifactServiceUnavailable(Unavailable):
    """The artifact store, the broker or S3 storage is down. Examples still work, and so does removing a file."""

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
    if error.columns:
        body["columns"] = list(error.columns)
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
    error.status, error.code, error.columns = status, body["code"], body.get("columns", ())
    return error


def _family(kind: type[EvalstoreError]) -> Iterator[type[EvalstoreError]]:
    yield kind
    for child in kind.__subclasses__():
        yield from _family(child)
