import asyncio
import hashlib
import io
import math
import pickle

import numpy as np
import pytest

from evalstore import AsyncClient, Client, Dataset, Example, Gates, errors, load
from evalstore.client import GenerationFailed, TimedOut
from evalstore.client._session import HttpCall
from evalstore.models.artifacts import ArtifactRole
from evalstore_api.transports.catalog import OPERATIONS
from tests.support.api_client import PNG, jsonl, unique
from tests.support.scripted_agents import a2a_agent, drafting, replying, stalling


@pytest.fixture
async def client(stack):
    async with AsyncClient(stack.url, stack.token) as client:
        yield client


@pytest.fixture
async def name(client):
    """A dataset of three examples. The second has both files."""
    name = unique()
    rows = [{"prompt": f"Question {n}?", "expected_response": f"Answer {n}", "metadata": {"n": n}} for n in (1, 2, 3)]
    await client.import_file(jsonl(*rows).encode(), name)
    second = await client.find_example(name, number=2)
    await client.attach(second, PNG, filename="chart.png", description="A chart")
    await client.attach(second, b"42", filename="answer.txt", role="expected")
    return name


def edited(**fields):
    return lambda example: [example.model_copy(update=fields)]


async def digest(client, name):
    return (await client.get_version(name, (await client.get_dataset(name)).version)).digest


