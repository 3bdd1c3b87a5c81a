"""No command destroys its own inputs, or the only copy of trained weights."""

import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from background import started, wait_for_lines
from gpusim.simulated import simulator
from helpers import read_log, run, write_safetensors
from runtime_models import MEAN, stored_step

FOR_EVER = 10**9


@pytest.fixture
def mean(dlc, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d.csv").write_text("x\n1\n2\n")
    write_safetensors(tmp_path / "w.safetensors", {"w": np.float32([3])})
    return dlc.compile(MEAN)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in (".safetensors", ".jsonl")}


def trained(exe, folder):
    run(exe, "--data", "d.csv", "--val", "d.csv", "--epochs", 5, "--out", folder)
    return contents(folder)


@pytest.mark.parametrize("out", ["d.csv", "sub/../d.csv", "soft.csv", "hard.csv", "weights.csv"])
def test_predictions_do_not_replace_an_input(mean, tmp_path, out):
    os.mkdir("sub")
    os.symlink("d.csv", "soft.csv")
    os.link("d.csv", "hard.csv")
    os.symlink("w.safetensors", "weights.csv")
    before = (tmp_path / out).read_bytes()
    done = run(mean, "predict", "--data", "x=d.csv", "--weights", "w.safetensors", "--out", out, status=1)
    assert f"will not write {out}, which is the input" in done.stderr
    assert (tmp_path / out).read_bytes() == before


def test_predictions_do_not_replace_standard_input(mean, tmp_path):
    with (tmp_path / "d.csv").open() as rows:
        command = ["predict", "--data", "/dev/stdin", "--weights", "w.safetensors", "--out", "d.csv"]
        assert "will not write d.csv" in run(mean, *command, stdin=rows, status=1).stderr


@pytest.mark.parametrize("flag", ["--overwrite", "--resume"])
def test_a_run_does_not_log_over_its_data(mean, tmp_path, flag):
    (tmp_path / "log.jsonl").write_text('{"x": 1}\n')
    assert "will not write ./log.jsonl" in run(mean, "--data", "log.jsonl", "--out", ".", flag, status=1).stderr
    assert (tmp_path / "log.jsonl").read_text() == '{"x": 1}\n'


def test_best_weights_without_a_checkpoint_are_not_trained_over(mean, tmp_path):
    before = trained(mean, tmp_path / "run")
    os.remove("run/last.safetensors")
    del before["last.safetensors"]
    done = run(mean, "--data", "d.csv", "--val", "d.csv", "--resume", status=1)
    assert "run/last.safetensors is missing" in done.stderr
    assert contents(tmp_path / "run") == before


def test_a_run_that_is_killed_after_its_first_best_weights_resumes(mean, tmp_path):
    flags = ["--data", "d.csv", "--val", "d.csv", "--save-every", FOR_EVER, "--resume"]
    with started(mean, *flags, "--steps", FOR_EVER, stderr=subprocess.DEVNULL) as process:
        wait_for_lines(process, tmp_path / "run/log.jsonl", 4)
    assert "resuming from step 1" in run(mean, *flags, "--steps", 3).stderr


DIVERGING = ["--data", "d.csv", "--overwrite", "--set", "lr=1e30", "--steps", 9]


def test_a_run_that_fails_before_its_first_checkpoint_replaces_nothing(mean, tmp_path):
    before = trained(mean, tmp_path / "run")
    done = run(mean, *DIVERGING, "--batch-size", 1, "--log-every", 1, status=1)
    assert "still in run." in done.stderr
    assert contents(tmp_path / "run") == before


def test_a_run_that_fails_later_leaves_the_old_one_aside(mean, tmp_path):
    before = trained(mean, tmp_path / "run")
    assert "still in run/replaced-1." in run(mean, *DIVERGING, "--save-every", 1, status=1).stderr
    assert contents(tmp_path / "run/replaced-1") == before
    assert contents(tmp_path / "run").keys() == {"last.safetensors", "log.jsonl"}


def test_a_run_that_is_killed_before_its_first_checkpoint_replaces_nothing(mean, tmp_path):
    before = trained(mean, tmp_path / "run")
    flags = ["--data", "d.csv", "--overwrite", "--steps", FOR_EVER, "--save-every", FOR_EVER]
    with started(mean, *flags, stderr=subprocess.DEVNULL) as process:
        wait_for_lines(process, tmp_path / "run/log.jsonl", 20)
    run(mean, "--data", "d.csv", "--val", "d.csv", "--epochs", 5, "--resume")
    assert contents(tmp_path / "run") == before


def test_a_complete_run_removes_the_old_one_unless_it_started_from_it(mean, tmp_path):
    trained(mean, tmp_path / "run")
    run(mean, "--data", "d.csv", "--val", "d.csv", "--overwrite")
    assert not [name for name in os.listdir("run") if "replaced" in name]
    before = contents(tmp_path / "run")
    os.symlink("run/best.safetensors", "start")
    assert "kept in run/replaced-1" in run(mean, "--data", "d.csv", "--overwrite", "--weights", "start").stderr
    assert contents(tmp_path / "run/replaced-1") == before


@pytest.mark.parametrize("device", ["cpu", "cuda:0,1"])
def test_a_failed_read_saves_the_steps_before_it(dlc, build, mean, tmp_path, device):
    settings = {} if device == "cpu" else simulator(build, devices=2)
    env = os.environ | {name: str(value) for name, value in settings.items()}
    exe = mean if device == "cpu" else dlc.compile(MEAN, "--gpu-arch", "sm_80", cuda=True)
    np.save("x.npy", np.ones(1 << 20, np.float32))
    shutil.copy("x.npy", "whole.npy")
    flags = ["--data", "x.npy", "--data-memory", 1, "--save-every", FOR_EVER, "--resume", "--device", device]
    with started(exe, *flags, "--steps", FOR_EVER, "--log-every", 3, stderr=subprocess.PIPE, env=env) as process:
        wait_for_lines(process, tmp_path / "run/log.jsonl", 2)
        os.truncate("x.npy", 0)
        assert process.wait(60) == 1
        messages = process.stderr.read()
    step = stored_step(tmp_path / "run/last.safetensors")
    assert "x.npy is cut short" in messages
    assert step >= read_log("run")[-1]["step"]
    shutil.copy("whole.npy", "x.npy")
    assert f"resuming from step {step}" in run(exe, *flags, "--steps", step + 1, env=env).stderr


def test_nohup_still_ignores_a_closed_terminal(mean, tmp_path):
    log = tmp_path / "run/log.jsonl"
    with started("nohup", mean, "--data", "d.csv", "--steps", FOR_EVER, stdout=subprocess.DEVNULL) as process:
        wait_for_lines(process, log, 1)
        process.send_signal(signal.SIGHUP)
        wait_for_lines(process, log, log.read_bytes().count(b"\n") + 20)
        assert process.poll() is None


@pytest.mark.parametrize("closing", ["2>&-", "<&- >&- 2>&-"])
def test_no_message_lands_in_a_file_when_streams_are_closed(mean, tmp_path, closing):
    run("sh", "-c", f'"$0" --data d.csv --val d.csv --epochs 2 {closing}', mean)
    assert [line["step"] for line in read_log("run")] == [1, 1, 2, 2]
    run("sh", "-c", f'"$0" predict --data d.csv --weights w.safetensors --out o.csv {closing}', mean)
    assert (tmp_path / "o.csv").read_text() == "o\n3\n6\n"
