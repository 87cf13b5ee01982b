"""The CPU time for each byte of a file in every layout, against a plain file of the same format.

As a suite, it times whole imports: the API, its parser and PostgreSQL. For the reader alone, with no servers:

python -m tests.benchmarks.layouts [LAYOUT ...]

The two files are timed in turns, and the least time of each counts.
"""

import csv
import json
import random
import string
import sys
import tempfile
import time
from collections import deque
from pathlib import Path
from typing import get_args

import yaml

from evalstore.formats import ExampleFile
from evalstore.models.imports import LayoutName
from tests.benchmarks.harness import report

READ_ROWS, IMPORTED_ROWS = 2000, 20_000
rng = random.Random(0)
WORDS = ["".join(rng.choices(string.ascii_lowercase, k=rng.randint(3, 9))) for _ in range(5000)]


def words(count):
    return " ".join(rng.choices(WORDS, k=count))


def function():
    properties = {words(1): {"type": "string", "description": words(10)} for _ in range(3)}
    return {"name": words(1), "description": words(12), "parameters": {"type": "object", "properties": properties}}


def asked():
    return {"role": "user", "content": words(20)}


def called():
    return {"role": "assistant", "tool_calls": [{"function": {"name": words(1), "arguments": '{"seats": 2}'}}]}


def paragraph():
    questions = [{"question": words(10), "answers": [{"text": words(3), "answer_start": 1}]} for _ in range(5)]
    return {"context": words(110), "qas": questions}


def plain():
    return {"question": words(20), "answer": words(10)}


def identifier():
    return rng.randbytes(16).hex()


def adk_case():
    turn = {
        "user_content": {"role": "user", "parts": [{"text": words(20)}]},
        "final_response": {"role": "model", "parts": [{"text": words(10)}]},
        "intermediate_data": {"tool_uses": [{"name": words(1), "args": {"seats": 2}}]},
    }
    return {"eval_id": identifier(), "conversation": [turn], "session_input": {"app_name": "app", "user_id": "user"}}


def promptfoo_test():
    checks = [{"type": "equals", "value": words(10)}, {"type": "llm-rubric", "value": words(10)}]
    return {"description": words(4), "vars": {"question": words(20)}, "assert": checks}


def logged_call():
    request = {"model": "m", "messages": [{"role": "system", "content": words(30)}, asked()]}
    choice = {"index": 0, "message": {"role": "assistant", "content": words(40)}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 70, "completion_tokens": 50}
    return {"request": request, "response": {"id": identifier(), "choices": [choice], "usage": usage}}


