"""Metrics, gathered a batch at a time, against the unsplit graph run on all rows at once."""

import numpy as np
import pytest
from helpers import run_json, write_npz, write_safetensors

from graph.dumps import graph_of, types_of
from graph.oracle import Oracle

HEADER = """
input x: f32[batch, 6]
input label: i32[batch]
param w: f32[6] = 0
flag cut = 0.1
wide = x * w
flat = wide.flatten()
score = sum(wide, 1)
"""
METRICS = [
    "sum(label) / batch",
    "max(wide) - min(flat) + any(score > cut) + all(score > cut)",
    "sum(w * w) + mean(wide * w)",
    "sum(score * arange(batch))",
    "sum(flat * cumsum(flat, 0))",
    "sum((wide.T @ wide) ** 2)",
    "sum(sin(wide @ wide.T))",
    "mean(sin(wide.T - mean(wide, 0)[:, none]))",
    "sum(cat([score, 2 * score], 0) * stack([label, -label], 1).flatten())",
    "sum(sin(cat([score, 2 * score], 0)))",
    "sum(flat.reshape([6, batch])[0])",
    "sum(scatter_add(w + max(score), 0, label, score) ** 2) + sum(scatter_add(w, 0, label, score) ** 2)",
    "argmax(score, 0) + sort(score)[0][0]",
    "sum(softmax(score, 0) * label)",
    "auc(score, label) + spearman(score, x[:, 0]) + f1(score > 0, label)",
    "3",
]
COLUMNS = {"x": np.float32(np.random.default_rng(0).normal(size=(11, 6))), "label": np.int32(np.arange(11) % 3 == 0)}
WEIGHTS = {"w": np.float32(np.arange(6) / 4 - 0.4)}


def with_metrics(metrics):
    return HEADER + "".join(f"metric m{i} = {metric}\n" for i, metric in enumerate(metrics))


def partials(dlc, metrics):
    return sorted(types_of(graph_of(dlc, with_metrics(metrics), "metrics", "metrics"), "partial"))


@pytest.mark.parametrize(
    "passes", [["exact_scalars", "split_metrics"], ["exact_scalars", "split_metrics", "simplify", "decompose"]]
)
def test_any_batch_size_gives_the_whole_set_value(dlc, build, passes):
    source = dlc.source(with_metrics(METRICS))
    whole, split = Oracle(build, source, [], double=True), Oracle(build, source, passes, double=True)
    for oracle in whole, split:
        oracle.set_states(WEIGHTS)
    expected, found = whole.run("eval", COLUMNS), []
    for batch_size in 1, 4, 11:
        split.run_batches("eval", COLUMNS, batch_size)
        found.append(split.run("metrics"))
    whole.finish()
    split.finish()
    for results in found:
        for i, metric in enumerate(METRICS):
            assert results["metric", f"m{i}"] == pytest.approx(expected["metric", f"m{i}"], rel=1e-9), metric


def test_the_executable_gives_it_too(dlc, build, tmp_path):
    oracle = Oracle(build, dlc.source(with_metrics(METRICS)), [], double=True)
    oracle.set_states(WEIGHTS)
    expected = oracle.run("eval", COLUMNS)
    oracle.finish()
    files = [
        "--data",
        write_npz(tmp_path / "d.npz", **COLUMNS),
        "--weights",
        write_safetensors(tmp_path / "w", WEIGHTS),
    ]
    found = run_json(dlc.compile(with_metrics(METRICS)), "eval", *files, "--batch-size", 4)
    for i, metric in enumerate(METRICS):
        assert found[f"m{i}"] == pytest.approx(expected["metric", f"m{i}"][0], rel=1e-5), metric


def test_sums_stream_in_64_bits(dlc):
    assert partials(dlc, ["sum(wide) / sum(label) + max(flat)"]) == ["f64[1]", "f64[1]", "i64[1]"]
    assert not any("batch" in kind for kind in partials(dlc, ["f1(argmax(wide, 1), label, classes = 6)"]))


def test_the_narrowest_columns_are_kept(dlc):
    assert partials(dlc, ["argmax(max(wide, 1), 0) + argmax(i32(label > 0), 0)"]) == ["bool[batch, 1]", "f32[batch, 1]"]
    assert partials(dlc, [f"argmax({f}(score), 0)" for f in ("sin", "cos", "exp")]) == ["f32[batch, 1]"]


def test_counts_pass_32_bits(dlc, build):
    oracle = Oracle(
        build, dlc.source("input n: i32[batch]\nmetric m = sum(n) * sum(n) - 1"), ["exact_scalars", "split_metrics"]
    )
    oracle.run_batches("eval", {"n": np.full(5, 2**22 + 1)}, 2)
    found = oracle.run("metrics")
    oracle.finish()
    assert found["metric", "m"] == [(5 * (2**22 + 1)) ** 2 - 1]


@pytest.mark.parametrize("made", ["max(x, 0)", "x.T", "x @ x.T", "mean(x @ x.T)"])
def test_a_value_of_one_batch_is_refused(dlc, made):
    errors = dlc.check(f"input x: f32[batch, 4]\npart = {made}\nmetric m = 1 + sum(part)", status=1)
    assert "model.dl:3:" in errors.splitlines()[0]
    assert "`part`" in errors
