"""Runs that are resumed, killed, interrupted or starved of disk."""

import random
import re
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from background import started, wait_for_lines
from helpers import read_jsonl, read_log, read_metadata, read_safetensors, run, write_npz, write_safetensors
from runtime_models import (
    PLAIN,
    STATEFUL,
    evaluate,
    make_rows,
    stored_step,
    write_rows,
)

STORED_RUN = Path(__file__).parent / "stored_run_1"
TIMINGS = {"seconds", "data_seconds", "compute_seconds", "rows_per_second"}
FOR_EVER = 10**9


class Runs:
    def __init__(self, exe, folder):
        self.exe, self.folder = exe, folder
        self.data, self.val = write_rows(folder / "data.npz", 43), write_rows(folder / "val.npz", 30, seed=1)

    def command(self, name, steps, *flags):
        given = ["--data", self.data, "--val", self.val, "--threads", 1]
        return [self.exe, *given, "--out", self.folder / name, "--steps", steps, *flags]

    def fit(self, name, steps, *flags, **options):
        return run(*self.command(name, steps, *flags), **options).stderr

    def outcome(self, name):
        """All that must not depend on how the run was broken up."""
        folder = self.folder / name
        log = [{key: value for key, value in line.items() if key not in TIMINGS} for line in read_log(folder)]
        return (folder / "last.safetensors").read_bytes(), (folder / "best.safetensors").read_bytes(), log


@pytest.fixture
def runs(dlc, tmp_path):
    return Runs(dlc.compile(STATEFUL), tmp_path)


def test_twenty_steps_equal_seven_and_thirteen(runs):
    cadence, settings = ["--log-every", 1, "--eval-every", 1], ["--seed", 5, "--set", "lr=0.2", "--batch-size", 9]
    runs.fit("whole", 20, *cadence, *settings)
    runs.fit("parts", 7, *cadence, *settings)
    runs.fit("parts", 20, *cadence, "--resume")
    assert runs.outcome("parts") == runs.outcome("whole")
    seconds = [line["seconds"] for line in read_log(runs.folder / "parts")]
    assert seconds == sorted(seconds)
    assert "no step left" in runs.fit("parts", 20, *cadence, "--resume")
    assert runs.outcome("parts") == runs.outcome("whole")


@pytest.mark.parametrize("stop", [2, 7])
def test_a_closing_validation_does_not_change_the_resumed_run(runs, stop):
    """The validation labels are wrong, so that the score is best early and a closing validation can beat the rest."""
    rows = make_rows(300, seed=1)
    write_npz(runs.val, x=rows["x"], label=rows["label"] if stop == 7 else (rows["label"] + 1) % 3)
    runs.fit("whole", 20, "--eval-every", 5)
    runs.fit("parts", stop, "--eval-every", 5)
    closing = (runs.folder / "parts/best.safetensors").read_bytes()
    assert stored_step(runs.folder / "parts/best.safetensors") == stop
    runs.fit("parts", 20, "--eval-every", 5, "--resume")
    assert runs.outcome("parts")[:2] == runs.outcome("whole")[:2]
    assert (runs.folder / f"parts/best-step-{stop}.safetensors").read_bytes() == closing


def test_fifty_kills(runs):
    flags, steps = ["--log-every", 2, "--eval-every", 5, "--save-every", 3, "--resume"], 24
    runs.fit("whole", steps, *flags)
    expected, chance, kills = runs.outcome("whole"), random.Random(0), 0
    saved_steps: set[int] = set()
    folder = runs.folder / "killed"
    for _ in range(1000):  # where a kill lands is up to the machine
        shutil.rmtree(folder, ignore_errors=True)
        with started(*runs.command("killed", steps, *flags), stderr=subprocess.DEVNULL) as process:
            wait_for_lines(process, folder / "log.jsonl", chance.randrange(len(expected[2])))
            time.sleep(chance.uniform(0, 0.003))
        assert process.returncode in (0, -signal.SIGKILL)
        kills += process.returncode != 0
        saved_steps.update(stored_step(path) for path in folder.glob("last.safetensors"))
        runs.fit("killed", steps, *flags)
        assert runs.outcome("killed") == expected
        if kills >= 50 and len(saved_steps) > 2:
            return
    pytest.fail(f"only {kills} runs were killed, with checkpoints of the steps {saved_steps}")


