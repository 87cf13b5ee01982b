import itertools
import string
import zlib

from hypothesis import example, given, settings
from hypothesis import strategies as st

from evalstore.checks._words import codes_of, is_decisive, words_of

PIECES = [*string.punctuation, *" \n\0\xa0\u3000’…，€不退é٣7😀\U00020000", "not", "Don't", "word", "ß", "x" * 63]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PIECES) | st.text()).map("".join), min_size=1))
@example(["", "?", ""])
@example(["é" * 40_000 + " not" * 20_000, "x" * 64, "x" * 65])
def test_prompts_hashed_together_have_the_words_that_each_has_alone(prompts):
    words = list(map(words_of, prompts))

    codes, starts = codes_of([prompt.casefold() for prompt in prompts])

    assert codes.tolist() == [zlib.crc32(word.encode()) << 1 | is_decisive(word) for word in itertools.chain(*words)]
    assert starts.tolist() == list(itertools.accumulate(map(len, words[:-1]), initial=0))
