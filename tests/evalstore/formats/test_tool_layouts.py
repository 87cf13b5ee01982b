"""The layouts of evaluation tools, and the local files that they name. The examples are model-written."""

import io
import json
import re

import pytest

from evalstore.errors import ImportInvalid
from evalstore.formats._local import LocalExampleFile, repack
from evalstore.models.examples import NewExample, used_fields
from evalstore.models.imports import ReadOptions

CALL = {"name": "switch", "arguments": {"isOn": True}}


def fields_of(example):
    return {name: value for name, value in used_fields(example).items() if name != "metadata"}


def judge(rubric):
    return {"evaluator": "llm_judge", "value": rubric}


@pytest.fixture
def local(tmp_path):
    """Writes the files in a folder, and reads the first as the client would."""

    def local(files):
        for name, content in files.items():
            (path := tmp_path / "evals" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        file = LocalExampleFile(tmp_path / "evals" / next(iter(files)), ReadOptions())
        file.examples = [NewExample.from_row(row) for _, row in file]
        file.warnings = " ".join(file.report.warnings)
        return file

    return local


def mesh_case(name, *paths):
    return {
        "test_case_id": name,
        "query": "Count the rows.",
        "target_agent": "A",
        "artifacts": [{"type": "file", "path": path} for path in paths],
        "evaluation": {"expected_tools": ["count"], "expected_response": "Three.", "criterion": "Counts."},
    }


def test_a_mesh_case_keeps_its_references_and_an_upload_names_its_file(read):
    result = read(mesh_case("rows", "t.csv"))

    assert fields_of(result.examples[0]) == {
        "prompt": "Count the rows.",
        "expected_response": "Three.",
        "key": "rows",
        "expected_tool_calls": [{"name": "count"}],
        "assertions": [judge("Counts.")],
    }
    assert (result.report.layout, "'t.csv'" in result.warnings) == ("agent-mesh", True)


def test_a_suite_finds_its_cases_from_any_folder_above_and_their_files_beside_them(local, refuse):
    suite = {"runs": 1, "test_cases": ["evals/cases/a.json", "cases/b.json", "cases/gone.json", "../out.json"]}
    cases = {"cases/a.json": mesh_case("a"), "cases/b.json": mesh_case("b", "t.csv"), "../out.json": mesh_case("out")}
    file = local({"suite.json": suite, **cases, "cases/t.csv": "x"})

    assert [example.key for example in file.examples] == ["a", "b"]
    assert [(found.position, found.filename) for found in file.files] == [(1, "t.csv")]
    assert "missing: 'cases/gone.json'" in file.warnings
    assert "out of the folder: '../out.json'" in file.warnings
    assert "cases/b.json" in refuse(suite).message


@pytest.mark.parametrize("reference", ["../private.txt", "link.txt", "up/private.txt", "..\\private.txt", "ABSOLUTE"])
def test_no_file_outside_the_folder_is_read(local, tmp_path, reference):
    (private := tmp_path / "private.txt").write_text("Not for sharing")
    (tmp_path / "evals").mkdir()
    (tmp_path / "evals/link.txt").symlink_to(private)
    (tmp_path / "evals/up").symlink_to(tmp_path)
    reference = reference.replace("ABSOLUTE", str(private))
    tests = [{"vars": {"query": f"file://{name}"}, "assert": []} for name in (reference, reference[:-3] + "*")]

    for file in local({"case.json": mesh_case("a", reference)}), local({"tests.json": tests}):
        assert not file.files
        assert "Not for sharing" not in repr(file.examples)
        assert "leads out of the folder" in file.warnings


def test_a_server_reads_no_path(read, tmp_path):
    (tmp_path / "hours.md").write_text("Nine")
    result = read([{"vars": {"query": "When?", "page": f"file://{tmp_path}/hours.md"}, "assert": []}])

    assert "Nine" not in repr(result.rows)
    assert "hours.md" in result.warnings


def test_an_examples_second_file_is_named_in_a_warning(local):
    file = local({"case.json": mesh_case("a", "gone.txt", "a.txt", "b.txt"), "a.txt": "a", "b.txt": "b"})

    assert [found.filename for found in file.files] == ["a.txt"]
    assert re.search("'gone.txt'.* is missing; 'b.txt'.* second", file.warnings)


def said(text):
    return {"parts": [{"text": text, "thought": None}]}


@pytest.mark.parametrize("is_camel", [False, True])
def test_an_adk_case_is_one_conversation(read, is_camel):
    use = {"name": "switch", "args": {"isOn": True}}
    events = [{"author": "lamp", "content": {"parts": [{"function_call": use}]}}]
    rubrics = [{"rubric_content": {"text_property": "Brief."}}, {"rubric_content": {}, "type": "TOOL_USE_QUALITY"}]
    conversation = [
        {"user_content": said("On."), "final_response": said("Lit."), "intermediate_data": {"tool_uses": [use]}},
        {"user_content": said("Again."), "intermediate_data": {"invocation_events": events}, "rubrics": rubrics},
    ]
    text = json.dumps({"eval_cases": [{"eval_id": "lamp", "conversation": conversation}]})
    result = read(re.sub(r"_([a-z])", lambda letter: letter[1].upper(), text) if is_camel else text)

    assert fields_of(result.examples[0]) == {
        "key": "lamp",
        "prompt": "On.",
        "expected_response": "Lit.",
        "expected_tool_calls": [CALL],
        "follow_ups": [{"prompt": "Again.", "expectedToolCalls": [CALL], "assertions": [judge("Brief.")]}],
    }
    assert "TOOL_USE_QUALITY" in result.warnings


@pytest.mark.parametrize("wrapped", [lambda turns: turns, lambda turns: [{"name": "lamp", "data": turns}]])
def test_adks_older_queries_are_one_conversation(read, wrapped):
    uses = [{"tool_name": "switch", "tool_input": {"isOn": True}}]
    turns = [{"query": "Hi", "expected_tool_use": [], "reference": "Hello"}, {"query": "On", "expected_tool_use": uses}]

    assert list(map(fields_of, read(wrapped(turns)).examples)) == [
        {"prompt": "Hi", "expected_response": "Hello", "follow_ups": [{"prompt": "On", "expectedToolCalls": [CALL]}]}
    ]


@pytest.mark.parametrize(
    ("cell", "checks"),
    [
        ("icontains: nine", [("contains", "nine")]),
        ("icontains-all:a, b", [("contains", "a"), ("contains", "b")]),
        ("contains-any:a.,b", [("regex", r"a\.|b")]),
        ("starts-with:At", [("regex", r"\AAt")]),
        ("is-json", [("valid_json", None)]),
        ("grade:Polite", [("llm_judge", "Polite")]),
        ("not-contains:nine", "not-contains"),
        ("levenshtein(3):nine", "levenshtein"),
        ("fn:output.length > 1", "javascript"),
        ("regex:(", "regex"),
    ],
)
def test_a_promptfoo_check_becomes_ours_or_is_reported_and_kept(read, cell, checks):
    result = read(f'question,__expected1,__expected2\nWhen?,"{cell}",Note: at nine\n')
    [example] = result.examples

    assert result.pairs == [("When?", "Note: at nine")]
    if isinstance(checks, str):
        assert (example.assertions, example.metadata["assert"][0]["type"]) == ([], checks)
        assert repr(checks) in result.warnings
    else:
        assert [(check.evaluator, check.value) for check in example.assertions] == checks


def test_choosing_the_prompt_does_not_make_a_check_the_answer(read):
    [example] = read("language,body,__expected\nFrench,Hi,is-json\n", prompt_field="body").examples

    assert fields_of(example) == {"prompt": "Hi", "assertions": [{"evaluator": "valid_json"}]}


def test_a_promptfoo_config_fills_its_prompt_and_reads_the_files_that_it_names(local):
    config = """
tests:
  - vars: {ask: 'When?', answer: nine}
    assert: [{type: icontains, value: '{{answer}}'}, {$ref: '#/assertionTemplates/kind'}]
  - file://more/*.csv
  - file://more/a.csv
prompts: [file://prompts.txt]
defaultTest: {vars: {page: file://hours.md}}
assertionTemplates: {kind: {type: llm-rubric, value: Kind.}}
"""
    others = {"prompts.txt": "{{page}} {{ ask }}\n---\nOther", "hours.md": "Hours.\n", "more/a.csv": "ask\nWhere?\n"}
    file = local({"promptfooconfig.yaml": config, **others})

    assert list(map(fields_of, file.examples)) == [
        {"prompt": "Hours. When?", "assertions": [{"evaluator": "contains", "value": "nine"}, judge("Kind.")]},
        {"prompt": "Hours. Where?"},
    ]
    assert "first of the config's 2 prompts" in file.warnings


def test_a_promptfoo_chat_is_filled_in_and_logic_is_never_run(read):
    chat = [{"role": "system", "content": "Be {{tone}}."}, {"role": "user", "content": "{{query}}"}]
    tests = [
        {
            "vars": {"query": 'Say "hi"', "tone": "kind", "gold": "hi"},
            "assert": [{"type": "equals", "value": "{{gold}}"}],
        }
    ]
    [filled] = read({"prompts": [json.dumps(chat)], "tests": tests}).examples
    unfilled = read({"prompts": ["{{query | upper}}"], "tests": tests})

    assert [message["content"] for message in filled.input] == ["Be kind.", 'Say "hi"']
    assert (unfilled.examples[0].input, unfilled.pairs[0][1]) == ({"query": 'Say "hi"', "tone": "kind"}, "hi")
    assert "more than {{variables}}" in unfilled.warnings


def test_deepevals_context_is_a_reference_and_its_logged_output_is_not(read, refuse):
    result = read("input,actual_output,expected_output,context,expected_tools\nWhen?,Ten,Nine,One|Two,a;b\n")

    assert fields_of(result.examples[0]) == {
        "prompt": "When?",
        "expected_response": "Nine",
        "reference_context": ["One", "Two"],
        "expected_tool_calls": [{"name": "a"}, {"name": "b"}],
    }
    assert result.examples[0].metadata == {"actual_output": "Ten"}
    assert "expectedField" in refuse([{"input": "When?", "actual_output": "Ten", "retrieval_context": []}]).message


def test_a_deepeval_conversation_is_asked_turn_by_turn(read, refuse):
    turns = [{"role": role, "content": text} for role, text in zip(["user", "assistant"] * 2, "abcd", strict=True)]
    golden = {"scenario": "Hours", "turns": json.dumps(turns), "expected_outcome": "Learns the hour."}
    result = read([golden])

    assert fields_of(result.examples[0]) == {
        "prompt": "a",
        "expected_response": "b",
        "follow_ups": [{"prompt": "c", "expectedResponse": "d"}],
    }
    assert "expected_outcome" in result.warnings
    assert "no turns" in refuse([golden | {"turns": None}]).message
    assert read([golden | {"turns": None}], map={"prompt": "scenario"}).pairs == [("Hours", None)]


@pytest.mark.parametrize(
    ("record", "passages"),
    [
        ({"user_input": "When?", "reference": "Nine", "reference_contexts": ["P"], "response": "Ten"}, ["P"]),
        ({"question": "When?", "ground_truths": ["Nine"], "contexts": ["P"]}, ["P"]),
        ({"question": "When?", "ground_truth": "Nine", "contexts": ["P"], "answer": "Ten"}, []),
    ],
)
def test_ragas_passages_and_logged_answers_never_reach_the_agent(read, record, passages):
    [example] = read([record]).examples

    assert (example.prompt, example.expected_response, example.context) == ("When?", "Nine", None)
    assert example.reference_context == passages


def test_a_ragas_results_answer_is_a_reference_only_if_it_is_named(read, refuse):
    results = [{"question": "When?", "contexts": ["P"], "answer": "Ten"}]
    [named] = read(results, map={"expectedResponse": "answer", "context": "contexts"}).examples

    assert "expectedField" in refuse(results).message
    assert read(results, expected_field="").pairs == [("When?", None)]
    assert (named.expected_response, named.context) == ("Ten", ["P"])


def test_a_ragas_conversations_reference_is_for_its_last_turn(read):
    chat = [{"type": "human", "content": "a"}, {"type": "ai", "content": "b"}, {"type": "human", "content": "c"}]
    [example] = read([{"user_input": chat, "reference": "d"}]).examples

    assert fields_of(example) == {"prompt": "a", "follow_ups": [{"prompt": "c", "expectedResponse": "d"}]}


def test_pydantic_evals_evaluators_apply_from_the_case_and_from_the_dataset(read):
    result = read("""
cases:
- inputs: When?
  expected_output: Nine.
  evaluators: [EqualsExpected, {Contains: N.}, {Contains: {value: n, case_sensitive: false}}, {MaxDuration: 2}]
evaluators:
- LLMJudge: {rubric: Kind.}
""")
    [example] = result.examples

    assert [(check.evaluator, check.value) for check in example.assertions] == [
        ("exact_match", None),
        ("regex", r"N\."),
        ("contains", "n"),
        ("llm_judge", "Kind."),
    ]
    assert (example.metadata, "'MaxDuration'" in result.warnings) == ({"evaluators": [{"MaxDuration": 2}]}, True)


def test_an_openai_sample_is_no_reference(read):
    result = read([{"item": {"input": "When?", "ideal": ["Nine", "9"]}, "sample": {"output_text": "Ten"}}])

    assert fields_of(result.examples[0]) == {
        "prompt": "When?",
        "expected_response": "Nine",
        "accepted_responses": ["9"],
    }
    assert (result.report.layout, result.examples[0].metadata) == ("openai-evals", {"sample": {"output_text": "Ten"}})


def test_an_inspect_picture_is_attached_in_place_of_its_path(local):
    parts = [{"type": "text", "text": "Colour?"}, {"type": "image", "image": "a.png"}]
    file = local({"s.json": [{"input": [{"role": "user", "content": parts}], "target": "red"}], "a.png": "x"})

    assert file.examples[0].input == [{"role": "user", "content": parts[:1]}]
    assert [found.filename for found in file.files] == ["a.png"]


def test_inspects_choices_may_be_one_cell(read):
    assert read('input,target,choices\nFruit?,B,"brick, pear,"\n').examples[0].choices == ["brick", "pear"]


def test_langsmiths_outputs_are_references_unless_they_are_a_runs(read, refuse):
    example = {"trace_id": "t", "inputs": {"query": "When?"}, "outputs": {"response": "Nine", "trajectory": ["look"]}}
    result = read([example])

    assert (result.pairs, result.examples[0].expected_tool_calls[0].name) == ([("When?", "Nine")], "look")
    assert read("input_ask,output_text\nWhen?,Nine\n").pairs == [("When?", "Nine")]
    assert "expectedField" in refuse([example | {"run_type": "chain"}]).message


def test_langfuses_archived_items_are_left_out_with_a_warning(read):
    item = {"input": "When?", "expectedOutput": "Nine", "sourceTraceId": None}
    result = read({"data": [item | {"id": "a", "status": "ACTIVE"}, item | {"id": "b", "status": "ARCHIVED"}]})

    assert [row[1:4] for row in result.rows] == [("When?", "Nine", "a")]
    assert "archived" in result.warnings


def test_braintrusts_logged_output_and_inner_spans_are_no_examples(read):
    row = {"_xact_id": "1", "input": "When?", "output": "Ten", "is_root": True}
    result = read({"events": [row, row | {"expected": "Nine"}, row | {"is_root": False}]})

    assert result.pairs == [("When?", None), ("When?", "Nine")]
    assert result.examples[0].metadata["output"] == "Ten"
    assert "span within a trace" in result.warnings


def test_a_fault_in_a_named_file_names_that_file(local):
    with pytest.raises(ImportInvalid, match=r"In a\.json"):
        local({"suite.json": {"test_cases": ["a.json"]}, "a.json": '{"query": '})


def test_files_in_a_list_of_values_are_attached_or_named(local):
    test = {"vars": {"query": "Compare.", "pictures": ["file://a.png", "file://b.png"]}, "assert": []}

    file = local({"tests.json": [test], "a.png": "a", "b.png": "b"})

    assert [found.filename for found in file.files] == ["a.png"]
    assert re.search("'b.png'.* second", file.warnings)


def bfcl_question(name):
    function = {"name": "book", "parameters": {"type": "dict", "properties": {}}}
    return {"id": name, "question": [[{"role": "user", "content": "Book it."}]], "function": [function]}


def bfcl_answer(name, seats):
    return {"id": name, "ground_truth": [{"book": {"seats": [seats]}}]}


def test_bfcls_answers_are_joined_by_id_from_their_folder(local):
    answers = [bfcl_answer("c", 3), bfcl_answer("a", 1.5)]

    file = local({"set.json": list(map(bfcl_question, "abc")), "possible_answer/set.json": answers})

    seats = [[call.arguments["seats"] for call in example.expected_tool_calls] for example in file.examples]
    assert seats == [[1.5], [], [3]]
    assert "no ground_truth beside it (1 in all, first at item 2)" in file.warnings


def test_bfcls_answers_reach_the_server_however_long_the_file(local, tmp_path):
    names = list(map(str, range(150)))
    answers = [bfcl_answer(name, 2) for name in names]
    local({"set.json": list(map(bfcl_question, names)), "possible_answer/set.json": answers})

    assert repack(tmp_path / "evals/set.json", ReadOptions(), None, packed := io.BytesIO())
    assert packed.getvalue().count(b'"arguments":{"seats":2}') == 150


@pytest.mark.parametrize(
    ("answers", "fault"), [([bfcl_answer("a", 1)] * 2, "id of an earlier line"), ([{"id": "a"}], "ground_truth")]
)
def test_bfcls_answers_are_refused_if_they_are_unclear(local, answers, fault):
    with pytest.raises(ImportInvalid, match=f"possible_answer/set.json .*{fault}"):
        local({"set.json": [bfcl_question("a")], "possible_answer/set.json": answers})


def test_bfcls_answers_are_not_read_from_outside_the_folder_or_by_a_server(local, read, tmp_path):
    (tmp_path / "set.json").write_text(json.dumps([bfcl_answer("a", 1)]))
    (tmp_path / "evals").mkdir()
    (tmp_path / "evals/possible_answer").symlink_to(tmp_path)

    for file, reason in (
        (local({"set.json": [bfcl_question("a")]}), "leads out"),
        (read([bfcl_question("a")]), "client"),
    ):
        assert not file.examples[0].expected_tool_calls
        assert reason in file.warnings


def langfuse_cell(value, is_time, version):
    """As each version of Langfuse's exporter writes it."""
    written = json.dumps("" if value is None else value)
    if version == "March 2026" and isinstance(value, str | None) and not is_time:
        written = value or ""
    if version == "2025" and written.startswith('"') and "," not in written:
        return written
    return '"' + written.replace('"', '""') + '"'


@pytest.mark.parametrize("version", ["2025", "January 2026", "March 2026"])
def test_langfuses_csv_gives_the_text_that_was_typed(read, version):
    time = "2026-02-03T04:05:06.000Z"
    items = [
        ("a", "ACTIVE", "When?\nBe brief.", "At nine"),
        ("b", "ACTIVE", 'Is it "open", or shut?', "Open, from C:\\new"),
        ("c", "ACTIVE", {"question": "Where?"}, None),
        ("d", "ARCHIVED", "Why?", "Because"),
    ]
    rows = [
        [*(langfuse_cell(value, False, version) for value in (*item, None, "")), langfuse_cell(time, True, version)]
        for item in items
    ]
    header = "id,status,input,expectedOutput,sourceTraceId,htmlSourcePath,createdAt"

    result = read("\n".join([header, *map(",".join, rows)]))

    assert [row[1:4] for row in result.rows] == [
        ("When?\nBe brief.", "At nine", "a"),
        ('Is it "open", or shut?', "Open, from C:\\new", "b"),
        ("Where?", None, "c"),
    ]
    assert result.examples[0].metadata == {"status": "ACTIVE", "createdAt": time}


@pytest.mark.parametrize(
    "given",
    [
        {"args": ["When?"], "kwargs": {}},
        {"args": [], "kwargs": {"question": "When?"}},
        json.dumps({"args": ["When?"], "kwargs": {}}),
        json.dumps([{"role": "user", "content": "When?"}, {"role": "assistant", "content": "Nine"}]),
    ],
)
def test_a_langfuse_item_from_a_trace_asks_the_users_question(read, given):
    result = read([{"input": given, "expectedOutput": "Nine", "sourceTraceId": "t"}])

    assert result.pairs == [("When?", "Nine")]
    assert "Nine" not in (result.rows[0].input or "")


@pytest.mark.parametrize("pages", [1, 3])
def test_one_page_of_langfuses_several_is_warned_of(read, pages):
    item = {"input": "When?", "expectedOutput": "Nine", "status": "ACTIVE"}

    result = read({"data": [item], "meta": {"page": 1, "limit": 1, "totalItems": pages, "totalPages": pages}})

    assert (
        result.report.warnings
        == ["The file is one of 3 pages of Langfuse's items. Import the others too."][: pages - 1]
    )


def test_members_after_the_cases_may_use_an_anchor_among_them(read):
    result = read(
        """
cases:
- inputs: When?
- inputs: {question: 'Where?', floors: [1, [2]]}
  evaluators: [&polite {LLMJudge: Is polite}]
- inputs: Why?
evaluators: [*polite]
"""
    )

    assert [[each.value for each in example.assertions] for example in result.examples] == [
        ["Is polite"],
        ["Is polite", "Is polite"],
        ["Is polite"],
    ]


def test_the_answer_in_langfuses_expected_output_is_the_reference(read):
    outputs = [{"answer": "Nine"}, {"idealAnswer": "Nine", "words": ["nine"]}, {"label": "time", "hour": 9}, "Ten"]

    result = read([{"input": "When?", "expectedOutput": output, "status": "ACTIVE"} for output in outputs])

    assert [row.expected_response for row in result.rows] == ["Nine", "Nine", '{"label":"time","hour":9}', "Ten"]
    assert [example.metadata.get("expectedOutput") for example in result.examples[:2]] == [None, {"words": ["nine"]}]


@pytest.mark.parametrize(("member", "reference"), [("idealAnswer", "Nine"), ("answer", '{"answer":"Nine","hour":9}')])
def test_items_for_langfuse_are_known_by_a_member_that_can_only_be_a_reference(read, member, reference):
    result = read([{"input": "When?", "expectedOutput": {member: "Nine", "hour": 9}}])

    assert result.rows[0].expected_response == reference


def test_a_field_that_was_spoilt_in_a_samples_metadata_is_warned_of(read):
    tools = [{"name": "look", "description": None}]
    metadata = {"eval_name": "e", "variant_name": "v", "tools": tools, "follow_ups": [{"ask": "More?"}]}

    result = read([{"input": "When?", "target": "Nine", "metadata": metadata}])

    assert [tool.name for tool in result.examples[0].tools] == ["look"]
    assert result.examples[0].metadata["follow_ups"] == [{"ask": "More?"}]
    assert "form of the field: 'follow_ups'" in result.warnings
