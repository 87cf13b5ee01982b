"""What the tests of reviews and of a dataset's health share."""

import json
from types import SimpleNamespace

from tests.support.api_client import data, jsonl
from tests.support.runs import start, trials_of

JUDGE = {"name": "judge", "kind": "function"}


async def recorded(api, dataset, agent, *repeats, evaluators=("number",), **options):
    """An ended run, with its `trials`. Each repeat has a response, or a result's fields, for each example."""
    named = SimpleNamespace(name=agent)
    run = await start(api, dataset, named, external=True, evaluators=evaluators, repeats=len(repeats), **options)
    examples = await api.examples(dataset)
    results = [
        {"exampleId": example["id"], "repeat": repeat} | ({"response": answer} if isinstance(answer, str) else answer)
        for repeat, answers in enumerate(repeats, 1)
        for example, answer in zip(examples, answers, strict=True)
    ]
    data(await api.post(f"/runs/{run['id']}/trials", json={"trials": results}))
    run = data(await api.post(f"/runs/{run['id']}/finish?wait=true"))
    return run | {"trials": await trials_of(api, run)}


async def judged(api, dataset, scores, **options):
    """A run in which the evaluator `judge` gave these scores."""
    results = [
        {"response": f"Answer {n}", "scores": {"judge": score}, "scoreReasons": {"judge": f"The judge's reason {n}"}}
        for n, score in enumerate(scores, 1)
    ]
    return await recorded(api, dataset, "Solver", results, evaluators=[JUDGE], **options)


async def review(api, trial, value, reason=None, evaluator="judge"):
    return await api.put(f"/trials/{trial['id']}/reviews/{evaluator}", json={"value": value, "reason": reason})


def logged_call(question, reply=None, *, calls=None, error=None):
    message = {"role": "assistant", "content": reply}
    if calls:
        message["tool_calls"] = [
            {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
            for name, arguments in calls.items()
        ]
    return {
        "request": {"model": "m", "messages": [{"role": "user", "content": question}]},
        "response": {"error": error} if error else {"choices": [{"message": message}]},
    }


async def from_log(api, *calls):
    dataset = await api.dataset()
    data(await api.import_(dataset, jsonl(*calls)))
    return dataset
