"""A purge erases an example wherever evalstore has put it, and nothing else."""

import asyncio
import json
from contextlib import asynccontextmanager
from importlib.resources import files
from uuid import UUID, uuid4

import asyncpg
import pytest

from evalstore.errors import UnsafeImport
from evalstore_api.datasets.queries import datasets
from evalstore_api.imports.safety import refuse_purged
from tests.support.agent_task import TASK_PARTS
from tests.support.api_client import data, error, eventually, jsonl, unique
from tests.support.generations import generate, quoting
from tests.support.runs import finished, run_to_end, start, trials_of
from tests.support.scripted_agents import in_turn, replying, stalling
from tests.support.shell import Shell


def once():
    """Has the reply stored, for a repeat of the request."""
    return {"Idempotency-Key": unique()}


@pytest.fixture
def secret():
    return unique("personal")


async def copy_of(api, dataset, **body):
    return data(await api.post(f"/datasets/{dataset['id']}/copy", json={"name": unique(), **body}, headers=once()))


async def first(api, dataset):
    return (await api.examples(dataset))[0]


async def purge(api, example, **query):
    return data(await api.delete(f"/examples/{example['id']}", params={"purge": True, **query}, headers=once()), 200)


def reached(report):
    return [dataset["datasetId"] for dataset in report["datasets"]]


async def tables_with(stack, text):
    return [
        table
        for (table,) in await stack.sql("select tablename from pg_tables where schemaname = 'public'")
        if await stack.sql(
            f"select from {table} t where strpos(t::text, $1) > 0 or strpos(t::text, $2) > 0", text, text.encode().hex()
        )
    ]


@asynccontextmanager
async def transaction(stack):
    connection = await asyncpg.connect(stack.settings["database_url"])
    try:
        async with connection.transaction():
            yield connection
    finally:
        await connection.close()


async def until_waiting_for_locks(stack, count):
    query = "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"

    async def are_waiting():
        return len(await stack.sql(query)) >= count

    await eventually(are_waiting)


async def echo(request):
    return request.text


def drafts(*prompts):
    return replying(json.dumps([{"prompt": prompt} if isinstance(prompt, str) else prompt for prompt in prompts]))


async def test_a_purge_leaves_the_text_in_no_table_and_says_where_it_reached(stack, api, agents, mesh, secret):
    original = await api.dataset()
    row = {"key": f"{secret}-key", "prompt": f'Call "{secret}" é', "answer": f"{secret}!", f"{secret}-column": secret}
    rows = jsonl(row, {"key": "b", "prompt": "innocent", "answer": "yes"})
    data(await api.import_(original, rows, headers=once(), message=f"Adds {secret}-key"))
    example = await first(api, original)
    data(await api.attach(example, b"old", name=f"{secret}-old.txt"))
    data(await api.attach(example, name=f"{secret}.txt", data={"description": f"{secret} notes"}, headers=once()))
    data(await api.release(original, "v1"))
    copy, without_file = await copy_of(api, original), await copy_of(api, original, version=2)
    assert secret in json.dumps(without_file["missingFiles"])
    data(await api.release(copy, "frozen"))
    agent = await agents(echo)
    selections = [{"key": [row["key"], "b"]}, {"search": secret.upper()}, {"filter": {f"{secret}-column": secret}}]
    runs = [await run_to_end(api, original, agent, **selection) for selection in selections]
    judged = {
        "evaluators": ["llm_judge"],
        "judgeAgent": (await agents(echo)).name,
        "rubric": f"Accept {row['answer']} too",
    }
    run_of_copy = await run_to_end(api, copy, agent, **judged)
    remembering = await run_to_end(api, original, await agents(replying(f"Earlier: {row['prompt']}")), key="b")
    in_copy = await first(api, copy)

    dry_run = await purge(api, example, dryRun=True)
    assert {"example_revisions", "artifacts", "runs", "trials", "receipts"} <= {*await tables_with(stack, secret)}
    report = await purge(api, example, message=f"Erases {row['key']}")

    assert await tables_with(stack, secret) == []
    assert report == dry_run
    assert reached(report) == [original["id"], copy["id"], without_file["id"]]
    assert report["datasets"][0]["runs"] == [run["id"] for run in (*runs, remembering)]
    assert [trial["response"] for trial in await trials_of(api, remembering)] == ["Earlier: [purged]"]
    assert report["datasets"][1] == {
        "datasetId": copy["id"],
        "name": copy["name"],
        "exampleIds": [in_copy["id"]],
        "releases": ["frozen"],
        "runs": [run_of_copy["id"]],
        "files": 1,
    }
    assert (await finished(api, runs[0]))["selection"] == {"key": ["[purged]", "b"]}
    for dataset in (original, copy, without_file):
        assert await api.prompts(dataset) == await api.prompts(dataset, version=1) == ["innocent"]
        assert (await api.refresh(dataset))["exampleCount"] == 1

    async def copy_is_announced():
        purged = {"project": "default", "datasetId": copy["id"], "exampleId": in_copy["id"]}
        return purged in [event["data"] for event in mesh.events]

    await eventually(copy_is_announced)
    await stack.until_storage_is_exact()


