"""A scan gives what the same function gives when a `for` unrolls it: outputs, and weights after training."""

import re

import numpy as np
import pytest
from gpu.rig import Rig, assert_close, outcome
from gpusim.simulated import has_nccl
from graph.oracle import Oracle
from helpers import run, run_json, write_npz

# A program's own names hide the library's.
UNROLLED = """
fn scan_lists(f, init, xs, dim = 0, reverse = false) {
  order = -1 if reverse else 1
  carry, ys = init, []
  for t in range(xs[0].shape[dim])[::order] {
    carry, y = f(carry, [transpose(each, 0, dim)[t] for each in xs])
    ys += [y]
  }
  return carry, none if ys[0] == none else stack(ys[::order], dim)
}
fn scan(f, init, xs, dim = 0, reverse = false) {
  fn alone(carry, x) { return f(carry, x[0]) }
  return scan_lists(alone, init, [xs], dim, reverse)
}
"""
LOOPED = "scan_lists = scan"

START = """
input x: f32[batch, 5, 4]
input ids: i32[batch, 5]
param w: f32[4, 4] = randn([4, 4]) * 0.5
param start: f32[4] = randn([4])
h0 = expand(start, [batch, 4])
"""

END = """
output result = cat([reshape(f32(each), [batch, -1]) for each in results], 1)
loss = mean(sin(result + arange(result.shape[1])))
train {
  optimizer = sgd(0.5)
  batch_size = 6
}
"""

# These keep the rows of a batch apart.
ROW_WISE = """
fc = Linear(4, 4)
norm = LayerNorm(4)
table = Embedding(7, 4)
conv = Conv2d(1, 1, 3, padding = 1)
param layers: f32[3, 4, 4] = randn([3, 4, 4]) * 0.5

fn plain(h, step) {
  h = tanh(fc(h) + step)
  return h, h
}
last, states = scan(plain, h0, x, 1)
first, back = scan(plain, last, states, 1, reverse = true)

fn attend(carry, step) {
  h, count, seen = carry
  step, word = step
  weights = softmax(einsum("bd,btd->bt", [h, x]), 1)
  h = norm(einsum("bt,btd->bd", [weights, x]) @ w + table(word) + step * count)
  h = conv(reshape(h, [batch, 1, 2, 2])).reshape([batch, 4])
  return [h, count + 1, seen | (word == 3)], where(seen, max(h, 1), gather(h, 1, word[:, none] % 4)[:, 0])
}
carry, picked = scan_lists(attend, [h0, 0, ids[:, 0] < 0], [x, ids], 1, reverse = true)

fn deepen(h, weight) { return h + tanh(h @ weight), none }
deep, nothing = scan(deepen, x[:, 0], layers)

fn outer(h, step) {
  fn inner(total, element) { return total * start[0] + sin(element) + h[:, 0], total }
  total, before = scan(inner, h[:, 1], step + h @ w, 1)
  return tanh(before + total[:, none]), cat([before, h0, ones([batch, 1])], 1)
}
nested, joined = scan(outer, h0, x, 1)

fn swap(pair, step) { return [pair[1] + step, pair[0]], h0 }
pair, same = scan(swap, [h0, h0 * 2], x[:, :4], 1)
fn forget(h, step) { return h0, h * step }
once, single = scan(forget, last, x[:, :1], 1)

results = [back, first, carry[0], carry[2], picked, deep, nested, joined, pair[0], pair[1], same, once, single]
"""

MIXING = """
fn centre(carry, step) {
  h, total = carry
  h = tanh((h + step - mean(h + step, 0)) @ w)
  return [h, total + sum(h)], h
}
carry, states = scan(centre, [h0, 0.0], x, 1)
results = [states * carry[1] / batch]
"""


def rows(count):
    random = np.random.default_rng(count)
    return {"x": random.normal(size=(count, 5, 4)).astype("f4"), "ids": random.integers(0, 7, (count, 5), "i4")}


