"""Commands on several devices at once: what they write, and that it is one device's answer."""

import json
import re

import numpy as np
import pytest
from gpusim.simulated import simulator
from helpers import read_log, read_safetensors, run, run_json, write_npz
from mpi.launcher import mpirun
from runtime_models import STATEFUL, make_rows, stored_step, write_rows

# Before batch norm a bias has no gradient but rounding errors, which Adam would magnify.
STEADY = STATEFUL.replace("Linear(6, 8)", "Linear(6, 8, bias = false)") + "metric auc = auc(logits[:, 0], label == 0)\n"


class Devices:
    """Runs STEADY on some number of simulated GPUs or of MPI ranks."""

    def __init__(self, kind, dlc, build, folder):
        self.kind, self.build, self.folder = kind, build, folder
        if kind == "gpus":
            self.env = simulator(build, devices=3)
            self.exe = dlc.compile(STEADY, "--gpu-arch", "sm_80", cuda=True)
        else:
            mpirun(build, 1)  # which skips the test where there is no MPI
            self.env, self.exe = {}, dlc.compile(STEADY, "--mpi")
        write_rows(folder / "data.npz", 17)
        write_rows(folder / "val.npz", 70, seed=1)

    def run(self, count, *words, status=0):
        launcher = mpirun(self.build, count) if self.kind == "mpi" and count > 1 else []
        device = "cpu" if self.kind == "mpi" else "cuda:" + ",".join(map(str, range(count)))
        flags = ["--device", device, "--batch-size", 16, "--threads", 1]
        return run(*launcher, self.exe, *words, *flags, env=self.env, cwd=self.folder, status=status)

    def fit(self, count, name, steps, *flags, **options):
        given = ["--data", "data.npz", "--val", "val.npz", "--log-every", 1]
        return self.run(count, *given, "--out", name, "--steps", steps, *flags, **options)


@pytest.fixture(params=["gpus", pytest.param("mpi", marks=pytest.mark.unsanitized)])
def devices(request, dlc, build, tmp_path):
    return Devices(request.param, dlc, build, tmp_path)


def scores_of(folder):
    return [value for line in read_log(folder) for key, value in line.items() if key.startswith(("loss", "val_"))]


def test_a_run_moves_between_numbers_of_devices(devices):
    write_rows(devices.folder / "data.npz", 18)  # an epoch's last batch leaves one of three ranks empty
    devices.fit(1, "one", 6)
    messages = devices.fit(3, "several", 2).stderr
    assert re.match(r"device: .*; 3 ranks, with 1 thread each\nmemory: .* on each rank", messages)
    assert messages.count("saved") == 1
    devices.fit(2, "several", 6, "--resume")
    one, several = devices.folder / "one", devices.folder / "several"
    assert scores_of(several) == pytest.approx(scores_of(one), rel=1e-4)
    for file in ("last.safetensors", "best.safetensors"):
        for name, value in read_safetensors(one / file).items():
            np.testing.assert_allclose(read_safetensors(several / file)[name], value, atol=1e-4, err_msg=name)
    ranks = [line["ranks"] for line in read_log(several) if "loss" in line]
    assert [[rank["rows"] for rank in line] for line in ranks[:4]] == [[6, 5, 5], [1, 1, 0], [8, 8], [1, 1]]
    assert all(rank["compute_seconds"] > 0 and rank["wait_seconds"] >= 0 for line in ranks for rank in line)


def test_eval_and_predict_give_one_device_s_results(devices):
    devices.fit(1, "run", 1)
    given = ["--data", "val.npz", "--weights", "run/last.safetensors"]
    one, three = (json.loads(devices.run(count, "eval", *given, "--json").stdout) for count in (1, 3))
    assert three == one | {"loss": pytest.approx(one["loss"], rel=1e-6)}  # its terms are added in another order
    for count in (1, 3):
        devices.run(count, "predict", *given, "--out", f"{count}.csv")
    assert (devices.folder / "3.csv").read_text() == (devices.folder / "1.csv").read_text()


