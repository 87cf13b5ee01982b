import pytest

from evalstore._internal.parts import changed_parts, outline, parts_of


def changed(field, before, after):
    return changed_parts({"fields": [field], "before": {field: before}, "after": {field: after}})


def chat(*contents):
    return [{"role": ("user", "assistant")[n % 2], "content": content} for n, content in enumerate(contents)]


def test_turns_that_are_put_in_leave_the_later_ones_unchanged():
    assert changed("input", chat("c"), chat("a", "b", "c")) == [
        ("User message", None, "a"),
        ("Assistant message", None, "b"),
    ]


def test_a_prompt_that_ends_its_chat_is_listed_once():
    assert parts_of({"prompt": "Why?", "input": chat("Why?")}) == [("User message", "Why?")]


def test_nested_values_are_lines_without_escapes():
    assert outline({"a": ['Say "hi"\ntwice', {"b": None}]}) == 'a:\n  • Say "hi"\n    twice\n  • b: null'


@pytest.mark.parametrize(
    ("field", "before", "after"),
    [
        ("metadata", {"n": 3}, {"n": "3"}),
        ("metadata", {"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ("tags", ["a, b"], ["a", "b"]),
        ("context", "One", ["One"]),
        ("expectedResponse", None, "Yes"),
        ("input", [{"role": "user", "content": "a"}], [{"content": "a", "role": "user"}]),
        ("sequenceNumber", 1, 2),
    ],
)
def test_even_a_change_of_form_alone_can_be_seen(field, before, after):
    assert any(part.before != part.after for part in changed(field, before, after))
