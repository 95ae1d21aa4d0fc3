import csv
import io
import math
import zipfile
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relayloop.common import table_reader, workbooks
from relayloop.common.errors import InputError
from relayloop.common.input_files import parse_json
from relayloop.common.table_numbers import parse_numbers
from relayloop.common.table_reader import parse_table, read_table

CELLS = st.text("ab1 ,;|\t\n\"'#%é\u2028", max_size=6).map(str.strip)


def is_header(cells):
    return "a" in cells and "b" in cells


def get_rows(table):
    return dict(zip(table.cells.index, table.cells.to_numpy().tolist(), strict=True))


def write_workbook(**rows_by_sheet):
    workbook = openpyxl.Workbook()
    for name, rows in rows_by_sheet.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save("table.xlsx")
    return Path("table.xlsx")


@given(
    st.lists(st.tuples(CELLS, CELLS, CELLS.filter(bool)), max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_text_written_by_the_csv_module_is_read_back(rows, separator, quoting):
    rows = [[first, second, third, "end"] for first, second, third in rows]
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows([["A", "B", "C", "D"], *rows])
    table = parse_table(file.getvalue(), is_header, text_columns=["a"])
    assert get_rows(table) == dict(enumerate(rows, 2))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeffOn a and b\r\n\r\n A ; B \r\n;\r\n1;2;\r\n", {5: ["1", "2"]}),
        ("# a b\na  b\n1\t 2\n% end\n", {3: ["1", "2"]}),
        ("a,b\n# 1,2\n#3,4\n#note\n5\n", {3: ["#3", "4"], 5: ["5", ""]}),
        ("a,b\n# 1,x\n# 2,y\n", {2: ["# 1", "x"], 3: ["# 2", "y"]}),
        ("Title\nAva Li,Ben\nBen,NA\n", {2: ["Ava Li", "Ben"], 3: ["Ben", "NA"]}),
        ("% sym\n1 2 0,5\n2 3 1,5\n", {2: ["1", "2", "0,5"], 3: ["2", "3", "1,5"]}),
        ("1 2 {'w': 1, 'x': 2}\n", {1: ["1", "2", "{'w': 1, 'x': 2}"]}),
        ("x y\ny\tz\n", {1: ["x", "y"], 2: ["y", "z"]}),
        ("a,b\n", {}),
        ("", {}),
    ],
)
def test_cells_keep_their_row_numbers_in_any_layout(text, expected):
    Path("table.txt").write_bytes(text.encode())
    assert get_rows(read_table(Path("table.txt"), is_header)) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,b\n1,"x\n2,"y"\n', "line 2: a cell starts with a quotation mark"),
        ("Title\na,b\n1,2,3\n", "row 3: more cells than columns"),
        ("Title\na,b\n" + "1,2\n" * 1500 + "1,2,3,4,5,6,7\n", "row 1503: more cells"),
        ("a,b,A\n", "'a' is given twice"),
        ("a\0,\0b\0", "UTF-16"),
        ("a,b" + ",x" * 30_000 + "\n1" * 1000, "limit of 20,000,000 cells"),
    ],
    ids=["open-quote", "extra-cell", "late-extra-cell", "duplicate", "nul", "too-large"],
)
def test_malformed_text_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_table(text, is_header)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n1.000;0,3", [1000, 0.3]),
        ("a;b\n1.000;0.3", [1, 0.3]),
        ('a,b\n"1,250",0.3', [1250, 0.3]),
        ("a,b\n1.250,3", [1.25, 3]),
        ("a;b\n1.234,5;70,5 %", [1234.5, 0.705]),
        ("a;b\n1\u202f000;\u22121,5E-3", [1000, -0.0015]),
        ("a;b\n0.125;NA", [0.125, math.nan]),
    ],
)
def test_numbers_follow_the_decimal_mark_of_the_file(text, expected):
    numbers = parse_numbers(parse_table(text, is_header), ["a", "b"])
    assert list(numbers.loc[2]) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n3;1.250", "row 2: `b`: '1.250' is ambiguous"),
        ("a,b\n3,1.000", "row 2: `b`: '1.000' is ambiguous"),
        ("a;b\n0,5;0.5\n1.250;1", "row 3: `a`: '1.250' is ambiguous"),
        ("a,b\n1,inf", "row 2: `b`: expected a number, got 'inf'"),
        ("a,b\n1,1e999", "expected a number"),
    ],
)
def test_ambiguous_and_invalid_numbers_are_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_numbers(parse_table(text, is_header), ["a", "b"])


def test_workbook_table_is_found_by_its_header():
    rows = [["Title"], [], [None, "A", "B"], [None, 1.234, "0,5"], [None, 7]]
    table = read_table(write_workbook(notes=[["Read me"]], data=rows), is_header)
    assert get_rows(table) == {4: ["1.234", "0,5"], 5: ["7", ""]}
    assert list(parse_numbers(table, ["a", "b"]).loc[4]) == [1.234, 0.5]


@pytest.mark.parametrize(
    ("sheets", "message"),
    [
        ({"old": [["a", "b"]], "new": [["a", "b"]]}, r"\['old', 'new'\] each hold a table"),
        ({"data": [["a", "b"], [1, "=A2"]]}, "cell B2 has a formula and no result"),
        ({}, "is empty"),
    ],
)
def test_unclear_workbook_is_rejected(sheets, message):
    with pytest.raises(InputError, match=message):
        read_table(write_workbook(**sheets), is_header)


def test_workbook_limits_apply_after_decompression(monkeypatch):
    path = write_workbook(data=[["a", "b"], *[[]] * 100, {"Z": 1}])
    monkeypatch.setattr(table_reader, "MAX_CELLS", 1000)
    with pytest.raises(InputError, match="row 102: the workbook has too many cells"):
        read_table(path, is_header)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", bytes(3 * 2**20))
    monkeypatch.setattr(workbooks, "MAX_UNCOMPRESSED_BYTES", 2**20)
    with pytest.raises(InputError, match="expands to 3 MiB"):
        read_table(path, is_header)


@pytest.mark.parametrize(
    ("name", "message"), [("table.xlsx", "not a valid .xlsx"), ("table.ods", ".ods format")]
)
def test_other_formats_are_named(name, message):
    Path(name).write_text("a,b")
    with pytest.raises(InputError, match=message):
        read_table(Path(name), is_header)


def test_only_unpaired_surrogates_are_replaced_in_json():
    text = r'["\ud83d", "\ud83d\uDE00", "\\ud83d", "\\\ude00"]'
    assert parse_json(text) == ["\ufffd", "\U0001f600", r"\ud83d", "\\\ufffd"]