async def family(api, secret):
    """Datasets that hold the secret through copies, and an unrelated one and its copy that have the same examples."""
    examples = ["before", secret, "after"]
    twin = await api.dataset(*examples)
    original = await api.dataset(*examples)
    between, sibling = await copy_of(api, original), await copy_of(api, original)
    data(await api.import_(between, jsonl(*({"prompt": p} for p in (secret, "before", "after"))), mode="replace"))
    await api.edit((await api.examples(sibling))[1], prompt=f"{secret}, edited")
    holders = [original, sibling, await copy_of(api, between), await copy_of(api, sibling)]
    await api.delete(f"/datasets/{between['id']}")
    data(await api.patch(f"/datasets/{sibling['id']}", json={"name": unique()}))
    return holders, [twin, await copy_of(api, twin)]


async def assert_purge_reaches(api, secret, side, holders, unrelated):
    (example,) = await api.examples(holders[side], search=secret)
    report = await purge(api, example)

    assert reached(report) == [holders[side]["id"], *(d["id"] for d in holders if d is not holders[side])]
    for dataset in holders:
        assert await api.prompts(dataset) == await api.prompts(dataset, version=1) == ["before", "after"]
    for dataset in unrelated:
        assert await api.prompts(dataset) == ["before", secret, "after"]


@pytest.mark.parametrize("side", range(4))
async def test_a_purge_from_any_side_reaches_edited_copies_and_copies_of_deleted_copies(api, secret, side):
    await assert_purge_reaches(api, secret, side, *await family(api, secret))


async def test_copies_stay_related_when_their_original_is_deleted(stack, api, secret):
    original = await api.dataset(secret)
    one, other = await copy_of(api, original), await copy_of(api, original)
    await api.delete(f"/datasets/{original['id']}")

    assert reached(await purge(api, await first(api, other))) == [other["id"], one["id"]]
    assert await tables_with(stack, secret) == []


async def copies_of_bundled(api):
    (bundled,) = await api.everything("/datasets", name="FINANCE_RAG")
    mine, theirs = await copy_of(api, bundled), await copy_of(api, bundled)
    return mine, await copy_of(api, mine), [bundled, theirs]


async def assert_bundled_is_spared(api, mine, copy_of_mine, others):
    example = await first(api, mine)
    assert reached(await purge(api, example)) == [mine["id"], copy_of_mine["id"]]
    assert [(await first(api, other))["prompt"] for other in others] == [example["prompt"]] * 2


async def test_a_purge_in_a_copy_of_a_bundled_dataset_spares_it_and_its_other_copies(api):
    await assert_bundled_is_spared(api, *await copies_of_bundled(api))


async def forget_lineage_and_migrate(stack):
    """0.1.0 stored a copy just as it is stored now, but for `copied_examples`."""
    migration = files("evalstore_api").joinpath("migrations/0009_purges.sql").read_text()
    async with transaction(stack) as tx:
        await tx.execute("truncate copied_examples; " + migration[migration.index("do $$") :])