def tour(client, tmp_path):
    """Calls every operation, and checks what each returns."""
    dataset = client.create_dataset("tour", description="Old")
    assert client.update_dataset("tour", description=None).description is None
    assert [d for d in client.list_datasets() if not d.bundled] == [client.get_dataset(dataset.id)]
    assert client.import_file(b"prompt\nOne\n", dataset).created == 1
    assert client.import_file(b"prompt\nTwo\n", "tour").version == 2
    assert client.apply("applied", description="From config").dataset_created

    example = client.add_example("tour", prompt="Two", tags=["a"])
    assert client.update_example(example, split="test") == client.get_example(example.id)
    assert client.batch("tour", add=[Example(prompt="Four")], update=[{"id": example.id, "key": "k"}]).updated == 1
    assert [found.prompt for found in client.iter_examples("tour")] == ["One", "Two", "Two", "Four"]
    assert {group.value: group.count for group in client.groups("tour", "tag")} == {"a": 1, None: 3}
    assert [finding.sequence_numbers for finding in client.check("tour", against="applied")] == [[2, 3]]

    assert client.attach(example, b"text", filename="a.txt").size == client.get_artifact(example).size == 4
    assert [file.filename for file in client.list_artifacts("tour")] == ["a.txt"]
    assert client.read_artifact(example.id) == b"text"
    assert client.export("tour", tmp_path / "tour.jsonl").files_omitted
    assert client.release("tour", "v1") == client.list_releases("tour")[0]
    assert client.remove_artifact(example) == ["v1"]
    assert client.start_upload("a", size=0, content_hash=hashlib.sha256().hexdigest()).url

    assert client.list_versions("tour", limit=1).total == 7
    assert client.get_version("tour", "v1").releases == ["v1"]
    assert [change.fields for change in client.diff("tour", "v1")] == [["inputArtifact"]]
    assert client.history(example)[-1].change == "added"
    assert client.delete_example(example) == []
    assert client.purge_example(example, dry_run=True).datasets[0].example_ids == [example.id]
    assert client.list_purges("tour") == []
    assert client.list_deleted("tour", search="never there") == client.list_destroyed_files("tour", "v1") == []
    assert client.restore("tour", "v1").added == 1
    assert client.copy_dataset("tour", "copied", version="v1").artifact_bytes == 4
    client.delete_release("tour", "v1")
    assert client.tag_examples("tour", add="b", sequence_numbers=[1]).count == 1
    assert client.delete_examples("tour", tag="b", dry_run=True).count == 1

    job = client.generate(name="drafted", focus="refunds", count=2, review=True)
    assert job.wait().status == "awaitingReview"
    first, _ = client.list_drafts(job)
    client.download_draft_file(job, first, content := io.BytesIO())
    assert content.getvalue() == b"drafted"
    assert client.accept_drafts(job, [first.model_copy(update={"prompt": "Edited"})]).created == 1
    assert [(e.prompt, e.input_artifact.filename) for e in client.load("drafted")] == [("Edited", "in.txt")]
    assert client.cancel_generation(client.generate("tour", focus="x", count=1, review=True)).status == "cancelled"
    assert not client.dismiss_generation(job).dismissed
    assert (len(client.list_generations()), len(client.list_generations("tour"))) == (2, 1)

    client.add_example("copied", prompt="Ask 2", expected_response="2")
    first, second = (client.wait_for_run(client.start_run("copied", "Orchestrator", search="2")) for _ in "12")
    assert client.compare_runs(second).baseline == first.id
    assert [answer.run_id for answer in client.diff_runs(second)[0].answers] == [first.id, second.id]
    assert [point.run_id for point in client.list_trends("copied")[0].points] == [first.id, second.id]
    assert (client.list_run_groups(first, "split")[0].count, client.list_run_errors(first)) == (1, [])
    assert (
        client.accept_run(first)
        == client.dismiss_alert(first)
        == client.cancel_run(first)
        == client.list_runs("copied")[1]
    )
    assert [trial.prompt for trial in client.list_trials(first)] == ["Ask 2"]
    assert client.wait_for_run(client.rescore_run(client.retry_run(first), ["rouge"])).evaluators[-1] == "rouge"
    assert client.wait_for_run(client.rerun(second)).selection == second.selection
    own = client.start_run("copied", "Own", search="2", external=True, evaluators=["valid_json"])
    (lacking,) = client.list_open_trials(own)
    client.add_trials(own, [{"example_id": lacking.example.id, "response": "?", "scores": {"valid_json": 0}}])
    assert client.set_gates(client.finish_run(own), Gates(fail_under={"*": 1})).gate_failures
    step = client.next_review(own)
    assert [client.review_trial(step.trial, "valid_json", 1, "Fine")] == client.list_reviews(own)
    assert client.agreement(own)[0].too_strict == 1
    client.delete_review(step.trial, "valid_json")
    client.dismiss_finding(lacking.example, "alwaysFails")
    assert client.health("copied", dismissed=True)[0].example_id == lacking.example.id
    client.reopen_finding(lacking.example, "alwaysFails")
    assert client.health_summary("copied").dismissed == 0
    assert client.accept_answer(step.trial).accepted_responses == ["?"]
    assert all(scores.outdated for scores in client.example_scores(lacking.example))
    client.add_example("copied", prompt="Logged", metadata={"logged_response": "Yes"})
    assert client.confirm_reply(client.list_logged_replies("copied")[0].example).expected_response == "Yes"
    assert client.schema_violations("copied") == []
    assert client.create_project("covered").name == client.set_project_quota("covered", 5).name
    assert client.list_projects()[0].artifact_bytes_limit == 5
    client.delete_project("covered")
    assert client.list_audit(limit=1)[0].action == "projects.delete"
    client.export_trials(first, tmp_path / "run.jsonl")
    assert '"prompt":"Ask 2"' in (tmp_path / "run.jsonl").read_text()

    assert client.register_agent("Support", protocol="mesh") == client.get_agent("Support")
    client.delete_agent("Support")
    assert [agent.name for agent in client.list_agents()] == ["Orchestrator"]
    client.delete_token(client.create_token("ci", role="reader"))
    assert client.list_tokens() == client.list_dead_letters() == []
    for method in (client.replay_dead_letter, client.delete_dead_letter):
        with pytest.raises(errors.NotFound, match="dead letter"):
            method(dataset.id)
    assert client.diagnose().is_connected
    assert client.diagnose(verify_contents=True).contents.faulty == []
    assert client.repair(delete_unreferenced=True, recount_quotas=True).deleted_objects == 0
    client.delete_dataset("tour")
    assert client.find_dataset("tour") is None


