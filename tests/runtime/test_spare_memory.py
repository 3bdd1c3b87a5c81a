"""A shuffled fit that waits for its rows takes them into memory."""

import numpy as np
from helpers import read_log, run, slow_disk, write_npz

MODEL = """size length <= 8
input x: f32[batch, length]
input y: f32[batch, 16]
param w: f32[16] = 0
loss = mse_loss(sum(x, 1)[:, none] * w, y)
train { batch_size = 1024 }
"""


def test_it_changes_no_result_and_heeds_a_limit(dlc, build, tmp_path):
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
