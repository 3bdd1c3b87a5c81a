"""A recurrent model over run-time lengths gives one process's answers on several ranks."""

import json

import numpy as np
import pytest
from gpu.rig import assert_close, outcome
from helpers import run

from mpi.launcher import mpirun

pytestmark = pytest.mark.unsanitized  # Open MPI never frees all that it takes

MODEL = """
size length <= 9
input ids: i32[batch, length]
input label: i32[batch]
table, rnn = Embedding(20, 4), GRU(4, 3, bidirectional = true)
fn pool(total, state) { return 0.5 * total + dropout(state, 0.2), none }
states, _ = rnn(table(ids), lengths = lengths(ids))
loss = cross_entropy(scan(pool, zeros([batch, 6]), states, 1, reverse = true)[0], label)
train {
  optimizer = sgd(0.5)
  batch_size = 8
}
"""


def test_ranks_run_loops_on_their_own_rows(build, dlc, tmp_path):
    launcher = mpirun(build, 2)
    random = np.random.default_rng(0)
    rows = [{"ids": random.integers(0, 20, random.integers(1, 10)).tolist(), "label": row % 6} for row in range(9)]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    fit = [dlc.compile(MODEL, "--mpi"), "fit", "--data", tmp_path / "rows.jsonl", "--steps", 4, "--log-every", 1]
    run(*fit, "--out", tmp_path / "alone")
    run(*launcher, *fit, "--out", tmp_path / "shared", "--threads", 1)
    assert_close(outcome(tmp_path / "shared"), outcome(tmp_path / "alone"))
