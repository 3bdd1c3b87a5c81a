"""A rehearsal of the three runs of a visit to a GPU, at tiny sizes on the simulated one."""

import json
import sys

import pytest
from gpusim.simulated import simulator
from helpers import ROOT, run

pytestmark = pytest.mark.unsanitized

LARGE = ["gpt2", "bert", "resnet50"]

# It takes compute-sanitizer's place: it checks its options, and runs the program, which the simulator checks as well.
SANITIZER = """#!/bin/sh
[ "$1 $3 $4" = "--tool --error-exitcode 1" ] || exit 2
tool=$2
shift 4
"$@" && echo "$tool found nothing"
"""

# Compiling would take minutes, and an old PyTorch lacks these two.
QUICK_PYTORCH = """import torch
import torch.nn.functional as F

def attend(q, k, v, mask=None, dropout_p=0.0, is_causal=False):
    scores = q @ k.transpose(-1, -2) / q.shape[-1] ** 0.5
    mask = torch.ones_like(scores, dtype=torch.bool).tril() if is_causal else mask
    return F.dropout(scores.masked_fill(~mask, -torch.inf).softmax(-1), dropout_p) @ v

def compile(model, dynamic, mode):
    assert mode in ("default", "reduce-overhead")
    return model

F.scaled_dot_product_attention, torch.compile = attend, compile
"""


@pytest.fixture(scope="module")
def pack(dlc, build, pytestconfig, tmp_path_factory):
    simulator(build)
    folder, suite = tmp_path_factory.mktemp("visit"), pytestconfig.getoption("--conformance")
    (folder / "compute-sanitizer").write_text(SANITIZER)
    (folder / "compute-sanitizer").chmod(0o755)
    options = ["--dlc", dlc.path, "--rehearsal", "--only", ",".join([*LARGE, "mlp"]), "--sanitizer", folder]
    options += ["--conformance", suite.resolve(), "--cases", "mlp"] if suite else ["--cases", ""]
    run(ROOT / "scripts/gpu-pack", *options, cwd=folder, env={"PYTHON": sys.executable})
    run("tar", "xf", "dlc-gpu.tar.xz", cwd=folder)
    return folder


def visit(pack, name, *options, env, status=0):
    """Gives the run's lines by item."""
    run(sys.executable, "dlc-gpu/visit.py", name, *options, cwd=pack, env=env, status=status)
    lines = map(json.loads, (pack / f"dlc-gpu-results/{name}.jsonl").read_text().splitlines())
    return {line["item"]: line for line in lines}


def rehearse_truth(pack, build, has_suite):
    items = visit(pack, "truth", env=simulator(build))
    assert items["device"]["simulated"]
    assert items["versions"]["capability"] == 80
    assert all(items["instructions"][name] for name in ("ldmatrix", "ldmatrix_trans", "mma", "cvt"))
    assert ("conformance/forced/mlp" in items) == has_suite
    for model in LARGE:
        assert any(verdict.startswith("cublaslt") for verdict in items[f"fast-paths/{model}/bf16"]["passed"])
        assert items[f"racecheck/{model}/bf16"]["summary"] == "racecheck found nothing"
        assert items[f"repeat/{model}/bf16"]["status"] == items[f"against-cpu/{model}/bf16"]["status"] == "ok"

    items = visit(pack, "truth", "--only", "gpt2", env=simulator(build, faults="wrong:cublasLt"), status=1)
    assert items["fast-paths/gpt2/bf16"]["failed"]
    assert items["repeat/gpt2/bf16"]["status"] == "ok"  # a failure does not end the run


def rehearse_dlc(pack, build):
    items = visit(pack, "dlc", "--peers", "", env=simulator(build))
    for name in ["mlp/f32", "gpt2/bf16", "bert/bf16/without-mma-attention", "resnet50/bf16/without-cudnn"]:
        assert items[f"step/{name}"]["step_ms"] > 0
    kernels = items["kernels/resnet50/bf16"]
    assert sum(kernel["ms"] for kernel in kernels["kernels"]) == pytest.approx(kernels["total_ms"], abs=0.01)
    assert items["plan/bert/bf16"]["plan"]["fit"]["launches"] > 0


def rehearse_peers(pack, build, python):
    (pack / "quick.py").write_text(QUICK_PYTORCH)
    starter = 'import quick, runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name="__main__")'
    (pack / "python").write_text(f"#!/bin/sh\nPYTHONPATH=dlc-gpu exec '{python}' -c '{starter}' \"$@\"\n")
    (pack / "python").chmod(0o755)
    options = ["--peer-python", pack / "python", "--peer-device", "cpu"]
    items = visit(pack, "peers", *options, "--peers", "eager", "--only", "gpt2,bert", env=simulator(build))
    items |= visit(pack, "peers", *options, "--peers", "cuda-graphs", "--only", "resnet50", env=simulator(build))
    assert all(items[f"step/{name}"]["step_ms"] > 0 for name in ["gpt2/eager", "bert/eager", "resnet50/cuda-graphs"])
    assert items["compile/resnet50"]["status"] == "ok"
    assert items["best-peer-over-dlc"]["status"] == "absent"  # a simulated time is compared with nothing


def rehearse_a_stalled_gpu(pack, build):
    """The plans, which come before the first step, must be done within the time even on a busy machine."""
    items = visit(pack, "dlc", "--peers", "", "--minutes", 0.2, env=simulator(build, stalling_launch=1), status=1)
    assert items["step/gpt2/bf16"]["status"] == "timed out"
    assert items["step/bert/bf16"]["status"] == "skipped"


# One test, so that parallel workers do not each make a pack.
def test_the_three_runs(pack, build, pytestconfig):
    rehearse_truth(pack, build, bool(pytestconfig.getoption("--conformance")))
    rehearse_a_stalled_gpu(pack, build)
    rehearse_dlc(pack, build)
    if python := pytestconfig.getoption("--pytorch"):
        rehearse_peers(pack, build, python)
