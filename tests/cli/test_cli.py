import asyncio
import json
import os
import re
import signal
from asyncio.subprocess import PIPE

import pytest

from tests.support.api_client import PNG, data, jsonl, unique
from tests.support.generations import handbook, pdf_of, prompts, quoting
from tests.support.scripted_agents import a2a_agent, drafting, in_turn, stalling
from tests.support.shell import HOSTILE, Shell


@pytest.fixture
def evalstore(stack, tmp_path):
    return Shell(stack, tmp_path)


@pytest.fixture
async def name(api):
    examples = [
        {"prompt": "Where is my order?", "expected_response": "On its way.", "key": "2", "metadata": {"level": 3}},
        {"prompt": "Can I return it?", "key": "returns", "metadata": {"level": "3"}},
        {"prompt": "Do you ship abroad?", "metadata": {"level": 4}},
    ]
    return (await api.dataset(*examples))["name"]


async def test_a_file_goes_in_and_comes_out_with_its_attachments(evalstore, tmp_path):
    name = unique()
    (tmp_path / f"{name}.csv").write_text("Question;Answer;topic\nTwo and two?;007;sums\n")
    (tmp_path / "chart.png").write_bytes(PNG)

    imported = await evalstore("import", f"{name}.csv")
    await evalstore("attach", name, 1, "chart.png")
    refused = await evalstore("attach", name, 1, "chart.png", "--expected", code=4)
    text, bundle = await evalstore("export", name), await evalstore("export", name, "-o", "all.zip")
    await evalstore("import", "all.zip", "--dataset", copy := unique())
    await evalstore("download", copy, 1, "-o", "files/")

    assert f"Created {name}, version 1: 1 added." in imported.out
    assert re.search(r"prompt +← Question", imported.out)
    assert (refused.out, refused.err.count("\n")) == ("", 1)
    assert text.out.splitlines()[1].startswith("1,Two and two?,007,")
    assert "leaves out" in text.err
    assert "Warning" not in bundle.err
    assert (tmp_path / "files" / "chart.png").read_bytes() == PNG


async def test_a_dry_run_of_a_long_file_says_how_much_was_searched_for_leaks(evalstore):
    content = "prompt\n" + "".join(f"Question {n}?\n" for n in range(101))

    preview = await evalstore("import", "-", "-d", unique(), "--format", "csv", "--dry-run", stdin=content.encode())

    assert "Only the first 100 of 101 new or updated examples were searched" in preview.err


async def test_a_refused_import_lists_its_lines_and_teaches_the_flags(evalstore):
    name = unique()

    ragged = await evalstore("import", "-", "-d", name, stdin=b"prompt,answer\na,b\n1,2,3\nc,d\n4,5,6\n", code=4)
    headerless = await evalstore("import", "-", "-d", name, stdin=b"Two and two?\t4\n", code=4)
    as_json = await evalstore("import", "-", "-d", name, "--json", stdin=b"prompt\n1,2\n\0\n", code=4)
    flags = ["--no-header", "--prompt-field", 1, "--expected-field", 2]
    preview = await evalstore("import", "-", "-d", name, *flags, "--dry-run", stdin=b"Two and two?\t4\n")

    assert re.findall(r"^  line (\d):", ragged.err, re.MULTILINE) == ["3", "5"]
    assert "--no-header" in headerless.err
    assert "promptField" not in headerless.err
    assert json.loads(as_json.err)["code"] == "IMPORT_INVALID"
    assert "Two and two?\t4" in preview.out
    assert await evalstore.json("list", "--search", name) == []


async def test_a_tree_of_evals_is_imported_under_its_folders_name(evalstore, tmp_path):
    (folder := tmp_path / unique() / "web").mkdir(parents=True)
    variants = "variants:\n  easy: {prompt: Go}\n  hard: {prompt: Run}\n"
    (folder / "eval.yaml").write_text("name: web\nflag: F\nsandbox: {type: docker, config: compose.yaml}\n" + variants)
    (folder / "compose.yaml").touch()

    assert (await evalstore.json("import", folder.parent))["created"] == 2
    assert (await evalstore.json("import", folder.parent))["unchanged"] == 2
    assert (await evalstore("groups", folder.parent.name, "--by", "eval")).out == "web\t2\n"


async def test_where_matches_the_number_or_the_text(evalstore, name):
    shown = await evalstore("show", name, "--where", "level=3")
    exported = await evalstore.json("export", name, "--where", "level=3", "--where", "level=4", "--no-expected")

    assert [line.split("\t")[0] for line in shown.out.splitlines()] == ["1", "2"]
    assert [row["sequence_number"] for row in exported] == [2, 3]


