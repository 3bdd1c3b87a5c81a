"""No row is dropped, invented or changed without a message, and no valid file is called damaged."""

import zlib

import numpy as np
import pytest
from copying import copy_fixture  # noqa: F401
from data_files import npy_bytes, tfrecord_bytes

TEXT = "ids:i32:6 --wordpiece 0,1,1,text"
MATRIX = "1.5,2,3\n-4.5,5,6\n"


@pytest.fixture(autouse=True)
def _vocabulary(tmp_path):
    (tmp_path / "vocab.txt").write_text('[PAD]\n[UNK]\n[CLS]\n[SEP]\na\ntext\n"\n')


@pytest.mark.parametrize(
    ("content", "note"),
    [
        (MATRIX.replace("-", "\u2212"), ""),
        (MATRIX + ",,\n", ""),
        (MATRIX.replace("\n", "\n, ,\n", 1), "1 blank line between rows ignored, from line 2 on"),
        (f"# run 7, 2 rows\n{MATRIX}#end\n", "2 comment lines ignored, from line 1 on"),
    ],
)
def test_a_matrix_without_a_header(copy, content, note):
    copied = copy("x:f32:3", {"x=x.csv": content})
    assert copied.lists() == {"x": [[1.5, 2, 3], [-4.5, 5, 6]]}
    assert copied.notes == (note and f"note: x.csv: {note}\n")


def test_what_only_looks_like_a_comment(copy):
    assert "line 2, row 2" in copy.refusal("y:f32", {"y=y.txt": "1\n#N/A\n2\n"})
    assert copy("y:i32", {"y=y.txt": "#b\n#a\nc\n"}).lists() == {"y": [1, 0, 2]}
    assert len(copy(TEXT, {"ids=lines.txt": "1 a\n# a\n,\n"})["ids"]) == 3


def test_the_header_that_pandas_numbers(copy):
    inputs, files = "x:f32:3 y:i32", {"x=x.csv": "0,1,2\n" + MATRIX, "y=y.csv": "0\n1\n1\n"}
    assert "warning: line 1 of x.csv is read as a row, but it counts up from 0" in copy(inputs, files).notes
    skipped = copy(inputs, files, "--skip-lines", 1)
    assert (skipped["y"].tolist(), skipped.notes) == ([1, 1], "")
    assert "add --skip-lines 1" in copy.refusal(inputs, {**files, "y=y.csv": npy_bytes(np.ones(2))})
    assert "add --skip-lines 1" in copy.refusal("y:i32", {"y=y.csv": "0\ncat\n"})
    assert "counts up from 0" in copy("x:f32:3", files["x=x.csv"], "--columns", "x1..x3").notes
    assert copy(inputs, {**files, "x=x.csv": "0,1,3\n" + MATRIX}).notes == ""


def test_a_header_that_passes_for_a_row(copy):
    rows = "a,good\na,bad\n" * 10
    flags = ("--columns", "text,y")
    assert 'only row 1 of data has the label "mood"' in copy(f"{TEXT} y:i32", "review,mood\n" + rows, *flags).notes
    assert "warning" not in copy(f"{TEXT} y:i32", rows, *flags).notes
    assert "line 3 repeats the header, and counts as a row" in copy(TEXT, "text,n\na,1\n" * 2).notes


def test_a_sentence_is_not_a_header(copy):
    for lines in ("a text\na\na a a\n", "a\na text\na a\n"):
        assert len(copy(TEXT, {"ids=lines.txt": lines})["ids"]) == 3


def test_subtotals(copy):
    table = "name,x\na,1\nb,2\nTotal,3\nc,4\nTotal,4\n"
    assert "line 6 and 1 more look like rows of totals" in copy("x:f32", table).notes


def test_quotation_marks_that_may_be_text(copy):
    speech = 'x\ttext\tother\n1\t"Stay."\tfine\n'
    assert 'line 2: the quotation marks around "Stay." are dropped' in copy("x:i32", speech, "--id", "text").notes
    speech += '2\t"We leave\the wrote."\n'
    assert "enclose nothing, add --quotes none" in copy.refusal("x:i32", speech)
    assert copy("x:i32", speech, "--id", "text", "--quotes", "none")["text"].tolist() == ['"Stay."', '"We leave']
    assert "join several lines into one row" in copy(TEXT, {"ids=lines.txt": '"a\na"\n'}).notes
    for written in ('"x"\t"text"\n1\t"a"\n', 'x\ttext\n1\t"a ""a"""\n', 'x,text\n1,"a"\n', 'text\n"a, a"\n'):
        assert copy(TEXT, written).notes == ""


def test_spaces_around_ids(copy):
    copied = copy("x:i32", 'x,name\n1," a "\n2, b\n3,c \n', "--id", "name")
    assert copied["name"].tolist() == [" a ", "b", "c"]
    assert "the spaces around 2 ids are dropped, first in row 2 of data" in copied.notes


def test_text_is_not_taken_for_a_second_header(copy):
    assert copy.refusal(TEXT, b"text\ncaf\xe9\n1 a\n").endswith("--encoding windows-1252\n")
    assert "header" not in copy.refusal("y:i32", "y\nemu\ncat\n", "--labels", "y=cat,dog")


@pytest.mark.parametrize(
    "content",
    [
        '{"x":{"0":0.5,"1":1.5},"y":{"0":1,"1":0}}',
        '{"x": [0.5, 1.5], "y": [1, 0]}\n',
        '{"0":{"x":0.5,"y":1},"1":{"x":1.5,"y":0}}',
        '{"columns":["x","y"],"index":[0,1],"data":[[0.5,1],[1.5,0]]}',
        '{"version": 1, "data":[{"x":0.5,"y":1}]}',
        "[[0.5,1],[1.5,0]]",
    ],
    ids=["columns", "lists", "index", "split", "wrapped", "values"],
)
def test_json_that_is_not_by_rows(copy, content):
    assert 'to_json(orient="records")' in copy.refusal("x:f32 y:i32", {"table.json": content})


def test_zlib(copy):
    labels = np.random.default_rng(0).integers(0, 10**9, 500).tolist()
    for some in (labels[:1], labels):
        packed = zlib.compress(tfrecord_bytes(y=some))
        assert copy("y:i32", {"a.tfrecord": packed * 2}).lists() == {"y": some * 2}
    assert "cut short" in copy.refusal("y:i32", packed[:-9])
    assert copy("y:i32", "x^2,y\n4,2\n").lists() == {"y": [2]}


def test_text_under_another_formats_name(copy):
    assert copy("y:i32", {"y=train.idx": "3\n1\n"}).lists() == {"y": [3, 1]}
    assert "it holds text, whatever its name says" in copy.refusal("y:i32", {"a.npy": "<html>\n"})
