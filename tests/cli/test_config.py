import asyncio
import json
import random
from pathlib import Path

import pytest
from click.testing import CliRunner

from evalstore import config
from evalstore.client import Client
from evalstore_cli.main import evalstore
from tests.support.api_client import PNG, data, error, unique
from tests.support.runs import adding, run_to_end

CONTENT = [
    "sequenceNumber",
    "prompt",
    "expectedResponse",
    "key",
    "input",
    "acceptedResponses",
    "context",
    "tags",
    "split",
    "metadata",
    "sandbox",
    "choices",
    "tools",
    "followUps",
    "expectedToolCalls",
    "referenceContext",
    "assertions",
]
INVALID, CONFLICT, DENIED = 4, 5, 6


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "config").mkdir()
    monkeypatch.chdir(tmp_path / "config")
    monkeypatch.setenv("EVALSTORE_DATA_DIR", str(tmp_path))
    for variable in ("EVALSTORE_URL", "EVALSTORE_TOKEN", "SAM_PLATFORM_TOKEN"):
        monkeypatch.delenv(variable, raising=False)


@pytest.fixture
def name():
    return unique()


async def run(stack, *arguments, exits=0, token=None):
    environment = stack and {"EVALSTORE_URL": stack.url, "EVALSTORE_TOKEN": token or stack.token}
    result = await asyncio.to_thread(
        CliRunner().invoke, evalstore, ["config", *arguments], env=environment, catch_exceptions=False
    )
    assert result.exit_code == exits, result.output
    return result


async def step(stack, *arguments, **options):
    """What the command says of its one dataset."""
    (dataset,) = json.loads((await run(stack, *arguments, "--json", **options)).stdout)["datasets"]
    return dataset


def counts(step):
    return {kind: step[kind] for kind in ("created", "updated", "deleted", "moved") if step[kind]}


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content if isinstance(content, bytes) else content.encode())


def declare(name, table=None, more=""):
    spec = "{}" if table is None else f"{{examples_file: {name}.csv}}"
    write(f"datasets/{name}.yaml", f"kind: dataset\nname: {name}\nspec: {spec}\n{more}")
    if table is not None:
        write(f"datasets/{name}.csv", table)


def manifest(name, *datasets, more=""):
    write("manifest.yaml", f"kind: manifest\nname: {name}\nresources:\n  datasets: [{', '.join(datasets)}]\n{more}")


