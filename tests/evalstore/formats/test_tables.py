import gzip

import pytest

from evalstore.errors import ImportInvalid
from evalstore.formats import ExampleFile

CLEAN = 'id,prompt,expected_response,topic\nk1,"Où, svp ?",007,a\nk2,"two\nlines",NA,b\n'


@pytest.mark.parametrize(
    "saved",
    [
        'id;prompt;expected_response;topic\nk1;Où, svp ?;007;a\nk2;"two\nlines";NA;b',
        'id\tprompt\texpected_response\ttopic\rk1\tOù, svp ?\t007\ta\rk2\t"two\nlines"\tNA\tb\r',
        'id|prompt|expected_response|topic\r\nk1|Où, svp ?|007|a\nk2|"two\nlines"|NA|b\r\n',
        'sep=;\nid;prompt;expected_response;topic\nk1;Où, svp ?;007;a\nk2;"two\nlines";NA;b\n',
        'id,prompt,expected_response,topic,\nk1,"Où, svp ?",007,a,\nk2,"two\nlines",NA,b\n,,,,\n',
        'id,prompt,expected_response,topic\nk1,"Où, svp ?",007,a,\n  \n\nk2,"two\nlines",NA,b,\n',
        'id, prompt, expected_response, topic\nk1, "Où, svp ?", 007, a\nk2, "two\nlines", NA, b\n',
        'topic,EXPECTED RESPONSE , Prompt,Id\na,007,"Où, svp ?",k1\nb,NA,"two\nlines",k2\n',
        'Questions\n\nid;prompt;expected_response;topic\nk1;Où, svp ?;007;a\nk2;"two\nlines";NA;b',
        f"Task,Support checks\nExported: today,by hand\n{CLEAN}",
        f",Input,Output,\n{CLEAN}",
        f"Note: for spring\n{CLEAN}",
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode("utf-16")),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(read, saved):
    assert read(saved).rows == read(CLEAN).rows


def test_rows_are_numbered_by_the_line_they_start_on(read):
    result = read('sep=,\nTitle\nprompt,answer\n"a\nb",1\n\n,\nc,2\n')

    assert (result.lines, result.file.unit, result.report.skipped) == ([4, 8], "line", 2)
    assert "header is at line 3" in result.warnings


def test_spaces_after_separators_are_text_unless_the_header_has_them_too(read):
    assert read("prompt,answer\n a , b \n").pairs == [(" a ", " b ")]


def test_a_cell_may_hold_megabytes(read):
    cell = 'say "é",\n' * 400_000

    assert read('prompt,answer\n"' + cell.replace('"', '""') + '",b\n').pairs == [(cell, "b")]


def test_a_single_column_keeps_its_commas(read):
    assert read('Prompt\nHello, you\n"a,\nb"\n').pairs == [("Hello, you", None), ("a,\nb", None)]


def test_tsv_written_without_quoting_keeps_its_quotation_marks(read):
    result = read('prompt\tanswer\n"Hi," she said\t"yes"\n')

    assert (result.pairs, result.report.format) == ([('"Hi," she said', '"yes"')], "tsv")


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("prompt,answer\na\nb,1\nc,1,2\n", [2, 4]),
        ("prompt,answer\na,1\nHello, you,\n", [3]),
        ("prompt,answer\nHello, you,\na,1\n", [2]),
        ("prompt,answer,\na,1,\nHello, you,2\n", [3]),
        ('prompt,answer\n"a" b,1\nc,2\n"d,3\ne,4\n', [2, 4]),
        ('prompt\tanswer\n"open\t1\n"closed"\t2\n', [2]),
        ("prompt,answer\na,b\0\n", [2]),
        ("sequence_number,prompt\n1.5,a\nx,b\n9999999999999999,c\n", [2, 3, 4]),
        ('prompt,metadata,tags\na,{oops,\nb,,"[1,"\n', [2, 3]),
        ("id,prompt\nk,a\nj,b\nk,c\n", [4]),
    ],
)
def test_every_faulty_row_is_named_by_its_line(refuse, text, lines):
    assert [problem.line for problem in refuse(text).problems] == lines


def test_reading_stops_at_twenty_problems_and_yields_nothing_after_the_first(tmp_path):

    path = tmp_path / "a.csv"
    path.write_text("prompt,answer\nfirst,1\n" + ",orphan\nfine,2\n" * 50)
    prompts = []

    with pytest.raises(ImportInvalid) as refusal:
        prompts.extend(row.prompt for _, row in ExampleFile(path))

    assert prompts == ["first"]
    assert [(p.line, p.field) for p in refusal.value.problems] == [(n, "prompt") for n in range(3, 43, 2)]
    assert "Line 5" in refusal.value.message


