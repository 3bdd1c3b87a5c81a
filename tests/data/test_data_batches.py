"""The order of rows, memory, the cache on disk, and the writers of predictions."""

import csv
import gzip
import io
import itertools
import json
import resource
import signal
import zipfile

import numpy as np
import pytest
from copying import copy_fixture  # noqa: F401
from data_files import idx_bytes, jsonl_bytes, npy_bytes, npz_bytes, tfrecord_bytes
from helpers import slow_disk
from numpy.testing import assert_array_equal


def order(copy, rows, *flags):
    return copy("x:i32", npy_bytes(np.arange(rows)), *flags)["x"]


@pytest.mark.parametrize("rows", [1, 2, 7, 64, 65, 1000, 20001])
def test_each_epoch_has_each_row_once(copy, rows):
    epochs = order(copy, rows, "--seed", 3, "--epochs", 2).reshape(2, rows)
    assert_array_equal(np.sort(epochs), [np.arange(rows)] * 2)
    assert rows < 7 or epochs[0].tolist() != epochs[1].tolist()


def test_the_order_depends_only_on_seed_epoch_and_rows(copy):
    whole = order(copy, 100, "--seed", 5, "--epochs", 3)
    assert_array_equal(order(copy, 100, "--seed", 5, "--epochs", 3, "--batch-size", 64), whole)
    assert_array_equal(order(copy, 100, "--seed", 5, "--epoch", 1, "--row", 33, "--epochs", 2), whole[133:])
    assert order(copy, 100, "--seed", 6).tolist() != whole[:100].tolist()


def test_the_order_never_changes(copy):
    """A run that is resumed by a later release must go on in the same order."""
    assert order(copy, 10, "--seed", 1, "--epoch", 2).tolist() == [0, 6, 4, 9, 3, 1, 8, 2, 7, 5]


def test_orders_are_uniform(copy):
    orders = order(copy, 4, "--seed", 0, "--epochs", 12000).reshape(-1, 4).tolist()
    counts = np.array([orders.count(list(choice)) for choice in itertools.permutations(range(4))])
    assert ((counts - 500) ** 2 / 500).sum() < 49.7  # chi-squared, 23 degrees of freedom, p = 0.001
    long = order(copy, 20000, "--seed", 0)
    for other in (np.arange(20000), np.roll(long, 1), np.roll(long, 128)):
        assert abs(np.corrcoef(long, other)[0, 1]) < 0.025  # 3.5 standard deviations


def test_shards_split_each_batch(copy):
    flags = ("--seed", 1, "--batch-size", 16)
    whole = order(copy, 17, *flags).tolist()
    shards = [order(copy, 17, *flags, "--shards", 3, "--shard", shard).tolist() for shard in range(3)]
    assert shards == [whole[:6] + whole[16:], whole[6:11], whole[11:16]]


@pytest.mark.parametrize("flags", [("--data-memory", "1K"), ("--data-memory", "1G")], ids=["on disk", "resident"])
def test_shuffled_inputs_stay_together(copy, build, flags):
    numbers = np.arange(30000)
    wide = numbers[:, None] + np.arange(8)
    files = {
        "a.npz": npz_bytes(x=wide[:20000].astype(">f8"), y=numbers[:20000]),
        "b.jsonl": jsonl_bytes(x=wide[20000:25000], y=numbers[20000:25000]),
        "c.npz": npz_bytes(np.savez_compressed, x=wide[25000:].astype("f4"), y=numbers[25000:]),
    }
    copied = copy(
        "x:f32:8 y:i32", files, "--seed", 1, "--batch-size", 3000, "--epochs", 2, *flags, env=slow_disk(build)
    )
    assert_array_equal(copied["y"][:30000], order(copy, 30000, "--seed", 1))
    assert_array_equal(copied["x"], wide[copied["y"]])
    if flags[1] == "1K":
        assert copied.report["threads"] == 2, "thousands of reads a batch are made ahead"


def test_a_single_quick_batch_starts_no_thread(copy):
    assert copy.report("x:i32", npy_bytes(np.arange(5)))["threads"] == 1