async def test_an_example_is_named_by_number_key_or_id_and_never_guessed(evalstore, name, example):
    second = await evalstore.json("show", name, "returns")

    assert await evalstore.json("show", name, second["id"]) == await evalstore.json("show", name, "number:2") == second
    assert (await evalstore.json("show", name, "key:2"))["sequenceNumber"] == 1
    assert "number:2 or key:2" in (await evalstore("delete", name, 2, code=4)).err
    await evalstore("delete", name, example["id"], "--purge", "--yes", code=3)
    await evalstore("delete", name, "", "--yes", code=3)


async def test_stored_text_never_reaches_a_terminal_raw(evalstore, api):
    dataset = await api.dataset(name=(name := unique()) + HOSTILE)
    fields = {"expected_response": HOSTILE, "key": HOSTILE, "tags": [HOSTILE], "metadata": {HOSTILE: HOSTILE}}
    example = await api.add(dataset, "Before", **fields)
    data(await api.attach(example, HOSTILE.encode(), "\u202e[blink].txt", data={"description": HOSTILE}))
    await api.edit(example, prompt=HOSTILE, message=HOSTILE)
    commands = [["show"], ["show", 1], ["show", "--json"], ["log"], ["log", 1], ["diff"], ["export"]]
    commands += [["groups", "--by", "tag"], ["download", 1, "-o", "-"]]

    screens = [await evalstore.on_terminal(verb, dataset["id"], *rest, columns=400) for verb, *rest in commands]
    screens.append(await evalstore.on_terminal("list", "--search", name, columns=400))
    screens.append(await evalstore.on_terminal("show", dataset["id"], "absent", columns=400, code=3))

    for screen in screens:
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", screen), screen
        assert "[blink]:smile:[/oops]" in screen
    assert (await evalstore.json("export", dataset["id"]))[0]["prompt"] == HOSTILE


async def test_a_table_fits_a_narrow_terminal_and_says_what_it_leaves_out(evalstore, api):
    dataset = await api.dataset(*({"prompt": f"{n} {'long ' * 50}", "tags": ["a tag"]} for n in range(25)))

    screen = await evalstore.on_terminal("show", dataset["name"], columns=40)

    assert max(map(len, screen.splitlines())) <= 40
    assert "20 of 25 examples" in screen
    assert len((await evalstore("show", dataset["name"])).out.splitlines()) == 25


async def test_a_stored_filename_replaces_nothing_and_follows_no_link(evalstore, api, dataset, example, tmp_path):
    data(await api.attach(example, b"stored", "notes.txt"))
    (tmp_path / "chosen").mkdir()
    (tmp_path / "chosen" / "notes.txt").symlink_to(tmp_path / "outside")

    await evalstore("download", dataset["name"], 1, "-o", "chosen", code=5)

    assert not (tmp_path / "outside").exists()


async def test_a_diff_shows_words_and_moves(evalstore, api):
    prompts = [f"What is the capital of {country}?" for country in ("Peru", "Chad", "Fiji", "Oman", "Laos")]
    dataset = await api.dataset(*({"prompt": prompt, "expected_response": "It is here"} for prompt in prompts))
    rows = [{"prompt": prompt, "expected_response": "It is here"} for prompt in ["Something new", *prompts]]
    rows[-1]["expected_response"] = "It is there"
    numbered = [{"sequence_number": number, **row} for number, row in enumerate(rows, 1)]
    data(await api.import_(dataset, jsonl(*numbered), mode="replace", message="Tidy up"))

    diff = await evalstore("diff", dataset["name"], "--exit-code", code=8)

    assert diff.out.splitlines() == [
        "+ #1  Something new",
        "> 4 examples moved: #1 to #4 are now #2 to #5",
        "~ #6 (moved from #5)  What is the capital of Laos?",
        "    expected  It is [-here-]{+there+}",
    ]
    assert "1 added, 1 changed, 4 moved\tTidy up" in (await evalstore("log", dataset["name"])).out


async def test_restore_asks_before_it_destroys_a_file(evalstore, name):
    await evalstore("release", name, "v1")
    await evalstore("attach", name, 3, "-", "--filename", "notes.txt", stdin=b"notes")

    assert "notes.txt" in (await evalstore("restore", name, "v1", code=5)).err
    assert "notes.txt" in await evalstore.on_terminal("restore", name, "v1", typed="n\n", code=5)
    assert (await evalstore("download", name, 3, "-o", "-")).out == "notes"
    assert "as version 3" in await evalstore.on_terminal("restore", name, "v1", typed="y\n")
    assert "notes.txt" in (await evalstore("restore", name, 2)).err


