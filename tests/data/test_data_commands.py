"""The data side of compiled executables: labels travel with the weights, and any format gives the same run."""

import csv

import numpy as np
import pytest
from data_files import jsonl_bytes, tfrecord_bytes
from helpers import read_safetensors, run, run_json, write_npz

MODEL = """
input x: f32[batch, 3]
input kind: i32[batch]
head = Linear(3, 3)
logits = head(x)
output guess = argmax(logits, -1)
output probs = softmax(logits, -1)
loss = cross_entropy(logits, kind)
metric acc = accuracy(argmax(logits, -1), kind)
train {
  optimizer = adam(0.2)
  batch_size = 8
  epochs = 5
}
"""
NAMES = np.array(["bird", "cat", "dog"])
KINDS = np.arange(50)[::-1] % 3
X = np.eye(3)[KINDS] * 2.5


def write_table(path, rows):
    lines = (f"r{row};{';'.join(map(str, X[row]))};{NAMES[KINDS[row]]}\n".replace(".", ",") for row in rows)
    path.write_text("Id;X1;X2;X3;Kind\n" + "".join(lines))
    return path


@pytest.fixture(scope="module", name="trained")
def trained_fixture(dlc, tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("trained"), dlc.compile(MODEL)
    train, val = write_table(folder / "train.csv", range(50)), write_table(folder / "val.csv", [2])
    run(model, "fit", "--data", train, "--val", val, "--out", folder / "run")
    return model, folder / "run"


def test_every_format_trains_to_the_same_bits(trained, tmp_path):
    model, expected = trained[0], read_safetensors(trained[1] / "last.safetensors")
    write_npz(tmp_path / "npz.npz", x=X, kind=KINDS)
    (tmp_path / "jsonl").write_bytes(jsonl_bytes(x=X, kind=NAMES[KINDS]))
    (tmp_path / "tfrecord").write_bytes(tfrecord_bytes(x=X, kind=NAMES[KINDS]))
    for name in ("npz.npz", "jsonl", "tfrecord"):
        run(model, "fit", "--data", tmp_path / name, "--out", tmp_path / f"{name}-run")
        weights = read_safetensors(tmp_path / f"{name}-run/last.safetensors")
        assert weights["head.weight"].tobytes() == expected["head.weight"].tobytes()


@pytest.mark.parametrize("checkpoint", ["best.safetensors", "last.safetensors"])
def test_labels_are_stored_with_the_weights(trained, tmp_path, checkpoint):
    model, weights = trained[0], ("--weights", trained[1] / checkpoint)
    dogs = write_table(tmp_path / "dogs.csv", np.flatnonzero(KINDS == 2))
    assert run_json(model, "eval", "--data", dogs, *weights)["acc"] == 1
    dogs.write_text(dogs.read_text() + "r;0;0;0;fox\n")
    assert '"fox" is not one of the 3 labels of kind' in run(model, "eval", "--data", dogs, *weights, status=1).stderr


def test_predict_passes_ids_through_in_order_and_needs_no_labels(trained, tmp_path):
    rows = np.random.default_rng(0).permutation(50)
    (tmp_path / "new").write_bytes(jsonl_bytes(id=rows, x=X[rows]))
    flags = ("--id", "id", "--outputs", "guess", "--decode", "guess=kind", "--out", tmp_path / "out.csv")
    run(trained[0], "predict", "--data", tmp_path / "new", "--weights", trained[1] / "last.safetensors", *flags)
    written = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert written == [["id", "guess"], *([str(row), NAMES[KINDS[row]]] for row in rows)]