async def test_copies_that_recorded_no_lineage_are_traced_by_the_migration(custom_stack):
    async with custom_stack(processes=["api"]) as stack:
        api, secrets = stack.api, [unique() for _ in range(3)]
        families = [await family(api, secret) for secret in secrets]
        bundled = await copies_of_bundled(api)
        repeats = await api.dataset("same", "same")
        copied_repeats = await copy_of(api, repeats)
        gone = await api.dataset("orphaned")
        orphans = [await copy_of(api, gone) for _ in range(2)]
        await api.delete(f"/datasets/{gone['id']}")
        root = await api.dataset("deleted", "moved")
        between = await copy_of(api, root)
        data(await api.import_(between, jsonl({"prompt": "moved"}, {"prompt": "deleted"}), mode="replace"))
        distant = await copy_of(api, between)
        await api.delete(f"/datasets/{between['id']}")
        await forget_lineage_and_migrate(stack)

        for secret, side, (holders, unrelated) in zip(secrets, (0, 1, 3), families, strict=True):
            # With the copy in between gone, nothing says which of two equal datasets a copy came from.
            await api.delete(f"/datasets/{holders.pop(2)['id']}")
            await assert_purge_reaches(api, secret, min(side, 2), holders, unrelated)
        await assert_bundled_is_spared(api, *bundled)
        await purge(api, (await api.examples(repeats))[1])
        assert [example["sequenceNumber"] for example in await api.examples(copied_repeats)] == [1]
        assert reached(await purge(api, await first(api, orphans[0]))) == [orphan["id"] for orphan in orphans]
        assert reached(await purge(api, await first(api, root))) == [root["id"], distant["id"]]
        assert await api.prompts(distant) == ["moved"]


INSTRUCTION = "Answer as a polite support agent."


async def with_secret(api, secret):
    """The examples around the secret share all else with it."""
    rows = [{"prompt": prompt, "context": INSTRUCTION} for prompt in ("before", f'Call "{secret}"', "after")]
    return await api.dataset(*rows)


async def edited_in_a_deleted_copy(api, secret, **edit):
    original = await with_secret(api, secret)
    between = await copy_of(api, original)
    before, example, _ = await api.examples(between)
    await api.edit(example, **edit)
    await api.edit(before, prompt="earlier")
    distant = await copy_of(api, between)
    await api.delete(f"/datasets/{between['id']}")
    return [original, distant, await copy_of(api, distant)]


async def with_a_longer_prompt(api, secret):
    return await edited_in_a_deleted_copy(api, secret, prompt=f'Call "{secret}" today')


async def with_another_answer(api, secret):
    return await edited_in_a_deleted_copy(api, secret, expectedResponse="Calling.")


async def with_only_its_file_left(api, secret):
    original = await api.dataset("before", "What is this?", "after")
    data(await api.attach((await api.examples(original))[1], secret.encode(), f"{secret}.txt"))
    between = await copy_of(api, original)
    await api.edit((await api.examples(between))[1], prompt="Describe it.")
    distant = await copy_of(api, between)
    await api.delete(f"/datasets/{between['id']}")
    return [original, distant]


async def edited_between_two_copies_and_deleted(api, secret):
    original = await with_secret(api, secret)
    one = await copy_of(api, original)
    await api.edit((await api.examples(original))[1], tags=["edited"])
    other = await copy_of(api, original)
    await api.delete(f"/datasets/{original['id']}")
    return [one, other]


async def renamed_beside_an_older_twin(api, secret):
    twin, original = await with_secret(api, secret), await with_secret(api, secret)
    copy = await copy_of(api, original)
    data(await api.patch(f"/datasets/{original['id']}", json={"name": unique()}))
    data(await api.patch(f"/datasets/{twin['id']}", json={"name": original["name"]}))
    return [original, copy, twin]


async def edited_in_the_original_and_in_the_copy(api, secret):
    original = await with_secret(api, secret)
    holders = [original, await copy_of(api, original)]
    for dataset in holders:
        await api.edit((await api.examples(dataset))[1], prompt=unique())
    return holders