def trace():
    def said(role, count):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": words(count)}]}])

    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m",
        "gen_ai.input.messages": said("user", 20),
        "gen_ai.output.messages": said("assistant", 40),
    }
    span = {
        "traceId": identifier(),
        "spanId": identifier()[:16],
        "name": "chat m",
        "startTimeUnixNano": str(17 * 10**17),
        "endTimeUnixNano": str(18 * 10**17),
        "attributes": [{"key": name, "value": {"stringValue": value}} for name, value in attributes.items()],
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


RECORDS = {
    "multiple-choice": lambda: {"question": words(20), "choices": [words(4) for _ in range(4)], "answer": 2},
    "alpaca": lambda: {"instruction": words(12), "input": words(8), "output": words(10)},
    "squad": lambda: {"title": words(2), "paragraphs": [paragraph()]},
    "mt-bench": lambda: {"turns": [words(20), words(15)], "reference": [words(10), words(10)]},
    "chat": lambda: {"messages": [asked(), called()], "tools": [{"type": "function", "function": function()}]},
    "bfcl": lambda: {"question": [[asked()]], "function": [function()]},
    "agent-mesh": lambda: {
        "test_case_id": identifier(),
        "query": words(20),
        "target_agent": "agent",
        "evaluation": {"expected_tools": [words(1)], "expected_response": words(10), "criterion": words(10)},
    },
    "adk": adk_case,
    "promptfoo": promptfoo_test,
    "deepeval": lambda: {"input": words(20), "expected_output": words(10), "context": [words(40)], "tools_called": []},
    "ragas": lambda: {"user_input": words(20), "reference": words(10), "reference_contexts": [words(40)]},
    "pydantic-evals": lambda: {
        "name": words(2),
        "inputs": {"question": words(20)},
        "expected_output": words(10),
        "evaluators": [{"LLMJudge": words(10)}],
    },
    "openai-evals": lambda: {"input": [{"role": "system", "content": words(20)}, asked()], "ideal": words(10)},
    "inspect": lambda: {"input": words(20), "target": words(10)},
    "langsmith": lambda: {"inputs": {"question": words(20)}, "outputs": {"answer": words(10)}},
    "langfuse": lambda: {"id": identifier(), "input": words(20), "expectedOutput": words(10), "status": "ACTIVE"},
    "braintrust": lambda: {"id": identifier(), "_xact_id": "1" * 19, "input": words(20), "expected": words(10)},
    "chat-log": logged_call,
    "otlp": trace,
}
assert RECORDS.keys() == {*get_args(LayoutName)} - {"plain"}
LISTS = {"adk": "eval_cases", "promptfoo": "tests", "pydantic-evals": "cases", "plain": "examples"}
"""The layouts that are one document, with the name of its list. The others are JSON Lines."""
FILES = [
    *((name, "json" if name in LISTS else "jsonl") for name in RECORDS),
    *((name, "yaml") for name in ("promptfoo", "pydantic-evals")),
    *((name, "csv") for name in ("multiple-choice", "ragas", "langsmith", "langfuse", "braintrust")),
]
"""Each layout, and again in any other format that it is often published in."""


def write(folder, name, format, rows):
    """YAML is so much slower to read that a quarter of the rows will do."""
    path = Path(folder, f"{name}.{format}")
    if path.exists():
        return path
    records = [RECORDS.get(name, plain)() for _ in range(rows // 4 if format == "yaml" else rows)]
    with path.open("w", newline="") as file:
        if format == "jsonl":
            file.writelines(f"{json.dumps(record)}\n" for record in records)
        elif format == "json":
            file.write(f'{{\n"{LISTS[name]}": {json.dumps(records)}}}')
        elif format == "yaml":
            yaml.dump({LISTS[name]: records}, file, getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False)
        else:
            cells = ([c if isinstance(c, str) else json.dumps(c) for c in record.values()] for record in records)
            csv.writer(file).writerows([records[0], *cells])
    return path


def nanoseconds_per_byte(path, layout):
    file, started = ExampleFile(path), time.process_time()
    deque(file, maxlen=0)
    assert file.report.layout == layout, file.report.layout
    return (time.process_time() - started) * 1e9 / path.stat().st_size


async def import_nanoseconds_per_byte(bench, path, layout):
    dataset, started = await bench.dataset(), bench.cpu_seconds()
    result = await bench.import_(dataset, path)
    assert result["layout"] == layout, result["layout"]
    return (bench.cpu_seconds() - started) * 1e9 / path.stat().st_size


async def measure(bench):
    rows = min(bench.size, IMPORTED_ROWS)
    for name, format in FILES:
        files = {name: write(bench.folder, name, format, rows), "plain": write(bench.folder, "plain", format, 2 * rows)}
        turns = [[await import_nanoseconds_per_byte(bench, files[each], each) for each in files] for _ in range(3)]
        cost, plain_cost = map(min, zip(*turns, strict=True))
        note = f"{cost / plain_cost:.1f}x plain ({plain_cost:.0f} ns)"
        report(f"Import {name} as {format}, CPU for each byte", cost, "ns", note)


def main():
    with tempfile.TemporaryDirectory() as folder:
        for name, format in (file for file in FILES if file[0] in (sys.argv[1:] or RECORDS)):
            path, baseline = (write(folder, each, format, READ_ROWS) for each in (name, "plain"))
            turns = [(nanoseconds_per_byte(path, name), nanoseconds_per_byte(baseline, "plain")) for _ in range(5)]
            cost, plain_cost = map(min, zip(*turns, strict=True))
            print(f"{name:16}{format:6}{cost:6.1f} ns a byte, plain {plain_cost:5.1f} {cost / plain_cost:5.1f}x")


if __name__ == "__main__":
    main()
