"""Several simulated GPUs give one device's answers."""

import json
import re
import shutil

import numpy as np
import pytest
from gpusim.simulated import require_nccl
from helpers import read_log, read_safetensors, write_npz

from gpu.rig import CLASSIFIER, Rig, assert_close, classifier_rows, outcome

# Batch norm, a count of labels, a table, rows that meet each other, and work on the host.
MIXING = """input x: f32[batch, 24]
input label: i32[batch]
fc = Linear(24, 8, bias = false)
norm = BatchNorm1d(8)
table = Embedding(500, 8)
on cpu {
  head = Linear(8, 10)
}
h = dropout(norm(fc(x)), 0.2) + table(label * 50)
h = softmax(h @ h.T, -1) @ h
on cpu {
  output logits = head(h)
}
loss = cross_entropy(logits, label, ignore_index = 3)
train {
  optimizer = sgd(0.05, momentum = 0.9)
  batch_size = 8
}
"""


@pytest.fixture
def rig(dlc, build, tmp_path):
    require_nccl(build)
    return Rig(dlc, build, tmp_path, CLASSIFIER, classifier_rows(17))


def fit(rig, device, *options, status=0, **settings):
    out = rig.new_path("run")
    common = ["--steps", 7, "--log-every", 1, "--no-train-metrics", "--out", out]
    return out, rig.run("fit", device, *common, *options, status=status, devices=3, **settings).stderr


@pytest.mark.parametrize("device", ["cuda:2,0", "cuda:all"])
def test_empty_shards_and_validation(rig, device):
    options = ["--batch-size", 16, "--val", rig.data]
    shared = fit(rig, device, *options)[0]
    busy = {line["device"] for line in rig.counts("step") if line["collectives"]}
    assert busy == ({0, 2} if device == "cuda:2,0" else {0, 1, 2})
    assert_close(outcome(shared), outcome(fit(rig, "cpu", *options)[0]))


def test_a_model_that_mixes_rows(rig, dlc, build, tmp_path):
    rig = Rig(dlc, build, tmp_path, MIXING, classifier_rows(22))
    assert_close(outcome(fit(rig, "cuda:all")[0]), outcome(fit(rig, "cpu")[0]))


def test_evaluation_and_prediction_keep_every_row_in_order(rig):
    folder = rig.fit("cpu", 1)
    options = ["--weights", folder / "last.safetensors", "--batch-size", 4]
    one, three = (rig.run("eval", device, *options, "--json", devices=3).stdout for device in ("cpu", "cuda:all"))
    assert json.loads(three) == pytest.approx(json.loads(one), rel=1e-5)
    rig.run("predict", "cuda:all", *options, "--out", out := rig.new_path("y.npz"), devices=3)
    with np.load(out) as outputs:
        assert_close(dict(outputs), rig.predict("cpu", folder))


def test_auto_says_how_to_use_the_other_gpus(rig):
    assert "--device cuda:all" in rig.run("plan", "auto", devices=3).stderr
    assert "cuda:all" not in rig.run("plan", "auto").stderr


@pytest.mark.parametrize(
    ("device", "status", "words"),
    [("cuda:0,3", 1, "no device 3"), ("cuda:1,1", 2, "named twice"), ("cuda:0,", 2, "cuda:0,1")],
)
def test_a_wrong_list(rig, device, status, words):
    assert words in fit(rig, device, status=status)[1]


def test_nccl_that_cannot_be_used(rig, build, tmp_path):
    assert "NCCL is too old" in fit(rig, "cuda:all", status=1, nccl_version=21505)[1]
    messages = fit(rig, "cuda:all", status=1, nccl_error=2)[1]
    assert re.search("ncclCommInitRank failed: .*the simulator was told to fail", messages), messages
    assert "GPU of its own" not in messages
    for name in ["libcuda.so.1", "libcublas.so.13"]:
        shutil.copy(build / "gpusim" / name, tmp_path)
    (tmp_path / "libnccl.so.2").write_text("hides any real one")
    assert "libnccl.so.2 on LD_LIBRARY_PATH" in fit(rig, "cuda:all", status=1, env={"LD_LIBRARY_PATH": tmp_path})[1]


