"""Micro-batches, recomputation, a sparse table and ranks, all at once, give one plain process's answer."""

import re

import numpy as np
import pytest
from gpu.rig import assert_close, outcome
from gpusim.simulated import read_report, require_nccl, simulator
from helpers import run, run_json, write_jsonl
from mpi.launcher import mpirun

# The gradients need a count of labels and a maximum from the whole batch. The kept rows of the table's gradient and the
# sum for `places` have the run-time size. Some of the sums are on the host.
MODEL = """\
size length <= 6
input ids: i32[batch, length]
input label: i32[batch]
table = Embedding(3000, 8)
places = Embedding(6, 8)
ups = [Linear(8, 512) for i in range(2)]
downs = [Linear(512, 8) for i in range(2)]
on cpu {{
  head = Linear(8, 5)
}}
h = table(ids) + places.weight[:length]
h = h / detach(max(abs(h))) + arange(batch)[:, none, none] / 16
for i in range(2) {{
  h = h + downs[i](dropout(tanh(ups[i](h)), 0.1))
}}
loss = cross_entropy(head(mean(h, 1)), label, ignore_index = 0)
train {{
  optimizer = {optimizer}
  clip_norm = 0.5
  batch_size = 400
}}
"""
LAZY_ADAM = MODEL.format(optimizer="adam(0.01, eps = 1e-3, lazy = true)")
BATCH_SIZE, STEPS = 29, 3
ROWS = BATCH_SIZE + 2  # an epoch's last batch leaves one of three ranks empty
RECOMPUTING = ["--memory-limit", "18M"]


@pytest.fixture
def data(tmp_path):
    generator = np.random.default_rng(0)
    rows = [
        {"ids": (generator.integers(0, 20, generator.integers(1, 6)) * 97).tolist(), "label": int(row % 5)}
        for row in range(ROWS)
    ]
    return write_jsonl(tmp_path / "data.jsonl", rows)


def plan(exe, *options, env=None):
    return run_json(exe, "plan", *options, env=env)


def splitting_options(exe, device, ranks, env=None):
    """Options under which each rank takes its rows in several micro-batches."""
    options = ["--batch-size", BATCH_SIZE, "--threads", 1]
    whole = plan(exe, *options, "--device", device, "--ranks", ranks, env=env)
    options += ["--memory-limit", whole["fit_bytes"] - whole["fit"]["activation_bytes"] // 4]
    split = plan(exe, *options, "--device", device, "--ranks", ranks, env=env)["fit"]
    assert split["fits"]
    assert split["micro_batch_size"] < BATCH_SIZE // ranks
    assert split["optimizer_bytes"] - whole["fit"]["optimizer_bytes"] < 4 * 3000 * 8  # no table-sized sum
    assert split["exchanged_bytes"] == pytest.approx(whole["fit"]["exchanged_bytes"], rel=0.1)
    return options


def fit(words, data, name, *options, env=None):
    given = ["--data", data, "--steps", STEPS, "--log-every", 1, "--out", data.parent / name]
    return run(*words, *given, *options, env=env).stderr, outcome(data.parent / name)


def plain_outcome(dlc, model, data):
    return fit([dlc.compile(model)], data, "plain", "--batch-size", BATCH_SIZE)[1]


def test_every_entry_with_gradients_recomputes(dlc):
    sections = re.split(r"^== (.*) ==$", dlc.dump(LAZY_ADAM, "recompute", "--mpi", *RECOMPUTING), flags=re.MULTILINE)
    recomputing = [name for name, text in zip(sections[1::2], sections[2::2], strict=True) if "version=1" in text]
    assert recomputing == ["train", "accumulate", "sparse accumulate", "shard"]


@pytest.mark.parametrize("flags", [[], ["--emit", "library"]])
def test_only_entries_that_can_be_used_are_compiled(dlc, flags):
    training = ["train", "total", "accumulate", "update", "sparse accumulate", "sparse update"]
    names = re.findall(r"^== (.*) ==$", dlc.dump(LAZY_ADAM, "schedule", *flags), flags=re.MULTILINE)
    assert [name for name in names if name not in {"init", "eval", "predict", "metrics"}] == training


@pytest.mark.unsanitized
@pytest.mark.parametrize("model", [LAZY_ADAM, MODEL.format(optimizer="sgd(0.5)")], ids=["lazy adam", "sgd"])
def test_on_mpi_ranks(dlc, build, data, model):
    launcher = mpirun(build, 3)
    exe = dlc.compile(model, "--mpi", *RECOMPUTING)
    messages, found = fit([*launcher, exe], data, "all", *splitting_options(exe, "cpu", 3))
    assert re.search(r"on each rank .* in micro-batches of", messages)
    assert_close(found, plain_outcome(dlc, model, data))


def test_on_several_gpus(dlc, build, data, tmp_path):
    require_nccl(build)
    env = simulator(build, devices=3, report=tmp_path / "report.jsonl")
    exe = dlc.compile(LAZY_ADAM, *RECOMPUTING, cuda=True)
    options = splitting_options(exe, "cuda", 3, env)
    messages, found = fit([exe], data, "all", "--device", "cuda:all", *options, env=env)
    assert re.search(r"on each rank .* in micro-batches of", messages)
    assert {line["device"] for line in read_report(tmp_path / "report.jsonl", "step") if line["collectives"]} == {
        0,
        1,
        2,
    }
    assert_close(found, plain_outcome(dlc, LAZY_ADAM, data))

    data.write_text(data.read_text().replace('"label": 4', '"label": 9', 1))
    given = ["--data", data, "--out", tmp_path / "bad", "--no-shuffle", "--device", "cuda:all"]
    assert re.search("rank 0: .*class 9 is out of range", run(exe, *given, *options, env=env, status=1).stderr)
