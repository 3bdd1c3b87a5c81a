"""The tiled kernels of attention, against those of the CPU."""

import re

import numpy as np
import pytest
from gpusim.simulated import simulator

from gpu.rig import Rig, assert_close, outcome

pytestmark = pytest.mark.unsanitized

BF16 = ("--precision", "bf16")

# Causal, over several tiles of a run-time length, with grouped heads, dropout, and padded keys that are NaN. Row 1
# sees no key.
DECODER = """size length <= 150
input x: f32[batch, length, 8]
input valid: bool[batch, length]
project, mix = Linear(8, 128), Linear(64, 4)
q, k, v = [y.reshape([batch, length, -1, 32]).transpose(1, 2) for y in project(x).split([64, 32, 32], -1)]
k += sqrt(f32(valid) - 1)[:, none, :, none]
y = scaled_dot_product_attention(q, k, v, valid[:, none, none], 0.2, is_causal = true, enable_gqa = true)
output out = mix(y.transpose(1, 2).flatten(2))
loss = mean((out - 1) ** 2)
train {
  optimizer = sgd(1)
  batch_size = 2
}
"""

# Learned queries that all rows share, a learned bias, heads whose rows are not aligned, and rows of nothing but -1e9.
POOLING = """input x: f32[batch, 70, 8]
input valid: bool[batch, 70]
param latents: f32[2, 19, 5] = normal([2, 19, 5], 0, 1)
param bias: f32[2, 1, 70] = normal([2, 1, 70], 0, 1)
key, value = Linear(8, 10), Linear(8, 42)
k, v = [p(x).reshape([batch, 70, 2, -1]).transpose(1, 2) for p in [key, value]]
output out = scaled_dot_product_attention(latents, k, v, bias + where(valid[:, none, none], 0.0, -1e9))
loss = mean((out - 1) ** 2)
train {
  optimizer = sgd(1)
  batch_size = 2
}
"""


def columns(length):
    generator = np.random.default_rng(0)
    valid = generator.random((4, length)) < 0.8
    valid[1] = False
    return {"x": generator.normal(size=(4, length, 8)).astype("f4"), "valid": valid}


CASES = {"decoder": (DECODER, columns(141)), "pooling": (POOLING, columns(70))}


def fit(rig, device, *options, **settings):
    """Gives the messages and the outcome."""
    out = rig.new_path("run")
    done = rig.run("fit", device, "--steps", 2, "--log-every", 1, "--out", out, *options, **settings)
    return done.stderr, outcome(out)


def kernels(rig, name):
    return [kernel for kernel in rig.counts("kernel") if name in kernel["name"] and kernel["launches"]]


@pytest.mark.parametrize("case", CASES)
def test_f32_agrees_with_the_cpu(dlc, build, tmp_path, case):
    rig = Rig(dlc, build, tmp_path, *CASES[case])
    expected = fit(rig, "cpu")[1]
    assert all(np.isfinite(tensor).all() for tensor in expected.values())
    assert_close(fit(rig, "cuda", capability=75)[1], expected)
    assert len(kernels(rig, "tiled_attention")) == 3
    assert_close(fit(rig, "cuda:0,1", devices=2)[1], expected)


@pytest.mark.parametrize("case", CASES)
def test_tensor_cores_agree_with_the_cpu_and_meet_in_no_bank(dlc, build, tmp_path, case):
    rig = Rig(dlc, build, tmp_path, *CASES[case], *BF16)
    expected = fit(rig, "cpu")[1]
    assert_close(fit(rig, "cuda", "--self-check", "strict")[1], expected, 1e-2)
    counted = [(kernel["tensor_core_flops"] > 0, kernel["matrix_bank_conflicts"]) for kernel in kernels(rig, "mma_")]
    assert counted == [(True, 0)] * 3


def test_an_older_gpu_and_a_failed_check_take_the_plain_kernels(dlc, build, tmp_path):
    rig = Rig(dlc, build, tmp_path, *CASES["pooling"], *BF16)
    messages, plain = fit(rig, "cuda", capability=75)
    assert "attention" not in messages
    assert not kernels(rig, "mma_")
    assert_close(plain, fit(rig, "cpu")[1], 1e-2)
    messages, found = fit(rig, "cuda", faults="wrong:mma_")
    assert (
        len(re.findall(r"warning: model.dl:7.* fails its self-check for kernel attention.* Falling back", messages))
        == 3
    )
    assert_close(found, fit(rig, "cuda", "--no-fast-path", "mma-attention")[1], 0)