@pytest.mark.parametrize(
    ("rest", "evaluates", "predicts"),
    [
        ("loss = cross_entropy(y, label, ignore_index = 0) + sqrt(mean(y * y)) * max(y) + sum(fc.weight ** 2)", 4, 4),
        ("loss = sum(y ** 2) - min(y) / batch\nmetric top = max(y)", 4, 4),
        ("spread = mean(abs(y - mean(y)))\nloss = mean(y)\nmetric mean_spread = spread", 16, 4),
        ("loss = mean(sin(y @ y.T))", 16, 4),
        ("output z = y - mean(y, 0)\nloss = mean(y)", 4, 16),
        ("output z = y / batch\nloss = mean(y * arange(batch)[:, none])", 16, 16),
    ],
)
@pytest.mark.unsanitized
def test_ranks_hold_their_share_of_an_evaluation_batch_where_that_is_exact(
    dlc, build, tmp_path, rest, evaluates, predicts
):
    launcher = mpirun(build, 4)
    head = "input x: f32[batch, 6]\ninput label: i32[batch]\nfc = Linear(6, 3)\noutput y = fc(x)\n"
    exe, options = dlc.compile(head + rest, "--mpi"), ["--batch-size", 16, "--threads", 1]
    plan = run_json(exe, "plan", "--ranks", 4, *options)
    assert (plan["eval"]["micro_batch_size"], plan["predict"]["micro_batch_size"]) == (evaluates, predicts)
    rows = make_rows(38)
    rows["label"][4:8] = 0  # one rank has nothing to count
    options += ["--data", write_npz(tmp_path / "data.npz", **rows)]
    run(exe, "fit", *options, "--steps", 1, "--out", tmp_path / "run")
    command = [exe, "eval", *options, "--weights", tmp_path / "run/last.safetensors", "--json"]
    assert json.loads(run(*launcher, *command).stdout) == pytest.approx(json.loads(run(*command).stdout), rel=1e-6)


def test_validation_does_not_undo_what_ranks_save(dlc, build):
    mpirun(build, 1)
    exe = dlc.compile(STEADY, "--mpi")
    one, eight = (run_json(exe, "plan", "--batch-size", 8192, "--ranks", n) for n in (1, 8))
    for command in "fit", "eval", "predict":
        assert eight[command]["activation_bytes"] < one[command]["activation_bytes"] / 7


def test_a_bad_row_ends_the_job_and_names_its_rank(devices):
    rows = make_rows(48)
    rows["label"][44] = 9
    write_npz(devices.folder / "data.npz", **rows)
    messages = devices.fit(2, "run", 9, "--no-shuffle", "--save-every", 1, status=1).stderr
    assert re.search(r"error: rank 1: .*model\.dl:9: .*\b9\b.*at step 3", messages)
    assert stored_step(devices.folder / "run/last.safetensors") == 2


def test_the_plan_for_several_devices(dlc, build, tmp_path):
    devices = Devices("gpus", dlc, build, tmp_path)
    one, three = (json.loads(devices.run(count, "plan", "--json").stdout) for count in (1, 3))
    assert (one["ranks"], one["fit"]["exchanged_bytes"], three["ranks"]) == (1, 0, 3)
    weights = 4 * (6 * 8 + 2 * 8 + 9 * 3)
    assert weights <= three["fit"]["exchanged_bytes"] < 2 * weights
    assert json.loads(devices.run(1, "plan", "--json", "--ranks", 3).stdout)["fit_bytes"] == three["fit_bytes"]
    assert "using 1 of 3 GPUs; --device cuda:all" in run(devices.exe, "plan", env=devices.env).stderr


@pytest.mark.parametrize(("count", "second"), [(1, "cuda:1"), (2, "cpu")])
def test_validation_on_another_device_changes_no_result(dlc, build, tmp_path, count, second):
    devices = Devices("gpus", dlc, build, tmp_path)
    devices.fit(count, "same", 7)
    assert f"validating on {second}" in devices.fit(count, "other", 4, "--val-device", second).stderr
    devices.fit(count, "other", 7, "--val-device", second, "--resume")
    same, other = ([line for line in read_log(tmp_path / name) if "val_loss" in line] for name in ("same", "other"))
    assert [line["step"] for line in other] == [2, 4, 6, 7]
    assert [line["val_loss"] for line in other] == pytest.approx([line["val_loss"] for line in same], rel=1e-5)
    assert (tmp_path / "other/best.safetensors").read_bytes() == (tmp_path / "same/best.safetensors").read_bytes()
