"""Pages, filters and search, straight after the import and so without fresh statistics."""

import json
from functools import partial

from tests.benchmarks.harness import median, per_second, report
from tests.benchmarks.rows import RARE_TOPIC, RARE_WORD


async def measure(bench):
    path = f"{await bench.filled()}/examples"

    def page(**query):
        return bench.fetch("GET", path, params={"pageSize": 50} | query)

    async def every_match(**query):
        while cursor := json.loads(await page(pageSize=1000, **query))["meta"]["pagination"]["nextCursor"]:
            query = {"cursor": cursor}

    deep = max(bench.size * 9 // 10 // 50, 1)
    cursor = json.loads(await page(pageNumber=deep))["meta"]["pagination"]["nextCursor"] or ""
    rare, french = json.dumps({"topic": RARE_TOPIC}), json.dumps({"language": "fr"})
    for work, read, times in [
        ("First page of 50", page, 200),
        ("Deep page of 50, by cursor", partial(page, cursor=cursor), 200),
        ("Deep page of 50, by number", partial(page, pageNumber=deep), 200),
        ("All rows that match a 1% filter, by pages", partial(every_match, filter=rare), 11),
        (
            "All rows that match a 1% filter, by export",
            partial(bench.fetch, "GET", f"{path}/export", params={"filter": rare}),
            11,
        ),
        ("First page of a 25% filter", partial(page, filter=french), 5),
        ("Text search, ASCII", partial(page, search=RARE_WORD), 5),
        ("Text search, CJK", partial(page, search="退款政策"), 5),
        ("Text search, other scripts", partial(page, search="CAFÉ NAÏVE"), 5),
    ]:
        report(work, await median(read, times) * 1000, "ms")
    report("First 50 of a 25% filter, uncounted", await median(partial(page, first=51, filter=french), 5) * 1000, "ms")
    # An order is kept once it is found, so each of these is timed once.
    for field in ("prompt", "-updatedAt", "metadata.topic"):
        report(f"First 50 by {field}", await median(partial(page, sort=field, first=51), 1) * 1000, "ms")
        report(f"Whole order by {field}", await median(partial(page, sort=field), 1) * 1000, "ms")
    report("Deep page of a sorted list", await median(partial(page, sort="prompt", pageNumber=deep), 20) * 1000, "ms")
    report("Pages of 50, 16 clients", await per_second(page), "/s")
