"""dlc --weights."""

import numpy as np
import pytest
from helpers import read_safetensors, run, write_safetensors
from small_model import MODEL, WEIGHTS, assert_predicts, guess, write_inputs


def test_one_file_predicts_alone(dlc, tmp_path):
    rows, _ = write_inputs(tmp_path)
    run(dlc.compile(MODEL), "fit", "--data", rows, "--steps", 3, "--out", tmp_path / "run")
    checkpoint = tmp_path / "run/last.safetensors"
    trained = read_safetensors(checkpoint)
    dlc(dlc.source(MODEL), "--no-cuda", "--weights", checkpoint, "-o", tmp_path / "exe")
    checkpoint.unlink()

    run(tmp_path / "exe", "predict", "--data", rows, "--out", tmp_path / "alone.npz")
    np.testing.assert_allclose(np.load(tmp_path / "alone.npz")["guess"], guess(trained), atol=1e-5)
    embedded = {name for name, x in trained.items() if x.size > 2 and x.tobytes() in (tmp_path / "exe").read_bytes()}
    assert embedded == set(WEIGHTS) != set(trained)
    assert_predicts(tmp_path, tmp_path / "exe")  # its own --weights wins


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"second.bias": None}, ["second.bias"]),
        ({"third.bias": np.zeros(3, np.float32)}, ["third.bias"]),
        ({"second.bias": np.zeros(3, np.int32)}, ["second.bias", "I32"]),
        ({"first.weight": np.zeros((7, 20), np.float32)}, ["first.weight", "[7, 20]", "[20, 7]"]),
    ],
)
def test_weights_that_do_not_fit(dlc, tmp_path, changes, words):
    tensors = {name: tensor for name, tensor in (WEIGHTS | changes).items() if tensor is not None}
    path = write_safetensors(tmp_path / "wrong.safetensors", tensors)
    message = dlc(dlc.source(MODEL), "--weights", path, "-o", tmp_path / "exe", status=1).stderr
    assert all(word in message for word in ["wrong.safetensors", *words])
    assert "--partial" not in message  # only the executable has that flag
    assert not (tmp_path / "exe").exists()


def test_a_damaged_or_missing_file(dlc, tmp_path):
    _, path = write_inputs(tmp_path)
    assert "one of the inputs" in dlc(dlc.source(MODEL), "--weights", path, "-o", path, status=1).stderr
    path.write_bytes(path.read_bytes()[:-5])
    for bad in (path, tmp_path / "absent"):
        assert bad.name in dlc(dlc.source(MODEL), "--check", "--weights", bad, status=1).stderr
