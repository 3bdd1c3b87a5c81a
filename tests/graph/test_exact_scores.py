"""The loss, named scalars and joined tensors have the values that one batch of all rows would give."""

import math
import random

import numpy as np
import pytest
from helpers import read_log, read_safetensors, run, run_json, write_npz, write_safetensors

from graph.oracle import Oracle

SPLIT = ["exact_scalars", "split_metrics"]
HEADER = """
input a: f32[batch]
input x: f32[batch, 4]
input y: i32[batch]
param w: f32[4] = 0
z = x * w
positive = y > 0
"""
RANDOM = np.random.default_rng(1)
COLUMNS = {
    "a": np.float32(RANDOM.normal(size=7)),
    "x": np.float32(RANDOM.normal(size=(7, 4))),
    "y": np.int32([1, -100, -100, 0, 3, -100, 1]),
}
WEIGHTS = {"w": np.float32([0.5, -1, 2, 0.25])}


def whole_and_split(dlc, build, text, passes=SPLIT):
    """The results of one batch, and those gathered from batches of several sizes."""
    source = dlc.source(HEADER + text)
    whole, split = Oracle(build, source, [], double=True), Oracle(build, source, passes, double=True)
    for oracle in whole, split:
        oracle.set_states(WEIGHTS)
    expected, found = whole.run("eval", COLUMNS), []
    for batch_size in 1, 2, 3, 7:
        split.run_batches("eval", COLUMNS, batch_size)
        found.append(split.run("metrics"))
    whole.finish()
    split.finish()
    return expected, found


@pytest.mark.parametrize(
    "loss",
    [
        "cross_entropy(z, y)",
        "cross_entropy(z, y, weight = tensor([1, 2, 3, 4.0]), label_smoothing = 0.1)",
        "sum(z * z) / maximum(sum(positive), 1) + 0.1 * sum(w * w)",
        "sqrt(mean(z ** 2))",
        "sum(z) / batch + max(z)",
        "sum(z / batch)",
        "sum(where(positive, sum(z, 1) / sum(positive), 0))",
        "sum(exp(a) / sum(exp(a)) * z[:, 0])",
        "binary_cross_entropy_with_logits(z[:, 0], positive, pos_weight = (1 + sum(~positive)) / (1 + sum(positive)))",
        "sum(mean(softmax(z, 1), 0) * mean(z, 0))",
        "1 - 2 * sum(sigmoid(z) * x) / (sum(sigmoid(z)) + sum(x * x))",
        "mean(sin(cat([a, z.flatten()])) * cat([ones([batch]), -ones([4 * batch])]))",
        "sum(scatter_add(w, 0, maximum(y, 0), a) ** 2)",
        "sum((z.T @ x) ** 2)",
    ],
)
def test_a_function_of_sums_is_exact(dlc, build, loss):
    expected, found = whole_and_split(dlc, build, f"loss = {loss}\nmetric same = loss\nmetric more = exp(loss / 100)")
    for results in found:
        assert results.keys() == expected.keys()
        for key in expected:
            assert results[key] == pytest.approx(expected[key], rel=1e-9), key


