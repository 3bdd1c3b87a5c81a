"""The script that looks for register spills."""

import re

import pytest
from gpusim.simulated import simulator
from helpers import ROOT, run

pytestmark = pytest.mark.unsanitized

# The kinds of kernel that hold the most in registers. With no arguments the script takes every example, and minutes.
DEMANDING = """input x: f32[batch, 4096]
input ids: i32[batch, 4096]
output rows = softmax(gelu(layer_norm(x, [4096])), -1)
output columns = softmax(x.reshape([batch, 512, 8]), 1)
output scattered = scatter_add(x, 1, ids, x)
"""


def test_no_spills(dlc, build):
    simulator(build)
    done = run(ROOT / "scripts/gpu-spills", dlc.source(DEMANDING), env={"DLC": dlc.path})
    assert re.search(r": \d+ cubin kernels, at most \d+ registers, 0 spill$", done.stdout)


def test_a_spill_is_reported(tmp_path):
    compiler = tmp_path / "dlc"
    compiler.write_text(
        "#!/bin/sh\necho \"ptxas info    : Compiling entry function 'k7' for 'sm_75'\"\n"
        "echo 'ptxas         .     0 bytes stack frame, 40 bytes spill stores, 80 bytes spill loads'\n"
    )
    compiler.chmod(0o755)
    assert "'k7' for 'sm_75'" in run(ROOT / "scripts/gpu-spills", "model.dl", env={"DLC": compiler}, status=1).stdout
