"""Products on a GPU: with terms added, padded, and merged. Each path gives the CPU's answers."""

import re

import numpy as np
import pytest
from gpusim.simulated import simulator

from gpu.rig import Rig, assert_close, outcome

TRAIN = """train {
  optimizer = sgd(0.05)
  clip_norm = 100
  batch_size = 4
}
"""

# Biases and none, a residual connection, sums of gradients, odd sizes, a tied head, and layers that read data.
LAYERS = f"""input ids: i32[batch, 6]
input x: f32[batch, 6, 5]
word = Embedding(67, 24)
left, right = Linear(5, 8), Linear(5, 16)
query, key, value = Linear(24, 16), Linear(24, 8, bias = false), Linear(24, 16)
gate, up, down = Linear(24, 40, bias = false), Linear(24, 40, bias = false), Linear(40, 24)
odd, back = Linear(24, 19), Linear(19, 24)
mix, norm = Linear(16, 24), LayerNorm(24)
h = norm(word(ids) + cat([tanh(left(x)), sigmoid(right(x))], -1))
h += mix(tanh(query(h)) * value(h) * key(h).mean(-1, keepdim = true))
h += down(silu(gate(h)) * up(h))
h += back(tanh(odd(h)))
prompt, turn = Embedding(21, 24), Linear(24, 24)
prompts = turn(prompt.weight) + prompt.weight  # its rows are padded too
h += (h @ prompts.T / 24) @ prompts / 21
output logits = linear(h, word.weight) / 8
loss = cross_entropy(logits.reshape([-1, 67]), ids.flatten())
{TRAIN}"""

generator = np.random.default_rng(0)
ROWS = {"ids": generator.integers(0, 67, (7, 6), "i4"), "x": generator.normal(size=(7, 6, 5)).astype("f4")}
BF16 = ["--precision", "bf16"]


@pytest.mark.parametrize(("flags", "tolerance"), [(["--force-fast-paths"], 2e-5), (BF16, 2e-3)], ids=["f32", "bf16"])
def test_every_path_agrees_with_the_cpu(dlc, build, tmp_path, flags, tolerance):
    rig = Rig(dlc, build, tmp_path, LAYERS, ROWS, *flags)
    expected = outcome(rig.fit("cpu", 2))
    for without in [[], ["--no-fast-path", "cublaslt"], ["--no-fast-path", "all"]]:
        rounds_twice = flags == BF16 and "cublaslt" in without  # cuBLAS is given the sum of the terms in bf16
        found = outcome(rig.fit("cuda", 2, "--self-check", "strict", *without))
        assert_close(found, expected, 2**-6 if rounds_twice else tolerance)
        planned = rig.plan(*without)["fit"]
        rig.fit("cuda", 3, "--self-check", "off", *without)
        step = rig.counts("step")[-1]
        assert planned["launches"] == step["launches"] + step["products"]
        assert planned["tensor_core_flops"] == step["tensor_core_flops"]


BLOCK = f"""const words = 1027
input ids: i32[batch, 128]
word, norm = Embedding(words, 512), LayerNorm(512)
query, key, value, mix = [Linear(512, 512) for _ in range(4)]
gate, up, down = Linear(512, 1024, bias = false), Linear(512, 1024, bias = false), Linear(1024, 512)
h = norm(word(ids))
h += mix(tanh(query(h)) * tanh(key(h)) * value(h))
h += down(silu(gate(h)) * up(h))
loss = cross_entropy(linear(h, word.weight).reshape([-1, words]), ids.flatten())
{TRAIN}"""


@pytest.mark.parametrize("flags", [[], BF16], ids=["f32", "bf16"])
def test_a_layer_is_one_launch_and_its_gradients_two(dlc, build, flags):
    simulator(build)
    assert "gather_operand" not in dlc.dump(BLOCK, "cuda", *flags, cuda=True)
    dump = dlc.dump(BLOCK, "padding", *flags, cuda=True)
    step = re.search(r"== train, for the GPU ==\n(.*?)\n\n", dump, re.DOTALL)[1]
    operand_counts = [len(operands.split(", ")) for operands in re.findall(r"= contract (.*) axes", step)]
    assert len(operand_counts) == 3 * 5  # query with key and value, mix, gate with up, down, and the head
    assert operand_counts[:5] == [3, 4, 2, 4, 2]
    assert re.search(r"1088\] = contract", step)
