"""Sharded executables give one plain process's answers."""

import json

import numpy as np
import pytest
from gpu.rig import assert_close, outcome
from helpers import read_log, read_safetensors

from sharding.models import MODELS, MODES, Ranks, write_rows

KINDS = [pytest.param("mpi", marks=pytest.mark.unsanitized), "cuda"]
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


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", MODELS)
def test_training_evaluation_and_prediction(build, dlc, tmp_path, name, mode, kind):
    ranks, alone = Ranks(build, kind), Ranks(build, "mpi", 1)
    data = write_rows(tmp_path / "rows.jsonl", name)
    plain, sharded = dlc.compile(MODELS[name]), dlc.compile(MODELS[name], "--shard", mode, cuda=ranks.on_gpus)
    wanted = fit(alone, plain, data, tmp_path / "plain")
    assert_close(fit(ranks, sharded, data, tmp_path / "three"), wanted)
    assert_close(fit(Ranks(build, kind, 1), sharded, data, tmp_path / "one"), wanted)

    # Ten rows in runs of one leave two ranks idle at the end.
    common = ["--data", write_rows(tmp_path / "ten.jsonl", name, 10), "--weights", tmp_path / "three/last.safetensors"]
    answers = []
    for runner, exe in (ranks, sharded), (alone, plain):
        scores = json.loads(runner.run(exe, "eval", *common, "--batch-size", 3, "--json").stdout)
        runner.run(exe, "predict", *common, "--out", tmp_path / "out.npz")
        answers.append(dict(np.load(tmp_path / "out.npz")) | {key: np.array(scores[key]) for key in scores})
    assert_close(*answers)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", MODELS)
def test_micro_batches(build, dlc, tmp_path, name, mode, kind):
    ranks, data = Ranks(build, kind), write_rows(tmp_path / "rows.jsonl", name)
    sharded = dlc.compile(MODELS[name], "--shard", mode, cuda=ranks.on_gpus)
    found = fit(ranks, sharded, data, tmp_path / "three", "--memory-limit", limit_for_micro_batches(ranks, sharded))
    assert_close(found, fit(Ranks(build, "mpi", 1), dlc.compile(MODELS[name]), data, tmp_path / "plain"))
