import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalstore_worker.generation.partial_json import parse_reply

FIRST = {"prompt": "Where is my order?", "expected_response": "On its way."}
SECOND = {"prompt": "Can I return [these] {shoes}?", "expected_response": "Yes."}
LIST = json.dumps([FIRST, SECOND])
OBJECT = json.dumps({"name": "Shop", "description": "Orders.", "examples": [FIRST, SECOND]}, indent=2)

texts = st.text(st.sampled_from(list('ab 1"\\{}[],:`\n\té日😀')), min_size=1).filter(str.strip)
examples = st.lists(st.fixed_dictionaries({"prompt": texts, "expected_response": texts}), max_size=4)


def found(reply):
    return [example.model_dump(by_alias=False, exclude_defaults=True) for example in parse_reply(reply).examples]


@pytest.mark.parametrize(
    "reply",
    [
        LIST,
        OBJECT,
        f"\ufeff{OBJECT}",
        f"Here you go:\n```json\n{OBJECT}\n```\nAnything else?",
        f'See [1], {{this}} and ["that"] (or {{"a": 1}}, or {{"unfinished": ):\n{LIST}\nDone [2].',
        f'Each looks like {{"prompt": "a question"}}:\n{LIST}',
        f'<think>Perhaps [{{"prompt": "a first try"}}]</think>{OBJECT}',
        f'Perhaps [{{"prompt": "a first try"}}, ...]\n</think>\n{OBJECT}',
        f"{json.dumps(FIRST)}\n{json.dumps(SECOND)}\n",
        f"{json.dumps([FIRST])}\nAnd one more:\n{json.dumps([SECOND])}",
        f'{{"result": {{"test_cases": {LIST}}}}}',
        f'{{"prompt": "Write 2 examples.", "examples": {LIST}}}',
        f"[{json.dumps(FIRST)} {json.dumps(SECOND)}]",
        f"[{json.dumps(FIRST)[:-1]},\n}}, {json.dumps(SECOND)}, ]",
        f'[{json.dumps(FIRST)}, {{"prompt": "Say "hello" twice"}}, {json.dumps(SECOND)}]',
    ],
)
def test_examples_are_found_whatever_surrounds_them(reply):
    assert found(reply) == [FIRST, SECOND]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(examples, st.booleans(), st.booleans())
def test_a_reply_cut_anywhere_gives_exactly_its_finished_examples(examples, wrapped, escaped):
    reply, ends = '{"name": "Set", "examples": [' if wrapped else "Sure:\n```json\n[", []
    for example in examples:
        reply += (",\n" if ends else "") + json.dumps(example, ensure_ascii=escaped)
        ends.append(len(reply))
    reply += "]}" if wrapped else "]\n```"

    for cut in range(len(reply) + 1):
        assert found(reply[:cut]) == examples[: sum(end <= cut for end in ends)]


def test_a_half_written_example_does_not_yield_what_is_nested_in_it():
    reply = f'[{json.dumps(FIRST)}, {{"prompt": "Make a config", "expected_response": [{{"prompt": "$ "}}], "ta'

    assert found(reply) == [FIRST]


def test_a_cut_off_reply_keeps_its_name_and_is_marked_broken():
    parsed = parse_reply(OBJECT[:-30])

    assert (parsed.name, parsed.description, parsed.broken) == ("Shop", "Orders.", True)
    assert not parse_reply(OBJECT).broken


@pytest.mark.parametrize(
    "text",
    ["```python\nprint([1,])\n```\n\n", "  padded \r\n", "<think>kept</think>", '[{"prompt": "inner"},]'],
)
def test_text_inside_an_example_is_kept_exactly(text):
    example = {"prompt": text, "expected_response": text, "input_file": {"filename": "a.md", "content": text}}

    assert found(f"```json\n[{json.dumps(example)},]\n```") == [example]
    assert found(f"```json\n[{json.dumps(example)}, {json.dumps(example)[:-4]}") == [example]


def test_a_raw_line_break_in_a_string_is_kept():
    assert found('[{"prompt": "one\ntwo"}]') == [{"prompt": "one\ntwo"}]


@pytest.mark.parametrize(
    "answer",
    ["42", "3.10", "1e3", "true", "0", "false", '{"b":1.50,"a":[null]}', pytest.param("9" * 5000, id="long")],
)
def test_an_answer_that_is_not_text_is_kept_as_written(answer):
    reply = f'[{{"prompt": "Q", "expected_response": {answer}}}]'

    assert found(reply) == [{"prompt": "Q", "expected_response": answer}]


def test_camel_case_is_understood():
    file = {"filename": "a.txt", "content": ""}
    reply = [{"prompt": "Q", "expectedResponse": "A", "inputFile": file, "expectedFile": file}]

    assert found(json.dumps(reply)) == [
        {"prompt": "Q", "expected_response": "A", "input_file": file, "expected_file": file}
    ]


