"""`import_run`, with logs that Inspect itself writes. Only the model is scripted."""

import asyncio
import re
import subprocess
from uuid import uuid4

import inspect_ai
import pytest
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log, write_eval_log
from inspect_ai.model import ContentReasoning, ContentText, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, accuracy, match, model_graded_qa, scorer
from inspect_ai.solver import generate, prompt_template, solver, use_tools
from inspect_ai.tool import tool

from evalstore import AsyncClient, Client, Dataset
from evalstore.client._labels import _BRANCH_VARIABLES, _COMMIT_VARIABLES
from evalstore.errors import Invalid, NotFound
from tests.support.api_client import data, unique
from tests.support.runs import sums
from tests.support.shell import Shell

USAGE = ModelUsage(input_tokens=7, input_tokens_cache_read=3, output_tokens=2)


@pytest.fixture
async def client(stack):
    token = data(await stack.api.post("/tokens", json={"name": unique(), "role": "editor"}))["token"]
    async with AsyncClient(stack.url, token) as client:
        yield client


@pytest.fixture
def log_of(tmp_path, monkeypatch):
    """`await log_of(samples, answer, ...)` runs an eval in an empty folder, and returns its log's path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    for name in (*_BRANCH_VARIABLES, *_COMMIT_VARIABLES):
        monkeypatch.delenv(name, raising=False)

    async def run(samples, answer=adding, *, solver=None, scorer=None, **options):
        task = inspect_ai.Task(name="sums", dataset=samples, solver=solver or generate(), scorer=scorer or match())
        options = {"log_dir": "logs", "display": "none", "log_realtime": False} | options
        (log,) = await asyncio.to_thread(inspect_ai.eval, task, model=scripted(answer), **options)
        return log.location

    return run


def scripted(answer):
    def respond(messages, *_):
        said = answer(messages)
        output = said if isinstance(said, ModelOutput) else ModelOutput.from_content("mockllm", said)
        return output.model_copy(update={"usage": USAGE})

    return get_model("mockllm/model", custom_outputs=respond, memoize=False)


def number_in(messages):
    return int(re.search(r"\d+", messages[0].text)[0])


def adding(messages):
    return str(2 * number_in(messages))


def giving(values, name="given"):
    """A scorer that gives each sample the value, or raises the error, at its place."""

    @scorer(metrics=[accuracy()], name=name)
    def given():
        async def score(state, target):
            if isinstance(value := values[int(state.sample_id) - 1], Exception):
                raise value
            return value if value is None or isinstance(value, Score) else Score(value=value)

        return score

    return given()


@tool
def double():
    async def execute(n: int):
        """Doubles a number.

        Args:
            n: The number.
        """
        return 2 * n

    return execute


async def stored(api, client, *examples):
    return await client.load((await api.dataset(*examples))["name"])


async def test_a_log_becomes_one_run_with_its_epochs_transcripts_and_the_agents_own_tokens(api, client, stack, log_of):
    dataset, sent = await stored(api, client, *sums(3)), []

    def answer(messages):
        sent.extend(message.model_dump_json() for message in messages)
        if len(messages) == 1:
            return ModelOutput.for_tool_call("mockllm", "double", {"n": number_in(messages)})
        text = "No idea" if number_in(messages) == 3 else messages[-1].text
        return [ContentReasoning(reasoning="The tool says so."), ContentText(text=text)]

    grader = model_graded_qa(model=scripted(lambda _: "Half right. GRADE: P"), partial_credit=True)
    steps = [prompt_template("Now: {prompt}"), use_tools(double()), generate()]
    path = await log_of(dataset.to_inspect(), answer, solver=steps, scorer=[match(), grader], epochs=2)
    await client.update_example(dataset[0], prompt="Changed since")

    result = await client.import_run(path)

    run = result.run
    assert (run.status, run.version, run.repeats, run.total) == ("completed", dataset.origin.version, 2, 6)
    assert (run.target_agent, run.model, run.selection) == ("sums (mockllm/model)", "mockllm/model", {})
    by_inspect = {score.name: score.metrics["accuracy"].value for score in read_eval_log(path).results.scores}
    assert {name: score.mean for name, score in result.scores.items()} == pytest.approx(by_inspect)
    assert by_inspect == pytest.approx({"match": 2 / 3, "model_graded_qa": 0.5})
    assert (run.usage.input_tokens, run.usage.output_tokens) == (6 * 2 * 10, 6 * 2 * 2)
    trial = (await client.list_trials(run))[3]
    assert (trial.example_id, trial.repeat, trial.response) == (dataset[1].id, 2, "4")
    assert (trial.reasoning, trial.score_reasons["model_graded_qa"]) == ("The tool says so.", "Half right. GRADE: P")
    assert [(call.name, call.arguments) for call in trial.tool_calls] == [("double", {"n": 2})]
    assert [message.role for message in trial.transcript] == ["user", "assistant", "tool", "assistant"]
    assert trial.transcript[0].content == "Now: What is 2 + 2?"
    source = dataset.to_inspect()[0].metadata["evalstore_source"]
    assert (source["dataset_id"], source["example_id"]) == (str(run.dataset_id), str(dataset[0].id))
    assert not [name for name in ("dataset_id", "example_id", "digest") if source[name] in "".join(sent)]

    write_eval_log(read_eval_log(path), "same.json")
    again = await asyncio.to_thread(Client(stack.url, stack.token).import_run, "same.json")
    assert [each.id for each in await client.list_runs(dataset.name)] == [again.id] == [run.id]


async def test_every_kind_of_score_is_read_and_one_out_of_range_is_refused(api, client, log_of):
    dataset = await stored(api, client, *sums(9))
    failed = Score(value=float("nan"), reason="grader_failed", explanation="No grade.")
    plain = giving(["C", "P", "I", "N", True, 0.25, "no", None, failed])
    parts = giving([{"is polite": n % 2 == 0, "short": "C"} for n in range(8)] + [failed], "style")
    path = await log_of(dataset.to_inspect(), scorer=[plain, parts, giving([1] * 8 + [4], "stars")], log_format="json")

    with pytest.raises(Invalid, match="Sample '9' has the score 4 from stars"):
        await client.import_run(path)
    with pytest.raises(Invalid, match=r"no score 'stile'\. It has given, style/is polite, style/short, stars"):
        await client.import_run(path, scores=["stile"])
    assert not await client.list_runs(dataset.name)

    result = await client.import_run(path, scores=["given", "style"])
    trials = await client.list_trials(result.run)
    assert [trial.scores["given"] for trial in trials] == [1, 0.5, 0, 0, 1, 0.25, 0, None, None]
    counts = {name: (score.scored, score.skipped, score.errors) for name, score in result.scores.items()}
    assert counts == {"given": (7, 1, 1), "style/is_polite": (8, 0, 1), "style/short": (8, 0, 1)}
    assert result.scores["style/is_polite"].mean == 0.5


async def test_the_agents_failure_scores_zero_and_any_other_is_not_measured(api, client, log_of):
    samples = (await stored(api, client, *sums(6))).to_inspect()
    samples[5].setup, samples[5].sandbox = "exit 1", Sample(input="", sandbox="local").sandbox

    def answer(messages):
        if number_in(messages) == 3:
            raise ConnectionError("The provider is down.")
        return ModelOutput.from_content("mockllm", "10", "max_tokens") if number_in(messages) == 5 else adding(messages)

    @solver
    def brittle():
        async def solve(state, generate):
            state = await generate(state)
            if state.sample_id == 2:
                raise KeyError("oops")
            return state

        return solve

    scorers = [match(), giving([1, 1, 1, ZeroDivisionError("in the scorer"), 1, 1])]
    path = await log_of(samples, answer, solver=brittle(), scorer=scorers, fail_on_error=False)

    trials = await client.list_trials((await client.import_run(path)).run)
    assert [(t.error and t.error.code, t.measured, *t.scores.values()) for t in trials] == [
        (None, True, 1, 1),
        ("AGENT_FAILED", True, 0, 0),
        ("NOT_MEASURED", False, None, None),
        (None, True, 1, None),
        (None, True, 1, 1),
        ("NOT_MEASURED", False, None, None),
    ]
    assert "oops" in trials[1].error.message
    assert "in the scorer" in trials[3].score_errors["given"].message
    assert [trial.sequence_number for trial in trials if trial.cut_off] == [5]


async def test_a_subset_is_a_whole_run_and_only_a_log_that_was_cut_short_lacks_trials(api, client, log_of):
    dataset = await stored(api, client, *sums(2, split="test"), {**sums(3)[2], "key": "third"}, *sums(8)[3:])

    limited = (await client.import_run(await log_of(dataset.to_inspect(), limit=(1, 4)))).run
    assert (limited.status, limited.total, limited.selection) == ("completed", 3, {"sequenceNumbers": [2, 3, 4]})
    assert dataset.select(sequence_numbers=[2, 4]) == await client.load(dataset.name, sequence_numbers=[2, 4])
    split = (await client.import_run(await log_of(dataset.select(split="test").to_inspect()))).run
    assert (split.status, split.total, split.selection) == ("completed", 2, {"split": ["test"]})

    def answer(messages):
        return adding(messages) if number_in(messages) == 1 else 1 / 0

    short = (await client.import_run(await log_of(dataset[:7].to_inspect(), answer, max_samples=1))).run
    assert (short.total, short.succeeded, short.unmeasured) == (7, 1, 6)
    assert short.gate_failures
    assert not short.may_be_baseline


def with_other_target(sample):
    return [sample.model_copy(update={"target": "5"})]


def from_another_server(samples):
    elsewhere = str(uuid4())
    for sample in samples:
        sample.metadata["evalstore_source"]["dataset_id"] = elsewhere
    return samples


@pytest.mark.parametrize(
    ("samples_of", "cause"),
    [
        (lambda d: Dataset(d).to_inspect(), "does not say which stored example"),
        (lambda d: d.flat_map(lambda e: [e.model_copy(update={"prompt": "1?"})]).to_inspect(), "'1' differs from"),
        (lambda d: d.to_inspect().flat_map(with_other_target), "'1' differs from its example in version 1"),
        (lambda d: d.flat_map(lambda e: [e, e]).to_inspect(), "edited after it was loaded"),
        (lambda d: from_another_server(d.to_inspect()), "loaded from another server"),
    ],
    ids=["local", "edited example", "edited sample", "repeated", "elsewhere"],
)
async def test_a_log_that_is_not_of_stored_examples_stores_nothing(api, client, log_of, samples_of, cause):
    dataset = await stored(api, client, *sums(2))
    path = await log_of(samples_of(dataset))

    with pytest.raises((Invalid, NotFound), match=cause):
        await client.import_run(path)
    assert not await client.list_runs(dataset.name)


async def test_a_chat_with_a_long_text_and_a_picture_is_not_taken_for_edited(api, client, log_of):
    parts = [{"type": "text", "text": "1 " * 500}, {"type": "image", "image": "data:image/png;base64," + "A" * 400}]
    chat = {"input": [{"role": "user", "content": parts}], "context": "Café", "acceptedResponses": ["2", "two"]}
    dataset = await stored(api, client, chat)
    path = await log_of(dataset.to_inspect(), lambda _: "two", log_images=False)

    assert (await client.import_run(path)).scores["match"].mean == 1


async def test_an_import_that_was_interrupted_is_completed_by_the_next(api, client, log_of, monkeypatch):
    dataset = await stored(api, client, *sums(3))
    path = await log_of(dataset.to_inspect())

    async def interrupted(run):
        await client.cancel_run(run)
        raise asyncio.CancelledError

    with monkeypatch.context() as patch, pytest.raises(asyncio.CancelledError):  # noqa: PT012
        patch.setattr(client, "finish_run", interrupted)
        await client.import_run(path)
    first, second = await asyncio.gather(client.import_run(path), client.import_run(path))

    assert [run.id for run in await client.list_runs(dataset.name)] == [first.id] == [second.id]
    assert (first.run.status, first.run.succeeded) == ("completed", 3)


async def test_a_log_of_another_commit_is_not_put_on_this_branch(api, client, stack, log_of, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTEST_CURRENT_TEST")  # With it, Inspect records no revision.

    def git(*arguments):
        author = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        return subprocess.check_output(["git", *author, *arguments], text=True).strip()

    git("init", "-q", "-b", "main")
    git("commit", "-q", "--allow-empty", "-m", "One")
    path = await log_of((await stored(api, client, *sums(2))).to_inspect(), lambda _: "2")

    labels, commit = (await client.import_run(path, agent_name="here")).run.labels, git("rev-parse", "HEAD")
    assert (labels["branch"], labels["commit"]) == ("main", commit)

    git("commit", "-q", "--allow-empty", "-m", "Two")
    run = await Shell(stack, tmp_path).json("runs", "import", path, "--fail-under", 0.9, "--label", "a=b", code=8)
    assert (run["labels"]["branch"], run["labels"]["a"], run["scores"]["match"]["mean"]) == ("unknown", "b", 0.5)
    assert commit.startswith(run["labels"]["commit"])


@pytest.mark.parametrize("name", ["other.json", "other.eval", "other.csv"])
async def test_a_file_that_is_no_log_is_refused(client, tmp_path, name):
    (tmp_path / name).write_text('{"prompt": "Why?"}')

    with pytest.raises(Invalid, match="is not an Inspect log"):
        await client.import_run(tmp_path / name)
