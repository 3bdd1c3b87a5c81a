"""What a user of `--precision bf16` gets: the same scores and checkpoints, in half the activations' memory."""

import re

import numpy as np
import pytest
from helpers import read_log, read_safetensors, run, run_json, write_npz

from precision.models import MODELS, draw_rows

PRECISIONS = ["f32", "bf16"]


def compiled(dlc, kind, precision, *more):
    text, flags = MODELS[kind]
    return dlc.compile(text, *flags, "-Duse_adam=true", "--precision", precision, *more)


def fit(exe, data, out, steps, *options):
    settings = ["--batch-size", 16, "--set", "lr=0.005", "--threads", 1]
    return run(exe, "fit", "--data", data, "--out", out, "--steps", steps, *settings, *options).stderr


def loss_on(exe, data, folder):
    return run_json(exe, "eval", "--data", data, "--weights", folder / "last.safetensors")["loss"]


@pytest.mark.unsanitized
@pytest.mark.parametrize(("kind", "loss_of_guessing"), [("gpt", np.log(40)), ("cnn", np.log(8))])
def test_the_score_of_f32_is_reached(dlc, tmp_path, kind, loss_of_guessing):
    data = write_npz(tmp_path / "train.npz", **draw_rows(kind, 6400))
    unseen = write_npz(tmp_path / "test.npz", **draw_rows(kind, 1000, seed=1))
    losses = {}
    for precision in PRECISIONS:
        fit(compiled(dlc, kind, precision), data, tmp_path / precision, 400)
        losses[precision] = loss_on(compiled(dlc, kind, precision), unseen, tmp_path / precision)
    assert losses["f32"] < loss_of_guessing / 2
    assert losses["bf16"] < losses["f32"] + 0.02
    assert losses["bf16"] != losses["f32"]
    assert loss_on(compiled(dlc, kind, "f32"), unseen, tmp_path / "bf16") == pytest.approx(losses["bf16"], abs=0.005)


@pytest.mark.unsanitized
@pytest.mark.parametrize("kind", ["gpt", "cnn"])
def test_activations_take_half_the_memory(dlc, kind):
    plans = [run_json(compiled(dlc, kind, p), "plan", "--batch-size", 512) for p in PRECISIONS]
    assert [plan["precision"] for plan in plans] == PRECISIONS
    wide, narrow = (plan["fit"] for plan in plans)
    assert narrow["activation_bytes"] < 0.56 * wide["activation_bytes"]
    assert (narrow["weight_bytes"], narrow["optimizer_bytes"]) == (wide["weight_bytes"], wide["optimizer_bytes"])


def test_a_run_moves_between_precisions(dlc, tmp_path):
    data = write_npz(tmp_path / "train.npz", **draw_rows("mlp", 200))
    order = ["bf16", "f32", "bf16"]
    for turn, precision in enumerate(order, 1):
        messages = fit(compiled(dlc, "mlp", precision), data, tmp_path / "run", 4 * turn, "--resume", "--log-every", 4)
        assert re.match(rf"device: cpu \S+ in {precision}\b", messages)
        assert "warning" not in messages
    assert [line["precision"] for line in read_log(tmp_path / "run")] == order

    fit(compiled(dlc, "mlp", "f32"), data, tmp_path / "plain", 12)
    found, expected = (read_safetensors(tmp_path / name / "last.safetensors") for name in ["run", "plain"])
    assert {name: x.dtype for name, x in found.items()} == {name: x.dtype for name, x in expected.items()}
    for name, wanted in expected.items():
        assert np.linalg.norm(found[name] - wanted) <= 0.02 * np.linalg.norm(wanted), name


def test_a_nan_is_traced_through_narrow_values(dlc, tmp_path):
    model = """input x: f32[batch, 8]
a, b, c = Linear(8, 8), Linear(8, 8), Linear(8, 8)
h = log(a(x))
h = b(h)
loss = mean(c(h))
train { optimizer = sgd(0.1) }
"""
    data = write_npz(tmp_path / "data.npz", x=np.random.default_rng(0).normal(size=(4, 8)).astype("f4"))
    given = ["--data", data, "--out", tmp_path / "run", "--find-non-finite"]
    messages = run(dlc.compile(model, "--precision", "bf16", "-O0"), "fit", *given, status=1).stderr
    assert re.search(r"the first NaN comes from \S*model.dl:3 ", messages)


def test_other_precisions_are_refused(dlc):
    assert "--precision takes f32 or bf16, not 'f16'" in dlc.check(MODELS["mlp"][0], "--precision", "f16", status=2)
