"""A projection into a loss, a block of tokens at a time."""

import numpy as np
import pytest
from graph.random_check import Case, FixedProgram, assert_agree
from helpers import read_log, read_safetensors, run, run_json, write_npz
from mpi.launcher import mpirun

START = """train { optimizer = sgd(0.1) }
labels = i32(abs(x[..., 0]) * 9) % 20
labels = where(x[..., 1] > 1, -100, labels)
h = tanh(x @ a)
output y = h
"""

# The loss, and how many loops it takes.
LOSSES = {
    "shifted": ("z = h @ w.T + b\nloss = cross_entropy(tanh(z / 3)[:, :-1].T * 3, labels[:, 1:], exp(detach(b)))", 1),
    "two_heads": (
        "z, soft = (h @ u).flatten(0, 1), softmax(x @ detach(u[:4]), -1).flatten(0, 1)\n"
        "loss = cross_entropy(z, soft) + cross_entropy((h @ w.T).T, labels, label_smoothing = 0.1) + sum(b)",
        2,
    ),
    "gradient_waits": ("loss = sqrt(cross_entropy((h @ w.T + b).T, labels))", 0),
    "mixes_tokens": ("loss = cross_entropy(cumsum(h @ w.T + b, 1).T, labels)", 0),
}


@pytest.mark.parametrize("name", LOSSES)
def test_blocks_match_the_interpreter(dlc, build, tmp_path, name):
    loss, loops = LOSSES[name]
    weights = {"a": (4, 6), "w": (20, 6), "b": (20,)} | ({"u": (6, 20)} if "@ u" in loss else {})
    program = FixedProgram((7, 4), weights, START + loss)
    step = dlc.dump(program.text, "logits", "--force-fast-paths").split("== train ==")[1].split("\n==")[0]
    assert step.count("= repeat") == loops
    case = Case.draw(dlc, build, program, 0, 3)
    assert_agree(case.execute(dlc.compile(program.text, "--force-fast-paths"), tmp_path), case.expected, program)


TIED = """const tokens = 300
size length <= tokens
input ids: i32[batch, length]
word = Embedding(4096, 16)
logits = tanh(word(ids)) @ word.weight.T
loss = cross_entropy(logits[:, :-1].transpose(1, 2), ids[:, 1:], ignore_index = 0)
metric acc = accuracy(argmax(logits[:, :-1], -1), ids[:, 1:])
train {
  optimizer = sgd(1)
  batch_size = 8
}
"""


def test_memory_does_not_grow_with_the_logits(dlc):
    plan = run_json(dlc.compile(TIED, "-Dtokens=4096"), "plan")
    logits = 8 * 4095 * 4096 * 4
    assert max(plan["fit_bytes"], plan["eval_bytes"]) < logits / 8


@pytest.mark.parametrize("precision", ["f32", "bf16"])
def test_real_blocks_train_as_whole_logits_do(dlc, tmp_path, precision):
    """The last block of 8 x 136 tokens is short, and the last batch has only one."""
    data = write_npz(tmp_path / "data.npz", ids=np.random.default_rng(0).integers(0, 4096, (9, 137)).astype("i4"))
    found = []
    for model in (TIED, TIED.replace("batch_size = 8", "batch_size = 1")):
        assert ("= repeat" in dlc.dump(model, "logits", "--precision", precision)) == (model == TIED)
        out = tmp_path / str(len(found))
        exe = dlc.compile(model, "--precision", precision)
        run(exe, "fit", "--data", data, "--val", data, "--batch-size", 8, "--out", out)
        found.append((read_safetensors(out / "last.safetensors")["word.weight"], read_log(out)[-1]["val_loss"]))
    np.testing.assert_allclose(found[0][0], found[1][0], rtol=0, atol=1e-6 if precision == "f32" else 1e-4)
    assert found[0][1] == pytest.approx(found[1][1], rel=1e-5)


@pytest.mark.unsanitized
def test_ranks_with_unequal_numbers_of_blocks_agree_with_one(dlc, build, tmp_path):
    """Of 7 rows of 299 tokens, one rank has two blocks, and the other has one."""
    data = write_npz(tmp_path / "data.npz", ids=np.random.default_rng(0).integers(0, 4096, (7, 300)).astype("i4"))
    found = []
    for words in (
        [dlc.compile(TIED, "--precision", "f32")],
        [*mpirun(build, 2), dlc.compile(TIED, "--mpi", "--shard", "weights")],
    ):
        out = tmp_path / str(len(words))
        run(*words, "fit", "--data", data, "--threads", 1, "--out", out)
        found.append(read_safetensors(out / "last.safetensors")["word.weight"])
    np.testing.assert_allclose(*found, rtol=0, atol=1e-6)