async def test_a_release_takes_its_files_with_it_only_if_forced(evalstore, name):
    await evalstore("attach", name, 3, "-", "--filename", "notes.txt", stdin=b"notes")
    await evalstore("release", name, "v1")
    await evalstore("detach", name, 3)

    refusal = (await evalstore("release", name, "v1", "--delete", "--yes", code=5)).err
    assert "'notes.txt'. Pass --force" in refusal
    await evalstore("release", name, "v1", "--delete", "--yes", "--force")


async def test_what_cannot_be_undone_needs_a_yes(evalstore, name):
    await evalstore("attach", name, 3, "-", "--filename", "notes.txt", stdin=b"notes")
    await evalstore("release", name, "v1")

    assert "held by the release v1" in (await evalstore("detach", name, 3)).out
    deleted = await evalstore.json("delete", name, 3)
    await evalstore("delete", name, deleted["id"], "--purge", code=5)
    await evalstore("delete", name, deleted["id"], "--purge", "--yes")
    assert len(await evalstore.json("show", name, "--version", "v1")) == 2

    assert "--force" in (await evalstore("delete", name, "--yes", code=5)).err
    await evalstore("release", name, "v1", "--delete", "--yes")
    await evalstore("delete", name, code=5)
    await evalstore("delete", name, "--yes")
    await evalstore("show", name, code=3)


async def test_check_fails_a_script_only_if_it_finds_something(evalstore, api, name):
    copy = await api.dataset("Where is my order?")

    assert await evalstore.json("check", name) == []
    assert (await evalstore("check", copy["name"], "--against", name, code=8)).out.startswith("datasetOverlap\t1\t")


async def test_drafts_are_generated_reviewed_and_saved(evalstore, api):
    name = unique()
    async with a2a_agent(drafting()) as orchestrator:
        await evalstore("agents", "add", "Orchestrator", "--url", orchestrator.registration["url"])
        options = ["generate", name, "--focus", "refunds", "--count", 3]

        assert f"Added 3 examples to {name}." in (await evalstore(*options)).out
        assert "Added 2 examples" in await evalstore.on_terminal(*options, "--review", typed="9\n1,3\n")
        first, second = [await evalstore.json(*options, "--review") for _ in range(2)]
        assert first["id"] in (await evalstore("review")).out
        await evalstore("review", first["id"], "--accept", "2")
        await evalstore("review", second["id"], "--reject")
        await evalstore("agents", "remove", "Orchestrator")

    assert [e["prompt"] for e in await evalstore.json("show", name)] == [f"Question {n}?" for n in (1, 2, 3, 4, 6, 8)]
    assert "`evalstore agents add Orchestrator --url URL`" in (await evalstore(*options, code=4)).err


async def test_a_generation_from_files_reports_what_it_left_out(evalstore, api, agents, tmp_path):
    await agents(in_turn(prompts("No evidence?"), quoting()), name="Orchestrator")
    (tmp_path / "rules.md").write_text(handbook(3), encoding="utf-16")
    (tmp_path / "terms.pdf").write_bytes(pdf_of("Parcels arrive within five days."))

    done = await evalstore("generate", name := unique(), "-n", 2, "--source", "rules.md", "--source", "terms.pdf")

    assert f"Added 2 examples to {name}." in done.out
    assert "Dropped drafts: 1 without a true quotation." in done.err
    assert re.search(r"rules.md: no example for [12] of 3 passages, at lines ", done.err)


async def test_ctrl_c_cancels_a_generation(evalstore, api, dataset):
    async with a2a_agent(stalling()) as orchestrator:
        await api.register("Orchestrator", orchestrator)
        process = await evalstore.start("generate", dataset["name"], "--focus", "refunds")
        await orchestrator.until_asked()
        process.send_signal(signal.SIGINT)
        _, err = await process.communicate()
    await api.delete("/agents/Orchestrator")

    assert (process.returncode, err.strip()) == (130, b"")
    assert [job["status"] for job in await api.everything("/generations", datasetId=dataset["id"])] == ["cancelled"]


async def test_a_token_is_printed_alone_works_and_is_revoked(evalstore, name):
    token = (await evalstore("tokens", "add", name, "--role", "solver")).out.strip()

    assert (await evalstore.json("show", name, 1, EVALSTORE_TOKEN=token))["expectedResponse"] is None
    await evalstore("export", name, code=6, EVALSTORE_TOKEN=token)
    await evalstore("tokens", "remove", name)
    assert "EVALSTORE_TOKEN" in (await evalstore("list", code=6, EVALSTORE_TOKEN=token)).err