async def test_a_purge_from_any_side_reaches_the_earlier_copies_that_content_cannot_trace(custom_stack):
    histories = [
        with_a_longer_prompt,
        with_another_answer,
        with_only_its_file_left,
        edited_between_two_copies_and_deleted,
        renamed_beside_an_older_twin,
        edited_in_the_original_and_in_the_copy,
    ]
    async with custom_stack(processes=["api", "artifacts"]) as stack:
        api = stack.api
        cases = [(secret := unique("personal-1"), await history(api, secret)) for history in histories]
        await forget_lineage_and_migrate(stack)

        for secret, holders in cases:
            holders.append(await copy_of(api, holders[1], version=1))
            examples = [(await api.examples(dataset))[1] for dataset in holders]
            for example in examples:
                report = await purge(api, example, dryRun=True)
                erased = [each for dataset in report["datasets"] for each in dataset["exampleIds"]]
                assert sorted(erased) == sorted(each["id"] for each in examples), secret
            await purge(api, examples[0])
            assert await tables_with(stack, secret) == []


async def test_a_purge_waits_for_a_copy_in_progress_and_reaches_it(stack, api, secret):
    original = await api.dataset(secret)
    example = await first(api, original)
    async with transaction(stack) as tx:
        # The copy has written its examples by the time that it stores its reply.
        await tx.execute("lock table receipts in share mode")
        copying = asyncio.create_task(copy_of(api, original))
        await until_waiting_for_locks(stack, 1)
        purging = asyncio.create_task(purge(api, example))
        await until_waiting_for_locks(stack, 2)

    assert reached(await purging) == [original["id"], (await copying)["id"]]
    assert await tables_with(stack, secret) == []


async def test_a_copy_that_begins_during_a_purge_is_refused(stack, api, secret):
    original = await api.dataset(secret)
    example = await first(api, original)
    async with transaction(stack) as tx:
        await tx.execute("lock table receipts in share mode")
        purging = asyncio.create_task(purge(api, example))
        await until_waiting_for_locks(stack, 1)
        copying = asyncio.create_task(api.post(f"/datasets/{original['id']}/copy", json={"name": unique()}))
        await until_waiting_for_locks(stack, 2)

    await purging
    assert "purged" in error(await copying, 409)
    assert await tables_with(stack, secret) == []


async def test_purges_from_opposite_sides_do_not_deadlock(api):
    original = await api.dataset(*map(str, range(8)))
    copy = await copy_of(api, original)
    examples = [*(await api.examples(original))[:4], *(await api.examples(copy))[4:]]

    await asyncio.gather(*(purge(api, examples[n]) for n in (0, 4, 1, 5, 2, 6, 3, 7)))
    assert await api.prompts(original) == await api.prompts(copy) == []


async def test_dead_letters_that_quote_the_example_go_and_others_stay(stack, api, secret):
    prompt, common, answer = f'{secret} said "é/😀"\n', "Answer as a polite support agent.", "I cannot help with that."
    dataset = await api.dataset(
        {"prompt": prompt, "expectedResponse": "yes", "acceptedResponses": [answer], "context": common},
        {"prompt": "Hi"},
        {"prompt": "innocent", "context": common},
    )
    example, short, innocent = await api.examples(dataset)
    here, elsewhere = {"datasetId": dataset["id"]}, {"datasetId": (await api.dataset())["id"]}

    async def letters(*bodies):
        ids = [uuid4() for _ in bodies]
        for letter_id, body in zip(ids, bodies, strict=True):
            text = body if isinstance(body, str) else json.dumps(body)
            await stack.sql(
                "insert into dead_letters (id, operation, body) values ($1, 'o', $2)", letter_id, text.encode()
            )
        return set(map(str, ids))

    quoting = await letters(
        here | {"add": [{"prompt": prompt}]},
        json.dumps(here | {"prompt": f"Well, {prompt}"}, ensure_ascii=False).replace("/", "\\/"),
        json.dumps(here | {"prompt": prompt}).replace("personal", "\\u0070ersonal"),
        json.dumps({"prompt": prompt})[:-1],
        {"name": "new\0", "items": [{"input": prompt}]},
        {"exampleId": innocent["id"], "expectedResponse": answer},
        {"exampleId": UUID(example["id"]).hex.upper(), "tags": ["t"]},
    )
    adding_short = await letters(here | {"prompt": "Hi"})
    unrelated = await letters(
        here | {"prompt": "Hi there", "expectedResponse": "yes", "context": common},
        here | {"prompt": "Greet me", "expectedResponse": "Hi"},
        elsewhere | {"prompt": "Hi", "expectedResponse": answer},
        "",
    )

    assert {*(await purge(api, example))["deadLetters"]} == quoting
    assert {*(await purge(api, short))["deadLetters"]} == adding_short
    left = await stack.sql("delete from dead_letters where operation = 'o' returning id")
    assert {str(row["id"]) for row in left} == unrelated


