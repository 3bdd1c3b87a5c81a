"""Rows with run-time sizes, from each kind of source to each kind of prediction file."""

import csv
import io
import json
import os
import resource

import numpy as np
import pytest
from copying import copy_fixture  # noqa: F401
from data_files import jsonl_bytes, npy_bytes, npz_bytes, tfrecord_bytes
from image_files import encoded, picture, voc_object, voc_xml, write_files
from PIL import Image


def column(copy, inputs, files, *flags, name="x"):
    lines = copy.text("copy.jsonl", inputs, files, *flags).splitlines()
    return [json.loads(line)[name] for line in lines]


def json_lines(rows):
    return "".join(json.dumps({"x": row}) + "\n" for row in rows)


ROWS = [[1, 2, 3], [], [4], [5, 6, 7, 8, 9]]


@pytest.mark.parametrize("kind", ["i32", "f32", "u8"])
@pytest.mark.parametrize(
    "content",
    [
        json_lines(ROWS),
        'n,x\n1,"[1, 2, 3]"\n2,\n3,4\n4,5 6 7 8 9\n',
        "x0,x1,x2,x3,x4,n\n1,2,3,,,1\n,,,,,2\n4,,,,,3\n5,6,7,8,9,4\n",
        tfrecord_bytes(x=[np.array(row, int) for row in ROWS]),
    ],
    ids=["json", "cells", "run", "tfrecord"],
)
def test_each_row_keeps_its_length_up_to_the_bound(copy, kind, content):
    assert column(copy, f"x:{kind}:~4", content) == [row[:4] for row in ROWS]
    done = copy(f"x:{kind}:~4", content)
    assert f"x: 1 of 4 rows were cut to fit {kind}[batch, 4], first row 4 of data" in done.notes
    done = copy(f"x:{kind}:~100", content)
    assert done.notes == ""
    assert done["x"].tolist() == [row + [0] * (5 - len(row)) for row in ROWS]


@pytest.mark.parametrize(
    ("shape", "given", "expected"),
    [
        ("~2,2", [[[1, 2]], [], [[1, 2], [3, 4], [5, 6]], [7, 8]], [[[1, 2]], [], [[1, 2], [3, 4]], [[7, 8]]]),
        ("2,~2", [[[1], [2]], [[1, 2, 3], [4]], [1, 2, 3, 4, 5, 6]], [[[1], [2]], [[1, 2], [4, 0]], [[1, 2], [4, 5]]]),
        ("~2,~3", [[[1], [2, 3]], [[1], [2], [3, 4]], [[], []], []], [[[1, 0], [2, 3]], [[1], [2]], [[], []], []]),
        ("~3,~3,2", [[[], [[1, 2]]]], [[[[0, 0]], [[1, 2]]]]),
        ("~1", [[1, 2], 3, []], [[1], [3], []]),
        ("~9", [[[1], [2]], [[3, 4]]], [[1, 2], [3, 4]]),
        ("~9,1", [[1, 2], [[3]]], [[[1], [2]], [[3]]]),
    ],
)
def test_nested_lists(copy, shape, given, expected):
    assert column(copy, f"x:f32:{shape}", json_lines(given)) == expected


@pytest.mark.parametrize(
    ("shape", "row", "cause"),
    [
        ("~4,2", [[1, 2], [3]], "a list has 1 values"),
        ("~4,2", [1, 2, 3], "needs a multiple of 2"),
        ("~4,~4", [1, 2, 3, 4], "no nesting to show its sizes"),
        ("~9", [[1, 2], [3, 4]], "nested 2 deep"),
        ("~9", None, "the value is missing"),
    ],
)
def test_lists_that_cannot_be_a_row(copy, shape, row, cause):
    message = copy.refusal(f"x:f32:{shape}", json_lines([[], row]))
    assert "row 2" in message
    assert cause in message


def test_a_gap_in_a_run_of_columns_is_refused(copy):
    assert 'column "x1": the value is missing' in copy.refusal("x:f32:~9", "x0,x1,x2\n1,,3\n")


def test_one_comma_between_digits(copy):
    assert column(copy, "x:f32:~9", 'n,x\n1,"1,5"\n2,"1,2,3"\n') == [[1, 5], [1, 2, 3]]
    assert column(copy, "x:f32:~9", "n;x\n1;0,5 2,5\n2;1,5\n") == [[0.5, 2.5], [1.5]]
    doubtful = "n;x\n1;1,5\n2;0,5 2,5\n"
    assert "row 1 of data has a list like 1,5" in copy.refusal("x:f32:~9", doubtful)
    assert column(copy, "x:f32:~9", doubtful, "--decimal", ",") == [[1.5], [0.5, 2.5]]


