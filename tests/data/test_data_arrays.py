"""NPY, NPZ, IDX and safetensors, and how sources combine."""

import gzip
import io
import struct
import zipfile
import zlib

import numpy as np
import pytest
from copying import copy_fixture  # noqa: F401
from data_files import idx_bytes, jsonl_bytes, npy_bytes, npz_bytes, tfrecord_bytes
from helpers import write_safetensors
from numpy.testing import assert_array_equal

TYPES = {"bool": "?", "u8": "u1", "i32": "i4", "f32": "f4"}
IMAGE = np.random.default_rng(0).integers(0, 256, (23, 4, 5)).astype("u1")
LABEL = np.arange(23, dtype="i4") % 7
INPUTS = "image:u8:4,5 label:i32"


def csv_bytes(image, label):
    rows = (f'"{pixels.tolist()}",{number}\n' for pixels, number in zip(image, label))
    return ("image,label\n" + "".join(rows)).encode()


@pytest.mark.parametrize("packed", [False, True], ids=["plain", "gzipped"])
@pytest.mark.parametrize("name", ["data", "misnamed.npy", "misnamed.csv.gz"])
def test_every_format_is_told_by_its_content(copy, tmp_path, name, packed):
    columns = {"image": IMAGE, "label": LABEL}
    contents = [
        npz_bytes(**columns),
        npz_bytes(np.savez_compressed, **columns),
        write_safetensors(tmp_path / "written", columns).read_bytes(),
        tfrecord_bytes(**columns),
    ]
    if name != "misnamed.npy":
        contents += [csv_bytes(**columns), jsonl_bytes(**columns)]
    pack = gzip.compress if packed else bytes
    choices = [{name: pack(content)} for content in contents]
    choices += [
        {f"image={name}": pack(write(IMAGE)), "label=b": pack(write(LABEL))} for write in (npy_bytes, idx_bytes)
    ]
    for files in choices:
        assert copy(INPUTS, files).lists() == {"image": IMAGE.tolist(), "label": LABEL.tolist()}


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g"])
def test_every_number_type_converts_to_every_input_type(copy, order, code):
    highest = {"bool": 1, "u8": 127, "i32": 127, "f32": 127}
    values = {name: (np.arange(12).reshape(4, 3) * 23 % (top + 1)) for name, top in highest.items()}
    arrays = {name: array.astype(np.dtype(code).newbyteorder(order)) for name, array in values.items()}
    copied = copy(" ".join(f"{name}:{name}:3" for name in TYPES), npz_bytes(**arrays))
    for name, array in arrays.items():
        assert_array_equal(copied[name], array.astype(TYPES[name]), strict=True)


def test_every_half_float(copy, tmp_path):
    halves = np.arange(2**16).astype("u2")
    assert_array_equal(copy("x:f32", npy_bytes(halves.view("f2")), "--batch-size", 9999)["x"], halves.view("f2"))
    stored = write_safetensors(tmp_path / "half", {"x": halves.view("f2")}).read_bytes()
    brain = stored.replace(b'"dtype": "F16"', b'"dtype":"BF16"')
    assert_array_equal(copy("x:f32", brain, "--batch-size", 9999)["x"], (halves.astype("u4") << 16).view("f4"))


def test_integers_survive_exactly(copy):
    values = np.array([16777217, -(2**31), 2**31 - 1])
    for array in (values, values.astype("f8"), values.astype(">i8")):
        assert copy("x:i32", npy_bytes(array))["x"].tolist() == values.tolist()


@pytest.mark.parametrize(
    ("kind", "value", "shown"),
    [
        ("i32", 2**32, "4294967296"),
        ("i32", -(2**31) - 1, "-2147483649"),
        ("i32", np.uint64(2**64 - 1), "1.84467"),
        ("i32", np.uint32(2**31), "2147483648"),
        ("i32", 4.5, "4.5"),
        ("i32", np.nan, "nan"),
        ("u8", np.int8(-1), "-1"),
        ("u8", 256, "256"),
        ("bool", np.uint8(2), "2"),
        ("f32", 1e39, "1e+39"),
    ],
)
@pytest.mark.parametrize(("rows", "order"), [(5, "C"), (5, "F"), (40000, "C")])
def test_a_value_that_would_change_is_refused(copy, kind, value, shown, rows, order):
    array = np.zeros((rows, 3), np.asarray(value).dtype, order=order)
    array[rows - 2, 1] = value
    message = copy.refusal(f"x:{kind}:3", {"wide.npz": npz_bytes(x=array)})
    assert f'wide.npz: array "x": row {rows - 1}, column 2: {shown}' in message
    assert f"does not fit {kind}" in message


