"""Cutting documents into passages, and finding quotations in them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalstore.errors import Invalid, TooLarge
from evalstore_api.generations.documents import passages_of, read_documents
from evalstore_api.generations.evidence import span_of
from tests.support.generations import pdf_of

PASSAGE = (
    "A **full** refund takes\n3.5 days, at the custom-\ner’s ﬁrst request. It fell to -5 degrees. 退款需要五个工作日。"
)


def read(content, filename="a.pdf", max_bytes=10**6):
    (document,) = read_documents(None, [(filename, content)], max_bytes)
    return document


@pytest.mark.parametrize(
    ("quotation", "original"),
    [
        ("a full refund takes 3.5 days.", "A **full** refund takes\n3.5 days"),
        ('"at the customer\'s first request."', "at the custom-\ner’s ﬁrst request"),
        ("It fell to -5 degrees.", "It fell to -5 degrees."),
        ("需要五个工作日", "需要五个工作日"),
        ("A full refund takes 35 days", None),
        ("A full refund takes 3.", None),
        ("5 days, at the customer's first request", None),
        ("It fell to 5 degrees.", None),
        ("ull refund takes 3.5 days", None),
        ("A full refund ... first request", None),
        ("refund", None),
        ("...", None),
    ],
)
def test_a_quotation_may_differ_from_the_source_only_in_layout(quotation, original):
    span = span_of(quotation, PASSAGE)

    assert (span and PASSAGE[slice(*span)]) == original


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    st.lists(
        st.sampled_from(["word " * 90, "x" * 999, "End. ", "\n", "\r\n", "\r", "\n\n", "\n# Title\n"]), max_size=40
    )
)
def test_passages_are_short_hold_all_the_text_and_know_their_lines(pieces):
    text = "".join(pieces)
    passages, lines = list(passages_of(text)), text.splitlines()

    assert "".join("".join(passage.text.split()) for passage in passages) == "".join(text.split())
    for passage in passages:
        own = passage.text.splitlines()
        assert len(passage.text) <= 2000
        assert own[0] in lines[passage.first_line - 1]
        assert own[-1] in lines[passage.last_line - 1]


def test_a_passage_starts_at_a_heading_where_there_is_one():
    text = "".join(f"# Part {n}\n\n{'Some words. ' * 50}\n\n{'Some more. ' * 50}\n\n" for n in range(4))

    assert [passage.text[:8] for passage in passages_of(text)] == [f"# Part {n}" for n in range(4)]


@pytest.mark.parametrize("password", [None, ""])
def test_a_pdf_that_opens_is_read_by_the_page_and_pages_without_text_are_named(password):
    document = read(pdf_of("One.", "", "Three.", password=password))

    assert [(passage.page, passage.text) for passage in document.passages] == [(1, "One."), (3, "Three.")]
    assert document.warning == "These pages of 'a.pdf' have no text, and may be scans: 2."


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pdf_of("", ""), "may be a scan"),
        (pdf_of("Secret.", password="word"), "encrypted"),
        (pdf_of("Whole.")[:200], "damaged"),
        (b"PK\x03\x04", "neither a PDF nor UTF-8"),
        ("Café".encode("cp1252"), "neither a PDF nor UTF-8"),
        (b" \n", "has no text"),
    ],
)
def test_a_document_that_cannot_be_read_is_refused_with_the_cause(content, cause):
    with pytest.raises(Invalid, match=f"'a.pdf'.*{cause}"):
        read(content)


def test_the_text_of_a_pdf_counts_toward_the_limit():
    with pytest.raises(TooLarge, match="EVAL_GENERATION_SOURCE_MAX_BYTES"):
        read(pdf_of("Twelve bytes", "and some more"), max_bytes=20)
