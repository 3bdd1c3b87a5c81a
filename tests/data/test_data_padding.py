"""Short lists of labels are padded so that the loss leaves the padding out."""

import json
import math

import numpy as np
import pytest
from data_files import jsonl_bytes, tfrecord_bytes
from helpers import run, write_safetensors

# Every position gives class 0 a probability of 1/6, class 1 of 2/6 and class 2 of 3/6.
START = """input ids: i32[batch, 4]
input labels: i32[batch, 4]
table = Embedding(3, 3)
logits = table(ids)
"""
FLAT = "logits.flatten(0, 1), labels.flatten()"
NEXT = "logits[:, :-1].transpose(1, 2), ids[:, 1:]"
HAND_MASKED = f'sum(cross_entropy({FLAT}, reduction = "none") * (labels.flatten() != 0)) / sum(labels != 0)'


def evaluate(dlc, folder, lines, encode=jsonl_bytes):
    (folder / "rows").write_bytes(encode(ids=[[1, 2, 2]] * 2, labels=[[1, 1]] * 2))
    write_safetensors(folder / "w.safetensors", {"table.weight": np.log(np.float32([[1, 2, 3]] * 3))})
    done = run(dlc.compile(START + lines), "eval", "--data", "rows", "--weights", "w.safetensors", "--json", cwd=folder)
    return json.loads(done.stdout)["loss"], done.stderr


@pytest.mark.parametrize("encode", [jsonl_bytes, tfrecord_bytes])
def test_a_target_is_padded_with_the_ignored_label(dlc, tmp_path, encode):
    loss, notes = evaluate(dlc, tmp_path, f"loss = cross_entropy({FLAT})", encode)
    assert loss == pytest.approx(math.log(3))
    assert (
        "labels: of 2 lists, 0 were cut and 2 padded with -100 to fit i32[batch, 4]; the first padded is row 1" in notes
    )
    assert "ids: of 2 lists, 0 were cut and 2 padded with 0" in notes


@pytest.mark.parametrize(
    ("lines", "chance"),
    [
        ("loss = cross_entropy(logits[:, :-1].transpose(1, 2), labels[:, 1:], ignore_index = 255)", 1 / 3),
        (f"loss = cross_entropy({NEXT}, ignore_index = 1)", 1 / 2),
        (f"loss = cross_entropy({FLAT})\noutput seen = table(clamp(labels, 0))", 1 / 3),
    ],
    ids=["sliced", "the padding is a row of the table", "looked up behind a guard"],
)
def test_other_ways_to_a_target(dlc, tmp_path, lines, chance):
    loss, notes = evaluate(dlc, tmp_path, lines)
    assert loss == pytest.approx(-math.log(chance))
    assert "warning" not in notes


@pytest.mark.parametrize(
    ("lines", "expected", "cause"),
    [
        (f"loss = cross_entropy({NEXT})", math.log(2 * 2 * 6) / 3, ".dl:4 uses it as an index"),
        (f"loss = {HAND_MASKED}", math.log(3), ".dl:5 compares it with 0"),
    ],
    ids=["looked up", "masked by hand"],
)
def test_a_program_that_needs_zeros_keeps_them_with_a_warning(dlc, tmp_path, lines, expected, cause):
    loss, notes = evaluate(dlc, tmp_path, lines)
    assert loss == pytest.approx(expected)
    assert "counts that padding as class 0" in notes
    assert cause in notes


@pytest.mark.parametrize(
    ("target", "odds", "warns"),
    [("where(visible, ids, -100)", [2, 2, 3], False), ("ids", [2, 2, 3, 6], True)],
)
def test_only_a_target_that_lengths_mask_needs_no_warning(dlc, tmp_path, target, odds, warns):
    model = f"""size length <= 9
input ids: i32[batch, length]
table = Embedding(3, 3)
visible = arange(length) < lengths(ids)[:, none]
loss = cross_entropy((table(ids) * visible[..., none])[:, :-1].T, {target}[:, 1:])
"""
    (tmp_path / "rows").write_text('{"ids": [1, 2, 2]}\n{"ids": [1, 1]}\n')
    write_safetensors(tmp_path / "w.safetensors", {"table.weight": np.log(np.float32([[1, 2, 3]] * 3))})
    done = run(dlc.compile(model), "eval", "--data", "rows", "--weights", "w.safetensors", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["loss"] == pytest.approx(np.mean(np.log(odds)))
    assert ("counts that padding as class 0" in done.stderr) == warns
