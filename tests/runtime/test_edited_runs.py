"""Runs that are resumed after an edit to the program or the data."""

import numpy as np
import pytest
from helpers import read_metadata, read_safetensors, run, write_npz, write_safetensors
from runtime_models import MEAN, evaluate, stored_step


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d.csv").write_text("x\n1\n2\n")


def edited(dlc, *settings):
    return dlc.compile(MEAN + "train {\n" + "\n".join(settings) + "\n}\n")


def fit(exe, steps, *flags, status=0):
    return run(exe, "--data", "d.csv", "--steps", steps, "--resume", *flags, status=status).stderr


def weight():
    return read_safetensors("run/last.safetensors")["w"][0]


def test_moving_averages_keep_their_meaning_under_another_decay(dlc, tmp_path):
    before, after = edited(dlc, "ema = 0.9"), edited(dlc, "ema = 0.999")
    fit(before, 10)
    scores = evaluate(before, "d.csv", "run/last.safetensors", "--ema")
    assert evaluate(after, "d.csv", "run/last.safetensors", "--ema") == scores
    assert "made with the decay 0.9, and the program's ema is 0.999" in fit(after, 10)
    assert evaluate(after, "d.csv", "run/last.safetensors", "--ema") == pytest.approx(scores, rel=1e-5)
    assert "was started with `ema`" in fit(dlc.compile(MEAN), 11, status=1)


def test_a_checkpoint_without_its_decay_gets_a_warning_from_another_program(dlc, tmp_path):
    fit(edited(dlc, "ema = 0.9"), 10)
    last = tmp_path / "run/last.safetensors"
    older = {key: value for key, value in read_metadata(last).items() if key not in ("dlc.ema", "dlc.checksum")}
    write_safetensors(last, read_safetensors(last), older)
    assert "decay" not in fit(edited(dlc, "ema = 0.9"), 10, "--out", "other") + fit(edited(dlc, "ema = 0.9"), 10)
    write_safetensors(last, read_safetensors(last), older)
    assert "does not record the decay" in fit(edited(dlc, "ema = 0.999"), 10)


def test_an_edited_default_applies_unless_the_run_overrode_it(dlc):
    halved = dlc.compile(MEAN.replace("lr = 0.1", "lr = 0.05"))
    fit(dlc.compile(MEAN), 1)
    assert "the default of lr has changed from 0.1 to 0.05" in fit(halved, 2)
    assert weight() == pytest.approx(0.3 + 0.05 * 2 * 1.2)
    fit(halved, 2, "--set", "lr=0")
    assert "keeps its lr of 0" in fit(dlc.compile(MEAN), 3)
    assert weight() == pytest.approx(0.42)
    assert "batch_size has changed" in fit(edited(dlc, "batch_size = 1"), 4)


@pytest.mark.parametrize("flags", [[], ["--val-device", "cpu"]])
@pytest.mark.parametrize("ema", ["ema = 0", "ema = 0.9"])
def test_the_best_weights_are_scored_again_for_another_keep_best(dlc, tmp_path, ema, flags):
    """`shifted` rises with every step, but stays below the loss that was the best score."""
    fit(edited(dlc, ema), 3, "--val", "d.csv")
    exe = edited(dlc, ema, "keep_best = shifted")
    shifted = evaluate(exe, "d.csv", "run/best.safetensors")["shifted"]
    assert f"now their shifted of {shifted:.5g}"[:-1] in fit(exe, 6, "--val", "d.csv", *flags)
    assert stored_step(tmp_path / "run/best.safetensors") == 6
    assert weight() == pytest.approx(1.5 * (1 - 0.8**6))


@pytest.mark.parametrize(("earlier", "later", "best_step"), [(0.3, 100, 6), (100, 0.3, 3)])
def test_the_best_weights_are_scored_again_on_other_validation_rows(dlc, tmp_path, earlier, later, best_step):
    for steps, value in ((3, earlier), (6, later)):
        messages = fit(dlc.compile(MEAN), steps, "--val", write_npz("val.npz", x=np.float32([value])))
    assert "the score to beat" in messages
    assert stored_step(tmp_path / "run/best.safetensors") == best_step


def test_other_data_is_told_by_its_values(dlc, tmp_path):
    exe = dlc.compile(MEAN)
    fit(exe, 1)
    run(exe, "--data", write_npz("same.npz", x=np.float64([1, 2])), "--steps", 2, "--resume")
    (tmp_path / "d.csv").write_text("x\n1\n3\n")
    assert "--data has other values than the run had for x" in fit(exe, 3, status=1)
    fit(exe, 3, "--data-changed")
    fit(exe, 4)
