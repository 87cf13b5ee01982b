import pytest

from evalstore.evaluation.answers import chosen_letter
from evalstore.evaluation.scoring import score_tool_calls
from evalstore.evaluators import score
from evalstore.models.examples import ToolCall

CHOICES = ["Oslo", "New York", "York", "Vitamin A"]


@pytest.mark.parametrize(
    "reply",
    [
        *("B", "b", "(B)", "**B**", "B.", "B) New York", "B. New York is larger than A.", "new york.", "Option B"),
        *("The answer is B.", "Answer: (b)", "ANSWER: $B$", r"So \boxed{\text{B}}", '{"answer": "B"}'),
        *("<think>The answer is A</think>B", "<answer>B</answer>", "A city that large must be B.", "I think it's B"),
        *("The answer is A. No, wait: the answer is B", "A. Too small\nB. Fits\nC. No\n\nB", "I'd go with B, not C"),
        *("A is wrong, and B is correct.", "It is New York, not Oslo.", "The correct answer is:\n\n**B. New York**"),
        *("The answer is a city: New York", "B\n\nA is too small.", "The answer is B, A being too small", "答案是 B"),
    ],
)
def test_the_chosen_letter_is_found_as_models_write_it(reply):
    assert chosen_letter(reply, CHOICES) == "B"


@pytest.mark.parametrize(
    "reply",
    ["", "A good question!", "I don't know", "The answer is A or B.", "A, B, C, D", "Not B.", "Oslo or New York", "E"],
)
def test_a_reply_that_settles_on_no_choice_has_no_letter(reply):
    assert chosen_letter(reply, CHOICES) is None


def test_a_letter_in_a_choice_is_not_taken_for_the_answer():
    assert chosen_letter("It must be vitamin A.", CHOICES) == "D"


@pytest.mark.parametrize(
    ("response", "reference", "expected"),
    [
        ("3 boxes cost $1,200.00.", "2 * 600\n#### 1200", 1),
        ("It is -5", "5", 0),
        ("Pages 3-5", "5", 1),
        (r"\frac{1}{2}", ".5", 1),
        ("1,2,3", "3", 1),
        ("9007199254740993", "9007199254740992", 0),
        ("None", "4", 0),
        ("4", "four", None),
    ],
)
def test_number_compares_the_last_numbers_exactly(response, reference, expected):
    assert score("number", response, [reference]) == expected


def test_each_expected_call_needs_a_call_of_its_own_in_any_order():
    one, true, anything = (ToolCall(name="f", arguments=given) for given in ({"n": 1}, {"n": True}, None))

    assert score_tool_calls([one, true], [anything, one]) == 1
    assert score_tool_calls([one], [anything, one]) == 0
    assert score_tool_calls([true], [one]) == 0
    assert score_tool_calls([one], []) is None