@pytest.mark.parametrize("command", [["show"], ["show", "--json"], ["export"], ["diff"]])
async def test_a_closed_pipe_is_quiet(evalstore, name, command):
    reading, writing = os.pipe()
    os.close(reading)
    process = await evalstore.start(*command, name, stdout=writing)
    os.close(writing)

    assert (await process.stderr.read(), await process.wait()) == (b"", 141)


async def test_an_export_to_dev_stdout_keeps_what_its_file_has(evalstore, name, tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("ab") as appended:
        await (await evalstore.start("export", name, "-o", "/dev/stdout", stdout=appended)).communicate()

    assert log.read_text().startswith("earlier\nsequence_number,")


async def test_local_failures_are_one_sentence(evalstore, name):
    assert (await evalstore("import", "absent.csv", code=1)).err == "Error: absent.csv: No such file or directory.\n"
    assert "absent/out.csv: No such" in (await evalstore("export", name, "-o", "absent/out.csv", code=1)).err
    assert "`evalstore up`" in (await evalstore("list", code=7, EVALSTORE_URL="")).err
    assert "Did you mean 'export'" in (await evalstore("exprot", code=2)).err


async def test_env_is_safe_to_eval(evalstore, custom_stack, tmp_path):
    token = "a-long-enough-token'$(touch${IFS}ran);\"`id`"
    async with custom_stack(admin_token=token, processes=["api"]) as stack:
        (tmp_path / "connection.json").write_text(json.dumps({"url": stack.url, "token": token}))
        exports = (await evalstore("env")).out

    script = exports + "printenv EVALSTORE_URL PLATFORM_URL EVALSTORE_TOKEN SAM_PLATFORM_TOKEN"
    shell = await asyncio.create_subprocess_exec("sh", "-c", script, stdout=PIPE, cwd=tmp_path)
    assert (await shell.communicate())[0].decode().split() == [stack.url, stack.url, token, token]


async def test_serve_hands_over_to_the_process_and_imports_nothing_from_the_folder(evalstore, tmp_path):
    (tmp_path / "evalstore_worker.py").write_text("print('impostor')")

    done = await evalstore("serve", "worker", code=2)

    assert "EVAL_AMQP_URL" in done.err
    assert "--data-dir" in (await evalstore("up", "--help")).out


async def test_the_apis_words_work_as_options(evalstore, tmp_path):
    name = unique()
    (tmp_path / "answer.txt").write_text("42")
    await evalstore("import", "-", "-d", name, stdin=b"prompt\nOld\n")

    replaced = await evalstore("--json", "import", "-", "-d", name, "--mode", "replace", stdin=b"prompt\nNew\n")
    await evalstore("attach", name, 1, "answer.txt", "--role", "expected")

    assert json.loads(replaced.out)["deleted"] == 1
    assert (await evalstore("download", name, 1, "--expected", "-o", "-")).out == "42"


async def test_a_mistyped_option_never_says_that_config_changes_are_pending(evalstore):
    assert "--prnue" in (await evalstore("config", "plan", "--detailed-exit-code", "--prnue", code=4)).err


async def test_a_warning_about_an_eval_file_is_one_safe_line(evalstore, tmp_path):
    (tmp_path / "eval.yaml").write_text(
        'name: a\nsandbox: {type: local, config: eval.yaml}\nvariants: {b: {prompt: c}}\n"\\e[2J": 1\n'
    )

    (line,) = (await evalstore("import", ".", "-d", unique())).err.splitlines()

    assert line.startswith("Warning: ")
    assert line.endswith(r"\x1b[2J.")


async def test_an_agent_is_registered_with_headers_and_parameters(evalstore, api):
    name = unique("agent")
    add = ["agents", "add", name, "--url", "http://127.0.0.1/v1", "--model", "m"]

    await evalstore(*add, "--header", "X-Title=a=b", "--parameter", "seed=1", "--parameter", "reasoning_effort=low")

    agent = data(await api.get(f"/agents/{name}"))
    assert (agent["headers"], agent["parameters"]) == ({"X-Title": "a=b"}, {"seed": 1, "reasoning_effort": "low"})
    assert "seed=1" in (await evalstore("agents", "show", name)).out
    assert "NAME=VALUE" in (await evalstore(*add, "--header", "X-Title", code=2)).err