def train(executable, folder, columns, *options):
    """The losses, the weights and the outputs after a few steps."""
    folder.mkdir()
    common = ["--data", write_npz(folder / "rows.npz", **columns), "--threads", 1]
    run(executable, "fit", *common, "--steps", 3, "--log-every", 1, "--out", folder / "run", *options)
    run(executable, "predict", *common, "--weights", folder / "run/last.safetensors", "--out", folder / "out.npz")
    return outcome(folder / "run") | dict(np.load(folder / "out.npz"))


@pytest.mark.parametrize(
    ("loops", "flags"), [(ROW_WISE, []), (ROW_WISE, ["-O0"]), (MIXING, [])], ids=["row-wise", "O0", "mixing"]
)
def test_a_scan_is_its_unrolled_loop(dlc, tmp_path, loops, flags):
    model = START + loops + END
    expected = train(dlc.compile(UNROLLED + model), tmp_path / "unrolled", rows(11))
    assert_close(train(dlc.compile(LOOPED + model, *flags), tmp_path / "scan", rows(11)), expected)


@pytest.mark.parametrize("loops", [ROW_WISE, MIXING], ids=["row-wise", "mixing"])
def test_gpus_give_the_cpu_s_results(dlc, build, tmp_path, loops):
    rig = Rig(dlc, build, tmp_path, LOOPED + START + loops + END, rows(7))
    expected = outcome(rig.fit("cpu", 3))
    assert_close(outcome(rig.fit("cuda", 3)), expected)
    if has_nccl(build):
        rig.run("fit", "cuda:all", "--steps", 3, "--log-every", 1, "--out", tmp_path / "shared", devices=2)
        assert_close(outcome(tmp_path / "shared"), expected)


def test_the_interpreter_takes_loops_in_micro_batches_and_on_ranks(dlc, build):
    passes = ["differentiate", "split_batches", "partition"]
    steps = []
    for prelude, take in [
        (UNROLLED, lambda oracle: oracle.run("train", rows(5))),
        (LOOPED, lambda oracle: oracle.run("train", rows(5))),
        (LOOPED, lambda oracle: oracle.run_micro_batches(rows(5), 2)),
        (LOOPED, lambda oracle: oracle.run_shards(rows(5), 2)),
    ]:
        oracle = Oracle(build, dlc.source(prelude + START + ROW_WISE + END), passes, double=True)
        oracle.run("init")
        step = take(oracle)
        oracle.finish()
        steps.append(step)
    for step in steps[1:]:
        assert_close({key: step[key] for key in steps[0]}, steps[0], 1e-9)


def test_ranks_keep_their_own_rows_through_a_loop(dlc):
    graph = dlc.dump(LOOPED + START + ROW_WISE + END, "partition", "--mpi")
    assert "all_sum" in graph
    assert "all_gather" not in graph


ELSEWHERE = """
size length <= 9
input x: f32[batch, length]
fn add(total, step) { return total + step, total }
param w: f32[4] = scan(add, 1.0, f32(arange(4)))[1]
output along = scan(add, zeros([batch]), x, 1, reverse = true)[1]
output across = scan(add, zeros([length]), x)[1]
output first = expand(w, [batch, 4])
fn decay(level, row) { return 0.5 * level + row, none }
metric smoothed = scan(decay, 0.0, x[:, 0])[0]
loss = scan(add, w[0], sum(x, 1) * w[1], reverse = true)[0]
train { optimizer = sgd(1.0) }
"""


def test_run_time_axes_metrics_and_first_values(dlc, tmp_path):
    executable = dlc.compile(ELSEWHERE)
    for length in 1, 4, 9:
        x = np.random.default_rng(length).normal(size=(5, length)).astype("f4")
        data = ["--data", write_npz(tmp_path / "rows.npz", x=x)]
        run(executable, "fit", *data, "--steps", 1, "--out", tmp_path / "run", "--overwrite")
        weights = ["--weights", tmp_path / "run/last.safetensors"]
        run(executable, "predict", *data, *weights, "--out", tmp_path / f"{length}.npz")
        expected = {
            "along": np.cumsum(x[:, ::-1], 1)[:, ::-1] - x,
            "across": np.cumsum(x, 0) - x,
            "first": np.tile([0, 1 - x.sum(), 2, 4], (5, 1)),
        }
        assert_close(dict(np.load(tmp_path / f"{length}.npz")), expected)
        scores = run_json(executable, "eval", *data, *weights, "--batch-size", 2)
        assert scores["smoothed"] == pytest.approx(x[:, 0] @ 0.5 ** np.arange(5)[::-1], rel=1e-5)


