"""bf16 together with micro-batches, recomputation, ranks, a sparse table, a run-time size, `on cpu` and an average."""

import json

import numpy as np
import pytest
from gpu.rig import outcome
from gpusim.simulated import require_nccl, simulator
from helpers import read_log, run, write_jsonl
from mpi.launcher import mpirun

pytestmark = pytest.mark.unsanitized

MODEL = """size length <= 6
input ids: i32[batch, length]
input label: i32[batch]
table, lstm = Embedding(3000, 8), LSTM(8, 8)
ups, downs = [Linear(8, 256) for i in range(4)], [Linear(256, 8) for i in range(4)]
on cpu { head = Linear(8, 5) }
h = lstm(table(ids), lengths = lengths(ids))[0]
for i in range(4) { h = h + downs[i](dropout(tanh(ups[i](h)), 0.1)) }
valid = arange(length) < lengths(ids)[:, none]
loss = cross_entropy(head(sum(where(valid[:, :, none], h, 0), 1)), label)
train {
  optimizer = sgd(0.5)
  ema = 0.5
  batch_size = 4000
}
"""
FLAGS = ["--precision", "bf16"]
RECOMPUTING = ["--memory-limit", "100M"]
BATCH_SIZE = 96


@pytest.fixture
def data(tmp_path):
    generator = np.random.default_rng(0)
    rows = [{"ids": generator.integers(0, 3000, 1 + row % 6).tolist(), "label": row % 5} for row in range(BATCH_SIZE)]
    return write_jsonl(tmp_path / "data.jsonl", rows)


def fit(words, data, name, *options, env=None):
    given = ["--data", data, "--val", data, "--steps", 1, "--batch-size", BATCH_SIZE, "--threads", 1]
    messages = run(*words, "fit", *given, "--out", data.parent / name, *options, env=env).stderr
    return messages, outcome(data.parent / name) | {"val_loss": np.array(read_log(data.parent / name)[-1]["val_loss"])}


def assert_nearer_than_f32(dlc, data, found):
    """Parts and ranks round where one plain process does, so they differ from it far less than f32 does."""
    narrow, wide = (fit([dlc.compile(MODEL, *flags)], data, str(len(flags)))[1] for flags in (FLAGS, []))
    ours, of_f32 = (sum(np.sum((other[name] - narrow[name]) ** 2) for name in narrow) ** 0.5 for other in (found, wide))
    assert ours < of_f32 / 10


def tight_limit(words, *options, env=None):
    given = ["plan", "--json", "--batch-size", BATCH_SIZE, "--threads", 1, *options]
    plan = json.loads(run(*words, *given, env=env).stdout)
    return ["--memory-limit", plan["fit_bytes"] - plan["fit"]["activation_bytes"] // 3]


def test_it_recomputes(dlc):
    assert "version=1" in dlc.dump(MODEL, "recompute", *FLAGS, *RECOMPUTING)


def test_on_mpi_ranks(dlc, build, data):
    launcher = mpirun(build, 2)
    exe = dlc.compile(MODEL, *FLAGS, *RECOMPUTING, "--mpi")
    messages, found = fit([*launcher, exe], data, "ranks", *tight_limit([*launcher, exe]))
    assert "in micro-batches" in messages
    assert_nearer_than_f32(dlc, data, found)


def test_on_several_gpus(dlc, build, data):
    require_nccl(build)
    env = simulator(build, devices=2)
    exe = dlc.compile(MODEL, *FLAGS, *RECOMPUTING, cuda=True)
    limit = tight_limit([exe], "--device", "cuda", "--ranks", 2, env=env)
    messages, found = fit([exe], data, "gpus", "--device", "cuda:all", *limit, env=env)
    assert "in micro-batches" in messages
    assert_nearer_than_f32(dlc, data, found)


# A key's bias has a gradient that is zero but for rounding.
ATTENTIVE = """const hides_padding = true
size length <= 20, masked
input ids: i32[batch, length]
input label: i32[batch]
table, query, key, value, head = Embedding(3000, 16), Linear(16, 16), Linear(16, 16), Linear(16, 16), Linear(16, 5)
valid = arange(length) < (lengths(ids)[:, none] + (0 if hides_padding else 99))
h = table(ids)
h = h + scaled_dot_product_attention(query(h), key(h), value(h), valid[:, none])
loss = cross_entropy(head(sum(where(valid[:, :, none], h, 0), 1)), label)
train { optimizer = sgd(0.1) }
"""


def test_a_forgotten_mask_is_told_from_rounding(dlc, data):
    given = ["fit", "--data", data, "--steps", 1, "--overwrite", "--out", data.parent / "run"]
    run(dlc.compile(ATTENTIVE, *FLAGS), *given)
    assert "padding changes" in run(dlc.compile(ATTENTIVE, *FLAGS, "-Dhides_padding=false"), *given, status=1).stderr
