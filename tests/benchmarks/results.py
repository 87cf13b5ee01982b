"""Reading, comparing and reviewing runs of every example, through every interface."""

from tests.benchmarks.interfaces import COLUMNS_HEADING, open_interfaces, report_feature
from tests.benchmarks.rows import RARE_TOPIC
from tests.benchmarks.runs import varied_run


async def measure(bench):
    dataset = (await bench.filled()).rpartition("/")[2]
    baseline, run = [await varied_run(bench, dataset, seed) for seed in range(2)]
    (trial,) = await bench.data("GET", f"/runs/{run}/trials", params={"pageSize": 1})
    async with open_interfaces(bench) as ways:
        print(COLUMNS_HEADING)
        for feature in _features(ways, dataset, baseline, run, trial, bench.folder / "trials.csv"):
            await report_feature(*feature)


def _features(ways, dataset, baseline, run, trial, exported):
    """Each is a name, and a call for each interface."""

    def both(operation, **fields):
        return [lambda way=way: way(operation, **fields) for way in (ways.http, ways.queue)]

    def python(*arguments, **options):
        return lambda: ways.python(*arguments, **options)

    def command(*arguments):
        return lambda: ways.command(*arguments)

    yield "A run", *both("runs.get", runId=run), python("get_run", run), command("runs", "show", run)
    for feature, fields, options in [
        ("Page of 50 trials", {}, []),
        ("  sorted by score", {"sort": "score"}, ["--sort", "score"]),
        ("  of a 1% filter", {"filter": {"topic": RARE_TOPIC}}, ["--where", f"topic={RARE_TOPIC}"]),
    ]:
        yield (
            feature,
            *both("runs.trials", runId=run, pageSize=50, **fields),
            python("list_trials", run, limit=50, **fields),
            command("runs", "trials", run, "-n", 50, *options),
        )
    yield (
        "Scores by topic",
        *both("runs.groups", runId=run, by="topic", pageSize=100),
        python("list_run_groups", run, "topic"),
        command("runs", "groups", run, "--by", "topic"),
    )
    yield (
        "Compare two runs",
        *both("runs.compare", runId=run, baseline=baseline),
        python("compare_runs", run, baseline),
        command("runs", "compare", run, baseline),
    )
    yield (
        "  20 answers that got worse",
        *both("runs.diff", runId=run, baseline=baseline, change="worse", pageSize=20),
        python("diff_runs", run, baseline, change="worse", limit=20),
        command("runs", "diff", run, "--baseline", baseline, "--only", "worse", "-n", 20),
    )
    yield (
        "Trends",
        *both("runs.trends", datasetId=dataset),
        python("list_trends", dataset),
        command("runs", "trends", dataset),
    )
    yield (
        "Give a verdict",
        *both("reviews.put", trialId=trial["id"], evaluator="right", value=1),
        python("review_trial", trial["id"], "right", 1),
        command("reviews", "add", trial["id"], "right", "pass"),
    )
    yield "Next trial to review", *both("reviews.step", runId=run), python("next_review", run), None
    yield (
        "Agreement",
        *both("reviews.agreement", runId=run),
        python("agreement", run),
        command("reviews", "agreement", run),
    )
    yield (
        "Health",
        *both("health.list", datasetId=dataset, pageSize=20),
        python("health", dataset, limit=20),
        command("health", dataset, "-n", 20),
    )
    yield (
        "An example's scores",
        *both("health.scores", exampleId=trial["exampleId"]),
        python("example_scores", trial["exampleId"]),
        command("health", dataset, trial["exampleId"]),
    )
    yield (
        "Export trials",
        both("runs.export", runId=run)[0],
        None,
        python("export_trials", run, exported),
        command("runs", "export", run, "-o", exported),
    )
