"""One evaluation by one library, as its user would write it: `python runner_programs.py LIBRARY DATA`.

It prints the seconds that the evaluation took, and the process's peak memory in MB. The agent is an async function
that answers at once, there is one scorer, and 16 trials run at a time. It imports nothing else of the tests, since the
peers run it in an environment of their own.
"""

import asyncio
import json
import re
import sys
import time
from pathlib import Path

AT_ONCE = 16


def evalstore(dataset):
    import evalstore.evaluation.local  # noqa: F401 (As for the peers, importing is not timed.)
    from evalstore import Client

    async def agent(task):
        return task.prompt

    def differs(example, output):
        return output.text != example.expected_response

    def evaluate():
        run = Client().evaluate(dataset, agent, [differs], concurrency=AT_ONCE, progress=False, summary=False)
        assert run.scores["differs"].scored == run.total
        return run.scores["differs"].mean

    return evaluate


def braintrust(path):
    from braintrust import Eval

    rows = json.loads(Path(path).read_text())

    async def agent(prompt):
        return prompt

    def differs(output, expected):
        return float(output != expected)

    def evaluate():
        data = [{"input": r["prompt"], "expected": r["expected_response"], "metadata": r["metadata"]} for r in rows]
        result = Eval("timed", data=data, task=agent, scores=[differs], no_send_logs=True, max_concurrency=AT_ONCE)
        return sum(each.scores["differs"] for each in result.results) / len(rows)

    return evaluate


def pydantic_evals(path):
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import Evaluator

    rows = json.loads(Path(path).read_text())

    async def agent(prompt):
        return prompt

    class Differs(Evaluator):
        def evaluate(self, ctx):
            return ctx.output != ctx.expected_output

    def evaluate():
        cases = [Case(inputs=r["prompt"], expected_output=r["expected_response"], metadata=r["metadata"]) for r in rows]
        dataset = Dataset(name="timed", cases=cases, evaluators=[Differs()])
        report = asyncio.run(dataset.evaluate(agent, max_concurrency=AT_ONCE, progress=False))
        return report.averages().assertions

    return evaluate


if __name__ == "__main__":
    evaluate = globals()[sys.argv[1]](sys.argv[2])
    started = time.perf_counter()
    assert evaluate() == 1
    seconds = time.perf_counter() - started
    # getrusage would count the memory of the process that started this one.
    print(seconds, int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000)
