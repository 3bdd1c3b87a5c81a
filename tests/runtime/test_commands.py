"""The four commands, their command line and their messages."""

import contextlib
import json
import os
import pty
import re
import subprocess

import numpy as np
import pytest
from background import started
from helpers import read_log, read_safetensors, run, run_json, write_npz, write_safetensors
from runtime_models import (
    PLAIN,
    evaluate,
    make_rows,
    plain_loss,
    plain_probs,
    plain_weights,
    write_plain_files,
    write_rows,
)


@pytest.fixture
def exe(dlc):
    return dlc.compile(PLAIN)


def numpy_training(rows, steps, lr=0.1, batch=8):
    """The loss and rows of each step, and the final weights."""
    weights, history, first = {name: value.astype(np.float64) for name, value in plain_weights().items()}, [], 0
    for _ in range(steps):
        part = {name: column[first : first + batch] for name, column in rows.items()}
        history.append((plain_loss(weights, part), len(part["x"])))
        error = (plain_probs(weights, part["x"]) - np.eye(3)[part["label"]]) / len(part["x"])
        weights = {
            "fc.weight": weights["fc.weight"] - lr * error.T @ part["x"],
            "fc.bias": weights["fc.bias"] - lr * error.sum(0),
        }
        first = first + batch if first + batch < len(rows["x"]) else 0
    return np.array(history), weights


def test_fit_follows_numpy_and_logs_the_mean_since_the_previous_line(exe, tmp_path):
    data, weights = write_plain_files(tmp_path)
    flags = ["--steps", 7, "--log-every", 3, "--no-shuffle", "--set", "lr=0.3", "--out", tmp_path / "run"]
    done = run(exe, "--data", data, "--weights", weights, *flags)
    history, expected = numpy_training(make_rows(21), 7, lr=0.3)
    log = read_log(tmp_path / "run")
    assert [(line["step"], line["epoch"]) for line in log] == [(3, 1), (6, 2), (7, 3)]
    means = [np.average(part[:, 0], weights=part[:, 1]) for part in np.split(history, [3, 6])]
    np.testing.assert_allclose([line["loss"] for line in log], means, rtol=1e-5)
    assert 0 < log[0]["seconds"] < log[1]["seconds"] < log[2]["seconds"]
    assert all(line["data_seconds"] >= 0 and line["compute_seconds"] > 0 for line in log)
    assert log[0]["log_format"] == 1
    for name, value in read_safetensors(tmp_path / "run/last.safetensors").items():
        np.testing.assert_allclose(value, expected[name], atol=1e-5)
    assert done.stdout == ""
    assert done.stderr.splitlines()[1].startswith("memory: ")
    assert "\r" not in done.stderr


def test_epochs_count_every_row_and_the_seed_fixes_the_run(exe, tmp_path):
    data = write_rows(tmp_path / "data.npz", 21)
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run(exe, "fit", "--data", data, "--epochs", 2, "--seed", seed, "--out", tmp_path / name)
    a, b, c = ((tmp_path / name / "last.safetensors").read_bytes() for name in "abc")
    assert a == b != c
    assert [line["step"] for line in read_log(tmp_path / "a")] == [3, 6]


@pytest.mark.parametrize("batch_size", [1, 8, 100])
def test_eval_and_predict_do_not_depend_on_the_batch_size(exe, tmp_path, batch_size):
    data, weights = write_plain_files(tmp_path)
    rows, probs = make_rows(21), plain_probs(plain_weights(), make_rows(21)["x"])
    scores = evaluate(exe, data, weights, "--batch-size", batch_size)
    assert list(scores) == ["loss", "acc", "f1", "auc"]
    assert scores["loss"] == pytest.approx(plain_loss(plain_weights(), rows), rel=1e-5)
    assert scores["acc"] == pytest.approx((probs.argmax(1) == rows["label"]).mean())
    unlabelled = write_npz(tmp_path / "x.npz", x=rows["x"])
    run(
        exe,
        "predict",
        "--data",
        unlabelled,
        "--weights",
        weights,
        "--batch-size",
        batch_size,
        "--out",
        tmp_path / "p.npz",
    )
    np.testing.assert_allclose(np.load(tmp_path / "p.npz")["probs"], probs, atol=1e-6)