@pytest.mark.parametrize(
    ("unusable", "place"),
    [
        ({"prompt": " \n"}, "prompt"),
        ({"prompt": None}, "prompt"),
        ({"prompt": "..."}, "prompt"),
        ({"expected_response": "A"}, "prompt"),
        ({"prompt": "a\0b"}, "prompt"),
        ({"prompt": "a\ud83d"}, "prompt"),
        ({"prompt": "Q", "expected_response": "\udc00"}, "expected_response"),
        ({"prompt": "Q", "expected_response": ["\udc00"]}, "expected_response"),
        ({"prompt": "Q", "metadata": {"a": float("nan")}}, "metadata"),
        ({"prompt": "Q", "choices": ["x"], "expected_response": "y"}, "example"),
        ({"prompt": "Q", "follow_ups": [{"prompt": "R", "mood": "sad"}]}, "follow_ups.0.mood"),
        ({"prompt": "Q", "input_file": "notes.txt"}, "input_file"),
        ({"prompt": "Q", "input_file": {"filename": "a.txt"}}, "input_file.content"),
        ({"prompt": "Q", "expected_file": {"filename": " ", "content": "x"}}, "expected_file.filename"),
    ],
)
def test_an_unusable_example_is_dropped_alone_and_its_fault_named(unusable, place):
    reply = json.dumps([FIRST, unusable, SECOND])

    assert found(reply) == [FIRST, SECOND]
    (fault,) = parse_reply(reply).faults
    assert fault.startswith(f"{place}: ")


@pytest.mark.parametrize(("tags", "kept"), [(["a", " ", 3, "a", "\0", "b"], ["a", "b"]), ("a", ["a"]), (None, [])])
def test_a_bad_tag_costs_only_itself(tags, kept):
    (example,) = parse_reply(json.dumps([{"prompt": "Q", "tags": tags}])).examples

    assert example.tags == kept


def test_what_is_left_out_or_moved_is_reported():
    file = {"filename": "a.txt", "content": "x", "mime": "text/plain"}
    example = {"prompt": "Q", "level": 3, "metadata": {"level": "own"}, "tags": [3], "input_file": file}
    reply = {"name": 7, "notes": "Enjoy", "examples": [example, {"question": "Lost?"}, "Just text"]}

    parsed = parse_reply(f'Like {{"prompt": "this"}}: {json.dumps(reply)}')

    assert [example.metadata for example in parsed.examples] == [{"level": "own", "level_": 3}]
    assert [fault.partition(":")[0] for fault in parsed.faults] == ["prompt", "example"]
    for word in ("'level'", "A tag", "'mime'", "illustration", "'notes'", "reply's name"):
        assert sum(word in warning for warning in parsed.warnings) == 1, word
    assert parse_reply(OBJECT).warnings == []


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ({"metadata": '{"id": 12345678901234567890123}'}, {"metadata": {"id": 12345678901234567890123}}),
        ({"metadata": {"rate": 1.5}, "context": None, "choices": None}, {"metadata": {"rate": 1.5}}),
        ({"choices": [3, 4], "expected_response": 4}, {"choices": ["3", "4"], "expected_response": "B"}),
        ({"choices": ["B", "A"], "expected_response": "A"}, {"choices": ["B", "A"], "expected_response": "A"}),
        ({"reference_context": "One."}, {"reference_context": ["One."]}),
        ({"follow_ups": ["And then?"]}, {"follow_ups": [{"prompt": "And then?"}]}),
        (
            {"expected_tool_calls": [{"name": "add", "arguments": '{"a": 1}'}]},
            {"expected_tool_calls": [{"name": "add", "arguments": {"a": 1}}]},
        ),
    ],
)
def test_a_field_is_read_as_the_model_plainly_meant_it(written, read):
    assert found(json.dumps([{"prompt": "Q", **written}])) == [{"prompt": "Q", **read}]


def test_a_conversation_may_stand_in_for_the_prompt():
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello?"}]

    (example,) = parse_reply(json.dumps({"examples": [{"input": chat}]})).examples

    assert (example.prompt, example.input) == ("Hello?", chat)


@pytest.mark.parametrize("name", ["", "...", "x" * 300, "a\0", 7, ["a"]])
def test_an_unusable_name_is_left_out(name):
    parsed = parse_reply(json.dumps({"name": name, "examples": [FIRST]}))

    assert (parsed.name, len(parsed.examples)) == (None, 1)


@pytest.mark.parametrize("unit", ["I cannot help.", "[", '{"a":', '{"a" ', '[{"', "<think>", "[ ", '{"a":1,}'])
def test_a_long_reply_without_examples_gives_none(unit):
    assert found(unit * 200_000) == []


def test_a_deeply_nested_answer_is_dropped():
    for depth in range(200, 1200, 7):
        assert found(f'[{{"prompt": "Q", "expected_response": {"[" * depth}{"]" * depth}}}]') == []
