"""Training on the simulated GPU: the CPU's answers, one graph a step, and only the planned memory."""

import json

import numpy as np
import pytest
from helpers import read_safetensors, write_jsonl, write_npz

from gpu.rig import CLASSIFIER, Rig, assert_close, classifier_rows, outcome


@pytest.fixture
def rig(dlc, build, tmp_path):
    return Rig(dlc, build, tmp_path, CLASSIFIER, classifier_rows(21))


def test_dropout_and_short_batches_agree_with_the_cpu(rig):
    options = ["--seed", 3, "--set", "lr=0.02"]
    on_gpu = outcome(rig.fit("cuda", 7, *options))
    assert_close(on_gpu, outcome(rig.fit("cpu", 7, *options)))
    assert_close(outcome(rig.fit("cuda", 7, *options)), on_gpu, tolerance=0)


def test_checkpoints_move_between_devices(rig):
    whole = rig.fit("cpu", 6)
    moved = rig.fit("cuda", 2)
    rig.fit("cpu", 4, "--resume", out=moved)
    rig.fit("cuda", 6, "--resume", out=moved)
    assert_close(outcome(moved), outcome(whole))
    assert_close(rig.predict("cuda", whole), rig.predict("cpu", whole))
    options = ["--weights", whole / "last.safetensors", "--json"]
    on_cpu, on_gpu = (json.loads(rig.run("eval", device, *options).stdout) for device in ("cpu", "cuda"))
    assert on_gpu == pytest.approx(on_cpu, rel=1e-5)


def test_a_step_is_one_graph_that_moves_what_the_plan_says(rig):
    write_npz(rig.data, **classifier_rows(63))  # one epoch, since a checkpoint follows each
    plan = rig.plan("--batch-size", 7)["fit"]
    options = ["--batch-size", 7, "--steps", 9, "--log-every", 100, "--no-train-metrics"]
    rig.run("fit", "cuda", *options, "--out", rig.new_path("run"))
    steps = rig.counts("step")
    assert len(steps) == 9
    assert rig.counts("total")[0]["allocations"] == 2  # the plan's on the GPU, and the pinning of the host's
    assert not any(kernel["undescribed_pointers"] for kernel in rig.counts("kernel"))
    for step in steps[2:]:
        assert (step["bytes_to_device"], step["bytes_to_host"]) == (plan["to_gpu_bytes"], plan["to_host_bytes"])
        assert (step["host_waits"], step["pageable_bytes"], step["products"]) == (0, 0, 5)
        assert step["launches"] <= 26


def test_sizes_that_keep_changing_do_not_keep_capturing(dlc, build, tmp_path):
    model = "size length <= 32\ninput x: f32[batch, length]\noutput total = sum(x * x, 1)"
    rig = Rig(dlc, build, tmp_path, model, {})
    lengths = np.random.default_rng(0).integers(1, 33, 1000).tolist()
    rig.data = write_jsonl(rig.new_path("data.jsonl"), [{"x": [2.0] * length} for length in lengths])
    out = rig.new_path("outputs.npz")
    rig.run("predict", "cuda", "--batch-size", 1, "--out", out)
    assert np.load(out)["total"].tolist() == [4 * length for length in lengths]
    assert rig.counts("total")[0]["instantiations"] == 16


@pytest.mark.parametrize("batch", [1, 8, 21])
def test_the_peak_is_the_plans(rig, batch):
    plan = rig.plan("--batch-size", batch)
    out = rig.fit("cuda", 1, "--batch-size", batch, "--val", rig.data)
    assert rig.counts("total")[0]["peak_bytes"] == plan["fit_bytes"]
    rig.run("eval", "cuda", "--batch-size", batch, "--weights", out / "last.safetensors")
    assert rig.counts("total")[0]["peak_bytes"] == plan["eval_bytes"]


def test_micro_batches(rig):
    whole = rig.plan("--batch-size", 21)
    options = ["--batch-size", 21, "--memory-limit", whole["fit_bytes"] - 1]
    assert rig.plan(*options)["fit"]["micro_batch_size"] < 21
    assert_close(outcome(rig.fit("cuda", 3, *options)), outcome(rig.fit("cpu", 3, "--batch-size", 21)))


def test_a_bad_label_stops_the_run_and_keeps_the_last_checkpoint(rig):
    good = rig.fit("cuda", 1, "--no-shuffle")
    rows = classifier_rows(21)
    rows["label"][11] = 4321
    write_npz(rig.data, **rows)
    out = rig.new_path("run")
    message = rig.run("fit", "cuda", "--steps", 9, "--no-shuffle", "--save-every", 1, "--out", out, status=1).stderr
    assert "model.dl:9" in message
    assert "4321" in message
    assert_close(read_safetensors(out / "last.safetensors"), read_safetensors(good / "last.safetensors"), tolerance=0)


def test_the_first_value_that_is_not_finite_is_found_as_on_the_cpu(rig):
    rows = classifier_rows(21)
    rows["x"][11] = np.float32(3e38)
    write_npz(rig.data, **rows)
    on_cpu, on_gpu = (
        rig.run(
            "fit", device, "--steps", 9, "--no-shuffle", "--find-non-finite", "--out", rig.new_path("run"), status=1
        ).stderr
        for device in ("cpu", "cuda")
    )
    assert "model.dl:7" in on_cpu
    assert "model.dl:7" in on_gpu


def test_profile(rig):
    done = rig.run("fit", "cuda", "--steps", 3, "--profile", "--out", rig.new_path("run"))
    lines = [line.split() for line in (done.stdout + done.stderr).splitlines() if "model.dl:7" in line]
    assert lines
    assert all(float(line[0]) > 0 for line in lines)
