import datetime
import decimal
import gzip
import io

import pyarrow
import pyarrow.parquet
import pytest
import xlsxwriter

from evalstore.errors import ImportInvalid, TooLarge

EXAMPLES = [["prompt", "answer"], ["a", "b"]]


def workbook(fill=None, **sheets):
    saved = io.BytesIO()
    with xlsxwriter.Workbook(saved, {"in_memory": True, "default_date_format": "yyyy-mm-dd"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        if fill:
            fill(sheet)
    return saved.getvalue()


def parquet(columns, **settings):
    saved = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns), saved, **settings)
    return saved.getvalue()


def test_cells_read_as_the_spreadsheet_shows_them(read):
    answers = [3, 0.1 + 0.2, True, "007", datetime.date(2024, 1, 2), 123456789012345, " a\r\n"]

    result = read(workbook(data=[["prompt", "answer"], *(["q", answer] for answer in answers)]))

    expected = ["3", "0.3", "true", "007", "2024-01-02", "123456789012345", " a\r\n"]
    assert [row.expected_response for row in result.rows] == expected


@pytest.mark.parametrize(("number", "shown_as"), [(1e9, "[h]:mm"), (-1e18, "[h]:mm"), (-1e18, "yyyy-mm-dd")])
def test_a_number_too_large_for_its_time_format_is_refused_by_its_row(refuse, number, shown_as):
    with xlsxwriter.Workbook(saved := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet("data")
        sheet.write_column(1, 0, ["prompt", "a", "b"])
        sheet.write(3, 1, number, book.add_format({"num_format": shown_as}))

    assert "Row 4: A number in the sheet 'data' is too large" in refuse(saved.getvalue()).message


def test_the_keys_of_a_parquet_map_are_text_or_are_refused(read, refuse):
    def with_key(key, kind):
        return parquet({"prompt": ["a"], "m": pyarrow.array([[(key, 1)]], pyarrow.map_(kind, pyarrow.int8()))})

    assert read(with_key(b"k", pyarrow.binary())).examples[0].metadata == {"m": {"k": 1}}
    assert "not text" in refuse(with_key(b"\xff", pyarrow.binary())).message
    assert "cannot be read" in refuse(with_key([1], pyarrow.list_(pyarrow.int8()))).message


def test_a_table_may_start_anywhere_below_a_title(read):
    rows = [
        [],
        [],
        [None, "Checks", None, None, "Spring"],
        [None, "Question", "Answer"],
        [],
        [None, "a", "b"],
    ]

    result = read(gzip.compress(workbook(data=rows)))

    assert (result.pairs, result.lines, result.file.unit) == ([("a", "b")], [6], "row")
    assert result.report.mapping == {"prompt": "Question", "expectedResponse": "Answer"}


def test_the_one_sheet_of_examples_is_found_and_two_are_asked_about(read, refuse):
    assert "'notes'" in read(workbook(notes=[["Read me"]], empty=[], data=EXAMPLES)).warnings
    two = workbook(train=EXAMPLES, test=[["prompt"], ["c"]])
    assert "'train', 'test'" in refuse(two).message
    assert read(two, sheet="Test").pairs == [("c", None)]
    assert "'train', 'test'" in refuse(two, sheet="dev").message


def test_formulas_give_their_results_and_errors_are_not_blanked(read):
    def fill(sheet):
        sheet.write_formula("B2", "=1+1", None, 2)
        sheet.write_formula("B3", "=NA()", None, "#N/A")

    result = read(workbook(fill, data=[*EXAMPLES, ["c"]]))

    assert result.pairs == [("a", "2"), ("c", "#N/A")]
    assert "first at row 3" in result.warnings


def test_a_formula_that_was_never_calculated_is_refused(refuse):
    assert "B2" in refuse(workbook(lambda s: s.write_formula("B2", "=1+1", None, ""), data=EXAMPLES)).message


def test_far_apart_cells_are_refused_before_the_sheet_is_loaded(refuse):
    error = refuse(workbook(lambda sheet: sheet.write("XFD1048576", "x"), data=EXAMPLES), TooLarge)

    assert "row 1,048,576" in error.message


def test_a_shared_text_counts_each_time_it_is_used(refuse):
    content = workbook(data=[["prompt"], *[["a" * 30_000]] * 100])

    assert "EVAL_IMPORT_MAX_BYTES" in refuse(content, TooLarge, limits={"import_max_bytes": 10**6}).message


def test_parquet_columns_keep_their_types_and_nesting(read):
    columns = {
        "id": [2**62],
        "messages": [[{"role": "user", "content": "Why?"}]],
        "answer": [["So.", "Thus."]],
        "score": pyarrow.array([0.1], pyarrow.float32()),
        "price": [decimal.Decimal("1.10")],
        "at": pyarrow.array([1], pyarrow.timestamp("ns")),
        "time": pyarrow.array([1], pyarrow.time64("ns")),
        "topic": pyarrow.array(["x"]).dictionary_encode(),
        "counts": pyarrow.array([[("a", 1)]], pyarrow.map_(pyarrow.string(), pyarrow.int8())),
        "missing": [float("nan")],
    }

    result = read(gzip.compress(parquet(columns)))

    [example] = result.examples
    assert (example.key, example.prompt, example.accepted_responses) == (str(2**62), "Why?", ["Thus."])
    assert example.metadata == {
        "score": 0.1,
        "price": "1.10",
        "at": "1970-01-01T00:00:00.000000001",
        "time": "00:00:00.000000001",
        "topic": "x",
        "counts": {"a": 1},
    }
    assert "NaN" in result.warnings


def test_parquet_bytes_that_are_not_text_are_refused(refuse):
    assert "'image'" in refuse(parquet({"prompt": ["a"], "image": [b"\xff\xd8"]})).message


@pytest.mark.parametrize(
    "settings",
    [{}, {"use_dictionary": False}, {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}],
)
def test_parquet_counts_at_its_unpacked_size(refuse, settings):
    content = parquet({"prompt": ["a" * 100_000] * 100}, compression="zstd", **settings)

    assert "EVAL_IMPORT_MAX_BYTES" in refuse(content, TooLarge, limits={"import_max_bytes": 10**6}).message


def test_a_damaged_parquet_footer_never_ends_the_process(read):
    content = parquet({"prompt": ["a"]}, store_schema=False)
    refused = 0

    for position in range(len(content) - 200, len(content)):
        try:
            read(content[:position] + b"\0" + content[position + 1 :])
        except (ImportInvalid, TooLarge):
            refused += 1

    assert refused > 50


def test_a_stated_format_must_be_the_files(refuse):
    assert "xlsx" in refuse(workbook(data=EXAMPLES), format="csv").message
    assert "parquet" in refuse("prompt\na\n", format="parquet").message


def test_a_cell_merged_over_several_rows_belongs_to_each(read):
    def fill(sheet):
        sheet.write_row("C2", ["prompt", "answer"])
        sheet.write_column("C3", "abc")
        sheet.merge_range("D3:D4", "same")

    assert read(workbook(fill, data=[])).pairs == [("a", "same"), ("b", "same"), ("c", None)]
