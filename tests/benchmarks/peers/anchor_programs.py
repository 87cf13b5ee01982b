"""One job by one library, as its user would write it: `python anchor_programs.py PROGRAM DATA [TEXT...]`.

It prints its figures as JSON. The peers run it in an environment of their own, so it imports nothing of the tests.
"""

import json
import os
import re
import statistics
import sys
import time
from pathlib import Path


def seconds(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def load_and_read(load, prompt_of):
    loading, dataset = seconds(load)
    reading, characters = seconds(lambda: sum(len(prompt_of(example)) for example in dataset))
    # getrusage would count the memory of the process that started this one.
    megabytes = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000
    return {"load": loading, "read": reading, "characters": characters, "megabytes": megabytes}


def evalstore(dataset):
    from evalstore import Client, Dataset  # noqa: F401 (As for the peers, importing is not timed.)

    with Client() as client, Path(os.devnull).open("wb") as nowhere:
        exporting, _ = seconds(lambda: client.export(dataset, nowhere))
        return load_and_read(lambda: client.load(dataset), lambda example: example.prompt) | {"export": exporting}


def datasets(path):
    from datasets import load_dataset

    return load_and_read(lambda: load_dataset("csv", data_files=path, split="train"), lambda row: row["prompt"])


def duckdb(path, *texts):
    """The table is in memory, and its metadata fields are columns. Each figure is seconds and a count of rows."""
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    database.execute("create table examples as select *, metadata::json ->> 'topic' as topic from read_csv(?)", [path])

    def timed(query, *parameters):
        runs = [seconds(lambda: database.execute(query, parameters).fetchall()) for _ in range(5)]
        return statistics.median(time for time, _ in runs), len(runs[0][1])

    search = "select sequence_number from examples where prompt ilike $1 or expected_response ilike $1"
    groups = timed("select topic, count(*) from examples group by 1")
    return {text: timed(search, f"%{text}%") for text in texts} | {"groups": groups}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
