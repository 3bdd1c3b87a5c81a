"""A shuffled fit that waits for its rows takes them into memory."""

import json

import numpy as np
from helpers import run, write_npz

MODEL = """size length <= 8
input x: f32[batch, length]
input y: f32[batch, 16]
param w: f32[16] = 0
loss = mse_loss(sum(x, 1)[:, none] * w, y)
train { batch_size = 1024 }
"""


def test_it_changes_no_result_and_heeds_a_limit(dlc, tmp_path):
    """Each input exceeds the first allowance, and reading their rows one by one takes several tenths of a second."""
    generator = np.random.default_rng(0)
    x, y = (generator.normal(size=(300_000, width)).astype("f4") for width in (8, 16))
    data = write_npz(tmp_path / "data.npz", x=x, y=y)
    found = []
    for flags in ([], ["--data-memory", "1M"]):
        out = tmp_path / str(len(flags))
        done = run(dlc.compile(MODEL), "fit", "--data", data, "--val", "1%", "--steps", 200, "--out", out, *flags)
        assert ("keeping x in memory" in done.stderr and "keeping y in memory" in done.stderr) == (not flags)
        found.append([json.loads(line).get("loss") for line in (out / "log.jsonl").read_text().splitlines()])
    assert found[0] == found[1]
