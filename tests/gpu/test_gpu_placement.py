"""`on cpu` and `on gpu`: where work goes, what that moves, and that it changes no result."""

import re

import numpy as np
import pytest
from gpusim.simulated import simulator
from helpers import write_npz

from gpu.rig import Rig, assert_close, outcome

MODEL = """input id: i32[batch, 3]
input x: f32[batch, 16]
input label: i32[batch]
on cpu {
  table = Embedding(5000, 16)
}
buffer seen: f32[16] = 0
first = Linear(16, 16)
head = Linear(16, 4)
h = first(x) + table(id).sum(1)
on cpu {
  h = tanh(h) * x
  buffer level: f32[16] = 0
  on gpu {
    h = h * 2
  }
  seen := seen + h.mean(0)
}
level := h.mean(0)
output logits = head(h)
loss = cross_entropy(logits, label)
train {
  optimizer = adam(0.01, eps = 1e-3)
  clip_norm = 0.5
  ema = 0.9
  batch_size = 8
}
"""


def rows():
    generator = np.random.default_rng(0)
    ids, labels = generator.integers(0, 5000, (20, 3), "i4"), generator.integers(0, 4, 20, "i4")
    return {"id": ids, "x": generator.normal(size=(20, 16)).astype("f4"), "label": labels}


@pytest.fixture
def rig(dlc, build, tmp_path):
    return Rig(dlc, build, tmp_path, MODEL, rows())


def test_pinning_changes_no_result(rig):
    on_cpu, on_gpu = (rig.fit(device, 4, "--val", rig.data) for device in ("cpu", "cuda"))
    assert_close(outcome(on_gpu), outcome(on_cpu))
    assert_close(rig.predict("cuda", on_cpu), rig.predict("cpu", on_cpu))


def test_the_plan_shows_what_moves_and_the_table_does_not(rig):
    text = rig.run("plan", "cuda").stdout
    assert "weight table.weight" in text
    assert re.search(r"copy of 512 B\w* to the cpu", text)
    plan = rig.plan()["fit"]
    assert plan["to_gpu_bytes"] + plan["to_host_bytes"] < 5000 * 16 * 4 / 20
    totals = []
    for steps in (1, 2):
        rig.fit("cuda", steps)
        totals.append(rig.counts("total")[0]["bytes_to_device"])
    assert totals[1] - totals[0] == plan["to_gpu_bytes"]


def test_the_dump_gives_reasons_and_bytes(dlc, build):
    simulator(build)
    dump = dlc.dump(MODEL, "placement", cuda=True)
    for pattern in [
        r"cpu .* state table\.weight .* pinned by `on cpu`",
        r"gpu .* state head\.weight .* the default",
        r"cpu .* lookup .* its table is on the cpu .*model\.dl:10",
        r"cpu .* tanh .* pinned by `on cpu` .*model\.dl:12",
        r"gpu .* mul .* pinned by `on gpu` .*model\.dl:15",
        r"cpu .* transfer .* from the gpu: 512 bytes",
        r"moved for a batch of 8.* \d+ bytes to the gpu, \d+ bytes to the cpu",
    ]:
        assert re.search(pattern, dump), pattern


def test_only_heavy_pinned_work_is_warned_of(dlc, build):
    simulator(build)
    model = "input x: f32[batch, 256]\na = Linear(256, 256)\nb = Linear(256, 256)\nh = a(x)\n"
    model += "on cpu {{\n  h = h * 2\n  h = {}\n}}\nloss = mean(h * h)\n"
    heavy, light = (dlc(dlc.source(model.format(h)), "--dump", "placement").stderr for h in ("b(h)", "h + b.bias"))
    assert re.search(r"model\.dl:7:\d+: warning: `on cpu` keeps \d\d% of the work of a training step", heavy)
    assert "on cpu" not in light


@pytest.mark.parametrize(("column", "line"), [("id", 10), ("label", 21)])
def test_a_fault_on_either_side_stops_the_run(rig, column, line):
    columns = rows()
    columns[column][9] = -77
    write_npz(rig.data, **columns)
    message = rig.run("fit", "cuda", "--steps", 6, "--out", rig.new_path("run"), status=1).stderr
    assert f"model.dl:{line}" in message
    assert "-77" in message
