"""Long sums against 64-bit ones. Equal terms are the hard case, since their rounding errors all lean one way."""

import numpy as np
import pytest
from gpusim.simulated import simulator
from helpers import read_log, read_safetensors, run, write_npz, write_safetensors

TERM = float(np.float32(0.1))
ROUNDING = 1e-6  # of a sum
BLOCK_ROUNDING = 6e-6  # of a contraction, which adds up to 512 products in one chain
OPTIMISATION = pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["fused", "O0"])


def predict(exe, folder, x, *options, env=None):
    data, out = write_npz(folder / "data.npz", x=x), folder / "out.npz"
    run(exe, "predict", "--data", data, "--out", out, "--batch-size", len(x), *options, env=env)
    with np.load(out) as outputs:
        return dict(outputs)


def first_step(exe, folder, x, *options):
    """The weights after one step on all the rows, and the loss before it."""
    data = write_npz(folder / "data.npz", x=x)
    run(
        exe,
        "fit",
        "--data",
        data,
        "--batch-size",
        len(x),
        "--steps",
        1,
        "--out",
        folder / "run",
        "--overwrite",
        *options,
    )
    return read_safetensors(folder / "run/last.safetensors"), read_log(folder / "run")[-1]["loss"]


ALONG = """input x: f32[batch, {length}, 2]
terms = x[..., 0]
output total = sum(terms, 1)
output columns = sum(x, 1)
output spread = var(x * tensor([1.0, -1.0]), [1, 2], correction = 0)
output shares = softmax(where(arange({length}) == 0, 1, terms), 1)[:, -1]
output running = cumsum(terms, 1)
"""

ACROSS = """input x: f32[batch, 2]
output centred = x + mean(x)
output columns = x + mean(x, 0)
output running = cumsum(x, 0)
"""


def check_along(found, length):
    np.testing.assert_allclose(found["total"], TERM * length, rtol=ROUNDING)
    np.testing.assert_allclose(found["columns"], TERM * length, rtol=ROUNDING)
    np.testing.assert_allclose(found["spread"], TERM**2, rtol=ROUNDING)
    np.testing.assert_allclose(found["shares"], 1 / (np.exp(1 - TERM) + length - 1), rtol=ROUNDING)
    np.testing.assert_allclose(found["running"][-1], TERM * np.arange(1, length + 1), rtol=ROUNDING)


def check_across(found, rows):
    np.testing.assert_allclose(found["centred"], 2 * TERM, rtol=ROUNDING)
    np.testing.assert_allclose(found["columns"], 2 * TERM, rtol=ROUNDING)
    np.testing.assert_allclose(found["running"][:, 1], TERM * np.arange(1, rows + 1), rtol=ROUNDING)


@OPTIMISATION
@pytest.mark.parametrize("batch_size", [1, 32], ids=["split", "whole"])
def test_along_an_axis_of_prime_length(dlc, tmp_path, flags, batch_size):
    length = 1000003
    exe = dlc.compile(ALONG.format(length=length) + f"train {{ batch_size = {batch_size} }}", *flags)
    check_along(predict(exe, tmp_path, np.full((1, length, 2), TERM, "f4")), length)


@OPTIMISATION
def test_across_the_batch(dlc, tmp_path, flags):
    rows = 1000003
    check_across(predict(dlc.compile(ACROSS, *flags), tmp_path, np.full((rows, 2), TERM, "f4")), rows)


def test_on_a_gpu(dlc, build, tmp_path):
    env, length = simulator(build), 100003
    exe = dlc.compile(ALONG.format(length=length), cuda=True)
    check_along(predict(exe, tmp_path, np.full((1, length, 2), TERM, "f4"), "--device", "cuda", env=env), length)
    exe = dlc.compile(ACROSS, cuda=True)
    check_across(predict(exe, tmp_path, np.full((length, 2), TERM, "f4"), "--device", "cuda", env=env), length)


def test_a_sum_that_overflows_is_infinite(dlc, tmp_path):
    x = np.ones((3, 5000), "f4")
    x[0, 7], x[1, 7], x[2] = np.inf, -np.inf, 3e38
    found = predict(dlc.compile("input x: f32[batch, 5000]\noutput y = sum(x, 1)"), tmp_path, x)
    assert found["y"].tolist() == [np.inf, -np.inf, np.inf]


def test_a_products_depth(dlc, tmp_path):
    depth = 500009
    exe = dlc.compile(f"input x: f32[batch, {depth}]\nparam w: f32[5, {depth}] = 1\noutput y = x @ w.T")
    weights = write_safetensors(tmp_path / "w.safetensors", {"w": np.ones((5, depth), "f4")})
    for rows in (1, 9):  # dot products, and tiles
        found = predict(exe, tmp_path, np.full((rows, depth), TERM, "f4"), "--weights", weights)
        np.testing.assert_allclose(found["y"], TERM * depth, rtol=BLOCK_ROUNDING)


# The row's shape, the rows, a model whose gradient for each weight is the mean of x, and what marks its kernel.
GRADIENTS = {
    "linear": ((2,), 2**21, "param w: f32[2, 2] = 0\nloss = mean(x @ w) * 2", "product +="),
    "convolution": (
        (2, 4, 4),
        2**17,
        "param w: f32[2, 2, 1, 1] = 0\nloss = mean(conv2d(x, w)) * 2",
        "product +=",
    ),
    "winograd": (
        (16, 6, 6),
        2**14,
        "param w: f32[16, 16, 3, 3] = 0\nloss = mean(conv2d(x, w)) * 16\n",
        "by Winograd's method",
    ),
    "lookup": ((), 2**21, "param w: f32[1, 2] = 0\nloss = mean(w[i32(x)] * x[:, none]) * 2", "in order"),
    "maximum": (
        (16, 32),
        2**14,
        "param w: f32[32, 32] = 0\nloss = mean(max(x @ w + arange(16)[:, none], 1)) * 32",
        "product +=",
    ),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_a_weights_gradient_over_many_rows(dlc, tmp_path, name):
    shape, rows, body, mark = GRADIENTS[name]
    sizes = ", ".join(map(str, ["batch", *shape]))
    model = f"input x: f32[{sizes}]\n{body}\ntrain {{ optimizer = sgd(1)\nbatch_size = 256 }}"
    assert mark in dlc.dump(model, "kernels")
    weights, _ = first_step(dlc.compile(model), tmp_path, np.full((rows, *shape), TERM, "f4"))
    np.testing.assert_allclose(weights["w"], -TERM, rtol=BLOCK_ROUNDING)


def test_the_bits_do_not_depend_on_the_threads(dlc, tmp_path):
    model = """input x: f32[batch, 30]
fc = Linear(30, 50)
loss = mean((fc(x) - 0.1) ** 2)
train { optimizer = sgd(1) }
"""
    x = np.random.default_rng(0).normal(size=(150001, 30)).astype("f4")
    (one, loss), (three, same_loss) = (first_step(dlc.compile(model), tmp_path, x, "--threads", n) for n in (1, 3))
    assert loss == same_loss
    for name in ("fc.weight", "fc.bias"):
        assert one[name].tobytes() == three[name].tobytes()