def test_a_capture_that_is_spoilt_on_one_rank_is_dropped_by_all(rig):
    late = launches_of(rig, 2) - launches_of(rig, 1) - 1  # some exchanges have been captured by then
    shared = fit(rig, "cuda:0,1", faulty_device=1, spoiling_launch=late)[0]
    assert not any(line["graph_launches"] for line in rig.counts("total"))
    assert_close(outcome(shared), outcome(fit(rig, "cpu")[0]))


def test_a_validating_device_does_not_capture_beside_ranks_that_are_threads(rig):
    options = ["--val", rig.data, "--val-device", "cuda:2", "--eval-every", 2]
    for device, captures in [("cuda:0,1", False), ("cuda:0", True)]:
        fit(rig, device, *options)
        (validating,) = (line for line in rig.counts("total") if line["device"] == 2)
        assert validating["launches"]
        assert bool(validating["instantiations"]) == captures


def test_a_bad_row_ends_the_job_and_names_its_rank(rig):
    rows = classifier_rows(17)
    rows["label"][15] = 4321
    write_npz(rig.data, **rows)
    message = fit(rig, "cuda:0,1", "--no-shuffle", status=1)[1]
    assert "4321" in message
    assert "rank 1" in message


def launches_of(rig, steps):
    """The kernels that the second of two GPUs runs in that many steps."""
    fit(rig, "cuda:0,1", "--steps", steps, "--self-check", "off")
    return rig.counts("total")[1]["launches"]


def test_the_log_tells_computing_from_waiting(rig):
    """One kernel of the second GPU's third step is held for two seconds, for which the first must wait."""
    slow = {"faulty_device": 1, "stalling_launch": launches_of(rig, 2) + 1, "stall_seconds": 2}
    out = fit(rig, "cuda:0,1", "--steps", 6, "--log-every", 6, "--self-check", "off", **slow)[0]
    (line,) = read_log(out)
    first, second = line["ranks"]
    assert second["compute_seconds"] >= 2 > first["compute_seconds"] == line["compute_seconds"]
    assert first["wait_seconds"] > 1 > second["wait_seconds"]


@pytest.mark.parametrize(
    ("fault", "later", "message"),
    [
        ("failing_launch", 1, "error: rank 1: .*CUDA_ERROR_LAUNCH_FAILED"),
        ("stalling_launch", 1, "error: rank 1: its GPU, simulated GPU 1, has stalled|no answer .* from rank 1$"),
        ("stalling_launch", 0, "error: rank 1: its GPU, simulated GPU 1, has stalled|no answer .* from rank 1$"),
    ],
    ids=["fails", "stalls before an exchange", "stalls after the last"],
)
def test_a_lost_gpu_ends_the_job_and_is_named(rig, fault, later, message):
    settings = {"faulty_device": 1, fault: launches_of(rig, 3) + later}
    out, messages = fit(rig, "cuda:0,1", "--timeout", 6, "--save-every", 2, "--self-check", "off", status=1, **settings)
    assert re.search(message, messages, re.MULTILINE), messages
    assert_close(read_safetensors(out / "last.safetensors"), read_safetensors(rig.fit("cpu", 2) / "last.safetensors"))


def test_ranks_that_nccl_cannot_connect(rig):
    messages = fit(rig, "cuda:0,1", "--timeout", 2, status=1, nccl_unreachable=1)[1]
    assert "NCCL did not connect the GPUs within 2 s" in messages


def test_the_memory_that_nccl_takes_is_missed_before_the_first_step(rig):
    rig.data = rig.new_path("absent.npz")
    messages = fit(rig, "cuda:0,1", status=1, memory="16M", nccl_memory="13M")[1]
    assert re.search(r"too little memory: .* 3\.0 MiB is free", messages), messages
