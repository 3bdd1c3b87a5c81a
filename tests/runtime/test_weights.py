"""Loading weights: types, strictness, prefixes, tables and damage."""

import json
import struct

import numpy as np
import pytest
from helpers import read_header, read_metadata, read_safetensors, run, write_npz, write_safetensors
from runtime_models import PLAIN, evaluate, make_rows, plain_weights, write_rows

TABLE = np.arange(18, dtype=np.float32).reshape(3, 6) / 4


class Loader:
    """Loads weights into PLAIN with a run of no steps, whose checkpoint then shows them."""

    def __init__(self, exe, folder):
        self.exe, self.folder = exe, folder
        self.data = write_rows(folder / "data.npz", 9)

    def run(self, *flags, status=0):
        command = ["--data", self.data, "--steps", 0, "--out", "run", "--overwrite", *flags]
        return run(self.exe, *command, status=status, cwd=self.folder).stderr

    def load(self, *flags):
        self.messages = self.run(*flags)
        return read_safetensors(self.folder / "run/last.safetensors")

    def file(self, tensors, name="w.safetensors", **options):
        return write_safetensors(self.folder / name, tensors, **options)


@pytest.fixture
def loader(dlc, tmp_path):
    return Loader(dlc.compile(PLAIN), tmp_path)


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_array_equal(found[name], value, strict=True)


def with_header(path, header):
    raw = path.read_bytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + raw[8 + struct.unpack_from("<Q", raw)[0] :])
    return path


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_real_types(loader, dtype):
    stored = {name: value.astype(dtype) for name, value in plain_weights().items()}
    stored["fc.bias"] = np.array([6e-8, -65504, -3e-5], dtype)  # F16's least, its greatest, and a subnormal
    assert_same(loader.load("--weights", loader.file(stored)), {k: v.astype(np.float32) for k, v in stored.items()})


def test_bfloat16(loader):
    upper = {name: (value.view(np.uint32) >> 16).astype(np.uint16) for name, value in plain_weights().items()}
    path = loader.file({name: bits.view(np.float16) for name, bits in upper.items()})
    with_header(path, {name: entry | {"dtype": "BF16"} for name, entry in read_header(path).items()})
    assert_same(
        loader.load("--weights", path), {k: (v.astype(np.uint32) << 16).view(np.float32) for k, v in upper.items()}
    )


def test_a_mismatch_lists_everything_and_partial_needs_a_match(loader):
    path = loader.file({"fc.weight": np.zeros((6, 3), np.float32), "extra": np.zeros(2, np.float32)})
    problems = [
        "fc.weight is F32 [6, 3]",
        "but F32 [3, 6] in the program",
        "missing: fc.bias [3]",
        "not in the program: extra [2]",
    ]
    for flags in ([], ["--partial"]):
        messages = loader.run("--weights", path, *flags, status=1)
        assert all(problem in messages for problem in problems)
    assert "--partial: nothing in" in messages
    fresh, bias = loader.load(), np.array([1, 2, 3], np.float32)
    assert_same(loader.load("--weights", loader.file({"fc.bias": bias}), "--partial"), fresh | {"fc.bias": bias})
    whole = loader.file(fresh | {"fc.bias": bias}, "whole.safetensors")
    assert evaluate(loader.exe, loader.data, path, "--partial") == evaluate(loader.exe, loader.data, whole)


def test_partial_only_warns_of_one_file_that_matches_nothing(loader):
    bias = np.array([1, 2, 3], np.float32)
    useless, useful = loader.file({"extra": bias}, "useless.safetensors"), loader.file({"fc.bias": bias})
    flags = ["--weights", useless, "--weights", useful, "--partial"]
    assert_same(loader.load(*flags), loader.load() | {"fc.bias": bias})
    assert f"warning: --partial: nothing in {useless} matches" in loader.run(*flags, "--overwrite")


def test_quantised_weights_are_refused_and_counters_are_ignored(loader):
    assert "fc.bias is U8 [3]" in loader.run(
        "--weights", loader.file(plain_weights() | {"fc.bias": np.array([1, 2, 3], np.uint8)}), status=1
    )
    assert_same(
        loader.load("--weights", loader.file(plain_weights() | {"bn.num_batches_tracked": np.int64(4)})),
        plain_weights(),
    )


@pytest.mark.parametrize(("stored", "mapping"), [("module.fc.", "module.="), ("head.", "head.=fc."), ("", "=fc.")])
def test_the_suggested_prefix_mapping_works(loader, stored, mapping):
    path = loader.file({name.replace("fc.", stored): value for name, value in plain_weights().items()})
    assert f"--map-prefix {mapping} would match 2" in loader.run("--weights", path, status=1)
    assert_same(loader.load("--weights", path, "--map-prefix", mapping), plain_weights())


def test_later_files_add_and_replace(loader):
    first, second = plain_weights(1), plain_weights(2)
    files = [
        loader.file({"fc.bias": first["fc.bias"]}, "a=1.safetensors"),
        loader.file({"weight": first["fc.weight"]}, "b"),
    ]
    flags = ["--weights", files[0].name, "--weights", files[1], "--map-prefix", "=fc."]
    assert_same(loader.load(*flags), first)
    replacement = loader.file({"fc.bias": second["fc.bias"]}, "c")
    assert_same(loader.load(*flags, "--weights", replacement), first | {"fc.bias": second["fc.bias"]})


def test_a_table_from_npy(loader):
    np.save(loader.folder / "t.npy", np.asfortranarray(TABLE.astype(">f8")))
    assert_same(loader.load("--weights", "fc.weight=t.npy"), loader.load() | {"fc.weight": TABLE})
    done = run(loader.exe, "eval", "--data", loader.data, "--weights", "fc.weight=t.npy", status=1, cwd=loader.folder)
    assert "missing: fc.bias" in done.stderr
    assert "[3, 6]" in loader.run("--weights", "fc.bias=t.npy", status=1)


