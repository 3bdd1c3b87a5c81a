"""The training job that the MPI tests run."""

import numpy as np
from helpers import assert_allclose_by_name, read_safetensors, run, write_npz

# Tests of a stall wait this long. No sound rank may take as long, even for a checkpoint on a busy disk.
TIMEOUT = ["--timeout", 8]

# All that a split could get wrong: batch norm, dropout, a table, and a loss that is divided by a count.
MODEL = """
input x: f32[batch, 8]
input word: i32[batch]
input label: i32[batch]
table = Embedding(50, 256)
first = Linear(8, 256)
norm = BatchNorm1d(256)
last = Linear(256, 3)

output scores = last(dropout(tanh(norm(first(x) + table(word))), 0.25))
chosen = f32(x[:, 0] > 0)
loss = cross_entropy(scores, label) + sum(chosen * scores[:, 0] ** 2) / (1 + sum(chosen))
metric right = mean(f32(argmax(scores, 1) == label))

train {
  optimizer = sgd(0.01)
  batch_size = 16
}
"""


def make_rows(count):
    random = np.random.default_rng(0)
    integers = {name: random.integers(0, limit, count, np.int32) for name, limit in (("word", 50), ("label", 3))}
    return {"x": random.normal(size=(count, 8)).astype(np.float32)} | integers


class Job:
    """The executable, with 17 rows: its short batch of one leaves the other ranks empty."""

    def __init__(self, exe, folder):
        self.exe, self.folder = exe, folder
        self.data = write_npz(folder / "rows.npz", **make_rows(17))

    def fit(self, name, steps, *flags):
        out = self.folder / name
        return [self.exe, "fit", "--data", self.data, "--out", out, "--steps", steps, "--threads", 1, *flags]

    def assert_trained_as_one_process(self, name, steps, *flags):
        run(*self.fit("alone", steps, "--overwrite", *flags))
        found, wanted = (read_safetensors(self.folder / each / "last.safetensors") for each in (name, "alone"))
        assert_allclose_by_name(found, wanted, rtol=1e-4, atol=1e-5)