def test_max_batches_scores_the_first_rows_and_says_so(exe, tmp_path):
    data, weights = write_plain_files(tmp_path)
    done = run(exe, "eval", "--data", data, "--weights", weights, "--json", "--max-batches", 2)
    first = {name: column[:16] for name, column in make_rows(21).items()}
    assert json.loads(done.stdout)["loss"] == pytest.approx(plain_loss(plain_weights(), first), rel=1e-5)
    assert "first 16 of 21 rows" in done.stderr


def test_metrics_explain_themselves(exe, tmp_path):
    rows = make_rows(21) | {"label": np.zeros(21, np.int32)}
    data = write_npz(tmp_path / "data.npz", **rows)
    always_one = {"fc.weight": np.zeros((3, 6), np.float32), "fc.bias": np.array([0, 5, 0], np.float32)}
    weights = write_safetensors(tmp_path / "w.safetensors", always_one)
    done = run(exe, "eval", "--data", data, "--weights", weights)
    assert re.search(r"^f1 +0 \(true_positives 0, false_positives 21, false_negatives 0\)$", done.stdout, re.M)
    assert re.search(r"^auc +undefined \(.*class.*\)$", done.stdout, re.M)
    assert "predicts one class for every row" in done.stderr
    assert evaluate(exe, data, weights)["auc"] is None
    flags = ["--set", "lr=0", "--out", tmp_path / "run"]
    assert "predicts one class" in run(exe, "--data", data, "--val", data, "--weights", weights, *flags).stderr
    line = read_log(tmp_path / "run")[-1]
    assert "loss" not in line
    assert (line["val_auc"], line["details"]["f1"]["false_positives"]) == (None, 21)
    varied = write_plain_files(tmp_path)
    assert "one class" not in run(exe, "eval", "--data", varied[0], "--weights", varied[1]).stderr


@pytest.mark.parametrize("command", ["fit", "eval"])
def test_a_bad_label_is_named_with_its_line(exe, tmp_path, command):
    rows = make_rows(21)
    rows["label"][10] = 77
    weights = write_plain_files(tmp_path)[1]
    flags = ["--no-shuffle", "--out", tmp_path / "run"] if command == "fit" else []
    done = run(exe, command, "--data", write_npz(tmp_path / "bad.npz", **rows), "--weights", weights, *flags, status=1)
    assert re.search(r"model\.dl:7: .*\b77\b", done.stderr)
    assert ("at step 2" if command == "fit" else "in row 11 of") in done.stderr
    assert done.stdout == ""


def test_every_command_names_its_device_first(exe, tmp_path):
    data, weights = write_plain_files(tmp_path)
    given = ["--data", data, "--weights", weights]
    for words in (["fit", *given], ["eval", *given], ["predict", *given, "--out", "p.csv"], ["plan"]):
        assert re.match(r"device: cpu .*, 3 threads\n", run(exe, *words, "--threads=3", cwd=tmp_path).stderr)


def test_cuda_without_its_code_is_refused_before_the_data_is_read(exe, tmp_path):
    done = run(exe, "--data", "absent.npz", "--device", "cuda", status=1, cwd=tmp_path)
    assert "--device cuda" in done.stderr
    assert "--no-cuda" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "fit needs --data"),
        ("train", "unknown command 'train'"),
        ("--data d eval", "unexpected 'eval'"),
        ("--data d --bogus", "unknown flag --bogus"),
        ("--data", "--data needs a value"),
        ("--data --resume", "--data needs a value"),
        ("--data d --resume=no", "takes no value"),
        ("--data d --steps 1 --epochs 1", "not both"),
        ("--data d --resume --overwrite", "not both"),
        ("--data d --steps 1.5", "--steps takes a whole number"),
        ("--data d --batch-size 0", "--batch-size takes a whole number from 1"),
        ("--data d --seed 99999999999999999999", "--seed takes a whole number"),
        ("--data d --patience 2", "needs --val"),
        ("--data d --partial", "needs --weights"),
        ("--data d --map-prefix a=b", "must follow --weights"),
        ("--data d --weights w --words v", "must follow --weights NAME=FILE"),
        ("--data d --weights table=w", "no weight called 'table'"),
        ("eval --data d", "eval needs --weights"),
        ("eval --data d --weights w --steps 3", "eval does not take --steps"),
        ("eval --data d --weights w --ema", "sets no ema"),
        ("predict --data d --out p.csv", "predict needs --weights"),
        ("predict --data d --weights w", "needs --out"),
        ("plan --device tpu", "not 'tpu'"),
        ("plan --memory-limit lots", "such as 512M"),
        ("plan --set rate=1", "no flag called 'rate'; its flags are lr"),
        ("plan --set lr=fast", "NAME=NUMBER"),
        ("plan --set lr=nan", "NAME=NUMBER"),
    ],
)
def test_wrong_usage(exe, tmp_path, words, message):
    assert message in run(exe, *words.split(), status=2, cwd=tmp_path).stderr


