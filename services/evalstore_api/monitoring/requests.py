"""Counts and times requests. Every label comes from a fixed set, and none from the caller."""

import time
from functools import cache
from typing import Literal

from opentelemetry.trace import Span
from prometheus_client import Counter, Histogram

from evalstore_runtime import tracing

Transport = Literal["http", "queue"]

_LABELS = ("operation", "transport", "status")
_REQUESTS = Counter("evalstore_requests", "Requests answered.", _LABELS)
_DURATIONS = Histogram(
    "evalstore_request_duration_seconds",
    "From taking a request to answering it.",
    _LABELS,
    buckets=(0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60),
)


def record_request(span: Span, operation: str, transport: Transport, status: int, started: float) -> None:
    count, duration = _series(operation, transport, status)
    count.inc()
    duration.observe(time.perf_counter() - started)
    span.set_attribute("http.response.status_code" if transport == "http" else "evalstore.status", status)
    if status >= 500:
        tracing.mark_failed(span, str(status))


@cache
def _series(*labels: str | int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(*labels), _DURATIONS.labels(*labels)
