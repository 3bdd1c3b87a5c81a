"""A run stops at a value that is not finite, keeps its last good checkpoint, and can name the line."""

import re

import numpy as np
import pytest
from gpusim.simulated import simulator
from helpers import read_log, read_safetensors, run, write_npz
from runtime_models import make_rows

# Each flag is the step from which one line goes wrong. The mask's infinities are meant.
FRAGILE = """\
flag bad_loss = 1e9
flag bad_gradient = 1e9
flag lr = 0.01
input x: f32[batch, 6]
fc = Linear(6, 4)
scores = where(arange(4) == 3, -inf, fc(x))
p = softmax(scores, -1)
logs = log(p[:, 0] + where(step >= bad_loss, -2.0, 1.0))
roots = sqrt(p[:, 1] * where(step >= bad_gradient, 0.0, 1.0))
loss = 100 * mean(logs + roots)
train { optimizer = sgd(lr) }
"""


def fit_fragile(exe, folder, *flags, status=1, env=None):
    data = write_npz(folder / "data.npz", **make_rows(64))
    return run(
        exe, "--data", data, "--out", folder / "run", "--steps", 9, "--overwrite", *flags, status=status, env=env
    ).stderr


@pytest.mark.parametrize(("flag", "message"), [("bad_loss", "loss is not finite"), ("bad_gradient", "gradient")])
def test_a_non_finite_step_stops_the_run_and_keeps_the_last_good_checkpoint(dlc, tmp_path, flag, message):
    messages = fit_fragile(dlc.compile(FRAGILE), tmp_path, "--set", f"{flag}=5", "--save-every", 2, "--log-every", 1)
    assert re.search(rf"error: .*({message}|not finite).*at step 6\n.*checkpoint of step 4", messages)
    assert "--find-non-finite" in messages
    assert all(np.isfinite(value).all() for value in read_safetensors(tmp_path / "run/last.safetensors").values())
    assert [line["step"] for line in read_log(tmp_path / "run")] == [1, 2, 3, 4, 5]


def test_non_finite_weights_are_never_saved(dlc, tmp_path):
    messages = fit_fragile(dlc.compile(FRAGILE), tmp_path, "--set", "lr=3e38", "--save-every", 1)
    assert re.search(r"fc\.\w+ is not finite after step 1", messages)
    assert not (tmp_path / "run/last.safetensors").exists()


@pytest.mark.parametrize(("flag", "line"), [("bad_loss", 8), ("bad_gradient", 9)])
def test_the_first_non_finite_value_is_traced_to_its_line(dlc, tmp_path, flag, line):
    flags = ["--set", f"{flag}=5", "--find-non-finite"]
    assert re.search(
        rf"the first .* comes from .*model\.dl:{line} ", fit_fragile(dlc.compile(FRAGILE, "-O0"), tmp_path, *flags)
    )
    (lines,) = re.findall(
        r"the first .* comes from .*model\.dl:(\S+) ", fit_fragile(dlc.compile(FRAGILE), tmp_path, *flags)
    )
    assert str(line) in lines.split(",")


def test_a_mask_is_not_blamed(dlc, tmp_path):
    exe = dlc.compile(FRAGILE, "-O0")
    assert "the first" not in fit_fragile(exe, tmp_path, "--find-non-finite", status=0)


def test_a_gpu_that_runs_ahead_still_names_the_step_and_the_line(dlc, build, tmp_path):
    env, exe = simulator(build), dlc.compile(FRAGILE, "-O0", "--gpu-arch", "sm_80", cuda=True)
    flags = ["--device", "cuda", "--set", "bad_loss=5", "--batch-size", 4]
    assert re.search(r"loss is not finite.*at step 6", fit_fragile(exe, tmp_path, *flags, env=env))
    assert re.search(
        r"first NaN comes from .*model\.dl:8 ", fit_fragile(exe, tmp_path, *flags, "--find-non-finite", env=env)
    )