async def test_the_client_covers_every_operation(custom_stack, tmp_path, monkeypatch):
    called, request = set(), HttpCall.request
    monkeypatch.setattr(HttpCall, "request", lambda call, *rest: called.add(call.route) or request(call, *rest))
    script = drafting(first={"input_file": {"filename": "in.txt", "content": "drafted"}})
    async with custom_stack() as stack, a2a_agent(script) as orchestrator:
        await stack.api.register("Orchestrator", orchestrator)
        await asyncio.to_thread(tour, Client(stack.url, stack.token), tmp_path)

    # The golden-dataset API is a second view of what the client already has.
    assert called == {f"{o.method} {o.path}" for name, o in OPERATIONS.items() if not name.startswith("golden.")}


async def test_json_is_exact_both_ways(client, name):
    metadata = {"z": 2**200, "a": [1.0, 1, -0.0, 1e-320, 0.1, True, None], "é": {"b": "\u2028", "a": "007"}}

    added = await client.add_example(name, prompt="Exact", metadata=metadata)
    await client.push(await client.load(name), copy := unique())

    for example in (added, (await client.load(copy))[-1]):
        assert repr(example.metadata) == repr(metadata)
    assert await client.list_examples(name, filter={"z": 2**200}) == [added]
    assert await client.list_examples(name, filter={"z": 2**200 + 1}) == []


@pytest.mark.parametrize("value", [math.nan, (math.inf,), "\ud800", object()])
async def test_what_json_cannot_hold_is_refused_and_never_turned_into_null(client, name, value):
    with pytest.raises(errors.Invalid):
        await client.add_example(name, prompt="Bad", metadata={"score": value})
    with pytest.raises(errors.Invalid):
        await client.list_examples(name, filter={"score": value})
    with pytest.raises(errors.Invalid, match="Example 1"):
        await client.push(Dataset([Example(prompt="Bad", metadata={"score": value})], name=unique()))


@pytest.mark.parametrize("odd", [".", "..", "../tokens", "a/b?c=d#e", "100%2F {x} &+", "名前"])
async def test_any_name_survives_a_path_and_a_query(client, name, odd):
    assert (await client.release(name, odd)).name == odd
    assert len(await client.load(name, version=odd)) == 3
    await client.delete_release(name, odd)
    assert await client.list_releases(name) == []
    await client.update_dataset(name, name=odd + name)
    assert (await client.get_dataset(odd + name)).example_count == 3


@pytest.mark.parametrize("filename", ['a "b";c?#.txt', "100%2F{x}.txt", "отчёт.txt"])
async def test_a_file_comes_back_under_its_own_name(client, name, tmp_path, filename):
    (tmp_path / filename).write_bytes(content := b"x" * 300_000)
    example, sent, received = await client.find_example(name, number=1), [], []

    attached = await client.attach(example, tmp_path / filename, progress=lambda *step: sent.append(step))
    await client.download(example.id, tmp_path / "copy", progress=lambda *step: received.append(step))

    assert (attached.filename, (tmp_path / "copy").read_bytes()) == (filename, content)
    assert sent[0][0] < 300_000
    assert sent[-1] == received[-1] == (300_000, 300_000)


async def test_a_file_far_past_the_limit_gets_the_servers_own_error(client, stack, name, tmp_path):
    with (huge := tmp_path / "huge.txt").open("wb") as file:
        file.truncate(300_000_000)
    example = await client.find_example(name, number=1)

    with pytest.raises(errors.ArtifactTooLarge):
        await client.attach(example, huge)
    with pytest.raises(errors.ArtifactTooLarge):
        await asyncio.to_thread(Client(stack.url, stack.token).attach, example, huge)


async def test_errors_are_typed_and_say_what_to_do(client, stack, name):
    with pytest.raises(errors.NotFound, match=f"Did you mean '{name}'"):
        await client.load(name.upper())
    with pytest.raises(errors.Invalid, match="did you mean version"):
        await client.load(name, verison=1)
    with pytest.raises(errors.ImportInvalid) as refusal:
        await client.import_file(b"prompt,answer\na,b\na,b,c\n", name)
    assert [problem.line for problem in refusal.value.problems] == [3]
    async with AsyncClient(stack.url, "wrong") as stranger:
        with pytest.raises(errors.Unauthorized, match="the token argument"):
            await stranger.list_datasets()


