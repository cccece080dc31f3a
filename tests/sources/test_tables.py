import csv
import gzip
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from placesbuild.errors import PlacesbuildError
from placesbuild.tables import find_columns, read_lines, read_rows

TABLE = 'name,place\ncafé,"Paris, France"\nold pier,Brighton\n'
ROWS = [["name", "place"], ["café", "Paris, France"], ["old pier", "Brighton"]]


@pytest.fixture
def rows(tmp_path):
    def read(content):
        (tmp_path / "table").write_bytes(content if isinstance(content, bytes) else content.encode())
        return [row.cells for row in read_rows(tmp_path / "table")]

    return read


@pytest.mark.parametrize(
    "content",
    [
        TABLE.encode("utf-8-sig"),
        TABLE.encode("utf-16"),
        TABLE.encode("cp1252"),
        gzip.compress(TABLE.encode(), mtime=0),
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r").rstrip(),
        f'# A comment, with "a quote\n\n```csv\n{TABLE},\n```\n',
        "name;place\ncafé;Paris, France\nold pier;Brighton\n",
        "sep=|\nname|place\ncafé|Paris, France\nold pier|Brighton\n",
        "name\tplace\ncafé\tParis, France\nold pier\tBrighton\n",
        ' name , place\ncafé , "Paris, France" \n"old pier" ,Brighton\u200b\n',
    ],
    ids=range(11),
)
def test_a_table_as_people_save_it(content, rows):
    assert rows(content) == ROWS


def test_a_stray_quotation_mark_swallows_no_rows(rows):
    assert rows('"old town\n"new" town\nharbour\n') == [['"old town'], ['"new" town'], ["harbour"]]
    assert rows('"Open\t1\nb\t2\nA 12"\t3\n') == [['"Open', "1"], ["b", "2"], ['A 12"', "3"]]


def test_rows_under_a_header_may_leave_out_cells(rows):
    assert rows("name,phrase\nden\nhall\npier\n") == [["name", "phrase"], ["den"], ["hall"], ["pier"]]


def test_a_character_may_straddle_the_sample(rows):
    assert rows("a" + "침실침실침실\n" * 60_000)[-1] == ["침실침실침실"]


def test_rows_know_their_first_line(tmp_path):
    (tmp_path / "table").write_text('a,b\n\n1,"two\n# lines"\n3,4\n')
    assert list(read_rows(tmp_path / "table")) == [(1, ["a", "b"]), (3, ["1", "two\n# lines"]), (5, ["3", "4"])]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"PK\x03\x04\x14\x00\x00\x00", "not a text file"),
        ("침실\n주방\n".encode("cp949"), "UTF-8"),
        ("кухня\nспальня\n".encode("cp1251"), "UTF-8"),
        (gzip.compress(TABLE.encode())[:-12], "gzip"),
        (b'a,b\n1,2\n3,"four, five\n6,7\n', "line 3, has a quotation mark"),
    ],
    ids=["workbook", "Korean", "Russian", "cut short", "quote"],
)
def test_a_file_that_cannot_be_read_surely_is_refused(content, message, rows):
    with pytest.raises(PlacesbuildError, match=message):
        rows(content)


def test_a_line_without_end_is_refused(tmp_path):
    (tmp_path / "table").write_bytes(gzip.compress(b"a" * 2**23, 1))
    with pytest.raises(PlacesbuildError, match="line of over"):
        next(read_lines(tmp_path / "table"))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(*[st.text('aé침 ,;"\n', max_size=6).map(lambda text: f"a{text}".strip())] * 3), max_size=4))
def test_whatever_csv_writes_is_read_back(tmp_path_factory, body):
    table = [["x", "y", "z"], *map(list, body)]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(table)
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_text(text.getvalue(), encoding="utf-8")
    assert [row.cells for row in read_rows(path)] == table


def test_the_best_heading_wins():
    headings = {"url": ("imageurl", "url"), "label": ("label",)}
    assert find_columns(["URL", "Image URL"], headings) == {"url": 1}
