"""Sharded executables give one plain process's answers."""

import json
import re
import shlex
import sys

import numpy as np
import pytest
from gpu.rig import assert_close, outcome
from helpers import read_log, read_safetensors, run

from sharding.models import MODELS, Ranks, write_rows

# Each model, mode and kind of rank meets each of the others once. Open MPI never frees all that it takes.
CASES = [
    ("adapted", "weights", "cuda"),
    ("sparse", "optimizer", "cuda"),
    pytest.param("adapted", "optimizer", "mpi", marks=pytest.mark.unsanitized),
    pytest.param("sparse", "weights", "mpi", marks=pytest.mark.unsanitized),
    pytest.param("matrices", "weights", "mpi", marks=pytest.mark.unsanitized),
]
TRAINING = ["--batch-size", 11, "--steps", 4, "--log-every", 1]


def fit(ranks, exe, data, out, *options):
    ranks.run(exe, "fit", "--data", data, "--val", data, "--out", out, *TRAINING, *options)
    scores = [line["val_loss"] for line in read_log(out) if "val_loss" in line]
    best = {f"best {name}": value for name, value in read_safetensors(out / "best.safetensors").items()}
    return outcome(out) | best | {"scores": np.array(scores)}


def limit_for_micro_batches(ranks, exe):
    """Ranks have four rows or three, and so different numbers of micro-batches."""
    options = ["--batch-size", 11]
    limit = ranks.plan(exe, "--batch-size", 4 * ranks.count)["fit_bytes"] - 1
    while (plan := ranks.plan(exe, *options, "--memory-limit", limit))["fit"]["micro_batch_size"] > 3:
        assert plan["fit"]["fits"]
        limit = plan["fit_bytes"] - 1
    return limit


@pytest.mark.parametrize(("name", "mode", "kind"), CASES)
def test_training_evaluation_and_prediction(build, dlc, tmp_path, name, mode, kind):
    ranks, alone = Ranks(build, kind), Ranks(build, "mpi", 1)
    data = write_rows(tmp_path / "rows.jsonl", name)
    plain, sharded = dlc.compile(MODELS[name]), dlc.compile(MODELS[name], "--shard", mode, cuda=ranks.on_gpus)
    wanted = fit(alone, plain, data, tmp_path / "plain")
    assert_close(fit(ranks, sharded, data, tmp_path / "three"), wanted)
    limit = ["--memory-limit", limit_for_micro_batches(ranks, sharded)]
    assert_close(fit(ranks, sharded, data, tmp_path / "parts", *limit), wanted)
    assert_close(fit(Ranks(build, kind, 1), sharded, data, tmp_path / "one"), wanted)

    # Ten rows in runs of one leave two ranks idle at the end.
    common = ["--data", write_rows(tmp_path / "ten.jsonl", name, 10), "--weights", tmp_path / "three/last.safetensors"]
    answers = []
    for runner, exe in (ranks, sharded), (alone, plain):
        scores = json.loads(runner.run(exe, "eval", *common, "--batch-size", 3, "--json").stdout)
        runner.run(exe, "predict", *common, "--out", tmp_path / "out.npz")
        answers.append(dict(np.load(tmp_path / "out.npz")) | {key: np.array(scores[key]) for key in scores})
    assert_close(*answers)


@pytest.mark.unsanitized
def test_bf16_with_recomputation(build, dlc, tmp_path):
    """A value that rounds the other way moves by a 256th, hence the tolerance."""
    model, data = MODELS["adapted"].replace("batch_size = 8", "batch_size = 500"), tmp_path / "rows.jsonl"
    flags = ["--precision", "bf16", "--shard", "weights", "--memory-limit", "20M"]
    assert "version=1" in dlc.dump(model, "recompute", *flags)
    assert re.search(r"bf16\[257, 14\] = all_gather|all_gather.*bf16\[257, 14\]", dlc.dump(model, "shard", *flags))
    found = fit(Ranks(build, "mpi"), dlc.compile(model, *flags), write_rows(data, "adapted"), tmp_path / "three")
    wanted = fit(Ranks(build, "mpi", 1), dlc.compile(model, *flags[:2]), data, tmp_path / "plain")
    assert_close(found, wanted, tolerance=2**-7)


# The whole suite takes too long for every change.
@pytest.mark.unsanitized
@pytest.mark.parametrize(("name", "mode", "kind"), [("sparse", "weights", "cuda"), ("batch_axis", "optimizer", "mpi")])
def test_conformance(conformance, build, dlc, name, mode, kind):
    ranks = Ranks(build, kind)
    flags = [f"--dlc-flags=--shard {mode} --force-fast-paths{'' if ranks.on_gpus else ' --no-cuda'}"]
    flags += ["--device", ranks.device, "--launcher", shlex.join(ranks.launcher)]
    done = run(sys.executable, conformance / "check.py", dlc.path, name, *flags, env=ranks.env, status=None)
    assert done.returncode == 0, done.stdout + done.stderr


def test_many_sizes_of_piece_in_one_step(build, dlc):
    """A GPU's kernel has only so many parameters for sizes, however many updates could share a launch."""
    Ranks(build, "cuda")
    model = "input x: f32[batch, 2]\nlayers = [Linear(2, n) for n in range(2, 32)]\n"
    model += "loss = sum([mean(each(x) ** 2) for each in layers])\ntrain { clip_norm = 1 }\n"
    assert "size7" in dlc.dump(model, "cuda", "--shard", "optimizer", cuda=True)
