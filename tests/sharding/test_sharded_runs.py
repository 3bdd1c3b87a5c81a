"""What a sharded run holds, exchanges, saves and says."""

import json
import re
import signal

import numpy as np
import pytest
from gpu.rig import assert_close, outcome
from helpers import peak_bytes, read_safetensors, run, run_json, write_npz
from mpi.launcher import mpirun, strike_a_rank

from sharding.models import MODELS, MODES, Ranks, write_rows

DEEP = """
const width = 512
input x: f32[batch, 4]
layers = [Linear(4, width)] + [Linear(width, width) for _ in range(24)]
h = x
for each in layers { h = tanh(each(h)) }
output y = h[:, :4]
loss = mean((y - x) ** 2)
train { batch_size = 8 }
"""
WEIGHT_BYTES = 4 * (5 * 512 + 24 * 513 * 512)


@pytest.fixture
def points(tmp_path):
    return write_npz(tmp_path / "points.npz", x=np.random.default_rng(0).normal(size=(16, 4)).astype("f4"))


def plan(exe, *options):
    return run_json(exe, "plan", "--threads", 1, *options)


def model_bytes(described):
    return sum(described["fit"][f"{use}_bytes"] for use in ("weight", "optimizer", "activation"))


# ---- Plans and refusals ----


def test_the_plan_gives_each_rank_its_share_and_the_bytes_exchanged(dlc):
    alone = model_bytes(plan(dlc.compile(DEEP)))
    optimizer, weights = (plan(dlc.compile(DEEP, "--shard", mode), "--ranks", 4) for mode in MODES)
    assert model_bytes(weights) < 0.3 * alone
    assert optimizer["fit"]["optimizer_bytes"] == pytest.approx(2 * WEIGHT_BYTES / 4, rel=0.01)
    assert optimizer["fit"]["exchanged_bytes"] == pytest.approx(2 * WEIGHT_BYTES, rel=0.01)
    assert 2.8 * WEIGHT_BYTES < weights["fit"]["exchanged_bytes"] < 3.01 * WEIGHT_BYTES
    assert weights["predict"]["exchanged_bytes"] == WEIGHT_BYTES