def test_data_is_never_dropped_as_a_title_because_a_cell_looks_like_a_name(read, refuse):
    assert "header=false" in refuse("Why?\t1\nWhat is this?\tquestion\nHow?\t2\n").message
    assert read("prompt,notes\nquestion,answer\n").pairs == [("question", None)]


def test_without_a_header_columns_go_by_number(read):
    result = read("k;Why, then?;So;x\n", header=False, prompt_field="2", expected_field="3", key_field="1")

    assert (result.pairs, result.rows[0].key) == ([("Why, then?", "So")], "k")
    assert result.examples[0].metadata == {"4": "x"}


def test_two_columns_of_one_name_are_refused(refuse):
    assert "'note'" in refuse("prompt,note,note\na,b,c\n").message


def test_a_repeated_header_is_warned_of(read):
    assert "repeats the header" in read("prompt,answer\na,1\nprompt,answer\nb,2\n").warnings


@pytest.mark.parametrize("text", ["", " \n", "prompt,answer\n", "sequence_number,prompt\n1,\n2,\n"])
def test_a_table_with_no_examples_yields_nothing(read, text):
    assert read(text).rows == []


def test_a_bad_byte_is_placed_on_its_line_however_far_in(refuse):
    error = refuse(b"prompt\r" + "a \ufffd\r".encode() * 100_000 + b"caf\xe9\r")

    assert (error.problems[0].line, "charset=windows-1252" in error.message) == (100_002, True)


def test_charset_names_the_encoding_and_a_byte_order_mark_outranks_it(read, refuse):
    assert read("prompt\n質問\n".encode("shift_jis"), charset="shift_jis").pairs == [("質問", None)]
    assert read("prompt\né\n".encode("utf-8-sig"), charset="latin-1").pairs == [("é", None)]
    assert "charset=utf-16le" in refuse("prompt\na\n".encode("utf-16-le")).message
    assert "'klingon' is unknown" in refuse("prompt\na\n", charset="klingon").message


def test_apostrophes_come_off_only_under_an_exports_header(read):
    export = "sequence_number,prompt,expected_response\n1,'=1+1,''@a\n2,'tis,'-5\n"

    assert read(export).pairs == [("=1+1", "'@a"), ("'tis", "'-5")]
    assert "(2 in all" in read(export).warnings
    assert read(export, escape=False).pairs[0] == ("'=1+1", "''@a")
    assert read("prompt,answer\n'=1+1,a\n").pairs == [("'=1+1", "a")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "Excel"),
        (gzip.compress(CLEAN.encode())[:-9], "cut short"),
        (b"PK\x03\x04 no more", "damaged"),
        (b"PAR1\x15 no more", "damaged"),
    ],
)
def test_a_file_that_cannot_be_opened_is_refused_with_the_cause(refuse, content, cause):
    assert cause in refuse(content).message


def test_apostrophes_come_off_an_export_of_chosen_fields(read, refuse):
    assert read("prompt,sequence_number\n'=1+1,1\n").pairs == [("=1+1", None)]
    assert "escape=true" in refuse("key,prompt\nk,'=1+1\n").message
    assert read("key,prompt\nk,'=1+1\n", escape=False).pairs == [("'=1+1", None)]
    assert read("key,prompt\nk,'=1+1\n", escape=True).pairs == [("=1+1", None)]
    assert read("id,question\nk,'=1+1\n", escape=True).pairs == [("'=1+1", None)]


def test_a_second_files_header_is_pointed_out_despite_its_byte_order_mark(read):
    assert "repeats the header" in read("\ufeffprompt,answer\na,b\n" * 2).warnings


@pytest.mark.parametrize(
    ("content", "cause"),
    [("version https://git-lfs.github.com/spec/v1\nsize 9\n", "git lfs pull"), ("<!DOCTYPE html>\n<html>", "web page")],
)
def test_a_download_that_went_wrong_is_named(refuse, content, cause):
    assert cause in refuse(content).message


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"\x89PNG\r\n\x1a\n\0\0", "an image"), (b"RIFF" + bytes(range(256)) * 4 + b"\0\0\1\0" * 99, "is not text")],
)
def test_a_file_that_is_no_text_is_not_told_to_set_its_encoding(refuse, content, cause):
    message = refuse(content).message
    assert (cause in message, "charset" in message) == (True, False)
