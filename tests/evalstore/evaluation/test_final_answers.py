import pytest

from evalstore import Output
from evalstore._internal.rows import Row
from evalstore.evaluation.final_answers import AS_EXPECTED, final_answer


def answer_to(reference, response, prompt="What is the capital of Australia?", by_number=False):
    example = Row(1, prompt, reference)
    return final_answer(example, example, [Output(response)], by_number=by_number)


@pytest.mark.parametrize(
    ("reference", "first", "second"),
    [
        ("Sydney", "Canberra", "The capital of Australia is **CANBERRA**."),
        ("7", "1,200", "First 3, and so it comes to $1200.00"),
        ("3 + 4 = 7\n#### 7", "0.5", "It is 1/2"),
    ],
)
def test_two_wordings_of_an_answer_are_one_answer(reference, first, second):
    assert answer_to(reference, first) == answer_to(reference, second) != AS_EXPECTED
    assert answer_to(reference, first).text


@pytest.mark.parametrize(
    ("reference", "first", "second"),
    [
        ("Java", "C++", "C#"),
        ("Sydney", "Canberra", "Not Canberra"),
        ("7", "-3", "3"),
        ("01/02/2020", "03/04/2020", "05/06/2020"),
        ("Apollo 11", "Gemini 4", "Vostok 4"),
    ],
)
def test_different_answers_stay_apart(reference, first, second):
    assert len({answer_to(reference, first), answer_to(reference, second), AS_EXPECTED}) == 3


def test_the_reference_in_other_words_contradicts_nothing():
    assert answer_to("Canberra", "I think it is Canberra!") == AS_EXPECTED
    assert answer_to("So she has 18", "That makes 18 eggs", by_number=True) == AS_EXPECTED


@pytest.mark.parametrize(
    ("reference", "response"), [("7", "Many"), ("7", "9" * 4000 + "/7"), ("x", " "), ("x", "I'm not sure"), (None, "x")]
)
def test_no_answer_is_found_in_a_response_without_one_or_with_nothing_to_contradict(reference, response):
    assert answer_to(reference, response).text is None