DROPPING = """
size length <= 6
input x: f32[batch, length, 50]
param w: f32[6, 50] = 0.0
fn drop(total, step) {
  kept = dropout(step, 0.5, true)
  return total + kept, kept
}
total, kept = scan(drop, zeros([batch, 50]), x + w[:length], 1, reverse = true)
output dropped = kept
loss = sum(total * total) / 2
buffer seen: f32[3, 50] = 0.0
seen := sum(kept[:, :3] / 2 * total[:, none], 0) * 2
train { optimizer = sgd(1.0) }
"""


def test_each_step_drops_its_own_elements_whatever_the_padding(dlc, tmp_path):
    short, long = (
        train(dlc.compile(DROPPING), tmp_path / str(length), {"x": np.ones((2, length, 50), "f4")}, "--steps", 1)
        for length in (3, 6)
    )
    masks = long["dropped"] != 0
    assert len({mask.tobytes() for mask in masks.reshape(12, 50)}) == 12
    assert np.array_equal(short["dropped"] != 0, masks[:, :3])
    np.testing.assert_allclose(short["w"][:3], -short["seen"])  # the gradient has the same masks


def test_joined_rows_draw_their_own_numbers_in_a_loop(dlc, tmp_path):
    model = """size length <= 4
input x: f32[batch, length, 50]
fn drop(total, step) { return total + dropout(step, 0.5, true) + 10 * dropout(step, 0.5, true), none }
total, _ = scan(drop, zeros([2 * batch, 50]), cat([x, x]), 1)
output sums = total[:batch] - 1000 * total[batch:]
"""
    data = write_npz(tmp_path / "rows.npz", x=np.ones((5, 1, 50), "f4"))
    for size in 2, 5:
        run(dlc.compile(model), "predict", "--data", data, "--batch-size", size, "--out", tmp_path / f"{size}.npz")
    parts, whole = (np.load(tmp_path / f"{size}.npz")["sums"] for size in (2, 5))
    assert np.array_equal(parts, whole)
    assert len(np.unique(whole)) == 2**4  # two calls, for each of two halves


RECURRENT = """
const steps = 20
input x: f32[batch, steps, 16]
rnn = LSTM(16, 32, num_layers = 2, bidirectional = true)
output states = rnn(x)[0]
loss = mean(states * states)
"""


def test_more_steps_take_no_more_code(dlc):
    few, many = (dlc.dump(RECURRENT, "schedule", "-D", f"steps={steps}") for steps in (20, 2000))
    assert many.count("launch") <= few.count("launch") * 1.2
    train = few.split("== train ==")[1].split("==")[0]
    # Each layer has a product and a cell for both directions, forwards and back.
    assert len(re.findall(r"launch .*, for t", train)) == 2 * 2 * 2


def test_recomputation_runs_a_loop_again(dlc, tmp_path):
    columns = {"x": np.random.default_rng(0).normal(size=(3, 500, 16)).astype("f4")}
    model = RECURRENT.replace("num_layers = 2", "num_layers = 3")
    flags = ["-D", "steps=500", "--memory-limit", "80M"]
    loops = [dlc.dump(model, "loops", *each).count("= repeat") for each in (flags[:2], flags)]
    assert loops[1] > loops[0]
    expected = train(dlc.compile(model, *flags[:2]), tmp_path / "kept", columns)
    assert_close(train(dlc.compile(model, *flags), tmp_path / "redone", columns), expected)


