"""Every feature through every interface that has it. A command's time includes starting Python."""

import os

from tests.benchmarks.interfaces import COLUMNS_HEADING, open_interfaces, report_feature
from tests.benchmarks.rows import RARE_TOPIC, RARE_WORD
from tests.support.api_client import unique
from tests.support.scripted_agents import a2a_agent, drafting, openai_agent


async def measure(bench):
    async def answer(_):
        return "An answer"

    async with open_interfaces(bench) as ways, a2a_agent(drafting()) as drafter, openai_agent(answer) as solver:
        await bench.fetch("PUT", "/agents/Orchestrator", json=drafter.registration)
        await bench.fetch("PUT", "/agents/Solver", json=solver.registration)
        path = await bench.filled(fresh=True)
        (example,) = await bench.data("GET", f"{path}/examples", params={"pageSize": 1})
        subject = Subject(bench, ways, await bench.data("GET", path), example["id"])
        print(COLUMNS_HEADING)
        for features in (subject.reads(), subject.writes(), subject.bulk()):
            for name, *calls in features:
                # Without an edit, a check would be answered from the last report and a restore would do nothing.
                before = subject.edit if name in ("Check", "Restore") else None
                await report_feature(name, *calls, before=before)


class Subject:
    """Each feature is a name, and a call for each of the columns."""

    def __init__(self, bench, ways, dataset, example_id):
        self._bench, self._ways = bench, ways
        self._id, self._name, self._example = dataset["id"], dataset["name"], example_id

    def edit(self):
        return self._ways.http("examples.update", exampleId=self._example, expectedResponse=unique())

    def _both(self, operation, fields=dict, **fixed):
        """By HTTP and by queue, which take the same fields. `fields` makes those that must differ each time."""
        if not fixed.keys() & {"exampleId", "pageNumber"} and operation != "datasets.import":
            fixed["datasetId"] = self._id
        return [lambda way=way: way(operation, **fixed, **fields()) for way in (self._ways.http, self._ways.queue)]

    def _python(self, method, *arguments, **options):
        return lambda: self._ways.python(method, *arguments, **options)

    def _command(self, *arguments):
        return lambda: self._ways.command(*arguments)

    def reads(self):
        both, python, command, name = self._both, self._python, self._command, self._name
        on_topic = {"topic": RARE_TOPIC}
        yield (
            "List datasets",
            *both("datasets.list", pageNumber=1, pageSize=1000),
            python("list_datasets"),
            command("list"),
        )
        for feature, selection, options in [
            ("Page of 50", {}, []),
            ("Page of a 1% filter", {"filter": on_topic}, ["--where", f"topic={RARE_TOPIC}"]),
            ("Text search", {"search": RARE_WORD}, ["--search", RARE_WORD]),
        ]:
            yield (
                feature,
                *both("examples.list", pageSize=50, **selection),
                python("list_examples", name, limit=50, **selection),
                command("show", name, "-n", 50, *options),
            )
        yield (
            "Page sorted by prompt",
            *both("examples.list", pageSize=50, sort="prompt"),
            python("list_examples", name, limit=50, sort="prompt"),
            command("show", name, "-n", 50, "--sort", "prompt"),
        )
        yield (
            "Groups",
            *both("datasets.groups", by="topic", pageSize=100),
            python("groups", name, "topic"),
            command("groups", name, "--by", "topic"),
        )
        yield (
            "Diff of the import",
            *both("datasets.diff", pageSize=50),
            python("diff", name, limit=50),
            command("diff", name, "-n", 50),
        )
        yield (
            "Versions",
            *both("versions.list"),
            python("list_versions", name, limit=20),
            command("log", name, "-n", 20),
        )
        yield "Check", *both("datasets.check"), python("check", name, limit=20), command("check", name, "-n", 20)

    def writes(self):
        both, python, command, name, ways = self._both, self._python, self._command, self._name, self._ways
        file, copy = self._bench.folder / "material.bin", self._bench.folder / "downloaded.bin"
        file.write_bytes(os.urandom(1_000_000))
        attached = {"exampleId": self._example, "role": "inputArtifact"}
        yield "Add", *both("examples.create", prompt="Why?"), python("add_example", name, prompt="Why?"), None
        yield (
            "Edit",
            *both("examples.update", lambda: {"expectedResponse": unique()}, exampleId=self._example),
            lambda: ways.python("update_example", self._example, expected_response=unique()),
            None,
        )
        rare = {"topic": RARE_TOPIC}
        yield (
            "Tag 1%",
            *both("examples.tag", lambda: {"add": [unique()]}, filter=rare),
            lambda: ways.python("tag_examples", name, add=unique(), filter=rare),
            lambda: ways.command("tag", name, "--add", unique(), "--where", f"topic={RARE_TOPIC}"),
        )
        yield (
            "Release",
            *both("releases.create", lambda: {"name": unique("v")}),
            lambda: ways.python("release", name, unique("v")),
            lambda: ways.command("release", name, unique("v")),
        )
        yield (
            "Attach 1 MB",
            *both("artifacts.attach", file=file, **attached),
            python("attach", self._example, file),
            command("attach", name, self._example, file),
        )
        yield (
            "Download 1 MB",
            *both("artifacts.download", filename=file.name, **attached),
            python("download", self._example, copy),
            command("download", name, self._example, "-o", copy),
        )
        yield (
            "Restore",
            *both("datasets.restore", version=1, force=True),
            python("restore", name, 1, force=True),
            command("restore", name, 1, "--yes"),
        )
        chosen = {"topic": RARE_TOPIC, "difficulty": 1, "language": "fr"}
        if self._bench.size <= 10_000:
            chosen = {"language": "fr"} if self._bench.size <= 1000 else {"topic": RARE_TOPIC}
        yield (
            "Run, of 500 at most",
            *both("runs.start", targetAgent="Solver", evaluators=["exact_match"], filter=chosen, wait=True),
            python("start_run", name, "Solver", filter=chosen),
            command("run", name, "--agent", "Solver", *(f"--where={path}={value}" for path, value in chosen.items())),
        )
        yield (
            "Generate 10",
            *both("generations.start", numExamples=10, focus="Refunds", wait=True),
            python("generate", name, count=10, focus="Refunds"),
            command("generate", name, "--count", 10, "--focus", "Refunds"),
        )

    def bulk(self):
        both, python, command, name, ways = self._both, self._python, self._command, self._name, self._ways
        file, exported = self._bench.file("csv"), self._bench.folder / "exported.csv"
        yield (
            "Import CSV",
            *both("datasets.import", lambda: {"name": unique()}, file=file),
            lambda: ways.python("import_file", file, unique()),
            lambda: ways.command("import", file, "--dataset", unique()),
        )
        yield (
            "Export CSV",
            both("examples.export")[0],
            None,
            python("export", name, exported),
            command("export", name, "-o", exported),
        )
        yield "Load", None, None, python("load", name), None
        yield (
            "Copy",
            *both("datasets.copy", lambda: {"name": unique()}),
            lambda: ways.python("copy_dataset", name, unique()),
            lambda: ways.command("copy", name, unique()),
        )
        yield "Start-up alone (--help)", None, None, None, command("--help")