async def test_paging_keeps_one_version_whatever_is_written_meanwhile(client):
    await client.import_file(jsonl(*({"prompt": f"P{n}"} for n in range(2100))).encode(), name := unique())
    last = await client.find_example(name, number=2100)

    prompts = []
    async for example in client.iter_examples(name):
        if not prompts:
            await client.batch(name, add=[{"prompt": "Late"}], delete=[last])
        prompts.append(example.prompt)

    assert prompts == [f"P{n}" for n in range(2100)]
    assert len(some := await client.list_examples(name, limit=1001)) == 1001
    assert (some.total, some.version) == (2100, 2)


async def test_pages_shrink_for_large_examples(custom_stack):
    async with (
        custom_stack(example_max_bytes=2000, processes=["api"]) as stack,
        AsyncClient(stack.url, stack.token) as client,
    ):
        await client.import_file(jsonl(*({"prompt": f"{n} {'x' * 1500}"} for n in range(90))).encode(), "large")

        assert [example.sequence_number for example in await client.load("large")] == list(range(1, 91))


async def test_an_example_is_found_by_key_or_by_number_across_gaps(client):
    rows = [{"sequence_number": number, "prompt": f"P{number}", "key": f"k{number}"} for number in (2, 3, 50, 51, 900)]
    await client.import_file(jsonl(*rows).encode(), name := unique())

    for number in (0, 1, 2, 3, 4, 50, 51, 900, 901):
        by_number = await client.find_example(name, number=number)
        assert by_number == await client.find_example(name, key=f"k{number}")
        assert (by_number and by_number.prompt) == (f"P{number}" if number in (2, 3, 50, 51, 900) else None)


async def test_a_loaded_dataset_reads_its_own_versions_files_after_the_client_is_closed(client, stack, name):
    await client.release(name, "v1")
    async with AsyncClient(stack.url, stack.token) as short_lived:
        dataset = await short_lived.load(name, version="v1")
    await client.attach(dataset[1], b"newer", filename="chart.png")

    assert await asyncio.to_thread(dataset.read_file, dataset[1]) == PNG
    assert stack.token.encode() not in pickle.dumps(dataset)


async def test_a_solver_can_load(stack, name):
    async with stack.as_role("solver") as solver, AsyncClient(stack.url, solver.token) as client:
        dataset = await client.load(name)

    assert [example.expected_response for example in dataset] == [None] * 3
    assert await asyncio.to_thread(dataset.read_file, dataset[1]) == PNG


async def test_a_push_to_a_new_name_copies_examples_and_files_as_one_version(client, name, tmp_path):
    await client.export(name, tmp_path / "bundle.zip")

    for dataset in (await client.load(name), load(tmp_path / "bundle.zip")):
        result = await client.push(dataset, copy := unique())

        assert (result.dataset_created, result.created, result.version) == (True, 3, 1)
        assert await digest(client, copy) == await digest(client, name)


async def test_a_push_back_keeps_ids_and_files_and_clears_what_was_cleared(client, name):
    before = await client.load(name)
    assert (await client.push(before)).version == before.origin.version

    result = await client.push(before.flat_map(edited(metadata={}, expected_response=None, split="test")))

    after = await client.load(name)
    assert (result.updated, result.version) == (3, before.origin.version + 1)
    assert [(e.id, e.input_artifact) for e in after] == [(e.id, e.input_artifact) for e in before]
    assert [(e.metadata, e.expected_response, e.split) for e in after] == [({}, None, "test")] * 3


async def test_variants_with_new_prompts_take_their_files_along(client, name):
    def variants(example):
        files = {"input_artifact": example.input_artifact, "expected_artifact": example.expected_artifact}
        return [Example(prompt=f"In {language}, please: {example.prompt}", **files) for language in ("Welsh", "Thai")]

    await client.push((await client.load(name)).flat_map(variants))

    after = await client.load(name)
    assert len(after) == 6
    assert [await client.read_artifact(example, role=ArtifactRole.EXPECTED) for example in after[2:4]] == [b"42"] * 2


