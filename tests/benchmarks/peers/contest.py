"""The work that every contender does, and how many times faster than the faster peer evalstore means to be."""

import statistics
import time

import asyncpg

from tests.benchmarks.harness import per_second, seconds
from tests.benchmarks.rows import RARE_TOPIC, RARE_WORD, rows

TARGETS = {
    "Import": 40,
    "Export": 12,
    "First page of 50": 20,
    "Deep page of 50": 20,
    "All rows of a 1% filter": 40,
    "Text search": 3,
    "Pages, 16 clients": 100,
    "Single adds, 16 clients": 5,
}
_SECONDS_EACH = 8
_MOST_TIMES = 200


async def compete(contender, examples):
    """The seconds that each piece of work takes, or None if the contender cannot do it."""
    loading = await _typical(contender.load, None, most=5)
    if contender.database_url:
        await _analyse(contender.database_url)
    await contender.find_deep_page(len(examples) * 9 // 10)
    on_topic = sum(row["metadata"]["topic"] == RARE_TOPIC for row in examples)
    with_word = min(50, sum(RARE_WORD in row["prompt"] for row in examples))
    new = rows(1_000_000, seed=1)
    times = [
        loading,
        await _typical(contender.export, len(examples)),
        await _typical(contender.first_page, 50),
        await _typical(contender.deep_page, 50),
        await _typical(lambda: contender.filter(RARE_TOPIC), on_topic),
        contender.search and await _typical(lambda: contender.search(RARE_WORD), with_word),
        1 / await per_second(contender.first_page, duration=_SECONDS_EACH),
        1 / await per_second(lambda: contender.add(next(new)), duration=_SECONDS_EACH),
    ]
    return dict(zip(TARGETS, times, strict=True))


async def _typical(work, expected, most=_MOST_TIMES):
    """The median of as many tries as begin within the time for each piece of work."""

    async def checked():
        assert (found := await work()) == expected, f"found {found}, not {expected}"

    times, end = [], time.monotonic() + _SECONDS_EACH
    while time.monotonic() < end and len(times) < most:
        times.append(await seconds(checked()))
    return statistics.median(times)


async def _analyse(database_url):
    connection = await asyncpg.connect(database_url)
    await connection.execute("vacuum analyze")
    await connection.close()
