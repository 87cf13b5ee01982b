"""Logs why a server is failing and when it is back, however many requests meet the fault."""

import logging
import math
import time

log = logging.getLogger(__name__)

_QUIET_SECONDS = 60


class OutageLog:
    def __init__(self, server: str, *, settings: str) -> None:
        """`settings` names what an operator should check."""
        self._server, self._settings = server, settings
        self._logged_at: dict[str, float] = {}
        self._is_reported = False

    def failed(self, cause: str) -> None:
        """A cause is logged once a minute, even if successes come between, as when only writes are refused."""
        now = time.monotonic()
        if now - self._logged_at.get(cause, -math.inf) > _QUIET_SECONDS:
            self._logged_at[cause], self._is_reported = now, True
            log.warning("%s unavailable", self._server, extra={"error": cause, "check": self._settings})

    def answered(self) -> None:
        if self._is_reported:
            self._is_reported = False
            log.info("%s available", self._server)