async def test_a_push_never_undoes_what_changed_since_the_load(client, name):
    dataset = await client.load(name)
    await client.add_example(name, prompt="A colleague's")

    with pytest.raises(errors.VersionConflict, match="if_version=4"):
        await client.push(dataset, replace=True, force=True)
    assert (await client.push(dataset, replace=True, if_version=4)).deleted == 1


async def test_a_push_deletes_examples_or_files_only_when_told_to(client, name):
    whole, other = await client.load(name), await client.create_dataset(unique())
    await client.add_example(other, prompt="Kept")
    parts = [whole[1:2], await client.load(name, search="2"), Dataset(whole[1:2], name=name, origin=whole.origin)]

    for dataset, target in [*((part, None) for part in parts), (whole, other.name)]:
        with pytest.raises(errors.Conflict, match="replace=True"):
            await client.push(dataset, target)
    with pytest.raises(errors.UnsafeImport, match=r"chart\.png"):
        await client.push(whole[:1], replace=True)
    with pytest.raises(errors.UnsafeImport, match=r"chart\.png"):
        await client.push(await client.load(name, search="1"), replace=True)

    assert (await client.get_dataset(name)).version == whole.origin.version
    assert (await client.push(whole[1:], replace=True, dry_run=True)).deleted == 1
    assert (await client.push(whole[:1], replace=True, force=True)).deleted == 2


@pytest.mark.parametrize("edit", [{"prompt": " "}, {"prompt": None}, {"input": {"query": "Something else"}}])
async def test_a_push_drops_no_invalid_example_silently(client, edit):
    good = Example(prompt="Good")

    with pytest.raises(errors.Invalid, match="Example 2"):
        await client.push(Dataset([good, good.model_copy(update=edit)], name=unique()))


async def test_a_selection_takes_any_collection_and_never_drops_an_empty_one(client, name):
    for wanted in (range(2, 9), np.array([2, 3]), {2: 0, 3: 0}.keys()):
        assert len(await client.load(name, filter={"n": wanted})) == 2
    await client.update_example(await client.find_example(name, number=1), key="a")
    assert len(await client.load(name, key=np.array(["a", "b"]))) == 1

    for keys, fault in [([], "key is empty"), (iter(["a"]), "pass a list")]:
        with pytest.raises(errors.Invalid, match=fault):
            await client.load(name, key=keys)


async def test_a_push_with_its_arguments_swapped_says_so(client):
    with pytest.raises(TypeError, match="a Dataset and then a name"):
        await client.push("support", Dataset([]))


async def test_waiting_reports_progress_a_timeout_or_a_failure(client, api, name):
    async with a2a_agent(drafting()) as orchestrator:
        await api.register("Orchestrator", orchestrator)
        states = []
        job = await client.generate(name, focus="refunds", count=5)
        assert (await job.wait(timeout=30, progress=states.append)).created == states[-1].drafted == 5

    async with a2a_agent(stalling()) as orchestrator:
        await api.register("Orchestrator", orchestrator)
        job = await client.generate(name, focus="refunds", count=5)
        with pytest.raises(TimedOut):
            await job.wait(timeout=0.05)
        await client.cancel_generation(job)

    async with a2a_agent(replying("No examples today.")) as orchestrator:
        await api.register("Orchestrator", orchestrator)
        with pytest.raises(GenerationFailed) as failure:
            await (await client.generate(name, focus="refunds", count=1)).wait()
        assert failure.value.code == "GENERATION_INVALID_RESPONSE"
    await client.delete_agent("Orchestrator")


async def test_loaded_examples_share_their_field_names_and_a_copy_changes_no_other(client, name):
    first, second, _ = await client.load(name)
    sent = set(first.model_fields_set)

    assert first.model_fields_set is second.model_fields_set
    first.model_copy(update={"prompt": "Edited"}).model_fields_set.clear()
    first.tags.append("changed in place")
    assert (second.model_fields_set, second.tags) == (sent, [])