def files_in(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


async def find(api, name):
    return next(iter(data(await api.get("/datasets", params={"name": name}))), None)


async def examples(api, name):
    return await api.examples(await find(api, name))


def content(example):
    files = [example[role] or {} for role in ("inputArtifact", "expectedArtifact")]
    return json.dumps([[example[field] for field in CONTENT], [file | {"version": 0} for file in files]])


async def test_a_schema_is_planned_applied_enforced_and_pulled(stack, api, name):
    def with_schema(schema):
        spec = f"spec:\n  examples_file: {name}.csv\n  schema: {schema}"
        write(f"datasets/{name}.yaml", f"kind: dataset\nname: {name}\n{spec}")

    declare(name, table := "prompt,expected_response\nOne?,1\nTen?,10\n")
    await run(stack, "apply")
    with_schema("{expected_response: {type: integer, maximum: 9.5, examples: [null, true, '1e3', NO, '${X}']}}")
    schema = {"expectedResponse": {"type": "integer", "maximum": 9.5, "examples": [None, True, "1e3", "NO", "${X}"]}}

    assert (await step(stack, "plan"))["edits"] == [{"field": "schema", "before": None, "after": schema}]
    applied = await run(stack, "apply")
    assert '"maximum": 9.5' in applied.stdout
    assert "(1 in all). The first is #2, at expectedResponse" in applied.stderr
    assert (await find(api, name))["schema"] == schema
    await run(stack, "pull", name, "-o", "../pulled")
    assert config.read_config(Path("../pulled")).datasets[name].spec.schema.model_dump() == schema
    assert (await step(stack, "plan", "../pulled"))["action"] == "unchanged"

    write(f"datasets/{name}.csv", table + "Eleven?,11\n")
    assert f"{name}.csv:4: expectedResponse breaks" in (await run(stack, "plan", exits=INVALID)).stdout
    with_schema("{}")
    await run(stack, "apply")
    assert (await find(api, name))["schema"] is None


async def test_plan_writes_nothing_and_a_second_apply_makes_no_version(stack, api, name):
    declare(name, "sequence_number,prompt,expected_response\n1,Refund?,Yes\n2,Return?,\n", "description: Samples\n")
    for command in (["plan"], ["apply", "--dry-run"]):
        assert "+ #1  Refund?" in (await run(stack, *command, "--detailed-exit-code", exits=2)).stdout
    assert await find(api, name) is None

    await run(stack, "apply", "--message", "abc123")
    assert "No changes" in (await run(stack, "apply", f"datasets/{name}.yaml")).stdout
    await run(stack, "plan", "--detailed-exit-code")
    dataset = await find(api, name)
    assert (dataset["version"], dataset["description"], dataset["exampleCount"]) == (1, "Samples", 2)
    assert data(await api.get(f"/datasets/{dataset['id']}/versions/1"))["message"] == "abc123"


async def test_plan_shows_adds_edits_and_deletes_as_text(stack, name):
    declare(name, "prompt,answer\nKept,Old\nGone,1\n")
    await run(stack, "apply")
    declare(name, "prompt,answer\nKept,New\nAdded \x1b[2J [red]x,2\n")
    shown = (await run(stack, "plan")).stdout
    for line in ("+ #2  Added \\x1b[2J [red]x", "- #2  Gone", "~ #1  Kept", "[-Old-]{+New+}", "Plan: 1 to update."):
        assert line in shown


async def test_an_empty_spec_leaves_the_examples_alone(stack, api, name):
    await api.dataset("Curated", name=name)
    declare(name, more="description: Now described\n")
    assert (await step(stack, "apply"))["edits"] == [{"field": "description", "before": None, "after": "Now described"}]
    dataset = await find(api, name)
    assert (dataset["version"], dataset["description"], await api.prompts(dataset)) == (1, "Now described", ["Curated"])


async def test_nothing_is_written_unless_every_dataset_can_be_applied(stack, api):
    first, second = unique("a"), unique("b")
    declare(first, "prompt\nFine\n")
    declare(second, "prompt,answer\nQ,A,stray\n")
    assert f"{second}.csv:2: The row has 3 cells" in (await run(stack, "apply", exits=INVALID)).stderr

    declare(second, "prompt,expected_file\nQ,image.png\n")
    write("datasets/image.png", PNG)
    assert "must be text" in (await run(stack, "apply", exits=INVALID)).stdout
    assert await find(api, first) is None


async def test_work_done_outside_the_config_stops_plan_and_apply_until_forced(stack, api, name):
    declare(name, "prompt,answer\nQ,A\n")
    await run(stack, "apply")
    await api.add(await find(api, name), "Curated in the browser")
    for command in ("plan", "apply"):
        result = await run(stack, command, "--detailed-exit-code", exits=CONFLICT)
        assert "Curated in the browser" in result.stdout
        assert "UNSAFE_IMPORT" in result.stderr
    assert len(await examples(api, name)) == 2
    assert counts(await step(stack, "apply", "--force")) == {"deleted": 1}


async def test_an_edit_between_plan_and_apply_is_not_overwritten_even_by_force(stack, api, name):
    dataset = await api.dataset("Q", name=name)
    declare(name, "prompt\nOther\n")
    wanted = config.read_config(Path())
    with Client(stack.url, stack.token) as client:
        plan = await asyncio.to_thread(config.plan, client, wanted, force=True)
        await api.add(dataset, "Meanwhile")
        (outcome,) = (await asyncio.to_thread(config.apply, client, wanted, plan, force=True)).datasets
    assert (outcome.applied, outcome.obstacle.code) == (False, "VERSION_CONFLICT")
    assert await api.prompts(dataset) == ["Q", "Meanwhile"]


async def test_only_a_forced_apply_empties_a_dataset(stack, api, name):
    declare(name, "prompt\n")
    assert (await step(stack, "apply"))["action"] == "create"
    declare(name, "prompt\nQ\n")
    await run(stack, "apply")
    declare(name, "prompt\n")
    assert "all 1 would be deleted" in (await run(stack, "apply", exits=CONFLICT)).stdout
    error(await api.post("/datasets/apply", params={"name": name}, content="prompt\n"), 422, "IMPORT_INVALID")
    assert counts(await step(stack, "apply", "--force")) == {"deleted": 1}
    assert await examples(api, name) == []
    await run(stack, "plan", "--force", "--detailed-exit-code")


async def test_files_follow_their_prompts_and_fields_without_a_column_are_kept(stack, api, name):
    write("datasets/files/values.yaml", "replicas: 1\n")
    declare(name, "prompt,topic,input_file\nReview this,helm,files/values.yaml\nNo file,chat,\n")
    await run(stack, "apply")
    first, second = await examples(api, name)
    assert (first["metadata"], first["source"]["file"]) == ({"topic": "helm"}, f"{name}.csv")
    assert (await api.download(first, "values.yaml")).content == b"replicas: 1\n"
    await api.edit(first, tags=["curated"], expectedResponse="Too few", metadata={"topic": "helm", "owner": "ops"})
    data(await api.attach(first, role="expectedArtifact"))
    assert (await step(stack, "apply"))["action"] == "unchanged"

    declare(name, "prompt,topic,input_file\nNo file,chat,\nReview this,,files/values.yaml\n")
    assert counts(await step(stack, "apply")) == {"updated": 1, "moved": 1}
    other, kept = await examples(api, name)
    assert (other["id"], kept["id"], kept["inputArtifact"]) == (second["id"], first["id"], first["inputArtifact"])
    assert (kept["tags"], kept["expectedResponse"], kept["metadata"]) == (["curated"], "Too few", {"owner": "ops"})
    assert kept["expectedArtifact"]["filename"] == "notes.txt"


async def test_a_change_to_only_a_files_details_applies_and_one_without_a_column_is_kept(stack, api, name):
    async def details(columns, cells):
        declare(name, f"prompt,input_file{columns}\nQ,a.md{cells}\n")
        await run(stack, "apply")
        await run(stack, "plan", "--detailed-exit-code")
        file = (await examples(api, name))[0]["inputArtifact"]
        return file["mimeType"], file["description"]

    write("datasets/a.md", "text")
    assert await details(",input_file_type,input_file_description", ",text/csv,Old") == ("text/csv", "Old")
    assert await details(",input_file_description", ",New") == ("text/csv", "New")
    assert await details("", "") == ("text/csv", "New")
    assert await details(",input_file_type", ",") == ("text/markdown", "New")
    assert await details(",input_file_description", ",") == ("text/markdown", None)
    assert (await find(api, name))["artifactBytes"] == 4
    await stack.until_storage_is_exact()


async def test_a_plan_uploads_no_file_that_the_dataset_has(stack, api, name, monkeypatch):
    sent, apply = [], Client.apply

    def recording(client, name, file, **options):
        sent.append(len(file.read()))
        file.seek(0)
        return apply(client, name, file, **options)

    monkeypatch.setattr(Client, "apply", recording)
    contents = {"a.bin": random.Random(1).randbytes(100_000), "b.txt": b"text"}
    for filename, file in contents.items():
        write(f"datasets/{filename}", file)
    declare(name, "prompt,input_file,input_file_name,expected_file\nFirst,a.bin,,\nSecond,b.txt,,\n")
    await run(stack, "apply")
    assert min(sent) > 100_000

    sent.clear()
    rows = "First,a.bin,,b.txt\nSecond,b.txt,,\nThird,a.bin,,\nFourth,a.bin,c.bin,\n"
    declare(name, f"prompt,input_file,input_file_name,expected_file\n{rows}")
    assert counts(await step(stack, "apply")) == {"created": 2, "updated": 1}
    first, _, third, fourth = await examples(api, name)
    assert (await api.download(first, "b.txt", role="expectedArtifact")).content == b"text"
    assert (await api.download(third, "a.bin")).content == (await api.download(fourth, "c.bin")).content
    assert (await api.download(third, "a.bin")).content == contents["a.bin"]
    declare(name, f"prompt,input_file,input_file_name,expected_file\n{rows}Fifth,,,a.bin\n")
    assert "must be text" in (await run(stack, "plan", exits=INVALID)).stdout
    assert max(sent) < 2000
    await stack.until_storage_is_exact()


@pytest.mark.parametrize("applied_first", [True, False])
@pytest.mark.parametrize("row", ["Gone,B", "Gone,Corrected", "Shared,two"])
async def test_an_example_that_was_deleted_outside_the_config_does_not_come_back(stack, api, name, applied_first, row):
    table = "prompt,answer\nShared,one\nShared,two\nGone,B\n"
    data(await api.post(f"/datasets/{'apply' if applied_first else 'import'}", params={"name": name}, content=table))
    for example in (await examples(api, name))[1:]:
        await api.delete(f"/examples/{example['id']}")

    declare(name, "prompt,answer\nShared,one\nShared,three\n")
    assert counts(await step(stack, "plan")) == {"created": 1}
    declare(name, f"prompt,answer\nShared,one\n{row}\n")
    assert "brought back" in (await run(stack, "apply", exits=CONFLICT)).stdout
    assert counts(await step(stack, "apply", "--force")) == {"created": 1}


async def test_a_row_that_the_config_itself_removed_may_come_back(stack, name):
    for table in ("prompt\nKept\nSeasonal\n", "prompt\nKept\n", "prompt\nKept\nSeasonal\n"):
        declare(name, table)
        await run(stack, "apply")
    assert (await step(stack, "plan"))["unchanged"] == 2


async def test_an_all_empty_column_clears_its_field_and_destroys_no_file_unless_forced(stack, api, name):
    write("datasets/a.txt", "text")
    declare(name, 'prompt,expected_response,tags,metadata,input_file\nQ,A,t,"{""k"":1}",a.txt\n')
    await run(stack, "apply")
    declare(name, "prompt,expected_response,tags,metadata,input_file\nQ,,,,\n")
    assert "would destroy files" in (await run(stack, "apply", exits=CONFLICT)).stdout
    await run(stack, "apply", "--force")
    (example,) = await examples(api, name)
    assert [example[field] for field in ("expectedResponse", "tags", "metadata", "inputArtifact")] == [
        None,
        [],
        {},
        None,
    ]


@pytest.mark.parametrize("numbers", [None, ["", "7", "", "7"], ["9", "", "-2", "9"]])
async def test_a_table_with_files_is_numbered_as_one_without(stack, api, numbers):
    bare, with_files = unique(), unique()
    for prompts in ("ABCD", "ACD", "EADC"):
        rows = [["prompt", "sequence_number"], *zip(prompts, numbers or "    ", strict=False)]
        lines = [",".join(row if numbers else row[:1]) for row in rows]
        declare(bare, "\n".join(lines))
        declare(with_files, "\n".join([f"{lines[0]},input_file", *map("{},{}.txt".format, lines[1:], prompts)]))
        for prompt in prompts:
            write(f"datasets/{prompt}.txt", prompt)
        await run(stack, "apply", "--force")
        expected = [(e["sequenceNumber"], e["prompt"], f"{e['prompt']}.txt") for e in await examples(api, bare)]
        found = await examples(api, with_files)
        assert [(e["sequenceNumber"], e["prompt"], e["inputArtifact"]["filename"]) for e in found] == expected


async def test_a_servers_refusal_names_the_tables_own_line(custom_stack, name):
    declare(name, f'A title\n\nprompt,key,input_file\n"Two\nlines",a,\nQ,{"k" * 60},\n')
    async with custom_stack(name_max_length=50) as strict:
        assert f"{name}.csv:6: The key is longer" in (await run(strict, "plan", exits=INVALID)).stdout


async def test_prune_removes_only_what_its_manifest_recorded_and_only_when_confirmed(stack, api, name):
    kept, dropped, released, foreign = (unique() for _ in range(4))
    for dataset in (kept, dropped, released, foreign):
        declare(dataset, "prompt\nQ\n")
    assert "needs a manifest with a name" in (await run(stack, "apply", "--prune", "--force", exits=INVALID)).stderr
    manifest(unique(), foreign)
    await run(stack, "apply")
    manifest(name, kept, dropped, released)
    await run(stack, "apply", "-m", "manifest.yaml")

    manifest(name, kept, released)
    assert "--prune deletes it" in (await run(stack, "apply")).stderr
    await run(stack, "plan", "--prune", "--detailed-exit-code", exits=2)
    assert "--yes" in (await run(stack, "apply", "--prune", exits=CONFLICT)).stderr
    assert await find(api, dropped)
    await run(stack, "apply", "--prune", "--yes")

    data(await api.release(await find(api, released), "v1"))
    manifest(name, kept)
    assert "releases (v1)" in (await run(stack, "apply", "--prune", "--yes", exits=CONFLICT)).stdout
    await run(stack, "apply", "--prune", "--force")
    assert [dataset for dataset in (kept, dropped, released, foreign) if await find(api, dataset)] == [kept, foreign]


async def test_a_dataset_with_runs_stops_a_prune_before_anything_is_written(stack, api, agents, name):
    newcomer = unique()
    declare(name, "prompt\nWhat is 1 + 1?\n")
    declare(newcomer, "prompt\nQ\n")
    manifest(name, name)
    await run(stack, "apply")
    await run_to_end(api, await find(api, name), await agents(adding()))

    manifest(name, newcomer)
    assert "It has runs" in (await run(stack, "apply", "--prune", "--yes", exits=CONFLICT)).stdout
    assert await find(api, newcomer) is None
    assert "Its runs go with it" in (await run(stack, "apply", "--prune", "--force")).stderr
    assert await find(api, name) is None


async def test_the_local_stacks_token_does_not_go_to_a_manifests_url(stack, api, name):
    # The token would be accepted if it were sent: only the address says that this is another server.
    write("../connection.json", json.dumps({"url": f"{stack.url}/local", "token": stack.token}))
    declare(name)
    manifest(name, name, more=f"target:\n  url: {stack.url}\n")
    assert "needs a token" in (await run(None, "apply", exits=DENIED)).stderr
    assert await find(api, name) is None


async def test_the_url_option_outranks_the_manifests(stack, api, name):
    declare(name)
    manifest(name, name, more="target:\n  url: ${UNSET_URL}\n")
    await run(stack, "apply", "--url", stack.url)
    assert (await find(api, name))["managedBy"] == name


async def test_only_admins_write_agents_and_unchanged_ones_are_not_rewritten(stack, api, name):
    declare(name)
    ours = f"kind: agent\nname: {name}\nspec:\n  url: {stack.url}\n  key_env: EVAL_AGENT_KEY_A\n  skills: [refunds]\n"
    write("agents/a.yaml", ours)
    async with stack.as_role("editor") as editor:
        assert "Only an admin" in (await run(stack, "apply", token=editor.token, exits=DENIED)).stdout
        assert await find(api, name) is None
        await run(stack, "apply")
        registered = data(await api.get(f"/agents/{name}"))
        await run(stack, "apply", token=editor.token)
    await run(stack, "apply")
    assert data(await api.get(f"/agents/{name}")) == registered
    assert (registered["keyEnv"], registered["skills"][0]["name"]) == ("EVAL_AGENT_KEY_A", "refunds")

    write("agents/a.yaml", f"kind: agent\nname: {name}\nspec:\n  systemPrompt: Be brief.\n  toolsets: [time]\n")
    await run(stack, "apply")
    described = data(await api.get(f"/agents/{name}"))
    assert (described["url"], described["instructions"]) == (stack.url, "Be brief.")
    await api.delete(f"/agents/{name}")


async def test_a_config_keeps_the_key_in_a_stored_url_and_cannot_give_one(stack, api, name):
    url = f"{stack.url}?key=s3cr3t"
    await stack.sql(
        "insert into agents (name, spec, discovered) values ($1, $2, false)", name, json.dumps({"url": url})
    )
    ours = f"kind: agent\nname: {name}\ndescription: Edited\nspec:\n  url: {url}\n"
    write("agents/a.yaml", ours)
    refused = await run(stack, "apply", exits=INVALID)
    write("agents/a.yaml", ours.replace("s3cr3t", "[key]"))
    applied = await run(stack, "apply")

    assert "keyEnv" in refused.output
    assert "s3cr3t" not in refused.output + applied.output
    ((spec,),) = await stack.sql("delete from agents where name = $1 returning spec", name)
    assert (json.loads(spec)["url"], json.loads(spec)["description"]) == (url, "Edited")


TEXTS = [
    *("=SUM(A1)", "'=x", "''+y", "-1", "@a", "\t=b", " padded ", 'say "hi"', "a,b;c", "one\r\ntwo\rthree\n", "NO"),
    *("1.10", "null", "${HOME}", '["a"]', '{"query": "q"}', '"quoted"', "語🙂\u2028\x85\ufeff", "prompt", "sep=;"),
]


def any_example(pick, number):
    text = lambda: pick(TEXTS)  # noqa: E731
    prompt = text()
    chat = [{"role": "system", "content": text()}, {"role": "user", "content": prompt}]
    calls = [
        {"name": text(), "arguments": {text(): [1.0, None, 10**30]}},
        {"name": "a"},
        {"name": "b", "arguments": {}},
    ]
    checks = [{"evaluator": "contains", "value": text()}, {"evaluator": "valid_json"}]
    turn = {"prompt": text(), "expectedResponse": text(), "expectedToolCalls": calls, "assertions": checks}
    choices = {
        "expectedResponse": [text()],
        "key": [f"{text()}{number}"],
        "input": [{"query": prompt, "n": 10**30}, chat, [*chat, {"role": "assistant", "content": text()}], {"n": 1.5}],
        "acceptedResponses": [[text(), ""], [text()]],
        "context": [text(), [text(), text()], " ", [""]],
        "tags": [[text(), text()]],
        "split": [text()],
        "metadata": [{"z": 1.0, text(): [None, {}]}, {"input_file": "../x", "expected_file_name": ""}],
        "sandbox": [{"type": text(), "config": {"a": text()}}, {"type": "docker"}],
        "tools": [[{"name": text(), "description": text(), "parameters": {"type": "object"}}], [{"name": text()}]],
        "followUps": [[turn, {"prompt": text()}], [{"prompt": text()}]],
        "expectedToolCalls": [calls, calls[1:2]],
        "referenceContext": [[text(), text()], [text()], [""]],
        "assertions": [checks, checks[1:]],
    }
    example = {"prompt": prompt} | {field: pick(values) for field, values in choices.items() if pick([True, False])}
    lettered = {"choices": [text(), text(), ""], "expectedResponse": pick(["A", "C", None]), "acceptedResponses": ["B"]}
    return example | pick([{}, {}, lettered])


@pytest.mark.parametrize("flags", [[], ["--with-files"]])
async def test_pull_then_apply_changes_nothing_and_recreates_the_dataset(stack, api, name, flags):
    pick = random.Random(4).choice
    dataset = await api.dataset(*(any_example(pick, number) for number in range(300)), "Twin", "Twin", name=name)
    data(await api.patch(f"/datasets/{dataset['id']}", json={"description": "${A}: NO\r\n# é\x85 "}))
    stored = await api.examples(dataset)
    await api.delete(f"/examples/{stored[0]['id']}")
    filenames = ["values.yaml", "CON", "a:b?.txt", "=x.txt ", ".gitignore", "語" * 250, "values.yaml"]
    for example, filename in zip(reversed(stored), filenames, strict=False):
        data(await api.attach(example, PNG + example["id"].encode(), filename))
    for example, description in zip(stored[2:], TEXTS, strict=False):
        data(await api.attach(example, b"a,b", "a.txt", mime="text/csv", data={"description": description}))
    data(await api.attach(stored[1], b"kind: dataset\nname: decoy\n", "d.yaml", role="expectedArtifact"))
    before, stored = await api.refresh(dataset), await api.examples(dataset)

    pulled = await run(stack, "pull", name, "-o", ".", *flags)
    assert ("were left behind" in pulled.stderr) == (not flags)
    assert (await step(stack, "apply"))["action"] == "unchanged"
    assert (await api.refresh(dataset), await api.examples(dataset)) == (before, stored)

    await api.delete(f"/datasets/{dataset['id']}")
    await run(stack, "apply")
    if not flags:
        stored = [example | {"inputArtifact": None, "expectedArtifact": None} for example in stored]
    assert list(map(content, await examples(api, name))) == list(map(content, stored))
    assert (await find(api, name))["description"] == before["description"]


async def test_pulling_a_whole_server_stays_in_its_folder_and_leaves_nothing_stale(custom_stack, tmp_path):
    names = [
        "../../x",
        "/etc/x",
        "CON",
        "Support",
        "support",
        "a/b",
        "a:b",
        "語" * 255,
        "1.10",
        "null",
        "${A}",
        "notes",
    ]
    unrelated = {"datasets/notes.csv": b"mine", "README.md": b"mine"}
    for path, text in unrelated.items():
        write(path, text)
    async with custom_stack() as stack:
        datasets = [await stack.api.dataset(*[name] * (name != "CON"), name=name) for name in names]
        agent = {"protocol": "openai", "url": stack.url, "model": "3.10", "instructions": "${A}\n", "skills": ["NO"]}
        data(await stack.api.put("/agents/Orchestrator", json=agent))
        await run(stack, "pull", "-o", ".")
        first = files_in()
        assert len({path.casefold() for path in first}) == len(first) == len(files_in(tmp_path)) == 2 * len(names) + 5
        plan = json.loads((await run(stack, "plan", "--json", "--detailed-exit-code")).stdout)
        assert (sorted(step["name"] for step in plan["datasets"]), len(plan["agents"])) == (sorted(names), 1)
        assert "nothing to write" in (await run(stack, "pull", "-o", ".")).stdout

        write("manifest.yaml", b"# Ours\nname: dev\n" + first["manifest.yaml"])
        await stack.api.delete(f"/datasets/{datasets[3]['id']}")
        await stack.api.dataset("Q", name="new")
        await run(stack, "pull", "-o", ".")
        assert set(files_in()) ^ set(first) == {
            f"datasets/{a}.{b}" for a in ("Support", "new") for b in ("csv", "yaml")
        }
        assert unrelated.items() <= files_in().items()
        assert Path("manifest.yaml").read_text().startswith("# Ours\nname: dev\n")
        assert len(config.read_config(Path()).datasets) == len(names)


async def test_pull_brings_outside_work_into_a_config_and_loses_no_local_edit(stack, api, name):
    write("support/set.yaml", f"# Ours\nkind: dataset\nname: {name}\nspec: {{examples_file: rows.csv}}\n")
    write("support/rows.csv", "Question\nFirst\n")
    await run(stack, "apply")
    await api.add(dataset := await find(api, name), "Curated")
    await run(stack, "pull", name, "-o", ".")
    assert set(files_in()) == {"support/set.yaml", "support/rows.csv", ".evalstore-pull.json"}
    assert Path("support/set.yaml").read_text().startswith("# Ours")
    assert (await step(stack, "apply"))["unchanged"] == 2

    write("support/rows.csv", Path("support/rows.csv").read_bytes() + b"3,Not yet applied,\r\n")
    await api.add(dataset, "Curated later")
    before = files_in()
    assert "support/rows.csv" in (await run(stack, "pull", name, "-o", ".", exits=CONFLICT)).stderr
    assert files_in() == before
    await run(stack, "pull", name, "-o", ".", "--force")
    assert "Curated later" in Path("support/rows.csv").read_text()


async def test_pull_keeps_examples_out_of_a_config_that_leaves_them_alone(stack, api, name):
    await api.dataset("Curated", name=name)
    declare(name)
    before = files_in("datasets")
    assert "has no examples_file" in (await run(stack, "pull", name, "-o", ".")).stderr
    assert files_in("datasets") == before


async def test_a_later_pull_keeps_files_current(stack, api, dataset, example):
    data(await api.attach(example, b"old", "old.txt"))
    await run(stack, "pull", dataset["name"], "-o", ".", "--with-files")
    data(await api.attach(example, b"new", "new.txt", role="expectedArtifact"))
    await api.delete(f"/examples/{example['id']}/inputArtifact")
    await run(stack, "pull", dataset["name"], "-o", ".")
    home = Path(f"datasets/{dataset['name']}.files/1")
    assert (files_in(home), list(home.iterdir())) == ({f"{home}/expected/new.txt": b"new"}, [home / "expected"])


async def test_pull_follows_no_link_and_no_record_out_of_its_folder(stack, dataset, tmp_path):
    write("../outside/keep.txt", "")
    empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    write(".evalstore-pull.json", json.dumps({f"dataset {dataset['name']}": {"x/../../outside/keep.txt": empty}}))
    Path("x").mkdir()
    Path("datasets").symlink_to("../outside")
    assert "leads out" in (await run(stack, "pull", dataset["name"], "-o", ".", "--force", exits=INVALID)).stderr
    Path("datasets").unlink()
    await run(stack, "pull", dataset["name"], "-o", ".")
    assert list(files_in("../outside")) == ["../outside/keep.txt"]