async def test_drafts_that_quote_the_example_go_and_others_stay(stack, api, agents, secret):
    dataset, prompt = await api.dataset(), f"Where does {secret} live?"
    file = {"input_file": {"filename": "address.txt", "content": "text"}}
    innocent = {"prompt": "innocent", "expected_response": "yes"}
    await agents(drafts({"prompt": prompt.upper(), **file}, f"Tell me: {prompt}", innocent), name="Orchestrator")
    request = {"json": {"numExamples": 3, "focus": f"Like {prompt}", "review": True}, "params": {"wait": True}}
    generation = data(await api.post(f"/datasets/{dataset['id']}/examples/generate", **request, headers=once()))
    request["json"]["focus"] = "Addresses"
    of_new_dataset = data(await api.post("/datasets/generate", **request))

    report = await purge(api, await api.add(dataset, prompt, expectedResponse="yes"))

    assert len(report["drafts"]) == 4
    assert await tables_with(stack, secret) == await tables_with(stack, secret.upper()) == []
    for waiting in (generation, of_new_dataset):
        accepted = data(await api.post(f"/generations/{waiting['id']}/accept", json={}))
        assert (accepted["status"], accepted["error"]["code"]) == ("partial", "EXAMPLE_PURGED")
        assert await api.prompts({"id": accepted["datasetId"]}) == ["innocent"]
    await stack.until_storage_is_exact()


async def test_a_source_that_quotes_the_example_loses_that_passage(stack, api, agents, secret):
    dataset, answer, gate = await api.dataset(), f"The customer {secret} owes a fee.", asyncio.Event()
    quote = quoting()

    async def held(request):
        await gate.wait()
        return await quote(request)

    agent = await agents(held, name="Orchestrator")
    wrapped = answer.replace(" owes", "\nowes")
    sources = [{"filename": "a.txt", "content": wrapped}, {"filename": "b.txt", "content": "Refunds take a week."}]
    generation = await generate(api, 2, dataset, sources=sources, wait=False)
    await agent.until_asked(2)
    assert await tables_with(stack, secret) == ["passages"]

    await purge(api, await api.add(dataset, "Who owes?", expectedResponse=answer))

    assert await tables_with(stack, secret) == []
    await agent.until_cancelled()
    gate.set()
    generation = data(await api.get(f"/generations/{generation['id']}?wait=true"))
    assert [example["metadata"]["document"] for example in await api.examples(dataset)] == ["b.txt", "b.txt"]
    assert "purged" in generation["warnings"][0]
    await stack.until_storage_is_exact()


async def test_a_job_whose_only_passage_is_purged_ends_and_says_so(api, agents, secret):
    dataset, agent = await api.dataset(), await agents(stalling(), name="Orchestrator")
    generation = await generate(api, 1, dataset, sources=[{"filename": "a.txt", "content": secret}], wait=False)
    await agent.until_asked()

    await purge(api, await api.add(dataset, secret))

    generation = data(await api.get(f"/generations/{generation['id']}?wait=true"))
    assert (generation["status"], generation["error"]["code"]) == ("failed", "EXAMPLE_PURGED")


async def test_a_draft_that_quotes_the_example_in_any_field_goes(stack, api, agents, secret):
    dataset = await api.dataset()
    await agents(drafts({"prompt": "Hello", "follow_ups": [{"prompt": f"And {secret}?"}]}), name="Orchestrator")
    await generate(api, 1, dataset, review=True)

    assert len((await purge(api, await api.add(dataset, secret)))["drafts"]) == 1
    assert await tables_with(stack, secret) == []