@pytest.mark.parametrize("rows", [3, 4000])  # copied, and read where they lie
def test_arrays_give_their_axes(copy, rows):
    generator = np.random.default_rng(0)
    short, long = generator.integers(0, 99, (rows, 2, 3)), np.asfortranarray(generator.integers(0, 99, (2, 2, 7)))
    files = {"a.npz": npz_bytes(x=short), "x=b.npy": npy_bytes(long), "c": json_lines([[[1], [2]]])}
    files["x=flat.npy"] = npy_bytes(short[:1].reshape(1, 6))
    expected = [*short.tolist(), *long[..., :5].tolist(), [[1], [2]], short[0].tolist()]
    assert column(copy, "x:i32:2,~5", files) == expected
    assert f"2 of {rows + 4} rows were cut" in copy("x:i32:2,~5", files).notes
    assert "its shape is [2, 2, 7]" in copy.refusal("x:i32:3,~5", {"x=b.npy": None})


def test_an_array_for_each_row(copy):
    rows = [[7] * length for length in [0, 1, *range(20_000, 20_300)]]  # more files than may stay open
    files = {f"x={number}.npy": npy_bytes(np.array([row], "i4")) for number, row in enumerate(rows)}
    copied = copy("x:u8:~30000", files, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (280, 280)))["x"]
    assert copied.sum(1).tolist() == [sum(row) for row in rows]


@pytest.mark.parametrize("memory", ["1", "8M"])
def test_shuffled_rows_stay_together_and_cost_their_own_length(copy, memory):
    rows = [[n] * (n % 5) for n in range(3000)]
    content = "".join(json.dumps({"n": n, "x": row}) + "\n" for n, row in enumerate(rows))
    inputs, flags = "n:i32 x:i32:~8192", ["--seed", 1, "--data-memory", memory]
    copied = [json.loads(line) for line in copy.text("copy.jsonl", inputs, content, *flags).splitlines()]
    assert [row["n"] for row in copied] != list(range(3000))
    assert [row["x"] for row in sorted(copied, key=lambda row: row["n"])] == rows
    # This much fits the stores' buffers, so no cache file is needed, for which there is no folder.
    assert copy.report(inputs, content, *flags, "--cache-dir", os.devnull)["rows"] == 3000


def test_tables_and_arrays_of_predictions(copy):
    content = json_lines([[1, 0], [], [1]])
    table = copy.text("copy.csv", "x:i32:~9", content)
    assert list(csv.reader(io.StringIO(table))) == [["x"], ["[1, 0]"], ["[]"], ["[1]"]]
    assert column(copy, "x:i32:~9", table) == [[1, 0], [], [1]]
    flags = ["--labels", "kind=no,yes", "--decode", "x=kind"]
    assert copy("x:i32:~9 ?kind:i32", content, *flags)["x"].tolist() == [["yes", "no"], ["", ""], ["yes", ""]]


def test_wordpiece_rows(copy):
    (copy.folder / "vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]\n[PAD]\na\n")
    inputs, texts = "x:i32:~5 --wordpiece 0,1,1,text", jsonl_bytes(text=["a", "", "a a a a"])
    assert column(copy, inputs, texts) == [[1, 4, 2], [1, 2], [1, 4, 4, 4, 2]]
    assert "the text of 1 of 3 rows was cut" in copy(inputs, texts).notes
    assert "none of its columns" in copy.refusal(inputs, "x1,x2,question\n1,2,a\n")


def planes(image):
    return np.asarray(image).transpose(2, 0, 1).tolist()


def test_images_keep_their_own_sizes(copy):
    small, large, turned = picture(5, 3), picture(12, 20, 1), picture(4, 6, 2)
    files = [encoded(small, "PNG"), encoded(large, "PNG"), b"not an image", encoded(turned, "PNG", orientation=6)]
    write_files(copy.folder / "set", {f"{number}.png": data for number, data in enumerate(files)})
    arguments = [{"set": None}, "--unreadable-images", "skip", "--id", "file"]
    upright = turned.transpose(Image.ROTATE_270)
    expected = [planes(small), planes(large.crop((0, 0, 10, 8))), planes(upright)]
    assert column(copy, "x:u8:3,~8,~10 --image 0,file", *arguments) == expected
    assert (
        "were cut to fit u8[batch, 3, 8, 10], first set/1.png" in copy("x:u8:3,~8,~10 --image 0,file", *arguments).notes
    )
    lines = column(copy, "x:u8:10,~99 --image 0,file", *arguments)
    assert [np.shape(line) for line in lines] == [(10, 17), (10, 6), (10, 15)]


def test_each_image_has_just_its_objects(copy):
    dog, cat = voc_object("dog", 1, 1, 40, 20), voc_object("cat", 11, 6, 20, 15)
    annotations = {"a.xml": voc_xml(dog, cat, dog), "b.xml": voc_xml(), "c.xml": voc_xml(cat)}
    write_files(copy.folder / "set", annotations | {f"{name}.jpg": encoded(picture(40, 20)) for name in "abc"})
    inputs = "labels:i32:~2 boxes:f32:~9,4 photo:u8:~20,~40 --image 0,file"
    assert column(copy, inputs, {"set": None}, name="labels") == [[2, 1], [], [1]]
    assert column(copy, inputs, {"set": None}, name="boxes")[1:] == [[], [[0.25, 0.25, 0.5, 0.75]]]
    assert "labels: 1 of 3 rows were cut" in copy(inputs, {"set": None}).notes
    assert "cannot be cut" in copy.refusal(inputs.replace("~40", "~39"), {"set": None})
