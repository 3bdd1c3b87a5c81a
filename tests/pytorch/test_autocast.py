"""The error of `--precision bf16` is at most twice that of PyTorch's bf16 autocast. `-s` prints the ratios."""

from pathlib import Path

import numpy as np
import pytest
from helpers import read_safetensors, run, write_npz, write_safetensors
from precision.models import MODELS, draw_rows

pytestmark = pytest.mark.unsanitized

ROWS = 32
RATE = 1024  # so that a step's change of a weight keeps all of the gradient's digits


def answer(exe, folder):
    """Leaves the weights and the data for PyTorch. Gives the output, and each weight's gradient."""
    given = ["--data", write_npz(folder / "data.npz", **draw_rows(folder.name, ROWS)), "--batch-size", ROWS]
    run(exe, "fit", *given, "--steps", 1, "--set", "lr=0", "--out", folder / "first")
    weights = read_safetensors(folder / "first/last.safetensors")
    write_npz(folder / "weights.npz", **weights)
    given += ["--weights", write_safetensors(folder / "weights.safetensors", weights)]
    run(exe, "predict", *given, "--out", folder / "y.npz")
    run(exe, "fit", *given, "--steps", 1, "--set", f"lr={RATE}", "--out", folder / "second")
    stepped = read_safetensors(folder / "second/last.safetensors")
    return load(folder / "y.npz") | {name: (weights[name].astype(float) - stepped[name]) / RATE for name in weights}


def load(path):
    with np.load(path) as arrays:
        return dict(arrays)


def test_error_against_autocast(dlc, pytorch, tmp_path):
    found = {}
    for kind, (text, flags) in MODELS.items():
        (tmp_path / kind).mkdir()
        found[kind] = answer(dlc.compile(text, *flags, "--precision", "bf16"), tmp_path / kind)
    run(pytorch, "-B", Path(__file__).with_name("autocast.py"), *(tmp_path / kind for kind in MODELS))
    for kind in MODELS:
        exact, autocast = (load(tmp_path / kind / name) for name in ["exact.npz", "autocast.npz"])
        ours, theirs = (
            {name: np.sum((answers[name] - exact[name]) ** 2) for name in exact} for answers in (found[kind], autocast)
        )
        of_output = np.sqrt(ours.pop("y") / theirs.pop("y"))
        of_gradients = np.sqrt(sum(ours.values()) / sum(theirs.values()))
        print(f"{kind}: {of_output:.2f} in the output, {of_gradients:.2f} in the gradients")
        assert max(of_output, of_gradients) <= 2, kind
        assert of_output > 0.1, kind  # so it did round