def test_plain_arrays_need_no_cache_and_others_leave_none(copy, tmp_path):
    array = np.arange(100000, dtype=">i8")
    (tmp_path / "file").touch()
    for content in (npy_bytes(array), npz_bytes(x=array), idx_bytes(array.astype("i4"))):
        assert copy.report("x:i32", content, "--cache-dir", "file")["rows"] == len(array)
    packed = gzip.compress(npy_bytes(array), 1)
    assert "cannot make a data cache in file (--cache-dir" in copy.refusal("x:i32", packed, "--cache-dir", "file")
    assert_array_equal(copy("x:i32", packed, "--cache-dir", "new/cache")["x"], array)
    assert list((tmp_path / "new/cache").iterdir()) == []


ROWS, WIDTH = 100, 2500
BLOCK = np.random.default_rng(0).integers(0, 10, (ROWS, WIDTH)).astype("i4")
LARGE = {
    "npy": lambda times: npy_bytes(np.tile(BLOCK, (times, 1))),
    "fortran": lambda times: npy_bytes(np.asfortranarray(np.tile(BLOCK.astype("u1"), (times, 1)))),
    "npz": lambda times: npz_bytes(x=np.tile(BLOCK, (times, 1))),
    "csv.gz": lambda times: gzip.compress(b"x\n") + gzip.compress(jsonl_rows(b"", b""), 1) * times,
    "jsonl": lambda times: jsonl_rows(b'{"x": ', b"}") * times,
    "tfrecord": lambda times: tfrecord_bytes(x=[BLOCK[0].astype("u1").tobytes()]) * ROWS * times,
}


def jsonl_rows(before, after):
    return b"".join(before + json.dumps(row, separators=(",", ":")).encode() + after + b"\n" for row in BLOCK.tolist())


@pytest.mark.unsanitized
@pytest.mark.parametrize("form", LARGE)
def test_memory_does_not_grow_with_the_data(copy, form):
    """A block is 1 MB as i32."""
    small, large = (
        copy.report(f"x:i32:{WIDTH}", LARGE[form](times), "--out", "out.npz", "--maps", "{}") for times in (2, 24)
    )
    assert large["rows"] == 24 * ROWS
    assert large["peak_bytes"] < small["peak_bytes"] + 2**20
    shuffled = copy.report(f"x:i32:{WIDTH}", {"data": None}, "--seed", 1)
    assert shuffled["peak_bytes"] < small["peak_bytes"] + 2**20


OUTPUTS = "p:f32:2,2 n:i32 ok:bool"
TABLE = {
    "p": np.array([[[0.1, 1 / 3], [-2e-30, 16777216]], [[np.nan, np.inf], [0, 5]]], "f4"),
    "n": [-3, 16777217],
    "ok": [True, False],
}


def test_each_format_of_predictions(copy):
    content = npz_bytes(key=[10, 2**53 + 1], **TABLE)
    table = (
        "key,p_0,p_1,p_2,p_3,n,ok\n10,0.1,0.33333334,-2e-30,16777216,-3,1\n9007199254740993,nan,inf,0,5,16777217,0\n"
    )
    assert copy.text("out.csv", OUTPUTS, content, "--id", "key") == table
    assert copy.text("out.TSV", OUTPUTS, content, "--id", "key") == table.replace(",", "\t")
    assert [json.loads(line) for line in copy.text("out.jsonl", OUTPUTS, content, "--id", "key").splitlines()] == [
        {"key": 10, "p": [[0.1, 0.33333334], [-2e-30, 16777216]], "n": -3, "ok": True},
        {"key": 2**53 + 1, "p": [[None, None], [0, 5]], "n": 16777217, "ok": False},
    ]
    copied = copy(OUTPUTS, content, "--id", "key")
    assert [array.dtype.name for array in copied.arrays.values()] == ["int64", "float32", "int32", "bool"]
    assert zipfile.ZipFile(copy.folder / "copy.npz").testzip() is None


def test_printed_floats_read_back_exactly(copy):
    floats = np.random.default_rng(0).integers(0, 0x7F800000, 20000).astype("u4").view("f4")
    floats[0] = np.finfo("f4").max
    lines = copy.text("out.csv", "x:f32", npy_bytes(floats)).split()[1:]
    assert_array_equal(np.array([float(line) for line in lines], "f4"), floats)