@pytest.mark.parametrize("choices", [[], ["Yes", "No"]])
async def test_an_orchestrator_that_saw_the_prompt_cannot_bring_it_back(api, agents, secret, choices):
    dataset = await api.dataset({"prompt": secret, "choices": choices})
    await agents(in_turn(drafts(secret), drafts("new")), name="Orchestrator")
    await purge(api, await first(api, dataset))

    data(
        await api.post(f"/datasets/{dataset['id']}/examples/generate?wait=true", json={"numExamples": 1, "focus": "x"})
    )
    assert await api.prompts(dataset) == ["new"]


async def test_a_run_under_way_keeps_the_selection_that_it_shares_with_the_example(api, agents):
    gate = asyncio.Event()

    async def held(request):
        await gate.wait()
        return "yes"

    dataset = await api.dataset(*({"prompt": f"Prompt {n}", "key": str(n), "tags": ["yes"]} for n in range(3)))
    agent = await agents(held)
    run = await start(api, dataset, agent, concurrency=1, key=["0", "1", "2"], tag=["yes"], search="prompt")
    await agent.until_asked(1)
    await purge(api, (await api.examples(dataset))[1])
    gate.set()

    run = await finished(api, run)
    assert run["selection"] == {"key": ["0", "[purged]", "2"], "tag": ["yes"], "search": "prompt"}
    assert [trial["sequenceNumber"] for trial in await trials_of(api, run)] == [1, 3]


async def test_each_dataset_lists_who_purged_and_when(stack, api, mesh, secret, tmp_path):
    original = await api.dataset("innocent", secret, f"{secret} again")
    copy = await copy_of(api, original)
    in_copy = (await api.examples(copy))[1:]
    evalstore = Shell(stack, tmp_path)

    assert copy["name"] in (await evalstore("delete", original["name"], 2, "--purge", code=5)).err
    assert await api.everything(f"/datasets/{copy['id']}/purges") == []
    said = await evalstore("delete", original["name"], 2, "--purge", "--yes")
    assert f"{copy['name']}: example {in_copy[0]['id']}" in said.out
    request = {"exampleId": in_copy[1]["id"], "purge": True}
    message_id = unique()
    replies = [data(await mesh.send("examples.delete", request, message_id=message_id), 200) for _ in range(2)]
    assert replies[0] == replies[1]

    async with stack.as_role("reader") as reader:
        purges = await reader.everything(f"/datasets/{copy['id']}/purges", pageSize=1)
    version = (await api.everything(f"/datasets/{copy['id']}/versions"))[0]
    assert [(p["exampleId"], p["sequenceNumber"], p["purgedBy"], p["purgedAt"][:4]) for p in purges] == [
        (example["id"], example["sequenceNumber"], version["createdBy"], version["createdAt"][:4])
        for example in reversed(in_copy)
    ]
    assert data(await mesh.send("purges.list", {"datasetId": copy["id"]})) == purges
    assert await evalstore.json("log", copy["name"], "--purges") == purges
    assert await evalstore.json("log", copy["name"], "--purges", "--version", 1) == purges
    assert await evalstore.json("log", copy["name"], "--purges", "--version", version["version"]) == []
    assert in_copy[0]["id"] in (await evalstore("log", copy["name"], "--purges")).out


@pytest.mark.parametrize("route", ["apply", "import"])
@pytest.mark.parametrize("others", ["", "Innocent\n"])
async def test_a_file_does_not_bring_back_a_purged_example_unless_forced(api, secret, route, others):
    async def send(**query):
        return await api.post(
            f"/datasets/{route}", params={"name": name, **query}, content=f"prompt\n{secret}\n{others}"
        )

    name = unique()
    dataset = {"id": data(await send())["datasetId"]}
    await purge(api, (await api.examples(dataset))[0])

    message = error(await send(), 409, "UNSAFE_IMPORT")
    assert "purged" in message
    assert secret not in message
    assert data(await send(force=True))["created"] == 1
    assert data(await send())["created"] == 0


async def test_a_dry_run_never_deletes(api, dataset, example):
    assert "only for a purge" in error(await api.delete(f"/examples/{example['id']}?dryRun=true"), 422)
    assert await api.examples(dataset) == [example]