def test_resuming_drops_torn_and_unaccounted_lines(runs):
    flags = ["--log-every", 1, "--eval-every", 4]
    runs.fit("whole", 12, *flags)
    runs.fit("parts", 8, *flags)
    with (runs.folder / "parts/log.jsonl").open("a") as log:
        log.write('{"step": 9, "loss": 1.0, "seconds": 9.0}\n{"step": 10, "lo')
    runs.fit("parts", 12, *flags, "--resume")
    assert runs.outcome("parts") == runs.outcome("whole")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_saves_and_exits(runs, number):
    flags = ["--log-every", 7, "--eval-every", 10, "--save-every", FOR_EVER]
    with started(*runs.command("parts", FOR_EVER, *flags), stderr=subprocess.DEVNULL) as process:
        wait_for_lines(process, runs.folder / "parts/log.jsonl", 3)
        assert "in use by another run" in runs.fit("parts", 5, "--resume", status=1)
        assert "in use by another run" in runs.fit("parts", 5, "--overwrite", status=1)
        process.send_signal(number)
        assert process.wait(60) == 0
    steps = stored_step(runs.folder / "parts/last.safetensors") + 15
    runs.fit("parts", steps, *flags, "--resume")
    runs.fit("whole", steps, *flags)
    assert runs.outcome("parts") == runs.outcome("whole")


def test_a_folder_with_a_run_is_changed_only_on_request_and_after_the_checks(runs):
    runs.fit("run", 6)
    before = runs.outcome("run")
    assert re.search("already holds a run.*--resume.*--overwrite", runs.fit("run", 6, status=1))
    runs.fit("run", 6, "--overwrite", "--data", runs.folder / "absent.npz", status=1)
    assert "43 rows, and --data has 86" in runs.fit("run", 9, "--resume", "--data", runs.data, status=1)
    assert "has --seed 0" in runs.fit("run", 9, "--resume", "--seed", 3, status=1)
    assert runs.outcome("run") == before
    run(runs.exe, "--data", runs.data, "--out", runs.folder / "run", "--steps", 2, "--overwrite")
    assert [line["step"] for line in read_log(runs.folder / "run")] == [2]
    assert not (runs.folder / "run/best.safetensors").exists()


def test_a_damaged_or_foreign_checkpoint_is_not_resumed(runs, dlc):
    runs.fit("run", 6)
    last, before = runs.folder / "run/last.safetensors", runs.outcome("run")
    other = [dlc.compile(PLAIN), "--data", runs.data, "--out", runs.folder / "run", "--resume"]
    assert "cannot resume" in run(*other, status=1).stderr
    for damaged in (before[0][:-1] + bytes([before[0][-1] ^ 1]), before[0].replace(b'row\\":0', b'row\\":8')):
        last.write_bytes(damaged)
        assert "is damaged" in runs.fit("run", 9, "--resume", status=1)
    last.write_bytes(before[1])
    assert "no run to resume" in runs.fit("run", 9, "--resume", status=1)
    assert runs.outcome("run")[1:] == before[1:]


def test_a_full_disk_keeps_the_old_checkpoint(runs):
    flags = ["--eval-every", 100]
    runs.fit("run", 3, *flags)
    last = runs.folder / "run/last.safetensors"
    before = last.read_bytes()

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) - 100,) * 2)

    messages = runs.fit("run", 6, *flags, "--resume", preexec_fn=limit_files, status=1)
    assert re.search(r"cannot write .*last\.safetensors: File too large", messages)
    assert last.read_bytes() == before
    assert not list((runs.folder / "run").glob(".*.partial"))
    runs.fit("run", 6, *flags, "--resume")


@pytest.mark.parametrize("folder", ["data.npz/run", "data.npz"])
def test_an_unwritable_folder_fails_before_training(runs, folder):
    messages = runs.fit(folder, FOR_EVER, status=1)
    assert re.search(r"cannot (write|make the folder) .*data\.npz.*: Not a directory", messages)


def test_best_weights_are_the_average_at_the_highest_score(runs):
    runs.fit("run", 30, "--eval-every", 3)
    lines = [line for line in read_log(runs.folder / "run") if "val_acc" in line]
    winner, best = max(lines, key=lambda line: line["val_acc"]), runs.folder / "run/best.safetensors"
    assert stored_step(best) == winner["step"]
    assert evaluate(runs.exe, runs.val, best) == pytest.approx({"loss": winner["val_loss"], "acc": winner["val_acc"]})
    names = {f"{layer}.{part}" for layer in ("hidden", "norm", "head") for part in ("weight", "bias")}
    assert read_safetensors(best).keys() == names | {"norm.running_mean", "norm.running_var"}
    last = runs.folder / "run/last.safetensors"
    assert evaluate(runs.exe, runs.val, last, "--ema")["loss"] == pytest.approx(lines[-1]["val_loss"])
    assert evaluate(runs.exe, runs.val, last)["loss"] != pytest.approx(lines[-1]["val_loss"])


def test_patience_counts_across_resumes(dlc, tmp_path):
    runs, flags = Runs(dlc.compile(PLAIN), tmp_path), ["--set", "lr=0", "--eval-every", 2, "--patience", 3]
    runs.fit("run", 5, *flags)
    assert "stopped early at step 8" in runs.fit("run", 100, *flags, "--resume")
    assert [stored_step(tmp_path / f"run/{name}.safetensors") for name in ("best", "last")] == [2, 8]


