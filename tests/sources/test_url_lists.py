import gzip
import json
import subprocess
import sys
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest

from placesbuild.collect.url_lists import read_urls
from placesbuild.errors import PlacesbuildError
from placesbuild.files import write_csv
from placesbuild.provenance import Credit, Hit

URLS = ["http://a.example/w_1,h_2/1.jpg", "https://bücher.example/my café.jpg", "http://a.example/i?crop=1,2;x|y"]
A, B = "http://a.example/1.jpg", "http://a.example/2"


@pytest.fixture
def read(tmp_path):
    def read(name, content, category=None):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return [(hit.url, label) for hit, label in read_urls(tmp_path / name, category)]

    return read


@pytest.mark.parametrize("name", ["beach.txt", "beach.csv", "beach.tsv"])
@pytest.mark.parametrize("header", ["", "URL\n"])
@pytest.mark.parametrize("urls", [URLS, URLS[:1], URLS[2:]], ids=["mixed", "path", "query"])
def test_plain_urls_stay_whole(name, header, urls, read):
    assert read(name, header + "\r\n".join(urls)) == [(url, "beach") for url in urls]


@pytest.mark.parametrize(
    "text",
    [
        f"{A},kitchen\n{B},living room\n",
        f"kitchen\t{A}\nliving room\t{B}\n",
        f"My list\n\nLabel;Image URL;url\nkitchen;{A};http://page\nliving room;{B};http://page\n",
        f"url,class\n{A},kitchen\nurl,class\n{B},living room\n",
        f"picture,category\n{A},kitchen\n{B},living room\n",
        f"url,label,category\n{A},0,kitchen\n{B},1,living room\n",
    ],
    ids=range(6),
)
def test_a_table_gives_categories(text, read):
    assert read("list.csv", text, "unused") == [(A, "kitchen"), (B, "living room")]


def test_a_url_with_unquoted_commas_is_put_together(read):
    rows = [(URLS[0], "kitchen"), (f"{B}?crop=1,2&tags=a,b&w=3", "den"), (A, "den")]
    assert read("list.csv", "url,category\n" + "\n".join(map(",".join, rows))) == rows


def test_rows_without_a_category_and_with_unusable_urls_are_passed_on(read):
    text = f"url,category\n{A},\nfile:///x,den\n,den\n"
    assert read("list.csv", text, "beach") == [(A, "beach"), ("file:///x", "den"), ("", "den")]
    assert read("sea.txt.gz", gzip.compress(f"no url\n{A}\n".encode())) == [("no url", "sea"), (A, "sea")]


def test_captions_do_not_become_categories(read):
    text = "".join(f"Caption {number}\t{A}\n" for number in range(30))
    with pytest.raises(PlacesbuildError, match="add a header"):
        read("list.tsv", text)
    assert set(read("list.tsv", text, "beach")) == {(A, "beach")}


@pytest.mark.parametrize("format", ["csv", "jsonl", "parquet"])
def test_a_list_with_every_column_reads_the_same_in_each_format(format, tmp_path):
    deed = "https://creativecommons.org/licenses/by/4.0/"
    header = ["url", "category", "split", "checksum", "license", "license_url", "author", "title", "page"]
    rows = [
        [URLS[0], "-1", "train", "AB" * 32, "CC BY 4.0", deed, "@me", '=1+1, "two"\nlines', "http://a.example/"],
        [URLS[1], None, "val", None, deed, None, None, "'Tis", None],
    ]
    path, records = tmp_path / f"beach.{format}", [dict(zip(header, row, strict=True)) for row in rows]
    if format == "csv":
        write_csv(path, header, rows)
    elif format == "jsonl":
        path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    else:
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    assert list(read_urls(path, None)) == [
        (Hit(URLS[0], Credit("http://a.example/", '=1+1, "two" lines', "@me", "CC-BY-4.0", deed), "ab" * 32), "-1"),
        (Hit(URLS[1], Credit(title="'Tis", license="CC-BY-4.0", license_url=deed)), "beach"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "lists no URLs"),
        ("url,category\n", "lists no URLs"),
        ("file,label\n1.jpg,den\n", "no column named url"),
        ('{"file": "1.jpg"}\n', "no column named url"),
        (f'{{"url": "{A}"}}\n{{"url": \n', "line 2, is not a JSON object"),
        (f'[{{"url": "{A}"}}]', "JSON Lines has one on each line"),
        (f'{{"url": "{A}", "label": ["a", "b"]}}', "several values"),
        (f"url,checksum\n{A},{'0' * 32}\n", "not a SHA-256"),
        (f"url,title,category\n{A},Sun, sea,beach\n", "line 2, has more cells"),
        (f"url,category\n{B}?id=1,Paris, France\n", "line 2, has more cells"),
        (f"{A}\t{B}\n", "add a header"),
        (b"PAR1 cut short", "damaged Parquet"),
    ],
    ids=range(12),
)
def test_a_bad_list_gets_a_message_that_names_the_cause(content, message, read):
    with pytest.raises(PlacesbuildError, match=message):
        read("list", content)


def test_a_list_is_streamed(tmp_path):
    (tmp_path / "list.txt").write_text(f"{A}?{'x' * 2000}\n" * 10_000)
    tracemalloc.start()
    count = sum(1 for _ in read_urls(tmp_path / "list.txt", None))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 10_000
    assert peak < (tmp_path / "list.txt").stat().st_size / 4


def test_plain_text_imports_nothing_heavy(tmp_path):
    (tmp_path / "list.txt").write_text(A)
    code = "import sys, placesbuild.collect.url_lists as u; list(u.read_urls(sys.argv[1])); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path / "list.txt"], text=True).split()
    assert not {"pyarrow", "numpy", "charset_normalizer", "pycurl"} & set(modules)
