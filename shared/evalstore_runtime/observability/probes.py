"""`/healthz`, `/readyz` and `/metrics`, the same on every process."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

import prometheus_client
from aiohttp import web
from prometheus_client.core import GaugeMetricFamily, Metric

from evalstore.errors import EvalstoreError
from evalstore_runtime.observability.logs import describe

Check = Callable[[], Awaitable[bool]]
"""To say why it fails, a check raises an EvalstoreError. Anyone may read the message."""
Measure = Callable[[], Awaitable[Iterable[Metric]]]

PATHS = ("/healthz", "/readyz", "/metrics")

_CHECK_SECONDS = 2
_FRESH_SECONDS = 1

prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]


def probe_routes(
    checks: Mapping[str, Check], *, optional: Collection[str] = (), measure: Measure | None = None
) -> list[web.RouteDef]:
    """A check named in `optional` is reported, but its failure does not make the process unready."""
    scrape = _Scrape(checks, measure)

    async def alive(_: web.Request) -> web.Response:
        return web.json_response({"alive": True})

    async def ready(_: web.Request) -> web.Response:
        problems = await _problems_of(checks)
        is_ready = all(name in optional for name in problems)
        body = {"ready": is_ready, "checks": {name: name not in problems for name in checks}}
        return web.json_response(body | ({"problems": problems} if problems else {}), status=200 if is_ready else 503)

    async def metrics(_: web.Request) -> web.Response:
        await scrape.refresh()
        body = prometheus_client.generate_latest() + prometheus_client.generate_latest(scrape)
        return web.Response(body=body, headers={"Content-Type": prometheus_client.CONTENT_TYPE_PLAIN_0_0_4})

    return [web.get(path, handler) for path, handler in zip(PATHS, (alive, ready, metrics), strict=True)]


@dataclass(frozen=True)
class ScrapedGauge:
    """A gauge that is measured when /metrics is read. It is declared ahead, so that the manual can list it."""

    name: str
    meaning: str
    label: str | None = None

    def of(self, value: float) -> Metric:
        return GaugeMetricFamily(self.name, self.meaning, value)

    def by_label(self, values: Mapping[str, float]) -> Metric:
        gauge = GaugeMetricFamily(self.name, self.meaning, labels=[self.label or ""])
        for label_value, value in values.items():
            gauge.add_metric([label_value], value)
        return gauge


_DEPENDENCY_UP = ScrapedGauge("evalstore_dependency_up", "1 if this check of /readyz passes.", "dependency")


class _Scrape:
    """The metrics that need a request to a server. Anyone may scrape, so they are refreshed at most once a second."""

    def __init__(self, checks: Mapping[str, Check], measure: Measure | None) -> None:
        self._checks, self._measure = checks, measure
        self._metrics: list[Metric] = []
        self._refreshed_at = -math.inf
        self._refreshing = asyncio.Lock()

    def collect(self) -> Iterable[Metric]:
        return self._metrics

    async def refresh(self) -> None:
        async with self._refreshing:
            if time.monotonic() - self._refreshed_at > _FRESH_SECONDS:
                problems, measured = await asyncio.gather(_problems_of(self._checks), self._measured())
                up = _DEPENDENCY_UP.by_label({name: name not in problems for name in self._checks})
                self._metrics, self._refreshed_at = [up, *measured], time.monotonic()

    async def _measured(self) -> Iterable[Metric]:
        with contextlib.suppress(Exception):
            async with asyncio.timeout(_CHECK_SECONDS):
                return await self._measure() if self._measure else ()
        return ()


async def _problems_of(checks: Mapping[str, Check]) -> dict[str, str]:
    problems = await asyncio.gather(*map(problem_of, checks.values()))
    return {name: problem for name, problem in zip(checks, problems, strict=True) if problem}


async def problem_of(check: Check, seconds: float = _CHECK_SECONDS) -> str | None:
    """Why the check fails, or None if it passes."""
    try:
        async with asyncio.timeout(seconds):
            return None if await check() else "It is not ready."
    except EvalstoreError as error:
        return error.message
    except TimeoutError:
        return f"It did not answer within {seconds:g} s."
    except Exception as error:
        return f"It could not be checked ({describe(error)})."
