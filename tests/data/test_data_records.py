"""JSON Lines, TFRecord and text labels."""

import json
import random
import struct
import unicodedata

import numpy as np
import pytest
from copying import copy_fixture  # noqa: F401
from data_files import crc32c, example, jsonl_bytes, npy_bytes, npz_bytes, record, tfrecord_bytes, with_checksum

INPUTS = "x:f32:2 label:i32"
ROWS = [{"x": [0.5, -1e-3], "label": 16777217}, {"x": [3, 4], "label": -2}]
VALUES = {"x": np.array([row["x"] for row in ROWS], "f4").tolist(), "label": [16777217, -2]}
FIRST, SECOND = (json.dumps(row) for row in ROWS)

JSON_VARIANTS = {
    "lines": f"{FIRST}\n{SECOND}\n",
    "bom, crlf and blank lines": f"\ufeff\r\n{FIRST}\r\n  \r\n{SECOND}",
    "utf-16": f"{FIRST}\n{SECOND}\n".encode("utf-16"),
    "one array": json.dumps(ROWS, indent=2),
    "spread over lines": "".join(json.dumps(row, indent=1) for row in ROWS),
    "other order and extra keys": FIRST + '\n{"more": {"x": [null, "}"]}, "label": -2.0, "x": [3, 4]}',
    "numbers as text": FIRST + '\n{"x": "3 4", "label": "-2"}',
    "escaped and loose names": '{"X": [0.5, -1e-3], "\\u006cabel ": 16777217}\n{"X": [3, 4], "label ": -2}',
}


@pytest.mark.parametrize("variant", JSON_VARIANTS)
def test_json_variants(copy, variant):
    assert copy(INPUTS, JSON_VARIANTS[variant]).lists() == VALUES


JSON_REFUSALS = {
    ', column "label": the value is missing': '{"x": [1, 2]}',
    ', column "label": the value is missing (null)': '{"x": [1, 2], "label": null}',
    ', column "label": the name occurs twice': '{"x": [1, 2], "label": 1, "label": 2}',
    ', column "label": 4.5 does not fit i32': '{"x": [1, 2], "label": 4.5}',
    ', column "label": "1.2.3" is not a number': '{"x": [1, 2], "label": 1.2.3}',
    ', column "x": a number is expected in the list at "null]"': '{"x": [1, null], "label": 1}',
    ', column "x": a list has 3 values': '{"x": [1, 2, 3], "label": 1}',
    ": the file ends where": '{"x": [1, 2], "label": 1',
    ": it is not valid JSON: a name in double quotes": "{'x': [1, 2]}",
    ": it is not valid JSON: the end of a string": '{"x": "1 2\n"}',
    ": it is not valid JSON: an escape": '{"x": "\\u12"}',
    ": it is not valid JSON: an object in { }": "x: 1",
    ": it is a list, whose values have no names": "[1, 2]",
    ": values are nested deeper than the limit of 64": '{"x": ' + "[" * 100000,
}


@pytest.mark.parametrize("message", JSON_REFUSALS)
def test_json_refusals(copy, message):
    content = f"{FIRST}\n\n{JSON_REFUSALS[message]}"
    assert f"rows.jsonl: line 3, row 2{message}" in copy.refusal(INPUTS, {"rows.jsonl": content})


def test_a_json_array_must_be_whole(copy):
    assert "the file ends where ',' or ']' is expected" in copy.refusal(INPUTS, f"[{FIRST}, {SECOND}")
    assert "the end is expected" in copy.refusal(INPUTS, f"[{FIRST}]\n[{SECOND}]")


@pytest.mark.parametrize("as_array", [False, True])
def test_json_agrees_with_python_across_buffer_boundaries(copy, as_array):
    generator = random.Random(2)
    texts = ["".join(generator.choices('é😀"\\/\n\t}x', k=generator.randrange(12))) for _ in range(40000)]
    rows = [{"id": text, "x": [n, -np.inf], "flag": n % 3 == 0} for n, text in enumerate(texts)]
    lines = [json.dumps(row, ensure_ascii=generator.random() < 0.5) for row in rows]
    content = "[" + ",\n".join(lines) + "]" if as_array else "\n".join(lines)
    copied = copy("x:f32:2 flag:bool", content, "--id", "id")
    assert copied.lists() == {name: [row[name] for row in rows] for name in rows[0]}


def test_the_tests_own_checksum_is_castagnolis():
    assert crc32c(b"123456789") == 0xE3069283


@pytest.mark.parametrize("packed", [True, False])
def test_tfrecord_features(copy, packed):
    content = tfrecord_bytes(
        packed,
        x=[[0.5, -1e-3], [3.0, 4.0]],
        label=[16777217, -2],
        ids=[[1, 2, 3, 4], [5]],
        raw=[b"\x00\xff", b" \n"],
        kind=["dog", "cat"],
        key=[2**53 + 1, 5],
    )
    copied = copy(INPUTS + " ids:i32:3 raw:u8:2 kind:i32", content, "--id", "key")
    more = {"ids": [[1, 2, 3], [5, 0, 0]], "raw": [[0, 255], [32, 10]], "kind": [1, 0], "key": [2**53 + 1, 5]}
    assert copied.lists() == VALUES | more
    assert "1 were cut" in copied.notes


