"""Products skip the rows that are zero, and the compiler zeroes those that nothing needs."""

import re

import numpy as np
import pytest
from graph.random_check import Case, FixedProgram, assert_agree
from helpers import run, write_jsonl, write_npz, write_safetensors

START = """train { optimizer = sgd(0.1) }
visible, other = x[..., 0] > -0.3, x[..., 1] > 0
fn block(h) {
  q, k, v = (h @ a).chunk(3, -1)
  h = layer_norm(h + scaled_dot_product_attention(q, k, v, visible[:, none]) @ b, [18])
  return h + gelu(h @ b.T) @ b
}
h = tanh(x @ first)
"""

# What is read of the tokens, and how many products' operands are then zeroed.
READINGS = {
    "masked_mean": ("sum(block(block(h)) * visible[..., none], 1)", 8),
    "first_token": ("block(block(h))[:, 0]", 7),  # the last product's operand is sliced instead
    "flat_labels": ("where(other.flatten()[:, none], tanh(h @ b).flatten(0, 1) @ b, 0).reshape([batch, -1])", 2),
    "two_masks": ("sum(where(visible[..., none], h @ b, 0) + (h @ b.T) * other[..., none], 1)", 0),
    "mixed_tokens": ("sum(cumsum(h @ b, 1) * visible[..., none], 1)", 0),
    "divides_by_its_rows": ("sum((h @ b) / sum(abs(h @ b), -1, true) * visible[..., none], 1)", 0),
}


@pytest.mark.parametrize("name", READINGS)
def test_results_and_gradients_match_the_interpreter(dlc, build, tmp_path, name):
    reading, zeroed = READINGS[name]
    weights = {"first": (4, 18), "b": (18, 18)} | ({"a": (18, 54)} if "block" in reading else {})
    program = FixedProgram((23, 4), weights, f"{START}output y = {reading}\nloss = mean(sin(y))")
    before, after = (
        dlc.dump(program.text, stage, "--force-fast-paths").split("== predict ==")[1].split("\n==")[0].count("= select")
        for stage in ("recompute", "dead-rows")
    )
    assert after - before == zeroed
    case = Case.draw(dlc, build, program, 0, 4)
    exe = dlc.compile(program.text, "--force-fast-paths")
    one, three = (case.execute(exe, tmp_path, "--threads", threads) for threads in (1, 3))
    assert_agree(one, case.expected, program)
    assert all(np.array_equal(one[key], three[key]) for key in case.expected), "threads changed the bits"


def test_zero_rows_are_not_multiplied(dlc, tmp_path):
    """Zero times infinity would be NaN."""
    model = "input x: f32[batch, 256]\nparam w: f32[256, 256] = 0\noutput y = x @ w + 1\n"
    is_zero = np.random.default_rng(0).random(300) < 0.4
    is_zero[[0, 299]] = True
    x = np.where(is_zero[:, None], np.float32(-0.0), np.ones((300, 256), "f4"))
    x[~is_zero, :255] *= np.arange(300)[~is_zero, None] % 2  # some rows have only their last element
    w = np.ones((256, 256), "f4")
    w[-1, 0] = np.inf
    data, weights = write_npz(tmp_path / "x.npz", x=x), write_safetensors(tmp_path / "w.safetensors", {"w": w})
    out = tmp_path / "y.npz"
    run(dlc.compile(model), "predict", "--data", data, "--weights", weights, "--batch-size", 300, "--out", out)
    expected = np.ones((300, 256), "f4")
    expected[~is_zero] += x[~is_zero] @ w
    np.testing.assert_array_equal(np.load(out)["y"], expected)


@pytest.fixture(scope="module")
def linear(dlc):
    return dlc.compile("input x: f32[batch, 300]\nparam w: f32[200, 300] = 0\noutput y = x @ w.T\n")


@pytest.mark.parametrize(
    ("sparse", "density", "is_skipped"), [("x", 0.5, True), ("x", 0.8, False), ("w", 0.1, True), ("w", 0.5, False)]
)
def test_an_operands_many_zeros_are_not_multiplied(linear, tmp_path, sparse, density, is_skipped):
    """The other operand has an infinity, where this one has only zeros."""
    generator = np.random.default_rng(0)
    arrays = {
        "x": generator.integers(1, 9, (150, 300)).astype("f4"),
        "w": generator.integers(1, 9, (200, 300)).astype("f4"),
    }
    arrays[sparse] *= generator.random(arrays[sparse].shape) < density
    arrays[sparse][:, 7] = 0
    expected = arrays["x"] @ arrays["w"].T
    arrays["w" if sparse == "x" else "x"][3, 7] = np.inf
    if not is_skipped:
        expected[np.s_[:, 3] if sparse == "x" else 3] = np.nan
    data = write_npz(tmp_path / "x.npz", x=arrays["x"])
    weights = write_safetensors(tmp_path / "w.safetensors", {"w": arrays["w"]})
    run(linear, "predict", "--data", data, "--weights", weights, "--batch-size", 150, "--out", tmp_path / "y.npz")
    np.testing.assert_array_equal(np.load(tmp_path / "y.npz")["y"], expected)


def test_rows_of_unlike_length_share_a_run_where_padding_is_skipped(dlc, tmp_path):
    model = """size length <= 64, masked
        input ids: i32[batch, length]
        embedding, up, down = Embedding(10, 512), Linear(512, 2048), Linear(2048, 512)
        is_real = arange(length) < lengths(ids)[:, none]
        output y = sum(where(is_real[..., none], down(gelu(up(embedding(ids)))), 0), 1)
    """
    data = write_jsonl(tmp_path / "x.jsonl", [{"ids": [1] * length} for length in range(1, 65)])
    weights = {"embedding.weight": (10, 512), "up.weight": (2048, 512), "down.weight": (512, 2048)}
    weights |= {"up.bias": 2048, "down.bias": 512}
    saved = write_safetensors(tmp_path / "w.safetensors", {name: np.ones(size, "f4") for name, size in weights.items()})

    def count_runs(*options):
        command = ["predict", "--data", data, "--weights", saved, "--batch-size", 64, "--out", tmp_path / "y.npz"]
        return 1 + int(
            re.search(r"mean of (\d+) run", run(dlc.compile(model, *options), *command, "--profile").stdout)[1]
        )

    assert count_runs() <= 0.7 * count_runs("-O0")  # which zeroes no rows
