"""Metrics that are vectors or matrices: in eval, in the log, and as what chooses the best weights."""

import numpy as np
import pytest
from helpers import read_log, run, run_json

MODEL = """
input guess: i32[batch]
input kind: i32[batch]
input x: f32[batch, 2]

param scale: f32[2] = ones([2])
loss = mean((x * scale) ** 2)
metric confusion = confusion_matrix(guess, kind, 4)
metric recalls = recall(guess, kind, classes = 4, average = none)
metric sizes = mean(abs(x * scale), 0)
train {
  optimizer = sgd(0.1)
  keep_best = sizes
  batch_size = 2
}
"""
TABLE = "guess,kind,x0,x1\n0,cat,1,2\n0,cat,1,2\n1,cat,1,2\n1,dog,1,2\n0,émeu,6,2\n"
CONFUSION = [[2, 1, 0, 0], [0, 1, 0, 0], [1, 0, 0, 0], [0, 0, 0, 0]]
PRINTED = """
confusion (a row for each label, a column for each prediction):
        cat  dog  émeu  3
  cat     2    1     0  0
  dog     0    1     0  0
  émeu    1    0     0  0
  3       0    0     0  0

         precision      recall          f1     support
  cat       0.6667      0.6667      0.6667           3
  dog       0.5000      1.0000      0.6667           1
  émeu   undefined      0.0000      0.0000           1
  3      undefined   undefined   undefined           0

recalls:
  cat   0.666667
  dog   1
  émeu  0
  3     undefined
"""


def test_vectors_and_a_confusion_matrix(dlc, tmp_path):
    exe = dlc.compile(MODEL)
    (tmp_path / "data.csv").write_text(TABLE)
    run(
        exe,
        "fit",
        "--data",
        "data.csv",
        "--val",
        "data.csv",
        "--epochs",
        3,
        "--labels",
        "kind=cat,dog,émeu",
        cwd=tmp_path,
    )
    log = read_log(tmp_path / "run")
    validations = [line for line in log if "val_sizes" in line]
    assert [line["val_confusion"] for line in validations] == [CONFUSION] * 3

    command = [exe, "eval", "--data", "data.csv", "--weights", "run/best.safetensors"]
    scores = run_json(*command, "--batch-size", 3, cwd=tmp_path)
    assert scores["confusion"] == CONFUSION
    assert scores["recalls"] == [pytest.approx(2 / 3), 1, 0, None]
    means = [np.mean(line["val_sizes"]) for line in validations]
    assert len(set(means)) == 3
    assert scores["sizes"] == pytest.approx(validations[np.argmax(means)]["val_sizes"])
    assert run(*command, cwd=tmp_path).stdout.endswith(PRINTED)
