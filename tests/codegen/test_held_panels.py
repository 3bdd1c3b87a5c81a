"""A loop's products pack their weight at the first step, and give the same sums for any rows and threads."""

import re

import numpy as np
import pytest
from helpers import run, runnable, write_npz, write_safetensors

STEPS = 3
PROCESSORS = ["x86-64", *runnable("znver3", "znver5"), *runnable("x86-64-v4", "x86-64-v3")[:1]]
HELD = "the second is packed into"

# Matrices, depth and columns. Several blocks of depth with a short last round, and a last panel that is not whole; a
# weight that a cache holds; one that none does, with rows that fill the scratch memory; and rows that are too
# long to balance.
SHAPES = [(2, 611, 203), (1, 96, 192), (1, 8190, 330), (1, 9001, 196)]


def loop_model(matrices, depth, columns):
    """Tiles store the first product themselves. The second has a transposed weight, an epilogue, and runs backwards."""
    return f"""
input x: f32[batch, {STEPS}, {matrices}, {depth}]
param w: f32[{matrices}, {depth}, {columns}] = 0
param turned: f32[{matrices}, {columns}, {depth}] = 0
fn stored(h, given) {{ return h + einsum("bmk,mkn->bmn", [given, w]).flip([2]), h }}
fn doubled(h, given) {{ return h + 2 * einsum("bmk,mnk->bmn", [given, turned]), h }}
first, _ = scan(stored, zeros([batch, {matrices}, {columns}]), x, 1)
second, _ = scan(doubled, zeros([batch, {matrices}, {columns}]), x, 1, reverse = true)
output y = stack([first.flip([2]), second / 2], 1)
"""


def predict(executable, folder, x, weights, *options):
    data, file = write_npz(folder / "x.npz", x=x), write_safetensors(folder / "w.safetensors", weights)
    run(executable, "predict", "--data", data, "--weights", file, "--out", folder / "y.npz", *options)
    return np.load(folder / "y.npz")["y"]


def draw(rows, matrices, depth, columns):
    generator = np.random.default_rng(rows)
    w = generator.standard_normal((matrices, depth, columns), "f4")
    x = generator.standard_normal((rows, STEPS, matrices, depth), "f4")
    return x, {"w": w, "turned": np.ascontiguousarray(w.transpose(0, 2, 1))}


def assert_sums(y, x, w):
    """A sum's error is a small share of its terms' magnitudes, and so none if its rows are all zero."""
    expected, magnitudes = ((f(x).sum(1, "f8").swapaxes(0, 1) @ f(w)).swapaxes(0, 1) for f in (np.asarray, np.abs))
    assert np.all(np.abs(y - expected[:, None]) <= 3e-7 * magnitudes[:, None])


@pytest.mark.parametrize("cpu", PROCESSORS)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_any_rows_have_their_sums_on_any_threads(dlc, tmp_path, cpu, shape):
    assert dlc.dump(loop_model(*shape), "kernels", "--cpu", cpu).count(HELD) == 2
    executable = dlc.compile(loop_model(*shape), "--cpu", cpu)
    for rows in (1, 3, 9, 16, 23, 139) if shape[1] < 1000 else (5, 45):
        x, weights = draw(2 * rows, *shape)
        x[rows + 1 :: 3] = 0  # in the second batch, as sequences that have ended
        x[rows:, 0] = 0
        one, three = (predict(executable, tmp_path, x, weights, "--batch-size", rows, "--threads", n) for n in (1, 3))
        assert_sums(one, x, weights["w"])
        assert np.array_equal(one, three), rows


@pytest.mark.parametrize("cpu", PROCESSORS)
def test_rows_of_zeros_are_not_multiplied(dlc, tmp_path, cpu):
    """They would turn an infinite weight into NaN."""
    x, weights = draw(20, *SHAPES[0])
    x[::2] = 0
    weights["w"][:, 0] = weights["turned"][:, :, 0] = np.inf
    y = predict(dlc.compile(loop_model(*SHAPES[0]), "--cpu", cpu), tmp_path, x, weights, "--batch-size", 20)
    assert np.all(y[::2] == 0) and not np.isfinite(y[1::2]).any()


NESTED = """
input x: f32[batch, 3, 4, 40]
param w: f32[40, 40] = 0
fn outer(h, group) {
  changing = w * mean(h)
  fn inner(h, given) { return tanh(given + h @ w) + h @ changing, none }
  last, _ = scan(inner, h, group, 1)
  return tanh(last @ w.T), none
}
last, _ = scan(outer, ones([batch, 40]), x, 1)
output y = last
"""


def test_only_what_no_loop_changes_is_held(dlc, tmp_path):
    assert dlc.dump(NESTED, "kernels").count(HELD) == 2
    generator = np.random.default_rng(0)
    x, w = generator.standard_normal((11, 3, 4, 40), "f4"), generator.standard_normal((40, 40), "f4") / 10
    h = np.ones((11, 40))
    for group in x.swapaxes(0, 1):
        changing = w * h.mean()
        for given in group.swapaxes(0, 1):
            h = np.tanh(given + h @ w) + h @ changing
        h = np.tanh(h @ w.T)
    np.testing.assert_allclose(predict(dlc.compile(NESTED), tmp_path, x, {"w": w}, "--batch-size", 11), h, atol=2e-6)


@pytest.mark.parametrize("layer", ["LSTM(8, 650)", "LSTM(8, 200, bidirectional = true)", "GRU(8, 75)"])
def test_a_recurrent_step_is_one_product_and_one_cell_each_way(dlc, layer):
    model = f"input x: f32[batch, 9, 8]\nrnn = {layer}\nloss = mean(rnn(x)[0])"
    step = dlc.dump(model, "kernels").split("== train ==")[1].split("\n==")[0]
    assert len(re.findall(r"^launch .*, for t < 9", step, re.MULTILINE)) == 4
    assert step.count(HELD) == 2


@pytest.mark.parametrize(("hidden", "lines"), [(512, 1), (1024, 6)])
def test_tiles_ask_for_all_of_a_weight_that_no_cache_holds(dlc, hidden, lines):
    """In four steps of depth, three tiles must fetch 16 cache lines between them."""
    model = f"input x: f32[batch, 9, 8]\nrnn = LSTM(8, {hidden})\noutput y = rnn(x)[0]"
    wanted = re.findall(r"@tile6x64\S*\.wants(\d+)\(", dlc.dump(model, "llvm", "--cpu", "x86-64-v4"))
    assert max(map(int, wanted)) == lines


def test_a_cell_fetches_the_gates_of_later_rows(dlc):
    """A kernel whose rows lie end to end leaves that to the processor."""
    sliced = "input x: f32[batch, 512]\na, b = chunk(x, 2, 1)\noutput y = sigmoid(a) * b"
    assert "llvm.prefetch" in dlc.dump(sliced, "llvm")
    assert "llvm.prefetch" not in dlc.dump("input x: f32[batch, 512]\noutput y = sigmoid(x)", "llvm")
