"""A lookup table's gradient in micro-batches: it takes the batch's rows or the table's size, whichever is less."""

import json

import numpy as np
import pytest
from gpusim.simulated import simulator
from helpers import assert_allclose_by_name, read_safetensors, run, run_json, write_npz

WORDS, WIDTH = 12000, 16
TABLE_BYTES = 4 * WORDS * WIDTH

# Ids repeat within and across micro-batches, and do not lead with `batch`.
MODEL = """\
input ids: i32[batch, 4]
input label: i32[batch]
{place} {{
  table = Embedding({words}, {width})
}}
up = Linear({width}, 1024)
down = Linear(1024, 5)
words = sum(table(ids.T), 0) + sum(sin(table(ids[:, :2].T + 1)), 0)
loss = cross_entropy(down(dropout(tanh(up(words)), 0.1)), label, ignore_index = 0)
train {{
  optimizer = {optimizer}
  clip_norm = 0.5
  batch_size = 8
}}
"""


ADAM, LAZY_ADAM = "adam(0.01, eps = 1e-3)", "adam(0.01, eps = 1e-3, lazy = true)"


def model(optimizer, place="on gpu"):
    return MODEL.format(words=WORDS, width=WIDTH, optimizer=optimizer, place=place)


def split_options(exe, *options, env=None):
    """The options with a limit, and the bytes that micro-batches then add to the optimiser's state."""

    def plan(*more):
        return run_json(exe, "plan", *options, *more, env=env)

    whole = plan()
    limit = ["--memory-limit", whole["fit_bytes"] - whole["fit"]["activation_bytes"] // 3]
    split = plan(*limit)["fit"]
    assert split["fits"]
    assert split["micro_batch_size"] < whole["batch_size"]
    return [*options, *limit], split["optimizer_bytes"] - whole["fit"]["optimizer_bytes"]


def assert_same_training(exe, folder, batch_size, options, env=None):
    generator, rows = np.random.default_rng(0), batch_size * 3 // 2  # every other batch is short
    ids, label = generator.integers(0, 300, (rows, 4), "i4") * 13, generator.integers(0, 5, rows, "i4")
    common = ["--data", write_npz(folder / "data.npz", ids=ids, label=label), "--steps", 3]
    run(exe, *common, "--batch-size", batch_size, "--device", "cpu", "--out", folder / "whole")
    run(exe, *common, *options, "--out", folder / "split", env=env)
    expected, found = (read_safetensors(folder / name / "last.safetensors") for name in ("whole", "split"))
    assert_allclose_by_name(found, expected, atol=2e-6)


@pytest.mark.parametrize("optimizer", [ADAM, LAZY_ADAM, "sgd(0.5)"])
@pytest.mark.parametrize(("batch_size", "most_tables"), [(101, 0.35), (3001, 1.6)])
def test_the_gradient_is_the_smaller_of_the_two(dlc, tmp_path, optimizer, batch_size, most_tables):
    exe = dlc.compile(model(optimizer))
    options, added = split_options(exe, "--batch-size", batch_size, "--threads", 1)
    assert added < most_tables * TABLE_BYTES
    assert_same_training(exe, tmp_path, batch_size, options)


def test_ids_that_are_kept_as_they_came_update_the_table_in_place(dlc, tmp_path):
    exe = dlc.compile(
        model("sgd(0.5)").replace("table(ids.T), 0) + sum(sin(table(ids[:, :2].T + 1)), 0)", "table(ids), 1)")
    )
    options, _ = split_options(exe, "--batch-size", 101, "--threads", 1)
    assert run_json(exe, "plan", *options)["fit"]["activation_bytes"] < TABLE_BYTES
    assert_same_training(exe, tmp_path, 101, options)


def test_kept_rows_have_the_batch_s_run_time_size(dlc, tmp_path):
    exe = dlc.compile(model(LAZY_ADAM).replace("input ids: i32[batch, 4]", "size n <= 5\ninput ids: i32[batch, n]"))
    options, added = split_options(exe, "--batch-size", 101, "--threads", 1)
    assert added < 0.5 * TABLE_BYTES
    assert_same_training(exe, tmp_path, 101, options)


@pytest.mark.parametrize("place", ["on gpu", "on cpu"])
def test_on_a_gpu(dlc, build, tmp_path, place):
    env = simulator(build)
    exe = dlc.compile(model(LAZY_ADAM, place), cuda=True)
    options, added = split_options(exe, "--batch-size", 101, "--device", "cuda", env=env)
    assert added < 0.35 * TABLE_BYTES
    assert_same_training(exe, tmp_path, 101, options, env)


def test_a_lazy_table_on_the_host_gets_rows_from_the_gpu(dlc, build):
    plan = run(dlc.compile(model(LAZY_ADAM, "on cpu"), cuda=True), "plan", "--json", env=simulator(build)).stdout
    assert json.loads(plan)["fit"]["to_host_bytes"] < TABLE_BYTES / 100