@pytest.mark.parametrize("shape", [(9,), (9, 4), (9, 2, 3, 4), (3001, 7, 13)])
def test_fortran_order(copy, shape):
    array = np.arange(np.prod(shape), dtype=">f8").reshape(shape)
    dims = ":" + ",".join(map(str, shape[1:])) if shape[1:] else ""
    assert_array_equal(copy(f"x:f32{dims}", npy_bytes(np.asfortranarray(array)))["x"], array)


@pytest.mark.parametrize(
    ("stored", "dims"), [((1,), ""), ((), ":1"), ((6,), ":2,3"), ((2, 3), ":6"), ((2, 3, 1), ":1,2,3")]
)
def test_shapes_that_mean_the_same(copy, stored, dims):
    array = np.arange(5 * np.prod(stored, dtype=int)).reshape(5, *stored)
    assert copy(f"x:i32{dims}", npy_bytes(array))["x"].ravel().tolist() == array.ravel().tolist()


@pytest.mark.parametrize("shape", [(5, 3, 2), (5, 7), (5,), (6,), ()])
def test_other_shapes_are_refused_with_both(copy, shape):
    message = copy.refusal("x:f32:2,3", npy_bytes(np.zeros(shape)))
    assert f"its shape is {list(shape)}, but x is f32[batch, 2, 3]" in message


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_versions(copy, version):
    assert_array_equal(copy("x:i32", npy_bytes(LABEL, version))["x"], LABEL)


def test_zip64_records(copy, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 0)
    content = npz_bytes(image=IMAGE, label=LABEL)
    monkeypatch.undo()
    assert b"PK\x06\x06" in content
    assert_array_equal(copy(INPUTS, content)["label"], LABEL)


def test_gzip_members_and_padding(copy):
    content = npy_bytes(LABEL)
    assert_array_equal(copy("x:i32", gzip.compress(content[:50]) + gzip.compress(content[50:]) + bytes(9))["x"], LABEL)


def flip(content, at):
    return content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :]


