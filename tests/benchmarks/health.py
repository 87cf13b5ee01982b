"""A dataset's health: its precision and recall on planted faults, and its time on large runs."""

import os
import random
from collections import Counter
from functools import partial
from pathlib import Path

from evalstore import AsyncClient
from evalstore.evaluation import heuristics
from tests.benchmarks.harness import median, report
from tests.benchmarks.planted import EVALUATORS, PLANTED, REPEATS, SCENARIOS, plant
from tests.support.api_client import unique
from tests.support.runs import sums

SEEDS = (1, 2, 3)
BATCH = 5000
REVIEWS = 500


async def measure(bench):
    async with AsyncClient(bench.connection["url"], bench.connection["token"]) as client:
        if corpus := os.environ.get("EVALSTORE_CORPUS"):
            await accuracy(client, Path(corpus))
        else:
            print("  Set EVALSTORE_CORPUS to measure precision and recall.")
        await speed(bench, client)


async def stored(client, examples):
    dataset, ids = await client.create_dataset(unique()), []
    for start in range(0, len(examples), BATCH):
        ids += (await client.batch(dataset, add=examples[start : start + BATCH])).created_ids
    return dataset, ids


async def record(client, dataset, agent, evaluator, results, repeats=1):
    run = await client.start_run(dataset, agent, external=True, evaluators=[evaluator], repeats=repeats)
    for start in range(0, len(results), BATCH):
        await client.add_trials(run, results[start : start + BATCH])
    return await client.wait_for_run(await client.finish_run(run))


def result(example_id, example, response, evaluator, repeat=1):
    score = heuristics.score(evaluator, response, [example["expectedResponse"]], choices=example.get("choices", ()))
    return {"exampleId": example_id, "repeat": repeat, "response": response, "scores": {evaluator: score}}


async def accuracy(client, corpus):
    """Each pair of figures is precision and recall. The last is of a rule that suspects every majority's answer."""
    print(f"  {'':<48}", *(f"{title:>17}" for title in (*PLANTED, "majority rule")))
    for scenario in SCENARIOS:
        pairs, evaluator = Counter(), EVALUATORS[scenario.source]
        for seed in SEEDS:
            planted = plant(corpus, scenario, seed)
            dataset, ids = await stored(client, planted.examples)
            for agent in range(len(scenario.skills)):
                results = [
                    result(ids[n], example, planted.response(agent, repeat, n), evaluator, repeat + 1)
                    for repeat in range(REPEATS)
                    for n, example in enumerate(planted.examples)
                ]
                await record(client, dataset, f"Agent {agent}", evaluator, results, REPEATS)
            found = {finding.example_id: finding.kind for finding in await client.health(dataset)}
            for n, fault in enumerate(planted.faults):
                pairs[fault, found.get(ids[n]), planted.is_outvoted(n)] += 1
        figures = [scored(pairs, kind, lambda found, _, kind=kind: found == kind) for kind in PLANTED]
        figures.append(scored(pairs, "suspectReference", lambda _, is_outvoted: is_outvoted))
        print(f"  {scenario.title:<48}", *(f"{each:>17}" for each in figures), flush=True)


def scored(counts, kind, is_flagged):
    flagged = [(fault, count) for (fault, *verdicts), count in counts.items() if is_flagged(*verdicts)]
    hits = sum(count for fault, count in flagged if fault == kind)
    planted = sum(count for (fault, *_), count in counts.items() if fault == kind)
    return f"{hits / max(sum(count for _, count in flagged), 1):.2f} / {hits / planted:.2f}"


async def speed(bench, client):
    """Each agent fails a fifth of the examples, and one reference in twenty is wrong."""
    chance, examples = random.Random(0), sums(bench.size)
    truths = [example["expectedResponse"] for example in examples]
    for example in examples[::20]:
        example["expectedResponse"] += "1"
    dataset, ids = await stored(client, examples)

    async def run_of(agent):
        answers = [truth if chance.random() < 0.8 else chance.randrange(1000) for truth in truths]
        said = (f"Adding the two numbers, step by step, I find that the sum is {answer}." for answer in answers)
        return await record(
            client,
            dataset,
            agent,
            "number",
            [result(*each, "number") for each in zip(ids, examples, said, strict=True)],
        )

    async def timed(label, work, times=1):
        before = bench.cpu_seconds()
        elapsed = await median(work, times)
        report(label, elapsed * 1000, "ms", f"{(bench.cpu_seconds() - before) / times * 1000:,.0f} ms of server CPU")

    page = partial(client.health, dataset, limit=20)
    for agent in "ABC":
        run = await run_of(agent)
    await timed(f"Health from 3 runs of {bench.size:,} trials, first page", page)
    await timed("  again", page, 5)
    (finding, *_) = await page()
    await client.accept_answer(finding.answers[0].trial_id, "expectedResponse")
    await timed("  after a fix", page)
    await run_of("D")
    await timed("  after a fourth run", page)
    await timed("An example's scores over time", partial(client.example_scores, finding.example_id), 5)

    for trial in await client.list_trials(run, limit=REVIEWS):
        await client.review_trial(trial, "number", chance.random())
    await timed(f"The next trial to review, of {bench.size:,}", partial(client.next_review, run), 5)
    await timed(f"Agreement on {REVIEWS} reviews", partial(client.agreement, run), 5)
