"""Executables of random models give PyTorch's outputs, metrics, losses and trained weights.

`--pytorch=PYTHON` chooses the PyTorch, and `--random-models=N` the number of models.
"""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from graph.random_check import FLAG_SETS, TOLERANCE, assert_agree, disagreement
from helpers import read_log, read_safetensors, run, write_npz, write_safetensors

from pytorch.random_models import Model

pytestmark = pytest.mark.unsanitized

OPERATIONS = 11  # in each model


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(metafunc.config.getoption("--random-models")))


@pytest.fixture(scope="module")
def ask_pytorch(pytestconfig):
    """A function that has twin.py answer for a folder."""
    python = pytestconfig.getoption("--pytorch")
    if not python:
        pytest.skip("no --pytorch was given")
    command = [python, "-B", Path(__file__).with_name("twin.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as twin:

        def ask(folder, batch_size):
            print(json.dumps({"folder": str(folder), "batch_size": batch_size}), file=twin.stdin, flush=True)
            reply = twin.stdout.readline()
            assert reply == "done\n", f"PyTorch failed in {folder}: {reply and json.loads(reply)}"

        yield ask


def load(path):
    with np.load(path) as arrays:
        return dict(arrays)


def draw_stable_case(model, seed, batch_size, folder, ask_pytorch):
    """Writes data for a whole batch and a short one, and gives PyTorch's answers in 64 bits.

    It draws again if rounding alone moves those answers, as it does when it breaks a tie. A few models always tie once
    a step has rounded their weights, so the last draws have one batch.
    """
    for draw, rows in enumerate([batch_size + (batch_size + 1) // 2] * 3 + [batch_size] * 3):
        generator = np.random.default_rng([seed, draw])
        write_npz(folder / "data.npz", **model.draw_rows(generator, rows))
        write_npz(folder / "params.npz", **model.draw_weights(generator))
        ask_pytorch(folder, batch_size)
        expected = {name: np.ravel(array) for name, array in load(folder / "double.npz").items()}
        if disagreement(load(folder / "single.npz"), expected)[0] <= TOLERANCE / 10:
            return expected
    pytest.fail(f"PyTorch disagrees with itself on every draw:\n{model.text}")


def answers_of(executable, folder, *options):
    weights = write_safetensors(folder / "weights.safetensors", load(folder / "weights.npz"))
    common = ["--data", folder / "data.npz", "--weights", weights, *options]
    run(executable, "predict", *common, "--out", folder / "outputs.npz")
    report = json.loads(run(executable, "eval", *common, "--json").stdout)
    run(executable, "fit", *common, "--out", folder / "run", "--no-shuffle", "--log-every", 1)
    losses = [line["loss"] for line in read_log(folder / "run")]
    trained = read_safetensors(folder / "run/last.safetensors")
    return load(folder / "outputs.npz") | report | trained | {"losses": losses}


def test_executable_matches_pytorch(dlc, ask_pytorch, tmp_path, seed):
    model = Model(seed, OPERATIONS)
    batch_size = 3 + seed % 11 + 50 * (seed % 13 == 0)
    (tmp_path / "model.dl").write_text(model.text)
    expected = draw_stable_case(model, seed, batch_size, tmp_path, ask_pytorch)
    flags = FLAG_SETS[seed % len(FLAG_SETS)]
    dlc(tmp_path / "model.dl", "--no-cuda", *flags, "-o", tmp_path / "model")
    found = answers_of(tmp_path / "model", tmp_path, "--batch-size", batch_size, "--threads", 1 + seed % 3)
    assert_agree(found, expected, model, f"with {flags} and batch {batch_size}")
    (tmp_path / "model").unlink()  # hundreds of executables would fill the disk
