"""A step on a GPU takes few launches and few passes over memory, and still gives the CPU's answers."""

import re

import numpy as np
import pytest

from gpu.rig import Rig, assert_close, outcome


def launches(rig):
    return rig.plan()["fit"]["launches"]


def assert_trains_as_the_cpu_does(rig, steps=2):
    on_cpu = outcome(rig.fit("cpu", steps))
    assert_close(outcome(rig.fit("cuda", steps)), on_cpu)


MANY_WEIGHTS = """const count = 3
input x: f32[batch, 6]
layer Scale(width) {
  param gain: f32[width, 6] = normal([width, 6], 0, 1)
  fn forward(x) { return mean(gain * x[:, none], 1) }
}
scales = [Scale(1 + i % 5) for i in range(count)]
loss = mean(stack([scale(x) for scale in scales]) ** 2)
train {
  optimizer = adamw(0.01, eps = 1e-3)
  clip_norm = 0.1
  batch_size = 4
}
"""


def test_clipping_and_updates_take_no_more_launches_for_more_weights(dlc, build, tmp_path):
    generator = np.random.default_rng(0)
    rows = {"x": generator.normal(size=(8, 6)).astype("f4")}
    few, many = (Rig(dlc, build, tmp_path, MANY_WEIGHTS, rows, "-D", f"count={count}") for count in (10, 60))
    assert launches(many) <= launches(few) + 3
    assert_trains_as_the_cpu_does(many)


LOSS = """const classes = 20000
input x: f32[batch, 4]
input offset: f32[batch, classes]
input label: i32[batch]
head = Linear(4, classes, bias = false)
loss = cross_entropy(head(x) + offset, label{options})
train {{
  optimizer = sgd(0.1)
  batch_size = 16
}}
"""


@pytest.mark.parametrize("options", ["", ", weight = 1 + arange(classes) / classes, ignore_index = 3"])
def test_one_kernel_gives_the_loss_and_its_gradient(dlc, build, tmp_path, options):
    generator = np.random.default_rng(0)
    offset = generator.normal(size=(16, 20000)).astype("f4") * 30
    offset[:, 5000:9000] = -np.inf
    offset[1] -= 1e4
    rows = {"x": generator.normal(size=(16, 4)).astype("f4"), "offset": offset, "label": np.arange(16, dtype="i4")}
    rig = Rig(dlc, build, tmp_path, LOSS.format(options=options), rows)
    assert_trains_as_the_cpu_does(rig, steps=1)
    (kernel,) = [kernel for kernel in rig.counts("kernel") if re.search("exp", kernel["name"]) and kernel["launches"]]
    # The logits' two terms, and any weights, are read once for the maximum and the sum, and once for the gradient.
    assert 32 * kernel["load_sectors"] <= 2.2 * (3 if options else 2) * offset.nbytes
    assert kernel["store_bytes"] == pytest.approx(offset.nbytes, rel=0.01)


COLUMNS = """size length <= 1100
input x: f32[batch, length, 24]
param shift: f32[24] = zeros([24])
loss = mean(tanh(x + shift)) + mean(max(x * (1 + shift), 1))
train {
  optimizer = sgd(0.1)
  batch_size = 3
}
"""


def test_a_sum_of_few_columns_is_cut_into_parts(dlc, build, tmp_path):
    generator = np.random.default_rng(0)
    rig = Rig(dlc, build, tmp_path, COLUMNS, {"x": generator.normal(size=(3, 1031, 24)).astype("f4") - 6})
    assert_trains_as_the_cpu_does(rig)
    assert re.search(r"sum: f32\[batch, [^]]*length[^]]*, 1, 24\]", dlc.dump(COLUMNS, "schedule", cuda=True))


RECURRENT = """const both = true
input x: f32[batch, 30, 8]
rnn = {kind}(8, 16, bidirectional = both)
loss = mean(rnn(x)[0] ** 2)
train {{ optimizer = sgd(0.1) }}
"""


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_both_directions_share_their_launches(dlc, build, tmp_path, kind):
    generator = np.random.default_rng(0)
    rows = {"x": generator.normal(size=(4, 30, 8)).astype("f4")}
    one, two = (
        Rig(dlc, build, tmp_path, RECURRENT.format(kind=kind), rows, "-D", f"both={both}") for both in ("false", "true")
    )
    assert launches(two) <= launches(one) + 10