def test_every_changed_byte_and_every_cut_of_a_tfrecord_is_caught(copy):
    first, second = record(example({"y": 1})), record(example({"y": 2}))
    for at in range(len(second)):
        changed = second[:at] + bytes([second[at] ^ 1]) + second[at + 1 :]
        message = copy.refusal("y:i32", first + changed)
        assert f"row 2, at byte {len(first)}: " in message
        assert "checksum" in message
        assert at == 0 or "cut short" in copy.refusal("y:i32", first + second[:at])
    assert "checksum" in copy.refusal("y:i32", {"a.tfrecord": b"\xff" + first[1:]})


TFRECORD_REFUSALS = {
    'row 2, column "label": the value is missing': record(example({"x": [1.0, 2.0]})),
    'row 2, column "label": 4294967296 does not fit': record(example({"x": [1.0, 2.0], "label": 2**32})),
    'row 2, column "label": a list has 2 values': record(example({"x": [1.0, 2.0], "label": [1, 2]})),
    'row 2, column "x": it is a string of 8 bytes': record(example({"x": bytes(8), "label": 1})),
    "it is not a tf.train.Example": record(b"plain text"),
    "longer than the limit of 64": with_checksum(struct.pack("<Q", 2**40)),
}


@pytest.mark.parametrize("message", TFRECORD_REFUSALS)
def test_tfrecord_refusals(copy, message):
    assert message in copy.refusal(INPUTS, record(example(ROWS[0])) + TFRECORD_REFUSALS[message])


def labelled(*labels):
    return "y,other\n" + "".join(f"{label},0\n" for label in labels)


def test_labels_are_numbered_in_sorted_order_across_formats(copy):
    files = {
        "a.csv": labelled("dog", " cat ", unicodedata.normalize("NFD", "élan")) + "dog,0\n" * 3000,
        "b.jsonl": jsonl_bytes(y=["élan", "Zebu"]),
        "c.npz": npz_bytes(y=np.array(["dog", "élan"], ">U9")),
        "y=d.npy": npy_bytes(np.array([[b"ant"]])),
    }
    copied = copy("y:i32", files)
    assert copied.report["maps"] == {"y": ["Zebu", "ant", "cat", "dog", "élan"]}
    assert copied["y"].tolist() == [3, 2, 4, *[3] * 3000, 4, 0, 3, 4, 1]
    assert 'y has 5 text labels: "Zebu" = 0, "ant" = 1' in copied.notes


def test_a_stored_map_keeps_its_numbering_and_refuses_new_labels(copy):
    maps = ("--maps", '{"y": ["bird", "cat", "dog"]}')
    assert copy("y:i32", labelled("dog", "cat"), *maps)["y"].tolist() == [2, 1]
    for unseen in ("fox", "Dog", "1"):
        message = copy.refusal("y:i32", labelled("dog", unseen), *maps)
        assert f'line 3, row 2, column "y": "{unseen}" is not one of the 3 labels of y: "bird" = 0' in message
    assert "are taken to mean" in copy("y:i32", npy_bytes([2, 0]), *maps).notes
    assert "the weights have no labels for y" in copy.refusal("y:i32", labelled("dog"), "--maps", "{}")
    for damaged in ("[]", '{"y": [1]}', '{"y": ["a", "a"]}'):
        assert "label maps are damaged" in copy.refusal("y:i32", labelled("a"), "--maps", damaged)


def test_listed_labels(copy):
    assert copy("y:i32", labelled("low", "NA", "18-25"), "--labels", "y=NA,low,high,18-25")["y"].tolist() == [1, 0, 3]
    assert copy("y:f32", labelled(-1, 1), "--labels", "y=-1,1")["y"].tolist() == [0, 1]
    assert "it holds numbers" in copy.refusal("y:i32", npy_bytes([1]), "--labels", "y=-1,1")
    stored = ("--maps", '{"y": ["a", "b"]}')
    assert "but the weights were trained with" in copy.refusal("y:i32", labelled("a"), *stored, "--labels", "y=b,a")
    assert copy("y:i32", labelled("c"), *stored, "--labels", "y=a,b,c").report["maps"] == {"y": ["a", "b", "c"]}


def test_two_labels_serve_for_floats_and_bools(copy):
    for kind in ("f32", "bool"):
        assert copy(f"y:{kind}", labelled("yes", "no", "yes"))["y"].tolist() == [1, 0, 1]
        assert "too many such texts" in copy.refusal(f"y:{kind}", labelled("3 kg", "4 kg", "5 kg"))


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["cat", "Cat"], 'another spelling of the label "cat"'),
        (["cat", "cat."], "another spelling"),
        (["cat", "\uff43at"], "another spelling"),
        (["cat", ""], "the value is missing"),
        (["cat", "NaN"], "the value is missing"),
        (["cat", "3"], "is a number, but row 1"),
        (["3", "cat"], "is not a number"),
        (["cat", "45%"], "is not a number"),
        (["cat", "y"], None),
        (["a", "A"], None),
        (["<=50K", ">50K"], None),
    ],
)
def test_slips_do_not_become_classes(copy, labels, cause):
    if cause:
        message = copy.refusal("y:i32", labelled(*labels))
        assert 'line 3, row 2, column "y": ' in message
        assert cause in message
    else:
        assert copy("y:i32", labelled(*labels)).report["maps"] == {"y": sorted(labels)}


def test_text_and_numbers_in_different_files(copy):
    text, numbers = labelled("cat"), npy_bytes([0])
    assert "it holds numbers" in copy.refusal("y:i32", {"a.csv": text, "y=b.npy": numbers})
    assert "is not a number" in copy.refusal("y:i32", {"y=b.npy": numbers, "a.csv": text})
