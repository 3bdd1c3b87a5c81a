"""A step on a few rows of a table takes no longer in a larger table, and tables may be very large."""

import re

import numpy as np
import pytest
from gpusim.simulated import read_report, simulator
from helpers import assert_allclose_by_name, read_safetensors, run, write_npz

# Ids of each power of `batch`, which overlap; a padding row; and a table of scalars.
MODEL = """input ids: i32[batch, 3]
input other: i32[batch]
input y: f32[batch]
flag rate = 0.1
table = Embedding({rows}, 5, padding_idx = 1)
param bias: f32[{rows}] = 0.5
pairs = mean(table(other[:, none] + other) ** 2)
out = sum(sin(table(ids)) * table(arange(3) * 2), [1, 2]) + sum(table(other), 1) + bias[other] + pairs
loss = mse_loss(out, y) {more}
train {{
  batch_size = 4
  {settings}
}}
"""
READS_ALL = "+ 0 * (sum(table.weight) + sum(bias))"  # which takes the dense update

SAME_AS_DENSE = [
    "optimizer = sgd(rate)",
    "optimizer = sgd(warmup(rate, 3), maximize = true)\nclip_norm = 0.5\nclip_value = 0.3",
    "optimizer = adagrad(rate, lr_decay = 0.1, initial_accumulator_value = 0.01)\nclip_norm = 0.5",
]
LAZY = ["optimizer = adam(rate, lazy = true)", "optimizer = adamw(rate, lazy = true, amsgrad = true)\nclip_norm = 0.5"]


def model(rows, settings, more=""):
    return MODEL.format(rows=rows, settings=settings, more=more)


def fit(exe, folder, *options, env=None):
    generator = np.random.default_rng(0)
    ids, other = generator.integers(0, 9, (10, 3), "i4"), generator.integers(0, 5, 10, "i4")
    data = write_npz(folder / "data.npz", ids=ids, other=other, y=generator.normal(size=10).astype("f4"))
    run(exe, "fit", "--data", data, "--steps", 4, "--out", folder / "run", "--overwrite", *options, env=env)
    return read_safetensors(folder / "run/last.safetensors")


def assert_same(found, expected):
    assert_allclose_by_name(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["fused", "O0"])
@pytest.mark.parametrize("settings", SAME_AS_DENSE + LAZY)
def test_no_loop_grows_with_the_table(dlc, settings, flags):
    def extents(rows):
        phases = re.split(r"^== (.*) ==$", dlc.dump(model(rows, settings), "kernels", *flags), flags=re.MULTILINE)
        steps = [text for name, text in zip(phases[1::2], phases[2::2], strict=True) if name == "train"]
        return re.findall(r"i\d+ < ([\w*^]+)", "".join(steps))

    assert extents(100003) == extents(10**8) != []


@pytest.mark.parametrize("settings", [*SAME_AS_DENSE, "optimizer = sgd(rate, weight_decay = 0.1)\nclip_norm = 0.5"])
def test_the_result_is_the_dense_updates(dlc, tmp_path, settings):
    expected = fit(dlc.compile(model(5003, settings, READS_ALL)), tmp_path)
    assert_same(fit(dlc.compile(model(5003, settings)), tmp_path), expected)


@pytest.mark.parametrize("settings", [SAME_AS_DENSE[1], LAZY[1]])
def test_on_a_gpu(dlc, build, tmp_path, settings):
    def on_gpu(rows):
        report = tmp_path / f"{rows}.jsonl"
        exe = dlc.compile(model(rows, settings), cuda=True)
        weights = fit(exe, tmp_path, "--device", "cuda", env=simulator(build, report=report))
        assert_same(weights, fit(exe, tmp_path, "--device", "cpu"))
        step = read_report(report, "step")[1]
        return step["load_bytes"], step["store_bytes"]

    assert on_gpu(2003) == on_gpu(20011)


def test_a_gradient_that_is_not_finite_is_found(dlc, tmp_path):
    text = (
        "input ids: i32[batch]\nparam table: f32[5003] = 0\nloss = sum(sqrt(table[ids]))\ntrain { optimizer = sgd(1) }"
    )
    data = write_npz(tmp_path / "data.npz", ids=np.array([7, 9], "i4"))
    assert "not finite" in run(dlc.compile(text), "fit", "--data", data, "--out", tmp_path / "run", status=1).stderr


def test_random_numbers_do_not_repeat_after_2_to_the_32(dlc, tmp_path):
    text = """input x: f32[batch]
param starts: f32[3, 1000] = rand([3, 2 ** 16, 2 ** 16])[:, 0, :1000]
loss = sum(x) * sum(starts)
"""
    data = write_npz(tmp_path / "data.npz", x=np.zeros(2, "f4"))
    run(dlc.compile(text), "fit", "--data", data, "--steps", 1, "--out", tmp_path / "run")
    draws = read_safetensors(tmp_path / "run/last.safetensors")["starts"]
    assert np.abs(draws.mean(1) - 0.5).max() < 0.04
    assert np.abs(np.corrcoef(draws) - np.eye(3)).max() < 0.15


def test_a_table_of_more_than_2_to_the_32_elements_compiles(dlc):
    text = "input ids: i32[batch]\ntable = Embedding(2 ** 26 + 1, 64)\nloss = sum(table(ids))"
    assert f"i0 < {2**32 + 64}" in dlc.dump(text, "kernels")