def vector_lines(words, rows=TABLE, separator=" "):
    return "".join(f"{word} {separator.join(map(str, row))}\n".lstrip() for word, row in zip(words, rows, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        vector_lines(["the", ". . .", "1"]),
        "\ufeff3 6\r\n" + vector_lines(["né", "b", "c"]).replace("\n", " \r\n"),
        vector_lines(["", "", ""], separator="\t"),
        "3 6\n" + vector_lines([2, 0, 1], TABLE[[2, 0, 1]]),
    ],
    ids=["glove", "word2vec", "numbers alone", "numbered"],
)
def test_a_table_from_text(loader, text):
    (loader.folder / "v.txt").write_bytes(text.encode())
    np.testing.assert_array_equal(loader.load("--weights", "fc.weight=v.txt")["fc.weight"], TABLE)


def test_vectors_go_to_their_words(loader):
    (loader.folder / "v.txt").write_text(vector_lines(["cat", "unused", "dog"]))
    (loader.folder / "words.txt").write_text("dog\nyak\ncat\n")
    initial = loader.load()["fc.weight"]
    table = loader.load("--weights", "fc.weight=v.txt", "--words", "words.txt")["fc.weight"]
    np.testing.assert_array_equal(table, [TABLE[2], initial[1], TABLE[0]])
    assert "2 of its 3 vectors fill fc.weight by their words; 1 rows keep" in loader.messages


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no vectors"),
        (vector_lines("ab", TABLE[:2]), "has 2 vectors, but fc.weight is [3, 6]"),
        ("4 6\n" + vector_lines("abc"), "its first line says 4"),
        (vector_lines("abc", TABLE[:, :5]), "v.txt:1: the line has 5 numbers"),
        (vector_lines("abc", np.ones((3, 7))), "v.txt:1: the line has 7 numbers"),
        (vector_lines("012", TABLE[:, :5]), "a row's number and 5 values"),
        (vector_lines("abc").replace("2.5", "2,5"), "v.txt:2: '2,5' is not a finite number"),
        (vector_lines("013"), "v.txt:3: row 3 is beyond"),
        (vector_lines("011"), "v.txt:3: row 1 comes twice"),
        ("3 6\nthe \0\0\x01?", "binary word2vec"),
        ("x" * (5 << 20), "longer than the limit"),
    ],
    ids=range(11),
)
def test_bad_vectors(loader, text, message):
    (loader.folder / "v.txt").write_text(text)
    assert message in loader.run("--weights", "fc.weight=v.txt", status=1)


def test_damage_anywhere_is_detected_or_harmless(loader):
    expected = loader.load()
    raw = (loader.folder / "run/last.safetensors").read_bytes()
    path, data_start = loader.folder / "damaged.safetensors", len(raw) - 21 * 4
    for place in [*range(0, len(raw), 23), len(raw) - 1]:
        path.write_bytes(raw[:place] + bytes([raw[place] ^ 1]) + raw[place + 1 :])
        done = run(
            loader.exe,
            "--data",
            loader.data,
            "--steps",
            0,
            "--overwrite",
            "--weights",
            path,
            status=None,
            cwd=loader.folder,
        )
        if done.returncode == 0:
            assert place < data_start
            assert_same(read_safetensors(loader.folder / "run/last.safetensors"), expected)
        else:
            assert done.returncode == 1
            assert "damaged.safetensors" in done.stderr
    for damaged in (raw[:0], raw[:5], raw[:40], raw[:-1], raw + b"\0"):
        path.write_bytes(damaged)
        assert "is damaged" in loader.run("--weights", path, status=1)


def test_a_file_that_another_tool_rewrote_keeps_its_checksum(loader):
    tensors, metadata = loader.load(), read_metadata(loader.folder / "run/last.safetensors")
    reordered = dict(reversed(tensors.items()))
    assert_same(loader.load("--weights", loader.file(reordered, metadata=metadata | {"note": "mine"})), tensors)
    assert "version 2" in loader.run(
        "--weights", loader.file(tensors, metadata=metadata | {"dlc.format": "2"}), status=1
    )


@pytest.mark.parametrize(
    ("start", "message"),
    [(b"PK\3\4\0\0\10\10", "torch.save"), (b"version https", "Git LFS"), (b"\x93NUMPY\1\0", "NAME=FILE")],
)
def test_other_formats_are_recognised(loader, start, message):
    (loader.folder / "w").write_bytes(start + bytes(100))
    assert message in loader.run("--weights", "w", status=1)


def test_label_maps_travel_with_the_weights(loader):
    names, rows = np.array(["ant", "bee", "cat"]), make_rows(30)

    def table(name, keep):
        lines = [
            f'"{list(map(float, x))}",{names[y]}\n' for x, y in zip(rows["x"][keep], rows["label"][keep], strict=True)
        ]
        (loader.folder / name).write_text("x,label\n" + "".join(lines))
        return loader.folder / name

    everything, without_ants = table("all.csv", rows["label"] >= 0), table("some.csv", rows["label"] > 0)
    run(loader.exe, "--data", everything, "--val", without_ants, "--out", loader.folder / "named")
    best = loader.folder / "named/best.safetensors"
    assert read_safetensors(best).keys() == plain_weights().keys()
    numbered = write_npz(loader.folder / "some.npz", **{k: v[rows["label"] > 0] for k, v in rows.items()})
    assert evaluate(loader.exe, without_ants, best) == evaluate(loader.exe, numbered, best)