def test_help_and_version_describe_the_program(exe):
    text = run(exe, "--help").stdout
    for pattern in (
        r"x +f32\[batch, 6\] +for fit, eval, predict",
        r"label +i32\[batch\] +for fit, eval\n",
        r"probs +f32\[batch, 3\]",
        r"\n  auc\n",
        r"lr +0\.1\n",
        "--columns",
        "--resume",
        "21 weights",
    ):
        assert re.search(pattern, text), pattern
    assert "--resume" not in run(exe, "eval", "--help").stdout
    assert re.fullmatch(
        r"model: .*model\.dl\nsource hash: [0-9a-f]+\ncompiler: dlc \d.*\ncpu: .+\ncuda: none \(.+\)\n",
        run(exe, "--version").stdout,
    )


def test_a_result_that_cannot_be_written_is_an_error(exe):
    with open("/dev/full", "w") as full:
        assert subprocess.run([exe, "plan"], stdout=full, stderr=subprocess.DEVNULL, check=False).returncode == 1


def test_a_terminal_gets_a_bar(exe, tmp_path):
    screen, terminal = pty.openpty()
    command = [exe, "--data", write_rows(tmp_path / "d.npz", 21), "--steps", 10**9, "--out", tmp_path / "run"]
    with started(*command, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):
            while b"\033[K" not in shown and len(shown) < 1000 and process.poll() is None:
                shown += os.read(screen, 4096)
    os.close(screen)
    assert re.search(rb"\r\[-+\] step \d+/1000000000 .*rows/s +\S+ left", shown)


def test_the_profile_accounts_for_a_step(exe, tmp_path):
    data = write_rows(tmp_path / "data.npz", 21)
    lines = run(exe, "--data", data, "--steps", 5, "--profile", "--out", tmp_path / "run").stdout.splitlines()
    assert lines[0] == "profile of a training step, the mean of 4 runs"
    assert lines[1].split() == ["ms", "share", "GFLOP/s", "GB/s", "launches", "kernel", "lines"]
    *kernels, total = (line.split() for line in lines[2:])
    times = [float(kernel[0]) for kernel in kernels]
    assert times == sorted(times, reverse=True)
    assert sum(float(kernel[1].rstrip("%")) for kernel in kernels) == pytest.approx(100, abs=0.05 * len(kernels) + 0.01)
    assert sum(int(kernel[4]) for kernel in kernels) == int(total[4])
    assert any(re.search(r"model\.dl:.*5", " ".join(kernel)) for kernel in kernels)


def test_validation_with_nothing_to_score_is_refused_at_once(dlc, tmp_path):
    exe = dlc.compile("input x: f32[batch, 6]\nparam w: f32[6] = 1\nif training { loss = mean(x * w) }\n")
    assert "no loss and no metrics" in run(exe, "--data", "absent", "--val", "absent", status=1, cwd=tmp_path).stderr


def test_a_program_without_a_loss_or_weights(dlc, tmp_path):
    exe = dlc.compile("input x: f32[batch, 6]\nmetric top = max(x)\nmetric low = min(x)\n")
    data = write_rows(tmp_path / "data.npz", 70)
    x = make_rows(70)["x"]
    scores = run_json(exe, "eval", "--data", data)
    assert scores == {"loss": None, "top": pytest.approx(x.max()), "low": pytest.approx(x.min())}
    assert "has no loss" in run(exe, "--data", data, status=1, cwd=tmp_path).stderr
    assert "has no outputs" in run(exe, "predict", "--data", data, "--out", tmp_path / "p.csv", status=1).stderr
    assert run_json(exe, "plan")["fit_bytes"] is None
