import json
from uuid import uuid4

import pytest

from evalstore._internal.rows import Row
from evalstore.models.examples import Example

ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
ANSWERED = [*ASKED, {"role": "assistant", "content": "So."}]


@pytest.mark.parametrize("prompt", ["Prompt", "question", "INPUT", "query", "User Input", "inputs.question"])
@pytest.mark.parametrize(
    "answer",
    ["answer", "Best Answer", "ideal", "target", "reference", "groundTruth", "canonical_solution", "output"],
)
def test_common_names_map_themselves(read, prompt, answer):
    result = read(f"Topic,task_id,{answer},{prompt}\nt,k,So.,Why?\n")

    assert result.pairs == [("Why?", "So.")]
    assert result.report.mapping == {
        "prompt": prompt,
        "expectedResponse": answer,
        "key": "task_id",
        "metadata": ["Topic"],
    }


def test_our_own_names_outrank_the_others(read):
    [example] = read("id,key,question,prompt,input,answer,expected_response\n1,2,3,4,5,6,7\n").examples

    assert (example.key, example.prompt, example.expected_response) == ("2", "4", "7")
    assert example.metadata == {"id": "1", "question": "3", "input": "5", "answer": "6"}


@pytest.mark.parametrize(
    ("header", "option"),
    [
        ("question,query,answer", "promptField"),
        ("prompt,Prompt,answer", "promptField"),
        ("question,answer,reference", "expectedField"),
        ("question,task_id,question_id", "keyField"),
        ("question,model_output,notes", "expectedField"),
        ("question,Best Incorrect Answer,notes", "expectedField"),
        ("question,response,notes", "expectedField"),
        ("question,output,score", "expectedField"),
    ],
)
def test_doubtful_columns_are_listed_and_asked_about(refuse, header, option):
    message = refuse(f"{header}\na,b,c\n").message

    assert option in message
    assert all(repr(column) in message for column in header.split(","))


def test_options_settle_the_doubt_and_may_name_no_column(read):
    text = "id,question,query,model_output\n1,a,b,c\n1,d,e,f\n"

    result = read(text, prompt_field="Query", expected_field="", key_field="")

    assert result.pairs == [("b", None), ("e", None)]
    assert result.examples[0].metadata == {"id": "1", "question": "a", "model_output": "c"}


@pytest.mark.parametrize("option", ["prompt_field", "expected_field", "key_field"])
@pytest.mark.parametrize("name", ["nope", "extra.nope"])
def test_an_option_that_names_nothing_is_refused(refuse, option, name):
    assert repr(name) in refuse([{"prompt": "a", "extra": {"b": 1}}], **{option: name}).message


def test_dotted_paths_reach_into_objects_lists_and_cells_of_json(read):
    record = {"row": {"q": "Why?", "as": ["So.", "No."], "n": 1, "meta": {"id": 7}}}
    paths = {"prompt_field": "row.q", "expected_field": "row.as.0", "key_field": "row.meta.id"}
    cell = json.dumps(record["row"]).replace('"', '""')

    for result in read([record], **paths), read(f'row\n"{cell}"\n', **paths):
        assert (result.pairs, result.rows[0].key) == ([("Why?", "So.")], "7")
        assert result.examples[0].metadata == {"row": {"as": ["So.", "No."], "n": 1}}


def test_nested_inputs_stay_whole_and_the_rest_of_the_outputs_is_kept(read):
    result = read([{"inputs": {"lang": "fr", "question": "Why?"}, "outputs": {"answer": "So.", "page": 3}}])

    [example] = result.examples
    assert (example.input, example.metadata) == ({"lang": "fr", "question": "Why?"}, {"outputs": {"page": 3}})
    assert result.report.mapping == {
        "prompt": "inputs.question",
        "expectedResponse": "outputs.answer",
        "input": "inputs",
        "metadata": ["outputs"],
    }


def test_an_answer_inside_the_input_is_taken_out_of_it(read):
    [example] = read([{"vars": {"question": "Why?", "expected": "So."}}]).examples

    assert (example.input, example.expected_response) == ({"question": "Why?"}, "So.")


def test_an_input_with_no_question_is_the_prompt_as_json(read):
    assert read([{"input": {"a": 1.5}, "expected": {"b": [1]}}]).pairs == [('{"a":1.5}', '{"b":[1]}')]
    assert read('input,target\n"{""a"": 1}",b\n').rows[0][1:5] == ('{"a": 1}', "b", None, None)


@pytest.mark.parametrize(
    "record",
    [
        {"messages": ANSWERED},
        {"input": ANSWERED},
        {"prompt": ANSWERED},
        {"messages": ANSWERED, "label": "good"},
        {"prompt": "Why?", "messages": ANSWERED},
        {"prompt": "Why?", "expected_response": None, "messages": ANSWERED},
        {"inputs": {"messages": ANSWERED}},
        {"inputs": {"conversation": ANSWERED}},
        {"prompt": ASKED, "completion": ANSWERED[-1:]},
        {"conversations": [{"from": "human", "value": "Why?"}, {"from": "gpt", "value": "So."}]},
        {"messages": [*ASKED, {"role": "assistant", "content": [{"type": "text", "text": "So."}]}]},
    ],
)
def test_a_chats_final_assistant_message_leaves_the_input_and_is_the_answer(read, record):
    result = read([record])

    assert result.pairs == [("Why?", "So.")]
    assert "Why?" in result.rows[0].input
    assert "So." not in result.rows[0].input
    assert {"input", "expected_response"} <= result.report.fields