async def test_a_version_that_brings_back_a_purged_example_is_recognised(stack, api, secret):
    animals = [{"prompt": "What animal is this?", "context": sound} for sound in ("Woof", "Moo")]
    dataset = await api.dataset(f"{secret}\nfirst", *animals)
    example, dog, cow = await api.examples(dataset)
    await api.edit(example, prompt=f"{secret} second")
    await purge(api, example)
    await purge(api, dog)

    async def refusal(change):
        """What an import that made this change would be told."""
        changed = await change
        async with transaction(stack) as tx:
            before = (await datasets.get(tx, UUID(dataset["id"])))._replace(version=changed["version"] - 1)
            try:
                await refuse_purged(tx, before)
            except UnsafeImport as refused:
                return refused.message
        return None

    message = await refusal(api.add(dataset, f"{secret}\r\nfirst ", expectedResponse="Another answer"))
    assert "sequence number 4" in message
    latest, _ = await api.everything(f"/datasets/{dataset['id']}/purges")
    assert f"{latest['purgedBy']} purged on {latest['purgedAt'][:10]}" in message
    assert secret not in message
    assert not await refusal(api.edit((await api.examples(dataset))[-1], tags=["forced in before"]))
    assert not await refusal(api.add(dataset, "What animal is this?", context="Neigh"))
    assert await refusal(api.add(dataset, **animals[0]))
    assert await refusal(api.edit(cow, prompt=f"{secret} second"))


@pytest.mark.parametrize("field", TASK_PARTS)
async def test_text_in_any_part_of_a_task_is_erased_with_its_quotations(stack, api, agents, secret, field):
    text = f'Ask for "{secret}" é'
    held = {
        "choices": ["Nobody", text],
        "tools": [{"name": "find", "parameters": {"properties": {"who": {"description": text}}}}],
        "followUps": [{"prompt": text}],
        "expectedToolCalls": [{"name": "find", "arguments": {"who": [text]}}],
        "referenceContext": [text],
        "assertions": [{"evaluator": "contains", "value": text}],
    }
    dataset = await api.dataset()
    rows = jsonl({"prompt": "Who?", field: held[field]}, {"prompt": "innocent"})
    data(await api.import_(dataset, rows, headers=once(), message=f"Adds {text}"))
    example = await first(api, dataset)
    assert example[field] == held[field]
    data(await api.patch(f"/examples/{example['id']}", json={"tags": ["edited"]}, headers=once()))
    copy = await copy_of(api, dataset)
    quoting = {"content": f"Earlier: {text}", "tool_calls": [{"name": "find", "arguments": {"who": text}}]}
    run = await run_to_end(api, dataset, await agents(replying(quoting)))
    assert {"example_revisions", "dataset_versions", "trials"} <= {*await tables_with(stack, secret)}

    await purge(api, example)

    assert await tables_with(stack, secret) == []
    assert await api.prompts(dataset) == await api.prompts(copy) == ["innocent"]
    (trial,) = await trials_of(api, run)
    assert trial["toolCalls"] == [{"name": "find", "arguments": {"who": "[purged]"}}]


@pytest.mark.parametrize("others", [[], [["Oak", "Eel"]]])
async def test_a_purged_question_does_not_block_the_same_prompt_with_other_choices(api, others):
    def question(choices):
        return {"prompt": "Which of these is a fish?", "choices": choices, "expectedResponse": "B"}

    dataset = await api.dataset(*map(question, [["Cat", "Cod"], *others]))
    await purge(api, await first(api, dataset))

    async def replace_with(*more):
        return await api.import_(dataset, jsonl(*map(question, [*others, *more])), mode="replace")

    assert data(await replace_with(["Dog", "Ray"]))["created"] == 1
    assert "purged" in error(await replace_with(["Dog", "Ray"], ["Cat", "Cod"]), 409, "UNSAFE_IMPORT")


@pytest.mark.parametrize("returning", [{"choices": ["Yes", "No"], "expectedResponse": "B"}, {}])
async def test_a_purged_question_is_recognised_with_another_answer_or_without_its_choices(api, secret, returning):
    dataset = await api.dataset({"prompt": secret, "choices": ["Yes", "No"], "expectedResponse": "A"})
    await purge(api, await first(api, dataset))

    assert "purged" in error(await api.import_(dataset, jsonl({"prompt": secret} | returning)), 409, "UNSAFE_IMPORT")