def test_watch_scores_each_new_checkpoint(runs):
    watched = runs.folder / "watched"
    command = [runs.exe, "eval", "--data", runs.val, "--watch", watched, "--json", "--ema"]

    def publish(run):
        watched.mkdir(exist_ok=True)
        shutil.copy(runs.folder / run / "last.safetensors", watched / "next")
        (watched / "next").replace(watched / "last.safetensors")

    with (
        (runs.folder / "scores").open("w") as scores,
        (runs.folder / "notes").open("w") as notes,
        started(*command, stdout=scores, stderr=notes) as process,
    ):
        for count, steps in enumerate((3, 5), 1):
            runs.fit("run", steps, "--resume")
            publish("run")
            wait_for_lines(process, runs.folder / "scores", count)
        noted = len((runs.folder / "notes").read_text().splitlines())
        publish("run")
        wait_for_lines(process, runs.folder / "notes", noted + 1)
        runs.fit("other", 5, "--seed", 1)
        publish("other")
        wait_for_lines(process, runs.folder / "scores", 3)
        process.terminate()
        assert process.wait(60) == 0
    found = read_jsonl(runs.folder / "scores")
    assert "step 5 was saved again" in (runs.folder / "notes").read_text()
    logged = [line for line in read_log(runs.folder / "run") if "val_loss" in line]
    logged.append(read_log(runs.folder / "other")[-1])
    assert found == [pytest.approx({"step": v["step"], "loss": v["val_loss"], "acc": v["val_acc"]}) for v in logged]


def test_a_stored_run_of_format_1_loads_and_resumes(runs):
    shutil.copytree(STORED_RUN, runs.folder / "run")
    stored = read_log(runs.folder / "run")
    scores = evaluate(runs.exe, runs.val, runs.folder / "run/last.safetensors", "--ema")
    assert scores["loss"] == pytest.approx(stored[-1]["val_loss"], rel=1e-5)
    evaluate(runs.exe, runs.val, runs.folder / "run/best.safetensors")
    runs.fit("run", 20, "--resume")
    runs.fit("whole", 20, "--seed", 7)
    assert read_log(runs.folder / "run")[: len(stored)] == stored
    resumed, whole = (
        [line["loss"] for line in read_log(runs.folder / name) if "loss" in line] for name in ("run", "whole")
    )
    assert resumed == pytest.approx(whole, rel=1e-3)


ROUNDED = """\
input x: f32[batch, 6]
param w: f32[] = 1
param b: f32[] = 0
loss = mean((x * round(w) + b - 1) ** 2)
train {
  optimizer = adam(0.1)
  ema = 0.9
}
"""
# What earlier releases also stored for that program.
STATE_OF_W = ["resume/optimizer.exp_avg.w", "resume/optimizer.exp_avg_sq.w", "resume/ema.w"]


def add_tensors(path, names):
    metadata = {key: value for key, value in read_metadata(path).items() if key != "dlc.checksum"}
    write_safetensors(path, read_safetensors(path) | dict.fromkeys(names, np.float32(0)), metadata)


@pytest.mark.parametrize("edit", ["", "output twice = 2 * x\n"])
def test_stored_state_of_a_weight_without_a_gradient_is_passed_over(dlc, tmp_path, edit):
    runs = Runs(dlc.compile(ROUNDED), tmp_path)
    runs.fit("whole", 6)
    runs.fit("parts", 3)
    add_tensors(tmp_path / "parts/last.safetensors", STATE_OF_W)
    runs.exe = dlc.compile(ROUNDED + edit)
    runs.fit("parts", 6, "--resume")
    parts, whole = (read_safetensors(tmp_path / name / "last.safetensors") for name in ("parts", "whole"))
    assert parts == whole


def test_other_state_that_is_left_over_is_refused(dlc, tmp_path):
    runs = Runs(dlc.compile(ROUNDED), tmp_path)
    runs.fit("run", 3)
    strangers = ["resume/ema.v", "resume/ema.v.w", "resume/optimizer.velocity.b", "resume/w"]
    add_tensors(tmp_path / "run/last.safetensors", STATE_OF_W + strangers)
    refused = re.findall(r"not in the program: (\S+)", runs.fit("run", 6, "--resume", status=1))
    assert sorted(refused) == strangers


def test_an_optimiser_without_state_does_not_resume_one_with_it(dlc, tmp_path):
    source = ROUNDED.replace("  ema = 0.9\n", "")
    Runs(dlc.compile(source), tmp_path).fit("run", 3)
    edited = Runs(dlc.compile(source.replace("adam", "sgd")), tmp_path)
    assert "not in the program: resume/optimizer.exp_avg.b" in edited.fit("run", 6, "--resume", status=1)
