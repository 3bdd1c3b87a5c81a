"""LSTM and GRU with `lengths` give the results and the gradients of PyTorch's packed sequences."""

from pathlib import Path

import numpy as np
import pytest
from gpu.rig import assert_close
from helpers import read_safetensors, run, write_npz

MODEL = """
size length <= 8
input x: f32[batch, length, 3]
input own: i32[batch]
input first: f32[batch, 4, 4]
rnn = KIND(3, 4, num_layers = 2, bidirectional = true)
h = transpose(first, 0, 1)
states, ends = rnn(x, [h, -h] if KIND == LSTM else h, lengths = own)
output steps = states
output last = transpose(cat(ends) if KIND == LSTM else ends, 0, 1)
loss = sum(cos(steps)) + sum(sin(last))
flag lr = 1.0
train { optimizer = sgd(lr) }
"""


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_lengths(pytorch, dlc, tmp_path, kind):
    random = np.random.default_rng(0)
    x, first = (random.normal(size=shape).astype("f4") for shape in [(4, 6, 3), (4, 4, 4)])
    data = ["--data", write_npz(tmp_path / "data.npz", x=x, first=first, own=np.array([3, 6, 1, 4], "i4"))]
    executable = dlc.compile(MODEL.replace("KIND", kind))
    weights = []
    for rate in 0, 1:
        run(executable, "fit", *data, "--steps", 1, "--set", f"lr={rate}", "--out", tmp_path / str(rate))
        weights.append(read_safetensors(tmp_path / f"{rate}/last.safetensors"))
    run(executable, "predict", *data, "--weights", tmp_path / "0/last.safetensors", "--out", tmp_path / "found.npz")
    write_npz(tmp_path / "weights.npz", **weights[0])
    run(pytorch, "-B", Path(__file__).with_name("packed.py"), kind, tmp_path)

    gradients = {name: weights[0][name] - weights[1][name] for name in weights[0]}
    assert_close(gradients | dict(np.load(tmp_path / "found.npz")), dict(np.load(tmp_path / "answers.npz")))
