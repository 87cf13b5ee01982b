"""One JSON object per line on standard error. Pass details as `extra`."""

import asyncio
import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any

from evalstore_runtime import tracing

_STANDARD_ATTRIBUTES = {*logging.makeLogRecord({}).__dict__, "message"}
# These quote the messages, URLs and headers that they handle.
_TALKATIVE_LIBRARIES = (
    *("a2a", "aio_pika", "aiormq", "botocore", "httpcore", "httpx"),
    *("opentelemetry.trace", "opentelemetry.util", "urllib3"),
)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            **tracing.current_ids(),
        }
        entry |= {name: value for name, value in vars(record).items() if name not in _STANDARD_ATTRIBUTES}
        if record.exc_info and (error := record.exc_info[1]):
            entry["error"] = describe(error)
            entry["traceback"] = [
                f"{frame.filename}:{frame.lineno} {frame.name}" for frame in traceback.extract_tb(error.__traceback__)
            ]
        return json.dumps(entry, default=str)


def describe(error: BaseException) -> str:
    """Name an error without its text, which may quote an example, a token or a signed URL."""
    name = type(error).__name__
    return f"{name}: {error.strerror}" if isinstance(error, OSError) and error.strerror else name


def log_loop_fault(_: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """asyncio's own report would quote the exception, and the arguments of a callback."""
    logging.getLogger(__name__).error(context["message"].partition("(")[0], exc_info=context.get("exception"))


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    for package in ("api", "artifacts", "runtime", "worker"):
        logging.getLogger(f"evalstore_{package}").setLevel(level)
    for library in _TALKATIVE_LIBRARIES:
        logging.getLogger(library).setLevel(logging.CRITICAL)