FAULTY = """input x: f32[batch, 5, 4]
input ids: i32[batch, 5]
table = Embedding(7, 4)
fn advance(h, step) {
  h = h + table(step[1])
  on cpu { y = log(step[0] * step[0]) * h }
  return h, y
}
output ys = scan(advance, zeros([batch, 4]), [x, ids], 1)[1]
output again = scan(advance, zeros([batch, 4]), [ys, ids], 1, true)[0]
loss = mean(again) + mean(sin(ys))
"""


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_faults_and_observers_inside_a_loop(dlc, build, tmp_path, device):
    rig = Rig(dlc, build, tmp_path, FAULTY, rows(3))
    expected = outcome(rig.fit("cpu", 2))
    for observer in [], ["--profile"], ["--find-non-finite"]:
        assert_close(outcome(rig.fit(device, 2, *observer)), expected)

    def failure(name, value, *options):
        columns = rows(3)
        columns[name][1, 3] = value
        write_npz(rig.data, **columns)
        return rig.run("fit", device, "--steps", 1, "--out", rig.new_path("run"), *options, status=1).stderr

    assert re.search(r"model.dl:5: .* 7 is out of range", failure("ids", 7))
    assert re.search(r"comes from model.dl:(5,)?6", failure("x", 0, "--find-non-finite"))


@pytest.mark.parametrize(
    ("step", "call", "message"),
    [
        (
            "return x, none",
            "scan(f, 0.0, x, 1)",
            "must keep its types and shapes, but `f` takes f32[] and gives f32[batch]",
        ),
        ("return c + 0.5, none", "scan(f, 0, x, 1)", "takes i32[] and gives f32[]"),
        ("return [c], none", "scan(f, 0, x, 1)", "must keep its types and shapes"),
        ("return c", "scan(f, 0, x, 1)", "`f` must give two values, the carry and y"),
        ("return c, 0", "scan(f, 0, [x, x[:, 1:]], 1)", "differ in their size along dim 1"),
        ("return c, none", "scan(f, 0, [], 1)", "a tensor or a list of tensors"),
        ("return c, x", "scan(f, 0, x, 2)", "axis 2 is out of range"),
        ('return c, "y"', "scan(f, 0, x, 1)", "a tensor, a list of tensors or none"),
        ("return c, Linear(1, 1)(x[:, none])", "scan(f, 0, x, 1)", "`f` makes weights"),
        ("return c, norm(x[:, none])", "scan(f, 0, x, 1)", "`f` sets the buffer `running_mean`"),
    ],
)
def test_misuse_is_a_clear_error(dlc, step, call, message):
    model = f"input x: f32[batch, 3]\nnorm = BatchNorm1d(1)\nfn f(c, x) {{ {step} }}\nlast, ys = {call}\noutput y = x"
    assert message in dlc.check(model, status=1)


def test_the_summary_counts_every_step(dlc):
    assert dlc(dlc.source(RECURRENT), "--summary").stdout.count(f"{2 * 20 * 2 * 128 * (16 + 32 + 64 + 32):,}") == 2


@pytest.mark.parametrize(("guess", "losses"), [("zeros([batch, 4])", 4), ("0 * table(tag)", 6)])
def test_labels_are_padded_for_their_uses_inside_a_loop(dlc, tmp_path, guess, losses):
    """With the loss's ignore_index, unless they are indices too."""
    model = f"""input tags: i32[batch, 3]
table = Embedding(4, 4)
fn add(total, tag) {{ return total + cross_entropy({guess}, tag, reduction = "sum"), none }}
loss = scan(add, 0.0, tags, 1)[0] + 0 * sum(table.weight)
"""
    (tmp_path / "rows.jsonl").write_text('{"tags": [1]}\n{"tags": [1, 2, 3]}\n')
    options = ["--data", tmp_path / "rows.jsonl", "--steps", 1, "--log-every", 1, "--out", tmp_path / "run"]
    run(dlc.compile(model), "fit", *options)
    assert outcome(tmp_path / "run")["losses"] == pytest.approx([losses * np.log(4)])


def test_a_masked_row_of_nan_is_as_good_as_absent(dlc, tmp_path):
    model = """input x: f32[batch, 3, 2]
input valid: bool[batch]
rnn = GRU(2, 2)
output states = where(valid[:, none, none], rnn(x)[0], 0)
loss = sum(states)
"""
    x, valid = np.float32([np.ones((3, 2)), np.full((3, 2), np.nan)]), np.array([True, False])
    alone, both = (train(dlc.compile(model), tmp_path / str(n), {"x": x[:n], "valid": valid[:n]}) for n in (1, 2))
    assert_close(both | {"states": both["states"][:1]}, alone)