def zip_of(name, content, method=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr(name, content)
    return stream.getvalue()


BROKEN = {
    "the file is empty": b"",
    "cut short: the shape [23] needs 92 bytes of data, and there are 91": npy_bytes(LABEL)[:-1],
    "more than one array": npy_bytes(LABEL) * 2,
    "cut short: the shape [23] needs": idx_bytes(LABEL)[:-4],
    "no list of members": npz_bytes(x=LABEL)[:-30],
    "checksum does not match": flip(npz_bytes(x=LABEL), 230),
    "compressed data is cut short": gzip.compress(npy_bytes(LABEL))[:-9],
    "compressed data is damaged": flip(gzip.compress(npy_bytes(LABEL)), -6),
    "pickled": npy_bytes(np.array([{}])),
    "structured array": npy_bytes(np.zeros(3, "i4,f4")),
    '"<c8" is not a real number': npy_bytes(np.zeros(3, "c8")),
    "header is damaged": npy_bytes(LABEL).replace(b"shape", b"shapo"),
    "impossibly large": npy_bytes(LABEL).replace(b"(23,), }" + b" " * 20, b"(%d, 9999), }" % 2**55),
    "over the limit of 1048576": b"\x93NUMPY\x02\x00" + struct.pack("<I", 2**31) + bytes(99),
    "no rows": npy_bytes(LABEL[:0]),
    "without .npy files": zip_of("xl/workbook.xml", "<workbook/>"),
    "only deflate is known": zip_of("x.npy", npy_bytes(LABEL), zipfile.ZIP_BZIP2),
    '("arr_0") is named after an input: x': npz_bytes(arr_0=LABEL),
    "Parquet": b"PAR1" + bytes(99),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "not in a known format": np.random.default_rng(0).bytes(999),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_named_with_the_cause(copy, cause):
    message = copy.refusal("x:i32", {"broken": BROKEN[cause]})
    assert "broken" in message
    assert cause in message


def test_missing_files_and_folders(copy):
    assert "cannot open absent.npz: No such file" in copy.refusal("x:i32", {"absent.npz": None})
    assert ".: it is a folder without Parquet files, but the program reads no images" in copy.refusal(
        "x:i32", {".": None}
    )
    assert "y is not an input; the inputs are x" in copy.refusal("x:i32", {"y=a.npy": npy_bytes(LABEL)})


@pytest.mark.unsanitized
def test_expansion_is_limited(copy):
    bomb = gzip.compress(bytes(2**22)) * 10000
    assert "over the limit of 500 times; if that is meant, raise --max-expansion" in copy.refusal("x:i32", bomb)


def test_a_zip_member_is_refused_for_its_stated_size(copy):
    content = zip_of("x.npy", npy_bytes(LABEL), zipfile.ZIP_DEFLATED)
    sizes = struct.pack("<I", zlib.crc32(npy_bytes(LABEL))), struct.pack("<I", len(npy_bytes(LABEL)))
    at = content.index(sizes[1], content.rindex(sizes[0]) + 8)
    bomb = content[:at] + struct.pack("<I", 2**31) + content[at + 4 :]
    assert "over the limit of 500 times" in copy.refusal("x:i32", bomb)
    assert "a member's size is wrong" in copy.refusal("x:i32", bomb, "--max-expansion", 10**9)


def test_sources_add_inputs_and_rows(copy):
    files = {
        "image=a.npy": npy_bytes(IMAGE[:5]),
        "label.npy": npy_bytes(LABEL[:2].astype("i8")),
        "label=b.txt": "".join(f"{number}\n" for number in LABEL[2:5]),
        "c.csv": csv_bytes(IMAGE[5:11], LABEL[5:11]),
        "d.npz": npz_bytes(image=IMAGE[11:], label=LABEL[11:], extra=np.array([{}])),
    }
    assert copy(INPUTS, files).lists() == {"image": IMAGE.tolist(), "label": LABEL.tolist()}


def test_more_files_than_may_be_open(copy, tmp_path):
    row = np.zeros((1, 17000), "i4")
    files = {f"{number}.npy": npy_bytes(row + number) for number in range(400)}
    copy.tool, tool = "prlimit", copy.tool
    copied = copy(f"--nofile=300 {tool.name} x:i32:17000", files, env={"PATH": f"{tool.parent}:/usr/bin"})
    assert copied["x"][:, -1].tolist() == list(range(400))


def test_sources_that_disagree(copy):
    image, label = npy_bytes(IMAGE), npy_bytes(LABEL)
    assert "image has 23 rows, but label has 46" in copy.refusal(
        INPUTS, {"image=a": image, "label=b": label, "label=c": label}
    )
    assert "the input label: i32[batch] is missing from image=a" in copy.refusal(INPUTS, {"image=a": image})
    assert "write NAME=a, where NAME is one of image, label" in copy.refusal(INPUTS, {"a": image})
    interleaved = {"image=a": image, "both": npz_bytes(image=IMAGE, label=LABEL), "label=b": label}
    assert "torn apart" in copy.refusal(INPUTS, interleaved)


def test_only_the_inputs_in_use_are_read(copy):
    for files in (npz_bytes(image=IMAGE), {"image=a": npy_bytes(IMAGE), "label=b": npy_bytes(np.full(3, 4.5))}):
        assert_array_equal(copy("image:u8:4,5 ?label:i32", files)["image"], IMAGE)


def test_rows_are_counted_when_no_input_is_in_use(copy):
    assert copy.report("?image:u8:4,5 ?label:i32", npz_bytes(label=LABEL))["rows"] == 23


def test_arrays_under_other_names(copy):
    content = npz_bytes(x_train=IMAGE, Label=LABEL)
    assert_array_equal(copy(INPUTS, content, "--input", "image=x_train")["image"], IMAGE)
    assert_array_equal(copy("y:i32", {"y=a.npz": npz_bytes(arr_0=LABEL)})["y"], LABEL)
    assert "--input looks for it in labl" in copy.refusal(
        INPUTS, npz_bytes(image=IMAGE, label=LABEL), "--input", "label=labl"
    )


def test_a_path_with_an_equals_sign_and_a_pipe(copy, tmp_path):
    (tmp_path / "x=1.csv").write_text("x\n5\n")
    assert copy("x:i32", {"x=1.csv": None}).lists() == {"x": [5]}
    assert copy("x:i32", {"/dev/stdin": None}, input="x\n" + "7\n" * 50000).lists() == {"x": [7] * 50000}