def test_whole_weights_exchange_once_however_many_micro_batches(dlc):
    options = ["--ranks", 4, "--batch-size", 20000]
    whole = plan(exe := dlc.compile(DEEP, "--shard", "optimizer"), *options)
    split = plan(exe, *options, "--memory-limit", whole["fit_bytes"] // 2)["fit"]
    assert split["micro_batch_size"] < 2500
    assert split["exchanged_bytes"] == pytest.approx(whole["fit"]["exchanged_bytes"], rel=0.01)


def test_a_table_that_is_only_looked_up_is_never_whole(dlc):
    large = MODELS["sparse"].replace("3001", "3000001")
    described = plan(dlc.compile(large, "--shard", "weights"), "--ranks", 8)
    assert described["fit_bytes"] < 0.75 * 4 * 8 * 3000001
    assert described["fit"]["exchanged_bytes"] < 100_000


def test_weights_merged_with_their_adapters_are_not_kept(dlc):
    merged = DEEP.replace("each(h)", "linear(h, each.weight + each.weight[:, :2] @ each.weight[:2])")
    assert plan(dlc.compile(merged, "--shard", "weights"), "--ranks", 4)["fit"]["activation_bytes"] < WEIGHT_BYTES / 4


def test_a_refusal_names_flags_and_devices_that_do(dlc):
    limit = ["--memory-limit", "66M"]
    at_run_time = run(dlc.compile(DEEP), "plan", "--threads", 1, *limit).stdout
    at_compile_time = dlc(dlc.source(DEEP), *limit, "--no-cuda", "--dump", "memory", status=1).stderr
    for message in at_run_time, at_compile_time:
        counts = re.search(
            r"--shard weights, it would fit on (\d+) devices, and with --shard optimizer on (\d+)", message
        )
        assert counts, message
        for mode, count in zip(["weights", "optimizer"], counts.groups()):
            assert plan(dlc.compile(DEEP, "--shard", mode), "--ranks", count, *limit)["fit"]["fits"]

    sharded, limit = dlc.compile(DEEP, "--shard", "weights"), ["--memory-limit", "30M"]
    fewest = int(re.search(r"fit on (\d+) devices", run(sharded, "plan", "--threads", 1, *limit).stdout)[1])
    assert [plan(sharded, "--ranks", count, *limit)["fit"]["fits"] for count in (fewest - 1, fewest)] == [False, True]


def test_wrong_usage(dlc):
    assert "optimizer or weights" in dlc(dlc.source(DEEP), "--shard", "all", "--check", status=2).stderr
    assert "one device" in dlc(dlc.source(DEEP), "--shard", "weights", "--emit", "library", "--check", status=2).stderr


# ---- Memory ----


@pytest.mark.unsanitized
def test_no_rank_holds_more_than_its_plan_from_the_start_to_the_checkpoint(build, dlc, points, tmp_path):
    """The same program at width 8 stands for the libraries and the buffers."""
    figures = []
    for width in 8, 1024:
        exe = dlc.compile(DEEP, "--shard", "weights", f"-Dwidth={width}")
        fit = [exe, "fit", "--data", points, "--out", tmp_path / str(width), "--steps", 1, "--threads", 1]
        peak = peak_bytes(build, *fit, launcher=mpirun(build, 4))
        figures.append(np.array([peak, plan(exe, "--ranks", 4)["fit_bytes"]]))
    resident, planned = figures[1] - figures[0]
    assert resident == pytest.approx(planned, rel=0.05)
    assert resident < 0.35 * 3 * 4 * 24 * 1024 * 1024


# ---- Checkpoints ----


@pytest.mark.unsanitized
def test_resuming(build, dlc, tmp_path):
    exe, data = dlc.compile(MODELS["adapted"], "--shard", "weights"), write_rows(tmp_path / "rows.jsonl", "adapted")

    def fit(ranks, name, steps, exe=exe):
        options = ["--steps", steps, "--log-every", 1, "--resume"]
        Ranks(build, "mpi", ranks).run(exe, "fit", "--data", data, "--out", tmp_path / name, *options)
        return outcome(tmp_path / name)

    straight = fit(3, "straight", 5)
    fit(3, "same", 2)
    assert_close(fit(3, "same", 5), straight, tolerance=0)
    fit(1, "moved", 1, dlc.compile(MODELS["adapted"]))
    fit(2, "moved", 3)
    assert_close(fit(1, "moved", 5, dlc.compile(MODELS["adapted"])), straight)


@pytest.mark.unsanitized
@pytest.mark.parametrize("victim", [0, 1])
def test_a_kill_during_a_save_loses_nothing(build, dlc, points, tmp_path, victim):
    exe, out = dlc.compile(DEEP, "--shard", "weights"), tmp_path / "run"
    fit = [exe, "fit", "--data", points, "--out", out, "--threads", 1, "--resume"]
    training = [*fit, "--steps", 10**6, "--save-every", 1]

    def is_saving_again():
        return (out / "last.safetensors").exists() and any(out.glob(".last.safetensors*"))

    strike_a_rank(mpirun(build, 2), training, tmp_path, victim, signal.SIGKILL, is_saving_again)
    assert len(read_safetensors(out / "last.safetensors")) == 3 * 2 * 25
    assert "resuming from step" in run(*fit, "--steps", 1).stderr


# ---- Faults ----


@pytest.mark.parametrize("kind", [pytest.param("mpi", marks=pytest.mark.unsanitized), "cuda"])
def test_a_bad_row_is_named_without_the_other_ranks(build, dlc, tmp_path, kind):
    ranks, data = Ranks(build, kind), write_rows(tmp_path / "rows.jsonl", "adapted")
    lines = data.read_text().splitlines()
    lines[4] = json.dumps({"ids": [1, 2, 257, 4, 5], "label": 1})
    data.write_text("\n".join(lines))
    exe = dlc.compile(MODELS["adapted"], "--shard", "weights", cuda=ranks.on_gpus)
    options = ["--data", data, "--out", tmp_path / "run", "--no-shuffle"]
    assert re.search(r"error: rank 1: .*\b257\b.* row 5\b", ranks.run(exe, "fit", *options, status=1).stderr)
