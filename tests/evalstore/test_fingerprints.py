import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalstore._internal.text import coarse_fingerprint, fingerprint


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("How do I reset my password?", "  how do I reset my PASSWORD"),
        ("Reset my password.", "Please, just reset my password!"),
        ("What's the e-mail address?", "Whats the email address"),
        ("Hi, what is 5 – 3 please?", "What is 5-3"),
        ("What is 2+2?", "What is 2 + 2"),
        ("Où est l’école ?", "ou\u0300 est l'e\u0301cole"),
        ("退货需要多久？", "退货 需要多久。"),
        ("Order 5.", "order ５"),
    ],
)
def test_trivial_variants_are_one_prompt(first, second):
    assert fingerprint(first) == fingerprint(second)
    assert coarse_fingerprint(first.casefold()) == coarse_fingerprint(second.casefold())


PIECES = [
    *["The", "a", "please", "um", "Hi", "hey", "kindly", "fig", "Éé", "12", "5", "５", "ｆ", "退", "e\u0301"],
    *" \n\xa0\u3000.,:!?-–·*'\"“’。，\ue02e",
]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8))
def test_prompts_with_one_fingerprint_have_one_coarse_fingerprint(pieces):
    """Among all the prompts that differ from one by a piece."""
    coarse = {}
    for place, piece in itertools.product(range(len(pieces) + 1), ["", *PIECES]):
        prompt = "".join([*pieces[:place], piece, *pieces[place + 1 :]])
        made = coarse_fingerprint(prompt.casefold())
        assert coarse.setdefault(fingerprint(prompt), made) == made


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("What is 2 + 2?", "What is 2 + 3?"),
        ("What is 2 + 2?", "What is 2 - 2?"),
        ("What is 2 * 2?", "What is 2 / 2?"),
        ("Round 1.5", "Round 15"),
        ("Round .5", "Round 5"),
        ("Sort 1, 23", "Sort 12, 3"),
        ("Square -4", "Square 4"),
        ("(1 + 2) * 3", "1 + (2 * 3)"),
        ("Is x != y?", "Is x = y?"),
        ("Compute 5!", "Compute 5"),
        ("Simplify x-y", "Simplify xy"),
        ("Simplify x²", "Simplify x2"),
        ("Explain C++", "Explain C#"),
        ("Is it allowed?", "Is it not allowed?"),
        ("काम", "कम"),
        ("What is 5 – 3?", "What is 5, 3?"),
        ("Compute 2·3", "Compute 2 3"),
        ('Translate "please" to French', 'Translate "just" to French'),
        ("Translate hello to French", "Translate hi to French"),
        ("What is vitamin A?", "What is vitamin?"),
        ("Hello", "Thanks"),
        ("???", "!!!"),
    ],
)
def test_a_number_an_operator_or_a_word_makes_another_prompt(first, second):
    assert fingerprint(first) != fingerprint(second)
