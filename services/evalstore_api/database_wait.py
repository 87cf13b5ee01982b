"""At start, waits for a database that is down, and stops by name at a fault that no waiting would mend."""

import logging
import ssl

import asyncpg
import tenacity

from evalstore.errors import Unavailable
from evalstore_runtime.logs import describe

log = logging.getLogger(__name__)

_REFUSALS = (asyncpg.InvalidAuthorizationSpecificationError, asyncpg.InvalidCatalogNameError)
_BAD_OPTIONS = (asyncpg.ClientConfigurationError, asyncpg.UndefinedObjectError, asyncpg.InvalidParameterValueError)


def _misconfiguration(cause: BaseException) -> str | None:
    if isinstance(cause, _REFUSALS):
        return f"PostgreSQL refuses EVAL_DATABASE_URL: {cause}."
    if isinstance(cause, _BAD_OPTIONS):  # Their text may quote the URL.
        return (
            "EVAL_DATABASE_URL has an option that cannot be used. Some of libpq's, such as connect_timeout, are not "
            "known here, and sslmode=verify-full needs sslrootcert=FILE, a file of trusted certificates that exists."
        )
    # asyncpg has no class for this one.
    if isinstance(cause, ConnectionError) and "rejected SSL upgrade" in str(cause):
        return "EVAL_DATABASE_URL requires TLS, which PostgreSQL does not offer. Turn it on there, or change sslmode."
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"PostgreSQL's certificate does not suit EVAL_DATABASE_URL's host or sslrootcert: {cause.verify_message}"
    return None


def _report_wait(attempt: tenacity.RetryCallState) -> None:
    error = attempt.outcome.exception() if attempt.outcome else None
    if cause := error and error.__cause__:
        if fault := _misconfiguration(cause):
            raise SystemExit(fault)
        if attempt.attempt_number % 50 == 1:
            log.warning("waiting for the database", extra={"error": describe(cause), "check": "EVAL_DATABASE_URL"})


waiting_for_database = tenacity.retry(
    retry=tenacity.retry_if_exception_type(Unavailable),
    wait=tenacity.wait_random(0.1, 0.3),
    before_sleep=_report_wait,
)