def random_rows(choose, depth):
    """A vector whose length is a multiple of `batch`, and that multiple."""
    if depth == 0:
        return choose([("a", 1), ("z.flatten()", 4), ("x.T.flatten()", 4), ("ones([2 * batch])", 2), ("f32(y)", 1)])
    (first, length), (second, other) = random_rows(choose, depth - 1), random_rows(choose, depth - 1)
    return choose(
        [
            (f"cat([{first}, {second}])", length + other),
            (f"cat([{second}, {first}, a])[{other} * batch:]", length + 1),
            (f"stack([{first}, 2 * {first}], {choose([0, 1])}).flatten()", 2 * length),
            (f"(cat([{first}, {second}]) * cat([{first}, full([{other} * batch], 3.0)]))", length + other),
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_joined_rows_keep_their_order(dlc, build, seed):
    choose = random.Random(seed).choice
    values = [random_rows(choose, 1 + i % 3)[0] for i in range(12)]
    text = "".join(f"v{i} = {v}\nmetric m{i} = sum(v{i} * sin(arange(len(v{i}))))\n" for i, v in enumerate(values))
    expected, found = whole_and_split(dlc, build, text, [*SPLIT, "simplify"])
    for results in found:
        for i, value in enumerate(values):
            assert results["metric", f"m{i}"] == pytest.approx(expected["metric", f"m{i}"], rel=1e-9), value


@pytest.mark.parametrize(
    "text",
    [
        "s = cat([a, z[:, 0]])\nmetric m = auc(s, cat([ones([batch]), zeros([batch])]))",
        "s = cat([a, z.flatten()])\nmetric m = auc(s, cat([positive, x.flatten() > 0]))",
        "s = z.T.flatten()\nmetric m = spearman(s, sin(x).T.flatten())",
        "s = cat([a, z[:, 0]])\nt = arange(2 * batch) < batch\nmetric m = auc(s, t)",
        "s = cat([a, z[:, 0]])\nt = max(s[:, none] + 0 * s[none], 1)\nmetric m = auc(t, cat([positive, ~positive]))",
    ],
)
def test_a_score_stays_beside_its_label(dlc, build, text):
    expected, found = whole_and_split(dlc, build, text)
    for results in found:
        assert results["metric", "m"] == pytest.approx(expected["metric", "m"], rel=1e-9)


def test_rows_in_several_blocks_reach_the_executable(dlc, tmp_path):
    model = dlc.compile(
        "input p: f32[batch]\ninput n: f32[batch, 3]\ns = cat([p, n.flatten()]) * 2\n"
        "metric area = auc(s, cat([ones([batch]), zeros([3 * batch])]))"
    )
    data = write_npz(tmp_path / "d.npz", p=np.float32([5, 6, 7, 8, 9]), n=np.float32(np.arange(15).reshape(5, 3) / 4))
    for size in 1, 2, 5:
        assert run_json(model, "eval", "--data", data, "--batch-size", size)["area"] == 1


def test_only_a_loss_that_mixes_rows_is_called_a_mean(dlc, tmp_path):
    data = write_npz(tmp_path / "d.npz", x=np.float32([1, 2, 3, 7]))
    text = "input x: f32[batch]\nparam w: f32[] = 1\nspread = mean(abs(x - mean(x)))\n"
    weights = write_safetensors(tmp_path / "w.safetensors", {"w": np.float32(1)})
    command = ["eval", "--data", data, "--weights", weights, "--batch-size", 3]
    model = dlc.compile(text + "loss = w * spread\nmetric m = spread\nmetric top = max(x)")
    note = "0.5 (a row-weighted mean over batches, since"
    lines = run(model, *command).stdout.splitlines()
    assert [note in line and "model.dl:3 mixes rows)" in line for line in lines] == [True, True, False]
    assert note in run(model, *command, "--json").stderr
    assert run(dlc.compile(text + "loss = w * mean(x)"), *command).stdout == "loss 3.25\n"


def test_a_batch_without_labels_changes_nothing(dlc, tmp_path):
    model = dlc.compile(
        "input y: i32[batch]\nparam b: f32[2] = 0\nloss = cross_entropy(expand(b, [batch, 2]), y)\n"
        "metric perplexity = exp(loss)\ntrain { optimizer = sgd(1) }"
    )
    data = write_npz(tmp_path / "d.npz", y=np.int32([-100, -100, 1, -100, -100, -100]))
    run(model, "--data", data, "--val", data, "--batch-size", 2, "--no-shuffle", "--out", tmp_path / "run")
    assert read_safetensors(tmp_path / "run/best.safetensors")["b"].tolist() == [-0.5, 0.5]
    [scores] = [line for line in read_log(tmp_path / "run") if "val_loss" in line]
    assert scores["val_loss"] == pytest.approx(math.log1p(math.exp(-1)), rel=1e-6)
    assert scores["val_perplexity"] == pytest.approx(1 + math.exp(-1), rel=1e-6)
    nothing = write_npz(tmp_path / "none.npz", y=np.int32([-100]))
    printed = run(model, "eval", "--data", nothing, "--weights", tmp_path / "run/best.safetensors").stdout
    assert "loss       undefined" in printed


def test_zero_over_zero_is_flagged(dlc, tmp_path):
    model = dlc.compile("input p: i32[batch]\ninput y: i32[batch]\nmetric f = f1(p, y)\nmetric r = precision(p, y)")
    for labels, flagged in ([0, 0], [True, True]), ([0, 1], [False, True]):
        data = write_npz(tmp_path / "d.npz", p=np.int32([0, 0]), y=np.int32(labels))
        lines = run(model, "eval", "--data", data).stdout.splitlines()
        assert [line.split()[1] for line in lines] == ["0", "0"]
        assert ["undefined 0/0" in line for line in lines] == flagged
