"""`plan`, the check before the first step, micro-batches, and the memory that is really used."""

import re
import resource
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    assert_allclose_by_name,
    peak_bytes,
    read_log,
    read_safetensors,
    run,
    run_json,
    write_npz,
    write_safetensors,
)
from runtime_models import PLAIN, STATEFUL, evaluate, plain_weights, write_rows

MIB = 1 << 20

# Its loss is normalised by a count of labels, and its activations dwarf its weights.
TOKENS = """\
input ids: i32[batch, 64]
input target: i32[batch, 64]
table = Embedding(50, 16)
up = Linear(16, 256)
down = Linear(256, 5)
wide = dropout(tanh(up(table(ids))), 0.1)
logits = down(wide)
output best = argmax(logits, -1)
loss = cross_entropy(logits.reshape([batch * 64, 5]), target.reshape([batch * 64]), ignore_index = -1)
metric acc = accuracy(best, target, mask = target >= 0)
train {
  optimizer = sgd(0.1, momentum = 0.9)
  clip_norm = 0.1
}
"""

LARGE_TABLE = """\
input label: i32[batch]
table = Embedding(200000, 64)
loss = mean(table(label))
train { optimizer = sgd(1) }
"""


def plan(exe, *flags):
    return run_json(exe, "plan", *flags)


def write_tokens(path, rows):
    random = np.random.RandomState(0)
    ids = random.randint(50, size=(rows, 64), dtype=np.int32)
    labelled = np.arange(64) < random.randint(1, 64, size=(rows, 1))
    return write_npz(path, ids=ids, target=np.where(labelled, ids % 5, -1).astype(np.int32))


def test_the_plan_adds_up_and_names_the_largest_tensors(dlc):
    exe = dlc.compile(TOKENS)
    report = plan(exe, "--batch-size", 100)
    parts = ("weight_bytes", "optimizer_bytes", "activation_bytes", "scratch_bytes", "data_bytes")
    for command in ("fit", "eval", "predict"):
        assert sum(report[command][part] for part in parts) == report[f"{command}_bytes"]
        assert report[command]["activation_bytes"] <= 1.05 * report[command]["live_activation_bytes"]
    weights = 4 * (50 * 16 + 17 * 256 + 257 * 5)
    assert weights <= report["fit"]["weight_bytes"] == report["fit"]["optimizer_bytes"] < weights + 5 * 64
    assert report["eval"]["optimizer_bytes"] == 0
    largest = report["fit"]["largest_tensors"][0]
    assert (largest["bytes"], Path(largest["file"]).name) == (100 * 64 * 256 * 4, "model.dl")
    assert largest["line"] in (6, 7)
    text = run(exe, "plan", "--batch-size", 100).stdout
    assert re.search(r"training.* at batch size 100: .*\n  weights .*\n  optimiser state .*\n  activations ", text)
    assert re.search(r"6\.2 MiB .*model\.dl:[67]\n(.*\n)*  largest batch that fits: \d+\n\nevaluation", text)


def test_the_largest_batch_is_the_last_that_fits(dlc):
    exe = dlc.compile(TOKENS)
    report = plan(exe, "--memory-limit", "0.1G")
    for command in ("fit", "eval"):
        size = report[command]["largest_batch_size"]
        sizes = [plan(exe, "--batch-size", rows)[f"{command}_bytes"] for rows in (size, size + 1)]
        assert sizes[0] <= 0.1 * 2**30 < sizes[1]


def test_what_cannot_fit_is_refused_before_the_data_is_read(dlc, tmp_path):
    exe = dlc.compile(TOKENS)
    messages = run(exe, "--data", "absent.npz", "--batch-size", 2**31 - 1, status=1, cwd=tmp_path).stderr
    assert re.search(r"too little memory on cpu.* needs [\d.]+ TiB, and .*\n.*largest batch that fits is \d+", messages)
    assert not list(tmp_path.iterdir())
    assert not plan(exe, "--batch-size", 2**31 - 1)["fit"]["fits"]


@pytest.mark.unsanitized
def test_a_limit_on_address_space_counts(dlc, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (200 * MIB,) * 2)

    done = run(
        dlc.compile(TOKENS), "--data", "absent.npz", "--batch-size", 5000, status=1, preexec_fn=limit, cwd=tmp_path
    )
    assert "left under ulimit" in done.stderr