def test_choosing_outputs(copy):
    content = npz_bytes(**TABLE)
    assert copy.text("out.csv", OUTPUTS, content, "--outputs", "ok, n") == "ok,n\n1,-3\n0,16777217\n"
    for flags, message in {
        ("--outputs", "q"): 'no output "q"; the outputs are p, n, ok',
        ("--outputs", "n,n"): "twice",
        ("--id", "n"): "an output has the same name",
        ("--decode", "p=n"): "not numbers of classes",
        ("--out", "out.txt"): "must end with .npz, .csv, .tsv, .jsonl or .parquet",
    }.items():
        assert message in copy.refusal(OUTPUTS, content, "--out", "out.csv", *flags, status=2)


def test_ids_pass_through_unchanged(copy):
    ids = ["007", "1.50", "", " a ", 'é,"\n😀', "12345678901234567890"]
    content = jsonl_bytes(id=ids, x=range(len(ids)))
    assert copy("x:i32", content, "--id", "id")["id"].tolist() == ids
    assert [json.loads(line)["id"] for line in copy.text("o.jsonl", "x:i32", content, "--id", "id").splitlines()] == ids
    assert [row[0] for row in csv.reader(io.StringIO(copy.text("o.csv", "x:i32", content, "--id", "id")))][1:] == ids
    assert copy("x:i32", "id,x\n007,1\n8,2\n", "--id", "id")["id"].tolist() == ["007", "8"]
    assert "the id column key is missing from data" in copy.refusal("x:i32", content, "--id", "key")


def test_ids_follow_their_rows_across_files(copy):
    files = {"a": "id,x\np,1\n", "b": "id,y\np,2\n", "c": "id,x,y\nq,3,4\n"}
    assert copy("x:i32 y:i32", files, "--id", "id").lists() == {"id": ["p", "q"], "x": [1, 3], "y": [2, 4]}
    apart = {"x=a": npy_bytes([1, 2]), "id=b": "first\nsecond\n"}
    assert copy("x:i32", apart, "--id", "id").lists() == {"id": ["first", "second"], "x": [1, 2]}
    assert "x has 2 rows, but id has 1" in copy.refusal("x:i32", {"a": "id,x\np,1\n", "b": "x\n2\n"}, "--id", "id")


def test_files_whose_ids_disagree_are_not_joined(copy):
    files = {"a": "id,x\np,1\nq,2\n", "b": "id,y\np,2\nr,1\n"}
    message = copy.refusal("x:i32 y:i32", files, "--id", "id")
    assert 'b: line 3, row 2, column "id": the id is "r", but an earlier file has "q" for this row' in message


def test_csv_holds_no_formulas(copy):
    hostile = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", " =1", '=HYPERLINK("x","y")', "a;=1", "a\n@b"]
    content = jsonl_bytes(**{"=id": [*hostile, "-5"], "y": ["=cmd"] * (len(hostile) + 1)})
    text = copy.text("out.csv", "y:i32", content, "--id", "=id", "--decode", "y=y")
    rows = list(csv.reader(io.StringIO(text, newline="")))
    assert rows[0] == ["'=id", "y"]
    assert rows[1] == ["'=1+1", "'=cmd"]
    assert rows[-1][0] == "-5"
    assert [row[0].replace("'", "") for row in rows[1:-1]] == hostile
    for separator in ",;\t":
        for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator):
            assert not any(cell.lstrip(" ").startswith(tuple("=+@\t\r-")) for cell in row if not cell.startswith("-5"))


def test_classes_are_written_as_their_labels(copy):
    flags = ("--maps", '{"y": ["cat", "élan, \\"x\\""]}', "--decode", "top=y")
    content, names = npy_bytes([[1, 0]]), ['élan, "x"', "cat"]
    assert copy("top:i32:2", content, *flags)["top"].tolist() == [names]
    assert json.loads(copy.text("out.jsonl", "top:i32:2", content, *flags)) == {"top": names}
    assert list(csv.reader(io.StringIO(copy.text("out.csv", "top:i32:2", content, *flags))))[1] == names
    assert "row 1: the output top is 2, which has no label" in copy.refusal(
        "top:i32", npy_bytes([2]), *flags, "--out", "o.csv"
    )


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.npz"])
def test_a_failed_write_keeps_the_old_file(copy, tmp_path, name):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))

    (tmp_path / name).write_text("old")
    done = copy.run("x:i32", npy_bytes(np.arange(9000)), "--out", name, status=1, preexec_fn=limit_file_size)
    assert f"{name}: File too large" in done.stderr
    assert (tmp_path / name).read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", name]