def test_the_plan_counts_the_tiles_that_causality_leaves(dlc, build, tmp_path):
    rig = Rig(dlc, build, tmp_path, DECODER, columns(150), *BF16)
    planned = rig.plan()["fit"]
    fit(rig, "cuda", "--self-check", "off")
    assert planned["tensor_core_flops"] == rig.counts("step")[-1]["tensor_core_flops"]
    steps, heads, products, visible_tiles = 2, 4, 2 + 3 + 4, 1 + 2 + 3
    computed = sum(kernel["tensor_core_flops"] for kernel in kernels(rig, "mma_"))
    assert computed == steps * heads * products * visible_tiles * 2 * 64 * 64 * 32


# ---- What the compiler makes ----

BLOCK = """input ids: i32[batch, {length}]
words = Embedding(10, 256)
x, valid = words(ids), ids != 0
{heads}
mix = Linear(256, 256)
y = scaled_dot_product_attention(q, k, v, {options})
loss = mean(mix(y.transpose(1, 2).flatten(2)) ** 2)
train {{ optimizer = sgd(1) }}
"""
CHUNKS = """project = Linear(256, 768)
q, k, v = [t.reshape([batch, x.shape[1], {count}, -1]).transpose(1, 2) for t in project(x).chunk(3, -1)]"""
HEADS = {
    "chunks": CHUNKS.format(count=4),
    "layers": "layers = [Linear(256, 256) for _ in range(3)]\n"
    "q, k, v = [p(x).reshape([batch, x.shape[1], 4, -1]).transpose(1, 2) for p in layers]",
    "stacked": "project = Linear(256, 768)\n"
    "z = project(x).reshape([batch, x.shape[1], 3, 4, -1]).permute([2, 0, 3, 1, 4])\nq, k, v = z[0], z[1], z[2]",
}


@pytest.mark.parametrize("heads", HEADS)
def test_three_launches_stand_between_the_products_and_keep_no_scores(dlc, build, heads):
    simulator(build)
    model = BLOCK.format(length=500, heads=HEADS[heads], options="valid[:, none, none], 0.1")
    dump = dlc.dump(model, "kernels", *BF16, cuda=True)
    train = dump.split("== train, for the GPU ==")[1].split("\n==")[0]
    assert "500, 500" not in train
    launches = re.findall(r"kernel \d+, (\w+).*((?:\n  p\d+ .*)*)", train)
    forward, by_queries, by_keys = (operands for name, operands in launches if name.startswith("attention"))

    def tensors(operands, way):
        return set(re.findall(rf"{way} +(b\d+) .* bf16\[", operands))

    def users(tensor, way):
        return {name for name, operands in launches if tensor in tensors(operands, way)}

    [projected], [result] = tensors(forward, "reads"), tensors(forward, "writes")
    [gradients] = tensors(by_queries + by_keys, "writes")
    assert users(projected, "writes") == {"contract"}
    assert users(result, "reads") == {"contract", "attention_delta"}
    assert "contract" in users(gradients, "reads")


def test_a_larger_head_is_taken_apart(dlc, build):
    simulator(build)
    model = BLOCK.format(length=9, heads=CHUNKS.format(count=1), options="is_causal = true")
    graphs = dlc.dump(model, "decompose", cuda=True)
    assert "attention" not in graphs[graphs.index(", for the GPU") :]


def test_the_kernels_that_hold_most_do_not_spill(dlc, build):
    simulator(build)
    options = "valid[:, none, :, none] & valid[:, none, none], is_causal = true"
    model = BLOCK.format(length=1000, heads=CHUNKS.format(count=2), options=options)
    report = dlc.dump(model, "registers", *BF16, "--gpu-arch", "sm_75,sm_80,sm_90,sm_120", cuda=True)
    spills = re.findall(r"properties for k\d+_(mma|tiled)_attention.*\n.* (\d+) bytes spill stores", report)
    assert sorted(spills) == [("mma", "0")] * 3 * 3 + [("tiled", "0")] * 3 * 4