def test_micro_batches_give_the_same_weights(dlc, tmp_path):
    exe, data = dlc.compile(TOKENS), write_tokens(tmp_path / "data.npz", 250)
    common = ["--batch-size", 101, "--threads", 1]
    whole = plan(exe, *common)
    limit = ["--memory-limit", whole["fit_bytes"] - whole["fit"]["activation_bytes"] * 3 // 4]
    split = plan(exe, *common, *limit)
    assert split["fit_bytes"] <= limit[1]
    assert split["fit"]["micro_batch_size"] <= 26
    training = ["--data", data, "--val", data, "--steps", 4, "--log-every", 1, *common]
    run(exe, *training, "--out", tmp_path / "whole")
    assert "in micro-batches of" in run(exe, *training, *limit, "--out", tmp_path / "split").stderr
    expected, found = (read_safetensors(tmp_path / name / "last.safetensors") for name in ("whole", "split"))
    assert_allclose_by_name(found, expected, atol=1e-6)
    logs = [
        [line.get("loss", line.get("val_acc")) for line in read_log(tmp_path / name)] for name in ("whole", "split")
    ]
    assert logs[1] == pytest.approx(logs[0], rel=1e-5)
    weights = tmp_path / "whole/last.safetensors"
    small = ["--memory-limit", whole["eval_bytes"] - whole["eval"]["activation_bytes"] // 2]
    assert evaluate(exe, data, weights, *common, *small)["acc"] == evaluate(exe, data, weights)["acc"]


def test_micro_batches_are_refused_where_they_would_change_the_result(dlc, tmp_path):
    exe = dlc.compile(STATEFUL)
    limit = plan(exe, "--batch-size", 5000)["fit_bytes"]
    flags = ["--data", write_rows(tmp_path / "data.npz", 20), "--memory-limit", limit, "--out", tmp_path / "run"]
    messages = run(exe, *flags, "--batch-size", 9000, status=1).stderr
    assert re.search(r"micro-batches: .*model\.dl:7: ", messages)
    assert "dlc --memory-limit" in messages
    largest = int(re.findall(r"largest batch that fits is (\d+)", messages)[0])
    assert 5000 <= largest < 5010
    run(exe, *flags, "--batch-size", largest)


@pytest.mark.unsanitized
@pytest.mark.parametrize("batch_size", [16, 1500])
def test_resident_memory_is_as_planned(build, dlc, tmp_path, batch_size):
    exe, data = dlc.compile(TOKENS), write_tokens(tmp_path / "data.npz", batch_size)
    flags, report = ["--data", data, "--batch-size", batch_size], plan(exe, "--batch-size", batch_size)
    used = {
        "fit": peak_bytes(build, exe, *flags, "--val", data, "--out", tmp_path / "run"),
        "eval": peak_bytes(build, exe, "eval", *flags, "--weights", tmp_path / "run/last.safetensors"),
    }
    for command, peak in used.items():
        assert abs(peak - report[f"{command}_bytes"]) <= 0.05 * report[f"{command}_bytes"] + 16e6


@pytest.mark.unsanitized
def test_checkpoints_are_streamed(build, dlc, tmp_path):
    exe = dlc.compile(LARGE_TABLE)
    flags, planned = ["--data", write_rows(tmp_path / "data.npz", 9), "--out", tmp_path / "run"], plan(exe)["fit_bytes"]
    assert peak_bytes(build, exe, *flags, "--steps", 1) <= 1.05 * planned + 16e6
    assert peak_bytes(build, exe, *flags, "--steps", 2, "--resume") <= 1.05 * planned + 16e6


@pytest.mark.unsanitized
def test_evaluation_and_prediction_stream(build, dlc, tmp_path):
    exe, weights = dlc.compile(PLAIN), write_safetensors(tmp_path / "w.safetensors", plain_weights())
    peaks = []
    for rows in (60_000, 600_000):
        flags = ["--data", write_rows(tmp_path / "data.npz", rows), "--weights", weights, "--batch-size", 1000]
        peaks.append(
            [
                peak_bytes(build, exe, "eval", *flags),
                peak_bytes(build, exe, "predict", *flags, "--out", tmp_path / "p.npz"),
            ]
        )
    evaluation, prediction = np.subtract(peaks[1], peaks[0])
    assert evaluation <= 48 * 540_000  # for the AUC's ranks
    assert prediction <= 2 * MIB
