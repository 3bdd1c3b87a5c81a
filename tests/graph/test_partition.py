"""A training step shared by several ranks: what they exchange, when, and that the result is one device's."""

import re

import numpy as np
import pytest
from helpers import assert_allclose_by_name
from mpi.launcher import mpirun

from graph.dumps import graph_of, types_of
from graph.oracle import Oracle
from graph.random_check import FLAG_SETS, Case, assert_agree
from graph.random_programs import Program

HEADER = """input x: f32[batch, 4]
input label: i32[batch]
param w: f32[4] = 0
norm = BatchNorm1d(4)
table = Embedding(1000, 4)
y = x * w
"""
LOSSES = {
    "batch norm": "cross_entropy(dropout(norm(y), 0.3), label, ignore_index = 0) + sum(w * w)",
    "table": "mean(sin(y + table(label)) * arange(batch)[:, none])",
    "pairs": "cross_entropy(y @ tanh(y).T, arange(batch))",
    "mining": "sum(y * (y > sort(detach(y).flatten())[0][batch])) / batch",
    "base": "sum(sin(scatter_add(w, 0, label, y[:, 0]))) + max(y)",
}


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("optimizer", ["adam(0.1, eps = 0.1)\nclip_norm = 0.5", "adam(0.1, eps = 0.1, lazy = true)"])
def test_steps_equal_one_device_s(dlc, build, name, optimizer):
    source = dlc.source(HEADER + f"loss = {LOSSES[name]}\ntrain {{\noptimizer = {optimizer}\n}}")
    generator = np.random.default_rng(1)
    batches = [{"x": generator.normal(size=(rows, 4)), "label": generator.integers(1, 4, rows)} for rows in (7, 2)]
    one, three = (
        Oracle(build, source, ["simplify", "differentiate", "partition", "decompose"], double=True) for _ in "ab"
    )
    for oracle in one, three:
        oracle.run("init")
        oracle.set_states({"w": [0.5, -1, 0.25, 2]})
    steps = [(one.run("train", rows, step), three.run_shards(rows, 3, step)) for step, rows in enumerate(batches)]
    one.finish()
    three.finish()
    for expected, found in steps:
        assert_allclose_by_name(found, expected, rtol=1e-9, atol=1e-12)


def exchanged(dlc, name):
    nodes = graph_of(dlc, HEADER + f"loss = {LOSSES[name]}", "partition", "shard")
    return sorted(types_of(nodes, "all_gather")), types_of(nodes, "all_sum")


def test_batch_norm_exchanges_only_sums(dlc):
    gathered, summed = exchanged(dlc, "batch norm")
    assert not gathered
    assert summed.count("f32[1, 4]") == 4  # the mean, the variance, and two for the gradient


def test_a_table_exchanges_rows(dlc):
    gathered, summed = exchanged(dlc, "table")
    assert gathered == ["f32[batch, 4]", "i32[batch, 1]"]
    assert "f32[1000, 4]" not in summed


def test_gradients_travel_while_the_backward_pass_goes_on(dlc):
    text = """
    input x: f32[batch, 700]
    layers = [Linear(700, 700) for _ in range(9)]
    for layer in layers { x = tanh(layer(x)) }
    loss = mean(x)
    """
    shard = dlc.dump(text, "exchanges", "--mpi").split("== shard ==")[1].split("\n==")[0]
    kinds = {"all_sum": "s", "wait": "w", "contract": "c"}
    order = "".join(kinds.get(name, "") for name in re.findall(r"^launch \d+: kernel \d+, (\w+)", shard, re.M))
    assert re.fullmatch("c+(sc+w){2}sw", order)


@pytest.mark.unsanitized
@pytest.mark.parametrize("turn", range(3))
def test_random_programs_that_mix_rows_on_three_ranks(dlc, build, tmp_path, turn):
    launcher = mpirun(build, 3)
    programs = (Program(seed, 20) for seed in range(400 + 20 * turn, 420 + 20 * turn))
    program = next(program for program in programs if dlc.dump(program.text, "partition").count("= all_gather") > 1)
    case = Case.draw(dlc, build, program, turn, [8, 2, 4][turn])
    executable = dlc.compile(program.text, "--mpi", *FLAG_SETS[turn])
    assert_agree(case.execute(executable, tmp_path, "--threads", 1, launcher=launcher), case.expected, program)
