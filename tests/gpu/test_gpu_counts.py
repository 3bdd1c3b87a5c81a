"""What `plan` says of a step on a GPU, against what the simulator counts when it runs one."""

import numpy as np
import pytest
from gpusim.simulated import simulator
from helpers import ROOT, run_json

from gpu.rig import Rig

TRANSFORMER = """const words = 67
input ids: i32[batch, 17]
layer Block() {
  norm, qkv, mix = LayerNorm(32), Linear(32, 96), Linear(32, 32)
  fn forward(x) {
    q, k, v = [y.reshape([batch, 16, 2, -1]).transpose(1, 2) for y in qkv(norm(x)).chunk(3, -1)]
    return x + gelu(mix(scaled_dot_product_attention(q, k, v, is_causal = true).transpose(1, 2).flatten(2)))
  }
}
word = Embedding(words, 32)
first, second = Block(), Block()
logits = linear(second(first(word(ids[:, :-1]))), word.weight)
loss = cross_entropy(logits.reshape([-1, words]), ids[:, 1:].flatten())
train {
  optimizer = adamw(1e-3)
  clip_norm = 1
  batch_size = 6
}
"""

CONVOLUTIONS = """input x: f32[batch, 8, 10, 10]
input label: i32[batch]
conv, norm, head = Conv2d(8, 16, 3, padding = 1), BatchNorm2d(16), Linear(16 * 25, 8)
loss = cross_entropy(head(max_pool2d(relu(norm(conv(x))), 2).flatten(1)), label)
train {
  optimizer = sgd(0.01, momentum = 0.9)
  batch_size = 6
}
"""

RECURRENT = """input x: f32[batch, 9, 8]
input label: i32[batch]
rnn, head = LSTM(8, 16, batch_first = true, bidirectional = true), Linear(32, 8)
loss = cross_entropy(head(mean(rnn(x)[0], 1)), label)
train {
  optimizer = adam(0.01)
  batch_size = 6
}
"""

generator = np.random.default_rng(0)
LABELS = generator.integers(0, 8, 12, "i4")
CASES = {
    "transformer": (TRANSFORMER, {"ids": generator.integers(0, 67, (12, 17), "i4")}),
    "convolutions": (CONVOLUTIONS, {"x": generator.normal(size=(12, 8, 10, 10)).astype("f4"), "label": LABELS}),
    "recurrent": (RECURRENT, {"x": generator.normal(size=(12, 9, 8)).astype("f4"), "label": LABELS}),
}


def planned_step(rig, *options):
    return rig.plan(*options)["fit"]


@pytest.mark.parametrize("case", CASES)
def test_the_plan_counts_what_the_simulator_does(dlc, build, tmp_path, case):
    rig = Rig(dlc, build, tmp_path, *CASES[case])
    for options in [[], ["--tf32"]]:
        planned = planned_step(rig, *options)
        rig.fit("cuda", 2, *options)
        step = rig.counts("step")[-1]
        assert planned["launches"] == step["launches"] + step["products"] + step["convolutions"]
        # NVRTC leaves out the few scores of a tile that it can prove hidden.
        tiled_flops = sum(kernel["fma_flops"] for kernel in rig.counts("kernel") if "tiled_attention" in kernel["name"])
        assert planned["flops"] - step["product_flops"] == pytest.approx(tiled_flops / 2, rel=0.05)
        assert planned["tensor_core_flops"] == step["tensor_core_flops"]
        # The plan cannot know which rows a lookup repeats.
        assert planned["bytes_moved"] == pytest.approx(step["bytes_moved"], rel=0.03)


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("model", "launches", "gigabytes_moved", "on_tensor_cores", "gibibytes"),
    [("gpt2", 350, 58, 0.99, 9.5), ("bert", 350, 16, 0.99, 3.3), ("resnet50", 520, 56, 0.95, 6)],
)
def test_full_size_models_stay_within_their_counts(
    dlc, build, model, launches, gigabytes_moved, on_tensor_cores, gibibytes
):
    simulator(build)  # skips without CUDA
    exe = dlc.compile(ROOT / f"bench/models/{model}.dl", "--precision", "bf16", cuda=True)
    plan = run_json(exe, "plan", "--device", "cuda", env={"CUDA_VISIBLE_DEVICES": ""})
    assert plan["fit"]["launches"] <= launches
    assert plan["fit"]["bytes_moved"] <= gigabytes_moved * 1e9
    assert plan["fit"]["tensor_core_flops"] >= on_tensor_cores * plan["fit"]["flops"]
    assert plan["fit_bytes"] <= gibibytes * 2**30
