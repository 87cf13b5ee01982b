"""The errors that are not a server's refusal. Those are in `evalstore.errors`."""

from collections.abc import Sequence
from typing import ClassVar, Self

from evalstore.errors import EvalstoreError
from evalstore.models.generations import Generation
from evalstore.models.runs import Run


class TransportError(EvalstoreError):
    """No whole answer came from evalstore, so there is no HTTP status. A write may or may not have been made."""

    status = 0
    code = "TRANSPORT_ERROR"


class Unreachable(TransportError):
    """No connection could be made."""

    code = "UNREACHABLE"


class TimedOut(TransportError, TimeoutError):
    """The server stayed silent for longer than the client's `timeout` or `bulk_timeout`."""

    code = "TIMED_OUT"


class _JobFailed(EvalstoreError):
    status = 0
    _noun: ClassVar[str]

    @classmethod
    def of(cls, job: Generation | Run) -> Self:
        error = cls(job.error.message if job.error else f"The {cls._noun} failed.")
        if job.error:
            error.code = job.error.code
        if isinstance(error, RunFailed) and isinstance(job, Run):
            error.gate_failures = job.gate_failures
        return error


class GenerationFailed(_JobFailed):
    """A generation ended with no examples. `code` is the job's own, such as AGENT_UNREACHABLE."""

    code = "GENERATION_FAILED"
    _noun = "generation"


class RunFailed(_JobFailed):
    """A run ended before every example had its trial. `code` is the job's own, such as RUN_STALLED."""

    code = "RUN_FAILED"
    _noun = "run"
    gate_failures: Sequence[str] = ()
    """The run's own. It has some if it stopped because its agent could not be measured."""
