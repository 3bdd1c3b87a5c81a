"""A fit that waits for its rows says so, and takes them into memory if it shuffles them."""

import numpy as np
from helpers import read_log, run, slow_disk, write_npz

MODEL = """size length <= 8
input x: f32[batch, length]
input y: f32[batch, 16]
param w: f32[16] = 0
loss = mse_loss(sum(x, 1)[:, none] * w, y)
train { batch_size = 1024 }
"""


def test_waiting_for_data_is_told_apart_from_compute(dlc, build, tmp_path):
    exe = dlc.compile("input x: u8[batch, 10000]\nparam w: f32[1] = 0\nloss = mean(w * x[:, 0])\n")
    data = write_npz(tmp_path / "data.npz", x=np.zeros((64, 10000), np.uint8))
    done = run(exe, "--data", data, "--data-memory", 1, "--out", tmp_path / "run", env=slow_disk(build))
    assert "spent waiting for data" in done.stderr
    log = read_log(tmp_path / "run")
    assert sum(line["data_seconds"] for line in log) > sum(line["compute_seconds"] for line in log)


def test_taking_rows_into_memory_changes_no_result_and_heeds_a_limit(dlc, build, tmp_path):
    """Each input exceeds the first allowance."""
    generator = np.random.default_rng(0)
    x, y = (generator.normal(size=(300_000, width)).astype("f4") for width in (8, 16))
    data = write_npz(tmp_path / "data.npz", x=x, y=y)
    found = []
    for flags in ([], ["--data-memory", "1M"]):
        out = tmp_path / str(len(flags))
        options = ["--data", data, "--val", "1%", "--steps", 10, "--log-every", 1, "--out", out, *flags]
        done = run(dlc.compile(MODEL), "fit", *options, env=slow_disk(build))
        assert ("keeping x in memory" in done.stderr and "keeping y in memory" in done.stderr) == (not flags)
        found.append([line.get("loss") for line in read_log(out)])
    assert found[0] == found[1]