def test_a_final_message_that_is_not_the_reference_is_kept_as_metadata(read):
    [example] = read([{"messages": ANSWERED, "ideal": "Because."}]).examples

    assert (example.input, example.expected_response) == (ASKED, "Because.")
    assert example.metadata == {"final_assistant_message": ANSWERED[-1]}


def test_a_prompt_that_contradicts_its_input_is_refused(refuse):
    error = refuse([{"prompt": "How?", "input": ASKED}])

    assert (error.problems[0].field, "promptField" in error.message) == ("input", True)


def test_without_a_layout_the_first_of_several_turns_is_imported_with_its_reference(read):
    records = [{"turns": ["a", "b"], "reference": ["", "2"]}, {"turns": ["c", "d"], "reference": ["3", "4"]}]

    result = read([*records, {"turns": ["e", "f"]}], layout="plain")

    assert result.pairs == [("a", None), ("c", "3"), ("e", None)]
    assert [(e.metadata, e.accepted_responses) for e in result.examples[:2]] == [(r, []) for r in records]
    assert "first of several turns" in result.warnings


def test_numbers_and_booleans_are_answers_as_written(read):
    answers = ["0", "false", "1.10", "1E5", "123456789012345678901234567890", "[3,1.50]"]

    result = read("\n".join(f'{{"prompt": "a", "answer": {answer}}}' for answer in answers))

    assert [row.expected_response for row in result.rows] == answers


@pytest.mark.parametrize("answer", ['{"total":1.50}', '[{"total":1.50}]'])
def test_an_answer_may_be_an_object_that_holds_a_fraction(read, answer):
    assert read(f'{{"prompt": "a", "answer": {answer}}}').pairs == [("a", answer)]


def test_a_column_that_is_outranked_in_one_record_is_no_answer_in_another(read, refuse):
    graded, ungraded = {"question": "a", "answer": "x", "ground_truth": "b"}, {"question": "c", "answer": "y"}

    assert read([graded, ungraded]).pairs == [("a", "b"), ("c", None)]
    assert "expectedField" in refuse([ungraded, graded]).message


def test_the_report_tells_loose_columns_from_whole_metadata(read):
    unmapped, whole = read("prompt,tags,topic,level\na,,x,\n"), read('prompt,metadata\na,"{""n"": 1.50}"\n')

    assert (unmapped.rows[0].metadata, whole.rows[0].metadata) == ('{"topic":"x"}', '{"n":1.5}')
    assert (unmapped.report.whole_metadata, whole.report.whole_metadata) == (False, True)
    assert unmapped.report.mapping["metadata"] == ["topic", "level"]
    assert unmapped.report.fields == {"prompt", "tags", "metadata"}
    assert unmapped.report.columns == ["prompt", "tags", "topic", "level"]


def test_a_loose_column_never_overwrites_metadata(read, refuse):
    assert read([{"prompt": "a", "metadata": {"n": 1}, "m": 2}]).rows[0].metadata == '{"n":1,"m":2}'
    assert "'n'" in refuse([{"prompt": "a", "metadata": {"n": 1}, "n": 2}]).message


def test_structured_fields_may_be_typed_by_hand(read):
    [example] = read('prompt,tags,sandbox,context,accepted_responses\na,"x, y",docker,"""Hi""",b\n').examples

    assert (example.tags, example.sandbox.type) == (["x", "y"], "docker")
    assert (example.context, example.accepted_responses) == ('"Hi"', ["b"])


def test_a_saved_page_of_the_api_imports_without_the_servers_fields(read):
    content = {"prompt": "Why?", "input": ANSWERED, "tags": ["t"], "metadata": {"id": 1}}
    stored = Example(**content, id=uuid4(), dataset_id=uuid4(), sequence_number=4, source={"kind": "typed"})

    result = read({"data": [stored.model_dump(mode="json")], "meta": {"pagination": {"count": 1}}})

    assert result.rows == [stored.to_row(4)]
    assert "'datasetId'" in result.warnings
    assert "ends with the assistant" in result.warnings


def test_a_golden_dataset_imports_as_its_own_api_would_take_it(read):
    item = {"id": "s1", "input": {"query": "When?"}, "context": "Soon.", "groundTruth": "Now.", "tags": ["a"]}

    result = read({"name": "Checks", "category": "SUPPORT", "targetType": "SKILL", "items": [item]})

    assert result.rows == [Row(None, "When?", "Now.", "s1", '{"query":"When?"}', None, '"Soon."', '["a"]')]


@pytest.mark.parametrize(
    ("field", "columns", "stored"),
    [
        ("reference_context", "text", ["[1] says so"]),
        ("reference_context", "list", ["a", "b"]),
        ("reference_context", ["text", "blank", "name"], ["[1] says so", "search"]),
        ("reference_context", "blank", None),
        ("follow_ups", ["name", "blank"], [{"prompt": "search"}]),
        ("expected_tool_calls", "name", [{"name": "search"}]),
        ("tools", "name", [{"name": "search"}]),
    ],
)
def test_plain_text_fills_a_list_that_map_names(read, field, columns, stored):
    content = 'prompt,text,list,name,blank\nWhy?,[1] says so,"[""a"", ""b""]",search,\n'

    (row,) = read(content, map={field: columns}).rows

    assert json.loads(getattr(row, field) or "null") == stored


@pytest.mark.parametrize(
    ("field", "advice"),
    [("choices", "a column for each choice"), ("assertions", '"evaluator"'), ("expectedToolCalls", '"arguments"')],
)
def test_text_that_cannot_fill_its_field_is_shown_the_form(refuse, field, advice):
    message = refuse("prompt,other\nWhy?,search(shoes)\n", map={field: "other"}).message

    assert (advice in message, "Input should" in message) == (True, False)
